"""Reductions and norms."""

from __future__ import annotations

import math
from functools import partial

import numpy as np
from onnx import TensorProto

from wavefold.formats.torch.aten.table import TRANSLATORS, require, translates
from wavefold.formats.torch.ir.builder import Builder
from wavefold.formats.torch.ir.network import Shape, Value


def _reduce(
    kind: str, build: Builder, x: Value, axes: list[int] | None, keep: bool, _dtype: object = None
) -> Value:
    require(x.rank and x.type == build.source.output.type)
    axes = sorted(axis % x.rank for axis in axes or range(x.rank))
    shape = [1 if a in axes else size for a, size in enumerate(x.shape) if keep or a not in axes]
    return build.add(kind, x, build.integers(axes), shape=shape, keepdims=int(keep))


_mean = TRANSLATORS["mean.dim"] = partial(_reduce, "ReduceMean")
TRANSLATORS["sum.dim_IntList"] = partial(_reduce, "ReduceSum")


@translates("adaptive_avg_pool1d.default", "adaptive_avg_pool2d.default")
def _global_pool(build: Builder, x: Value, size: list[int]) -> Value:
    require(set(size) == {1})
    return _mean(build, x, list(range(-len(size), 0)), True)


@translates("var.correction", "var.dim")
def _variance(
    build: Builder, x: Value, axes: list[int] | None, correction: float | None, keep: bool
) -> Value:
    centred = build.add("Sub", x, _mean(build, x, axes, True))
    y = _mean(build, build.add("Mul", centred, centred), axes, keep)
    count = math.prod(x.shape) // math.prod(y.shape)
    freedom = count - (1 if correction is None else correction)
    require(freedom > 0)
    return y if freedom == count else build.add("Mul", y, build.filled(count / freedom))


@translates("std.correction", "std.dim")
def _deviation(
    build: Builder, x: Value, axes: list[int] | None, correction: float | None, keep: bool
) -> Value:
    return build.add("Sqrt", _variance(build, x, axes, correction, keep))


@translates("softmax.int", "_softmax.default")
def _softmax(build: Builder, x: Value, axis: int, _dtype: object) -> Value:
    require(x.rank and x.type == build.source.output.type)
    return build.add("Softmax", x, axis=axis % x.rank)


def _affine(build: Builder, shape: Shape, scale: Value | None, bias: Value | None) -> list[Value]:
    operands = [scale or build.filled(1, shape), bias or build.filled(0, shape)]
    require(all(operand.type == build.source.output.type for operand in operands))
    return operands


@translates("_native_batch_norm_legit_no_training.default")
def _batch_norm(
    build: Builder,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    mean: Value,
    variance: Value,
    _momentum: float,
    epsilon: float,
) -> Value:
    operands = [*_affine(build, x.shape[1:2], scale, bias), mean, variance]
    return build.add("BatchNormalization", x, *operands, shape=x.shape, epsilon=epsilon)


@translates("instance_norm.default")
def _instance_norm(
    build: Builder,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    mean: Value | None,
    variance: Value | None,
    from_input: bool,
    momentum: float,
    epsilon: float,
    _cudnn: bool,
) -> Value:
    if mean and variance and not from_input:
        return _batch_norm(build, x, scale, bias, mean, variance, momentum, epsilon)
    require(mean is None)
    operands = _affine(build, x.shape[1:2], scale, bias)
    return build.add("InstanceNormalization", x, *operands, shape=x.shape, epsilon=epsilon)


@translates("group_norm.default")
def _group_norm(
    build: Builder,
    x: Value,
    groups: int,
    scale: Value | None,
    bias: Value | None,
    epsilon: float,
    _cudnn: bool = False,
) -> Value:
    operands = _affine(build, x.shape[1:2], scale, bias)
    return build.add(
        "GroupNormalization", x, *operands, shape=x.shape, epsilon=epsilon, num_groups=groups
    )


@translates("native_group_norm.default")
def _native_group_norm(
    build: Builder,
    x: Value,
    scale: Value | None,
    bias: Value | None,
    _batch: int,
    _channels: int,
    _length: int,
    groups: int,
    epsilon: float,
) -> Value:
    return _group_norm(build, x, groups, scale, bias, epsilon)


@translates("layer_norm.default", "native_layer_norm.default")
def _layer_norm(
    build: Builder,
    x: Value,
    over: list[int],
    scale: Value | None,
    bias: Value | None,
    epsilon: float,
    _cudnn: bool = False,
) -> Value:
    operands = _affine(build, tuple(over), scale, bias)
    return build.add(
        "LayerNormalization", x, *operands, shape=x.shape, epsilon=epsilon, axis=-len(over)
    )


@translates("rms_norm.default")
def _rms_norm(
    build: Builder, x: Value, over: list[int], scale: Value | None, epsilon: float | None
) -> Value:
    require(epsilon is not None or x.type == TensorProto.FLOAT)
    gain, _ = _affine(build, tuple(over), scale, None)
    epsilon = float(np.finfo(np.float32).eps) if epsilon is None else epsilon
    return build.add("RMSNormalization", x, gain, shape=x.shape, epsilon=epsilon, axis=-len(over))


@translates("linalg_vector_norm.default")
def _vector_norm(
    build: Builder, x: Value, order: float, axes: list[int] | None, keep: bool, _dtype: object
) -> Value:
    """Spelled as in ExecuTorch. Float32 only, since in fp16 the squares could overflow."""
    require(order == 2 and x.type == TensorProto.FLOAT)
    return build.add("Sqrt", _reduce("ReduceSum", build, build.add("Mul", x, x), axes, keep))
