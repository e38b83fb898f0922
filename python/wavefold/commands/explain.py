"""`wavefold.explain`: model files in, an Explanation out."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

from wavefold import _core, formats
from wavefold.devices.profiles import attribute, is_etdump
from wavefold.formats.onnx import Model
from wavefold.formats.onnx.any_length import OnnxAnyLength
from wavefold.formats.onnx.file import OnnxFile
from wavefold.formats.onnx.prepare import require_fixed_inputs
from wavefold.formats.onnx.source import OnnxSource
from wavefold.options import DEFAULT_SOC, ExplainOptions, make_options
from wavefold.options.fields import takes
from wavefold.planning.explanation import Subject, display_names, explain_subjects, write_files
from wavefold.qnn.profile_csv import Event, read_events
from wavefold.records import explanation as records
from wavefold.records.reading import record_of
from wavefold.report import Explanation
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath, is_pytorch_file, require_writable
from wavefold.support.text import counted

_HOPS = 16


def _window(cut: _core.Cut, model: Model) -> list[int]:
    """The input shape to suggest for a cut, keeping any size that the model already fixes."""
    for value in model.inputs:
        dims = value.type.tensor_type.shape.dim
        if value.name == cut.input and len(dims) == len(cut.shape):
            return [max(d.dim_value, 0) or size for d, size in zip(dims, cut.shape, strict=True)]
    return cut.shape


def _option(flag: str, values: Sequence[str]) -> list[str]:
    if any(value.startswith("-") for value in values):
        return [f"{flag}={value}" for value in values]
    return [flag, *values]


def _command(
    path: StrPath, soc: str, shapes: Mapping[str, Sequence[int]], outputs: Sequence[str]
) -> list[str]:
    command = ["wavefold", "optimize", os.fspath(path), "-o", f"{Path(path).stem}.region.onnx"]
    if soc != DEFAULT_SOC:
        command += ["--soc", soc]
    command += _option("--inputs", list(shapes)) + _option("--outputs", outputs)
    for name, shape in shapes.items():
        command += _option("--shape", [f"{name}={','.join(map(str, shape))}"])
    return command


def _cut(cut: _core.Cut, model: Model, path: StrPath, soc: str) -> records.Cut:
    shape = _window(cut, model)
    command = _command(path, soc, {cut.input: shape}, cut.outputs)
    return record_of(records.Cut, cut, shape=shape, command=command)


def _main_cut(model: Model, path: StrPath, soc: str) -> list[records.Cut]:
    """The region that `package` would choose. The model is run to find its inputs' lengths."""
    try:
        with OnnxAnyLength(model) as given:
            piece, convs = _core.main_network(given.open_graph, make_options(soc=soc), _HOPS)
    except InputError:
        return []
    tensors = {tensor.name: tensor.shape or [] for tensor in piece.graph.tensors()}
    shapes = {signal.name: tensors[signal.name] for signal in piece.inputs}
    outputs, clock = [signal.name for signal in piece.outputs], piece.inputs[0].name
    return [
        records.Cut(
            input=clock,
            shape=shapes[clock],
            outputs=outputs,
            first_layer=convs[0],
            last_layer=convs[-1],
            convs=len(convs),
            macs=_core.known_macs(piece.graph),
            command=_command(path, soc, shapes, outputs),
        )
    ]


def _regions(
    path: StrPath, model: Model, cuts: Sequence[_core.Cut], chip: _core.Chip
) -> Explanation:
    main = _main_cut(model, path, chip.name) if cuts[0].is_side_branch else []
    report = records.ModelReport(
        Path(path).name,
        "the HTP needs fixed shapes, and some of this model's are known only when it runs",
        cuts=main + [_cut(cut, model, path, chip.name) for cut in cuts],
    )
    return Explanation(chip.name, chip.estimator.soc, [report])


def _unshaped(name: str, cuts: Sequence[_core.Cut]) -> list[str]:
    if not cuts:
        return []
    convs = counted(sum(cut.convs for cut in cuts), "conv")
    return [
        f"The figures of {name} leave out {convs} whose shapes are not known. Cut out the largest "
        f"such region with --inputs {cuts[0].input} and a --shape for it."
    ]


def _require_profile_of_one(profile: Path, models: Sequence[StrPath]) -> None:
    if len(models) > 1:
        raise InputError("a profile is of one model; explain each with its own")
    if not profile.is_file():
        raise InputError(f"there is no profile '{profile}'; check the path")
    if is_etdump(profile) and not is_pytorch_file(models[0]):
        raise InputError(f"'{profile}' is an ETDump; give the .pt2 that was lowered and profiled")


def _with_profile(
    report: records.ModelReport, model: Path, profile: Path, options: _core.Options
) -> records.ModelReport:
    etdump = profile if is_etdump(profile) else None
    events: list[Event] = []
    sources: dict[str, str] = {}
    if is_pytorch_file(model):
        from wavefold.formats.torch.executorch.profile import read_profile

        options.progress(f"Lowering {report.name}, to learn ExecuTorch's names for its layers")
        events, sources = read_profile(model, etdump, _core.find_chip(options.soc).name)
    layers = {layer.name for layer in report.layers if layer.op}
    measured = attribute(profile, events if etdump else read_events(profile), layers, sources)
    return replace(report, profile=measured)


@takes(ExplainOptions)
def explain(given: ExplainOptions) -> Explanation:
    """Show why a model is slow on the HTP or, given `other`, why the two differ.

    The options that fix shapes and cut the model apply to both models. For a single model whose
    shapes are not fixed, the report lists the regions that can be cut out of it.

    Raises:
        InputError: A file or an option is at fault.
    """
    options, profile, reports = given.for_core(), given.profile, [given.html, given.json]
    paths = [given.model] if given.other is None else [given.model, given.other]
    require_writable(reports, [*paths, profile])
    if profile is not None:
        _require_profile_of_one(Path(profile), paths)
    is_whole = given.other is None and not given.inputs and profile is None
    subjects: list[Subject] = []
    for name, path in zip(display_names(paths), paths, strict=True):
        file = formats.open(path, given)
        if not isinstance(file, OnnxFile):
            subjects.append(Subject.of(name, file.source()))
            continue
        if subjects:
            file.forget_spent_values()
        loaded = file.prepared(allow_dynamic=is_whole)
        require_writable(reports, loaded.files)
        source = OnnxSource(loaded)
        cuts = _core.convolution_cuts(source.graph)
        if is_whole and cuts and cuts[0].macs >= _core.known_macs(source.graph):
            explanation = _regions(path, loaded, cuts, _core.find_chip(options.soc))
            break
        require_fixed_inputs(loaded)
        subjects.append(Subject.of(name, source, _unshaped(name, cuts)))
    else:
        explanation = explain_subjects(subjects, options, given.time_limit)
    if profile is not None:
        report = _with_profile(explanation.models[0], Path(given.model), Path(profile), options)
        explanation = replace(explanation, models=[report])
    write_files(explanation, given)
    return explanation
