"""The sample rate that a model states, which a WAV sample must match."""

import json
from contextlib import suppress
from pathlib import Path

from wavefold.formats.onnx.model import Array, Model
from wavefold.formats.samples import HIGHEST_RATE, Signature, read_sample
from wavefold.options import Sample


def stated_rate(model: Model) -> int | None:
    """The sample rate in the model's metadata or in MODEL.onnx.json, or None if neither has one."""
    stated = [model.metadata.get("sample_rate")]
    with suppress(OSError, LookupError, ValueError, TypeError):
        settings = json.loads(Path(f"{model.files[0]}.json").read_bytes())
        stated.append(settings["audio"]["sample_rate"])
    for text in stated:
        with suppress(ValueError):
            if 1 <= (rate := float(str(text))) <= HIGHEST_RATE:
                return round(rate)
    return None


def sample_for(model: Model, sample: Sample | None, inputs: Signature) -> dict[str, Array]:
    return read_sample(sample, inputs, model.values, stated_rate(model))
