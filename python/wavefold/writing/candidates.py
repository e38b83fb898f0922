"""The files of `--keep-candidates`."""

import json
import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from wavefold import _core
from wavefold.formats.onnx.write import data_path
from wavefold.options import MOST_CANDIDATES
from wavefold.records.reading import record_of
from wavefold.records.summary import Candidate, Summary
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath, fingerprint, unchanged_files, write_text
from wavefold.support.text import to_json


def stream_metadata_path(path: StrPath) -> Path:
    """Where a stream keeps its metadata, in a format that has no place for it."""
    return Path(f"{os.fspath(path)}.json")


class CandidateFolder:
    """The folder of --keep-candidates. If `folder` is None, every method does nothing."""

    def __init__(self, folder: StrPath | None, suffix: str) -> None:
        self._folder = Path(folder) if folder else None
        names = (f"candidate_{i + 1}{suffix}" for i in range(MOST_CANDIDATES))
        self._paths = [self._folder / name for name in names] if self._folder else []
        self._files = [f for p in self._paths for f in (p, data_path(p), stream_metadata_path(p))]
        self._record = Path(folder or "", f".wavefold-candidates{suffix}.json")

    def _earlier(self) -> list[Path]:
        """The existing candidate files. Raises InputError if one is unrecorded or has changed."""
        present = [file for file in self._files if os.path.lexists(file)]
        own: list[Path] = []
        if present:
            with suppress(OSError, ValueError, KeyError, TypeError, AttributeError):
                recorded = json.loads(self._record.read_bytes())["files"]
                own = unchanged_files(self._record.parent, recorded)
        if other := next((file for file in present if file not in own), None):
            raise InputError(
                f"'{other}' is not a candidate that wavefold recorded, or has changed since; "
                "move it away, or give --keep-candidates another folder"
            )
        return present

    def destinations(self) -> list[Path]:
        """What must be writable: the files, or the folder if it is yet to be made."""
        if self._folder is None or self._folder.is_dir():
            self._earlier()
            return self._files
        if self._folder.exists():
            raise InputError(f"'{self._folder}' is a file; give --keep-candidates a folder")
        return [self._folder]

    def write(
        self, result: _core.Result, summary: Summary, save: Callable[[_core.Graph, Path], None]
    ) -> None:
        """Have `save` write each candidate, and list it in the summary."""
        if self._folder and not result.candidates:
            summary.notes.append("No plan beat the original, so there are no candidates to keep.")
        for candidate, path in zip(result.candidates, self._paths, strict=False):
            path.parent.mkdir(exist_ok=True)
            save(candidate.graph, path)
            summary.candidates.append(record_of(Candidate, candidate, file=str(path)))

    def remove_earlier(self) -> None:
        """Remove an earlier run's candidates, which `measure` would otherwise rank with these."""
        for file in self._earlier():
            file.unlink()

    def record(self) -> None:
        """Note the files that are now in place, so that a later run may remove them."""
        if files := {file.name: fingerprint(file) for file in self._files if file.exists()}:
            write_text(self._record, to_json({"files": files}))
        elif self._folder:
            self._record.unlink(missing_ok=True)
