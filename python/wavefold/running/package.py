"""Runs a folder that `wavefold package` wrote."""

import json
from collections.abc import Callable, Generator, Mapping
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

from wavefold import _runtime
from wavefold.qnn.child import FASTEST_MODE
from wavefold.records.reading import record_of
from wavefold.running.arrays import Arrays, Feeds, converted, in_order
from wavefold.running.engine import CacheFolder, Engine, Loaded, Report
from wavefold.running.sessions import call_of
from wavefold.support.files import StrPath

if TYPE_CHECKING:
    from wavefold.running.as_session import PackageSession

__all__ = ["Package", "Report"]

PartEntry = dict[str, Any]
OpenSession = Callable[[Path, PartEntry], Any]


def read_manifest(folder: StrPath) -> dict[str, Any]:
    """Read a package's manifest. Raises InputError if the runtime rejects it."""
    _runtime.check_manifest(Path(folder))
    return dict(json.loads(Path(folder, "manifest.json").read_bytes()))


class Package:
    """A model in parts, which gives what the original does at any length.

    Args:
        folder: What `wavefold package` wrote.
        on: Where the NPU parts run: "cpu", "emulator" or "npu".
        open_session: Opens each part in place of wavefold. It gets the file's path and the part's
            entry in the manifest, and gives something like an `onnxruntime.InferenceSession`.
        allow_cpu: If the NPU does not start, or accepts no op of a part, use the CPU instead and
            say so in the report. Without `allow_cpu`, either case raises InputError.
        performance_mode: The NPU's power mode, such as "balanced" or "power_saver". The default,
            "burst", is the fastest.
        threads: The number of threads for each part on the CPU. 0 means one for each core.
        qnn_options: The QNN provider's own options, which overrule wavefold's.
        cache_folder: Where to cache the parts that are compiled at load time. The default is
            wavefold's cache, and False turns caching off.
        soc: This machine's chip, where the system does not name it, or the chip to emulate.
    """

    def __init__(
        self,
        folder: StrPath,
        *,
        on: str = "cpu",
        open_session: OpenSession | None = None,
        allow_cpu: bool = False,
        performance_mode: str = FASTEST_MODE,
        threads: int = 0,
        qnn_options: Mapping[str, object] | None = None,
        cache_folder: CacheFolder = None,
        soc: str | None = None,
    ) -> None:
        # These closures must not hold `self`: Python cannot collect a cycle through C++.
        manifest = cache(partial(read_manifest, folder))

        def load_own(model: _runtime.Model, file: str) -> Loaded:
            assert open_session
            part = next(part for part in manifest()["parts"] if part["file"] == file)
            return call_of(open_session(model.path, part), file), _runtime.SessionInfo("unknown")

        engine = Engine(on, allow_cpu, performance_mode, threads, qnn_options, cache_folder, soc)
        factory = engine.factory(
            lambda: str(manifest().get("soc")), load_own if open_session else None
        )
        self._package = _runtime.Package(Path(folder), factory)
        self._folder = Path(folder).absolute()
        self.manifest = manifest()

    @property
    def sample_rate(self) -> int | None:
        return self._package.sample_rate

    @property
    def report(self) -> Report:
        """The report of the most recent run, which may still be in progress."""
        return record_of(Report, self._package.report)

    def run(self, feeds: Feeds) -> Arrays:
        """Give what the original model returns, by name."""
        outputs = self._package.run(converted(feeds, self._package.inputs))
        return in_order(outputs, self._package.outputs)

    def stream(self, feeds: Feeds) -> Generator[Arrays, None, None]:
        """Give the outputs of `run` piece by piece, computing each only when it is asked for.

        An output that is finished before the last step comes whole, with the first piece.
        """
        return self._pieces(self._package.start(converted(feeds, self._package.inputs)))

    def as_session(self) -> "PackageSession":
        """Give a stand-in for an `onnxruntime.InferenceSession` of the original model."""
        from wavefold.running.as_session import PackageSession

        return PackageSession(self.run, self._folder, self.manifest)

    def _pieces(self, run: _runtime.Run) -> Generator[Arrays, None, None]:
        while (piece := run.next()) is not None:
            yield in_order(piece, self._package.outputs)
