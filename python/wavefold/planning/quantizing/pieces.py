"""Quantizes each piece of a package on the tensors that reach it, and measures the overall SNR."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from wavefold import _core
from wavefold.check.package import Run, WatchedPackage
from wavefold.check.quality import FloatOutputs
from wavefold.formats.onnx.any_length import OnnxAnyLength
from wavefold.formats.onnx.built import OnnxBuilt
from wavefold.formats.onnx.cpu import run_on_cpu
from wavefold.formats.onnx.package_files import Contents
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.onnx.twins import with_outputs
from wavefold.formats.source import Outputs
from wavefold.options import Quantizing
from wavefold.planning.packaging import Workshop, drafted
from wavefold.planning.quantizing.floor import Floor, options_once_quantized
from wavefold.planning.quantizing.model import QuantizedModel, SampleRuns, Steps
from wavefold.planning.quantizing.samples import Samples, are_equal, stretches_of
from wavefold.planning.quantizing.short_signals import shortest_faithful
from wavefold.records.pieces import Json
from wavefold.records.summary import Quantization
from wavefold.records.verdicts import Verification
from wavefold.support.errors import InputError


class QuantizingWorkshop(Workshop):
    """Keeps each piece's core options, to optimize the piece again if it needs more bits."""

    _exactness: Verification  # of the package before it is quantized

    def __init__(
        self,
        model: OnnxAnyLength,
        contents: Contents,
        options: _core.Options,
        given: Quantizing,
        samples: Samples,
    ) -> None:
        super().__init__(model, contents, options, emulator=given.emulator)
        self._options, self._given, self._samples = options, given, samples
        self._models: dict[str, QuantizedModel] = {}
        self._asked: dict[str, tuple[_core.Options, _core.Scrutiny]] = {}
        self._optimized_with: dict[str, object] = {}
        # For each step with a norm over time: the step, its manifest timeline, its held-out inputs.
        self._with_norms: list[tuple[_core.PackageStep, Json, list[Outputs]]] = []

    def laid_out(self, made: _core.Package) -> None:
        super().laid_out(made)
        self._progress("Checking the float package against the original")
        with drafted(self._contents) as folder:
            self._exactness, _ = super().check(folder, made)
            draft = WatchedPackage(folder, keeps_feeds=True)
            wanted, other_socs = FloatOutputs(self._outputs_of(draft)), self._contents.socs[1:]
            self._floor = Floor(self._given, self._options, self._samples, wanted, other_socs)
            held_out = draft.take_feeds()
            for sample in self._samples.calibrating:
                draft.run(sample)
            calibrating = draft.take_feeds()
            for trial in self._other_lengths() if _has_norms(made) else ():
                draft.run(trial)
            at_other_lengths = draft.take_feeds()
        for step, stored in zip(made.steps, self._contents.steps, strict=True):
            if not step.pieces:
                continue
            signals = [
                [] if step.kind == _core.StepKind.stream else self._inputs_of(step.pieces[0], own)
                for own in (self._samples.calibrating, self._samples.held_out)
            ]
            for piece in step.pieces:
                runs: list[list[Steps]] = [
                    [
                        *([] if piece.inside else real[piece.file]),
                        *(stretches_of(each, piece) for each in whole),
                    ]
                    for real, whole in zip((calibrating, held_out), signals, strict=True)
                ]
                # The values inside a masked norm depend on how much of the piece the signal fills.
                runs[0] += at_other_lengths[piece.file] if piece.longest else []
                self._calibrate(piece, *runs)
            if step.kind == _core.StepKind.lengths:
                self._with_norms.append((step, stored["timeline"], signals[1]))
        self._floor.rehearse(list(self._models.values()), self._rehearsed)

    def _other_lengths(self) -> Iterator[Outputs]:
        samples = (*self._samples.calibrating, *self._samples.held_out)
        trials = (each.trial.feeds for each in self.expected)
        return (feeds for feeds in trials if not any(are_equal(feeds, own) for own in samples))

    def _inputs_of(self, piece: _core.Piece, samples: Sequence[Outputs]) -> list[Outputs]:
        """The whole tensors that the piece reads, as the original computes them."""
        tensors = piece.graph.tensors()
        names = {tensors[index].name for index in piece.graph.inputs} - {_core.MASK_INPUT}
        original = self.expected[0].original
        assert isinstance(original, OnnxBuilt)
        upstream = with_outputs(original.runnable[0], sorted(names - samples[0].keys()))
        pools = (s | (run_on_cpu(upstream, s) if names - s.keys() else {}) for s in samples)
        return [{name: pool[name] for name in names} for pool in pools]

    def _calibrate(
        self, piece: _core.Piece, calibrating: list[Steps], held_out: list[Steps]
    ) -> None:
        if not calibrating:
            raise InputError(f"no sample to calibrate on reaches {piece.file}; give longer ones")
        file, options, progress = piece.file, self._options.copy(), self._progress
        options.leave_alone, options.progress = [], lambda text: progress(f"{file}, {text}")
        source = OnnxSource(self._contents.parts[file].model)
        runs = SampleRuns(source, piece.state, calibrating, held_out or calibrating)
        self._models[file] = QuantizedModel(source, runs, options, self._contents.socs[1:])
        self._real_feeds[file] = runs.fullest

    def _outputs_of(self, package: WatchedPackage) -> list[Outputs]:
        names = [value.name for value in self._contents.original.proto.graph.output]
        runs = [package.run(sample) for sample in self._samples.held_out]
        if missed := [run.report for run in runs if run.report.used_fallback]:
            raise InputError(
                "a sample that is held out would run on the CPU, and say nothing of the quantized "
                f"parts ({missed[0].fallback_reason}); give samples that the NPU takes"
            )
        return [{name: run.tensors[name] for name in names} for run in runs]

    def _rehearsed(self) -> list[Outputs]:
        for file, model in self._models.items():
            self._contents.parts[file].model = model.source().model
        with drafted(self._contents) as folder:
            return self._outputs_of(WatchedPackage(folder))

    def _optimize_part(
        self, file: str, options: _core.Options, scrutiny: _core.Scrutiny
    ) -> _core.Result:
        own, progress = options_once_quantized(options), self._progress
        # The progress callback from the core is valid only during this call, so replace it.
        own.progress = lambda text: progress(f"{file}, {text}")
        self._asked[file] = own, scrutiny
        self._optimized_with[file] = self._models[file].layers
        part = self._contents.parts[file]
        part.model = self._models[file].source().model
        result = super()._optimize_part(file, own, scrutiny)
        part.snr_db = None  # This SNR was against the quantized piece, not the float piece.
        return result

    def _made(self) -> list[Outputs]:
        for file, model in self._models.items():
            if model.layers != self._optimized_with[file]:
                self._optimize_part(file, *self._asked[file])
        with drafted(self._contents) as folder:
            return self._outputs_of(WatchedPackage(folder, self._floor.open_part))

    def finish(self) -> Quantization:
        """Raises MismatchError if the floor cannot be met."""
        quantization = self._floor.meet(list(self._models.values()), self._made)
        for step, timeline, held_out in self._with_norms:
            file = step.pieces[0].file
            self._progress(f"{file}, Measuring the SNR of short inputs")
            model = self._contents.parts[file].model
            with self._floor.session(OnnxBuilt(model, model)) as quantized:
                calls = self._models[file].runs.in_float, quantized
                shortest = shortest_faithful(step, held_out, calls, quantization.floor_db)
            timeline["shortest"] = shortest  # Anything shorter goes to the step's fallback.
        return quantization

    def check(self, folder: Path, made: _core.Package) -> tuple[Verification, list[Run]]:
        package = WatchedPackage(folder)
        return self._exactness, [package.run(each.trial.feeds) for each in self.expected]


def _has_norms(made: _core.Package) -> bool:
    return any(step.kind == _core.StepKind.lengths for step in made.steps)
