"""Exports a module with symbolic time axes, and records the conditions tested on their lengths."""

from __future__ import annotations

import copy
import inspect
import logging
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from types import FrameType
from typing import Any
from unittest import mock

import sympy
import torch
from torch import fx, nn
from torch.export import ExportedProgram
from torch.fx.experimental.symbolic_shapes import ShapeEnv
from torch.overrides import TorchFunctionMode
from torch.utils import _pytree as pytree
from torch.utils._sympy.numbers import int_oo
from torch.utils._sympy.value_ranges import ValueRanges

from wavefold.formats.torch.program import (
    Program,
    capture,
    cloned,
    dynamic_axes,
    first_line,
    functional,
    private_copy,
    quietly,
)
from wavefold.support.errors import InputError
from wavefold.support.text import short_name

_TORCH = Path(torch.__file__).parent


@dataclass(frozen=True)
class Guard:
    """A condition on the lengths. Where it is false, the export might give another graph."""

    holds: sympy.Basic
    layer: str
    is_of_an_op: bool  # whether an op's shape inference tested it, and not the model's code
    pins: bool  # whether the test specialized a symbolic size to a constant


@dataclass(frozen=True)
class Symbolic:
    graph: fx.GraphModule
    guards: list[Guard]
    lengths: dict[int, sympy.Expr]  # of each signal, by its place among the inputs


def refusal(layer: str, reason: str) -> InputError:
    return InputError(f"'{short_name(layer)}' cannot stream: {reason}")


def _callers() -> Iterator[FrameType]:
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_filename != __file__:
            yield frame


def _is_asked_by_an_op() -> bool:
    """Whether the guard being evaluated comes from a PyTorch op, and not from the model's code.

    The model's code evaluates guards through a method of SymBool or SymInt, or through Dynamo.
    """
    through_a_method = False
    for frame in _callers():
        file = Path(frame.f_code.co_filename)
        if file == _TORCH / "__init__.py":
            through_a_method = True
        elif not file.is_relative_to(_TORCH):
            return not through_a_method
        elif not file.is_relative_to(_TORCH / "fx" / "experimental"):
            return not file.is_relative_to(_TORCH / "_dynamo" / "variables")
    return True


@contextmanager
def _recording(module: nn.Module, guards: dict[tuple[sympy.Basic, bool], Guard]) -> Iterator[None]:
    """Record in `guards` every condition that the export evaluates.

    PyTorch's own list of guards omits its assumptions, such as that no length is 1.
    """
    paths = {id(part): path or type(part).__name__ for path, part in module.named_modules()}
    evaluate = ShapeEnv.evaluate_expr

    def recorded(env: ShapeEnv, asked: sympy.Basic, *args: Any, **kwargs: Any) -> sympy.Basic:
        was_open = env.replace(asked).free_symbols
        answer = evaluate(env, asked, *args, **kwargs)
        if was_open:
            if isinstance(asked, sympy.Expr):
                holds = sympy.Eq(asked, answer)
            else:
                holds = asked if answer else sympy.Not(asked)
            key = holds, _is_asked_by_an_op()
            if key not in guards:
                owners = (paths.get(id(frame.f_locals.get("self"))) for frame in _callers())
                layer = next(filter(None, owners), paths[id(module)])
                pins = isinstance(asked, sympy.Expr) or any(
                    env.replace(x).is_number for x in was_open
                )
                guards[key] = Guard(holds, layer, key[1], pins)
        return answer

    with mock.patch.object(ShapeEnv, "evaluate_expr", recorded):
        yield


class _PoolsOfAnyLength(TorchFunctionMode):
    """Replaces max_pool1d, which specializes its input's length, by max_pool2d, which does not."""

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        is_pool = func in (torch.max_pool1d, nn.functional.max_pool1d)
        return (_max_pool if is_pool else func)(*args, **(kwargs or {}))


def _max_pool(
    input: torch.Tensor,
    kernel_size: Any,
    stride: Any = None,
    padding: Any = 0,
    dilation: Any = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
) -> torch.Tensor:
    window = (1, kernel_size), (1, stride or kernel_size), (0, padding), (1, dilation)
    sizes = (pytree.tree_leaves(pair) for pair in window)
    return torch.max_pool2d(input.unsqueeze(-2), *sizes, ceil_mode).squeeze(-2)  # type: ignore[arg-type, call-arg]


@contextmanager
def _without_logs() -> Iterator[None]:
    before = logging.root.manager.disable
    logging.disable(logging.ERROR)
    try:
        yield
    finally:
        logging.disable(before)


def _export(program: Program, axes: Mapping[int, int], *, strict: bool) -> Symbolic:
    module, inputs = private_copy(program.eager, share_parameters=True), cloned(program.inputs)
    leaves, shapes = pytree.tree_leaves(inputs), torch.export.ShapesCollection()  # type: ignore[no-untyped-call]
    for place, axis in axes.items():
        shapes[leaves[place]] = {axis: torch.export.Dim.AUTO}
    guards: dict[tuple[sympy.Basic, bool], Guard] = {}
    with _recording(module, guards), _PoolsOfAnyLength():
        exported = torch.export.export(module, *inputs, dynamic_shapes=shapes, strict=strict)
    graph = functional(exported)
    examples = [node.meta.get("val") for node in graph.graph.find_nodes(op="placeholder")]
    sizes = {place: examples[place].shape[axis] for place, axis in axes.items()}
    lengths = {place: sympy.sympify(size) for place, size in sizes.items()}
    env = next((x.node.shape_env for x in sizes.values() if isinstance(x, torch.SymInt)), None)
    found = [
        replace(each, holds=env.replace(each.holds)) if env else each for each in guards.values()
    ]
    return Symbolic(graph, found, lengths)


def export_symbolic(program: Program, axes: Mapping[int, int]) -> Symbolic | None:
    """Export with symbolic time axes. `axes` maps each signal's input index to its time axis.

    Returns None if the export fixed the length only because an op fails at any other length.
    """
    found, cause = None, ""
    # Only the strict export follows a length through int() and len(), but it supports less Python.
    for strict in (False, True):
        try:
            with quietly(), _without_logs():
                exported = _export(program, axes, strict=strict)
        except Exception as error:
            cause = cause or first_line(error)
            continue
        if not any(guard.pins for guard in exported.guards):
            found = exported
            break
        found = found or exported
    if found is None:
        reason = f"torch.export fails with its time axis dynamic ({cause}); make that work first"
        raise refusal(type(program.eager).__name__, reason)
    if all(length.free_symbols for length in found.lengths.values()):
        return found
    for guard in found.guards:
        if guard.pins:
            reason = (
                "torch.export fixes it to the example's length; "
                "use sizes as x.shape gives them, without converting them to plain numbers"
            )
            raise refusal(guard.layer, reason)
    return None


def fixes_its_shapes(module: nn.Module) -> bool:
    """Whether the module was exported at fixed shapes, and so says nothing of other lengths."""
    if not isinstance(module, fx.GraphModule):
        return False
    examples = (node.meta.get("val") for node in module.graph.find_nodes(op="placeholder"))
    shapes = [x.shape for x in examples if isinstance(x, torch.Tensor)]
    return bool(shapes) and all(isinstance(size, int) for shape in shapes for size in shape)


def capture_any_length(
    model: nn.Module | ExportedProgram,
    args: Sequence[Any] | torch.Tensor | None,
    kwargs: Mapping[str, Any] | None,
) -> Program:
    """Like `capture`, but reads a program with dynamic axes as a module that asserts its guards."""
    if not isinstance(model, ExportedProgram) or not any(dynamic_axes(model)):
        return capture(model, args, kwargs)
    if args is None and kwargs is None:
        if model.example_inputs is None:
            raise InputError("the program holds no example inputs; export it again, and keep them")
        args, kwargs = model.example_inputs
    program = copy.copy(model)
    # Drop the upper bounds, since a stream has no longest signal. A bound that the export itself
    # found remains among the guards.
    program._range_constraints = {
        symbol: ValueRanges(own.lower, int_oo) if own.is_int else own
        for symbol, own in model.range_constraints.items()
    }
    if model.example_inputs is None:  # without example inputs, the module has no guards
        positional = (args,) if isinstance(args, torch.Tensor) else tuple(args or ())
        program.example_inputs = positional, dict(kwargs or {})
    with quietly():
        return capture(program.module(), args, kwargs)
