"""The ONNX adapter: files to the core's Graph, and back."""

from wavefold.onnx_io.from_core import to_model
from wavefold.onnx_io.model import Model
from wavefold.onnx_io.prepare import load_model
from wavefold.onnx_io.to_core import to_graph
from wavefold.onnx_io.write import save_model

__all__ = ["Model", "load_model", "save_model", "to_graph", "to_model"]
