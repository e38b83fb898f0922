"""Prepares a loaded model for the commands: cuts it, and fixes its input shapes."""

import math
from collections.abc import Collection, Mapping, Sequence
from typing import Any

import onnx.inliner
from onnx import TensorProto, ValueInfoProto, helper

from wavefold import _core
from wavefold.formats.onnx.branches import pin_values, without_decided_branches
from wavefold.formats.onnx.cut import keep_between
from wavefold.formats.onnx.infer import Fact, infer
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import (
    all_graphs,
    defined_names,
    fixed_shape,
    is_open,
    reads,
    rename_repeated_nodes,
    replace_all,
    sort_nodes,
)
from wavefold.formats.onnx.read import read_model, require_node_limit
from wavefold.options import Shapes, Values
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath
from wavefold.support.text import listed, one_line, suggestion


def _inline_functions(model: Model) -> None:
    if not model.proto.functions:
        return
    try:
        model.proto = onnx.inliner.inline_local_functions(model.proto)
    except (RuntimeError, onnx.checker.ValidationError) as error:
        raise InputError(
            f"the model's local functions are malformed ({one_line(error)}); export it again"
        ) from None
    require_node_limit(model.proto.graph)
    sort_nodes(model.proto.graph)


def require_known(flag: str, names: Sequence[str], model: Model, known: Collection[str]) -> None:
    for name in (name for name in names if name not in known):
        of_node = (n.output[0] for n in model.proto.graph.node if n.name == name and n.output)
        if output := next(of_node, None):
            raise InputError(
                f"{flag} takes tensors, and '{name}' is a node; did you mean '{output}'?"
            )
        raise InputError(
            f"{flag} names '{name}', but the model has no such tensor; "
            f"{suggestion(name, known)}look it up in a viewer such as Netron"
        )


def _edge(name: str, facts: Mapping[str, Fact]) -> ValueInfoProto:
    """Describe a tensor at which the model is cut."""
    if not facts[name].element:  # behind an op that ONNX does not know
        return helper.make_tensor_value_info(name, TensorProto.FLOAT, None)
    value = facts[name].named(name)
    for dim in value.type.tensor_type.shape.dim:
        if dim.dim_param.startswith("unk__"):  # made up by inference, and not unique across nodes
            dim.ClearField("dim_param")
    return value


def _cut(model: Model, inputs: Sequence[str], outputs: Sequence[str]) -> Model:
    facts = infer(model)
    require_known("--inputs", inputs, model, facts)
    require_known("--outputs", outputs, model, facts)
    part = keep_between(
        model,
        [_edge(name, facts) for name in dict.fromkeys(inputs)],
        [_edge(name, facts) for name in dict.fromkeys(outputs)] or model.proto.graph.output,
    )
    if unused := [name for name in inputs if name not in {v.name for v in part.inputs}]:
        raise InputError(
            f"the outputs do not depend on {listed(unused)}; check --inputs and --outputs"
        )
    return part


def _set_shape(value: ValueInfoProto, shape: Sequence[int], sizes: dict[str, int]) -> None:
    """Fix an input's shape, and note in `sizes` what its named dimensions became."""
    tensor = value.type.tensor_type
    if any(size < 1 for size in shape) or math.prod(shape) > _core.MAX_TENSOR_ELEMENTS:
        raise InputError(
            f"the input '{value.name}' cannot have the shape {list(shape)}; use sizes from 1 up, "
            f"within the limit of {_core.MAX_TENSOR_ELEMENTS:,} elements"
        )
    if tensor.HasField("shape") and len(tensor.shape.dim) != len(shape):
        raise InputError(
            f"--shape gives '{value.name}' {len(shape)} dimensions, but it has "
            f"{len(tensor.shape.dim)}; use --shape {_shape_pattern(value)}"
        )
    sizes |= {d.dim_param: n for d, n in zip(tensor.shape.dim, shape, strict=False) if d.dim_param}
    value.type.CopyFrom(helper.make_tensor_type_proto(tensor.elem_type, list(shape)))


def _shape_pattern(value: ValueInfoProto) -> str:
    dims = value.type.tensor_type.shape.dim
    sizes = ",".join("SIZE" if is_open(dim) else str(dim.dim_value) for dim in dims)
    return f"{value.name}={sizes or 'SIZE,SIZE,...'}"


def _with_names(model: Model, shapes: Shapes) -> Shapes:
    """Give a shape that has no name to the one input that it can be meant for."""
    if "" not in shapes:
        return shapes
    unnamed = [value for value in model.inputs if value.name not in shapes]
    meant = [value for value in unnamed if fixed_shape(value) is None] or unnamed
    if len(meant) != 1:
        raise InputError(
            f"--shape must say which of {listed(value.name for value in meant or model.inputs)} "
            "it is for; write it as NAME=1,192,64"
        )
    return {name or meant[0].name: shape for name, shape in shapes.items()}


def _pin(model: Model, shapes: Shapes) -> None:
    graph = model.proto.graph
    shapes = _with_names(model, shapes)
    inputs = {value.name: value for value in model.inputs}
    for name in shapes:
        if name not in inputs:
            is_inner = name in defined_names(graph)
            remedy = "add it to --inputs, or " if is_inner else suggestion(name, inputs)
            raise InputError(
                f"--shape names '{name}', which is not an input; "
                f"{remedy}choose from {listed(inputs)}"
            )
    sizes: dict[str, int] = {}
    is_resized = False
    for name, shape in shapes.items():
        dims = zip(inputs[name].type.tensor_type.shape.dim, shape, strict=False)
        is_resized |= any(not is_open(dim) and dim.dim_value != size for dim, size in dims)
        _set_shape(inputs[name], shape, sizes)
    if is_resized:  # every shape in the file is now stale
        for each in all_graphs(graph):
            for value in (*each.value_info, *each.output):
                for dim in value.type.tensor_type.shape.dim:
                    dim.Clear()
    for value in (*graph.input, *graph.value_info, *graph.output):
        for dim in value.type.tensor_type.shape.dim:
            if dim.dim_param in sizes:
                dim.dim_value = sizes[dim.dim_param]


def pinned(model: Model, shapes: Shapes) -> Model:
    """A copy of the model whose inputs have `shapes`, and whose other tensors declare no shape."""
    model = model.copy()
    _pin(model, shapes)
    graph = model.proto.graph
    del graph.value_info[:]
    for value in graph.output:
        value.type.tensor_type.ClearField("shape")
    return model


def require_fixed_inputs(model: Model, other_way: str = "") -> None:
    """Refuse a model with an open dimension, and say how to pin it."""
    tensors = [value for value in model.inputs if value.type.HasField("tensor_type")]
    unpinned = [value for value in tensors if fixed_shape(value) is None]
    if not unpinned:
        return
    dims = enumerate(unpinned[0].type.tensor_type.shape.dim)
    open_dims = [
        f"'{d.dim_param}' (axis {i})" if d.dim_param else f"axis {i}" for i, d in dims if is_open(d)
    ]
    raise InputError(
        f"the input '{unpinned[0].name}' has no fixed size for "
        f"{' and '.join(open_dims) or 'any dimension'}, and the HTP needs one; {other_way}add "
        + " ".join(f"--shape {_shape_pattern(value)}" for value in unpinned)
    )


def _require_complete_cut(part: Model, inputs: Sequence[str]) -> None:
    """Refuse a cut that still needs an open input of the whole model, and name what to add."""
    strays = [v.name for v in part.inputs if v.name not in inputs and fixed_shape(v) is None]
    if not inputs or not strays:
        return
    inside, outside = set(inputs), set(strays)
    bypasses: list[str] = []
    for node in part.proto.graph.node:
        if inside.isdisjoint(reads(node)):
            outside.update(node.output if not outside.isdisjoint(reads(node)) else ())
        else:
            inside.update(node.output)
            bypasses += (name for name in reads(node) if name in outside)
    if bypasses := [name for name in dict.fromkeys(bypasses) if name not in strays]:
        raise InputError(
            f"the cut is incomplete: it also reads {listed(bypasses)}, which the model computes "
            f"from {listed(strays)}; add that to --inputs, with a --shape"
        )


def _describe_outputs(model: Model) -> None:
    facts = infer(model)
    graph = model.proto.graph
    for value in graph.output:
        if facts[value.name].shape is not None:
            value.type.CopyFrom(facts[value.name].info.type)
    inner = (v for v in graph.value_info if v.name in facts and facts[v.name].element)
    edges = {value.name for value in (*graph.input, *graph.output)}
    replace_all(graph.value_info, (_edge(v.name, facts) for v in inner if v.name not in edges))


def prepare(
    model: Model,
    *,
    shapes: Shapes | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    values: Values | None = None,
    allow_dynamic: bool = False,
    other_way: str = "",
) -> Model:
    """Give a copy with local functions inlined, cut to `inputs` and `outputs`, and pinned.

    If open dimensions remain, the error offers the advice in `other_way` before it suggests
    --shape.
    """
    model = model.copy()
    _inline_functions(model)
    if values:
        pin_values(model, values)
        model = without_decided_branches(model)
    rename_repeated_nodes(model.proto.graph)
    if inputs or outputs:
        model = _cut(model, inputs, outputs)
    _pin(model, {name: [int(n) for n in shape] for name, shape in (shapes or {}).items()})
    if values:  # a branch within a branch may be decided by the shapes
        model = without_decided_branches(model)
        rename_repeated_nodes(model.proto.graph)
    if not allow_dynamic:
        _require_complete_cut(model, inputs)
        require_fixed_inputs(model, other_way)
    if shapes or inputs or outputs or values:
        _describe_outputs(model)
    return model


def upstream_of(model: Model, part: Model) -> Model:
    """The section of `model` that computes the inputs of the cut `part`, with dynamic shapes."""
    own = {value.name for value in model.inputs}
    edges = {value.name: value for value in part.inputs if value.name not in own}
    if not edges:
        raise InputError("nothing lies upstream for --rest to write; cut the model with --inputs")
    rest = prepare(model, outputs=list(edges), allow_dynamic=True)
    for value in rest.proto.graph.output:
        if not value.type.tensor_type.HasField("shape"):  # ONNX's checker insists on a rank
            tensor = edges[value.name].type.tensor_type
            open_shape = [None] * len(tensor.shape.dim)
            value.type.CopyFrom(helper.make_tensor_type_proto(tensor.elem_type, open_shape))
    return rest


def load_model(path: StrPath, **how: Any) -> Model:
    """Read a file and `prepare` it. Raises InputError for anything that the user must fix."""
    return prepare(read_model(path), **how)
