"""Converts callers' inputs and sessions' outputs to the arrays that the runtime takes."""

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from wavefold import _runtime
from wavefold.support.errors import InputError

Arrays = dict[str, NDArray[Any]]
Feeds = Mapping[str, ArrayLike]
Tensors = Mapping[str, NDArray[Any]]  # what the runtime gives a session


def as_numbers(name: str, values: object) -> NDArray[Any]:
    try:
        array = np.asarray(values)
    except ValueError:  # rows of different lengths
        array = np.empty(0, object)
    if array.dtype.kind not in "biuf" or array.dtype.itemsize > 8:
        raise InputError(f"'{name}' is not an array of real numbers")
    return np.asarray(array, array.dtype.newbyteorder("="), order="C")


def _converted(name: str, values: object, dtype: str | None) -> NDArray[Any]:
    array = as_numbers(name, values)
    if dtype is None:  # Python's floats are float64, which a network hardly ever takes
        return array.astype(np.float32) if array.dtype == np.float64 else array
    with np.errstate(invalid="ignore"):
        result = array.astype(dtype, copy=False)
    if result.dtype.kind != "f" and not np.array_equal(result, array):
        raise InputError(f"the input '{name}' has values that {dtype} cannot hold")
    return result


def converted(feeds: Feeds, ports: Iterable[_runtime.Port]) -> Arrays:
    """Give each feed its input's type."""
    if not isinstance(feeds, Mapping) or not all(isinstance(name, str) for name in feeds):
        raise InputError("give the inputs as a dict from each one's name to its array")
    dtypes = {port.name: port.dtype for port in ports}
    return {name: _converted(name, values, dtypes.get(name)) for name, values in feeds.items()}


def in_order(arrays: Arrays, names: Iterable[str]) -> Arrays:
    return {name: arrays[name] for name in names if name in arrays}
