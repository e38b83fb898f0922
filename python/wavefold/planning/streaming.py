"""From a model of any length to a checked stream. Writes nothing."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

from wavefold import _core, qnn
from wavefold.check.end_to_end import (
    Expected,
    RefusedLengthError,
    Watched,
    expected_at,
    streamed,
    verdict_on,
)
from wavefold.devices.protocol import Device
from wavefold.formats.source import AnyLength, Source
from wavefold.planning.search import Optimized, optimize_source, plan
from wavefold.records.pieces import stream_metadata
from wavefold.records.summary import StreamFacts
from wavefold.records.verdicts import OutputCheck, Verification

Optimize = Callable[[Source, _core.Options], Optimized]
# Quantizes a stream's step. Gives the quantized step, and the result of calling `Optimize` on it.
Quantize = Callable[[_core.Stream, Source, _core.Options, Optimize], tuple[Source, Optimized]]


def _check(
    session: Watched, made: _core.Stream, expected: Sequence[Expected], least: int
) -> Verification:
    checks: list[list[OutputCheck]] = []
    for each in expected:
        try:
            whole = streamed(session, made, each.trial.feeds, least)
        except RefusedLengthError:
            continue
        for s in made.piece.outputs:
            # A stream keeps the time axis that the model squeezes out of a single sample.
            if whole[s.name].shape[s.axis] == 1 and whole[s.name].ndim > each.outputs[s.name].ndim:
                whole[s.name] = whole[s.name].squeeze(s.axis)
        checks.append(list(each.checks(whole)))
    return verdict_on(checks, "stream", made.trials)


class _Workshop:
    """The callbacks of the core's `stream`, which check and optimize its pieces."""

    source: Source
    optimized: Optimized
    plain_check: Verification

    def __init__(
        self,
        model: AnyLength,
        least: int,
        quantize: Quantize | None,
        *,
        emulator: bool,
        device: Device | None,
    ) -> None:
        self._least, self._quantize = least, quantize
        self._model, self._emulator, self._device = model, emulator, device
        self.expected: list[Expected] = []

    def laid_out(self, made: _core.Stream) -> None:
        self.expected = expected_at(self._model, made.trials)
        plain = Watched(self._model.source_of(made.piece.graph, None).original.session())
        self.plain_check = _check(plain, made, self.expected, self._least)
        self._made = made
        self.source = self._model.source_of(made.piece.graph, plain.fullest or None)

    def optimize(
        self, piece: _core.Piece, options: _core.Options, scrutiny: _core.Scrutiny
    ) -> _core.Result:
        if scrutiny == _core.Scrutiny.none:
            return plan(self._model.source_of(piece.graph, None), options)
        if self._quantize:
            self.source, self.optimized = self._quantize(
                self._made, self.source, options, self._optimize
            )
        else:
            self.optimized = self._optimize(self.source, options)
        return self.optimized.result

    def _optimize(self, source: Source, options: _core.Options) -> Optimized:
        return optimize_source(
            source,
            options,
            emulator=self._emulator,
            device=self._device,
            has_sample=self._model.has_sample,
        )


def stream_of(
    model: AnyLength,
    step: int,
    options: _core.Options,
    *,
    emulator: bool,
    device: Device | None = None,
    quantize: Quantize | None = None,
) -> tuple[Source, Optimized]:
    """Return the unoptimized stream, and the result of `optimize_source` on it."""
    if not qnn.is_installed():
        options.compiler_use = _core.CompilerUse.nothing
    within_range = min(max(step, -1), _core.MAX_TENSOR_ELEMENTS + 1)
    options.progress("Reading the model")
    graph, least = model.to_stream(within_range, options)
    shop = _Workshop(model, least, quantize, emulator=emulator, device=device)
    made = _core.stream(graph, options, within_range, shop.optimize, shop.laid_out)
    whole = shop.plain_check
    if not quantize:  # A quantized stream is checked against its minimum SNR instead.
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
    # All of the user's layers stream, so without --leave-alone a refusal is of an op that we added.
    refusals = summary.refusals if options.leave_alone else []
    summary = replace(
        summary, stream=facts, state=[], windows=[], short_inputs=[], refusals=refusals
    )
    return shop.source, replace(shop.optimized, summary=summary)
