"""Prepares a result for QnnQuantizer.

The quantizer gives `cat` the extremes of all calibration samples as its range, and every other op a
moving average. So each halo's `cat` would widen the range and round the signal again, which costs
up to 1.5 dB at 8 bits. The quantizer has no rule for the synonym `concatenate`, so the op that
reads its result observes the range in the usual way.
"""

from __future__ import annotations

from dataclasses import replace

from wavefold.formats.torch.ir.builder import Builder, rewrite
from wavefold.formats.torch.ir.network import Op, OpGraph, Value

PLAIN_CONCAT = "PlainConcat"


def _is_observed(op: Op | None) -> bool:
    return op is not None and op.origin < 0 and op.kind not in ("Identity", "Cast")


def with_plain_concats(network: OpGraph) -> OpGraph:
    """Mark each new Concat whose neighbours the quantizer observes."""
    producers, readers = network.producers(), network.readers()
    plain = {
        op.output
        for op in network.ops
        if op.kind == "Concat"
        and op.output not in network.outputs
        and all(map(_is_observed, [op, *map(producers.get, op.operands()), *readers[op.output]]))
    }

    def observed(build: Builder, x: Value) -> Value:
        return build.pad(x, [0] * 2 * x.rank) if x in plain else x

    def rule(build: Builder, op: Op) -> list[Value] | None:
        if op.kind != "Concat":
            return None
        kind = PLAIN_CONCAT if op.output in plain else op.kind
        # An empty Pad between two Concats gives the quantizer an op to observe.
        pieces = [x and observed(build, x) for x in op.inputs]
        return build.append(replace(op, kind=kind, inputs=pieces))

    return rewrite(network, rule)
