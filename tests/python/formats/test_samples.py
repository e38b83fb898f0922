"""A sample may still hold an input that --value turned into a constant."""

import numpy as np
import pytest

import wavefold
from onnx_samples import parsed, saved
from wavefold.formats.samples import without_pinned

GAINED = """g (float[1,4,16] x, float[1] gain) => (float[1,4,16] y) {
    louder = Mul(x, gain) y = Conv<pads = [1, 1]>(louder, w) }"""


@pytest.mark.parametrize(
    "words",
    [
        "optimize model.onnx -o out.onnx --effort fast",
        "verify model.onnx model.onnx",
        "measure model.onnx model.onnx --on cpu --runs 1",
    ],
)
def test_a_sample_must_agree_with_the_value(cli, words):
    saved(parsed(GAINED, w=(4, 4, 3)))
    x = np.random.default_rng(0).normal(size=(1, 4, 16))
    np.savez("in.npz", x=x, gain=[0.667])
    assert cli(*words.split(), "--sample", "in.npz", "--value", "gain=0.667").code == 0
    ran = cli(*words.split(), "--sample", "in.npz", "--value", "gain=2")
    assert ran.code == 2
    assert "'gain' is [0.667], but that input was pinned to the value [2.]" in ran.err


def test_values_are_compared_as_the_model_would_take_them():
    agreeing = {"rate": np.int32([16000]), "mask": np.ones((2, 9)), "scales": np.float16([0.1, 1])}
    pinned = {"rate": 16000, "mask": np.True_, "scales": [[0.1, 1]]}
    assert without_pinned(agreeing, pinned) == {}
    for wrong in ({"rate": 16000.5}, {"mask": [1, 0]}, {"scales": [0.1, 1, 1]}, {"rate": "fast"}):
        with pytest.raises(wavefold.InputError, match="make them agree"):
            without_pinned(wrong, pinned)
