"""Compares the output of a stream or a package with the original's, on a whole signal."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import replace
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefold import _core
from wavefold.check.compare import compare_snr
from wavefold.check.reference import Reference
from wavefold.formats.source import AHEAD_OF_TANH, AnyLength, Outputs, Trial
from wavefold.records.pieces import stream_metadata
from wavefold.records.verdicts import OutputCheck, Verification
from wavefold.running.stream import Stream
from wavefold.support.errors import InputError, MismatchError


class Watched:
    """A session that keeps its inputs with the fewest zeros, as a real sample for other checks.

    With `keeps_all_but`, the session also records the inputs of every run, except the named inputs.
    """

    def __init__(
        self, call: Callable[[Outputs], Outputs], keeps_all_but: Collection[str] | None = None
    ) -> None:
        self._call, self._most, self._left_out = call, -1, keeps_all_but
        self.fullest: Outputs = {}
        self.kept: list[Outputs] = []

    def run(self, names: list[str], feeds: Outputs) -> list[NDArray[Any]]:
        filled = sum(int(np.count_nonzero(array)) for array in feeds.values())
        if filled > self._most:
            self._most, self.fullest = filled, {name: x.copy() for name, x in feeds.items()}
        if self._left_out is not None:
            self.kept.append({n: x.copy() for n, x in feeds.items() if n not in self._left_out})
        outputs = self._call(feeds)
        return [outputs[name] for name in names]


class RefusedLengthError(InputError):
    """The signal has a length at which the stream cannot match the original exactly."""


def streamed(session: Watched, made: _core.Stream, feeds: Outputs, least: int = 1) -> Outputs:
    """Run the stream over the whole signal, and join its outputs. Raises RefusedLengthError."""
    stream, piece = Stream(session, metadata=stream_metadata(made, least=least)), made.piece
    tensors = piece.graph.tensors()
    taken = {tensors[index].name for index in piece.graph.inputs}
    first = stream.push({name: x for name, x in feeds.items() if name in taken})
    try:
        rest = stream.flush()
    except InputError as error:
        raise RefusedLengthError(str(error)) from None
    return {s.name: np.concatenate([first[s.name], rest[s.name]], s.axis) for s in piece.outputs}


class Expected(Reference):
    """The original's runs on one trial."""

    def __init__(self, trial: Trial, *, has_sample: bool) -> None:
        outputs = {n: y for n, y in trial.outputs.items() if not n.endswith(AHEAD_OF_TANH)}
        super().__init__(trial.original, trial.own_feeds, has_sample=has_sample, outputs=outputs)
        self.trial = trial

    def checks(self, actual: Outputs) -> Iterator[OutputCheck]:
        """Compare `actual` with the original's outputs: by SNR if the original is fp16 or QDQ."""
        for name, wanted in self.outputs.items():
            found = actual[name]
            is_signal = wanted.dtype.kind == "f" and found.shape == wanted.shape
            is_rounded = self.original.is_rounded and is_signal
            if is_rounded and found.dtype.kind != "f":  # Stored integers may be off by one step.
                own = self.rounded[name]
                check = compare_snr(
                    name, "real type", own, own + 1.0, found, has_sample=self.has_sample
                )
            else:
                check = self.judge("real type" if is_rounded else "float32", name, actual)
            yield replace(check, detail=f"{check.detail}, at the shape {list(wanted.shape)}")


def expected_at(model: AnyLength, trials: _core.Trials, most: int | None = None) -> list[Expected]:
    """Run the original on the trials, skipping lengths where it fails or an output is empty."""
    found = (Expected(trial, has_sample=model.has_sample) for trial in model.trials(trials.shapes))
    return list(
        islice((each for each in found if all(y.size for y in each.outputs.values())), most)
    )


def verdict_on(
    by_length: Sequence[Sequence[OutputCheck]], what: str, trials: _core.Trials
) -> Verification:
    """As `kept_checks`, but raises MismatchError on a failure."""
    verification = kept_checks(by_length, what, trials)
    if failures := verification.failures:
        raise MismatchError(
            f"the {what} differs from the original, so nothing was written: "
            f"{failures[0].evidence}. This is a bug in wavefold; please report it"
        )
    return verification


def kept_checks(
    by_length: Sequence[Sequence[OutputCheck]], what: str, trials: _core.Trials
) -> Verification:
    """Merge the checks of all lengths, ignoring inconclusive ones where another length passed.

    A stream, or a package of open length, is inconclusive if only one length passed.
    """
    checks = [check for own in by_length for check in own]
    if any(check.verdict == "failed" for check in checks):
        return Verification.of(checks)
    decided = {check.output for check in checks if check.verdict == "passed"}
    kept = [c for c in checks if c.verdict == "passed" or not (c.is_inner or c.output in decided)]
    lengths = sum(any(check.verdict == "passed" for check in own) for own in by_length)
    if lengths == 1 and (trials.has_open_length or what == "stream"):
        detail = "the original gave a result at only one length, which says nothing of others"
        kept.append(replace(kept[0], verdict="inconclusive", detail=detail))
    notes = [
        f"The model changes at a length of {own}, too long to check." for own in trials.skipped
    ]
    return Verification.of(kept, notes)
