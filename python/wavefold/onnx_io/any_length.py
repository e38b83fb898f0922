"""A model as it was published, seen at several lengths."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cached_property
from itertools import islice

import numpy as np
from onnx import TensorProto, ValueInfoProto, helper

from wavefold import _core
from wavefold.check.samples import Sample, read_sample
from wavefold.onnx_io.built import OnnxBuilt
from wavefold.onnx_io.cpu import run_on_cpu
from wavefold.onnx_io.from_core import to_model
from wavefold.onnx_io.inputs import Feeds, feeds_to_try
from wavefold.onnx_io.model import NUMPY_TYPES, Array, Model
from wavefold.onnx_io.nodes import is_op, open_shape
from wavefold.onnx_io.prepare import pinned, prepare
from wavefold.onnx_io.source import OnnxSource
from wavefold.onnx_io.to_core import to_graph
from wavefold.onnx_io.twins import with_outputs
from wavefold.records import metadata
from wavefold.sources import Trial
from wavefold.support.errors import InputError, RunError
from wavefold.support.text import listed

_Shapes = dict[str, list[int]]

# With no sample: frames, then audio. Many strides divide each.
_GUESSED_LENGTHS = (128, 7_680, 61_440)
# A voice can stretch one made-up phoneme to a second of audio, and 128 then fill the memory.
_GUESSED_TOKENS = (12, 128)
_SHORTEST_SIGNAL = 8


def _dims(value: ValueInfoProto) -> list[int | None]:
    return open_shape(value) or []


def _time_axes(model: Model) -> dict[str, list[int]]:
    """Each input's open axes, but for the batch."""
    batch_names = set()
    for value in model.inputs:
        dims = _dims(value)
        if len(dims) > 2 or dims.count(None) > 1:
            batch_names.add(value.type.tensor_type.shape.dim[0].dim_param)

    def is_batch(value: ValueInfoProto) -> bool:
        dims, name = _dims(value), value.type.tensor_type.shape.dim[0].dim_param
        is_named = bool(name) and (name in batch_names or "batch" in name.lower())
        return is_named or len(dims) > 2 or dims.count(None) > 1

    return {
        value.name: [
            axis
            for axis, size in enumerate(_dims(value))
            if size is None and not (axis == 0 and is_batch(value))
        ]
        for value in model.inputs
    }


def _traced(model: Model, feeds: Feeds) -> _Shapes:
    """The shape of every tensor in one run. Inference misses those that depend on the data."""
    model = model.copy()
    graph = model.proto.graph
    names = [
        name
        for node in graph.node
        if not is_op(node, "Constant") and not node.op_type.endswith("ToSequence")
        if not node.op_type.startswith(("Sequence", "Optional")) or node.op_type == "SequenceAt"
        for name in node.output
        if name
    ]
    graph.node.extend(helper.make_node("Shape", [name], [f"{name} (shape)"]) for name in names)
    del graph.output[:]
    graph.output.extend(ValueInfoProto(name=f"{name} (shape)") for name in names)
    shapes = run_on_cpu(model, feeds)
    return {name: shapes[f"{name} (shape)"].tolist() for name in names}


class OnnxAnyLength:
    """`model` is cut, and may have open dimensions."""

    def __init__(self, model: Model, samples: Sequence[Sample] = ()) -> None:
        self.model, self.files = model, model.files
        self.original = OnnxBuilt(model, model)
        self._axes = _time_axes(model)
        self._probes: list[tuple[float, int]] = []
        unranked = [value.name for value in model.inputs if open_shape(value) is None]
        if unranked and not samples:
            raise InputError(f"the model gives no shape for {listed(unranked)}; add --sample")
        self.samples = [self._completed(sample) for sample in samples]

    def _completed(self, sample: Sample) -> Feeds:
        signature = {
            v.name: (open_shape(v), NUMPY_TYPES.get(v.type.tensor_type.elem_type))
            for v in self.model.inputs
        }
        feeds = read_sample(sample, signature)
        if missing := [name for name, axes in self._axes.items() if axes and name not in feeds]:
            raise InputError(f"the sample lacks {listed(missing)}; add that to it")
        return self._generated(feeds, 1)

    def _generated(self, given: Feeds, length: int) -> Feeds:
        def shape(value: ValueInfoProto) -> list[int]:
            axes = self._axes[value.name]
            return [n or (length if axis in axes else 1) for axis, n in enumerate(_dims(value))]

        if all(value.name in given for value in self.model.inputs):
            return given
        shapes = {v.name: shape(v) for v in self.model.inputs}
        shapes |= {name: list(array.shape) for name, array in given.items()}
        feeds = next(feeds_to_try(pinned(self.model, shapes), given), None)
        if feeds is None:
            raise InputError("wavefold cannot make values of an input's type; add --sample")
        return feeds

    def _guessed_lengths(self) -> tuple[int, ...]:
        reads_tokens = any(
            self._axes[value.name]
            and value.type.tensor_type.elem_type in (TensorProto.INT32, TensorProto.INT64)
            for value in self.model.inputs
        )
        return _GUESSED_TOKENS if reads_tokens else _GUESSED_LENGTHS

    @cached_property
    def _first(self) -> tuple[Feeds, _Shapes]:
        """The inputs at which the model is read: long enough for every signal to show its axis."""
        failure = ""
        longest = sorted(self.samples, key=lambda feeds: sum(x.size for x in feeds.values()))[-1:]
        candidates = (
            (self.stretched(longest[0], factor) for factor in (1, 8))
            if longest
            else (self._generated({}, length) for length in self._guessed_lengths())
        )
        found = None
        for feeds in candidates:
            try:
                found = feeds, _traced(self.original.runnable[0], feeds)
            except RunError as error:
                failure = failure or str(error)
                continue
            if self._is_long_enough(*found) or not any(self._axes.values()):
                break
        if found is None:
            remedy = "check the sample" if longest else "give real inputs with --sample"
            raise InputError(f"the model does not run on the CPU ({failure}); {remedy}")
        return found

    def _is_long_enough(self, feeds: Feeds, traced: _Shapes) -> bool:
        shapes = traced | {name: list(array.shape) for name, array in feeds.items()}
        convs = (node for node in self.model.proto.graph.node if is_op(node, "Conv"))
        lengths = (
            [max(shapes.get(name, [])[2:], default=1) for name in (node.input[0], node.output[0])]
            for node in convs
        )
        return all(before == 1 or after >= _SHORTEST_SIGNAL for before, after in lengths)

    @property
    def feeds(self) -> Feeds:
        return self._first[0]

    @property
    def fixed_batch(self) -> int | None:
        """The size that an open axis other than time was read at."""
        for value in self.model.inputs:
            if _dims(value)[:1] == [None] and 0 not in self._axes[value.name]:
                return int(self.feeds[value.name].shape[0])
        return None

    def lengths_of(self, tensor: str, axis: int) -> list[int]:
        """Its length in each sample."""
        model = with_outputs(self.original.runnable[0], [tensor])
        try:
            runs = [run_on_cpu(model, feeds) for feeds in self.samples or [self.feeds]]
        except RunError as error:
            raise InputError(f"the model does not run on a sample ({error}); check it") from None
        return [run[tensor].shape[axis] for run in runs]

    def stretched(self, feeds: Feeds, factor: float, extra: int = 0) -> Feeds:
        """Cut short, or repeated. An integer input that states such a length follows it."""
        result, lengths = dict(feeds), {}
        for name, axes in self._axes.items():
            for axis in axes:
                old = feeds[name].shape[axis]
                lengths[old] = max(int(old * factor) + extra, 1)
                result[name] = result[name].take(range(lengths[old]), axis, mode="wrap")
        for name, array in feeds.items():
            if array.dtype.kind == "i" and array.size == 1 and not self._axes[name]:
                result[name] = np.full_like(array, lengths.get(array.item(), array.item()))
        return result

    def _graph(self, feeds: Feeds, traced: _Shapes) -> _core.Graph:
        return to_graph(pinned(self.model, {n: x.shape for n, x in feeds.items()}), traced)

    def _graphs(self, stretches: Iterable[tuple[float, int]]) -> Iterator[_core.Graph]:
        """At those of the other lengths that the model can take."""
        for feeds in (self.stretched(self.feeds, *each) for each in stretches):
            with suppress(RunError):
                yield self._graph(feeds, _traced(self.original.runnable[0], feeds))

    @cached_property
    def graph(self) -> _core.Graph:
        return self._graph(*self._first)

    @cached_property
    def pinned(self) -> _core.Pinned:
        if not any(self._axes.values()):
            return _core.Pinned([self.graph])
        other = list(islice(self._graphs([(0.75, 1), (2, 0), (0.5, 0)]), 1))
        hop = (model := _core.Pinned([self.graph, *other])).hop_to_probe()
        if not hop:
            return model
        # If it takes only lengths of one remainder, that should be the round ones.
        length = max(x.shape[a] for name, x in self.feeds.items() for a in self._axes[name])
        rounded = self.stretched(self.feeds, 1, -length % hop)
        with suppress(RunError):
            self._first = rounded, _traced(self.original.runnable[0], rounded)
            self.graph = self._graph(*self._first)
        self._probes = [(1, extra) for extra in sorted({1, hop // 2, hop - 1, hop} - {0})]
        return _core.Pinned([self.graph, *other, *self._graphs([*self._probes, (2, 0)])])

    def trials(self, longest: float = 2) -> Iterator[Trial]:
        """The samples, and the longest of them stretched to other lengths."""
        stretches = ((1, 0), (0, 3), (0.25, 1), (0.75, 1), *self._probes, (longest, 0))
        seen = set()
        for feeds in (*self.samples, *(self.stretched(self.feeds, *each) for each in stretches)):
            shapes = tuple(array.shape for array in feeds.values())
            if shapes not in seen:
                seen.add(shapes)
                yield Trial(feeds, self.original, feeds)

    def source_of(self, piece: _core.Graph, sample: Mapping[str, Array] | None) -> OnnxSource:
        model = replace(to_model(piece, self.model), files=self.model.files)
        for key in (metadata.WINDOWS, metadata.STATE):
            model.set_metadata(key, None)
        return OnnxSource(prepare(model), sample)
