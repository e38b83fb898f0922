"""Captures a private, functional graph of the user's model."""

from __future__ import annotations

import copy
import warnings
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

import torch
from torch import fx, nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from wavefold.support.errors import InputError

Inputs = tuple[tuple[Any, ...], dict[str, Any]]


@dataclass(frozen=True)
class Program:
    """A model that shares nothing with the caller's."""

    eager: nn.Module  # as the user wrote it
    graph: fx.GraphModule  # ATen ops; only the final copy_ calls that update state are in place
    inputs: Inputs


def private_copy(module: nn.Module, *, share_parameters: bool = False) -> nn.Module:
    """Copy a module deeply."""
    copies: dict[int, Any] = {id(p): p for p in module.parameters()} if share_parameters else {}
    for part in module.modules():  # deepcopy refuses the weight that the old weight_norm computes
        for value in vars(part).values():
            if isinstance(value, torch.Tensor) and not value.is_leaf:
                copies[id(value)] = value.detach().clone()
    return copy.deepcopy(module, copies)


def bound_arguments(node: fx.Node) -> dict[str, Any]:
    """Return every argument of an ATen call by name, in its schema's order."""
    assert isinstance(node.target, torch._ops.OpOverload)
    return {
        declared.name: node.args[index]
        if index < len(node.args)
        else node.kwargs.get(declared.name, declared.default_value)
        for index, declared in enumerate(node.target._schema.arguments)
    }


def first_line(error: BaseException) -> str:
    return next(iter(str(error).strip().splitlines()), type(error).__name__)


@contextmanager
def quietly() -> Iterator[None]:
    """Hide the warnings of our own exports and copies, on which the user cannot act."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        yield


def _aten_calls(program: ExportedProgram) -> Iterator[tuple[fx.Node, torch._ops.OpOverload]]:
    for part in program.graph_module.modules():
        for node in part.graph.nodes if isinstance(part, fx.GraphModule) else ():
            if isinstance(node.target, torch._ops.OpOverload):
                yield node, node.target


def _require_inference(program: ExportedProgram) -> None:
    for node, _ in _aten_calls(program):
        arguments = bound_arguments(node)
        if (arguments.get("train") or arguments.get("training")) and arguments.get("p") != 0:
            raise InputError(
                f"the model was captured in training mode ('{node.name}' shows it); "
                "call model.eval() before you export or trace it"
            )


def _require_float(program: ExportedProgram) -> None:
    if any(op.namespace == "quantized_decomposed" for _, op in _aten_calls(program)):
        raise InputError(
            "the model is already quantized; optimize the float model with precision='w8a16' or "
            "'w8a8', then call prepare_pt2e on the result"
        )


def _declared_inputs(program: ExportedProgram) -> dict[str, Any]:
    """Return a fake tensor, or the fixed value, of each of the user's inputs."""
    placeholders = program.graph.find_nodes(op="placeholder")
    specs = zip(placeholders, program.graph_signature.input_specs, strict=True)
    return {
        node.name: node.meta.get("val") for node, spec in specs if spec.kind.name == "USER_INPUT"
    }


def dynamic_axes(program: ExportedProgram) -> Iterator[tuple[str, int]]:
    for name, declared in _declared_inputs(program).items():
        sizes = declared.shape if isinstance(declared, torch.Tensor) else [declared]
        yield from ((name, axis) for axis, x in enumerate(sizes) if isinstance(x, torch.SymInt))


def _require_fixed_shapes(program: ExportedProgram) -> None:
    for name, axis in dynamic_axes(program):
        raise InputError(
            f"dimension {axis} of input '{name}' is dynamic, and the HTP needs fixed "
            "shapes; export the model without dynamic_shapes"
        )


def require_matching(program: ExportedProgram, inputs: Inputs) -> None:
    declared, given = _declared_inputs(program), pytree.tree_leaves(inputs)
    if len(declared) != len(given):
        raise InputError(
            f"the program takes {len(declared)} inputs ({', '.join(declared)}), not {len(given)}; "
            "pass those that it was exported with"
        )
    for (name, expected), actual in zip(declared.items(), given, strict=True):
        if _described(expected) != _described(actual):
            raise InputError(
                f"input '{name}' is {_described(actual)}, but the program was exported for "
                f"{_described(expected)}; pass that, or export it again"
            )


def _described(value: object) -> str:
    return f"{value.dtype} {list(value.shape)}" if isinstance(value, torch.Tensor) else repr(value)


def _stored_inputs(program: ExportedProgram) -> Inputs:
    inputs: Inputs | None = program.example_inputs
    if inputs is not None:
        return inputs
    leaves = [
        torch.ones(value.shape, dtype=value.dtype) if isinstance(value, torch.Tensor) else value
        for value in _declared_inputs(program).values()
    ]
    args, kwargs = pytree.tree_unflatten(leaves, program.call_spec.in_spec)
    return args, kwargs


def cloned(inputs: Inputs) -> Inputs:
    """Copy the inputs, which a model may change in place."""
    copies: Inputs = pytree.tree_map_only(torch.Tensor, lambda x: x.detach().clone(), inputs)
    return copies


def _require_cpu(module: nn.Module, inputs: Inputs) -> None:
    for value in (*module.parameters(), *module.buffers(), *pytree.tree_leaves(inputs)):
        if isinstance(value, torch.Tensor) and value.device.type != "cpu":
            raise InputError(f"a weight or input is on '{value.device}'; move them all to the CPU")


def _capture_module(module: nn.Module, inputs: Inputs) -> Program:
    is_captured = isinstance(module, fx.GraphModule)  # a captured module's `training` means nothing
    if module.training and not is_captured:
        raise InputError("the model is in training mode; call model.eval() first")
    _require_cpu(module, inputs)
    try:
        eager = private_copy(module)
    except (TypeError, RuntimeError, copy.Error) as error:
        raise InputError(
            f"the model cannot be copied ({first_line(error)}); "
            "pass torch.export.export(model, example_inputs) instead"
        ) from error
    try:
        exported = torch.export.export(private_copy(eager, share_parameters=True), *cloned(inputs))
    except Exception as error:
        raise InputError(
            f"torch.export cannot capture the model ({first_line(error)}); "
            "make torch.export.export(model, example_inputs) work first"
        ) from error
    if is_captured:
        _require_inference(exported)
    return Program(eager, functional(exported), inputs)


def functional(program: ExportedProgram) -> fx.GraphModule:
    _require_float(program)
    graph: fx.GraphModule = program.run_decompositions({}).module(check_guards=False)
    return graph


def capture(
    model: nn.Module | ExportedProgram,
    args: Sequence[Any] | torch.Tensor | None = None,
    kwargs: Mapping[str, Any] | None = None,
) -> Program:
    """Capture a model for inference at fixed shapes. Raises InputError."""
    if not isinstance(model, nn.Module | ExportedProgram) or isinstance(
        model, torch.jit.ScriptModule
    ):
        raise InputError(
            f"the model is a {type(model).__name__}; "
            "pass an nn.Module, a GraphModule or an ExportedProgram"
        )
    if isinstance(args, Mapping):
        raise InputError("example_inputs is a dict; pass a tuple, and keywords as example_kwargs")
    given = args is not None or kwargs is not None
    positional = (args,) if isinstance(args, torch.Tensor) else tuple(args or ())
    inputs = cloned((positional, dict(kwargs or {})))
    with quietly():
        if isinstance(model, nn.Module):
            if not given:
                raise InputError("a module needs example_inputs; pass a tuple of its arguments")
            return _capture_module(model, inputs)
        _require_fixed_shapes(model)
        _require_inference(model)
        if not given:
            inputs = cloned(_stored_inputs(model))
        require_matching(model, inputs)
        _require_cpu(eager := model.module(), inputs)
        graph = private_copy(functional(model))
        assert isinstance(graph, fx.GraphModule)
        return Program(private_copy(eager), graph, inputs)
