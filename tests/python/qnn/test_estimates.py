"""With Qualcomm's real compiler and emulator, on networks that compile in a moment."""

import numpy as np
import onnx
import pytest

import random_networks
import wavefold
from families import FAMILIES
from layers import Layers, count_ops, emulated_snr, forced_plans, loaded
from onnx_samples import saved
from wavefold import _core, networks
from wavefold.formats.onnx import to_graph
from wavefold.formats.onnx.staging import stage_graph
from wavefold.options import make_options
from wavefold.qnn.estimator import Estimator

pytestmark = pytest.mark.qualcomm


def fast_result(model, soc, **options):
    return _core.optimize(to_graph(loaded(model)), make_options(soc=soc, effort="fast", **options))


def thin_stage(form, length):
    net = Layers(form)
    x = net.conv(net.input(64, length), 32, 8, stride=4, pads=(2, 2), output_padding=0)
    for dilation in (1, 3, 12):
        x = net.op("Add", x, net.conv(net.op("LeakyRelu", x), kernel=7, dilation=dilation))
    return net.model(net.op("Tanh", net.conv(net.op("LeakyRelu", x), 1, 7)))


def test_every_form_of_a_network_gets_the_same_plan():
    plans = {
        str(fast_result(networks.long_stage(form, 400), "SA8255").regions[0].plan)
        for form in networks.FORMS
    }
    assert len(plans) == 1


def test_the_cost_model_alone_speeds_up_a_thin_stage():
    """A prime length must not cost much more than the round one above it."""
    target = _core.find_chip("SA8255").target
    graphs = [to_graph(loaded(thin_stage("1d", 2048)))]
    graphs += [fast_result(thin_stage("1d", length), target.soc).graph for length in (2048, 2039)]
    with Estimator(stage_graph) as estimator:
        waits = [estimator.submit(graph, target, 120) for graph in graphs]
        before, after, prime = (wait() for wait in waits)
    assert after.microseconds < before.microseconds / 2.5
    assert prime.microseconds < 1.5 * after.microseconds
    assert (after.ops_without_cost, after.ops_off_chip, prime.ops_off_chip) == (0, 0, 0)


def test_fast_effort_makes_a_thin_stage_three_times_as_fast(folder):
    path = saved(thin_stage("1d", 2048))
    assert wavefold.optimize(path, "out.onnx", soc="SA8255", effort="fast").ranking.speedup > 3


def test_the_search_removes_the_gap_between_two_orientations(folder):
    def optimized(form):
        net = Layers(form)
        x = net.conv(net.input(64, 96), kernel=11)
        onnx.save(net.model(net.conv(net.op("LeakyRelu", x), kernel=11)), "model.onnx")
        return wavefold.optimize("model.onnx", "out.onnx", soc="SA8255", emulator=False).ranking

    wide, tall = optimized("1xw"), optimized("hx1")
    assert tall.before.microseconds > 3 * wide.before.microseconds
    assert tall.speedup > 3
    assert tall.after.microseconds <= 1.05 * wide.after.microseconds


def test_one_far_reaching_kernel_does_not_deny_a_stage_its_rows_with_no_tail():
    net = Layers()
    x = net.conv(net.input(256, 184))
    for dilation in (1, 1, 1, 5):
        x = net.conv(FAMILIES["true snake"](net, x), kernel=11, dilation=dilation)
    [stage] = fast_result(net.model(x), "SA8255").regions[0].stages
    assert (stage.rows, stage.width) == (8, 23)


@pytest.mark.parametrize("family", ["masked fill", "reflect", "edge", "elu"])
def test_a_family_costs_little_beside_its_convolutions(family):
    def estimate(block):
        net = Layers()
        x = net.conv(net.input(64, 1000))
        graph = fast_result(net.model(net.conv(block(net, x), dilation=3)), "SA8255").graph
        with Estimator(stage_graph) as estimator:
            return estimator.submit(graph, _core.find_chip("SA8255").target, 60)()

    plain, found = estimate(lambda net, x: net.op("Abs", x)), estimate(FAMILIES[family])
    assert found.microseconds < 1.6 * plain.microseconds
    assert (found.ops_without_cost, found.ops_off_chip) == (family == "elu", 0)


def test_a_final_tanh_no_longer_loses_precision():
    net = Layers()
    quiet = net.op("Mul", net.conv(net.input(32, 256), 1, 7, bias=False), 0.05)
    model = net.model(net.op("Tanh", quiet))
    [(result, _)] = forced_plans(model, [0], plausible=True)
    assert emulated_snr(model, model) < 40
    assert emulated_snr(model, result) > 55


@pytest.mark.parametrize(
    ("length", "stride"), [(256, 1), (251, 1), (1025, 1), (500, 2), (2056, 2), (2064, 2)]
)
def test_gelu_is_no_less_precise_than_it_was(length, stride):
    net = Layers()
    model = net.model(net.op("Gelu", net.conv(net.input(32, length), 32, stride=stride)))
    [(result, _)] = forced_plans(model, [0], plausible=True)
    assert emulated_snr(model, result) > emulated_snr(model, model) - 1


def test_a_spelled_norm_no_longer_overflows():
    net = Layers()
    loud = net.op("Mul", net.conv(net.input(32, 101)), 300.0)
    model = net.model(net.conv(FAMILIES["adain"](net, loud)))
    [(result, _)] = forced_plans(model, [0], plausible=True)
    assert not emulated_snr(model, model) > 20
    assert emulated_snr(model, result) > 50


@pytest.mark.parametrize(("gain", "offset"), [(4000, 0), (1e-3, 0), (1, 20)])
def test_a_spelled_group_norm_is_nearly_as_precise_as_the_op(gain, offset):
    def snr(opset):
        net = Layers(opset=opset)
        x = net.op("Mul", net.op("Add", net.conv(net.input(32, 512)), float(offset)), float(gain))
        gains, biases = net.random.uniform(0.5, 1.5, 2), net.random.normal(size=2)
        if opset == 21:
            x = net.group_norm(x, *(net.constant(each.repeat(16)) for each in (gains, biases)), 2)
        else:
            norm = net.op("InstanceNormalization", net.op("Reshape", x, [0, 2, -1]), gains, biases)
            x = net.op("Reshape", norm, net.shape(x))
        model = net.model(net.conv(x))
        [(result, _)] = forced_plans(model, [0], plausible=True)
        assert count_ops(result, "ReduceMax") == 2 * (opset == 17)
        return emulated_snr(model, result)

    assert snr(17) > snr(21) - 2


def test_a_group_norm_costs_little_more_below_opset_21():
    def estimate(opset):
        net = Layers(opset=opset)
        x = FAMILIES["reshaped group norm"](net, net.conv(net.input(32, 16000)), 1)
        graph = fast_result(net.model(net.conv(x, dilation=3)), "SA8255").graph
        with Estimator(stage_graph) as estimator:
            return estimator.submit(graph, _core.find_chip("SA8255").target, 60)().microseconds

    assert estimate(17) < 1.6 * estimate(21)


@pytest.mark.parametrize("seed", range(6))
def test_the_chip_computes_what_the_cpu_does_in_any_plausible_plan(seed):
    """The compiler gets some legal graphs wrong, which the CPU provider cannot show."""
    net = Layers()
    x = net.conv(net.input(32, 53), kernel=11, stride=2, output_padding=0)
    for family in np.random.default_rng(seed).choice(
        [
            "grouped",
            "reflect",
            "gated",
            "snake",
            "mask",
            "instance norm",
            "nearest",
            "max pool",
            "causal",
        ],
        3,
    ):
        x = net.conv(FAMILIES[family](net, x), 32, int(2 + seed))
    model = net.model(x)
    [(result, forced)] = forced_plans(model, [seed], plausible=True)
    assert emulated_snr(model, result) > 45, forced.plan


def test_a_gelu_ahead_of_a_transpose_stays_precise():
    net = Layers()
    x = net.op("Transpose", net.op("Gelu", net.conv(net.input(32, 256), stride=2)), perm=[0, 2, 1])
    model = net.model(net.op("LayerNormalization", x, net.gains(32)))
    [(result, _)] = forced_plans(model, [0], plausible=True)
    assert emulated_snr(model, result) > emulated_snr(model, model) - 2 > 55


def test_a_slice_stays_unaligned_through_a_crop(folder, few_plans):
    """The crop from 97 samples to 95 is a Slice between two Reshapes that the compiler drops."""
    net = Layers("hx1")
    x = net.conv(net.conv(net.input(3, 97), 24, pads=(0, 0)), 12)
    saved(net.model(net.conv(x, 12, 2, stride=3, pads=(0, 0), output_padding=0, groups=2)))
    few_plans(6)
    summary = wavefold.optimize("model.onnx", "out.onnx")
    assert (summary.changed, summary.rejected) == (True, [])


@pytest.mark.parametrize(("stride", "gain"), [(1, 5), (2, 2.5)])
def test_a_long_grouped_kernel_is_folded(folder, stride, gain):
    net = Layers()
    model = net.model(net.conv(net.input(192, 99), kernel=128, stride=stride, groups=4))
    summary = wavefold.optimize(saved(model), "out.onnx", soc="SA8255", effort="fast")
    assert "folded kernel" in summary.regions[0].stages[0].convs[0].method
    assert summary.ranking.speedup > gain


def test_thorough_effort_tries_more_plans_and_ends_no_slower(folder):
    net = Layers()
    saved(net.model(net.conv(net.op("Relu", net.conv(net.input(16, 301), dilation=3)), 8)))
    fast, thorough = (
        wavefold.optimize("model.onnx", "out.onnx", soc="SA8255", effort=effort)
        for effort in ("fast", "thorough")
    )
    assert thorough.plans_compiled > fast.plans_compiled
    assert thorough.ranking.after.microseconds <= fast.ranking.after.microseconds
    assert (thorough.check.verdict, thorough.check.places) == ("passed", ["CPU", "emulator"])


def test_fast_effort_keeps_a_model_that_the_compiler_finds_no_faster_form_of(folder, monkeypatch):
    def slower_if_rewritten(self, graph, *_, **__):
        estimate = _core.Estimate()
        estimate.microseconds = 200 if any(node.origin < 0 for node in graph.nodes()) else 100
        return lambda: estimate

    monkeypatch.setattr(Estimator, "submit", slower_if_rewritten)
    summary = wavefold.optimize(saved(thin_stage("1d", 256)), "out.onnx", effort="fast")
    assert summary.plans_compiled > 0
    assert not summary.changed
    assert onnx.load("out.onnx").graph.node == onnx.load("model.onnx").graph.node


# The least gain of each is about two thirds of what the search finds.
@pytest.mark.parametrize(("seed", "gain"), [(0, 5), (1, 3), (2, 1.4), (3, 1), (4, 5), (5, 1)])
def test_a_random_network_comes_out_right_and_no_slower(seed, gain, folder):
    summary = random_networks.optimized(random_networks.random_network(seed)[1])
    assert summary.passed_on_emulator
    assert summary.check.passed if summary.changed else summary.check is None
    assert summary.ranking.speedup >= gain
