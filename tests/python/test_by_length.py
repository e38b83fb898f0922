"""Models that compute with their signal's length are exact at every length, or refused."""

import numpy as np
import onnx
import pytest

import wavefold
from onnx_samples import assert_close, parsed, run, saved
from wavefold.onnx_io import Model
from wavefold.onnx_io.any_length import OnnxAnyLength

pytestmark = pytest.mark.usefixtures("folder")

LENGTHS = (5, 36, 51, 64, 101, 1500)


def model_with(body):
    """`body` makes y from x. It has x's length as t, and the constants below."""
    text = f"""g (float[1,4,T] x) => (float[1,4,U] y)
        <int64[1] zero = {{0}}, int64[1] two = {{2}}, int64[1] three = {{3}}, int64[1] four = {{4}},
         int64[1] block = {{32}}, int64[1] limit = {{1000}},
         int64[5] unpadded = {{0, 0, 0, 0, 0}}> {{
        shape = Shape(x)
        t = Slice(shape, two, three)
        {body} }}"""
    return parsed(text, w=(4, 4, 4), v=(4, 4, 5))


def padded_to(multiple):
    return model_with(f"""
        over = Mod(t, {multiple})  lack = Sub({multiple}, over)  extra = Mod(lack, {multiple})
        pads = Concat<axis = 0>(unpadded, extra)
        whole = Pad(x, pads)
        a = Conv<strides = [4]>(whole, w)
        b = Conv<pads = [2, 2]>(a, v)
        y = ConvTranspose<strides = [4]>(b, w)""")


MODELS = {
    "padded to the hop": padded_to("four"),
    "padded to a block": padded_to("block"),
    "cropped to the input": model_with("""
        a = Conv<strides = [2], pads = [2, 2]>(x, v)
        b = ConvTranspose<strides = [2], pads = [1, 1]>(a, w)
        c = Slice(b, zero, t, two)
        y = Conv<pads = [2, 2]>(c, v)"""),
    "cut off at a limit": model_with("""
        a = Conv<pads = [2, 2]>(x, v)
        b = Slice(a, zero, limit, two)
        y = Conv<pads = [2, 2]>(b, v)"""),
    "fed from its own shape": model_with("""
        a = Conv<pads = [2, 2]>(x, v)
        size = Shape(a)
        ones = ConstantOfShape<value = float[1] {0.01}>(size)
        ramp = CumSum(ones, two)
        b = Add(a, ramp)
        y = Conv<pads = [2, 2]>(b, v)"""),
}


def noise(length):
    return {"x": np.random.default_rng(length).standard_normal((1, 4, length), np.float32)}


@pytest.mark.parametrize("name", MODELS)
def test_a_package_is_exact_and_on_the_npu_at_every_length(name):
    wavefold.package(saved(MODELS[name]), "package", samples=[noise(102)], effort="fast")
    package = wavefold.Package("package")
    for length in LENGTHS:
        assert_close(package.run(noise(length))["y"], run("model.onnx", noise(length))[0])
        assert not package.report.used_fallback


@pytest.mark.parametrize(("name", "hop"), [("padded to the hop", 4), ("cropped to the input", 2)])
def test_a_stream_takes_whole_hops_and_asks_for_the_rest(name, hop):
    summary = wavefold.stream(saved(MODELS[name]), "out.onnx", step=8, sample=noise(101))
    assert (summary.stream.hop, summary.stream.length_remainder) == (hop, 0)
    stream = wavefold.Stream("out.onnx")
    parts = stream.push(noise(36))["y"], stream.flush()["y"]
    assert_close(np.concatenate(parts, 2), run("model.onnx", noise(36))[0])
    for length in (1, 37):
        stream.reset()
        stream.push(noise(length))
        with pytest.raises(wavefold.InputError, match="cannot end here"):
            stream.flush()


@pytest.mark.parametrize(
    ("name", "op"),
    [
        ("padded to a block", "Pad"),
        ("cut off at a limit", "Slice"),
        ("fed from its own shape", "Add"),
    ],
)
def test_a_stream_that_could_not_be_exact_is_refused_by_name(name, op):
    with pytest.raises(wavefold.InputError, match=f"'{op}_[0-9]+' cannot stream"):
        wavefold.stream(saved(MODELS[name]), "out.onnx", step=8)


def test_an_output_that_is_picked_out_of_one_channel_streams():
    text = """g (float[1,4,T] x) => (float[1,T] y) <int64 zero = {0}> {
        a = Conv<pads = [2, 2]>(x, v)  y = Gather<axis = 1>(a, zero) }"""
    assert wavefold.stream(saved(parsed(text, v=(1, 4, 5))), "out.onnx", step=8).stream.check.passed
    assert [
        dim.dim_value for dim in onnx.load("out.onnx").graph.output[0].type.tensor_type.shape.dim
    ] == [1, 8]


def test_made_up_phonemes_are_few_since_each_can_become_a_second_of_audio():
    text = """g (int64[1,T] ids) => (float[1,4,T] y) { rows = Gather(table, ids)
        x = Transpose<perm = [0, 2, 1]>(rows) y = Conv<pads = [1, 1]>(x, w) }"""
    model = OnnxAnyLength(Model(parsed(text, table=[9, 4], w=[4, 4, 3])))
    assert model.feeds["ids"].shape == (1, 12)
