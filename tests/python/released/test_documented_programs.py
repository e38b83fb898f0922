"""The Python that the manual of 2b86f57 shows still runs."""

import json

import numpy as np
import pytest
import torch

import wavefold
import wavefold.torch
from onnx_samples import assert_close, noise_for, run, saved, vocoder, with_open_dimensions
from wavefold.cli import main
from wavefold.networks import long_stage, short_chain
from wavefold.records.summary import Estimate

pytestmark = pytest.mark.usefixtures("folder")


@pytest.fixture
def signal(folder):
    """Saves a model of open length, and gives a signal with that model's output for it."""
    saved(with_open_dimensions(vocoder(), frames=2))
    feeds = {"x": np.random.default_rng(0).standard_normal((1, 32, 300), np.float32)}
    return feeds, run("model.onnx", feeds)[0]


def test_optimize_verify_explain_and_windows(signal):
    summary = wavefold.optimize("model.onnx", "fast.onnx", soc="SM8550", shapes={"x": [1, 32, 200]})
    assert summary.check.verdict == "passed"
    assert str(summary) != summary.in_full()
    assert wavefold.verify("model.onnx", "fast.onnx", soc="SM8550").passed

    explanation = wavefold.explain("model.onnx", soc="SM8650", shapes={"x": [1, 32, 200]})
    assert all(each.title and each.layers[0] for each in explanation.models[0].findings)
    assert json.loads(explanation.to_json())["models"][0]["findings"]
    assert "<html" in explanation.to_html()

    feeds, wanted = signal
    assert_close(wavefold.WindowedModel("fast.onnx").run(feeds)["Tanh_9_out"], wanted)


def test_package_and_stream(signal):
    feeds, wanted = signal
    assert main(["package", "model.onnx", "-o", "voice", "--effort", "fast"]) == 0
    voice = wavefold.Package("voice")
    assert_close(voice.run(feeds)["Tanh_9_out"], wanted)
    assert_close(np.concatenate([p["Tanh_9_out"] for p in voice.stream(feeds)], 2), wanted)
    assert any(voice.report.calls.values())

    wavefold.stream("model.onnx", "live.onnx", step=32)
    stream = wavefold.Stream("live.onnx")
    ready, rest = stream.push(feeds), stream.flush()
    assert_close(np.concatenate([ready["Tanh_9_out"], rest["Tanh_9_out"]], 2), wanted)


def test_modules_in_memory():
    model, example_inputs = torch.nn.Conv1d(4, 4, 3, padding=1).eval(), (torch.randn(1, 4, 640),)
    faster = wavefold.torch.optimize(model, example_inputs, soc="SM8650")
    torch.testing.assert_close(faster(*example_inputs), model(*example_inputs))
    assert faster.meta["wavefold"].soc == "SM8650"
    assert wavefold.torch.explain(model, example_inputs).models[0].macs == 4 * 4 * 3 * 640

    module = wavefold.torch.stream(model, example_inputs, step=320)
    assert wavefold.Stream(module).step == 320
    assert "signature" in json.loads(module.meta["wavefold.stream"])
    torch.export.export(module, module.meta["example_inputs"])


def test_the_reported_networks_and_an_estimate():
    assert noise_for(saved(long_stage("hx1", 200)))["x"].shape[2:] == (200, 1)
    assert noise_for(saved(short_chain("1xw")))["x"].shape[2] == 1
    assert {"microseconds", "failure"} <= set(Estimate.__annotations__)
