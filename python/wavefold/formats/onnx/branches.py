"""Turns inputs into constants, and inlines the chosen branch of each If that they decide."""

import numpy as np
from onnx import GraphProto, NodeProto, helper, numpy_helper

from wavefold.formats.onnx.cut import keep_between
from wavefold.formats.onnx.infer import infer
from wavefold.formats.onnx.model import NUMPY_TYPES, Model, bytes_of
from wavefold.formats.onnx.nodes import (
    all_graphs,
    attribute,
    defined_names,
    is_op,
    rename_captures,
    replace_all,
)
from wavefold.options import Values
from wavefold.support.errors import InputError
from wavefold.support.text import UniqueNames, listed, suggestion


def pin_values(model: Model, values: Values) -> None:
    """Turn inputs into constants. One number fills the whole input."""
    inputs = {value.name: value for value in model.inputs}
    for name, given in values.items():
        if name not in inputs:
            raise InputError(
                f"--value names '{name}', which is not an input; "
                f"{suggestion(name, inputs)}choose from {listed(inputs)}"
            )
        tensor, numbers = inputs[name].type.tensor_type, np.asarray(given)
        dtype = NUMPY_TYPES.get(tensor.elem_type)
        shape = [max(dim.dim_value, 1) for dim in tensor.shape.dim]
        if dtype is None or numbers.size not in (1, np.prod(shape)):
            raise InputError(f"--value gives '{name}' {numbers.size} numbers, but it is {shape}")
        stored = np.resize(numbers.astype(dtype), shape)
        if dtype.kind != "f" and (stored != np.resize(numbers, shape)).any():
            raise InputError(f"--value gives '{name}' {numbers.tolist()}, but it holds {dtype}")
        model.proto.graph.input.remove(inputs[name])
        model.add_initializer(name, tensor.elem_type, shape, bytes_of(stored))
        model.values[name] = np.resize(numbers.astype(dtype), shape if numbers.size > 1 else ())


def _inlined(model: Model, node: NodeProto, branch: GraphProto) -> list[NodeProto]:
    others = (graph for graph in all_graphs(model.proto.graph) if graph != branch)
    unique = UniqueNames(name for graph in others for name in defined_names(graph))
    names = {name: unique.claim(name) for name in defined_names(branch)}
    for tensor in branch.initializer:
        if tensor.data_type in NUMPY_TYPES:
            data = bytes_of(numpy_helper.to_array(tensor))
            model.add_initializer(names[tensor.name], tensor.data_type, tensor.dims, data)
        else:
            model.proto.graph.initializer.append(tensor)
            model.proto.graph.initializer[-1].name = names[tensor.name]
    for inner in branch.node:
        rename_captures(inner, names)
        for edges in (inner.input, inner.output):
            edges[:] = [names.get(name, name) for name in edges]
    results = zip((names.get(y.name, y.name) for y in branch.output), node.output, strict=True)
    return [*branch.node, *(helper.make_node("Identity", [x], [y]) for x, y in results if y)]


def without_decided_branches(model: Model) -> Model:
    """Inline the branch of each If whose condition is a constant, however deep."""
    while any(is_op(node, "If") for node in model.proto.graph.node):
        facts = infer(model)
        graph = model.proto.graph
        conditions = {n.input[0]: facts[n.input[0]].value for n in graph.node if is_op(n, "If")}
        decided = {name: value.all() for name, value in conditions.items() if value is not None}
        if not decided:
            break
        index, node = next(
            (i, n) for i, n in enumerate(graph.node) if is_op(n, "If") and n.input[0] in decided
        )
        branch = attribute(node, "then_branch" if decided[node.input[0]] else "else_branch", None)
        if branch is None or len(branch.output) != len(node.output):
            raise InputError(f"the If '{node.name}' is malformed; export the model again")
        inlined = _inlined(model, node, branch)
        replace_all(graph.node, [*graph.node[:index], *inlined, *graph.node[index + 1 :]])
        inputs = model.inputs
        model = keep_between(model, [], graph.output)
        kept = {value.name for value in model.inputs}
        model.proto.graph.input.extend(value for value in inputs if value.name not in kept)
    return model
