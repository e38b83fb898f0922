"""Writes the CPU's parts of a model whose lengths stay open."""

from onnx import ValueInfoProto, helper

from wavefold import _core
from wavefold.formats.onnx.from_core import to_model
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import OpenShapes, replace_all
from wavefold.support.errors import InputError


def cpu_part(model: Model, shapes: OpenShapes, part: _core.CpuPart) -> Model:
    own = {value.name: value for value in (*model.inputs, *model.proto.graph.output)}
    cut = to_model(part.graph, model)
    graph = cut.proto.graph

    def edge(value: ValueInfoProto) -> ValueInfoProto:
        name, element = value.name, value.type.tensor_type.elem_type
        if name in own:
            return own[name]
        if not element or name not in shapes:
            raise InputError(
                f"'{name}' would pass from one part to another, but is no tensor of a known "
                "type; move the cut with --inputs or --outputs"
            )
        return helper.make_tensor_value_info(name, element, shapes[name])

    taken = {value.name for value in cut.inputs}
    replace_all(graph.input, [edge(v) if v.name in taken else v for v in graph.input])
    replace_all(graph.output, [edge(value) for value in graph.output])
    del graph.value_info[:]
    return cut
