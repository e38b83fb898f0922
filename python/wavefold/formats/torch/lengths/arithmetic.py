"""Writes an expression of a signal's length as arithmetic on its Shape, which the core follows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
import sympy
from onnx import TensorProto, helper

from wavefold.formats.torch.aten.table import require
from wavefold.formats.torch.ir.network import Op, Value, constant

LENGTH = sympy.Symbol("length", integer=True, positive=True)

# By the names of SymPy's and PyTorch's functions.
_PLAIN = {
    **{name: name for name in ("Abs", "Add", "And", "Max", "Min", "Mod", "Mul", "Not", "Or")},
    "PythonMod": "Mod",
    "Equality": "Equal",
    "StrictLessThan": "Less",
    "LessThan": "LessOrEqual",
    "StrictGreaterThan": "Greater",
    "GreaterThan": "GreaterOrEqual",
}
_ROUNDED = {
    **dict.fromkeys(("CeilToInt", "ceiling"), "Ceil"),
    **dict.fromkeys(("FloorToInt", "floor"), "Floor"),
    "TruncToInt": "Identity",  # the Cast that follows truncates
}


class LengthOps:
    """Builds ops that compute sizes from the length of the input `clock`.

    Each result is a vector, and holds its value at the example's length.
    """

    def __init__(self, clock: Value, axis: int) -> None:
        self.ops: list[Op] = []
        self._clock, self._axis = clock, axis
        self._known: dict[sympy.Basic, Value] = {}

    def add(self, kind: str, inputs: Sequence[Value], result: Any, **attributes: Any) -> Value:
        output = constant("length", np.array(result))
        self.ops.append(Op(kind, list(inputs), [output], attributes, "length", "length"))
        return output

    def vector(self, items: Sequence[Any]) -> Value:
        """A vector of integer expressions. Raises UnknownFormError if ops cannot express one."""
        expressions = [sympy.sympify(item) for item in items]
        numbers = np.array([int(self._as_read(each)) for each in expressions], np.int64)
        if not any(each.free_symbols for each in expressions):
            return constant("integers", numbers)
        parts = [self._cast(self._of(each), TensorProto.INT64) for each in expressions]
        return self.add("Concat", parts, numbers, axis=0)

    def hold(self, x: Value, axis: int, length: sympy.Expr) -> None:
        """Tell the core the length of an input, by a Reshape that nothing reads."""
        shape = self.vector([*x.shape[:axis], length, *x.shape[axis + 1 :]])
        held = Value("length", x.type, x.shape)
        self.ops.append(Op("Reshape", [x, shape], [held], {}, "length", "length"))

    def _as_read(self, expression: sympy.Basic) -> Any:
        number = expression.xreplace({LENGTH: sympy.Integer(self._clock.shape[self._axis])})
        if not isinstance(number, sympy.Expr):
            return np.bool_(bool(number))
        return np.int64(int(number)) if expression.is_integer else np.float32(float(number))

    def _cast(self, x: Value, to: int) -> Value:
        result = x.array().astype(helper.tensor_dtype_to_np_dtype(to))
        return x if x.type == to else self.add("Cast", [x], result, to=to)

    def _of(self, expression: sympy.Basic) -> Value:
        if expression not in self._known:
            self._known[expression] = self._written(expression)
        return self._known[expression]

    def _written(self, expression: sympy.Basic) -> Value:
        name, args = type(expression).__name__, expression.args
        require(expression.free_symbols <= {LENGTH})
        result = [self._as_read(expression)]
        if not expression.free_symbols:
            return constant("number", np.array(result))
        if expression == LENGTH:
            return self.add("Shape", [self._clock], result, start=self._axis, end=self._axis + 1)
        # ONNX's Div truncates, so subtract the remainder first.
        if name in ("FloorDiv", "CleanDiv"):
            a, b = (self._of(each) for each in args)
            rest = self.add("Mod", [a, b], a.array() % b.array())
            return self.add(
                "Div", [self.add("Sub", [a, rest], a.array() - rest.array()), b], result
            )
        if name == "Unequality":
            return self.add("Not", [self._of(sympy.Eq(*args, evaluate=False))], result)
        if name in _PLAIN and len(args) > 2:
            args = args[0], expression.func(*args[1:])
        inputs = [self._of(each) for each in args]
        if name in _PLAIN and all(x.type != TensorProto.FLOAT for x in inputs):
            return self.add(_PLAIN[name], inputs, result)
        floats = [self._cast(x, TensorProto.FLOAT) for x in inputs]
        if name == "ToFloat":
            return floats[0]
        if name in _ROUNDED:
            rounded = self.add(_ROUNDED[name], floats, np.array(result, np.float32))
            return self._cast(rounded, TensorProto.INT64)
        kind = "Div" if name in ("IntTrueDiv", "FloatTrueDiv") else _PLAIN.get(name, "")
        require(kind)
        return self.add(kind, floats, result)
