"""Opens a package's NPU parts: on the emulator in a child process, or on this machine's NPU."""

import os
import re
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
import onnxruntime as ort

from wavefold import _core, qnn
from wavefold.devices.local import find_npu
from wavefold.qnn.child import HTP_OPTIONS, Job
from wavefold.qnn.compiler import job_for
from wavefold.qnn.emulator import Emulator
from wavefold.qnn.worker import Worker
from wavefold.running.arrays import Arrays
from wavefold.running.sessions import explaining, quiet_options
from wavefold.support.errors import InputError
from wavefold.support.files import scratch_folder

_ERRORS = 3
_STANDARD_ERROR = 2
_LOGGED_ERROR = re.compile(r"\[E:onnxruntime[^\]]*\] ([^\n\x1b]*)")


class _EmulatedSession:
    def __init__(self, npu: "EmulatedNpu", job: Job) -> None:
        self._npu, self._job = npu, job
        self._written = self._last_written()
        with scratch_folder() as folder:
            self._outputs = npu.ask(job, folder)["outputs"]

    def _last_written(self) -> int:
        return Path(self._job["model"]).stat().st_mtime_ns

    def get_outputs(self) -> list[SimpleNamespace]:
        return [SimpleNamespace(name=name) for name in self._outputs]

    def run(self, _: None, feeds: Arrays) -> list[Any]:
        # A child that has failed is replaced, and the next one reads the file again.
        if self._npu.has_failed and self._last_written() != self._written:
            raise InputError("the package has changed since it was opened; open it again")
        with scratch_folder() as folder:
            np.savez(folder / "inputs.npz", *feeds.values())
            self._npu.ask({**self._job, "inputs": list(feeds)}, folder)
            with np.load(folder / "outputs.npz") as arrays:
                return list(arrays.values())


class EmulatedNpu:
    """One child holds every part, and ends when the last of their sessions is dropped."""

    def __init__(self) -> None:
        qnn.require_installed("the emulator", "run on the CPU")
        self._worker = Worker(keeps_models=True)
        self.has_failed = False
        weakref.finalize(self, self._worker.stop)

    def open(self, path: Path, soc: str) -> _EmulatedSession:
        job = {**job_for(_core.find_chip(soc).target), "task": "run", "model": str(path)}
        return _EmulatedSession(self, job)

    def ask(self, job: Job, folder: Path) -> Job:
        outcome = self._worker.run(job, folder, Emulator.time_limit)
        if outcome.failure:
            self.has_failed = True
            name = Path(job["model"]).name
            raise InputError(f"'{name}' failed on the emulator: {outcome.failure}")
        return outcome.answer


def _logged_error(action: Callable[[], object]) -> str:
    """The first that ONNX Runtime logs. From Python its log can only be had on standard error."""
    with tempfile.TemporaryFile() as log:
        usual = os.dup(_STANDARD_ERROR)
        try:
            os.dup2(log.fileno(), _STANDARD_ERROR)
            action()
        finally:
            os.dup2(usual, _STANDARD_ERROR)
            os.close(usual)
        log.seek(0)
        found = _LOGGED_ERROR.search(log.read().decode(errors="replace"))
    return found[1].strip() if found else ""


class RealNpu:
    def __init__(self) -> None:
        self._npu = find_npu("run on the CPU or the emulator")

    def _session(self, path: Path, *, logs_errors: bool = False) -> ort.InferenceSession:
        import onnxruntime_qnn

        options = quiet_options()
        if logs_errors:
            options.log_severity_level = _ERRORS
        options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
        settings = {"backend_path": onnxruntime_qnn.get_qnn_htp_path(), **HTP_OPTIONS}
        options.add_provider_for_devices([self._npu], settings)
        with explaining(f"cannot load '{path.name}'"):
            return ort.InferenceSession(str(path), options, enable_fallback=0)

    def open(self, path: Path, soc: str) -> ort.InferenceSession:
        session = self._session(path)
        providers = {part.ep_name for part in session.get_provider_graph_assignment_info()}
        if providers != {"CPUExecutionProvider"}:
            return session
        # A provider that cannot start only logs why, so it is asked again with its log on.
        cause = _logged_error(lambda: self._session(path, logs_errors=True))
        raise InputError(f"the NPU cannot run '{path.name}': {cause or 'it takes none of its ops'}")


NPUS: dict[str, type[EmulatedNpu | RealNpu]] = {"emulator": EmulatedNpu, "npu": RealNpu}
