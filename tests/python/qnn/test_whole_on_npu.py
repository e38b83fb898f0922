"""Respellings bring ops onto the NPU, and what cannot move is named."""

import random

import pytest

import wavefold
from layers import Layers
from onnx_samples import optimize_fast, saved
from respellings import RESPELLINGS, network_of, tensor
from wavefold import MismatchError

pytestmark = [pytest.mark.qualcomm, pytest.mark.usefixtures("folder")]


def test_every_row_ends_on_the_npu_and_passes_on_the_emulator(few_plans):
    few_plans(1)
    # The hardest rows share one model, since each start of the compiler takes seconds.
    net, dice, outputs = Layers(), random.Random(0), []
    for name in RESPELLINGS:
        if any(
            word in name for word in ("STFT", "1x1", "Unfold", "transposed", "formula", "unrolled")
        ):
            outputs += [value.name for value in network_of(net, dice, name).graph.output]
    summary = wavefold.optimize(saved(net.model(*outputs)), "out.onnx", soc="SA8255")
    assert summary.ranking.before.ops_off_chip > 10
    assert (summary.ranking.after.ops_off_chip, summary.rejected) == (0, [])
    assert summary.passed_on_emulator


def test_thin_convs_get_bins_in_their_channels(few_plans):
    few_plans(1)
    net = Layers()
    x = net.op(
        "Conv", tensor(net, 1, 8, 40, 131), net.normal(8, 8, 3, 39, fan_in=900), pads=[1, 19] * 2
    )
    x = net.op("Conv", net.op("Relu", x), net.normal(1, 8, 5, 5, fan_in=100), pads=[2] * 4)
    summary = wavefold.optimize(saved(net.model(net.op("Sigmoid", x))), "out.onnx", soc="SA8255")
    assert summary.ranking.speedup > 5
    assert (summary.passed_on_emulator, summary.rejected, summary.refusals) == (True, [], [])


def test_a_layer_that_stays_on_the_cpu_is_named_also_from_the_cache():
    for name in ("first", "second"):
        net = Layers()
        model = net.model(net.op("Relu", net.op("Hardmax", net.op("Relu", net.input(8, 50)))))
        model.graph.node[1].name = name
        refusal = optimize_fast(model).refusals[0]
        assert refusal.layer == name
        assert "runs on the CPU" in refusal.reason
        assert "--outputs" in refusal.reason


def test_a_float64_tail_is_named_with_a_remedy():
    net = Layers()
    x = net.op("Softmax", net.op("Cast", net.conv(net.input(8, 50)), to=11))
    # The provider takes some of these ops, and the compiler then refuses the whole model.
    x = net.op("ReduceSum", net.op("Mul", x, net.op("Cast", net.gains(50), to=11)), [2], keepdims=0)
    with pytest.raises(MismatchError, match=r"'Cast1'.*no float64; export the layer in float32"):
        optimize_fast(net.model(net.op("Exp", x)))


def test_explain_blames_a_long_max_pool():
    net = Layers()
    x = net.op("GlobalMaxPool", net.op("Relu", net.conv(net.input(32, 508), 64)))
    report = wavefold.explain(saved(net.model(x)), soc="SA8255").models[0]
    assert (report.findings[0].kind, report.findings[0].layers) == (
        "long_max_pool",
        ["GlobalMaxPool2"],
    )
    assert max(report.layers, key=lambda layer: layer.modelled_cost_share).op == "GlobalMaxPool"
