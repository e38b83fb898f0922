"""Ctrl-C during a search."""

import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from wavefold.options import Progress


@contextmanager
def first_interrupt(progress: Progress) -> Iterator[Callable[[], bool]]:
    """Give a function that tells whether Ctrl-C was pressed. A second press quits."""
    pressed = threading.Event()
    is_main = threading.current_thread() is threading.main_thread()
    if not is_main or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
        yield pressed.is_set
        return

    def stop(*_: object) -> None:
        pressed.set()
        signal.signal(signal.SIGINT, signal.default_int_handler)
        progress("Stopping with the best plan so far; press Ctrl-C again to quit")

    signal.signal(signal.SIGINT, stop)
    try:
        yield pressed.is_set
    finally:
        signal.signal(signal.SIGINT, signal.default_int_handler)
