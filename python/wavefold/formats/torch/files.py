"""Reads .pt2 and .pte files."""

from __future__ import annotations

import logging
import zipfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

import torch
from torch.export import ExportedProgram

from wavefold.formats.torch.any_length import TorchAnyLength
from wavefold.formats.torch.built import PteBuilt, TorchBuilt
from wavefold.formats.torch.program import capture, first_line, quietly, require_matching
from wavefold.formats.torch.source import TorchSource
from wavefold.options import Sample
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


class TorchFile:
    def __init__(self, path: StrPath, *, to_quantize: bool = False) -> None:
        self._exported = _load(path)
        self._files, self._to_quantize = [Path(path)], to_quantize

    def source(self, sample: Sample | None = None) -> TorchSource:
        program = capture(self._exported)
        return TorchSource(program, sample, files=self._files, to_quantize=self._to_quantize)

    def any_length(self, sample: Sample | None) -> nullcontext[TorchAnyLength]:
        return nullcontext(
            TorchAnyLength(
                self._exported, sample=sample, files=self._files, to_quantize=self._to_quantize
            )
        )

    def beside(
        self, others: Sequence[StrPath], sample: Sample | None
    ) -> tuple[TorchSource, list[TorchBuilt | PteBuilt]]:
        source = self.source(sample)
        return source, [_open_result(path, source) for path in others]

    def upstream(self) -> None:
        return None


def _open_result(path: StrPath, source: TorchSource) -> TorchBuilt | PteBuilt:
    """A .pt2 or a .pte that takes the same inputs as `source`."""
    if _existing(path, ".pt2", ".pte").suffix.lower() == ".pte":
        return PteBuilt(Path(path), source.output_names)
    exported = _load(path)
    require_matching(exported, source.input_sets()[0][0])
    return source.built(capture(exported))
