"""Runs a model to see every tensor's shape and peak. Inference misses what depends on the data."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

import numpy as np
from onnx import NodeProto, TensorProto, ValueInfoProto, helper

from wavefold.formats.onnx.cpu import run_on_cpu
from wavefold.formats.onnx.infer import Fact
from wavefold.formats.onnx.inputs import Feeds
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import is_op


@dataclass(frozen=True)
class Observed:
    shapes: dict[str, list[int]]
    peaks: dict[str, float]
    leasts: dict[str, float]  # the smallest magnitudes


def _is_tensor(node: NodeProto, fact: Fact) -> bool:
    """Whether a node's output is a tensor. With no inferred type, the op decides."""
    if fact.info.HasField("type"):
        return fact.info.type.HasField("tensor_type")
    passes_any_type = is_op(node, "Identity", "If", "Loop", "OptionalGetElement", "ZipMap")
    gives_tensor = is_op(node, "ConcatFromSequence", "SequenceAt", "SequenceLength")
    return gives_tensor or not (passes_any_type or "Sequence" in node.op_type)


def tensors_to_observe(model: Model, facts: Mapping[str, Fact]) -> dict[str, bool]:
    """Each tensor that a run computes, with whether it holds float32."""
    computed = (
        name
        for node in model.proto.graph.node
        for name in node.output
        if name and facts[name].value is None and _is_tensor(node, facts[name])
    )
    names = (*(value.name for value in model.inputs), *computed)
    return {name: facts[name].element == TensorProto.FLOAT for name in names}


def observe(
    model: Model, feeds: Feeds, tensors: Collection[str], peaks: Collection[str]
) -> Observed:
    """Run the model for the shapes of `tensors` and the magnitudes of `peaks`. Raises RunError."""
    model = model.copy()
    graph = model.proto.graph
    graph.node.extend(helper.make_node("Shape", [name], [f"{name} (shape)"]) for name in tensors)
    for name in peaks:
        graph.node.append(helper.make_node("Abs", [name], [f"{name} (size)"]))
        graph.node.append(helper.make_node("ReduceMax", [f"{name} (size)"], [f"{name} (peak)"]))
        graph.node.append(helper.make_node("ReduceMin", [f"{name} (size)"], [f"{name} (least)"]))
    del graph.output[:]
    graph.output.extend(ValueInfoProto(name=f"{name} (shape)") for name in tensors)
    for kind in ("peak", "least"):
        graph.output.extend(ValueInfoProto(name=f"{name} ({kind})") for name in peaks)
    found = run_on_cpu(model, feeds)
    return Observed(
        {name: found[f"{name} (shape)"].tolist() for name in tensors},
        {name: float(np.max(found[f"{name} (peak)"], initial=0)) for name in peaks},
        {name: float(np.max(found[f"{name} (least)"], initial=0)) for name in peaks},
    )
