"""ONNX Runtime's sessions, and anything like them, as the runtime calls them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnxruntime as ort

from wavefold import _runtime
from wavefold.running.arrays import Arrays, Tensors, as_numbers
from wavefold.support.errors import InputError
from wavefold.support.memory import tells_of_exhaustion
from wavefold.support.text import one_line

Call = Callable[[Tensors], Arrays]

_SILENT = 4
_LONGEST_CAUSE = 600  # ONNX Runtime puts the place in its source first, and the cause last
# ONNX's names for element types, in the order of its codes.
_TYPES = (
    *("undefined", "float", "uint8", "int8", "uint16", "int16", "int32", "int64", "string"),
    *("bool", "float16", "double", "uint32", "uint64"),
)
_CODES = {f"tensor({name})": code for code, name in enumerate(_TYPES)}


@contextmanager
def explaining(failure: str, session: object = None) -> Iterator[None]:
    """Turn ONNX Runtime's errors into InputError. Any other kind of session keeps its own."""
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        if session is not None and not isinstance(session, ort.InferenceSession):
            raise
        if isinstance(error, MemoryError) or tells_of_exhaustion(str(error)):
            raise MemoryError from None
        raise InputError(f"{failure}: {one_line(error, _LONGEST_CAUSE)}") from None


def quiet_options() -> ort.SessionOptions:
    options = ort.SessionOptions()
    options.log_severity_level = _SILENT
    # An idle part's threads would spin, and take the cores from the one that runs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    return options


def open_on_cpu(path: Path) -> ort.InferenceSession:
    """Run node for node: a chaotic model agrees with its parts only if nothing is fused."""
    options = quiet_options()
    options.graph_optimization_level = ort.GraphOptimizationLevel.ORT_DISABLE_ALL
    with explaining(f"cannot load '{path.name}'"):
        return ort.InferenceSession(str(path), options, ["CPUExecutionProvider"])


def ports_of(values: Sequence[Any]) -> list[_runtime.Port]:
    """From a session's `get_inputs()` or `get_outputs()`."""
    return [
        _runtime.Port(
            value.name,
            _CODES.get(value.type, 0),
            # ONNX Runtime gives an unknown rank as it does a scalar's.
            [size if isinstance(size, int) else -1 for size in value.shape] or None,
        )
        for value in values
    ]


def named(names: Sequence[str], outputs: Sequence[object]) -> Arrays:
    return {name: as_numbers(name, output) for name, output in zip(names, outputs, strict=True)}
