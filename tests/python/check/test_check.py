"""The check must catch a wrong model, pass a right one, and never guess."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper
from onnxruntime.quantization import QuantType

import wavefold
from layers import Layers, forced_plans, loaded
from onnx_samples import (
    add_weight,
    in_fp16,
    nodes_of,
    optimize_fast,
    parsed,
    quantized,
    saved,
    vocoder,
    with_open_dimensions,
)
from wavefold.check.compare import compare_emulated, compare_exact, compare_snr
from wavefold.check.reference import Reference
from wavefold.formats.onnx import Model
from wavefold.formats.onnx.inputs import feeds_to_try
from wavefold.formats.onnx.source import OnnxSource

pytestmark = pytest.mark.usefixtures("folder")


def verify(original, result, **options):
    return wavefold.verify(saved(original, "a.onnx"), saved(result, "b.onnx"), **options)


def with_other_slope(model, slope):
    model = onnx.ModelProto.FromString(model.SerializeToString())
    nodes_of(model, "LeakyRelu")[-1].attribute[0].f = slope
    return model


def unary(body, shape="1,4,64", **weights):
    return parsed(f"g (float[{shape}] x) => (float[{shape}] y) {{ {body} }}", **weights)


def test_exit_codes_tell_the_three_verdicts_apart(cli):
    saved(vocoder(), "a.onnx")
    saved(with_other_slope(vocoder(), 0.2), "b.onnx")
    saved(unary("y = Sub(x, x)"), "constant.onnx")
    assert cli("verify", "a.onnx", "a.onnx").code == 0
    assert cli("verify", "a.onnx", "b.onnx", "--json", "report.json").code == 1
    assert json.loads(Path("report.json").read_text())["verdict"] == "failed"
    inconclusive = cli("verify", "constant.onnx", "constant.onnx")
    assert inconclusive.code == 3
    assert "--sample" in inconclusive.out
    assert "passed" not in inconclusive.out
    assert cli("verify", "a.onnx", "constant.onnx").code == 2


@pytest.mark.parametrize("index", [0, -1])
@pytest.mark.parametrize("error", [3e-4, np.nan, np.inf])
def test_one_wrong_sample_at_either_end_fails(index, error):
    original = np.linspace(-1, 1, 10_000)
    result = original.copy()
    result[index] += error
    assert compare_exact("y", original, result).verdict == "failed"
    assert compare_exact("y", original, original + 5e-5).verdict == "passed"


def test_snr_verdicts():
    signal, noise = np.random.default_rng(0).normal(size=(2, 10_000))

    def verdict(before, after):
        return compare_snr(
            "y", "emulator", signal, signal + before * noise, signal + after * noise
        ).verdict

    assert verdict(0.01, 0.011) == "passed"
    assert verdict(0.01, 0.012) == "failed"
    assert verdict(0.2, 0.001) == "inconclusive"


@pytest.mark.parametrize(
    "convert",
    [in_fp16, quantized, lambda model: quantized(model, activation_type=QuantType.QUInt8)],
    ids=["fp16", "w8a16", "w8a8"],
)
def test_rounded_model_is_judged_in_float32(convert):
    model = convert(vocoder())
    summary = optimize_fast(model)
    assert summary.check.passed
    assert {check.method for check in summary.check.checks} == {"float32", "real type"}
    assert all(c.original_snr_db < 100 for c in summary.check.checks if c.method == "real type")
    # Smaller than the rounding of fp16 or 8 bits, so only the lifted models show it.
    assert verify(model, with_other_slope(model, 0.1005)).verdict == "failed"


def test_fp16_weights_are_rounded_only_where_the_original_rounds_them():
    def scaling(body, **weights):
        model = parsed(f"g (float16[1,4,64] x) => (float16[1,4,64] y) {{ {body} }}")
        for name, value in weights.items():
            add_weight(model, name, value)
        return model

    third = np.float16(1 / 3)
    original = scaling("h = Cast<to = 10>(w) a = Mul(x, h) y = Mul(a, h)", w=np.float32(1 / 3))
    folded = scaling("f = Cast<to = 10>(w) y = Mul(x, f)", w=np.float32(third) ** 2)
    assert verify(original, folded).checks[0].error < 1e-6


def test_coarser_quantization_fails_in_the_real_type():
    def rounding(scale):
        model = unary("q = QuantizeLinear(x, s, z) y = DequantizeLinear(q, s, z)", "1,4,4096")
        add_weight(model, "s", np.float32(scale))
        add_weight(model, "z", np.int8(0))
        return model

    verdicts = {
        check.method: check.verdict for check in verify(rounding(0.04), rounding(0.05)).checks
    }
    assert verdicts == {"float32": "passed", "real type": "failed"}


def test_error_that_a_final_tanh_hides_is_found_in_any_layout():
    def saturating(limit, tail):
        model = unary(f"big = Mul(x, gain) c = Min(big, limit) {tail}")
        add_weight(model, "gain", np.float32(10))
        add_weight(model, "limit", np.float32(limit))
        return model

    in_chunks = """t = Transpose<perm = [0, 2, 1]>(c) a, b = Split<axis = 1>(t)
        ta = Tanh(a) tb = Tanh(b) j = Concat<axis = 1>(ta, tb) y = Transpose<perm = [0, 2, 1]>(j)"""
    original = saturating(20, "y = Tanh(c)")
    assert verify(original, saturating(20, in_chunks)).passed
    checks = verify(original, saturating(15, in_chunks)).checks
    assert {c.ahead_of_tanh: c.verdict for c in checks} == {False: "passed", True: "failed"}


def test_a_tanh_is_followed_into_padding_that_a_where_writes():
    original = unary("y = Tanh(x)")
    masked = unary("""t = Tanh(x) a, b = Split<axis = 2>(t) w = Where(keep, b, zero)
        y = Concat<axis = 2>(a, w)""")
    add_weight(masked, "keep", True)
    add_weight(masked, "zero", np.float32(0))
    checks = verify(original, masked).checks
    assert {c.ahead_of_tanh: c.verdict for c in checks} == {False: "passed", True: "passed"}


def test_noise_that_gives_nan_is_replaced():
    assert verify(unary("y = Log(x)"), unary("y = Log(x)")).passed


def test_sample_settles_an_inconclusive_check():
    model = unary("ten = Constant<value_float = 10.0>() d = Sub(x, ten) y = Sqrt(d)")
    assert verify(model, model).verdict == "inconclusive"
    np.savez("sample.npz", x=11 + np.arange(256).reshape(1, 4, 64))
    assert verify(model, model, sample="sample.npz").passed


def test_random_ops_draw_the_same_numbers():
    model = unary("n = RandomNormalLike(x) y = Add(x, n)")
    assert verify(model, model).passed


def test_open_model_takes_its_shape_from_the_fixed_one():
    assert verify(with_open_dimensions(vocoder(), frames=2), vocoder(length=40)).passed


def test_part_is_compared_with_the_whole_it_was_cut_from():
    cut = {"inputs": ["Add_3_out"], "outputs": ["Conv_8_out"]}
    optimize_fast(vocoder(), **cut)
    assert wavefold.verify("model.onnx", "out.onnx", **cut).passed
    with pytest.raises(wavefold.InputError, match="--inputs"):
        wavefold.verify("model.onnx", "out.onnx")


@pytest.mark.qualcomm
@pytest.mark.parametrize(("loudness", "twins"), [(3, [False, True]), (0.1, [False])])
def test_result_is_as_accurate_on_the_emulator_and_ahead_of_a_saturated_tanh(loudness, twins):
    optimize_fast(vocoder())
    sample = {"x": loudness * np.random.default_rng(0).standard_normal((1, 32, 256), np.float32)}
    verification = wavefold.verify("model.onnx", "out.onnx", on="emulator", sample=sample)
    emulated = [check for check in verification.checks if check.method == "emulator"]
    assert verification.passed
    assert [check.ahead_of_tanh for check in emulated] == twins
    assert all(20 < check.result_snr_db < 100 for check in emulated)


def test_a_miscomputed_original_neither_excuses_the_result_nor_leaves_it_open():
    signal, noise = np.random.default_rng(0).normal(size=(2, 100_000))
    fine, garbage, glitch = signal + 1e-3 * noise, noise, signal + 1e-3 * noise
    glitch[:4] += 3

    def judged(original, result, rounded=fine):
        check = compare_emulated("y", signal, original, result, lambda: rounded)
        return check.verdict, check.original_miscomputed

    assert judged(garbage, fine) == judged(glitch, fine) == ("passed", True)
    assert judged(garbage, garbage) == judged(glitch, glitch) == ("failed", True)
    assert judged(None, fine) == ("passed", False)
    assert judged(None, garbage) == judged(signal + 0.03 * noise, glitch) == ("failed", False)
    coarse = signal + 0.3 * noise  # as the CPU gives too, so it is rounding and no fault
    assert judged(coarse, coarse, coarse) == ("inconclusive", False)


@pytest.mark.qualcomm
def test_the_user_is_told_that_the_compiler_gets_the_original_wrong(cli, few_plans):
    few_plans(3)
    net = Layers()
    saved(net.model(net.conv(net.input(32, 256), dilation=64)))
    ran = cli("optimize", "model.onnx", "-o", "out.onnx")
    assert "Check: passed" in ran.out
    assert "the compiler miscomputes the original" in ran.out
    assert cli("verify", "model.onnx", "out.onnx", "--on", "emulator").code == 0
    assert cli("verify", "model.onnx", "model.onnx", "--on", "emulator").code == 1
    kept = ["-o", "out.onnx", "--effort", "fast", "--leave-alone", "Conv0"]
    assert "WARNING: 'Conv0' may come out wrong" in cli("optimize", "model.onnx", *kept).out


@pytest.mark.qualcomm
def test_the_emulator_does_not_vouch_for_ops_that_ran_on_the_cpu():
    net = Layers()
    model = net.model(net.conv(net.conv(net.input(8, 64)), stride=2, dilation=2, output_padding=0))
    verification = verify(model, model, on="emulator")
    assert verification.verdict == "inconclusive"
    assert "ran on the CPU ('ConvTranspose')" in verification.lines()[1]


def test_a_tanh_is_compared_only_where_both_models_end_in_it():
    net = Layers()
    a, b = (net.op("Tanh", net.conv(net.input(4, length))) for length in (30, 60))
    placement = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
    model = net.model(
        net.op("Concat", net.op("Resize", a, "", [1.0, 1.0, 2.0], **placement), b, axis=1)
    )
    for result, _ in forced_plans(model, range(4)):
        checks = verify(model, result).checks
        assert {c.ahead_of_tanh: c.verdict for c in checks} == {False: "passed", True: "passed"}


def test_a_difference_is_excused_only_by_the_originals_own_sensitivity():
    def magnifying(gain):
        net = Layers()
        return net.model(net.op("Sin", net.op("Mul", net.conv(net.input(64, 500), kernel=7), gain)))

    def gathered(model):
        """A plan that sums in another order than the original does."""
        plans = forced_plans(model, range(99))
        return next(result for result, forced in plans if "gathered" in forced.plan[0])

    model = magnifying(1000.0)
    result = gathered(model)
    (check,) = verify(model, result).checks
    assert (check.verdict, check.error > 1e-4) == ("passed", True)
    assert verify(model, magnifying(1000.01)).verdict == "failed"
    assert verify(magnifying(1.0), magnifying(1.0002)).verdict == "failed"
    assert verify(magnifying(1e6), gathered(magnifying(1e6))).verdict == "inconclusive"


def test_an_original_whose_sensitivity_cannot_be_measured_excuses_nothing():
    check = compare_exact("y", [1.0, 2.0], [1.0, 2.01], lambda: np.inf)
    assert check.verdict == "inconclusive"


def test_a_mean_that_is_summed_in_another_order_is_the_originals_own_rounding():
    def centred(split, gain=1.0):
        net = Layers()
        x = net.op("Add", net.input(4, 600), 9000.0)
        mean = net.op("Reshape", x, [1, 4, split, -1])
        mean = net.op("ReduceMean", net.op("ReduceMean", mean, [3], keepdims=0), [2])
        return net.model(net.op("Mul", net.op("Sub", x, mean), gain))

    (check,) = verify(centred(1), centred(200)).checks
    assert (check.verdict, check.error > 1e-4) == ("passed", True)
    assert verify(centred(1), centred(1, 1.05)).verdict == "failed"


def test_an_input_that_only_gates_a_signal_is_given_a_mask():
    net = Layers()
    x, gate, audio = net.input(8, 64), net.input(1, 64), net.input(1, 64)
    model = net.model(net.op("Add", net.op("Mul", x, gate), net.conv(audio, 8)))
    feeds = next(feeds_to_try(loaded(model), {}))
    assert set(np.unique(feeds[gate])) == {0, 1}
    assert len(np.unique(feeds[audio])) == 64


def test_the_check_line_names_an_output_and_no_inner_tensor():
    model = vocoder()
    model.graph.node.append(helper.make_node("IsNaN", ["Tanh_9_out"], ["flags"]))
    model.graph.node.append(helper.make_node("Where", ["flags", "Conv_8_out", "Tanh_9_out"], ["z"]))
    model.graph.node.append(helper.make_node("Cosh", ["z"], ["y"]))
    model.graph.output[0].name = "y"
    check = optimize_fast(model).check
    assert any(each.is_inner for each in check.checks)
    assert check.lines()[1].startswith("  'y' ")


@pytest.mark.parametrize("method", ["float32", "real type", "emulator"])
def test_a_foundthat_lacks_an_output_or_has_another_shape_fails(method):
    source = OnnxSource(Model(vocoder(length=16)))
    reference = Reference(source.original, next(source.input_sets()[0]))
    output = reference.outputs["Tanh_9_out"]
    for found, verdict in (
        ({}, "failed"),
        ({"Tanh_9_out": output[..., 1:]}, "failed"),
        ({"Tanh_9_out": output}, "passed"),
    ):
        assert [check.verdict for check in reference.compare(method, found)] == [verdict]
