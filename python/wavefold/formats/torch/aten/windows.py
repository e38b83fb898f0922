"""Convs, matrix products, pools and upsampling."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial

import numpy as np
import torch

from wavefold.formats.torch.aten.table import TRANSLATORS, require, translates
from wavefold.formats.torch.ir.builder import Builder
from wavefold.formats.torch.ir.network import Value, constant


def _per_axis(numbers: Sequence[int], axes: int) -> list[int]:
    return list(numbers) * axes if len(numbers) == 1 else list(numbers)


@translates("convolution.default")
def _convolution(
    build: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: list[int],
    padding: list[int] | str,
    dilation: list[int],
    transposed: bool,
    output_padding: list[int],
    groups: int,
) -> Value:
    axes, shape = weight.rank - 2, build.source.output.shape
    require(axes in (1, 2))
    kernel, dilation = weight.shape[2:], _per_axis(dilation, axes)
    if isinstance(padding, str):
        spans = [d * (k - 1) * (padding == "same") for d, k in zip(dilation, kernel, strict=True)]
        pads = [span // 2 for span in spans] + [span - span // 2 for span in spans]
    else:
        pads = _per_axis(padding, axes) * 2
    y = build.add(
        "ConvTranspose" if transposed else "Conv",
        build.with_rank(x, weight.rank),  # the batch axis is optional
        weight,
        *([bias] if bias else []),
        shape=(1,) * (weight.rank - x.rank) + shape,
        kernel_shape=list(kernel),
        strides=_per_axis(stride, axes),
        pads=pads,
        dilations=dilation,
        group=groups,
        **({"output_padding": _per_axis(output_padding, axes)} if transposed else {}),
    )
    return build.reshape(y, shape)


@translates("conv1d.default", "conv2d.default", "conv1d.padding", "conv2d.padding")
def _conv(
    build: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: list[int],
    padding: list[int] | str,
    dilation: list[int],
    groups: int,
) -> Value:
    return _convolution(build, x, weight, bias, stride, padding, dilation, False, [0], groups)


@translates("conv_transpose1d.default", "conv_transpose2d.input")
def _conv_transpose(
    build: Builder,
    x: Value,
    weight: Value,
    bias: Value | None,
    stride: list[int],
    padding: list[int],
    extra: list[int],
    groups: int,
    dilation: list[int],
) -> Value:
    return _convolution(build, x, weight, bias, stride, padding, dilation, True, extra, groups)


@translates("matmul.default", "mm.default", "bmm.default")
def _matmul(build: Builder, x: Value, other: Value) -> Value:
    require(min(x.rank, other.rank) >= 2)
    return build.add("MatMul", x, other, shape=build.source.output.shape)


@translates("linear.default")
def _linear(build: Builder, x: Value, weight: Value, bias: Value | None) -> Value:
    require(weight.rank == 2 and weight.is_constant)
    if x.rank == 2:
        inputs = [x, weight, *([bias] if bias else [])]
        return build.add("Gemm", *inputs, shape=build.source.output.shape, transB=1)
    y = _matmul(build, x, build.transpose(weight, [1, 0]))
    return build.add("Add", y, bias) if bias else y


@translates("addmm.default")
def _addmm(
    build: Builder, bias: Value, x: Value, weight: Value, beta: float, alpha: float
) -> Value:
    require(alpha == beta == 1 and bias.rank == weight.rank - 1)
    return _linear(build, x, build.transpose(weight, [1, 0]), bias)


def _pool(
    build: Builder,
    kind: str,
    axes: int,
    x: Value,
    window: tuple[list[int], list[int], list[int]],
    **attributes: int,
) -> Value:
    kernel, stride, padding = window
    kernel, padding = _per_axis(kernel, axes), _per_axis(padding, axes)
    stride = _per_axis(stride or kernel, axes)
    require(x.rank == axes + 2)
    # The two frameworks disagree on the partial last window that ceil_mode adds.
    geometry = zip(x.shape[2:], kernel, stride, padding, strict=True)
    shape = (*x.shape[:2], *((size + 2 * p - k) // s + 1 for size, k, s, p in geometry))
    require(shape == build.source.output.shape)
    return build.add(
        kind, x, shape=shape, kernel_shape=kernel, strides=stride, pads=padding * 2, **attributes
    )


def _average_pool(
    axes: int,
    build: Builder,
    x: Value,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    _ceil_mode: bool,
    count_padding: bool,
    divisor: int | None = None,
) -> Value:
    require(divisor is None)
    window = kernel, stride, padding
    return _pool(build, "AveragePool", axes, x, window, count_include_pad=int(count_padding))


def _max_pool(
    axes: int,
    build: Builder,
    x: Value,
    kernel: list[int],
    stride: list[int],
    padding: list[int],
    dilation: list[int],
    _ceil_mode: bool,
) -> Value:
    require(set(dilation) == {1})
    return _pool(build, "MaxPool", axes, x, (kernel, stride, padding))


def _resize(build: Builder, x: Value, scales: Sequence[float] | None, **attributes: str) -> Value:
    """Upsample by integer factors only, since PyTorch and ONNX round other factors differently."""
    shape = build.source.output.shape
    factors = [after / before for after, before in zip(shape, x.shape, strict=True)]
    require(all(factor.is_integer() for factor in factors))
    require(scales is None or list(scales) == factors[2:])
    operand = constant(f"{build.source.name}/scales", np.array(factors, np.float32))
    return build.add("Resize", x, None, operand, shape=shape, **attributes)


def _repeats_samples(length: int, factor: int, mode: str) -> bool:
    """Whether PyTorch's nearest upsampling by `factor` repeats each sample exactly.

    PyTorch computes each source index in float32, and for some factors picks the previous sample.
    """
    positions = torch.arange(length, dtype=torch.float32).view(1, 1, -1)
    upsample = partial(torch.nn.functional.interpolate, positions, mode=mode)
    repeated = positions.repeat_interleave(factor, 2)
    picks = (upsample(size=factor * length), upsample(scale_factor=float(factor)))
    return all(torch.equal(picked, repeated) for picked in picks)


@translates("upsample_nearest1d.vec", "upsample_nearest2d.vec")
@translates("_upsample_nearest_exact1d.vec", "_upsample_nearest_exact2d.vec")
def _nearest(build: Builder, x: Value, _size: object, scales: list[float] | None) -> Value:
    # A Resize that is not rewritten goes back to PyTorch in "nearest" mode, so that mode must
    # repeat samples exactly too.
    modes = ["nearest", "nearest-exact"] if "exact" in build.source.kind else ["nearest"]
    for length, after in zip(x.shape[2:], build.source.output.shape[2:], strict=True):
        require(after % length == 0)
        require(all(_repeats_samples(length, after // length, mode) for mode in modes))
    rounding = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    return _resize(build, x, scales, mode="nearest", **rounding)


@translates("upsample_linear1d.vec", "upsample_bilinear2d.vec")
def _interpolate(
    build: Builder, x: Value, _size: object, align_corners: bool, scales: list[float] | None
) -> Value:
    grid = "align_corners" if align_corners else "half_pixel"
    return _resize(build, x, scales, mode="linear", coordinate_transformation_mode=grid)


@translates("repeat_interleave.self_int")
def _repeat_samples(
    build: Builder, x: Value, _count: int, axis: int | None, _size: object
) -> Value:
    require(axis is not None and x.rank in (3, 4) and axis % x.rank >= 2)
    return _nearest(build, x, None, None)


for _axes in (1, 2):
    TRANSLATORS[f"avg_pool{_axes}d.default"] = partial(_average_pool, _axes)
    TRANSLATORS[f"max_pool{_axes}d.default"] = partial(_max_pool, _axes)
