"""Write the tables of docs/devices.md: published device timings against our estimates.

Usage: python benchmarks/devices.py

The timings that the summary rests on are in wavefold.report.expectation.
"""

from tables import ROOT, fill, table
from wavefold.report.expectation import (
    PIPER,
    VOCODERS,
    YARDSTICKS,
    Published,
    overpricing,
)

PAGE = ROOT / "docs" / "devices.md"
OTHERS = {
    "Piper flow, float": Published(
        20.7, {"SM8450": 16.547, "SM8650": 10.729, "SM8750": 8.448, "SM8850": 9.156}
    ),
    "Whisper tiny encoder, float": Published(
        23.2,
        {"SA8255": 28.644, "QCS8550": 23.837, "SM8450": 34.718}
        | {"SM8650": 17.829, "SM8750": 14.14, "SM8850": 11.853},
    ),
}


def _timings() -> str:
    rows = [
        [name, f"{each.estimate:.1f}"]
        + [f"{each.times[chip]:.1f}" if chip in each.times else "" for chip in PIPER.times]
        for name, each in (VOCODERS | OTHERS).items()
    ]
    return table(["network", "estimate for SA8255", *PIPER.times], rows)


def _ratios() -> str:
    rows = [
        [f"{chip} (v{each.architecture})", f"{each.cnn_ratio:.2f}"]
        + [f"{factor:.2f}" for factor in overpricing(chip)]
        for chip, each in YARDSTICKS.items()
    ]
    return table(["chip", "ratio on 2-D CNNs", *(f"excess: {name}" for name in VOCODERS)], rows)


def tables() -> dict[str, str]:
    return {"timings": _timings(), "ratios": _ratios()}


def main() -> None:
    made = tables()
    fill(PAGE, made)
    print(*made.values(), sep="\n")


if __name__ == "__main__":
    main()
