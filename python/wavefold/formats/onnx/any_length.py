"""A model as it was published, with its lengths open."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from typing import Self

import numpy as np
from onnx import helper

from wavefold import _core
from wavefold.formats.onnx.built import OnnxBuilt
from wavefold.formats.onnx.from_core import to_model
from wavefold.formats.onnx.infer import Fact, infer
from wavefold.formats.onnx.inputs import Feeds, feeds_to_try
from wavefold.formats.onnx.isolated import Child
from wavefold.formats.onnx.model import NUMPY_TYPES, Array, Model
from wavefold.formats.onnx.nodes import OpenShapes, fixed_shape, open_shape
from wavefold.formats.onnx.observe import Observed, observe, tensors_to_observe
from wavefold.formats.onnx.opset import in_known_opset
from wavefold.formats.onnx.prepare import pinned, prepare
from wavefold.formats.onnx.rate import sample_for
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.onnx.to_core import to_graph
from wavefold.formats.source import Trial
from wavefold.options import Sample, Shapes
from wavefold.records import metadata
from wavefold.support.errors import InputError, RunError
from wavefold.support.text import listed


def _with_inputs(model: Model, shapes: OpenShapes) -> Model:
    """A copy of the model whose inputs have `shapes`, and whose other tensors declare no shape."""
    model = pinned(model, {})
    for value in model.inputs:
        element = value.type.tensor_type.elem_type
        value.type.CopyFrom(helper.make_tensor_type_proto(element, shapes[value.name]))
    return model


def _resized(feeds: Feeds, shapes: Shapes) -> list[Feeds]:
    """The feeds, cut or repeated to `shapes`, as one or two sets to try in order.

    An integer input that equals an old length may state that length, so the first set updates it.
    It may also be a speaker's id, so the second set leaves it unchanged.
    """
    result, lengths = dict(feeds), {}
    for name, array in feeds.items():
        for axis, (old, new) in enumerate(zip(array.shape, shapes[name], strict=True)):
            if old != new:
                lengths[old] = new
                result[name] = result[name].take(range(new), axis, mode="wrap")
    followed = {}
    for name, array in feeds.items():
        if array.dtype.kind == "i" and array.ndim <= 1 and result[name] is array:
            stated = [lengths.get(each, each) for each in array.ravel().tolist()]
            if stated != array.ravel().tolist():
                followed[name] = np.array(stated, array.dtype).reshape(array.shape)
    return [result | followed, result] if followed else [result]


def _shapes_of(feeds: Feeds) -> dict[str, list[int]]:
    return {name: list(array.shape) for name, array in feeds.items()}


class OnnxAnyLength:
    """An ONNX model with open lengths. A context manager, since it runs in a child process.

    `model` is already cut. If --shape fixed its inputs only to set the length for reading,
    `declared` has the open shapes that the file declares.
    """

    def __init__(
        self, model: Model, samples: Sequence[Sample] = (), declared: OpenShapes | None = None
    ) -> None:
        self.model, self.files = in_known_opset(model), model.files
        self.original = OnnxBuilt(model, model)
        self.has_sample = bool(samples)
        signature = {
            value.name: (open_shape(value), NUMPY_TYPES.get(value.type.tensor_type.elem_type))
            for value in model.inputs
        }
        self._given = [sample_for(model, sample, signature) for sample in samples]
        self._pinned = {
            value.name: shape
            for value in model.inputs
            if declared and (shape := fixed_shape(value)) is not None
        }
        shapes = {name: own for name, (own, _) in signature.items()}
        for name, shape in self._pinned.items():
            sizes = (declared or {}).get(name) or [None] * len(shape)
            shapes[name] = [own and size for own, size in zip(sizes, shape, strict=False)]
        ranked = self._pinned | {n: x.shape for feeds in self._given for n, x in feeds.items()}
        if unranked := [n for n, shape in shapes.items() if shape is None and n not in ranked]:
            remedy = "add it to the sample" if samples else "add --sample"
            raise InputError(f"the model gives no shape for {listed(unranked)}; {remedy}")
        shapes |= {name: [None] * len(ranked[name]) for name, s in shapes.items() if s is None}
        self._open = _with_inputs(self.model, shapes)
        self._child = Child()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._child.stop()

    @cached_property
    def _facts(self) -> dict[str, Fact]:
        return infer(self._open)

    @cached_property
    def _open_shapes(self) -> dict[str, list[int]]:
        shapes = {name: open_shape(fact.info) for name, fact in self._facts.items()}
        return {
            name: [-1 if size is None else size for size in shape]
            for name, shape in shapes.items()
            if shape is not None
        }

    @cached_property
    def _readings(self) -> list[tuple[Feeds, _core.Readings]]:
        """Each sample with the input shapes to try reading the model at, longest sample last.

        Without samples, there is one entry with no feeds.
        """
        graph = to_graph(self._open, self._facts)
        return [
            (given, _core.readings_of(graph, self._open_shapes, self._pinned | _shapes_of(given)))
            for given in sorted(self._given, key=lambda feeds: sum(x.size for x in feeds.values()))
            or [{}]
        ]

    def _completed(self, given: Feeds, shapes: Shapes) -> Feeds:
        if all(value.name in given for value in self.model.inputs):
            return given
        feeds = next(feeds_to_try(pinned(self._open, {**shapes, **_shapes_of(given)}), given), None)
        if feeds is None:
            remedy = "add every input to the sample" if self.has_sample else "add --sample"
            raise InputError(f"wavefold cannot make values of an input's type; {remedy}")
        return feeds

    @cached_property
    def samples(self) -> list[Feeds]:
        return [self._completed(given, own.of_sample) for given, own in self._readings if given]

    def _observe(self, feeds: Feeds, *, with_peaks: bool) -> Observed:
        model = OnnxBuilt(self._open, self._open).runnable[0]
        tensors = tensors_to_observe(model, self._facts)
        peaks = [name for name, is_float in tensors.items() if is_float and with_peaks]
        return self._child.call(observe, model, feeds, tensors, peaks)

    @cached_property
    def _observed_samples(self) -> list[Observed]:
        try:
            return [self._observe(feeds, with_peaks=True) for feeds in self.samples]
        except RunError as error:
            raise InputError(f"the model does not run on a sample ({error}); check it") from None

    @cached_property
    def _read(self) -> tuple[Feeds, _core.Graph]:
        """The inputs at which the model is read, and the model at their lengths."""
        found, failure = None, ""
        seen = self._observed_samples[-1:]
        tries = (
            (shapes, feeds)
            for shapes in self._readings[-1][1].to_try
            for feeds in (
                _resized(self.samples[-1], shapes) if seen else [self._completed({}, shapes)]
            )
        )
        for shapes, feeds in tries:
            is_sample = seen and shapes == _shapes_of(self.samples[-1])
            try:
                observed = seen[0] if is_sample else self._observe(feeds, with_peaks=False)
            except RunError as error:
                failure = failure or str(error)
                continue
            model = pinned(self._open, shapes)
            found = feeds, to_graph(model, infer(model, observed.shapes))
            if _core.shows_its_axes(found[1]):
                break
        if found is None:
            raise InputError(
                f"the model fails on made-up inputs ({failure}); give real ones with --sample"
            )
        return found

    @property
    def feeds(self) -> Feeds:
        return self._read[0]

    @property
    def graph(self) -> _core.Graph:
        return self._read[1]

    @property
    def open_graph(self) -> _core.OpenGraph:
        samples = [_core.Observation(each.shapes, each.peaks) for each in self._observed_samples]
        return _core.OpenGraph(self.graph, self._open_shapes, samples)

    def to_stream(self, step: int, options: _core.Options) -> tuple[_core.OpenGraph, int]:
        return self.open_graph, 1

    def trials(self, shapes: Sequence[Shapes]) -> Iterator[Trial]:
        model = self.original.model
        free = _with_inputs(model, {name: [None] * x.ndim for name, x in self.feeds.items()})
        original = OnnxBuilt(free, free)
        own = [_shapes_of(feeds) for feeds in self.samples]
        others = (_resized(self.feeds, s) for s in shapes if s not in own)
        for choices in (*([feeds] for feeds in self.samples), *others):
            for feeds in choices:
                with suppress(RunError):
                    outputs = self._child.call(original.in_float32, feeds)
                    yield Trial(feeds, original, feeds, outputs)
                    break

    def reread(self, graph: _core.Graph) -> _core.Graph:
        """The core's callback: infer a part's shapes and constants again from its inputs."""
        return to_graph(prepare(to_model(graph, self.model)))

    def source_of(self, piece: _core.Graph, sample: Mapping[str, Array] | None) -> OnnxSource:
        model = replace(to_model(piece, self.model), files=self.model.files, values={})
        for key in (metadata.WINDOWS, metadata.STATE):
            model.set_metadata(key, None)
        return OnnxSource(prepare(model), sample)
