"""Finds the lengths that are too short for a quantized norm over time.

A few neighbouring samples vary far less than a whole signal does, so the norm magnifies their
rounding errors.
"""

from collections.abc import Iterator, Sequence

import numpy as np

from wavefold import _core
from wavefold.check.quality import FloatOutputs
from wavefold.formats.source import Outputs
from wavefold.planning.quantizing.model import Call

_STRETCHES = 4  # for each length; each is a run on the emulator
_HOPS_ALWAYS_TRIED = 8


def _length_of(signal: _core.PieceSignal, clock_length: int) -> int:
    length = clock_length
    for step in signal.length:
        length = (length + step.add) // step.divide * step.multiply
    return max(length, 0)


def _feeds(piece: _core.Piece, signals: Outputs, hop: int, length: int) -> Outputs:
    """The inputs that the runtime would feed for a signal of `length`, cut at `hop`."""
    feeds = dict(signals)
    for s in piece.inputs:
        places = s.span.begin + np.arange(s.span.size)
        feeds[s.name] = signals[s.name].take(hop * s.per_hop + places, s.axis, mode="wrap")
        is_outside = (places < 0) | (places >= _length_of(s, length))
        np.moveaxis(feeds[s.name], s.axis, 0)[is_outside] = 0
    if piece.mask:
        places = piece.mask.begin + np.arange(piece.mask.size)
        rows = [(places >= 0) & (places < length), places >= length]
        feeds[_core.MASK_INPUT] = np.array([rows], np.float32)
    return feeds


def _kept(piece: _core.Piece, outputs: Outputs, length: int) -> Outputs:
    return {
        s.name: outputs[s.name].take(np.arange(_length_of(s, length)) - s.span.begin, s.axis)
        for s in piece.outputs
    }


def _doubling(clock: _core.Clock, below: int) -> Iterator[tuple[int, int]]:
    """Yields (hops, length) for exact lengths at 1, 2, 4... hops, where 1 hop is the shortest."""
    first = clock.shortest
    if clock.remainder is not None:
        first += (clock.remainder - first) % clock.hop
    hops = 1
    while (length := first + (hops - 1) * clock.hop) < below:
        yield hops, length
        hops *= 2


def shortest_faithful(
    step: _core.PackageStep, held_out: Sequence[Outputs], calls: tuple[Call, Call], floor_db: float
) -> int:
    """The shortest length that the step's first piece should run once it is quantized.

    `calls` are the float piece and the quantized piece. `held_out` has the step's whole inputs, at
    lengths that are known to meet the floor.
    """
    clock, piece = step.clock, step.pieces[0]
    lengths = [signals[clock.name].shape[clock.axis] for signals in held_out]

    def snr_at(length: int) -> float:
        stretches = []
        for number in range(_STRETCHES):
            which = number % len(held_out)
            start = (lengths[which] - length) * (2 * number + 1) // (2 * _STRETCHES)
            stretches.append(_feeds(piece, held_out[which], start // clock.hop, length))
        wanted, found = ([_kept(piece, call(x), length) for x in stretches] for call in calls)
        outputs = FloatOutputs(wanted)
        return min((outputs.snr_of(found, name) for name in outputs.names), default=np.inf)

    longest = min(*lengths, piece.longest or 0)
    # Other inputs may vary even less than the samples, so a length must keep half of the longest
    # length's SNR margin above the floor.
    needed_db = max((floor_db + snr_at(longest)) / 2, floor_db)
    shortest = None
    for hops, length in _doubling(clock, longest):
        if snr_at(length) < needed_db:
            shortest = None
            continue
        shortest = shortest or (length if hops > 1 else clock.shortest)
        if hops >= _HOPS_ALWAYS_TRIED:
            break
    return shortest or max(longest, clock.shortest)
