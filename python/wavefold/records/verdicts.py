"""What a check found."""

from dataclasses import dataclass
from typing import Literal

from wavefold.support.text import short_name

Verdict = Literal["passed", "failed", "inconclusive"]
Method = Literal["float32", "real type", "emulator", "compiler"]

_MOST_SHOWN = 2


@dataclass(frozen=True)
class OutputCheck:
    """One output, compared in one way."""

    output: str
    method: Method
    verdict: Verdict
    detail: str  # the evidence, in words
    ahead_of_tanh: bool = False
    error: float | None = None  # the largest difference, relative to the output's peak
    original_snr_db: float | None = None  # against the original in float32
    result_snr_db: float | None = None
    is_inner: bool = False  # the output of a rewritten region, not of the model
    original_miscomputed: bool = False  # by Qualcomm's compiler
    did_not_run: bool = False  # the model did not run, so nothing was compared

    @property
    def evidence(self) -> str:
        if self.method == "compiler":  # a compile concerns the whole model, not one output
            return self.detail
        place = f"'{short_name(self.output)}'{' ahead of Tanh' * self.ahead_of_tanh}"
        return f"{place} ({self.method}): {self.detail}"


@dataclass(frozen=True)
class ReferenceSnr:
    """Both models' SNR against a float reference, in one output. It does not affect the verdict."""

    output: str
    method: Method  # "real type" or "emulator"
    original_snr_db: float | None  # None if that model did not give the output
    result_snr_db: float | None

    @property
    def evidence(self) -> str:
        before, after = (
            "unknown" if snr is None else f"{snr:.1f} dB"
            for snr in (self.original_snr_db, self.result_snr_db)
        )
        return f"'{self.output}' ({self.method}): SNR {before} before, {after} after"


@dataclass(frozen=True)
class Verification:
    """All the comparisons that were made. The verdict is "passed" only if each of them passed."""

    verdict: Verdict
    checks: tuple[OutputCheck, ...]
    notes: tuple[str, ...] = ()
    against_reference: tuple[ReferenceSnr, ...] = ()

    @classmethod
    def of(cls, checks: list[OutputCheck], notes: list[str] | None = None) -> "Verification":
        verdicts = {check.verdict for check in checks}
        verdict: Verdict = "passed" if verdicts == {"passed"} else "inconclusive"
        return cls("failed" if "failed" in verdicts else verdict, tuple(checks), tuple(notes or ()))

    @property
    def failures(self) -> list[OutputCheck]:
        return [each for each in self.checks if each.verdict == "failed"]

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    @property
    def passed_on_emulator(self) -> bool:
        return {each.verdict for each in self.checks if each.method == "emulator"} == {"passed"}

    @property
    def places(self) -> list[str]:
        """Where the models ran: on the "CPU", the "emulator", or both."""
        methods = {check.method for check in self.checks} - {"compiler"}
        return sorted({"emulator" if method == "emulator" else "CPU" for method in methods})

    def lines(self) -> list[str]:
        """The verdict, then the evidence that decided it."""
        shown = [check for check in self.checks if check.verdict == self.verdict]
        if self.passed:  # of the float32 comparisons, only the worst is shown
            exact = [check for check in shown if check.method == "float32"]
            worst = sorted(exact, key=lambda c: (not c.is_inner, c.error or 0))[-1:]
            rounded = [check for check in shown if check.method != "float32"]
            rounded.sort(key=lambda check: check.result_snr_db or 0)
            shown = worst + rounded[:_MOST_SHOWN]
        evidence = (f"  {check.evidence}" for check in shown[: _MOST_SHOWN + 1])
        places = " and ".join(f"the {place}" for place in self.places)
        title = f"Check: {self.verdict}" + (f", on {places}" if places else "")
        lines = [title, *evidence, *(f"  {note}" for note in self.notes)]
        if self.against_reference:
            lines.append("Against the float reference:")
            lines += (f"  {each.evidence}" for each in self.against_reference)
        return lines
