"""Opens models for the NPU: on the emulator in a child process, or on this machine's own."""

import os
import re
import tempfile
import weakref
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from wavefold import _core, qnn
from wavefold.devices.local import find_npu
from wavefold.qnn.child import LOG_ERRORS, Job, described, open_session, writing_context
from wavefold.qnn.compiler import job_for
from wavefold.qnn.emulator import Emulator
from wavefold.qnn.worker import Worker
from wavefold.running.arrays import Arrays, Tensors
from wavefold.running.sessions import Call, call_of, explaining, named
from wavefold.support.errors import InputError
from wavefold.support.files import scratch_folder

_STANDARD_ERROR = 2
_LOGGED_ERROR = re.compile(r"\[E:onnxruntime[^\]]*\] ([^\n\x1b]*)")


def _first_error(log: bytes) -> str:
    found = _LOGGED_ERROR.search(log.decode(errors="replace"))
    return found[1].strip() if found else ""


def _is_all_on_cpu(facts: Job) -> bool:
    return bool(facts["off_chip"]) and not facts["parts_on_chip"]


def _refusal(name: str, cause: str) -> InputError:
    return InputError(f"the NPU cannot run '{name}': {cause or 'it takes none of its ops'}")


class EmulatedNpu:
    """Runs all parts in one child process, which ends when no function from `open` remains."""

    def __init__(self, provider: Mapping[str, str], soc: Callable[[], str]) -> None:
        qnn.require_installed("the emulator", "run on the CPU")
        self._provider, self._soc = dict(provider), soc
        self._worker = Worker(keeps_models=True)
        self._has_failed = False
        weakref.finalize(self, self._worker.stop)

    def open(self, path: Path, name: str, keep_at: Path | None) -> tuple[Call, Job]:
        """Return a function that runs the model, and the `described` facts of its session."""
        job = job_for(_core.find_chip(self._soc()).target)
        job |= {"task": "run", "model": str(path.absolute()), "provider": self._provider}
        written = path.stat().st_mtime_ns
        with scratch_folder() as folder:
            facts = self._ask(job | {"context": keep_at and str(keep_at)}, folder)
            if _is_all_on_cpu(facts):
                raise _refusal(name, _first_error((folder / "log.txt").read_bytes()))

        def call(feeds: Tensors) -> Arrays:
            # A child that has failed is replaced, and the next one reads the file again.
            if self._has_failed and Path(job["model"]).stat().st_mtime_ns != written:
                raise InputError("the package has changed since it was opened; open it again")
            with scratch_folder() as folder:
                np.savez(folder / "inputs.npz", *feeds.values())
                self._ask(job | {"inputs": list(feeds)}, folder)
                with np.load(folder / "outputs.npz") as arrays:
                    return named(facts["outputs"], list(arrays.values()))

        return call, facts

    def _ask(self, job: Job, folder: Path) -> Job:
        outcome = self._worker.run(job, folder, Emulator.time_limit)
        if outcome.failure:
            self._has_failed = True
            name = Path(job["model"]).name
            raise InputError(f"'{name}' failed on the emulator: {outcome.failure}")
        return outcome.answer


def _logged_error(action: Callable[[], object]) -> str:
    """The first error that ONNX Runtime logs. Python can read that log only on standard error."""
    with tempfile.TemporaryFile() as log:
        usual = os.dup(_STANDARD_ERROR)
        try:
            os.dup2(log.fileno(), _STANDARD_ERROR)
            action()
        finally:
            os.dup2(usual, _STANDARD_ERROR)
            os.close(usual)
        log.seek(0)
        return _first_error(log.read())


class RealNpu:
    def __init__(self, provider: Mapping[str, str], threads: int) -> None:
        self._npu = find_npu("run on the CPU or the emulator")
        self._provider, self._threads = provider, threads

    def _session(self, model: Path | bytes, name: str, **more: Any) -> Any:
        with explaining(f"cannot load '{name}'"):
            return open_session(model, self._npu, self._provider, threads=self._threads, **more)

    def open(self, model: Path | bytes, name: str, keep_at: Path | None) -> tuple[Call, Job]:
        """Return a function that runs the model, and the `described` facts of its session."""
        config = writing_context(keep_at, as_one_file=True) if keep_at else {}
        session = self._session(model, name, config=config)
        if not _is_all_on_cpu(facts := described(session)):
            return call_of(session, name), facts
        # A provider that cannot start gives the reason only in its log, so open the session again
        # with logging on.
        cause = _logged_error(lambda: self._session(model, name, log_level=LOG_ERRORS))
        raise _refusal(name, cause)
