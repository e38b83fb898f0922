"""Speak with a Piper voice whose decoder wavefold has optimized, and write a WAV file.

    python examples/speak.py "The quick brown fox jumps over the lazy dog." -o fox.wav

The decoder has a fixed length, as the HTP demands, so it runs in windows. Here it runs on the CPU.
Needs the espeak-ng program, and the huggingface-hub package to fetch the voice.
"""

import argparse
import json
import re
import shutil
import subprocess
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime as ort
from huggingface_hub import hf_hub_download
from numpy.typing import NDArray

import wavefold

VOICE = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")
LATENTS, AUDIO = "/Mul_7_output_0", "/dec/Tanh_output_0"
CHANNELS = 192

Samples = NDArray[np.float32]


def fetch_voice() -> tuple[Path, dict[str, Any]]:
    """The voice's model and its settings."""
    repository, name = VOICE
    settings = Path(hf_hub_download(repository, f"{name}.json")).read_text(encoding="utf-8")
    return Path(hf_hub_download(repository, name)), json.loads(settings)


def phoneme_ids(text: str, settings: dict[str, Any]) -> list[int]:
    """Piper's input: a start mark, IPA letters with a blank after each, and an end mark."""
    command = ["espeak-ng", "-q", "--ipa", "--stdin", "-v", settings["espeak"]["voice"]]
    clauses = []
    for words, mark in re.findall(r"(.+?)([,.;:!?](?=\s|$)|$)", " ".join(text.split())):
        sounds = subprocess.check_output(command, input=words, encoding="utf-8")
        clauses.append(" ".join(sounds.split()) + mark)  # espeak-ng drops the punctuation
    table = settings["phoneme_id_map"]
    letters = [letter for letter in f"^{' '.join(clauses)}" if letter in table]
    return [*(i for letter in letters for i in (*table[letter], *table["_"])), *table["$"]]


def encode(rest: Path, ids: list[int], settings: dict[str, Any]) -> Samples:
    """Run everything ahead of the decoder, whose length depends on the text."""
    scales = [settings["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
    feeds = {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array(scales, np.float32),
    }
    latents: Samples = ort.InferenceSession(rest).run([LATENTS], feeds)[0]
    return latents


def decode(decoder: Path, latents: Samples) -> Samples:
    # Only a sound shorter than the decoder's context, a quarter of a second, is then inexact.
    return wavefold.WindowedModel(decoder).run({LATENTS: latents}, exact=False)[AUDIO].ravel()


def write_wav(path: Path, audio: Samples, rate: int) -> None:
    with wave.open(str(path), "wb") as file:
        file.setnchannels(1)
        file.setsampwidth(2)
        file.setframerate(rate)
        file.writeframes(np.round(audio * 32767).astype("<i2").tobytes())


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Speak with an optimized Piper voice.")
    parser.add_argument("text")
    parser.add_argument("-o", "--output", type=Path, default=Path("speech.wav"))
    parser.add_argument("--frames", type=int, default=128, help="the window, in 256 samples")
    parser.add_argument("--effort", choices=("fast", "normal", "thorough"), default="fast")
    arguments = parser.parse_args(argv)
    if not shutil.which("espeak-ng"):
        sys.exit("espeak-ng turns the text into phonemes; install it first")

    voice, settings = fetch_voice()
    decoder, rest = (arguments.output.with_suffix(f".{part}.onnx") for part in ("decoder", "rest"))
    summary = wavefold.optimize(
        voice,
        decoder,
        effort=arguments.effort,
        inputs=[LATENTS],
        outputs=[AUDIO],
        shapes={LATENTS: [1, CHANNELS, arguments.frames]},
        rest=rest,
    )
    print(summary)

    audio = decode(decoder, encode(rest, phoneme_ids(arguments.text, settings), settings))
    rate = settings["audio"]["sample_rate"]
    write_wav(arguments.output, audio, rate)
    print(f"Wrote {audio.size / rate:.1f} s of speech to {arguments.output}")


if __name__ == "__main__":
    main()
