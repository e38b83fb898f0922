"""What a check found."""

from dataclasses import dataclass
from typing import Literal

Verdict = Literal["passed", "failed", "inconclusive"]
Method = Literal["float32", "real type", "emulator"]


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


@dataclass(frozen=True)
class Verification:
    """Every comparison made. It passes only if each of them did."""

    verdict: Verdict
    checks: tuple[OutputCheck, ...]
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, checks: list[OutputCheck], notes: list[str] | None = None) -> "Verification":
        verdicts = {check.verdict for check in checks}
        verdict: Verdict = "passed" if verdicts == {"passed"} else "inconclusive"
        return cls("failed" if "failed" in verdicts else verdict, tuple(checks), tuple(notes or ()))

    @property
    def passed(self) -> bool:
        return self.verdict == "passed"

    def lines(self) -> list[str]:
        """The verdict, then the evidence that decided it."""
        shown = [check for check in self.checks if check.verdict == self.verdict]
        if self.passed:  # of the exact comparisons, the worst speaks for all
            exact = [check for check in shown if check.method == "float32"]
            worst = sorted(exact, key=lambda check: check.error or 0)[-1:]
            shown = worst + [check for check in shown if check.method != "float32"]
        evidence = (
            f"  '{c.output}'{' ahead of Tanh' * c.ahead_of_tanh} ({c.method}): {c.detail}"
            for c in shown
        )
        return [f"Check: {self.verdict}", *evidence, *(f"  {note}" for note in self.notes)]
