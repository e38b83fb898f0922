"""Measures a quantized result against the float model, and adds bits until it meets its floor."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import count, product
from pathlib import Path

from wavefold import _core, qnn
from wavefold.check.blame import miscomputed_layer
from wavefold.check.quality import FloatOutputs, Quality
from wavefold.formats.onnx.built import OnnxBuilt
from wavefold.formats.onnx.staging import stage_model
from wavefold.formats.source import Built, Outputs
from wavefold.options import Quantizing
from wavefold.planning.quantizing.model import Call, QuantizedModel
from wavefold.planning.quantizing.samples import Samples
from wavefold.planning.search import Optimized
from wavefold.qnn.compiler import MODEL_FILE
from wavefold.qnn.emulator import Emulator
from wavefold.records.summary import Quantization, QuantizedLayer
from wavefold.running.npus import EmulatedNpu
from wavefold.support.errors import InputError, MismatchError
from wavefold.support.files import scratch_folder
from wavefold.support.text import listed_layers

# If the emulator falls further below the CPU, a layer is miscomputed, and more bits cannot help.
_MOST_LOST_BY_ROUNDING_DB = 20

# Runs the models, at their current bit widths, on the held-out samples.
Attempt = Callable[[], list[Outputs]]


def _merged(models: Sequence[QuantizedModel]) -> list[QuantizedLayer]:
    """Lists each layer once, with its worst SNR and most bits among a package's pieces."""
    layers: dict[str, QuantizedLayer] = {}
    for own in sorted((each for m in models for each in m.layers), key=lambda each: each.snr_db):
        worst = layers.setdefault(own.layer, own)
        layers[own.layer] = replace(
            worst,
            weight_bits=max(worst.weight_bits, own.weight_bits),
            activation_bits=max(worst.activation_bits, own.activation_bits),
            has_few_samples=worst.has_few_samples or own.has_few_samples,
        )
    return list(layers.values())


class Floor:
    def __init__(
        self,
        given: Quantizing,
        options: _core.Options,
        samples: Samples,
        wanted: FloatOutputs,
        other_socs: Sequence[str] = (),
    ) -> None:
        wanted.require_signal()
        self._options, self._samples, self._wanted = options, samples, wanted
        self._goal = _core.snr_goal(given.min_snr, options.precision, wanted.has_audio)
        self._emulates = given.emulator and qnn.is_installed()
        self._socs, self._soc = [options.soc, *other_socs], options.soc
        self._npu: EmulatedNpu | None = None
        self._cpu_snr_db = -math.inf

    def open_part(self, path: Path) -> Call | None:
        """Opens a model on the emulator. Returns None if the CPU must be used instead."""
        if not self._emulates:
            return None
        self._npu = self._npu or EmulatedNpu({}, lambda: self._soc)
        self._options.progress(f"Measuring the SNR on the {self._soc} emulator")
        with self._explaining():
            run, _ = self._npu.open(path, path.name, None)

        def call(feeds: Outputs) -> Outputs:
            with self._explaining():
                return run(feeds)

        return call

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except InputError as error:
            raise MismatchError(
                f"the SNR could not be measured, so nothing was written: {error}. With "
                "--no-emulator, it is measured on the CPU"
            ) from None

    @contextmanager
    def session(self, built: Built) -> Iterator[Call]:
        """Runs a result with the original's tensor names and axes, on the emulator if in use."""
        assert isinstance(built, OnnxBuilt)
        with scratch_folder() as folder:
            stage_model(built.runnable[0], folder)
            if call := self.open_part(folder / MODEL_FILE):
                yield lambda feeds: built.as_original(call(built.own_feeds(feeds)))
            else:
                yield built.session()

    def _quality_on(self, soc: str, attempt: Attempt) -> Quality:
        self._soc = soc
        quality = self._wanted.quality_of(attempt())
        self._npu = None  # Frees the models that the emulator has opened.
        return quality

    def _cause(self, models: Sequence[QuantizedModel]) -> str:
        self._options.progress("Looking for the layer at fault")
        for soc, model in product(self._socs, models):
            emulator = Emulator(_core.find_chip(soc).target)
            feeds = model.runs.fullest
            if layer := miscomputed_layer(model.source(), feeds, emulator, has_sample=True):
                name = listed_layers([_core.source_layer(layer)])
                return f"The first layer that is wrong on {soc} is {name}."
        if names := [each.layer for model in models for each in model.refusals]:
            return f"{listed_layers(names)} stayed in float, and may overflow fp16."
        return "The compiler miscomputes a layer, which could not be singled out."

    def _met(self, models: Sequence[QuantizedModel], attempt: Attempt, place: str) -> Quality:
        floor, tried = self._goal.floor_db, []
        socs = self._socs if place == "emulator" else self._socs[:1]
        for number in count():
            qualities = (self._quality_on(soc, attempt) for soc in socs)
            tried.append(quality := min(qualities, key=lambda each: each.snr_db))
            if quality.snr_db >= floor:
                return quality
            self._options.progress(f"The SNR on the {place} is {quality.snr_db:.1f} dB, too low")
            changes = [m.quantizer.make_up(floor - quality.snr_db, number) for m in models]
            if not any(changes):
                break
        best = max(tried, key=lambda each: each.snr_db)
        if place == "emulator" and best.snr_db < self._cpu_snr_db - _MOST_LOST_BY_ROUNDING_DB:
            raise MismatchError(
                f"the quantized model has {self._cpu_snr_db:.1f} dB on the CPU but only "
                f"{best.snr_db:.1f} dB on the emulator, so nothing was written. "
                f"{self._cause(models)} In a package, --leave-alone keeps a layer on the CPU"
            )
        raise MismatchError(
            f"even with more bits in every layer, the quantized model stays below {floor:g} dB, so "
            f"nothing was written: at best, '{best.output}' has {best.snr_db:.1f} dB against the "
            f"float model, on the {place}. Lower --min-snr, or add samples"
        )

    def rehearse(self, models: Sequence[QuantizedModel], on_cpu: Attempt) -> None:
        """Choose the bits before any search, which takes minutes. Raises MismatchError."""
        for model in models:
            model.quantizer.aim_for(self._goal)
        self._cpu_snr_db = self._met(models, on_cpu, "CPU").snr_db

    def meet(self, models: Sequence[QuantizedModel], make: Attempt) -> Quantization:
        """`make` optimizes the models, and runs them through `session` or `open_part`.

        Raises MismatchError.
        """
        place = "emulator" if self._emulates else "CPU"
        quality = self._met(models, make, place)
        return Quantization(
            precision=self._options.precision.name,
            snr_db=quality.snr_db,
            output=quality.output,
            spectral_distance_db=quality.spectral_distance_db,
            measured_on=place,
            floor_db=self._goal.floor_db,
            calibrating_samples=len(self._samples.calibrating),
            held_out_samples=len(self._samples.held_out),
            layers=_merged(models),
            left_in_float=list(dict.fromkeys(each for m in models for each in m.refusals)),
        )


def options_once_quantized(options: _core.Options) -> _core.Options:
    """The options with the precision reset, because a QDQ model states its own precision."""
    own = options.copy()
    own.precision = _core.Precision.fp16
    return own


def reporting(optimized: Optimized, quantization: Quantization) -> Optimized:
    summary = replace(optimized.summary, quantization=quantization, must_be_quantized_to="")
    return replace(optimized, summary=summary)
