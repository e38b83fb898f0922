"""From a model of any length to a checked stream. Writes nothing."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from wavefold import _core, qnn
from wavefold.pipeline.end_to_end import Expected, Watched, runnable, verdict_on
from wavefold.pipeline.planning import Optimized, optimize_source, plan
from wavefold.records.pieces import stream_metadata
from wavefold.records.summary import StreamFacts
from wavefold.records.verdicts import OutputCheck, Verification
from wavefold.running.stream import Stream
from wavefold.sources import AnyLength, Source


def _check(
    session: Watched, network: _core.Network, piece: _core.Piece, expected: list[Expected]
) -> Verification:
    stream = Stream(session, metadata=stream_metadata(network, piece))
    (clock,) = (signal for signal in piece.inputs if signal.name == network.clock)
    tensors = piece.graph.tensors()
    taken = {tensors[index].name for index in piece.graph.inputs}
    checks: list[OutputCheck] = []
    for each in expected:
        feeds = {name: x for name, x in each.trial.feeds.items() if name in taken}
        if network.remainder in (None, feeds[clock.name].shape[clock.axis] % network.hop):
            parts = stream.push(feeds), stream.flush()
            whole = {
                s.name: np.concatenate([p[s.name] for p in parts], s.axis) for s in piece.outputs
            }
            checks += each.compare(whole)
    return verdict_on(checks, "stream")


def _window_time(
    model: AnyLength, network: _core.Network, hops: int, options: _core.Options
) -> float | None:
    """Of an overlapping window that keeps as much as one step does, planned with fast effort."""
    if network.is_recurrent or not qnn.is_installed():
        return None
    options.progress("Estimating a window, to compare")
    quick = _core.Options()
    quick.soc, quick.precision, quick.effort = options.soc, options.precision, _core.Effort.fast
    window = model.source_of(network.window(hops, has_mask=False).graph, None)
    ranking = plan(window, quick).ranking
    return ranking.after.microseconds if ranking else None


def stream_of(
    model: AnyLength, step: int, options: _core.Options, **how: Any
) -> tuple[Source, Optimized]:
    """The plain stream, and what `optimize_source` makes of it, with the options `how`."""
    options.progress("Making the stream")
    network = model.pinned.to_stream(options.precision)
    piece = network.stream(min(max(step, -1), _core.MAX_TENSOR_ELEMENTS + 1))
    expected = runnable(model.trials())
    plain = Watched(model.source_of(piece.graph, None).original.session())
    _check(plain, network, piece, expected)

    source = model.source_of(piece.graph, plain.fullest or None)
    optimized = optimize_source(source, options, **how)
    options.progress("Checking the stream against the original")
    whole = _check(Watched(optimized.built.session()), network, piece, expected)
    summary, tensors = optimized.summary, {t.name: t for t in piece.graph.tensors()}
    facts = StreamFacts(
        step=step,
        delay=network.delay_of(piece),
        state_tensors=len(piece.state),
        state_values=sum(math.prod(tensors[pair.input].shape or ()) for pair in piece.state),
        window_microseconds=_window_time(model, network, piece.hops, options),
        length_remainder=network.remainder,
        hop=network.hop,
        check=whole,
        metadata=stream_metadata(network, piece, summary.moved_axes),
    )
    # Every layer of the user's is in the stream, so any other refusal is of the state's own ops.
    refusals = summary.refusals if options.leave_alone else []
    summary = replace(
        summary, stream=facts, state=[], windows=[], short_inputs=[], refusals=refusals
    )
    return source, replace(optimized, summary=summary)
