"""The core's graph as linked Python objects, which the adapter's passes can edit."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from onnx import helper

from wavefold import _core
from wavefold.support.text import UniqueNames

OPSET = 23  # the first with RMSNormalization
UNKNOWN_DOMAIN = "torch"

Shape = tuple[int, ...]


@dataclass(eq=False)
class Value:
    """A tensor, or anything else that an unknown op returns."""

    name: str
    type: int  # ONNX's code
    shape: Shape = ()
    is_fixed: bool = True  # whether it is a tensor and `shape` is known
    load: Callable[[], NDArray[Any]] | None = None  # set for a constant
    quantizer: Op | None = None  # a DequantizeLinear with this value's scale and zero point

    @property
    def rank(self) -> int:
        return len(self.shape)

    @property
    def is_constant(self) -> bool:
        return self.load is not None

    def array(self) -> NDArray[Any]:
        assert self.load is not None, f"{self.name} is not a constant"
        return self.load()

    def integers(self) -> list[int]:
        return [int(element) for element in self.array().flat]


@dataclass(eq=False)
class Op:
    """One node, with ONNX's semantics."""

    kind: str
    inputs: list[Value | None]
    outputs: list[Value]
    attributes: dict[str, Any] = field(default_factory=dict)
    name: str = ""
    layer: str = ""
    domain: str = ""
    origin: int = -1  # the index of the source's node that this op copies, or -1 for a new op
    hidden_convs: list[str] = field(default_factory=list)

    @property
    def output(self) -> Value:
        return self.outputs[0]

    def input(self, index: int = 0) -> Value:
        value = self.optional(index)
        assert value is not None, f"{self.name} has no input {index}"
        return value

    def optional(self, index: int) -> Value | None:
        return self.inputs[index] if index < len(self.inputs) else None

    def operands(self) -> list[Value]:
        return [value for value in self.inputs if value is not None]

    def activations(self) -> list[Value]:
        return [value for value in self.operands() if not value.is_constant]


@dataclass
class OpGraph:
    """Ops in running order, between inputs and outputs."""

    inputs: list[Value]
    ops: list[Op]
    outputs: list[Value]

    def producers(self) -> dict[Value, Op]:
        return {value: op for op in self.ops for value in op.outputs}

    def readers(self) -> dict[Value, list[Op]]:
        readers = defaultdict(list)
        for op in self.ops:
            for value in op.operands():
                readers[value].append(op)
        return readers

    def pruned(self) -> OpGraph:
        """Return this network without the ops that no output needs."""
        needed = set(self.outputs)
        ops = []
        for op in reversed(self.ops):
            if needed.intersection(op.outputs):
                ops.append(op)
                needed.update(op.operands())
        return OpGraph(self.inputs, ops[::-1], self.outputs)

    def values(self) -> Iterator[Value]:
        yield from self.inputs
        for op in self.ops:
            yield from op.operands()
            yield from op.outputs
        yield from self.outputs


def constant(name: str, array: NDArray[Any]) -> Value:
    """Wrap an array as a constant."""
    return Value(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), array.shape, load=lambda: array
    )


def to_core(network: OpGraph) -> _core.Graph:
    """Write a network as the core's graph, with its ops in the same order."""
    graph = _core.Graph()
    graph.opset = OPSET
    tensor_names, node_names = UniqueNames(), UniqueNames()
    ids: dict[Value | None, int] = {None: _core.NO_TENSOR}
    for value in dict.fromkeys(network.values()):
        data = np.ravel(value.array()).view(np.uint8) if value.is_constant else None
        shape = list(value.shape) if value.is_fixed else None
        ids[value] = graph.add_tensor(tensor_names.claim(value.name), value.type, shape, data)
    for op in network.ops:
        graph.add_node(
            op.kind,
            [ids[value] for value in op.inputs],
            [ids[value] for value in op.outputs],
            name=node_names.claim(op.name),
            layer=op.layer,
            domain=op.domain,
            attributes=op.attributes,
            hidden_convs=op.hidden_convs,
        )
    graph.inputs = [ids[value] for value in network.inputs]
    graph.outputs = [ids[value] for value in network.outputs]
    return graph


def _elements(tensor: _core.Tensor) -> NDArray[Any]:
    dtype = helper.tensor_dtype_to_np_dtype(tensor.type)
    return np.asarray(tensor.data()).view(dtype).reshape(tensor.shape or ())


def from_core(graph: _core.Graph) -> OpGraph:
    """Read the core's graph. Its weights are computed only when they are loaded."""
    nodes = graph.nodes()
    written = {index for node in nodes for index in node.outputs}
    values = [
        Value(
            tensor.name,
            tensor.type,
            tuple(tensor.shape or ()),
            is_fixed=tensor.shape is not None,
            load=partial(_elements, tensor)
            if tensor.is_constant and index not in written
            else None,
        )
        for index, tensor in enumerate(graph.tensors())
    ]
    ops = [
        Op(
            node.op,
            [None if index == _core.NO_TENSOR else values[index] for index in node.inputs],
            [values[index] for index in node.outputs],
            dict(node.attributes),
            node.name,
            node.layer,
            node.domain,
            node.origin,
        )
        for node in nodes
    ]
    return OpGraph([values[i] for i in graph.inputs], ops, [values[i] for i in graph.outputs])
