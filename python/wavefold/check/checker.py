"""Runs an original and its rewrites on the same inputs, and judges them."""

import threading
from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefold import _core
from wavefold.check.compare import TOLERANCE, snr_db
from wavefold.check.reference import Reference, Selection
from wavefold.formats.source import AHEAD_OF_TANH, Built, Feeds, Outputs, Source
from wavefold.options import Progress
from wavefold.qnn.emulator import Emulated, Emulator
from wavefold.records.verdicts import Method, OutputCheck, ReferenceSnr, Verdict, Verification
from wavefold.support.errors import InputError, RunError
from wavefold.support.text import counted, listed

_Compile = Callable[[], _core.Estimate]


def _labelled(check: OutputCheck) -> OutputCheck:
    output = check.output.removesuffix(AHEAD_OF_TANH)
    return replace(check, output=output, ahead_of_tanh=output != check.output)


def _exactly(reference: Reference, actual: Outputs, chosen: Selection) -> Iterator[OutputCheck]:
    for check in reference.compare("float32", actual, chosen):
        # A constant output is normally inconclusive, but a mask or a length may well be constant.
        may_be_constant = check.is_inner or reference.outputs[check.output].dtype.kind != "f"
        if check.verdict != "inconclusive" or (check.error or 0) > TOLERANCE or not may_be_constant:
            yield check


def _in_real_type(reference: Reference, result: Built, chosen: Selection) -> list[OutputCheck]:
    try:
        _ = reference.rounded
    except RunError as error:
        return [reference.unrun("real type", "inconclusive", f"the original does not run: {error}")]
    try:
        after = result.in_real_type(reference.feeds)
    except RunError as error:
        return [reference.unrun("real type", "failed", f"the result does not run: {error}")]
    return list(reference.compare("real type", after, chosen))


def _off_chip(
    reference: Reference, before: Emulated | None, after: Emulated, notes: list[str]
) -> list[OutputCheck]:
    """Judge the ops that fell back to the CPU, since the emulator did not check them."""
    if not after.cpu_ops and after.ran_on_chip:
        return []
    ops = (
        f"{counted(len(after.cpu_ops), 'op')} ran on the CPU ({listed(sorted(set(after.cpu_ops)))})"
    )
    if before and len(after.cpu_ops) > len(before.cpu_ops):
        detail = f"{ops}, against the original's {len(before.cpu_ops)}"
        return [reference.unrun("emulator", "failed", detail)]
    if not after.ran_on_chip or any("conv" in op.lower() for op in after.cpu_ops):
        return [reference.unrun("emulator", "inconclusive", f"{ops}, so the emulator missed them")]
    notes.append(f"{ops}, and the rest on the emulator.")
    return []


def _snr_if_given(name: str, wanted: NDArray[Any], run: Callable[[], Outputs]) -> float | None:
    try:
        found = run().get(name)
    except RunError:  # the checks have already reported this failure
        return None
    return snr_db(wanted, found) if found is not None and found.shape == wanted.shape else None


class Checker:
    """Checks rewrites against a source model, and reuses the source's runs between checks.

    The output of each rewritten region is compared too, since later ops, such as the rounding of a
    duration, may hide an error in the region.
    """

    def __init__(
        self,
        source: Source,
        progress: Progress = lambda _: None,
        *,
        has_sample: bool = False,
    ) -> None:
        self.emulates_original, self._has_sample = True, has_sample
        self._pool = ThreadPoolExecutor(2)
        self._cancelled = threading.Event()
        self._source, self._progress = source, progress
        self._references: list[Reference] | None = None
        self._last_emulated: tuple[Built, Future[Emulated]] | None = None
        self._failure = "wavefold cannot make values of an input's type"

    def _first_that_suits(
        self, choices: Iterable[Feeds], inner: Collection[str]
    ) -> Reference | None:
        best = None
        for feeds in choices:
            try:
                best = Reference(self._source.original, feeds, inner, has_sample=self._has_sample)
            except RunError as error:
                self._failure = str(error)
                continue
            if not any(np.isnan(values).any() for values in best.outputs.values()):
                break
        return best

    def _references_with(self, inner: Collection[str]) -> list[Reference]:
        known = self._references
        if known is None or (known and not known[0].inner.issuperset(inner)):
            inner = {*inner, *(known[0].inner if known else ())}
            found = (self._first_that_suits(each, inner) for each in self._source.input_sets())
            self._references = [reference for reference in found if reference]
            for new, old in zip(self._references, known or (), strict=False):
                new.emulated = old.emulated
        return self._references or []

    def check(self, result: Built, emulator: Emulator | None = None) -> Verification:
        """Check `result` on the CPU and then, unless that check fails, on `emulator` if given."""
        notes = list(self._source.check_notes)
        is_rewrite = result is not self._source.original and result.runs_on_cpu
        if not is_rewrite and emulator is None:
            return Verification.of([], notes)
        self._progress("Checking on the CPU")
        references = self._references_with(result.region_outputs)
        if not references:
            ask = " If its inputs are the cause, give real ones with --sample."
            notes.append(
                f"The original does not run on the CPU ({self._failure})."
                + ("" if self._has_sample else ask)
            )
            return Verification.of([], notes)

        checks: list[OutputCheck] = []
        if is_rewrite:
            selections = [self._on_cpu(reference, result, checks) for reference in references]
        else:
            selections = [references[0].selection(references[0].outputs)]
        if emulator and all(check.verdict != "failed" for check in checks):
            self._progress(f"Checking on the {emulator.target.soc} emulator")
            try:
                checks += self._on_emulator(references[0], result, selections[0], emulator, notes)
            except BaseException:  # Ctrl-C
                self.close()
                raise
        # Drop an inconclusive CPU check if another set of inputs decided the same output.
        decided = {(c.output, c.method) for c in checks if c.verdict != "inconclusive"}
        kept = (
            c
            for c in checks
            if c.verdict != "inconclusive"
            or c.method == "emulator"
            or (c.output, c.method) not in decided
        )
        return Verification.of([_labelled(check) for check in kept], notes)

    @property
    def feeds(self) -> Feeds:
        """The inputs that the emulator check ran on. Valid only after a check."""
        assert self._references
        return self._references[0].feeds

    def against(self, float_model: Built, result: Built) -> list[ReferenceSnr]:
        """The SNR of the original and of `result` against `float_model`, on the checked inputs.

        Call `check(result)` first.
        """
        if not self._references:
            return []
        reference = self._references[0]
        try:
            truth = float_model.in_float32(reference.feeds)
        except RunError as error:
            raise InputError(f"the reference does not run ({error}); give one that does") from None
        names = [
            name
            for name, wanted in truth.items()
            if wanted.dtype.kind == "f" and not name.endswith(AHEAD_OF_TANH)
            if name in reference.outputs and reference.outputs[name].shape == wanted.shape
        ]
        if not names:
            raise InputError(
                "the reference has no float output with the name and shape of the original's; "
                "give the float model that the original was made from"
            )
        runs: dict[Method, list[Callable[[], Outputs]]] = {}
        if result.runs_on_cpu:
            after = cache(partial(result.in_real_type, reference.feeds))
            runs["real type"] = [lambda: reference.rounded, after]
        if self._last_emulated and self._last_emulated[0] is result and reference.emulated:
            given, own = reference.emulated, self._last_emulated[1]
            runs["emulator"] = [lambda: given.result().outputs, lambda: own.result().outputs]
        return [
            ReferenceSnr(name, method, *(_snr_if_given(name, truth[name], run) for run in pair))
            for method, pair in runs.items()
            for name in names
        ]

    def _on_cpu(self, reference: Reference, result: Built, checks: list[OutputCheck]) -> Selection:
        try:
            actual = result.in_float32(reference.feeds, result.region_outputs)
        except RunError as error:
            checks.append(reference.unrun("float32", "failed", f"the result does not run: {error}"))
            return {}
        chosen = reference.selection(actual)
        checks += _exactly(reference, actual, chosen)
        is_rounded = self._source.original.is_rounded or result.is_rounded
        if is_rounded and all(check.verdict != "failed" for check in checks):
            checks += _in_real_type(reference, result, chosen)
        return chosen

    def close(self) -> None:
        """End the runs on the emulator that are still going."""
        self._cancelled.set()
        self._pool.shutdown()

    def _emulate(
        self, built: Built, feeds: Feeds, emulator: Emulator, compiled: _Compile | None = None
    ) -> Future[Emulated]:
        def run() -> Emulated:
            if compiled and (estimate := compiled()).gave_up:
                raise RunError(estimate.failure, gave_up=True)
            return built.on_emulator(feeds, replace(emulator, cancelled=self._cancelled))

        return self._pool.submit(run)

    def start_original(self, emulator: Emulator, compiled: _Compile | None = None) -> None:
        """Start the original's run on the emulator, once, and do not wait for it.

        The run first waits for `compiled`, since the emulator must compile the model too.
        """
        references = self._references_with(()) if self.emulates_original else []
        if references and references[0].emulated is None:
            # Under a time limit, leave half of the remaining time for the result's own check.
            seconds = min(emulator.time_limit, emulator.allowance.seconds_left() / 2)
            own, original = replace(emulator, time_limit=seconds), self._source.original
            references[0].emulated = self._emulate(original, references[0].feeds, own, compiled)

    def _on_emulator(
        self,
        reference: Reference,
        result: Built,
        chosen: Selection,
        emulator: Emulator,
        notes: list[str],
    ) -> list[OutputCheck]:
        if result is self._source.original:
            own = reference.emulated or self._emulate(result, reference.feeds, emulator)
            reference.emulated = own
        else:
            self.start_original(emulator)
            own = self._emulate(result, reference.feeds, emulator)
        self._last_emulated = result, own
        before = None
        try:
            if reference.emulated and (self.emulates_original or own is reference.emulated):
                before = reference.emulated.result()
        except RunError as error:
            notes.append(f"The original does not run on the emulator: {error}.")
        try:
            after = own.result()
        except RunError as error:
            verdict: Verdict = "inconclusive" if error.gave_up or before is None else "failed"
            unrun = reference.unrun("emulator", verdict, f"the result does not run: {error}")
            return [replace(unrun, did_not_run=True)]

        # If more of the original ran on the CPU, in float32, it is an unfair baseline for fp16.
        on_chip = before.outputs if before and len(before.cpu_ops) <= len(after.cpu_ops) else None
        checks = reference.compare("emulator", after.outputs, chosen, on_chip)
        return [*_off_chip(reference, before, after, notes), *checks]
