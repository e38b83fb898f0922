"""A package that stands in for an `onnxruntime.InferenceSession` of its original."""

import threading
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import onnx
from google.protobuf.message import DecodeError
from numpy.typing import NDArray

from wavefold.formats.samples import without_pinned
from wavefold.running.arrays import Arrays, Feeds
from wavefold.running.sessions import type_name
from wavefold.support.errors import InputError
from wavefold.support.text import listed

Size = int | str | None


@dataclass(frozen=True)
class NodeArg:
    name: str
    type: str
    shape: list[Size]


@dataclass(frozen=True)
class ModelMetadata:
    custom_metadata_map: dict[str, str]
    description: str
    domain: str
    graph_description: str
    graph_name: str
    producer_name: str
    version: int


def _graph_only(path: Path) -> onnx.ModelProto:
    with suppress(OSError, DecodeError):
        model = onnx.load(path, "protobuf", load_external_data=False)
        if model.graph.output:  # An empty file is a valid message.
            return model
    raise InputError(
        f"cannot read the package's file '{path.name}'; copy or make the package again"
    )


def _declared(value: onnx.ValueInfoProto) -> NodeArg:
    tensor = value.type.tensor_type
    sizes = [
        d.dim_value if d.HasField("dim_value") else d.dim_param or None for d in tensor.shape.dim
    ]
    return NodeArg(value.name, type_name(tensor.elem_type), sizes)


def _open_axes(step: Mapping[str, Any], output: str) -> list[int]:
    """The axes of a step's output that vary with the length."""
    if step["kind"] == "padded":
        shapes = (each["shape"] for each in step["outputs"] if each["name"] == output)
        return [i for shape in shapes for i, size in enumerate(shape) if isinstance(size, list)]
    signals = step["timeline"]["outputs"] if step["kind"] != "call" else ()
    return [signal["axis"] for signal in signals if signal["name"] == output]


class PackageSession:
    """Reads the original's metadata from the parts, and its axis names from the CPU parts."""

    def __init__(
        self, run: Callable[[Feeds], Arrays], folder: Path, manifest: Mapping[str, Any]
    ) -> None:
        self._run, self._manifest = run, manifest
        self._turn = threading.Lock()  # callers run a session from several threads at once
        parts = sorted(manifest["parts"], key=lambda part: part["device"] != "cpu")
        files = (p["file"] if p["file"] in manifest["files"] else p["context"] for p in parts)
        models = [_graph_only(folder / file) for file in files]
        self._model = models[0]
        edges = (
            value for model in models[::-1] for value in (*model.graph.input, *model.graph.output)
        )
        self._declared = {value.name: _declared(value) for value in edges}

    def _input(self, entry: Mapping[str, Any]) -> NodeArg:
        sizes = entry.get("shape") or []
        own = self._declared.get(entry["name"])
        names = own.shape if own and len(own.shape) == len(sizes) else sizes
        shape = [
            name if size is None and isinstance(name, str) else size
            for size, name in zip(sizes, names, strict=True)
        ]
        return NodeArg(entry["name"], type_name(entry["type"]), shape)

    def _output(self, name: str) -> NodeArg:
        """Describe an output with open time axes, since an NPU part declares only one window."""
        own = self._declared.get(name) or next(i for i in self.get_inputs() if i.name == name)
        times = {axis for step in self._manifest["steps"] for axis in _open_axes(step, name)}
        shape = [
            None if axis in times and isinstance(size, int) else size
            for axis, size in enumerate(own.shape)
        ]
        return NodeArg(name, own.type, shape)

    def get_inputs(self) -> list[NodeArg]:
        return [self._input(entry) for entry in self._manifest["inputs"]]

    def get_outputs(self) -> list[NodeArg]:
        return [self._output(name) for name in self._manifest["outputs"]]

    def get_modelmeta(self) -> ModelMetadata:
        model = self._model
        entries = {
            e.key: e.value for e in model.metadata_props if not e.key.startswith("wavefold.")
        }
        return ModelMetadata(
            entries,
            model.doc_string,
            model.domain,
            model.graph.doc_string,
            model.graph.name,
            model.producer_name,
            model.model_version,
        )

    def run(
        self, output_names: Sequence[str] | None, input_feed: Feeds, run_options: object = None
    ) -> list[NDArray[Any]]:
        """Run the package as `InferenceSession.run` would. `run_options` is ignored.

        An input that `--value` made constant may still be fed, with that same value.
        """
        outputs = self._manifest["outputs"]
        if unknown := [name for name in output_names or () if name not in outputs]:
            raise InputError(
                f"{listed(unknown)} is not an output; the model gives {listed(outputs)}"
            )
        feeds = without_pinned(input_feed, self._manifest.get("values") or {})
        with self._turn:
            arrays = self._run(feeds)
        return [arrays[name] for name in output_names or outputs]
