"""The way from a captured program, through the core, to a checked result."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

from torch import fx
from torch.export import ExportedProgram

from wavefold import _core
from wavefold.check.verdicts import Verification
from wavefold.errors import MismatchError
from wavefold.planning import plan
from wavefold.summary import Summary, summarize
from wavefold.torch.as_built import as_built, estimate_notes, to_onnx
from wavefold.torch.check import check
from wavefold.torch.network import from_core, to_core
from wavefold.torch.program import Program
from wavefold.torch.reader import translate
from wavefold.torch.writer import as_module, write


@dataclass(frozen=True)
class Optimized:
    program: ExportedProgram
    module: fx.GraphModule
    summary: Summary
    result: _core.Result
    export: Callable[[_core.Graph], ExportedProgram]  # checks and gives a candidate of `result`

    @property
    def graph(self) -> _core.Graph:
        return self.result.graph


def unoptimized(program: Program) -> ExportedProgram:
    """Return the program whose estimate is the baseline. ExecuTorch cannot lower a weight_norm."""
    translation = translate(program.graph)
    return write(translation, from_core(to_core(translation.network)), program.inputs)


def optimize_program(program: Program, options: _core.Options) -> Optimized:
    """Plan, rewrite and check. Raises MismatchError if the results differ."""
    translation = translate(program.graph)
    graph = to_core(translation.network)
    result = plan(graph, options, as_built=as_built, write=to_onnx)
    to_quantize = options.precision != _core.Precision.fp16

    def checked(planned: _core.Graph) -> tuple[ExportedProgram, fx.GraphModule, Verification]:
        exported = write(translation, from_core(planned), program.inputs, to_quantize=to_quantize)
        module = as_module(exported)
        verification = check(program, module)
        if verification.verdict == "failed":
            evidence = "; ".join(line.strip() for line in verification.lines()[1:])
            raise MismatchError(f"the result differs from the model, so keep the model: {evidence}")
        return exported, module, verification

    options.progress("Checking the result against eager PyTorch")
    exported, module, verification = checked(result.graph)
    notes = estimate_notes(from_core(graph))
    summary = summarize(result, options, check=verification, notes=notes)
    return Optimized(exported, module, summary, result, lambda planned: checked(planned)[0])
