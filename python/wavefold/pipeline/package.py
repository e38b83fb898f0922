"""`wavefold.package`."""

import json as json_text
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from wavefold import _core
from wavefold.check.samples import Sample, file_of
from wavefold.onnx_io.any_length import OnnxAnyLength
from wavefold.onnx_io.branches import Values
from wavefold.onnx_io.model import Model
from wavefold.onnx_io.nodes import defined_names
from wavefold.onnx_io.prepare import prepare, require_known
from wavefold.onnx_io.read import read_model
from wavefold.pipeline.end_to_end import Expected, runnable
from wavefold.pipeline.options import DEFAULT_SOC, Effort, Favour, Progress, make_options, one_of
from wavefold.pipeline.package_check import Run, WatchedPackage, check_package
from wavefold.pipeline.package_files import Contents
from wavefold.pipeline.package_folder import require_replaceable, staged_folder
from wavefold.pipeline.packaging import NpuStep, compile_ahead, lay_out, optimize_step, split_of
from wavefold.records.package import NpuPart
from wavefold.records.summary import Refusal, record_of
from wavefold.report.package_text import PackageSummary
from wavefold.sources import Outputs
from wavefold.support.errors import InputError
from wavefold.support.files import (
    StrPath,
    is_pytorch_file,
    scratch_folder,
    write_text,
)

_HIGHEST_RATE = 1_000_000


def _stated_rate(model: Model) -> int | None:
    """From the model's metadata, or from the settings that are published beside it."""
    with suppress(KeyError, ValueError):
        return int(model.metadata["sample_rate"])
    with suppress(OSError, KeyError, ValueError, TypeError):
        settings = json_text.loads(Path(f"{model.files[0]}.json").read_bytes())
        return int(settings["audio"]["sample_rate"])
    return None


def _longest_trial(model: OnnxAnyLength, steps: Sequence[NpuStep]) -> float:
    """As a multiple of the longest sample: enough for a few of the longest pieces."""
    factors = (
        3.5
        * step.pieces[-1].hops
        * step.network.hop
        / max(model.lengths_of(step.network.clock, step.network.clock_axis))
        for step in steps
        if step.kind != "lengths"
    )
    return max(2, *factors, 0)


def _real_feeds(contents: Contents, expected: Sequence[Expected]) -> dict[str, Outputs]:
    """What reaches each part on the NPU. The emulator's SNR means little on noise."""
    with scratch_folder() as folder:
        contents.write_parts(folder)
        contents.write_manifest(folder)
        draft = WatchedPackage(folder)
        for each in reversed(expected):
            if not all(piece.fullest for piece in draft.pieces.values()):
                draft.run(each.trial.feeds)
    return {file: piece.fullest for file, piece in draft.pieces.items() if piece.fullest}


def _npu_time(contents: Contents, calls: Mapping[str, int]) -> float | None:
    called = [part for part in contents.parts if part.device == "npu" and calls[part.file]]
    if not called or any(part.estimate_us is None for part in called):
        return None
    return sum(calls[part.file] * (part.estimate_us or 0) for part in called)


def _signal_samples(model: Model, run: Run) -> int:
    edges = (*model.inputs, *model.proto.graph.output)
    return max(max(run.tensors[value.name].shape, default=1) for value in edges)


def _limits(model: OnnxAnyLength, steps: Sequence[NpuStep]) -> Iterator[str]:
    if any(step.kind == "lengths" for step in steps):
        yield "The model has norms over time, so a longer signal runs on the CPU."
    if model.fixed_batch:
        yield f"The package takes a batch of {model.fixed_batch}, like the sample."


def _output_samples(piece: _core.Piece, whole: Model, run: Run) -> int:
    """As samples of the audio, where the CPU raises the rate after the step."""
    signal = max(piece.outputs, key=lambda each: each.per_hop)
    own = run.tensors.get(signal.name)
    factor = 1 if own is None else round(_signal_samples(whole, run) / own.shape[signal.axis])
    return piece.hops * signal.per_hop * max(factor, 1)


def _npu_parts(steps: Sequence[NpuStep], whole: Model, run: Run) -> list[NpuPart]:
    return [
        record_of(
            NpuPart,
            part,
            kind=step.kind,
            output_samples=_output_samples(piece, whole, run),
            is_compiled=part.context is not None,
        )
        for step in steps
        for part, piece in zip(step.parts, step.pieces, strict=True)
    ]


def package(
    model: StrPath,
    folder: StrPath,
    *,
    soc: str = DEFAULT_SOC,
    samples: Sequence[Sample] = (),
    favour: Favour = "latency",
    effort: Effort = "normal",
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    values: Values | None = None,
    leave_alone: Sequence[str] = (),
    sample_rate: int | None = None,
    emulator: bool = True,
    json: StrPath | None = None,
    progress: Progress | None = None,
) -> PackageSummary:
    """Split the ONNX file `model` between the NPU and the CPU, for `wavefold.Package` to run.

    Args:
        samples: Real inputs, each by name or as an .npz file. With none, seeded noise.
        favour: "latency" for an early first sound, or "throughput" for less time in all.
        inputs, outputs: Tensors at which the NPU's work begins and ends, to overrule wavefold.
        leave_alone: Patterns of layers that stay on the CPU.
        sample_rate: Of the audio, for the summary and for `wavefold run`.
        soc, effort, values, emulator, json, progress: As for `optimize`.

    Raises:
        InputError: A file or an option is at fault. Nothing is written.
        MismatchError: The package does not give what the original does. Nothing is written.
    """
    options = make_options(soc=soc, effort=effort, progress=progress, leave_alone=leave_alone)
    favoured = _core.Favour[one_of("thing to favour", favour, list(_core.Favour.__members__))]
    samples = [samples] if isinstance(samples, str | Path | Mapping) else samples
    inputs, outputs = ([names] if isinstance(names, str) else names for names in (inputs, outputs))
    if is_pytorch_file(model):
        raise InputError("a package is made from ONNX; export the model with a dynamic length")
    if sample_rate is not None and not 0 < sample_rate <= _HIGHEST_RATE:
        raise InputError(f"--sample-rate is {sample_rate}; give it in Hz, such as 24000")
    whole = read_model(model)
    read = [*whole.files, f"{model}.json", *map(file_of, samples)]
    require_replaceable(Path(folder), read, json)
    whole = prepare(whole, values=values, allow_dynamic=True)
    for flag, names in (("--inputs", inputs), ("--outputs", outputs)):
        require_known(flag, names, whole, defined_names(whole.proto.graph))

    options.progress("Finding what is worth running on the NPU")
    given = OnnxAnyLength(whole, samples)
    split = split_of(given, inputs, outputs, options)
    options.leave_alone = []
    contents = Contents(whole, options.soc, sample_rate or _stated_rate(whole))
    steps = lay_out(given, split, favoured, options, contents)
    options.progress("Running the original")
    expected = runnable(given.trials(_longest_trial(given, steps)))
    real_feeds = _real_feeds(contents, expected)
    for step in steps:
        optimize_step(step, real_feeds, options, emulator=emulator)

    with staged_folder(Path(folder), read) as draft:
        contents.write_parts(draft)
        notes = compile_ahead(steps, contents, draft, options)
        contents.write_manifest(draft)
        options.progress("Checking the package against the original")
        check, runs = check_package(draft, expected, [step.original for step in steps])
        run = max(runs, key=lambda r: (not r.report.used_fallback, _signal_samples(whole, r)))
        notes += _limits(given, steps)
        summary = PackageSummary(
            soc=options.soc,
            estimator=_core.find_chip(soc).estimator.soc,
            share_on_npu=split.share_on_npu,
            parts=_npu_parts(steps, whole, run),
            sample_rate=contents.sample_rate,
            signal_samples=_signal_samples(whole, run),
            npu_us=_npu_time(contents, run.report.calls),
            first_output_us=_npu_time(contents, run.report.calls_to_first_output),
            size_bytes=sum(file.stat().st_size for file in draft.iterdir()),
            qairt_version=contents.qairt_version,
            check=check,
            lengths_checked=len(runs),
            refusals=[record_of(Refusal, refusal) for refusal in split.refusals],
            notes=notes,
        )
    if json:
        write_text(json, summary.to_json())
    return summary
