"""`wavefold.optimize`."""

from wavefold import formats
from wavefold.options import OptimizeOptions
from wavefold.options.fields import takes
from wavefold.planning.last_round import device_for
from wavefold.planning.search import optimize_source
from wavefold.report import Summary
from wavefold.writing.results import Destinations


@takes(OptimizeOptions)
def optimize(given: OptimizeOptions) -> Summary:
    """Rewrite the model in the file `model` into an exact and faster one, and write it to `output`.

    Raises:
        InputError: A file or an option is at fault. Nothing is written.
        MismatchError: Even with no layer rewritten, the result failed its check, or the
            chip's compiler refuses or miscomputes it. Nothing is written. A plan that fails only
            gives way to the next.
    """
    options = given.for_core()
    destinations, device = Destinations(given, options), device_for(given)
    file = formats.open(given.model, given, options.precision)
    source = file.source(given.sample)
    upstream = file.upstream() if given.rest else None
    destinations.require_free_of(source.files)
    optimized = optimize_source(
        source,
        options,
        emulator=given.emulator,
        device=device,
        has_sample=given.sample is not None,
        keeps_range=True,
    )
    destinations.write(source, optimized, source.original, upstream)
    return optimized.summary
