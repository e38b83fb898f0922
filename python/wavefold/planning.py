"""Runs the core's search with the compiler, its cache and progress. Knows no framework."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Literal

from wavefold import _core, qnn
from wavefold.errors import InputError
from wavefold.text import listed, suggestion

if TYPE_CHECKING:
    from wavefold.onnx_io import Model

Effort = Literal["fast", "normal", "thorough"]
Precision = Literal["fp16", "w8a16", "w8a8"]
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
) -> _core.Options:
    """Check the user's choices, before any slow work. Raises InputError."""
    options = _core.Options()
    options.soc = _core.find_chip(soc).name
    options.effort = _core.Effort[one_of("effort", effort, list(_core.Effort.__members__))]
    precisions = list(_core.Precision.__members__)
    options.precision = _core.Precision[one_of("precision", precision, precisions)]
    options.channels_last = channels_last
    options.keep_candidates = keep_candidates
    options.progress = progress or (lambda _: None)
    return options


def plan(
    graph: _core.Graph,
    options: _core.Options,
    *,
    as_built: Callable[[_core.Graph], _core.Graph] = lambda graph: graph,
    write: "Callable[[_core.Graph], Model] | None" = None,
) -> _core.Result:
    """Find the fastest exact form of `graph`, by the cost model alone if there is no compiler.

    Each candidate is passed through `as_built`, looked up in the cache, and on a miss turned into
    ONNX by `write` and compiled.
    """
    if options.effort == _core.Effort.fast or not qnn.is_installed():
        return _core.optimize(graph, options)

    from wavefold.onnx_io import to_model
    from wavefold.qnn.estimator import Estimator

    with Estimator(write or to_model) as estimator:
        return _core.optimize(
            graph, options, lambda each, *rest: estimator.submit(as_built(each), *rest)
        )
