"""Writes a package's outputs as a WAV or an .npz file, whole or not at all."""

import wave
import zipfile
from pathlib import Path

import numpy as np

from wavefold.running.arrays import Arrays
from wavefold.support.errors import InputError
from wavefold.support.files import staged

_FULL_SCALE = 32767
_ROUNDED_PEAK = 1.001  # one step of fp16 above 1


def write_npz(path: Path, outputs: Arrays) -> None:
    """Write an .npz without numpy.savez, whose `file` argument clashes with an output "file"."""
    with staged(path) as draft, zipfile.ZipFile(draft, "w") as archive:
        for name, array in outputs.items():
            with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                np.save(member, array)


def write_wav(path: Path, outputs: Arrays, sample_rate: int) -> tuple[int, float]:
    """Write the largest floating-point output as 16-bit mono, scaled down if it would clip.

    Returns the number of samples, and the divisor that scaled them.
    """
    floats = [name for name, array in outputs.items() if array.dtype.kind == "f"]
    if not floats:
        raise InputError("no output holds floating-point audio; write an .npz file instead")
    name = max(floats, key=lambda name: outputs[name].size)
    if outputs[name].squeeze().ndim > 1:
        raise InputError(
            f"'{name}' is {list(outputs[name].shape)}, which is not one channel of audio; "
            "write an .npz file instead"
        )
    samples = outputs[name].astype(np.float64)
    if broken := np.count_nonzero(~np.isfinite(samples)):
        raise InputError(
            f"'{name}' is NaN or infinite at {broken:,} of {samples.size:,} samples, which a .wav "
            "cannot hold; check the inputs, or write an .npz file instead"
        )
    peak = float(np.abs(samples).max(initial=0))
    divisor = peak if peak > _ROUNDED_PEAK else 1
    samples = (samples / divisor).clip(-1, 1)
    with staged(path) as draft, wave.open(str(draft), "wb") as file:
        file.setparams((1, 2, sample_rate, samples.size, "NONE", ""))
        file.writeframes(np.rint(samples * _FULL_SCALE).astype(np.int16).tobytes())
    return samples.size, divisor
