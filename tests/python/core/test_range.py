"""Tensors that leave fp16's range are scaled back into it, or their layer is named."""

import numpy as np
import onnx
import pytest

import wavefold
from layers import Layers, count_ops, emulated_snr, feeds_for, run
from onnx_samples import assert_close, optimize_fast, saved
from wavefold.check.compare import snr_db

pytestmark = pytest.mark.usefixtures("folder")


def spectrum(net, gain):
    weight = net.constant(gain * net.random.normal(size=(8, 1, 16)))
    return net.op("Conv", net.input(1, 400), weight, net.normal(8, fan_in=gain**-2), strides=[8])


def power(net, gain):
    x = spectrum(net, gain)
    return net.op("Conv", net.op("Mul", x, x), net.gains(4, 8, 1))


def stft_power(net, gain):
    x = net.op("Mul", net.op("Transpose", net.input(1, 400), perm=[0, 2, 1]), gain)
    return net.op("ReduceSumSquare", net.op("STFT", x, np.int64(8), np.hanning(32)), [-1])


def normalized(net, gain):
    x = net.op("Pow", spectrum(net, gain), 2.0)
    return net.op("Div", x, net.mean(x, 2))


EXCURSIONS = {
    "log": lambda net: net.op("Log", net.op("Add", power(net, 3000.0), 1.0)),
    "clipped log": lambda net: net.op("Log", net.op("Clip", power(net, 300.0), 0.1, 3e38)),
    "root": lambda net: net.op("Sqrt", power(net, 300.0)),
    "fourth root": lambda net: net.op("Pow", power(net, 3e4), 0.25),
    "stft": lambda net: net.op("Log", net.op("Add", stft_power(net, 8000.0), 1e5)),
    "ratio": lambda net: normalized(net, 1000.0),
    "norm": lambda net: net.op(
        "InstanceNormalization", power(net, 300.0), net.gains(4), net.gains(4)
    ),
    "length": lambda net: net.op("ReduceL2", spectrum(net, 300.0), [1]),
    "faint log": lambda net: net.op("Log", net.op("Add", power(net, 1e-5), 1e-12)),
    "faint ratio": lambda net: normalized(net, 1e-5),
}


def in_fp16(model, feeds):
    """Its output with every float tensor rounded to fp16, which turns an overflow into infinity."""
    model = onnx.shape_inference.infer_shapes(model)
    floats = {v.name for v in model.graph.value_info if v.type.tensor_type.elem_type == 1}
    nodes = []
    for node in model.graph.node:
        nodes.append(node)
        if (name := node.output[0]) in floats:
            node.output[0] = f"{name} exact"
            nodes.append(onnx.helper.make_node("Cast", node.output, [f"{name} half"], to=10))
            nodes.append(onnx.helper.make_node("Cast", [f"{name} half"], [name], to=1))
    graph = model.graph
    rounded = onnx.helper.make_graph(nodes, "g", graph.input, graph.output, graph.initializer)
    return run(
        onnx.helper.make_model(rounded, opset_imports=model.opset_import, ir_version=10), feeds
    )[0]


@pytest.mark.parametrize("name", EXCURSIONS)
def test_a_power_of_two_moves_through_linear_ops(name):
    net = Layers()
    model = net.model(EXCURSIONS[name](net))
    sample = {x: noise / 5 for x, noise in feeds_for(model).items()}  # near full scale
    summary = optimize_fast(model, sample=sample)
    result, [expected] = onnx.load("out.onnx"), run(model, sample)
    assert any("fp16" in each.what for each in summary.respelled)
    assert (summary.check.verdict, summary.hazards) == ("passed", [])
    assert_close(run(result, sample)[0], expected)
    assert snr_db(expected, in_fp16(result, sample)) > 50
    assert name == "length" or snr_db(expected, in_fp16(model, sample)) < 20


def test_the_sample_decides_the_range():
    net = Layers()
    model = net.model(net.op("Log", power(net, 1.0)))
    assert optimize_fast(model).respelled == []
    loud = {name: 8000 * x for name, x in feeds_for(model).items()}
    assert optimize_fast(model, sample=loud).respelled


def test_a_layer_that_cannot_be_scaled_is_named_and_does_not_pass():
    net = Layers()
    x = net.op("Exp", spectrum(net, 2.0))
    summary = optimize_fast(net.model(net.op("Log", net.op("ReduceSum", x, [1]))))
    assert [(each.layer, each.kind) for each in summary.hazards] == [("Exp1", "fp16_range")]
    assert summary.check.verdict == "inconclusive"
    assert "'Exp1'" in str(summary)


@pytest.mark.parametrize("gain", [1, 1e-4], ids=["noise for 16-bit samples", "near silence"])
def test_a_tensor_that_is_faint_only_on_this_input_is_not_raised(gain):
    net = Layers()
    model = net.model(net.op("Log", net.op("Add", power(net, 2.0**-15 / gain), 1e-6)))
    summary = optimize_fast(model, sample={x: gain * y for x, y in feeds_for(model).items()})
    assert summary.respelled == []


def test_a_floor_that_rounds_to_zero_does_not_pass():
    net = Layers()
    summary = optimize_fast(net.model(net.op("Log", net.op("Add", power(net, 3000.0), 1e-3))))
    assert ([each.layer for each in summary.hazards], summary.check.verdict) == (
        ["Log4"],
        "inconclusive",
    )


def test_work_ahead_of_several_readers_is_not_repeated():
    net = Layers()
    x = power(net, 300.0)
    for _ in range(6):
        normed = net.op("InstanceNormalization", x, net.gains(4), net.gains(4))
        x = net.op("Add", net.op("Mul", x, 3.0), net.conv(normed))
    model = net.model(net.op("Sqrt", net.op("Sqrt", net.op("Abs", x))))
    assert optimize_fast(model).respelled
    assert count_ops(onnx.load("out.onnx"), "Add") == 6


@pytest.mark.parametrize(
    ("reader", "fill"), [("Softmax", -1e9), ("ReduceMax", -1e9), ("ReduceMin", 1e9)]
)
def test_a_masks_huge_constant_is_left_alone(reader, fill):
    net = Layers()
    x = net.op("Where", np.arange(49) < 40, spectrum(net, 1.0), fill)
    summary = optimize_fast(net.model(net.op(reader, x)))
    assert (summary.respelled, summary.hazards) == ([], [])


@pytest.mark.qualcomm
def test_a_log_spectrum_of_16_bit_samples_is_right_on_the_emulator(few_plans):
    few_plans(1)
    net = Layers()
    model = net.model(EXCURSIONS["log"](net))
    assert wavefold.optimize(saved(model), "out.onnx").passed_on_emulator
    assert emulated_snr(model, onnx.load("out.onnx")) > 60
