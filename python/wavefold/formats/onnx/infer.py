"""Learns each tensor's type and shape, and its value where that does not depend on the inputs.

Inference is one pass over the nodes, in order: ONNX infers the shapes and ONNX Runtime computes the
values. Whole-graph tools need another round for each Reshape that depends on the previous Reshape,
and they rename tensors.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field

import numpy as np
import onnx
from onnx import NodeProto, TensorProto, ValueInfoProto, helper, numpy_helper

from wavefold.formats.onnx.cpu import run_on_cpu
from wavefold.formats.onnx.model import (
    FOUR_BIT_TYPES,
    NUMPY_TYPES,
    SMALLEST_WEIGHT_BYTES,
    Array,
    Model,
)
from wavefold.formats.onnx.nodes import (
    attribute,
    captures,
    fixed_shape,
    is_op,
    is_quantization,
    is_standard,
    subgraphs,
)
from wavefold.support.errors import InputError, RunError
from wavefold.support.text import one_line, short_name

RANDOM_OPS = (
    *("Bernoulli", "Dropout", "Multinomial"),
    *("RandomNormal", "RandomNormalLike", "RandomUniform", "RandomUniformLike"),
)
_SAME_SHAPE_MICROSOFT_OPS = ("BiasGelu", "FastGelu", "Gelu", "QuickGelu")
_OPSET_WITH_16_BIT_QUANTIZATION = 21
_LARGEST_GENERATED_ELEMENTS = 1 << 24


@dataclass(frozen=True)
class Fact:
    """What is known of one tensor."""

    info: ValueInfoProto = field(default_factory=ValueInfoProto)  # its name means nothing
    value: Array | None = None

    @property
    def element(self) -> int:
        return self.info.type.tensor_type.elem_type

    @property
    def shape(self) -> list[int] | None:
        return fixed_shape(self.info)

    @property
    def small_value(self) -> Array | None:
        is_small = self.value is not None and self.value.nbytes < SMALLEST_WEIGHT_BYTES
        return self.value if is_small else None

    def named(self, name: str) -> ValueInfoProto:
        return ValueInfoProto(
            name=name, type=self.info.type if self.info.HasField("type") else None
        )


def _known(value: Array) -> Fact:
    element = helper.np_dtype_to_tensor_dtype(value.dtype)
    return Fact(helper.make_tensor_value_info("", element, value.shape), value)


def _of_tensor(model: Model, tensor: TensorProto) -> Fact:
    info = helper.make_tensor_value_info("", tensor.data_type, tensor.dims)
    is_readable = tensor.data_type in NUMPY_TYPES or tensor.data_type in FOUR_BIT_TYPES
    return Fact(info, model.array(tensor) if is_readable else None)


def _anonymous(node: NodeProto) -> NodeProto:
    """The node with its tensors named by position, so that equal nodes share a cached result."""
    return NodeProto(
        op_type=node.op_type,
        domain="" if is_standard(node) else node.domain,
        attribute=node.attribute,
        input=[name and f"wavefold input {i}" for i, name in enumerate(node.input)],
        output=[name and f"wavefold output {i}" for i, name in enumerate(node.output)],
    )


class _Inference:
    def __init__(self, model: Model, traced: Mapping[str, list[int]]) -> None:
        self._model, self._traced = model, traced
        self._answers: dict[tuple[object, ...], list[Fact]] = {}
        graph = model.proto.graph
        self._declared = {value.name: Fact(value) for value in (*graph.value_info, *graph.output)}
        self.facts = {value.name: Fact(value) for value in graph.input}
        self.facts |= {tensor.name: _of_tensor(model, tensor) for tensor in graph.initializer}
        self.facts |= {sparse.values.name: Fact() for sparse in graph.sparse_initializer}

    def visit(self, node: NodeProto) -> None:
        try:
            facts = self._shortcut(node) or self._ask(node)
        except InputError:
            if node.output[0] not in self._traced:
                raise
            # The node ran, so ONNX's inference is stricter here than ONNX Runtime.
            element = self.facts[node.input[0]].element
            facts = [Fact(helper.make_tensor_value_info("", element, None))] * len(node.output)
        for name, fact in zip(node.output, facts, strict=False):
            if fact.shape is None and fact.element and name in self._traced:
                fact = Fact(helper.make_tensor_value_info("", fact.element, self._traced[name]))
            # A file's own shapes may be stale, so they count only where inference has none.
            declared = self._declared.get(name, Fact())
            is_better = fact.shape is None and (declared.shape is not None or not fact.element)
            self.facts[name] = declared if is_better and declared.element else fact
        for name in node.output[len(facts) :]:
            self.facts[name] = Fact()

    def _shortcut(self, node: NodeProto) -> list[Fact]:
        if is_op(node, "Constant") and node.attribute and node.attribute[0].name == "value":
            return [_of_tensor(self._model, node.attribute[0].t)]
        first = self.facts.get(node.input[0]) if node.input else None
        if first is None:
            return []
        if is_op(node, "Identity"):
            return [first]
        if node.domain == "com.microsoft" and node.op_type in _SAME_SHAPE_MICROSOFT_OPS:
            return [Fact(first.info)]
        if is_op(node, "GroupNormalization"):  # ONNX infers no shape for it
            return [Fact(first.info)]
        if is_op(node, "Shape", "Size") and (shape := first.shape) is not None:
            part = shape[attribute(node, "start", 0) : attribute(node, "end", None)]
            return [_known(np.array(part if node.op_type == "Shape" else math.prod(shape), "i8"))]
        return []

    def _ask(self, node: NodeProto) -> list[Fact]:
        alone = _anonymous(node)
        operands = {
            alias: self.facts[name]
            for alias, name in zip(alone.input, node.input, strict=True)
            if name
        }
        operands |= {name: self.facts[name] for name in captures(node)}
        values = [fact.small_value for fact in operands.values()]
        question = (
            alone.SerializeToString(),
            *(fact.info.type.SerializeToString() for fact in operands.values()),
            *(None if value is None else value.tobytes() for value in values),
        )
        if question not in self._answers:
            facts = self._infer(alone, operands, node.name or "".join(node.output[:1]))
            if all(value is not None for value in values):
                facts = self._compute(alone, operands, facts)
            self._answers[question] = facts
        if all(value is not None for value in values):
            return self._answers[question]
        return self._compute(alone, operands, self._answers[question])

    def _around(self, node: NodeProto, operands: dict[str, Fact]) -> Model:
        """A model of this one node."""
        proto = onnx.ModelProto(
            ir_version=max(self._model.proto.ir_version, 4),
            opset_import=self._model.proto.opset_import,
        )
        proto.graph.node.append(node)
        proto.graph.output.extend(ValueInfoProto(name=name) for name in node.output if name)
        for name, fact in operands.items():
            if fact.small_value is None:
                proto.graph.input.append(fact.named(name))
            else:
                proto.graph.initializer.append(numpy_helper.from_array(fact.small_value, name))
        return Model(proto)

    def _infer(self, node: NodeProto, operands: dict[str, Fact], layer: str) -> list[Fact]:
        proto = self._around(node, _as_onnx_defines(node, operands)).proto
        is_qdq = any(is_quantization(node, op) for op in ("QuantizeLinear", "DequantizeLinear"))
        if is_qdq and not is_standard(node):
            proto.graph.node[0].domain = ""
            del proto.opset_import[:]
            proto.opset_import.add(version=_OPSET_WITH_16_BIT_QUANTIZATION)
        try:
            proto = onnx.shape_inference.infer_shapes(proto, strict_mode=True)
        except (onnx.shape_inference.InferenceError, onnx.checker.ValidationError) as error:
            is_fixed = all(fact.shape is not None for fact in operands.values())
            if is_fixed and is_standard(node) and not any(subgraphs(node)):
                cause = one_line(str(error).rpartition("Error]")[2])
                raise _misfit(node, layer, operands, cause) from None
        found = {value.name: Fact(value) for value in proto.graph.output}
        facts = [found.get(name, Fact()) for name in node.output]
        if is_op(node, "Conv", "ConvTranspose"):
            _require_fitting_convolution(node, layer, operands, facts)
        if _has_disputed_length(node):
            return self._with_runtimes_lengths(node, operands, facts)
        return facts

    def _with_runtimes_lengths(
        self, node: NodeProto, operands: dict[str, Fact], facts: list[Fact]
    ) -> list[Fact]:
        """Correct the outputs' lengths by running the op on one channel of zeros."""
        shapes = {name: fact.shape for name, fact in list(operands.items())[:2]}
        if any(not s or math.prod(s[2:]) > _LARGEST_GENERATED_ELEMENTS for s in shapes.values()):
            return facts
        zeros = {name: np.zeros((1, 1, *(s or ())[2:]), np.float32) for name, s in shapes.items()}
        ungrouped = [held for held in node.attribute if held.name != "group"]
        probe = NodeProto(
            op_type=node.op_type, attribute=ungrouped, input=zeros, output=node.output[:1]
        )
        try:
            model = self._around(probe, {name: _known(value) for name, value in zeros.items()})
            (output,) = run_on_cpu(model, zeros, threads=1).values()
        except RunError:
            return facts

        def corrected(fact: Fact) -> Fact:
            shape = fact.shape and [*fact.shape[:2], *output.shape[2:]]
            return Fact(helper.make_tensor_value_info("", fact.element, shape)) if shape else fact

        return [corrected(fact) for fact in facts]

    def _compute(self, node: NodeProto, operands: dict[str, Fact], facts: list[Fact]) -> list[Fact]:
        """Add the outputs' values, if the node is arithmetic on constants."""
        feeds = {name: fact.value for name, fact in operands.items() if fact.value is not None}
        is_arithmetic = is_quantization(node, "QuantizeLinear") or (
            is_standard(node) and not is_op(node, "DequantizeLinear", "Loop", *RANDOM_OPS)
        )
        if len(feeds) < len(operands) or not is_arithmetic:
            return facts
        largest = max(_LARGEST_GENERATED_ELEMENTS, sum(value.size for value in feeds.values()))
        if any(fact.element not in NUMPY_TYPES for fact in (*facts, *operands.values())):
            return facts
        if any(math.prod(fact.shape or []) > largest for fact in facts):
            return facts
        try:
            outputs = run_on_cpu(self._around(node, operands), feeds, threads=1)
        except RunError:
            return facts
        return [_known(outputs[name]) for name in node.output]


def _as_onnx_defines(node: NodeProto, operands: dict[str, Fact]) -> dict[str, Fact]:
    """Add the last axis of 1 to an STFT's signal, which ONNX requires and ONNX Runtime does not."""
    signal = operands[node.input[0]] if is_op(node, "STFT") else Fact()
    if signal.shape is None or len(signal.shape) != 2:
        return operands
    raised = helper.make_tensor_value_info("", signal.element, [*signal.shape, 1])
    return operands | {node.input[0]: Fact(raised)}


def _has_disputed_length(node: NodeProto) -> bool:
    """Whether ONNX's inference may give this op another length than ONNX Runtime computes."""
    pads_itself = attribute(node, "auto_pad", b"NOTSET") != b"NOTSET"
    is_pool = is_op(node, "AveragePool", "LpPool", "MaxPool")
    rounds_up = bool(attribute(node, "ceil_mode", 0))
    return (is_pool and (pads_itself or rounds_up)) or (
        is_op(node, "ConvTranspose") and pads_itself
    )


def _misfit(node: NodeProto, layer: str, operands: dict[str, Fact], cause: str) -> InputError:
    shapes = ", ".join(str(fact.shape) for fact in operands.values())
    return InputError(
        f"{node.op_type} '{short_name(layer)}' cannot take inputs of shapes {shapes}: {cause}; "
        "check the shapes of the model's inputs, or export it again"
    )


def _require_fitting_convolution(
    node: NodeProto, layer: str, operands: dict[str, Fact], facts: list[Fact]
) -> None:
    """Refuse wrong channel counts and empty outputs, neither of which ONNX's inference checks."""
    shapes = [fact.shape for fact in operands.values()]
    if len(shapes) < 2 or not shapes[0] or not shapes[1] or len(shapes[1]) < 3 or not facts:
        return
    groups = attribute(node, "group", 1)
    channels = shapes[1][1] * groups if node.op_type == "Conv" else shapes[1][0]
    if shapes[0][1:2] != [channels]:
        raise _misfit(node, layer, operands, f"its weights expect {channels} channels")
    dims = facts[0].info.type.tensor_type.shape.dim
    if any(dim.HasField("dim_value") and dim.dim_value <= 0 for dim in dims[2:]):
        raise _misfit(node, layer, operands, "the input is shorter than the kernel")


def infer(model: Model, traced: Mapping[str, list[int]] | None = None) -> dict[str, Fact]:
    """What is known of every tensor of the main graph, by name. `traced` has shapes from a run."""
    inference = _Inference(model, traced or {})
    for node in model.proto.graph.node:
        inference.visit(node)
    inference.facts.pop("", None)
    return inference.facts
