"""An ONNX model with its weights held apart, so that it is cheap to copy and can exceed 2 GB."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import onnx
from numpy.typing import NDArray
from onnx import TensorProto, helper, numpy_helper

Array = NDArray[Any]
Bytes = NDArray[np.uint8]

# Smaller tensors stay in the graph, where shape inference can read them.
SMALLEST_WEIGHT_BYTES = 1024

NUMPY_TYPES: dict[int, np.dtype[Any]] = {
    code: helper.tensor_dtype_to_np_dtype(code)
    for code in (
        *(TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE, TensorProto.BOOL),
        *(TensorProto.INT8, TensorProto.INT16, TensorProto.INT32, TensorProto.INT64),
        *(TensorProto.UINT8, TensorProto.UINT16, TensorProto.UINT32, TensorProto.UINT64),
    )
}
# An ONNX file packs two 4-bit values into a byte. NumPy and the core give each value a byte.
FOUR_BIT_TYPES = (TensorProto.INT4, TensorProto.UINT4)


def bytes_of(array: Array) -> Bytes:
    return np.ascontiguousarray(array).reshape(-1).view(np.uint8)


def point_at_file(tensor: TensorProto, location: str, offset: int, length: int) -> None:
    """Make `tensor` a reference to external data."""
    tensor.ClearField("raw_data")
    tensor.ClearField("external_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in (("location", location), ("offset", offset), ("length", length)):
        tensor.external_data.add(key=key, value=str(value))


@dataclass
class Model:
    """`proto` has a stub for each large initializer, whose bytes are in `weights`."""

    proto: onnx.ModelProto
    weights: dict[str, Bytes] = field(default_factory=dict)
    files: tuple[Path, ...] = ()  # the model's file, then those of its external data
    values: dict[str, Array] = field(default_factory=dict)  # of the inputs that became constants

    def copy(self) -> Self:
        """Copy the graph and share the weights."""
        proto = onnx.ModelProto()
        proto.CopyFrom(self.proto)
        return replace(self, proto=proto, weights=dict(self.weights), values=dict(self.values))

    @property
    def inputs(self) -> list[onnx.ValueInfoProto]:
        """The inputs that a caller must feed, without any weights that are listed as inputs."""
        constants = {tensor.name for tensor in self.proto.graph.initializer}
        return [value for value in self.proto.graph.input if value.name not in constants]

    @property
    def opset(self) -> int:
        versions = (o.version for o in self.proto.opset_import if o.domain in ("", "ai.onnx"))
        return next(versions, 1)

    @property
    def metadata(self) -> dict[str, str]:
        return {entry.key: entry.value for entry in self.proto.metadata_props}

    def set_metadata(self, key: str, value: str | None) -> None:
        """Add, replace or, with None, remove one entry."""
        entries = self.proto.metadata_props
        for index in reversed(range(len(entries))):
            if entries[index].key == key:
                del entries[index]
        if value is not None:
            entries.add(key=key, value=value)

    def array(self, tensor: TensorProto) -> Array:
        """Read an initializer, without a copy if it is large."""
        if tensor.data_location != TensorProto.EXTERNAL:
            return numpy_helper.to_array(tensor)
        return self.weights[tensor.name].view(NUMPY_TYPES[tensor.data_type]).reshape(tensor.dims)

    def store(self, tensor: TensorProto, data: Bytes) -> None:
        """Set the bytes of one of the graph's initializers."""
        if data.size >= SMALLEST_WEIGHT_BYTES and tensor.data_type in NUMPY_TYPES:
            point_at_file(tensor, "weights", 0, data.size)
            self.weights[tensor.name] = data
        else:
            tensor.ClearField("data_location")
            tensor.ClearField("external_data")
            tensor.raw_data = data.tobytes()

    def add_initializer(self, name: str, element: int, shape: Sequence[int], data: Bytes) -> None:
        if element in FOUR_BIT_TYPES:
            packed = numpy_helper.from_array(data.view(helper.tensor_dtype_to_np_dtype(element)))
            data = np.frombuffer(packed.raw_data, np.uint8)
        self.store(self.proto.graph.initializer.add(name=name, data_type=element, dims=shape), data)
