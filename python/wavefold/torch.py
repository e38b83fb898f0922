"""`wavefold.torch.optimize`, `stream` and `explain`, for modules in memory."""

from __future__ import annotations

import warnings
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from wavefold.options import DEFAULT_SOC, Effort, Precision, Progress, make_options
from wavefold.records import metadata
from wavefold.records.explanation import DEFAULT_TIME_LIMIT
from wavefold.support.extras import require
from wavefold.support.files import StrPath, require_writable

if TYPE_CHECKING:
    from torch import Tensor, fx, nn
    from torch.export import ExportedProgram

    from wavefold.planning.search import Optimized
    from wavefold.report import Explanation


def optimize(
    model: nn.Module | ExportedProgram,
    example_inputs: Sequence[Any] | Tensor | None = None,
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    soc: str = DEFAULT_SOC,
    effort: Effort = "normal",
    precision: Precision = "fp16",
    progress: Progress | None = None,
    leave_alone: Sequence[str] = (),
    emulator: bool = True,
) -> fx.GraphModule:
    """Return a module with the same signature and results that is faster on the HTP.

    The module is fixed to the examples' shapes and shares nothing with `model`, which is left as
    it was. Its `meta["wavefold"]` is the Summary, with the estimates and the check.

    Args:
        model: An nn.Module in eval mode, a GraphModule or an ExportedProgram, not yet quantized.
        example_inputs: The positional arguments. An ExportedProgram has its own.
        example_kwargs: The keyword arguments.
        soc: The chip, by its name in ExecuTorch's QcomChipset.
        effort: How long the compiler may search: "fast", "normal" or "thorough".
        precision: How the result will run: "w8a16" or "w8a8" if it goes on to QnnQuantizer.
        progress: Called with a line of text at each step.
        leave_alone: Patterns of module paths to keep as they are, such as "decoder.ups.*".
        emulator: Lower the result and run it on Qualcomm's emulator, unless `effort` is "fast".

    Raises:
        InputError: The model or an option cannot be used. The message gives the remedy.
        MismatchError: Even with nothing rewritten, the result did not match eager PyTorch.
    """
    options = make_options(
        soc=soc, effort=effort, precision=precision, progress=progress, leave_alone=leave_alone
    )
    require()
    from wavefold.formats.torch.program import capture
    from wavefold.formats.torch.source import TorchSource
    from wavefold.planning.search import optimize_source

    program = capture(model, example_inputs, example_kwargs)
    source = TorchSource(program, to_quantize=options.precision.name != "fp16")
    return _module_of(optimize_source(source, options, emulator=emulator))


def stream(
    model: nn.Module | ExportedProgram,
    example_inputs: Sequence[Any] | Tensor | None = None,
    example_kwargs: Mapping[str, Any] | None = None,
    *,
    step: int,
    soc: str = DEFAULT_SOC,
    effort: Effort = "normal",
    precision: Precision = "fp16",
    progress: Progress | None = None,
    leave_alone: Sequence[str] = (),
    emulator: bool = True,
) -> fx.GraphModule:
    """Return a module that takes `step` input samples at a time, and carries its state.

    `wavefold.Stream` runs it. Its `meta["wavefold.stream"]` names its arguments and results, and
    `meta["example_inputs"]` is for `torch.export`. The other arguments are those of `optimize`.

    Raises:
        InputError: The model or an option cannot be used, or a layer cannot stream.
        MismatchError: The stream does not give what the model does.
    """
    options = make_options(
        soc=soc,
        effort=effort,
        precision=precision,
        progress=progress,
        leave_alone=leave_alone,
        may_quantize=False,
    )
    require()
    from wavefold.formats.torch.any_length import TorchAnyLength
    from wavefold.formats.torch.program import capture
    from wavefold.planning.streaming import stream_of

    program = capture(model, example_inputs, example_kwargs)
    given = TorchAnyLength(program, to_quantize=options.precision.name != "fp16")
    source, optimized = stream_of(given, step, options, emulator=emulator)
    module = _module_of(optimized)
    assert optimized.summary.stream is not None
    module.meta[metadata.STREAM] = optimized.summary.stream.metadata
    module.meta["example_inputs"] = next(iter(next(iter(source.input_sets()))))[0]
    return module


def _module_of(optimized: Optimized) -> fx.GraphModule:
    from wavefold.formats.torch.built import TorchBuilt
    from wavefold.formats.torch.writer import as_module

    check = optimized.summary.check
    if check is not None and not check.passed:
        warnings.warn("\n".join(check.lines()), stacklevel=3)
    assert isinstance(optimized.built, TorchBuilt)
    module = as_module(optimized.built.program)
    module.meta["wavefold"] = optimized.summary
    return module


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
    leave_alone: Sequence[str] = (),
) -> Explanation:
    """Show why a model is slow on the HTP as ExecuTorch builds it, with module paths as layers.

    Args:
        model, example_inputs, example_kwargs: As for `optimize`.
        other: A model to compare it with, such as the result of `optimize`.
        other_inputs: Its positional arguments, where they differ from `example_inputs`.
        html, json: Files to write the report to.
        time_limit: Seconds for each compile, after which the cost model explains instead.
        leave_alone: As for `optimize`, for what the findings say that it would do.

    Raises:
        InputError: A model or an option cannot be used. The message gives the remedy.
    """
    options = make_options(soc=soc, progress=progress, leave_alone=leave_alone)
    require_writable([html, json], [])
    require()
    from wavefold.formats.torch.program import capture
    from wavefold.formats.torch.source import TorchSource
    from wavefold.planning.explanation import Subject, explain_subjects, write_files

    programs = {"model": capture(model, example_inputs, example_kwargs)}
    if other is not None:
        inputs = example_inputs if other_inputs is None else other_inputs
        programs["other"] = capture(other, inputs, example_kwargs)
    subjects = [Subject.of(name, TorchSource(program)) for name, program in programs.items()]
    explanation = explain_subjects(subjects, options, time_limit)
    write_files(explanation, html=html, json=json)
    return explanation
