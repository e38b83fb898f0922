"""The core's Graph to ONNX: the one writer, for results and for every estimate."""

from collections.abc import Sequence

import onnx
from onnx import AttributeProto, NodeProto, ValueInfoProto, helper

from wavefold import _core
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import (
    captures,
    fixed_shape,
    rename_captures,
    rename_repeated_nodes,
)

_FIRST_IR_WITH_UNLISTED_WEIGHTS = 4


def _empty_like(source: Model | None, opset: int) -> Model:
    """A copy of `source` without its nodes and tensors, or a new empty model if it is None."""
    if source is None:
        opsets = [helper.make_opsetid("", opset)]
        ir_version = helper.find_min_ir_version_for(opsets, ignore_unknown=True)
        proto = onnx.ModelProto(ir_version=ir_version, opset_import=opsets)
        proto.graph.name = "wavefold"
        return Model(proto)
    model = source.copy()
    model.weights.clear()
    graph = model.proto.graph
    del graph.node[:], graph.input[:], graph.output[:], graph.value_info[:]
    del graph.initializer[:], graph.sparse_initializer[:]
    return model


def _write_node(
    target: NodeProto, node: _core.Node, names: Sequence[str], source: Model | None
) -> None:
    if source is not None and node.origin >= 0:
        target.CopyFrom(source.proto.graph.node[node.origin])
        captured = [names[index] for index in node.captures]
        rename_captures(target, dict(zip(captures(target), captured, strict=True)))
    else:
        target.op_type, target.name = node.op, node.name
        if node.domain:
            target.domain = node.domain
        for name, value in node.attributes.items():
            empty_list = AttributeProto.INTS if value == [] else None
            target.attribute.append(helper.make_attribute(name, value, attr_type=empty_list))
    target.input[:] = [names[index] for index in node.inputs]
    target.output[:] = [names[index] for index in node.outputs]


def _describe(tensor: _core.Tensor, declared: dict[str, ValueInfoProto]) -> ValueInfoProto:
    """A tensor's ValueInfo: the user's own if declared, corrected where the shape has changed."""
    value = ValueInfoProto(name=tensor.name)
    if tensor.name in declared:
        value.CopyFrom(declared[tensor.name])
    is_stale = tensor.shape is not None and tensor.shape != fixed_shape(value)
    if tensor.type and (is_stale or not value.HasField("type")):
        value.type.CopyFrom(helper.make_tensor_type_proto(tensor.type, tensor.shape))
    return value


def _add_constants(model: Model, tensors: Sequence[_core.Tensor], source: Model | None) -> None:
    original = source or Model(onnx.ModelProto())
    dense = {tensor.name: tensor for tensor in original.proto.graph.initializer}
    sparse = {tensor.values.name: tensor for tensor in original.proto.graph.sparse_initializer}
    for tensor in tensors:
        if tensor.name in sparse:
            model.proto.graph.sparse_initializer.append(sparse[tensor.name])
        elif tensor.name in dense:
            model.proto.graph.initializer.append(dense[tensor.name])
            if tensor.name in original.weights:
                model.weights[tensor.name] = original.weights[tensor.name]
        else:
            model.add_initializer(tensor.name, tensor.type, tensor.shape or [], tensor.data())


def to_model(graph: _core.Graph, source: Model | None = None) -> Model:
    """Convert `graph` to ONNX. Unchanged nodes are copied from `source`, if it is given."""
    model = _empty_like(source, graph.opset)
    target = model.proto.graph
    tensors, nodes = graph.tensors(), graph.nodes()
    names = [*(tensor.name for tensor in tensors), ""]  # NO_TENSOR is -1
    for node in nodes:
        _write_node(target.node.add(), node, names, source)
    rename_repeated_nodes(target)
    domains = {"", *(entry.domain for entry in model.proto.opset_import)}
    for domain in sorted({node.domain for node in nodes} - domains):
        model.proto.opset_import.add(domain=domain, version=1)

    own = source.proto.graph if source else onnx.GraphProto()
    declared = {value.name: value for value in (*own.value_info, *own.input, *own.output)}
    stored = {t.name for t in own.initializer} | {t.values.name for t in own.sparse_initializer}
    inputs = [index for index in graph.inputs if names[index] not in stored]
    target.input.extend(_describe(tensors[index], declared) for index in inputs)
    target.output.extend(_describe(tensors[index], declared) for index in graph.outputs)

    written = dict.fromkeys(index for node in nodes for index in node.outputs)
    read = [*(index for node in nodes for index in (*node.inputs, *node.captures)), *graph.outputs]
    provided = {_core.NO_TENSOR, *inputs, *written}
    constants = [tensors[index] for index in dict.fromkeys(read) if index not in provided]
    _add_constants(model, constants, source)
    if model.proto.ir_version < _FIRST_IR_WITH_UNLISTED_WEIGHTS:
        target.input.extend(_describe(tensor, declared) for tensor in constants)

    edges = {_core.NO_TENSOR, *graph.outputs}
    inner = (_describe(tensors[index], declared) for index in written if index not in edges)
    target.value_info.extend(value for value in inner if value.HasField("type"))
    return model
