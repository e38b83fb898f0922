"""The ONNX adapter: files to the core's Graph, and back."""

from wavefold.formats.onnx.from_core import to_model
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.prepare import load_model
from wavefold.formats.onnx.to_core import to_graph
from wavefold.formats.onnx.write import save_model

__all__ = ["Model", "load_model", "save_model", "to_graph", "to_model"]
