"""Speak with a Piper voice through a wavefold package, and write a WAV file.

    python examples/speak.py "The quick brown fox jumps over the lazy dog." -o fox.wav

The first run makes the package. The model's inputs are saved beside the WAV file, as an .npz.
Needs espeak-ng, and huggingface-hub to fetch the voice.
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
from huggingface_hub import hf_hub_download

import wavefold

VOICE = ("rhasspy/piper-voices", "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx")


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


def feeds_for(ids: list[int], scales: list[float]) -> dict[str, Any]:
    """`scales` are those of the noise, the length, and the noise in the durations."""
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array(scales, np.float32),
    }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Speak with a packaged Piper voice.")
    parser.add_argument("text")
    parser.add_argument("-o", "--output", type=Path, default=Path("speech.wav"))
    parser.add_argument("--package", type=Path, default=Path("voice"), help="its folder")
    parser.add_argument("--on", choices=("cpu", "emulator", "npu"), default="cpu")
    arguments = parser.parse_args(argv)
    if not shutil.which("espeak-ng"):
        sys.exit("espeak-ng turns the text into phonemes; install it first")

    voice, settings = fetch_voice()
    scales = [settings["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
    sample = arguments.output.with_suffix(".npz")
    feeds = feeds_for(phoneme_ids(arguments.text, settings), scales)
    np.savez(sample, **feeds)
    try:
        if not arguments.package.exists():
            print(wavefold.package(voice, arguments.package, samples=[sample], effort="fast"))
        audio = wavefold.Package(arguments.package, on=arguments.on).run(feeds)["output"]
    except wavefold.InputError as error:
        sys.exit(str(error))
    with wave.open(str(arguments.output), "wb") as sound:
        sound.setparams((1, 2, settings["audio"]["sample_rate"], 0, "NONE", ""))
        sound.writeframes(np.rint(audio.clip(-1, 1) * 32767).astype(np.int16).tobytes())
    print(f"Wrote {arguments.output} and {sample}")


if __name__ == "__main__":
    main()
