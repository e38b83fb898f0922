"""Turns the export's guards into the least length of a stream, and conditions for the core."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import sympy
from torch.fx.experimental.symbolic_shapes import SYMPY_INTERP
from torch.utils._sympy.printers import PythonPrinter

from wavefold import _core
from wavefold.formats.torch.ir.builder import Builder
from wavefold.formats.torch.ir.network import Op, OpGraph, Value
from wavefold.formats.torch.lengths.arithmetic import LENGTH, LengthOps
from wavefold.formats.torch.lengths.symbolic import Guard


def _as_function(holds: sympy.Basic) -> Callable[[int], bool]:
    """Compile a condition on the length, since SymPy is too slow to test each length in a hop."""
    code = compile(PythonPrinter().doprint(holds), "<guard>", "eval")
    names = {**SYMPY_INTERP, "math": math}

    def at(length: int) -> bool:
        try:
            return bool(eval(code, names, {LENGTH.name: length}))
        except ZeroDivisionError:
            return False

    return at


def _first(holds: Callable[[int], bool], lengths: range) -> int:
    return next(filter(holds, lengths), lengths.stop)


def past_short_signals(
    guards: Iterable[Guard], sizes: Iterable[sympy.Basic], clock: _core.Clock, read: int
) -> tuple[list[Guard], int]:
    """Return the guards limited to longer lengths, and the shortest length at which all hold.

    `sizes` are the dimensions of the model's tensors. At lengths where a dimension is 1, an op's
    guards fail although the op is unchanged, since the guards test for contiguity or broadcasting.
    """
    settled = 1
    for size in {size for size in sizes if size.free_symbols == {LENGTH}}:
        settled = _first(_as_function(size > 1), range(settled, read))
    kept, shortest = [], 1
    for guard in guards:
        if guard.holds.free_symbols != {LENGTH}:
            continue
        holds = _as_function(guard.holds)
        # If the guard fails within a hop of the example's length, only the lengths that differ from
        # the example's by whole hops count.
        stride = 1 if all(map(holds, range(read, read + clock.hop))) else clock.hop
        lengths = range((read - 1) % stride + 1, read, stride)
        start = _first(holds, lengths[len(range(lengths.start, settled, stride)) :])
        failed = [n for n in range(lengths.start, start, stride) if not holds(n)]
        if guard.is_of_an_op:
            failed = [n for n in failed if n >= max(settled, clock.shortest)]
        shortest = max(shortest, max(failed, default=0) + 1)
        since = max(settled, clock.shortest) if guard.is_of_an_op else 1
        kept.append((guard, since))
    held = [
        replace(guard, holds=sympy.Or(sympy.Lt(LENGTH, max(since, shortest)), guard.holds))
        for guard, since in kept
    ]
    return [guard for guard in held if guard.holds.free_symbols], shortest


def guarded(network: OpGraph, clock: Value, axis: int, guards: Iterable[Guard]) -> OpGraph:
    """Put a Pad ahead of the network that adds a sample at each length where a guard fails.

    The core streams the network only at lengths where it can prove that the Pad adds nothing.
    """
    lengths, build = LengthOps(clock, axis), Builder()
    amounts = [0] * (2 * clock.rank)
    amounts[clock.rank + axis] = sympy.Not(sympy.And(*(guard.holds for guard in guards)))
    if not amounts[clock.rank + axis].free_symbols:  # type: ignore[attr-defined]
        return network
    build.source = Op("", [], [clock], name="guards", layer="guards")
    padded = build.add("Pad", clock, lengths.vector(amounts), shape=clock.shape, mode="constant")
    ops = [
        replace(op, inputs=[padded if x is clock else x for x in op.inputs]) for op in network.ops
    ]
    return OpGraph(network.inputs, [*lengths.ops, *build.ops, *ops], network.outputs)
