"""ONNX to the core's Graph, node for node."""

import hashlib
from collections.abc import Mapping

import numpy as np
from onnx import AttributeProto, NodeProto, helper

from wavefold import _core
from wavefold.formats.onnx.infer import Fact, infer
from wavefold.formats.onnx.model import Model, bytes_of
from wavefold.formats.onnx.nodes import (
    all_graphs,
    captures,
    defined_names,
    given_names,
    is_standard,
    layer_names,
    subgraphs,
)
from wavefold.support.errors import InputError

_PLAIN = (AttributeProto.INT, AttributeProto.FLOAT, AttributeProto.INTS, AttributeProto.FLOATS)
_LARGEST_TYPE_CODE = 255


def _attribute(held: AttributeProto) -> int | float | str | list[int] | list[float]:
    if held.type in _PLAIN:
        value: int | float | list[int] | list[float] = helper.get_attribute_value(held)
        return value
    if held.type == AttributeProto.STRING:
        return held.s.decode(errors="backslashreplace")
    if held.type == AttributeProto.STRINGS:
        return b",".join(held.strings).decode(errors="backslashreplace")
    # The core only needs to tell such attributes apart, for the cache key.
    return hashlib.sha256(held.SerializeToString()).hexdigest()


def _convs_inside(node: NodeProto, layer: str) -> list[str]:
    bodies = (graph for body in subgraphs(node) for graph in all_graphs(body))
    return [
        inner.name or f"{layer}/{body.name}/{name}"
        for body in bodies
        for inner, name in zip(body.node, layer_names(body), strict=True)
        if "Conv" in inner.op_type
    ]


def to_graph(model: Model, facts: Mapping[str, Fact] | None = None) -> _core.Graph:
    """Translate a prepared model, whose `facts` may be known. The nodes keep their order."""
    source = model.proto.graph
    graph = _core.Graph()
    graph.opset = model.opset
    ids = {"": _core.NO_TENSOR}
    facts = facts or infer(model)
    for name, fact in facts.items():
        if not 0 <= fact.element <= _LARGEST_TYPE_CODE:
            raise InputError(f"the tensor '{name}' has no valid type; export the model again")
        data = None if fact.value is None else bytes_of(np.require(fact.value, requirements="A"))
        ids[name] = graph.add_tensor(name, fact.element, fact.shape, data)
    # Add the subgraphs' names as unused tensors, so that the core's new names do not collide with
    # them.
    for name in (name for each in all_graphs(source) for name in defined_names(each)):
        if name not in ids:
            ids[name] = graph.add_tensor(name, 0, None)

    # A constant of a type that the core cannot read is, to the core, one more input.
    given = dict.fromkeys(given_names(source))
    graph.inputs = [ids[name] for name in given if facts[name].value is None]
    graph.outputs = [ids[value.name] for value in source.output]
    for node, layer in zip(source.node, layer_names(source), strict=True):
        graph.add_node(
            node.op_type,
            [ids[name] for name in node.input],
            [ids[name] for name in node.output],
            name=node.name or layer,
            layer=layer,
            domain="" if is_standard(node) else node.domain,
            attributes={
                held.name: _attribute(held)
                for held in node.attribute
                if node.op_type != "Constant"  # its value is in its output
            },
            captures=[ids[name] for name in captures(node)],
            hidden_convs=_convs_inside(node, layer),
        )
    graph.validate()
    return graph
