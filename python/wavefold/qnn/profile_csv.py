"""Reads the CSV in which ONNX Runtime and qnn-profile-viewer list QNN's profiling events."""

import csv
from dataclasses import dataclass
from itertools import dropwhile
from pathlib import Path

_NAME = "Event Identifier"


@dataclass(frozen=True)
class Event:
    name: str
    value: int  # microseconds, cycles or a count
    message: str = ""  # such as "EXECUTE"
    source: str = ""  # "BACKEND" or "NETRUN"


def read_events(path: Path) -> list[Event]:
    """The events that have a number, in order. A file of another kind has none."""
    text = path.read_text(encoding="utf-8-sig", errors="replace")
    lines = list(dropwhile(lambda line: _NAME not in line, text.splitlines()))
    if not lines:
        return []
    # Line by line, since the writers quote nothing and a name may hold a lone quote.
    first, *rows = (next(csv.reader([line])) for line in lines)
    headings = [heading.strip() for heading in first if heading.strip()]
    events = []
    for row in rows:
        last = len(headings) - 1  # a name with a comma in it spills over the last column
        cells = [cell.strip(", ") for cell in (*row[:last], ",".join(row[last:]))]
        found = dict(zip(headings, cells, strict=False))
        if _NAME in found and found.get("Time", "").removeprefix("-").isdecimal():
            message, source = found.get("Message", ""), found.get("Timing Source", "")
            events.append(Event(found[_NAME], int(found["Time"]), message, source))
    return events
