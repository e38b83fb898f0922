"""Compiles graphs, and has the core explain what the compiler made of them."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Self

from wavefold import _core, qnn
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.source import Source
from wavefold.options import DEFAULT_COMPILE_SECONDS, Explaining, Progress
from wavefold.qnn.compiler import compile_model
from wavefold.qnn.estimator import Estimator
from wavefold.records import explanation as records
from wavefold.records.metadata import quantized_layers_in
from wavefold.records.reading import record_of, records_of
from wavefold.report import Explanation
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath, scratch_folder, write_text


@dataclass(frozen=True)
class Subject:
    """A graph to explain: the source's own, or a rewrite of it."""

    name: str
    source: Source
    graph: _core.Graph
    notes: Sequence[str] = ()

    @classmethod
    def of(cls, name: str, source: Source, notes: Sequence[str] = ()) -> Self:
        return cls(name, source, source.graph, notes)


def display_names(paths: Sequence[StrPath]) -> list[str]:
    """The files' names, with their folders if that is all that tells them apart."""
    names = [Path(path).name for path in paths]
    return names if len(set(names)) == len(names) else [os.fspath(path) for path in paths]


@dataclass(frozen=True)
class _Evidence:
    failure: str = ""
    schematics: Sequence[_core.Schematic] = ()
    cpu_ops: Sequence[_core.CpuOp] = ()
    estimate: records.ChipEstimate | None = None
    second_opinion: records.ChipEstimate | None = None


def _chip_estimate(target: _core.Target, estimate: _core.Estimate) -> records.ChipEstimate | None:
    if estimate.microseconds is None:
        return None
    return records.ChipEstimate(target.soc, estimate.microseconds, estimate.ops_without_cost)


def _stand_in_estimates(
    subject: Subject, targets: Sequence[_core.Target], time_limit: float
) -> list[records.ChipEstimate | None]:
    with Estimator(subject.source.stage) as estimator:
        graph = subject.source.as_compiled(subject.graph)
        answers = [estimator.submit(graph, target, time_limit) for target in targets]
        return [
            _chip_estimate(target, wait()) for target, wait in zip(targets, answers, strict=True)
        ]


def _compile(
    subject: Subject, chip: _core.Chip, time_limit: float, progress: Progress
) -> _Evidence:
    if not qnn.is_installed():
        return _Evidence(f"Qualcomm's compiler (onnxruntime-qnn) {qnn.why_missing()}")
    progress(f"Compiling {subject.name} for {chip.name}")
    with scratch_folder() as folder:
        stage = partial(subject.source.stage_traceably, subject.graph)
        compiled = compile_model(stage, chip.target, folder, time_limit)
        cpu_ops = [_core.CpuOp(op.layer, op.op, op.reason) for op in compiled.off_chip]
        if compiled.estimate.failure or not compiled.schematics:
            failure = compiled.estimate.failure or "no op would run on the HTP"
            return _Evidence(failure, cpu_ops=cpu_ops)
        try:
            schematics = [_core.read_schematic(path.read_bytes()) for path in compiled.schematics]
        except InputError as error:
            return _Evidence(str(error), cpu_ops=cpu_ops)
    if chip.second_estimator is None:
        return _Evidence("", schematics, cpu_ops, _chip_estimate(chip.target, compiled.estimate))
    targets = [chip.estimator, chip.second_estimator]
    progress(f"Estimating {subject.name} for {targets[0].soc} and {targets[1].soc}")
    return _Evidence("", schematics, cpu_ops, *_stand_in_estimates(subject, targets, time_limit))


def _model_report(
    subject: Subject, evidence: _Evidence, report: _core.Report
) -> records.ModelReport:
    time = evidence.estimate.microseconds if evidence.estimate else 0
    metadata = subject.source.model.metadata if isinstance(subject.source, OnnxSource) else {}
    return record_of(
        records.ModelReport,
        report,
        name=subject.name,
        not_compiled_because=evidence.failure,
        estimate=evidence.estimate,
        second_opinion=evidence.second_opinion,
        modelled_us=report.modelled_microseconds,
        share_of_peak=report.macs / time / _core.PEAK_MACS_PER_MICROSECOND if time else None,
        cuts=[],
        profile=None,
        quantized_layers=quantized_layers_in(metadata),
        notes=[*subject.notes, *subject.source.estimate_notes(subject.graph)],
    )


def explain_subjects(
    subjects: Sequence[Subject],
    options: _core.Options,
    time_limit: float = DEFAULT_COMPILE_SECONDS,
) -> Explanation:
    """Explain one graph, or two and their differences."""
    if not 0 < time_limit < float("inf"):
        raise InputError(f"the time limit is {time_limit:g}; give a number of seconds above 0")
    chip = _core.find_chip(options.soc)
    reports: list[_core.Report] = []
    models = []
    for subject in subjects:
        subject.graph.validate()
        evidence = _Evidence("--effort fast does not compile for the page")
        if options.effort != _core.Effort.fast:
            evidence = _compile(subject, chip, time_limit, options.progress)
        # The --leave-alone patterns apply only to the first model's layers.
        patterns = [] if reports else options.leave_alone
        report = _core.explain(
            subject.graph, chip.name, evidence.schematics, evidence.cpu_ops, patterns
        )
        reports.append(report)
        models.append(_model_report(subject, evidence, report))
    if len(models) == 1:
        return Explanation(chip.name, chip.estimator.soc, models)
    first, second = reports
    differences = _core.differences(first, second, *records.comparable_times(models))
    return Explanation(
        chip.name,
        chip.estimator.soc,
        models,
        records_of(records.Difference, differences),
        _core.match_layers(first, second),
    )


def write_files(explanation: Explanation, given: Explaining) -> None:
    if given.html is not None:
        write_text(given.html, explanation.to_html())
    if given.json is not None:
        write_text(given.json, explanation.to_json())
