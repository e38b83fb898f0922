"""`wavefold.verify`."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Literal

from wavefold import _core
from wavefold.check.checker import Checker
from wavefold.formats.onnx.branches import Values
from wavefold.formats.opening import Part, open_alike
from wavefold.formats.samples import Sample
from wavefold.options import DEFAULT_SOC, one_of
from wavefold.qnn.emulator import Emulator
from wavefold.records.verdicts import Verification
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath


def verify(
    original: StrPath,
    result: StrPath,
    *,
    on: Literal["cpu", "emulator"] = "cpu",
    soc: str = DEFAULT_SOC,
    sample: Sample | None = None,
    shapes: Mapping[str, Sequence[int]] | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    values: Values | None = None,
    reference: StrPath | None = None,
) -> Verification:
    """Check that the model in the file `result` computes what `original` does.

    Args:
        on: "cpu" compares them in float32, and an fp16 or QDQ model in its real type too.
            "emulator" also compares their SNR on Qualcomm's emulator of `soc`.
        sample: Real inputs by name, or an .npz file of them. Without it, seeded noise.
        shapes, values, inputs, outputs: Pin and cut the models, as for `optimize`.
        reference: The float model that a quantized `original` was made from. Adds both models'
            SNR against it, which counts the error of the quantized weights too.

    Raises:
        InputError: A file or an option is at fault. A mismatch is a verdict, not an error.
    """
    target = _core.find_chip(soc).target
    emulates = one_of("place to run", on, ["cpu", "emulator"]) == "emulator"
    others = [result] if reference is None else [result, reference]
    part = Part(shapes, inputs, outputs, values)
    source, (built, *floats) = open_alike(original, others, part, sample)
    if floats and (not floats[0].runs_on_cpu or floats[0].is_rounded):
        raise InputError(f"'{reference}' is no float32 model; give the one that was quantized")
    if not emulates and not built.runs_on_cpu:
        raise InputError(f"'{result}' runs only on the emulator; add --on emulator")
    if emulates and (obstacle := source.why_not_emulated()):
        raise InputError(f"the emulator cannot run: {obstacle}; use --on cpu")
    checker = Checker(source, has_sample=sample is not None)
    verification = checker.check(built, Emulator(target) if emulates else None)
    if not floats:
        return verification
    return replace(verification, against_reference=tuple(checker.against(floats[0], built)))
