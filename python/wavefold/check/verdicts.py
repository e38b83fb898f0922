"""A released import path."""

from wavefold.records.verdicts import Method, OutputCheck, Verdict, Verification

__all__ = ["Method", "OutputCheck", "Verdict", "Verification"]
