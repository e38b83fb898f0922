"""Estimate the Piper medium decoder's time per useful second of audio, against its window's length.

Usage: python benchmarks/window_length.py [--effort fast] [FRAMES ...]
"""

import argparse
import tempfile
from pathlib import Path

from huggingface_hub import hf_hub_download

import wavefold
from wavefold import _core
from wavefold.onnx_io import load_model, to_graph
from wavefold.onnx_io.staging import stage_graph
from wavefold.qnn.estimator import Estimator

VOICE = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
LATENTS, AUDIO, SAMPLE_RATE = "/Mul_7_output_0", "/dec/Tanh_output_0", 22050


def estimated_microseconds(model: Path) -> float:
    with Estimator(stage_graph) as estimator:
        target = _core.find_chip("SA8255").target
        estimate = estimator.submit(to_graph(load_model(model)), target, 600)()
    if estimate.microseconds is None:
        raise SystemExit(estimate.failure)
    return estimate.microseconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("frames", nargs="*", type=int, default=[32, 64, 128, 256, 640])
    parser.add_argument("--effort", default="normal")
    arguments = parser.parse_args()

    print("| window (frames) | useful audio (s) | a window (ms) | a useful second (ms) |")
    print("|---:|---:|---:|---:|")
    for frames in arguments.frames:
        with tempfile.TemporaryDirectory() as folder:
            summary = wavefold.optimize(
                hf_hub_download(*VOICE),
                Path(folder, "decoder.onnx"),
                soc="SA8255",
                effort=arguments.effort,
                inputs=[LATENTS],
                outputs=[AUDIO],
                shapes={LATENTS: [1, 192, frames]},
            )
            milliseconds = estimated_microseconds(Path(folder, "decoder.onnx")) / 1000
        (window,) = summary.windows
        useful_frames = frames - window.left_context - window.right_context
        seconds = useful_frames * window.output_hop / SAMPLE_RATE
        print(f"| {frames} | {seconds:.2f} | {milliseconds:.2f} | {milliseconds / seconds:.1f} |")


if __name__ == "__main__":
    main()
