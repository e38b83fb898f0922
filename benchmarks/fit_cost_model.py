"""Fit the cost model's prices to the compiler's estimates of synthetic networks.

Writes src/htp/cost_table.h. The sample holds the planner's own choices, so that a price which
misleads the planner is corrected. A second fit, after a rebuild, therefore moves the prices a
little.
"""

import argparse
import random
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize

from synthetic import synthetic_network
from wavefold import _core
from wavefold.formats.onnx import Model, to_graph
from wavefold.formats.onnx.prepare import prepare
from wavefold.formats.onnx.staging import stage_graph
from wavefold.networks import FORMS
from wavefold.options import make_options
from wavefold.qnn.estimator import Estimator

TABLE = Path(__file__).parents[1] / "src" / "htp" / "cost_table.h"
ESTIMATORS = ("SA8255", "SA8797")
TIME_LIMIT = 8.0
FOLDS = 4

# Where the fit starts, for each kind of Work in src/htp/work.h and each estimator: roughly what one
# more op of that kind adds to a synthetic chain. Whole networks cannot tell apart kinds of work
# that always come together, such as a 1x1 convolution's inputs and its multiplies.
MARGINAL_PRICES = {
    "Ops": (0.5, 0.25),
    "Strips": (0.2, 0.08),
    "PointMacs": (0.3, 0.07),
    "ShortMacs": (0.6, 0.12),
    "KernelMacs": (0.58, 0.21),
    "SlowMacs": (0.5, 0.15),
    "SlowTapPositions": (4500, 1200),
    "DilatedElements": (400, 30),
    "SlowColumnStrips": (0.4, 0.23),
    "ColumnMacs": (0.15, 0.3),
    "ResamplingMacs": (1.0, 0.15),
    "DepthwiseMacs": (15, 5),
    "GroupedMacs": (0.1, 0.05),
    "GroupOps": (3, 2),
    "PlaneMacs": (0.3, 0.12),
    "LongRowMacs": (1.0, 0.3),
    "LongDepthwiseElements": (1500, 250),
    "ConvInputs": (8, 2),
    "PaddedConvInputs": (10, 5),
    "UnsharedConvInputs": (5, 2),
    "ConvOutputs": (12, 4),
    "WeightBytes": (22, 12),
    "ReusedWeightBytes": (5, 2),
    "CheapElements": (20, 10),
    "UnsharedElements": (10, 5),
    "AddedElements": (20, 8),
    "BroadcastElements": (60, 25),
    "ConstantElements": (150, 60),
    "TableElements": (60, 30),
    "TablePositions": (10000, 2000),
    "FineTableElements": (300, 100),
    "SlowTiles": (60, 40),
    "SlowElements": (100, 60),
    "WaveElements": (450, 430),
    "WavePadding": (150, 400),
    "SmallWaveElements": (100, 2000),
    "GeluWidth": (1.5, 0.1),
    "GeluRowElements": (1000, 4000),
    "WideGeluElements": (3, 1),
    "NormElements": (170, 100),
    "AlignedMoves": (3, 1),
    "UnalignedSlices": (10, 5),
    "UnalignedJoins": (80, 50),
    "ChannelMoves": (250, 150),
    "FlatMoves": (50, 30),
    "SteppedSlices": (140, 140),
    "SteppedElements": (5000, 2500),
    "Reshapes": (30, 14),
    "UnsharedReshapes": (70, 40),
    "FlatTransposes": (120, 60),
    "FoldedTransposes": (200, 80),
    "FoldedTransposeOps": (5, 5),
    "TransposedPadding": (10, 5),
    "Edges": (3, 2),
    "EdgeElements": (250, 200),
    "CrowdedBytes": (20, 8),
    "SpilledBytes": (40, 40),
    "SpilledConvInputs": (20, 20),
    "SpilledWholes": (100, 50),
}
# Prices that the fit keeps at their starting value. Too few synthetic plans run in narrow columns
# for a fit to learn that price, and a high price hides the best plan of a short, wide network from
# the search.
HELD = np.array([name == "ColumnMacs" for name in MARGINAL_PRICES])
# Weights of two terms of the loss, relative to the error in a plan's time. RANKING_WEIGHT is for a
# plan's error relative to the other plans of its network, which is what misleads the planner. PULL
# is for the distance from the starting prices.
RANKING_WEIGHT = 3.0
PULL = 2.0

Floats = NDArray[np.float64]
Wait = Callable[[], _core.Estimate]


@dataclass(frozen=True)
class Plans:
    """The work and the estimated times of one network's plans that compiled within the limit."""

    work: Floats
    times: Floats


def measure(seed: int, soc: str, precision: _core.Precision, estimator: Estimator) -> Plans:
    """Estimates a network in random plans, the search's first plans and, if small, as written."""
    dice = random.Random(seed)
    is_float = precision == _core.Precision.fp16
    is_large = is_float and seed % 7 == 6  # a large network may outgrow VTCM
    elements = 2 ** (dice.uniform(20.5, 22.5) if is_large else dice.uniform(14, 20.5))
    form = dice.choice(FORMS) if elements < 2**16 else "1d"
    network = synthetic_network(dice, form, elements, 8e9 if is_large else 2.5e9)
    graph = to_graph(prepare(Model(network)))
    target = _core.find_chip(soc).target
    pending: list[tuple[list[float], Wait]] = []

    def as_run(plan: _core.Graph) -> _core.Graph:
        return plan if is_float else _core.with_placeholder_quantization(plan, precision)

    def submit(plan: _core.Graph) -> Wait:
        wait = estimator.submit(plan, target, TIME_LIMIT)
        pending.append((_core.total_work(plan, target, precision), wait))
        return wait

    def submit_for_search(plan: _core.Graph, *_: object) -> Wait:
        if elements > 2**17 and all(node.origin >= 0 for node in plan.nodes() if "Conv" in node.op):
            return _core.Estimate  # the original would take too long
        return submit(plan)

    forced = (_core.force_random_plan(graph, 100 * seed + i, True, precision) for i in range(100))
    # Few random plans use the "by phase" method, though such plans often win, so seek them out.
    phased = (plan for plan in forced if "by phase" in str(plan.plan))
    for plan in chain(islice(forced, 0 if is_large else 2), islice(phased, 0 if is_large else 2)):
        submit(as_run(plan.graph))
    options = make_options(soc=soc, precision=precision.name)
    options.max_plans = 4 if is_large else 6
    _core.optimize(graph, options, submit_for_search)
    found = [(work, wait().microseconds) for work, wait in pending]
    return Plans(
        np.array([work for work, time in found if time]),
        np.array([time for _, time in found if time]),
    )


def fit(networks: list[Plans], start: Floats) -> Floats:
    """The prices that minimize the error in log time. Outliers and slow plans count for less."""
    work = np.vstack([plans.work for plans in networks]) * start
    times = np.concatenate([plans.times for plans in networks])
    network = np.repeat(range(len(networks)), [len(plans.times) for plans in networks])
    weights = np.concatenate([np.maximum(each.times.min() / each.times, 0.3) for each in networks])

    def by_network(values: Floats) -> Floats:
        means: Floats = (np.bincount(network, values) / np.bincount(network, weights))[network]
        return means

    def loss_and_slope(logs: Floats) -> tuple[float, Floats]:
        modelled = work @ np.exp(logs)
        errors = np.log(modelled / times)
        apart = errors - by_network(weights * errors)
        absolute, relative = np.hypot(errors, 0.2), np.hypot(apart, 0.1)
        loss = weights @ (absolute + RANKING_WEIGHT * relative) + PULL * logs @ logs
        slopes = RANKING_WEIGHT * weights * apart / relative
        slopes += weights * (errors / absolute - by_network(slopes))
        return float(loss), np.exp(logs) * (slopes / modelled @ work) + 2 * PULL * logs

    found = minimize(loss_and_slope, np.zeros(len(start)), jac=True, method="L-BFGS-B")
    prices: Floats = np.where(HELD, start, start * np.exp(found.x))
    return prices


def held_out_error(networks: list[Plans], start: Floats) -> str:
    errors: list[float] = []
    losses = []
    for fold in range(FOLDS):
        prices = fit([each for i, each in enumerate(networks) if i % FOLDS != fold], start)
        for plans in networks[fold::FOLDS]:
            modelled = plans.work @ prices
            errors.extend(np.abs(np.log(modelled / plans.times)))
            losses.append(np.log(plans.times[modelled.argmin()] / plans.times.min()))
    median, worst = np.exp(np.percentile(errors, [50, 90]))
    return (
        f"{len(errors)} plans of {len(networks)} networks, off by {median:.2f}x (median) and "
        f"{worst:.2f}x (90th percentile); its choice is {np.exp(np.mean(losses)):.2f}x the best"
    )


def write_table(prices: dict[str, list[Floats]]) -> None:
    lines = [
        "// Written by benchmarks/fit_cost_model.py.",
        "#pragma once\n",
        '#include "htp/work.h"\n',
        "namespace wavefold {\n",
        "/// Microseconds for a unit of work, in fp16, w8a16 and w8a8.",
        "struct Prices {\n  Work kind;",
        *(f"  std::array<double, 3> on_{soc.lower()};" for soc in prices),
        "};\n",
        "// clang-format off",
        "inline constexpr std::array<Prices, kWorkKinds> kPrices = {{",
    ]
    for index, name in enumerate(MARGINAL_PRICES):
        columns = (", ".join(f"{row[index]:.4g}" for row in rows) for rows in prices.values())
        cells = "".join(f"{{{column}}}, ".ljust(32) for column in columns)
        lines.append(f"    {{Work::{name + ',':23}{cells.rstrip(', ')}}},")
    TABLE.write_text(
        "\n".join([*lines, "}};", "// clang-format on\n", "}  // namespace wavefold\n"])
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--networks", type=int, default=78, help="for each estimator; a sixth for 8 and 16 bits"
    )
    count = parser.parse_args().networks
    prices: dict[str, list[Floats]] = {soc: [] for soc in ESTIMATORS}
    with Estimator(stage_graph) as estimator:
        for column, soc in enumerate(ESTIMATORS):
            start = np.array([pair[column] for pair in MARGINAL_PRICES.values()], np.float64)
            for precision in _core.Precision:
                is_float = precision == _core.Precision.fp16
                seeds = range(count if is_float else count // 6)
                measured = (measure(seed, soc, precision, estimator) for seed in seeds)
                networks = [plans for plans in measured if len(plans.times)]
                if not is_float:
                    ratios = [each.times / (each.work @ prices[soc][0]) for each in networks]
                    start = prices[soc][0] * np.median(np.concatenate(ratios))
                prices[soc].append(fit(networks, start))
                print(f"{soc} {precision.name}: {held_out_error(networks, start)}", flush=True)
    write_table(prices)


if __name__ == "__main__":
    main()
