"""A module with positional tensors, called as a session with named arrays."""

from collections.abc import Mapping, Sequence
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn


def call_by_name(
    module: nn.Module,
    inputs: Sequence[str],
    outputs: Sequence[str],
    feeds: Mapping[str, NDArray[Any]],
) -> dict[str, NDArray[Any]]:
    with torch.no_grad():
        results = module(*(torch.tensor(feeds[name]) for name in inputs))
    return {name: y.numpy() for name, y in zip(outputs, results, strict=True)}
