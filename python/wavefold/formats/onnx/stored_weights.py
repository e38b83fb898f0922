"""Makes a package's weights take less room."""

import hashlib
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from onnx import NodeProto, TensorProto, helper

from wavefold.formats.onnx.model import Array, Model, bytes_of
from wavefold.formats.onnx.nodes import replace_all


def _float_weights(model: Model) -> Iterator[tuple[TensorProto, Array]]:
    """The large float32 weights, except any that are also listed as graph inputs.

    A restoring node could not write to a name that is a graph input.
    """
    listed = {value.name for value in model.proto.graph.input}
    for tensor in model.proto.graph.initializer:
        is_float = tensor.data_type == TensorProto.FLOAT
        if is_float and tensor.name in model.weights and tensor.name not in listed:
            yield tensor, model.array(tensor)


def _store_as(model: Model, tensor: TensorProto, array: Array, op: str, **how: Any) -> NodeProto:
    """Store another array in the weight's place. Gives the node that restores the weight."""
    name, tensor.name = tensor.name, f"{tensor.name} (stored)"
    del model.weights[name]
    tensor.data_type = helper.np_dtype_to_tensor_dtype(array.dtype)
    tensor.dims[:] = array.shape
    model.store(tensor, bytes_of(array))
    return helper.make_node(op, [tensor.name], [name], tensor.name, **how)


def _with_first(model: Model, nodes: list[NodeProto]) -> Model:
    replace_all(model.proto.graph.node, [*nodes, *model.proto.graph.node])
    return model


def in_half(model: Model) -> Model:
    """A copy that stores each weight in fp16, as the NPU does, unless the weight would overflow."""
    model, largest = model.copy(), np.finfo(np.float16).max
    casts = [
        _store_as(model, tensor, array.astype(np.float16), "Cast", to=TensorProto.FLOAT)
        for tensor, array in _float_weights(model)
        if np.abs(array).max() <= largest
    ]
    return _with_first(model, casts)


def _digest(array: Array) -> bytes:
    return hashlib.sha256(bytes_of(array).data).digest()


def sharing_transposed(model: Model, others: Iterable[Model]) -> Model:
    """A copy that swaps a weight's last two axes at run time, if `others` store it that way.

    That happens when a MatMul becomes a convolution, and when a convolution's taps are gathered.
    """
    model = model.copy()
    weights = [(t, array) for t, array in _float_weights(model) if array.ndim > 1]
    sizes = {array.nbytes for _, array in weights}
    stored = {_digest(x) for other in others for x in other.weights.values() if x.size in sizes}
    transposes = []
    for tensor, array in weights:
        order = [*range(array.ndim - 2), array.ndim - 1, array.ndim - 2]
        swapped = array.transpose(order)
        if stored and _digest(array) not in stored and _digest(swapped) in stored:
            transposes.append(_store_as(model, tensor, swapped, "Transpose", perm=order))
    return _with_first(model, transposes)
