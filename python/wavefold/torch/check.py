"""Checks a result against the user's model in eager PyTorch."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import nullcontext
from dataclasses import replace
from typing import Any

import torch
from numpy.typing import NDArray
from torch import fx, nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from wavefold.check.compare import compare_exact, compare_snr
from wavefold.check.verdicts import OutputCheck, Verification
from wavefold.torch.program import Inputs, Program, cloned, private_copy, quietly

aten = torch.ops.aten

Outputs = dict[str, NDArray[Any]]

_RESHAPES = {"view", "reshape", "squeeze", "unsqueeze", "transpose", "permute", "slice", "clone"}


class _Altered(TorchDispatchMode):
    """Runs a model in float32 where it says float16, or without Tanh, which hides errors."""

    supports_higher_order_operators = True

    def __init__(self, *, lifted: bool, without_tanh: bool) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.lifted, self.without_tanh = lifted, without_tanh

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.without_tanh and func in (aten.tanh.default, aten.tanh_.default):
            return args[0].clone() if func is aten.tanh.default else args[0]
        if self.lifted and func is aten._assert_tensor_metadata.default:
            return None
        if self.lifted:
            args, kwargs = pytree.tree_map(_lift, (args, kwargs))
        return func(*args, **(kwargs or {}))


def _is_half(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype == torch.float16


def _lift(value: Any) -> Any:
    return torch.float32 if value is torch.float16 else value.float() if _is_half(value) else value


def as_array(value: Any) -> NDArray[Any]:
    tensor = torch.as_tensor(value).detach()
    return (torch.view_as_real(tensor) if tensor.is_complex() else tensor).double().numpy()


def run(
    module: nn.Module, inputs: Inputs, *, lifted: bool = False, without_tanh: bool = False
) -> Outputs:
    """Run a model from a fixed seed, leaving its state and the inputs as they were."""
    altered = _Altered(lifted=lifted, without_tanh=without_tanh)
    with quietly(), torch.no_grad(), torch.random.fork_rng(devices=[]):
        module = private_copy(module, share_parameters=not lifted)
        if lifted:
            module.float()
        args, kwargs = cloned(pytree.tree_map(_lift, inputs) if lifted else inputs)
        torch.default_generator.manual_seed(0)
        with altered if lifted or without_tanh else nullcontext():
            returned = module(*args, **kwargs)
    return {
        f"output{pytree.keystr(path)}": as_array(value)
        for path, value in pytree.tree_leaves_with_path(returned)
        if isinstance(value, torch.Tensor | int | float)
    }


def with_noise(inputs: Inputs) -> Inputs:
    """Replace the float inputs by seeded noise. Integers and masks keep the example's values."""
    generator = torch.Generator().manual_seed(0)

    def noise(x: torch.Tensor) -> torch.Tensor:
        return torch.randn(x.shape, generator=generator).to(x.dtype) if x.is_floating_point() else x

    noisy: Inputs = pytree.tree_map_only(torch.Tensor, noise, inputs)
    return noisy


def _ends_in_tanh(graph: fx.Graph) -> bool:
    def is_tanh(node: fx.Node) -> bool:
        kind = getattr(node.target, "_opname", "")
        return is_tanh(node.all_input_nodes[0]) if kind in _RESHAPES else kind == "tanh"

    return any(map(is_tanh, graph.output_node().all_input_nodes))


def _compare(original: Program, result: nn.Module, inputs: Inputs) -> Iterator[OutputCheck]:
    graph = original.graph.graph
    rounds = any(_is_half(node.meta.get("val")) for node in graph.nodes)
    for ahead in (False, True) if _ends_in_tanh(graph) else (False,):
        before, after = (run(m, inputs, without_tanh=ahead) for m in (original.eager, result))
        exact = run(original.eager, inputs, lifted=True, without_tanh=ahead) if rounds else None
        if [y.shape for y in before.values()] != [y.shape for y in after.values()]:
            yield OutputCheck(
                "output", "float32", "failed", "the outputs differ in number or shape"
            )
            return
        for (name, expected), actual in zip(before.items(), after.values(), strict=True):
            if exact is None:
                check = compare_exact(name, expected, actual)
            else:
                check = compare_snr(name, "real type", exact[name], expected, actual)
            yield replace(check, ahead_of_tanh=ahead)


def check(original: Program, result: nn.Module) -> Verification:
    """Compare on the example inputs and, because those are often all zeros, on noise."""
    checks = list(_compare(original, result, original.inputs))
    noise = with_noise(original.inputs)
    try:
        run(original.eager, noise)
    except (RuntimeError, IndexError, AssertionError):
        return Verification.of(checks, ["The model refuses noise, so only the examples were run."])
    checks += _compare(original, result, noise)
    decided = {check.output for check in checks if check.verdict != "inconclusive"}
    return Verification.of(
        [c for c in checks if c.verdict != "inconclusive" or c.output not in decided]
    )
