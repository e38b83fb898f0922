"""The packages and models that a release wrote still give what their originals do.

The folder 2b86f57 holds what that release made of the toy models in its `originals`, with
`--effort fast` and without Qualcomm's library. Models are in protobuf's text format and weights
are decimal numbers. Both turn back into the very bytes that the manifests have checksums of.
"""

import json
from pathlib import Path

import numpy as np
import onnx
import pytest

import wavefold
from onnx_samples import assert_close, run

STORED = Path(__file__).with_name("2b86f57")


@pytest.fixture(autouse=True)
def restored(folder):
    for file in STORED.rglob("*.*"):
        path = folder / file.relative_to(STORED)
        path.parent.mkdir(exist_ok=True)
        if file.suffix == ".txtpb":
            model = onnx.load(file, "textproto", load_external_data=False)
            path.with_suffix("").write_bytes(model.SerializeToString())
        elif file.suffix == ".txt":
            np.loadtxt(file, "<f4").tofile(path.with_suffix(""))
        else:
            path.write_bytes(file.read_bytes())


def signal(length):
    return np.random.default_rng(length).standard_normal((1, 4, length), np.float32)


@pytest.mark.parametrize(
    ("name", "lengths"), [("windows", (1, 127, 129, 1500)), ("lengths", (2, 12, 13, 40, 41))]
)
def test_a_package_runs_each_of_its_parts(name, lengths):
    package, called = wavefold.Package(name), set()
    for length in lengths:
        feeds = {"x": signal(length)}
        assert_close(package.run(feeds)["y"], run(f"originals/{name}.onnx", feeds)[0])
        assert package.report.used_fallback == (length == 41)
        called |= {file for file, count in package.report.calls.items() if count}
    assert called == set(package.report.calls)


def test_a_stream_with_state_and_a_mask():
    stream = wavefold.Stream("stream.onnx")
    for length in range(1, 14):
        pieces = [stream.push({"x": x}) for x in np.array_split(signal(length), 3, 2)]
        joined = np.concatenate([piece["y"] for piece in (*pieces, stream.flush())], 2)
        assert_close(joined, run("originals/stream.onnx", {"x": signal(length)})[0])


def test_repacked_state():
    assert wavefold.verify("originals/state.onnx", "state.onnx").passed
    entries = {entry.key: entry.value for entry in onnx.load("state.onnx").metadata_props}
    (pair,) = json.loads(entries["wavefold.state"])["pairs"]
    p = q = np.zeros((1, 4, 2), np.float32)
    packed = np.zeros((16, 1), np.float32)
    for x in np.split(signal(24), 3, 2):
        expected, p, q = run("originals/state.onnx", {"x": x, "p": p, "q": q})
        actual, packed = run("state.onnx", {"x": x, pair["input"]: packed})
        assert_close(actual, expected)
