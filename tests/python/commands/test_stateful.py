"""A model that already carries its state stays in one region."""

import json

import numpy as np
import onnx
import pytest

import wavefold
from layers import Layers, assert_exact, feeds_for, run
from onnx_samples import assert_close, optimize_fast, quantized, saved

pytestmark = pytest.mark.usefixtures("folder")


class Stateful(Layers):
    def __init__(self, form="1d"):
        super().__init__(form)
        self.following = []

    def joined(self, x, samples, past=None):
        past = past or self.input(self.channels(x), samples)
        whole = self.op("Concat", past, x, axis=self.time)
        self.following.append(self.slice(whole, self.time, -samples, 2**31))
        return whole

    def causal(self, x, channels, kernel, dilation=1, past=None, **shape):
        whole = self.joined(x, (kernel - 1) * dilation, past)
        return self.conv(whole, channels, kernel, dilation=dilation, pads=(0, 0), **shape)


def codec(frames, form="1d"):
    net = Stateful(form)
    x = net.causal(net.input(8, frames), 64, 7)
    for stride, channels in ((5, 32), (4, 32)):
        whole = net.joined(net.op("Relu", x), 1)
        x = net.conv(
            whole, channels, 2 * stride, stride=stride, pads=(stride,) * 2, output_padding=0
        )
        for dilation in (1, 9):
            x = net.op("Add", x, net.causal(net.op("Relu", x), channels, 3, dilation))
    return net.model(net.causal(x, 1, 7), *net.following)


def stacked_cache():
    net = Stateful()
    x, cache = net.input(32, 64), net.input(32, 4, batch=3)
    for layer in range(3):
        past = net.slice(cache, 0, layer, layer + 1)
        x = net.op("Add", x, net.causal(net.op("Relu", x), 32, 3, 2, past))
    return net.model(x, net.op("Concat", *net.following, axis=0))


def cache_along_time():
    net = Stateful()
    x, cache = net.input(32, 64), net.input(32, 2 + 4 + 8)
    for dilation in (1, 2, 4):
        past = net.slice(cache, 2, 2 * dilation - 2, 4 * dilation - 2)
        x = net.op("Add", x, net.causal(net.op("Relu", x), 32, 3, dilation, past, groups=32))
    return net.model(x, net.op("Concat", *net.following, axis=2))


def carried_overlap():
    net = Stateful()
    x = net.causal(net.input(16, 32), 32, 3)
    y = net.conv(x, 16, 8, stride=4, pads=(0, 0), output_padding=0, bias=False)
    head = net.op("Add", net.slice(y, 2, 0, 4), net.input(16, 4))
    net.following.append(net.slice(y, 2, -4, 2**31))
    x = net.op("Concat", head, net.slice(y, 2, 4, -4), axis=2)
    return net.model(net.causal(net.op("Relu", x), 16, 5, 3), *net.following)


@pytest.mark.parametrize("form", ["1d", "1xw", "hx1"])
@pytest.mark.parametrize("frames", [2, 3, 16])
def test_the_past_is_a_halo_in_every_layout(frames, form):
    assert_exact(codec(frames, form))


def test_a_step_of_one_frame_is_exact():
    assert_exact(codec(1), kept=["Relu"])


@pytest.mark.parametrize(
    ("model", "pairs", "kept"),
    [(stacked_cache, 1, ["Slice", "Concat"]), (cache_along_time, 1, []), (carried_overlap, 3, [])],
)
def test_other_spellings_stay_in_one_region(model, pairs, kept):
    assert_exact(model(), kept=kept)
    summary, graph = optimize_fast(model()), model().graph
    assert len(summary.regions) == 1
    expected = [(a.name, b.name) for a, b in zip(graph.input[1:], graph.output[1:], strict=True)]
    assert [(pair.input, pair.output) for pair in summary.state] == expected
    assert len(expected) == pairs


def test_the_state_keeps_its_names_and_shapes():
    summary = optimize_fast(codec(16))
    before, after = codec(16).graph, onnx.load("out.onnx").graph
    assert summary.changed
    assert (after.input, after.output) == (before.input, before.output)
    assert "State: 8 tensors" in str(summary)
    assert "indows" not in summary.in_full()


@pytest.mark.parametrize("rounds", [False, True])
def test_repacked_state_starts_from_zeros_and_gives_the_same_signal(rounds):
    model = quantized(codec(4)) if rounds else codec(4)
    assert optimize_fast(model, repack_state=True).check.passed
    result = onnx.load("out.onnx")
    stored = json.loads({e.key: e.value for e in result.metadata_props}["wavefold.state"])
    assert stored["format_version"] == 1
    assert rounds or len(stored["pairs"]) <= 2

    def three_steps(model, pairs):
        feeds = {name: np.zeros_like(x) for name, x in feeds_for(model).items()}
        for step in range(3):
            feeds["input0"] = np.random.default_rng(step).standard_normal((1, 8, 4), np.float32)
            outputs = dict(
                zip((v.name for v in model.graph.output), run(model, feeds), strict=True)
            )
            feeds |= {given: outputs[made] for given, made in pairs}
        return outputs[model.graph.output[0].name]

    own = [
        (a.name, b.name) for a, b in zip(model.graph.input[1:], model.graph.output[1:], strict=True)
    ]
    repacked = [(pair["input"], pair["output"]) for pair in stored["pairs"]]
    assert_close(three_steps(result, repacked), three_steps(model, own), 1e-3 if rounds else 1e-4)
    assert wavefold.verify(saved(model), "out.onnx").passed


def test_a_crop_of_a_model_with_no_state_is_not_taken_for_one():
    net = Layers()
    x = net.input(8, 64)
    y = net.op("Add", x, net.conv(net.input(8, 64)))
    summary = optimize_fast(net.model(net.slice(net.pad(y, 2, 0), 2, 0, 64)))
    assert summary.state == []
    assert summary.windows


def chunk_as_state(spelling, axis=2):
    """The step is as long as the history, so the next state is the whole chunk."""
    net = Stateful()
    chunk = net.op("Relu", net.causal(net.input(8, 2), 8, 3))
    whole = net.op("Concat", net.input(8, 2), chunk, axis=axis)
    y = net.conv(whole, 8, 3, pads=(0, 0) if axis == 2 else (1, 1))
    return net.model(y, *net.following, *spelling(net, chunk, whole))


def paired(model, **options):
    inputs, outputs = ([v.name for v in side] for side in (model.graph.input, model.graph.output))
    state = optimize_fast(model, **options).state
    return [(inputs.index(pair.input), outputs.index(pair.output)) for pair in state]


@pytest.mark.parametrize(
    "spelling",
    [
        lambda net, chunk, _: [net.slice(chunk, 2, 0, 2)],
        lambda net, chunk, _: [net.slice(chunk, 2, -2, 2**31)],
        lambda net, chunk, _: [net.op("Identity", chunk)],
        lambda net, chunk, _: [chunk],
    ],
)
def test_a_state_that_is_the_whole_chunk_is_found(spelling):
    assert paired(chunk_as_state(spelling)) == [(1, 1), (2, 2)]
    summary = optimize_fast(chunk_as_state(spelling), repack_state=True)
    assert summary.check.passed
    assert sum(len(pair.slots) for pair in summary.state) == 2


def test_a_chunk_that_is_an_output_for_its_own_sake_is_no_state():
    assert paired(chunk_as_state(lambda net, chunk, _: [chunk], axis=1)) == [(1, 1)]
    assert paired(chunk_as_state(lambda net, chunk, _: [net.op("Neg", chunk)])) == [(1, 1)]
    both = chunk_as_state(lambda net, chunk, whole: [chunk, net.slice(whole, 2, 2, 4)])
    assert paired(both) == [(1, 1), (2, 3)]
