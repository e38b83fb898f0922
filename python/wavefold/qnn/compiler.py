"""One compile, and what the compiler's text files say about it."""

import csv
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from wavefold import _core
from wavefold.onnx_io.cpu import loadable
from wavefold.onnx_io.cut import without_foreign_ops
from wavefold.onnx_io.model import Model
from wavefold.onnx_io.nodes import layer_names
from wavefold.onnx_io.write import write_with_external_data
from wavefold.qnn.child import Job
from wavefold.qnn.worker import Ending, Worker
from wavefold.text import one_line

_TIME = "Simulated (Accelerator exec time us)"
_WITHOUT_COST = "Missing Ops (Number of Ops with no Costs associated)"
_DRAM = ("Input Fill", "Intermediate Fill", "Intermediate Spill", "Output Spill")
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
class Compilation:
    estimate: _core.Estimate
    ending: Ending
    off_chip: list[OffChipOp]
    schematics: list[Path]  # one for each part of the model that runs on the HTP
    log: Path


def _read_profile(path: Path) -> dict[str, int]:
    """Sum each event over the compiled graphs."""
    totals: dict[str, int] = defaultdict(int)
    if path.exists():
        with path.open(encoding="utf-8", errors="replace") as file:
            for row in csv.DictReader(file):
                if (row["Time"] or "").isdigit():
                    totals[row["Event Identifier"]] += int(row["Time"])
    return dict(totals)


def _reasons(log: str) -> dict[str, str]:
    return {
        name: one_line(reason)
        for nodes, reason in _REFUSED_NODES.findall(log)
        for name in _NODE_NAME.findall(nodes)
    }


def stage(model: Model, target: _core.Target, folder: Path) -> tuple[Job, list[OffChipOp]]:
    """Write what ONNX Runtime can load of the model, each node named as its layer, for a job."""
    model = loadable(model)
    for node, name in zip(model.proto.graph.node, layer_names(model.proto.graph), strict=True):
        node.name = name
    model, removed = without_foreign_ops(model)
    write_with_external_data(model, folder / "model.onnx")
    reason = "ONNX Runtime does not know this op, or the shape of its input"
    job = {"model": "model.onnx", "soc_model": target.soc_model, "vtcm_mb": target.vtcm_mb}
    return job, [OffChipOp(node.name, node.op_type, reason) for node in removed]


def compile_with(
    worker: Worker,
    model: Model,
    target: _core.Target,
    folder: Path,
    time_limit: float,
    *,
    schematic: bool,
) -> Compilation:
    """Compile in the empty `folder`. The estimate covers the ops that go on the HTP."""
    job, off_chip = stage(model, target, folder)
    del model  # its weights can be large, and the compile long
    has_estimate = _core.find_chip(target.soc).estimator.soc == target.soc
    job |= {"task": "compile", "schematic": schematic, "verbose": schematic or not has_estimate}
    outcome = worker.run(job, folder, time_limit)

    estimate = _core.Estimate()
    estimate.failure = outcome.failure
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
        traffic = [profile[event] for event in _DRAM if event in profile]
        traffic = traffic or [int(count) for count in _DRAM_IN_LOG.findall(log)]
        estimate.dram_bytes = sum(traffic) if traffic else None
    estimate.ops_off_chip = len(off_chip)
    schematics = sorted(folder.glob("*_schematic.bin"))
    return Compilation(estimate, outcome.ending, off_chip, schematics, log_path)


def compile_model(
    model: Model, target: _core.Target, folder: Path, time_limit: float
) -> Compilation:
    """Compile once, leaving the schematic and the verbose log in the empty `folder`."""
    with Worker() as worker:
        return compile_with(worker, model, target, folder, time_limit, schematic=True)
