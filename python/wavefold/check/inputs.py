"""Inputs to run a model on: the user's sample, or seeded values that suit each input's use."""

import math
import zipfile
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike
from onnx import NodeProto, ValueInfoProto

from wavefold.errors import InputError
from wavefold.files import StrPath
from wavefold.onnx_io.infer import Fact, infer
from wavefold.onnx_io.model import NUMPY_TYPES, Array, Model
from wavefold.onnx_io.nodes import attribute, fixed_shape, is_op, is_quantization
from wavefold.text import listed, suggestion

Sample = StrPath | Mapping[str, ArrayLike]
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


def _read_arrays(path: Path) -> dict[str, ArrayLike]:
    if not path.is_file():
        raise InputError(f"there is no sample file '{path}'; check the path")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"'{path}' is not an .npz file of arrays; write it with numpy.savez(file, **inputs)"
        ) from None


def read_sample(sample: Sample | None, model: Model) -> Feeds:
    """Check a sample against the model's inputs. It may leave some of them out."""
    if sample is None:
        return {}
    arrays = sample if isinstance(sample, Mapping) else _read_arrays(Path(sample))
    inputs = {value.name: value for value in model.inputs}
    if len(inputs) == 1 and list(arrays) == ["arr_0"]:  # numpy.savez(file, array)
        arrays = dict.fromkeys(inputs, arrays["arr_0"])
    if not arrays:
        raise InputError(f"the sample is empty; give it arrays named {listed(inputs)}")
    feeds = {}
    for name, values in arrays.items():
        if name not in inputs:
            raise InputError(
                f"the sample has '{name}', which is not an input; "
                f"{suggestion(name, inputs)}name its arrays {listed(inputs)}"
            )
        array, shape = np.asarray(values), fixed_shape(inputs[name])
        if list(array.shape) != shape or array.dtype.kind not in "biuf":
            raise InputError(
                f"the sample's '{name}' is {array.dtype} {list(array.shape)}; "
                f"give numbers of shape {shape}"
            )
        feeds[name] = array.astype(NUMPY_TYPES.get(inputs[name].type.tensor_type.elem_type))
    return feeds


def _mask(shape: list[int]) -> Array:
    """Ones with a gap in the middle, which leaves both ends of the signal in view."""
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
            elif is_op(node, *_COMPARISONS) and len(shape) <= 1:  # a length, against positions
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

    def values(self, value: ValueInfoProto, *, cautious: bool) -> Array:
        shape, dtype = fixed_shape(value) or [], NUMPY_TYPES[value.type.tensor_type.elem_type]
        if dtype.kind == "b" or "mask" in value.name.lower():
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
    """Inputs in order of preference: a later set is for a model that an earlier one upsets."""
    missing = [value for value in model.inputs if value.name not in sample]
    if any(value.type.tensor_type.elem_type not in NUMPY_TYPES for value in missing):
        return
    generator = _Generator(model)
    for cautious in (False, True) if missing else (False,):
        yield sample | {value.name: generator.values(value, cautious=cautious) for value in missing}
