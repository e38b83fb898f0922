"""Times models on this machine, through ONNX Runtime."""

import time
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort

from wavefold import qnn
from wavefold.check.compare import snr_db
from wavefold.check.samples import Sample, read_sample
from wavefold.onnx_io.built import turned
from wavefold.onnx_io.cpu import loadable
from wavefold.onnx_io.inputs import Feeds, feeds_to_try, signature_of
from wavefold.onnx_io.model import Model
from wavefold.onnx_io.pairs import moved_between
from wavefold.onnx_io.write import write_with_external_data
from wavefold.pipeline.options import Progress
from wavefold.qnn.child import HTP_OPTIONS, off_chip_ops, qnn_devices
from wavefold.sources import Outputs
from wavefold.support.errors import InputError
from wavefold.support.files import scratch_folder
from wavefold.support.text import one_line

_WARM_UP_RUNS = 3
_ERRORS_ONLY = 3


@dataclass(frozen=True)
class Timing:
    file: str
    median_us: float
    p10_us: float  # a tenth of the runs were faster
    p90_us: float  # and a tenth slower
    speedup: float  # over the first model
    snr_db: float  # of its worst output against the first model's; 200 when equal
    ops_off_chip: int


def find_npu() -> Any:
    """The QNN provider also lists its emulator, as a CPU. That one is never a device to time."""
    qnn.require_installed("the NPU", "use --on cpu")
    npus = [d for d in qnn_devices() if d.device.type == ort.OrtHardwareDeviceType.NPU]
    if not npus:
        raise InputError(
            "this machine has no Qualcomm NPU, and the emulator's time says nothing of one; "
            "run this on a Snapdragon, or use --on cpu"
        )
    return npus[0]


class _Contestant:
    def __init__(self, model: Model, path: Path, npu: Any) -> None:
        self.model = model
        self.seconds: list[float] = []
        self._feeds: Feeds = {}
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
        write_with_external_data(loadable(model), path)
        self._session = ort.InferenceSession(str(path), options, enable_fallback=0)
        self.ops_off_chip = 0 if npu is None else len(off_chip_ops(self._session))

    def warm_up(self, feeds: Feeds) -> Outputs:
        self._feeds = feeds
        outputs = [self._session.run(None, feeds) for _ in range(_WARM_UP_RUNS)][-1]
        names = (value.name for value in self.model.proto.graph.output)
        return dict(zip(names, outputs, strict=True))

    def time_once(self) -> None:
        start = time.perf_counter()
        self._session.run(None, self._feeds)
        self.seconds.append(time.perf_counter() - start)


def _worst_snr(first: Outputs, other: Outputs) -> float:
    def fitted(name: str) -> Any:
        fits = name in other and np.shape(other[name]) == np.shape(first[name])
        return other[name] if fits else np.nan

    return min(snr_db(first[name], fitted(name)) for name in first)


def measure(
    models: Sequence[Model], npu: Any, runs: int, sample: Sample | None, progress: Progress
) -> list[Timing]:
    """Time models with the same inputs, on `npu` or else the CPU. The fastest comes first."""
    feeds = next(feeds_to_try(models[0], read_sample(sample, signature_of(models[0]))), {})
    contestants, outputs = [], []
    with scratch_folder() as folder:
        for index, model in enumerate(models):
            progress(f"Loading {model.files[0]}")
            moved = moved_between(models[0], model)
            try:
                contestants.append(_Contestant(model, folder / f"{index}.onnx", npu))
                own = contestants[-1].warm_up(turned(feeds, moved))
                outputs.append(turned(own, moved, back=True))
            except OSError:
                raise
            except Exception as error:  # ONNX Runtime's errors share no narrower base
                raise InputError(
                    f"'{model.files[0]}' does not run ({one_line(error)}); "
                    "leave it out, or give real inputs with --sample"
                ) from None
        progress(f"Timing {runs} runs of each")
        for run in range(runs):  # in turns, so that heat and load weigh on all alike
            for index in range(len(contestants)):
                contestants[(run + index) % len(contestants)].time_once()

    timings = []
    for contestant, own in zip(contestants, outputs, strict=True):
        low, median, high = (
            1e6 * float(t) for t in np.percentile(contestant.seconds, (10, 50, 90))
        )
        speedup = 1e6 * float(np.median(contestants[0].seconds)) / median
        file, snr = str(contestant.model.files[0]), _worst_snr(outputs[0], own)
        timings.append(Timing(file, median, low, high, speedup, snr, contestant.ops_off_chip))
    return sorted(timings, key=lambda timing: timing.median_us)
