"""Turns the core's result back into a module. Unchanged ops are copied from the user's graph."""

from __future__ import annotations

import copy
import operator
from collections import defaultdict
from typing import Any

import torch
from torch import fx, nn
from torch.export import ExportedProgram

from wavefold.formats.torch.emitters import EMITTERS, overload
from wavefold.formats.torch.ir.network import UNKNOWN_DOMAIN, Op, OpGraph, Shape, Value
from wavefold.formats.torch.ir.quantizable import with_plain_concats
from wavefold.formats.torch.ir.spelling import spell
from wavefold.formats.torch.program import Inputs, cloned, quietly
from wavefold.formats.torch.reader import TranslatedCall, Translation, is_random, returns_several
from wavefold.support.errors import InputError
from wavefold.support.text import short_name

# Calls that are written anew even when the core kept them.
_NEVER_COPIED = {
    *("view.default", "_unsafe_view.default"),  # may not fit the strides that a rewrite leaves
    "conv1d.padding",  # QnnQuantizer does not annotate it
    *("selu.default", "elu.default"),  # the backend drops their scale
    *("var.correction", "var.dim", "std.correction", "std.dim"),  # the backend may use the CPU
}


def _may_copy(call: TranslatedCall) -> bool:
    if call.ops[0].domain == UNKNOWN_DOMAIN:
        return True
    # QnnQuantizer knows only batch_norm, and the backend ignores instance_norm's stored statistics.
    is_batch_norm = call.ops[0].kind == "BatchNormalization"
    return not is_batch_norm and str(call.node.target).removeprefix("aten.") not in _NEVER_COPIED


class _Writer:
    def __init__(self, translation: Translation, network: OpGraph) -> None:
        self.translation, self.network = translation, network
        self.graph = fx.Graph()
        self.attributes: dict[str, Any] = {}
        self.nodes: dict[Value, fx.Node] = {}
        self.constants: dict[fx.Node, Any] = {}
        self.disturbed: set[fx.Node] = set()  # nodes whose strides may differ from the original's
        self.layer = ""
        self.modules = {
            s.ops[0].layer: s.node.meta.get("nn_module_stack") for s in translation.calls
        }

    def call(self, name: str, *args: Any, **kwargs: Any) -> fx.Node:
        resolved = fx.node.map_aggregate(
            args, lambda x: self._node(x) if isinstance(x, Value) else x
        )
        node = self.graph.call_function(overload(name), resolved, kwargs)
        self.disturbed.add(node)
        if stack := self.modules.get(self.layer):  # quantization recipes select ops by module
            node.meta["nn_module_stack"] = stack
        return node

    def weight(self, value: Value, shape: Shape) -> fx.Node:
        return self._store(torch.tensor(value.array().reshape(shape)).contiguous())

    def _node(self, value: Value) -> fx.Node:
        if value not in self.nodes:
            self.nodes[value] = self.weight(value, value.shape)
        return self.nodes[value]

    def _store(self, tensor: torch.Tensor) -> fx.Node:
        # The weight is not named after its layer, since ExecuTorch mistakes any name that contains
        # "roll" for the roll op.
        name = f"folded_{len(self.attributes)}"
        while hasattr(self.translation.source, name):
            name += "_"
        self.attributes[name] = nn.Parameter(tensor, requires_grad=False)
        return self.graph.get_attr(name)

    def _copy_data(self, node: fx.Node) -> fx.Node:
        if node.op == "get_attr":
            name = str(node.target)
            self.attributes[name] = operator.attrgetter(name)(self.translation.source)
        return self.graph.node_copy(node)

    def _constant(self, node: fx.Node) -> Any:
        if node not in self.constants:
            known = self.translation.constants[node]
            if node.op == "get_attr":
                known = self._copy_data(node)
            elif isinstance(known, torch.Tensor):
                known = self._store(known.detach().contiguous().clone())
            self.constants[node] = known
        return self.constants[node]

    def _with_strides(
        self, node: fx.Node, original: fx.Node, *, any_order: bool = False
    ) -> fx.Node:
        """Lay a tensor out in memory as the original's was, for code that may depend on it."""
        if node not in self.disturbed or not self.translation.values[original].is_fixed:
            return node
        example = original.meta["val"]
        if example.is_contiguous():
            return self.call("contiguous.default", node)
        if not any_order:
            return node
        order = list(example.dim_order())
        dense = self.call("contiguous.default", self.call("permute.default", node, order))
        return self.call("permute.default", dense, [order.index(a) for a in range(len(order))])

    def _copy(self, node: fx.Node, current: dict[Value, Value], *, restride: bool) -> fx.Node:
        def argument(source: fx.Node) -> Any:
            if source in self.translation.constants:
                return self._constant(source)
            found = self.nodes[current[self.translation.values[source]]]
            return (
                self._with_strides(found, source, any_order=is_random(node)) if restride else found
            )

        arguments = {source: argument(source) for source in node.all_input_nodes}
        copied = self.graph.node_copy(node, arguments.__getitem__)
        copied.meta.pop("val", None)
        if self.disturbed.intersection(copied.all_input_nodes):
            self.disturbed.add(copied)
        return copied

    def _copy_call(self, call: TranslatedCall, kept: list[Op]) -> bool:
        """Copy the user's own call if the core kept all of its ops. Returns whether it did."""
        if len(kept) != len(call.ops) or not _may_copy(call):
            return False
        current = {
            before: after
            for op in kept
            for before, after in zip(
                self.translation.network.ops[op.origin].operands(), op.operands(), strict=True
            )
        }
        values = self.translation.values
        if any(x in values and values[x] not in current for x in call.node.all_input_nodes):
            return False  # such as type_as, whose second tensor no op reads
        copied = self._copy(call.node, current, restride=kept[0].domain == UNKNOWN_DOMAIN)
        if returns_several(call.node):
            for index, y in enumerate(kept[-1].outputs):
                self.nodes[y] = self.graph.call_function(operator.getitem, (copied, index))
                if copied in self.disturbed:
                    self.disturbed.add(self.nodes[y])
        else:
            self.nodes[kept[-1].output] = copied
        return True

    def write_ops(self) -> None:
        kept: dict[fx.Node, list[Op]] = defaultdict(list)
        for op in self.network.ops:
            self.layer = op.layer
            if op.origin >= 0:
                call = self.translation.calls[op.origin]
                kept[call.node].append(op)
                if self._copy_call(call, kept[call.node]):
                    continue
            self.nodes[op.output] = EMITTERS[op.kind](self, op)

    def write(self) -> fx.GraphModule:
        source, before, after = self.translation.source, self.translation.network, self.network
        current = dict(
            zip(before.inputs + before.outputs, after.inputs + after.outputs, strict=True)
        )
        for node, value in self.translation.values.items():
            if node.op != "call_function":
                self.nodes[current[value]] = self._copy_data(node)
        self.write_ops()
        for update in self.translation.state_updates:
            self._copy(update, current, restride=False)
        self._copy(source.graph.output_node(), current, restride=True)
        self.graph.set_codegen(copy.deepcopy(source.graph._codegen))
        self.graph.eliminate_dead_code()
        return fx.GraphModule(self.attributes, self.graph)


def write_anew(translation: Translation, network: OpGraph) -> fx.GraphModule:
    """A module with the network's own inputs, in order, that returns its outputs as a tuple."""
    network = spell(network)
    writer = _Writer(translation, network)
    for op in network.ops:
        if op.kind not in EMITTERS:
            raise InputError(
                f"'{short_name(op.layer)}' cannot go into a stream, "
                f"since wavefold cannot write {op.kind}; "
                "compute it outside the module, and pass its result in"
            )
        op.origin = -1
    for index, value in enumerate(network.inputs):
        writer.nodes[value] = writer.graph.placeholder(f"input_{index}")
    writer.write_ops()
    writer.graph.output(tuple(writer.nodes[value] for value in network.outputs))
    return fx.GraphModule(writer.attributes, writer.graph)


def write(
    translation: Translation, result: OpGraph, inputs: Inputs, *, to_quantize: bool = False
) -> ExportedProgram:
    """Export `result`, which is the translation's network or the core's rewrite of it."""
    network = with_plain_concats(spell(result)) if to_quantize else spell(result)
    with quietly():
        return torch.export.export(_Writer(translation, network).write(), *cloned(inputs))


def as_module(program: ExportedProgram) -> fx.GraphModule:
    """Return the program as a module that refuses other shapes, and accepts a call of eval()."""
    with quietly():
        module = program.module()
    for refusal in ("train", "eval"):
        vars(module).pop(refusal, None)
    return module.eval()
