"""`wavefold.stream`."""

from collections.abc import Mapping, Sequence

from wavefold.formats.onnx.branches import Values
from wavefold.formats.opening import Part, open_to_stream
from wavefold.formats.samples import Sample, file_of
from wavefold.options import DEFAULT_SOC, Effort, Precision, Progress, make_options
from wavefold.planning.last_round import device_for
from wavefold.planning.streaming import stream_of
from wavefold.report import Summary
from wavefold.support.files import StrPath
from wavefold.writing.candidates import MOST_CANDIDATES
from wavefold.writing.results import Destinations


def stream(
    model: StrPath,
    output: StrPath,
    *,
    step: int,
    soc: str = DEFAULT_SOC,
    effort: Effort = "normal",
    precision: Precision = "fp16",
    channels_last: bool = False,
    shapes: Mapping[str, Sequence[int]] | None = None,
    inputs: Sequence[str] = (),
    outputs: Sequence[str] = (),
    rest: StrPath | None = None,
    keep_candidates: StrPath | None = None,
    sample: Sample | None = None,
    json: StrPath | None = None,
    html: StrPath | None = None,
    progress: Progress | None = None,
    leave_alone: Sequence[str] = (),
    emulator: bool = True,
    save_original: StrPath | None = None,
    values: Values | None = None,
    rank_on: str | None = None,
    device: str | None = None,
) -> Summary:
    """Write an optimized model that takes `step` input samples at a time, and carries its state.

    `wavefold.Stream` runs it. The other arguments are those of `optimize`. The model may have any
    length, fixed or open.

    Raises:
        InputError: A file or an option is at fault, or a layer cannot stream.
        MismatchError: The stream does not give what the original does. Nothing is written.
    """
    options = make_options(
        soc=soc,
        effort=effort,
        precision=precision,
        channels_last=channels_last,
        keep_candidates=MOST_CANDIDATES if keep_candidates else 0,
        progress=progress,
        leave_alone=leave_alone,
        may_quantize=False,
    )
    files = Destinations(model, output, rest, save_original, json, html, keep_candidates)
    files.require_free_of([model, file_of(sample)], options)
    judge = device_for(model, rank_on, device, options)
    part = Part(shapes, inputs, outputs, values)
    with open_to_stream(model, part, sample, options, with_rest=bool(rest)) as (given, upstream):
        files.require_free_of(given.files, options)
        source, optimized = stream_of(given, step, options, emulator=emulator, device=judge)
    files.write(source, optimized, options, given.original, upstream)
    return optimized.summary
