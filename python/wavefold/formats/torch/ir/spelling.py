"""Respells ops in forms that ExecuTorch hands to the HTP as they are.

Both the returned module and the estimated copy start from this form, so they cannot drift apart.
"""

from __future__ import annotations

import math

import numpy as np
from onnx import helper

from wavefold.formats.torch.ir import layout
from wavefold.formats.torch.ir.builder import Builder, Rule, resized, rewrite
from wavefold.formats.torch.ir.network import Op, OpGraph, Value, constant

_ACROSS_TIME = {"kernel_shape": 1, "strides": 1, "dilations": 1, "output_padding": 0}


def slice_ranges(op: Op) -> dict[int, range]:
    """Return the indices that a Slice keeps, by axis."""
    x, starts, ends = op.input(), op.input(1).integers(), op.input(2).integers()
    axes = op.input(3).integers() if op.optional(3) else range(len(starts))
    steps = op.input(4).integers() if op.optional(4) else [1] * len(starts)
    return {
        axis % x.rank: range(x.shape[axis])[start:end:step]
        for axis, start, end, step in zip(axes, starts, ends, steps, strict=True)
    }


def _slice(build: Builder, op: Op) -> Value | None:
    """Split a Slice into one per axis, as PyTorch needs. The axis that shrinks most goes first."""
    if op.origin >= 0:
        return None
    x = op.input()
    for axis, kept in sorted(
        slice_ranges(op).items(), key=lambda r: len(r[1]) / op.input().shape[r[0]]
    ):
        if kept != range(x.shape[axis]):
            x = build.slice(x, axis, kept)
    return x


def _extend(build: Builder, x: Value, axis: int, before: int, after: int, mode: str) -> Value:
    size = x.shape[axis]
    if mode == "wrap":
        head = [build.slice(x, axis, range(size - before, size))] if before else []
        tail = [build.slice(x, axis, range(after))] if after else []
    else:
        head = [build.slice(x, axis, range(1))] * before
        tail = [build.slice(x, axis, range(size - 1, size))] * after
    return build.concat([*head, x, *tail], axis)


def _pad(build: Builder, op: Op) -> Value | None:
    """Use Slices and Concats for what the QNN backend lacks: edge, wrap and negative pads."""
    x, pads, mode = op.input(), op.input(1).integers(), op.attributes.get("mode", "constant")
    native = mode in ("constant", "reflect")
    if native and min(pads) >= 0:
        return None
    grown = [max(amount, 0) for amount in pads]
    if native and any(grown):
        x = build.pad(x, grown, mode, op.optional(2))
    for axis in range(x.rank):
        before, after = pads[axis], pads[axis + x.rank]
        if not native and max(before, after) > 0:
            x = _extend(build, x, axis, grown[axis], grown[axis + x.rank], mode)
        if min(before, after) < 0:
            x = build.slice(x, axis, range(max(-before, 0), x.shape[axis] + min(after, 0)))
    return x


def _conv(build: Builder, op: Op) -> Value | None:
    """PyTorch's convs pad both ends alike, so the surplus at one end is a Pad."""
    pads = op.attributes.get("pads", [])
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    if before == after:
        return None
    both = list(map(min, before, after))
    surplus = [[0, 0, *(a - b for a, b in zip(end, both, strict=True))] for end in (before, after)]
    x = build.pad(op.input(), surplus[0] + surplus[1])
    attributes = {**op.attributes, "pads": both * 2}
    return build.add("Conv", x, *op.inputs[1:], shape=op.output.shape, **attributes)


def _transposed_conv(build: Builder, op: Op) -> Value | None:
    """PyTorch's transposed convs crop both ends alike, so any difference needs its own op."""
    pads = op.attributes.get("pads", [])
    before, after = pads[: len(pads) // 2], pads[len(pads) // 2 :]
    if before == after:
        return None
    both, kept = list(map(min, before, after)), op.output.shape[2:]
    sizes = [n + b + a - 2 * p for n, b, a, p in zip(kept, before, after, both, strict=True)]
    attributes = {**op.attributes, "pads": both * 2}
    y = build.add(op.kind, *op.inputs, shape=(*op.output.shape[:2], *sizes), **attributes)
    for axis, size in enumerate(kept):
        if sizes[axis] > size:
            start = before[axis] - both[axis]
            y = build.slice(y, axis + 2, range(start, start + size))
    return y


def as_2d(build: Builder, op: Op) -> Value:
    """Write a 1-D conv, pool or Resize as a 2-D one of height 1."""

    def raised(x: Value) -> Value:
        return build.reshape(x, (*x.shape[:2], 1, x.shape[2]))

    inputs, attributes = [raised(op.input()), *op.inputs[1:]], dict(op.attributes)
    if op.kind == "Resize":
        inputs[2] = constant(op.input(2).name, np.insert(op.input(2).array(), 2, 1))
    elif op.kind.startswith("Conv"):
        inputs[1] = raised(op.input(1))
    for name in _ACROSS_TIME.keys() & attributes.keys():
        attributes[name] = [_ACROSS_TIME[name], *attributes[name]]
    if "pads" in attributes:
        attributes["pads"] = [0, attributes["pads"][0], 0, attributes["pads"][1]]
    batch, channels, length = op.output.shape
    y = build.add(op.kind, *inputs, shape=(batch, channels, 1, length), **attributes)
    return build.reshape(y, op.output.shape)


def _resize(build: Builder, op: Op) -> Value | None:
    """Make a 1-D Resize 2-D, since ExecuTorch computes the 1-D indices wrongly, in fp16."""
    return as_2d(build, op) if op.output.rank == 3 else None


def _softplus(build: Builder, op: Op) -> Value:
    """Write Softplus as relu(x) + log(1 + exp(-|x|)), which cannot overflow.

    ExecuTorch's own form has a comparison, which would run on the CPU.
    """
    x = op.input()
    decay = build.add("Exp", build.add("Neg", build.add("Abs", x)))
    bend = build.add("Log", build.add("Add", decay, build.filled(1)))
    return build.add("Add", build.add("Relu", x), bend)


def _instance_norm(build: Builder, op: Op) -> Value:
    """Use a group norm, which is as fast, since ExecuTorch drops an instance norm's epsilon."""
    shape = op.output.shape
    return build.add(
        "GroupNormalization", *op.inputs, shape=shape, num_groups=shape[1], **op.attributes
    )


def _variadic(build: Builder, op: Op) -> Value | None:
    if len(op.inputs) == 2:
        return None
    x, *others = op.operands()
    for other in others:
        x = build.add(op.kind, x, other)
    return x


def _cast(_: Builder, op: Op) -> Value | None:
    """Fold a Cast of a weight, since the QNN backend takes a weight only in its stored type."""
    x, dtype = op.input(), helper.tensor_dtype_to_np_dtype(op.output.type)
    return constant(x.name, x.array().astype(dtype)) if x.is_constant else None


def _reshape(_: Builder, op: Op) -> Value | None:
    return op.input() if op.origin < 0 and op.input().shape == op.output.shape else None


_RULES: dict[str, Rule] = {
    "Slice": _slice,
    "Pad": _pad,
    "Conv": _conv,
    "ConvTranspose": _transposed_conv,
    "Resize": _resize,
    "Softplus": _softplus,
    "InstanceNormalization": _instance_norm,
    "Cast": _cast,
    "Max": _variadic,
    "Min": _variadic,
    "Reshape": _reshape,
}


def _respell(build: Builder, op: Op) -> Value | list[Value] | None:
    rule = None if op.domain else _RULES.get(op.kind)
    return rule(build, op) if rule else None


def _spell_out_prelu(network: OpGraph) -> OpGraph:
    """Expand each PRelu with several slopes into plain ops, unless it runs channel-last.

    The QNN backend applies the slopes along the last axis, which must therefore be the channels.
    """
    safe = {op.output for op in layout.channels_last_ops(network)}

    def rule(build: Builder, op: Op) -> Value | None:
        if op.kind != "PRelu":
            return None
        x = op.input()
        slope = build.with_rank(op.input(1), x.rank)
        if math.prod(slope.shape) == 1:
            return None
        if op.output in safe and slope.shape == resized((1,) * x.rank, 1, x.shape[1]):
            return None
        positive = build.add("Relu", x)
        return build.add("Add", positive, build.add("Mul", build.add("Sub", x, positive), slope))

    return rewrite(network, rule)


def _is_movable(op: Op) -> bool:
    if op.origin >= 0 or op.output.rank != 4 or op.attributes.get("mode") == "reflect":
        return False
    return op.kind in layout.ELEMENTWISE or layout.follows_neighbours(op)


def _stranded_ops(network: OpGraph) -> set[Op]:
    """Find the new ops that ExecuTorch would run channel-first between channel-last neighbours.

    ExecuTorch does so for Tanh, Sin and Pow, and for ops with no conv next to them. Each such op
    costs two real Transposes, unless the module itself is written channel-last there.
    """
    neighbours = layout.Neighbours(network)
    last = layout.channels_last_ops(network)
    movable = {op for op in network.ops if op not in last and _is_movable(op)}

    def vote(neighbour: Op | None, free_order: list[int]) -> int:
        if neighbour is not None and neighbour.kind == "Transpose":
            return int(neighbour.attributes["perm"] == free_order)
        return 1 if neighbour in last else -1

    def elements_saved(island: set[Op]) -> int:
        votes: set[tuple[Value, int]] = set()
        for op in island:
            for x in op.activations():
                if (producer := neighbours.producers.get(x)) not in island:
                    votes.add((x, vote(producer, layout.first_order(4))))
            for y in op.outputs:
                readers = [*neighbours.readers[y], *([None] if y in network.outputs else [])]
                votes |= {(y, vote(r, layout.last_order(4))) for r in readers if r not in island}
        return sum(math.prod(value.shape) * sign for value, sign in votes)

    stranded: set[Op] = set()
    while movable:
        island = neighbours.flood([movable.pop()], movable)
        movable -= island
        if elements_saved(island) > 0:
            stranded |= island
    return stranded


def _tidy_transposes(build: Builder, op: Op) -> Value | None:
    if op.kind != "Transpose" or op.origin >= 0:
        return None
    fused = layout.fuse_transposes(build, op)
    last = build.producers[fused] if fused else op
    return last.input() if last.attributes["perm"] == list(range(op.output.rank)) else fused


def spell(network: OpGraph) -> OpGraph:
    """Return the network as the PyTorch module will state it."""
    network = _spell_out_prelu(rewrite(network, _respell))
    return rewrite(layout.to_channels_last(network, _stranded_ops(network)), _tidy_transposes)


def respelled_layers(network: OpGraph) -> list[str]:
    """Return the layers that `spell` changes although the core kept them."""
    kept = {op.origin for op in spell(network).ops}
    changed = (op for op in network.pruned().ops if op.origin not in kept)
    return list(
        dict.fromkeys(op.layer for op in changed if op.kind != "Conv")
    )  # ExecuTorch respells a Conv in the same way
