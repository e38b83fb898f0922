"""Writes the tables and the chart of docs/performance.md from the benchmark's figures."""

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
PEAK_MACS_PER_MICROSECOND = 6e6
# The cost model steers every search, so a figure from before its last fit is marked.
PRICES = zlib.crc32((ROOT / "src" / "htp" / "cost_table.h").read_bytes())

# By case, then by estimator, then by the figure's name.
Figures = dict[str, dict[str, dict[str, Any]]]


def _ratio(above: float | None, below: float | None, digits: int = 1) -> str:
    return f"{above / below:.{digits}f}x" if above and below else ""


def _label(name: str, *cases: dict[str, Any]) -> str:
    return name if all(case.get("prices") == PRICES for case in cases) else f"{name} †"


def _on(figures: Figures, soc: str, compared: bool) -> dict[str, dict[str, Any]]:
    names = COMPARED if compared else sorted(set(figures) - {*COMPARED, *WHOLE})
    return {name: figures[name][soc] for name in names if soc in figures.get(name, {})}


def _comparison(figures: Figures, soc: str) -> str:
    def row(name: str, case: dict[str, Any]) -> list[str]:
        times = [number(case.get(key)) for key in ("original", *TOOLS, "fast", "normal")]
        return [_label(name, case), *times, f"**{_ratio(case['original'], case['normal'])}**"]

    header = ["case", "original", *TOOLS, "wavefold, fast", "wavefold", "gain"]
    return table(header, (row(*item) for item in _on(figures, soc, True).items()))


def _others(figures: Figures) -> str:
    rows = (
        [
            _label(name, case),
            soc,
            number(case["original"]),
            number(case["normal"]),
            _ratio(case["original"], case["normal"]),
        ]
        for soc in ESTIMATORS
        for name, case in _on(figures, soc, False).items()
    )
    return table(["case", "estimator", "original", "wavefold", "gain"], rows)


def _whole(figures: Figures) -> str:
    def row(name: str, soc: str, case: dict[str, Any]) -> list[str]:
        baseline = case.get("without_idle_ops") or case["original"]
        times = (case["original"], case.get("without_idle_ops"), case["normal"])
        cells = [number(time) if time or not index else "" for index, time in enumerate(times)]
        gain, seconds = _ratio(baseline, case["normal"]), number(case["seconds"][1])
        return [_label(name, case), soc, *cells, gain, seconds]

    rows = (
        row(n, soc, figures[n][soc])
        for soc in ESTIMATORS
        for n in WHOLE
        if soc in figures.get(n, {})
    )
    header = ["case", "estimator", "as given", "without idle ops", "wavefold", "gain", "run, s"]
    return table(header, rows)


def _precision(figures: Figures) -> str:
    cases = {name: by_soc.get(ESTIMATORS[0], {}) for name, by_soc in figures.items()}
    rows = (
        [_label(name, case), *(number(snr, 1) for snr in case["snr_db"]), case["check"]]
        for name, case in cases.items()
        if "check" in case
    )
    return table(["case", "original", "wavefold", "check"], rows)


def _on_chip(figures: Figures) -> str:
    def row(name: str, case: dict[str, Any]) -> list[str]:
        sides = [case.get(f"chip {side}", {}) for side in ("before", "after")]
        traffic = [
            number(side["dram_bytes"] / 1e6 if side.get("dram_bytes") else None) for side in sides
        ]
        seconds = [
            number(side.get("seconds") if side.get("dram_bytes") else None, 1) for side in sides
        ]
        times = (case["original"], case["normal"])
        shares = [
            f"{case['macs'] / time / PEAK_MACS_PER_MICROSECOND:.0%}" if time else "none"
            for time in times
        ]
        return [_label(name, case), *(" → ".join(pair) for pair in (traffic, seconds, shares))]

    cases = _on(figures, ESTIMATORS[0], True) | _on(figures, ESTIMATORS[0], False)
    header = ["case", "DRAM, MB", "compile, s", "share of peak"]
    return table(header, (row(*item) for item in cases.items()))


def _wall_time(figures: Figures) -> str:
    def row(name: str) -> list[str]:
        case = figures[name][ESTIMATORS[0]]
        return [_label(name, case), *map(number, case["seconds"][:2])]

    names = [*COMPARED, *sorted(set(figures) - {*COMPARED, *WHOLE})]
    header = ["case", "`--effort fast`, s", "default, s"]
    return table(header, (row(name) for name in names if name in figures))


def _cost_model(figures: Figures) -> str:
    def row(soc: str) -> list[str]:
        cases = _on(figures, soc, True).values()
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
        cases = {name: case for name, case in _on(figures, soc, True).items() if case["original"]}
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
    tables = {soc: _comparison(figures, soc) for soc in ESTIMATORS}
    tables |= {"others": _others(figures), "chip": _on_chip(figures)}
    tables |= {"whole": _whole(figures), "precision": _precision(figures)}
    tables |= {"wall": _wall_time(figures), "model": _cost_model(figures)}
    fill(docs / "performance.md", tables)
    _draw(figures, docs / "images" / "performance.png")
