"""Copies a graph op for op as ExecuTorch hands it to QNN, so that ONNX Runtime can estimate it.

ONNX Runtime places Transposes by rules of its own. The copy is therefore channel-last already, and
its Transposes are in a domain that ONNX Runtime's optimizer does not touch.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from onnx import AttributeProto, helper

from wavefold import _core
from wavefold.formats.onnx import Model, to_model
from wavefold.formats.torch.ir import layout
from wavefold.formats.torch.ir.builder import Builder, rewrite
from wavefold.formats.torch.ir.network import (
    UNKNOWN_DOMAIN,
    Op,
    OpGraph,
    Value,
    constant,
    from_core,
    to_core,
)
from wavefold.formats.torch.ir.spelling import as_2d, respelled_layers, spell
from wavefold.support.text import listed, listed_layers

_WINDOWED = {"Conv", "ConvTranspose", "AveragePool", "MaxPool"}
_NOT_IN_THAT_DOMAIN = {
    "Transpose": (["x"], {"perm": AttributeProto.INTS}),
    "GroupNormalization": (
        ["x", "scale", "bias"],
        {"epsilon": AttributeProto.FLOAT, "num_groups": AttributeProto.INT},
    ),
}


def _fold_quantization(network: OpGraph) -> OpGraph:
    """Turn QuantizeLinear and DequantizeLinear ops into a mark on the value that they wrap."""

    def rule(_: Builder, op: Op) -> Value | None:
        if op.kind == "DequantizeLinear":
            op.input().quantizer = op
        return op.input() if op.kind in ("QuantizeLinear", "DequantizeLinear") else None

    return rewrite(network, rule)


def _unfold_quantization(network: OpGraph) -> OpGraph:
    """Turn the marks back into Q/DQ ops, with the DequantizeLinear per reader that QNN needs."""
    ops: list[Op] = []
    stored: dict[Value, Value] = {}

    def read(x: Value) -> Value:
        pattern = x.quantizer
        if pattern is None:
            return x
        grid = pattern.inputs[1:]
        if not x.is_constant and x not in stored:
            stored[x] = Value(f"{x.name}/stored", pattern.input(2).type, x.shape)
            ops.append(
                replace(pattern, kind="QuantizeLinear", inputs=[x, *grid], outputs=[stored[x]])
            )
        rounded = Value(f"{x.name}/rounded", pattern.output.type, x.shape)
        ops.append(replace(pattern, inputs=[stored.get(x, x), *grid], outputs=[rounded]))
        return rounded

    for op in network.ops:
        inputs = [x and read(x) for x in op.inputs]
        ops.append(replace(op, inputs=inputs))
    outputs = [read(y) for y in network.outputs]
    return OpGraph(network.inputs, ops, outputs)


def _without_unknown_ops(network: OpGraph) -> OpGraph:
    """Cut the unknown ops out: what they read becomes an output, and what they write an input."""
    known = [op for op in network.ops if op.domain != UNKNOWN_DOMAIN]
    written = {y for op in known for y in op.outputs}
    wanted = [x for op in network.ops if op.domain == UNKNOWN_DOMAIN for x in op.operands()]
    outputs = [y for y in dict.fromkeys(network.outputs + wanted) if y in written]
    inputs = dict.fromkeys(x for op in known for x in op.activations() if x not in written)
    return OpGraph(list(inputs), known, outputs)


def _scalar(build: Builder, number: float) -> Value:
    quantizer = build.source.output.quantizer
    if quantizer is None:
        return build.filled(number, (1,))
    # The scales are placeholders, so any stored value that is not zero serves.
    stored = (quantizer.input(2).array() + 1).reshape(1)
    return replace(constant(build.source.name, stored), quantizer=quantizer)


def _drop_what_executorch_drops(network: OpGraph) -> OpGraph:
    readers = network.readers()

    def rule(build: Builder, op: Op) -> Value | None:
        if op.kind == "BatchNormalization":  # ExecuTorch folds it into a preceding conv
            before = build.producers.get(op.input())
            fused = before is not None and before.kind == "Conv" and len(readers[op.input()]) == 1
            return op.input() if fused else None
        return op.input() if op.kind == "Identity" else None

    return rewrite(network, rule)


def _undilate(build: Builder, op: Op) -> Value | None:
    """QNN's transposed conv has no dilation, so ExecuTorch spreads the kernel out."""
    steps = op.attributes.get("dilations", [1])
    if op.kind != "ConvTranspose" or max(steps) == 1 or not op.input(1).is_constant:
        return None
    weight = op.input(1)
    kernel = [step * (size - 1) + 1 for step, size in zip(steps, weight.shape[2:], strict=True)]
    spread = np.zeros((*weight.shape[:2], *kernel), weight.array().dtype)
    spread[tuple(slice(None, None, step) for step in (1, 1, *steps))] = weight.array()
    inputs = op.input(), replace(weight, shape=spread.shape, load=lambda: spread), *op.inputs[2:]
    attributes = {**op.attributes, "kernel_shape": kernel, "dilations": [1] * len(steps)}
    return build.add(op.kind, *inputs, shape=op.output.shape, **attributes)


def _quantized_norm(build: Builder, op: Op) -> Value | None:
    """Replace a norm that the QNN provider cannot quantize by ops that do as much work."""
    x = op.input()
    if op.kind == "GroupNormalization":
        return build.add("InstanceNormalization", x, op.input(1), op.input(2), shape=x.shape)
    if op.kind == "BatchNormalization":
        scale, bias = (
            build.reshape(op.input(i), (x.shape[1], *[1] * (x.rank - 2))) for i in (1, 2)
        )
        return build.add("Add", build.add("Mul", x, scale), bias)
    return None


def _lower(build: Builder, op: Op) -> Value | None:
    x = op.input()
    if op.kind in _WINDOWED and x.rank == 3:
        return as_2d(build, op)
    if op.kind == "LeakyRelu":
        return build.add("PRelu", x, _scalar(build, op.attributes.get("alpha", 0.01)))
    if op.kind == "Reciprocal":
        return build.add("Div", _scalar(build, 1), x)
    if op.output.quantizer is not None:
        return _quantized_norm(build, op)
    return None


def built(network: OpGraph) -> _core.Graph:
    """Return the graph that QNN would receive from ExecuTorch, less any unknown ops."""
    network = spell(_fold_quantization(network))
    network = _drop_what_executorch_drops(_without_unknown_ops(network))
    network = rewrite(rewrite(network, _undilate), _lower)
    network = layout.to_channels_last(network, layout.channels_last_ops(network))
    network = _without_unknown_ops(rewrite(network, layout.fuse_transposes))
    for op in network.ops:
        if op.kind == "Transpose":
            op.domain = layout.CHANNELS_LAST_DOMAIN
    return to_core(_unfold_quantization(network))


def as_built(graph: _core.Graph) -> _core.Graph:
    return built(from_core(graph))


def to_onnx(graph: _core.Graph) -> Model:
    """Write a graph from `as_built`. It loads only with the QNN provider."""
    model = to_model(graph)
    proto, domain = model.proto, layout.CHANNELS_LAST_DOMAIN
    for entry in proto.opset_import:
        if entry.domain == domain:
            entry.version = graph.opset
    # ONNX Runtime needs a definition of every op. The QNN provider matches these functions by name,
    # and ignores their bodies.
    for kind, (inputs, attributes) in _NOT_IN_THAT_DOMAIN.items():
        if any(node.domain == domain and node.op_type == kind for node in proto.graph.node):
            body = helper.make_node(kind, inputs, ["y"])
            body.attribute.extend(helper.make_attribute_ref(*pair) for pair in attributes.items())
            for reference in body.attribute:
                reference.ref_attr_name = reference.name
            opsets = [helper.make_opsetid("", graph.opset)]
            proto.functions.append(
                helper.make_function(domain, kind, inputs, ["y"], [body], opsets, list(attributes))
            )
    return model


def estimate_notes(network: OpGraph) -> list[str]:
    """Say where the estimated copy is not the graph that ExecuTorch builds."""
    notes = []
    if unknown := sorted({op.kind for op in network.ops if op.domain == UNKNOWN_DOMAIN}):
        notes.append(
            f"The estimates are partial: they leave out {listed(unknown)}, "
            "which wavefold does not know and keeps as they are."
        )
    if layers := respelled_layers(network):
        notes.append(
            f"ExecuTorch lowers {listed_layers(layers)} wrongly or poorly as written, "
            "so the result and both estimates use an equivalent form."
        )
    return notes
