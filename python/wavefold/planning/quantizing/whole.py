"""Quantizes and optimizes what becomes one file: a model of fixed shape, or a stream's step."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial

from wavefold import _core
from wavefold.check.end_to_end import RefusedLengthError, Watched, streamed
from wavefold.check.quality import FloatOutputs
from wavefold.formats.onnx.file import OnnxFile
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import fixed_shape
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.onnx.to_core import to_graph
from wavefold.formats.source import ModelFile, Outputs, Source
from wavefold.options import RewritingFile
from wavefold.planning.quantizing.floor import Floor, options_once_quantized, reporting
from wavefold.planning.quantizing.model import Call, QuantizedModel, SampleRuns
from wavefold.planning.quantizing.samples import Samples, divided, read_real, windows_of
from wavefold.planning.search import Optimized
from wavefold.planning.streaming import Optimize, Quantize
from wavefold.support.errors import InputError


def _samples_for(
    given: RewritingFile, file: OnnxFile, model: Model, state: Sequence[_core.StatePair] = ()
) -> Samples:
    """`model` is the excerpt that was last taken from `file`."""
    upstream, optional = file.upstream if given.inputs else None, [pair.input for pair in state]
    return divided([read_real(each, model, upstream, optional) for each in given.samples])


def _optimized(
    model: QuantizedModel,
    floor: Floor,
    options: _core.Options,
    optimize: Optimize,
    outputs_of: Callable[[Call], list[Outputs]],
) -> tuple[OnnxSource, Optimized]:
    made: list[tuple[OnnxSource, Optimized]] = []

    def make() -> list[Outputs]:
        source = model.source()
        made[:] = [(source, optimize(source, options_once_quantized(options)))]
        with floor.session(made[0][1].built) as call:
            return outputs_of(call)

    floor.rehearse([model], lambda: outputs_of(model.source().original.session()))
    quantization = floor.meet([model], make)
    return made[0][0], reporting(made[0][1], quantization)


def quantized_model(
    given: RewritingFile,
    file: ModelFile,
    source: Source,
    options: _core.Options,
    optimize: Optimize,
) -> tuple[OnnxSource, Optimized]:
    """The plain quantized model, and what `optimize` makes of it."""
    assert isinstance(file, OnnxFile) and isinstance(source, OnnxSource)
    state, axes = _core.state_of(source.graph), _core.time_axes(source.graph)
    samples = _samples_for(given, file, source.model, state)
    calibrating, held_out = (
        [windows_of(sample, source.model, axes) for sample in own]
        for own in (samples.calibrating, samples.held_out)
    )
    runs = SampleRuns(source, state, calibrating, held_out)
    floor = Floor(given, options, samples, runs.float_outputs)
    model = QuantizedModel(source, runs, options)
    return _optimized(model, floor, options, optimize, runs.outputs_of)


def _quantized_stream(
    given: RewritingFile,
    samples: Samples,
    made: _core.Stream,
    source: Source,
    options: _core.Options,
    optimize: Optimize,
) -> tuple[OnnxSource, Optimized]:
    """`source` is the stream's float step, already checked against the original model."""
    assert isinstance(source, OnnxSource)
    plain, state = source.original.session(), made.piece.state

    def steps_of(sample: Outputs) -> list[Outputs]:
        watched = Watched(plain, keeps_all_but=[pair.input for pair in state])
        with suppress(RefusedLengthError):  # The steps before the refusal are still usable.
            streamed(watched, made, sample)
        return watched.kept

    def outputs_of(call: Call) -> list[Outputs]:
        return [streamed(Watched(call), made, sample) for sample in samples.held_out]

    try:
        wanted = FloatOutputs(outputs_of(plain))
    except RefusedLengthError as error:
        raise InputError(f"the stream does not take a sample that is held out: {error}") from None
    floor = Floor(given, options, samples, wanted)
    calibrating, held_out = (
        [steps for steps in map(steps_of, own) if steps]
        for own in (samples.calibrating, samples.held_out)
    )
    if not calibrating:
        raise InputError("no sample to calibrate on fills a step of the stream; give longer ones")
    model = QuantizedModel(source, SampleRuns(source, state, calibrating, held_out), options)
    return _optimized(model, floor, options, optimize, outputs_of)


def stream_quantizer(given: RewritingFile, file: ModelFile) -> tuple[Quantize, Outputs]:
    """Returns the quantizer, and a sample for the checks, cut to the model's length if fixed."""
    assert isinstance(file, OnnxFile)
    model = file.prepared(allow_dynamic=True)
    samples = _samples_for(given, file, model)
    sample = samples.calibrating[0]
    if all(fixed_shape(value) is not None for value in model.inputs):
        sample = windows_of(sample, model, _core.time_axes(to_graph(model)))[0]
    return partial(_quantized_stream, given, samples), sample
