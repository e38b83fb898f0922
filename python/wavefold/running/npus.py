"""Opens a package's NPU parts: on the emulator in a child process, or on this machine's NPU."""

import weakref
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


class _EmulatedSession:
    def __init__(self, npu: "EmulatedNpu", job: Job) -> None:
        self._npu, self._job = npu, job
        with scratch_folder() as folder:
            self._outputs = npu.ask(job, folder)["outputs"]

    def get_outputs(self) -> list[SimpleNamespace]:
        return [SimpleNamespace(name=name) for name in self._outputs]

    def run(self, _: None, feeds: Arrays) -> list[Any]:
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
        weakref.finalize(self, self._worker.stop)

    def open(self, path: Path, soc: str) -> _EmulatedSession:
        job = {**job_for(_core.find_chip(soc).target), "task": "run", "model": str(path)}
        return _EmulatedSession(self, job)

    def ask(self, job: Job, folder: Path) -> Job:
        outcome = self._worker.run(job, folder, Emulator.time_limit)
        if outcome.failure:
            name = Path(job["model"]).name
            raise InputError(f"'{name}' failed on the emulator: {outcome.failure}")
        return outcome.answer


class RealNpu:
    def __init__(self) -> None:
        self._npu = find_npu("run on the CPU or the emulator")

    def open(self, path: Path, soc: str) -> ort.InferenceSession:
        import onnxruntime_qnn

        options = quiet_options()
        settings = {"backend_path": onnxruntime_qnn.get_qnn_htp_path(), **HTP_OPTIONS}
        options.add_provider_for_devices([self._npu], settings)
        with explaining(f"cannot load '{path.name}'"):
            return ort.InferenceSession(str(path), options, enable_fallback=0)


NPUS: dict[str, type[EmulatedNpu | RealNpu]] = {"emulator": EmulatedNpu, "npu": RealNpu}
