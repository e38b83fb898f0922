"""Makes the files of what the core's `package` lays out, and checks and compiles each piece."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from wavefold import _core, qnn
from wavefold.check.end_to_end import Expected, expected_at
from wavefold.check.package import Run, WatchedPackage, check_package
from wavefold.formats.onnx.any_length import OnnxAnyLength
from wavefold.formats.onnx.built import OnnxBuilt
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.package_files import Contents, Part
from wavefold.formats.onnx.parts import part_between
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.source import Outputs
from wavefold.options.allowance import Allowance
from wavefold.planning.search import optimize_source, plan
from wavefold.qnn.contexts import compile_contexts, qairt_version
from wavefold.qnn.estimator import Estimator
from wavefold.records.pieces import step_of
from wavefold.records.summary import Quantization, Summary
from wavefold.records.verdicts import OutputCheck, Verification
from wavefold.support.errors import MismatchError, RunError
from wavefold.support.files import scratch_folder
from wavefold.support.text import listed

_SECONDS_FOR_A_COMPILE = 900


@contextmanager
def drafted(contents: Contents) -> Iterator[Path]:
    """The package as it stands, in a folder that is removed afterwards."""
    with scratch_folder() as folder:
        contents.write_parts(folder)
        contents.write_manifest(folder)
        yield folder


class Workshop:
    """`laid_out` and `optimize` are the core's callbacks. They fill `contents`."""

    def __init__(
        self, model: OnnxAnyLength, contents: Contents, options: _core.Options, *, emulator: bool
    ) -> None:
        self._model, self._contents, self._emulator = model, contents, emulator
        self._progress = options.progress
        self._real_feeds: dict[str, Outputs] = {}
        self.expected: list[Expected] = []
        self.networks: list[Model] = []  # the stretches of the original that go on the NPU
        self.summaries: dict[str, Summary] = {}

    def laid_out(self, made: _core.Package) -> None:
        model, parts = self._model, self._contents.parts
        shapes = {name: [None if n < 0 else n for n in own] for name, own in made.edges.items()}
        self._contents.shapes = shapes
        for step in made.steps:
            own = step.original
            original = part_between(model.model, model.graph, shapes, own)
            for piece in step.pieces:
                parts[piece.file] = Part("npu", model.source_of(piece.graph, None).model)
            if own.file:
                parts[own.file] = Part("cpu", original)
            if step.pieces:
                self.networks.append(original)
            self._contents.steps.append(step_of(step))
        self._progress("Running the original")
        self.expected = expected_at(model, made.trials)
        self._find_real_feeds()

    def _find_real_feeds(self) -> None:
        """What reaches each piece. The emulator's SNR means little on noise."""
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
        try:
            optimized = optimize_source(
                OnnxSource(part.model, self._real_feeds.get(file)),
                options,
                emulator=self._emulator and scrutiny == _core.Scrutiny.emulator,
                has_sample=self._model.has_sample,
            )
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

    def finish(self) -> Quantization | None:
        """Call it after the core's `package`."""
        return None

    def check(self, folder: Path, made: _core.Package) -> tuple[Verification, list[Run]]:
        """Of the package as it was written, with its run at each length that was tried."""
        return check_package(folder, self.expected, self.networks, made.trials)


def _compile_step(
    files: Sequence[Path], contents: Contents, options: _core.Options
) -> list[OutputCheck]:
    chip = _core.find_chip(options.soc)
    try:
        contexts = compile_contexts(
            files, chip.target, _SECONDS_FOR_A_COMPILE, Allowance.of(options)
        )
    except RunError as error:
        failure = f"{listed(file.name for file in files)} did not compile for {chip.name}"
        if not error.gave_up:
            raise MismatchError(f"{failure}, so nothing was written: {error}") from None
        detail = f"{failure} ({error}), so a device must try that at each start"
        return [OutputCheck("", "compiler", "inconclusive", detail, did_not_run=True)]
    contents.qairt_version = qairt_version()
    for file, context in zip(files, contexts, strict=True):
        contents.parts[file.name].context = context.name
    return []


def compile_ahead(
    made: _core.Package, contents: Contents, folder: Path, options: _core.Options
) -> list[OutputCheck]:
    """Add the contexts, and the estimates that are still missing. Gives what stays in doubt.

    Raises MismatchError if the compiler refuses a piece.
    """
    if not qnn.is_installed():
        return []
    chip = _core.find_chip(options.soc)
    options.progress(f"Compiling for {chip.name}")
    sources = {
        file: OnnxSource(part.model)
        for file, part in contents.parts.items()
        if part.device == "npu" and part.estimate_us is None
    }
    stages = {source.graph.structure(): source.stage for source in sources.values()}
    doubts = []
    with Estimator(
        lambda graph, where: stages[graph.structure()](graph, where), Allowance.of(options)
    ) as estimator:
        waits = {
            file: estimator.submit(source.graph, chip.estimator, _SECONDS_FOR_A_COMPILE)
            for file, source in sources.items()
        }
        for step in (step for step in made.steps if step.pieces):
            doubts += _compile_step(
                [folder / piece.file for piece in step.pieces], contents, options
            )
        for file, wait in waits.items():
            contents.parts[file].estimate_us = wait().microseconds
    return doubts
