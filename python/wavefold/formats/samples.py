"""Reads the real inputs that a user gives with --sample."""

import math
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from wavefold.options import Sample
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath
from wavefold.support.text import counted, listed, suggestion

# Each input's shape and type. None stands for any.
Signature = Mapping[str, tuple[Sequence[int | None] | None, DTypeLike | None]]

HIGHEST_RATE = 1_000_000  # in Hz
_UNNAMED = "arr_0"  # what numpy.savez calls an array that it is given no name for
_MOST_CHANNELS = 2  # an axis as short as this is not taken for time


def _read_arrays(path: Path) -> dict[str, ArrayLike]:
    try:
        with path.open("rb") as file:
            if path.suffix.lower() == ".npy":
                return {_UNNAMED: np.lib.format.read_array(file)}
            with np.lib.npyio.NpzFile(file) as arrays:
                return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        if path.suffix.lower() == ".npy":
            raise InputError(f"'{path}' is not an .npy file; write it with numpy.save") from None
        raise InputError(
            f"'{path}' is not an .npz file of arrays; write it with numpy.savez(file, **inputs)"
        ) from None


def _as_signal(
    path: Path, frames: NDArray[Any], name: str, shape: Sequence[int | None]
) -> ArrayLike:
    """Reshape [time, channels] audio to an input's shape, truncating it to any fixed length."""
    length, channels = frames.shape
    long = [axis for axis, size in enumerate(shape) if size is None or size > _MOST_CHANNELS]
    others = [size or 1 for axis, size in enumerate(shape) if [axis] != long[-1:]]
    wanted = f"'{name}' is {list(shape)}".replace("None", "any")
    if not long or math.prod(others) != channels:
        raise InputError(
            f"'{path}' has {counted(channels, 'channel')}, but the input {wanted}; "
            "convert the sound or, if the model takes features, give those as an .npy file"
        )
    time = long[-1]
    if length < (shape[time] or 1):
        raise InputError(f"'{path}' has {length:,} samples, but {wanted}; give a longer sound")
    signal = frames[: shape[time]]
    return np.moveaxis(signal.reshape(len(signal), *others), 0, time)


def _frames_of(path: Path, rate: int | None) -> NDArray[np.float32]:
    import soundfile

    try:
        with path.open("rb") as file:
            frames, own_rate = soundfile.read(file, dtype="float32", always_2d=True)
    except soundfile.LibsndfileError as error:
        raise InputError(
            f"'{path}' is not a WAV file ({error.error_string}); save it again"
        ) from None
    if rate is not None and own_rate != rate:
        raise InputError(
            f"'{path}' is at {own_rate:,} Hz, but the model's rate is {rate:,} Hz; resample it "
            "or, if the model changes the rate, give the samples as an .npy file"
        )
    return np.asarray(frames)


def require_rate(samples: Iterable[Sample], rate: int | None) -> None:
    """Refuse a WAV sample whose rate differs from `rate`."""
    for path in map(Path, filter(None, map(file_of, samples))):
        if path.suffix.lower() == ".wav" and path.is_file():
            _frames_of(path, rate)


def _read_sound(path: Path, name: str, inputs: Signature, rate: int | None) -> ArrayLike:
    shape, dtype = inputs[name]
    kind = np.dtype(dtype)
    if kind.kind != "f" and kind != np.int16:
        raise InputError(f"the input '{name}' is {kind}, which is no sound; give an .npy file")
    frames = _frames_of(path, rate)
    if kind == np.int16:
        frames = np.rint(frames * 32768).clip(-32768, 32767)
    return _as_signal(path, frames, name, (None,) if shape is None else shape)


def read_arrays(
    sample: Sample, inputs: Signature, rate: int | None = None
) -> Mapping[str, ArrayLike]:
    """A .wav or an .npy file is for a model with one input. `rate` is the model's, if known."""
    if isinstance(sample, Mapping):
        arrays = sample
    elif not (path := Path(sample)).is_file():
        raise InputError(f"there is no sample file '{path}'; check the path")
    elif path.suffix.lower() in (".wav", ".npy") and len(inputs) != 1:
        raise InputError(
            f"'{path}' holds one array, but the model takes {listed(inputs)}; "
            "write them with numpy.savez(file, **inputs)"
        )
    elif path.suffix.lower() == ".wav":
        arrays = {_UNNAMED: _read_sound(path, next(iter(inputs)), inputs, rate)}
    else:
        arrays = _read_arrays(path)
    is_unnamed = len(inputs) == 1 and list(arrays) == [_UNNAMED]
    return dict.fromkeys(inputs, arrays[_UNNAMED]) if is_unnamed else arrays


def _fits(shape: tuple[int, ...], wanted: Sequence[int | None] | None) -> bool:
    if wanted is None:
        return True
    sizes = zip(shape, wanted, strict=False)
    return len(shape) == len(wanted) and all(n == w or (w is None and n > 0) for n, w in sizes)


def file_of(sample: Sample | None) -> StrPath | None:
    return None if isinstance(sample, Mapping) else sample


def _agrees(given: NDArray[Any], pinned: NDArray[Any]) -> bool:
    if given.dtype.kind not in "biuf" or not given.size:
        return False
    if given.dtype.kind == pinned.dtype.kind == "f":  # 0.667 differs between float types
        coarser = min(given.dtype, pinned.dtype, np.dtype(np.float32), key=lambda t: t.itemsize)
        given, pinned = given.astype(coarser), pinned.astype(coarser)
    if given.size == pinned.size:
        return np.array_equal(given.ravel(), pinned.ravel())
    try:
        return bool((given == pinned).all())
    except ValueError:  # the shapes do not broadcast
        return False


def _brief(array: NDArray[Any]) -> str:
    return np.array2string(array.ravel(), separator=", ", threshold=6)


def without_pinned(
    arrays: Mapping[str, ArrayLike], pinned: Mapping[str, ArrayLike]
) -> dict[str, ArrayLike]:
    """Drop the inputs that --value made constant. Raises InputError if the sample disagrees."""
    for name in (name for name in arrays if name in pinned):
        given, value = np.asarray(arrays[name]), np.asarray(pinned[name])
        if not _agrees(given, value):
            raise InputError(
                f"the sample's '{name}' is {_brief(given)}, but that input was pinned to the "
                f"value {_brief(value)}; make them agree, or leave it out of the sample"
            )
    return {name: array for name, array in arrays.items() if name not in pinned}


def read_sample(
    sample: Sample | None,
    inputs: Signature,
    pinned: Mapping[str, ArrayLike] | None = None,
    rate: int | None = None,
) -> dict[str, NDArray[Any]]:
    """Read a sample and check it against `inputs`. It may omit inputs, or include `pinned` ones."""
    if sample is None:
        return {}
    arrays = read_arrays(sample, inputs, rate)
    if not arrays:
        raise InputError(f"the sample is empty; give it arrays named {listed(inputs)}")
    feeds = {}
    for name, values in without_pinned(arrays, pinned or {}).items():
        if name not in inputs:
            raise InputError(
                f"the sample has '{name}', which is not an input; "
                f"{suggestion(name, inputs)}name its arrays {listed(inputs)}"
            )
        array, (shape, dtype) = np.asarray(values), inputs[name]
        if not _fits(array.shape, shape) or array.dtype.kind not in "biuf":
            raise InputError(
                f"the sample's '{name}' is {array.dtype} {list(array.shape)}; "
                f"give numbers of shape {shape}".replace("None", "any")
            )
        feeds[name] = array.astype(dtype)
    return feeds
