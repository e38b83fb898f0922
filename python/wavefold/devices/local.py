"""Times models on this machine, through ONNX Runtime."""

import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import onnxruntime as ort

from wavefold import qnn
from wavefold.devices.protocol import (
    ALL_ON_CPU,
    IN_TURNS,
    WARM_UP_RUNS,
    Arrays,
    Measured,
    in_turns,
    why_incomplete,
)
from wavefold.options import Progress
from wavefold.qnn.child import (
    FASTEST_MODE,
    LOG_ERRORS,
    off_chip_ops,
    open_session,
    parts_on_chip,
    qnn_devices,
)
from wavefold.qnn.compiler import MODEL_FILE, Stager
from wavefold.support.errors import InputError
from wavefold.support.files import scratch_folder
from wavefold.support.text import one_line


def find_npu(other_ways: str) -> Any:
    """Return this machine's real NPU. Raises InputError, with `other_ways` as advice, if none.

    The QNN provider also lists its emulator, and may list a virtual NPU that only compiles.
    """
    qnn.require_installed("the NPU", other_ways)
    npus = [d for d in qnn_devices() if d.device.type == ort.OrtHardwareDeviceType.NPU]
    npus = [d for d in npus if d.device.metadata.get("is_virtual") != "1"]
    if not npus:
        raise InputError(
            f"this machine has no Qualcomm NPU; run this on a Snapdragon, or {other_ways}"
        )
    return npus[0]


def _session(path: Path, npu: Any) -> Any:
    provider = {"htp_performance_mode": FASTEST_MODE}
    return open_session(path, npu, provider, log_level=LOG_ERRORS, fuses=True)


def _microseconds_of_a_run(session: Any, feeds: Arrays) -> float:
    start = time.perf_counter()
    session.run(None, feeds)
    return 1e6 * (time.perf_counter() - start)


class Local:
    """The NPU from `find_npu` or, given None, the CPU."""

    soc = None
    note = IN_TURNS

    def __init__(self, npu: Any) -> None:
        self._npu = npu
        self.name = "this machine's " + ("NPU" if npu else "CPU, which says nothing of an NPU")

    def _warmed_up(self, stage: Stager, feeds: Arrays, folder: Path) -> tuple[Any, Measured]:
        folder.mkdir()
        staged = stage(folder)
        if failure := why_incomplete(staged):
            return None, Measured(failure=failure)
        try:
            session = _session(folder / MODEL_FILE, self._npu)
            outputs = [session.run(None, feeds) for _ in range(WARM_UP_RUNS)][-1]
        except OSError:
            raise
        except Exception as error:  # ONNX Runtime's errors share no narrower base
            return None, Measured(failure=one_line(error))
        off_chip = len(off_chip_ops(session)) if self._npu else 0
        if self._npu and not parts_on_chip(session):
            return None, Measured(ops_off_chip=off_chip, failure=ALL_ON_CPU)
        return session, Measured([], dict(zip(staged.outputs, outputs, strict=True)), off_chip)

    def time(
        self, stages: Sequence[Stager], feeds: Sequence[Arrays], runs: int, progress: Progress
    ) -> list[Measured]:
        results, running = [], []
        with scratch_folder() as folder:
            for index, (stage, own) in enumerate(zip(stages, feeds, strict=True)):
                progress(f"Loading model {index + 1} of {len(stages)}")
                session, measured = self._warmed_up(stage, own, folder / str(index))
                results.append(measured)
                if session:
                    running.append((session, own, measured))
            progress(f"Timing {runs} runs of each")
            for turn in range(runs):
                for session, own, measured in in_turns(running, turn):
                    measured.microseconds.append(_microseconds_of_a_run(session, own))
        return results
