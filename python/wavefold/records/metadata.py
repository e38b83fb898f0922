"""What wavefold records in a model's metadata, as JSON under these keys."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import asdict, fields
from typing import Any, cast

from wavefold import _runtime
from wavefold.records.summary import MovedAxes, QuantizedLayer, StatePair, StateSlot, Window
from wavefold.support.errors import InputError

WINDOWS = "wavefold.windows"
MOVED_AXES = "wavefold.moved_axes"
STATE = "wavefold.state"
STREAM = _runtime.STREAM_METADATA
QUANTIZED_LAYERS = "wavefold.quantized_layers"

_STATE_VERSION = 1
_LAYERS_VERSION = 1


def encode(records: Sequence[Window] | Sequence[MovedAxes]) -> str:
    return json.dumps([asdict(record) for record in records])


def _damaged(key: str) -> InputError:
    return InputError(f"the model's metadata '{key}' is damaged; optimize the original again")


def _newer(key: str) -> InputError:
    return InputError(f"the model's metadata '{key}' is of a newer format; upgrade wavefold")


def windows_in(metadata: Mapping[str, str]) -> list[Window]:
    try:
        return [Window(**entry) for entry in json.loads(metadata.get(WINDOWS, "[]"))]
    except (ValueError, TypeError):
        raise _damaged(WINDOWS) from None


def moved_axes_in(metadata: Mapping[str, str]) -> list[MovedAxes]:
    try:
        return [MovedAxes(**entry) for entry in json.loads(metadata.get(MOVED_AXES, "[]"))]
    except (ValueError, TypeError):
        raise _damaged(MOVED_AXES) from None


def encode_state(pairs: Sequence[StatePair]) -> str:
    return json.dumps({"format_version": _STATE_VERSION, "pairs": [asdict(p) for p in pairs]})


def state_in(metadata: Mapping[str, str]) -> list[StatePair]:
    if STATE not in metadata:
        return []
    try:
        stored = json.loads(metadata[STATE])
        if stored["format_version"] == _STATE_VERSION:
            return [
                StatePair(pair["input"], pair["output"], [StateSlot(**s) for s in pair["slots"]])
                for pair in stored["pairs"]
            ]
    except (ValueError, TypeError, KeyError):
        raise _damaged(STATE) from None
    raise _newer(STATE)


def encode_layers(layers: Sequence[QuantizedLayer]) -> str:
    return json.dumps({"format_version": _LAYERS_VERSION, "layers": list(map(asdict, layers))})


def quantized_layers_in(metadata: Mapping[str, str]) -> list[QuantizedLayer]:
    if QUANTIZED_LAYERS not in metadata:
        return []
    try:
        stored = json.loads(metadata[QUANTIZED_LAYERS])
        if stored["format_version"] == _LAYERS_VERSION:
            return [
                QuantizedLayer(*(cast(Any, f.type)(entry[f.name]) for f in fields(QuantizedLayer)))
                for entry in stored["layers"]
            ]
    except (ValueError, TypeError, KeyError, OverflowError):
        raise _damaged(QUANTIZED_LAYERS) from None
    raise _newer(QUANTIZED_LAYERS)
