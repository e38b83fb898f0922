"""The original's runs on one set of inputs, and the comparison of any other run with them."""

import math
from collections.abc import Collection, Iterator
from concurrent.futures import Future
from dataclasses import replace
from functools import cached_property, partial
from itertools import islice
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefold.check.compare import (
    compare_emulated,
    compare_exact,
    compare_snr,
    ends_in_tanh,
    largest_error,
)
from wavefold.formats.source import AHEAD_OF_TANH, Built, Feeds, Outputs
from wavefold.qnn.emulator import Emulated
from wavefold.records.verdicts import Method, OutputCheck, Verdict

_JITTERED_RUNS = 2
_JITTER_SEEDS = range(1, 5)

_Samples = NDArray[np.bool_] | slice
_ALL = slice(None)
Selection = dict[str, _Samples]  # For each output to compare, which of its samples.


class Reference:
    """The original's runs on `feeds`. The float32 run is made at once, and the others on demand.

    `inner` names internal tensors to compare as well as the outputs.
    """

    def __init__(
        self,
        original: Built,
        feeds: Feeds,
        inner: Collection[str] = (),
        *,
        has_sample: bool = False,
        outputs: Outputs | None = None,
    ) -> None:
        self.original, self.feeds, self.inner = original, feeds, set(inner)
        self.has_sample = has_sample
        self.outputs = original.in_float32(feeds, self.inner) if outputs is None else outputs
        self.emulated: Future[Emulated] | None = None

    @cached_property
    def rounded(self) -> Outputs:
        return self.original.in_real_type(self.feeds)

    @cached_property
    def _jittered(self) -> list[Outputs]:
        """The original's runs with jitter, except runs in which an output's shape changed.

        Jitter can move a rounded duration, and an output of another length cannot be compared.
        """
        runs = (self.original.in_float32(self.feeds, self.inner, seed) for seed in _JITTER_SEEDS)
        alike = (r for r in runs if all(r[n].shape == y.shape for n, y in self.outputs.items()))
        return list(islice(alike, _JITTERED_RUNS))

    def _sensitivity(self, name: str) -> float:
        """How far an output moves when the original's long sums are rounded differently."""
        errors = (largest_error(self.outputs[name], run[name]) for run in self._jittered)
        return max(errors, default=math.inf)

    def _is_inner(self, name: str) -> bool:
        return name.removesuffix(AHEAD_OF_TANH) in self.inner

    def selection(self, actual: Outputs) -> Selection:
        """The samples to compare in each output.

        In an AHEAD_OF_TANH output, these are only the samples that feed a Tanh in both models.
        """
        chosen: Selection = {}
        for name in (name for name in self.outputs if name in actual):
            output = name.removesuffix(AHEAD_OF_TANH)
            if output == name:
                chosen[name] = _ALL
            elif self.outputs[name].shape == actual[name].shape == actual[output].shape:
                both = [ends_in_tanh(run[output], run[name]) for run in (self.outputs, actual)]
                samples = both[0] & both[1]
                chosen |= {name: samples} if (actual[name] != actual[output])[samples].any() else {}
        return chosen

    def unrun(self, method: Method, verdict: Verdict, detail: str) -> OutputCheck:
        return OutputCheck(next(iter(self.outputs), "output"), method, verdict, detail)

    def compare(
        self,
        method: Method,
        actual: Outputs,
        chosen: Selection | None = None,
        on_chip: Outputs | None = None,
    ) -> Iterator[OutputCheck]:
        """Check `actual`, a run made by `method`. `on_chip` is the original's run on the same NPU.

        A run that is not in float32 is judged by its SNR, and only in the model's own float
        outputs.
        """
        chosen = self.selection(actual) if chosen is None else chosen
        for name, wanted in self.outputs.items():
            is_inner, is_twin = self._is_inner(name), name.endswith(AHEAD_OF_TANH)
            is_skipped = is_inner or wanted.dtype.kind != "f" or (is_twin and method == "real type")
            if is_skipped and method != "float32":
                continue
            if name not in chosen or name not in actual:
                if not is_inner and not is_twin:
                    yield OutputCheck(name, method, "failed", "the result lacks it")
            elif method == "float32" or actual[name].dtype.kind == "f":
                check = self.judge(method, name, actual, chosen[name], on_chip)
                yield replace(check, is_inner=is_inner)

    def judge(
        self,
        method: Method,
        name: str,
        actual: Outputs,
        chosen: _Samples = _ALL,
        on_chip: Outputs | None = None,
    ) -> OutputCheck:
        def samples(run: Outputs) -> NDArray[Any]:
            fits = isinstance(chosen, np.ndarray) and chosen.shape == run[name].shape
            return run[name][chosen] if fits else run[name]

        wanted, found, has_sample = samples(self.outputs), samples(actual), self.has_sample
        if wanted.shape != found.shape:
            detail = f"shape {list(found.shape)}, not {list(wanted.shape)}"
            return OutputCheck(name, method, "failed", detail)
        if method == "float32":
            sensitivity = partial(self._sensitivity, name)
            return compare_exact(name, wanted, found, sensitivity, has_sample=has_sample)
        if method == "real type":
            own = samples(self.rounded)
            return compare_snr(name, method, wanted, own, found, has_sample=has_sample)
        on_chip = on_chip or {}
        fits = name in on_chip and on_chip[name].shape == actual[name].shape
        return compare_emulated(
            name,
            wanted,
            samples(on_chip) if fits else None,
            found,
            lambda: samples(self.rounded),
            has_sample=has_sample,
            is_float32=not self.original.is_rounded,
        )
