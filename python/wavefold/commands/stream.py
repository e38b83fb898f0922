"""`wavefold.stream`."""

from wavefold import formats
from wavefold.options import StreamOptions
from wavefold.options.fields import takes
from wavefold.planning.last_round import device_for
from wavefold.planning.quantizing.whole import stream_quantizer
from wavefold.planning.streaming import stream_of
from wavefold.report import Summary
from wavefold.writing.results import Destinations


@takes(StreamOptions)
def stream(given: StreamOptions) -> Summary:
    """Write an optimized model that takes `step` input samples at a time, and carries its state.

    `wavefold.Stream` runs it. The model may have any length, fixed or open.

    Raises:
        InputError: A file or an option is at fault, or a layer cannot stream.
        MismatchError: The stream does not give what the original does, or is quantized and stays
            below `min_snr`. Nothing is written.
    """
    options = given.for_core(may_quantize=False)
    destinations, device = Destinations(given, options), device_for(given)
    file = formats.open(given.model, given, options.precision)
    quantize, sample = (
        stream_quantizer(given, file) if given.quantize else (None, given.only_sample)
    )
    with file.any_length(sample) as model:
        upstream = file.upstream() if given.rest else None
        destinations.require_free_of(model.files)
        source, optimized = stream_of(
            model, given.step, options, emulator=given.emulator, device=device, quantize=quantize
        )
    destinations.write(source, optimized, model.original, upstream)
    return optimized.summary
