"""Asks ExecuTorch what a profile holds, and which layer each of its op names stands for."""

from __future__ import annotations

from pathlib import Path
from typing import Any

from wavefold.formats.torch.executorch.chips import chipset_of
from wavefold.formats.torch.executorch.lowering import TIME_LIMIT_SECONDS, start_worker
from wavefold.qnn.profile_csv import Event
from wavefold.support.errors import InputError
from wavefold.support.files import scratch_folder


def read_profile(
    program: Path, etdump: Path | None, soc: str
) -> tuple[list[Event], dict[str, str]]:
    """Return the ETDump's events, and each op's name in the .pt2, which profiles do not record."""
    with scratch_folder() as folder, start_worker() as worker:

        def ask(task: str, file: Path) -> dict[str, Any]:
            job = {"task": task, "file": str(file.resolve()), "soc": chipset_of(soc)}
            outcome = worker.run(job, folder, TIME_LIMIT_SECONDS)
            if outcome.failure:
                raise InputError(f"ExecuTorch cannot read '{file}' ({outcome.failure})")
            return outcome.answer

        events = ask("read etdump", etdump)["events"] if etdump else []
        return [Event(*event) for event in events], ask("trace", program)["sources"]
