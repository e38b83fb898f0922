"""`wavefold.package`."""

from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path

from wavefold import _core, qnn
from wavefold.check.rounded_package import LEAST_DB_WITH_FP16_WEIGHTS, RoundedPackage
from wavefold.formats.onnx.any_length import OnnxAnyLength
from wavefold.formats.onnx.file import OnnxFile
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import defined_names
from wavefold.formats.onnx.package_files import Contents
from wavefold.formats.onnx.prepare import require_known
from wavefold.formats.onnx.rate import stated_rate
from wavefold.formats.samples import HIGHEST_RATE, file_of, require_rate
from wavefold.options import Excerpt, PackageOptions
from wavefold.options.fields import takes
from wavefold.planning import package_summary as facts
from wavefold.planning.compiling import compile_ahead
from wavefold.planning.packaging import Workshop
from wavefold.planning.quantizing.pieces import QuantizingWorkshop
from wavefold.planning.quantizing.samples import divided, read_real
from wavefold.records.package import CpuWork
from wavefold.records.reading import records_of
from wavefold.records.summary import Refusal
from wavefold.records.verdicts import OutputCheck
from wavefold.report.package_text import PackageSummary
from wavefold.support.errors import InputError, MismatchError
from wavefold.support.files import is_pytorch_file, write_text
from wavefold.writing.package_folder import require_replaceable, staged_folder


def _max_lengths(given: int | Mapping[str, int] | None, model: Model) -> dict[str, int]:
    """The --max-length limits by tensor name. The user may also name an open axis.

    An axis's name stands for the input or output that has the axis.
    """
    lengths = given if isinstance(given, Mapping) else {} if given is None else {"": given}
    if not all(isinstance(most, int) and abs(most) < 2**62 for most in lengths.values()):
        raise InputError("--max-length takes a whole number of samples or tokens, such as 160000")
    names = defined_names(model.proto.graph)
    by_axis = {
        dim.dim_param: value.name
        for value in (*model.proto.graph.output, *reversed(model.inputs))
        for dim in value.type.tensor_type.shape.dim[1:] or value.type.tensor_type.shape.dim
        if dim.dim_param and dim.dim_param not in names
    }
    require_known("--max-length", [name for name in lengths if name], model, {*names, *by_axis})
    return {by_axis.get(name, name): most for name, most in lengths.items()}


def _layout_options(given: PackageOptions, socs: list[str], whole: Model) -> _core.PackageOptions:
    for flag, names in (("--inputs", given.inputs), ("--outputs", given.outputs)):
        require_known(flag, names, whole, defined_names(whole.proto.graph))
    bounds = _core.Bounds(list(given.inputs), list(given.outputs))
    how = _core.PackageOptions(_core.Favour[given.favour], bounds)
    how.max_lengths = _max_lengths(given.max_length, whole)
    how.exact_timing, how.other_socs = given.exact_timing, socs[1:]
    return how


def _require_sound_options(given: PackageOptions) -> None:
    if is_pytorch_file(given.model):
        raise InputError("a package is made from ONNX; export the model with a dynamic length")
    if given.sample_rate is not None and not 0 < given.sample_rate <= HIGHEST_RATE:
        raise InputError(f"--sample-rate is {given.sample_rate}; give it in Hz, such as 24000")
    if given.slim:
        qnn.require_installed("--slim", "leave that out")
    if given.fp16_weights and given.quantize:
        raise InputError("a quantized part has no float weights; leave out --fp16-weights")


def _shrink(
    given: PackageOptions, shop: Workshop, contents: Contents, folder: Path
) -> list[OutputCheck]:
    """Apply --slim or --fp16-weights to the package, and return the checks of the fp16 weights.

    A slim package needs no conversion: its NPU weights are only in compiled contexts, in fp16.
    """
    if given.slim:
        parts = (part for part in contents.parts.values() if part.device == "npu")
        if any(len(part.contexts) < len(contents.socs) for part in parts):
            raise MismatchError(
                "a slim package holds only compiled parts, and a compile ran out of time or "
                "memory, so nothing was written. Leave out --slim, or give a lower --max-length"
            )
        contents.rewrite_slim(folder)
    if given.slim or not given.fp16_weights:
        return []
    contents.rounding = {"to": "fp16 weights", "least_snr_db": LEAST_DB_WITH_FP16_WEIGHTS}
    contents.rewrite_with_fp16_weights(folder)
    real = shop.expected[: max(len(given.samples), 1)]
    rounded = RoundedPackage(folder)
    checks = [c for each in real for c in rounded.checks(each, LEAST_DB_WITH_FP16_WEIGHTS)]
    if failures := [check for check in checks if check.verdict == "failed"]:
        raise MismatchError(
            f"the weights lose too much in fp16, so nothing was written: {failures[0].evidence}. "
            "Leave out --fp16-weights"
        )
    return [replace(check, detail=f"{check.detail}, with fp16 weights") for check in checks]


@takes(PackageOptions)
def package(given: PackageOptions) -> PackageSummary:
    """Split the ONNX file `model` between the NPU and the CPU, for `wavefold.Package` to run.

    The layers of `leave_alone` stay on the CPU.

    Raises:
        InputError: A file or an option is at fault. Nothing is written.
        MismatchError: The package differs from the original, would not work on a chip, or
            is quantized and stays below `min_snr`. Nothing is written.
    """
    socs, folder = given.socs, Path(given.folder)
    options = replace(given, soc=socs[0]).for_core(may_quantize=False)
    _require_sound_options(given)
    onnx_file = OnnxFile(given.model, Excerpt(values=given.values))
    read = [*onnx_file.whole.files, f"{given.model}.json", *map(file_of, given.samples)]
    require_replaceable(folder, read, given.json)
    whole = onnx_file.prepared(allow_dynamic=True)
    how = _layout_options(given, socs, whole)

    options.progress("Reading the model")
    contents = Contents(whole, socs, given.sample_rate or stated_rate(whole))
    require_rate(given.samples, stated_rate(whole) or given.sample_rate)
    samples = divided([read_real(own, whole) for own in given.samples]) if given.quantize else None
    # Inputs of other lengths are made from the last of the longest samples. The held-out samples go
    # first, so that a calibrating sample wins a tie.
    ordered = [*samples.held_out, *samples.calibrating] if samples else given.samples
    with OnnxAnyLength(whole, ordered) as model:
        shop = (
            QuantizingWorkshop(model, contents, options, given, samples)
            if samples
            else Workshop(model, contents, options, emulator=given.emulator)
        )
        callbacks = shop.optimize, shop.laid_out, model.reread, shop.count_moved
        made = _core.package(model.open_graph, options, how, *callbacks)
    if quantization := shop.finish():
        contents.rounding = {"to": quantization.precision, "least_snr_db": quantization.floor_db}
    shop.check_other_chips()

    with staged_folder(folder, read) as draft:
        contents.share_weights()
        contents.write_parts(draft)
        doubts = compile_ahead(made, contents, draft, options)
        contents.write_manifest(draft)
        options.progress("Checking the package against the original")
        check, runs = shop.check(draft, made)
        run = facts.typical_run(whole, runs, len(given.samples))
        options.progress("Timing the CPU's parts and the original")
        cpu = facts.cpu_times(contents, run)
        doubts += _shrink(given, shop, contents, draft)
        length = facts.signal_samples(whole, run)
        summary = PackageSummary(
            soc=options.soc,
            estimator=_core.find_chip(options.soc).estimator.soc,
            share_on_npu=made.share_on_npu,
            parts=facts.npu_parts(made, contents, run),
            sample_rate=contents.sample_rate,
            signal_samples=length,
            npu_us=facts.npu_time(contents, run.report.calls),
            first_output_us=facts.npu_time(contents, run.report.calls_to_first_output),
            size_bytes=facts.size_of(draft),
            qairt_version=contents.qairt_version,
            check=facts.worst_of(check, contents, doubts),
            lengths_checked=len(runs),
            refusals=records_of(Refusal, made.refusals),
            notes=[*facts.warnings(made, contents, shop.summaries), *made.limits],
            quantization=quantization,
            other_socs=socs[1:],
            is_slim=given.slim,
            makes_sound=length == facts.signal_samples(whole, run, of_outputs=True),
            cpu=cpu,
            cpu_work=records_of(CpuWork, made.cpu_work),
            movement=facts.movement_of(made),
        )
    if given.json:
        write_text(given.json, summary.to_json())
    return summary
