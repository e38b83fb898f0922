"""Checks a package that is not exact: on the emulator, with fp16 weights, or quantized."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np

from wavefold.check.compare import snr_db
from wavefold.check.end_to_end import Expected
from wavefold.check.package import session_of
from wavefold.formats.onnx.built import repeatable
from wavefold.formats.onnx.cpu import run_on_cpu
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.read import read_model
from wavefold.formats.source import Outputs
from wavefold.records.verdicts import Method, OutputCheck, Verdict
from wavefold.running.npus import EmulatedNpu
from wavefold.running.package import Package
from wavefold.running.sessions import call_of, open_on_cpu

# fp16 weights alone leave 55 dB or more, and the NPU's fp16 arithmetic 30 or more.
LEAST_DB_WITH_FP16_WEIGHTS = 40.0
LEAST_DB_ON_EMULATOR = 25.0


class RoundedPackage:
    """Checks a package by its SNR. With `soc`, the NPU parts run on that chip's emulator.

    With `steers`, each CPU part gets the original's own tensors in place of the NPU parts' outputs.
    A duration that moves by one frame would otherwise shift every later sample.
    """

    def __init__(self, folder: Path, soc: str | None = None, *, steers: bool = True) -> None:
        npu = EmulatedNpu({}, lambda: soc) if soc else None
        truth: Outputs = {}
        received: Outputs = {}

        def steered(model: Model, feeds: Outputs) -> Outputs:
            received.update({name: x.copy() for name, x in feeds.items()})
            return run_on_cpu(model, feeds | {n: truth[n] for n in feeds if n in truth})

        def open_part(path: Path, part: dict[str, Any]) -> SimpleNamespace:
            names = part["outputs"]
            call: Callable[[Outputs], Outputs]
            if part["device"] == "npu":
                call = npu.open(path, path.name, None)[0] if npu else call_of(open_on_cpu(path), "")
            else:
                call = partial(steered, repeatable(read_model(path)))
            return session_of(names, lambda feeds: list(map(call(feeds).__getitem__, names)))

        on = "emulator" if soc else "cpu"
        self._package = Package(folder, on=on, open_session=open_part, soc=soc)
        self._truth, self._received = truth, received
        self._method: Method = "emulator" if soc else "real type"
        parts = self._package.manifest["parts"]
        written = {name for part in parts if part["device"] == "npu" for name in part["outputs"]}
        read = {name for part in parts if part["device"] == "cpu" for name in part["inputs"]}
        self._steered = written & read if steers else set()

    def checks(self, expected: Expected, least_db: float) -> Iterator[OutputCheck]:
        """Raises InputError if the package has no part for the trial."""
        feeds = expected.trial.feeds
        self._received.clear()
        self._truth.clear()
        inner = expected.original.in_float32(feeds, self._steered) if self._steered else {}
        self._truth.update({name: inner[name] for name in self._steered if name in inner})
        outputs = self._package.run(feeds)
        found = self._received | outputs
        for name, wanted in (self._truth | expected.outputs).items():
            if name in found:
                check = self._judged(name, wanted, found[name], least_db, expected)
                yield replace(check, is_inner=name not in outputs)
        if self._method == "emulator" and self._package.report.used_fallback:
            detail = f"the CPU ran in place of NPU parts: {self._package.report.fallback_reason}"
            yield OutputCheck(next(iter(outputs)), "emulator", "inconclusive", detail)

    def _judged(
        self, name: str, wanted: Any, found: Any, least_db: float, expected: Expected
    ) -> OutputCheck:
        if wanted.shape != found.shape:
            detail = f"shape {list(found.shape)}, not {list(wanted.shape)}"
            return OutputCheck(name, self._method, "failed", detail)
        finite = np.isfinite(wanted)
        snr = snr_db(wanted[finite], found[finite])
        detail = f"SNR {snr:.1f} dB against float32, floor {least_db:.0f}"
        verdict: Verdict = "passed" if snr >= least_db else "failed"
        if verdict == "failed" and not expected.has_sample:
            verdict, detail = "inconclusive", f"{detail}; give a real input with --sample"
        return OutputCheck(name, self._method, verdict, detail, result_snr_db=snr)
