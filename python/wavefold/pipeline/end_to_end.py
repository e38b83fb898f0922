"""Holds what a stream or a package gives against its original, on a whole signal."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefold.check.compare import compare_exact, compare_snr, largest_error
from wavefold.records.verdicts import OutputCheck, Verification
from wavefold.sources import AHEAD_OF_TANH, Outputs, Trial
from wavefold.support.errors import MismatchError, RunError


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

    def __init__(self, trial: Trial) -> None:
        """Raises RunError where the original cannot take the trial's length."""
        self.trial = trial
        outputs = trial.original.in_float32(trial.own_feeds)
        self.outputs = {n: y for n, y in outputs.items() if not n.endswith(AHEAD_OF_TANH)}

    @cached_property
    def _rounded(self) -> Outputs:
        return self.trial.original.in_real_type(self.trial.own_feeds)

    def compare(self, actual: Mapping[str, NDArray[Any]]) -> Iterator[OutputCheck]:
        original = self.trial.original
        jittered = cache(lambda: original.in_float32(self.trial.own_feeds, jitter=1))
        for name, wanted in self.outputs.items():
            found = actual[name]
            if original.is_rounded and wanted.dtype.kind == "f" and found.shape == wanted.shape:
                if found.dtype.kind == "f":
                    check = compare_snr(name, "real type", wanted, self._rounded[name], found)
                else:  # stored integers, which may be off by one step
                    own = self._rounded[name]
                    check = compare_snr(name, "real type", own, own + 1.0, found)
            else:

                def sensitivity(name: str = name) -> float:
                    return largest_error(self.outputs[name], jittered()[name])

                check = compare_exact(name, wanted, found, sensitivity)
            yield replace(check, detail=f"{check.detail}, at the shape {list(wanted.shape)}")


def runnable(trials: Iterator[Trial]) -> list[Expected]:
    """Leaves out the lengths that the original itself cannot take."""
    found = []
    for trial in trials:
        try:
            found.append(Expected(trial))
        except RunError:
            continue
    return [each for each in found if all(y.size for y in each.outputs.values())]


def verdict_on(checks: list[OutputCheck], what: str) -> Verification:
    """Raises MismatchError on a failure. A length too short to judge by gives way to the others."""
    if failures := [check for check in checks if check.verdict == "failed"]:
        raise MismatchError(
            f"the {what} differs from the original, so nothing was written: "
            f"{failures[0].evidence}. This is a bug in wavefold; please report it"
        )
    return Verification.of([check for check in checks if check.verdict == "passed"] or checks)
