"""Makes the files of what the core's `package` lays out, and checks each piece."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import cache, partial
from pathlib import Path

from wavefold import _core, qnn
from wavefold.check.checker import Checker
from wavefold.check.end_to_end import Expected, expected_at
from wavefold.check.movement import count_moved
from wavefold.check.package import Run, WatchedPackage, check_package
from wavefold.formats.onnx.any_length import OnnxAnyLength
from wavefold.formats.onnx.built import OnnxBuilt
from wavefold.formats.onnx.cpu import open_on_cpu
from wavefold.formats.onnx.lift import in_real_type
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.package_files import Contents, Part
from wavefold.formats.onnx.parts import cpu_part
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.source import Outputs
from wavefold.options.allowance import Allowance
from wavefold.planning.search import optimize_source, plan
from wavefold.qnn.emulator import Emulator
from wavefold.records.pieces import rounded_in, step_of
from wavefold.records.summary import Quantization, Summary
from wavefold.records.verdicts import Verification
from wavefold.running.npus import EmulatedNpu
from wavefold.support.errors import MismatchError
from wavefold.support.files import scratch_folder

_PLANS_AROUND_A_FAULT = 4


@contextmanager
def drafted(contents: Contents) -> Iterator[Path]:
    """Write the package in its current state to a scratch folder, and yield that folder."""
    with scratch_folder() as folder:
        contents.write_parts(folder)
        contents.write_manifest(folder)
        yield folder


class Workshop:
    """`laid_out`, `optimize` and `count_moved` are the core's callbacks. They fill `contents`."""

    def __init__(
        self, model: OnnxAnyLength, contents: Contents, options: _core.Options, *, emulator: bool
    ) -> None:
        self._model, self._contents, self._emulator = model, contents, emulator
        self._progress, self._allowance = options.progress, Allowance.of(options)
        self._padded: set[str] = set()
        self._real_feeds: dict[str, Outputs] = {}
        self.expected: list[Expected] = []
        self.networks: list[Model] = []  # the sections of the original that go on the NPU
        self.summaries: dict[str, Summary] = {}

    def laid_out(self, made: _core.Package) -> None:
        """Record the core's split into parts, replacing any earlier split, and run the original."""
        model, parts = self._model, self._contents.parts
        for earlier in (parts, self._contents.steps, self.networks, self.summaries, self._padded):
            earlier.clear()
        shapes = {name: [None if n < 0 else n for n in own] for name, own in made.edges.items()}
        self._contents.shapes = shapes
        for step in made.steps:
            own = step.original
            original = cpu_part(model.model, shapes, own)
            for piece in step.pieces:
                parts[piece.file] = Part("npu", model.source_of(piece.graph, None).model)
            if step.kind == _core.StepKind.padded:
                self._padded.update(piece.file for piece in step.pieces)
            if own.file:
                parts[own.file] = Part("cpu", original, is_fallback=bool(step.pieces))
            if step.pieces:
                self.networks.append(original)
            self._contents.steps.append(step_of(step))
        self._progress("Running the original")
        self.expected = expected_at(model, made.trials)
        self._find_real_feeds()

    def _find_real_feeds(self) -> None:
        """Record real inputs for each piece, since the emulator's SNR means little on noise."""
        with drafted(self._contents) as folder:
            draft = WatchedPackage(folder)
            for each in self.expected:
                if not all(piece.fullest for piece in draft.pieces.values()):
                    draft.run(each.trial.feeds)
        self._real_feeds = {file: own.fullest for file, own in draft.pieces.items() if own.fullest}

    def optimize(
        self, piece: _core.Piece, options: _core.Options, scrutiny: _core.Scrutiny
    ) -> _core.Result:
        if scrutiny == _core.Scrutiny.none:
            return plan(self._model.source_of(piece.graph, None), options)
        return self._optimize_part(piece.file, options, scrutiny)

    def _optimize_part(
        self, file: str, options: _core.Options, scrutiny: _core.Scrutiny
    ) -> _core.Result:
        part = self._contents.parts[file]
        emulator = self._emulator and scrutiny == _core.Scrutiny.emulator
        optimize = partial(
            optimize_source,
            OnnxSource(part.model, self._real_feeds.get(file)),
            emulator=emulator,
            has_sample=self._model.has_sample,
            keeps_range=file in self._padded,
        )
        try:
            optimized = optimize(options)
            # The user did not choose the piece's shapes, so if they may trigger a compiler fault,
            # check the piece on the emulator even at an effort that normally skips it.
            is_fast = options.effort == _core.Effort.fast
            if optimized.result.hazards and is_fast and emulator and qnn.is_installed():
                checked = options.copy()
                checked.effort, checked.max_plans = _core.Effort.normal, _PLANS_AROUND_A_FAULT
                optimized = optimize(checked)
        except MismatchError as error:
            raise MismatchError(
                f"in {file}, {error} To keep a layer on the CPU, name it in --leave-alone"
            ) from None
        assert isinstance(optimized.built, OnnxBuilt)
        part.model, summary = optimized.built.model, optimized.summary
        part.estimate_us = summary.ranking.after.microseconds if summary.ranking else None
        checks = optimized.check.checks
        emulated = (each.result_snr_db for each in checks if each.method == "emulator")
        part.snr_db = min((snr for snr in emulated if snr is not None), default=None)
        part.checks, self.summaries[file] = checks, summary
        return optimized.result

    def count_moved(self, made: _core.Package) -> _core.Movement:
        steps = [step for step in made.steps if step.rounded_after]
        files = {piece.file for step in steps for piece in step.pieces}
        # Use the emulator only if it has already run each step's first piece. Otherwise that piece
        # is too slow to emulate, or the options skip the emulator.
        emulates = all(self._contents.parts[step.pieces[0].file].was_emulated for step in steps)
        npu = EmulatedNpu({}, lambda: self._contents.socs[0]) if emulates else None

        def in_fp16(path: Path) -> Callable[[Outputs], Outputs] | None:
            if path.name not in files:
                return None
            if npu is None:
                return open_on_cpu(in_real_type(self._contents.parts[path.name].model))
            # Opening compiles, so only the pieces that a sample reaches are opened.
            opened = cache(lambda: npu.open(path, path.name, None)[0])
            return lambda feeds: opened()(feeds)

        self._progress("Counting the rounded values that fp16 moves")
        rounded = rounded_in(self._contents.steps)
        with drafted(self._contents) as folder:
            return count_moved(folder, rounded, self._model.samples, in_fp16, on_emulator=emulates)

    def check_other_chips(self) -> None:
        """Check each emulated part on the other chips' emulators too. Raises MismatchError."""
        for file, part in self._contents.parts.items():
            if not part.was_emulated:
                continue
            for soc in self._contents.socs[1:]:
                self._progress(f"{file}, Checking on the {soc} emulator")
                source = OnnxSource(part.model, self._real_feeds.get(file))
                emulator = Emulator(_core.find_chip(soc).target, allowance=self._allowance)
                with closing(Checker(source, has_sample=self._model.has_sample)) as checker:
                    check = checker.check(source.original, emulator)
                if check.failures:
                    raise MismatchError(
                        f"{file} comes out wrong on the {soc} emulator, so nothing was written: "
                        f"{check.failures[0].evidence}. Make a package for that chip alone"
                    )
                named = (replace(each, detail=f"{each.detail}, on {soc}") for each in check.checks)
                part.checks = [*part.checks, *named]

    def finish(self) -> Quantization | None:
        """Call after the core's `package`. A subclass that quantizes returns its report."""
        return None

    def check(self, folder: Path, made: _core.Package) -> tuple[Verification, list[Run]]:
        """Check the written package. Also returns its run at each length that was tried."""
        rounded = rounded_in(self._contents.steps)
        return check_package(folder, self.expected, self.networks, made.trials, rounded)
