"""An ONNX model as the commands run and write it."""

import zlib
from collections.abc import Callable, Collection, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from functools import cached_property, partial
from pathlib import Path

import numpy as np
from onnx import NodeProto, helper

from wavefold.formats.onnx.cpu import open_on_cpu, run_on_cpu
from wavefold.formats.onnx.cut import without_foreign_ops
from wavefold.formats.onnx.infer import RANDOM_OPS
from wavefold.formats.onnx.inputs import Feeds
from wavefold.formats.onnx.lift import in_real_type, is_rounded, lift, with_jitter
from wavefold.formats.onnx.model import NUMPY_TYPES, Array, Model
from wavefold.formats.onnx.nodes import all_graphs, attribute, is_op
from wavefold.formats.onnx.staging import stage_model
from wavefold.formats.onnx.state import packed, unpacked
from wavefold.formats.onnx.twins import expose_ahead_of_tanh, with_outputs
from wavefold.formats.onnx.write import write_model
from wavefold.formats.source import AHEAD_OF_TANH, Outputs
from wavefold.qnn.emulator import Emulated, Emulator
from wavefold.records import metadata
from wavefold.records.summary import MovedAxes, Summary

# Up to this output value, a Tanh passes on about a fifth or more of an error, and so hides none.
_TANH_SATURATES_AT = 0.9
# A layer's error reaches many samples, so it cannot hide if only this share of them is saturated.
_FEW_SAMPLES = 0.01


def _saturates(output: Array | None) -> bool:
    if output is None or output.dtype.kind != "f":
        return True
    return bool((np.abs(output) > _TANH_SATURATES_AT).sum() > _FEW_SAMPLES * output.size)


def repeatable(model: Model) -> Model:
    """Give each random op a seed, so that two models draw the same numbers."""
    model = model.copy()
    for node in (node for graph in all_graphs(model.proto.graph) for node in graph.node):
        is_random = is_op(node, *RANDOM_OPS) and not is_op(node, "Dropout")
        if is_random and attribute(node, "seed", None) is None:
            seed = float(zlib.crc32(node.name.encode()) % 10_000)
            node.attribute.append(helper.make_attribute("seed", seed))
    return model


def _fitted(model: Model, feeds: Feeds) -> Feeds:
    """Cast the feeds to the model's input types, which `lift` may have changed to float32."""
    types = {value.name: NUMPY_TYPES[value.type.tensor_type.elem_type] for value in model.inputs}
    return {name: np.asarray(feeds[name], dtype, order="C") for name, dtype in types.items()}


def turned(
    arrays: Mapping[str, Array], moved: Sequence[MovedAxes], *, back: bool = False
) -> Outputs:
    """Move the axes of the inputs or outputs that --channels-last changed, or move them back."""
    orders = {each.tensor: each.permutation for each in moved}
    result = dict(arrays)
    for name, array in arrays.items():
        if order := orders.get(name.removesuffix(AHEAD_OF_TANH)):
            result[name] = array.transpose(np.argsort(order) if back else order).copy()
    return result


@dataclass(frozen=True, eq=False)
class OnnxBuilt:
    """A runnable ONNX model that takes the original's inputs and gives the original's outputs.

    Its runs convert to and from any axes in `moved`, and any repacked state.
    """

    model: Model
    original: Model
    moved: Sequence[MovedAxes] = ()
    region_outputs: Collection[str] = ()
    as_saved: Model | None = None  # written in place of `model`, to keep its functions and names
    runs_on_cpu = True

    @cached_property
    def runnable(self) -> tuple[Model, list[NodeProto]]:
        """The part of the model that ONNX Runtime can run, and the nodes that were removed."""
        return without_foreign_ops(repeatable(self.model))

    @property
    def is_rounded(self) -> bool:
        return is_rounded(self.model)

    def own_feeds(self, feeds: Feeds) -> Feeds:
        """The original's inputs, with the axes and the state of this model."""
        return turned(packed(feeds, self.original, self.model), self.moved)

    def as_original(self, outputs: Mapping[str, Array]) -> Outputs:
        return unpacked(turned(outputs, self.moved, back=True), self.original, self.model)

    def session(self) -> Callable[[Outputs], Outputs]:
        run = open_on_cpu(self.model)
        return lambda feeds: self.as_original(run(self.own_feeds(feeds)))

    def _on_cpu(self, model: Model, feeds: Feeds) -> Outputs:
        outputs = run_on_cpu(model, _fitted(model, self.own_feeds(feeds)))
        # An output may also be a sequence, a map or text, which no rewrite touches.
        tensors = {name: y for name, y in outputs.items() if isinstance(y, np.ndarray)}
        numbers = {name: y for name, y in tensors.items() if y.dtype.kind in "biuf"}
        return self.as_original(numbers)

    def in_float32(self, feeds: Feeds, also: Collection[str] = (), jitter: int = 0) -> Outputs:
        model = self.runnable[0]
        outputs = [value.name for value in model.proto.graph.output]
        written = {name for node in model.proto.graph.node for name in node.output}
        if inner := sorted(written.intersection(also).difference(outputs)):
            model = with_outputs(model, [*outputs, *inner])
        model = expose_ahead_of_tanh(lift(model, self.original))
        return self._on_cpu(with_jitter(model, jitter) if jitter else model, feeds)

    def in_real_type(self, feeds: Feeds) -> Outputs:
        return self._on_cpu(in_real_type(expose_ahead_of_tanh(self.runnable[0])), feeds)

    def _ahead_of_saturated_tanh(self, feeds: Feeds) -> Model | None:
        """A model that outputs the input of each final Tanh that saturates, or else None."""
        exposed = expose_ahead_of_tanh(self.runnable[0])
        names = [v.name for v in exposed.proto.graph.output if v.name.endswith(AHEAD_OF_TANH)]
        outputs = self.in_float32(feeds) if names else {}
        twins = [
            name for name in names if _saturates(outputs.get(name.removesuffix(AHEAD_OF_TANH)))
        ]
        return with_outputs(exposed, twins) if twins else None

    def on_emulator(self, feeds: Feeds, emulator: Emulator) -> Emulated:
        def run(model: Model) -> Emulated:
            return emulator.run(partial(stage_model, model), _fitted(model, self.own_feeds(feeds)))

        with ThreadPoolExecutor(min(emulator.allowance.jobs, 2)) as pool:
            runs = [pool.submit(run, self.runnable[0])]
            # An extra output would change how the compiler fuses the Tanh, so the Tanh's input
            # comes from a separate run.
            if ahead := self._ahead_of_saturated_tanh(feeds):
                runs.append(pool.submit(run, ahead))
        outputs = {name: y for each in runs for name, y in each.result().outputs.items()}
        return replace(runs[0].result(), outputs=self.as_original(outputs))

    def write(self, path: Path, summary: Summary | None, soc: str) -> list[str]:
        model = (self.as_saved or self.model).copy()
        if summary and summary.moved_axes:
            model.set_metadata(metadata.MOVED_AXES, metadata.encode(summary.moved_axes))
        # Keep the windows that an earlier `optimize` recorded, since that run saw the time axis
        # before it was folded.
        if summary and (summary.moved_axes or metadata.WINDOWS not in model.metadata):
            windows = metadata.encode(summary.windows) if summary.windows else None
            model.set_metadata(metadata.WINDOWS, windows)
        if summary and summary.stream:
            model.set_metadata(metadata.STREAM, summary.stream.metadata)
        elif summary and summary.state and metadata.STATE not in model.metadata:
            model.set_metadata(metadata.STATE, metadata.encode_state(summary.state))
        write_model(model, path)
        listed, needed = len(self.original.proto.graph.input), len(self.original.inputs)
        if listed > needed == len(model.proto.graph.input):
            return ["Weights that the file also listed as inputs are now constants only."]
        return []
