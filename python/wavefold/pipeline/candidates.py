"""The files of `--keep-candidates`."""

from collections.abc import Callable
from pathlib import Path

from wavefold import _core
from wavefold.onnx_io.write import data_path
from wavefold.pipeline.summarize import stages_of
from wavefold.records.summary import Candidate, Summary, record_of
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath

MOST_CANDIDATES = 5


class CandidateFolder:
    """With no `folder`, it has no files and does nothing."""

    def __init__(self, folder: StrPath | None, suffix: str) -> None:
        self._folder = Path(folder) if folder else None
        names = (f"candidate_{i + 1}{suffix}" for i in range(MOST_CANDIDATES))
        self._paths = [self._folder / name for name in names] if self._folder else []

    def destinations(self) -> list[Path]:
        """What must be writable: the files, or the folder if it is yet to be made."""
        if self._folder is None or self._folder.is_dir():
            return [*self._paths, *map(data_path, self._paths)]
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
            record = record_of(Candidate, candidate, file=str(path), stages=stages_of(candidate))
            summary.candidates.append(record)

    def remove_earlier(self, summary: Summary) -> None:
        """Or `measure` would rank another run's plans."""
        for earlier in self._paths[len(summary.candidates) :]:
            earlier.unlink(missing_ok=True)
            data_path(earlier).unlink(missing_ok=True)
