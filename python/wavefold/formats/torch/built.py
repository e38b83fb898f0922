"""A PyTorch model, or a .pte, as the commands run and write it."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import cached_property, partial
from pathlib import Path
from typing import Protocol

from torch import fx, nn
from torch.export import ExportedProgram

from wavefold.formats.source import AHEAD_OF_TANH, Outputs
from wavefold.formats.torch.executorch import lowering
from wavefold.formats.torch.program import Inputs
from wavefold.formats.torch.running import as_array, is_half, run, without_final_tanh
from wavefold.formats.torch.session import call_by_name
from wavefold.formats.torch.writer import as_module
from wavefold.qnn.emulator import Emulated, Emulator
from wavefold.records.summary import Summary
from wavefold.support.errors import InputError, RunError
from wavefold.support.files import scratch_folder

OutputNames = Callable[[], list[str]]


class Names(Protocol):
    signature: list[list[str]]

    def output_names(self) -> list[str]: ...


def _named(emulated: lowering.Run, names: list[str]) -> Emulated:
    # ExecuTorch returns any inputs that the model mutates ahead of the real outputs.
    values = [y for y in emulated.outputs if y is not None][-len(names) :]
    outputs = dict(zip(names, map(as_array, values), strict=False))
    return Emulated(outputs, emulated.cpu_ops, emulated.delegates > 0)


class TorchBuilt:
    """A runnable PyTorch model.

    `eager` is the module to compare, `graph` is its functional form, and `export` returns the
    program to lower.
    """

    runs_on_cpu = True
    region_outputs = ()

    def __init__(
        self,
        eager: nn.Module,
        graph: fx.GraphModule,
        export: Callable[[], ExportedProgram],
        names: Names,
    ) -> None:
        self.eager, self._graph, self._export, self._names = eager, graph, export, names
        self._lowered: dict[str, lowering.Lowered] = {}

    @cached_property
    def program(self) -> ExportedProgram:
        return self._export()

    @cached_property
    def is_rounded(self) -> bool:
        return any(is_half(node.meta.get("val")) for node in self._graph.graph.nodes)

    @cached_property
    def _exact_forms(self) -> tuple[nn.Module, nn.Module | None]:
        """The modules that `in_float32` runs: the model, and the model without any final Tanh."""
        if not self.is_rounded:
            return self.eager, without_final_tanh(self._graph)
        # Arithmetic on fp16 weights is rounded once and stored, so it is folded before the model is
        # converted to float32.
        folded = as_module(self.program)
        return folded, without_final_tanh(folded)

    def in_float32(self, feeds: Inputs, also: Collection[str] = (), jitter: int = 0) -> Outputs:
        whole, bypassed = self._exact_forms
        outputs = run(whole, feeds, lifted=self.is_rounded, jitter=jitter)
        ahead = run(bypassed, feeds, lifted=self.is_rounded, jitter=jitter) if bypassed else {}
        return outputs | {name + AHEAD_OF_TANH: y for name, y in ahead.items()}

    def in_real_type(self, feeds: Inputs) -> Outputs:
        return run(self.eager, feeds, rounded=not self.is_rounded)

    def session(self) -> Callable[[Outputs], Outputs]:
        inputs, outputs = self._names.signature
        return partial(call_by_name, self.eager, inputs, outputs)

    def on_emulator(self, feeds: Inputs, emulator: Emulator) -> Emulated:
        soc = emulator.target.soc
        with lowering.TORCH_LOCK:
            program, names = self.program, self._names.output_names()
        with scratch_folder() as folder, lowering.start_worker(emulator) as worker:
            if soc not in self._lowered:
                self._lowered[soc] = lowering.lower(
                    worker, program, soc, folder, emulator.time_limit
                )
            (folder / "model.pte").write_bytes(self._lowered[soc].content)
            found = lowering.emulate(
                worker, folder / "model.pte", feeds, folder, emulator.time_limit
            )
        return _named(found, names)

    def write(self, path: Path, summary: Summary | None, soc: str) -> list[str]:
        if summary and summary.stream:  # a .pt2 or a .pte has no place for the stream's metadata
            path.with_name(f"{path.name}.json").write_text(summary.stream.metadata, "utf-8")
        if path.suffix.lower() != ".pte":
            lowering.save(self.program, path)
            return []
        if soc not in self._lowered:
            try:
                with scratch_folder() as folder, lowering.start_worker() as worker:
                    self._lowered[soc] = lowering.lower(worker, self.program, soc, folder)
            except RunError as error:
                raise InputError(
                    f"{error}; try it in a script of your own, after "
                    'eval "$(wavefold env)", to see its log'
                ) from None
        path.write_bytes(self._lowered[soc].content)
        return [str(self._lowered[soc])]


class PteBuilt:
    """A .pte file, which only the emulator runs."""

    runs_on_cpu = is_rounded = False
    region_outputs = ()

    def __init__(self, path: Path, output_names: OutputNames) -> None:
        self._path, self._output_names = path, output_names

    def in_float32(self, feeds: Inputs, also: Collection[str] = (), jitter: int = 0) -> Outputs:
        return self.in_real_type(feeds)

    def in_real_type(self, feeds: Inputs) -> Outputs:
        raise RunError(f"'{self._path}' runs only on the emulator")

    def session(self) -> Callable[[Outputs], Outputs]:
        return lambda _: self.in_real_type(((), {}))

    def on_emulator(self, feeds: Inputs, emulator: Emulator) -> Emulated:
        with lowering.TORCH_LOCK:
            names = self._output_names()
        with scratch_folder() as folder, lowering.start_worker(emulator) as worker:
            found = lowering.emulate(worker, self._path, feeds, folder, emulator.time_limit)
        return _named(found, names)

    def write(self, path: Path, summary: Summary | None, soc: str) -> list[str]:
        path.write_bytes(self._path.read_bytes())
        return []
