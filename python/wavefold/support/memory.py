"""How much memory this process may use."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")


def _container_limits() -> Iterator[int]:
    """The memory limits of this process's cgroup and its ancestors, in cgroup v1 or v2."""
    with suppress(OSError):
        for line in Path("/proc/self/cgroup").read_text().splitlines():
            _, controllers, group = line.split(":", 2)
            name = "memory.limit_in_bytes" if controllers else "memory.max"
            for folder in (Path(group), *Path(group).parents):
                with suppress(OSError, ValueError):  # no such file, or "max"
                    yield int((_CGROUPS / controllers / folder.relative_to("/") / name).read_text())


def usable_bytes() -> int:
    """The least of the machine's memory, a container's limit and `ulimit`'s."""
    limits = [psutil.virtual_memory().total]
    if sys.platform == "linux":
        process = psutil.Process()
        limits += (process.rlimit(kind)[0] for kind in (psutil.RLIMIT_AS, psutil.RLIMIT_DATA))
        limits += _container_limits()
    return min(limit for limit in limits if limit > 0)


def tells_of_exhaustion(message: str) -> bool:
    """Whether the message is of a failed allocation, which has no error type of its own."""
    return any(words in message for words in ("bad_alloc", "Failed to allocate", "MemoryError"))
