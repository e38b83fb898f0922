"""Write the tables of docs/devices.md: published device timings against our estimates.

Usage: python benchmarks/devices.py

The timings that the summary rests on are in wavefold.report.expectation.
"""

from tables import ROOT, fill, table
from wavefold.report.expectation import (
    PIPER,
    PIPER_GAINS,
    VOCODERS,
    YARDSTICKS,
    Published,
    expected_gain,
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


def _expected() -> str:
    cases = [("SA8255", 1.2), ("SA8255", 3.0)]
    cases += [(estimator, PIPER_GAINS[estimator]) for estimator in ("SA8255", "SA8797")]
    rows = []
    for chip, each in YARDSTICKS.items():
        gains = [expected_gain(chip, each.architecture, *case) for case in cases]
        rows.append([chip, *(f"{gain.low:.1f}x to {gain.high:.1f}x" for gain in gains)])
    return table(["chip", *(f"{gain}x, estimated for {soc}" for soc, gain in cases)], rows)


def tables() -> dict[str, str]:
    return {"timings": _timings(), "ratios": _ratios(), "expected": _expected()}


def main() -> None:
    made = tables()
    fill(PAGE, made)
    print(*made.values(), sep="\n")


if __name__ == "__main__":
    main()
