"""`wavefold.verify` for a package."""

from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from wavefold import _core
from wavefold.check.end_to_end import Expected, expected_at, kept_checks
from wavefold.check.package import WatchedPackage, whole_checks
from wavefold.check.rounded_package import LEAST_DB_ON_EMULATOR, RoundedPackage
from wavefold.formats.onnx.any_length import OnnxAnyLength
from wavefold.formats.onnx.file import OnnxFile
from wavefold.formats.onnx.model import Model
from wavefold.options import DEFAULT_SOC, Excerpt, VerifyOptions
from wavefold.records.pieces import rounded_in
from wavefold.records.verdicts import OutputCheck, Verification
from wavefold.running.package import read_manifest
from wavefold.support.errors import InputError, RunError
from wavefold.support.files import is_pytorch_file
from wavefold.support.text import listed

_Manifest = dict[str, Any]

# Limits on a trial's length, as multiples of the input length at which the model was read. A longer
# trial runs more windows.
_LONGEST_TRIAL = 4.0
_LONGEST_FILLING = 64.0


def _original(given: VerifyOptions, manifest: _Manifest) -> Model:
    if is_pytorch_file(given.original):
        raise InputError("a package is made from ONNX; give that file as the original")
    if given.shapes or given.inputs or given.outputs or given.reference:
        raise InputError(
            "a package is checked whole; leave out --shape, --inputs, --outputs and --reference"
        )
    file = OnnxFile(given.original, Excerpt(values=given.values or manifest.get("values")))
    file.forget_spent_values()
    model = file.prepared(allow_dynamic=True)
    edges = (
        ("takes", model.inputs, [each["name"] for each in manifest["inputs"]]),
        ("gives", model.proto.graph.output, manifest["outputs"]),
    )
    for verb, values, names in edges:
        if {value.name for value in values} != set(names):
            raise InputError(
                f"'{given.original}' {verb} {listed(value.name for value in values)}, but the "
                f"package {verb} {listed(names)}; give the model that it was made from"
            )
    return model


def _filling(manifest: _Manifest, model: OnnxAnyLength) -> list[float]:
    """The longest input of each padded piece, as a multiple of the length of `model.feeds`."""
    factors = (
        piece["longest"] / model.feeds[clock["name"]].shape[clock["axis"]]
        for step in manifest["steps"]
        if (clock := step.get("clock"))
        and clock["name"] in model.feeds
        and clock["axis"] < model.feeds[clock["name"]].ndim
        for piece in step["pieces"]
    )
    return [factor for factor in factors if factor <= _LONGEST_FILLING]


def _taken(package: RoundedPackage, expected: list[Expected], least_db: float) -> list[OutputCheck]:
    """Check on the sample or else on the first generated input that the package has a part for."""
    for each in expected[:-1]:
        with suppress(InputError):
            return list(package.checks(each, least_db))
    return list(package.checks(expected[-1], least_db))


def _exactly(
    folder: Path, manifest: _Manifest, expected: list[Expected], trials: _core.Trials
) -> Verification:
    rounded = rounded_in(manifest["steps"])
    package = WatchedPackage(folder, also=rounded)
    checks = [whole_checks(each, package.run(each.trial.feeds), rounded) for each in expected]
    return kept_checks(checks, "package", trials)


def _socs(given: VerifyOptions, manifest: _Manifest) -> list[str]:
    """The chips to emulate: the one that --soc names, or else all of the package's chips.

    An explicit --soc that equals the default looks like no --soc, so it also means all chips.
    """
    own = [manifest["soc"], *(manifest.get("other_socs") or ())]
    return own if given.soc == DEFAULT_SOC else [_core.find_chip(given.soc).name]


def verify_package(given: VerifyOptions) -> Verification:
    folder = Path(given.result)
    manifest = read_manifest(folder)
    if manifest.get("slim") and given.on == "cpu":
        raise InputError("the package is slim, so it runs only on the emulator; add --on emulator")
    rounding = manifest.get("rounding")
    samples = [] if given.sample is None else [given.sample]
    with OnnxAnyLength(_original(given, manifest), samples) as model:
        trials = _core.trials_of(model.open_graph, _LONGEST_TRIAL, _filling(manifest, model))
        is_exact = not rounding and not manifest.get("slim")
        expected = expected_at(model, trials, 1 if samples and not is_exact else None)
    if not expected:
        return Verification.of([], ["The original gives nothing; give a real input with --sample."])
    checks: list[OutputCheck] = []
    first = expected[:1] if samples else expected
    least_db = rounding["least_snr_db"] if rounding else LEAST_DB_ON_EMULATOR
    # A quantized package computes its durations exactly, and its SNR floor applies to the final
    # outputs, so its CPU parts get the NPU parts' real outputs.
    steers = not rounding or rounding["to"] == "fp16 weights"
    try:
        whole = _exactly(folder, manifest, expected, trials) if is_exact else Verification.of([])
        if rounding and given.on == "cpu":
            checks = _taken(RoundedPackage(folder, steers=steers), first, least_db)
        for soc in _socs(given, manifest) if given.on == "emulator" and not whole.failures else ():
            package = RoundedPackage(folder, soc, steers=steers)
            own = _taken(package, first, min(least_db, LEAST_DB_ON_EMULATOR))
            checks += (replace(check, detail=f"{check.detail}, on {soc}") for check in own)
    except RunError as error:
        failure = f"the package does not run: {error}"
        return Verification.of([expected[0].unrun("float32", "failed", failure)])
    return Verification.of([*whole.checks, *checks], list(whole.notes))
