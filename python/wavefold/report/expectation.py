"""The gain to expect on a device, given the estimated one. docs/devices.md has the method."""

import math
from dataclasses import dataclass

from wavefold.records.summary import ExpectedGain


@dataclass(frozen=True)
class Published:
    """An unfolded network's times in ms: our estimate for SA8255, and AI Hub's for each chip."""

    estimate: float
    times: dict[str, float]


@dataclass(frozen=True)
class Yardstick:
    """A chip on which both vocoders and ordinary 2-D CNNs have been timed."""

    architecture: int
    device: str
    cnn_ratio: float  # the estimate for SA8255 over the device's time, on seven 2-D CNNs
    same_silicon: str = ""


PIPER = Published(
    13.839,
    {"SA8255": 7.822, "QCS9075": 7.627, "QCS8550": 7.795, "SM8450": 4.783}
    | {"SM8650": 5.925, "SM8750": 4.981, "SM8850": 4.413},
)
VOCODERS = {
    "Piper decoder, float": PIPER,
    "MeloTTS decoder, w8a16": Published(
        134.2,
        {"SA8255": 83.873, "QCS9075": 71.365, "QCS8550": 72.352}
        | {"SM8650": 51.546, "SM8750": 42.857, "SM8850": 36.829},
    ),
}
YARDSTICKS = {
    "QCS9075": Yardstick(73, "IQ-9075", 0.77, "QCS9100"),
    "QCS8550": Yardstick(73, "QCS8550", 1.09, "SM8550"),
    "SM8650": Yardstick(75, "Galaxy S24", 1.57),
    "SM8750": Yardstick(79, "Galaxy S25", 2.00),
    "SM8850": Yardstick(81, "Galaxy S26", 2.40),
}
SCATTER = 1.25  # the factor by which one CNN typically departs from its chip's `cnn_ratio`
# Each estimator's speed-up on one folded Piper decoder, which relates its scale to SA8255's.
PIPER_GAINS = {"SA8255": 11.6, "QCS9100": 11.6, "SA8797": 17.3}
# No range is given for a model far smaller than those that were timed, or for a far larger gain.
SHORTEST_MICROSECONDS = 1000 * PIPER.estimate / 10
_MOST_OVER_PIPERS_GAIN = 2

_UNTIMED = "No folded model has been timed on a device."


def overpricing(chip: str) -> list[float]:
    """For each vocoder, SA8255's estimate over the device's time, relative to that of 2-D CNNs."""
    ratio = YARDSTICKS[chip].cnn_ratio
    return [each.estimate / each.times[chip] / ratio for each in VOCODERS.values()]


def no_basis(soc: str, reason: str) -> ExpectedGain:
    return ExpectedGain(None, None, f"There is no basis for a range on {soc}: {reason}. {_UNTIMED}")


def expected_gain(soc: str, architecture: int, estimator: str, speedup: float) -> ExpectedGain:
    """The likely speed-up on `soc`, of Hexagon `architecture`, given the one on `estimator`."""
    own = [name for name, it in YARDSTICKS.items() if soc in (name, it.same_silicon, it.device)]
    chips = own or [name for name, chip in YARDSTICKS.items() if chip.architecture == architecture]
    if not chips or estimator not in PIPER_GAINS:
        lacking = f"the estimates for {estimator}" if chips else f"Hexagon v{architecture}"
        return no_basis(soc, f"we have no device timings to calibrate {lacking}")
    if not 1 < speedup < math.inf:
        return ExpectedGain(None, None, f"No gain is estimated for {estimator}. {_UNTIMED}")

    piper = PIPER_GAINS[estimator]
    if speedup > _MOST_OVER_PIPERS_GAIN * piper:
        return no_basis(soc, "the gain is far above that of the vocoders that were timed")
    factors = [f * piper / PIPER_GAINS["SA8255"] for chip in chips for f in overpricing(chip)]
    # The estimator overstates only the time of work at height 1, and a model that gains less than
    # Piper had less such work.
    weight = min(1, math.log(speedup) / math.log(piper))
    low = speedup / max(factors) ** weight / SCATTER
    high = min(speedup, speedup / min(factors) ** weight * SCATTER)
    devices = " and ".join(YARDSTICKS[chip].device for chip in chips)
    basis = f"Inferred from published timings of unfolded vocoders and 2-D CNNs on {devices}"
    basis += "." if own else f", whose Hexagon v{architecture} {soc} shares."
    if low < 1:
        basis += " A gain this small is within the estimate's scatter, and may vanish."
    return ExpectedGain(max(low, 1), high, f"{basis} {_UNTIMED}")
