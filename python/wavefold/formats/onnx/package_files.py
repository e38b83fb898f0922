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
from wavefold.formats.onnx.stored_weights import in_half, sharing_transposed
from wavefold.formats.onnx.write import write_sharing_weights
from wavefold.records.pieces import Json
from wavefold.records.verdicts import OutputCheck
from wavefold.support.files import fingerprint

MANIFEST = "manifest.json"
_FORMAT_VERSION = 2
_WEIGHTS = "weights.bin"


@dataclass
class Part:
    device: str
    model: Model
    is_fallback: bool = False
    contexts: dict[str, str] = field(default_factory=dict)  # by chip
    estimate_us: float | None = None
    snr_db: float | None = None
    checks: Sequence[OutputCheck] = ()

    @property
    def was_emulated(self) -> bool:
        return any(check.method == "emulator" and not check.did_not_run for check in self.checks)

    def entry(self, soc: str) -> Json:
        return {
            "device": self.device,
            "inputs": [value.name for value in self.model.inputs],
            "outputs": [value.name for value in self.model.proto.graph.output],
            "context": self.contexts.get(soc),
            "other_contexts": {own: file for own, file in self.contexts.items() if own != soc},
            "estimate_us": self.estimate_us,
        }


@dataclass
class Contents:
    original: Model
    socs: Sequence[str]  # the parts are planned for the first chip
    sample_rate: int | None
    shapes: OpenShapes = field(default_factory=dict)
    parts: dict[str, Part] = field(default_factory=dict)  # by their files
    steps: list[Json] = field(default_factory=list)
    qairt_version: str | None = None
    is_slim: bool = False
    rounding: Json | None = None  # how the package departs from float32, if it does

    def _input(self, value: ValueInfoProto) -> Json:
        shape = self.shapes.get(value.name)
        return {"name": value.name, "type": value.type.tensor_type.elem_type, "shape": shape}

    def write_parts(self, folder: Path) -> None:
        models = {
            folder / file: loadable(part.model)
            for file, part in self.parts.items()
            if not (self.is_slim and part.device == "npu")
        }
        write_sharing_weights(models, folder / _WEIGHTS)

    def share_weights(self) -> None:
        """Let each CPU fallback reuse an NPU part's weight where one is the other transposed."""
        on_npu = [part.model for part in self.parts.values() if part.device == "npu"]
        for part in (part for part in self.parts.values() if part.is_fallback):
            part.model = sharing_transposed(part.model, on_npu)

    def rewrite_slim(self, folder: Path) -> None:
        """Keep the models of only the parts that always run on the CPU."""
        self._remove_models_and_manifest(folder)
        self.is_slim = True
        self.parts = {file: part for file, part in self.parts.items() if not part.is_fallback}
        self.steps = [s | {"fallback": None} if "fallback" in s else s for s in self.steps]
        self.write_parts(folder)
        self.write_manifest(folder)

    def rewrite_with_fp16_weights(self, folder: Path) -> None:
        """Store the weights of the NPU parts and their fallbacks in fp16, but not other parts'."""
        self._remove_models_and_manifest(folder)
        for part in self.parts.values():
            if part.is_fallback or part.device == "npu":
                part.model = in_half(part.model)
        self.write_parts(folder)
        self.write_manifest(folder)

    def _remove_models_and_manifest(self, folder: Path) -> None:
        for file in (*self.parts, _WEIGHTS):
            (folder / file).unlink(missing_ok=True)
        (folder / MANIFEST).unlink()

    def write_manifest(self, folder: Path) -> None:
        soc, *others = self.socs
        manifest = {
            "format_version": _FORMAT_VERSION,
            "soc": soc,
            "other_socs": others,
            "slim": self.is_slim,
            "rounding": self.rounding,
            "qairt_version": self.qairt_version,
            "sample_rate": self.sample_rate,
            "input_sample_rate": stated_rate(self.original),
            "values": {name: value.tolist() for name, value in self.original.values.items()},
            "inputs": [self._input(value) for value in self.original.inputs],
            "outputs": [value.name for value in self.original.proto.graph.output],
            "parts": [{"file": file, **part.entry(soc)} for file, part in self.parts.items()],
            "files": {file.name: fingerprint(file) for file in sorted(folder.iterdir())},
            "steps": self.steps,
        }
        (folder / MANIFEST).write_text(json.dumps(manifest, indent=1) + "\n", encoding="utf-8")
