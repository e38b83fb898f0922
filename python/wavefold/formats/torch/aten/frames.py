"""Cutting a signal into frames and adding them up, spelled as PyTorch exports them to ONNX."""

from __future__ import annotations

import numpy as np

from wavefold.formats.torch.aten.table import require, translates
from wavefold.formats.torch.ir.builder import Builder
from wavefold.formats.torch.ir.network import Value, constant


def _gather(build: Builder, x: Value, axis: int, starts: range, offsets: range) -> Value:
    indices = constant(f"{build.source.name}/indices", np.add.outer(starts, offsets))
    shape = (*x.shape[:axis], *indices.shape, *x.shape[axis + 1 :])
    return build.add("Gather", x, indices, shape=shape, axis=axis)


@translates("unfold.default")
def _unfold(build: Builder, x: Value, axis: int, size: int, step: int) -> Value:
    require(x.rank and axis % x.rank == x.rank - 1)
    return _gather(build, x, x.rank - 1, range(0, x.shape[-1] - size + 1, step), range(size))


@translates("im2col.default")
def _im2col(
    build: Builder,
    x: Value,
    kernel: list[int],
    dilation: list[int],
    padding: list[int],
    stride: list[int],
) -> Value:
    require(x.rank == 4 and {len(kernel), len(dilation), len(padding), len(stride)} == {2})
    x = build.pad(x, [0, 0, *padding] * 2) if any(padding) else x
    for axis, taps, gap, step in zip((2, 4), kernel, dilation, stride, strict=True):
        windows = range(0, x.shape[axis] - (taps - 1) * gap, step)
        x = _gather(build, x, axis, range(0, taps * gap, gap), windows)
    return build.reshape(build.transpose(x, [0, 1, 2, 4, 3, 5]), build.source.output.shape)


@translates("col2im.default")
def _col2im(
    build: Builder,
    x: Value,
    image: list[int],
    kernel: list[int],
    dilation: list[int],
    padding: list[int],
    stride: list[int],
) -> Value:
    require(x.rank == 3 and {len(kernel), len(dilation), len(padding), len(stride)} == {2})
    operands = x, build.integers(image), build.integers(kernel)
    window = {"dilations": list(dilation), "pads": [*padding, *padding], "strides": list(stride)}
    return build.add("Col2Im", *operands, shape=build.source.output.shape, **window)
