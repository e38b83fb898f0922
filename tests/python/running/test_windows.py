"""A model of fixed length, run in windows, equals the original on the whole signal."""

import numpy as np
import pytest

import wavefold
from layers import Layers
from onnx_samples import assert_close, optimize_fast, parsed, run, vocoder, with_open_dimensions

pytestmark = pytest.mark.usefixtures("folder")

ENCODER = """g (float[1,4,T] x, float[1,1,F] mask, float[1,8,1] style) => (float[1,8,F] y) {
    a = Conv<strides = [3], pads = [4, 0]>(x, first)
    b = Add(a, style)
    c = Mul(b, mask)
    y = Conv<dilations = [2], pads = [1, 3]>(c, second) }"""


def noise(*shape):
    return np.random.default_rng(sum(shape)).normal(size=shape).astype(np.float32)


def windowed_vocoder(**options):
    model = with_open_dimensions(vocoder(), frames=2)
    summary = optimize_fast(model, shapes={"x": [1, 32, 32]}, **options)
    return wavefold.WindowedModel("out.onnx"), summary


def test_every_length_joins_exactly():
    model, summary = windowed_vocoder()
    (window,) = summary.windows
    assert (window.input_hop, window.output_hop) == (1, 4)
    assert f"context {window.left_context} left, {window.right_context} right" in str(summary)
    for length in range(window.left_context + window.right_context, 100):
        feeds = {"x": noise(1, 32, length)}
        assert_close(model.run(feeds)["Tanh_9_out"], run("model.onnx", feeds)[0])


def test_channel_last_model_joins_exactly():
    model, _ = windowed_vocoder(channels_last=True)
    x = noise(1, 32, 77)
    audio = model.run({"x": x.transpose(0, 2, 1)})["Tanh_9_out"]
    assert_close(audio.transpose(0, 2, 1), run("model.onnx", {"x": x})[0])


def test_signal_shorter_than_the_context_needs_consent():
    model, _ = windowed_vocoder()
    with pytest.raises(wavefold.InputError, match="shorter than"):
        model.run({"x": noise(1, 32, 3)})
    assert model.run({"x": noise(1, 32, 3)}, exact=False)["Tanh_9_out"].shape == (1, 1, 12)


def test_inputs_at_two_rates_and_one_with_no_time():
    encoder = parsed(ENCODER, first=(8, 4, 5), second=(8, 8, 3))
    optimize_fast(encoder, shapes={"x": [1, 4, 60], "mask": [1, 1, 20]})
    model = wavefold.WindowedModel("out.onnx")
    for frames in (11, 20, 21, 57):
        feeds = {"x": noise(1, 4, 3 * frames), "mask": noise(1, 1, frames), "style": noise(1, 8, 1)}
        assert_close(model.run(feeds)["y"], run("model.onnx", feeds)[0])
    with pytest.raises(wavefold.InputError, match="trim 1 samples"):
        model.run(feeds | {"x": noise(1, 4, 172)})
    with pytest.raises(wavefold.InputError, match="different spans"):
        model.run(feeds | {"x": noise(1, 4, 174)})


def test_convs_without_padding_join_exactly():
    text = "g (float[1,4,T] x) => (float[1,4,F] y) { a = Conv<strides = [2]>(x, w) y = Conv(a, w) }"
    optimize_fast(parsed(text, w=(4, 4, 5)), shapes={"x": [1, 4, 41]})
    for length in (15, 41, 43, 151):
        feeds = {"x": noise(1, 4, length)}
        assert_close(
            wavefold.WindowedModel("out.onnx").run(feeds)["y"], run("model.onnx", feeds)[0]
        )


EDGES = {
    "crop": lambda net, x: net.conv(net.op("Tanh", net.slice(x, 2, 2, -6)), kernel=5),
    "short upsampling": lambda net, x: net.conv(
        net.conv(x, kernel=2, stride=2, pads=(0, 3), output_padding=0), kernel=5
    ),
    "causal reflection": lambda net, x: net.conv(net.pad(x, 3, 0, "reflect"), 4, 4, pads=(0, 0)),
    "late reflection": lambda net, x: net.pad(net.conv(x, pads=(2, 0)), 0, 4, "reflect"),
}


@pytest.mark.parametrize("edge", EDGES)
def test_the_context_covers_what_happens_at_the_signals_ends(edge):
    def network(length):
        net = Layers()
        return net.model(EDGES[edge](net, net.conv(net.input(4, length), kernel=1)))

    (window,) = optimize_fast(network(30)).windows
    model = wavefold.WindowedModel("out.onnx")
    for length in range(window.left_context + window.right_context, 70):
        feeds = {"input0": noise(1, 4, length)}
        [actual] = model.run(feeds).values()
        assert_close(actual, run(network(length).SerializeToString(), feeds)[0])


def test_norm_over_time_makes_windows_inexact():
    text = """g (float[1,4,64] x) => (float[1,4,62] y) {
        a = Conv(x, w) y = InstanceNormalization(a, s, s) }"""
    assert "windows are inexact" in optimize_fast(parsed(text, w=(4, 4, 3), s=(4,))).in_full()
    with pytest.raises(wavefold.InputError, match="inexact"):
        wavefold.WindowedModel("out.onnx").run({"x": noise(1, 4, 200)})
