"""Puts a package in a folder, and removes nothing there but an earlier package."""

import json
import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from wavefold.formats.onnx.package_files import MANIFEST
from wavefold.support.errors import InputError
from wavefold.support.files import (
    StrPath,
    flush_to_disk,
    is_among,
    require_writable,
    scratch_folder,
    unchanged_files,
)

_MANIFEST_KEYS = {"format_version", "soc", "inputs", "outputs", "parts", "files", "steps"}
_PACKAGE_NAME = re.compile(r"manifest\.json|weights\.bin|\d+_[cn]pu.*\.(onnx|bin)", re.IGNORECASE)
# Files that an operating system leaves in a folder that otherwise looks empty.
_LITTER = re.compile(r"\..*|lost\+found|thumbs\.db|desktop\.ini", re.IGNORECASE)


def _earlier_package(folder: Path) -> list[Path]:
    """The files that still match a wavefold manifest in the folder, followed by that manifest."""
    path = folder / MANIFEST
    if path.is_file() and not path.is_symlink():
        with suppress(OSError, ValueError, AttributeError):
            manifest = json.loads(path.read_bytes())
            if manifest.keys() >= _MANIFEST_KEYS:
                return [*unchanged_files(folder, manifest["files"]), path]
    return []


def _refusal(folder: Path, file: Path) -> InputError:
    return InputError(
        f"'{folder}' holds '{file.name}', which is not part of a package or was modified; "
        "move it away, or name a new or empty folder"
    )


def _removable(folder: Path, inputs: Collection[StrPath | None]) -> list[Path]:
    earlier = _earlier_package(folder)
    for file in sorted(folder.iterdir()):
        if file in earlier or _PACKAGE_NAME.fullmatch(file.name):
            if is_among(file, inputs):
                raise InputError(f"the package would replace the input '{file}'; name a new folder")
            if file not in earlier:
                raise _refusal(folder, file)
    return earlier


def require_replaceable(
    folder: Path, inputs: Sequence[StrPath | None], report: StrPath | None = None
) -> None:
    """Refuse, before any work, a `folder` that cannot take a package, or a `report` beside it."""
    target = Path(os.path.realpath(folder))
    if report:
        place = Path(os.path.realpath(report))
        is_inside = place.parent == target
        if place == target or (is_inside and _PACKAGE_NAME.fullmatch(place.name)):
            raise InputError(f"the package needs the name '{report}'; give --json another")
        if folder.is_dir() or not is_inside:
            require_writable([report], inputs)
    if not folder.is_dir():
        if os.path.lexists(target):
            raise InputError(f"'{folder}' is a file; name a folder for the package")
        require_writable([target if folder.is_symlink() else folder], [])
        return
    if not os.access(folder, os.R_OK | os.W_OK | os.X_OK):
        raise InputError(f"the folder '{folder}' is read-only; write somewhere else")
    if not _removable(folder, inputs):  # Refuse a folder that holds unrelated files.
        for file in sorted(folder.iterdir()):
            if not _LITTER.fullmatch(file.name) and not is_among(file, [*inputs, report]):
                raise _refusal(folder, file)


@contextmanager
def staged_folder(folder: Path, inputs: Sequence[StrPath | None]) -> Iterator[Path]:
    """Give an empty folder, whose files replace the package in `folder` on success.

    The folder itself stays, since it may be a mount point or someone's working directory. The old
    manifest is removed last, and the new one arrives first. So after a crash the incomplete package
    does not open, and the next run still recognises its files.
    """
    target = folder.resolve()
    with scratch_folder(target if target.is_dir() else target.parent, folder) as scratch:
        new, old = scratch / "new", scratch / "old"
        new.mkdir()
        old.mkdir()
        yield new
        drafts = sorted(new.iterdir(), key=lambda file: file.name != MANIFEST)
        flush_to_disk(drafts)
        with ExitStack() as undo:
            if not target.is_dir():
                target.mkdir()
                undo.callback(target.rmdir)
            moves = [(file, old / file.name) for file in _removable(target, inputs)]
            for source, destination in (*moves, *((file, target / file.name) for file in drafts)):
                if os.path.lexists(destination):
                    raise _refusal(folder, destination)
                source.rename(destination)
                undo.callback(destination.rename, source)
            undo.pop_all()
