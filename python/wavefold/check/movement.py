"""Counts the rounded values, such as durations, that the NPU's fp16 moves."""

import math
from collections.abc import Collection, Sequence
from pathlib import Path

import numpy as np

from wavefold import _core
from wavefold.check.package import OpenOnChip, WatchedPackage
from wavefold.formats.source import Outputs
from wavefold.support.errors import RunError

_FAR = 1e9  # stands for NaN and infinity, which JSON cannot hold


def count_moved(
    folder: Path,
    rounded: Collection[str],
    samples: Sequence[Outputs],
    on_chip: OpenOnChip,
    *,
    on_emulator: bool,
) -> _core.Movement:
    """Count the `rounded` values that change when the parts that `on_chip` opens run in fp16.

    The baseline is the same package in float32.
    """
    exact = WatchedPackage(folder, also=rounded)
    in_fp16 = WatchedPackage(folder, on_chip, also=rounded)
    values, moved, farthest = 0, 0, 0.0
    for sample in samples:
        before = exact.run(sample)
        if before.report.used_fallback:
            continue
        try:
            after = in_fp16.run(sample)
        except RunError:  # A value has moved so far that a later op fails.
            return _core.Movement(values + 1, moved + 1, _FAR, on_emulator)
        for name in rounded:
            wanted, found = (run.tensors[name].astype(np.float64) for run in (before, after))
            is_comparable = wanted.shape == found.shape
            steps = np.abs(found - wanted) if is_comparable else np.full(wanted.shape, math.inf)
            values += steps.size
            moved += int(np.count_nonzero(steps))
            farthest = max(
                farthest, float(np.nan_to_num(steps, nan=_FAR, posinf=_FAR).max(initial=0))
            )
    return _core.Movement(values, moved, farthest, on_emulator)
