"""QDQ and fp16 models keep their scales and types through every layout."""

import numpy as np
import pytest
from onnx import TensorProto, numpy_helper
from onnxruntime.quantization import QuantType

from families import FAMILIES
from layers import Layers, feeds_for, forced_plans, loaded, run
from onnx_samples import in_fp16, quantized
from wavefold import _core
from wavefold.check.checker import Checker
from wavefold.formats.onnx import to_graph
from wavefold.formats.onnx.built import OnnxBuilt
from wavefold.formats.onnx.source import OnnxSource
from wavefold.formats.onnx.staging import stage_graph
from wavefold.qnn.estimator import Estimator

KINDS = {
    "w8a16": {"activation_type": QuantType.QUInt16},
    "w8a8": {"activation_type": QuantType.QUInt8},
    "w8a16 per channel": {
        "activation_type": QuantType.QUInt16,
        "weight_type": QuantType.QInt8,
        "per_channel": True,
    },
    "w8a8 per channel": {
        "activation_type": QuantType.QUInt8,
        "weight_type": QuantType.QInt8,
        "per_channel": True,
    },
}
BLOCKS = [
    "grouped",
    "depthwise transposed",
    "causal",
    "reflect",
    "crop",
    "nearest",
    "linear",
    "average pool",
    "max pool",
    "gated",
    "coupling",
    "mask",
    "masked fill",
    "elu",
    "prelu",
    "constants",
    "instance norm",
    "squeeze and excite",
    "edge filter",
]


def network(family):
    net = Layers(opset=21)
    x = net.conv(net.input(4, 31), 8, 4, stride=2, output_padding=1)
    x = FAMILIES[family](net, net.conv(net.op("LeakyRelu", x), dilation=3))
    return net.model(net.op("Relu", net.conv(x, 4, stride=2)))


def assert_checks_pass(model, seeds):
    checker = Checker(OnnxSource(loaded(model), feeds_for(model)))
    results = []
    for result, forced in forced_plans(model, seeds):
        assert [(refusal.layer, refusal.reason) for refusal in forced.refusals] == []
        checks = checker.check(OnnxBuilt(loaded(result), loaded(model))).checks
        assert all(check.verdict != "failed" for check in checks), (checks, forced.plan)
        assert any(check.method == "float32" and check.verdict == "passed" for check in checks)
        results.append(result)
    return results


@pytest.mark.parametrize(
    ("family", "kind"), [(family, list(KINDS)[i % 4]) for i, family in enumerate(BLOCKS)]
)
def test_quantized_families(family, kind, folder):
    assert_checks_pass(quantized(network(family), **KINDS[kind]), range(5))


@pytest.mark.parametrize("kind", ["w8a16", "w8a8 per channel"])
@pytest.mark.qualcomm
def test_no_quantized_op_falls_to_the_cpu(kind, folder):
    target = _core.find_chip("SM8650").target
    with Estimator(stage_graph) as estimator:
        pending = {}
        for seed, family in enumerate(BLOCKS):
            model = quantized(network(family), **KINDS[kind])
            [(result, _)] = forced_plans(model, [seed], plausible=True)
            graphs = [to_graph(loaded(each)) for each in (model, result)]
            pending[family] = [estimator.submit(graph, target, 60) for graph in graphs]
        found = {family: [wait() for wait in waits] for family, waits in pending.items()}
    worse = {
        family: (after.failure, after.ops_off_chip)
        for family, (before, after) in found.items()
        if after.failure or after.ops_off_chip > before.ops_off_chip
    }
    assert not worse


@pytest.mark.parametrize("weights", [QuantType.QInt4, QuantType.QUInt4])
def test_four_bit_weights_are_rearranged_and_stay_so(weights, folder):
    kind = {"activation_type": QuantType.QUInt16, "weight_type": weights, "per_channel": True}
    model = quantized(network("grouped"), **kind)
    for result in assert_checks_pass(model, range(4)):
        stored = {tensor.data_type for tensor in result.graph.initializer if len(tensor.dims) == 4}
        assert weights.tensor_type in stored
        assert not stored & {TensorProto.INT8, TensorProto.FLOAT}


@pytest.mark.parametrize("kind", KINDS)
def test_scales_and_zero_points_are_carried_through(kind, folder):
    model = quantized(network("causal"), **KINDS[kind])

    def floats(each):
        arrays = (numpy_helper.to_array(tensor) for tensor in each.graph.initializer)
        return {float(value) for array in arrays if array.dtype.kind == "f" for value in array.flat}

    for result in assert_checks_pass(model, range(8)):
        assert floats(result) <= floats(model)
        writers = {name: node.op_type for node in result.graph.node for name in node.output}
        convs = [node for node in result.graph.node if node.op_type == "Conv"]
        assert {writers[name] for node in convs for name in node.input} == {"DequantizeLinear"}
        step = numpy_helper.to_array(
            next(t for t in model.graph.initializer if t.name == model.graph.node[-1].input[1])
        )
        np.testing.assert_allclose(run(result)[0], run(model)[0], rtol=0, atol=8 * step)


@pytest.mark.parametrize(
    "family",
    [
        *("grouped", "reflect", "gated", "snake", "constants", "adain", "max pool"),
        *("batch norm", "masked fill", "anti-aliased snake"),
    ],
)
def test_fp16_families(family):
    for result in assert_checks_pass(in_fp16(network(family)), range(4)):
        assert run(result)[0].dtype == np.float16


@pytest.mark.parametrize("family", ["instance norm", "squeeze and excite"])
def test_an_fp16_statistic_is_rounded_no_more_than_it_was(family):
    net = Layers()
    model = net.model(FAMILIES[family](net, net.conv(net.input(4, 2100), 8)))
    assert_checks_pass(in_fp16(model), range(6))


def test_an_fp16_average_of_three_is_left_alone():
    [(_, forced)] = forced_plans(in_fp16(network("average pool")), [0])
    assert ["fp16 cannot hold" in refusal.reason for refusal in forced.refusals] == [True]
