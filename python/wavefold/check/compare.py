"""Judges one output of a result against the original's. Knows no framework."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wavefold.records.verdicts import Method, OutputCheck

TOLERANCE = 1e-4
ALLOWED_LOSS_DB: dict[Method, float] = {"real type": 0.5, "emulator": 1.0}
LOWEST_MEANINGFUL_SNR_DB = 20.0
# A difference counts as rounding noise up to this many times the effect of jitter on the original.
_ROOM_OVER_SENSITIVITY = 4
_LOOSEST_TOLERANCE = 0.05
# An error above this share of the peak marks a miscomputed sample: rounding spreads its error over
# all samples, whereas a compiler fault corrupts some of them entirely.
_SPOILED_SAMPLE = 0.2
_ROOM_BELOW_ROUNDING_DB = 10.0
_GOOD_ENOUGH_ALONE_DB = 25.0
# A result with this SNR passes with no baseline if the original's run is wrong, as after an fp16
# overflow.
_MENDED_DB = 40.0
_HIGHEST_SNR_DB = 200.0  # the SNR of equal signals, since JSON cannot hold infinity
_SAME_SIGNAL_DB = 100.0
# Below this SNR on a real input, a float model is of no use on the chip, whatever the cause.
_LOWEST_USABLE_SNR_DB = 10.0

_Signal = NDArray[np.float64]


def _signal(values: ArrayLike) -> _Signal:
    return np.asarray(values, dtype=np.float64)


def snr_db(reference: ArrayLike, signal: ArrayLike) -> float:
    """The ratio of the reference's power to that of the difference, within +-200 dB."""
    with np.errstate(all="ignore"):
        noise = float(np.square(_signal(signal) - _signal(reference)).sum())
        power = float(np.square(_signal(reference)).sum())
    if noise == 0:
        return _HIGHEST_SNR_DB
    if not (0 < power / noise < math.inf):
        return -_HIGHEST_SNR_DB
    return max(-_HIGHEST_SNR_DB, min(10 * math.log10(power / noise), _HIGHEST_SNR_DB))


def _peak(values: _Signal) -> float:
    return float(max(values.max(initial=0), -values.min(initial=0)))


def _finite_part(values: _Signal, finite: NDArray[np.bool_]) -> _Signal:
    return values if finite.all() else values[finite]  # a long output is slow to copy


def _asking(reason: str, has_sample: bool) -> str:
    return reason if has_sample else f"{reason}; give a real input with --sample"


def _shows_nothing(original: _Signal, has_sample: bool) -> str:
    if np.isnan(original).any():
        return _asking("the original gives NaN", has_sample)
    finite = _finite_part(original, np.isfinite(original))
    if not finite.any() or (finite.size > 1 and finite.min() == finite.max()):
        return _asking("the original gives a constant", has_sample)
    return ""


def largest_error(reference: ArrayLike, signal: ArrayLike) -> float:
    """The largest difference, relative to the reference's peak, over its finite samples.

    Infinite if the shapes differ, or if `signal` is not finite at one of those samples.
    """
    expected, actual = _signal(reference), _signal(signal)
    if expected.shape != actual.shape:
        return math.inf
    finite = np.isfinite(expected)
    wanted, found = _finite_part(expected, finite), _finite_part(actual, finite)
    return _peak(found - wanted) / (_peak(wanted) or 1) if np.isfinite(found).all() else math.inf


def ends_in_tanh(output: ArrayLike, ahead: ArrayLike) -> NDArray[np.bool_]:
    """A mask of the samples of `output` that equal tanh(`ahead`), which padding may not."""
    return np.isclose(np.tanh(ahead), output, rtol=1e-5, atol=1e-7)


def compare_exact(
    output: str,
    original: ArrayLike,
    result: ArrayLike,
    sensitivity: Callable[[], float] = lambda: 0.0,
    *,
    has_sample: bool = False,
) -> OutputCheck:
    """Compare two float32 runs: every sample must be within TOLERANCE of the output's peak.

    For a larger error, `sensitivity` gives how far the original's output moves when its long sums
    are rounded differently. An error of that order is rounding noise. `has_sample` means that the
    user gave real inputs, so no verdict asks for a sample.
    """
    expected, actual = _signal(original), _signal(result)
    check = OutputCheck(output, "float32", "failed", "")
    if expected.shape != actual.shape:
        return replace(check, detail=f"shape {list(actual.shape)}, not {list(expected.shape)}")
    error, infinite = largest_error(expected, actual), np.isinf(expected)
    if math.isinf(error) or (actual[infinite] != expected[infinite]).any():
        return replace(check, detail="NaN or infinite samples differ from the original's")
    detail = f"largest error {error:.1e} of the peak, limit {TOLERANCE:.0e}"
    check = replace(check, error=error, detail=detail)
    if error > TOLERANCE:
        own = sensitivity()
        if error > _ROOM_OVER_SENSITIVITY * own:
            return check
        detail = (
            f"largest error {error:.1e} of the peak; float32 rounding alone moves the original by "
            f"{own:.1e}"
        )
        check = replace(check, detail=detail)
        if error > _LOOSEST_TOLERANCE or math.isinf(own):
            detail += _asking(", which is too much to judge by", has_sample)
            return replace(check, verdict="inconclusive", detail=detail)
    if reason := _shows_nothing(expected, has_sample):
        return replace(check, verdict="inconclusive", detail=reason)
    return replace(check, verdict="passed")


def compare_snr(
    output: str,
    method: Method,
    reference: ArrayLike,
    original: ArrayLike,
    result: ArrayLike,
    *,
    has_sample: bool = False,
) -> OutputCheck:
    """Compare two rounded runs by their distance from `reference`, the original in float32."""
    before, after = snr_db(reference, original), snr_db(reference, result)
    detail = f"SNR {before:.1f} dB before, {after:.1f} dB after"
    check = OutputCheck(output, method, "passed", detail, False, None, before, after)
    if reason := _shows_nothing(_signal(reference), has_sample):
        return replace(check, verdict="inconclusive", detail=reason)
    if after > _SAME_SIGNAL_DB or (
        snr_db(original, result) > _SAME_SIGNAL_DB and method == "real type"
    ):
        return check
    if before < LOWEST_MEANINGFUL_SNR_DB:
        detail += _asking("; the original is too poor to judge by", has_sample)
        return replace(check, verdict="inconclusive", detail=detail)
    # Two equally good roundings of a short signal differ in SNR by chance, so allow three standard
    # deviations.
    allowed = max(ALLOWED_LOSS_DB[method], 26 / math.sqrt(np.size(reference)))
    if after < before - allowed:
        detail += f", more than {allowed:.1f} dB worse"
        return replace(check, verdict="failed", detail=detail)
    return check


def compare_emulated(
    output: str,
    reference: ArrayLike,
    original: ArrayLike | None,
    result: ArrayLike,
    rounded: Callable[[], ArrayLike],
    *,
    has_sample: bool = False,
    is_float32: bool = False,
) -> OutputCheck:
    """Compare two runs on the emulator, of which the original's may be missing or miscomputed.

    `rounded` gives the original's output on the CPU, rounded as the chip would round it. A run that
    is far worse than that output was miscomputed, and cannot serve as a baseline. With
    `is_float32`, a very low SNR on a real sample fails even where fp16 rounding explains it.
    """
    if reason := _shows_nothing(_signal(reference), has_sample):
        return OutputCheck(output, "emulator", "inconclusive", reason)

    def attainable(limit: float) -> float:
        return min(limit, snr_db(reference, rounded()) - _ROOM_BELOW_ROUNDING_DB)

    def is_miscomputed(run: ArrayLike) -> bool:
        snr, error = snr_db(reference, run), largest_error(reference, run)
        if snr >= LOWEST_MEANINGFUL_SNR_DB and error <= _SPOILED_SAMPLE:
            return False
        if has_sample and is_float32 and snr < _LOWEST_USABLE_SNR_DB:
            return True
        own_error = _ROOM_OVER_SENSITIVITY * largest_error(reference, rounded())
        return snr < attainable(LOWEST_MEANINGFUL_SNR_DB) or error > max(_SPOILED_SAMPLE, own_error)

    is_mended = (
        original is not None
        and snr_db(reference, original) < LOWEST_MEANINGFUL_SNR_DB
        and snr_db(reference, result) >= _MENDED_DB
    )
    if original is not None and not is_mended and not is_miscomputed(original):
        check = compare_snr(output, "emulator", reference, original, result, has_sample=has_sample)
        if check.verdict != "failed" and is_miscomputed(result):
            return replace(check, verdict="failed", detail=f"{check.detail}, with wrong samples")
        return check

    before, after = (
        None if original is None else snr_db(reference, original),
        snr_db(reference, result),
    )
    check = OutputCheck(output, "emulator", "passed", "", False, None, before, after)
    detail = f"SNR {after:.1f} dB against float32"
    is_wrong = is_miscomputed(result) or (
        after < _GOOD_ENOUGH_ALONE_DB and after < attainable(_GOOD_ENOUGH_ALONE_DB)
    )
    if before is not None:
        detail += f"; the compiler miscomputes the original{' too' * is_wrong} ({before:.1f} dB)"
    check = replace(check, detail=detail, original_miscomputed=before is not None)
    if is_wrong:
        return replace(check, verdict="failed")
    if after < LOWEST_MEANINGFUL_SNR_DB:
        detail += _asking("; rounding alone costs this input too much", has_sample)
        return replace(check, verdict="inconclusive", detail=detail)
    return check
