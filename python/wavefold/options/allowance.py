"""A command's resource limits: the number of parallel compiles, and the time."""

import math
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from wavefold import _core
from wavefold.support import memory
from wavefold.support.errors import InputError

BYTES_PER_JOB = 3 << 30
# A search seldom has more plans than this to compile in parallel.
_MOST_DEFAULT_JOBS = 16
_MOST_JOBS = 256
# Starting the program and writing the result take the rest of a time limit.
_SHARE_OF_LIMIT = 0.92


def job_count(given: int | None) -> int:
    if given is not None:
        if not 1 <= given <= _MOST_JOBS:
            raise InputError(f"--jobs is {given}; give a number from 1 to {_MOST_JOBS}")
        return given
    cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count()
    # With fewer than two jobs, the original's long compile would hold up every plan.
    return max(2, min(cores or 1, memory.usable_bytes() // BYTES_PER_JOB, _MOST_DEFAULT_JOBS))


def countdown(time_limit: float) -> Callable[[], float]:
    """Return a function that gives the seconds left of a time limit that starts now."""
    if not time_limit > 0:
        raise InputError(f"--time-limit is {time_limit:g}; give a number of seconds above 0")
    end = time.monotonic() + _SHARE_OF_LIMIT * time_limit
    return lambda: end - time.monotonic()


@dataclass(frozen=True)
class Allowance:
    jobs: int = 2
    seconds_left: Callable[[], float] = lambda: math.inf

    @classmethod
    def of(cls, options: _core.Options) -> Self:
        seconds_left: Callable[[], float] | None = options.seconds_left
        return cls(options.jobs, seconds_left or UNLIMITED.seconds_left)

    def has_room_for_one_more(self) -> bool:
        """Whether a long job, such as an emulator run, fits in memory beside the compiles."""
        return self.jobs > 1 and memory.usable_bytes() >= (self.jobs + 1) * BYTES_PER_JOB


UNLIMITED = Allowance()
