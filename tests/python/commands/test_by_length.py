"""Models that compute with their signal's length are exact at every length, or refused."""

import json
from pathlib import Path

import onnx
import psutil
import pytest

import wavefold
from onnx_samples import assert_close, parsed, run, saved
from open_networks import BLOCKS, CHANNELS, OpenNet, around, references
from random_lengths import LENGTHS, assert_package_is_exact, outcomes_of, streamed_lengths
from wavefold.formats.onnx import Model, any_length
from wavefold.formats.onnx.any_length import OnnxAnyLength
from wavefold.formats.onnx.isolated import Child

pytestmark = pytest.mark.usefixtures("folder")

ALL_OPEN = ("batch", "features", "frames")
# What each does is the same at every length, or at every whole number of hops.
STREAM = {
    *("conv", "reflect", "edge", "crop", "crop by length", "crop and pad", "look ahead"),
    *("pad by channels", "gain by channels", "ones like", "doubled", "shuffle", "speaker"),
}
STREAM_IN_HOPS = {"every other", "up to skip", "pad to skip", "nearest to skip", "frames by ceil"}
BY_CHANCE = {"pool", "linear", "frames by mod"}


def packaged(model, *samples, **options):
    return wavefold.package(saved(model), "package", samples=samples, effort="fast", **options)


def streamed(model, sample=None, step=24, **options):
    return wavefold.stream(
        saved(model), "live.onnx", step=step, sample=sample, effort="fast", **options
    )


def steps():
    return json.loads(Path("package/manifest.json").read_text())["steps"]


@pytest.mark.parametrize("name", sorted(BLOCKS.keys() - BY_CHANCE))
def test_each_block_is_exact_at_every_length_or_cannot_stream(name):
    model, feeds_at = around(BLOCKS[name], dims=ALL_OPEN)
    cases = references(model, feeds_at, (*LENGTHS, 36))
    assert packaged(model, feeds_at(120)).check.passed
    assert_package_is_exact(cases)
    if name not in STREAM | STREAM_IN_HOPS:
        with pytest.raises(wavefold.InputError, match=r"^'\w+_\d+' cannot stream: [^\n]*$"):
            streamed(model, feeds_at(120))
        return
    summary = streamed(model, feeds_at(121))
    assert summary.stream.check.passed
    assert summary.stream.length_remainder == (0 if name in STREAM_IN_HOPS else None)
    assert 36 in streamed_lengths(cases)
    if name in STREAM:
        assert [step["kind"] for step in steps()].count("call") <= (name == "speaker")


@pytest.mark.parametrize("seed", range(12))
def test_random_networks_are_exact_at_every_length(seed):
    assert outcomes_of(seed)[0] == "packaged"


@pytest.mark.parametrize("name", ["frames by mod", "up to skip", "cap", "zeros like", "positions"])
def test_what_goes_by_the_length_leaves_the_convolutions_on_the_npu(name):
    model, feeds_at = around(BLOCKS[name])
    assert packaged(model, feeds_at(102)).share_on_npu == pytest.approx(1)
    package = wavefold.Package("package")
    for length in (5, 36, 51, 1500):
        package.run(feeds_at(length))
        assert not package.report.used_fallback


def test_with_no_sample_the_weights_tell_the_channels():
    model, feeds_at = around(BLOCKS["gain by length"], dims=ALL_OPEN)
    with OnnxAnyLength(Model(model)) as given:
        assert given.feeds["x"].shape == (1, CHANNELS, 128)
    packaged(model)
    assert wavefold.Package("package").manifest["inputs"][0]["shape"] == [1, CHANNELS, None]
    assert_package_is_exact(references(model, feeds_at, (1, 30)))


def test_a_length_that_equals_the_channels_misleads_nothing():
    model, feeds_at = around(BLOCKS["swap by reshape"])
    packaged(model, feeds_at(CHANNELS))
    assert_package_is_exact(references(model, feeds_at, (3, CHANNELS, 50)))


def test_both_sides_of_a_threshold_are_checked():
    def masked(n, x):
        return n.op("Mul", x, n.floats(n.op("Less", n.positions(x), [3000])))

    model, feeds_at = around(masked)
    details = " ".join(check.detail for check in packaged(model, feeds_at(120)).check.checks)
    assert "8, 3000]" in details and "8, 3001]" in details


def test_a_shape_that_is_given_to_read_a_stream_hides_no_threshold():
    model, _ = around(lambda n, x: n.crop(x, [0], [3000]))
    with pytest.raises(wavefold.InputError, match=r"'Slice_1' cannot stream"):
        streamed(model, shapes={"x": [1, CHANNELS, 120]})


def test_a_check_at_one_length_is_no_pass():
    model, _ = around(lambda n, x: n.op("Reshape", x, [1, CHANNELS, 64]), dims=(1, CHANNELS, 64))
    check = streamed(model).stream.check
    assert check.verdict == "inconclusive" and "only one length" in check.lines()[1]


def test_a_signal_too_short_for_a_pool_gets_what_onnx_runtime_gives_or_an_error():
    model, feeds_at = around(lambda n, x: n.op("MaxPool", x, kernel_shape=[3], strides=[3]))
    cases = references(model, feeds_at, (1, 2, 3, 10))
    packaged(model, feeds_at(120))
    assert len(cases) == 4
    assert_package_is_exact(cases)
    streamed(model)
    assert streamed_lengths(cases) == [3, 10]


def test_a_look_ahead_streams_a_single_frame():
    model, feeds_at = around(
        lambda n, x: n.op("Add", x, n.pad(n.crop(n.conv(x), [1], [2**62]), [0], [1]))
    )
    streamed(model)
    assert streamed_lengths(references(model, feeds_at, (1, 2))) == [1, 2]


def test_a_length_that_crashes_onnx_runtime_ends_only_the_child(monkeypatch):
    monkeypatch.setattr(any_length, "Child", Child)
    children = psutil.Process().children()
    model, feeds_at = around(lambda n, x: BLOCKS["instance norm"](n, n.crop(x, [2], [-2])))
    assert packaged(model, feeds_at(120)).check.passed
    assert psutil.Process().children() == children


def test_an_old_opset_is_converted():
    model, feeds_at = around(lambda n, x: n.op("Pad", x, pads=[0, 0, 2, 0, 0, 1]), opset=10)
    assert packaged(model, feeds_at(50)).share_on_npu == pytest.approx(1)
    assert_package_is_exact(references(model, feeds_at, (1, 77)))


def test_a_loop_may_give_a_sequence():
    text = """g (float[1,4,T] x) => (float[1,4,T] y) <int64 twice = {2}, bool on = {1}> {
        none = SequenceEmpty<dtype = 1>()
        list = Loop(twice, on, none)
            <body = b (int64 i, bool c, seq(float) s) => (bool d, seq(float) t) {
            d = Identity(c)  t = SequenceInsert(s, x) }>
        both = ConcatFromSequence<axis = 1>(list)
        y = Conv<pads = [1, 1]>(both, w) }"""
    model = parsed(text, w=(4, 8, 3))
    packaged(model, {"x": OpenNet.noise(1, 4, 50)})
    assert_package_is_exact(references(model, lambda t: {"x": OpenNet.noise(1, 4, t)}, (1, 99)))


@pytest.mark.parametrize("stated", ["0", "-1", "nan", "16000.0"])
def test_only_a_plausible_sample_rate_is_taken_from_the_model(stated):
    model, _ = around(BLOCKS["edge"])
    model.metadata_props.add(key="sample_rate", value=stated)
    assert packaged(model).sample_rate == (16000 if stated == "16000.0" else None)


def test_a_sample_may_still_hold_a_pinned_input():
    model, feeds_at = around(BLOCKS["speaker"])
    packaged(model, feeds_at(40), values={"sid": 2})
    found = wavefold.Package("package").run({"x": feeds_at(9)["x"]})["y"]
    assert_close(found, run("model.onnx", feeds_at(9))[0])


def power_spectrum():
    model, feeds_at = around(lambda n, x: n.op("Log", n.op("Add", n.op("Mul", x, x), 1.0)))
    return model, {"x": 3000 * feeds_at(200)["x"]}


@pytest.mark.qualcomm
def test_what_overflows_fp16_on_the_sample_stays_on_the_cpu():
    model, loud = power_spectrum()
    assert "'Mul_1' on: its values reach" in str(packaged(model, loud))
    found = wavefold.Package("package", on="emulator").run(loud)["y"]
    assert_close(found, run("model.onnx", loud)[0], 0.2)


def test_a_stream_that_overflows_fp16_on_the_sample_is_refused():
    with pytest.raises(wavefold.InputError, match="'Mul_1' would be wrong on the chip"):
        streamed(*power_spectrum())


def test_a_float_model_is_refused_for_a_chip_with_no_fp16(cli):
    model = saved(around(BLOCKS["edge"])[0])
    for command in (["package"], ["stream", "--step", 8]):
        result = cli(*command, model, "-o", "out.onnx", "--soc", "QCS6490")
        assert result.code == 2 and "has no fp16" in result.err
        assert not Path("out.onnx").exists()


def test_an_output_that_is_picked_out_of_one_channel_streams():
    text = """g (float[1,4,T] x) => (float[1,T] y) <int64 zero = {0}> {
        a = Conv<pads = [2, 2]>(x, v)  y = Gather<axis = 1>(a, zero) }"""
    assert streamed(parsed(text, v=(1, 4, 5)), step=8).stream.check.passed
    output = onnx.load("live.onnx").graph.output[0]
    assert [dim.dim_value for dim in output.type.tensor_type.shape.dim] == [1, 8]


def test_made_up_phonemes_are_few_since_each_can_become_a_second_of_audio():
    text = """g (int64[1,T] ids) => (float[1,4,T] y) { rows = Gather(table, ids)
        x = Transpose<perm = [0, 2, 1]>(rows) y = Conv<pads = [1, 1]>(x, w) }"""
    with OnnxAnyLength(Model(parsed(text, table=[9, 4], w=[4, 4, 3]))) as model:
        assert model.feeds["ids"].shape == (1, 12)


FLAT = "y = Conv<pads = [0, 1, 0, 1]>(x, flat)"
TWO_CONVS = "a = Conv<pads = [1, 1]>(j, w)  y = Conv<pads = [1, 1]>(a, w)"
ADDS_VECTOR = "h = Conv(g, point)  j = Add(x, h) " + TWO_CONVS
# The inputs, the layers, the inputs' shapes with 0 for time, and the sample's length.
OPEN_AXES = {
    "1xW, no sample": ("float[N,C,H,T] x", FLAT, {"x": (1, 4, 1, 0)}, None),
    "1xW, one frame": ("float[N,C,H,T] x", FLAT, {"x": (1, 4, 1, 0)}, 1),
    "pointwise, one frame": ("float[N,C,T] x", "y = Conv(x, point)", {"x": (1, 4, 0)}, 1),
    "behind an op with no rule, one frame": (
        "float[N,4,T] x",
        'j = Einsum<equation = "nct->nct">(x) ' + TWO_CONVS,
        {"x": (1, 4, 0)},
        1,
    ),
    "joined channels": (
        "float[N,C,T] x, float[N,D,T] z",
        "j = Concat<axis = 1>(x, z) " + TWO_CONVS,
        {"x": (1, 3, 0), "z": (1, 1, 0)},
        30,
    ),
    "all channels but one, no sample": (
        "float[N,C,T] x",
        "one = Constant<value_ints = [1]>()  end = Constant<value_ints = [2000000000]>() "
        "j = Slice(x, one, end, one) " + TWO_CONVS,
        {"x": (1, 5, 0)},
        None,
    ),
    "a vector of open length, no sample": (
        "float[N,4,T] x, float[N,4,S] g",
        ADDS_VECTOR,
        {"x": (1, 4, 0), "g": (1, 4, 1)},
        None,
    ),
    "a past that is joined to the signal": (
        "float[N,4,T] x, float[N,4,2] past",
        "j = Concat<axis = 2>(past, x)  y = Conv(j, w)",
        {"x": (1, 4, 0), "past": (1, 4, 2)},
        30,
    ),
}


@pytest.mark.parametrize("name", OPEN_AXES)
def test_time_is_told_from_the_other_open_axes(name):
    inputs, layers, shapes, length = OPEN_AXES[name]
    output = ",".join("?" * len(shapes["x"]))
    weights = {"w": (4, 4, 3), "point": (4, 4, 1), "flat": (4, 4, 1, 3)}
    model = parsed(f"g ({inputs}) => (float[{output}] y) {{ {layers} }}", **weights)

    def feeds_at(t):
        return {key: OpenNet.noise(*(size or t for size in own)) for key, own in shapes.items()}

    summary = packaged(model, *([feeds_at(length)] if length else []))
    assert summary.check.passed and summary.share_on_npu == pytest.approx(1)
    assert_package_is_exact(references(model, feeds_at, (1, 2, 77)))


def test_a_speaker_whose_number_is_the_length_of_the_sample_stays():
    model, feeds_at = around(BLOCKS["speaker"])
    assert packaged(model, feeds_at(2)).check.passed
    assert_package_is_exact(references(model, feeds_at, (1, 50)))


def test_an_output_that_is_squeezed_streams():
    text = "g (float[1,4,T] x) => (float[T] y) { a = Conv<pads = [2, 2]>(x, v)  y = Squeeze(a) }"
    assert streamed(parsed(text, v=(1, 4, 5)), step=8).stream.check.passed


def test_a_refusal_names_the_layer_at_fault():
    model, _ = around(BLOCKS["resized to another"])
    with pytest.raises(wavefold.InputError, match=r"^'Resize_\d+' cannot stream"):
        streamed(model)
    text = """g (float[1,4,T] x) => (float[1,4,T] y, int64[3] size) {
        y = Conv<pads = [1, 1]>(x, w)  [measure] size = Shape(y) }"""
    with pytest.raises(wavefold.InputError, match=r"^'measure' cannot stream: .*'size'"):
        streamed(parsed(text, w=(4, 4, 3)))
