"""Lowers a program to a .pte and runs one on the emulator, in a child process."""

from __future__ import annotations

import os
import threading
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from wavefold.formats.torch.executorch import sdk
from wavefold.formats.torch.executorch.chips import chipset_of
from wavefold.formats.torch.program import Inputs, quietly
from wavefold.options.allowance import UNLIMITED, Allowance
from wavefold.qnn.emulator import Emulator
from wavefold.qnn.worker import Worker
from wavefold.support.errors import RunError
from wavefold.support.extras import require
from wavefold.support.memory import usable_bytes
from wavefold.support.text import counted, listed

TIME_LIMIT_SECONDS = 1800
# Exporting and saving change PyTorch's global state, so only one thread may do either at a time.
TORCH_LOCK = threading.RLock()
# The child holds PyTorch and several copies of the model beside the compiler.
_SHARE_OF_MEMORY = 0.6


@dataclass(frozen=True)
class Lowered:
    """A .pte, and how its ops are divided between QNN delegates and the CPU."""

    content: bytes
    delegates: int
    cpu_ops: list[str]

    def __str__(self) -> str:
        delegates = counted(self.delegates, "QNN delegate")
        if not self.cpu_ops:
            return f"The .pte is {delegates}, with no op on the CPU."
        return f"The .pte has {delegates}, and runs {listed(sorted(set(self.cpu_ops)))} on the CPU."


@dataclass(frozen=True)
class Run:
    outputs: list[Any]  # as one flat list
    delegates: int
    cpu_ops: list[str]


def start_worker(emulator: Emulator | None = None, script: Path | None = None) -> Worker:
    """Return a worker for `lower` and `emulate`. Its first job waits for ExecuTorch's import."""
    require("executorch")
    allowance = emulator.allowance if emulator else UNLIMITED
    return Worker(
        script or Path(__file__).with_name("child.py"),
        {**os.environ, **sdk.exports()},
        memory_limit=int(_SHARE_OF_MEMORY * usable_bytes()),
        cancelled=emulator.cancelled if emulator else None,
        # More jobs would raise the memory limit, which is already most of the machine.
        allowance=Allowance(seconds_left=allowance.seconds_left),
    )


def _run(worker: Worker, job: dict[str, Any], folder: Path, time_limit: float) -> dict[str, Any]:
    outcome = worker.run(job, folder, time_limit)
    if outcome.failure:
        message = f"ExecuTorch could not {job['task']} the model ({outcome.failure})"
        raise RunError(message, gave_up=outcome.gave_up)
    return outcome.answer


def save(program: ExportedProgram, path: Path) -> None:
    with TORCH_LOCK, quietly(), path.open("wb") as stream:
        torch.export.save(program, stream)


def lower(
    worker: Worker,
    program: ExportedProgram,
    soc: str,
    folder: Path,
    time_limit: float = TIME_LIMIT_SECONDS,
) -> Lowered:
    """Lower a program in fp16. Raises RunError."""
    save(program, folder / "model.pt2")
    answer = _run(worker, {"task": "lower", "soc": chipset_of(soc)}, folder, time_limit)
    return Lowered((folder / "model.pte").read_bytes(), answer["delegates"], answer["cpu_ops"])


def emulate(
    worker: Worker,
    program: Path,
    inputs: Inputs,
    folder: Path,
    time_limit: float = TIME_LIMIT_SECONDS,
) -> Run:
    """Run a .pte on the emulator. Raises RunError."""
    with TORCH_LOCK:
        dense = pytree.tree_map_only(torch.Tensor, torch.Tensor.contiguous, inputs)
        torch.save(pytree.tree_leaves(dense), folder / "inputs.pt")
    job = {"task": "emulate", "program": str(program.resolve())}
    answer = _run(worker, job, folder, time_limit)
    with TORCH_LOCK:
        return Run(torch.load(folder / "outputs.pt"), answer["delegates"], answer["cpu_ops"])
