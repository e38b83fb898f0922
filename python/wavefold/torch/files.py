"""`optimize`, `verify` and `explain` for .pt2 and .pte files."""

from __future__ import annotations

import logging
import shutil
import zipfile
from collections.abc import Mapping
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path

import torch
from torch.export import ExportedProgram
from torch.utils import _pytree as pytree

from wavefold import _core
from wavefold.candidates import CandidateFolder
from wavefold.check.compare import compare_snr
from wavefold.check.inputs import Sample, read_sample
from wavefold.check.verdicts import OutputCheck, Verification
from wavefold.errors import InputError
from wavefold.files import StrPath, require_writable, scratch_folder, staged
from wavefold.onnx_io import to_model
from wavefold.report.build import Subject, explain_graphs
from wavefold.summary import Summary
from wavefold.torch import lowering
from wavefold.torch.check import as_array, check, run, with_noise
from wavefold.torch.network import Network, to_core
from wavefold.torch.optimizer import optimize_program, unoptimized
from wavefold.torch.program import Program, capture, first_line, quietly, require_matching
from wavefold.torch.reader import value_like
from wavefold.torch.subject import subject_of, subject_of_graph

_SAVE_ADVICE = "write it with torch.export.save(torch.export.export(model, inputs), path)"


def refuse_onnx_options(**options: object) -> None:
    """Refuse the first of these options that is set."""
    for name in (name for name, value in options.items() if value):
        raise InputError(
            f"--{name.replace('_', '-')} is for ONNX files; for a .pt2, leave it out and export "
            "the module that you want, at the shapes that you want"
        )


def _existing(path: StrPath, *suffixes: str) -> Path:
    file = Path(path)
    if file.suffix.lower() not in suffixes:
        raise InputError(f"'{file}' is not a {' or '.join(suffixes)} file; {_SAVE_ADVICE}")
    if not file.is_file():
        raise InputError(f"there is no file '{file}'; check the path")
    return file


def _load(path: StrPath) -> ExportedProgram:
    file = _existing(path, ".pt2")
    if not zipfile.is_zipfile(file):
        raise InputError(f"'{file}' is not an exported program, or is cut short; {_SAVE_ADVICE}")
    log = logging.getLogger("torch.export")  # it prints a traceback ahead of its error
    was_disabled, log.disabled = log.disabled, True
    try:
        with quietly(), file.open("rb") as stream:
            return torch.export.load(stream)
    except Exception as error:
        cause = first_line(error.__context__ or error)
        raise InputError(f"PyTorch cannot load '{file}' ({cause}); {_SAVE_ADVICE}") from error
    finally:
        log.disabled = was_disabled


def _capture(path: StrPath, sample: Sample | None = None) -> Program:
    program = capture(_load(path))
    leaves, structure = pytree.tree_flatten(program.inputs)
    names = [node.name for node in program.graph.graph.find_nodes(op="placeholder")]
    values = [value_like(name, leaf) for name, leaf in zip(names, leaves, strict=True)]
    signature = to_model(to_core(Network([value for value in values if value.is_fixed], [], [])))
    arrays = read_sample(sample, signature)
    leaves = [
        torch.tensor(arrays[n]) if n in arrays else x for n, x in zip(names, leaves, strict=True)
    ]
    return replace(program, inputs=pytree.tree_unflatten(leaves, structure))


def subject_of_file(name: str, path: StrPath) -> Subject:
    return subject_of(name, _capture(path))


def _writes_pte(output: Path, options: _core.Options) -> bool:
    suffix = output.suffix.lower()
    if suffix not in (".pt2", ".pte"):
        raise InputError(f"a .pt2 cannot be written as '{output}'; end the name in .pt2 or .pte")
    if suffix == ".pte" and options.precision != _core.Precision.fp16:
        raise InputError(
            "a .pte is written in fp16 only; with --precision, write a .pt2 and quantize that"
        )
    return suffix == ".pte"


def optimize_file(
    model: StrPath,
    output: StrPath,
    options: _core.Options,
    *,
    sample: Sample | None = None,
    json: StrPath | None = None,
    html: StrPath | None = None,
    candidates: StrPath | None = None,
) -> Summary:
    """Optimize a .pt2, and save the result as another or lower it to a .pte."""
    kept = CandidateFolder(candidates, Path(output).suffix.lower())
    sources = [model, None if isinstance(sample, Mapping) else sample]
    require_writable([output, json, html, *kept.destinations()], sources)
    worker = lowering.start_worker() if _writes_pte(Path(output), options) else None
    program = _capture(model, sample)
    optimized = optimize_program(program, options)
    summary = optimized.summary
    with ExitStack() as stack:  # each file takes its place only once all of them are written
        if worker is not None:
            stack.enter_context(worker)

        def save(exported: ExportedProgram, path: StrPath) -> None:
            draft = stack.enter_context(staged(path))
            if worker is None:
                lowering.save(exported, draft)
                return
            options.progress(f"Lowering {path} for {options.soc} with ExecuTorch")
            with scratch_folder() as folder:
                lowered = lowering.lower(worker, exported, options.soc, folder)
                shutil.move(lowered.path, draft)
            if path == output:
                summary.notes.append(str(lowered))

        save(optimized.program, output)
        kept.write(optimized.result, summary, lambda plan, path: save(optimized.export(plan), path))
        if json:
            stack.enter_context(staged(json)).write_text(summary.to_json(), encoding="utf-8")
        if html:
            before = subject_of(Path(model).name, program)
            page = explain_graphs(
                [before, subject_of_graph(Path(output).name, optimized.graph)],
                soc=options.soc,
                use_compiler=options.effort != _core.Effort.fast,
                progress=options.progress,
            ).to_html()
            stack.enter_context(staged(html)).write_text(page, encoding="utf-8")
    kept.remove_earlier(summary)
    return summary


def _on_emulator(original: Program, result: Program | Path, soc: str) -> list[OutputCheck]:
    with scratch_folder() as folder, lowering.start_worker() as worker:

        def emulated(model: Program | Path) -> list[object]:
            if isinstance(model, Program):
                model = lowering.lower(worker, unoptimized(model), soc, folder).path
            outputs = lowering.emulate(worker, model, original.inputs, folder)
            return [y for y in outputs if y is not None][-len(exact) :]  # changed inputs come first

        exact = run(original.eager, original.inputs, lifted=True)
        before, after = ([as_array(y) for y in emulated(model)] for model in (original, result))
    if [y.shape for y in before] != [y.shape for y in after]:
        return [
            OutputCheck("output", "emulator", "failed", "the outputs differ in number or shape")
        ]
    runs = zip(exact, exact.values(), before, after, strict=True)
    return [compare_snr(name, "emulator", *signals) for name, *signals in runs]


def verify_files(
    original: StrPath, result: StrPath, *, emulate: bool, soc: str, sample: Sample | None = None
) -> Verification:
    """Compare a .pt2 with another in eager PyTorch, and on the emulator with a .pte too."""
    soc = _core.find_chip(soc).name
    is_lowered = _existing(result, ".pt2", ".pte").suffix.lower() == ".pte"
    if is_lowered and not emulate:
        raise InputError(f"'{result}' runs only on the emulator; add --on emulator")
    first = _capture(original, sample)
    second: Program | Path = Path(result)
    verification = Verification.of([])
    if not is_lowered:
        exported = _load(result)
        second = capture(exported)
        require_matching(exported, first.inputs)
        verification = check(first, second.eager)
    if not emulate:
        return verification
    if sample is None:  # the stored examples are often all zeros
        first = replace(first, inputs=with_noise(first.inputs))
    checks = [*verification.checks, *_on_emulator(first, second, soc)]
    return Verification.of(checks, list(verification.notes))
