"""The core's pieces as the JSON that the runtime reads. docs/runtime.md has the schema."""

import json
from collections.abc import Sequence
from typing import Any

from wavefold import _core
from wavefold.records.summary import MovedAxes

FORMAT_VERSION = 1

Json = dict[str, Any]


def _edges(piece: _core.Piece) -> dict[str, Json]:
    """The type and shape of each input and output, in their order."""
    tensors = piece.graph.tensors()
    edges = (tensors[index] for index in (*piece.graph.inputs, *piece.graph.outputs))
    return {tensor.name: {"type": tensor.type, "shape": tensor.shape} for tensor in edges}


def timeline_of(
    network: _core.Network, piece: _core.Piece, moved: Sequence[MovedAxes] = ()
) -> Json:
    edges, orders = _edges(piece), {each.tensor: each.permutation for each in moved}

    def described(signal: _core.PieceSignal) -> Json:
        shape = edges[signal.name]["shape"]
        order = orders.get(signal.name, range(len(shape)))
        return {
            "name": signal.name,
            "axis": order.index(signal.axis),
            "per_hop": signal.per_hop,
            "length": signal.length,
            "type": edges[signal.name]["type"],
            "shape": [shape[axis] for axis in order],
        }

    return {
        "clock": network.clock,
        "hop": network.hop,
        "remainder": network.remainder,
        "shortest": network.shortest,
        "inputs": [described(signal) for signal in piece.inputs],
        "outputs": [described(signal) for signal in piece.outputs],
    }


def piece_of(piece: _core.Piece) -> Json:
    edges, mask, inside = _edges(piece), piece.mask, piece.inside
    return {
        "hops": piece.hops,
        "spans": {s.name: [s.span.begin, s.span.size] for s in (*piece.inputs, *piece.outputs)},
        "mask": mask and {"name": _core.MASK_INPUT, "begin": mask.begin, "size": mask.size},
        "inside": inside and [inside.begin, inside.begin + inside.size],
        "longest": piece.longest,
        "state": [{"input": s.input, "output": s.output, **edges[s.input]} for s in piece.state],
    }


def stream_metadata(
    network: _core.Network, piece: _core.Piece, moved: Sequence[MovedAxes] = ()
) -> str:
    names, count = list(_edges(piece)), len(piece.graph.inputs)
    return json.dumps(
        {
            "format_version": FORMAT_VERSION,
            "step": piece.hops * network.hop,
            "delay": network.delay_of(piece),
            "timeline": timeline_of(network, piece, moved),
            "piece": piece_of(piece),
            "signature": {"inputs": names[:count], "outputs": names[count:]},
        }
    )
