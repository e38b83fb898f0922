"""Speak with Piper's own client and a wavefold package, and write a WAV file.

    pip install piper-tts huggingface-hub
    python examples/speak.py "The quick brown fox jumps over the lazy dog." -o fox.wav

The first run makes the package. The model's inputs are saved beside the WAV file, as an .npz.
piper-tts is under the GPL, and wavefold itself does not use it.
"""

import argparse
import json
import sys
import wave
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperConfig, PiperVoice

import wavefold

USUAL_VOICE = "en_US-ljspeech-medium"


def fetch_voice(name: str = USUAL_VOICE) -> tuple[Path, dict[str, Any]]:
    """The model and the settings of an .onnx file, or of a voice in rhasspy/piper-voices."""
    model = Path(name)
    if model.suffix != ".onnx":
        locale, speaker, quality = name.split("-")
        file = f"{locale.partition('_')[0]}/{locale}/{speaker}/{quality}/{name}.onnx"
        hf_hub_download("rhasspy/piper-voices", f"{file}.json")
        model = Path(hf_hub_download("rhasspy/piper-voices", file))
    return model, json.loads(Path(f"{model}.json").read_bytes())


def phoneme_ids(text: str, settings: dict[str, Any]) -> list[int]:
    """Piper's input for the whole text, as one sentence."""
    voice = PiperVoice(session=None, config=PiperConfig.from_dict(settings))
    phonemes = [each for sentence in voice.phonemize(text) for each in (" ", *sentence)]
    return voice.phonemes_to_ids(phonemes[1:])


def feeds_for(ids: list[int], scales: list[float]) -> dict[str, Any]:
    """`scales` holds Piper's noise scale, length scale and duration noise scale."""
    return {
        "input": np.array([ids], np.int64),
        "input_lengths": np.array([len(ids)], np.int64),
        "scales": np.array(scales, np.float32),
    }


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description="Speak with a packaged Piper voice.")
    parser.add_argument("text")
    parser.add_argument("-o", "--output", type=Path, default=Path("speech.wav"))
    parser.add_argument("--voice", help=f"an .onnx file, or a name such as {USUAL_VOICE}")
    parser.add_argument("--package", type=Path, help="its folder (default: voice, or voice-NAME)")
    parser.add_argument("--on", choices=("cpu", "emulator", "npu"), default="cpu")
    arguments = parser.parse_args(argv)
    if not arguments.text.strip():
        parser.error("there is no text to speak")

    try:
        model, settings = fetch_voice(arguments.voice or USUAL_VOICE)
    except (OSError, ValueError) as error:
        sys.exit(f"cannot get the voice '{arguments.voice or USUAL_VOICE}': {error}")
    folder = arguments.package or Path(f"voice-{model.stem}" if arguments.voice else "voice")
    config = PiperConfig.from_dict(settings)
    scales = [config.noise_scale, config.length_scale, config.noise_w_scale]
    feeds = feeds_for(phoneme_ids(arguments.text, settings), scales)
    if config.num_speakers > 1:
        feeds["sid"] = np.zeros(1, np.int64)
    sample = arguments.output.with_suffix(".npz")
    np.savez(sample, **feeds)
    try:
        if not folder.exists():
            print(wavefold.package(model, folder, samples=[sample], effort="fast"))
        session = wavefold.Package(folder, on=arguments.on).as_session()
        with wave.open(str(arguments.output), "wb") as sound:
            PiperVoice(session=session, config=config).synthesize_wav(arguments.text, sound)
    except wavefold.InputError as error:
        sys.exit(str(error))
    print(f"Wrote {arguments.output} and {sample}")


if __name__ == "__main__":
    main()
