"""Judges one output of a result against the original's. Knows no framework."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wavefold.check.verdicts import Method, OutputCheck

TOLERANCE = 1e-4
ALLOWED_LOSS_DB: dict[Method, float] = {"real type": 0.5, "emulator": 1.0}
LOWEST_MEANINGFUL_SNR_DB = 20.0
_HIGHEST_SNR_DB = 200.0  # stands for equal signals, which JSON cannot give as infinity
_SAME_SIGNAL_DB = 100.0
_ASK_FOR_SAMPLE = "give a real input with --sample"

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


def _shows_nothing(original: _Signal) -> str:
    if np.isnan(original).any():
        return f"the original gives NaN; {_ASK_FOR_SAMPLE}"
    finite = _finite_part(original, np.isfinite(original))
    if not finite.any() or (finite.size > 1 and finite.min() == finite.max()):
        return f"the original gives a constant; {_ASK_FOR_SAMPLE}"
    return ""


def compare_exact(output: str, original: ArrayLike, result: ArrayLike) -> OutputCheck:
    """Compare two float32 runs: every sample must be within TOLERANCE of the output's peak."""
    expected, actual = _signal(original), _signal(result)
    check = OutputCheck(output, "float32", "failed", "")
    if expected.shape != actual.shape:
        return replace(check, detail=f"shape {list(actual.shape)}, not {list(expected.shape)}")
    finite, infinite = np.isfinite(expected), np.isinf(expected)
    wanted, found = _finite_part(expected, finite), _finite_part(actual, finite)
    if not np.isfinite(found).all() or (actual[infinite] != expected[infinite]).any():
        return replace(check, detail="NaN or infinite samples differ from the original's")
    peak = _peak(wanted)
    error = _peak(found - wanted) / (peak or 1)
    detail = f"largest error {error:.1e} of the peak, limit {TOLERANCE:.0e}"
    check = replace(check, error=error, detail=detail)
    if error > TOLERANCE:
        return check
    if reason := _shows_nothing(expected):
        return replace(check, verdict="inconclusive", detail=reason)
    return replace(check, verdict="passed")


def compare_snr(
    output: str, method: Method, reference: ArrayLike, original: ArrayLike, result: ArrayLike
) -> OutputCheck:
    """Compare two rounded runs by their distance from `reference`, the original in float32."""
    before, after = snr_db(reference, original), snr_db(reference, result)
    detail = f"SNR {before:.1f} dB before, {after:.1f} dB after"
    check = OutputCheck(output, method, "passed", detail, False, None, before, after)
    if reason := _shows_nothing(_signal(reference)):
        return replace(check, verdict="inconclusive", detail=reason)
    if snr_db(original, result) > _SAME_SIGNAL_DB and method == "real type":
        return check
    if before < LOWEST_MEANINGFUL_SNR_DB:
        detail += f"; the original is too poor to judge by, so {_ASK_FOR_SAMPLE}"
        return replace(check, verdict="inconclusive", detail=detail)
    # Two equally good roundings of a short signal differ by chance: allow three deviations.
    allowed = max(ALLOWED_LOSS_DB[method], 26 / math.sqrt(np.size(reference)))
    if after < before - allowed:
        detail += f", more than {allowed:.1f} dB worse"
        return replace(check, verdict="failed", detail=detail)
    return check
