"""A PyTorch model as `explain` takes it."""

from __future__ import annotations

from wavefold import _core
from wavefold.report.build import Subject
from wavefold.torch.as_built import built, estimate_notes, to_onnx
from wavefold.torch.network import from_core, to_core
from wavefold.torch.program import Program
from wavefold.torch.reader import translate


def subject_of_graph(name: str, graph: _core.Graph) -> Subject:
    """Pair a graph with ExecuTorch's form of it, whose nodes are named after their sources."""
    network = from_core(graph)
    notes = estimate_notes(network)
    for index, op in enumerate(network.ops):
        op.name = _core.traceable_name(index)
    return Subject(name, graph, to_onnx, compiled=built(network), notes=notes)


def subject_of(name: str, program: Program) -> Subject:
    return subject_of_graph(name, to_core(translate(program.graph).network))
