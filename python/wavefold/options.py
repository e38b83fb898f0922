"""The user's choices, checked before any slow work."""

from collections.abc import Callable, Sequence
from typing import Literal

from wavefold import _core
from wavefold.support.errors import InputError
from wavefold.support.text import listed, suggestion

Effort = Literal["fast", "normal", "thorough"]
Precision = Literal["fp16", "w8a16", "w8a8"]
Favour = Literal["latency", "throughput"]
Progress = Callable[[str], None]

DEFAULT_SOC = "SM8650"


def one_of(what: str, typed: str, choices: list[str]) -> str:
    if typed.lower() not in choices:
        near = suggestion(typed, choices)
        raise InputError(f"unknown {what} '{typed}'; {near}choose from {listed(choices)}")
    return typed.lower()


def make_options(
    *,
    soc: str = DEFAULT_SOC,
    effort: str = "normal",
    precision: str = "fp16",
    channels_last: bool = False,
    keep_candidates: int = 0,
    progress: Progress | None = None,
    leave_alone: Sequence[str] = (),
    repack_state: bool = False,
    may_quantize: bool = True,
) -> _core.Options:
    """With `may_quantize`, a chip with no fp16 changes the precision. Raises InputError."""
    options = _core.Options()
    options.soc = _core.find_chip(soc).name
    options.effort = _core.Effort[one_of("effort", effort, list(_core.Effort.__members__))]
    precisions = list(_core.Precision.__members__)
    wanted = _core.Precision[one_of("precision", precision, precisions)]
    options.precision = _core.precision_on(_core.find_chip(soc), wanted) if may_quantize else wanted
    options.channels_last = channels_last
    options.repack_state = repack_state
    options.keep_candidates = keep_candidates
    options.leave_alone = [leave_alone] if isinstance(leave_alone, str) else list(leave_alone)
    options.progress = progress or (lambda _: None)
    return options
