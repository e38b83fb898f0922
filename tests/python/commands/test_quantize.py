"""`--quantize`, judged by ONNX Runtime on inputs that were no samples."""

import json
from functools import partial
from pathlib import Path

import numpy as np
import onnx
import pytest
import soundfile

import wavefold
from families import FAMILIES
from layers import Layers, count_ops, forced_plans, loaded, run
from onnx_samples import parsed, quantized, saved, vocoder
from open_networks import BLOCKS, CHANNELS, OpenNet, around
from quantizing import FAST, noise, quantize, snr, snr_of
from wavefold import _core
from wavefold.check.quality import spectral_distance_db
from wavefold.formats.onnx.staging import stage_model
from wavefold.qnn.emulator import Emulator

pytestmark = pytest.mark.usefixtures("folder")


def signal(seed, channels=32, length=256):
    """Like real features, it is smooth in time, and its channels have few sources."""
    sources = np.random.default_rng(seed).normal(size=(3, length + 8))
    smooth = np.array([np.convolve(each, np.hanning(9) / 3, "valid") for each in sources])
    mix = np.random.default_rng(99).normal(size=(channels, 3)) / 3
    return (mix @ smooth)[None].astype(np.float32)


def signals(*lengths, channels=32, name="x"):
    return [{name: signal(seed, channels, length)} for seed, length in enumerate(lengths)]


def stored_types(model, rank=3):
    return {tensor.data_type for tensor in model.graph.initializer if len(tensor.dims) >= rank}


def test_the_summary_gives_the_snr_against_float_on_the_sample_that_did_not_calibrate(cli):
    model, samples = vocoder(), signals(256, 256, 256, 256)
    for name, sample in zip("abcd", samples, strict=True):
        np.savez(name, **sample)
    words = "--quantize w8a16 --effort fast --json s.json --sample a.npz b.npz c.npz d.npz"
    ran = cli("optimize", "-o", "out.onnx", *words.split(), saved(model))
    result, done = onnx.load("out.onnx"), json.loads(Path("s.json").read_text())["quantization"]
    assert done["snr_db"] == pytest.approx(snr_of(model, result, samples[3]), abs=0.05)
    assert f"SNR {done['snr_db']:.1f} dB against the float model, on the CPU" in ran.out
    assert ran.out.count("SNR") == 1
    assert list(result.graph.input) == list(model.graph.input)
    assert list(result.graph.output) == list(model.graph.output)
    assert stored_types(result) == {onnx.TensorProto.INT8}

    samples[3]["x"] *= 0.5
    again = quantize(model, samples)[1]
    assert again.graph.initializer == result.graph.initializer


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose", "Conv2d", "MatMul", "Gemm"])
def test_errors_in_weights_offset_one_another(op):
    text, shape = {
        "Conv": ("y = Conv<strides = [2], dilations = [2], group = 2>(x, w)", [16, 16, 5]),
        "ConvTranspose": ("y = ConvTranspose<strides = [3]>(x, w)", [32, 16, 7]),
        "Conv2d": ("a = Unsqueeze(x, one)  y = Conv<strides = [2, 1]>(a, w)", [16, 1, 2, 9]),
        "MatMul": ("a = Transpose<perm = [0, 2, 1]>(x)  y = MatMul(a, w)", [32, 16]),
        "Gemm": ("a = Squeeze(x)  b = Transpose(a)  y = Gemm<transB = 1>(b, w)", [16, 32]),
    }[op]
    model = parsed(f"g (float[1,32,256] x) => (y) <int64[1] one = {{1}}> {{ {text} }}", w=shape)
    model = onnx.shape_inference.infer_shapes(model)
    *samples, fresh = signals(*[256] * 5)
    result = quantize(model, samples)[1]
    # Noise has no correlations, so on noise the errors add up as plain rounding leaves them.
    plain = quantize(model, [noise(model, seed) for seed in range(4)])[1]
    assert snr_of(model, result, fresh) > snr_of(model, plain, fresh) + 8


@pytest.mark.parametrize("family", FAMILIES)
def test_every_op_family_keeps_its_meaning(family):
    net = Layers()
    model = net.model(net.conv(FAMILIES[family](net, net.conv(net.input(8, 48)))))
    summary, result = quantize(model, [noise(model, seed) for seed in range(5)], min_snr=50)
    assert snr_of(model, result, noise(model, 9)) > 45
    assert summary.quantization.left_in_float == []
    assert count_ops(result, "Erf") == count_ops(result, "BatchNormalization") == 0


def test_constant_factors_and_shifts_move_into_the_weights():
    net = Layers()
    x = net.op("BatchNormalization", net.conv(net.input(8, 48)), *[net.gains(8) for _ in range(4)])
    x = net.op("Div", net.op("Sub", x, net.by_channel(x)), 3.0)
    model = net.model(net.op("Mul", net.conv(net.op("LeakyRelu", x), bias=False), -2.0))
    result = quantize(model, [noise(model, seed) for seed in range(4)], min_snr=60)[1]
    assert snr_of(model, result, noise(model, 9)) > 55
    assert not {"Add", "Sub", "Mul", "Div"} & {node.op_type for node in result.graph.node}


def test_the_gain_and_the_bias_after_an_instance_norm_move_into_it_with_16_bits():
    net = Layers()
    ones, zeros = net.constant(np.ones(8)), net.constant(np.zeros(8))
    x = net.op("InstanceNormalization", net.conv(net.input(8, 48)), ones, zeros)
    gains = np.logspace(-3, 0, 8)[:, None]
    model = net.model(net.op("Add", net.op("Mul", x, net.constant(gains)), net.constant(gains)))
    result = quantize(model, [noise(model, seed) for seed in range(4)], soc="QCS6490")[1]
    assert count_ops(result, "InstanceNormalization") == 1
    assert count_ops(result, "Mul") == count_ops(result, "Add") == 0
    wanted, found = (run(own, noise(model, 9))[0] for own in (model, result))
    assert snr(wanted[:, 1], found[:, 1]) > 25  # With 8 bits, this gain would round to zero.


@pytest.mark.parametrize("op", ["Gelu", "Elu"])
def test_a_range_leaves_out_the_negative_values_that_an_activation_flattens(op):
    text = f"g (float[1,32,256] x) => (float[1,2,256] y) {{ a = Conv(x, w, b)  y = {op}(a) }}"
    model = parsed(text, 20, w=[2, 32, 1], b=[2])
    model.graph.initializer[1].CopyFrom(onnx.numpy_helper.from_array(np.float32([-5e3, 0]), "b"))
    result = quantize(model, signals(256, 256, 256, 256))[1]
    assert snr_of(model, result, signals(*[256] * 5)[4]) > 35  # 8-bit weights allow 40


def test_ranges_leave_room_for_louder_input():
    net = Layers()
    model = net.model(net.conv(net.op("LeakyRelu", net.conv(net.input(32, 256)))))
    samples = signals(256, 256, 256, 256, name="input0")
    result = quantize(model, samples)[1]
    twice, far = (
        snr_of(model, result, {"input0": gain * samples[0]["input0"]}) for gain in (1.9, 20)
    )
    assert twice > 50 and far < 20


@pytest.mark.parametrize(("soc", "precision"), [("SM8650", "w8a8"), ("QCS6490", "w8a16")])
def test_a_floor_gives_layers_more_bits_as_the_chip_allows(soc, precision):
    model, (*samples, fresh) = vocoder(), signals(*[256] * 5)
    options = {"soc": soc, "quantize": precision}
    lowest = quantize(model, samples, min_snr=0, **options)[0].quantization
    assert {f"w{own.weight_bits}a{own.activation_bits}" for own in lowest.layers} == {precision}
    summary, result = quantize(model, samples, min_snr=lowest.snr_db + 2, **options)
    bits = [own.weight_bits + own.activation_bits for own in summary.quantization.layers]
    assert len(set(bits)) > 1 and snr_of(model, result, fresh) > lowest.snr_db + 1

    result = quantize(model, samples, min_snr=60, **options)[1]
    assert snr_of(model, result, fresh) > 58
    assert (onnx.TensorProto.INT16 in stored_types(result)) == (soc == "SM8650")


def with_one_loud_channel(gain):
    text = """g (float[1,32,256] x) => (float[1,32,256] y) {
        a = Conv(x, uneven)  n = InstanceNormalization(a, gain, bias)
        b = Conv(n, w)  c = Conv(b, w)  d = Conv(c, w)  e = Conv(d, w)  f = Conv(e, w)
        y = Conv(f, w) }"""
    model = parsed(text, uneven=[32, 32, 1], gain=[32], bias=[32], w=[32, 32, 1])
    # The norm amplifies the quiet channels, to which one scale for all channels gives few steps.
    weights = onnx.numpy_helper.to_array(model.graph.initializer[0]).copy()
    weights[0] *= gain
    model.graph.initializer[0].CopyFrom(onnx.numpy_helper.from_array(weights, "uneven"))
    return model


def layers_in_float(summary):
    return {own.layer for own in summary.quantization.layers if own.weight_bits == 0}


@pytest.mark.parametrize(("gain", "count"), [(1, 0), (500, 2)])
def test_the_default_floor_keeps_room_for_quieter_input_and_a_given_floor_does_not(gain, count):
    model = with_one_loud_channel(gain)
    samples = [noise(model, seed) for seed in range(4)]
    summary, result = quantize(model, samples, emulator=False)
    assert len(layers_in_float(summary)) == count
    assert snr_of(model, result, {"x": noise(model, 9)["x"] / 10}) > 30
    assert not layers_in_float(quantize(model, samples, emulator=False, min_snr=20)[0])


@pytest.mark.parametrize("emulator", [False, pytest.param(True, marks=pytest.mark.qualcomm)])
def test_leading_layers_stay_in_fp16_if_16_bit_activations_miss_the_floor(emulator):
    model = with_one_loud_channel(2000)
    samples, options = [noise(model, seed) for seed in range(4)], {"min_snr": 30}
    summary, result = quantize(model, samples, emulator=emulator, **options)
    assert layers_in_float(summary) == {"Conv_0", "InstanceNormalization_1"}
    assert "fp16 is kept in the first 2 layers" in str(summary)
    assert snr_of(model, result, noise(model, 9)) > 29
    with pytest.raises(wavefold.MismatchError, match="stays below 30 dB"):
        quantize(model, samples, soc="QCS6490", **options)


def test_a_floor_out_of_reach_writes_nothing_and_gives_the_best_figure():
    with pytest.raises(wavefold.MismatchError, match=r"below 120 dB.* has [67]\d\.\d dB"):
        quantize(vocoder(), signals(256, 256), min_snr=120)
    assert not Path("out.onnx").exists()


def test_the_layer_that_loses_the_most_gets_more_bits_and_explain_shows_it():
    model = vocoder()
    weights = onnx.numpy_helper.to_array(model.graph.initializer[2]).copy()
    # A huge weight on a silent channel leaves the others few steps.
    first = [onnx.numpy_helper.to_array(t).copy() for t in model.graph.initializer[:2]]
    first[0][:, 0], first[1][0], weights[:, 0] = 0, 0, 20
    for tensor, values in zip(model.graph.initializer, [*first, weights], strict=False):
        tensor.CopyFrom(onnx.numpy_helper.from_array(values, tensor.name))
    layers = quantize(model, signals(256, 256), min_snr=35)[0].quantization.layers
    assert [own.layer for own in layers if own.weight_bits == 16] == ["Conv_2"]
    explanation = wavefold.explain("out.onnx")
    assert explanation.models[0].quantized_layers[0].layer == "Conv_2"
    assert str(explanation).split("LOST BY QUANTIZING")[1].splitlines()[1].startswith("Conv_2")
    assert "Lost by quantizing" in explanation.to_html()


def test_a_cut_is_calibrated_on_what_reaches_it_from_the_whole_models_inputs():
    text = """g (float[1,32,T] x) => (float[1,8,U] y) <float gain = {100}> {
        loud = Mul(x, gain)  y = Conv(loud, w) }"""
    model, cut = parsed(text, w=[8, 32, 3]), {"inputs": ["loud"], "shapes": {"loud": [1, 32, 64]}}
    result = quantize(model, signals(200, 130, 64), **cut)[1]
    x = signal(7, length=64)
    assert snr(run(model, {"x": x})[0], run(result, {"loud": 100 * x})[0]) > 40


def test_a_sound_is_the_input_of_the_whole_model_and_a_bare_array_is_ambiguous(cli):
    text = """g (float[1,1,T] x) => (float[1,8,U] y) <float gain = {30}> {
        loud = Mul(x, gain)  y = Conv(loud, w) }"""
    model = parsed(text, w=[8, 1, 3])
    for seed, name in enumerate("abc"):
        soundfile.write(f"{name}.wav", signal(seed, 1).ravel() / 8, 16000)
        np.save(name, signal(seed, 1))
    words = ["optimize", saved(model), "-o", "out.onnx", "--inputs", "loud", "--effort", "fast"]
    words += ["--shape", "loud=1,1,64", "--quantize", "w8a16"]
    assert cli(*words, "--sample", "a.wav", "b.wav", "c.wav").code == 0
    x = signal(7, 1, 64) / 8
    assert snr(run(model, {"x": x})[0], run(onnx.load("out.onnx"), {"loud": 30 * x})[0]) > 35
    with pytest.raises(wavefold.InputError, match="the whole model's input or the cut's"):
        quantize(model, ["a.npy", "b.npy"], inputs=["loud"], shapes={"loud": [1, 1, 64]})


def test_a_state_is_carried_through_long_samples():
    text = """g (float[1,32,8] x, float[1,32,4] past, float[1,8,2] tail)
        => (float[1,8,16] y, float[1,32,4] next, float[1,8,2] next_tail)
        <int64[1] n0 = {0}, int64[1] n2 = {2}, int64[1] n8 = {8}, int64[1] n16 = {16},
         int64[1] end = {99}, float gain = {30}> {
        whole = Concat<axis = 2>(past, x)  next = Slice(whole, n8, end, n2)
        a = Conv(whole, v)  loud = Mul(a, gain)  up = ConvTranspose<strides = [2]>(loud, w)
        head = Slice(up, n0, n2, n2)  body = Slice(up, n2, n16, n2)
        next_tail = Slice(up, n16, end, n2)
        joined = Add(head, tail)  y = Concat<axis = 2>(joined, body) }"""
    model = parsed(text, v=[8, 32, 5], w=[8, 8, 4])

    def played(own):
        state, ys = [np.zeros((1, 32, 4), "f4"), np.zeros((1, 8, 2), "f4")], []
        for x in np.split(signal(7, length=64), 8, axis=2):
            y, *state = run(own, {"x": x.copy(), "past": state[0], "tail": state[1]})
            ys.append(y)
        return np.concatenate(ys, 2)

    for lengths in ((400, 400), [8] * 12):
        summary, result = quantize(model, signals(*lengths))
        assert len(summary.state) == 2 and snr(played(model), played(result)) > 35


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("--quantize w8a16", "at least 2 different real inputs, and has 0"),
        ("--quantize w8a16 --sample a.npz a.npz", "at least 2 different real inputs, and has 1"),
        ("--quantize w8a16 --sample a.npz short.npz", "or more along time"),
        ("--quantize w8a16 --sample a.npz wide.npz", "or more along time"),
        ("--quantize w8a16 --sample a.npz nan.npz", "has NaN in 'x'"),
        ("--quantize w8a16 --precision w8a8", "disagree"),
        ("--quantize w8a16 --min-snr nan", "a number of decibels"),
        ("--min-snr 30", "the floor for --quantize"),
        ("--sample a.npz --sample short.npz", "only --quantize takes several"),
    ],
)
def test_a_mistake_is_named(cli, words, cause):
    arrays = {"a": signal(0), "short": signal(1, length=9), "wide": signal(2, channels=64)}
    for name, x in (arrays | {"nan": signal(3) * np.nan}).items():
        np.savez(name, x=x)
    ran = cli("optimize", saved(vocoder()), "-o", "out.onnx", *words.split())
    assert ran.code == 2 and cause in ran.err


def test_only_a_float_onnx_model_is_quantized():
    with pytest.raises(wavefold.InputError, match="quantized already"):
        quantize(quantized(vocoder(length=8)), signals(8, 8))
    with pytest.raises(wavefold.InputError, match="QnnQuantizer"):
        wavefold.optimize("model.pt2", "out.pt2", **FAST)


def test_few_samples_get_a_warning():
    few, enough = (str(quantize(vocoder(length=8), signals(*[n] * 4))[0]) for n in (8, 64))
    assert "the samples are too few" in few and "WARNING" not in enough


def test_a_chip_with_no_fp16_names_the_option(cli):
    model = saved(around(BLOCKS["edge"])[0])
    for command in (["package"], ["stream", "--step", 8], ["optimize", "--shape", "1,8,64"]):
        ran = cli(*command, model, "-o", "out.onnx", "--soc", "QCS6490", "--effort", "fast")
        assert "--quantize w8a16" in " ".join((ran.out + ran.err).split())


def test_the_spectral_distance_hears_a_change_of_level_but_not_of_phase():
    tone, shifted = (np.sin(np.arange(8000) * 0.3 + phase) for phase in (0, 1))
    assert snr(tone, shifted) < 1 and spectral_distance_db(tone, shifted) < 0.2
    hiss = np.random.default_rng(0).normal(size=8000)
    assert spectral_distance_db(hiss, 2 * hiss) == pytest.approx(6.02, abs=0.01)


def uneven(net, x):
    """Its states differ a thousandfold in size, so one scale would not serve them all."""
    return net.conv(net.op("Tanh", net.op("Mul", net.conv(net.op("Mul", x, 1e3)), 1e-3)))


def open_samples(*lengths):
    return [{"x": OpenNet.noise(1, CHANNELS, length)} for length in lengths]


@pytest.mark.parametrize("block", [BLOCKS["reflect"], lambda n, x: uneven(n, n.op("Abs", x))])
def test_a_stream_with_a_mask_and_a_state(block):
    model, feeds_at = around(block)
    samples = open_samples(200, 150, 120, 90)
    summary = wavefold.stream(saved(model), "out.onnx", step=8, sample=samples, **FAST)

    def streamed_snr(feeds):
        stream = wavefold.Stream("out.onnx")
        found = np.concatenate([stream.push(feeds)["y"], stream.flush()["y"]], 2)
        return snr(run(model, feeds)[0], found)

    assert summary.quantization.snr_db == pytest.approx(streamed_snr(samples[3]), abs=0.05)
    assert min(streamed_snr(feeds_at(length)) for length in (9, 31, 77)) > 33
    assert stored_types(onnx.load("out.onnx")) == {onnx.TensorProto.INT8}


@pytest.mark.parametrize("block", ["reflect", "instance norm", "group norm", "speaker"])
def test_a_package_at_any_length(block):
    model, feeds_at = around(BLOCKS[block])
    samples = [feeds_at(length) for length in (200, 150, 120, 90)]
    summary = wavefold.package(saved(model), "voice", samples=samples, soc="QCS6490", **FAST)
    package = wavefold.Package("voice")

    def snr_on(feeds):
        found = package.run(feeds)["y"]
        assert not package.report.used_fallback
        return snr(run(model, feeds)[0], found)

    assert summary.quantization.snr_db == pytest.approx(snr_on(samples[3]), abs=0.05)
    assert min(snr_on(feeds_at(length)) for length in (7, 40, 133, 290)) > 33
    for part in package.manifest["parts"]:
        is_quantized = count_ops(onnx.load(f"voice/{part['file']}"), "QuantizeLinear") > 0
        assert is_quantized == (part["device"] == "npu")


@pytest.mark.qualcomm
def test_a_package_for_a_chip_with_no_fp16_meets_its_floor_on_the_emulator():
    net = OpenNet()
    x = BLOCKS["instance norm"](net, net.conv(net.x))
    model, samples = net.model(net.conv(x)), open_samples(40, 39, 38, 37)
    options = FAST | {"soc": "QCS6490", "min_snr": 52}
    done = wavefold.package(saved(model), "voice", samples=samples, **options).quantization
    found = wavefold.Package("voice", on="emulator").run(samples[3])["y"]
    assert done.measured_on == "emulator" and done.snr_db >= 52
    assert done.snr_db == pytest.approx(snr(run(model, samples[3])[0], found), abs=0.05)


@pytest.mark.qualcomm
@pytest.mark.parametrize(("soc", "floor"), [("QCS6490", 30), ("SM8650", 50)])
def test_a_transformer_layer_stays_on_the_chip(soc, floor):
    text = """g (float[1,16,32] x) => (float[1,16,32] y) {
        a = MatMul(x, u)  b = Add(a, c)  n = LayerNormalization(b, gain, c)
        k = Transpose<perm = [0, 2, 1]>(x)  s = MatMul(n, k)  p = Softmax(s)
        m = MatMul(p, n)  e = Gelu(m)  y = MatMul(e, v) }"""
    model = parsed(text, 20, u=[32, 32], v=[32, 32], c=[32], gain=[32])
    samples = [{"x": noise(model, seed)["x"] / 4} for seed in range(6)]
    summary = quantize(model, samples, soc=soc, min_snr=floor)[0]
    assert summary.quantization.measured_on == "emulator"
    assert summary.ranking.after.ops_off_chip == 0
    assert count_ops(onnx.load("out.onnx"), "Gemm") == 1
    assert not summary.must_be_quantized_to


@pytest.mark.qualcomm
def test_a_stream_of_16_samples_masks_its_tanh_correctly():
    text = """g (float[1,32,T] x) => (float[1,32,T] y) {
        a = Conv<pads = [1, 1]>(x, w)  b = Conv<pads = [1, 1]>(a, w)  t = Tanh(b)
        c = Conv<pads = [1, 1]>(t, w)  y = Conv<pads = [1, 1]>(c, w) }"""
    file, samples = saved(parsed(text, w=[32, 32, 3])), signals(200, 201, 202, 203)
    done = wavefold.stream(file, "live.onnx", step=16, sample=samples, **FAST).quantization
    assert done.measured_on == "emulator" and done.snr_db > 35


@pytest.mark.qualcomm
@pytest.mark.parametrize("soc", ["QCS6490", "SM8650"])
def test_a_nearly_silent_channel_is_right_on_the_emulator(soc):
    net = Layers()
    weights = net.random.normal(size=(32, 32, 1)) * np.logspace(0, -9, 32)[:, None, None]
    model = net.model(net.op("Conv", net.input(32, 64), weights))
    samples = [noise(model, seed) for seed in range(4)]
    # The QCS6490 keeps this much only if it need not round the product of the scales.
    assert quantize(model, samples, soc=soc, min_snr=58)[0].quantization.snr_db > 58


@pytest.mark.qualcomm
@pytest.mark.parametrize("kernel", [{"kernel": 11}, {"kernel": 3, "dilation": 3}])
def test_a_long_or_dilated_kernel_gains_from_more_bits_on_the_chip(kernel):
    net = Layers()
    model = net.model(net.conv(net.input(32, 64), **kernel))
    samples = [noise(model, seed) for seed in range(4)]
    done = quantize(model, samples, min_snr=58, leave_alone=["*"])[0].quantization
    assert done.measured_on == "emulator" and done.snr_db > 58


def on_emulator(model, feeds, soc="QCS6490"):
    emulator = Emulator(_core.find_chip(soc).target, 60)
    [found] = emulator.run(partial(stage_model, loaded(model)), feeds).outputs.values()
    return found


@pytest.mark.qualcomm
@pytest.mark.parametrize(
    ("soc", "has_bias", "floor"), [("QCS6490", 1, 20), ("QCS6490", 0, 65), ("SM8650", 1, 20)]
)
def test_the_chip_adds_no_offset_to_a_layer(soc, has_bias, floor):
    text = f"g (float[1,2,512] x) => (float[1,64,512] y) {{ y = Conv(x, w{', b' * has_bias}) }}"
    model = parsed(text, w=[64, 2, 1], b=[64])
    result = quantize(model, [noise(model, seed) for seed in range(4)], soc=soc, min_snr=floor)[1]
    feeds = {"x": noise(model, 9)["x"]}
    feeds["x"] -= feeds["x"].mean(-1, keepdims=True)
    offsets = (on_emulator(result, feeds, soc) - run(model, feeds)[0]).mean(-1)
    # The output's step is 2^-11 or so. Left alone, the chip's sums would be a step or two too low.
    assert abs(offsets.mean()) < 1e-4
    if floor > 20:  # The lower half of the weights adds what the upper cannot.
        assert offsets.std() < 1e-4


@pytest.mark.qualcomm
@pytest.mark.parametrize(
    ("shape", "reduce"),
    [
        ([1, 8, 64, 2000], "GlobalAveragePool(a)"),
        ([1, 8, 64, 2000], "ReduceMean<axes = [1, 2, 3], keepdims = 0>(a)"),
        ([1, 8, 64, 2000], "ReduceSum(a)"),
        ([1, 8, 1, 40000], "ReduceMean<axes = [-1]>(a)"),
        ([1, 8, 1, 40000], "AveragePool<kernel_shape = [1, 40000]>(a)"),
        ([1, 8, 1, 40001], "ReduceSum(a, last)"),
    ],
)
def test_a_long_sum_does_not_overflow_on_the_chip(shape, reduce):
    text = f"""g (float{shape} x) => (y) <int64[1] last = {{-1}}> {{
        c = Conv(x, w)  s = Mul(c, c)  a = Sigmoid(s)  y = {reduce} }}"""
    model = onnx.shape_inference.infer_shapes(parsed(text, w=[8, 8, 1, 1]))
    samples = [{"x": noise(model, seed)["x"] / 4 + 2} for seed in range(3)]
    summary = quantize(model, samples, soc="SM8650")[0]
    assert summary.quantization.measured_on == "emulator" and summary.quantization.snr_db > 45
    assert summary.hazards == []


def test_no_layout_makes_a_quantized_sum_long_enough_to_overflow():
    text = """g (float[1,2,40001] x) => (y) <int64[1] last = {-1}> {
        a = Conv(x, w)  y = ReduceSum(a, last) }"""
    model = onnx.shape_inference.infer_shapes(parsed(text, w=[4, 2, 1]))
    samples = [{"x": noise(model, seed)["x"] + 3} for seed in range(3)]
    plain = quantize(model, samples, leave_alone=["*"])[1]
    for _, forced in forced_plans(plain, range(8), plausible=True):
        assert "long_sum" not in dict(_core.find_faults(forced.graph)), forced.plan


@pytest.mark.qualcomm
def test_a_layer_that_is_wrong_only_on_the_chip_is_named():
    text = """g (float[1,2,8000] x) => (y) { a = Conv(x, w)  y = ReduceL2<axes = [2]>(a) }"""
    model = onnx.shape_inference.infer_shapes(parsed(text, w=[4, 2, 1]))
    samples = [{"x": noise(model, seed)["x"] * 9} for seed in range(3)]
    with pytest.raises(wavefold.MismatchError, match=r"dB on the CPU but only .*'ReduceL2_1'"):
        quantize(model, samples, soc="SM8650")


@pytest.mark.qualcomm
def test_a_quantized_norm_keeps_a_layout_with_a_tail():
    text = """g (float[1,32,397] x) => (float[1,32,397] y) { a = Conv<pads = [1, 1]>(x, v, c)
        n = InstanceNormalization(a, gain, bias)  y = Conv<pads = [1, 1]>(n, w) }"""
    model = parsed(text, v=[32, 32, 3], c=[32], gain=[32], bias=[32], w=[32, 32, 3])
    samples = [noise(model, seed) for seed in range(4)]
    plain = quantize(model, samples, leave_alone=["*"], emulator=False)[1]
    plans = [result for result, _ in forced_plans(plain, range(6), plausible=True)]
    with_tails = [result for result in plans if count_ops(result, "ReduceMean")]
    assert with_tails
    for result in with_tails[:2]:
        assert snr(run(plain, samples[0])[0], on_emulator(result, samples[0], "SM8650")) > 55


@pytest.mark.qualcomm
def test_a_package_for_two_chips_meets_its_floor_on_both():
    net = OpenNet()
    model, samples = net.model(net.conv(net.conv(net.x))), open_samples(40, 39, 38, 37)
    options = FAST | {"soc": "SM8650,QCS6490", "min_snr": 55}
    done = wavefold.package(saved(model), "voice", samples=samples, **options).quantization
    packages = (wavefold.Package("voice", on="emulator", soc=s) for s in ("SM8650", "QCS6490"))
    found = [snr(run(model, samples[3])[0], own.run(samples[3])["y"]) for own in packages]
    assert 55 <= done.snr_db == pytest.approx(min(found), abs=0.05)


@pytest.mark.qualcomm
def test_a_rewrite_that_flips_channels_and_spreads_a_mask_changes_no_bit_on_the_chip():
    text = """g (float[1,32,64] x, float[1,1,64] m) => (float[1,32,128] y)
        <int64[1] back = {-1}, int64[1] past = {-99}, int64[1] one = {1}> {
        flipped = Slice(x, back, past, one, back)  a = Conv<pads = [1, 1]>(x, v)
        b = Add(a, flipped)  c = Mul(b, m)
        y = ConvTranspose<strides = [2], pads = [1, 1]>(c, w) }"""
    model = parsed(text, v=[32, 32, 3], w=[32, 32, 4])
    samples = [noise(model, seed) | {"m": np.ones((1, 1, 64), "f4")} for seed in range(4)]
    plain = quantize(model, samples, soc="QCS6490", leave_alone=["*"], emulator=False)[1]
    wanted = on_emulator(plain, samples[0])
    for result, forced in forced_plans(plain, range(4), plausible=True):
        assert np.array_equal(on_emulator(result, samples[0]), wanted), forced.plan


@pytest.mark.qualcomm
def test_a_convolution_that_picks_channels_loses_no_bit_on_the_chip():
    net = Layers()
    model = net.model(net.conv(net.input(8, 48)))
    flipped = onnx.ModelProto.FromString(model.SerializeToString())
    last = flipped.graph.node[-1]
    flipped.graph.node.append(onnx.helper.make_node("Conv", ["ahead", "flip"], last.output))
    flipped.graph.node[-2].output[0] = "ahead"
    flip = np.eye(8, dtype="f4")[::-1, :, None]
    flipped.graph.initializer.append(onnx.numpy_helper.from_array(flip, "flip"))
    samples = [noise(model, seed) for seed in range(4)]
    wanted, found = (
        on_emulator(quantize(own, samples, soc="QCS6490", emulator=False)[1], samples[0])
        for own in (model, flipped)
    )
    assert np.array_equal(found, wanted[:, ::-1])


@pytest.mark.qualcomm
@pytest.mark.parametrize(
    "block",
    [
        lambda net, x: net.op("Clip", x, "", 0.5),
        lambda net, x: net.op("Clip", x, 1e-5),
        lambda net, x: net.op("Clip", x, -0.5, 0.3),
        lambda net, x: net.op("Clip", x, 0.0, 1.0),
        FAMILIES["pad with a value"],
    ],
)
def test_a_clip_or_a_filling_pad_between_convolutions_is_right_on_the_chip(block):
    net = Layers()
    model = net.model(net.conv(block(net, net.conv(net.input(8, 48)))))
    samples = [noise(model, seed) for seed in range(5)]
    done = quantize(model, samples, soc="QCS6490")[0].quantization
    assert done.measured_on == "emulator" and done.snr_db > 35


@pytest.mark.parametrize("emulator", [False, pytest.param(True, marks=pytest.mark.qualcomm)])
def test_inputs_too_short_for_a_quantized_norm_run_on_the_cpu(emulator):
    net = OpenNet()
    gains = [net.normal(CHANNELS) for _ in range(2)]
    x = net.op("InstanceNormalization", net.conv(net.x, 1), *gains, epsilon=1e-6)
    model = net.model(net.conv(x))

    def slow(seed, length):
        """It hardly varies over a few samples."""
        phases = np.random.default_rng(seed).uniform(0, 7, (1, CHANNELS, 1))
        return {
            "x": np.sin(np.arange(length) * np.arange(1, 9)[:, None] / 200 + phases, dtype="f4")
        }

    samples = [slow(seed, 100 - seed) for seed in range(6)]
    options = FAST | {"soc": "QCS6490", "min_snr": 35, "emulator": emulator}
    wavefold.package(saved(model), "voice", samples=samples, **options)
    package = wavefold.Package("voice", on="emulator" if emulator else "cpu")
    for length in (1, 2, 3, 5, 7, 11, 20, 40, 90):
        feeds = slow(9, length)
        with np.errstate(divide="ignore"):
            assert snr(run(model, feeds)[0], package.run(feeds)["y"]) > 35, length
        if length in (2, 90):
            assert package.report.used_fallback == (length == 2)


def test_a_long_sample_is_cut_into_windows_of_a_whole_model_of_fixed_length():
    text = """g (float[1,32,64] x) => (float[1,8,62] y) <float gain = {100}> {
        loud = Mul(x, gain)  y = Conv(loud, w) }"""
    model, samples = parsed(text, w=[8, 32, 3]), signals(200, 130)
    samples[0]["x"][..., :128] /= 50  # Only the last window shows the range.
    result = quantize(model, samples, inputs=["loud"])[1]
    x = signal(7, length=64)
    assert snr(run(model, {"x": x})[0], run(result, {"loud": 100 * x})[0]) > 35
