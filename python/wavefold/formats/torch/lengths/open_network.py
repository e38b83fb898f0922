"""Translates a symbolic graph at the example's length, then restores what depends on the length."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import sympy
import torch
from torch import fx
from torch.utils import _pytree as pytree

from wavefold.formats.torch.aten import UnknownFormError
from wavefold.formats.torch.aten.movement import in_onnx_order
from wavefold.formats.torch.aten.table import require
from wavefold.formats.torch.ir.network import Op, constant
from wavefold.formats.torch.lengths.arithmetic import LENGTH, LengthOps
from wavefold.formats.torch.lengths.symbolic import refusal
from wavefold.formats.torch.program import bound_arguments
from wavefold.formats.torch.reader import TranslatedCall, translate
from wavefold.support.errors import InputError

_SYMBOLIC = torch.SymInt, torch.SymFloat, torch.SymBool
_TO_THE_END = torch.iinfo(torch.int64).max
# If their inputs are constant along time, these ops' results are too.
_REPEATING = {"ones", "zeros", "full", "expand", "unsqueeze", "_to_copy"}

Arguments = dict[str, Any]


def _varies(item: object) -> bool:
    leaves = pytree.tree_leaves(item)
    return any(isinstance(x, sympy.Basic) and LENGTH in x.free_symbols for x in leaves)


def _name_of(node: fx.Node) -> str:
    return getattr(node.target, "_opname", "")


class OpenNetwork:
    """Translates `graph`, modifying it in place. `by_clock` rewrites a size in terms of LENGTH."""

    def __init__(
        self, graph: fx.GraphModule, by_clock: Callable[[Any], sympy.Basic], read: int
    ) -> None:
        self._by_clock, self._read = by_clock, read
        self.shapes: dict[fx.Node, list[sympy.Basic]] = {}
        self._arguments: dict[fx.Node, Arguments] = {}
        self._from_length: set[fx.Node] = set()  # calls that were given a number that varies
        self._fix(graph)
        self.translation = translate(graph)

    def _as_read(self, number: Any) -> Any:
        if not isinstance(number, _SYMBOLIC):
            return number
        value = self._by_clock(number).xreplace({LENGTH: sympy.Integer(self._read)})
        return number if getattr(value, "free_symbols", ()) else number.node.pytype(value)

    def _fix(self, module: fx.GraphModule) -> None:
        """Specialize the graph to the example's length, and save the symbolic sizes for later."""
        graph = module.graph
        numbers = {
            node: node.meta["val"]
            for node in graph.nodes
            if isinstance(node.meta.get("val"), _SYMBOLIC)
            and not isinstance(self._as_read(node.meta["val"]), _SYMBOLIC)
        }
        for node in graph.nodes:
            example = node.meta.get("val")
            if isinstance(example, torch.Tensor):
                self.shapes[node] = [self._by_clock(size) for size in example.shape]
            if isinstance(node.target, torch._ops.OpOverload):
                self._arguments[node] = fx.map_arg(
                    bound_arguments(node),
                    lambda x: self._by_clock(numbers[x]) if x in numbers else x,
                )
            if any(
                _varies(self._by_clock(numbers[x])) for x in node.all_input_nodes if x in numbers
            ):
                self._from_length.add(node)
            node.args, node.kwargs = fx.map_arg(
                (node.args, node.kwargs), lambda x: self._as_read(numbers[x]) if x in numbers else x
            )
            node.meta["val"] = pytree.tree_map_only(torch.Tensor, self._fixed_example, example)
        if graph.output_node() in self._from_length:
            raise InputError(
                "the model returns a number that depends on its input's length; return only tensors"
            )
        for node in [*numbers, *(x for x in graph.nodes if _name_of(x) == "_assert_scalar")]:
            if node.op != "placeholder":
                graph.erase_node(node)
        module.recompile()

    def _fixed_example(self, x: torch.Tensor) -> torch.Tensor:
        shape = [self._as_read(size) for size in x.shape]
        is_known = all(isinstance(size, int) for size in shape)
        return torch.empty(shape, dtype=x.dtype, device="meta") if is_known else x

    def restore(self, lengths: LengthOps) -> None:
        """Give each op the operands that it has at any length. Raises InputError."""
        for node in self.translation.constants:
            if (
                self._from_length.intersection(node.all_input_nodes)
                & self.translation.constants.keys()
            ):
                self._from_length.add(node)
        for call in {id(call): call for call in self.translation.calls}.values():
            try:
                self._restore_constants(call, lengths)
                self._restore_operands(call, lengths)
            except UnknownFormError:
                reason = "it reads a value that depends on the signal's whole length"
                raise refusal(call.ops[0].layer, f"{reason}; do that outside the model") from None

    def _is_folded_from_length(self, node: fx.Node) -> bool:
        return node in self._from_length and node in self.translation.constants

    def _repeats(self, node: fx.Node) -> bool:
        return (
            _name_of(node) in _REPEATING
            and not any(_varies(x) for name, x in self._arguments[node].items() if name != "size")
            and all(map(self._repeats, filter(self._is_folded_from_length, node.all_input_nodes)))
        )

    def _restore_constants(self, call: TranslatedCall, lengths: LengthOps) -> None:
        """A constant as long as the signal, such as a mask of ones, becomes an Expand."""
        for node in filter(self._is_folded_from_length, call.node.all_input_nodes):
            require(self._repeats(node))
            shape = self.shapes[node]
            first = tuple(slice(1 if _varies(size) else None) for size in shape)
            for op in call.ops:
                for index, x in enumerate(op.inputs):
                    if x is not None and x.is_constant and x.name == node.name:
                        require(x.shape == node.meta["val"].shape)
                        operands = constant(x.name, x.array()[first]), lengths.vector(shape)
                        op.inputs[index] = lengths.add("Expand", operands, x.array())

    def _restore_operands(self, call: TranslatedCall, lengths: LengthOps) -> None:
        node, last = call.node, call.ops[-1]
        given = dict(self._arguments.get(node, {}))
        if _name_of(node) == "slice":
            start, end = given.pop("start"), given.pop("end")
            bounds = start or 0, _TO_THE_END if end is None else end
            last.inputs[1:3] = [lengths.vector([bound]) for bound in bounds]
        elif last.kind == "Pad":
            amounts = given.pop("pad" if "pad" in given else "padding")
            last.inputs[1] = lengths.vector(in_onnx_order(amounts, last.output.rank))
        elif last.kind == "Resize" and _name_of(node) != "repeat_interleave":
            if size := given.pop("output_size"):
                last.inputs[2:] = [None, lengths.vector([*last.output.shape[:2], *size])]
        elif last.kind.endswith("Pool") and given["ceil_mode"]:
            last.attributes["ceil_mode"] = 1
        elif last.kind in ("Expand", "Identity", "Reshape"):
            for name in ("size", "sizes", "shape"):
                given.pop(name, None)
            if last.kind == "Expand":
                last.inputs[1] = lengths.vector(self.shapes[node])
        require(node not in self._from_length or (node in self._arguments and not _varies(given)))
        for op in call.ops:
            if op.kind == "Reshape":
                self._open_reshape(op, node if op is last else node.all_input_nodes[0], lengths)

    def _open_reshape(self, op: Op, like: fx.Node, lengths: LengthOps) -> None:
        """Make a Reshape target the symbolic shape of `like`, with leading 1s to match its rank."""
        sizes = [1] * (op.output.rank - len(self.shapes[like])) + self.shapes[like]
        if sum(map(_varies, sizes)) == 1:
            sizes = [-1 if _varies(size) else size for size in sizes]
        op.inputs[1] = lengths.vector(sizes)
