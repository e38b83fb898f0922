"""`wavefold.optimize`."""

from functools import partial

from wavefold import formats
from wavefold.options import OptimizeOptions
from wavefold.options.fields import takes
from wavefold.planning.last_round import device_for
from wavefold.planning.quantizing.whole import quantized_model
from wavefold.planning.search import optimize_source
from wavefold.report import Summary
from wavefold.writing.results import Destinations


@takes(OptimizeOptions)
def optimize(given: OptimizeOptions) -> Summary:
    """Rewrite the model in the file `model` into an exact and faster one, and write it to `output`.

    With `quantize`, the model is quantized first, which is not exact.

    Raises:
        InputError: A file or an option is at fault. Nothing is written.
        MismatchError: Even with no layer rewritten, the result failed its check, or the
            chip's compiler refuses or miscomputes it. Also raised if a quantized model stays below
            `min_snr`. Nothing is written. A plan that fails raises nothing: the next plan is tried.
    """
    options = given.for_core()
    destinations, device = Destinations(given, options), device_for(given)
    file = formats.open(given.model, given, options.precision)
    source = file.source(None if given.quantize else given.only_sample)
    original, upstream = source.original, file.upstream() if given.rest else None
    destinations.require_free_of(source.files)
    search = partial(
        optimize_source,
        emulator=given.emulator,
        device=device,
        has_sample=bool(given.samples),
        keeps_range=not given.quantize,
    )
    if given.quantize:
        source, optimized = quantized_model(given, file, source, options, search)
    else:
        optimized = search(source, options)
    destinations.write(source, optimized, original, upstream)
    return optimized.summary
