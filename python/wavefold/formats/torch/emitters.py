"""The ATen call for each op that the core, or a translator, can write.

Where ATen has a choice, these are mostly the overloads that QnnQuantizer annotates.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, Protocol

import torch
from torch import fx

from wavefold.formats.torch.aten.elementwise import BINARY, UNARY
from wavefold.formats.torch.ir.network import Op, Shape, Value
from wavefold.formats.torch.ir.quantizable import PLAIN_CONCAT
from wavefold.formats.torch.ir.spelling import slice_ranges
from wavefold.formats.torch.reader import ELEMENT_TYPES


class Sink(Protocol):
    """The graph under construction."""

    def call(self, name: str, *args: Any, **kwargs: Any) -> fx.Node:
        """Call an ATen overload. A Value among the arguments stands for its tensor."""

    def weight(self, value: Value, shape: Shape) -> fx.Node:
        """Store a new copy of a constant, reshaped to `shape`."""


def _number(value: Value | None) -> float | None:
    return None if value is None else float(value.array().item())


def _is_scalar(value: Value) -> bool:
    return value.is_constant and math.prod(value.shape) == 1


def _broadcast(out: Sink, op: Op) -> list[Value | fx.Node]:
    """The op's operands, with a new copy of each constant at the output's rank.

    ExecuTorch's QNN backend keeps one axis order for each constant, so ops cannot share one.
    """
    rank = op.output.rank
    return [
        out.weight(x, (1,) * (rank - x.rank) + x.shape) if x.is_constant else x
        for x in op.operands()
    ]


def _unary(name: str, out: Sink, op: Op) -> fx.Node:
    return out.call(name, op.input())


def _binary(name: str, out: Sink, op: Op) -> fx.Node:
    x, other = op.operands()
    if op.kind in ("Max", "Min") or not _is_scalar(other) or x.shape != op.output.shape:
        return out.call(name, *_broadcast(out, op))
    return out.call("pow.Tensor_Scalar" if op.kind == "Pow" else name, x, _number(other))


def _conv(out: Sink, op: Op) -> fx.Node:
    axes, given = op.output.rank - 2, op.attributes
    stride, dilation = (given.get(name, [1] * axes) for name in ("strides", "dilations"))
    padding, groups = given.get("pads", [0] * axes)[:axes], given.get("group", 1)
    common = op.input(), op.input(1), op.optional(2), stride, padding
    if op.kind == "Conv":
        return out.call(f"conv{axes}d.default", *common, dilation, groups)
    name = "conv_transpose1d.default" if axes == 1 else "conv_transpose2d.input"
    return out.call(name, *common, given.get("output_padding", [0] * axes), groups, dilation)


def _gemm(out: Sink, op: Op) -> fx.Node:
    given, weight, bias = op.attributes, op.input(1), op.optional(2)
    assert given.get("alpha", 1) == given.get("beta", 1) == 1
    assert not given.get("transA")
    if not given.get("transB"):
        array = weight.array().T
        weight = Value(weight.name, weight.type, array.shape, load=lambda: array)
    return out.call("linear.default", op.input(), weight, bias and out.weight(bias, (-1,)))


def _slice(out: Sink, op: Op) -> fx.Node:
    ((axis, kept),) = slice_ranges(op).items()
    if kept.step < 0:
        assert len(kept) == op.input().shape[axis]
        return out.call("flip.default", op.input(), [axis])
    return out.call("slice.Tensor", op.input(), axis, kept.start, kept.stop, kept.step)


def _concat(name: str, out: Sink, op: Op) -> fx.Node:
    return out.call(name, _broadcast(out, op), op.attributes["axis"] % op.output.rank)


def _pad(out: Sink, op: Op) -> fx.Node:
    rank, pads = op.output.rank, op.input(1).integers()
    amounts = [pads[axis + side] for axis in reversed(range(rank)) for side in (0, rank)]
    if op.attributes.get("mode", "constant") == "reflect":
        return out.call("pad.default", op.input(), amounts[: 2 * max(rank - 2, 1)], "reflect")
    return out.call("pad.default", op.input(), amounts, "constant", _number(op.optional(2)) or 0.0)


def _reduce(name: str, out: Sink, op: Op) -> fx.Node:
    axes = [axis % op.input().rank for axis in op.input(1).integers()]
    return out.call(name, op.input(), axes, bool(op.attributes.get("keepdims", 1)))


def _gather(out: Sink, op: Op) -> fx.Node:
    indices = out.weight(op.input(1), (-1,))
    picked = out.call("index_select.default", op.input(), op.attributes["axis"], indices)
    return out.call("reshape.default", picked, list(op.output.shape))


def _max_pool(out: Sink, op: Op) -> fx.Node:
    given = op.attributes
    window = given["kernel_shape"], given["strides"], [0, 0], given.get("dilations", [1, 1])
    return out.call("max_pool2d.default", op.input(), *window)


def _resize(out: Sink, op: Op) -> fx.Node:
    size = list(op.output.shape[2:])
    if op.attributes["mode"] == "nearest":
        return out.call("upsample_nearest2d.vec", op.input(), size, None)
    aligned = op.attributes["coordinate_transformation_mode"] == "align_corners"
    return out.call("upsample_bilinear2d.vec", op.input(), size, aligned, None)


def _prelu(out: Sink, op: Op) -> fx.Node:
    return out.call("prelu.default", op.input(), out.weight(op.input(1), (-1,)))


def _epsilon(op: Op) -> float:
    return float(op.attributes.get("epsilon", 1e-5))


def _batch_norm(out: Sink, op: Op) -> fx.Node:
    return out.call("batch_norm.default", *op.inputs, False, 0.1, _epsilon(op), False)


def _group_norm(out: Sink, op: Op) -> fx.Node:
    groups = op.attributes["num_groups"]
    return out.call("group_norm.default", op.input(), groups, *op.inputs[1:], _epsilon(op))


def _layer_norm(out: Sink, op: Op) -> fx.Node:
    over = op.output.shape[op.attributes.get("axis", -1) :]
    affine = [x and (out.weight(x, over) if x.is_constant else x) for x in map(op.optional, (1, 2))]
    return out.call("layer_norm.default", op.input(), list(over), *affine, _epsilon(op))


def _rms_norm(out: Sink, op: Op) -> fx.Node:
    over = op.output.shape[op.attributes.get("axis", -1) :]
    return out.call("rms_norm.default", op.input(), list(over), op.input(1), _epsilon(op))


def _cast(out: Sink, op: Op) -> fx.Node:
    dtype = next(dtype for dtype, code in ELEMENT_TYPES.items() if code == op.output.type)
    return out.call("to.dtype", op.input(), dtype)


def _reshape(out: Sink, op: Op) -> fx.Node:
    return out.call("reshape.default", op.input(), list(op.output.shape))


def overload(name: str) -> torch._ops.OpOverload:
    """Look up an overload such as "slice.Tensor"."""
    found: torch._ops.OpOverload = operator.attrgetter(name)(torch.ops.aten)
    return found


EMITTERS: dict[str, Callable[[Sink, Op], fx.Node]] = {
    **{kind: partial(_unary, name) for kind, name in UNARY.items()},
    **{kind: partial(_binary, name) for kind, name in BINARY.items()},
    **dict.fromkeys(("Conv", "ConvTranspose"), _conv),
    **dict.fromkeys(("Reshape", "Squeeze", "Unsqueeze"), _reshape),
    "BatchNormalization": _batch_norm,
    "Cast": _cast,
    "Clip": lambda out, op: out.call(
        "clamp.default", op.input(), _number(op.optional(1)), _number(op.optional(2))
    ),
    "Concat": partial(_concat, "cat.default"),
    PLAIN_CONCAT: partial(_concat, "concatenate.default"),
    "Elu": lambda out, op: out.call("elu.default", op.input(), op.attributes.get("alpha", 1.0)),
    "Expand": lambda out, op: out.call("expand.default", op.input(), list(op.output.shape)),
    "Gather": _gather,
    "Gelu": lambda out, op: out.call("gelu.default", op.input(), **op.attributes),
    "Gemm": _gemm,
    "GroupNormalization": _group_norm,
    "HardSigmoid": partial(_unary, "hardsigmoid.default"),
    "Identity": partial(_unary, "clone.default"),
    "LayerNormalization": _layer_norm,
    "LeakyRelu": lambda out, op: out.call("leaky_relu.default", op.input(), op.attributes["alpha"]),
    "Less": lambda out, op: out.call("lt.Tensor", *_broadcast(out, op)),
    "MatMul": lambda out, op: out.call("matmul.default", *op.inputs),
    "MaxPool": _max_pool,
    "Pad": _pad,
    "PRelu": _prelu,
    "ReduceMax": partial(_reduce, "amax.default"),
    "ReduceMean": partial(_reduce, "mean.dim"),
    "ReduceSum": partial(_reduce, "sum.dim_IntList"),
    "Resize": _resize,
    "RMSNormalization": _rms_norm,
    "Slice": _slice,
    "Softmax": lambda out, op: out.call("softmax.int", op.input(), op.attributes.get("axis", -1)),
    "Transpose": lambda out, op: out.call("permute.default", op.input(), op.attributes["perm"]),
    "Where": lambda out, op: out.call("where.self", *_broadcast(out, op)),
}
