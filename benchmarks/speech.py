"""Real sentences for the benchmarks: as a Piper voice's inputs, as sound, and as a transcript."""

import json
import sys
from collections.abc import Sequence
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
from huggingface_hub import hf_hub_download
from scipy.signal import resample_poly

from tables import ROOT
from wavefold.formats.source import Outputs

sys.path.append(str(ROOT / "examples"))
from speak import feeds_for, phoneme_ids

PIPER_JOHN = ("rhasspy/piper-voices", "en/en_US/john/medium/en_US-john-medium.onnx")
SAMPLES = (
    "The harbour was quiet that morning, and a thin fog lay over the fishing boats.",
    "Would you please check whether the orange parcel has arrived at the main office?",
    "Six judges weighed the evidence, but only two of them changed their minds about the case.",
    "She poured the tea, opened the window, and watched the children playing outside.",
)
# Sentences for measuring only. No quantizer calibrates on them.
TESTS = (
    "A sudden storm knocked down three old trees near the village school.",
    "How much does a return ticket cost if we leave on Thursday evening?",
)
# Piper speaks each of these in under 2 s.
SHORT_TESTS = (
    "Please close the door.",
    "What time is it now?",
    "The soup is too hot.",
    "Call me in the morning.",
)

Voice = tuple[str, str]


def sentences(voice: Voice, texts: Sequence[str]) -> list[Outputs]:
    """The voice's inputs, with its usual noise."""
    settings = json.loads(Path(hf_hub_download(voice[0], f"{voice[1]}.json")).read_bytes())
    scales = [settings["inference"][key] for key in ("noise_scale", "length_scale", "noise_w")]
    return [feeds_for(phoneme_ids(text, settings), scales) for text in texts]


def for_wav2vec2(sound: Any) -> Any:
    """Piper's sound at 16 kHz, and normalized."""
    x = resample_poly(sound.ravel(), 320, 441)
    return ((x - x.mean()) / x.std()).astype(np.float32)[None]


def transcript(outputs: Outputs) -> str:
    letters = "    " + " ETAONIHSRDLUMWCFGYPBVK'XJQZ"
    return "".join(letters[i] for i, _ in groupby(outputs["y"][0].argmax(-1)) if i).strip()
