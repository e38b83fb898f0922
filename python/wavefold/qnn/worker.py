"""The parent's end of one child process."""

import json
import os
import queue
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Literal, Self

import psutil

from wavefold.options.allowance import BYTES_PER_JOB, UNLIMITED, Allowance
from wavefold.qnn import library_folder
from wavefold.support.memory import tells_of_exhaustion, usable_bytes
from wavefold.support.text import one_line

# The limit for two children together, which keeps a whole run under 8 GB. Each further job adds
# BYTES_PER_JOB.
MEMORY_LIMIT_BYTES = 2 * BYTES_PER_JOB
# The compiler never frees a large graph's memory, so a child restarts past this share of its limit.
_RESTART_SHARE = 1 / 6
# The share of memory for all children together, since the separate limits of compiles and
# emulations can add up to more than the machine has.
_SHARE_FOR_ALL_CHILDREN = 0.75
_BUSY: set["Worker"] = set()
TIME_IS_OVER = "the time limit left no more time for it"
_POLL_SECONDS = 0.1
# A child that uses no CPU counts as hung after this many times its time limit, plus a minute.
_HUNG_FACTOR, _HUNG_SECONDS = 10, 60
_SCRIPT = Path(__file__).with_name("child.py")

Ending = Literal["done", "refused", "crashed", "out of time", "out of memory", "stopped"]


@dataclass(frozen=True)
class Outcome:
    ending: Ending
    seconds: float  # as _Clock counts them
    failure: str = ""
    answer: dict[str, Any] = field(default_factory=dict)

    @property
    def gave_up(self) -> bool:
        return self.ending in ("out of time", "out of memory", "stopped")


def _forward_lines(stream: IO[str], lines: "queue.SimpleQueue[str]") -> None:
    with stream:
        for line in stream:
            lines.put(line)
    lines.put("")


def _with_our_libraries() -> dict[str, str]:
    """The child's environment, in which our QNN libraries win over those of ExecuTorch's SDK."""
    folders = (library_folder(), os.environ.get("LD_LIBRARY_PATH"))
    return {**os.environ, "LD_LIBRARY_PATH": os.pathsep.join(str(f) for f in folders if f)}


@contextmanager
def _interrupts_held() -> Iterator[None]:
    """Block SIGINT. A child inherits the mask, so Ctrl-C cannot kill it while it is starting."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGINT})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _cpu_seconds(pid: int) -> float:
    """The CPU time of a process and of all its descendants."""
    total = 0.0
    with suppress(psutil.Error):
        process = psutil.Process(pid)
        for each in (process, *process.children(recursive=True)):
            times = each.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


class _Clock:
    """Times a job without counting the delays from a busy machine or a suspended process."""

    def __init__(self, pid: int) -> None:
        self._pid, self._cpu_at_start = pid, _cpu_seconds(pid)
        self._last = time.monotonic()
        self.waited = 0.0

    def tick(self) -> None:
        """Add the time since the last poll, capped so that a pause by Ctrl-Z does not count."""
        now = time.monotonic()
        self.waited += min(now - self._last, 10 * _POLL_SECONDS)
        self._last = now

    def seconds(self) -> float:
        """The job's CPU time, capped at the elapsed time so that parallel threads count once."""
        return max(0.0, min(_cpu_seconds(self._pid) - self._cpu_at_start, self.waited))


class Worker:
    """Runs jobs one at a time in a child, which starts when needed and again after any fault.

    On Linux the child dies with the thread that started it, so use a Worker from one thread only.
    With `keeps_models`, a child that has grown large is not restarted, since later jobs use the
    models that it has loaded.
    """

    def __init__(
        self,
        script: Path | None = None,
        environment: Mapping[str, str] | None = None,
        memory_of_others: Callable[["Worker"], int] = lambda _: 0,
        *,
        memory_limit: int | None = None,
        cancelled: threading.Event | None = None,
        keeps_models: bool = False,
        allowance: Allowance = UNLIMITED,
    ) -> None:
        self._keeps_models, self._seconds_left = keeps_models, allowance.seconds_left
        own_limit = memory_limit or MEMORY_LIMIT_BYTES
        self._restart_at = _RESTART_SHARE * own_limit
        self._memory_limit = own_limit + max(allowance.jobs - 2, 0) * BYTES_PER_JOB
        self._limit_for_all = _SHARE_FOR_ALL_CHILDREN * usable_bytes()
        self._script = script or _SCRIPT
        self._environment = environment
        self._memory_of_others = memory_of_others
        self._process: subprocess.Popen[str] | None = None
        self._answers: queue.SimpleQueue[str] = queue.SimpleQueue()
        self.cancelled = cancelled or threading.Event()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def memory(self) -> int:
        process = self._process
        try:
            return psutil.Process(process.pid).memory_info().rss if process else 0
        except psutil.Error:
            return 0

    def run(self, job: Mapping[str, object], folder: Path, time_limit: float) -> Outcome:
        """Run the script's task `job["task"]` in `folder`, for `time_limit` of CPU time."""
        hung_after = _HUNG_FACTOR * time_limit + _HUNG_SECONDS
        request = {**job, "folder": str(folder.resolve()), "hung_after": 2 * hung_after}
        process = self._running()
        clock = _Clock(process.pid)
        assert process.stdin is not None
        with suppress(OSError):  # a dead child shows as the end of its answers
            print(json.dumps(request), file=process.stdin, flush=True)
        _BUSY.add(self)
        try:
            outcome = self._wait(process, clock, time_limit, hung_after)
        finally:
            _BUSY.discard(self)
        if outcome.ending in ("refused", "crashed") and _ran_out_of_memory(outcome, folder):
            outcome = Outcome("out of memory", outcome.seconds, "the compiler ran out of memory")
        is_bloated = not self._keeps_models and self.memory() > self._restart_at
        if outcome.ending != "done" or is_bloated:
            self.stop()
        return outcome

    def stop(self) -> None:
        process, self._process = self._process, None
        if process is not None:
            process.kill()
            process.wait()
            assert process.stdin is not None
            with suppress(OSError):
                process.stdin.close()

    def _running(self) -> "subprocess.Popen[str]":
        if self._process is None or self._process.poll() is not None:
            self.stop()
            with _interrupts_held():
                self._process = subprocess.Popen(
                    [sys.executable, "-P", str(self._script), str(os.getpid())],
                    env=self._environment or _with_our_libraries(),
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    text=True,
                )
            self._answers = queue.SimpleQueue()
            streams = (self._process.stdout, self._answers)
            threading.Thread(target=_forward_lines, args=streams, daemon=True).start()
        return self._process

    def _takes_too_much(self, own: int) -> bool:
        """Whether this child is the largest of a group that is past its memory limit."""
        in_pool = self._memory_of_others(self)
        if own >= in_pool and own + in_pool > self._memory_limit:
            return True
        busy = [other.memory() for other in tuple(_BUSY) if other is not self]
        return bool(busy) and own >= max(busy) and own + sum(busy) > self._limit_for_all

    def _wait(
        self, process: "subprocess.Popen[str]", clock: _Clock, time_limit: float, hung_after: float
    ) -> Outcome:
        while not self.cancelled.is_set():
            with suppress(queue.Empty):
                line = self._answers.get(timeout=_POLL_SECONDS)
                clock.tick()
                seconds = clock.seconds()
                return _read(line, seconds) if line else _died(process.wait(), seconds)
            clock.tick()
            if self._seconds_left() <= 0:
                return Outcome("stopped", clock.seconds(), TIME_IS_OVER)
            if clock.waited > time_limit and self._answers.empty():
                if (seconds := clock.seconds()) > time_limit:
                    return Outcome("out of time", seconds, f"no result in {time_limit:.3g} s")
                if clock.waited > hung_after:
                    return Outcome("stopped", seconds, f"it stalled for {hung_after:.0f} s")
            if self._takes_too_much(own := self.memory()):
                failure = f"the compiler was stopped at {own / 2**30:.1f} GB of memory"
                return Outcome("out of memory", clock.seconds(), failure)
        return Outcome("stopped", clock.seconds(), "the compile was cancelled")


def _ran_out_of_memory(outcome: Outcome, folder: Path) -> bool:
    log = folder / "log.txt"
    last_words = log.read_text(encoding="utf-8", errors="replace")[-1000:] if log.exists() else ""
    return tells_of_exhaustion(outcome.failure + last_words)


def _read(line: str, seconds: float) -> Outcome:
    answer = json.loads(line)
    if answer.get("is_of_machine"):
        return Outcome("stopped", seconds, f"it could not run here: {one_line(answer['error'])}")
    if "error" in answer:
        failure = f"the compiler refused it: {one_line(answer['error'])}"
        return Outcome("refused", seconds, failure)
    return Outcome("done", seconds, answer=answer)


def _died(code: int, seconds: float) -> Outcome:
    is_own_fault = -code in (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGILL)
    ending: Ending = "crashed" if is_own_fault else "stopped"
    return Outcome(ending, seconds, f"the compiler crashed (exit code {code})")
