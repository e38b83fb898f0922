"""Runs a folder that `wavefold package` wrote."""

import json
from collections.abc import Callable, Generator
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

from wavefold import _runtime
from wavefold.qnn.contexts import qairt_version
from wavefold.records.reading import record_of
from wavefold.running.arrays import Arrays, Feeds, Tensors, converted, in_order
from wavefold.running.npus import NPUS
from wavefold.running.sessions import Call, explaining, named, open_on_cpu
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath

PartEntry = dict[str, Any]
OpenSession = Callable[[Path, PartEntry], Any]


@dataclass(frozen=True)
class Report:
    """What one run did. The two maps have every part's file."""

    calls: dict[str, int]
    calls_to_first_output: dict[str, int]
    used_fallback: bool  # whether the CPU did the work of a step's NPU parts
    fallback_reason: str
    notices: list[str]


def _call_of(session: Any, file: str) -> Call:
    names = [output.name for output in session.get_outputs()]

    def call(feeds: Tensors) -> Arrays:
        with explaining(f"'{file}' failed on these inputs", session):
            return named(names, session.run(None, feeds))

    return call


class Package:
    """A model in parts, which gives what the original does at any length.

    Args:
        folder: What `wavefold package` wrote.
        on: Where the NPU parts run: "cpu", "emulator" or "npu".
        open_session: Opens each part in place of wavefold. It gets the file's path and the part's
            entry in the manifest, and gives something like an `onnxruntime.InferenceSession`.
        allow_cpu: If the NPU does not start, or takes none of a part, run that on the CPU and say
            so in the report. Otherwise that raises InputError.
    """

    def __init__(
        self,
        folder: StrPath,
        *,
        on: str = "cpu",
        open_session: OpenSession | None = None,
        allow_cpu: bool = False,
    ) -> None:
        if on not in ("cpu", *NPUS):
            raise InputError(f"cannot run on '{on}'; choose from cpu, emulator, npu")
        try:
            npu, why_no_npu = NPUS[on]() if on in NPUS else None, ""
        except InputError as error:
            if not allow_cpu:
                raise
            npu, why_no_npu = None, str(error)

        # Read only once the runtime has found it sound. These closures must not hold `self`:
        # Python cannot collect a cycle that passes through C++.
        @cache
        def manifest() -> dict[str, Any]:
            return dict(json.loads(Path(folder, "manifest.json").read_bytes()))

        def open_part(place: StrPath, file: str) -> tuple[Call, str]:
            path = Path(place)
            part = next(part for part in manifest()["parts"] if part["file"] == file)
            if open_session:
                return _call_of(open_session(path, part), file), ""
            why_on_cpu = "" if part["device"] == "cpu" else why_no_npu
            if npu and part["device"] != "cpu":
                try:
                    return _call_of(npu.open(path, str(manifest().get("soc"))), file), ""
                except InputError as error:
                    # After a context, the runtime asks for the plain file.
                    if not allow_cpu or path.name != Path(file).name:
                        raise
                    why_on_cpu = str(error)
            return _call_of(open_on_cpu(path), file), why_on_cpu

        self._package = _runtime.Package(Path(folder), open_part, qairt_version() if npu else None)
        self.manifest = manifest()

    @property
    def sample_rate(self) -> int | None:
        return self._package.sample_rate

    @property
    def report(self) -> Report:
        """Of the run that started last, so far."""
        return record_of(Report, self._package.report)

    def run(self, feeds: Feeds) -> Arrays:
        """Give what the original model returns, by name."""
        outputs = self._package.run(converted(feeds, self._package.inputs))
        return in_order(outputs, self._package.outputs)

    def stream(self, feeds: Feeds) -> Generator[Arrays, None, None]:
        """Give the same piece by piece, computing each only when it is asked for.

        An output that is finished before the last step comes whole, with the first piece.
        """
        return self._pieces(self._package.start(converted(feeds, self._package.inputs)))

    def _pieces(self, run: _runtime.Run) -> Generator[Arrays, None, None]:
        while (piece := run.next()) is not None:
            yield in_order(piece, self._package.outputs)
