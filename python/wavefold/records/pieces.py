"""The core's pieces as the JSON that the runtime reads. docs/runtime.md has the schema."""

import json
from collections.abc import Sequence
from typing import Any

from wavefold import _core
from wavefold.records.summary import MovedAxes

_STREAM_FORMAT_VERSION = 1

Json = dict[str, Any]


def _law(steps: Sequence[_core.LawStep]) -> list[list[int]]:
    return [[step.add, step.divide, step.multiply] for step in steps]


def _edges(piece: _core.Piece) -> dict[str, Json]:
    """The type and shape of each input and output, in their order."""
    tensors = piece.graph.tensors()
    edges = (tensors[index] for index in (*piece.graph.inputs, *piece.graph.outputs))
    return {tensor.name: {"type": tensor.type, "shape": tensor.shape} for tensor in edges}


def _timeline_of(clock: _core.Clock, piece: _core.Piece, moved: Sequence[MovedAxes] = ()) -> Json:
    edges, orders = _edges(piece), {each.tensor: each.permutation for each in moved}

    def described(signal: _core.PieceSignal) -> Json:
        shape = edges[signal.name]["shape"]
        order = orders.get(signal.name, range(len(shape)))
        return {
            "name": signal.name,
            "axis": order.index(signal.axis),
            "per_hop": signal.per_hop,
            "length": _law(signal.length),
            "type": edges[signal.name]["type"],
            "shape": [shape[axis] for axis in order],
        }

    return {
        "clock": clock.name,
        "hop": clock.hop,
        "remainder": clock.remainder,
        "shortest": clock.shortest,
        "empty_below": clock.empty_below,
        "inputs": [described(signal) for signal in piece.inputs],
        "outputs": [described(signal) for signal in piece.outputs],
    }


def _piece_of(piece: _core.Piece) -> Json:
    edges, mask, inside = _edges(piece), piece.mask, piece.inside
    return {
        "hops": piece.hops,
        "spans": {s.name: [s.span.begin, s.span.size] for s in (*piece.inputs, *piece.outputs)},
        "mask": mask and {"name": _core.MASK_INPUT, "begin": mask.begin, "size": mask.size},
        "inside": inside and [inside.begin, inside.begin + inside.size],
        "longest": piece.longest,
        "state": [{"input": s.input, "output": s.output, **edges[s.input]} for s in piece.state],
    }


def _padded_step(step: _core.PackageStep) -> Json:
    def described(edges: Sequence[_core.PaddedEdge]) -> list[Json]:
        return [
            {
                "name": edge.name,
                "type": edge.type,
                "shape": [size if isinstance(size, int) else _law(size) for size in edge.shape],
            }
            for edge in edges
        ]

    clock = {"name": step.clock.name, "axis": step.clock.axis, "shortest": step.clock.shortest}
    return {
        "clock": clock if step.clock.name else None,
        "inputs": described(step.padded.inputs),
        "masks": described(step.padded.masks),
        "outputs": described(step.padded.outputs),
        "pieces": [{"file": piece.file, "longest": piece.longest} for piece in step.pieces],
    }


def _timed_step(step: _core.PackageStep) -> Json:
    return {
        "timeline": _timeline_of(step.clock, step.pieces[0]),
        "pieces": [{"file": piece.file, **_piece_of(piece)} for piece in step.pieces],
    }


def step_of(step: _core.PackageStep) -> Json:
    if not step.pieces:
        return {"kind": step.kind.name, "part": step.original.file}
    own = _padded_step(step) if step.kind == _core.StepKind.padded else _timed_step(step)
    own |= {"fallback": step.original.file or None, "rounded_after": step.rounded_after}
    return {"kind": step.kind.name, **own}


def rounded_in(steps: Sequence[Json]) -> set[str]:
    """The rounded tensors that an error of the NPU's parts may move."""
    return {name for step in steps for name in step.get("rounded_after") or ()}


def stream_metadata(stream: _core.Stream, moved: Sequence[MovedAxes] = (), least: int = 1) -> str:
    """The stream's metadata as JSON. Below the length `least`, the stream and original differ."""
    piece = stream.piece
    timeline = _timeline_of(stream.clock, piece, moved)
    if least > 1:
        timeline |= {"shortest": max(least, stream.clock.shortest), "empty_below": 1}
    names, count = list(_edges(piece)), len(piece.graph.inputs)
    return json.dumps(
        {
            "format_version": _STREAM_FORMAT_VERSION,
            "step": piece.hops * stream.clock.hop,
            "delay": stream.delay,
            "timeline": timeline,
            "piece": _piece_of(piece),
            "signature": {"inputs": names[:count], "outputs": names[count:]},
        }
    )
