"""Cuts parts out of a model."""

from collections.abc import Collection, Mapping, Sequence
from functools import cache

from onnx import NodeProto, ValueInfoProto
from onnxruntime.capi.onnxruntime_pybind11_state import get_all_operator_schema

from wavefold.formats.onnx.infer import Fact, infer
from wavefold.formats.onnx.model import NUMPY_TYPES, Model
from wavefold.formats.onnx.nodes import all_graphs, is_standard, reads, replace_all, subgraphs


def keep_between(
    model: Model, inputs: Sequence[ValueInfoProto], outputs: Sequence[ValueInfoProto]
) -> Model:
    """Keep what `outputs` need, going back no further than `inputs`.

    The result's inputs are the members of `inputs` that it reads, followed by any of the model's
    own inputs that it reads.
    """
    part = model.copy()
    graph = part.proto.graph
    given = {value.name for value in inputs}
    needed = {value.name for value in outputs}
    nodes = []
    for node in reversed(graph.node):
        if any(name in needed and name not in given for name in node.output):
            nodes.append(node)
            needed.update(reads(node))
    for node in nodes:  # a node with several outputs may be needed for only some
        node.output[:] = [f"{name} (unused)" if name in given else name for name in node.output]
    replace_all(graph.node, reversed(nodes))

    own = [value for value in graph.input if value.name not in given]
    replace_all(graph.input, (value for value in (*inputs, *own) if value.name in needed))
    replace_all(graph.output, outputs)
    inner = needed - given
    replace_all(graph.initializer, (t for t in graph.initializer if t.name in inner))
    replace_all(
        graph.sparse_initializer, (t for t in graph.sparse_initializer if t.values.name in inner)
    )
    part.weights = {name: data for name, data in part.weights.items() if name in inner}
    inner -= {value.name for value in (*graph.input, *outputs)}
    replace_all(graph.value_info, (value for value in graph.value_info if value.name in inner))
    return part


@cache
def _runtime_ops() -> set[tuple[str, str]]:
    return {(schema.domain, schema.name) for schema in get_all_operator_schema()}


def _is_foreign(node: NodeProto, functions: Collection[tuple[str, str]]) -> bool:
    nested = (inner for body in subgraphs(node) for g in all_graphs(body) for inner in g.node)
    ops = {(each.domain, each.op_type) for each in (node, *nested) if not is_standard(each)}
    return any(op not in functions and op not in _runtime_ops() for op in ops)


def _can_feed(fact: Fact) -> bool:
    return fact.shape is not None and fact.element in NUMPY_TYPES


def without_foreign_ops(model: Model) -> tuple[Model, list[NodeProto]]:
    """Take out the ops that ONNX Runtime lacks, so that the rest can be run and compiled.

    The inputs of a removed op become model outputs, and its outputs become model inputs. If such an
    output has no known shape, its readers are removed too. Gives the remaining model and the
    removed nodes.
    """
    graph = model.proto.graph
    functions = {(function.domain, function.name) for function in model.proto.functions}
    if not any(_is_foreign(node, functions) for node in graph.node):
        return model, []
    facts: Mapping[str, Fact] = infer(model)
    removed: list[NodeProto] = []
    unknown: set[str] = set()
    for node in graph.node:
        if _is_foreign(node, functions) or not unknown.isdisjoint(reads(node)):
            removed.append(node)
            unknown.update(name for name in node.output if name and not _can_feed(facts[name]))
    lost = dict.fromkeys(name for node in removed for name in node.output if name)
    computed = {name for node in graph.node for name in node.output if name not in lost}
    wanted = (*(value.name for value in graph.output), *(n for r in removed for n in reads(r)))
    outputs = [n for n in dict.fromkeys(wanted) if n in computed and facts[n].value is None]
    rest = keep_between(
        model,
        [facts[name].named(name) for name in lost if name not in unknown],
        [facts[name].named(name) for name in outputs],
    )
    return rest, removed
