"""Keeps a benchmark's figures, and writes them into the manual."""

import json
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[1]


def number(value: float | None, digits: int = 0) -> str:
    return "none" if value is None else f"{value:,.{digits}f}"


def table(header: list[str], rows: Iterable[list[str]]) -> str:
    lines = [header, ["---", *["--:"] * (len(header) - 1)], *rows]
    return "".join(f"| {' | '.join(cells)} |\n" for cells in lines)


def fill(page: Path, tables: Mapping[str, str]) -> None:
    """Replace the table after each `<!-- table: NAME -->` line with `tables[NAME]`."""
    text = re.sub(
        rf"(<!-- table: ({'|'.join(tables)}) -->\n)(\|.*\n)*",
        lambda found: found[1] + tables[found[2]],
        page.read_text(encoding="utf-8"),
    )
    page.write_text(text, encoding="utf-8")


def recorded(name: str, new: Mapping[str, Any]) -> dict[str, Any]:
    """Add to the figures in benchmarks/NAME.json, and return all of its figures."""
    path = ROOT / "benchmarks" / f"{name}.json"
    figures: dict[str, Any] = (json.loads(path.read_text()) if path.exists() else {}) | dict(new)
    path.write_text(json.dumps(figures, indent=1) + "\n")
    return figures
