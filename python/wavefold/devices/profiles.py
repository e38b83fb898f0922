"""Turns QNN's per-op profiling events into each layer's time."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median

from wavefold.qnn.profile_csv import Event
from wavefold.records.explanation import Profile, ProfiledLayer
from wavefold.support.errors import InputError

_RUN_STARTS = "Accelerator (execute) time (cycles)"
_RUN_TIME = "Accelerator (execute) time"
_THREADS = "Number of HVX threads used"
_UNIT = re.compile(r" \((us|count)\)$")  # ExecuTorch appends the unit to an event's name
_OP = re.compile(r"(.*)([: ])OpId_\d+ \(cycles\)", re.DOTALL)
_EDGES = {"Input": "(graph inputs)", "Output": "(graph outputs)"}
_UNATTRIBUTED = "(unattributed)"
# If this pattern follows a layer's name in an op's name, the op belongs to another layer with a
# longer name. The suffixes that runtimes add never start this way.
_NAME_GOES_ON = re.compile(r"[a-z]|_?\d")


@dataclass
class _Run:
    """One execution of one compiled graph."""

    cycles: dict[str, int] = field(default_factory=dict)  # by event
    microseconds: int | None = None


def is_etdump(path: Path) -> bool:
    with path.open("rb") as file:
        return file.read(12)[8:] == b"ED00"  # a flatbuffer's identifier, after its size and root


def _runs_by_graph(events: Iterable[Event]) -> list[list[_Run]]:
    """Group the runs by their ops, since a model that is partly on the CPU is several graphs."""
    runs = [_Run()]
    for event in events:
        if event.name == _RUN_STARTS or event.name in runs[-1].cycles:
            runs.append(_Run())
        if _OP.fullmatch(event.name):
            runs[-1].cycles[event.name] = event.value
        elif _UNIT.sub("", event.name) == _RUN_TIME:
            runs[-1].microseconds = event.value
    graphs = defaultdict(list)
    for run in (run for run in runs if run.cycles):
        graphs[frozenset(run.cycles)].append(run)
    # A truncated log ends in a partial run, whose ops are a subset of a whole run's. Drop that run.
    return [runs for ops, runs in graphs.items() if not any(ops < other for other in graphs)]


def _layer_of(event: str, layers: Collection[str], sources: Mapping[str, str]) -> str:
    """The longest layer name that the op's name starts with, since runtimes only add suffixes."""
    found = _OP.fullmatch(event)
    assert found
    if found[2] == " " and found[1] in _EDGES:
        return _EDGES[found[1]]
    name = sources.get(found[1], found[1])
    for end in range(len(name), 0, -1):
        if name[:end] in layers and not _NAME_GOES_ON.match(name, end):
            return name[:end]
    return _UNATTRIBUTED


def attribute(
    file: Path, events: list[Event], layers: Collection[str], sources: Mapping[str, str]
) -> Profile:
    """Sum the events' cycles by layer. `sources` maps renamed ops to their names in the model."""
    graphs = _runs_by_graph(events)
    cycles: Counter[str] = Counter()
    for runs in graphs:
        for event in runs[0].cycles:
            middle = median(run.cycles[event] for run in runs)
            cycles[_layer_of(event, layers, sources)] += round(middle)
    if not cycles.total():
        raise InputError(
            f"'{file}' has no time per op; run the model with profiling_level=detailed in ONNX "
            "Runtime and give its CSV as it was written (UTF-8, with commas), or with "
            "profile_level=2 in ExecuTorch and give its ETDump"
        )
    if not any(name in layers for name in cycles):
        raise InputError(
            f"no op in '{file}' is named after a layer of this model; "
            "give the model that was profiled, with a name on each node"
        )
    times = [[r.microseconds for r in runs if r.microseconds is not None] for runs in graphs]
    total = sum(float(median(each)) for each in times) if all(times) else None
    shares = {name: count / cycles.total() for name, count in cycles.most_common()}
    lines = [
        ProfiledLayer(name, cycles[name], share, None if total is None else share * total)
        for name, share in shares.items()
    ]
    threads = [event.value for event in events if _UNIT.sub("", event.name) == _THREADS]
    is_emulated = bool(threads) and not any(threads)
    return Profile(file.name, max(map(len, graphs)), total, cycles.total(), lines, is_emulated)
