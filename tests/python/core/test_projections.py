"""The gains and biases that a linear layer makes of a style vector, as in AdaIN and FiLM."""

import numpy as np
import pytest
from onnx import helper

from families import snake
from layers import Layers, assert_exact, count_ops, emulated_snr, forced_plans, loaded
from wavefold import _core
from wavefold.formats.onnx import to_graph
from wavefold.options import make_options

STYLE, CHANNELS = 6, 8


def style_of(net, batch=1):
    value = helper.make_tensor_value_info("style", 1, [batch, STYLE])
    net.graph.input.append(value)
    net.types["style"] = value.type
    return "style"


def gemm(net, style, **attributes):
    weights = net.normal(2 * CHANNELS, STYLE, fan_in=STYLE)
    return net.op("Gemm", style, weights, net.normal(2 * CHANNELS), transB=1, **attributes)


def matmul(net, style):
    product = net.op("MatMul", style, net.normal(STYLE, 2 * CHANNELS, fan_in=STYLE))
    return net.op("Add", net.normal(2 * CHANNELS), product)


def bare_gemm(net, style):
    return net.op("Gemm", style, net.normal(STYLE, 2 * CHANNELS, fan_in=STYLE))


HALVES = {
    "slice": lambda net, v: [net.slice(v, 1, 0, CHANNELS), net.slice(v, 1, -CHANNELS, 99)],
    "split": lambda net, v: net.op("Split", v, [CHANNELS] * 2, axis=1, outputs=2),
    "alternate": lambda net, v: [net.slice(v, 1, 0, 99, 2), net.slice(v, 1, -1, -99, -2)],
}


def film(linear=gemm, halves="slice", form="1d", batch=1, length=61, also_returns_gain=False):
    net = Layers(form)
    x = net.conv(net.input(4, length, batch), CHANNELS)
    both = net.op("Reshape", linear(net, style_of(net, batch)), [batch, -1, *net.spatial(1)])
    gain, bias = HALVES[halves](net, both)
    gain = net.op("Add", gain, 1.0)
    bias = net.op("Sub", net.by_channel(x), net.op("Div", bias, 3.0))
    y = net.conv(snake(net, net.op("Add", net.op("Mul", gain, x), bias)))
    return net.model(y, *[gain] * also_returns_gain)


@pytest.mark.parametrize("form", ["1d", "1xw", "hx1"])
@pytest.mark.parametrize("halves", HALVES)
@pytest.mark.parametrize("linear", [gemm, matmul, bare_gemm])
def test_each_vector_comes_straight_from_the_style(linear, halves, form):
    assert_exact(film(linear, halves, form), range(4), kept=())


@pytest.mark.parametrize(
    ("changes", "further"),
    [
        ({"batch": 2}, ()),
        ({"also_returns_gain": True}, ()),
        ({"linear": lambda net, style: gemm(net, style, alpha=0.5)}, ()),
        ({"linear": lambda net, style: gemm(net, style, beta=0.5)}, ()),
        ({"linear": lambda net, style: net.op("Tanh", gemm(net, style))}, ("Tanh",)),
    ],
)
def test_any_other_way_to_the_vectors_stays(changes, further):
    kept = ("Gemm", "Reshape", "Slice", "Add", "Sub", "Div", *further)
    for result in assert_exact(film(**changes), range(4), kept):
        assert count_ops(result, "Gemm") == 1


def test_a_factor_that_fp16_weights_could_not_take_stays_apart():
    def loud(net, style):
        weights = np.full((STYLE, 2 * CHANNELS), 1000.0)
        return net.op("Mul", net.op("MatMul", style, weights), 100.0)

    for result, _ in forced_plans(film(loud), range(2)):
        assert count_ops(result, "MatMul") == 1


@pytest.mark.parametrize(("leave_alone", "linear_layers"), [([], 0), (["Gemm*"], 1)])
def test_a_linear_layer_that_is_left_alone_stays(leave_alone, linear_layers):
    options = make_options(effort="fast", leave_alone=leave_alone)
    result = _core.optimize(to_graph(loaded(film(length=4000))), options)
    assert result.changed
    assert sum(node.op == "Gemm" for node in result.graph.nodes()) == linear_layers


@pytest.mark.qualcomm
def test_the_emulator_computes_the_projections():
    model = film()
    for result, _ in forced_plans(model, range(2), plausible=True):
        assert emulated_snr(model, result) > emulated_snr(model, model) - 3
