"""Inputs to run a model on: the user's sample, or seeded values that suit each input's use."""

import math
from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from onnx import NodeProto, ValueInfoProto

from wavefold.formats.onnx.infer import Fact, infer
from wavefold.formats.onnx.model import NUMPY_TYPES, Array, Model
from wavefold.formats.onnx.nodes import attribute, fixed_shape, is_op, is_quantization
from wavefold.formats.samples import Signature

Feeds = dict[str, Array]

_SEE_THROUGH = (
    "Cast",
    "Expand",
    "Flatten",
    "Identity",
    "Reshape",
    "Squeeze",
    "Transpose",
    "Unsqueeze",
)
_LARGEST_SETTING = 4
_COMPARISONS = ("Greater", "GreaterOrEqual", "Less", "LessOrEqual")


def signature_of(model: Model) -> Signature:
    return {
        value.name: (fixed_shape(value), NUMPY_TYPES.get(value.type.tensor_type.elem_type))
        for value in model.inputs
    }


def _mask(shape: list[int]) -> Array:
    """A mask of ones with zeros in the middle, so that both ends of the signal stay unmasked."""
    mask = np.ones(shape)
    if shape:
        along = np.moveaxis(mask, int(np.argmax(shape)), 0)
        along[len(along) // 2 : len(along) // 2 + len(along) // 8] = 0
    return mask


class _Generator:
    def __init__(self, model: Model) -> None:
        self._model = model
        self._random = np.random.default_rng(0)
        self._readers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in model.proto.graph.node:
            for name in node.input:
                self._readers[name].append(node)

    @cached_property
    def _facts(self) -> dict[str, Fact]:
        return infer(self._model)

    def _uses(self, name: str) -> Iterator[tuple[NodeProto, int]]:
        """The ops that use an input's values, and as which operand."""
        names = [name]
        for current in names:
            for node in self._readers[current]:
                position = list(node.input).index(current)
                if position == 0 and is_op(node, *_SEE_THROUGH):
                    names.append(node.output[0])
                else:
                    yield node, position

    def _integers(self, name: str, shape: list[int], dtype: np.dtype[np.integer]) -> Array:
        limits = np.iinfo(dtype)
        for node, position in self._uses(name):
            if is_op(node, "Gather") and position == 1:
                if table := self._facts[node.input[0]].shape:
                    rows = min(table[attribute(node, "axis", 0)], limits.max)
                    return self._random.integers(max(rows, 1), size=shape)
            elif is_op(node, "Equal"):  # an id that is compared with a list of all ids
                ids = self._facts[node.input[1 - position]].value
                if ids is not None and ids.size > 1:
                    return self._random.choice(ids.ravel(), size=shape)
            elif is_op(node, "OneHot") and position == 0:
                if (depth := self._facts[node.input[1]].value) is not None:
                    return self._random.integers(max(int(depth.item()), 1), size=shape)
            elif is_op(node, *_COMPARISONS) and len(shape) <= 1:
                # The input is a length, which the model compares with a list of positions.
                positions = self._facts[node.input[1 - position]].value
                if positions is not None and positions.size > 1:
                    return np.full(shape, positions.max() + 1)
        if dtype.itemsize <= 2:  # PCM, or quantized values
            return self._random.integers(limits.min, limits.max, size=shape, endpoint=True)
        return _mask(shape)

    def _noise(self, name: str, shape: list[int]) -> Array:
        noise = self._random.standard_normal(shape, np.float32)
        for node, position in self._uses(name):
            if is_quantization(node, "QuantizeLinear") and position == 0 and len(node.input) > 2:
                scale, zero = (self._facts.get(n, Fact()).value for n in node.input[1:3])
                if scale is not None and zero is not None and scale.size == 1:
                    limits = np.iinfo(zero.dtype)  # fill the calibrated range, and stay inside it
                    middle = (limits.min + limits.max) / 2 - zero.item()
                    return np.asarray(
                        scale.item() * (middle + noise * (limits.max - limits.min) / 9)
                    )
        return noise

    def _only_gates(self, name: str, shape: list[int]) -> bool:
        """Whether the input looks like a mask: one long axis, and only multiplied with signals."""

        def spreads(node: NodeProto) -> bool:
            product = self._facts[node.output[0]].shape or []
            return math.prod(product) > math.prod(shape) and product[-1:] == shape[-1:]

        uses = [node for node, _ in self._uses(name) if not is_op(node, "Shape")]
        is_a_row = len(shape) > 1 and math.prod(shape[1:-1]) == 1 < shape[-1]
        return is_a_row and bool(uses) and all(is_op(n, "Mul") and spreads(n) for n in uses)

    def values(self, value: ValueInfoProto, *, cautious: bool) -> Array:
        shape, dtype = fixed_shape(value) or [], NUMPY_TYPES[value.type.tensor_type.elem_type]
        if dtype.kind == "b" or "mask" in value.name.lower() or self._only_gates(value.name, shape):
            values = np.ones(shape) if cautious else _mask(shape)
        elif dtype.kind != "f":
            values = np.ones(shape) if cautious else self._integers(value.name, shape, dtype)
        elif cautious or math.prod(shape) <= _LARGEST_SETTING:
            # Within the domain of Log, Sqrt and Div, and sensible for a speed or a temperature.
            values = self._random.uniform(0.25, 1, shape)
        else:
            values = self._noise(value.name, shape)
        return np.asarray(values, dtype)


def feeds_to_try(model: Model, sample: Feeds) -> Iterator[Feeds]:
    """Sets of inputs in order of preference, in case the model fails on an earlier set."""
    missing = [value for value in model.inputs if value.name not in sample]
    if any(value.type.tensor_type.elem_type not in NUMPY_TYPES for value in missing):
        return
    generator = _Generator(model)
    for cautious in (False, True) if missing else (False,):
        yield sample | {value.name: generator.values(value, cautious=cautious) for value in missing}
