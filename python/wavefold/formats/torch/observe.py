"""Runs a captured graph to see how large each tensor's values are."""

from typing import Any

import torch
from torch import fx
from torch.utils import _pytree as pytree

from wavefold.formats.torch.ir.network import Value
from wavefold.formats.torch.program import Inputs, cloned, private_copy, quietly
from wavefold.formats.torch.reader import Translation


def magnitudes(translation: Translation, inputs: Inputs) -> dict[Value, tuple[float, float]]:
    """The smallest and largest magnitude of each float input and each call's float result."""
    found: dict[Value, tuple[float, float]] = {}
    values = {node.name: value for node, value in translation.values.items()}

    class Observer(fx.Interpreter):
        def run_node(self, n: fx.Node) -> Any:
            y = super().run_node(n)
            if n.name in values and torch.is_tensor(y) and y.is_floating_point() and y.numel():
                least, peak = torch.aminmax(y.abs())
                found[values[n.name]] = float(least), float(peak)
            return y

    with quietly(), torch.no_grad(), torch.random.fork_rng(devices=[]):
        # A call may update the module's state.
        module = private_copy(translation.source, share_parameters=True)
        Observer(module, graph=translation.source.graph).run(
            *pytree.tree_leaves(cloned(inputs)), enable_io_processing=False
        )
    return found
