"""Holds what a stream or a package gives against its original, on a whole signal."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefold import _core
from wavefold.check.compare import compare_exact, compare_snr, largest_error
from wavefold.formats.source import AHEAD_OF_TANH, AnyLength, Outputs, Trial
from wavefold.records.verdicts import OutputCheck, Verification
from wavefold.support.errors import MismatchError


class Watched:
    """A session that keeps its inputs with the fewest zeros, as a real sample for other checks."""

    def __init__(self, call: Callable[[Outputs], Outputs]) -> None:
        self._call, self._most = call, -1
        self.fullest: Outputs = {}

    def run(self, names: list[str], feeds: Outputs) -> list[NDArray[Any]]:
        filled = sum(int(np.count_nonzero(array)) for array in feeds.values())
        if filled > self._most:
            self._most, self.fullest = filled, {name: x.copy() for name, x in feeds.items()}
        outputs = self._call(feeds)
        return [outputs[name] for name in names]


class Expected:
    """The original's runs on one trial."""

    def __init__(self, trial: Trial, *, has_sample: bool) -> None:
        self.trial, self.has_sample = trial, has_sample
        self.outputs = {n: y for n, y in trial.outputs.items() if not n.endswith(AHEAD_OF_TANH)}

    @cached_property
    def _rounded(self) -> Outputs:
        return self.trial.original.in_real_type(self.trial.own_feeds)

    def compare(self, actual: Mapping[str, NDArray[Any]]) -> Iterator[OutputCheck]:
        original, snr = self.trial.original, partial(compare_snr, has_sample=self.has_sample)
        jittered = cache(lambda: original.in_float32(self.trial.own_feeds, jitter=1))
        for name, wanted in self.outputs.items():
            found = actual[name]
            if original.is_rounded and wanted.dtype.kind == "f" and found.shape == wanted.shape:
                if found.dtype.kind == "f":
                    check = snr(name, "real type", wanted, self._rounded[name], found)
                else:  # stored integers, which may be off by one step
                    own = self._rounded[name]
                    check = snr(name, "real type", own, own + 1.0, found)
            else:

                def sensitivity(name: str = name) -> float:
                    return largest_error(self.outputs[name], jittered()[name])

                check = compare_exact(name, wanted, found, sensitivity, has_sample=self.has_sample)
            yield replace(check, detail=f"{check.detail}, at the shape {list(wanted.shape)}")


def expected_at(model: AnyLength, trials: _core.Trials) -> list[Expected]:
    """Leaves out the lengths at which the original fails, or gives nothing."""
    found = (Expected(trial, has_sample=model.has_sample) for trial in model.trials(trials.shapes))
    return [each for each in found if all(y.size for y in each.outputs.values())]


def verdict_on(
    by_length: Sequence[Sequence[OutputCheck]], what: str, trials: _core.Trials
) -> Verification:
    """Raises MismatchError on a failure. A length too short to judge by gives way to the others.

    What takes any length, as a stream always does, cannot pass at only one.
    """
    checks = [check for own in by_length for check in own]
    if failures := [check for check in checks if check.verdict == "failed"]:
        raise MismatchError(
            f"the {what} differs from the original, so nothing was written: "
            f"{failures[0].evidence}. This is a bug in wavefold; please report it"
        )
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
