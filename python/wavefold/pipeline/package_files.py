"""A package's parts in memory, and as a folder with a manifest."""

import json
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path

from wavefold.onnx_io.cpu import loadable
from wavefold.onnx_io.model import Model
from wavefold.onnx_io.nodes import open_shape
from wavefold.onnx_io.write import write_sharing_weights
from wavefold.records.pieces import FORMAT_VERSION, Json
from wavefold.support.errors import InputError
from wavefold.support.files import require_writable, scratch_folder

MANIFEST = "manifest.json"
_WEIGHTS = "weights.bin"
_BLOCK_BYTES = 1 << 24


@dataclass
class Part:
    file: str
    device: str
    model: Model
    context: str | None = None
    estimate_us: float | None = None
    snr_db: float | None = None

    def entry(self) -> Json:
        return {
            "file": self.file,
            "device": self.device,
            "inputs": [value.name for value in self.model.inputs],
            "outputs": [value.name for value in self.model.proto.graph.output],
            "context": self.context,
            "estimate_us": self.estimate_us,
        }


def _fingerprint(path: Path) -> Json:
    checksum = 0
    with path.open("rb") as file:
        while block := file.read(_BLOCK_BYTES):
            checksum = zlib.crc32(block, checksum)
    return {"bytes": path.stat().st_size, "crc32": checksum}


@dataclass
class Contents:
    original: Model
    soc: str
    sample_rate: int | None
    parts: list[Part] = field(default_factory=list)
    steps: list[Json] = field(default_factory=list)
    qairt_version: str | None = None

    def add(self, device: str, about: str, model: Model) -> Part:
        self.parts.append(Part(f"{len(self.parts)}_{device}{about}.onnx", device, model))
        return self.parts[-1]

    def write_parts(self, folder: Path) -> None:
        models = {folder / part.file: loadable(part.model) for part in self.parts}
        write_sharing_weights(models, folder / _WEIGHTS)

    def write_manifest(self, folder: Path) -> None:
        manifest = {
            "format_version": FORMAT_VERSION,
            "soc": self.soc,
            "qairt_version": self.qairt_version,
            "sample_rate": self.sample_rate,
            "inputs": [
                {"name": v.name, "type": v.type.tensor_type.elem_type, "shape": open_shape(v)}
                for v in self.original.inputs
            ],
            "outputs": [value.name for value in self.original.proto.graph.output],
            "parts": [part.entry() for part in self.parts],
            "files": {file.name: _fingerprint(file) for file in sorted(folder.iterdir())},
            "steps": self.steps,
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")


def require_replaceable(folder: Path) -> None:
    """Only an empty folder or an earlier package, with nothing else in it, is replaced."""
    if not folder.is_dir():
        if folder.exists():
            raise InputError(f"'{folder}' is a file; name a folder for the package")
        require_writable([folder], [])
        return
    own: set[str] = set()
    with suppress(OSError, ValueError, KeyError, TypeError):
        own = {MANIFEST, *json.loads((folder / MANIFEST).read_bytes())["files"]}
    if others := sorted({file.name for file in folder.iterdir()} - own):
        raise InputError(
            f"'{folder}' holds '{others[0]}', which is not of a package; name a new or empty folder"
        )


@contextmanager
def staged_folder(folder: Path) -> Iterator[Path]:
    """Give an empty folder, which takes the place of `folder` on success."""
    target = folder.resolve()
    with scratch_folder(target.parent, folder) as scratch:
        (scratch / "new").mkdir()
        yield scratch / "new"
        if target.exists():
            require_replaceable(target)
            target.rename(scratch / "old")
        (scratch / "new").rename(target)
