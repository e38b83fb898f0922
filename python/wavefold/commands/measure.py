"""`wavefold measure`: times ONNX models on a device, and compares their outputs."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np

from wavefold.check.compare import snr_db
from wavefold.devices.protocol import Device
from wavefold.formats.onnx.built import OnnxBuilt
from wavefold.formats.onnx.inputs import feeds_to_try, signature_of
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.pairs import moved_between
from wavefold.formats.onnx.staging import stage_model
from wavefold.formats.samples import Sample, read_sample
from wavefold.formats.source import Outputs
from wavefold.options import Progress
from wavefold.support.errors import InputError


@dataclass(frozen=True)
class Timing:
    file: str
    median_us: float
    p10_us: float  # a tenth of the runs were faster
    p90_us: float  # and a tenth slower
    speedup: float  # over the first model
    snr_db: float  # of its worst output against the first model's; 200 when equal
    ops_off_chip: int


def _worst_snr(first: Outputs, other: Outputs) -> float:
    def fitted(name: str) -> Any:
        fits = name in other and np.shape(other[name]) == np.shape(first[name])
        return other[name] if fits else np.nan

    return min(snr_db(first[name], fitted(name)) for name in first)


def measure(
    models: Sequence[Model], device: Device, runs: int, sample: Sample | None, progress: Progress
) -> list[Timing]:
    """Time models with the same inputs. The fastest comes first."""
    given = read_sample(sample, signature_of(models[0]), models[0].values)
    feeds = next(feeds_to_try(models[0], given), None)
    if feeds is None:
        raise InputError(
            f"wavefold cannot make inputs for '{models[0].files[0]}'; give real ones with --sample"
        )
    builts = [OnnxBuilt(model, models[0], moved_between(models[0], model)) for model in models]
    stages = [partial(stage_model, model) for model in models]
    results = device.time(stages, [built.own_feeds(feeds) for built in builts], runs, progress)

    timings = []
    for model, built, result in zip(models, builts, results, strict=True):
        file = str(model.files[0])
        if result.failure:
            raise InputError(
                f"'{file}' does not run ({result.failure}); "
                "leave it out or, if its inputs are the cause, give real ones with --sample"
            )
        low, median, high = map(float, np.percentile(result.microseconds, (10, 50, 90)))
        speedup = float(np.median(results[0].microseconds)) / median
        snr = _worst_snr(results[0].outputs, built.as_original(result.outputs))
        timings.append(Timing(file, median, low, high, speedup, snr, result.ops_off_chip))
    return sorted(timings, key=lambda timing: timing.median_us)
