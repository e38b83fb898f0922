"""Follows values through ops that only move data, to see them before a rounding or a Tanh."""

from collections.abc import Callable, Collection, Mapping

from onnx import NodeProto, ValueInfoProto, helper

from wavefold.formats.onnx.cut import keep_between
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import is_op, is_quantization, replace_all
from wavefold.formats.source import AHEAD_OF_TANH

MOVING_OPS = (
    *("Concat", "DepthToSpace", "Expand", "Flatten", "Gather", "Identity", "Reshape", "Slice"),
    *("SpaceToDepth", "Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
)


def _twin_node(node: NodeProto, twins: Mapping[str, str], suffix: str) -> NodeProto:
    return NodeProto(
        op_type=node.op_type,
        attribute=node.attribute,
        input=[twins.get(name, name) for name in node.input],
        output=[name and name + suffix for name in node.output],
    )


def add_twins(
    model: Model,
    suffix: str,
    starts: Callable[[NodeProto], bool],
    carries: Callable[[NodeProto, Collection[str]], bool],
    skips: Callable[[NodeProto], bool] = lambda _: False,
) -> dict[str, str]:
    """Add twin tensors: the values as they would be if the nodes that `starts` picks did nothing.

    A node that reads a twinned tensor is copied to read the twin if `carries` returns true for it.
    Returns the name of each tensor's twin.
    """
    twins: dict[str, str] = {}
    nodes = []
    for node in model.proto.graph.node:
        nodes.append(node)
        is_reached = any(name in twins for name in node.input)
        if starts(node) or (is_reached and skips(node)):
            source = node.input[0] if starts(node) else twins.get(node.input[0], node.input[0])
            nodes.append(helper.make_node("Identity", [source], [node.output[0] + suffix]))
        elif is_reached and carries(node, twins):
            nodes.append(_twin_node(node, twins, suffix))
        else:
            continue
        twins |= {name: name + suffix for name in node.output if name}
    replace_all(model.proto.graph.node, nodes)
    return twins


def with_outputs(model: Model, names: Collection[str]) -> Model:
    """A copy of the model with the outputs `names`, and only the nodes that they need."""
    declared = {value.name: value for value in model.proto.graph.output}
    outputs = [declared.get(name, ValueInfoProto(name=name)) for name in names]
    return keep_between(model, [], outputs)


def expose_ahead_of_tanh(model: Model) -> Model:
    """For each output that ends in a Tanh, add an AHEAD_OF_TANH output that skips the Tanh.

    A rewrite may apply the Tanh in another layout or in chunks, so the ops after it are copied.
    """
    if not any(is_op(node, "Tanh") for node in model.proto.graph.node):
        return model
    model = model.copy()
    twins = add_twins(
        model,
        AHEAD_OF_TANH,
        starts=lambda node: is_op(node, "Tanh"),
        carries=lambda node, _: is_op(node, "Cast", "Pad", "Where", *MOVING_OPS),
        # The Q/DQ scales after a Tanh fit the Tanh's output range, so they would clip its input
        # values.
        skips=lambda node: any(
            is_quantization(node, op) for op in ("QuantizeLinear", "DequantizeLinear")
        ),
    )
    outputs = [value.name for value in model.proto.graph.output]
    return with_outputs(model, [*outputs, *(twins[name] for name in outputs if name in twins)])
