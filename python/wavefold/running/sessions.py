"""ONNX Runtime's sessions, and anything like them, as the runtime calls them."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import onnxruntime as ort

from wavefold import _runtime
from wavefold.qnn.child import open_session
from wavefold.running.arrays import Arrays, Tensors, as_numbers
from wavefold.support.errors import InputError
from wavefold.support.memory import tells_of_exhaustion
from wavefold.support.text import one_line

Call = Callable[[Tensors], Arrays]

_LONGEST_CAUSE = 600  # ONNX Runtime's errors give their source location before the cause
# ONNX's names for element types, in the order of its codes.
_TYPES = (
    *("undefined", "float", "uint8", "int8", "uint16", "int16", "int32", "int64", "string"),
    *("bool", "float16", "double", "uint32", "uint64"),
)
_CODES = {f"tensor({name})": code for code, name in enumerate(_TYPES)}


@contextmanager
def explaining(failure: str, session: object = None) -> Iterator[None]:
    """Turn ONNX Runtime's errors into InputError. Errors of other session types pass through."""
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        if session is not None and not isinstance(session, ort.InferenceSession):
            raise
        if isinstance(error, MemoryError) or tells_of_exhaustion(str(error)):
            raise MemoryError from None
        raise InputError(f"{failure}: {one_line(error, _LONGEST_CAUSE)}") from None


def open_on_cpu(path: Path, threads: int = 0) -> ort.InferenceSession:
    with explaining(f"cannot load '{path.name}'"):
        return open_session(path, threads=threads)


def port_of(name: str, element: str, shape: Sequence[object]) -> _runtime.Port:
    # ONNX Runtime reports an unknown rank as an empty shape, like a scalar's.
    sizes = [size if isinstance(size, int) else -1 for size in shape] or None
    return _runtime.Port(name, _CODES.get(element, 0), sizes)


def ports_of(values: Sequence[Any]) -> list[_runtime.Port]:
    """Convert the result of a session's `get_inputs()` or `get_outputs()` to Ports."""
    return [port_of(value.name, value.type, value.shape) for value in values]


def type_name(code: int) -> str:
    """ONNX Runtime's name for an ONNX element type, such as "tensor(float)"."""
    return f"tensor({_TYPES[code]})"


def call_of(session: Any, file: str) -> Call:
    names = [output.name for output in session.get_outputs()]

    def call(feeds: Tensors) -> Arrays:
        with explaining(f"'{file}' failed on these inputs", session):
            return named(names, session.run(None, feeds))

    return call


def named(names: Sequence[str], outputs: Sequence[object]) -> Arrays:
    return {name: as_numbers(name, output) for name, output in zip(names, outputs, strict=True)}
