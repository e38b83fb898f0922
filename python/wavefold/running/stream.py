"""Runs a model that `wavefold stream` wrote."""

import json
import os
from collections.abc import Mapping
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from wavefold import _runtime
from wavefold.options import DEFAULT_SOC
from wavefold.qnn.child import FASTEST_MODE
from wavefold.records.reading import record_of
from wavefold.running.arrays import Arrays, Feeds, Tensors, converted, in_order
from wavefold.running.engine import CacheFolder, Engine, Report
from wavefold.running.sessions import explaining, named, open_on_cpu, ports_of
from wavefold.support.errors import InputError


def _metadata_of(session: Any) -> str:
    entries = session.get_modelmeta().custom_metadata_map
    if _runtime.STREAM_METADATA not in entries:
        raise InputError("the model is not a stream; make one with wavefold.stream")
    return str(entries[_runtime.STREAM_METADATA])


def _session_of(module: Any, metadata: str) -> Any:
    from wavefold.formats.torch.session import call_by_name

    names = json.loads(metadata)["signature"]

    def run(wanted: list[str], feeds: Arrays) -> list[Any]:
        outputs = call_by_name(module, names["inputs"], names["outputs"], feeds)
        return [outputs[name] for name in wanted]

    return SimpleNamespace(run=run)


def _around(model: Any, metadata: str | None) -> _runtime.Stream:
    """A stream on a session or a module that the caller has made."""
    session = model
    if not hasattr(model, "run"):
        metadata = metadata or getattr(model, "meta", {}).get(_runtime.STREAM_METADATA)
        if metadata is None:
            raise InputError("the model is not a stream; make one with wavefold.torch.stream")
        session = _session_of(model, metadata)
    names: list[str] = []

    def call(feeds: Tensors) -> Arrays:
        with explaining("the stream failed on these inputs", session):
            return named(names, session.run(names, feeds))

    info = _runtime.SessionInfo(
        "unknown",
        stream_metadata=_metadata_of(session) if metadata is None else metadata,
        inputs=ports_of(session.get_inputs()) if hasattr(session, "get_inputs") else None,
    )
    stream = _runtime.Stream(call, info)
    names += stream.session_outputs
    return stream


class Stream:
    """Takes a signal in pieces of any size. Its outputs, concatenated, equal the original's.

    Args:
        model: The stream's file, an `onnxruntime.InferenceSession` of that file, or a module from
            `wavefold.torch.stream`.
        metadata: The model's `wavefold.stream` entry. With it, `model` may be anything that has
            `run(output_names, feeds)`.
        on: Where a file runs. This and the remaining arguments are those of `Package`.
    """

    def __init__(
        self,
        model: Any,
        *,
        metadata: str | None = None,
        on: str = "cpu",
        allow_cpu: bool = False,
        performance_mode: str = FASTEST_MODE,
        threads: int = 0,
        qnn_options: Mapping[str, object] | None = None,
        cache_folder: CacheFolder = None,
        soc: str | None = None,
    ) -> None:
        engine = Engine(on, allow_cpu, performance_mode, threads, qnn_options, cache_folder, soc)
        is_file = isinstance(model, str | os.PathLike)
        if is_file and metadata is None:
            self._stream = _runtime.Stream(Path(model), engine.factory(lambda: DEFAULT_SOC))
        elif engine == Engine():
            self._stream = _around(open_on_cpu(Path(model)) if is_file else model, metadata)
        else:
            raise InputError(
                "the options for where and how to run apply only to a file that wavefold opens; "
                "give the model's path with no metadata, or leave those options out"
            )

    @property
    def report(self) -> Report:
        """The report of all calls since the stream was opened."""
        return record_of(Report, self._stream.report)

    @property
    def inputs(self) -> dict[str, tuple[list[int | None] | None, str]]:
        """Each input's shape and type. A signal's time axis is None."""
        return {
            port.name: ([None if n < 0 else n for n in port.shape or ()] or None, port.dtype)
            for port in self._stream.inputs
        }

    @property
    def step(self) -> int:
        """The input samples that one run of the model takes."""
        return self._stream.step

    @property
    def delay(self) -> int:
        """The input samples by which the slowest output trails."""
        return self._stream.delay

    def push(self, feeds: Feeds) -> Arrays:
        """Take any number of samples, and return the output samples that are ready, if any.

        Pass any input that is not a signal in the first push. Its value is kept until replaced.
        """
        outputs = self._stream.push(converted(feeds, self._stream.inputs))
        return in_order(outputs, self._stream.outputs)

    def flush(self) -> Arrays:
        """End the signal and return the remaining output. The next push begins a new signal.

        Raises InputError if the output cannot be exact at this length. In that case, push the
        samples that the message asks for, and flush again.
        """
        return in_order(self._stream.flush(), self._stream.outputs)

    def reset(self) -> None:
        """Forget the signal so far."""
        self._stream.reset()
