"""Walking and editing ONNX graphs."""

import heapq
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

from onnx import GraphProto, NodeProto, TensorShapeProto, ValueInfoProto, helper

from wavefold.support.errors import InputError
from wavefold.support.text import UniqueNames

OpenShapes = Mapping[str, Sequence[int | None] | None]


def is_standard(node: NodeProto) -> bool:
    return node.domain in ("", "ai.onnx")


def is_op(node: NodeProto, *ops: str) -> bool:
    return node.op_type in ops and is_standard(node)


def is_quantization(node: NodeProto, op: str) -> bool:
    """Whether `node` is the Q/DQ op `op`, in the standard domain or in com.microsoft."""
    return node.op_type == op and (is_standard(node) or node.domain == "com.microsoft")


def attribute(node: NodeProto, name: str, default: Any) -> Any:
    return next((helper.get_attribute_value(a) for a in node.attribute if a.name == name), default)


def is_open(dim: TensorShapeProto.Dimension) -> bool:
    return not dim.HasField("dim_value") or dim.dim_value < 0


def open_shape(value: ValueInfoProto) -> list[int | None] | None:
    """The shape, with None for each open dimension. None if even the rank is unknown."""
    tensor = value.type.tensor_type
    dims = [None if is_open(dim) else dim.dim_value for dim in tensor.shape.dim]
    return dims if tensor.HasField("shape") else None


def fixed_shape(value: ValueInfoProto) -> list[int] | None:
    """The shape, if every dimension is a number."""
    tensor = value.type.tensor_type
    if not tensor.HasField("shape"):
        return None
    shape = [dim.dim_value if dim.HasField("dim_value") else -1 for dim in tensor.shape.dim]
    return shape if all(size >= 0 for size in shape) else None


def subgraphs(node: NodeProto) -> Iterator[GraphProto]:
    for held in node.attribute:
        if held.type == held.GRAPH:
            yield held.g
        elif held.type == held.GRAPHS:
            yield from held.graphs


def all_graphs(graph: GraphProto) -> Iterator[GraphProto]:
    """The graph and every graph nested in it."""
    yield graph
    for node in graph.node:
        for body in subgraphs(node):
            yield from all_graphs(body)


def given_names(graph: GraphProto) -> list[str]:
    """The tensors that exist before any node runs."""
    return [
        *(value.name for value in graph.input),
        *(tensor.name for tensor in graph.initializer),
        *(sparse.values.name for sparse in graph.sparse_initializer),
    ]


def defined_names(graph: GraphProto) -> list[str]:
    return [*given_names(graph), *(name for node in graph.node for name in node.output if name)]


def captures(node: NodeProto) -> list[str]:
    """The outer tensors that the node's subgraphs read."""
    names: list[str] = []
    for body in subgraphs(node):
        local = set(defined_names(body))
        used = [name for inner in body.node for name in reads(inner)]
        names += [name for name in (*used, *(o.name for o in body.output)) if name not in local]
    return list(dict.fromkeys(names))


def reads(node: NodeProto) -> list[str]:
    return [name for name in (*node.input, *captures(node)) if name]


def rename_captures(node: NodeProto, names: Mapping[str, str]) -> None:
    for body in subgraphs(node):
        for graph in all_graphs(body):
            for inner in graph.node:
                inner.input[:] = [names.get(name, name) for name in inner.input]
            for output in graph.output:
                output.name = names.get(output.name, output.name)


def replace_all(field: Any, items: Iterable[Any]) -> None:
    """Refill a repeated field, from items that may come from it."""
    kept = list(items)
    del field[:]
    field.extend(kept)


def layer_names(graph: GraphProto) -> list[str]:
    """Each node's name, or a unique readable one where it is missing or repeated."""
    unique = UniqueNames(node.name for node in graph.node)
    seen = {""}
    names = []
    for index, node in enumerate(graph.node):
        wanted = node.name or f"{node.op_type}_{index}"
        names.append(unique.claim(wanted) if node.name in seen else wanted)
        seen.add(node.name)
    return names


def rename_repeated_nodes(graph: GraphProto) -> None:
    """Make node names unique, since ONNX Runtime refuses two nodes with the same name."""
    for each in all_graphs(graph):
        for node, name in zip(each.node, layer_names(each), strict=True):
            if node.name:
                node.name = name


def sort_nodes(graph: GraphProto) -> None:
    """Put each node after those that it reads, moving as few as possible."""
    given = set(given_names(graph))
    written = {name for node in graph.node for name in node.output}
    missing = [set(reads(node)) - given for node in graph.node]
    readers = defaultdict(list)
    for index, names in enumerate(missing):
        for name in names:
            readers[name].append(index)
    if unwritten := sorted({*readers, *(o.name for o in graph.output)} - written - given):
        raise InputError(f"nothing writes the tensor '{unwritten[0]}'; export the model again")

    ready = [index for index, names in enumerate(missing) if not names]
    order = []
    while ready:
        order.append(heapq.heappop(ready))
        for name in graph.node[order[-1]].output:
            for reader in readers.pop(name, ()):
                missing[reader].remove(name)
                if not missing[reader]:
                    heapq.heappush(ready, reader)
    if readers:
        raise InputError(f"the graph has a cycle near '{min(readers)}'; export the model again")
    if order != sorted(order):
        replace_all(graph.node, (graph.node[index] for index in order))
