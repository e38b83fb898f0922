"""A user's ONNX file, pinned and cut as the options say, alone or beside others."""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from onnx import TensorProto, ValueInfoProto

from wavefold.formats.onnx.any_length import OnnxAnyLength
from wavefold.formats.onnx.built import OnnxBuilt
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import fixed_shape, open_shape
from wavefold.formats.onnx.prepare import prepare, require_fixed_inputs, upstream_of
from wavefold.formats.onnx.read import read_model
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.onnx.state import packed_between
from wavefold.options import Excerpt, Sample
from wavefold.records.metadata import WINDOWS, moved_axes_in
from wavefold.records.summary import MovedAxes
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath, is_pytorch_file
from wavefold.support.text import listed


def moved_between(original: Model, other: Model) -> list[MovedAxes]:
    """The inputs and outputs that --channels-last transposed in `other`."""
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


def _pinned_alike(first: Model, others: Sequence[Model]) -> list[Model]:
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


class OnnxFile:
    def __init__(self, path: StrPath, excerpt: Excerpt) -> None:
        self.whole, self._excerpt = read_model(path), excerpt
        self._latest = self.whole

    def prepared(self, *, allow_dynamic: bool = False, other_way: str = "") -> Model:
        excerpt = self._excerpt
        self._latest = prepare(
            self.whole,
            shapes=excerpt.shapes,
            inputs=excerpt.inputs,
            outputs=excerpt.outputs,
            values=excerpt.values,
            allow_dynamic=allow_dynamic,
            other_way=other_way,
        )
        return self._latest

    def forget_spent_values(self) -> None:
        """Drop `--value` for inputs that the model lacks, as after `optimize` pinned them."""
        inputs = {value.name for value in self.whole.inputs}
        values = {name: x for name, x in (self._excerpt.values or {}).items() if name in inputs}
        self._excerpt = replace(self._excerpt, values=values)

    def source(self, sample: Sample | None = None) -> OnnxSource:
        if self._excerpt.is_whole:
            other_way = "run `wavefold package` on the model as it is, or for one length "
            return OnnxSource(self.prepared(other_way=other_way), sample, self.whole)
        model = self.prepared()
        model.set_metadata(WINDOWS, None)
        return OnnxSource(model, sample)

    def any_length(self, sample: Sample | None) -> OnnxAnyLength:
        model, excerpt, declared = self.prepared(allow_dynamic=True), self._excerpt, None
        if excerpt.shapes:  # The shapes only set the length for reading. Open axes stay open.
            cut = partial(prepare, inputs=excerpt.inputs, outputs=excerpt.outputs)
            unpinned = cut(self.whole, values=excerpt.values, allow_dynamic=True)
            declared = {value.name: open_shape(value) for value in unpinned.inputs}
        return OnnxAnyLength(model, [] if sample is None else [sample], declared)

    def beside(
        self, others: Sequence[StrPath], sample: Sample | None
    ) -> tuple[OnnxSource, list[OnnxBuilt]]:
        """Return this model and the `others`, all cut in the same way.

        The options fix this model's input shapes, and the other models take their shapes from it.
        """
        first, models = self.prepared(allow_dynamic=True), []
        for path in others:
            if is_pytorch_file(path):
                raise InputError(f"'{path}' is a PyTorch file; compare it with its original .pt2")
            other = OnnxFile(path, replace(self._excerpt, shapes=None))
            other.forget_spent_values()
            models.append(other.prepared(allow_dynamic=True))
        first, *models = _pinned_alike(first, models)
        builts = [OnnxBuilt(model, first, moved_between(first, model)) for model in models]
        return OnnxSource(first, sample), builts

    def upstream(self) -> OnnxBuilt:
        return OnnxSource(upstream_of(self.whole, self._latest)).original
