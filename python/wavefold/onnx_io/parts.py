"""Cuts the CPU's parts out of a model whose lengths stay open."""

from collections.abc import Iterable

from onnx import ValueInfoProto, helper

from wavefold import _core
from wavefold.onnx_io.cut import keep_between
from wavefold.onnx_io.model import Model
from wavefold.support.errors import InputError


def part_between(
    model: Model, pinned: _core.Graph, inputs: Iterable[str], outputs: Iterable[str]
) -> Model:
    """`pinned` is the model at one length, which tells each tensor's type and rank."""
    tensors = {tensor.name: tensor for tensor in pinned.tensors()}
    own = {value.name: value for value in (*model.inputs, *model.proto.graph.output)}

    def edge(name: str) -> ValueInfoProto:
        if name in own:
            return own[name]
        tensor = tensors[name]
        if not tensor.type or tensor.shape is None:
            raise InputError(
                f"'{name}' would pass from one part to another, but is no tensor of a known "
                "type; move the cut with --inputs or --outputs"
            )
        return helper.make_tensor_value_info(name, tensor.type, [None] * len(tensor.shape))

    stored = {tensor.name for tensor in model.proto.graph.initializer}
    given = [edge(name) for name in dict.fromkeys(inputs) if name not in stored]
    part = keep_between(model, given, [edge(name) for name in outputs])
    del part.proto.graph.value_info[:]
    return part
