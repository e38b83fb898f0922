"""Gathers the facts for the summary of `package`."""

import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wavefold import _core, qnn
from wavefold.check.package import Run
from wavefold.formats.onnx.built import repeatable
from wavefold.formats.onnx.cpu import loadable
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.package_files import Contents
from wavefold.formats.onnx.write import write_with_external_data
from wavefold.formats.source import Outputs
from wavefold.qnn.child import open_session
from wavefold.records.package import CpuTimes, Movement, NpuPart
from wavefold.records.reading import record_of
from wavefold.records.summary import CUT_SHORT, Summary
from wavefold.records.verdicts import OutputCheck, Verification
from wavefold.report.summary_text import hazard_warnings
from wavefold.support.files import scratch_folder
from wavefold.support.text import counted, listed

_TIMED_RUNS = 3
_ENOUGH_SECONDS = 3.0
# The summary warns if a shorter piece is estimated at over this many times a longer piece.
_LUMPINESS = 1.25


def signal_samples(model: Model, run: Run, *, of_outputs: bool = False) -> int:
    edges = (*([] if of_outputs else model.inputs), *model.proto.graph.output)
    return max(max(run.tensors[value.name].shape, default=1) for value in edges)


def typical_run(model: Model, runs: Sequence[Run], sample_count: int) -> Run:
    """The run to report: the longest, preferring runs with no fallback, then the user's samples.

    The first `sample_count` runs are the user's samples.
    """

    def rank(index: int) -> tuple[bool, bool, int]:
        run = runs[index]
        return not run.report.used_fallback, index < sample_count, signal_samples(model, run)

    return runs[max(range(len(runs)), key=rank)]


def npu_time(contents: Contents, calls: Mapping[str, int]) -> float | None:
    on_npu = {file: part for file, part in contents.parts.items() if part.device == "npu"}
    times = {file: part.estimate_us for file, part in on_npu.items() if calls[file]}
    if not times or None in times.values():
        return None
    return sum(calls[file] * (us or 0) for file, us in times.items())


def _microseconds(model: Model, tensors: Outputs, *, fuses: bool = False) -> float:
    """The best of a few runs on one thread, in CPU time so that other programs do not count."""
    with scratch_folder() as folder:
        write_with_external_data(loadable(repeatable(model)), folder / "timed.onnx")
        session = open_session(folder / "timed.onnx", threads=1, fuses=fuses)
        feeds = {value.name: tensors[value.name] for value in model.inputs}
        times: list[float] = []
        while len(times) < _TIMED_RUNS and sum(times) < _ENOUGH_SECONDS:
            start = time.thread_time()
            session.run(None, feeds)
            times.append(time.thread_time() - start)
    return 1e6 * min(times)


def cpu_times(contents: Contents, run: Run) -> CpuTimes:
    """Time the CPU parts and the original, which gets ONNX Runtime's optimizations as in an app."""
    times = {
        file: _microseconds(part.model, run.tensors)
        for file, part in contents.parts.items()
        if part.device == "cpu" and run.report.calls[file]
    }
    return CpuTimes(
        sum(times.values()),
        sum(us for file, us in times.items() if run.report.calls_to_first_output[file]),
        _microseconds(contents.original, run.tensors, fuses=True),
    )


def _output_samples(step: _core.PackageStep, piece: _core.Piece, whole: Model, run: Run) -> int:
    """The audio samples that one call of a piece covers, after any upsampling on the CPU."""
    samples = signal_samples(whole, run)
    if step.kind == _core.StepKind.padded:
        clock = run.tensors.get(step.clock.name)
        return samples if clock is None else samples * piece.hops // clock.shape[step.clock.axis]
    signal = max(piece.outputs, key=lambda each: each.per_hop)
    own = run.tensors.get(signal.name)
    factor = 1 if own is None else round(samples / own.shape[signal.axis])
    return piece.hops * max(signal.per_hop * max(factor, 1), step.clock.hop)


def npu_parts(made: _core.Package, contents: Contents, run: Run) -> list[NpuPart]:
    return [
        record_of(
            NpuPart,
            contents.parts[piece.file],
            file=piece.file,
            kind=step.kind.name,
            output_samples=_output_samples(step, piece, contents.original, run),
            is_compiled=len(contents.parts[piece.file].contexts) == len(contents.socs),
            longest=piece.longest or None,
        )
        for step in made.steps
        for piece in step.pieces
    ]


def movement_of(made: _core.Package) -> Movement | None:
    is_on_npu = any(step.rounded_after for step in made.steps)
    return record_of(Movement, made.movement, is_on_npu=is_on_npu) if made.movement else None


def _why_slow(summary: Summary) -> Iterator[str]:
    rewritten = {layer for region in summary.regions if region.rewritten for layer in region.layers}
    dropped = [each for each in summary.rejected if each.layer not in rewritten]
    if dropped and any(not region.rewritten for region in summary.regions):
        yield f"a faster plan was dropped by the {dropped[0].check} check ({dropped[0].reason})"
    if summary.ranking and (count := summary.ranking.after.ops_off_chip):
        yield f"ONNX Runtime leaves {counted(count, 'op')} of it to the CPU, outside the estimate"


def _slow_parts(
    made: _core.Package, contents: Contents, summaries: Mapping[str, Summary]
) -> Iterator[str]:
    for step in made.steps:
        times = [contents.parts[piece.file].estimate_us for piece in step.pieces]
        for index, piece in enumerate(step.pieces):
            reasons = list(_why_slow(summaries[piece.file]))
            longer = min(filter(None, times[index + 1 :]), default=None)
            if longer and (times[index] or 0) > _LUMPINESS * longer:
                reasons.append("its estimate is above that of a longer part")
            if reasons:
                yield f"{piece.file} may be slow: {'; '.join(reasons)}."


def warnings(
    made: _core.Package, contents: Contents, summaries: Mapping[str, Summary]
) -> Iterator[str]:
    """The package's warnings, mostly gathered from the summaries of its pieces."""
    if not qnn.is_installed():
        yield f"Qualcomm's compiler (onnxruntime-qnn) {qnn.why_missing()}, so nothing is compiled."
    if any(CUT_SHORT in own.notes for own in summaries.values()):
        yield CUT_SHORT
    unemulated = [file for file, summary in summaries.items() if summary.not_emulated_because]
    if unemulated:
        yield f"The emulator did not check {listed(unemulated)}."
    yield from _slow_parts(made, contents, summaries)
    yield from dict.fromkeys(line for own in summaries.values() for line in hazard_warnings(own))


def worst_of(whole: Verification, contents: Contents, more: list[OutputCheck]) -> Verification:
    """Merge the whole package's checks with `more` and the pieces' emulator and compiler checks.

    The pieces' CPU checks are left out, since the check of the whole package covers them.
    """
    of_pieces = (
        replace(check, detail=f"{check.detail}, in {file}")
        for file, part in contents.parts.items()
        for check in part.checks
        if check.method in ("emulator", "compiler")
    )
    return Verification.of([*whole.checks, *of_pieces, *more], list(whole.notes))


def size_of(folder: Path) -> int:
    return sum(file.stat().st_size for file in folder.iterdir())
