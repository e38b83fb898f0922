"""Packages for several chips, slim ones and those with fp16 weights, and `verify` on each."""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import wavefold
from layers import run
from onnx_samples import assert_close, saved
from padded_networks import DEPTH, Open, between_attention, sentence, signal, voice
from wavefold.check.compare import snr_db

pytestmark = pytest.mark.usefixtures("folder")


def packaged(model, sample, **options):
    return wavefold.package(saved(model), "package", effort="fast", samples=[sample], **options)


def manifest():
    return json.loads(Path("package/manifest.json").read_text())


def weight_bytes():
    return Path("package/weights.bin").stat().st_size


def wide_mlp(width=1024):
    def block(net, x):
        y = net.op("Transpose", net.conv(x, 3), perm=[0, 2, 1])
        for sizes in ((DEPTH, width), (width, width), (width, DEPTH)):
            y = net.op("Relu", net.op("MatMul", y, net.normal(*sizes, fan_in=sizes[0])))
        return net.conv(net.op("Transpose", y, perm=[0, 2, 1]), 3)

    return between_attention(block)


def test_each_weight_is_stored_once_and_may_be_halved():
    one_copy = 4 * 1024 * 1024
    packaged(wide_mlp(), signal(48))
    assert one_copy < weight_bytes() < 1.2 * one_copy
    assert_close(wavefold.Package("package").run(signal(200))["y"], run(wide_mlp(), signal(200))[0])

    assert packaged(wide_mlp(), signal(48), fp16_weights=True).check.passed
    assert weight_bytes() < 0.6 * one_copy
    for length in (9, 200):
        found = wavefold.Package("package").run(signal(length))["y"]
        assert 50 < snr_db(run(wide_mlp(), signal(length))[0], found) < 90
    check = wavefold.verify("model.onnx", "package", sample=signal(30))
    assert (check.verdict, check.checks[0].method) == ("passed", "real type")


def test_verify_passes_a_package_and_fails_another_models(cli):
    packaged(voice(), sentence(60))
    np.savez("sample.npz", **sentence(25))
    result = cli("verify", "model.onnx", "package", "--sample", "sample.npz")
    assert (result.code, "Check: passed" in result.out) == (0, True), result.err

    other = voice()
    weights = other.graph.initializer[-2]
    weights.CopyFrom(
        onnx.numpy_helper.from_array(1.01 * onnx.numpy_helper.to_array(weights), weights.name)
    )
    assert cli("verify", saved(other, "other.onnx"), "package", "--sample", "sample.npz").code == 1
    result = cli("verify", saved(between_attention(), "unlike.onnx"), "package")
    assert (result.code, "the package takes 'ids'" in result.err) == (2, True)
    Path("package/weights.bin").write_bytes(b"damaged")
    result = cli("verify", "model.onnx", "package")
    assert (result.code, "is damaged" in result.err) == (2, True)


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (("--soc", "SM8650,QCS6490"), "QCS6490 has no fp16"),
        (("--soc", "SM8650,SM865"), "unknown SoC 'SM865'"),
        (("--soc", ","), "no chip is named"),
        (("--slim",), "--slim"),
    ],
)
def test_a_package_that_cannot_be_is_refused(cli, words, cause):
    net = Open()
    model = net.model(net.conv(net.input("x", [1, DEPTH, "time"]), 7))
    result = cli("package", saved(model), "-o", "package", *words)
    assert (result.code, cause in result.err) == (2, True), result.err


@pytest.mark.qualcomm
def test_a_slim_package_for_two_chips_runs_on_each_and_refuses_the_rest(cli):
    model = between_attention()
    packaged(model, signal(16), soc="sm8650, Snapdragon 8 Gen 2,", slim=True, max_length=16)
    assert (manifest()["soc"], manifest()["other_socs"]) == ("SM8650", ["SM8550"])
    assert all("_ctx" in file for file in manifest()["files"])
    part = manifest()["parts"][0]

    for soc, context in (("SM8650", part["context"]), ("SM8550", part["other_contexts"]["SM8550"])):
        opened = []

        def refuse(path, _, opened=opened):
            opened.append(path.name)
            raise KeyboardInterrupt

        with pytest.raises(KeyboardInterrupt):
            wavefold.Package("package", on="emulator", soc=soc, open_session=refuse)
        assert opened == [context]

    package = wavefold.Package("package", on="emulator", soc="SM8550")
    assert snr_db(run(model, signal(11))[0], package.run(signal(11))["y"]) > 40
    assert package.report.notices == []
    assert [output.name for output in package.as_session().get_outputs()] == ["y"]
    with pytest.raises(wavefold.InputError, match=r"longest part takes 16.*--max-length"):
        package.run(signal(17))
    with pytest.raises(wavefold.InputError, match=r"slim.*compiled for SM8650 and SM8550"):
        wavefold.Package("package", on="emulator", soc="SM8750")
    with pytest.raises(wavefold.InputError, match="slim, so it runs only on an NPU"):
        wavefold.Package("package")

    check = wavefold.verify("model.onnx", "package", on="emulator", sample=signal(13))
    assert check.passed
    assert {each.detail.rpartition(" ")[2] for each in check.checks} == {"SM8650", "SM8550"}
    assert cli("verify", "model.onnx", "package").code == 2
