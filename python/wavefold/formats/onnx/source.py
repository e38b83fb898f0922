"""An ONNX model as a Source."""

import math
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path

from wavefold import _core, qnn
from wavefold.formats.onnx.built import OnnxBuilt
from wavefold.formats.onnx.from_core import to_model
from wavefold.formats.onnx.infer import Fact, infer
from wavefold.formats.onnx.inputs import Feeds, feeds_to_try, signature_of
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.observe import observe, tensors_to_observe
from wavefold.formats.onnx.opset import in_known_opset
from wavefold.formats.onnx.rate import sample_for
from wavefold.formats.onnx.staging import stage_model
from wavefold.formats.onnx.to_core import to_graph
from wavefold.options import Sample
from wavefold.qnn.compiler import Staged
from wavefold.records import metadata
from wavefold.records.reading import records_of
from wavefold.records.summary import MovedAxes, StatePair
from wavefold.support.errors import InputError, RunError
from wavefold.support.text import listed_layers


class OnnxSource:
    """`model` comes from `prepare`. `as_saved` is the file as read, if it was not cut or pinned."""

    def __init__(
        self, model: Model, sample: Sample | None = None, as_saved: Model | None = None
    ) -> None:
        self.model = model
        with suppress(InputError):  # The core then says why it leaves each layer alone.
            self.model = in_known_opset(model)
        self.files = model.files
        self.original = OnnxBuilt(model, model, as_saved=as_saved)
        self._sample = sample_for(model, sample, signature_of(model))

    @cached_property
    def _facts(self) -> dict[str, Fact]:
        return infer(self.model)

    @cached_property
    def graph(self) -> _core.Graph:
        return to_graph(self.model, self._facts)

    @property
    def check_notes(self) -> list[str]:
        layers = listed_layers(node.name or node.op_type for node in self.original.runnable[1])
        note = f"ONNX Runtime cannot run {layers}; the check covers only the other ops."
        return [note] if layers else []

    def input_sets(self) -> list[Iterator[Feeds]]:
        return [feeds_to_try(self.original.runnable[0], self._sample)]

    def ranges(self) -> dict[str, _core.Range]:
        model = OnnxBuilt(self.model, self.model).runnable[0]
        tensors = tensors_to_observe(model, self._facts)
        floats = [name for name, is_float in tensors.items() if is_float]
        for feeds in self.input_sets()[0] if floats else ():
            with suppress(RunError):
                seen = observe(model, feeds, (), floats)
                if not any(map(math.isnan, seen.peaks.values())):
                    return {x: _core.Range(seen.leasts[x], seen.peaks[x]) for x in floats}
        return {}

    def build(self, graph: _core.Graph, moved: Sequence[MovedAxes]) -> OnnxBuilt:
        nodes = graph.nodes()
        new_nodes = [node for node in nodes if node.origin < 0]
        if not new_nodes and len(nodes) == len(self.model.proto.graph.node):
            return self.original
        names = [tensor.name for tensor in self.graph.tensors()]
        written = {names[i] for node in new_nodes for i in node.outputs if 0 <= i < len(names)}
        inner = written - {value.name for value in self.model.proto.graph.output}
        model = to_model(graph, self.model)
        if not {value.name for value in model.inputs}.issubset(names):  # its state was repacked
            pairs = records_of(StatePair, _core.repacked_state(self.graph))
            model.set_metadata(metadata.STATE, metadata.encode_state(pairs))
        return OnnxBuilt(model, self.model, moved, inner)

    def why_not_emulated(self, soc: str) -> str:
        return "" if qnn.is_installed() else f"onnxruntime-qnn {qnn.why_missing()}"

    def as_compiled(self, graph: _core.Graph) -> _core.Graph:
        return graph

    def estimate_notes(self, graph: _core.Graph) -> list[str]:
        return []

    def stage(self, compiled: _core.Graph, folder: Path) -> Staged:
        return stage_model(to_model(compiled, self.model), folder)

    def stage_traceably(self, graph: _core.Graph, folder: Path) -> Staged:
        model = to_model(graph, self.model)
        for index, node in enumerate(model.proto.graph.node):
            node.name = _core.traceable_name(index)
        return stage_model(model, folder)
