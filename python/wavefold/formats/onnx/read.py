"""Reads an ONNX file, and refuses a damaged one with the cause."""

import math
from collections.abc import Iterator
from pathlib import Path

import numpy as np
import onnx
from google.protobuf.message import DecodeError
from onnx import TensorProto, numpy_helper

from wavefold import _core
from wavefold.formats.onnx.model import (
    FOUR_BIT_TYPES,
    NUMPY_TYPES,
    SMALLEST_WEIGHT_BYTES,
    Bytes,
    Model,
)
from wavefold.formats.onnx.nodes import all_graphs, defined_names, given_names, sort_nodes
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath
from wavefold.support.text import suggestion

_TYPED_FIELDS = ("float_data", "int32_data", "int64_data", "double_data", "uint64_data")


def _parse(path: Path) -> onnx.ModelProto:
    if path.is_dir():
        raise InputError(f"'{path}' is a folder; name the .onnx file in it")
    if not path.exists():
        near = suggestion(path.name, (file.name for file in path.parent.glob("*.onnx")))
        raise InputError(f"there is no file '{path}'; {near}check the path")
    if path.stat().st_size > onnx.checker.MAXIMUM_PROTOBUF:
        raise InputError(f"'{path}' is over 2 GB, so it is not ONNX; name the .onnx file itself")
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read '{path}': {error.strerror}; check its access") from None
    _refuse_lfs_pointer(path, content[:64])
    proto = onnx.ModelProto()
    try:
        proto.ParseFromString(content)
    except DecodeError:
        proto.Clear()
    if not (proto.graph.output and proto.opset_import):
        raise InputError(
            f"'{path}' is not an ONNX model, or is truncated; export or download it again"
        )
    return proto


def _refuse_lfs_pointer(path: Path, start: bytes) -> None:
    if start.startswith(b"version https://git-lfs"):
        raise InputError(f"'{path}' is a Git LFS pointer, not the data; run `git lfs pull`")


class _ExternalData:
    """Maps the files that hold a model's weights."""

    def __init__(self, model: Path) -> None:
        self._model = model
        self.files: dict[Path, Bytes] = {}

    def read(self, tensor: TensorProto) -> Bytes:
        entries = {entry.key: entry.value for entry in tensor.external_data}
        path = self._locate(entries.get("location", ""))
        if path not in self.files:
            mapped = np.memmap(path, np.uint8, "r") if path.stat().st_size else np.empty(0, "u1")
            self.files[path] = np.asarray(mapped)
            _refuse_lfs_pointer(path, self.files[path][:64].tobytes())
        data = self.files[path]
        try:
            start = int(entries.get("offset", 0))
            length = int(entries.get("length", _expected_bytes(tensor) or data.size - start))
        except ValueError:
            start = length = -1
        if not 0 <= start <= start + length <= data.size:
            raise InputError(
                f"'{path}' is truncated: it does not hold all of '{tensor.name}'; copy it again"
            )
        return data[start : start + length]

    def _locate(self, location: str) -> Path:
        path = self._model.parent / location.replace("\0", "")
        # Download caches symlink a model and its data into one storage folder, so the folder of the
        # model's link target is allowed too.
        folders = (self._model.parent.resolve(), self._model.resolve().parent)
        if not any(path.resolve().is_relative_to(folder) for folder in folders):
            raise InputError(
                f"the external data '{location}' is outside the model's folder; "
                "save the model with its data beside it"
            )
        if not path.is_file():
            raise InputError(f"the external data '{path}' is missing; copy it beside the model")
        return path


def _expected_bytes(tensor: TensorProto) -> int | None:
    if tensor.data_type in FOUR_BIT_TYPES:
        return (math.prod(tensor.dims) + 1) // 2
    element = NUMPY_TYPES.get(tensor.data_type)
    return None if element is None else math.prod(tensor.dims) * element.itemsize


def _bytes_in(tensor: TensorProto, external: _ExternalData) -> Bytes | None:
    """The tensor's bytes, checked against its shape. None for a type that is left as it is."""
    expected = _expected_bytes(tensor)
    misfit = InputError(
        f"the data of '{tensor.name}' does not fit its shape {list(tensor.dims)}; "
        "export the model again"
    )
    if any(size < 0 for size in tensor.dims):
        raise misfit
    if tensor.data_location == TensorProto.EXTERNAL:
        data = external.read(tensor)
    elif expected is None:
        return None
    elif tensor.HasField("raw_data"):
        data = np.frombuffer(tensor.raw_data, np.uint8)
    else:
        try:
            packed = numpy_helper.from_array(numpy_helper.to_array(tensor))
            data = np.frombuffer(packed.raw_data, np.uint8)
        except ValueError:
            raise misfit from None
    if expected not in (None, data.size):
        raise misfit
    return data


def _nested_tensors(proto: onnx.ModelProto) -> Iterator[TensorProto]:
    """Every tensor but the main graph's initializers."""
    graphs = list(all_graphs(proto.graph))
    for graph in graphs[1:]:
        yield from graph.initializer
    for nodes in (*(graph.node for graph in graphs), *(body.node for body in proto.functions)):
        for held in (held for node in nodes for held in node.attribute):
            yield from (held.t,) if held.HasField("t") else held.tensors


def require_node_limit(graph: onnx.GraphProto) -> None:
    if len(graph.node) > _core.MAX_NODES:
        raise InputError(
            f"the model has {len(graph.node):,} nodes, over the limit of {_core.MAX_NODES:,}; "
            "export it in parts"
        )


def _require_text_names(graph: onnx.GraphProto) -> None:
    """Refuse empty tensor names, and names that are not UTF-8, which protobuf returns as bytes."""
    for each in all_graphs(graph):
        if "" in (*given_names(each), *(value.name for value in each.output)):
            raise InputError("an input, output or weight has no name; export the model again")
        names: list[object] = [*defined_names(each), *(value.name for value in each.output)]
        for node in each.node:
            names += (node.name, node.op_type, node.domain, *node.input)
            names += (held.name for held in node.attribute)
        if damaged := [name for name in names if isinstance(name, bytes)]:
            raise InputError(f"the name {damaged[0]!r} is not UTF-8; export the model again")


def read_model(path: StrPath) -> Model:
    """Read a model as it is. External data is mapped, not loaded."""
    path = Path(path)
    model = Model(_parse(path))
    require_node_limit(model.proto.graph)
    _require_text_names(model.proto.graph)
    sort_nodes(model.proto.graph)
    external = _ExternalData(path)
    for tensor in model.proto.graph.initializer:
        data = _bytes_in(tensor, external)
        is_external = tensor.data_location == TensorProto.EXTERNAL
        if data is not None and (is_external or data.size >= SMALLEST_WEIGHT_BYTES):
            for typed in _TYPED_FIELDS:
                tensor.ClearField(typed)
            model.store(tensor, data)
    for tensor in _nested_tensors(model.proto):
        data = _bytes_in(tensor, external)
        if data is not None and tensor.data_location == TensorProto.EXTERNAL:
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
            tensor.raw_data = data.tobytes()
    model.files = (path, *external.files)
    return model.copy()  # protobuf frees the cleared weights only with their whole message
