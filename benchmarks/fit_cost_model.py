"""Fit the cost model's prices to the compiler's estimates of synthetic layers.

Writes src/htp/cost_table.h. Estimates are cached, so a second fit of the same samples is quick.
"""

import argparse
import math
import random
from collections.abc import Callable
from pathlib import Path

import numpy as np
import onnx
from numpy.typing import NDArray
from scipy.optimize import nnls

from wavefold import _core
from wavefold.networks import FORMS, Network
from wavefold.onnx_io import Model, to_graph
from wavefold.onnx_io.prepare import prepare
from wavefold.qnn.estimator import Estimator

TABLE = Path(__file__).parents[1] / "src" / "htp" / "cost_table.h"
ESTIMATORS = ("SA8255", "SA8797")
TIME_LIMIT = 6.0
LARGE_TIME_LIMIT = 30.0
LARGE_SAMPLES = 16
MOST_MACS = 1.5e9
MOST_MODELLED_STRIPS = 2500

# Where the fit starts, for each kind of Work in src/htp/work.h and each estimator: what one more op
# of that kind adds to a synthetic chain of 128 channels. Whole networks cannot tell apart kinds of
# work that always come together, such as a 1x1 convolution's inputs and its multiplies.
MARGINAL_PRICES = {
    "Ops": (0.5, 0.3),
    "Strips": (0.2, 0.1),
    "PointMacs": (0.3, 0.07),
    "KernelMacs": (0.45, 0.15),
    "SlowMacs": (0.5, 0.1),
    "SlowTapPositions": (3000, 1000),
    "SlowStrips": (3, 1),
    "ColumnMacs": (0.15, 0.3),
    "ResamplingMacs": (1.0, 0.15),
    "DepthwiseMacs": (15, 5),
    "ConvInputs": (8, 2),
    "ConvOutputs": (12, 6),
    "WeightBytes": (22, 14),
    "CheapElements": (20, 8),
    "BroadcastElements": (200, 60),
    "TableElements": (100, 30),
    "SlowElements": (550, 550),
    "LoneGeluElements": (2400, 180),
    "WideGeluElements": (5.5, 6),
    "NormElements": (170, 110),
    "AlignedMoves": (3, 2),
    "UnalignedSlices": (10, 10),
    "UnalignedJoins": (110, 90),
    "ChannelMoves": (250, 250),
    "SteppedSlices": (140, 140),
    "SteppedElements": (5000, 2500),
    "Reshapes": (130, 90),
    "Transposes": (300, 100),
    "TransposedRows": (10, 5),
    "EdgeElements": (250, 200),
    "SpilledBytes": (100, 100),
}
PULL = 2.0

Floats = NDArray[np.float64]


def _activation(
    network: Network, x: str, channels: int, spread: list[int], dice: random.Random
) -> str:
    kind = dice.choice(
        ["LeakyRelu"] * 6 + ["Gelu", "Gelu", "Tanh", "Sin", "norm", "gain", "square", "flip"]
    )
    values = np.linspace(0.5, 2, channels, dtype=np.float32)
    if kind == "norm":
        gain, bias = network.constant(values), network.constant(values)
        return network.op("InstanceNormalization", x, gain, bias)
    if kind == "flip":
        bounds = (network.constant(np.array([n])) for n in (-1, -channels - 1, 1, -1))
        return network.op("Slice", x, *bounds)
    if kind == "gain":
        return network.op("Mul", network.leaky_relu(x), network.constant(values.reshape(spread)))
    return network.op("Mul", x, x) if kind == "square" else network.op(kind, x)


def synthetic_network(dice: random.Random, as_written: bool, stretch: int) -> onnx.ModelProto:
    """A few layers of one kind, between optional changes of rate and width."""
    while True:
        channels = dice.choice([32, 32, 64, 64, 96, 128, 128, 192, 256, 384, 512, 768])
        length = round(2 ** dice.uniform(5.5, 12 if as_written else 15.5))
        length = math.ceil(length / 32) * 32 if dice.random() < 0.75 else length
        kernel, depth = dice.choice([1, 3, 3, 5, 7, 7, 11]), dice.choice([1, 2, 3, 4])
        if channels**2 * length * kernel * depth < MOST_MACS and channels * length < 1.6e6:
            break
    length = length if stretch == 1 else stretch * 2**19 // channels // 256 * 256
    form = dice.choice(FORMS) if as_written else "1d"
    start = dice.choice(["plain", "plain", "plain", "up", "down"])
    factor = dice.choice([2, 2, 4, 5, 8])
    lengths = {"plain": length, "up": max(length // factor, 8), "down": length * factor}
    network = Network(form, dice.choice([channels, channels // 2, 24]), lengths[start])
    if start == "up":
        x = network.conv_transpose("x", channels, 2 * factor, factor, factor // 2)
    else:
        x = network.conv(
            "x",
            channels,
            factor + 1 if start == "down" else 1,
            stride=factor if start == "down" else 1,
        )
    dilation = dice.choice([1, 1, 1, 2, 3, 5, 12]) if kernel > 1 else 1
    groups = channels if dice.random() < 0.08 else 1
    residual, seed = dice.random() < 0.5, dice.random()
    spread = [1, channels, 1] if form == "1d" else [1, channels, 1, 1]
    for _ in range(depth):
        active = _activation(network, x, channels, spread, random.Random(seed))
        y = network.conv(active, channels, kernel, dilation, groups=groups)
        x = network.op("Add", y, x) if residual else y
    if dice.random() < 0.3:
        x = network.conv(network.leaky_relu(x), dice.choice([1, 2, 16]), 5)
    return network.model(x, opset=20)


def sample(seed: int, precision: _core.Precision) -> _core.Graph:
    """One in four is as written. The others have a plan that is plausible, but not chosen.

    A negative seed gives a network that may outgrow VTCM.
    """
    dice = random.Random(seed)
    as_written = seed >= 0 and seed % 4 == 0
    stretch = 1 if seed >= 0 else 2 + seed % 4 * 2
    graph = to_graph(prepare(Model(synthetic_network(dice, as_written, stretch))))
    return graph if as_written else _core.force_random_plan(graph, abs(seed), True, precision).graph


def measure(count: int, precision: _core.Precision) -> dict[str, tuple[Floats, Floats]]:
    """For each estimator, the work of each sample that compiled in time, and its estimate."""
    targets = {soc: _core.find_chip(soc).target for soc in ESTIMATORS}
    pending: list[tuple[str, list[float], Callable[[], _core.Estimate]]] = []
    with Estimator() as estimator:
        for seed in range(-LARGE_SAMPLES if precision == _core.Precision.fp16 else 0, count):
            limit = TIME_LIMIT if seed >= 0 else LARGE_TIME_LIMIT
            graph = built = sample(seed, precision)
            if precision != _core.Precision.fp16:
                built = _core.with_placeholder_quantization(graph, precision)
            for soc, target in targets.items():
                work = _core.total_work(graph, target, precision)
                if work[1] < MOST_MODELLED_STRIPS:
                    pending.append((soc, work, estimator.submit(built, target, limit)))
        found = [(soc, work, wait().microseconds) for soc, work, wait in pending]
    return {
        soc: (
            np.array([work for where, work, time in found if where == soc and time]),
            np.array([time for where, _, time in found if where == soc and time]),
        )
        for soc in ESTIMATORS
    }


def fit(work: Floats, times: Floats, prior: Floats) -> Floats:
    """Non-negative prices with the least relative error. Each prior counts as four samples."""
    weights = 1 / times
    prices = np.zeros(work.shape[1])
    for _ in range(30):
        rows = np.vstack([work * weights[:, None], np.diag(PULL / prior)])
        wanted = np.concatenate([times * weights, np.full(len(prior), PULL)])
        sizes = np.linalg.norm(rows, axis=0) + 1e-12
        prices = nnls(rows / sizes, wanted)[0] / sizes
        # Weigh by the ratio, whichever side is larger, and trust the estimate's lumps less.
        modelled = np.maximum(work @ prices, 1)
        weights = (
            1 / np.sqrt(modelled * times) / np.sqrt(np.hypot(np.log(modelled / times), 0.15) / 0.15)
        )
    return prices


def write_table(prices: dict[str, list[Floats]]) -> None:
    lines = [
        "// Written by benchmarks/fit_cost_model.py.",
        "#pragma once\n",
        '#include "htp/work.h"\n',
        "namespace wavefold {\n",
        "/// Microseconds for a unit of each kind of Work.",
        "using Prices = std::array<double, kWorkKinds>;\n",
        "// A row for each Precision.",
        "// clang-format off",
    ]
    for soc, rows in prices.items():
        lines.append(f"inline constexpr std::array<Prices, 3> kPricesOn{soc} = {{{{")
        for row in rows:
            numbers = [f"{price:.4g}" for price in row]
            parts = (", ".join(numbers[start : start + 10]) for start in range(0, len(row), 10))
            lines.append("    {" + ",\n     ".join(parts) + "},")
        lines.append("}};")
    TABLE.write_text("\n".join([*lines, "// clang-format on\n", "}  // namespace wavefold\n"]))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--samples", type=int, default=480, help="in fp16; a quarter for 8 and 16 bits"
    )
    count = parser.parse_args().samples
    prices: dict[str, list[Floats]] = {soc: [] for soc in ESTIMATORS}
    for precision in _core.Precision:
        is_float = precision == _core.Precision.fp16
        for soc, (work, times) in measure(count if is_float else count // 4, precision).items():
            marginal = np.array([pair[ESTIMATORS.index(soc)] for pair in MARGINAL_PRICES.values()])
            scale = 1 if is_float else np.median(times / (work @ marginal))
            prices[soc].append(fit(work, times, marginal * scale))
            errors = np.exp(np.abs(np.log(work @ prices[soc][-1] / times)))
            median, worst = np.percentile(errors, [50, 90])
            print(f"{soc} {precision.name}: {len(times)} samples", end=", ")
            print(f"off by {median:.2f}x (median) and {worst:.2f}x (90th percentile)")
    write_table(prices)


if __name__ == "__main__":
    main()
