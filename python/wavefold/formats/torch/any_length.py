"""A captured PyTorch model, as `stream` sees it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch.utils import _pytree as pytree

from wavefold import _core
from wavefold.formats.source import Trial
from wavefold.formats.torch.ir.network import from_core, to_core
from wavefold.formats.torch.program import Program, capture
from wavefold.formats.torch.reader import ELEMENT_TYPES, translate
from wavefold.formats.torch.running import as_array
from wavefold.formats.torch.source import TorchSource
from wavefold.formats.torch.writer import write_anew
from wavefold.options import Sample


class TorchAnyLength:
    """A capture has one length, so the stream is checked at that."""

    def __init__(
        self,
        program: Program,
        sample: Sample | None = None,
        *,
        files: Sequence[Path] = (),
        to_quantize: bool = False,
    ) -> None:
        self._source = TorchSource(program, sample)
        self._to_quantize, self.has_sample = to_quantize, sample is not None
        self.files, self.original = files, self._source.original
        self._translation = translate(program.graph)
        for value, name in zip(
            self._translation.network.outputs, self._source.output_names(), strict=True
        ):
            value.name = name

    @property
    def open_graph(self) -> _core.OpenGraph:
        return _core.OpenGraph(to_core(self._translation.network), {}, [])

    def trials(self, shapes: Sequence[Mapping[str, Sequence[int]]]) -> Iterator[Trial]:
        for inputs, *_ in self._source.input_sets():
            leaves = zip(self._source.input_names, pytree.tree_leaves(inputs), strict=True)
            feeds = {name: as_array(x) for name, x in leaves if isinstance(x, torch.Tensor)}
            yield Trial(feeds, self.original, inputs, self.original.in_float32(inputs))

    def source_of(
        self, piece: _core.Graph, sample: Mapping[str, NDArray[Any]] | None
    ) -> TorchSource:
        network = from_core(piece)
        types = {code: dtype for dtype, code in ELEMENT_TYPES.items()}
        examples = tuple(
            torch.tensor(sample[x.name]).to(types[x.type])
            if sample
            else torch.zeros(x.shape, dtype=types[x.type])
            for x in network.inputs
        )
        program = capture(write_anew(self._translation, network), examples)
        source = TorchSource(program, files=self.files, to_quantize=self._to_quantize)
        source.signature = [[x.name for x in side] for side in (network.inputs, network.outputs)]
        return source
