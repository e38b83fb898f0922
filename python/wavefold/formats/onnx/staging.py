"""Writes a model where Qualcomm's compiler or emulator will read it."""

from pathlib import Path

from wavefold import _core
from wavefold.formats.onnx.cpu import loadable
from wavefold.formats.onnx.cut import without_foreign_ops
from wavefold.formats.onnx.from_core import to_model
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import layer_names
from wavefold.formats.onnx.write import write_with_external_data
from wavefold.qnn.compiler import MODEL_FILE, OffChipOp, Staged


def stage_model(model: Model, folder: Path) -> Staged:
    """Write what ONNX Runtime can load of the model, each node named as its layer."""
    model = loadable(model)
    for node, name in zip(model.proto.graph.node, layer_names(model.proto.graph), strict=True):
        node.name = name
    model, removed = without_foreign_ops(model)
    write_with_external_data(model, folder / MODEL_FILE)
    reason = "ONNX Runtime does not know this op, or the shape of its input"
    return Staged(
        [value.name for value in model.inputs],
        [value.name for value in model.proto.graph.output],
        [OffChipOp(node.name, node.op_type, reason) for node in removed],
    )


def stage_graph(graph: _core.Graph, folder: Path) -> Staged:
    """Like `stage_model`, for a graph that needs no nodes or weights from a source model."""
    return stage_model(to_model(graph), folder)
