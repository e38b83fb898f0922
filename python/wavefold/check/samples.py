"""Reads the real inputs that a user gives with --sample."""

import zipfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

from wavefold.support.errors import InputError
from wavefold.support.files import StrPath
from wavefold.support.text import listed, suggestion

Sample = StrPath | Mapping[str, ArrayLike]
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


def read_sample(sample: Sample | None, inputs: Signature) -> dict[str, NDArray[Any]]:
    """Check a sample against a model's inputs. It may leave some of them out."""
    if sample is None:
        return {}
    arrays = sample if isinstance(sample, Mapping) else read_arrays(Path(sample))
    if len(inputs) == 1 and list(arrays) == ["arr_0"]:  # numpy.savez(file, array)
        arrays = dict.fromkeys(inputs, arrays["arr_0"])
    if not arrays:
        raise InputError(f"the sample is empty; give it arrays named {listed(inputs)}")
    feeds = {}
    for name, values in arrays.items():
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
