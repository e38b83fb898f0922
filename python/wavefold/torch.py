"""`wavefold.torch.optimize`, `stream` and `explain`, for modules in memory."""

import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated, Any

from wavefold.options import Explaining, Rewriting, Stepping
from wavefold.options.fields import About, Options, takes
from wavefold.records import metadata
from wavefold.report import Explanation
from wavefold.support.extras import require
from wavefold.support.files import require_writable

if TYPE_CHECKING:
    from torch import Tensor, fx, nn
    from torch.export import ExportedProgram

    from wavefold.formats.torch.program import Program
    from wavefold.planning.search import Optimized

__all__ = ["explain", "optimize", "stream"]


@dataclass(frozen=True)
class _OfModule(Options):
    model: Annotated[
        "nn.Module | ExportedProgram",
        About("an nn.Module in eval mode, a GraphModule or an ExportedProgram, not yet quantized"),
    ]
    example_inputs: Annotated[
        "Sequence[Any] | Tensor | None",
        About("the positional arguments; an ExportedProgram has its own"),
    ] = None
    example_kwargs: Annotated[Mapping[str, Any] | None, About("the keyword arguments")] = None

    def captured(self) -> "Program":
        require()
        from wavefold.formats.torch.program import capture

        return capture(self.model, self.example_inputs, self.example_kwargs)


@dataclass(frozen=True)
class OptimizeOptions(Rewriting, _OfModule):
    pass


@dataclass(frozen=True)
class StreamOptions(Stepping, OptimizeOptions):
    pass


@dataclass(frozen=True, kw_only=True)
class ExplainOptions(Explaining, _OfModule):
    other: Annotated[
        "nn.Module | ExportedProgram | None",
        About("a model to compare it with, such as the result of `optimize`"),
    ] = None
    other_inputs: Annotated[
        "Sequence[Any] | Tensor | None",
        About("the positional arguments of `other`, where they differ from `example_inputs`"),
    ] = None


@takes(OptimizeOptions)
def optimize(given: OptimizeOptions) -> "fx.GraphModule":
    """Return a module with the same signature and results that is faster on the HTP.

    The module is fixed to the examples' shapes and shares nothing with `model`, which is left as
    it was. Its `meta["wavefold"]` is the Summary, with the estimates and the check.

    A layer's name is its module's path, such as "decoder.ups.0". A result that goes on to
    QnnQuantizer needs its `precision`.

    Raises:
        InputError: The model or an option cannot be used. The message gives the remedy.
        MismatchError: Even with nothing rewritten, the result did not match eager PyTorch.
    """
    options, program = given.for_core(), given.captured()
    from wavefold.formats.torch.source import TorchSource
    from wavefold.planning.search import optimize_source

    source = TorchSource(program, to_quantize=options.precision.name != "fp16")
    return _module_of(optimize_source(source, options, emulator=given.emulator, keeps_range=True))


@takes(StreamOptions)
def stream(given: StreamOptions) -> "fx.GraphModule":
    """Return a module that takes `step` input samples at a time, and carries its state.

    `wavefold.Stream` runs it. Its `meta["wavefold.stream"]` names its arguments and results, and
    `meta["example_inputs"]` is for `torch.export`.

    Raises:
        InputError: The model or an option cannot be used, or a layer cannot stream.
        MismatchError: The stream does not give what the model does.
    """
    options = given.for_core(may_quantize=False)
    require()
    from wavefold.formats.torch.any_length import TorchAnyLength
    from wavefold.planning.streaming import stream_of

    model = TorchAnyLength(
        given.model,
        given.example_inputs,
        given.example_kwargs,
        to_quantize=options.precision.name != "fp16",
    )
    source, optimized = stream_of(model, given.step, options, emulator=given.emulator)
    module = _module_of(optimized)
    assert optimized.summary.stream is not None
    module.meta[metadata.STREAM] = optimized.summary.stream.metadata
    module.meta["example_inputs"] = next(iter(next(iter(source.input_sets()))))[0]
    return module


def _module_of(optimized: "Optimized") -> "fx.GraphModule":
    from wavefold.formats.torch.built import TorchBuilt
    from wavefold.formats.torch.writer import as_module

    summary = optimized.summary
    for check in (summary.check, summary.stream.check if summary.stream else None):
        if check is not None and not check.passed:
            warnings.warn("\n".join(check.lines()), stacklevel=4)
    assert isinstance(optimized.built, TorchBuilt)
    module = as_module(optimized.built.program)
    module.meta["wavefold"] = optimized.summary
    return module


@takes(ExplainOptions)
def explain(given: ExplainOptions) -> Explanation:
    """Show why a model is slow on the HTP as ExecuTorch builds it, with module paths as layers.

    Raises:
        InputError: A model or an option cannot be used. The message gives the remedy.
    """
    options = given.for_core()
    require_writable([given.html, given.json], [])
    programs = {"model": given.captured()}
    if given.other is not None:
        inputs = given.example_inputs if given.other_inputs is None else given.other_inputs
        programs["other"] = _OfModule(given.other, inputs, given.example_kwargs).captured()
    from wavefold.formats.torch.source import TorchSource
    from wavefold.planning.explanation import Subject, explain_subjects, write_files

    subjects = [Subject.of(name, TorchSource(program)) for name, program in programs.items()]
    explanation = explain_subjects(subjects, options, given.time_limit)
    write_files(explanation, given)
    return explanation
