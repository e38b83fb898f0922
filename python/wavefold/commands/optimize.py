"""`wavefold.optimize`."""

from collections.abc import Mapping, Sequence

from wavefold.formats.onnx.branches import Values
from wavefold.formats.opening import Part, open_to_optimize
from wavefold.formats.samples import Sample, file_of
from wavefold.options import DEFAULT_SOC, Effort, Precision, Progress, make_options
from wavefold.planning.last_round import device_for
from wavefold.planning.search import optimize_source
from wavefold.report import Summary
from wavefold.support.files import StrPath
from wavefold.writing.candidates import MOST_CANDIDATES
from wavefold.writing.results import Destinations


def optimize(
    model: StrPath,
    output: StrPath,
    *,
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
    repack_state: bool = False,
    rank_on: str | None = None,
    device: str | None = None,
) -> Summary:
    """Rewrite the model in the file `model` into an exact and faster one, and write it to `output`.

    Args:
        soc: The chip, such as "SM8550" or "Snapdragon 8 Gen 3".
        effort: How long Qualcomm's compiler may search: "fast", "normal" or "thorough".
        precision: How a float model will be quantized afterwards.
        channels_last: Change the model's inputs and outputs to that layout.
        shapes: A fixed shape for each input that lacks one.
        inputs, outputs: Tensors at which to cut a part out of the model.
        rest: A file for the model upstream of `inputs`.
        keep_candidates: A folder for the best few plans, to time on a device.
        sample: Real inputs for the check, by name or as an .npz file. Without it, seeded noise.
        json: A file for the summary.
        html: A file for the page of `explain`, on the original and the result.
        progress: Called with a line of text at each step.
        leave_alone: Patterns of layer names to keep as they are, such as "/dec/ups.*".
        emulator: Check each plan on Qualcomm's emulator of `soc`, unless `effort` is "fast".
        save_original: A file for the model as it was cut and pinned, to compare against.
        values: Inputs to turn into constants. An If that they decide is replaced by its branch.
        repack_state: Let a stateful model's state take any layout, in few tensors.
        rank_on: "npu", "adb" or "aihub": where a device times the best few plans, and picks.
        device: The phone's serial number, or the name of AI Hub's device.

    Raises:
        InputError: A file or an option is at fault. Nothing is written.
        MismatchError: Even with no layer rewritten, the result failed its check, or the
            chip's compiler refuses or miscomputes it. Nothing is written. A plan that fails only
            gives way to the next.
    """
    options = make_options(
        soc=soc,
        effort=effort,
        precision=precision,
        channels_last=channels_last,
        keep_candidates=MOST_CANDIDATES if keep_candidates else 0,
        progress=progress,
        leave_alone=leave_alone,
        repack_state=repack_state,
    )
    files = Destinations(model, output, rest, save_original, json, html, keep_candidates)
    files.require_free_of([model, file_of(sample)], options)
    judge = device_for(model, rank_on, device, options)
    part = Part(shapes, inputs, outputs, values)
    source, upstream = open_to_optimize(model, part, sample, options, with_rest=bool(rest))
    files.require_free_of(source.files, options)

    optimized = optimize_source(
        source, options, emulator=emulator, device=judge, has_sample=sample is not None
    )
    files.write(source, optimized, options, source.original, upstream)
    return optimized.summary
