"""`wavefold measure`: times ONNX models on a device, and compares their outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from wavefold.check.compare import snr_db
from wavefold.devices import open_device
from wavefold.devices.protocol import Device
from wavefold.formats.onnx.file import OnnxFile
from wavefold.formats.onnx.inputs import feeds_to_try, signature_of
from wavefold.formats.onnx.package_files import MANIFEST
from wavefold.formats.onnx.rate import sample_for
from wavefold.formats.onnx.staging import stage_model
from wavefold.formats.samples import file_of
from wavefold.formats.source import Outputs
from wavefold.options import MeasureOptions, Progress
from wavefold.support.errors import InputError
from wavefold.support.files import require_writable


@dataclass(frozen=True)
class Timing:
    file: str
    median_us: float
    p10_us: float  # a tenth of the runs were faster than this
    p90_us: float  # a tenth of the runs were slower than this
    speedup: float  # over the first model
    snr_db: float  # of its worst output against the first model's; 200 when equal
    ops_off_chip: int


def _worst_snr(first: Outputs, other: Outputs) -> float:
    def fitted(name: str) -> Any:
        fits = name in other and np.shape(other[name]) == np.shape(first[name])
        return other[name] if fits else np.nan

    return min(snr_db(first[name], fitted(name)) for name in first)


def _files(path: Path) -> list[Path]:
    if (path / MANIFEST).is_file():
        raise InputError(f"'{path}' is a package, which is timed part by part; measure it alone")
    files = sorted(path.glob("*.onnx")) if path.is_dir() else [path]
    if not files:
        raise InputError(f"the folder '{path}' has no .onnx file; name one that does")
    return files


def require_runs(given: MeasureOptions) -> None:
    if given.runs < 1:
        raise InputError(f"--runs is {given.runs}; give 1 or more")


def device_for(given: MeasureOptions) -> Device:
    return open_device(given.on, given.device, "use --on adb, --on aihub or --on cpu")


def percentiles(microseconds: Sequence[float]) -> tuple[float, float, float]:
    """The median, the 10th percentile and the 90th, in the order of Timing's fields."""
    median, low, high = map(float, np.percentile(microseconds, (50, 10, 90)))
    return median, low, high


def measure(given: MeasureOptions, progress: Progress) -> tuple[Device, list[Timing]]:
    """Time models with the same inputs. The fastest comes first."""
    require_runs(given)
    first, *others = (file for path in given.models for file in _files(Path(path)))
    source, rest = OnnxFile(first, given).beside(others, None)
    builts = [source.original, *rest]
    models = [built.model for built in builts]
    require_writable([given.json], [file_of(given.sample), *(f for m in models for f in m.files)])
    device = device_for(given)
    sample = sample_for(source.model, given.sample, signature_of(source.model))
    feeds = next(feeds_to_try(source.model, sample), None)
    if feeds is None:
        raise InputError(f"wavefold cannot make inputs for '{first}'; give real ones with --sample")
    stages = [partial(stage_model, model) for model in models]
    all_feeds = [built.own_feeds(feeds) for built in builts]
    results = device.time(stages, all_feeds, given.runs, progress)

    timings = []
    for model, built, result in zip(models, builts, results, strict=True):
        file = str(model.files[0])
        if result.failure:
            raise InputError(
                f"'{file}' does not run ({result.failure}); "
                "leave it out or, if its inputs are the cause, give real ones with --sample"
            )
        median, low, high = percentiles(result.microseconds)
        speedup = float(np.median(results[0].microseconds)) / median
        snr = _worst_snr(results[0].outputs, built.as_original(result.outputs))
        timings.append(Timing(file, median, low, high, speedup, snr, result.ops_off_chip))
    return device, sorted(timings, key=lambda timing: timing.median_us)
