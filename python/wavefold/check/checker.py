"""Runs an original and its rewrites on the same inputs, and judges them."""

from collections.abc import Callable, Collection, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import replace
from functools import cache, cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefold.check.compare import (
    TOLERANCE,
    compare_emulated,
    compare_exact,
    compare_snr,
    ends_in_tanh,
    largest_error,
    snr_db,
)
from wavefold.formats.source import AHEAD_OF_TANH, Built, Feeds, Outputs, Source
from wavefold.options import Progress
from wavefold.qnn.emulator import Emulated, Emulator
from wavefold.records.verdicts import Method, OutputCheck, ReferenceSnr, Verdict, Verification
from wavefold.support.errors import InputError, RunError
from wavefold.support.text import counted, listed

_JITTER_SEEDS = (1, 2)

# For each output to compare, which of its samples.
_Selection = dict[str, NDArray[np.bool_] | slice]


class _Reference:
    """The original's runs on one set of inputs. Each is made when it is first needed."""

    def __init__(
        self, original: Built, feeds: Feeds, inner: Collection[str], has_sample: bool
    ) -> None:
        self.feeds, self.inner, self.has_sample = feeds, set(inner), has_sample
        self._run = partial(original.in_float32, feeds, self.inner)
        self._original = original
        self.outputs = self._run()
        self.emulated: Future[Emulated] | None = None

    @cached_property
    def rounded(self) -> Outputs:
        return self._original.in_real_type(self.feeds)

    @cached_property
    def _jittered(self) -> list[Outputs]:
        return [self._run(seed) for seed in _JITTER_SEEDS]

    def sensitivity(self, name: str) -> float:
        """How far an output moves when the original's convolutions round otherwise."""
        return max(largest_error(self.outputs[name], run[name]) for run in self._jittered)

    def is_inner(self, name: str) -> bool:
        return name.removesuffix(AHEAD_OF_TANH) in self.inner

    def selection(self, actual: Outputs) -> _Selection:
        """Ahead of a Tanh, only the samples that come from one in both models can be compared."""
        chosen: _Selection = {}
        for name in (name for name in self.outputs if name in actual):
            output = name.removesuffix(AHEAD_OF_TANH)
            if output == name:
                chosen[name] = slice(None)
            elif self.outputs[name].shape == actual[name].shape == actual[output].shape:
                both = [ends_in_tanh(run[output], run[name]) for run in (self.outputs, actual)]
                samples = both[0] & both[1]
                chosen |= {name: samples} if (actual[name] != actual[output])[samples].any() else {}
        return chosen

    def unrun(self, method: Method, verdict: Verdict, detail: str) -> OutputCheck:
        return OutputCheck(next(iter(self.outputs), "output"), method, verdict, detail)


def _samples(outputs: Outputs, name: str, selection: _Selection) -> NDArray[Any]:
    chosen = selection[name]
    fits = isinstance(chosen, np.ndarray) and chosen.shape == outputs[name].shape
    return outputs[name][chosen] if fits else outputs[name]


def _labelled(check: OutputCheck) -> OutputCheck:
    output = check.output.removesuffix(AHEAD_OF_TANH)
    return replace(check, output=output, ahead_of_tanh=output != check.output)


def _exactly(reference: _Reference, actual: Outputs, chosen: _Selection) -> Iterator[OutputCheck]:
    for name, expected in reference.outputs.items():
        is_inner = reference.is_inner(name)
        if name in chosen:
            wanted, found = (_samples(run, name, chosen) for run in (reference.outputs, actual))
            check = compare_exact(
                name,
                wanted,
                found,
                partial(reference.sensitivity, name),
                has_sample=reference.has_sample,
            )
            may_be_constant = is_inner or expected.dtype.kind != "f"  # a mask, or a length
            differs = (check.error or 0) > TOLERANCE
            if check.verdict != "inconclusive" or differs or not may_be_constant:
                yield replace(check, is_inner=is_inner)
        elif not is_inner and not name.endswith(AHEAD_OF_TANH):
            yield OutputCheck(name, "float32", "failed", "the result lacks it")


def _float_outputs(reference: _Reference, chosen: _Selection, run: Outputs) -> list[str]:
    names = (name for name in chosen if name in run and not reference.is_inner(name))
    return [name for name in names if run[name].dtype.kind == "f"]


def _in_real_type(reference: _Reference, result: Built, chosen: _Selection) -> list[OutputCheck]:
    try:
        before = reference.rounded
    except RunError as error:
        return [reference.unrun("real type", "inconclusive", f"the original does not run: {error}")]
    try:
        after = result.in_real_type(reference.feeds)
    except RunError as error:
        return [reference.unrun("real type", "failed", f"the result does not run: {error}")]
    return [
        compare_snr(
            name,
            "real type",
            reference.outputs[name],
            before[name],
            after[name],
            has_sample=reference.has_sample,
        )
        for name in _float_outputs(reference, chosen, after)
        if not name.endswith(AHEAD_OF_TANH)
    ]


def _off_chip(
    reference: _Reference, before: Emulated | None, after: Emulated, notes: list[str]
) -> list[OutputCheck]:
    """What ran on the CPU instead says nothing of the chip."""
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
    except RunError:  # the checks have reported it
        return None
    return snr_db(wanted, found) if found is not None and found.shape == wanted.shape else None


class Checker:
    """Judges rewrites of a source, whose own runs it makes only once.

    A rewrite's region outputs are compared too: what follows a region may hide an error in it, as
    a rounded duration does.
    """

    def __init__(
        self,
        source: Source,
        progress: Progress = lambda _: None,
        *,
        emulates_original: bool = True,
        has_sample: bool = False,
    ) -> None:
        self._emulates_original, self._has_sample = emulates_original, has_sample
        self._source, self._progress = source, progress
        self._references: list[_Reference] | None = None
        self._last_emulated: tuple[Built, Future[Emulated]] | None = None
        self._failure = "wavefold cannot make values of an input's type"

    def _first_that_suits(
        self, choices: Iterable[Feeds], inner: Collection[str]
    ) -> _Reference | None:
        best = None
        for feeds in choices:
            try:
                best = _Reference(self._source.original, feeds, inner, self._has_sample)
            except RunError as error:
                self._failure = str(error)
                continue
            if not any(np.isnan(values).any() for values in best.outputs.values()):
                break
        return best

    def _references_with(self, inner: Collection[str]) -> list[_Reference]:
        known = self._references
        if known is None or (known and not known[0].inner.issuperset(inner)):
            inner = {*inner, *(known[0].inner if known else ())}
            found = (self._first_that_suits(each, inner) for each in self._source.input_sets())
            self._references = [reference for reference in found if reference]
            for new, old in zip(self._references, known or (), strict=False):
                new.emulated = old.emulated
        return self._references or []

    def check(self, result: Built, emulator: Emulator | None = None) -> Verification:
        """On the CPU and then, if it passes there and `emulator` is given, on that."""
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
            checks += self._on_emulator(references[0], result, selections[0], emulator, notes)
        # One set of inputs may show what another could not.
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
        """After a check on the emulator: the inputs that it ran on."""
        assert self._references
        return self._references[0].feeds

    def against(self, float_model: Built, result: Built) -> list[ReferenceSnr]:
        """After `check(result)`: both models' SNR against a third, on the same inputs."""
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

    def _on_cpu(
        self, reference: _Reference, result: Built, checks: list[OutputCheck]
    ) -> _Selection:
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

    def _emulate(
        self, reference: _Reference, result: Built, emulator: Emulator
    ) -> Future[Emulated]:
        """Run the result and, beside it the first time, the original. Both have ended on return."""
        original = self._source.original
        with ThreadPoolExecutor(2) as pool:
            try:
                if reference.emulated is None and (self._emulates_original or result is original):
                    reference.emulated = pool.submit(
                        original.on_emulator, reference.feeds, emulator
                    )
                own = reference.emulated
                if own is None or result is not original:
                    own = pool.submit(result.on_emulator, reference.feeds, emulator)
                pool.shutdown()
            except BaseException:  # Ctrl-C
                emulator.cancelled.set()
                raise
        return own

    def _on_emulator(
        self,
        reference: _Reference,
        result: Built,
        chosen: _Selection,
        emulator: Emulator,
        notes: list[str],
    ) -> list[OutputCheck]:
        own = self._emulate(reference, result, emulator)
        self._last_emulated = result, own
        before = None
        try:
            before = reference.emulated.result() if reference.emulated else None
        except RunError as error:
            notes.append(f"The original does not run on the emulator: {error}.")
        try:
            after = own.result()
        except RunError as error:
            verdict: Verdict = "inconclusive" if error.gave_up or before is None else "failed"
            unrun = reference.unrun("emulator", verdict, f"the result does not run: {error}")
            return [replace(unrun, did_not_run=True)]

        def rounded(name: str) -> Callable[[], NDArray[Any]]:
            return lambda: _samples(reference.rounded, name, chosen)

        is_float32 = not self._source.original.is_rounded
        compare = partial(compare_emulated, has_sample=self._has_sample, is_float32=is_float32)
        checks = _off_chip(reference, before, after, notes)
        for name in _float_outputs(reference, chosen, after.outputs):
            wanted, found = (
                _samples(run, name, chosen) for run in (reference.outputs, after.outputs)
            )
            if wanted.shape != found.shape:
                return [OutputCheck(name, "emulator", "failed", f"shape {list(found.shape)}")]
            fits = (
                before
                and name in before.outputs
                and before.outputs[name].shape == after.outputs[name].shape
            )
            given = _samples(before.outputs, name, chosen) if before and fits else None
            checks.append(compare(name, wanted, given, found, rounded(name)))
        return checks
