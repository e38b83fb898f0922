"""Runs a model of fixed length over a signal of any length."""

import os
from dataclasses import asdict
from pathlib import Path

import numpy as np
import onnxruntime as ort

from wavefold import _runtime
from wavefold.qnn.child import open_session
from wavefold.records.metadata import windows_in
from wavefold.running.arrays import Arrays, Feeds, as_numbers, in_order
from wavefold.running.sessions import named, ports_of

_FLOAT_TYPES = {"tensor(float)": np.float32, "tensor(float16)": np.float16}


class WindowedModel:
    """A model written by `optimize`, run in overlapping windows that join exactly.

    Args:
        model: Its file, to run on the CPU, or an `onnxruntime.InferenceSession` of it.
    """

    def __init__(self, model: "str | os.PathLike[str] | ort.InferenceSession") -> None:
        session = (
            open_session(Path(model), fuses=True) if isinstance(model, str | os.PathLike) else model
        )
        windows = windows_in(session.get_modelmeta().custom_metadata_map)
        self._types = {value.name: _FLOAT_TYPES.get(value.type) for value in session.get_inputs()}
        self._outputs = names = [value.name for value in session.get_outputs()]
        self._model = _runtime.WindowedModel(
            lambda feeds: named(names, session.run(None, feeds)),
            [_runtime.Window(**asdict(window)) for window in windows],
            ports_of(session.get_inputs()),
            ports_of(session.get_outputs()),
        )

    def run(self, inputs: Feeds, *, exact: bool = True) -> Arrays:
        """Give each output over the whole signal. An input with no time axis goes to every window.

        Raises InputError where the result cannot be exact: a norm spans the whole signal, the
        signal is shorter than the left and right context together, or its length does not fit the
        hop. With `exact=False`, the signal is padded with zeros and run anyway.
        """
        arrays = {
            name: as_numbers(name, np.asarray(inputs[name], dtype))
            for name, dtype in self._types.items()
            if name in inputs
        }
        return in_order(self._model.run(arrays, bool(exact)), self._outputs)
