"""Cuts the CPU's parts out of a model whose lengths stay open."""

from onnx import ValueInfoProto, helper

from wavefold import _core
from wavefold.formats.onnx.cut import keep_between
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import OpenShapes
from wavefold.support.errors import InputError


def part_between(
    model: Model, pinned: _core.Graph, shapes: OpenShapes, part: _core.CpuPart
) -> Model:
    """`pinned` is the model at one length, which tells each tensor's type."""
    tensors = {tensor.name: tensor for tensor in pinned.tensors()}
    own = {value.name: value for value in (*model.inputs, *model.proto.graph.output)}

    def edge(name: str) -> ValueInfoProto:
        if name in own:
            return own[name]
        tensor = tensors[name]
        if not tensor.type or name not in shapes:
            raise InputError(
                f"'{name}' would pass from one part to another, but is no tensor of a known "
                "type; move the cut with --inputs or --outputs"
            )
        return helper.make_tensor_value_info(name, tensor.type, shapes[name])

    stored = {tensor.name for tensor in model.proto.graph.initializer}
    given = [edge(name) for name in dict.fromkeys(part.inputs) if name not in stored]
    cut = keep_between(model, given, [edge(name) for name in part.outputs])
    del cut.proto.graph.value_info[:]
    return cut
