"""Networks that lead to graphs which QAIRT 2.51 miscompiles. Only the emulator shows these."""

import re

import pytest
from onnxruntime.quantization import QuantType

from families import FAMILIES
from layers import Layers, emulated_snr, forced_plans
from onnx_samples import quantized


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
