"""Runs a model of fixed length over a signal of any length."""

import math
import os
from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import onnxruntime as ort
from numpy.typing import ArrayLike, NDArray

from wavefold.records.metadata import windows_in
from wavefold.records.summary import Window
from wavefold.support.errors import InputError
from wavefold.support.text import listed

_Array = NDArray[Any]
_FLOAT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


def _hops(windows: list[Window]) -> dict[str, int]:
    """Each tensor's samples in one step: the least shift that moves every tensor alike."""
    rates = {windows[0].input: Fraction(1)}
    for _ in windows:
        for window in windows:
            ratio = Fraction(window.output_hop, window.input_hop)
            if window.input in rates:
                rates.setdefault(window.output, rates[window.input] * ratio)
            elif window.output in rates:
                rates[window.input] = rates[window.output] / ratio
    if any(window.input not in rates for window in windows):
        raise InputError("the model has unrelated time axes; cut it with --outputs")
    step = math.lcm(*((rates[w.input] / w.input_hop).denominator for w in windows))
    return {name: int(rate * step) for name, rate in rates.items()}


def _stretch(signal: _Array, axis: int, start: int, length: int) -> _Array:
    """Samples from `start` on, with zeros where the signal has none."""
    signal = np.moveaxis(signal, axis, -1)
    stretch = np.zeros((*signal.shape[:-1], length), signal.dtype)
    inside = signal[..., max(start, 0) : max(start + length, 0)]
    stretch[..., max(-start, 0) :][..., : inside.shape[-1]] = inside
    return np.ascontiguousarray(np.moveaxis(stretch, -1, axis))


class WindowedModel:
    """A model written by `optimize`, run in overlapping windows that join exactly.

    Args:
        model: Its file, to run on the CPU, or an `onnxruntime.InferenceSession` of it.
    """

    def __init__(self, model: "str | os.PathLike[str] | ort.InferenceSession") -> None:
        self._session = (
            ort.InferenceSession(model) if isinstance(model, str | os.PathLike) else model
        )
        windows = windows_in(self._session.get_modelmeta().custom_metadata_map)
        self._inputs = {value.name: value.shape for value in self._session.get_inputs()}
        self._types = {v.name: _FLOAT_TYPES.get(v.type) for v in self._session.get_inputs()}
        self._outputs = {value.name: value.shape for value in self._session.get_outputs()}
        self._axes = {w.input: w.input_axis for w in windows}
        self._axes |= {w.output: w.output_axis for w in windows}
        if timeless := [name for name in self._outputs if name not in self._axes]:
            raise InputError(
                f"the model records no hop and context for {listed(timeless)}; "
                "use one that `wavefold optimize` wrote, whose outputs all vary along time"
            )
        shapes = self._inputs | self._outputs
        self._lengths = {name: shapes[name][axis] for name, axis in self._axes.items()}
        self._hops = _hops(windows)
        self._inexact_because = next((w.inexact_because for w in windows if w.inexact_because), "")
        # Away from the signal's edges, a window is right from step `_first` up to step `_last`.
        self._first = max(0, *(-(-w.left_context // self._hops[w.input]) for w in windows))
        self._last = min(
            *((self._lengths[w.input] - w.right_context) // self._hops[w.input] for w in windows),
            *(self._lengths[name] // self._hops[name] for name in self._outputs),
        )

    def run(self, inputs: Mapping[str, ArrayLike], *, exact: bool = True) -> dict[str, _Array]:
        """Give each output over the whole signal. An input with no time axis goes to every window.

        Raises InputError where the result cannot be exact: a norm looks at the whole signal, the
        signal is shorter than the two contexts, or its length is not on the hop. With
        `exact=False` it pads with zeros and goes ahead.
        """
        if missing := [name for name in self._inputs if name not in inputs]:
            raise InputError(f"the model also needs {listed(missing)}; add it to the inputs")
        arrays = {name: np.asarray(inputs[name], self._types[name]) for name in self._inputs}
        if exact and self._inexact_because:
            raise InputError(f"windows are inexact: {self._inexact_because}; pass exact=False")
        end = self._last_shift(arrays, exact)
        totals = {name: self._lengths[name] + end * self._hops[name] for name in self._outputs}
        if min(totals.values()) < 1:
            raise InputError("the signal is too short to give any output; lengthen it")

        pieces: dict[str, list[_Array]] = {name: [] for name in self._outputs}
        done = dict.fromkeys(self._outputs, 0)
        for shift in self._shifts(end, exact):
            for name, window in self._run_at(arrays, shift).items():
                hop, axis = self._hops[name], self._axes[name]
                trusted = max(done[name], (min(shift, end) + self._last) * hop)
                stop = totals[name] if shift == end else min(trusted, totals[name])
                pieces[name].append(
                    _stretch(window, axis, done[name] - shift * hop, stop - done[name])
                )
                done[name] = stop
        return {name: np.concatenate(pieces[name], self._axes[name]) for name in pieces}

    def _last_shift(self, arrays: Mapping[str, _Array], exact: bool) -> int:
        """How many steps in lies the window that ends with the signal. Negative for a short one."""
        shifts: set[int] = set()
        for name in (name for name in arrays if name in self._axes):
            axis, hop, expected = self._axes[name], self._hops[name], list(self._inputs[name])
            shape = list(arrays[name].shape)
            if shape[:axis] + shape[axis + 1 :] != expected[:axis] + expected[axis + 1 :]:
                raise InputError(
                    f"'{name}' is {shape}; give {expected} with axis {axis} of any length"
                )
            shift, over = divmod(shape[axis] - self._lengths[name], hop)
            if over and exact:
                raise InputError(
                    f"no window can end where '{name}' does; trim {over} samples from it, "
                    f"add {hop - over}, or pass exact=False"
                )
            shifts.add(shift + bool(over))
        if len(shifts) > 1:
            raise InputError("the inputs cover different spans of time; give them the same one")
        return shifts.pop()

    def _shifts(self, end: int, exact: bool) -> list[int]:
        """Where the windows start. The first begins with the signal and the last ends with it."""
        useful = self._last - self._first
        if end > 0 and useful < 1:
            raise InputError(
                "the model's window is no longer than its context; use a longer --shape"
            )
        if end < 0 and useful + end < 0 and exact:
            raise InputError(
                "the signal is shorter than the model's left and right context together; "
                "lengthen it, or pass exact=False"
            )
        return [0, end] if end < 0 else [*range(0, end, max(useful, 1)), end]

    def _run_at(self, arrays: Mapping[str, _Array], shift: int) -> dict[str, _Array]:
        feeds = dict(arrays)
        for name in (name for name in arrays if name in self._axes):
            start = shift * self._hops[name]
            feeds[name] = _stretch(arrays[name], self._axes[name], start, self._lengths[name])
        return dict(zip(self._outputs, self._session.run(None, feeds), strict=True))
