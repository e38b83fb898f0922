"""Two options at once, since each may change what the other works on."""

from pathlib import Path

import numpy as np
import onnx
import pytest

import wavefold
from onnx_samples import assert_close, noise_for, optimize_fast, run, saved, vocoder

pytestmark = pytest.mark.usefixtures("folder")


def assert_same_with_channels_last(original, result):
    feeds = noise_for(original)
    turned = {name: x.swapaxes(1, 2).copy() for name, x in feeds.items()}
    assert_close(run(result, turned)[0].swapaxes(1, 2), run(original, feeds)[0])


def test_channels_last_with_a_cut_and_its_other_files():
    optimize_fast(
        vocoder(),
        channels_last=True,
        inputs="ConvTranspose_0_out",
        rest="rest.onnx",
        save_original="cut.onnx",
    )
    assert_same_with_channels_last("cut.onnx", "out.onnx")
    feeds = noise_for("model.onnx")
    middle = {"ConvTranspose_0_out": run("rest.onnx", feeds)[0]}
    assert_close(run("cut.onnx", middle)[0], run("model.onnx", feeds)[0])


def test_channels_last_with_a_layer_left_alone():
    summary = optimize_fast(vocoder(), channels_last=True, leave_alone="Conv_2")
    assert "Conv_2" not in {layer for region in summary.regions for layer in region.layers}
    assert_same_with_channels_last("model.onnx", "out.onnx")
    (given,), (kept,) = (
        [node for node in onnx.load(file).graph.node if node.name == "Conv_2"]
        for file in ("model.onnx", "out.onnx")
    )
    assert kept == given


def test_channels_last_with_candidates():
    summary = optimize_fast(vocoder(), channels_last=True, keep_candidates="plans")
    assert summary.candidates
    for candidate in summary.candidates:
        assert_same_with_channels_last("model.onnx", candidate.file)
        assert wavefold.verify("model.onnx", candidate.file).passed


def test_a_sample_with_channels_last_is_in_the_originals_layout():
    np.savez("sample.npz", **noise_for(saved(vocoder())))
    assert optimize_fast(vocoder(), channels_last=True, sample=Path("sample.npz")).check.passed
    assert wavefold.verify("model.onnx", "out.onnx", sample="sample.npz").passed


def test_a_stream_of_a_cut_with_channels_last():
    cut = {"outputs": ["Add_3_out"], "save_original": "cut.onnx"}
    wavefold.stream(saved(vocoder()), "live.onnx", step=16, channels_last=True, **cut)
    feeds, stream = noise_for("cut.onnx"), wavefold.Stream("live.onnx")
    halves = stream.push({"x": feeds["x"].swapaxes(1, 2)}), stream.flush()
    joined = np.concatenate([half["Add_3_out"] for half in halves], 1)
    assert_close(joined.swapaxes(1, 2), run("cut.onnx", feeds)[0])
