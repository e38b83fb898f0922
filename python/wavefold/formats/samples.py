"""Reads the real inputs that a user gives with --sample."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from wavefold.options import Sample
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath
from wavefold.support.text import listed, suggestion

# Each input's shape and type. None stands for any.
Signature = Mapping[str, tuple[Sequence[int | None] | None, DTypeLike | None]]


def read_arrays(path: Path) -> dict[str, ArrayLike]:
    if not path.is_file():
        raise InputError(f"there is no sample file '{path}'; check the path")
    try:
        with path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
            return dict(arrays)
    except (OSError, ValueError, EOFError, zipfile.BadZipFile):
        raise InputError(
            f"'{path}' is not an .npz file of arrays; write it with numpy.savez(file, **inputs)"
        ) from None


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
    if given.dtype.kind == pinned.dtype.kind == "f":  # 0.667 is another number in each precision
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
    """Leave out the inputs that became constants, where the sample agrees with those."""
    for name in (name for name in arrays if name in pinned):
        given, value = np.asarray(arrays[name]), np.asarray(pinned[name])
        if not _agrees(given, value):
            raise InputError(
                f"the sample's '{name}' is {_brief(given)}, but that input was pinned to the "
                f"value {_brief(value)}; make them agree, or leave it out of the sample"
            )
    return {name: array for name, array in arrays.items() if name not in pinned}


def read_sample(
    sample: Sample | None, inputs: Signature, pinned: Mapping[str, ArrayLike] | None = None
) -> dict[str, NDArray[Any]]:
    """Check a sample against a model's inputs. It may leave some out, and hold `pinned` ones."""
    if sample is None:
        return {}
    arrays = sample if isinstance(sample, Mapping) else read_arrays(Path(sample))
    if len(inputs) == 1 and list(arrays) == ["arr_0"]:  # numpy.savez(file, array)
        arrays = dict.fromkeys(inputs, arrays["arr_0"])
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
