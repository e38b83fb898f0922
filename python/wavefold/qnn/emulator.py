"""Runs a model on Qualcomm's functional emulator of the HTP. Its timing means nothing."""

import threading
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefold import _core
from wavefold.options.allowance import UNLIMITED, Allowance
from wavefold.qnn.compiler import Stager, job_for
from wavefold.qnn.worker import Worker
from wavefold.support.errors import RunError
from wavefold.support.files import scratch_folder


@dataclass(frozen=True)
class Emulated:
    outputs: dict[str, NDArray[Any]]
    cpu_ops: list[str]  # the type of each op that ran on the CPU instead
    ran_on_chip: bool  # whether any op did


@dataclass(frozen=True)
class Emulator:
    target: _core.Target
    time_limit: float = 900  # seconds, to compile and run one model
    allowance: Allowance = UNLIMITED
    cancelled: threading.Event = field(default_factory=threading.Event)  # set it to end every run

    def run(self, stage: Stager, feeds: Mapping[str, NDArray[Any]]) -> Emulated:
        """Compute a model's outputs as `target` would. Raises RunError."""
        worker = Worker(cancelled=self.cancelled, allowance=self.allowance)
        with scratch_folder() as folder, worker:
            staged = stage(folder)
            np.savez(folder / "inputs.npz", *(feeds[name] for name in staged.inputs))
            job = {**job_for(self.target), "task": "emulate", "inputs": staged.inputs}
            outcome = worker.run(job, folder, self.time_limit)
            if outcome.failure:
                raise RunError(outcome.failure, gave_up=outcome.gave_up)
            with np.load(folder / "outputs.npz") as arrays:
                outputs = {name: arrays[f"arr_{i}"] for i, name in enumerate(staged.outputs)}
        cpu_ops = [op for _, op in outcome.answer["off_chip"]]
        return Emulated(outputs, cpu_ops, outcome.answer["parts_on_chip"] > 0)
