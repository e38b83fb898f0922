"""A released import path."""

from wavefold.onnx_io.networks import FORMS, Network, long_stage, short_chain

__all__ = ["FORMS", "Network", "long_stage", "short_chain"]
