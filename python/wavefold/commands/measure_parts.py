"""`wavefold measure` on a package or a stream: the time of each part, and the total."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Protocol

import numpy as np

from wavefold import _runtime
from wavefold.commands.measure import Timing, device_for, percentiles, require_runs
from wavefold.commands.run import feeds_for, files_of
from wavefold.devices.protocol import WARM_UP_RUNS, Device
from wavefold.formats.onnx import load_model
from wavefold.formats.onnx.inputs import feeds_to_try
from wavefold.formats.onnx.package_files import MANIFEST
from wavefold.formats.onnx.rate import stated_rate
from wavefold.formats.onnx.read import read_model
from wavefold.formats.onnx.staging import stage_model
from wavefold.formats.samples import file_of, read_arrays, read_sample
from wavefold.options import MeasureOptions, Progress
from wavefold.running.arrays import Arrays
from wavefold.running.engine import Report
from wavefold.running.package import Package
from wavefold.running.sessions import open_on_cpu
from wavefold.running.stream import Stream
from wavefold.support.errors import InputError
from wavefold.support.files import require_writable

_STEPS_OF_NOISE = 20
_EQUAL_DB = 200.0  # the SNR of equal outputs, since a part has no baseline to compare with


@dataclass(frozen=True)
class PartTiming(Timing):
    """The timing of one part of a package or a stream. The times are for one call."""

    ran_on: str  # "npu", "cpu", or "host" for this machine's CPU when the NPU is a remote device's
    calls: int
    calls_to_first_output: int


@dataclass(frozen=True)
class Breakdown:
    models: list[PartTiming]
    total_us: float
    first_output_us: float
    notes: list[str]


class _Recorded:
    """A session on the CPU that remembers its last inputs."""

    def __init__(self, path: Path, *, is_for_npu: bool) -> None:
        self.path, self.is_for_npu, self.session = path, is_for_npu, open_on_cpu(path)
        self.feeds: Arrays = {}

    def __getattr__(self, name: str) -> Any:
        return getattr(self.session, name)

    def run(self, names: list[str] | None, feeds: Arrays) -> Any:
        self.feeds = dict(feeds)
        return self.session.run(names, feeds)


class _Subject(Protocol):
    files: list[Path]
    recorded: dict[str, _Recorded]  # each part's session, if the subject was opened without `on`

    def run(self) -> Report:
        """Run once over the sample, and report on that run alone."""


class _PackageSubject:
    def __init__(self, folder: Path, given: MeasureOptions, on: str | None) -> None:
        if not given.is_whole:
            raise InputError("a package is timed whole; leave out the options that cut or pin it")
        if given.sample is None:
            raise InputError("a package's time depends on its inputs; give real ones with --sample")
        self.recorded: dict[str, _Recorded] = {}
        recorded = self.recorded  # a closure over `self` would make a cycle through C++, and leak

        def record(path: Path, part: dict[str, Any]) -> _Recorded:
            recorded[part["file"]] = _Recorded(path, is_for_npu=part["device"] == "npu")
            return recorded[part["file"]]

        self._package = Package(folder, on=on) if on else Package(folder, open_session=record)
        self.files = files_of(folder, self._package)
        self._feeds = feeds_for(self._package, given.sample)

    def run(self) -> Report:
        self._package.run(self._feeds)
        return self._package.report


class _StreamSubject:
    def __init__(self, path: Path, given: MeasureOptions, on: str | None) -> None:
        model = load_model(path)
        self.files = list(model.files)
        self.recorded = {} if on else {"stream": _Recorded(path, is_for_npu=True)}
        self._stream = Stream(path, on=on) if on else Stream(self.recorded["stream"])
        inputs, one_step = self._stream.inputs, next(feeds_to_try(model, {}), {})
        steps = _STEPS_OF_NOISE + self._stream.delay // self._stream.step
        self._feeds = {
            name: np.tile(one_step[name], [1 if size else steps for size in shape or ()])
            for name, (shape, _) in inputs.items()
            if name in one_step
        }
        if given.sample is not None:
            # The sample of a single step also has the state and the mask, which the stream makes.
            arrays = read_arrays(given.sample, inputs, stated_rate(model))
            own = {
                name: it for name, it in arrays.items() if name in inputs or name not in one_step
            }
            self._feeds |= read_sample(own, inputs)

    def run(self) -> Report:
        before = self._stream.report
        outputs = self._stream.push(self._feeds)
        self._stream.reset()
        after = self._stream.report
        if after.calls == before.calls:
            raise InputError(
                f"the sample is shorter than one step of {self._stream.step:,}; give a longer one"
            )
        if not any(array.size for array in outputs.values()):
            raise InputError(
                f"the sample ends before the first output, which trails by {self._stream.delay:,} "
                "samples; give a longer one"
            )
        return replace(
            after,
            calls={file: n - before.calls[file] for file, n in after.calls.items()},
            microseconds={f: us - before.microseconds[f] for f, us in after.microseconds.items()},
        )


def _timed(action: Callable[[], Any]) -> tuple[float, Any]:
    start = time.perf_counter()
    result = action()
    return 1e6 * (time.perf_counter() - start), result


def _part(
    file: str, name: str, times: list[float], report: Report, ran_on: str, ops_off_chip: int
) -> PartTiming:
    counts = report.calls[file], report.calls_to_first_output[file]
    return PartTiming(name, *percentiles(times), 1.0, _EQUAL_DB, ops_off_chip, ran_on, *counts)


def _notes(report: Report) -> list[str]:
    fallback = f"The CPU ran in place of NPU parts: {report.fallback_reason}."
    return [*([fallback] if report.used_fallback else []), *report.notices]


def _here(subject: _Subject, runs: int, names: Mapping[str, str]) -> Breakdown:
    """Time the parts on this machine through the runtime, as an app would run them."""
    timed = [_timed(subject.run) for _ in range(WARM_UP_RUNS + runs)][WARM_UP_RUNS:]
    by_part: dict[str, list[float]] = defaultdict(list)
    for _, each in timed:
        for file, calls in (+Counter(each.calls)).items():
            by_part[file].append(each.microseconds[file] / calls)
    # A model that draws noise gives another length in each run, so the median run stands for all.
    total, report = sorted(timed, key=lambda pair: pair[0])[runs // 2]
    parts = [
        _part(f, names.get(f, f), by_part[f], report, report.ran_on[f], report.ops_off_chip[f])
        for f in +Counter(report.calls)
    ]
    first = sum(part.median_us * part.calls_to_first_output for part in parts)
    note = "The time in all is that of the median run, with the runtime's own work."
    return Breakdown(parts, total, first, [note, *_notes(report)])


def _elsewhere(
    subject: _Subject, device: Device, runs: int, names: Mapping[str, str], progress: Progress
) -> Breakdown:
    """Time each NPU part alone, on inputs recorded here, since the device has no ONNX Runtime."""
    report = subject.run()
    called = {file: subject.recorded[file] for file in +Counter(report.calls)}
    sent = {file: part for file, part in called.items() if part.is_for_npu}
    if not sent:
        raise InputError(
            f"no NPU part runs on this sample ({report.fallback_reason}); give another"
        )
    stages = [partial(stage_model, load_model(part.path)) for part in sent.values()]
    measured = device.time(stages, [part.feeds for part in sent.values()], runs, progress)
    results, parts = dict(zip(sent, measured, strict=True)), []
    for file, part in called.items():
        name, result = names.get(file, file), results.get(file)
        if result is None:
            times = [_timed(partial(part.run, None, part.feeds))[0] for _ in range(runs)]
            parts.append(_part(file, name, times, report, "host", 0))
        elif result.failure:
            raise InputError(f"'{name}' does not run on {device.name}: {result.failure}")
        else:
            parts.append(_part(file, name, result.microseconds, report, "npu", result.ops_off_chip))
    there = [part for part in parts if part.ran_on == "npu"]
    note = "The times in all are sums over the NPU's calls."
    if len(there) < len(parts):
        note += " They leave out the CPU's parts, which were timed on this machine, the host."
    return Breakdown(
        parts,
        sum(part.median_us * part.calls for part in there),
        sum(part.median_us * part.calls_to_first_output for part in there),
        [note, device.note, *_notes(report)],
    )


def is_in_parts(given: MeasureOptions) -> bool:
    """Whether the one model that is named is a package, or a stream that is left whole."""
    path, *others = map(Path, given.models)
    if others or path.is_dir():
        return not others and (path / MANIFEST).is_file()
    return given.is_whole and _runtime.STREAM_METADATA in read_model(path).metadata


def measure_parts(given: MeasureOptions, progress: Progress) -> tuple[Device, Breakdown]:
    require_runs(given)
    path, device = Path(given.models[0]), device_for(given)
    on = given.on if given.on in ("cpu", "npu") else None
    progress(f"Loading {path.name}")
    subject: _Subject = (_PackageSubject if path.is_dir() else _StreamSubject)(path, given, on)
    require_writable([given.json], [file_of(given.sample), *subject.files])
    names = {} if path.is_dir() else dict.fromkeys(("stream", path.name), str(path))
    if on is None:
        return device, _elsewhere(subject, device, given.runs, names, progress)
    progress(f"Timing {given.runs} runs")
    return device, _here(subject, given.runs, names)
