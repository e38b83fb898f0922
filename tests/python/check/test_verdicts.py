"""What is known not to work on the chip is never written, and each gain has a basis."""

from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest

import wavefold
from layers import Layers, emulated_snr, loaded
from onnx_samples import optimize_fast, quantized, saved, vocoder
from stand_in_adb import StandInPhone
from wavefold import _core
from wavefold.check.compare import compare_exact, compare_snr
from wavefold.check.gate import Gate
from wavefold.formats.onnx import to_graph
from wavefold.options import make_options
from wavefold.qnn.estimator import Estimator

pytestmark = pytest.mark.usefixtures("folder")


def pretend(monkeypatch, fails, *, gave_up=False):
    """A compiler that finds every graph equally fast, but fails on SM8650 where `fails` says."""

    def submit(_, graph, target, time_limit):
        estimate = _core.Estimate()
        if target.soc == "SM8650" and fails(graph):
            estimate.failure, estimate.gave_up = "no good", gave_up
        else:
            estimate.microseconds = 100
        return lambda: estimate

    monkeypatch.setattr(Estimator, "submit", submit)


def has_op(op, graph):
    return any(node.op == op for node in graph.nodes())


@pytest.mark.qualcomm
@pytest.mark.parametrize("options", [[], ["--leave-alone", "*"]])
def test_a_model_that_the_chip_refuses_is_not_written(cli, monkeypatch, options):
    pretend(monkeypatch, partial(has_op, "Tanh"))
    ran = cli("optimize", saved(vocoder()), "-o", "out.onnx", "--effort", "fast", *options)
    assert (ran.code, Path("out.onnx").exists()) == (1, False)
    assert "does not compile for SM8650 at 'Tanh_9'" in ran.err


@pytest.mark.qualcomm
def test_a_plan_that_is_no_faster_replaces_an_original_that_the_chip_refuses(monkeypatch):
    pretend(monkeypatch, lambda graph: all(node.origin >= 0 for node in graph.nodes()))
    summary = optimize_fast(vocoder())
    assert (summary.changed, summary.check.verdict) == (True, "passed")


@pytest.mark.qualcomm
def test_the_refusal_says_why_the_plans_that_compile_were_dropped(monkeypatch):
    pretend(monkeypatch, lambda graph: all(node.origin >= 0 for node in graph.nodes()))
    monkeypatch.setattr(Gate, "objection_to", lambda *_: _core.Objection("emulator", "it is wrong"))
    with pytest.raises(wavefold.MismatchError, match=r"no good.* emulator check: it is wrong"):
        optimize_fast(vocoder())


@pytest.mark.qualcomm
def test_a_compile_that_timed_out_is_no_pass_and_no_failure(monkeypatch):
    pretend(monkeypatch, partial(has_op, "Tanh"), gave_up=True)
    summary = optimize_fast(vocoder(), leave_alone=["*"])
    assert summary.check.verdict == "inconclusive"
    assert "not known to compile for SM8650" in str(summary)


@pytest.mark.qualcomm
def test_reflected_padding_gets_a_plan_that_a_chip_with_no_where_compiles():
    net = Layers(opset=17)
    x = net.conv(net.pad(net.input(80, 32), 3, 3, "reflect"), 32, 7, pads=(0, 0))
    x = net.conv(net.op("LeakyRelu", x), 16, 16, stride=8, pads=(4, 4), output_padding=0)
    for dilation in (1, 3):
        padded = net.pad(net.op("LeakyRelu", x), dilation, dilation, "reflect")
        x = net.op("Add", x, net.conv(padded, dilation=dilation, pads=(0, 0)))
    model = net.model(x)
    assert optimize_fast(model, soc="SM8350").changed
    assert wavefold.verify("model.onnx", "out.onnx", on="emulator", soc="SM8350").passed
    assert emulated_snr(model, onnx.load("out.onnx")) > 50


@pytest.mark.qualcomm
def test_a_miscomputed_model_is_not_written_though_it_is_unchanged(cli, few_plans):
    few_plans(1)
    net = Layers()
    x = net.conv(net.conv(net.input(32, 256), kernel=1), dilation=64)
    saved(net.model(net.conv(net.op("CumSum", x, 1), kernel=1)))
    ran = cli("optimize", "model.onnx", "-o", "out.onnx", "--leave-alone", "Conv1")
    assert (ran.code, Path("out.onnx").exists()) == (1, False)
    assert "The cause is 'Conv1': the compiler miscomputes" in ran.err


@pytest.mark.qualcomm
def test_an_overflow_on_a_real_sample_names_its_layer(cli, few_plans):
    few_plans(1)
    net = Layers()
    x = net.conv(net.input(8, 64))
    saved(net.model(net.conv(net.op("Sqrt", net.op("Softplus", net.op("Mul", x, x))))))
    np.savez("loud.npz", input0=3000 * net.random.normal(size=(1, 8, 64)))
    ran = cli("optimize", "model.onnx", "-o", "out.onnx", "--sample", "loud.npz")
    assert (ran.code, Path("out.onnx").exists()) == (1, False)
    assert "The cause is 'Mul1': the compiler holds values in fp16" in ran.err
    assert "--sample" not in ran.err


@pytest.mark.parametrize("has_sample", [False, True])
def test_a_sample_is_asked_for_only_if_none_was_given(has_sample):
    flat, ramp = np.ones(99), np.arange(99.0)
    checks = (
        compare_exact("y", flat, flat, has_sample=has_sample),
        compare_snr("y", "real type", ramp, -ramp, ramp / 2, has_sample=has_sample),
    )
    assert {(c.verdict, "--sample" in c.detail) for c in checks} == {
        ("inconclusive", not has_sample)
    }


@pytest.mark.qualcomm
def test_channels_last_is_compared_with_the_model_as_given():
    plain, moved = (optimize_fast(vocoder(), channels_last=last) for last in (False, True))
    assert moved.moved_axes
    assert moved.ranking.before == plain.ranking.before


def padded_pool():
    net = Layers()
    x = net.op("AveragePool", net.input(32, 1000), kernel_shape=[5], pads=[2, 2])
    return net.model(net.conv(x, dilation=3))


@pytest.mark.qualcomm
def test_no_range_is_given_for_a_gain_that_is_not_from_folding():
    summary = optimize_fast(padded_pool())
    assert summary.ranking.speedup > 1
    assert summary.expected_gain.low is None
    assert "does not come from folding" in summary.expected_gain.basis


def test_an_original_that_the_device_finds_fastest_is_not_tidied():
    def measure(graphs, _):
        return [_core.Measurement("", 1 if has_op("AveragePool", g) else 9) for g in graphs]

    net = Layers()
    pool = net.op("AveragePool", net.input(32, 4000), kernel_shape=[3], pads=[1, 1])
    graph = to_graph(loaded(net.model(pool)))
    assert _core.optimize(graph, make_options()).respelled
    result = _core.optimize(graph, make_options(), None, None, measure)
    assert has_op("AveragePool", result.graph)
    assert [each.measured.microseconds for each in result.finalists if each.is_chosen] == [1]


@pytest.mark.qualcomm
def test_a_chip_with_no_fp16_ranks_a_quantized_model(tmp_path, monkeypatch, cli, few_plans):
    few_plans(1)
    phone = StandInPhone(tmp_path, monkeypatch)
    monkeypatch.setattr("wavefold.planning.last_round._RUNS", 1)
    phone.set(properties={"ro.soc.model": "SM7675", "ro.product.model": "phone"})
    quantized(vocoder())
    options = ["-o", "out.onnx", "--effort", "fast", "--rank-on", "adb", "--soc", "SM7675"]
    assert "quantize it first" in cli("optimize", saved(vocoder()), *options).err
    assert "Measured on" in cli("optimize", "quantized.onnx", *options).out

    Path("out.onnx").unlink()
    phone.set(crashing=list(range(9)))
    ran = cli("optimize", "quantized.onnx", *options)
    assert (ran.code, Path("out.onnx").exists()) == (1, False)
    assert "no plan ran correctly on the device" in ran.err
