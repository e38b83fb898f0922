"""From a Source to the best plan that passes its checks. Writes nothing."""

import math
from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial

from wavefold import _core, qnn
from wavefold.check.gate import Gate
from wavefold.devices.protocol import Device
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.source import Built, Source
from wavefold.options.allowance import Allowance
from wavefold.planning.last_round import time_finalists
from wavefold.planning.summarize import summarize
from wavefold.qnn.estimator import Estimator
from wavefold.records.verdicts import Verification
from wavefold.report import Summary
from wavefold.support import memory
from wavefold.support.errors import InputError

_BYTES_PER_ELEMENT = 16  # an op's input, output and workspace, and a residual, in float32


@dataclass(frozen=True)
class Optimized:
    built: Built
    summary: Summary
    result: _core.Result
    check: Verification  # set even if the model is unchanged


def _require_memory_to_check(graph: _core.Graph) -> None:
    """Refuse now a model whose check would run out of memory after the search."""
    usable = memory.usable_bytes()
    for tensor in graph.tensors():
        if _BYTES_PER_ELEMENT * math.prod(tensor.shape or ()) > usable and not tensor.is_constant:
            raise InputError(
                f"the tensor '{tensor.name}' of shape {tensor.shape} is too large to check in the "
                f"{usable / 2**30:.1f} GB of memory that this process may use; use a shorter input"
            )


def _left_out_of_estimates(source: Source) -> list[str]:
    """The ops of a framework's own domain that the compiler is never shown."""
    foreign = [node for node in source.graph.nodes() if node.domain]
    shown = {node.domain for node in source.as_compiled(source.graph).nodes()} if foreign else ()
    return sorted({node.op for node in foreign if node.domain not in shown})


def plan(
    source: Source,
    options: _core.Options,
    gate: Gate | None = None,
    device: Device | None = None,
    *,
    keeps_range: bool = False,
) -> _core.Result:
    """Run the core's search: with Qualcomm's compiler and its cache, if that is installed.

    With `keeps_range`, tensors that leave fp16's range on the source's inputs are rescaled.
    """
    ranges = source.ranges if keeps_range else None
    accept, measure = gate.objection_to if gate else None, None
    if device is not None:
        assert isinstance(source, OnnxSource)
        measure = partial(time_finalists, source, device, options.progress)
    if not qnn.is_installed():
        return _core.optimize(source.graph, options, None, accept, measure, ranges)
    with Estimator(source.stage, Allowance.of(options)) as estimator:

        def submit(
            graph: _core.Graph, target: _core.Target, time_limit: float
        ) -> Callable[[], _core.Estimate]:
            wait = estimator.submit(source.as_compiled(graph), target, time_limit)
            if gate:
                gate.note_compile(wait)
            return wait

        return _core.optimize(source.graph, options, submit, accept, measure, ranges)


def optimize_source(
    source: Source,
    options: _core.Options,
    *,
    emulator: bool = True,
    device: Device | None = None,
    has_sample: bool = False,
    keeps_range: bool = False,
) -> Optimized:
    """Plan, rewrite and check. `has_sample` means that the inputs derive from the user's sample.

    Raises MismatchError if the best that was found, even the unchanged model, is known not to work
    on the chip.
    """
    if device and _core.planned_precision(source.graph, options) != _core.Precision.fp16:
        raise InputError(
            "a device cannot time a float model in a quantized precision; quantize it first"
        )
    _require_memory_to_check(source.graph)
    with closing(Gate(source, options, emulator=emulator, has_sample=has_sample)) as gate:
        result = plan(source, options, gate, device, keeps_range=keeps_range)
        built, check = gate.admit(result)
    summary = summarize(
        result,
        options,
        check,
        is_untouched=built is source.original,
        not_emulated_because=gate.not_emulated_because,
        notes=[*source.estimate_notes(source.graph), *([device.note] if device else [])],
        left_out=_left_out_of_estimates(source),
        measured_on=device.name if device else "",
    )
    return Optimized(built, summary, result, check)
