"""A user's mistake gets one line with the cause and the remedy, exit code 2, and no file."""

import contextlib
import random
from pathlib import Path

import numpy as np
import onnx
import pytest

import wavefold
from onnx_samples import assert_same_outputs, nodes_of, saved, vocoder, with_open_dimensions
from wavefold import _core
from wavefold.support import memory


@pytest.fixture
def refusal(cli, folder):
    def run(*options, model="model.onnx", output="out.onnx"):
        before = {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}
        ran = cli("optimize", model, "-o", output, "--effort", "fast", *options)
        assert (ran.code, ran.out, ran.err.count("\n")) == (2, "", 1)
        assert {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")} == before
        return ran.err

    return run


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ("--soc SM8605", "did you mean SM8"),
        ("--effort quick", "choose from fast, normal, thorough"),
        ("--precision w8a61", "did you mean 'w8a16'"),
        ("--chanels-last", "did you mean '--channels-last'"),
        ("--inputs add_3_out", "did you mean 'Add_3_out'"),
        ("--outputs Conv_2", "did you mean 'Conv_2_out'"),
        ("--inputs Add_6_out --outputs Add_3_out", "do not depend on 'Add_6_out'"),
        ("--shape X=1,32,64", "did you mean 'x'"),
        ("--shape Add_3_out=1,16,64", "add it to --inputs"),
        ("--shape x=1,32,64 --shape 1,32,64", "NAME=1,192,64"),
        ("--leave-alone onv_2", "did you mean 'Conv_2'"),
        ("--save-original model.onnx", "overwrite an input"),
        ("--shape x=1,32,-1", "NAME=1,192,64"),
        ("--shape x=1,32,0", "sizes from 1 up"),
        ("--shape x=32,64", "it has 3"),
        ("--shape x=1,64,32", "expect 32 channels"),
        ("--shape x=1,32,999999999999", "limit"),
        ("--shape x=1,32,134000000", "too large to check"),
        ("--rest rest.onnx", "--inputs"),
        ("--sample nothing.npz", "no sample file"),
        ("--sample model.onnx", "numpy.savez"),
        ("--json out.onnx", "two outputs"),
        ("--json model.onnx", "overwrite an input"),
        ("--keep-candidates model.onnx", "a folder"),
    ],
)
def test_bad_option(refusal, options, expected, monkeypatch):
    monkeypatch.setattr(memory, "usable_bytes", lambda: 16 << 30)
    saved(vocoder())
    assert expected in refusal(*options.split())


def test_bad_paths(refusal, folder):
    saved(vocoder())
    Path("link.onnx").symlink_to("model.onnx")
    assert "did you mean 'model.onnx'" in refusal(model="modle.onnx")
    assert "is a folder" in refusal(model=folder)
    assert "is a folder" in refusal(output=folder)
    assert "end the name in .onnx" in refusal(output="out.pte")
    assert "does not exist" in refusal(output="nowhere/out.onnx")
    assert "overwrite an input" in refusal(output="./model.onnx")
    assert "overwrite an input" in refusal(output="link.onnx")


def test_open_dimension_is_named_with_the_flag(refusal):
    saved(with_open_dimensions(vocoder(), frames=2))
    message = refusal()
    assert "'frames' (axis 2)" in message
    assert "--shape x=1,32,SIZE" in message


def test_sample_must_fit_the_inputs(refusal):
    saved(vocoder())
    np.savez("short.npz", x=np.zeros((1, 32, 8)))
    np.savez("other.npz", latents=np.zeros((1, 32, 256)))
    assert "shape [1, 32, 256]" in refusal("--sample", "short.npz")
    assert "name its arrays 'x'" in refusal("--sample", "other.npz")


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", "not an ONNX model"),
        (b"<html>Not found</html>", "not an ONNX model"),
        (vocoder().SerializeToString()[:9000], "truncated"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n", "git lfs pull"),
    ],
    ids=["empty", "text", "truncated", "lfs"],
)
def test_damaged_file(refusal, content, expected):
    Path("model.onnx").write_bytes(content)
    assert expected in refusal()


def test_damaged_graph(refusal):
    cyclic, dangling, misshapen, twice = vocoder(), vocoder(), vocoder(), vocoder()
    nodes_of(cyclic, "Add")[0].input[1] = "Add_6_out"
    nodes_of(dangling, "Add")[0].input[1] = "lost"
    misshapen.graph.initializer[0].dims[2] += 1
    twice.graph.node.append(twice.graph.node[1])
    assert "cycle" in refusal(model=saved(cyclic))
    assert "nothing writes the tensor 'lost'" in refusal(model=saved(dangling))
    assert "does not fit its shape" in refusal(model=saved(misshapen))
    assert "written twice" in refusal(model=saved(twice))


def test_four_bit_weights_that_are_cut_short(refusal):
    model = vocoder()
    model.graph.initializer.add(name="w", data_type=onnx.TensorProto.INT4, dims=[27], raw_data=b"1")
    assert "does not fit its shape" in refusal(model=saved(model))


def test_too_many_nodes(refusal, monkeypatch):
    monkeypatch.setattr(_core, "MAX_NODES", 9)
    assert "10 nodes, over the limit of 9" in refusal(model=saved(vocoder()))


def test_faulty_external_data(refusal, folder):
    onnx.save(vocoder(), "model.onnx", save_as_external_data=True, location="out.onnx.data")
    assert "overwrite an input" in refusal()

    (folder / "inner").mkdir()
    escaping = onnx.load("model.onnx", load_external_data=False)
    for location in ("../out.onnx.data", str(folder / "out.onnx.data")):
        escaping.graph.initializer[0].external_data[0].value = location
        Path("inner/model.onnx").write_bytes(escaping.SerializeToString())
        assert "outside the model's folder" in refusal(model="inner/model.onnx")

    Path("out.onnx.data").write_bytes(bytes(100))
    assert "truncated" in refusal(output="other.onnx")
    Path("out.onnx.data").unlink()
    assert "missing" in refusal()


@pytest.mark.usefixtures("folder")
def test_flipped_bytes_give_a_refusal_or_a_checked_result():
    model = vocoder()
    weights = [tensor.raw_data for tensor in model.graph.initializer]
    content = model.SerializeToString()
    in_weights = {i for w in weights for i in range(content.find(w), content.find(w) + len(w))}
    places = [index for index in range(len(content)) if index not in in_weights]
    chance, written = random.Random(0), 0
    for _ in range(100):
        damaged = bytearray(content)
        damaged[chance.choice(places)] ^= 1 << chance.randrange(8)
        Path("model.onnx").write_bytes(damaged)
        with contextlib.suppress(wavefold.InputError):
            summary = wavefold.optimize("model.onnx", "out.onnx", effort="fast")
            if summary.check and summary.check.passed:
                assert_same_outputs("model.onnx", "out.onnx")
                written += 1
            else:  # The user is told that nothing vouches for it.
                assert not summary.changed or "Check: inconclusive" in str(summary)
    assert 0 < written < 100
