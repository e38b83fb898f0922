"""Networks that lead to graphs which QAIRT 2.51 miscompiles. And the table that knows them."""

import re
from itertools import islice

import numpy as np
import onnx
import pytest
from onnxruntime.quantization import QuantType

from families import FAMILIES
from layers import Layers, emulated_snr, forced_plans, loaded
from onnx_samples import optimize_fast, quantized
from respellings import tensor
from wavefold import _core
from wavefold.formats.onnx import to_graph
from wavefold.options import make_options


def kernel_wholly_behind(net):
    return net.slice(net.conv(net.conv(net.input(8, 64)), pads=(3, 0)), 2, 0, 64)


def padded_crop(net):
    x = net.conv(net.input(8, 64), kernel=4, pads=(0, 3))
    return net.conv(net.op("Abs", net.pad(x, 1, 0)), kernel=1)


def row_into_rows(net):
    return net.conv(net.conv(net.input(8, 300)), stride=2)


def padded_tail(net):
    x = net.conv(net.input(8, 64), kernel=5, stride=2, dilation=2, pads=(1, 0), output_padding=0)
    return net.conv(FAMILIES["linear asymmetric"](net, x), kernel=5, stride=3, pads=(2, 5))


def column_into_a_row(net):
    return net.pad(net.conv(net.input(8, 135)), 2, 3, "reflect")


def column_into_channels_last(net):
    return net.op("Transpose", net.conv(net.input(64, 200), kernel=5), perm=[0, 2, 1])


def filter_with_repeated_edges(net):
    return FAMILIES["anti-aliased snake"](net, net.conv(net.input(8, 250), 64))


def two_unpadded_kernels(net):
    return net.conv(net.conv(net.input(8, 26), kernel=6, pads=(0, 0)), kernel=5, pads=(0, 0))


def lone_depthwise_tap(net):
    return FAMILIES["linear asymmetric"](net, net.conv(net.input(8, 33)))


@pytest.mark.qualcomm
@pytest.mark.parametrize(
    ("build", "bits", "layouts"),
    [
        (kernel_wholly_behind, 0, "8 rows of 8; 2 split"),
        (kernel_wholly_behind, 0, "1 row of 64; 2 split"),
        (padded_crop, 0, "1 row of 65; 2 split"),
        (padded_crop, 16, "1 row of 65; 2 split"),
        (padded_tail, 0, "8 rows of 5, 2 phases.*8 rows of 20"),
        (row_into_rows, 0, "1 row of 300'.*8 rows of [0-9]+; 1 stride as phases'"),
        (column_into_a_row, 8, "1 column of 140; 1 split"),
        (column_into_channels_last, 0, "1 column of 200'"),
        (filter_with_repeated_edges, 0, "8 rows of 32;.* in blocks.*2 phases"),
        (two_unpadded_kernels, 0, "1 column of 26'"),
        (lone_depthwise_tap, 8, "4 columns of 9; 1 stride"),
    ],
)
def test_the_emulator_agrees_with_the_cpu(build, bits, layouts, folder):
    net = Layers()
    model = net.model(build(net))
    if bits:
        model = quantized(model, activation_type=QuantType[f"QUInt{bits}"])
    plans = forced_plans(model, range(2000), plausible=True)
    result = next(result for result, forced in plans if re.search(layouts, str(forced.plan)))
    assert emulated_snr(model, result) > (25 if bits == 8 else 40)


@pytest.mark.qualcomm
def test_a_column_that_is_reshaped_to_a_row_is_known_to_go_wrong():
    net = Layers("hx1")
    column = net.op("Transpose", net.conv(net.input(64, 200), kernel=5), perm=[0, 2, 3, 1])
    model = net.model(net.op("Reshape", column, [1, 200, 64]))
    assert emulated_snr(model, model) < 10
    assert "reshaped_padded_conv" in faults_in(model)


def in_rows(net, rows, width, channels=8):
    return net.op("Reshape", net.input(channels, rows * width), [1, channels, rows, width])


def cropped(net, start=1):
    return net.slice(net.conv(net.input(32, 70)), net.time, start, start + 61)


def pooled(net, x, op, pad, **attributes):
    return net.op(op, x, kernel_shape=[1, 2], pads=[0, pad, 0, pad], **attributes)


def with_a_faint_channel(net, is_too_faint):
    weights = 100 * np.random.default_rng(0).normal(size=(8, 8, 1, 1))
    weights[0] *= 1e-6 if is_too_faint else 1e-2
    return net.op("Conv", net.input(8, 64), net.constant(weights))


def with_positions(net, batch):
    x = net.op("Add", tensor(net, batch, 16, 32), net.normal(16, 32, fan_in=1))
    return net.op("LayerNormalization", x, net.gains(32))


def gated(net, length):
    x = net.input(32, length)
    return net.op("Mul", net.op("Tanh", net.conv(x)), x)


# For each row of the table, a 1xW network that shows it, and one much like it that does not.
SHOWING = {
    "fused_squashing": lambda n, bad: n.op("Tanh" if bad else "Relu", n.conv(n.input(8, 64))),
    "fused_gelu": lambda n, bad: n.op("Gelu", n.conv(n.input(8, 64 - bad))),
    "padding_beyond_kernel": lambda n, bad: n.conv(n.input(8, 61), pads=(2 + bad, 0)),
    "kernel_on_unaligned_slice": lambda n, bad: n.conv(cropped(n, 4 - 3 * bad), pads=(0, 0)),
    "unaligned_pad": lambda n, bad: n.op("Abs", n.pad(cropped(n, int(bad)), 2, 0)),
    "joined_pad": lambda n, bad: n.op(
        "Concat", *[n.pad(n.input(8, 62), 2, 2)] * 2, axis=1 + 2 * bad
    ),
    "reshaped_padded_conv": lambda n, bad: n.op(
        "Reshape", n.conv(n.input(8, 320 - 20 * bad)), [1, 8, 10, 32 - 2 * bad]
    ),
    "halo_beyond_own_row": lambda n, bad: n.conv(n.input(32, 256), dilation=32 + bad),
    "overpadded_average": lambda n, bad: pooled(
        n, n.input(3, 64), "AveragePool", int(bad), count_include_pad=1
    ),
    "pad_ahead_of_max_pool": lambda n, bad: pooled(
        n, n.pad(n.input(8, 64), 2, 2, "constant" if bad else "edge"), "MaxPool", 0
    ),
    "row_within_its_halo": lambda n, bad: n.conv(in_rows(n, 8, 16), dilation=8 + 8 * bad),
    "large_folded_transpose": lambda n, bad: n.conv(in_rows(n, 8, 16384 + bad)),
    "lone_depthwise_tap": lambda n, bad: n.conv(in_rows(n, 9, 4), kernel=2 - bad, groups=8),
    "broadcast_ahead_of_norm": lambda n, bad: with_positions(n, 1 + bad),
    "tanh_on_16_samples": lambda n, bad: gated(n, 17 - bad),
    "vanishing_factor": with_a_faint_channel,
    "wide_weights_in_long_kernel": lambda n, bad: n.conv(n.input(32, 67), kernel=8 + bad),
    "long_sum": lambda n, bad: n.op("GlobalAveragePool", n.conv(in_rows(n, 8, 4096 + bad))),
}


def faults_in(model):
    return {kind for kind, _ in _core.find_faults(to_graph(loaded(model)))}


def showing(kind, bad):
    net = Layers("1xw")
    model = net.model(SHOWING[kind](net, bad))
    if kind == "vanishing_factor":
        return quantized(model, per_channel=True, weight_type=QuantType.QInt8)
    if kind in ("long_sum", "tanh_on_16_samples"):
        return quantized(model)
    if kind == "wide_weights_in_long_kernel":
        return quantized(model, weight_type=QuantType.QInt16)
    is_8_bit = kind == "lone_depthwise_tap"
    return quantized(model, activation_type=QuantType.QUInt8) if is_8_bit else model


@pytest.mark.parametrize("kind", _core.fault_kinds())
def test_each_fault_is_detected_and_its_near_miss_is_not(kind, folder):
    assert kind in faults_in(showing(kind, True))
    assert kind not in faults_in(showing(kind, False))


@pytest.mark.qualcomm
@pytest.mark.parametrize(
    "kind",
    ["kernel_on_unaligned_slice", "halo_beyond_own_row", "overpadded_average", "vanishing_factor"],
)
def test_the_detector_draws_the_line_where_the_emulator_does(kind, folder):
    wrong, right = showing(kind, True), showing(kind, False)
    assert emulated_snr(wrong, wrong) < 20 < 60 < emulated_snr(right, right)


@pytest.mark.qualcomm
@pytest.mark.parametrize("kind", ["broadcast_ahead_of_norm", "tanh_on_16_samples"])
def test_a_miscomputed_op_is_respelled_with_no_emulator(kind, folder):
    wrong, right = showing(kind, True), showing(kind, False)
    assert optimize_fast(wrong, emulator=False).hazards == []
    mended = onnx.load("out.onnx")
    assert emulated_snr(wrong, wrong) < 20
    assert min(emulated_snr(right, right), emulated_snr(wrong, mended)) > 50


@pytest.mark.qualcomm
@pytest.mark.parametrize("counts_padding", [0, 1])
def test_a_padded_average_of_stride_one_comes_out_right_with_no_emulator(counts_padding, folder):
    net = Layers()
    window = {"kernel_shape": [3], "pads": [1, 1], "count_include_pad": counts_padding}
    model = net.model(net.op("AveragePool", net.input(8, 64), **window))
    optimize_fast(model)
    assert emulated_snr(model, model) < 20 < 60 < emulated_snr(model, onnx.load("out.onnx"))


@pytest.mark.qualcomm
@pytest.mark.parametrize(
    ("kernel", "stride", "start"), [(4, 2, 1), (4, 2, 2), (5, 2, 2), (5, 2, 3)]
)
def test_a_transposed_convolution_on_an_unaligned_slice(kernel, stride, start, folder):
    net = Layers("1xw")
    x = net.conv(cropped(net, start), kernel=kernel, stride=stride, output_padding=0)
    model = net.model(x)
    is_wrong = emulated_snr(model, model) < 20
    assert is_wrong == (start * stride >= kernel)
    assert is_wrong == ("kernel_on_unaligned_slice" in faults_in(model))
    for _, forced in forced_plans(model, range(12), plausible=True):
        assert "kernel_on_unaligned_slice" not in dict(_core.find_faults(forced.graph))


def test_a_vanishing_factor_is_named_and_keeps_no_layer_from_being_rewritten(folder):
    net = Layers("1xw")
    wide = net.conv(with_a_faint_channel(net, True), 32, kernel=16, stride=16, output_padding=0)
    model = net.model(net.conv(net.op("LeakyRelu", wide), kernel=7, dilation=3))
    summary = optimize_fast(quantized(model, per_channel=True, weight_type=QuantType.QInt8))
    assert summary.regions[0].rewritten and "vanishing_factor" in {
        each.kind for each in summary.hazards
    }


@pytest.mark.qualcomm
def test_a_long_kernel_with_16_bit_weights_is_rewritten_until_it_is_precise(folder):
    wrong, right = (showing("wide_weights_in_long_kernel", bad) for bad in (True, False))
    optimize_fast(wrong)
    mended = onnx.load("out.onnx")
    assert emulated_snr(wrong, wrong) < 45
    assert min(emulated_snr(right, right), emulated_snr(wrong, mended)) > 60


SPOILING = set(SHOWING) - {"fused_gelu", "row_within_its_halo", "large_folded_transpose"}


@pytest.mark.parametrize("family", FAMILIES)
def test_no_plausible_plan_shows_a_fault(family):
    net = Layers()
    x = FAMILIES[family](net, net.conv(net.input(4, 200), 8, 4, pads=(0, 3)))
    for _, forced in forced_plans(net.model(net.conv(x, dilation=2)), range(12), plausible=True):
        found = [each for each in _core.find_faults(forced.graph) if each[0] in SPOILING]
        assert found == [], forced.plan


def test_a_pad_ahead_of_a_join_is_written_twice():
    net = Layers()
    x = net.input(8, 62)
    model = net.model(net.conv(net.op("Concat", net.pad(x, 2, 2), x, axis=2)))
    assert "joined_pad" in faults_in(model)
    assert not any("joined_pad" in faults_in(result) for result, _ in forced_plans(model, range(8)))


@pytest.mark.parametrize("channels", [32, 256])
def test_a_halo_as_long_as_a_row_gets_a_layout_that_holds_it(channels):
    net = Layers()
    graph = to_graph(loaded(net.model(net.conv(net.input(channels, 2048), dilation=256))))
    plans = [_core.force_random_plan(graph, s, True, _core.Precision.fp16) for s in range(12)]
    for plan in (*plans, _core.optimize(graph, make_options())):
        assert _core.find_faults(plan.graph) == []


@pytest.mark.qualcomm
def test_chunks_are_right_on_the_emulator():
    net = Layers()
    x = net.conv(net.op("LeakyRelu", net.conv(net.input(32, 1024), dilation=3)), kernel=7)
    model = net.model(net.conv(x, kernel=4, stride=2, output_padding=0))
    chunked = (
        result
        for result, forced in forced_plans(model, range(400))
        if "chunks" in str(forced.plan) and not _core.find_faults(forced.graph)
    )
    for result in islice(chunked, 3):
        assert emulated_snr(model, result) > 55
    assert next(chunked)


@pytest.mark.qualcomm
def test_a_quantized_average_keeps_its_precision(folder):
    net = Layers()
    model = net.model(FAMILIES["average pool"](net, net.conv(net.input(8, 509))))
    model = quantized(model, activation_type=QuantType.QUInt16)
    [(result, _)] = forced_plans(model, [0], plausible=True)
    assert emulated_snr(model, result) > emulated_snr(model, model) - 3


@pytest.mark.qualcomm
@pytest.mark.parametrize("opset", [13, 17])
def test_a_layer_norm_that_is_spelled_out_keeps_its_precision(opset):
    """Runtimes fuse it only along the last axis, and with its gain and bias."""
    net = Layers(opset=opset)
    x = net.input(64, 200)
    for _ in range(3):
        y = net.op("Transpose", net.conv(x, dilation=3), perm=[0, 2, 1])
        centred = net.op("Sub", y, net.mean(y, -1))
        spread = net.op("Sqrt", net.op("Add", net.mean(net.op("Pow", centred, 2.0), -1), 1e-5))
        y = net.op(
            "Add", net.op("Mul", net.op("Div", centred, spread), net.gains(64)), net.normal(64)
        )
        x = net.op("Transpose", y, perm=[0, 2, 1])
    model = net.model(x)
    [(result, _)] = forced_plans(model, [0], plausible=True)
    onnx.checker.check_model(result, full_check=True)
    assert emulated_snr(model, result) > emulated_snr(model, model) - 0.5
