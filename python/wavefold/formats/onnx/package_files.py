"""A package's parts in memory, and as a folder with a manifest."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from onnx import ValueInfoProto

from wavefold.formats.onnx.cpu import loadable
from wavefold.formats.onnx.model import Model
from wavefold.formats.onnx.nodes import OpenShapes
from wavefold.formats.onnx.rate import stated_rate
from wavefold.formats.onnx.write import write_sharing_weights
from wavefold.records.pieces import FORMAT_VERSION, Json
from wavefold.records.verdicts import OutputCheck
from wavefold.support.files import fingerprint

MANIFEST = "manifest.json"
_WEIGHTS = "weights.bin"


@dataclass
class Part:
    device: str
    model: Model
    context: str | None = None
    estimate_us: float | None = None
    snr_db: float | None = None
    checks: Sequence[OutputCheck] = ()

    def entry(self) -> Json:
        return {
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
    shapes: OpenShapes = field(default_factory=dict)
    parts: dict[str, Part] = field(default_factory=dict)  # by their files
    steps: list[Json] = field(default_factory=list)
    qairt_version: str | None = None

    def _input(self, value: ValueInfoProto) -> Json:
        shape = self.shapes.get(value.name)
        return {"name": value.name, "type": value.type.tensor_type.elem_type, "shape": shape}

    def write_parts(self, folder: Path) -> None:
        models = {folder / file: loadable(part.model) for file, part in self.parts.items()}
        write_sharing_weights(models, folder / _WEIGHTS)

    def write_manifest(self, folder: Path) -> None:
        manifest = {
            "format_version": FORMAT_VERSION,
            "soc": self.soc,
            "qairt_version": self.qairt_version,
            "sample_rate": self.sample_rate,
            "input_sample_rate": stated_rate(self.original),
            "values": {name: value.tolist() for name, value in self.original.values.items()},
            "inputs": [self._input(value) for value in self.original.inputs],
            "outputs": [value.name for value in self.original.proto.graph.output],
            "parts": [{"file": file, **part.entry()} for file, part in self.parts.items()],
            "files": {file.name: fingerprint(file) for file in sorted(folder.iterdir())},
            "steps": self.steps,
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
