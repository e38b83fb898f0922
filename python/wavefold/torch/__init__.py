"""wavefold for PyTorch models on their way to ExecuTorch. PyTorch is imported on first use."""

from __future__ import annotations

import importlib.util
import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from wavefold.errors import InputError
from wavefold.files import StrPath, require_writable
from wavefold.planning import DEFAULT_SOC, Effort, Precision, Progress, make_options
from wavefold.report.records import DEFAULT_TIME_LIMIT

if TYPE_CHECKING:
    from torch import Tensor, fx, nn
    from torch.export import ExportedProgram

    from wavefold.report import Explanation

__all__ = ["explain", "optimize"]


def require(package: str = "torch") -> None:
    """Say what to install, if a package of the optional extra is missing."""
    if importlib.util.find_spec(package) is None:
        raise InputError(
            f"this needs {package}, which is not installed; pip install 'wavefold[torch]'"
        )


def optimize(
    model: nn.Module | ExportedProgram,
    example_inputs: Sequence[Any] | Tensor | None = None,
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    soc: str = DEFAULT_SOC,
    effort: Effort = "normal",
    precision: Precision = "fp16",
    progress: Progress | None = None,
) -> fx.GraphModule:
    """Return a module with the same signature and results that is faster on the HTP.

    The module is fixed to the examples' shapes and shares nothing with `model`, which is left as
    it was. Its `meta["wavefold"]` is the Summary, with the estimates and the check.

    Args:
        model: An nn.Module in eval mode, a GraphModule or an ExportedProgram, not yet quantized.
        example_inputs: The positional arguments. An ExportedProgram has its own.
        example_kwargs: The keyword arguments.
        soc: The chip, by its name in ExecuTorch's QcomChipset.
        effort: "fast" plans with the cost model alone; the others rank plans with the compiler.
        precision: How the result will run: "w8a16" or "w8a8" if it goes on to QnnQuantizer.
        progress: Called with a line of text at each step.

    Raises:
        InputError: The model or an option cannot be used. The message gives the remedy.
        MismatchError: The result did not match eager PyTorch.
    """
    options = make_options(soc=soc, effort=effort, precision=precision, progress=progress)
    require()
    from wavefold.torch.optimizer import optimize_program
    from wavefold.torch.program import capture

    optimized = optimize_program(capture(model, example_inputs, example_kwargs), options)
    check = optimized.summary.check
    if check is not None and not check.passed:
        warnings.warn("\n".join(check.lines()), stacklevel=2)
    optimized.module.meta["wavefold"] = optimized.summary
    return optimized.module


def explain(
    model: nn.Module | ExportedProgram,
    example_inputs: Sequence[Any] | Tensor | None = None,
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    other: nn.Module | ExportedProgram | None = None,
    other_inputs: Sequence[Any] | Tensor | None = None,
    soc: str = DEFAULT_SOC,
    html: StrPath | None = None,
    json: StrPath | None = None,
    time_limit: float = DEFAULT_TIME_LIMIT,
    progress: Progress | None = None,
) -> Explanation:
    """Show why a model is slow on the HTP as ExecuTorch builds it, with module paths as layers.

    Args:
        model, example_inputs, example_kwargs: As for `optimize`.
        other: A model to compare it with, such as the result of `optimize`.
        other_inputs: Its positional arguments, where they differ from `example_inputs`.
        html, json: Files to write the report to.
        time_limit: Seconds for each compile, after which the cost model explains instead.

    Raises:
        InputError: A model or an option cannot be used. The message gives the remedy.
    """
    soc = make_options(soc=soc).soc
    require_writable([html, json], [])
    require()
    from wavefold.report.build import explain_graphs, write_files
    from wavefold.torch.program import capture
    from wavefold.torch.subject import subject_of

    subjects = [subject_of("model", capture(model, example_inputs, example_kwargs))]
    if other is not None:
        inputs = example_inputs if other_inputs is None else other_inputs
        subjects.append(subject_of("other", capture(other, inputs, example_kwargs)))
    explanation = explain_graphs(subjects, soc=soc, time_limit=time_limit, progress=progress)
    write_files(explanation, html=html, json=json)
    return explanation
