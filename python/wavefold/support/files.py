"""Scratch folders that a later run clears, and outputs that appear whole or not at all."""

import os
import shutil
import tempfile
import uuid
import zlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

from wavefold.support.errors import InputError

StrPath = str | os.PathLike[str]

_PREFIX = ".wavefold-scratch-"
_SCRATCH_PATTERN = f"{_PREFIX}{'[0-9a-f]' * 32}*"
_BLOCK_BYTES = 1 << 24


def _lock_of(folder: Path) -> Path:
    return folder.with_suffix(".lock")


def _clear_abandoned(parent: Path) -> None:
    """Remove the scratch folders of dead processes, whose locks the system has released."""
    for folder in {path.with_suffix("") for path in parent.glob(_SCRATCH_PATTERN)}:
        with suppress(OSError):  # includes the lock's Timeout
            with FileLock(_lock_of(folder), blocking=False):
                shutil.rmtree(folder, ignore_errors=True)
            _lock_of(folder).unlink(missing_ok=True)


@contextmanager
def naming_failures(path: Path) -> Iterator[None]:
    """Put `path` in a write's error, which would otherwise name no file or a temporary one."""
    try:
        yield
    except OSError as error:
        if error.errno and (error.filename is None or _PREFIX in str(error.filename)):
            error.filename = os.fspath(path)
        raise


@contextmanager
def scratch_folder(parent: Path | None = None, draft_of: Path | None = None) -> Iterator[Path]:
    """Make a private folder in `parent`, by default the system's temporary folder."""
    parent = (parent or Path(tempfile.gettempdir())).resolve()
    _clear_abandoned(parent)
    folder = parent / f"{_PREFIX}{uuid.uuid4().hex}"
    try:
        with naming_failures(draft_of or parent), FileLock(_lock_of(folder)):
            try:
                folder.mkdir(mode=0o700)
                yield folder
            finally:
                shutil.rmtree(folder, ignore_errors=True)
    finally:
        with suppress(OSError):
            _lock_of(folder).unlink()


def flush_to_disk(files: Iterable[Path]) -> None:
    for file in files:
        with file.open("r+b") as handle:
            os.fsync(handle.fileno())


@contextmanager
def staged(path: StrPath) -> Iterator[Path]:
    """Yield a draft path. On success the draft moves to `path`, with any files beside it."""
    target = Path(path)
    with scratch_folder(target.parent, target) as folder:
        draft = folder / target.name
        yield draft
        siblings = [file for file in folder.iterdir() if file.name != draft.name]
        flush_to_disk([*siblings, draft])
        if target.is_file():  # a private file stays private
            for file in (*siblings, draft):
                with suppress(PermissionError):  # some file systems have no modes
                    shutil.copymode(target, file)
        if siblings:  # an older model must never be seen with the new weights
            target.unlink(missing_ok=True)
        for file in (*siblings, draft):
            file.replace(target.with_name(file.name))


def write_text(path: StrPath, text: str) -> None:
    """Write UTF-8 text, whole or not at all."""
    with staged(path) as draft:
        draft.write_text(text, encoding="utf-8")


def fingerprint(path: Path) -> dict[str, int]:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return {"bytes": path.stat().st_size, "crc32": checksum}


def unchanged_files(folder: Path, fingerprints: Mapping[str, object]) -> list[Path]:
    """The files directly in `folder` that still have the fingerprint recorded under their name."""
    files = (file for file in sorted(folder.iterdir()) if file.is_file() and not file.is_symlink())
    return [f for f in files if (known := fingerprints.get(f.name)) and known == fingerprint(f)]


def is_among(path: Path, files: Iterable[StrPath | None]) -> bool:
    """Whether `path` exists and is one of `files`, under any name."""
    return path.exists() and any(f and Path(f).exists() and path.samefile(f) for f in files)


def require_writable(outputs: Iterable[StrPath | None], inputs: Iterable[StrPath | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or would replace an input."""
    sources = list(inputs)
    seen: set[Path] = set()
    for path in (Path(output) for output in outputs if output is not None):
        if path.is_dir():
            raise InputError(f"'{path}' is a folder; name a file to write")
        if path.exists() and not path.is_file():
            raise InputError(f"'{path}' is not an ordinary file; name a file to write")
        if not path.parent.is_dir():
            raise InputError(f"the folder '{path.parent}' does not exist; create it first")
        if not os.access(path.parent, os.W_OK):
            raise InputError(f"the folder '{path.parent}' is read-only; write somewhere else")
        if is_among(path, sources):
            raise InputError(f"writing '{path}' would overwrite an input; choose another name")
        if path.resolve() in seen:
            raise InputError(f"two outputs are both named '{path}'; give each its own name")
        seen.add(path.resolve())


def is_pytorch_file(path: StrPath) -> bool:
    return Path(path).suffix.lower() in (".pt2", ".pte")
