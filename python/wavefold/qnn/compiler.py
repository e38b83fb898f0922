"""One compile, and what the compiler's text files say about it."""

import re
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from pathlib import Path

from wavefold import _core
from wavefold.qnn.child import Job
from wavefold.qnn.profile_csv import Event, read_events
from wavefold.qnn.worker import Ending, Worker
from wavefold.support.text import one_line

MODEL_FILE = "model.onnx"
CONTEXT_FILE = "context_qnn.bin"  # a compile writes this file if any op went on the HTP

_PART_STARTS = "QNN (finalize) time"
_TIME = "Simulated (Accelerator exec time us)"
_WITHOUT_COST = "Missing Ops (Number of Ops with no Costs associated)"
_DRAM = ("Input Fill", "Intermediate Fill", "Intermediate Spill", "Output Spill")
_PROFILE_WRAPS_AT = 1 << 32
_DRAM_IN_LOG = re.compile(r"\b(?:read|write)_total_bytes=(\d+)")
_REFUSED_NODES = re.compile(r"Validation FAILED .*\n((?:\tOperator type: .*\n)+)\tREASON : (.*)")
_NODE_NAME = re.compile(r"Node name: (.*) Node index: \d+")


@dataclass(frozen=True)
class OffChipOp:
    """An op that would run on the CPU."""

    layer: str
    op: str
    reason: str


@dataclass(frozen=True)
class Staged:
    """A model that has been written into a job's folder as MODEL_FILE."""

    inputs: list[str]
    outputs: list[str]
    left_out: list[OffChipOp]  # the ops that were removed so that ONNX Runtime can load the model


Stager = Callable[[Path], Staged]


@dataclass(frozen=True)
class Compilation:
    estimate: _core.Estimate
    ending: Ending
    off_chip: list[OffChipOp]
    schematics: list[Path]  # one for each part of the model that runs on the HTP
    log: Path


def _read_profile(path: Path) -> dict[str, int]:
    """Sum each event over the parts that run on the HTP.

    The file repeats each part's events when the next part is compiled, so duplicates are dropped.
    Two identical parts are still told apart, by the microseconds that their compile phases took.
    """
    parts: list[list[Event]] = [[]]
    for event in read_events(path) if path.exists() else ():
        if event.name == _PART_STARTS:
            parts.append([])
        parts[-1].append(event)
    totals: dict[str, int] = defaultdict(int)
    for event in chain.from_iterable({tuple(part) for part in parts}):
        totals[event.name] += event.value % _PROFILE_WRAPS_AT
    return dict(totals)


def _reasons(log: str) -> dict[str, str]:
    return {
        name: one_line(reason)
        for nodes, reason in _REFUSED_NODES.findall(log)
        for name in _NODE_NAME.findall(nodes)
    }


def job_for(target: _core.Target) -> Job:
    return {"model": MODEL_FILE, "soc_model": target.soc_model, "vtcm_mb": target.vtcm_mb}


def _dram_bytes(log: str, profile: dict[str, int]) -> int | None:
    """Prefer the log's totals, since the profile's counters wrap around at 32 bits."""
    traffic = [int(count) for count in _DRAM_IN_LOG.findall(log)]
    traffic = traffic or [profile[event] for event in _DRAM if event in profile]
    return sum(traffic) if traffic else None


def compile_with(
    worker: Worker,
    stage: Stager,
    target: _core.Target,
    folder: Path,
    time_limit: float,
    *,
    schematic: bool,
) -> Compilation:
    """Compile in the empty `folder`. The estimate covers the ops that go on the HTP."""
    job, off_chip = job_for(target), list(stage(folder).left_out)
    has_estimate = _core.find_chip(target.soc).estimator.soc == target.soc
    job |= {"task": "compile", "schematic": schematic, "verbose": schematic or not has_estimate}
    outcome = worker.run(job, folder, time_limit)

    estimate = _core.Estimate()
    estimate.failure = outcome.failure
    estimate.gave_up = outcome.gave_up
    estimate.compile_seconds = outcome.seconds
    log_path = folder / "log.txt"
    if outcome.ending == "done":
        log = log_path.read_text(encoding="utf-8", errors="replace")
        reasons = _reasons(log)
        for name, op in outcome.answer["off_chip"]:
            off_chip.append(OffChipOp(name, op, reasons.get(name, "the QNN provider left it")))
        profile = _read_profile(folder / "profile.csv")
        estimate.microseconds = profile.get(_TIME)
        estimate.ops_without_cost = profile.get(_WITHOUT_COST, 0)
        estimate.dram_bytes = _dram_bytes(log, profile)
    estimate.ops_off_chip = len(off_chip)
    schematics = sorted(folder.glob("*_schematic.bin"))
    return Compilation(estimate, outcome.ending, off_chip, schematics, log_path)


def compile_model(
    stage: Stager, target: _core.Target, folder: Path, time_limit: float
) -> Compilation:
    """Compile once, leaving the schematic and the verbose log in the empty `folder`."""
    with Worker() as worker:
        return compile_with(worker, stage, target, folder, time_limit, schematic=True)
