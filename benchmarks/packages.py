"""Package published voices, hold each against its original, and write the table of docs/package.md.

A package that is already in --folder is measured as it is.
"""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download

import wavefold
from arguments import chosen_cases
from cases import KOKORO, PIPER_HIGH, PIPER_MEDIUM
from tables import ROOT, fill, number, recorded, table
from wavefold.check.compare import snr_db
from wavefold.running.sessions import open_on_cpu

Feeds = dict[str, Any]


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


def _spectrogram(frames: int) -> Feeds:
    return {"x": np.random.default_rng(frames).standard_normal((1, frames, 80), np.float32)}


def _speecht5(folder: Path) -> Path:
    from library_cases import export_with_open_length  # it loads PyTorch

    path = folder / "speecht5_hifigan_open.onnx"
    if not path.exists():
        export_with_open_length("speecht5_hifigan", 1, path)
    return path


@dataclass(frozen=True)
class Voice:
    file: Callable[[Path], Path]
    feeds: Callable[[int], Feeds]
    sample_rate: int
    samples: tuple[int, ...]
    tried: tuple[int, ...]


def _published(source: tuple[str, str], _: Path) -> Path:
    return Path(hf_hub_download(*source))


_PHONEMES = (3, 4, 17, 60, 200, 300, 350, 400, 600)
VOICES = {
    "piper_medium": Voice(partial(_published, PIPER_MEDIUM), _piper, 22_050, (100,), _PHONEMES),
    "piper_high": Voice(partial(_published, PIPER_HIGH), _piper, 22_050, (100,), _PHONEMES),
    "kokoro": Voice(partial(_published, KOKORO), _kokoro, 24_000, (14, 40), (1, 9, 22, 37, 48, 56)),
    "speecht5_hifigan": Voice(_speecht5, _spectrogram, 16_000, (), (1, 5, 77, 625)),
}


class TimedSession:
    """Runs a model on the CPU, and keeps the time of its last call."""

    def __init__(self, path: Path) -> None:
        self._session, self.milliseconds = open_on_cpu(path), 0.0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._session, name)

    def run(self, names: list[str] | None, feeds: Feeds) -> Any:
        start = time.perf_counter()
        outputs = self._session.run(names, feeds)
        self.milliseconds = (time.perf_counter() - start) * 1e3
        return outputs


def measure(name: str, folder: Path) -> dict[str, Any]:
    voice, target, minutes = VOICES[name], folder / name, None
    file = voice.file(folder)
    if not target.exists():
        start = time.monotonic()
        print(wavefold.package(file, target, samples=[voice.feeds(n) for n in voice.samples]))
        minutes = (time.monotonic() - start) / 60
    cpu_parts: dict[str, TimedSession] = {}

    def open_session(path: Path, part: dict[str, Any]) -> Any:
        if part["device"] != "cpu":
            return open_on_cpu(path)
        return cpu_parts.setdefault(part["file"], TimedSession(path))

    package, original = wavefold.Package(target, open_session=open_session), open_on_cpu(file)
    times = {part["file"]: (part["estimate_us"] or 0) / 1e3 for part in package.manifest["parts"]}
    runs = []
    for count in voice.tried:
        [wanted], [found] = (
            original.run(None, voice.feeds(count)),
            package.run(voice.feeds(count)).values(),
        )
        report, seconds = package.report, wanted.size / voice.sample_rate
        assert found.shape == wanted.shape and not report.used_fallback
        runs.append(
            {
                "seconds": seconds,
                "snr_db": snr_db(wanted, found),
                "ms_a_second": sum(times[f] * n for f, n in report.calls.items()) / seconds,
                "first_ms": sum(times[f] * n for f, n in report.calls_to_first_output.items()),
                "first_cpu_ms": sum(
                    part.milliseconds * report.calls_to_first_output[f]
                    for f, part in cpu_parts.items()
                ),
            }
        )
        print(name, count, runs[-1], flush=True)
    return min(runs, key=lambda run: abs(math.log(run["seconds"] / 10))) | {
        "kind": next(s["kind"] for s in package.manifest["steps"] if s["kind"] != "call"),
        "snr_db": min(run["snr_db"] for run in runs),
        "megabytes": sum(each.stat().st_size for each in target.iterdir()) / 1e6,
        "minutes": minutes,
    }


def main() -> None:
    names, folder = chosen_cases(__doc__, "VOICE", VOICES)
    for name in names:
        figures = recorded("packages", {name: measure(name, folder)})
    columns = {
        "sentence, s": ("seconds", 1),
        "NPU ms a second": ("ms_a_second", 2),
        "first sound: NPU ms": ("first_ms", 2),
        "plus CPU ms": ("first_cpu_ms", 0),
        "least SNR, dB": ("snr_db", 0),
        "MB": ("megabytes", 0),
        "minutes to make": ("minutes", 1),
    }
    rows = (
        [
            name,
            f["kind"],
            *(number(f[key], digits) if f.get(key) else "" for key, digits in columns.values()),
        ]
        for name, f in ((name, figures[name]) for name in VOICES if name in figures)
    )
    fill(ROOT / "docs" / "package.md", {"voices": table(["voice", "runs in", *columns], rows)})
    piper = figures["piper_medium"]
    header = ["whole voice", "NPU ms, estimated", "CPU ms, measured"]
    row = [
        f"Piper medium, first sound of a {piper['seconds']:.0f} s sentence",
        number(piper["first_ms"], 1),
        number(piper["first_cpu_ms"]),
    ]
    fill(ROOT / "README.md", {"voice": table(header, [row])})


if __name__ == "__main__":
    main()
