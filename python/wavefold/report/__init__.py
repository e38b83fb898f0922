"""The results of `explain` and `optimize`, with their text and HTML forms."""

from dataclasses import dataclass

from wavefold.records import explanation, summary
from wavefold.report.summary_text import describe


@dataclass(frozen=True)
class Explanation(explanation.Explanation):
    """Why a model is slow, and why two forms of it differ. `str()` gives the terminal report."""

    def to_html(self) -> str:
        """One page that needs no other file and no network."""
        from wavefold.report.page import render

        return render(self)

    def __str__(self) -> str:
        from wavefold.report.terminal import render

        return render(self)


@dataclass(frozen=True)
class Summary(summary.Summary):
    """The outcome of `optimize`. `str()` gives it in words.

    Every time is an estimate, except those measured in `finalists`.
    """

    def in_full(self) -> str:
        """The summary's text, with each region's plan and every layer that was left alone."""
        return describe(self, verbose=True)

    def __str__(self) -> str:
        return describe(self, verbose=False)
