"""`wavefold.optimize`."""

import math
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path

import psutil

from wavefold import _core, metadata, torch
from wavefold.check.checker import Checker
from wavefold.check.inputs import Sample
from wavefold.check.verdicts import Verification
from wavefold.errors import InputError, MismatchError
from wavefold.files import StrPath, is_pytorch_file, require_writable, staged
from wavefold.onnx_io import Model, to_graph, to_model
from wavefold.onnx_io.prepare import prepare, upstream_of
from wavefold.onnx_io.read import read_model
from wavefold.onnx_io.write import data_path, write_model
from wavefold.planning import DEFAULT_SOC, Effort, Precision, Progress, make_options, plan
from wavefold.report.build import explain_graphs
from wavefold.report.from_onnx import display_names, subject_of
from wavefold.summary import Candidate, Summary, record_of, summarize

_CANDIDATES = 5
_MEMORY_BYTES = psutil.virtual_memory().total
_CHECK_BYTES_PER_ELEMENT = 16  # an op's input, output and workspace, and a residual, in float32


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
        keep_candidates=_CANDIDATES if keep_candidates else 0,
        progress=progress,
    )
    if is_pytorch_file(model):
        torch.require()
        from wavefold.torch.files import optimize_file, refuse_onnx_options

        refuse_onnx_options(
            shape=shapes,
            inputs=inputs,
            outputs=outputs,
            rest=rest,
            keep_candidates=keep_candidates,
            channels_last=channels_last,
        )
        return optimize_file(model, output, options, sample=sample, json=json, html=html)
    if is_pytorch_file(output):
        raise InputError(f"an ONNX model cannot be written as '{output}'; end the name in .onnx")

    original = read_model(model)
    sources = [*original.files, None if isinstance(sample, Mapping) else sample]
    _require_destinations([output, rest], [json, html], keep_candidates, sources)
    part = prepare(original, shapes=shapes, inputs=inputs, outputs=outputs)
    is_whole = not (shapes or inputs or outputs)
    if not is_whole:
        part.set_metadata(metadata.WINDOWS, None)
    upstream = upstream_of(original, part) if rest else None
    checker = Checker(part, sample)

    graph = to_graph(part)
    _require_memory_to_check(graph)
    result = plan(graph, options, write=partial(to_model, source=part))
    summary = summarize(result, options, check=None)
    if result.changed:
        options.progress("Checking the result")
        optimized = to_model(result.graph, part)
        check = _require_match(checker.check(optimized, summary.moved_axes))
        summary = replace(summary, check=check, notes=[*summary.notes, *_notes(part, optimized)])
    else:
        optimized = original if is_whole else part
    if keep_candidates and not result.candidates:
        summary.notes.append("No plan was ranked, so there are no candidates to keep.")

    with ExitStack() as drafts:  # each file takes its place only once all of them are written

        def draft(path: StrPath) -> Path:
            return drafts.enter_context(staged(path))

        write_model(_annotated(optimized, summary), draft(output))
        del optimized
        if rest and upstream:
            write_model(upstream, draft(rest))
        for candidate, path in zip(
            result.candidates, _candidate_paths(keep_candidates), strict=False
        ):
            options.progress(f"Checking {path}")
            path.parent.mkdir(exist_ok=True)
            summary.candidates.append(record_of(Candidate, candidate, file=str(path)))
            write_model(_checked(candidate, part, checker, summary), draft(path))
        if json:
            draft(json).write_text(summary.to_json(), encoding="utf-8")
        if html:
            graphs = [graph, result.graph] if result.changed else [graph]
            draft(html).write_text(_page([model, output], graphs, part, options), encoding="utf-8")
    for earlier in _candidate_paths(keep_candidates)[len(summary.candidates) :]:
        earlier.unlink(missing_ok=True)  # or `measure` would rank another run's plans
        data_path(earlier).unlink(missing_ok=True)
    return summary


def _page(
    paths: list[StrPath], graphs: list[_core.Graph], part: Model, options: _core.Options
) -> str:
    subjects = list(map(partial(subject_of, source=part), display_names(paths), graphs))
    use_compiler = options.effort != _core.Effort.fast
    return explain_graphs(
        subjects, soc=options.soc, use_compiler=use_compiler, progress=options.progress
    ).to_html()


def _candidate_paths(folder: StrPath | None) -> list[Path]:
    return [Path(folder, f"candidate_{i + 1}.onnx") for i in range(_CANDIDATES)] if folder else []


def _require_destinations(
    models: list[StrPath | None],
    reports: list[StrPath | None],
    candidates: StrPath | None,
    sources: list[StrPath | None],
) -> None:
    if candidates and Path(candidates).is_dir():
        models = [*models, *_candidate_paths(candidates)]
    elif candidates and Path(candidates).exists():
        raise InputError(f"'{candidates}' is a file; give --keep-candidates a folder")
    elif candidates:
        reports = [*reports, candidates]
    require_writable([*models, *reports], sources)
    require_writable([*(data_path(path) for path in models if path), *reports], sources)


def _require_memory_to_check(graph: _core.Graph) -> None:
    """Refuse now what the system would kill after the search."""
    for tensor in graph.tensors():
        needed = _CHECK_BYTES_PER_ELEMENT * math.prod(tensor.shape or ())
        if needed > _MEMORY_BYTES and not tensor.is_constant:
            raise InputError(
                f"the tensor '{tensor.name}' of shape {tensor.shape} is too large to check in this "
                f"machine's {_MEMORY_BYTES / 2**30:.0f} GB of memory; use a shorter --shape"
            )


def _require_match(check: Verification) -> Verification:
    if check.verdict == "failed":
        raise MismatchError(
            f"the result differs from the original, so nothing was written: "
            f"{check.lines()[1].strip()}. This is a bug in wavefold; please report it"
        )
    return check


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


def _checked(candidate: _core.Candidate, part: Model, checker: Checker, summary: Summary) -> Model:
    model = to_model(candidate.graph, part)
    _require_match(checker.check(model, summary.moved_axes))
    return _annotated(model, summary)
