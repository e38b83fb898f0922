"""`wavefold.stream`."""

from wavefold import formats
from wavefold.options import StreamOptions
from wavefold.options.fields import takes
from wavefold.planning.last_round import device_for
from wavefold.planning.streaming import stream_of
from wavefold.report import Summary
from wavefold.writing.results import Destinations


@takes(StreamOptions)
def stream(given: StreamOptions) -> Summary:
    """Write an optimized model that takes `step` input samples at a time, and carries its state.

    `wavefold.Stream` runs it. The model may have any length, fixed or open.

    Raises:
        InputError: A file or an option is at fault, or a layer cannot stream.
        MismatchError: The stream does not give what the original does. Nothing is written.
    """
    options = given.for_core(may_quantize=False)
    destinations, device = Destinations(given, options), device_for(given)
    file = formats.open(given.model, given, options.precision)
    with file.any_length(given.sample) as model:
        upstream = file.upstream() if given.rest else None
        destinations.require_free_of(model.files)
        source, optimized = stream_of(
            model, given.step, options, emulator=given.emulator, device=device
        )
    destinations.write(source, optimized, model.original, upstream)
    return optimized.summary
