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
from wavefold.qnn.child import HTP_OPTIONS, off_chip_ops, qnn_devices
from wavefold.qnn.compiler import MODEL_FILE, Stager
from wavefold.support.errors import InputError
from wavefold.support.files import scratch_folder
from wavefold.support.text import one_line

_ERRORS_ONLY = 3


def find_npu(other_ways: str) -> Any:
    """The QNN provider also lists its emulator, as a CPU. That one is never a device to time."""
    qnn.require_installed("the NPU", other_ways)
    npus = [d for d in qnn_devices() if d.device.type == ort.OrtHardwareDeviceType.NPU]
    if not npus:
        raise InputError(
            f"this machine has no Qualcomm NPU; run this on a Snapdragon, or {other_ways}"
        )
    return npus[0]


def _session(path: Path, npu: Any) -> Any:
    options = ort.SessionOptions()
    options.log_severity_level = _ERRORS_ONLY
    # An idle session's threads would spin, and take the cores from the one being timed.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    options.add_session_config_entry("session.record_ep_graph_assignment_info", "1")
    if npu is not None:
        import onnxruntime_qnn

        settings = {
            "backend_path": onnxruntime_qnn.get_qnn_htp_path(),
            **HTP_OPTIONS,
            "htp_performance_mode": "burst",
        }
        options.add_provider_for_devices([npu], settings)
    return ort.InferenceSession(str(path), options, enable_fallback=0)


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
        parts = session.get_provider_graph_assignment_info()
        if self._npu and all(part.ep_name == "CPUExecutionProvider" for part in parts):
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
