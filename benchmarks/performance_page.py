"""Writes the tables of docs/performance.md, and the README's headline table."""

import json
import zlib
from typing import Any

from tables import ROOT, fill, number, table

SOC, NEWER_SOC = "SA8255", "SA8797"
COMPARED = (
    "piper_medium_decoder",
    "piper_medium_decoder_w8a16",
    "piper_high_decoder",
    "piper_medium_flow",
    "kokoro_generator",
    "whisper_tiny_stem",
    "wav2vec2_feature_extractor",
)
WHOLE = (
    *("wav2vec2_2s", "whisper_tiny_encoder", "bigvgan", "dac_decoder", "speecht5_hifigan"),
    *("encodec_decoder", "ecapa_tdnn", "long_stage_1xw", "long_stage_hx1"),
)
TOOLS = ("onnxslim", "onnxsim", "qnn_preprocess_model")
HEADLINES = {
    "piper_medium_decoder": "Piper medium decoder",
    "piper_medium_decoder_w8a16": "The same with 8-bit weights and 16-bit activations",
    "kokoro_generator": "Kokoro's generator",
    "wav2vec2_2s": "wav2vec 2.0, whole",
    "whisper_tiny_encoder": "Whisper tiny's encoder, whole",
}
# The cost model steers every search, so a figure from before its last fit is left out.
PRICES = zlib.crc32((ROOT / "src" / "htp" / "cost_table.h").read_bytes())

# By case, then by the figure's name.
Figures = dict[str, dict[str, Any]]


def _current(figures: Figures) -> Figures:
    """The cases in the page's order, except those measured before the cost model's last fit."""
    names = [name for name in (*COMPARED, *WHOLE) if figures.get(name, {}).get("prices") == PRICES]
    for name in sorted({*COMPARED, *WHOLE} - set(names)):
        print(f"Left out {name}, which has no figures since the cost model's last fit.")
    return {name: figures[name] for name in names}


def _times(before: float | None, after: float) -> list[str]:
    return [number(before), number(after), f"{before / after:,.1f}x" if before else ""]


def _gains(figures: Figures) -> str:
    def row(name: str, case: dict[str, Any]) -> list[str]:
        before, *rest = _times(case.get("without_idle_ops") or case["original"], case["normal"])
        if case.get("without_idle_ops"):
            before += f" ({number(case['original'])})"
        snr = " → ".join(number(each, 1) for each in case["snr_db"])
        newer = f"{case['newer_gain']:.1f}x" if case["newer_gain"] else ""
        return [name, before, *rest, newer, case["check"], snr, number(case["cpu_seconds"])]

    header = [
        "case",
        "before",
        "after",
        "gain",
        f"gain on {NEWER_SOC}",
        "check",
        "SNR, dB",
        "CPU seconds",
    ]
    return table(header, (row(*each) for each in figures.items()))


def _details(figures: Figures) -> str:
    def row(name: str, case: dict[str, Any]) -> list[str]:
        sizes = (case[f"chip {side}"]["dram_bytes"] / 1e6 for side in ("before", "after"))
        other = min(case[tool] or case["original"] for tool in TOOLS)
        return [name, number(case["fast"]), number(other), " → ".join(map(number, sizes))]

    rows = (row(name, case) for name, case in figures.items() if name in COMPARED)
    return table(["case", "`--effort fast`", "best other tool", "DRAM, MB"], rows)


def _headlines(figures: Figures) -> str:
    rows = [
        [title, *_times(case["original"], case["normal"])]
        for name, title in HEADLINES.items()
        if (case := figures.get(name))
    ]
    orientation = json.loads((ROOT / "benchmarks" / "orientation.json").read_text())
    for network in ("short_chain", "long_stage"):
        before = orientation["experiments"][network]
        after = orientation["results"][f"{network}, optimized for SM8650"]
        for form, title in (("1xw", "1xW"), ("hx1", "Hx1")):
            rows.append([f"`{network}`, {title}", *_times(before[form][SOC], after[form][SOC])])
    return table(["model", "before", "after", "gain"], rows)


def write_page(figures: Figures) -> None:
    figures = _current(figures)
    fill(ROOT / "README.md", {"headlines": _headlines(figures)})
    fill(ROOT / "docs" / "performance.md", {"gains": _gains(figures), "details": _details(figures)})
