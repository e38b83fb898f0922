"""A captured PyTorch model as a Source."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from onnx import helper
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from wavefold import _core
from wavefold.formats.onnx.staging import stage_model
from wavefold.formats.samples import read_sample
from wavefold.formats.torch.built import TorchBuilt
from wavefold.formats.torch.executorch import as_built, chips, sdk
from wavefold.formats.torch.ir.network import from_core, to_core
from wavefold.formats.torch.observe import magnitudes
from wavefold.formats.torch.program import Inputs, Program, first_line
from wavefold.formats.torch.reader import Translation, translate, value_like
from wavefold.formats.torch.running import run, with_noise
from wavefold.formats.torch.writer import as_module, write
from wavefold.options import Sample
from wavefold.qnn.compiler import Staged
from wavefold.records.summary import MovedAxes
from wavefold.support.errors import InputError, RunError
from wavefold.support.extras import require


def _is_constant(inputs: Inputs) -> bool:
    tensors = (x for x in pytree.tree_leaves(inputs) if isinstance(x, torch.Tensor) and x.numel())
    return all(x.min() == x.max() for x in tensors if x.is_floating_point())


class TorchSource:
    """With `to_quantize`, results are written as QnnQuantizer needs them."""

    check_notes: Sequence[str] = ()

    def __init__(
        self,
        program: Program,
        sample: Sample | None = None,
        *,
        files: Sequence[Path] = (),
        to_quantize: bool = False,
    ) -> None:
        self.files = files
        self._program, self._to_quantize = program, to_quantize
        self.input_names = [node.name for node in program.graph.graph.find_nodes(op="placeholder")]
        leaves = pytree.tree_leaves(program.inputs)
        values = [value_like(name, x) for name, x in zip(self.input_names, leaves, strict=True)]
        dtype = helper.tensor_dtype_to_np_dtype
        signature = {v.name: (list(v.shape), dtype(v.type)) for v in values if v.is_fixed}
        self._sample = read_sample(sample, signature)
        self.signature: list[list[str]] = []  # for a stream: its input names, then its output names
        self.original = self.built(program)

    @cached_property
    def _translation(self) -> Translation:
        return translate(self._program.graph)

    @cached_property
    def graph(self) -> _core.Graph:
        return to_core(self._translation.network)

    @cached_property
    def _output_names(self) -> list[str]:
        return list(run(self._program.eager, self._program.inputs))

    def output_names(self) -> list[str]:
        """The outputs' names, in the order of the flat list that a .pte returns."""
        return self._output_names

    def built(self, program: Program) -> TorchBuilt:
        """Wrap a program that takes this source's inputs, without optimizing it.

        Its export still folds arithmetic on weights, since ExecuTorch cannot lower weight_norm.
        """

        def export() -> ExportedProgram:
            translation = translate(program.graph)
            return write(translation, from_core(to_core(translation.network)), program.inputs)

        return TorchBuilt(program.eager, program.graph, export, self)

    def _with(self, arrays: Mapping[str, NDArray[Any]], inputs: Inputs) -> Inputs:
        leaves, structure = pytree.tree_flatten(inputs)
        named = zip(self.input_names, leaves, strict=True)
        leaves = [torch.tensor(arrays[name]) if name in arrays else x for name, x in named]
        filled: Inputs = pytree.tree_unflatten(leaves, structure)
        return filled

    def input_sets(self) -> list[list[Inputs]]:
        """The user's sample, or else the examples and noise, since examples are often zeros."""
        examples = self._with(self._sample, self._program.inputs)
        noise = self._with(self._sample, with_noise(examples))
        if self._sample:
            return [[examples]]
        return [[noise, examples]] if _is_constant(examples) else [[examples], [noise]]

    def ranges(self) -> dict[str, _core.Range]:
        translation = self._translation
        try:
            seen = magnitudes(translation, self.input_sets()[0][0])
        except (RuntimeError, IndexError, AssertionError):  # The check reports the failure.
            return {}
        for call in translation.calls:  # A call's inner ops are given the range of its result.
            if (last := call.ops[-1].outputs[0]) in seen:
                seen |= dict.fromkeys((op.outputs[0] for op in call.ops), seen[last])
        values = dict.fromkeys(translation.network.values())
        named = zip(values, self.graph.tensors(), strict=True)
        return {tensor.name: _core.Range(*seen[x]) for x, tensor in named if x in seen}

    def build(self, graph: _core.Graph, moved: Sequence[MovedAxes]) -> TorchBuilt:
        network, inputs = from_core(graph), self._program.inputs
        try:
            program = write(self._translation, network, inputs, to_quantize=self._to_quantize)
        except RuntimeError as error:
            raise RunError(f"PyTorch cannot export it: {first_line(error)}") from error
        module = as_module(program)
        return TorchBuilt(module, module, lambda: program, self)

    def why_not_emulated(self, soc: str) -> str:
        try:
            require("executorch")
            sdk.exports()
            chips.chipset_of(soc)
        except InputError as error:
            return str(error)
        return ""

    def as_compiled(self, graph: _core.Graph) -> _core.Graph:
        return as_built.as_built(graph)

    def estimate_notes(self, graph: _core.Graph) -> list[str]:
        return as_built.estimate_notes(from_core(graph))

    def stage(self, compiled: _core.Graph, folder: Path) -> Staged:
        return stage_model(as_built.to_onnx(compiled), folder)

    def stage_traceably(self, graph: _core.Graph, folder: Path) -> Staged:
        network = from_core(graph)
        for index, op in enumerate(network.ops):
            op.name = _core.traceable_name(index)
        return self.stage(as_built.built(network), folder)
