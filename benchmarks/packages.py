"""Package whole models, compare each with its original, and write the table of docs/package.md.

A package that is already in --folder is measured as it is.
"""

import json
import math
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

import wavefold
from arguments import chosen_cases
from cases import KOKORO, PIPER_MEDIUM
from speech import PIPER_JOHN, SAMPLES, TESTS, for_wav2vec2, sentences, transcript
from tables import ROOT, fill, number, recorded, table
from wavefold.check.compare import snr_db
from wavefold.qnn.child import open_session

Feeds = dict[str, Any]
Figures = dict[str, Any]


def _piper(count: int) -> Feeds:
    """Random phonemes with a blank after each, and no noise."""
    ids = np.random.default_rng(count).integers(14, 60, (1, count))
    ids[0, 1::2] = 0
    return {"input": ids, "input_lengths": np.array([count]), "scales": np.array([0, 1, 0], "f4")}


def _kokoro(count: int) -> Feeds:
    """Random phonemes, and a random style."""
    random = np.random.default_rng(count)
    style = random.normal(0, 0.1, (1, 256)).astype("f4")
    ids = np.array([[0, *random.integers(43, 130, count), 0]])
    return {"input_ids": ids, "style": style, "speed": np.ones(1, "f4")}


def _spoken(text: str, package: Path | None = None) -> Any:
    """The text spoken by the original Piper model or by its package, as wav2vec2's input."""
    session = (
        wavefold.Package(package).as_session()
        if package
        else open_session(Path(hf_hub_download(*PIPER_MEDIUM)))
    )
    return for_wav2vec2(session.run(None, sentences(PIPER_MEDIUM, [text])[0])[0])


def _speech(samples: int) -> Feeds:
    return {"x": np.resize(_spoken(SAMPLES[samples % len(SAMPLES)]), (1, samples))}


def _wav2vec2(folder: Path) -> Path:
    from library_cases import export_with_open_length  # imported late, since it loads PyTorch

    path = folder / "wav2vec2_open.onnx"
    if not path.exists():
        export_with_open_length("wav2vec2_2s", 1, path)
    return path


def _published(source: tuple[str, str], _: Path) -> Path:
    return Path(hf_hub_download(*source))


@dataclass(frozen=True)
class Case:
    title: str
    file: Callable[[Path], Path]
    feeds: Callable[[int], Feeds]
    samples: Callable[[], list[Feeds]]
    tried: tuple[int, ...]  # the input lengths to compare at; only the last is timed
    sample_rate: int
    options: dict[str, Any] = field(default_factory=dict)


_PIPER = Case(
    "Piper medium, 192 ids",
    partial(_published, PIPER_MEDIUM),
    _piper,
    partial(sentences, PIPER_MEDIUM, SAMPLES),
    (3, 4, 17, 60, 193, 384, 192),
    22_050,
)
CASES = {
    "piper_medium": _PIPER,
    "piper_slim": replace(_PIPER, options={"slim": True, "emulator": False}),
    "piper_john": replace(
        _PIPER,
        title="Another Piper voice, at `--effort fast`",
        file=partial(_published, PIPER_JOHN),
        samples=partial(sentences, PIPER_JOHN, SAMPLES),
        options={"effort": "fast"},
    ),
    "wav2vec2": Case(
        "wav2vec2-base-960h, `--max-length` of 10 s, at `--effort fast`",
        _wav2vec2,
        _speech,
        lambda: [_speech(64_000)],
        (401, 9_000, 70_001, 160_000),
        16_000,
        {"max_length": 160_000, "sample_rate": 16_000, "effort": "fast"},
    ),
    "kokoro": Case(
        "Kokoro, `--max-length` of 10 s, at `--effort fast`",
        partial(_published, KOKORO),
        _kokoro,
        lambda: [_kokoro(40)],
        (1, 22, 177),
        24_000,
        {"max_length": {"waveform": 240_000}, "sample_rate": 24_000, "effort": "fast"},
    ),
}


class TimedSession:
    """Runs a model on one thread, and keeps that thread's time for the last call."""

    def __init__(self, path: Path, *, fuses: bool = False) -> None:
        self._session, self.milliseconds = open_session(path, threads=1, fuses=fuses), 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def run(self, names: list[str] | None, feeds: Feeds) -> Any:
        start = time.thread_time()
        outputs = self._session.run(names, feeds)
        self.milliseconds = (time.thread_time() - start) * 1e3
        return outputs


def _against_original(case: Case, file: Path, target: Path) -> Figures:
    sessions: dict[str, TimedSession] = {}
    package = wavefold.Package(
        target,
        open_session=lambda path, part: sessions.setdefault(part["file"], TimedSession(path)),
    )
    original, snrs = open_session(file), []
    for count in case.tried:
        feeds = case.feeds(count)
        [wanted], [found] = original.run(None, feeds), package.run(feeds).values()
        assert found.shape == wanted.shape and not package.report.used_fallback
        snrs.append(snr_db(wanted, found))
    del original
    as_in_an_app = TimedSession(file, fuses=True)
    for count in (case.tried[1], case.tried[-1]):  # The first run is a warm-up.
        as_in_an_app.run(None, case.feeds(count))

    def milliseconds(device: str, calls: dict[str, int]) -> float:
        """NaN if the compiler gave no estimate."""
        return sum(
            calls[part["file"]]
            * (
                (part["estimate_us"] or math.nan) / 1e3
                if device == "npu"
                else sessions[part["file"]].milliseconds
            )
            for part in package.manifest["parts"]
            if part["device"] == device and calls[part["file"]]
        )

    report = package.report
    seconds = max(x.shape[-1] for x in (wanted, *feeds.values())) / case.sample_rate
    figures = {
        "seconds": seconds,
        "snr_db": min(snrs),
        "ms_a_second": milliseconds("npu", report.calls) / seconds,
        "first_ms": milliseconds("npu", report.calls_to_first_output),
        "first_cpu_ms": milliseconds("cpu", report.calls_to_first_output),
        "original_ms": as_in_an_app.milliseconds,
        "cpu_percent": 100 * milliseconds("cpu", report.calls) / as_in_an_app.milliseconds,
    }
    return {key: None if math.isnan(value) else value for key, value in figures.items()}


def measure(name: str, folder: Path) -> Figures:
    case, target = CASES[name], folder / name
    file, report = case.file(folder), folder / f"{name}.json"
    if not target.exists():
        summary = wavefold.package(
            file,
            target,
            samples=case.samples(),
            json=report,
            progress=lambda step: print(time.strftime("%X"), step, file=sys.stderr),
            **case.options,
        )
        print(summary, flush=True)
    made = json.loads(report.read_text())
    figures = {"megabytes": made["size_bytes"] / 1e6, "movement": made["movement"]}
    return figures if made["is_slim"] else figures | _against_original(case, file, target)


def transcripts(folder: Path) -> Figures:
    """Transcribes a sentence that the packaged Piper speaks. Needs both models' packages."""
    feeds = {"x": _spoken(TESTS[0], folder / "piper_medium")}
    [wanted] = open_session(_wav2vec2(folder)).run(None, feeds)
    package = wavefold.Package(folder / "wav2vec2", on="emulator")
    found = package.run(feeds)
    assert not package.report.used_fallback
    return {
        "original": transcript({"y": wanted}),
        "emulator": transcript(found),
        "snr_db": snr_db(wanted, found["y"]),
    }


def main() -> None:
    names, folder = chosen_cases(__doc__, "CASE", [*CASES, "transcripts"])
    for name in names:
        own = transcripts(folder) if name == "transcripts" else measure(name, folder)
        figures = recorded("packages", {name: own})
        print(name, own, flush=True)
    columns = {
        "audio, s": ("seconds", 1),
        "NPU ms a second": ("ms_a_second", 2),
        "first output: NPU ms": ("first_ms", 1),
        "plus CPU ms": ("first_cpu_ms", 0),
        "CPU share, %": ("cpu_percent", 1),
        "least SNR, dB": ("snr_db", 0),
        "MB": ("megabytes", 0),
    }
    rows = (
        [case.title, *(number(figures[name][key], digits) for key, digits in columns.values())]
        for name, case in CASES.items()
        if "cpu_percent" in figures.get(name, ())
    )
    fill(ROOT / "docs" / "package.md", {"voices": table(["model", *columns], rows)})
    piper = figures["piper_medium"]
    header = ["whole voice", "NPU ms, estimated", "plus CPU ms, measured", "original's CPU ms"]
    row = [
        f"Piper medium, first sound of a {piper['seconds']:.0f} s sentence",
        number(piper["first_ms"], 1),
        *(number(piper[key]) for key in ("first_cpu_ms", "original_ms")),
    ]
    fill(ROOT / "README.md", {"voice": table(header, [row])})


if __name__ == "__main__":
    main()
