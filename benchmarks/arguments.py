"""The command line of a benchmark that runs cases by name."""

import argparse
from collections.abc import Collection
from pathlib import Path

from tables import ROOT


def chosen_cases(
    description: str | None, kind: str, known: Collection[str]
) -> tuple[list[str], Path]:
    """The cases that were named, or else all of them, and the folder for their files."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("names", nargs="*", metavar=kind, help=f"of {', '.join(known)}")
    parser.add_argument("--folder", type=Path, default=ROOT / "build" / "cases")
    arguments = parser.parse_args()
    arguments.folder.mkdir(parents=True, exist_ok=True)
    return list(arguments.names or known), arguments.folder
