"""Each row of the table of respellings fires, and is exact."""

import random

import numpy as np
import onnx
import pytest

from layers import Layers, forced_plans, run
from onnx_samples import assert_close, optimize_fast
from respellings import RESPELLINGS, network_of
from wavefold import _core

pytestmark = pytest.mark.usefixtures("folder")


def what_of(name):
    return name.partition(":")[0]


def test_every_row_has_a_network():
    assert sorted(map(what_of, RESPELLINGS)) == sorted(what for _, what in _core.respelling_rows())


@pytest.mark.parametrize("name", RESPELLINGS)
def test_a_row_fires_and_is_exact(name, seeds=range(10)):
    fired = set()
    # An integer sum and a float one may round to neighbouring steps of the output.
    tolerance = 0.04 if "Q and DQ" in name else 1e-4
    for seed in seeds:
        model = network_of(Layers(seed=seed), random.Random(seed), name)
        expected = run(model)
        for index, (result, forced) in enumerate(
            forced_plans(model, range(seed, seed + 4), tries_every_row=True)
        ):
            onnx.checker.check_model(result, full_check=True)
            fired |= {seed for each in forced.respelled if each.what == what_of(name)}
            for actual, wanted in zip(run(result, as_written=index % 2), expected, strict=True):
                assert_close(actual, wanted, tolerance)
    # Where two rows take one op, a forced plan picks either.
    assert len(fired) >= 0.8 * len(seeds)


def test_weights_that_the_model_quantizes_itself_become_floats():
    net, grid = Layers(), (0.01, np.int8(0))
    weights = net.op(
        "DequantizeLinear", net.op("QuantizeLinear", net.normal(4, 8, 3, fan_in=24), *grid), *grid
    )
    summary = optimize_fast(net.model(net.op("Conv", net.input(8, 64), weights)))
    assert (len(summary.respelled), summary.rejected) == (1, [])
