"""Runs a module in eager PyTorch: as it is, lifted to float32, or with its roundings changed."""

from __future__ import annotations

from contextlib import nullcontext
from typing import Any

import torch
from numpy.typing import NDArray
from torch import fx, nn
from torch.utils import _pytree as pytree
from torch.utils._python_dispatch import TorchDispatchMode

from wavefold.formats.source import JITTER, Outputs
from wavefold.formats.torch.program import Inputs, cloned, first_line, private_copy, quietly
from wavefold.support.errors import RunError

aten = torch.ops.aten

# An instance norm arrives as a batch norm.
_NORMS = {"native_batch_norm", "native_group_norm", "native_layer_norm"}
_MOVING_OPS = {
    *("_unsafe_view", "cat", "clone", "concatenate", "contiguous", "expand", "flatten", "pad"),
    *(
        "permute",
        "reshape",
        "select",
        "slice",
        "squeeze",
        "transpose",
        "unsqueeze",
        "view",
        "where",
    ),
}


class _Altered(TorchDispatchMode):
    supports_higher_order_operators = True

    def __init__(self, *, lifted: bool, rounded: bool, jitter: int) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self.lifted, self.rounded = lifted, rounded
        self.random = torch.Generator().manual_seed(jitter) if jitter else None

    def _jittered(self, value: torch.Tensor) -> torch.Tensor:
        factors = torch.empty(value.shape).uniform_(-JITTER, JITTER, generator=self.random)
        return value * (1 + factors)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if self.lifted and func is aten._assert_tensor_metadata.default:
            return None
        if self.lifted:
            args, kwargs = pytree.tree_map(_lift, (args, kwargs))
        kind = getattr(func, "_opname", "")
        if self.random and (kind == "convolution" or kind in _NORMS):
            args = (self._jittered(args[0]), *args[1:])
        result = func(*args, **(kwargs or {}))
        if self.random and kind in ("mean", "sum") and result.dtype == torch.float32:
            result = self._jittered(result)
        is_new = not func.is_view and not func._schema.is_mutable if self.rounded else False
        return pytree.tree_map(_rounded, result) if is_new else result


def is_half(value: object) -> bool:
    return isinstance(value, torch.Tensor) and value.dtype == torch.float16


def _lift(value: Any) -> Any:
    return torch.float32 if value is torch.float16 else value.float() if is_half(value) else value


def _rounded(value: Any) -> Any:
    is_single = isinstance(value, torch.Tensor) and value.dtype == torch.float32
    return value.half().float() if is_single else value


def as_array(value: Any) -> NDArray[Any]:
    tensor = torch.as_tensor(value).detach()
    tensor = torch.view_as_real(tensor) if tensor.is_complex() else tensor
    return (tensor.double() if tensor.is_floating_point() else tensor).numpy()


def run(
    module: nn.Module,
    inputs: Inputs,
    *,
    lifted: bool = False,
    rounded: bool = False,
    jitter: int = 0,
) -> Outputs:
    """Run a model from a fixed seed, leaving its state and the inputs as they were.

    `lifted` runs float16 as float32, and `rounded` rounds each float32 result to float16.
    """
    altered = _Altered(lifted=lifted, rounded=rounded, jitter=jitter)
    with quietly(), torch.no_grad(), torch.random.fork_rng(devices=[]):
        module = private_copy(module, share_parameters=not lifted)
        if lifted:
            module.float()
        args, kwargs = cloned(pytree.tree_map(_lift, inputs) if lifted else inputs)
        torch.default_generator.manual_seed(0)
        try:
            with altered if lifted or rounded or jitter else nullcontext():
                returned = module(*args, **kwargs)
        except (RuntimeError, IndexError, AssertionError) as error:
            raise RunError(first_line(error)) from error
    return {
        f"output{pytree.keystr(path)}": as_array(value)
        for path, value in pytree.tree_leaves_with_path(returned)
        if isinstance(value, torch.Tensor | int | float)
    }


def without_final_tanh(module: fx.GraphModule) -> fx.GraphModule | None:
    """A copy whose outputs skip any final Tanh. None if no output ends in a Tanh.

    A Tanh that other arithmetic reads, as in a gate or a Mish, still feeds that arithmetic.
    """
    with quietly():
        copy = private_copy(module, share_parameters=True)
    assert isinstance(copy, fx.GraphModule)
    twins: dict[fx.Node, fx.Node] = {}
    for node in list(copy.graph.nodes):
        kind = getattr(node.target, "_opname", "")
        if kind == "tanh":
            twins[node] = node.all_input_nodes[0]
        elif kind in _MOVING_OPS and not twins.keys().isdisjoint(node.all_input_nodes):
            with copy.graph.inserting_after(node):
                twins[node] = copy.graph.node_copy(node, lambda x: twins.get(x, x))
    output = copy.graph.output_node()
    if twins.keys().isdisjoint(output.all_input_nodes):
        return None
    output.args = fx.map_arg(output.args, lambda x: twins.get(x, x))
    copy.graph.eliminate_dead_code()
    copy.recompile()
    return copy


def with_noise(inputs: Inputs) -> Inputs:
    """Replace the float inputs by seeded noise. Integers and masks keep the example's values."""
    generator = torch.Generator().manual_seed(0)

    def noise(x: torch.Tensor) -> torch.Tensor:
        return torch.randn(x.shape, generator=generator).to(x.dtype) if x.is_floating_point() else x

    noisy: Inputs = pytree.tree_map_only(torch.Tensor, noise, inputs)
    return noisy
