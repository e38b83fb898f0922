"""`wavefold.optimize`."""

from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

from wavefold import _core, metadata, torch
from wavefold.candidates import MOST_CANDIDATES, CandidateFolder
from wavefold.check.gate import Gate, require_memory_to_check
from wavefold.check.inputs import Sample, read_sample
from wavefold.errors import InputError
from wavefold.files import StrPath, is_pytorch_file, require_writable, staged
from wavefold.onnx_io import Model, to_graph, to_model
from wavefold.onnx_io.prepare import prepare, upstream_of
from wavefold.onnx_io.read import read_model
from wavefold.onnx_io.write import data_path, write_model
from wavefold.planning import DEFAULT_SOC, Effort, Precision, Progress, make_options, plan
from wavefold.report.build import explain_graphs
from wavefold.report.from_onnx import display_names, subject_of
from wavefold.summary import Summary, summarize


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
) -> Summary:
    """Rewrite the model in the file `model` into an exact and faster one, and write it to `output`.

    Args:
        soc: The chip, such as "SM8550" or "Snapdragon 8 Gen 3".
        effort: "fast" plans with the cost model alone. The others rank plans with the compiler.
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

    Raises:
        InputError: A file or an option is at fault. Nothing is written.
        MismatchError: The result failed its check. Nothing is written.
    """
    options = make_options(
        soc=soc,
        effort=effort,
        precision=precision,
        channels_last=channels_last,
        keep_candidates=MOST_CANDIDATES if keep_candidates else 0,
        progress=progress,
    )
    if is_pytorch_file(model):
        torch.require()
        from wavefold.torch.files import optimize_file, refuse_onnx_options

        refuse_onnx_options(
            shape=shapes, inputs=inputs, outputs=outputs, rest=rest, channels_last=channels_last
        )
        return optimize_file(
            model, output, options, sample=sample, json=json, html=html, candidates=keep_candidates
        )
    if is_pytorch_file(output):
        raise InputError(f"an ONNX model cannot be written as '{output}'; end the name in .onnx")

    original = read_model(model)
    sources = [*original.files, None if isinstance(sample, Mapping) else sample]
    candidates = CandidateFolder(keep_candidates, ".onnx")
    weights = (data_path(path) for path in (output, rest) if path)
    require_writable([output, rest, json, html, *candidates.destinations(), *weights], sources)
    part = prepare(original, shapes=shapes, inputs=inputs, outputs=outputs)
    is_whole = not (shapes or inputs or outputs)
    if not is_whole:
        part.set_metadata(metadata.WINDOWS, None)
    upstream = upstream_of(original, part) if rest else None
    feeds = read_sample(sample, part)

    graph = to_graph(part)
    require_memory_to_check(graph)
    write = partial(to_model, source=part)
    result = plan(graph, options, write=write)
    summary = summarize(result, options, check=None)
    gate = Gate(part, graph, result, feeds)
    optimized = original if is_whole else part
    if result.changed:
        options.progress("Checking the result")
        optimized = write(result.graph)
        notes = [*summary.notes, *_notes(part, optimized)]
        summary = replace(summary, check=gate.admit(optimized), notes=notes)

    with ExitStack() as drafts:  # each file takes its place only once all of them are written

        def draft(path: StrPath) -> Path:
            return drafts.enter_context(staged(path))

        def save_candidate(plan: _core.Graph, path: Path) -> None:
            options.progress(f"Checking {path}")
            gate.admit(candidate := write(plan))
            write_model(_annotated(candidate, summary), draft(path))

        write_model(_annotated(optimized, summary), draft(output))
        if rest and upstream:
            write_model(upstream, draft(rest))
        candidates.write(result, summary, save_candidate)
        if json:
            draft(json).write_text(summary.to_json(), encoding="utf-8")
        if html:
            graphs = [graph, result.graph] if result.changed else [graph]
            draft(html).write_text(_page([model, output], graphs, part, options), encoding="utf-8")
    candidates.remove_earlier(summary)
    return summary


def _page(
    paths: list[StrPath], graphs: list[_core.Graph], part: Model, options: _core.Options
) -> str:
    subjects = list(map(partial(subject_of, source=part), display_names(paths), graphs))
    use_compiler = options.effort != _core.Effort.fast
    return explain_graphs(
        subjects, soc=options.soc, use_compiler=use_compiler, progress=options.progress
    ).to_html()


def _notes(part: Model, optimized: Model) -> list[str]:
    if len(part.proto.graph.input) > len(part.inputs) == len(optimized.proto.graph.input):
        return ["Weights that the file also listed as inputs are now constants only."]
    return []


def _annotated(model: Model, summary: Summary) -> Model:
    model = model.copy()
    if summary.moved_axes:
        model.set_metadata(metadata.MOVED_AXES, metadata.encode(summary.moved_axes))
    # An earlier run saw the time axis before it was folded, and knew it better.
    if summary.moved_axes or metadata.WINDOWS not in model.metadata:
        windows = metadata.encode(summary.windows) if summary.windows else None
        model.set_metadata(metadata.WINDOWS, windows)
    return model
