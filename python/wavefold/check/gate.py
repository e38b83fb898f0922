"""The check that `optimize` puts between a rewrite and the disk."""

import math

import psutil

from wavefold import _core
from wavefold.check.checker import Checker
from wavefold.check.inputs import Feeds
from wavefold.check.verdicts import Verification
from wavefold.errors import InputError, MismatchError
from wavefold.onnx_io import Model
from wavefold.summary import MovedAxes, record_of

_MEMORY_BYTES = psutil.virtual_memory().total
_BYTES_PER_ELEMENT = 16  # an op's input, output and workspace, and a residual, in float32


def require_memory_to_check(graph: _core.Graph) -> None:
    """Refuse at once what the system would kill after the search."""
    for tensor in graph.tensors():
        needed = _BYTES_PER_ELEMENT * math.prod(tensor.shape or ())
        if needed > _MEMORY_BYTES and not tensor.is_constant:
            raise InputError(
                f"the tensor '{tensor.name}' of shape {tensor.shape} is too large to check in this "
                f"machine's {_MEMORY_BYTES / 2**30:.0f} GB of memory; use a shorter --shape"
            )


def _region_outputs(original: _core.Graph, result: _core.Result) -> set[str]:
    """The user's tensors that a new node writes."""
    names = [tensor.name for tensor in original.tensors()]
    graphs = [result.graph, *(candidate.graph for candidate in result.candidates)]
    new_nodes = (node for graph in graphs for node in graph.nodes() if node.origin < 0)
    return {names[i] for node in new_nodes for i in node.outputs if 0 <= i < len(names)}


class Gate:
    """Checks the models made from `result`, the core's answer for `original` as `graph`."""

    def __init__(
        self, original: Model, graph: _core.Graph, result: _core.Result, sample: Feeds
    ) -> None:
        self._region_outputs = _region_outputs(graph, result)
        self._moved = [record_of(MovedAxes, moved) for moved in result.moved_axes]
        self._checker = Checker(original, sample or None, self._region_outputs)

    def admit(self, model: Model) -> Verification:
        """Give a check that passed or was inconclusive, or raise MismatchError."""
        check = self._checker.check(model, self._moved)
        if check.verdict != "failed":
            return check
        failed = [each for each in check.checks if each.verdict == "failed"]
        remedy = "This is a bug in wavefold; please report it"
        if all(c.error is not None and c.output not in self._region_outputs for c in failed):
            remedy = (
                "Each rewritten region matches, and later ops magnify the rounding; give real "
                "inputs with --sample, or end the model earlier with --outputs"
            )
        evidence = check.lines()[1].strip()
        raise MismatchError(
            f"the result differs from the original, so nothing was written: {evidence}. {remedy}"
        )
