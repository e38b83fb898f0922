"""Writes the tables and the chart of docs/performance.md, and the README's headline table."""

import json
import statistics
import zlib
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from tables import ROOT, fill, number, table

ESTIMATORS = ("SA8255", "SA8797")
COMPARED = (
    "piper_medium_decoder",
    "piper_medium_decoder_w8a16",
    "piper_high_decoder",
    "piper_medium_flow",
    "kokoro_generator",
    "whisper_tiny_stem",
    "wav2vec2_feature_extractor",
    "long_stage_1xw",
)
WHOLE = (
    *("wav2vec2_2s", "whisper_tiny_encoder", "bigvgan", "dac_decoder", "speecht5_hifigan"),
    *("encodec_decoder", "ecapa_tdnn", "edge_average_pool", "pixel_shuffle"),
)
TOOLS = ("onnxslim", "onnxsim", "qnn_preprocess_model")
HEADLINES = {
    "piper_medium_decoder": "Piper medium decoder",
    "piper_medium_decoder_w8a16": "The same, quantized to w8a16",
    "kokoro_generator": "Kokoro's generator",
    "wav2vec2_2s": "wav2vec 2.0, whole",
    "whisper_tiny_encoder": "Whisper tiny's encoder, whole",
}
# The cost model steers every search, so a figure from before its last fit is left out.
PRICES = zlib.crc32((ROOT / "src" / "htp" / "cost_table.h").read_bytes())

# By case, then by estimator, then by the figure's name.
Figures = dict[str, dict[str, dict[str, Any]]]


def _current(figures: Figures) -> Figures:
    """The cases in the page's order, without the figures that today's search may not repeat."""
    current: Figures = {}
    for name in (*COMPARED, *WHOLE, *sorted(set(figures) - {*COMPARED, *WHOLE})):
        for soc, case in figures.get(name, {}).items():
            if case.get("prices") == PRICES:
                current.setdefault(name, {})[soc] = case
            else:
                print(f"Left out {name} on {soc}, which predates the cost model's last fit.")
    return current


def _compared(figures: Figures, soc: str) -> dict[str, dict[str, Any]]:
    return {name: figures[name][soc] for name in COMPARED if soc in figures.get(name, {})}


def _times(before: float | None, after: float) -> list[str]:
    return [number(before), number(after), f"{before / after:,.1f}x" if before else ""]


def _gains(figures: Figures) -> str:
    def cells(case: dict[str, Any] | None) -> list[str]:
        if case is None:
            return ["", "", ""]
        before, *rest = _times(case.get("without_idle_ops") or case["original"], case["normal"])
        if case.get("without_idle_ops"):
            before += f" ({number(case['original'])})"
        return [before, *rest]

    rows = (
        [name, *(cell for soc in ESTIMATORS for cell in cells(by_soc.get(soc)))]
        for name, by_soc in figures.items()
    )
    columns = (title for soc in ESTIMATORS for title in (f"{soc}: before", "after", "gain"))
    return table(["case", *columns], rows)


def _details(figures: Figures) -> str:
    def row(name: str, case: dict[str, Any]) -> list[str]:
        sizes = [case.get(f"chip {side}", {}).get("dram_bytes") for side in ("before", "after")]
        traffic = " → ".join(number(size / 1e6 if size else None) for size in sizes)
        snr = " → ".join(number(each, 1) for each in case["snr_db"])
        return [name, case["check"], snr, traffic if any(sizes) else "", number(case["seconds"][1])]

    soc = ESTIMATORS[0]
    rows = (row(name, by_soc[soc]) for name, by_soc in figures.items() if soc in by_soc)
    return table(["case", "check", "SNR, dB", "DRAM, MB", "run time, s"], rows)


def _headlines(figures: Figures) -> str:
    soc = ESTIMATORS[0]
    rows = [
        [title, *_times(case["original"], case["normal"])]
        for name, title in HEADLINES.items()
        if (case := figures.get(name, {}).get(soc))
    ]
    orientation = json.loads((ROOT / "benchmarks" / "orientation.json").read_text())
    for network in ("short_chain", "long_stage"):
        before = orientation["experiments"][network]
        after = orientation["results"][f"{network}, optimized for SM8650"]
        for form, title in (("1xw", "1xW"), ("hx1", "Hx1")):
            rows.append([f"`{network}`, {title}", *_times(before[form][soc], after[form][soc])])
    return table(["model", "before", "after", "gain"], rows)


def _cost_model(figures: Figures) -> str:
    def row(soc: str) -> list[str]:
        cases = _compared(figures, soc).values()
        errors = [
            max(case["modelled"] / case["fast"], case["fast"] / case["modelled"]) for case in cases
        ]
        losses = [case["fast"] / case["normal"] for case in cases]
        ratios = (
            f(values) for values in (errors, losses) for f in (statistics.geometric_mean, max)
        )
        return [soc, *(f"{ratio:.2f}x" for ratio in ratios)]

    header = ["estimator", "model against compiler", "worst", "fast against default", "worst"]
    return table(header, map(row, ESTIMATORS))


def _draw(figures: Figures, path: Path) -> None:
    figure = Figure(figsize=(12, 4), layout="constrained")
    for axes, soc in zip(figure.subplots(1, 2), ESTIMATORS, strict=True):
        cases = {name: case for name, case in _compared(figures, soc).items() if case["original"]}
        for offset, label, keys, colour in (
            (-0.2, "wavefold", ["normal"], "#1f6fb2"),
            (0.2, "best other tool", TOOLS, "#b0b0b0"),
        ):
            gains = [
                case["original"] / min(case.get(key) or case["original"] for key in keys)
                for case in cases.values()
            ]
            bars = axes.barh(
                [i + offset for i in range(len(cases))], gains, 0.38, label=label, color=colour
            )
            axes.bar_label(bars, fmt="%.1fx", padding=2, fontsize=8)
        axes.set_yticks(range(len(cases)), list(cases))
        axes.set(xlabel=f"Estimated gain over the original on {soc}", ylim=(len(cases) - 0.4, -0.6))
        axes.margins(x=0.12)
        axes.spines[["top", "right"]].set_visible(False)
    figure.legend(
        *axes.get_legend_handles_labels(), loc="outside upper center", ncols=2, frameon=False
    )
    figure.savefig(path, dpi=110)


def write_page(figures: Figures, docs: Path) -> None:
    figures = _current(figures)
    tables = {"gains": _gains(figures), "details": _details(figures), "model": _cost_model(figures)}
    fill(docs.parent / "README.md", {"headlines": _headlines(figures)})
    fill(docs / "performance.md", tables)
    _draw(figures, docs / "images" / "performance.png")
