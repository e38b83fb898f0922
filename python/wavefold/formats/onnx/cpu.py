"""Runs models on ONNX Runtime's CPU provider."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager

import onnx

from wavefold.formats.onnx.model import Array, Model
from wavefold.formats.onnx.nodes import rename_repeated_nodes
from wavefold.qnn.child import open_session
from wavefold.support.errors import RunError
from wavefold.support.memory import tells_of_exhaustion
from wavefold.support.text import one_line

# The newest IR version and opset that load in the oldest ONNX Runtime that pyproject.toml allows.
NEWEST_IR_VERSION = 13
NEWEST_OPSET = 26


def loadable(model: Model) -> Model:
    """A copy that ONNX Runtime accepts, with unique node names and capped IR and opset versions.

    ONNX Runtime trails the onnx package by a release or two.
    """
    model = model.copy()
    rename_repeated_nodes(model.proto.graph)
    model.proto.ir_version = min(model.proto.ir_version, NEWEST_IR_VERSION)
    for entry in model.proto.opset_import:
        if entry.domain in ("", "ai.onnx"):
            entry.version = min(entry.version, NEWEST_OPSET)
    return model


@contextmanager
def _as_run_error() -> Iterator[None]:
    try:
        yield
    except Exception as error:  # ONNX Runtime's errors share no narrower base
        if isinstance(error, MemoryError) or tells_of_exhaustion(str(error)):
            raise MemoryError from None
        raise RunError(one_line(error)) from None


def open_on_cpu(
    model: Model, threads: int = 0
) -> Callable[[Mapping[str, Array]], dict[str, Array]]:
    """A function that runs the model node for node, as it is written, and gives outputs by name."""
    model = loadable(model)
    graph = model.proto.graph
    del graph.value_info[:]  # the declared shapes may be stale
    # The weights are fed as inputs, which ONNX Runtime reads in place. It would copy initializers.
    names, weights = [value.name for value in model.inputs], {}
    declared = {value.name for value in graph.input}
    for index in reversed(range(len(graph.initializer))):
        tensor = graph.initializer[index]
        if tensor.name in model.weights:
            weights[tensor.name] = model.array(tensor)
            if tensor.name not in declared:
                graph.input.append(
                    onnx.helper.make_tensor_value_info(tensor.name, tensor.data_type, tensor.dims)
                )
            del graph.initializer[index]
    with _as_run_error():
        session = open_session(model.proto.SerializeToString(), threads=threads, saves_memory=True)

    def run(feeds: Mapping[str, Array]) -> dict[str, Array]:
        with _as_run_error():
            outputs = session.run(None, {name: feeds[name] for name in names} | weights)
        return dict(zip((value.name for value in graph.output), outputs, strict=True))

    return run


def run_on_cpu(model: Model, feeds: Mapping[str, Array], threads: int = 0) -> dict[str, Array]:
    return open_on_cpu(model, threads)(feeds)
