"""From a model of any length to a checked stream. Writes nothing."""

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from wavefold import _core, qnn
from wavefold.check.end_to_end import Expected, Watched, expected_at, verdict_on
from wavefold.devices.protocol import Device
from wavefold.formats.source import AnyLength, Source
from wavefold.planning.search import Optimized, optimize_source, plan
from wavefold.records.pieces import stream_metadata
from wavefold.records.summary import StreamFacts
from wavefold.records.verdicts import OutputCheck, Verification
from wavefold.running.stream import Stream
from wavefold.support.errors import InputError


def _check(
    session: Watched, made: _core.Stream, expected: Sequence[Expected], least: int
) -> Verification:
    stream, piece = Stream(session, metadata=stream_metadata(made, least=least)), made.piece
    tensors = piece.graph.tensors()
    taken = {tensors[index].name for index in piece.graph.inputs}
    checks: list[list[OutputCheck]] = []
    for each in expected:
        stream.reset()
        first = stream.push({name: x for name, x in each.trial.feeds.items() if name in taken})
        try:
            rest = stream.flush()
        except InputError:  # The stream refuses a length at which it cannot be exact.
            continue
        whole = {
            s.name: np.concatenate([first[s.name], rest[s.name]], s.axis) for s in piece.outputs
        }
        for s in piece.outputs:
            # A stream keeps the time axis that the model squeezes out of a single sample.
            if whole[s.name].shape[s.axis] == 1 and whole[s.name].ndim > each.outputs[s.name].ndim:
                whole[s.name] = whole[s.name].squeeze(s.axis)
        checks.append(list(each.checks(whole)))
    return verdict_on(checks, "stream", made.trials)


class _Workshop:
    """Checks and optimizes what the core's `stream` hands out."""

    source: Source
    optimized: Optimized

    def __init__(
        self, model: AnyLength, least: int, *, emulator: bool, device: Device | None
    ) -> None:
        self._least = least
        self._model, self._emulator, self._device = model, emulator, device
        self.expected: list[Expected] = []

    def laid_out(self, made: _core.Stream) -> None:
        self.expected = expected_at(self._model, made.trials)
        plain = Watched(self._model.source_of(made.piece.graph, None).original.session())
        _check(plain, made, self.expected, self._least)
        self.source = self._model.source_of(made.piece.graph, plain.fullest or None)

    def optimize(
        self, piece: _core.Piece, options: _core.Options, scrutiny: _core.Scrutiny
    ) -> _core.Result:
        if scrutiny == _core.Scrutiny.none:
            return plan(self._model.source_of(piece.graph, None), options)
        self.optimized = optimize_source(
            self.source,
            options,
            emulator=self._emulator,
            device=self._device,
            has_sample=self._model.has_sample,
        )
        return self.optimized.result


def stream_of(
    model: AnyLength,
    step: int,
    options: _core.Options,
    *,
    emulator: bool,
    device: Device | None = None,
) -> tuple[Source, Optimized]:
    """The plain stream, and what `optimize_source` makes of it."""
    if not qnn.is_installed():
        options.compiler_use = _core.CompilerUse.nothing
    within_range = min(max(step, -1), _core.MAX_TENSOR_ELEMENTS + 1)
    options.progress("Reading the model")
    graph, least = model.to_stream(within_range, options)
    shop = _Workshop(model, least, emulator=emulator, device=device)
    made = _core.stream(graph, options, within_range, shop.optimize, shop.laid_out)
    options.progress("Checking the stream against the original")
    whole = _check(Watched(shop.optimized.built.session()), made, shop.expected, least)
    summary, tensors = shop.optimized.summary, {t.name: t for t in made.piece.graph.tensors()}
    facts = StreamFacts(
        step=step,
        delay=made.delay,
        state_tensors=len(made.piece.state),
        state_values=sum(math.prod(tensors[pair.input].shape or ()) for pair in made.piece.state),
        window_microseconds=made.window_microseconds,
        length_remainder=made.clock.remainder,
        hop=made.clock.hop,
        check=whole,
        metadata=stream_metadata(made, summary.moved_axes, least),
    )
    # Every layer of the user's is in the stream, so any other refusal is of the state's own ops.
    refusals = summary.refusals if options.leave_alone else []
    summary = replace(
        summary, stream=facts, state=[], windows=[], short_inputs=[], refusals=refusals
    )
    return shop.source, replace(shop.optimized, summary=summary)
