"""Ops that are removed, respelled or read as a pattern, and lengths that ONNX infers wrongly."""

import numpy as np
import onnx
import pytest

import wavefold
from families import FAMILIES
from layers import Layers, assert_exact, count_ops, forced_plans, run
from onnx_samples import add_weight, assert_same_outputs, optimize_fast, parsed, saved

pytestmark = pytest.mark.usefixtures("folder")


def between_convs(body, length=1031, **weights):
    text = f"""g (float[1,32,{length}] x) => (float[1,32,?] y) {{
        a = Conv<pads = [3, 3], dilations = [3]>(x, w) {body}
        y = Conv<pads = [3, 3], dilations = [3]>(b, w) }}"""
    return parsed(text, opset=19, w=(32, 32, 3), **weights)


@pytest.mark.parametrize(
    ("body", "length", "expected"),
    [
        ("MaxPool<kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>(a)", 1031, 516),
        (
            "AveragePool<kernel_shape = [2], strides = [2], pads = [1, 1], ceil_mode = 1>(a)",
            1031,
            516,
        ),
        (
            'ConvTranspose<strides = [2], auto_pad = "SAME_UPPER", output_padding = [1]>(a, w)',
            1001,
            2002,
        ),
        ('MaxPool<kernel_shape = [3], dilations = [2], auto_pad = "SAME_UPPER">(a)', 1031, 1029),
    ],
)
def test_a_length_is_the_runtimes(body, length, expected):
    summary = optimize_fast(between_convs(f"b = {body}", length))
    assert (summary.changed, summary.check.verdict) == (True, "passed")
    assert run(onnx.load("out.onnx"))[0].shape[2] == expected
    assert_same_outputs("model.onnx", "out.onnx")


@pytest.mark.parametrize("counts_padding", [0, 1])
@pytest.mark.parametrize(
    "window",
    [
        "kernel_shape = [4], strides = [3], pads = [1, 1]",
        "kernel_shape = [2], pads = [1, 1]",
        "kernel_shape = [3], strides = [2], pads = [1, 1], ceil_mode = 1",
        "kernel_shape = [5], strides = [4], ceil_mode = 1",
        'kernel_shape = [4], auto_pad = "SAME_LOWER"',
    ],
)
def test_a_padded_average_becomes_a_convolution(window, counts_padding):
    body = f"b = AveragePool<{window}, count_include_pad = {counts_padding}>(a)"
    assert_exact(between_convs(body, 62), range(6))


def test_what_does_nothing_is_removed_outside_regions_too():
    net = Layers()
    pooled = net.pad(net.mean(net.input(8, 50), 2), 0, 0, "reflect")
    x = net.op("Where", np.zeros((1, 1, 1), bool), -np.inf, net.op("Tile", pooled, [1, 1, 1]))
    summary = optimize_fast(net.model(net.op("Relu", x)))
    assert [each.layer for each in summary.respelled] == ["Pad1", "Tile2", "Where3"]
    assert [node.op_type for node in onnx.load("out.onnx").graph.node] == ["ReduceMean", "Relu"]
    assert summary.check.passed
    assert optimize_fast(net.model(x), leave_alone=["Pad1", "Tile2"]).respelled == []


def test_explain_names_the_ops_that_cost_more_than_their_work():
    net = Layers()
    x = FAMILIES["edge average"](net, net.pad(net.conv(net.input(8, 64)), 0, 0, "reflect"))
    findings = wavefold.explain(saved(net.model(x))).models[0].findings
    layers = {finding.kind: finding.layers for finding in findings}
    assert (layers["does_nothing"], layers["edge_average"]) == (["Pad1"], ["AveragePool2"])


def test_a_pixel_shuffle_is_read_in_either_order_of_channels():
    for blocks, order in (([1, 4, 3, 40], [0, 1, 3, 2]), ([1, 3, 4, 40], [0, 2, 3, 1])):
        net = Layers()
        x = net.op(
            "Transpose", net.op("Reshape", net.conv(net.input(4, 40), 12), blocks), perm=order
        )
        assert_exact(net.model(net.conv(net.op("Reshape", x, [1, 4, 120]))))


def test_a_shuffle_that_does_not_interleave_ends_the_region():
    net = Layers()
    x = net.op(
        "Transpose",
        net.op("Reshape", net.conv(net.input(4, 40), 12), [1, 3, 4, 40]),
        perm=[0, 2, 1, 3],
    )
    model = net.model(net.conv(net.op("Reshape", x, [1, 4, 120])))
    assert_exact(model, kept=["Reshape", "Transpose"])


@pytest.mark.parametrize("rate", [2, 5])
def test_dilation_by_way_of_the_batch_is_a_dilated_convolution(rate):
    net = Layers()
    x = net.op("Pad", net.input(60, 6), [0, rate, 0, 0, rate, 0])  # time, then channels
    x = net.op("Transpose", net.op("Reshape", x, [-1, rate, 6]), perm=[1, 2, 0])
    x = net.op("Transpose", net.conv(x, 4, pads=(0, 0)), perm=[2, 0, 1])
    assert_exact(net.model(net.op("Relu", net.op("Reshape", x, [1, -1, 4]))))


def test_rms_and_lp_norms_stay_in_the_region():
    net = Layers(opset=23)
    x = net.op("LpNormalization", net.conv(net.input(4, 61), 8), axis=1)
    x = net.op("RMSNormalization", net.op("Transpose", x, perm=[0, 2, 1]), net.gains(8))
    assert_exact(net.model(net.conv(net.op("Transpose", x, perm=[0, 2, 1]))))


def test_an_l2_norm_as_pytorch_exports_it_stays_in_the_region():
    net = Layers()
    x = net.conv(net.input(4, 61), 8)
    norm = net.op("Expand", net.op("Clip", net.op("ReduceL2", x, [1]), 1e-12), net.shape(x))
    assert_exact(net.model(net.conv(net.op("Div", x, norm))))


def test_an_expand_stays_if_it_alone_gives_a_result_its_shape():
    net = Layers()
    x = net.conv(net.input(4, 61), 1)
    wide = net.op("Expand", x, [1, 8, 61])
    assert_exact(net.model(net.conv(net.op("Mul", x, wide))), kept=["Expand"])


@pytest.mark.parametrize(
    ("method", "shape"),
    [
        ("folded kernel", {"kernel": 37}),
        ("folded kernel", {"kernel": 16, "groups": 4, "pads": (15, 0)}),
        ("folded kernel", {"kernel": 40, "stride": 2, "groups": 4}),
        ("folded kernel", {"kernel": 50, "stride": 3, "pads": (0, 7)}),
        ("folded kernel", {"kernel": 130, "stride": 8, "groups": 2}),
        ("vertical", {"kernel": 4, "dilation": 9, "groups": 2}),
        ("by phase", {"kernel": 8, "stride": 4, "pads": (2, 2), "output_padding": 0}),
        ("by phase", {"kernel": 2, "stride": 5, "pads": (0, 1), "output_padding": 2}),
        ("in blocks", {"kernel": 5, "dilation": 2, "groups": 64}),
        ("in blocks", {"kernel": 6, "stride": 2, "groups": 16}),
        ("in blocks", {"kernel": 7, "stride": 3, "output_padding": 1, "groups": 4}),
        ("as given", {"kernel": 5, "stride": 3, "pads": (1, 3)}),
        ("as given", {"kernel": 7, "stride": 3, "pads": (2, 1), "output_padding": 0, "groups": 2}),
    ],
)
def test_each_method_for_a_special_kind_of_kernel_is_exact(method, shape):
    net = Layers()
    model = net.model(net.conv(net.conv(net.input(64, 99, 2), **shape), 4, 1))
    plans = enumerate(forced_plans(model, range(40)))
    seeds = [seed for seed, (_, forced) in plans if method in forced.plan[0]]
    assert len(seeds) > 1
    assert_exact(model, seeds)


def qlinear_convs(per_channel, opset=17):
    model = parsed(
        """g (float[1,32,2001] x) => (float[1,32,2001] y) { q = QuantizeLinear(x, s, z)
        a = QLinearConv<pads = [2, 2]>(q, s, z, w, ws, wz, s, z, bias)
        b = QLinearConv<pads = [4, 4], dilations = [2]>(a, s, z, w, ws, wz, s, z)
        y = DequantizeLinear(b, s, z) }""",
        opset,
    )
    random = np.random.default_rng(0)
    scales = random.uniform(1e-3, 3e-3, [32] * per_channel).astype(np.float32)
    constants = {"s": np.float32(0.04), "z": np.uint8(128), "ws": scales}
    constants |= {
        "w": random.integers(-64, 64, [32, 32, 5], np.int8),
        "wz": np.zeros_like(scales, np.int8),
    }
    for name, values in (constants | {"bias": random.integers(-999, 999, 32, np.int32)}).items():
        add_weight(model, name, values)
    return model


def rewritten_as_qdq(model):
    summary = optimize_fast(model)
    result = onnx.load("out.onnx")
    assert (summary.regions[0].rewritten, count_ops(result, "QLinearConv")) == (True, 0)
    assert np.abs(run(result)[0] - run(model)[0]).max() < 1.5 * 0.04  # one step of the grid
    return summary


@pytest.mark.parametrize("per_channel", [False, True])
def test_a_qlinear_conv_becomes_qdq_and_is_rewritten(per_channel):
    assert rewritten_as_qdq(qlinear_convs(per_channel)).check.passed


def test_a_scale_for_each_channel_is_kept_in_an_opset_whose_dequantize_has_no_axis():
    rewritten_as_qdq(qlinear_convs(per_channel=True, opset=11))
