"""Runs a model on Qualcomm's functional emulator of the HTP. Its timing means nothing."""

from collections.abc import Mapping

import numpy as np

from wavefold import _core
from wavefold.files import scratch_folder
from wavefold.onnx_io.cpu import RunError
from wavefold.onnx_io.model import Array, Model
from wavefold.qnn.compiler import stage
from wavefold.qnn.worker import Worker


def run_on_emulator(
    model: Model, feeds: Mapping[str, Array], target: _core.Target, time_limit: float = 900
) -> dict[str, Array]:
    """Give the outputs by name, as `target` would compute them. Raises RunError."""
    inputs = [value.name for value in model.inputs]
    with scratch_folder() as folder, Worker() as worker:
        job, _ = stage(model, target, folder)
        np.savez(folder / "inputs.npz", *(feeds[name] for name in inputs))
        outcome = worker.run({**job, "task": "emulate", "inputs": inputs}, folder, time_limit)
        if outcome.failure:
            raise RunError(outcome.failure)
        with np.load(folder / "outputs.npz") as arrays:
            outputs = enumerate(model.proto.graph.output)
            return {value.name: arrays[f"arr_{index}"] for index, value in outputs}
