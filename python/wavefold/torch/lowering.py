"""Lowers a program to a .pte and runs one on the emulator, in a child process."""

from __future__ import annotations

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from wavefold.errors import InputError
from wavefold.qnn.worker import Worker
from wavefold.text import counted, listed
from wavefold.torch import require, sdk
from wavefold.torch.program import Inputs, quietly

TIME_LIMIT_SECONDS = 1800


@dataclass(frozen=True)
class Lowered:
    """A .pte, and how its ops are divided."""

    path: Path
    delegates: int
    cpu_ops: list[str]

    def __str__(self) -> str:
        delegates = counted(self.delegates, "QNN delegate")
        if not self.cpu_ops:
            return f"The .pte is {delegates}, with no op on the CPU."
        return f"The .pte has {delegates}, and runs {listed(sorted(set(self.cpu_ops)))} on the CPU."


class _ExecuTorchWorker(Worker):
    def memory(self) -> int:
        """Lift the limits meant for candidates: this job has no fallback, and a restart is slow."""
        return 0


def start_worker(script: Path | None = None) -> Worker:
    """Return a worker for `lower` and `emulate`. Its first job waits for ExecuTorch's import."""
    require("executorch")
    return _ExecuTorchWorker(
        script or Path(__file__).with_name("child.py"), {**os.environ, **sdk.exports()}
    )


def _run(worker: Worker, job: dict[str, Any], folder: Path) -> dict[str, Any]:
    outcome = worker.run(job, folder, TIME_LIMIT_SECONDS)
    if outcome.failure:
        raise InputError(
            f"ExecuTorch could not {job['task']} the model ({outcome.failure}); "
            'try it in a script of your own, after eval "$(wavefold env)", to see its log'
        )
    return outcome.answer


def save(program: ExportedProgram, path: Path) -> None:
    with quietly(), path.open("wb") as stream:
        torch.export.save(program, stream)


def lower(worker: Worker, program: ExportedProgram, soc: str, folder: Path) -> Lowered:
    """Lower a program in fp16, leaving the .pte in `folder`."""
    save(program, folder / "model.pt2")
    answer = _run(worker, {"task": "lower", "soc": soc}, folder)
    return Lowered(folder / "model.pte", answer["delegates"], answer["cpu_ops"])


def emulate(worker: Worker, program: Path, inputs: Inputs, folder: Path) -> list[Any]:
    """Run a .pte on the emulator, and return its outputs as one flat list."""
    dense = pytree.tree_map_only(torch.Tensor, torch.Tensor.contiguous, inputs)
    torch.save(pytree.tree_leaves(dense), folder / "inputs.pt")
    _run(worker, {"task": "emulate", "program": str(program.resolve())}, folder)
    outputs: list[Any] = torch.load(folder / "outputs.pt")
    return outputs
