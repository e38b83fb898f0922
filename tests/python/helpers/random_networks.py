"""Runs random networks through `optimize`, with Qualcomm's compiler and emulator.

    python tests/python/helpers/random_networks.py --seeds 300 [--first 0] [--keep DIR]

It prints a line for each seed, and exits with 1 if a result is wrong or slower than its original.
A dropped plan is no failure, but it shows a fault that the lowering does not avoid yet.
"""

import argparse
import contextlib
import logging
import random
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import QuantType

from families import FAMILIES
from layers import Layers, count_ops, loaded, run
from onnx_samples import in_fp16, quantized
from respellings import RESPELLINGS, network_of
from wavefold.formats.onnx.source import OnnxSource
from wavefold.options import make_options
from wavefold.planning.search import optimize_source
from wavefold.qnn.child import disable_telemetry
from wavefold.support.errors import MismatchError

TYPES = {
    "float32": lambda model: model,
    "fp16": in_fp16,
    "w8a16": lambda model: quantized(model, activation_type=QuantType.QUInt16),
    "w8a8": lambda model: quantized(model, activation_type=QuantType.QUInt8),
}


def _any_conv(dice, net, x):
    kernel = dice.choice([1, 2, 3, 3, 4, 5, 7, 11, 16, 31])
    stride = dice.choice([1, 1, 1, 2, 3, 4])
    dilation = dice.choice([1, 1, 1, 2, 3, 9]) if stride == 1 else 1
    groups = dice.choice([1, 1, 1, 2, net.channels(x)]) if net.channels(x) % 2 == 0 else 1
    channels = net.channels(x) if groups > 1 else dice.choice([4, 8, 24, 32, 64])
    reach = (kernel - 1) * dilation
    pads = dice.choice([None, None, (0, 0), (reach, 0), (dice.randint(0, 6), dice.randint(0, 6))])
    if net.length(x) < reach + 12 * stride:
        return net.conv(x, channels)
    upsamples = stride > 1 and net.length(x) < 1000 and dice.random() < 0.5
    shape = {"stride": stride, "dilation": dilation, "pads": pads, "groups": groups}
    return net.conv(x, channels, kernel, output_padding=0 if upsamples else None, **shape)


def _residual(dice, net, x):
    active = net.op(dice.choice(["LeakyRelu", "Relu", "Sigmoid", "Tanh"]), x)
    shape = {"kernel": dice.choice([3, 5, 7]), "dilation": dice.choice([1, 1, 3, 5])}
    return net.op("Add", x, net.conv(active, **shape))


def _family(dice, net, x):
    return FAMILIES[dice.choice(sorted(FAMILIES))](net, net.conv(x, dice.choice([8, 12])))


def random_network(seed):
    """Its type's name, and the model. It quantizes in the working directory."""
    dice = random.Random(seed)
    if seed % 8 == 7:  # These seeds take the rows of the table of respellings in turn.
        name = list(RESPELLINGS)[seed // 8 % len(RESPELLINGS)]
        return "float32", network_of(Layers(seed=seed), dice, name)
    while True:
        net = Layers(dice.choice(["1d", "1d", "1xw", "hx1"]), seed=seed)
        length = dice.choice([40, 64, 97, 200, 256, *[509, 1000, 2048] * (net.form != "hx1")])
        x = _any_conv(dice, net, net.input(dice.choice([1, 3, 8, 32, 48]), length))
        for _ in range(dice.randint(1, 5)):
            if net.length(x) > 12:
                x = dice.choice([_any_conv, _residual, _family, _family])(dice, net, x)
        model = net.model(x)
        if np.ptp(run(model)[0]) > 0:
            # A Resize takes its scales in float32 only.
            name = dice.choices(list(TYPES), [6, count_ops(model, "Resize") == 0, 2, 1])[0]
            return name, TYPES[name](model)


def optimized(model, soc="SM8650", plans=6):
    options = make_options(soc=soc)
    options.max_plans = plans
    return optimize_source(OnnxSource(loaded(model)), options, keeps_range=True).summary


def outcome_of(summary):
    """In a few words. One in capitals is a failure."""
    speedup = summary.ranking.speedup
    mends = summary.check and any(check.original_miscomputed for check in summary.check.checks)
    if summary.check and summary.check.verdict == "failed":
        return "WRONG"
    if speedup and speedup < 1 and not mends and not summary.ranking.before.ops_off_chip:
        return "SLOWER"
    if not summary.changed:
        return "unchanged"
    return "mended" if mends else summary.check.verdict


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seeds", type=int, default=20, help="how many")
    parser.add_argument("--first", type=int, default=0)
    parser.add_argument("--soc", default="SM8650")
    parser.add_argument("--plans", type=int, default=6, help="the most that each search compiles")
    parser.add_argument("--keep", type=Path, help="a folder for the networks")
    arguments = parser.parse_args()
    keep = arguments.keep and arguments.keep.resolve()
    disable_telemetry()
    logging.disable(logging.WARNING)  # the quantizer's advice
    counts = Counter()
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for seed in range(arguments.first, arguments.first + arguments.seeds):
            name, model = random_network(seed)
            if keep:
                keep.mkdir(exist_ok=True)
                onnx.save(model, keep / f"{seed}.onnx")
            try:
                summary = optimized(model, arguments.soc, arguments.plans)
            except MismatchError as error:
                counts.update(["WRONG" if "bug in wavefold" in str(error) else "refused"])
                print(f"{seed} {name}: {error}", flush=True)
                continue
            outcome, after = outcome_of(summary), summary.ranking.after.microseconds or 0
            counts.update([outcome, *["with a dropped plan"] * bool(summary.rejected)])
            times = f"{summary.ranking.before.microseconds} to {after} us"
            print(f"{seed} {name}: {outcome}; {times}, modelled {summary.modelled_after_us:.0f}")
            for rejection in summary.rejected:
                print(f"  dropped {rejection.plan}: {rejection.reason}")
            sys.stdout.flush()
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    return int(any(outcome.isupper() for outcome in counts))


if __name__ == "__main__":
    sys.exit(main())
