"""Progress on standard error, which leaves standard output to the report."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from wavefold.planning import Progress
from wavefold.text import printable


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Give a function that shows a step: beside a spinner on a terminal, or else as a line."""
    if not sys.stderr.isatty():
        yield lambda step: print(printable(step), file=sys.stderr)
        return

    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda step: status.update(Text(printable(step)))
