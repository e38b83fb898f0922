"""The files that qnn-net-run reads and writes."""

import json
import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wavefold.devices.protocol import Arrays
from wavefold.qnn.child import FASTEST_MODE
from wavefold.qnn.profile_csv import read_events
from wavefold.support.errors import RunError

INPUT_LIST = "inputs.txt"
CONFIG = "extension.json"

_KINDS = {"FLOAT": "f", "INT": "i", "SFIXED": "i", "UINT": "u", "UFIXED": "u", "BOOL": "b"}


@dataclass(frozen=True)
class Tensor:
    name: str
    shape: list[int]
    dtype: np.dtype[Any]


def _tensor(info: dict[str, Any]) -> Tensor:
    kind, *_, bits = info["dataType"].removeprefix("QNN_DATATYPE_").split("_")
    return Tensor(info["name"], info["dimensions"], np.dtype(f"<{_KINDS[kind]}{int(bits) // 8}"))


def read_signature(path: Path) -> tuple[list[Tensor], list[Tensor]]:
    """A context's inputs and outputs in its own order, from qnn-context-binary-utility's JSON."""
    try:
        graph = json.loads(path.read_bytes())["info"]["graphs"][0]["info"]
        inputs, outputs = (
            [_tensor(each["info"]) for each in graph[side]]
            for side in ("graphInputs", "graphOutputs")
        )
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise RunError(f"the SDK describes its context in an unknown form: {error!r}") from None
    return inputs, outputs


def write_inputs(inputs: list[Tensor], feeds: Arrays, folder: Path) -> list[Path]:
    """Write the inputs by position, since the input list has no way to quote a tensor's name."""
    files = [folder / f"input_{index}.raw" for index in range(len(inputs))]
    for tensor, file in zip(inputs, files, strict=True):
        if tensor.name not in feeds:
            raise RunError(f"its context takes '{tensor.name}', which is no input of the model")
        feeds[tensor.name].astype(tensor.dtype).tofile(file)
    (folder / INPUT_LIST).write_bytes(" ".join(file.name for file in files).encode() + b"\n")
    return [*files, folder / INPUT_LIST]


def write_config(extension: str, soc_model: int, folder: Path) -> list[Path]:
    """Write the config files that select burst mode, as ExecuTorch's scripts do.

    qnn-net-run's `--perf_profile` no longer sets that mode.
    """
    settings = "htp.json"
    core = {"perf_profile": FASTEST_MODE, "rpc_control_latency": 100}
    contents = {
        CONFIG: {
            "backend_extensions": {"shared_library_path": extension, "config_file_path": settings}
        },
        settings: {"devices": [{"soc_id": soc_model, "cores": [core]}]},
    }
    for name, content in contents.items():
        (folder / name).write_text(json.dumps(content), encoding="utf-8")
    return [folder / name for name in contents]


def _letters(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9]", "", name)


def _file_of(tensor: Tensor, files: dict[str, Path]) -> Path | None:
    """Find an output's file, which has the tensor's name, perhaps with other punctuation.

    Qualcomm's sample app adds "_native" to the name unless the type is float32. The source of
    qnn-net-run is not published, so a float32 output is also looked for with that ending.
    """
    endings = ("", "_native") if tensor.dtype == np.float32 else ("_native",)
    for stem in (tensor.name + ending for ending in endings):
        alike = [stem] if stem in files else [n for n in files if _letters(n) == _letters(stem)]
        if alike:
            return files[alike[0]] if len(alike) == 1 else None
    return None


def read_outputs(outputs: list[Tensor], folder: Path) -> dict[str, NDArray[Any]]:
    files = {
        f.relative_to(folder).as_posix().removesuffix(".raw"): f for f in folder.rglob("*.raw")
    }
    found = [_file_of(tensor, files) for tensor in outputs]
    arrays = {}
    for tensor, file in zip(outputs, found, strict=True):
        if file is None or found.count(file) > 1:
            raise RunError(f"qnn-net-run wrote no file of its own for the output '{tensor.name}'")
        values = np.fromfile(file, tensor.dtype)
        if values.size != math.prod(tensor.shape):
            raise RunError(f"qnn-net-run wrote {values.size:,} values for '{tensor.name}'")
        arrays[tensor.name] = values.reshape(tensor.shape)
    return arrays


def read_times(path: Path) -> list[float]:
    """Each run's microseconds as the caller sees them, from qnn-profile-viewer's CSV."""
    return [
        float(event.value)
        for event in read_events(path)
        if (event.message, event.source) == ("EXECUTE", "NETRUN") and event.name.startswith("Graph")
    ]
