"""Adds ops to a network, and rewrites a network op by op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from onnx import helper

from wavefold.formats.torch.ir.network import Op, OpGraph, Shape, Value, constant

_MOVES_DATA = {"Reshape", "Transpose", "Slice", "Pad", "Concat"}


class Builder:
    """Collects ops. Each takes its name, layer and element type from `source`."""

    def __init__(self) -> None:
        self.ops: list[Op] = []
        self.producers: dict[Value, Op] = {}
        self.source = Op("", [], [])

    def append(self, op: Op) -> list[Value]:
        self.ops.append(op)
        self.producers.update(dict.fromkeys(op.outputs, op))
        return op.outputs

    def add(
        self,
        kind: str,
        *inputs: Value | None,
        shape: Sequence[int] | None = None,
        **attributes: Any,
    ) -> Value:
        """Add an op with one output, whose shape is by default that of its inputs broadcast."""
        op = Op(kind, list(inputs), [], attributes, self.source.name, self.source.layer)
        if shape is None:
            shape = np.broadcast_shapes(*(value.shape for value in op.operands()))
        like = op.input() if kind in _MOVES_DATA else self.source.output
        op.outputs = [Value(op.name, like.type, tuple(shape), quantizer=like.quantizer)]
        return self.append(op)[0]

    def integers(self, values: Sequence[int]) -> Value:
        return constant(f"{self.source.name}/integers", np.array(values, np.int64))

    def filled(self, number: float, shape: Shape = ()) -> Value:
        dtype = helper.tensor_dtype_to_np_dtype(self.source.output.type)
        return constant(f"{self.source.name}/constant", np.full(shape, number, dtype))

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        if tuple(shape) == x.shape:
            return x
        if x.is_constant:
            return replace(x, shape=tuple(shape), load=lambda: x.array().reshape(shape))
        return self.add("Reshape", x, self.integers(shape), shape=shape)

    def with_rank(self, x: Value, rank: int) -> Value:
        return self.reshape(x, (1,) * (rank - x.rank) + x.shape)

    def transpose(self, x: Value, perm: Sequence[int]) -> Value:
        shape = tuple(x.shape[axis] for axis in perm)
        if x.is_constant:
            return replace(x, shape=shape, load=lambda: x.array().transpose(perm))
        return self.add("Transpose", x, shape=shape, perm=list(perm))

    def slice(self, x: Value, axis: int, kept: range) -> Value:
        axis %= x.rank
        stop = kept.stop if kept.stop >= 0 else -x.shape[axis] - 1  # a reversal down to index 0
        operands = (self.integers([number]) for number in (kept.start, stop, axis, kept.step))
        return self.add("Slice", x, *operands, shape=resized(x.shape, axis, len(kept)))

    def concat(self, pieces: Sequence[Value], axis: int) -> Value:
        axis %= pieces[0].rank
        shape = resized(pieces[0].shape, axis, sum(piece.shape[axis] for piece in pieces))
        return self.add("Concat", *pieces, shape=shape, axis=axis)

    def pad(
        self, x: Value, pads: Sequence[int], mode: str = "constant", fill: Value | None = None
    ) -> Value:
        shape = [size + pads[axis] + pads[axis + x.rank] for axis, size in enumerate(x.shape)]
        inputs = [x, self.integers(pads), *([fill] if fill else [])]
        return self.add("Pad", *inputs, shape=shape, mode=mode)


def resized(shape: Shape, axis: int, size: int) -> Shape:
    """Return `shape` with another size on one axis."""
    return (*shape[:axis], size, *shape[axis + 1 :])


Rule = Callable[[Builder, Op], Value | list[Value] | None]


def rewrite(network: OpGraph, rule: Rule) -> OpGraph:
    """Replace each op by the values that `rule` builds for it, or keep it where that is None."""
    builder = Builder()
    renamed: dict[Value, Value] = {}
    for original in network.ops:
        op = replace(
            original, inputs=[value and renamed.get(value, value) for value in original.inputs]
        )
        builder.source = op
        built = rule(builder, op)
        if built is None:
            builder.append(op)
        else:
            renamed.update(
                zip(op.outputs, built if isinstance(built, list) else [built], strict=True)
            )
    outputs = [renamed.get(value, value) for value in network.outputs]
    return OpGraph(network.inputs, builder.ops, outputs).pruned()
