"""Ops that only move data."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from wavefold.formats.torch.aten.table import TRANSLATORS, require, translates
from wavefold.formats.torch.ir.builder import Builder
from wavefold.formats.torch.ir.network import Op, Value

_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}


@translates("clone.default", "alias.default", "detach.default", "contiguous.default")
def _identity(build: Builder, x: Value, *_: object) -> Value:
    return build.add("Identity", x)


@translates("type_as.default", "_to_copy.default")
def _cast(build: Builder, x: Value, *_: object) -> Value:
    to = build.source.output.type
    return build.add("Identity", x) if x.type == to else build.add("Cast", x, to=to)


@translates("view.default", "reshape.default", "_unsafe_view.default")
@translates("flatten.using_ints", "unflatten.int")
def _reshape(build: Builder, x: Value, *_: object) -> Value:
    shape = build.source.output.shape
    return build.add("Reshape", x, build.integers(shape), shape=shape)


@translates("unsqueeze.default")
def _unsqueeze(build: Builder, x: Value, axis: int) -> Value:
    axes = build.integers([axis % (x.rank + 1)])
    return build.add("Unsqueeze", x, axes, shape=build.source.output.shape)


@translates("squeeze.default", "squeeze.dim", "squeeze.dims")
def _squeeze(build: Builder, x: Value, axes: int | list[int] | None = None) -> Value:
    require(x.rank)
    named = range(x.rank) if axes is None else [axes] if isinstance(axes, int) else axes
    ones = sorted(axis % x.rank for axis in named if x.shape[axis] == 1)
    if not ones:
        return _identity(build, x)
    return build.add("Squeeze", x, build.integers(ones), shape=build.source.output.shape)


@translates("permute.default")
def _permute(build: Builder, x: Value, order: list[int]) -> Value:
    require(x.rank)
    return build.transpose(x, [axis % x.rank for axis in order])


@translates("transpose.int", "t.default")
def _transpose(build: Builder, x: Value, one: int = 0, other: int = -1) -> Value:
    require(x.rank)
    order = list(range(x.rank))
    order[one], order[other] = order[other], order[one]
    return build.transpose(x, order)


@translates("expand.default", "expand_as.default")
def _expand(build: Builder, x: Value, *_: object) -> Value:
    shape = build.source.output.shape
    if shape == x.shape:
        return _identity(build, x)
    return build.add("Expand", x, build.integers(shape), shape=shape)


@translates("slice.Tensor")
def _slice(
    build: Builder, x: Value, axis: int, start: int | None, end: int | None, step: int
) -> Value:
    return build.slice(x, axis, range(x.shape[axis])[start:end:step])


@translates("select.int")
def _select(build: Builder, x: Value, axis: int, index: int) -> Value:
    index %= x.shape[axis]
    return _squeeze(build, build.slice(x, axis, range(index, index + 1)), axis)


@translates("flip.default")
def _flip(build: Builder, x: Value, axes: list[int]) -> Value:
    require(len(axes) == 1 and x.rank)
    return build.slice(x, axes[0], range(x.shape[axes[0]])[::-1])


@translates("split.Tensor", "split_with_sizes.default", "chunk.default")
def _split(build: Builder, x: Value, _sizes: object, axis: int) -> list[Value]:
    source = build.source
    sizes = build.integers([y.shape[axis] for y in source.outputs])
    outputs = [replace(y) for y in source.outputs]
    return build.append(
        Op("Split", [x, sizes], outputs, {"axis": axis % x.rank}, source.name, source.layer)
    )


@translates("cat.default", "concat.default", "concatenate.default")
def _concat(build: Builder, pieces: list[Value], axis: int) -> Value:
    require(all(piece.type == build.source.output.type for piece in pieces))
    return build.concat(pieces, axis)


def in_onnx_order(amounts: list[int], rank: int) -> list[int]:
    """Convert PyTorch's pads, which are pairs from the last axis back, to ONNX's order."""
    amounts = [*amounts, *[0] * (2 * rank - len(amounts))]
    return amounts[0::2][::-1] + amounts[1::2][::-1]


@translates("pad.default")
def _pad(
    build: Builder, x: Value, amounts: list[int], mode: str, fill: float | None = None
) -> Value:
    require(mode == "constant" or min(amounts) >= 0)
    pads = in_onnx_order(amounts, x.rank)
    return build.pad(x, pads, _PAD_MODES[mode], build.filled(fill) if fill else None)


@translates("constant_pad_nd.default")
def _constant_pad(build: Builder, x: Value, amounts: list[int], fill: float) -> Value:
    return _pad(build, x, amounts, "constant", fill)


for _axes in (1, 2):
    TRANSLATORS[f"reflection_pad{_axes}d.default"] = partial(_pad, mode="reflect")
    TRANSLATORS[f"replication_pad{_axes}d.default"] = partial(_pad, mode="replicate")
