"""Writes a model to disk."""

import hashlib
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from pathlib import Path

import onnx

from wavefold.formats.onnx.model import Model, point_at_file
from wavefold.support.files import StrPath, staged

# A runtime can map a weight straight from the file when it starts on such a boundary.
_PAGE_BYTES = 1 << 16
_ELEMENT_ALIGNMENT = 64


def data_path(path: StrPath) -> Path:
    """Where a model written to `path` keeps its external data."""
    return Path(path).with_name(f"{Path(path).name}.data")


def write_sharing_weights(models: Mapping[Path, Model], weights: Path) -> None:
    """Write graphs into one folder, and stream their weights to one file there, each only once."""
    offsets: dict[bytes, int] = {}
    with ExitStack() as opened:
        file = cache(lambda: opened.enter_context(weights.open("wb")))
        for path, model in models.items():
            proto = model.copy().proto
            for tensor in (t for t in proto.graph.initializer if t.name in model.weights):
                data = model.weights[tensor.name]
                # Hashing is skipped for a lone model, which is written for every estimate.
                key = (
                    hashlib.sha256(data.data).digest() if len(models) > 1 else tensor.name.encode()
                )
                if key not in offsets:
                    alignment = _PAGE_BYTES if data.size > 16 * _PAGE_BYTES else _ELEMENT_ALIGNMENT
                    file().write(bytes(-file().tell() % alignment))
                    offsets[key] = file().tell()
                    file().write(data.data)
                point_at_file(tensor, weights.name, offsets[key], data.size)
            path.write_bytes(proto.SerializeToString())


def write_with_external_data(model: Model, path: Path) -> None:
    """Write the graph to `path` and its weights to a file beside it."""
    write_sharing_weights({path: model}, data_path(path))


def to_proto(model: Model) -> onnx.ModelProto:
    """The model with its weights inside."""
    proto = model.copy().proto
    for tensor in proto.graph.initializer:
        if tensor.name in model.weights:
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
            tensor.raw_data = model.weights[tensor.name].tobytes()
    return proto


def write_model(model: Model, path: Path) -> None:
    """Write the model, with external data if the source had any or the model exceeds 2 GB."""
    size = model.proto.ByteSize() + sum(data.size for data in model.weights.values())
    if len(model.files) > 1 or size >= onnx.checker.MAXIMUM_PROTOBUF:
        write_with_external_data(model, path)
    else:
        path.write_bytes(to_proto(model).SerializeToString())


def save_model(model: Model, path: StrPath) -> None:
    """Write the model whole or not at all."""
    with staged(path) as draft:
        write_model(model, draft)
