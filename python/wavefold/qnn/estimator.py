"""Qualcomm's compiler as the core's Estimator, with a cache and a queue of worker processes."""

import queue
import shutil
import threading
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Self

from wavefold import _core
from wavefold.options.allowance import UNLIMITED, Allowance
from wavefold.qnn.cache import Cache, key_of
from wavefold.qnn.compiler import Compilation, Staged, compile_with
from wavefold.qnn.worker import TIME_IS_OVER, Worker
from wavefold.support.files import naming_failures, scratch_folder

_ROOMY_DISK_BYTES = 1 << 30


@dataclass
class _Job:
    key: str
    graph: _core.Graph
    target: _core.Target
    time_limit: float
    answer: Future[_core.Estimate] = field(default_factory=Future)


class Estimator:
    """A context manager. `stage` writes a graph into a folder, as the model to compile."""

    def __init__(
        self, stage: Callable[[_core.Graph, Path], Staged], allowance: Allowance = UNLIMITED
    ) -> None:
        self._stage, self._seconds_left = stage, allowance.seconds_left
        self._cache = Cache()
        self._jobs: queue.SimpleQueue[_Job | None] = queue.SimpleQueue()
        self._asked: dict[str, tuple[float, Future[_core.Estimate]]] = {}
        self._workers = [
            Worker(memory_of_others=self._memory_beside, allowance=allowance)
            for _ in range(allowance.jobs)
        ]
        self._threads: list[threading.Thread] = []
        self._cleanup = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        with self._cleanup:
            for worker in self._workers:
                worker.cancelled.set()
                self._jobs.put(None)
            for thread in self._threads:
                thread.join()
            for _, answer in self._asked.values():
                answer.cancel()  # another thread may be waiting for a job that never ran
        if self._threads:
            self._cache.trim()

    def submit(
        self, graph: _core.Graph, target: _core.Target, time_limit: float
    ) -> Callable[[], _core.Estimate]:
        """Start a compile, and give the function that waits for it."""
        key = key_of(graph, target)
        if (cached := self._cache.get(key, time_limit, graph)) is not None:
            return lambda: cached
        if key not in self._asked or self._asked[key][0] < time_limit:
            job = _Job(key, graph, target, time_limit)
            self._asked[key] = (time_limit, job.answer)
            self._jobs.put(job)
            if not self._threads:
                self._start()
        return self._asked[key][1].result

    def _start(self) -> None:
        scratch = self._cleanup.enter_context(scratch_folder())
        for index, worker in enumerate(self._workers):
            arguments = (worker, scratch / str(index))
            thread = threading.Thread(target=self._serve, args=arguments, daemon=True)
            thread.start()
            self._threads.append(thread)

    def _memory_beside(self, worker: Worker) -> int:
        return sum(other.memory() for other in self._workers if other is not worker)

    def _serve(self, worker: Worker, folder: Path) -> None:
        with worker:
            while (job := self._jobs.get()) and not worker.cancelled.is_set():
                try:
                    with naming_failures(folder.parents[1]):
                        job.answer.set_result(self._compile(worker, job, folder))
                except Exception as error:  # raised again in the thread that waits
                    job.answer.set_exception(error)
                finally:
                    shutil.rmtree(folder, ignore_errors=True)

    def _compile(self, worker: Worker, job: _Job, folder: Path) -> _core.Estimate:
        if self._seconds_left() <= 0:
            late = _core.Estimate()
            late.failure, late.gave_up = TIME_IS_OVER, True
            return late
        folder.mkdir()
        compilation = compile_with(
            worker,
            partial(self._stage, job.graph),
            job.target,
            folder,
            job.time_limit,
            schematic=False,
        )
        compilation.estimate.nodes_off_chip = [op.layer for op in compilation.off_chip]
        if _would_repeat(compilation, folder):
            ran_out_at = job.time_limit if compilation.ending == "out of time" else None
            self._cache.put(job.key, compilation.estimate, ran_out_at, job.graph)
        return compilation.estimate


def _would_repeat(compilation: Compilation, folder: Path) -> bool:
    """Whether to cache the outcome. A kill, a stall, or a lack of memory or disk may not recur."""
    is_own_doing = compilation.ending not in ("stopped", "out of memory")
    return is_own_doing and shutil.disk_usage(folder).free > _ROOMY_DISK_BYTES
