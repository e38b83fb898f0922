"""Lifts an fp16 or QDQ model to float32, where rounding no longer hides an error."""

from collections.abc import Collection
from typing import Any

import numpy as np
from onnx import GraphProto, NodeProto, TensorProto, helper, numpy_helper

from wavefold.formats.onnx.infer import Fact, infer
from wavefold.formats.onnx.model import Model, bytes_of
from wavefold.formats.onnx.nodes import all_graphs, is_op, is_quantization, replace_all
from wavefold.formats.onnx.twins import MOVING_OPS, add_twins, with_outputs
from wavefold.formats.source import JITTER

_HALF = TensorProto.FLOAT16
_TYPE_ATTRIBUTES = ("to", "dtype", "output_dtype")
_NORMS = ("InstanceNormalization", "GroupNormalization", "LayerNormalization")
_MEANS = ("ReduceMean", "ReduceSum", "GlobalAveragePool")


def _has_half(model: Model) -> bool:
    graph = model.proto.graph
    attributes = (held for node in graph.node for held in node.attribute)
    return (
        any(value.type.tensor_type.elem_type == _HALF for value in graph.input)
        or any(tensor.data_type == _HALF for tensor in graph.initializer)
        or any(held.name in _TYPE_ATTRIBUTES and held.i == _HALF for held in attributes)
    )


def _quantizes(node: NodeProto) -> bool:
    return is_quantization(node, "QuantizeLinear")


def _is_quantized(model: Model) -> bool:
    """Whether the model quantizes an activation. A QuantizeLinear of a weight does not count."""
    graph = model.proto.graph
    weights = {tensor.name for tensor in graph.initializer}
    weights.update(node.output[0] for node in graph.node if is_op(node, "Constant"))
    return any(
        (_quantizes(node) and node.input[0] not in weights) or is_op(node, "QLinearConv")
        for node in graph.node
    )


def is_rounded(model: Model) -> bool:
    """Whether the model holds anything in fp16, or quantizes its activations."""
    return _has_half(model) or _is_quantized(model)


def _freeze_constants(model: Model, facts: dict[str, Fact], but: Collection[str] = ()) -> Model:
    """Fold constant nodes into initializers, so that their rounding stays part of the weights."""
    model = model.copy()
    nodes = []
    for node in model.proto.graph.node:
        values = {name: facts[name].value for name in node.output if name}
        known = {name: value for name, value in values.items() if value is not None}
        if len(known) < len(values) or any(name in but for name in known):
            nodes.append(node)
            continue
        for name, value in known.items():
            model.add_initializer(name, facts[name].element, value.shape, bytes_of(value))
    replace_all(model.proto.graph.node, nodes)
    return with_outputs(model, [value.name for value in model.proto.graph.output])


def _widen_tensor(tensor: TensorProto) -> None:
    if tensor.data_type == _HALF:
        wide = numpy_helper.to_array(tensor).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array(wide, tensor.name))


def _widen_graph(graph: GraphProto) -> None:
    for tensor in graph.initializer:
        _widen_tensor(tensor)
    for value in (*graph.input, *graph.output, *graph.value_info):
        if value.type.tensor_type.elem_type == _HALF:
            value.type.tensor_type.elem_type = TensorProto.FLOAT
    for held in (held for node in graph.node for held in node.attribute):
        if held.name in _TYPE_ATTRIBUTES and held.i == _HALF:
            held.i = TensorProto.FLOAT
        elif held.HasField("t"):
            _widen_tensor(held.t)


def _widen(model: Model) -> None:
    for tensor in model.proto.graph.initializer:
        if tensor.data_type == _HALF:
            wide = model.array(tensor).astype(np.float32)
            tensor.data_type = TensorProto.FLOAT
            tensor.ClearField("int32_data")
            model.store(tensor, bytes_of(wide))
    for graph in all_graphs(model.proto.graph):
        _widen_graph(graph)


def _moves_quantized(node: NodeProto, twinned: Collection[str]) -> bool:
    data = node.input if is_op(node, "Concat") else node.input[:1]
    return is_op(node, "MaxPool", *MOVING_OPS) and all(name in twinned for name in data)


def _bypass_quantization(model: Model) -> Model:
    twins = add_twins(model, " (float)", starts=_quantizes, carries=_moves_quantized)
    graph = model.proto.graph
    for node in graph.node:
        if is_quantization(node, "DequantizeLinear") and node.input[0] in twins:
            node.CopyFrom(helper.make_node("Identity", [twins[node.input[0]]], node.output))
    for value in graph.output:
        if value.name in twins:
            for node in graph.node:
                for names in (node.input, node.output):
                    names[:] = [f"{n} (quantized)" if n == value.name else n for n in names]
            graph.node.append(helper.make_node("Identity", [twins[value.name]], [value.name]))
            value.ClearField("type")
    return with_outputs(model, [value.name for value in graph.output])


def _spelled_out(node: NodeProto) -> list[NodeProto]:
    """Expand a QLinearConv into DequantizeLinears, a Conv and a QuantizeLinear, as ONNX defines."""
    if not is_op(node, "QLinearConv"):
        return [node]
    x, weights, grid, bias = node.input[:3], node.input[3:6], node.input[6:8], node.input[8:]
    real = {part: f"{node.output[0]} ({part})" for part in ("x", "w", "scale", "bias", "y")}
    nodes = [
        helper.make_node("DequantizeLinear", x, [real["x"]]),
        helper.make_node("DequantizeLinear", weights, [real["w"]], axis=0, domain="com.microsoft"),
    ]
    operands = [real["x"], real["w"]]
    if any(bias):
        nodes.append(helper.make_node("Mul", [x[1], weights[1]], [real["scale"]]))
        nodes.append(
            helper.make_node(
                "DequantizeLinear",
                [*bias, real["scale"]],
                [real["bias"]],
                axis=0,
                domain="com.microsoft",
            )
        )
        operands.append(real["bias"])
    conv = NodeProto(op_type="Conv", input=operands, output=[real["y"]], attribute=node.attribute)
    return [*nodes, conv, helper.make_node("QuantizeLinear", [real["y"], *grid], node.output)]


def _casts(model: Model) -> set[str]:
    return {node.output[0] for node in model.proto.graph.node if is_op(node, "Cast")}


def lift(model: Model, original: Model) -> Model:
    """Convert `model` to float32, with the same weights and no rounding of activations.

    `model` is `original` or a rewrite of it. A rewrite stores a product of fp16 weights in float32,
    followed by a Cast to fp16. That Cast replaces the rounding of an activation in the original, so
    its rounding is removed too.
    """
    if not is_rounded(model):
        return model
    model = _freeze_constants(model, infer(model), but=_casts(model) - _casts(original))
    _widen(model)
    graph = model.proto.graph
    replace_all(graph.node, (each for node in graph.node for each in _spelled_out(node)))
    if all(entry.domain != "com.microsoft" for entry in model.proto.opset_import):
        model.proto.opset_import.add(domain="com.microsoft", version=1)
    return _bypass_quantization(model)


def in_real_type(model: Model) -> Model:
    """The model with every activation rounded as the chip holds it, which for float32 is fp16.

    The CPU provider runs a chain of fp16 ops in float32 and rounds only where an op moves data. The
    original would then look more precise than on the chip, so each op gets explicit rounding.
    """
    if _is_quantized(model) and not _has_half(model):
        return model
    facts = infer(model)
    model = _freeze_constants(model, facts)
    # A float32 model may store its weights in fp16, so only the activations show the type that it
    # computes in.
    computed = {facts[name].element for n in model.proto.graph.node for name in n.output if name}
    if _is_quantized(model) and _HALF not in computed:
        return model
    held = _HALF if _HALF in computed else TensorProto.FLOAT
    _widen(model)
    nodes = []
    for node in model.proto.graph.node:
        nodes.append(node)
        for index, name in enumerate(node.output):
            if name and facts[name].element == held and not is_op(node, *MOVING_OPS):
                node.output[index], half = f"{name} (exact)", f"{name} (half)"
                nodes.append(helper.make_node("Cast", [node.output[index]], [half], to=_HALF))
                nodes.append(helper.make_node("Cast", [half], [name], to=TensorProto.FLOAT))
    replace_all(model.proto.graph.node, nodes)
    return model


def with_jitter(model: Model, seed: int) -> Model:
    """Add random relative noise of up to JITTER at each convolution, norm, mean and sum."""
    facts = infer(model)
    model = model.copy()
    nodes: list[NodeProto] = []
    whole: set[str] = set()  # A sum of whole numbers, such as durations, is exact in any order.

    def add_jitter(exact: str, moved: str) -> None:
        spread: dict[str, Any] = {"low": 1 - JITTER, "high": 1 + JITTER}
        spread["seed"] = float(seed + 8 * len(nodes))
        factors = f"{moved} (factors)"
        nodes.append(helper.make_node("RandomUniformLike", [exact], [factors], **spread))
        nodes.append(helper.make_node("Mul", [exact, factors], [moved]))

    for node in model.proto.graph.node:
        if is_op(node, "Conv", "ConvTranspose", *_NORMS):
            add_jitter(node.input[0], moved := f"{node.output[0]} (jittered)")
            node.input[0] = moved
        nodes.append(node)
        if is_op(node, "Ceil", "Floor", "Round") or (
            is_op(node, *MOVING_OPS) and node.input[0] in whole
        ):
            whole.update(node.output)
        # Changes to a mean's inputs would average out, so the mean itself is changed.
        is_inexact_sum = is_op(node, *_MEANS) and node.input[0] not in whole
        if is_inexact_sum and facts[node.output[0]].element == TensorProto.FLOAT:
            mean, node.output[0] = node.output[0], f"{node.output[0]} (unjittered)"
            add_jitter(node.output[0], mean)
    replace_all(model.proto.graph.node, nodes)
    return model
