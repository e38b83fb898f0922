"""`verify --reference`."""

import json
from pathlib import Path

import numpy as np
import pytest

import wavefold
from onnx_samples import noise_for, quantized, run, saved, vocoder

pytestmark = pytest.mark.usefixtures("folder")


def test_each_model_is_held_against_the_float_one(cli):
    def snr(path):
        wanted, found = run("float.onnx", feeds)[0], run(path, feeds)[0]
        return 10 * np.log10(np.sum(wanted**2) / np.sum((found - wanted) ** 2))

    quantized(vocoder(length=32))
    quantized(vocoder(length=32), "finer.onnx", per_channel=True)
    feeds = noise_for("float.onnx")
    np.savez("sample.npz", **feeds)
    options = ["--reference", "float.onnx", "--sample", "sample.npz", "--json", "check.json"]
    ran = cli("verify", "quantized.onnx", "finer.onnx", *options)
    (found,) = json.loads(Path("check.json").read_text())["against_reference"]
    figures = [found["original_snr_db"], found["result_snr_db"]]
    assert figures == pytest.approx([snr("quantized.onnx"), snr("finer.onnx")], abs=0.1)
    assert f"SNR {figures[0]:.1f} dB before, {figures[1]:.1f} dB after" in ran.out


@pytest.mark.qualcomm
def test_on_the_emulator_too():
    quantized(vocoder(length=8))
    check = wavefold.verify(
        "quantized.onnx", "quantized.onnx", on="emulator", reference="float.onnx"
    )
    on_cpu, emulated = check.against_reference
    assert (on_cpu.method, emulated.method) == ("real type", "emulator")
    assert 0 < abs(emulated.result_snr_db - on_cpu.result_snr_db) < 6


def test_a_reference_must_be_the_float_model(cli):
    quantized(vocoder(length=8))
    other = vocoder(length=8)
    other.graph.output[0].name = other.graph.node[-1].output[0] = "renamed"
    verify = ("verify", "quantized.onnx", "quantized.onnx", "--reference")
    assert "no float32 model" in cli(*verify, "quantized.onnx").err
    assert "no float output with the name" in cli(*verify, saved(other)).err
