"""Times models on an Android phone: compiles them here, and runs them with the SDK's programs."""

from collections.abc import Sequence
from pathlib import Path

from wavefold import _core
from wavefold.devices import net_run
from wavefold.devices.adb import Adb
from wavefold.devices.android_sdk import BACKEND, EXTENSION, PROGRAMS, android_files
from wavefold.devices.protocol import (
    ALL_ON_CPU,
    IN_TURNS,
    WARM_UP_RUNS,
    Arrays,
    Measured,
    in_turns,
)
from wavefold.options import Progress
from wavefold.qnn.compiler import CONTEXT_FILE, Stager, compile_with
from wavefold.qnn.worker import Worker
from wavefold.support.errors import InputError, RunError
from wavefold.support.files import scratch_folder
from wavefold.support.text import counted, listed_layers

_COMPILE_SECONDS = 1800
# The runs are grouped into few turns, since each turn starts a process and loads the context.
_MOST_TURNS = 5
_RESULTS = "results"


def _property(adb: Adb, name: str) -> str:
    try:
        return adb.shell("getprop", name).strip()
    except RunError as error:
        raise InputError(f"'{adb.serial}' does not answer as Android does ({error})") from None


def _chip_of(adb: Adb) -> _core.Chip:
    model = _property(adb, "ro.soc.model")
    if not model:
        raise InputError(
            f"the phone '{adb.serial}' does not name its chip; use Android 12 or later"
        )
    try:
        return _core.find_chip(model)
    except InputError:
        raise InputError(
            f"the phone '{adb.serial}' has a '{model}', which is no Qualcomm chip that wavefold "
            "knows; use another phone, or choose 'aihub' instead"
        ) from None


class _Contestant:
    """One model to time. It has a local folder, and one inside the SDK's folder on the phone."""

    def __init__(self, adb: Adb, here: Path, sdk: str, target: _core.Target) -> None:
        self._adb, self._here, self._sdk, self._target = adb, here, sdk, target
        self._there = f"{sdk}/{here.name}"
        self._outputs: list[net_run.Tensor] = []
        self.measured = Measured()

    def compile(self, worker: Worker, stage: Stager) -> None:
        self._here.mkdir()
        done = compile_with(
            worker, stage, self._target, self._here, _COMPILE_SECONDS, schematic=False
        )
        failure = done.estimate.failure
        if not failure and not (self._here / CONTEXT_FILE).exists():
            failure = ALL_ON_CPU
        elif not failure and done.off_chip:
            failure = (
                f"{counted(len(done.off_chip), 'op')} would fall to the CPU "
                f"({listed_layers(op.layer for op in done.off_chip)}), "
                "and qnn-net-run has only the NPU"
            )
        self.measured = Measured(ops_off_chip=len(done.off_chip), failure=failure)

    def _run(self, program: str, *words: str) -> None:
        paths = (f"LD_LIBRARY_PATH={self._sdk}", f"ADSP_LIBRARY_PATH={self._sdk}")
        try:
            self._adb.shell("env", *paths, f"{self._sdk}/{program}", *words, folder=self._there)
        except RunError as error:
            raise RunError(f"{program} failed on the phone: {error}") from None

    def _fetch(self, path: str) -> Path:
        self._adb.pull(f"{self._there}/{path}", self._here)
        return self._here / Path(path).name

    def _install(self, feeds: Arrays) -> None:
        self._adb.push([self._here / CONTEXT_FILE], self._there)
        self._run(
            "qnn-context-binary-utility",
            *("--context_binary", CONTEXT_FILE, "--json_file", "context.json"),
        )
        inputs, self._outputs = net_run.read_signature(self._fetch("context.json"))
        config = net_run.write_config(
            f"{self._sdk}/{EXTENSION}", self._target.soc_model, self._here
        )
        self._adb.push([*net_run.write_inputs(inputs, feeds, self._here), *config], self._there)

    def _time(self, runs: int, results: str) -> list[float]:
        self._run(
            "qnn-net-run",
            *("--backend", f"{self._sdk}/{BACKEND}", "--retrieve_context", CONTEXT_FILE),
            *("--input_list", net_run.INPUT_LIST, "--output_dir", results),
            *("--use_native_input_files", "--use_native_output_files"),
            *("--num_inferences", str(WARM_UP_RUNS + runs), "--keep_num_outputs", "1"),
            *("--config_file", net_run.CONFIG, "--profiling_level", "basic"),
        )
        log = f"{results}/qnn-profiling-data_0.log"
        self._run("qnn-profile-viewer", "--input_log", log, "--output", f"{results}.csv")
        times = net_run.read_times(self._fetch(f"{results}.csv"))
        if len(times) != WARM_UP_RUNS + runs:
            raise RunError(f"its profile has {len(times)} runs, not {WARM_UP_RUNS + runs}")
        return times[WARM_UP_RUNS:]

    def take_turn(self, turn: int, runs: int, feeds: Arrays) -> None:
        results = f"{_RESULTS}_{turn}"
        try:
            if turn == 0:
                self._install(feeds)
            self.measured.microseconds.extend(self._time(runs, results))
            if turn == 0:
                folder = self._fetch(f"{results}/Result_0")
                self.measured.outputs.update(net_run.read_outputs(self._outputs, folder))
        except RunError as error:
            self.measured = Measured(failure=str(error))


class Phone:
    note = IN_TURNS

    def __init__(self, serial: str | None) -> None:
        self._adb = Adb(serial)
        self._chip = _chip_of(self._adb)
        self._sdk_files = android_files(self._chip.architecture)
        self.soc = self._chip.name
        self.name = f"the {_property(self._adb, 'ro.product.model') or 'phone'}'s NPU ({self.soc})"

    def time(
        self, stages: Sequence[Stager], feeds: Sequence[Arrays], runs: int, progress: Progress
    ) -> list[Measured]:
        with scratch_folder() as here, self._adb.scratch_folder() as there:
            contestants = [
                _Contestant(self._adb, here / str(i), there, self._chip.target)
                for i in range(len(stages))
            ]
            with Worker() as worker:
                for index, stage in enumerate(stages):
                    progress(f"Compiling model {index + 1} of {len(stages)} for {self.soc}")
                    contestants[index].compile(worker, stage)
            if not all(each.measured.failure for each in contestants):
                progress("Copying to the phone")
                self._install_sdk(there)
            turns = min(runs, _MOST_TURNS)
            for turn in range(turns):
                for each, own in in_turns(list(zip(contestants, feeds, strict=True)), turn):
                    if not each.measured.failure:
                        progress(f"Timing on the phone: turn {turn + 1} of {turns}")
                        each.take_turn(turn, len(range(turn, runs, turns)), own)
        return [each.measured for each in contestants]

    def _install_sdk(self, there: str) -> None:
        self._adb.push(self._sdk_files, there)
        try:  # a push from Windows, or from an unzipped SDK, leaves the programs not executable
            self._adb.shell("chmod", "+x", *PROGRAMS, folder=there)
        except RunError as error:
            raise InputError(
                f"the phone does not let the SDK's programs be made executable ({error}); "
                "use another phone"
            ) from None
