"""Simplifications fire where they are exact, and what has no exact rewrite is left alone."""

import numpy as np
import pytest
from onnx import numpy_helper

from families import FAMILIES
from layers import Layers, assert_exact, count_ops, forced_plans, loaded, run
from wavefold import _core
from wavefold.formats.onnx import to_graph, to_model
from wavefold.formats.onnx.nodes import attribute
from wavefold.formats.onnx.write import to_proto
from wavefold.networks import long_stage
from wavefold.options import make_options


def between_convs(block, length=64, **options):
    net = Layers(**options)
    return net.model(net.conv(block(net, net.conv(net.input(4, length), 8))))


def planned(model, **options):
    return _core.optimize(to_graph(loaded(model)), make_options(effort="fast", **options))


def test_constant_arithmetic_moves_into_the_weights():
    def block(net, x):
        x = net.op("Add", net.op("Mul", x, net.by_channel(x)), np.zeros((1, 8, 64)))
        return net.op("LeakyRelu", net.op("Div", net.op("Relu", x), 3.0))

    for result in assert_exact(between_convs(block)):
        assert [count_ops(result, op) for op in ("Mul", "Add", "Div")] == [0, 0, 0]


def test_a_negative_factor_does_not_pass_through_relu():
    assert_exact(
        between_convs(lambda net, x: net.op("Relu", net.op("Mul", net.op("Sin", x), -2.0)))
    )


@pytest.mark.parametrize("factor", [1e6, 1e-6])
def test_a_factor_stays_out_of_weights_that_fp16_could_not_hold(factor):
    for result in assert_exact(between_convs(lambda net, x: net.op("Mul", x, factor))):
        assert count_ops(result, "Mul") > 0


def test_a_channel_flip_moves_into_the_weights():
    model = between_convs(lambda net, x: net.slice(net.op("Relu", x), 1, -1, -9, -1))
    for result in assert_exact(model):
        assert {node.name.split("/")[0] for node in result.graph.node} == {
            "Conv0",
            "Relu1",
            "Conv3",
        }


def test_a_gate_may_get_one_tanh_whose_factors_move_into_the_weights():
    spellings = {
        tuple(count_ops(result, op) / count_ops(result, "Tanh") for op in ("Sigmoid", "Mul"))
        for result in assert_exact(between_convs(FAMILIES["gated"]))
    }
    assert spellings == {(1, 1), (0, 1)}


def test_anti_aliased_activations_share_two_stages_and_keep_their_phases():
    def block(net, x):
        for _ in range(3):
            x = net.conv(FAMILIES["anti-aliased snake"](net, x))
        return x

    result = planned(between_convs(block, length=4096))
    low, high = (stage for stage in result.regions[0].stages if stage.channels == 8)
    assert (low.length, high.length, high.phases) == (4096, 8192, 2 * low.phases)
    assert low.phases > 1


def test_a_kernel_for_each_phase_has_no_zeros():
    net = Layers()
    model = net.model(net.conv(net.input(32, 64), 32, 8, stride=4, pads=(2, 2), output_padding=0))
    by_phase = ((each, forced.plan[0]) for each, forced in forced_plans(model, range(60)))
    plans = (each for each, plan in by_phase if "by phase" in plan and "chunks" not in plan)
    kernels = [t for plan in plans for t in plan.graph.initializer if t.dims[2:] == [1, 1]]
    kernels = [t for t in kernels if t.data_type == t.FLOAT]
    assert len(kernels) > 4
    assert all(numpy_helper.to_array(t).all() for t in kernels)


def test_a_square_becomes_a_product():
    for result in assert_exact(between_convs(FAMILIES["snake"])):
        assert count_ops(result, "Pow") == 0


def test_the_factors_of_a_snake_move_into_its_neighbours():
    for result in assert_exact(between_convs(FAMILIES["true snake"])):
        assert not [node for node in result.graph.node if attribute(node, "group", 1) > 1]


@pytest.mark.parametrize(("alpha", "shrink", "left"), [(0.01, 100, 2), (0.5, 2.01, 1), (0.5, 2, 0)])
def test_a_snake_keeps_factors_that_are_extreme_or_do_not_cancel(alpha, shrink, left):
    def block(net, x):
        wave = net.op("Sin", net.op("Mul", x, alpha))
        return net.op("Add", x, net.op("Mul", wave, float(shrink)))

    for result in assert_exact(between_convs(block)):
        assert count_ops(result, "Mul") == left * count_ops(result, "Sin")


def test_two_sums_that_share_a_factor_are_both_exact():
    def block(net, x):
        other = net.conv(x)
        halved, doubled = net.op("Mul", other, 0.5), net.op("Mul", x, 2.0)
        first = net.op("Add", x, net.op("Mul", net.op("Sin", halved), 0.5))
        return net.op("Mul", net.conv(first), net.conv(net.op("Add", other, doubled)))

    assert_exact(between_convs(block))


@pytest.mark.parametrize("mode", ["reflect", "edge"])
@pytest.mark.parametrize("count", [3, 40])
def test_short_padding_is_copied_sample_by_sample(mode, count):
    model = between_convs(lambda net, x: net.pad(x, count, count - 1, mode), length=1000)
    for result in assert_exact(model):
        modes = {attribute(node, "mode", b"constant") for node in result.graph.node}
        assert (len(modes) > 1) == (count == 40)


def test_a_condition_may_be_computed_at_run_time():
    def block(net, x):
        quiet = net.op("Less", net.input(1, 61), 0.0)
        return net.op("Where", quiet, net.conv(x), x)

    model = between_convs(block, length=61)
    assert_exact(model, kept=["Less"])
    assert len(planned(model).regions) == 1


def test_a_mask_from_the_inputs_mean_does_not_split_the_region():
    net = Layers()
    x = net.input(8, 61)
    mask = net.op("Cast", net.op("Greater", net.mean(x, 1), 0.0), to=1)
    assert len(planned(net.model(net.conv(net.op("Mul", net.conv(x), mask)))).regions) == 1


def test_a_fill_that_fp16_cannot_hold_ends_the_region():
    def block(net, x):
        return net.op("Relu", net.op("Where", net.random.random(64) < 0.3, -np.inf, x))

    assert_exact(between_convs(block), kept=["Where"])


@pytest.mark.parametrize(("opset", "op"), [(13, "Erf"), (20, "Gelu")])
def test_gelu_is_spelled_for_the_models_opset(opset, op):
    for result in assert_exact(between_convs(FAMILIES["spelled gelu"], opset=opset)):
        assert count_ops(result, op) > 0


@pytest.mark.parametrize("opset", [11, 13, 17, 18])
@pytest.mark.parametrize(
    "family", ["adain", "spelled channel norm", "squeeze and excite", "reflect"]
)
def test_older_opsets_get_their_own_spelling(family, opset):
    assert_exact(between_convs(FAMILIES[family], length=61, opset=opset), range(4))


def test_a_spelled_norm_no_longer_squares_the_signal():
    for result in assert_exact(between_convs(FAMILIES["adain"], length=61)):
        assert (count_ops(result, "InstanceNormalization"), count_ops(result, "Sqrt")) == (1, 0)


@pytest.mark.parametrize("form", ["1d", "1xw", "hx1"])
def test_a_spelled_norm_of_the_models_input_is_a_norm_too(form):
    net = Layers(form)
    for result in assert_exact(net.model(net.conv(FAMILIES["adain"](net, net.input(8, 61))))):
        assert (count_ops(result, "InstanceNormalization"), count_ops(result, "Sqrt")) == (1, 0)


@pytest.mark.parametrize("groups", [1, 2, 8])
def test_group_norm(groups):
    def block(net, x):
        return net.group_norm(x, net.gains(8), net.normal(8), groups)

    for result in assert_exact(between_convs(block, length=61, opset=21)):
        assert count_ops(result, "GroupNormalization") == (groups < 8)


@pytest.mark.parametrize(("opset", "groups", "batch"), [(11, 1, 1), (17, 4, 2), (20, 2, 1)])
def test_a_long_group_norm_is_spelled_out_below_opset_21(opset, groups, batch):
    net = Layers(opset=opset)
    x = FAMILIES["reshaped group norm"](net, net.conv(net.input(4, 2053, batch), 8), groups)
    for result in assert_exact(net.model(net.conv(x))):
        assert count_ops(result, "InstanceNormalization") == 0


def test_a_huge_group_keeps_the_op_whose_rounding_it_had():
    net = Layers(opset=17)
    x = FAMILIES["reshaped group norm"](net, net.conv(net.input(1, 2**20), 8, 1), 1)
    [result] = assert_exact(net.model(x), [0])
    assert count_ops(result, "InstanceNormalization") == 1


def test_a_norm_with_run_time_gains_is_exact():
    def block(net, x):
        gain = net.op("Reshape", net.input(8, 1), [8])
        return net.op("InstanceNormalization", x, gain, gain)

    assert_exact(between_convs(block, length=61), kept=["Reshape"])


def test_a_statistic_may_leave_the_region_and_come_back():
    def block(net, x):
        squeezed = net.op("Flatten", net.op("GlobalAveragePool", x))
        gain = net.op("Unsqueeze", net.op("Gemm", squeezed, net.normal(8, 8)), [2])
        return net.op("Mul", x, gain)

    assert_exact(between_convs(block, length=61), kept=["Flatten", "Gemm", "Unsqueeze"])


def test_an_unknown_op_ends_the_region_and_a_residual_goes_around_it():
    model = between_convs(lambda net, x: net.op("Add", x, net.conv(net.op("CumSum", x, 2))))
    assert_exact(model, kept=["CumSum"])
    assert len(planned(model).regions) == 2


def test_two_convs_may_see_time_on_different_axes():
    net = Layers()
    swapped = net.op("Transpose", net.conv(net.input(4, 12), 12), perm=[0, 2, 1])
    assert_exact(net.model(net.conv(swapped)))


def test_an_output_may_repeat_an_input_or_another_output():
    net = Layers()
    x = net.op("Identity", net.input(4, 64))
    y = net.conv(x)
    assert_exact(net.model(x, y, net.op("Identity", y), net.op("Identity", y)))


def _resized(scale, **attributes):
    return lambda net, x: net.op("Resize", x, "", [1.0, 1.0, scale], **attributes)


LEFT_ALONE = {
    "whole factor": ("Resize", _resized(2.01)),
    "align_corners": (
        "Resize",
        _resized(2.0, mode="linear", coordinate_transformation_mode="align_corners"),
    ),
    "this nearest Resize": ("Resize", _resized(2048.0)),
    "wrap Pad": ("Pad", lambda net, x: net.pad(x, 2, 2, "wrap")),
    "time alone": ("Pad", lambda net, x: net.op("Pad", x, [0, 1, 0, 0, 1, 0])),
    "reverses time": ("Slice", lambda net, x: net.slice(x, 2, -1, -99, -1)),
    "channels of each sample": ("Softmax", lambda net, x: net.op("Softmax", x, axis=2)),
    "mix the channels": ("MatMul", lambda net, x: net.op("MatMul", x, net.normal(64, 64))),
}


@pytest.mark.parametrize("reason", LEFT_ALONE)
def test_what_has_no_exact_rewrite_is_kept_with_a_reason(reason):
    op, block = LEFT_ALONE[reason]
    model = between_convs(block)
    assert_exact(model, range(3), kept=[op])
    [refusal] = planned(model).refusals
    assert refusal.layer == f"{op}1"
    assert reason in refusal.reason


def test_padding_never_outruns_a_kernel():
    """The compiler computes garbage where it does."""
    net = Layers()
    x = net.conv(net.conv(net.input(4, 200), kernel=11), kernel=2, pads=(5, 0))
    for result, _ in forced_plans(net.model(x), range(60)):
        for node in (node for node in result.graph.node if node.op_type == "Conv"):
            given = {attribute.name: np.array(attribute.ints) for attribute in node.attribute}
            assert (given["pads"][:2] <= (given["kernel_shape"] - 1) * given["dilations"]).all()


def test_a_stage_that_outgrows_vtcm_is_chunked_and_the_chunks_share_its_weights():
    result = planned(long_stage("1d"))
    assert "chunks" in result.regions[0].plan[-1]
    convs = [node for node in result.graph.nodes() if node.op == "Conv"]
    assert len(convs) >= 4 * 19
    chunks = max(stage.chunks for stage in result.regions[0].stages)
    assert len({node.inputs[1] for node in convs}) <= len(convs) / chunks + 1


def test_many_chunks_are_joined_channel_last_and_stay_exact():
    net = Layers()
    x = net.input(32, 400_003)
    for _ in range(4):
        x = net.op("Add", x, net.conv(net.op("Relu", x)))
    model = net.model(x)
    result = planned(model)
    chunks = result.regions[0].stages[0].chunks
    written = to_proto(to_model(result.graph, loaded(model)))
    [join] = (node for node in written.graph.node if len(node.input) == chunks)
    assert chunks >= 12
    assert join.output[0] != written.graph.output[0].name
    np.testing.assert_allclose(run(written)[0], run(model)[0], atol=1e-4)


def test_a_model_that_will_be_quantized_keeps_its_per_channel_gains_out_of_the_weights():
    net = Layers()
    x = net.conv(net.input(32, 9999), stride=2)
    model = net.model(net.op("Mul", x, net.by_channel(x)))
    ops = {
        precision: [node.op for node in planned(model, precision=precision).graph.nodes()]
        for precision in ("fp16", "w8a8")
    }
    assert ("Mul" in ops["fp16"], "Mul" in ops["w8a8"]) == (False, True)
    assert "QuantizeLinear" not in ops["w8a8"]


def test_hop_and_context_follow_from_the_taps():
    net = Layers()
    x = net.conv(net.input(4, 64), kernel=5, pads=(4, 0))
    [window] = planned(
        net.model(net.conv(x, kernel=8, stride=4, pads=(2, 2), output_padding=0))
    ).windows
    assert (window.input_hop, window.output_hop) == (1, 4)
    assert (window.left_context, window.right_context, window.inexact_because) == (5, 1, "")


def test_a_constant_that_varies_along_time_makes_windows_inexact():
    model = between_convs(FAMILIES["positions"])
    assert "depends on the position" in planned(model).windows[0].inexact_because
