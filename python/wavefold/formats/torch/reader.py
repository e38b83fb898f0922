"""Translates a captured graph, node for node, into a network with ONNX's semantics."""

from __future__ import annotations

import operator
import re
from dataclasses import dataclass, field
from typing import Any

import torch
from onnx import TensorProto
from torch import fx

from wavefold.formats.torch.aten import TRANSLATORS, UnknownFormError
from wavefold.formats.torch.ir.builder import Builder
from wavefold.formats.torch.ir.network import UNKNOWN_DOMAIN, Op, OpGraph, Value
from wavefold.formats.torch.program import bound_arguments

aten = torch.ops.aten

ELEMENT_TYPES: dict[torch.dtype, int] = {
    torch.float32: TensorProto.FLOAT,
    torch.float16: TensorProto.FLOAT16,
    torch.bool: TensorProto.BOOL,
    torch.uint8: TensorProto.UINT8,
    torch.int32: TensorProto.INT32,
    torch.int64: TensorProto.INT64,
}
_FLOATS = (TensorProto.FLOAT, TensorProto.FLOAT16)


@dataclass
class TranslatedCall:
    """One call in the user's graph, and the ops that it became."""

    node: fx.Node
    ops: list[Op]


@dataclass
class Translation:
    """A network, and what is needed to put its untouched parts back as they were."""

    source: fx.GraphModule
    network: OpGraph = field(default_factory=lambda: OpGraph([], [], []))
    calls: list[TranslatedCall] = field(default_factory=list)  # one for each op, by `origin`
    values: dict[fx.Node, Value] = field(default_factory=dict)
    constants: dict[fx.Node, Any] = field(default_factory=dict)
    state_updates: list[fx.Node] = field(default_factory=list)  # the final copy_ calls


def is_random(node: fx.Node) -> bool:
    return torch.Tag.nondeterministic_seeded in getattr(node.target, "tags", ())


def returns_several(node: fx.Node) -> bool:
    returned = node.meta.get("val")
    return isinstance(returned, list | tuple) and len(returned) > 0


def value_like(name: str, example: object) -> Value:
    if not isinstance(example, torch.Tensor) or example.dtype not in ELEMENT_TYPES:
        return Value(name, TensorProto.UNDEFINED, is_fixed=False)
    if not all(isinstance(size, int) and size > 0 for size in example.shape):
        return Value(name, ELEMENT_TYPES[example.dtype], is_fixed=False)
    return Value(name, ELEMENT_TYPES[example.dtype], tuple(example.shape))


def _module_path(node: fx.Node) -> str:
    path, _ = next(reversed((node.meta.get("nn_module_stack") or {"": ("", "")}).values()))
    return str(path)


def _convs_in(module: fx.GraphModule, node: fx.Node, layer: str) -> list[str]:
    """The layer names of the convs in an untranslated call: itself, or a cond's branches."""
    if re.match(r"_?conv(\d|_t|olution)", getattr(node.target, "_opname", "")):
        return [layer]
    held = (
        operator.attrgetter(str(x.target))(module)
        for x in node.all_input_nodes
        if x.op == "get_attr"
    )
    return [
        name
        for body in held
        if isinstance(body, fx.GraphModule)
        for inner in body.graph.nodes
        for name in _convs_in(body, inner, _module_path(inner) or f"{layer}.{inner.name}")
    ]


class _Reader:
    def __init__(self, source: fx.GraphModule) -> None:
        self.result = Translation(source)
        self.build = Builder()
        self.several: dict[fx.Node, list[Value]] = {}
        self.weights: dict[fx.Node, Value] = {}

    def read(self) -> Translation:
        result, graph = self.result, self.result.source.graph
        result.state_updates = graph.find_nodes(op="call_function", target=aten.copy_.default)
        calls = [node for node in graph.nodes if not self._read_as_data(node)]
        paths = {_module_path(node) for node in calls}
        parents = {path[:end] for path in paths for end, dot in enumerate(path) if dot == "."}
        for node in calls:
            # A module with no submodules is one layer. In any other module, each call is a layer.
            path = _module_path(node)
            name = f"{path}.{node.name}" if path else node.name
            self._read_call(node, name, name if not path or path in parents else path)
        ends = [*result.state_updates, graph.output_node()]
        needed = [x for node in ends for x in node.all_input_nodes]
        needed += [node for node in calls if not node.users]  # run for their side effects
        outputs = dict.fromkeys(result.values[x] for x in needed if x in result.values)
        result.network.ops = self.build.ops
        result.network.outputs = [y for y in outputs if y in self.build.producers]
        return result

    def _read_as_data(self, node: fx.Node) -> bool:
        """Record an input, a weight or a value computed from weights. False for any other call."""
        result = self.result
        is_state = node.op == "get_attr" and any(u.args[0] is node for u in result.state_updates)
        if node.op == "placeholder" or is_state:
            result.values[node] = value_like(node.name, node.meta.get("val"))
            result.network.inputs.append(result.values[node])
        elif node.op == "get_attr":
            result.constants[node] = operator.attrgetter(str(node.target))(result.source)
        elif node.op == "output" or node in result.state_updates:
            pass
        elif node.target is aten._assert_tensor_metadata.default:
            pass  # this assertion fixes strides, which a rewrite changes; ExecuTorch drops it too
        elif self._is_foldable(node):
            assert callable(node.target)
            args, kwargs = fx.map_arg((node.args, node.kwargs), result.constants.__getitem__)
            with torch.no_grad():
                result.constants[node] = node.target(*args, **kwargs)
        else:
            return False
        return True

    def _is_foldable(self, node: fx.Node) -> bool:
        is_pure = node.target is operator.getitem or getattr(node.target, "namespace", "") == "aten"
        constant = all(x in self.result.constants for x in node.all_input_nodes)
        return is_pure and constant and not is_random(node)

    def _read_call(self, node: fx.Node, name: str, layer: str) -> None:
        result, build = self.result, self.build
        if node.target is operator.getitem and node.all_input_nodes[0] in self.several:
            result.values[node] = self.several[node.all_input_nodes[0]][node.args[1]]  # type: ignore[index]
            return
        examples = node.meta["val"] if returns_several(node) else [node.meta.get("val")]
        outputs = [value_like(name, example) for example in examples]
        build.source = Op(str(node.target), [], outputs, {}, name, layer, UNKNOWN_DOMAIN)
        start = len(build.ops)
        try:
            outputs = self._translate(node)
        except UnknownFormError:
            del build.ops[start:]
            build.source.inputs = [
                result.values[x] for x in node.all_input_nodes if x in result.values
            ]
            build.source.hidden_convs = _convs_in(result.source, node, layer)
            build.append(build.source)
        call = TranslatedCall(node, build.ops[start:])
        result.calls += [call] * len(call.ops)
        if returns_several(node):
            self.several[node] = outputs
        else:
            result.values[node] = outputs[0]

    def _translate(self, node: fx.Node) -> list[Value]:
        output = self.build.source.output
        translator = TRANSLATORS.get(str(node.target).removeprefix("aten."))
        if translator is None or not output.is_fixed or output.type not in _FLOATS:
            raise UnknownFormError
        arguments = fx.map_arg(list(bound_arguments(node).values()), self._operand)
        built = translator(self.build, *arguments)
        outputs = built if isinstance(built, list) else [built]
        reads_more = returns_several(node) and any(u.args[1] >= len(outputs) for u in node.users)  # type: ignore[operator]
        if reads_more or not all(y.is_fixed for y in outputs) or outputs[0].shape != output.shape:
            raise UnknownFormError
        return outputs

    def _operand(self, node: fx.Node) -> Any:
        known = self.result.constants.get(node)
        if isinstance(known, int | float):
            return known
        if isinstance(known, torch.Tensor) and node not in self.weights:
            self.weights[node] = value_like(
                str(node.target if node.op == "get_attr" else node), known
            )
            self.weights[node].load = known.detach().numpy
        value = self.weights.get(node) or self.result.values.get(node)
        if value is None or not value.is_fixed:
            raise UnknownFormError
        return value


def translate(source: fx.GraphModule) -> Translation:
    """Translate a functional ATen graph. Arithmetic on weights, such as weight_norm, is folded."""
    return _Reader(source).read()
