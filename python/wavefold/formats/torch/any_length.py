"""A PyTorch model, as `stream` sees it."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from numpy.typing import NDArray
from torch import nn
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from wavefold import _core
from wavefold.formats.source import Trial
from wavefold.formats.torch.built import TorchBuilt
from wavefold.formats.torch.ir.network import from_core
from wavefold.formats.torch.lengths.opening import Request, open_graph_of
from wavefold.formats.torch.lengths.symbolic import capture_any_length, fixes_its_shapes
from wavefold.formats.torch.program import Inputs, capture
from wavefold.formats.torch.reader import ELEMENT_TYPES, translate
from wavefold.formats.torch.running import as_array
from wavefold.formats.torch.source import TorchSource
from wavefold.formats.torch.writer import write_anew
from wavefold.options import Sample


class _Eager(TorchBuilt):
    """Runs only the eager module, since the captured graph is fixed to one length."""

    @cached_property
    def _exact_forms(self) -> tuple[nn.Module, nn.Module | None]:
        return self.eager, None


def _resized(x: torch.Tensor, shape: Sequence[int]) -> torch.Tensor:
    """Truncate or repeat `x` along each axis until it has `shape`."""
    for axis, size in enumerate(shape):
        x = x.index_select(axis, torch.arange(size) % x.shape[axis])
    return x


class TorchAnyLength:
    """The first three arguments are those of `capture`."""

    def __init__(
        self,
        model: nn.Module | ExportedProgram,
        args: Sequence[Any] | torch.Tensor | None = None,
        kwargs: Mapping[str, Any] | None = None,
        *,
        sample: Sample | None = None,
        files: Sequence[Path] = (),
        to_quantize: bool = False,
    ) -> None:
        program = self._program = capture_any_length(model, args, kwargs)
        self._source = TorchSource(program, sample)
        self._to_quantize, self.has_sample = to_quantize, sample is not None
        self.files, self.original = files, self._source.original
        self._translation = translate(program.graph)
        self._is_fixed = fixes_its_shapes(program.eager)

    def to_stream(self, step: int, options: _core.Options) -> tuple[_core.OpenGraph, int]:
        sets = self._source.input_sets()
        return open_graph_of(
            self._program,
            self._translation,
            Request(self._source.output_names(), sets[0][-1], step, options),
        )

    def _trial(self, inputs: Inputs) -> Trial:
        program = self._program
        eager = _Eager(program.eager, program.graph, lambda: self.original.program, self._source)
        original = self.original if self._is_fixed else eager
        leaves = zip(self._source.input_names, pytree.tree_leaves(inputs), strict=True)
        feeds = {name: as_array(x) for name, x in leaves if isinstance(x, torch.Tensor)}
        return Trial(feeds, original, inputs, original.in_float32(inputs))

    def trials(self, shapes: Sequence[Mapping[str, Sequence[int]]]) -> Iterator[Trial]:
        """Yield one trial for each length, since the check counts trials as distinct lengths."""
        inputs = self._source.input_sets()[-1][0]
        yield self._trial(inputs)
        leaves, structure = pytree.tree_flatten(inputs)
        given = dict(zip(self._source.input_names, leaves, strict=True))
        for wanted in () if self._is_fixed else shapes:
            changed = {
                name: _resized(given[name], shape)
                for name, shape in wanted.items()
                if isinstance(given.get(name), torch.Tensor) and list(given[name].shape) != shape
            }
            if changed:
                with suppress(Exception):  # The user's code may refuse a length in any way.
                    yield self._trial(pytree.tree_unflatten((given | changed).values(), structure))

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
