"""Wording that messages and reports share."""

import difflib
import json
import textwrap
from collections.abc import Iterable, Mapping

JSON_FORMAT_VERSION = 1
_LONGEST_NAME = 80  # as in src/graph/print.cpp


def printable(text: str) -> str:
    """Spell out control characters, so that a name from a model cannot drive the terminal."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def wrapped(lines: Iterable[str]) -> str:
    """Join lines for a terminal of 100 columns."""
    return "\n".join(
        textwrap.fill(
            printable(line),
            width=100,
            subsequent_indent=" " * (len(line) - len(line.lstrip(" ")) + 2),
            break_long_words=False,
            break_on_hyphens=False,
        )
        for line in lines
    )


def to_json(report: Mapping[str, object]) -> str:
    return json.dumps({"format_version": JSON_FORMAT_VERSION, **report}, indent=2) + "\n"


def one_line(error: object, limit: int = 300) -> str:
    """Shorten a library's message to fit inside one of ours."""
    text = " ".join(str(error).split())
    return text if len(text) <= limit else f"{text[:limit]}..."


def suggestion(typed: str, choices: Iterable[str]) -> str:
    """Give "did you mean ...? " for a near miss, or nothing."""
    by_lower_case = {choice.lower(): choice for choice in choices}
    nearest = difflib.get_close_matches(typed.lower(), by_lower_case, n=1)
    return f"did you mean '{by_lower_case[nearest[0]]}'? " if nearest else ""


def listed(names: Iterable[str], limit: int = 5) -> str:
    """Quote the first few names."""
    quoted = [f"'{name}'" for name in names]
    rest = f" and {len(quoted) - limit} more" if len(quoted) > limit else ""
    return ", ".join(quoted[:limit]) + rest


def short_name(name: str) -> str:
    """Shorten a long name at its start, since layers' names differ at their ends."""
    return name if len(name) <= _LONGEST_NAME else f"...{name[3 - _LONGEST_NAME :]}"


def listed_layers(layers: Iterable[str], limit: int = 5) -> str:
    """Quote the first few layers, shortened. Use `listed` for names that a user must type."""
    return listed(map(short_name, layers), limit)


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


class UniqueNames:
    """Hands out names that differ from those taken and from one another."""

    def __init__(self, taken: Iterable[str] = ()) -> None:
        self._next_suffix = dict.fromkeys(taken, 1)

    def claim(self, wanted: str) -> str:
        name = wanted
        while name in self._next_suffix:
            name = f"{wanted}_{self._next_suffix[wanted]}"
            self._next_suffix[wanted] += 1
        self._next_suffix[name] = 1
        return name
