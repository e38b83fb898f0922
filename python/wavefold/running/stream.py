"""Runs a model that `wavefold stream` wrote."""

import json
import os
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from wavefold import _runtime
from wavefold.running.arrays import Arrays, Feeds, Tensors, converted, in_order
from wavefold.running.sessions import explaining, named, open_on_cpu, ports_of
from wavefold.support.errors import InputError


def _metadata_of(session: Any) -> str:
    entries = session.get_modelmeta().custom_metadata_map
    if _runtime.STREAM_METADATA not in entries:
        raise InputError("the model is not a stream; make one of it with `wavefold stream`")
    return str(entries[_runtime.STREAM_METADATA])


def _session_of(module: Any, metadata: str) -> Any:
    from wavefold.formats.torch.session import call_by_name

    names = json.loads(metadata)["signature"]

    def run(wanted: list[str], feeds: Arrays) -> list[Any]:
        outputs = call_by_name(module, names["inputs"], names["outputs"], feeds)
        return [outputs[name] for name in wanted]

    return SimpleNamespace(run=run)


class Stream:
    """Takes a signal in pieces of any size. What it gives, joined, equals the original's output.

    Args:
        model: Its file, to run on the CPU, an `onnxruntime.InferenceSession` of it, or a module
            from `wavefold.torch.stream`.
        metadata: The model's `wavefold.stream` entry. With it, `model` may be anything that has
            `run(output_names, feeds)`.
    """

    def __init__(self, model: Any, *, metadata: str | None = None) -> None:
        session = open_on_cpu(Path(model)) if isinstance(model, str | os.PathLike) else model
        if not hasattr(session, "run"):
            metadata = metadata or getattr(model, "meta", {}).get(_runtime.STREAM_METADATA)
            if metadata is None:
                raise InputError("the model is not a stream; make one with wavefold.torch.stream")
            session = _session_of(model, metadata)
        names: list[str] = []

        def call(feeds: Tensors) -> Arrays:
            with explaining("the stream failed on these inputs", session):
                return named(names, session.run(names, feeds))

        self._stream = _runtime.Stream(
            call,
            _metadata_of(session) if metadata is None else metadata,
            ports_of(session.get_inputs()) if hasattr(session, "get_inputs") else None,
        )
        names += self._stream.session_outputs

    @property
    def step(self) -> int:
        """The input samples that one run of the model takes."""
        return self._stream.step

    @property
    def delay(self) -> int:
        """The input samples by which the slowest output trails."""
        return self._stream.delay

    def push(self, feeds: Feeds) -> Arrays:
        """Take any number of samples, and give those that are ready, which may be none.

        Give an input that is not a signal in the first push. It is kept until it is replaced.
        """
        outputs = self._stream.push(converted(feeds, self._stream.inputs))
        return in_order(outputs, self._stream.outputs)

    def flush(self) -> Arrays:
        """End the signal and give the rest. The next push begins a new signal.

        Raises InputError at a length that cannot be exact. Push what it asks for, and flush again.
        """
        return in_order(self._stream.flush(), self._stream.outputs)

    def reset(self) -> None:
        """Forget the signal so far."""
        self._stream.reset()
