"""`wavefold.optimize`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path

from wavefold import _core
from wavefold.check.samples import Sample, file_of
from wavefold.onnx_io.branches import Values
from wavefold.onnx_io.write import data_path
from wavefold.pipeline.candidates import MOST_CANDIDATES, CandidateFolder
from wavefold.pipeline.explanation import Subject, display_names, explain_subjects
from wavefold.pipeline.opening import Part, open_to_optimize, require_same_format
from wavefold.pipeline.options import DEFAULT_SOC, Effort, Precision, Progress, make_options
from wavefold.pipeline.planning import optimize_source
from wavefold.report import Summary
from wavefold.support.files import StrPath, is_pytorch_file, require_writable, staged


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

    Raises:
        InputError: A file or an option is at fault. Nothing is written.
        MismatchError: Even with no layer rewritten, the result failed its check. Nothing is
            written. A plan that fails only gives way to the next.
    """
    options = make_options(
        soc=soc,
        effort=effort,
        precision=precision,
        channels_last=channels_last,
        keep_candidates=MOST_CANDIDATES if keep_candidates else 0,
        progress=progress,
        leave_alone=leave_alone,
    )
    for path in filter(None, (output, save_original)):
        require_same_format(model, path, options.precision)
    suffix = Path(output).suffix.lower() if is_pytorch_file(output) else ".onnx"
    candidates = CandidateFolder(keep_candidates, suffix)
    models = [path for path in (output, rest, save_original) if path]
    destinations = [*models, json, html, *candidates.destinations(), *map(data_path, models)]
    require_writable(destinations, [model, file_of(sample)])
    part = Part(shapes, inputs, outputs, values)
    source, upstream = open_to_optimize(model, part, sample, options, with_rest=bool(rest))
    require_writable(destinations, source.files)

    optimized = optimize_source(source, options, emulator=emulator)
    summary, result = optimized.summary, optimized.result
    options.progress(f"Writing {output}")
    with ExitStack() as drafts:  # each file takes its place only once all of them are written

        def draft(path: StrPath) -> Path:
            return drafts.enter_context(staged(path))

        def save_candidate(graph: _core.Graph, path: Path) -> None:
            source.build(graph, summary.moved_axes).write(draft(path), summary, options.soc)

        summary.notes.extend(optimized.built.write(draft(output), summary, options.soc))
        for extra, built in ((rest, upstream), (save_original, source.original)):
            if extra and built:
                built.write(draft(extra), None, options.soc)
        candidates.write(result, summary, save_candidate)
        if json:
            draft(json).write_text(summary.to_json(), encoding="utf-8")
        if html:
            graphs = [source.graph, result.graph] if result.changed else [source.graph]
            named = zip(display_names([model, output]), graphs, strict=False)
            page = explain_subjects([Subject(n, source, g) for n, g in named], options).to_html()
            draft(html).write_text(page, encoding="utf-8")
    candidates.remove_earlier(summary)
    return summary
