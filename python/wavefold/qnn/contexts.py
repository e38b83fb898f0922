"""Compiles models ahead of time, into ONNX Runtime's context models."""

import threading
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from wavefold import _core
from wavefold.options.allowance import UNLIMITED, Allowance
from wavefold.qnn.compiler import job_for
from wavefold.qnn.worker import Worker
from wavefold.support.errors import RunError
from wavefold.support.files import scratch_folder


def qairt_version() -> str:
    """The installed QAIRT version, such as "2.51.0", read without loading Qualcomm's library."""
    from onnxruntime_qnn.build_and_package_info import qnn_version

    return str(qnn_version)


def compile_contexts(
    models: Sequence[Path],
    target: _core.Target,
    time_limit: float,
    allowance: Allowance = UNLIMITED,
    suffix: str = "",
) -> list[Path]:
    """Write NAME`suffix`_ctx.onnx and its binary beside each model, each within `time_limit`.

    Raises RunError, after removing the files already written. The binaries do not share their
    weights, since the emulator cannot load a binary with shared weights to check it.
    """
    cancelled = threading.Event()
    written: list[Path] = []

    def compile_one(model: Path) -> Path:
        with Worker(cancelled=cancelled, allowance=Allowance(1, allowance.seconds_left)) as worker:
            files = _compile(worker, model, f"{model.stem}{suffix}_ctx.onnx", target, time_limit)
        written.extend(files)
        return files[-1]

    # A long piece can take the memory of two jobs.
    with ThreadPoolExecutor(max(allowance.jobs // 2, 1)) as pool:
        try:
            return list(pool.map(compile_one, models))
        except BaseException:
            cancelled.set()
            pool.shutdown(cancel_futures=True)
            for file in written:
                file.unlink()
            raise


def _compile(
    worker: Worker, model: Path, name: str, target: _core.Target, time_limit: float
) -> list[Path]:
    """Gives the files that it wrote, with the context model last."""
    context = model.with_name(name)
    job = {"task": "context", "model": str(model.absolute()), "context": context.name}
    with scratch_folder(model.parent, context) as folder:
        outcome = worker.run(job_for(target) | job, folder, time_limit)
        if outcome.failure:
            raise RunError(f"'{model.name}': {outcome.failure}", gave_up=outcome.gave_up)
        binaries = [file for file in folder.glob("*.bin") if file.name.startswith(context.stem)]
        if not binaries:
            raise RunError(f"no part of '{model.name}' runs on the NPU")
        files = (*binaries, folder / context.name)
        return [file.replace(model.with_name(file.name)) for file in files]
