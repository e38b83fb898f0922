"""`wavefold.package`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from wavefold import _core, qnn
from wavefold.check.package import Run
from wavefold.formats.onnx.any_length import OnnxAnyLength
from wavefold.formats.onnx.file import OnnxFile
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import defined_names
from wavefold.formats.onnx.package_files import Contents
from wavefold.formats.onnx.prepare import require_known
from wavefold.formats.onnx.rate import HIGHEST_RATE, stated_rate
from wavefold.formats.samples import file_of, require_rate
from wavefold.options import Excerpt, PackageOptions
from wavefold.options.fields import takes
from wavefold.planning.packaging import Workshop, compile_ahead
from wavefold.planning.quantizing.pieces import QuantizingWorkshop
from wavefold.planning.quantizing.samples import divided, read_real
from wavefold.records.package import NpuPart
from wavefold.records.reading import record_of, records_of
from wavefold.records.summary import CUT_SHORT, Refusal, Summary
from wavefold.records.verdicts import OutputCheck, Verification
from wavefold.report.package_text import PackageSummary
from wavefold.report.summary_text import hazard_warnings
from wavefold.support.errors import InputError
from wavefold.support.files import is_pytorch_file, write_text
from wavefold.support.text import listed
from wavefold.writing.package_folder import require_replaceable, staged_folder


def _npu_time(contents: Contents, calls: Mapping[str, int]) -> float | None:
    on_npu = {file: part for file, part in contents.parts.items() if part.device == "npu"}
    times = {file: part.estimate_us for file, part in on_npu.items() if calls[file]}
    if not times or None in times.values():
        return None
    return sum(calls[file] * (time or 0) for file, time in times.items())


def _signal_samples(model: Model, run: Run) -> int:
    edges = (*model.inputs, *model.proto.graph.output)
    return max(max(run.tensors[value.name].shape, default=1) for value in edges)


def _warnings(summaries: Mapping[str, Summary]) -> Iterator[str]:
    """What the pieces' own summaries say of the chip."""
    if not qnn.is_installed():
        yield f"Qualcomm's compiler (onnxruntime-qnn) {qnn.why_missing()}, so nothing is compiled."
    if any(CUT_SHORT in own.notes for own in summaries.values()):
        yield CUT_SHORT
    unemulated = [file for file, summary in summaries.items() if summary.not_emulated_because]
    if unemulated:
        yield f"The emulator did not check {listed(unemulated)}."
    yield from dict.fromkeys(line for own in summaries.values() for line in hazard_warnings(own))


def _worst_of(whole: Verification, contents: Contents, doubts: list[OutputCheck]) -> Verification:
    """A piece's exact match on the CPU adds nothing to that of the whole."""
    of_pieces = (
        replace(check, detail=f"{check.detail}, in {file}")
        for file, part in contents.parts.items()
        for check in part.checks
        if check.method in ("emulator", "compiler")
    )
    return Verification.of([*whole.checks, *of_pieces, *doubts], list(whole.notes))


def _output_samples(piece: _core.Piece, whole: Model, run: Run) -> int:
    """As samples of the audio, where the CPU raises the rate after the step."""
    signal = max(piece.outputs, key=lambda each: each.per_hop)
    own = run.tensors.get(signal.name)
    factor = 1 if own is None else round(_signal_samples(whole, run) / own.shape[signal.axis])
    return piece.hops * signal.per_hop * max(factor, 1)


def _npu_parts(made: _core.Package, contents: Contents, run: Run) -> list[NpuPart]:
    return [
        record_of(
            NpuPart,
            contents.parts[piece.file],
            file=piece.file,
            kind=step.kind.name,
            output_samples=_output_samples(piece, contents.original, run),
            is_compiled=contents.parts[piece.file].context is not None,
        )
        for step in made.steps
        for piece in step.pieces
    ]


@takes(PackageOptions)
def package(given: PackageOptions) -> PackageSummary:
    """Split the ONNX file `model` between the NPU and the CPU, for `wavefold.Package` to run.

    The layers of `leave_alone` stay on the CPU.

    Raises:
        InputError: A file or an option is at fault. Nothing is written.
        MismatchError: The package differs from the original, would not work on the chip, or
            is quantized and stays below `min_snr`. Nothing is written.
    """
    options, folder = given.for_core(may_quantize=False), Path(given.folder)
    if is_pytorch_file(given.model):
        raise InputError("a package is made from ONNX; export the model with a dynamic length")
    if given.sample_rate is not None and not 0 < given.sample_rate <= HIGHEST_RATE:
        raise InputError(f"--sample-rate is {given.sample_rate}; give it in Hz, such as 24000")
    onnx_file = OnnxFile(given.model, Excerpt(values=given.values))
    read = [*onnx_file.whole.files, f"{given.model}.json", *map(file_of, given.samples)]
    require_replaceable(folder, read, given.json)
    whole = onnx_file.prepared(allow_dynamic=True)
    for flag, names in (("--inputs", given.inputs), ("--outputs", given.outputs)):
        require_known(flag, names, whole, defined_names(whole.proto.graph))

    options.progress("Reading the model")
    contents = Contents(whole, options.soc, given.sample_rate or stated_rate(whole))
    require_rate(given.samples, stated_rate(whole) or given.sample_rate)
    favour = _core.Favour[given.favour]
    bounds = _core.Bounds(list(given.inputs), list(given.outputs))
    samples = divided([read_real(own, whole) for own in given.samples]) if given.quantize else None
    # Other lengths are made from the last of the longest samples, which must not be held out.
    ordered = [*samples.held_out, *samples.calibrating] if samples else given.samples
    with OnnxAnyLength(whole, ordered) as model:
        shop = (
            QuantizingWorkshop(model, contents, options, given, samples)
            if samples
            else Workshop(model, contents, options, emulator=given.emulator)
        )
        made = _core.package(
            model.open_graph, options, favour, bounds, shop.optimize, shop.laid_out
        )
    quantization = shop.finish()

    with staged_folder(folder, read) as draft:
        contents.write_parts(draft)
        doubts = compile_ahead(made, contents, draft, options)
        contents.write_manifest(draft)
        options.progress("Checking the package against the original")
        check, runs = shop.check(draft, made)
        run = max(runs, key=lambda r: (not r.report.used_fallback, _signal_samples(whole, r)))
        summary = PackageSummary(
            soc=options.soc,
            estimator=_core.find_chip(options.soc).estimator.soc,
            share_on_npu=made.share_on_npu,
            parts=_npu_parts(made, contents, run),
            sample_rate=contents.sample_rate,
            signal_samples=_signal_samples(whole, run),
            npu_us=_npu_time(contents, run.report.calls),
            first_output_us=_npu_time(contents, run.report.calls_to_first_output),
            size_bytes=sum(file.stat().st_size for file in draft.iterdir()),
            qairt_version=contents.qairt_version,
            check=_worst_of(check, contents, doubts),
            lengths_checked=len(runs),
            refusals=records_of(Refusal, made.refusals),
            notes=[*_warnings(shop.summaries), *made.limits],
            quantization=quantization,
        )
    if given.json:
        write_text(given.json, summary.to_json())
    return summary
