"""Progress on standard error, which leaves standard output to the report."""

import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from wavefold.cli.interrupt import first_interrupt
from wavefold.options import Progress
from wavefold.support.text import printable

_FIRST_WAIT_SECONDS = 30.0


@contextmanager
def show_progress() -> Iterator[Progress]:
    """Give a function that shows a step: beside a spinner on a terminal, or else as a line.

    A step is "phase" or "phase: detail". A pipe gets a line when each phase starts, and further
    lines at doubling intervals while the phase lasts.
    """
    if not sys.stderr.isatty():
        due: dict[
            str, tuple[float, float]
        ] = {}  # by phase: when its next line is due, and the wait after that line

        def log(step: str) -> None:
            phase, now = step.partition(":")[0], time.monotonic()
            at, wait = due.get(phase, (now, _FIRST_WAIT_SECONDS))
            if now >= at:
                due[phase] = (now + wait, 2 * wait)
                print(printable(step), file=sys.stderr)

        yield log
        return

    from rich.console import Console
    from rich.text import Text

    with Console(stderr=True).status("") as status:
        yield lambda step: status.update(Text(printable(step)))


@contextmanager
def stoppable_search() -> Iterator[dict[str, Any]]:
    """Yield the `progress` and `wants_to_stop` keywords, so that Ctrl-C can stop a search."""
    with show_progress() as progress, first_interrupt(progress) as wants_to_stop:
        yield {"progress": progress, "wants_to_stop": wants_to_stop}
