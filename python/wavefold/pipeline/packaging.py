"""From a published model to the parts of a package, each planned and checked."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from wavefold import _core, qnn
from wavefold.onnx_io.any_length import OnnxAnyLength
from wavefold.onnx_io.built import OnnxBuilt
from wavefold.onnx_io.model import Model
from wavefold.onnx_io.parts import part_between
from wavefold.onnx_io.source import OnnxSource
from wavefold.pipeline.package_files import Contents, Part
from wavefold.pipeline.planning import Optimized, optimize_source, plan
from wavefold.qnn.contexts import compile_contexts, qairt_version
from wavefold.qnn.estimator import Estimator
from wavefold.records.pieces import piece_of, timeline_of
from wavefold.sources import Outputs
from wavefold.support.errors import InputError, MismatchError, RunError
from wavefold.support.text import listed

_SECONDS_FOR_A_COMPILE = 900
_PLANS_FOR_A_PART = 16  # there are several parts, and the first plans bring most of the gain


@dataclass(frozen=True)
class NpuStep:
    network: _core.Network
    kind: str
    pieces: list[_core.Piece]
    parts: list[Part]
    original: Model  # the stretch of the model that it stands for


def split_of(
    model: OnnxAnyLength, inputs: Sequence[str], outputs: Sequence[str], options: _core.Options
) -> _core.Split:
    split = model.pinned.split(list(inputs), list(outputs), options)
    if not split.networks:
        why = "".join(f" ({listed([r.layer])}: {r.reason})" for r in split.refusals[:1])
        raise InputError(
            f"no stretch of 1-D convolutions in the model is worth running on the NPU{why}; "
            "`wavefold explain` says what ends each, and --inputs and --outputs overrule the choice"
        )
    return split


def _rough_time(
    model: OnnxAnyLength, piece: _core.Piece, options: _core.Options, use: _core.CompilerUse
) -> float:
    quick = _core.Options()
    quick.soc, quick.effort, quick.max_plans = options.soc, _core.Effort.fast, 1
    quick.compiler_use = use
    result = plan(model.source_of(piece.graph, None), quick)
    return (result.ranking and result.ranking.after.microseconds) or result.modelled_after


def _pieces_for(
    model: OnnxAnyLength, network: _core.Network, favour: _core.Favour, options: _core.Options
) -> tuple[str, list[_core.Piece]]:
    if network.has_norm_over_time:
        return "lengths", network.lengths_for(model.lengths_of(network.clock, network.clock_axis))
    options.progress("Choosing between windows and a stream")
    stream, windows = network.stream_for(favour), network.windows_for(favour)
    is_long = _core.is_slow_to_compile(windows[-1])
    use = _core.CompilerUse.nothing if is_long else _core.CompilerUse.plans_only
    times = [_rough_time(model, piece, options, use) for piece in (stream, *windows)]
    if _core.prefers_stream(stream, windows, times, favour):
        return "stream", [stream]
    return "windows", windows


def lay_out(
    model: OnnxAnyLength,
    split: _core.Split,
    favour: _core.Favour,
    options: _core.Options,
    contents: Contents,
) -> list[NpuStep]:
    """Fill `contents` with the CPU's parts and the NPU's, which are not optimized yet."""
    steps = []
    known = [value.name for value in model.model.inputs]
    for cpu, network in zip(split.cpu_parts, [*split.networks, None], strict=True):
        if cpu.outputs:
            part = contents.add(
                "cpu", "", part_between(model.model, model.graph, cpu.inputs, cpu.outputs)
            )
            contents.steps.append({"kind": "call", "part": part.file})
            known += cpu.outputs
        if network is None:
            break
        kind, pieces = _pieces_for(model, network, favour, options)
        parts = [
            contents.add("npu", f"_{piece.hops}", model.source_of(piece.graph, None).model)
            for piece in pieces
        ]
        made = [signal.name for signal in pieces[0].outputs]
        original = part_between(model.model, model.graph, known, made)
        known += made
        needs_fallback = kind == "lengths" or network.remainder is not None
        contents.steps.append(
            {
                "kind": kind,
                "timeline": timeline_of(network, pieces[0]),
                "pieces": [
                    {"file": part.file, **piece_of(piece)}
                    for part, piece in zip(parts, pieces, strict=True)
                ],
                "fallback": contents.add("cpu", "_any", original).file if needs_fallback else None,
            }
        )
        steps.append(NpuStep(network, kind, pieces, parts, original))
    return steps


def _require_right(part: Part, optimized: Optimized) -> None:
    summary = optimized.summary
    if summary.miscomputed:
        raise MismatchError(
            f"Qualcomm's compiler miscomputes {part.file} in every plan ({summary.miscomputed} on "
            "the emulator), so nothing was written. Move the cut with --inputs or --outputs"
        )


def _progress_of(file: str, options: _core.Options, text: str) -> None:
    options.progress(f"{file}, {text}")


def optimize_step(
    step: NpuStep, samples: dict[str, Outputs], options: _core.Options, *, emulator: bool
) -> None:
    """Replace each part's model by its best plan. `samples` are the tensors that reach each."""
    own = options.copy()
    if own.effort == _core.Effort.normal and not own.max_plans:
        own.max_plans = _PLANS_FOR_A_PART
    for number, (part, piece) in enumerate(zip(step.parts, step.pieces, strict=True)):
        own.progress = partial(_progress_of, part.file, options)
        is_long = _core.is_slow_to_compile(piece)
        use = "nothing" if is_long else "plans_only" if number else "everything"
        own.compiler_use = _core.CompilerUse[use]
        source = OnnxSource(part.model, samples.get(part.file))
        emulates = emulator and not (is_long and number)
        optimized = optimize_source(source, own, emulator=emulates)
        _require_right(part, optimized)
        assert isinstance(optimized.built, OnnxBuilt)
        part.model = optimized.built.model
        ranking, check = optimized.summary.ranking, optimized.summary.check
        part.estimate_us = ranking.after.microseconds if ranking else None
        emulated = [
            c.result_snr_db for c in (check.checks if check else ()) if c.method == "emulator"
        ]
        part.snr_db = min((snr for snr in emulated if snr is not None), default=None)
        if step.kind == "lengths" and number == 0:
            own.same_weights_as = [s for region in optimized.result.regions for s in region.stages]


def compile_ahead(
    steps: Sequence[NpuStep], contents: Contents, folder: Path, options: _core.Options
) -> list[str]:
    """Add the contexts, and the estimates that are still missing. Gives notes for the user."""
    if not qnn.is_installed():
        return ["Qualcomm's compiler (onnxruntime-qnn) is not installed, so nothing is compiled."]
    chip, notes = _core.find_chip(options.soc), []
    if not chip.has_fp16 and not OnnxBuilt(contents.original, contents.original).is_rounded:
        return [f"{chip.name} has no fp16. Quantize the model to QDQ, and package that."]
    options.progress(f"Compiling for {chip.name}")
    sources = {
        part.file: OnnxSource(part.model)
        for step in steps
        for part in step.parts
        if part.estimate_us is None
    }
    stages = {source.graph.structure(): source.stage for source in sources.values()}
    with Estimator(lambda graph, where: stages[graph.structure()](graph, where)) as estimator:
        waits = {
            file: estimator.submit(source.graph, chip.estimator, _SECONDS_FOR_A_COMPILE)
            for file, source in sources.items()
        }
        for step in steps:
            files = [folder / part.file for part in step.parts]
            try:
                contexts = compile_contexts(files, chip.target, _SECONDS_FOR_A_COMPILE)
            except RunError as error:
                notes.append(
                    f"WARNING: {listed(file.name for file in files)} did not compile for "
                    f"{chip.name} ({error}), so a device must try that at each start."
                )
                continue
            contents.qairt_version = qairt_version()
            for part, context in zip(step.parts, contexts, strict=True):
                part.context = context.name
        for part in contents.parts:
            if part.file in waits:
                part.estimate_us = waits[part.file]().microseconds
    return notes
