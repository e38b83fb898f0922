"""Package and stream random networks that compute with their length, and hold each against ONNX
Runtime. Exits with 1 if a result is wrong, or wavefold fails in any way but a refusal.
"""

import argparse
import contextlib
import random
import sys
import tempfile
import traceback
from collections import Counter

import numpy as np

import wavefold
from onnx_samples import assert_close, saved
from open_networks import random_open_network, references

LENGTHS = (*range(1, 10), 15, 16, 17, 39, 40, 41, 129, 131, 699, 701, 2999, 3001, 4100)


def assert_package_is_exact(cases):
    package = wavefold.Package("package")
    for feeds, wanted in cases:
        assert_close(package.run(feeds)["y"], wanted)


def streamed_lengths(cases):
    """Assert that the stream is exact wherever it agrees to end, and give those lengths."""
    stream, ended = wavefold.Stream("live.onnx"), []
    for feeds, wanted in cases:
        stream.reset()
        first = stream.push(feeds)["y"]
        try:
            rest = stream.flush()["y"]
        except wavefold.InputError as error:
            assert "cannot end here" in str(error)
            continue
        assert_close(np.concatenate([first, rest], 2), wanted)
        ended.append(feeds["x"].shape[2])
    return ended


def outcomes_of(seed):
    """What `package` and `stream` make of one network, in the working directory."""
    _, model, feeds_at = random_open_network(seed)
    dice = random.Random(seed)
    cases = references(model, feeds_at, [*LENGTHS, *dice.sample(range(10, 4100), 3)])
    samples = [feeds_at(dice.choice([8, 57, 120, 241]))] * dice.choice([0, 1, 1, 1])
    outcomes = []
    try:
        wavefold.package(saved(model), "package", samples=samples, effort="fast")
        outcomes.append("packaged")
    except wavefold.InputError as error:
        outcomes.append(f"not packaged: {error}")
    else:
        assert_package_is_exact(cases)
    try:
        sample = next(iter(samples), None)
        wavefold.stream(saved(model), "live.onnx", step=144, sample=sample, effort="fast")
        outcomes.append("streamed")
    except wavefold.InputError as error:
        outcomes.append(f"not streamed: {error}")
    else:
        assert streamed_lengths(cases + references(model, feeds_at, [1728]))
    return outcomes


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20, help="how many")
    parser.add_argument("--first", type=int, default=0)
    arguments = parser.parse_args()
    sys.modules["onnxruntime_qnn"] = None  # Lengths are no matter for Qualcomm's compiler.
    counts = Counter()
    for seed in range(arguments.first, arguments.first + arguments.seeds):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            try:
                outcomes = outcomes_of(seed)
            except Exception:
                outcomes = [f"FAILED: {traceback.format_exc()}"]
        print(seed, random_open_network(seed)[0], *outcomes, sep="; ", flush=True)
        counts.update(outcome.partition(":")[0] for outcome in outcomes)
    print(", ".join(f"{count} {outcome}" for outcome, count in counts.most_common()))
    return int("FAILED" in counts)


if __name__ == "__main__":
    sys.exit(main())
