"""Estimate a step of stateful models and of streams, and write the table of docs/streaming.md."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

import wavefold
from arguments import chosen_cases
from cases import case_file
from tables import ROOT, fill, number, recorded, table
from wavefold.networks import Network

SOC = "SA8255"


def codec_decoder(frames: int, *, stateful: bool) -> onnx.ModelProto:
    """A decoder like SoundStream's, at 320 samples a frame. Every convolution is causal."""
    network = Network("1d", 128, frames)
    state: list[str] = []
    random = np.random.default_rng(0)

    def layer(op: str, x: str, shape: list[int], past: int, **attributes: Any) -> str:
        inputs, outputs = shape[:2] if op == "ConvTranspose" else shape[1::-1]
        if past and stateful:
            x = network.op("Concat", network.input(f"past_{len(state)}", inputs, past), x, axis=2)
            bounds = (network.constant(np.array([n])) for n in (-past, 2**31, 2))
            state.append(network.op("Slice", x, *bounds))
        elif past:
            x = network.op("Pad", x, network.constant(np.array([0, 0, past, 0, 0, 0])))
        weights = random.standard_normal(shape, np.float32) / np.float32(inputs * shape[2]) ** 0.5
        bias = random.standard_normal(outputs, np.float32) / 10
        return network.op(op, x, network.constant(weights), network.constant(bias), **attributes)

    elu, channels = partial(network.op, "Elu"), 512
    x = layer("Conv", "x", [channels, 128, 7], 6)
    for stride in (8, 5, 4, 2):
        shape, channels = [channels, channels // 2, 2 * stride], channels // 2
        x = layer("ConvTranspose", elu(x), shape, 1, strides=[stride], pads=[stride] * 2)
        for gap in (1, 3, 9):
            inner = layer("Conv", elu(x), [channels // 2, channels, 3], 2 * gap, dilations=[gap])
            x = network.op("Add", x, layer("Conv", elu(inner), [channels, channels // 2, 1], 0))
    model = network.model(layer("Conv", elu(x), [1, channels, 7], 6))
    for name, past in zip(state, model.graph.input[1:], strict=True):
        model.graph.output.add(name=name, type=past.type)
    return model


def _codec(frames: int, stateful: bool, folder: Path) -> Path:
    path = folder / (f"codec_{20 * frames}ms.onnx" if stateful else "codec_offline.onnx")
    if not path.exists():
        onnx.save(codec_decoder(frames, stateful=stateful), path)
    return path


_REPACK = partial(wavefold.optimize, repack_state=True)
CASES: dict[str, tuple[Callable[[Path], Path], Callable[..., wavefold.Summary]]] = {
    "codec_80ms": (partial(_codec, 4, True), wavefold.optimize),
    "codec_20ms --repack-state": (partial(_codec, 1, True), _REPACK),
    "codec_80ms --repack-state": (partial(_codec, 4, True), _REPACK),
    "codec_320ms --repack-state": (partial(_codec, 16, True), _REPACK),
    "codec_offline --step 4": (partial(_codec, 50, False), partial(wavefold.stream, step=4)),
    "piper_medium_decoder --step 16": (
        partial(case_file, "piper_medium_decoder"),
        partial(wavefold.stream, step=16),
    ),
}


def measure(name: str, folder: Path) -> dict[str, Any]:
    source, command = CASES[name]
    summary = command(source(folder), folder / f"{name.replace(' ', '')}.{SOC}.onnx", soc=SOC)
    assert summary.ranking and summary.check
    emulated = [c.result_snr_db or 0 for c in summary.check.checks if c.method == "emulator"]
    return {
        "as given": None if summary.stream else summary.ranking.before.microseconds,
        "window": summary.stream and summary.stream.window_microseconds,
        "wavefold": summary.ranking.after.microseconds,
        "snr_db": min(emulated),
        "check": summary.check.verdict,
    }


def main() -> None:
    names, folder = chosen_cases(__doc__, "CASE", CASES)
    for name in names:
        figures = recorded("streaming", {name: measure(name, folder)})
        print(name, figures[name], flush=True)
    times = ("as given", "window", "wavefold")
    rows = (
        [f"`{name}`", *(number(f[t]) if f[t] else "" for t in times), number(f["snr_db"], 1)]
        for name, f in ((name, figures[name]) for name in CASES if name in figures)
    )
    header = ["case", "as given", "an overlapping window", "wavefold", "emulator, dB"]
    fill(ROOT / "docs" / "streaming.md", {"steps": table(header, rows)})


if __name__ == "__main__":
    main()
