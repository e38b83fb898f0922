"""Estimates on disk, a small file each. Any fault in the cache is a miss, never an error."""

import hashlib
import json
import os
import uuid
from contextlib import suppress
from functools import cache
from importlib import metadata

from wavefold import _core
from wavefold.qnn import cache_root
from wavefold.qnn.child import HTP_OPTIONS

MAX_ENTRIES = 10_000
_FORMAT = 3  # raise it when the meaning of a field changes
_FIELDS = (
    *("failure", "microseconds", "ops_without_cost"),
    *("ops_off_chip", "dram_bytes", "compile_seconds"),
)


@cache
def _compiler_version() -> str:
    import onnxruntime

    return f"{onnxruntime.__version__} {metadata.version('onnxruntime-qnn')}"


def key_of(graph: _core.Graph, target: _core.Target) -> str:
    setting = f"{_FORMAT} {_compiler_version()} {HTP_OPTIONS} {target.soc_model} {target.vtcm_mb}\n"
    return hashlib.sha256(setting.encode() + graph.structure()).hexdigest()


def _checksum(key: str, body: str) -> str:
    return hashlib.sha256(f"{key}{body}".encode()).hexdigest()


class Cache:
    def __init__(self) -> None:
        self._folder = cache_root() / "estimates"

    def get(
        self, key: str, time_limit: float, graph: _core.Graph | None = None
    ) -> _core.Estimate | None:
        path = self._folder / key
        try:
            checksum, _, body = path.read_text(encoding="ascii").partition("\n")
        except (OSError, ValueError):
            return None
        if checksum != _checksum(key, body):
            return None
        entry = json.loads(body)
        if entry["ran_out_at"] is not None and time_limit > entry["ran_out_at"]:
            return None
        with suppress(OSError):
            os.utime(path)  # `trim` evicts the least recently used entries first
        estimate = _core.Estimate()
        for name in _FIELDS:
            setattr(estimate, name, entry[name])
        if graph and (places := entry["places_off_chip"]):
            nodes = graph.nodes()
            estimate.nodes_off_chip = [nodes[place].name for place in places]
        estimate.gave_up = entry["ran_out_at"] is not None
        return estimate

    def put(
        self,
        key: str,
        estimate: _core.Estimate,
        ran_out_at: float | None = None,
        graph: _core.Graph | None = None,
    ) -> None:
        """Store an estimate. A timeout at `ran_out_at` seconds is not reused for a longer limit."""
        entry = {name: getattr(estimate, name) for name in _FIELDS}
        # Graphs that share a key may name their nodes differently, so store positions.
        names = set(estimate.nodes_off_chip)
        places = [
            i
            for i, node in enumerate(graph.nodes() if graph and names else ())
            if node.name in names
        ]
        body = json.dumps({**entry, "places_off_chip": places, "ran_out_at": ran_out_at})
        draft = self._folder / f"{uuid.uuid4().hex}.part"
        with suppress(OSError):
            self._folder.mkdir(parents=True, exist_ok=True)
            try:
                draft.write_text(f"{_checksum(key, body)}\n{body}", encoding="ascii")
                draft.replace(self._folder / key)
            finally:
                draft.unlink(missing_ok=True)

    def trim(self) -> None:
        with suppress(OSError):
            files = list(self._folder.iterdir())
            if len(files) > MAX_ENTRIES:
                files.sort(key=lambda file: file.stat().st_mtime)
                for file in files[:-MAX_ENTRIES]:
                    file.unlink(missing_ok=True)
