"""The child process: reads one job a line as JSON, and answers each with a line.

Run as a script, it compiles and emulates ONNX models. It imports nothing of wavefold, so that it
starts fast. That is also why `open_session`, the one place where Python sets ONNX Runtime up, is
here. Another script can `serve` tasks of its own.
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
    # Otherwise a QDQ model's first and last ops go to the CPU whenever CPU fallback is allowed.
    "offload_graph_io_quantization": "0",
}

FASTEST_MODE = "burst"
_VERBOSE, LOG_ERRORS, _SILENT = 0, 3, 4  # ONNX Runtime's levels of logging
_PR_SET_PDEATHSIG = 1

_kept: dict[str, Any] = {}  # sessions, by their model's path


def disable_telemetry() -> None:
    """Call before importing ONNX Runtime, or it sends telemetry and leaves a log per process."""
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


def open_session(
    model: Path | bytes,
    device: Any = None,
    provider: Mapping[str, str] | None = None,
    *,
    config: Mapping[str, str] | None = None,
    threads: int = 0,
    log_level: int = _SILENT,
    fuses: bool = False,
    saves_memory: bool = False,
) -> Any:
    """Open a session on `device`, one of `qnn_devices`, or else on the CPU.

    `provider` overrules our QNN options. On the CPU, graph optimizations are off unless `fuses` is
    set. They change the rounding slightly, and some models amplify that until a package no longer
    matches its original.
    """
    import onnxruntime as ort

    options = ort.SessionOptions()
    options.log_severity_level = log_level
    options.intra_op_num_threads = threads
    options.enable_cpu_mem_arena = not saves_memory
    entries = {
        # An idle session's threads would spin, and take cores from the session that is running.
        "session.intra_op.allow_spinning": "0",
        "session.disable_prepacking": str(int(saves_memory)),
        "session.record_ep_graph_assignment_info": "1",
    }
    for key, value in {**entries, **(config or {})}.items():
        options.add_session_config_entry(key, value)
    if device is None:
        if not fuses:
            options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
        return ort.InferenceSession(model, options, ["CPUExecutionProvider"], enable_fallback=0)

    import onnxruntime_qnn as qnn

    settings = {**HTP_OPTIONS, **(provider or {})}
    # The provider tells the DSP where to find its libraries only if the backend's path is absolute.
    if settings.get("backend_type", "htp") == "htp":
        settings.pop("backend_type", None)
        settings.setdefault("backend_path", qnn.get_qnn_htp_path())
    options.add_provider_for_devices([device], settings)
    return ort.InferenceSession(model, options, enable_fallback=0)


def _session(job: Job, config: dict[str, str], provider: dict[str, str]) -> Any:
    import onnxruntime as ort

    # The QNN provider reads this level once, and a session can only log less.
    ort.set_default_logger_severity(_VERBOSE)
    # On x86 the provider lists the emulator as a CPU.
    device = min(qnn_devices(), key=lambda d: d.device.type != ort.OrtHardwareDeviceType.CPU)
    chip = {"soc_model": str(job["soc_model"]), "vtcm_mb": str(job["vtcm_mb"])}
    log_level = _VERBOSE if job.get("verbose") else LOG_ERRORS
    return open_session(
        Path(job["model"]), device, chip | provider, config=config, log_level=log_level
    )


def off_chip_ops(session: Any) -> list[tuple[str, str]]:
    parts = session.get_provider_graph_assignment_info()
    on_cpu = (part for part in parts if part.ep_name == "CPUExecutionProvider")
    return [(node.name, node.op_type) for part in on_cpu for node in part.get_nodes()]


def parts_on_chip(session: Any) -> int:
    parts = session.get_provider_graph_assignment_info()
    return sum(part.ep_name != "CPUExecutionProvider" for part in parts)


def described(session: Any) -> Job:
    """What the runtime needs to know of a session on one of `qnn_devices`, as JSON."""
    return {
        "inputs": [(value.name, value.type, value.shape) for value in session.get_inputs()],
        "outputs": [value.name for value in session.get_outputs()],
        "metadata": session.get_modelmeta().custom_metadata_map,
        "off_chip": off_chip_ops(session),
        "parts_on_chip": parts_on_chip(session),
    }


def writing_context(file: str | Path, *, as_one_file: bool = False) -> dict[str, str]:
    return {
        "ep.context_enable": "1",
        "ep.context_embed_mode": str(int(as_one_file)),
        "ep.context_file_path": str(Path(file).resolve()),
    }


def _compile(job: Job) -> Job:
    config = writing_context("context.onnx")
    provider = {
        "profiling_level": "optrace" if job["schematic"] else "basic",
        "profiling_file_path": str(Path("profile.csv").resolve()),
    }
    return {"off_chip": off_chip_ops(_session(job, config, provider))}


def _write_context(job: Job) -> Job:
    _session(job, writing_context(job["context"]), {})
    return {}


def _run_on_files(session: Any, job: Job) -> None:
    import numpy as np

    with np.load("inputs.npz") as arrays:
        feeds = {name: arrays[f"arr_{index}"] for index, name in enumerate(job["inputs"])}
    np.savez("outputs.npz", *session.run(None, feeds))


def _run_kept(job: Job) -> Job:
    """Load a model unless it is loaded. Run it if the job has inputs, and else describe it."""
    if job["model"] not in _kept:
        kept_at = job.get("context")
        config = writing_context(kept_at, as_one_file=True) if kept_at else {}
        _kept[job["model"]] = _session(job, config, job["provider"])
    if "inputs" not in job:
        return described(_kept[job["model"]])
    _run_on_files(_kept[job["model"]], job)
    return {}


def _emulate(job: Job) -> Job:
    session = _session(job, {}, {})
    _run_on_files(session, job)
    return {"off_chip": off_chip_ops(session), "parts_on_chip": parts_on_chip(session)}


def _answer(job: Job, tasks: Tasks) -> Job:
    os.chdir(job["folder"])  # the compiler writes its schematic to the working directory
    with Path("log.txt").open("wb") as log, Path(os.devnull).open("wb") as nowhere:
        os.dup2(log.fileno(), 1)
        os.dup2(log.fileno(), 2)
        # Only Linux kills a child when its parent dies. Elsewhere this timer, which needs no GIL,
        # ends a hung child.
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
    """Answer jobs until the parent exits. Each runs in its folder, and prints to log.txt there."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent handles Ctrl-C
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)
        if os.getppid() != int(sys.argv[1]):
            return
    disable_telemetry()
    answers = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # keep the QNN library's banner out of the answers
    for line in sys.stdin:
        print(json.dumps(_answer(json.loads(line), tasks)), file=answers, flush=True)


if __name__ == "__main__":
    serve({"compile": _compile, "context": _write_context, "emulate": _emulate, "run": _run_kept})
