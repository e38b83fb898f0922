"""The settings that tell the C++ runtime where and how to run a package or a stream."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

import onnxruntime as ort

from wavefold import _core, _runtime, qnn
from wavefold.options.fields import one_of
from wavefold.qnn.child import FASTEST_MODE, HTP_OPTIONS
from wavefold.qnn.contexts import qairt_version
from wavefold.running.npus import EmulatedNpu, RealNpu
from wavefold.running.sessions import Call, call_of, open_on_cpu, port_of, ports_of
from wavefold.support.errors import InputError
from wavefold.support.files import StrPath

CacheFolder = StrPath | Literal[False] | None
Loaded = tuple[Call, _runtime.SessionInfo]
Load = Callable[[_runtime.Model, str], Loaded]  # the str is the part's uncompiled .onnx file

_MODE = "htp_performance_mode"
# For an unknown mode the QNN provider only warns, and then runs at its slow default.
_MODES = (
    *(FASTEST_MODE, "sustained_high_performance", "high_performance", "balanced", "low_balanced"),
    *("high_power_saver", "power_saver", "low_power_saver", "extreme_power_saver", "default"),
)


@dataclass(frozen=True)
class Report:
    """What ran, keyed by each part's file. `ran_on` and `ops_off_chip` list only loaded parts."""

    calls: dict[str, int]
    calls_to_first_output: dict[str, int]
    used_fallback: bool  # whether the CPU did the work of NPU parts
    fallback_reason: str
    notices: list[str]
    microseconds: dict[str, float] = field(default_factory=dict, compare=False)  # of all calls
    ran_on: dict[str, str] = field(default_factory=dict)  # "unknown" for the caller's own session
    ops_off_chip: dict[str, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Engine:
    """`Package` documents the fields."""

    on: str = "cpu"
    allow_cpu: bool = False
    performance_mode: str = FASTEST_MODE
    threads: int = 0
    qnn_options: Mapping[str, object] | None = None
    cache_folder: CacheFolder = None
    soc: str | None = None

    def __post_init__(self) -> None:
        if self.on not in ("cpu", "emulator", "npu"):
            raise InputError(f"cannot run on '{self.on}'; choose from cpu, emulator, npu")
        if self.threads < 0:
            raise InputError(f"threads is {self.threads}; give 0 for one on each core")
        one_of("performance mode", self._provider()[_MODE], _MODES)

    def _provider(self) -> dict[str, str]:
        given = {_MODE: self.performance_mode, **(self.qnn_options or {})}
        options = {key: str(int(it) if isinstance(it, bool) else it) for key, it in given.items()}
        if "backend_path" in options and Path(options["backend_path"]).exists():
            options["backend_path"] = str(Path(options["backend_path"]).absolute())
        return options

    def _checked_provider(self) -> dict[str, str]:
        """The provider's options, with the backend's path checked unless it is a bare file name."""
        provider = self._provider()
        backend = Path(provider.get("backend_path", ""))
        if len(backend.parts) > 1 and not backend.exists():
            raise InputError(
                f"the NPU cannot start: its backend '{backend}' does not exist; check the path"
            )
        return provider

    def real_npu(self) -> RealNpu:
        return RealNpu(self._checked_provider(), self.threads)

    def _npu(self, usual_soc: Callable[[], str]) -> EmulatedNpu | RealNpu | None:
        if self.on == "emulator":
            return EmulatedNpu(self._checked_provider(), lambda: self.soc or usual_soc())
        return self.real_npu() if self.on == "npu" else None

    def _load(self, npu: EmulatedNpu | RealNpu | None, model: _runtime.Model, file: str) -> Loaded:
        if npu and model.for_npu:
            call, facts = npu.open(model.path, model.name, model.keep_at)
            place, off_chip, metadata = self.on, len(facts["off_chip"]), facts["metadata"]
            inputs = [port_of(*value) for value in facts["inputs"]]
        else:
            session = open_on_cpu(model.path, self.threads)
            call, place, off_chip = call_of(session, file), "cpu", 0
            metadata = session.get_modelmeta().custom_metadata_map
            inputs = ports_of(session.get_inputs())
        stream = metadata.get(_runtime.STREAM_METADATA, "")
        return call, _runtime.SessionInfo(place, off_chip, stream, inputs)

    def factory(
        self, usual_soc: Callable[[], str], load: Load | None = None
    ) -> _runtime.SessionFactory:
        """`usual_soc` gives the chip to emulate if none is named. `load` replaces ONNX Runtime."""
        try:
            npu, why_not = self._npu(usual_soc), ""
        except InputError as error:
            if not self.allow_cpu:
                raise
            npu, why_not = None, str(error)
        factory = _runtime.SessionFactory(
            load or (lambda model, file: self._load(npu, model, file))
        )
        if npu:
            factory.loads_contexts, factory.qairt_version = True, qairt_version()
        # The emulator also takes a chip by its product's name, which the runtime does not know.
        is_emulated = self.soc and self.on == "emulator"
        factory.soc = _core.find_chip(self.soc or "").name if is_emulated else self.soc or ""
        if load:
            return factory
        factory.allow_cpu, factory.why_no_npu = self.allow_cpu, why_not
        settings = {key: it for key, it in (HTP_OPTIONS | self._provider()).items() if key != _MODE}
        factory.compile_settings = f"{self.on} {ort.__version__} {sorted(settings.items())}"
        if self.cache_folder:
            factory.cache_folder = Path(self.cache_folder)
        elif self.cache_folder is None and self.on == "npu":
            factory.cache_folder = qnn.cache_root() / "contexts"
        return factory


def why_no_npu(*, qnn_options: Mapping[str, object] | None = None) -> str:
    """Why a package would not run on this machine's NPU, or an empty string if it would.

    This function starts the NPU with a model of one op, and needs no package. Without an NPU, load
    the original model, which is faster on the CPU than its package.
    """
    engine = Engine("npu", qnn_options=qnn_options)
    try:
        engine.real_npu().open(_runtime.probe_model(), "a model of one op", None)
    except InputError as error:
        return str(error)
    return ""
