"""Activations and arithmetic."""

from __future__ import annotations

from functools import partial

from onnx import TensorProto, helper

from wavefold.formats.torch.aten.table import TRANSLATORS, require, translates
from wavefold.formats.torch.ir.builder import Builder
from wavefold.formats.torch.ir.network import Value, constant

# ONNX's name and ATen's, for the ops that need nothing but their tensors.
UNARY = {
    kind: f"{kind.lower()}.default"
    for kind in (
        *("Abs", "Ceil", "Cos", "Erf", "Exp", "Floor", "HardSwish", "Log", "Neg", "Reciprocal"),
        *("Relu", "Round", "Sigmoid", "Sign", "Sin", "Sqrt", "Tanh"),
    )
}
BINARY = {
    "Add": "add.Tensor",
    "Sub": "sub.Tensor",
    "Mul": "mul.Tensor",
    "Div": "div.Tensor",
    "Max": "maximum.default",
    "Min": "minimum.default",
    "Pow": "pow.Tensor_Tensor",
}
_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805

Operand = Value | float


def _promoted(build: Builder, x: Operand) -> Value:
    """Convert an operand to the output's type, as PyTorch's type promotion does implicitly."""
    to = build.source.output.type
    if not isinstance(x, Value):
        return build.filled(x)
    if x.type == to:
        return x
    if x.is_constant:
        return constant(x.name, x.array().astype(helper.tensor_dtype_to_np_dtype(to)))
    return build.add("Cast", x, to=to)


def _plain(kind: str, build: Builder, *operands: Operand) -> Value:
    return build.add(kind, *(_promoted(build, x) for x in operands))


def _sum(kind: str, build: Builder, x: Operand, other: Operand, alpha: float) -> Value:
    return _plain(kind, build, x, other if alpha == 1 else _plain("Mul", build, other, alpha))


for _kind, _name in (UNARY | BINARY).items():
    TRANSLATORS[_name] = partial(_sum if _kind in ("Add", "Sub") else _plain, _kind)
for _name in ("add", "sub", "mul", "div"):
    TRANSLATORS[f"{_name}.Scalar"] = TRANSLATORS[f"{_name}.Tensor"]
TRANSLATORS["pow.Tensor_Scalar"] = TRANSLATORS["pow.Tensor_Tensor"]
TRANSLATORS["max.other"] = TRANSLATORS["maximum.default"]
TRANSLATORS["min.other"] = TRANSLATORS["minimum.default"]


@translates("rsub.Scalar", "rsub.Tensor")
def _subtract_from(build: Builder, x: Value, other: Operand, alpha: float) -> Value:
    return _sum("Sub", build, other, x, alpha)


@translates("square.default")
def _square(build: Builder, x: Value) -> Value:
    return _plain("Pow", build, x, 2)


@translates("rsqrt.default")
def _rsqrt(build: Builder, x: Value) -> Value:
    return build.add("Reciprocal", _plain("Sqrt", build, x))


@translates("leaky_relu.default")
def _leaky_relu(build: Builder, x: Value, slope: float) -> Value:
    return build.add("LeakyRelu", x, alpha=float(slope))


@translates("prelu.default")
def _prelu(build: Builder, x: Value, slope: Value) -> Value:
    require(slope.is_constant and x.rank >= 2)
    return build.add("PRelu", x, build.reshape(slope, (slope.array().size, *[1] * (x.rank - 2))))


@translates("elu.default", "selu.default")
def _elu(
    build: Builder,
    x: Value,
    alpha: float = _SELU_ALPHA,
    scale: float = _SELU_SCALE,
    input_scale: float = 1,
) -> Value:
    require(input_scale == 1)
    y = build.add("Elu", x, alpha=float(alpha))
    return y if scale == 1 else _plain("Mul", build, y, scale)


@translates("gelu.default")
def _gelu(build: Builder, x: Value, approximate: str) -> Value:
    return build.add("Gelu", x, approximate=approximate)


@translates("silu.default")
def _silu(build: Builder, x: Value) -> Value:
    return build.add("Mul", x, build.add("Sigmoid", x))


@translates("softplus.default")
def _softplus(build: Builder, x: Value, beta: float = 1, threshold: float = 20) -> Value:
    require(beta == 1 and threshold >= 20)  # beyond 20, softplus(x) is x in float32
    return build.add("Softplus", x)


@translates("mish.default")
def _mish(build: Builder, x: Value) -> Value:
    return build.add("Mul", x, build.add("Tanh", _softplus(build, x)))


@translates("hardsigmoid.default")
def _hard_sigmoid(build: Builder, x: Value) -> Value:
    return build.add("HardSigmoid", x, alpha=1 / 6, beta=0.5)


@translates("glu.default")
def _glu(build: Builder, x: Value, axis: int) -> Value:
    half = x.shape[axis] // 2
    signal, gate = (build.slice(x, axis, range(start, start + half)) for start in (0, half))
    return build.add("Mul", signal, build.add("Sigmoid", gate))


@translates("clamp.default", "clip.default", "hardtanh.default", "clamp_min.default")
def _clamp(build: Builder, x: Value, low: float | None, high: float | None = None) -> Value:
    bounds = (None if bound is None else build.filled(bound) for bound in (low, high))
    return build.add("Clip", _promoted(build, x), *bounds)


@translates("clamp_max.default")
def _clamp_max(build: Builder, x: Value, high: float) -> Value:
    return _clamp(build, x, None, high)


@translates("relu6.default")
def _relu6(build: Builder, x: Value) -> Value:
    return _clamp(build, x, 0, 6)


@translates("where.self", "where.ScalarSelf", "where.ScalarOther")
def _where(build: Builder, condition: Value, x: Operand, other: Operand) -> Value:
    require(condition.type == TensorProto.BOOL)
    return build.add("Where", condition, _promoted(build, x), _promoted(build, other))


@translates("masked_fill.Scalar", "masked_fill.Tensor")
def _masked_fill(build: Builder, x: Value, mask: Value, fill: Operand) -> Value:
    return _where(build, mask, fill, x)
