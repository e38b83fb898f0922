"""Compiles a package's pieces ahead of time, for each of its chips."""

import re
from collections.abc import Sequence
from pathlib import Path

from wavefold import _core, qnn
from wavefold.formats.onnx.package_files import Contents
from wavefold.formats.onnx.source import OnnxSource
from wavefold.options.allowance import Allowance
from wavefold.qnn.contexts import compile_contexts, qairt_version
from wavefold.qnn.estimator import Estimator
from wavefold.records.verdicts import OutputCheck
from wavefold.support.errors import MismatchError, RunError
from wavefold.support.text import listed

_SECONDS_FOR_A_COMPILE = 900


def _compile_step(
    files: Sequence[Path], soc: str, contents: Contents, options: _core.Options
) -> list[OutputCheck]:
    suffix = "" if soc == contents.socs[0] else "_" + re.sub(r"\W", "-", soc)
    try:
        contexts = compile_contexts(
            files,
            _core.find_chip(soc).target,
            _SECONDS_FOR_A_COMPILE,
            Allowance.of(options),
            suffix,
        )
    except RunError as error:
        failure = f"{listed(file.name for file in files)} did not compile for {soc}"
        if not error.gave_up:
            raise MismatchError(f"{failure}, so nothing was written: {error}") from None
        detail = f"{failure} ({error}), so a device must compile it at each start"
        return [OutputCheck("", "compiler", "inconclusive", detail, did_not_run=True)]
    contents.qairt_version = qairt_version()
    for file, context in zip(files, contexts, strict=True):
        contents.parts[file.name].contexts[soc] = context.name
    return []


def compile_ahead(
    made: _core.Package, contents: Contents, folder: Path, options: _core.Options
) -> list[OutputCheck]:
    """Add the compiled contexts and any missing estimates to `contents`.

    Returns an inconclusive check for each compile that hit a limit. Raises MismatchError if the
    compiler refuses a piece.
    """
    if not qnn.is_installed():
        return []
    chip = _core.find_chip(options.soc)
    sources = {
        file: OnnxSource(part.model)
        for file, part in contents.parts.items()
        if part.device == "npu" and part.estimate_us is None
    }
    stages = {source.graph.structure(): source.stage for source in sources.values()}
    doubts = []
    with Estimator(
        lambda graph, where: stages[graph.structure()](graph, where), Allowance.of(options)
    ) as estimator:
        waits = {
            file: estimator.submit(source.graph, chip.estimator, _SECONDS_FOR_A_COMPILE)
            for file, source in sources.items()
        }
        for soc in contents.socs:
            options.progress(f"Compiling for {soc}")
            for step in (step for step in made.steps if step.pieces):
                files = [folder / piece.file for piece in step.pieces]
                doubts += _compile_step(files, soc, contents, options)
        for file, wait in waits.items():
            contents.parts[file].estimate_us = wait().microseconds
    return doubts
