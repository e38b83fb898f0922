"""Reads .pt2 and .pte files."""

from __future__ import annotations

import logging
import zipfile
from pathlib import Path

import torch
from torch.export import ExportedProgram

from wavefold.formats.samples import Sample
from wavefold.formats.torch.any_length import TorchAnyLength
from wavefold.formats.torch.built import PteBuilt, TorchBuilt
from wavefold.formats.torch.program import capture, first_line, quietly, require_matching
from wavefold.formats.torch.source import TorchSource
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath

_SAVE_ADVICE = "write it with torch.export.save(torch.export.export(model, inputs), path)"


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


def open_source(path: StrPath, sample: Sample | None, *, to_quantize: bool = False) -> TorchSource:
    return TorchSource(capture(_load(path)), sample, files=[Path(path)], to_quantize=to_quantize)


def open_any_length(path: StrPath, sample: Sample | None, *, to_quantize: bool) -> TorchAnyLength:
    return TorchAnyLength(capture(_load(path)), sample, files=[Path(path)], to_quantize=to_quantize)


def open_pair(
    original: StrPath, result: StrPath, sample: Sample | None
) -> tuple[TorchSource, TorchBuilt | PteBuilt]:
    """A .pt2, and a .pt2 or a .pte that takes the same inputs."""
    is_lowered = _existing(result, ".pt2", ".pte").suffix.lower() == ".pte"
    source = open_source(original, sample)
    if is_lowered:
        return source, PteBuilt(Path(result), source.output_names)
    exported = _load(result)
    require_matching(exported, source.input_sets()[0][0])
    return source, source.built(capture(exported))
