"""Converts a PyTorch model to the core's OpenGraph, keeping what depends on the length."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

import sympy
from torch.utils._sympy.functions import FloorDiv

from wavefold import _core
from wavefold.formats.torch.aten import UnknownFormError
from wavefold.formats.torch.ir.network import to_core
from wavefold.formats.torch.lengths.arithmetic import LENGTH, LengthOps
from wavefold.formats.torch.lengths.guards import guarded, past_short_signals
from wavefold.formats.torch.lengths.open_network import OpenNetwork
from wavefold.formats.torch.lengths.symbolic import (
    Guard,
    export_symbolic,
    fixes_its_shapes,
    refusal,
)
from wavefold.formats.torch.observe import magnitudes
from wavefold.formats.torch.program import Inputs, Program
from wavefold.formats.torch.reader import Translation
from wavefold.support.errors import InputError
from wavefold.support.text import UniqueNames


@dataclass(frozen=True)
class Request:
    output_names: Sequence[str]
    sample: Inputs
    step: int
    options: _core.Options


class _LaidOut(Exception):  # noqa: N818
    """Raised to stop the core once it has laid the stream out, before it optimizes."""


def _laid_out(graph: _core.OpenGraph, request: Request) -> _core.Stream:
    """Lay the stream out without optimizing it. Raises InputError if the model cannot stream."""

    def stop(stream: _core.Stream) -> None:
        raise _LaidOut(stream)

    silent = _core.Options()
    silent.soc, silent.precision = request.options.soc, request.options.precision
    try:
        return _core.stream(graph, silent, request.step, lambda *_: _core.Result(), stop)
    except _LaidOut as done:
        stream: _core.Stream = done.args[0]
        return stream


def _name_values(translation: Translation, inputs: Sequence[str], outputs: Sequence[str]) -> None:
    """Give each value the name that it keeps in the core."""
    network = translation.network
    edges = dict(zip((*network.inputs, *network.outputs), (*inputs, *outputs), strict=True))
    names = UniqueNames(edges.values())
    for value in dict.fromkeys(network.values()):
        value.name = edges.get(value) or names.claim(value.name)


def _observed(translation: Translation, sample: Inputs) -> list[_core.Observation]:
    peaks = {value.name: peak for value, (_, peak) in magnitudes(translation, sample).items()}
    return [_core.Observation({}, peaks)]


def _by_law(signal: _core.PieceSignal) -> sympy.Expr:
    length = LENGTH
    for step in signal.length:
        length = FloorDiv(length + step.add, step.divide) * step.multiply
    return length


def open_graph_of(
    program: Program, fixed: Translation, request: Request
) -> tuple[_core.OpenGraph, int]:
    """The graph, and the shortest length at which it is valid. Raises InputError."""
    names = [x.name for x in fixed.network.inputs]
    _name_values(fixed, names, request.output_names)
    closed = to_core(fixed.network)
    # Lay out a stream at the example's length, since the core finds each input's time axis from the
    # convolutions.
    plain = _laid_out(_core.OpenGraph(closed, {}, []), request)
    signals = {names.index(signal.name): signal for signal in plain.piece.inputs}
    axes = {place: signal.axis for place, signal in signals.items()}
    found = None if fixes_its_shapes(program.eager) else export_symbolic(program, axes)
    if found is None:
        return _core.OpenGraph(closed, {}, _observed(fixed, request.sample)), 1

    # The runtime checks that each input's length is a known function of the clock input's length,
    # so one symbol serves for all inputs.
    laws = {found.lengths[place]: _by_law(signal) for place, signal in signals.items()}
    laws = {symbol: law for symbol, law in laws.items() if symbol.is_Symbol}

    def by_clock(number: Any) -> sympy.Basic:
        return sympy.sympify(number.node.expr if hasattr(number, "node") else number).xreplace(laws)

    place, axis = names.index(plain.clock.name), plain.clock.axis
    read = fixed.network.inputs[place].shape[axis]
    opened = OpenNetwork(found.graph, by_clock, read)
    network = opened.translation.network
    lengths = LengthOps(network.inputs[place], axis)
    opened.restore(lengths)
    asked = [replace(guard, holds=by_clock(guard.holds)) for guard in found.guards]
    for at, signal in signals.items():
        x, law = network.inputs[at], _by_law(signal)
        # The export may have written one signal's length as a multiple of another's.
        is_so = sympy.Eq(by_clock(found.lengths[at]), law)
        asked.append(Guard(is_so, x.name, is_of_an_op=True, pins=False))
        if at != place:
            lengths.hold(x, signal.axis, law)
    network.ops = [*lengths.ops, *network.ops]
    _name_values(opened.translation, names, request.output_names)
    samples = _observed(opened.translation, request.sample)
    open_shapes = {
        names[at]: [-1 if a == time else size for a, size in enumerate(network.inputs[at].shape)]
        for at, time in axes.items()
    }
    guards, least = past_short_signals(
        asked,
        [size for shape in opened.shapes.values() for size in shape],
        plain.clock,
        read,
    )

    def proven(guards: Sequence[Guard]) -> _core.OpenGraph:
        whole = guarded(network, network.inputs[place], axis, guards)
        graph = _core.OpenGraph(to_core(whole), open_shapes, samples)
        _laid_out(graph, request)
        return graph

    with suppress(InputError, UnknownFormError):
        return proven(guards), least
    proven([])
    for count, guard in enumerate(guards, 1):
        try:
            proven(guards[:count])
        except (InputError, UnknownFormError):
            reason = "what it does changes with the signal's length"
            raise refusal(guard.layer, f"{reason}; do that outside the model") from None
    raise AssertionError("all guards together were refused")
