"""Loads a model that is meant to stand in for another."""

from collections.abc import Sequence
from functools import partial

from onnx import TensorProto, ValueInfoProto

from wavefold.formats.onnx.branches import Values
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import fixed_shape
from wavefold.formats.onnx.prepare import Shapes, prepare, require_fixed_inputs, still_open
from wavefold.formats.onnx.read import read_model
from wavefold.formats.onnx.state import packed_between
from wavefold.records.metadata import moved_axes_in
from wavefold.records.summary import MovedAxes
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath
from wavefold.support.text import listed


def moved_between(original: Model, other: Model) -> list[MovedAxes]:
    """The inputs and outputs that --channels-last turned in `other`."""
    already = moved_axes_in(original.metadata)
    return [moved for moved in moved_axes_in(other.metadata) if moved not in already]


def _pin_like(model: Model, other: Model) -> Model:
    """Give the inputs that are still open the shapes that they have in `other`."""
    turned = {
        moved.tensor for moved in (*moved_between(model, other), *moved_between(other, model))
    }
    known = {value.name: fixed_shape(value) for value in other.inputs if value.name not in turned}
    open_inputs = (value.name for value in model.inputs if fixed_shape(value) is None)
    shapes = {name: shape for name in open_inputs if (shape := known.get(name))}
    return prepare(model, shapes=shapes, allow_dynamic=True)


def _signature(value: ValueInfoProto, order: Sequence[int] | None = None) -> str:
    shape = fixed_shape(value) or []
    if order and sorted(order) == list(range(len(shape))):
        shape = [shape[axis] for axis in order]
    return f"{TensorProto.DataType.Name(value.type.tensor_type.elem_type).lower()} {shape}"


def _require_same_inputs(original: Model, other: Model) -> None:
    orders = {moved.tensor: moved.permutation for moved in moved_between(original, other)}
    expected = {v.name: _signature(v, orders.get(v.name)) for v in original.inputs}
    for value in (value for value in other.inputs if value.name in expected):
        if expected[value.name] != _signature(value):
            raise InputError(
                f"the input '{value.name}' is {expected[value.name]} in '{original.files[0]}' but "
                f"{_signature(value)} in '{other.files[0]}'; compare models with the same inputs"
            )


def load_alike(
    paths: Sequence[StrPath],
    shapes: Shapes | None,
    inputs: Sequence[str],
    outputs: Sequence[str],
    values: Values | None = None,
) -> list[Model]:
    """Load models with the same inputs, all cut alike. `shapes` pins the first, and it the rest."""
    cut = partial(prepare, inputs=inputs, outputs=outputs, allow_dynamic=True)
    first = cut(read_model(paths[0]), shapes=shapes, values=values)
    others = [cut(model, values=still_open(model, values)) for model in map(read_model, paths[1:])]
    names = [value.name for value in first.inputs]
    for other in others:
        stands_for = {p.input: [s.input for s in p.slots] for p in packed_between(first, other)}
        if set(names) != {n for v in other.inputs for n in stands_for.get(v.name, [v.name])}:
            raise InputError(
                f"'{first.files[0]}' takes {listed(names)}, but '{other.files[0]}' takes "
                f"{listed(value.name for value in other.inputs)}; if one is a part of the other, "
                "give the --inputs and --outputs that cut it"
            )
        first = _pin_like(first, other)
    require_fixed_inputs(first)
    others = [_pin_like(other, first) for other in others]
    for other in others:
        require_fixed_inputs(other)
        _require_same_inputs(first, other)
    return [first, *others]
