"""Brings a model of an old opset to the oldest that the core writes."""

from dataclasses import replace

from onnx import NodeProto, helper, version_converter

from wavefold.formats.onnx.infer import infer
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import all_graphs, attribute, is_op, replace_all
from wavefold.support.errors import InputError
from wavefold.support.text import one_line

_OLDEST_OPSET = 11


def _unconvertible(model: Model, cause: str) -> InputError:
    return InputError(
        f"the model has opset {model.opset}, and ONNX cannot convert it to {_OLDEST_OPSET} "
        f"({cause}); export it again with a newer opset"
    )


def _resizes(model: Model) -> list[NodeProto]:
    graphs = all_graphs(model.proto.graph)
    return [node for graph in graphs for node in graph.node if is_op(node, "Resize")]


def _nearest_mode(old: Model, new: Model, resize: NodeProto) -> str:
    """In opset 10, ONNX Runtime rounds down where an axis grows, and up where one shrinks."""
    if not _resizes(old) or attribute(resize, "mode", b"nearest") != b"nearest":
        return "floor"
    fact = infer(new).get(resize.input[2])
    scales = None if fact is None else fact.value
    if scales is None or scales.min() < 1 < scales.max():
        raise _unconvertible(
            old, f"the rounding of '{resize.name or resize.output[0]}' has no equivalent"
        )
    return "ceil" if scales.min() < 1 else "floor"


def in_known_opset(model: Model) -> Model:
    """Raises InputError if it cannot be converted."""
    if model.opset >= _OLDEST_OPSET:
        return model
    try:
        proto = version_converter.convert_version(model.proto, _OLDEST_OPSET)
    except (RuntimeError, version_converter.ConvertError) as error:
        raise _unconvertible(model, one_line(error)) from None
    converted = replace(model, proto=proto)
    # The converter leaves a Resize with the new defaults, which place its samples elsewhere.
    for resize in _resizes(converted):
        stated = {
            "mode": attribute(resize, "mode", b"nearest"),
            "coordinate_transformation_mode": "asymmetric",
            "nearest_mode": _nearest_mode(model, converted, resize),
        }
        replace_all(resize.attribute, (helper.make_attribute(*each) for each in stated.items()))
    return converted
