"""How far a quantized model's outputs are from the float model's."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from wavefold.check.compare import snr_db
from wavefold.formats.source import Outputs
from wavefold.support.errors import InputError

_FRAME, _HOP = 1024, 256
_FEWEST_AUDIO_SAMPLES = 4 * _FRAME
# Spectral bins are clamped to this share of the loudest bin's power, or silence would dominate the
# distance.
_QUIETEST_POWER = 1e-8

_Signal = NDArray[np.float64]


def _joined(runs: Sequence[Outputs], name: str) -> _Signal:
    return np.concatenate([run[name].ravel() for run in runs], dtype=np.float64)


def _power_spectra(signal: _Signal) -> _Signal:
    frames = sliding_window_view(signal, _FRAME)[::_HOP] * np.hanning(_FRAME)
    return np.square(np.abs(np.fft.rfft(frames)))


def spectral_distance_db(reference: _Signal, signal: _Signal) -> float:
    """The log-spectral distance: the mean over frames of the RMS difference in level."""
    wanted, found = _power_spectra(reference), _power_spectra(np.nan_to_num(signal))
    quietest = _QUIETEST_POWER * wanted.max()
    levels = 10 * np.log10(np.maximum(found, quietest) / np.maximum(wanted, quietest))
    return float(np.sqrt(np.square(levels).mean(axis=1)).mean())


@dataclass(frozen=True)
class Quality:
    output: str  # the output with the lowest SNR
    snr_db: float
    spectral_distance_db: float | None  # the largest among the audio outputs


class FloatOutputs:
    """The float model's outputs in several runs. Only float outputs that are not all zero count."""

    def __init__(self, runs: Sequence[Outputs]) -> None:
        self._runs = runs
        names = (name for name, values in runs[0].items() if values.dtype.kind == "f")
        self.names = [name for name in names if self._finite(name).any()]

    def _finite(self, name: str) -> _Signal:
        return np.nan_to_num(_joined(self._runs, name), posinf=0, neginf=0)

    def require_signal(self) -> None:
        if not self.names:
            raise InputError(
                "on the samples that are held out, the model gives no float output other than "
                "zero, so there is no SNR to measure; give real inputs, and end the model at a "
                "float tensor"
            )

    def _is_audio(self, name: str) -> bool:
        """Whether an output has a single axis that is too long to be a classifier's scores."""
        arrays = [run[name] for run in self._runs]
        is_mono = all(values.size == max(values.shape, default=0) for values in arrays)
        return is_mono and max(values.size for values in arrays) >= _FEWEST_AUDIO_SAMPLES

    @property
    def has_audio(self) -> bool:
        return any(map(self._is_audio, self.names))

    def snr_of(self, runs: Sequence[Outputs], name: str) -> float:
        if any(a[name].shape != b[name].shape for a, b in zip(self._runs, runs, strict=True)):
            return snr_db(0, 1)
        wanted = _joined(self._runs, name)
        finite = np.isfinite(wanted)
        return snr_db(wanted[finite], _joined(runs, name)[finite])

    def quality_of(self, runs: Sequence[Outputs]) -> Quality:
        snr, output = min((self.snr_of(runs, name), name) for name in self.names)
        pairs = ((self._finite(n), _joined(runs, n)) for n in self.names if self._is_audio(n))
        distances = [spectral_distance_db(a, b) for a, b in pairs if a.size == b.size]
        return Quality(output, snr, max(distances, default=None))
