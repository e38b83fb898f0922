"""A package's parts in memory, and as a folder with a manifest."""

import json
from dataclasses import dataclass, field
from pathlib import Path

from wavefold.onnx_io.cpu import loadable
from wavefold.onnx_io.model import Model
from wavefold.onnx_io.nodes import open_shape
from wavefold.onnx_io.write import write_sharing_weights
from wavefold.records.pieces import FORMAT_VERSION, Json
from wavefold.support.files import fingerprint

MANIFEST = "manifest.json"
_WEIGHTS = "weights.bin"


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
            "files": {file.name: fingerprint(file) for file in sorted(folder.iterdir())},
            "steps": self.steps,
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
