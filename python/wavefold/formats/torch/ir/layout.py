"""Which ops ExecuTorch runs channel-last, and how an op is written in that order."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace

from wavefold.formats.torch.ir.builder import Builder, rewrite
from wavefold.formats.torch.ir.network import Op, OpGraph, Value, constant

# ONNX Runtime's domain for ops that already are channel-last.
CHANNELS_LAST_DOMAIN = "com.ms.internal.nhwc"

# The three classes of ExecuTorch's LayoutTransform pass. Any other op runs channel-first.
_NEEDS_CHANNELS_LAST = {
    *("Conv", "ConvTranspose", "AveragePool", "MaxPool", "Resize"),
    *("BatchNormalization", "GroupNormalization", "InstanceNormalization"),
}
_FOLLOWING_ELEMENTWISE = {
    *("Abs", "Add", "Cast", "Ceil", "Clip", "Div", "Elu", "Exp", "Floor", "Gelu", "HardSigmoid"),
    *("HardSwish", "LeakyRelu", "Log", "Max", "Min", "Mul", "Neg", "PRelu", "Reciprocal", "Relu"),
    *("Round", "Sigmoid", "Sign", "Sqrt", "Sub", "Where", "Identity", "Less"),
}
_FOLLOWING_WITH_AXES = {"Concat", "Pad", "Slice", "Split"}
_REDUCTIONS = {"ReduceMean", "ReduceSum"}

ELEMENTWISE = _FOLLOWING_ELEMENTWISE | {"Cos", "Pow", "Sin", "Tanh"}


def last_order(rank: int) -> list[int]:
    """Return the permutation that moves the channels to the end."""
    return [0, *range(2, rank), 1]


def first_order(rank: int) -> list[int]:
    """Return the permutation that moves the channels from the end back to axis 1."""
    return [0, rank - 1, *range(1, rank - 1)]


def follows_neighbours(op: Op) -> bool:
    """Whether ExecuTorch runs an op channel-last when a neighbour is."""
    if op.kind in _REDUCTIONS:
        return bool(op.attributes.get("keepdims", 1))
    return op.kind in _FOLLOWING_ELEMENTWISE or op.kind in _FOLLOWING_WITH_AXES


class Neighbours:
    """Finds the ops next to an op: the producers of its activations, and its outputs' readers."""

    def __init__(self, network: OpGraph) -> None:
        self.producers = network.producers()
        self.readers = network.readers()

    def of(self, op: Op) -> Iterator[Op]:
        yield from (self.producers[x] for x in op.activations() if x in self.producers)
        for value in op.outputs:
            yield from self.readers[value]

    def flood(self, seeds: Iterable[Op], passable: set[Op]) -> set[Op]:
        pending = list(seeds)
        reached = set(pending)
        while pending:
            found = passable.intersection(self.of(pending.pop())) - reached
            reached |= found
            pending += found
        return reached


def channels_last_ops(network: OpGraph) -> set[Op]:
    """Return the ops that ExecuTorch runs channel-last.

    1-D convs and pools are not among them, since ExecuTorch converts each to 2-D separately.
    """
    seeds = [
        op
        for op in network.ops
        if op.kind in _NEEDS_CHANNELS_LAST
        and (op.output.rank == 4 or (op.output.rank == 3 and op.kind.endswith("Normalization")))
    ]
    passable = {op for op in network.ops if follows_neighbours(op) and op.output.rank > 2}
    return Neighbours(network).flood(seeds, passable)


def _with_moved_axes(build: Builder, op: Op) -> Op:
    rank = op.output.rank
    order = last_order(rank)
    inputs, attributes = list(op.inputs), dict(op.attributes)
    if op.kind in ("Concat", "Split"):
        attributes["axis"] = order.index(attributes.get("axis", 0) % rank)
    elif op.kind == "Slice" or op.kind in _REDUCTIONS:
        index = 3 if op.kind == "Slice" else 1
        inputs[index] = build.integers([order.index(a % rank) for a in op.input(index).integers()])
    elif op.kind == "Pad":
        pads = op.input(1).integers()
        inputs[1] = build.integers([pads[side + axis] for side in (0, rank) for axis in order])
    elif op.kind == "Resize":
        inputs[2] = constant(op.input(2).name, op.input(2).array()[order])
    domain = CHANNELS_LAST_DOMAIN if op.kind in _NEEDS_CHANNELS_LAST else op.domain
    return replace(op, inputs=inputs, attributes=attributes, domain=domain)


def to_channels_last(network: OpGraph, chosen: set[Op]) -> OpGraph:
    """Write the chosen ops channel-last, with a Transpose wherever they meet the others."""
    chosen_outputs = {op.output for op in chosen}
    twins: dict[Value, Value] = {}

    def twin(build: Builder, x: Value, rank: int) -> Value:
        if x.rank == 0:
            return x
        if x.rank < rank:
            return build.transpose(build.with_rank(x, rank), last_order(rank))
        if x not in twins:
            twins[x] = build.transpose(x, last_order(rank))
        return twins[x]

    def rule(build: Builder, op: Op) -> list[Value] | None:
        if op.output not in chosen_outputs:
            return None
        rank = op.output.rank
        moved = _with_moved_axes(build, op)
        signals = len(op.inputs) if op.kind in ELEMENTWISE or op.kind == "Concat" else 1
        moved.inputs[:signals] = [x and twin(build, x, rank) for x in op.inputs[:signals]]
        moved.outputs = [
            replace(y, shape=tuple(y.shape[axis] for axis in last_order(rank))) for y in op.outputs
        ]
        restored = [build.transpose(y, first_order(rank)) for y in build.append(moved)]
        twins.update(zip(restored, moved.outputs, strict=True))
        return restored

    return rewrite(network, rule)


def fuse_transposes(build: Builder, op: Op) -> Value | None:
    """Merge two consecutive Transposes. Like ExecuTorch, keep the result even if it is a no-op."""
    before = build.producers.get(op.input()) if op.kind == "Transpose" else None
    if before is None or before.kind != "Transpose":
        return None
    perm = [before.attributes["perm"][axis] for axis in op.attributes["perm"]]
    return build.transpose(before.input(), perm)
