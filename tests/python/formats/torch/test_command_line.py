""".pt2 and .pte files on the command line, and `wavefold env`."""

import json
import logging
import shlex
from pathlib import Path

import numpy as np
import pytest
import torch
from modules import Lambda, assert_same, signal, vocoder
from torch import nn

import wavefold

LIBRARIES = Path("lib", "x86_64-linux-clang")


def save(model, path, x=None):
    torch.export.save(torch.export.export(model, (signal() if x is None else x,)), path)
    return model


@pytest.fixture
def model(folder):
    return save(vocoder(nn.LeakyReLU()), "model.pt2")


@pytest.mark.qualcomm
def test_a_pt2_is_optimized_verified_and_explained(cli, model):
    x = signal()
    np.savez("sample.npz", x.numpy())
    flags = ("--effort", "fast", "--sample", "sample.npz", "--json", "s.json", "--html", "p.html")
    assert cli("optimize", "model.pt2", "-o", "fast.pt2", *flags).code == 0
    assert json.loads(Path("s.json").read_text())["changed"]
    assert "fast.pt2" in Path("p.html").read_text()
    assert_same(torch.export.load("fast.pt2").module()(x), model(x))
    assert cli("verify", "model.pt2", "fast.pt2").code == 0
    assert cli("explain", "model.pt2", "fast.pt2", "--json", "e.json").code == 0
    before, after = json.loads(Path("e.json").read_text())["models"]
    assert after["estimate"]["microseconds"] < before["estimate"]["microseconds"]


def test_candidates_are_kept_in_the_format_of_the_output(cli, model):
    flags = ("--effort", "fast", "--keep-candidates", "plans", "--json", "s.json")
    assert cli("optimize", "model.pt2", "-o", "fast.pt2", *flags).code == 0
    files = [each["file"] for each in json.loads(Path("s.json").read_text())["candidates"]]
    assert sorted(map(str, Path("plans").glob("[!.]*"))) == files != []
    x = signal()
    assert_same(torch.export.load(files[-1]).module()(x), model(x))


def test_a_sample_replaces_the_noise(cli, folder):
    save(Lambda(lambda _, x: x.abs()).eval(), "abs.pt2")
    save(Lambda(lambda _, x: x.relu()).eval(), "relu.pt2")
    np.savez("positive.npz", signal().abs().numpy())
    assert cli("verify", "abs.pt2", "relu.pt2").code == 1
    assert cli("verify", "abs.pt2", "relu.pt2", "--sample", "positive.npz").code == 0


def test_verify_fails_another_model(cli, model):
    save(vocoder(nn.LeakyReLU()), "other.pt2")
    assert cli("verify", "model.pt2", "other.pt2").code == 1


@pytest.mark.qualcomm
def test_a_pte_is_written_and_runs_on_the_emulator(cli, model):
    written = cli("optimize", "model.pt2", "-o", "fast.pte", "--effort", "fast")
    assert "1 QNN delegate, with no op on the CPU" in written.out
    verified = cli("verify", "model.pt2", "fast.pte", "--on", "emulator")
    assert (verified.code, "SNR" in verified.out) == (0, True)
    assert {path.name for path in Path().iterdir()} == {"model.pt2", "fast.pte"}


@pytest.mark.qualcomm
def test_explain_names_layers_by_module_path():
    model = nn.Sequential()
    model.add_module("decoder", vocoder(nn.LeakyReLU()))
    (report,) = wavefold.torch.explain(model.eval(), signal()).models
    ops = {layer.name: layer.ops for layer in report.layers}
    assert min(ops["decoder.0"], ops["decoder.2"]) > 0
    assert sum(ops.values()) == report.ops


MISTAKES = {
    "there is no file": "optimize missing.pt2 -o out.pte",
    "cut short": "optimize short.pt2 -o out.pt2",
    "PyTorch cannot load": "explain weights.pt2",
    "end the name in .pt2 or .pte": "optimize model.pt2 -o out.onnx",
    "overwrite an input": "optimize model.pt2 -o model.pt2",
    "--shape is for ONNX": "optimize model.pt2 -o out.pt2 --shape input=1,8,9",
    "fp16 only": "optimize model.pt2 -o out.pte --precision w8a8",
    "add --on emulator": "verify model.pt2 short.pte",
    "was exported for": "verify model.pt2 shorter.pt2",
}


def test_a_mistake_gets_one_line_and_no_file(cli, model, caplog):
    for name in ("short.pt2", "short.pte"):
        Path(name).write_bytes(Path("model.pt2").read_bytes()[:500])
    torch.save(model.state_dict(), "weights.pt2")
    save(model, "shorter.pt2", signal(99))
    for message, command in MISTAKES.items():
        refused = cli(*command.split())
        assert (refused.code, refused.err.count("\n")) == (2, 1)
        assert message in refused.err
    assert not list(Path().glob("out.*"))
    assert not [record for record in caplog.records if record.levelno >= logging.WARNING]


def exports(cli):
    return dict(shlex.split(line)[1].split("=", 1) for line in cli("env").out.splitlines())


@pytest.mark.qualcomm
def test_env_presents_the_wheel_as_an_sdk_and_can_be_applied_twice(cli, monkeypatch):
    monkeypatch.setenv("LD_LIBRARY_PATH", "/opt/my libraries")
    first = exports(cli)
    libraries = first["QNN_SDK_ROOT"] / LIBRARIES
    assert (libraries / "libQnnHtp.so").is_file()
    assert first["LD_LIBRARY_PATH"] == f"{libraries}:/opt/my libraries"
    for name, value in first.items():
        monkeypatch.setenv(name, value)
    assert exports(cli) == first


def test_the_users_sdk_is_used_if_it_is_one(cli, folder, monkeypatch):
    monkeypatch.setenv("QNN_SDK_ROOT", str(folder))
    assert "has no lib/x86_64-linux-clang/libQnnHtp.so" in cli("env").err
    LIBRARIES.mkdir(parents=True)
    (LIBRARIES / "libQnnHtp.so").touch()
    assert exports(cli)["LD_LIBRARY_PATH"].startswith(str(folder / LIBRARIES))
