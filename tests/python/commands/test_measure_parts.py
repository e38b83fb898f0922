"""`measure` on a package or a stream, on this machine."""

import json
from pathlib import Path

import numpy as np
import pytest

import wavefold
from onnx_samples import parsed, saved
from small_packages import feeds_of, write_package, write_stream


def measured(cli, *words):
    ran = cli("measure", *words, "--on", "cpu", "--runs", 3, "--json", "times.json")
    assert ran.code == 0, ran.err
    report = json.loads(Path("times.json").read_text())
    assert all(0 < part["p10_us"] <= part["median_us"] for part in report["models"])
    fields = ("ran_on", "calls", "calls_to_first_output")
    return {part["file"]: tuple(part[name] for name in fields) for part in report["models"]}


def test_a_package_is_timed_part_by_part(cli):
    write_package()
    np.savez("in.npz", **feeds_of(55))
    assert measured(cli, "voice", "--sample", "in.npz") == {
        "front.onnx": ("cpu", 1, 1),
        "long.onnx": ("cpu", 3, 0),
        "short.onnx": ("cpu", 2, 1),
    }


def test_a_stream_takes_noise_a_signal_or_the_inputs_of_one_step(cli):
    write_stream()
    np.savez("signal.npz", x=np.ones((1, 4, 30)))
    np.savez("step.npz", x=np.ones((1, 4, 4)), past=np.ones((1, 4, 2)))
    for words, calls in (((), 20), (("--sample", "signal.npz"), 7), (("--sample", "step.npz"), 1)):
        assert measured(cli, "stream.onnx", *words) == {"stream.onnx": ("cpu", calls, 1)}


def test_a_stream_is_fed_past_its_delay(cli):
    text = """g (float[1,4,T] x) => (float[1,4,T] y) {
        y = Conv<pads = [200, 200], dilations = [200]>(x, w) }"""
    wavefold.stream(saved(parsed(text, w=(4, 4, 3))), "late.onnx", step=8, effort="fast")
    assert measured(cli, "late.onnx") == {"late.onnx": ("cpu", 45, 26)}
    np.savez("short.npz", x=np.ones((1, 4, 80)))
    ran = cli("measure", "late.onnx", "--sample", "short.npz", "--on", "cpu")
    assert (ran.code, "ends before the first output" in ran.err) == (2, True)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("voice", "give real ones with --sample"),
        ("voice stream.onnx", "measure it alone"),
        ("voice --sample in.npz --shape 1,4,9", "timed whole"),
        ("voice --sample in.npz --json voice/manifest.json", "would overwrite an input"),
        ("stream.onnx --sample short.npz", "shorter than one step of 4"),
    ],
)
def test_what_cannot_be_timed_is_refused(cli, words, message):
    write_package()
    write_stream()
    np.savez("in.npz", **feeds_of(9))
    np.savez("short.npz", x=np.ones((1, 4, 3)))
    ran = cli("measure", *words.split(), "--on", "cpu")
    assert (ran.code, message in ran.err) == (2, True), ran.err
