"""`--quantize` keeps attention scores fine, despite a shared offset in the keys or a mask."""

import numpy as np
import pytest

from layers import count_ops
from onnx_samples import add_weight, parsed
from quantizing import quantize, snr_of

pytestmark = pytest.mark.usefixtures("folder")

FRAMES = 16
ON_CPU_AND_CHIP = [False, pytest.param(True, marks=pytest.mark.qualcomm)]


def attention(between, inputs="", key_offset=0.0, **constants):
    """`between` computes the weights `p` from the scores `s`."""
    text = f"""g (float[1,{FRAMES},32] x {inputs}) => (float[1,{FRAMES},32] y) {{
        q = MatMul(x, u)  a = MatMul(x, v)  b = Add(a, offset)  k = Transpose<perm = [0, 2, 1]>(b)
        r = MatMul(q, k)  s = Mul(r, scale)  {between}  y = MatMul(p, x) }}"""
    model = parsed(text, u=[32, 32], v=[32, 32])
    for name, value in ({"offset": [key_offset] * 32, "scale": 0.2} | constants).items():
        add_weight(model, name, np.float32(value))
    return model


def frames(seed):
    return {"x": np.random.default_rng(seed).standard_normal((1, FRAMES, 32), np.float32)}


@pytest.mark.parametrize("emulator", ON_CPU_AND_CHIP)
def test_an_offset_that_all_keys_share_does_not_coarsen_the_scores(emulator):
    model = attention("p = Softmax(s)", key_offset=100)
    summary, result = quantize(model, [frames(n) for n in range(4)], emulator=emulator, min_snr=45)
    assert count_ops(result, "ReduceMean") == 1
    assert summary.quantization.snr_db > 45 and snr_of(model, result, frames(9)) > 45


@pytest.mark.parametrize(
    ("between", "key_offset"),
    [
        ("p = Softmax(s)", 0),
        ("p = Softmax<axis = 1>(s)", 20),
        ("e = Softmax(s)  t = Tanh(s)  p = Add(e, t)", 20),
        ("t = Relu(s)  p = Softmax(t)", 20),
        ("t = Mul(s, slopes)  p = Softmax(t)", 20),
        ("c = Less(slopes, half)  t = Where(c, half, s)  p = Softmax(t)", 20),
    ],
)
def test_keys_stay_as_they_are_if_their_mean_is_small_or_matters(between, key_offset):
    model = attention(between, key_offset=key_offset, slopes=np.linspace(0, 1, FRAMES), half=0.5)
    result = quantize(model, [frames(n) for n in range(4)], min_snr=0, emulator=False)[1]
    assert count_ops(result, "ReduceMean") == 0


def padding(length):
    return (np.arange(FRAMES) >= length)[None, None]


# How the scores are masked, the mask input's type, and its value for a padding.
MASKS = {
    "product": ("n = Cast<to = 1>(m)  h = Mul(n, fill)  t = Add(s, h)", "bool", lambda m, _: m),
    "chosen": ("h = Where(m, fill, zero)  t = Add(h, s)", "bool", lambda m, _: m),
    "filled": ("t = Where(m, fill, s)", "bool", lambda m, _: m),
    "input": ("t = Add(s, m)", "float", lambda m, fill: np.where(m, fill, 0).astype(np.float32)),
}
LOWEST = np.finfo(np.float32).min


@pytest.mark.parametrize("emulator", ON_CPU_AND_CHIP)
@pytest.mark.parametrize("sampled", [(16, 12, 7, 10), (16, 16, 16, 16)], ids=["set", "never set"])
@pytest.mark.parametrize(
    ("kind", "fill"),
    [
        ("product", -1e4),
        ("product", LOWEST),
        ("chosen", -np.inf),
        ("filled", -1e9),
        ("input", -np.inf),
    ],
)
def test_a_mask_hides_its_frames_and_leaves_the_other_scores_fine(kind, fill, sampled, emulator):
    between, mask_type, mask_of = MASKS[kind]
    model = attention(
        f"{between}  p = Softmax(t)", f", {mask_type}[1,1,{FRAMES}] m", fill=fill, zero=0
    )
    *samples, fresh = (
        frames(seed) | {"m": mask_of(padding(length), fill)}
        for seed, length in enumerate((*sampled, 3))
    )
    summary, result = quantize(model, samples, emulator=emulator, min_snr=50)
    assert summary.quantization.snr_db > 50 and snr_of(model, result, fresh) > 50


def test_a_constant_causal_mask_leaves_the_scores_fine():
    causal = np.triu(np.full((FRAMES, FRAMES), LOWEST), 1)
    model = attention("t = Add(s, causal)  p = Softmax(t)", causal=causal)
    result = quantize(model, [frames(n) for n in range(4)], emulator=False, min_snr=50)[1]
    assert snr_of(model, result, frames(9)) > 50


def test_a_mask_that_hides_nothing_is_dropped():
    model = attention("t = Add(s, nothing)  p = Softmax(t)", nothing=np.zeros((FRAMES, FRAMES)))
    result = quantize(model, [frames(n) for n in range(4)], emulator=False)[1]
    assert count_ops(result, "Add") == 0 and snr_of(model, result, frames(9)) > 25


def test_a_huge_gain_on_the_scores_is_not_taken_for_a_mask():
    between = "t = Mul(s, gain)  p = Softmax(t)"
    model = attention(between, scale=-2e-5, gain=-1e4)
    result = quantize(model, [frames(n) for n in range(4)], emulator=False, min_snr=50)[1]
    assert snr_of(model, result, frames(9)) > 50
