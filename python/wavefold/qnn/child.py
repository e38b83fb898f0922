"""The child process: reads one job a line as JSON, and answers each with a line.

Run as a script, it compiles and emulates ONNX models. It imports nothing of wavefold, so that it
starts fast. Another script can `serve` tasks of its own.
"""

import ctypes
import faulthandler
import json
import os
import signal
import sys
from collections.abc import Callable, Mapping
from functools import cache
from pathlib import Path
from typing import Any

Job = dict[str, Any]
Tasks = Mapping[str, Callable[[Job], Job]]

HTP_OPTIONS = {
    "enable_htp_fp16_precision": "1",
    "htp_graph_finalization_optimization_mode": "3",
    # Or else a QDQ model's first and last ops go to the CPU whenever any op may.
    "offload_graph_io_quantization": "0",
}

_VERBOSE, _ERRORS = 0, 3
_PR_SET_PDEATHSIG = 1

_kept: dict[str, Any] = {}  # sessions, by their model's path


def disable_telemetry() -> None:
    """Call before importing ONNX Runtime, which else reports home and leaves a log per process."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")


@cache
def qnn_devices() -> list[Any]:
    import onnxruntime as ort
    import onnxruntime_qnn as qnn

    try:
        ort.register_execution_provider_library(qnn.EP_NAME, qnn.get_library_path())
    except Exception as error:
        raise ImportError(str(error)) from error
    return [device for device in ort.get_ep_devices() if device.ep_name == qnn.EP_NAME]


def _session(job: Job, config: dict[str, str], provider: dict[str, str]) -> Any:
    import onnxruntime as ort
    import onnxruntime_qnn as qnn

    ort.set_default_logger_severity(_VERBOSE)  # the provider reads it once; a session asks for less
    options = ort.SessionOptions()
    options.log_severity_level = _VERBOSE if job.get("verbose") else _ERRORS
    for key, value in {**config, "session.record_ep_graph_assignment_info": "1"}.items():
        options.add_session_config_entry(key, value)
    # On x86 the provider lists the emulator as a CPU.
    devices = sorted(qnn_devices(), key=lambda d: d.device.type != ort.OrtHardwareDeviceType.CPU)
    options.add_provider_for_devices(
        devices[:1],
        {
            "backend_path": qnn.get_qnn_htp_path(),
            "soc_model": str(job["soc_model"]),
            "vtcm_mb": str(job["vtcm_mb"]),
            **HTP_OPTIONS,
            **provider,
        },
    )
    return ort.InferenceSession(job["model"], sess_options=options, enable_fallback=0)


def off_chip_ops(session: Any) -> list[tuple[str, str]]:
    parts = session.get_provider_graph_assignment_info()
    on_cpu = (part for part in parts if part.ep_name == "CPUExecutionProvider")
    return [(node.name, node.op_type) for part in on_cpu for node in part.get_nodes()]


def _writing_context(file: str) -> dict[str, str]:
    return {
        "ep.context_enable": "1",
        "ep.context_embed_mode": "0",
        "ep.context_file_path": str(Path(file).resolve()),
    }


def _compile(job: Job) -> Job:
    config = _writing_context("context.onnx")
    provider = {
        "profiling_level": "optrace" if job["schematic"] else "basic",
        "profiling_file_path": str(Path("profile.csv").resolve()),
    }
    return {"off_chip": off_chip_ops(_session(job, config, provider))}


def _write_context(job: Job) -> Job:
    _session(job, _writing_context(job["context"]), {})
    return {}


def _run_on_files(session: Any, job: Job) -> None:
    import numpy as np

    with np.load("inputs.npz") as arrays:
        feeds = {name: arrays[f"arr_{index}"] for index, name in enumerate(job["inputs"])}
    np.savez("outputs.npz", *session.run(None, feeds))


def _run_kept(job: Job) -> Job:
    """Load a model unless it is loaded, and run it if the job has inputs."""
    if job["model"] not in _kept:
        _kept[job["model"]] = _session(job, {}, {})
    if "inputs" in job:
        _run_on_files(_kept[job["model"]], job)
    return {"outputs": [output.name for output in _kept[job["model"]].get_outputs()]}


def _emulate(job: Job) -> Job:
    session = _session(job, {}, {})
    _run_on_files(session, job)
    parts = session.get_provider_graph_assignment_info()
    on_chip = sum(part.ep_name != "CPUExecutionProvider" for part in parts)
    return {"off_chip": off_chip_ops(session), "parts_on_chip": on_chip}


def _answer(job: Job, tasks: Tasks) -> Job:
    os.chdir(job["folder"])  # the compiler writes its schematic to the working directory
    with Path("log.txt").open("wb") as log, Path(os.devnull).open("wb") as nowhere:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        # Only Linux ends a child with its parent. Elsewhere this timer, which needs no GIL, does.
        if sys.platform != "linux":
            faulthandler.dump_traceback_later(job["hung_after"], exit=True)
        try:
            answer = tasks[job["task"]](job)
        except Exception as error:
            answer = {
                "error": str(error) or type(error).__name__,
                "is_of_machine": isinstance(error, ImportError | OSError),
            }
        faulthandler.cancel_dump_traceback_later()
        os.dup2(nowhere.fileno(), 1)
        os.dup2(nowhere.fileno(), 2)
    os.chdir(Path(__file__).parent)  # Windows cannot remove a folder that is in use
    return answer


def serve(tasks: Tasks) -> None:
    """Answer jobs until the parent goes. Each runs in its folder, and prints to log.txt there."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent decides
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != int(sys.argv[1]):
            return
    disable_telemetry()
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # the library prints a banner
    for line in sys.stdin:
        print(json.dumps(_answer(json.loads(line), tasks)), file=answers, flush=True)


if __name__ == "__main__":
    serve({"compile": _compile, "context": _write_context, "emulate": _emulate, "run": _run_kept})
