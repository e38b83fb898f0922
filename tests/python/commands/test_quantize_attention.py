"""`--quantize` keeps attention scores fine, despite a shared offset in the keys or a mask."""

from itertools import cycle

import numpy as np
import pytest

import wavefold
from layers import count_ops, run
from onnx_samples import add_weight, parsed
from quantizing import noise, quantize, snr, snr_of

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
    assert count_ops(result, "Sub") == 1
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
    assert count_ops(result, "Sub") == 0


def padding(length):
    return (np.arange(FRAMES) >= length)[None, None]


# How the scores `s` become the masked scores `t`. The input `m` is true for a padded frame.
MASKS = {
    "product": "n = Cast<to = 1>(m)  h = Mul(n, fill)  t = Add(s, h)",
    "subtracted": "n = Cast<to = 1>(m)  g = Neg(fill)  h = Mul(n, g)  t = Sub(s, h)",
    "chosen": "h = Where(m, fill, zero)  t = Add(h, s)",
    "as in baddbmm": "h = Where(m, fill, zero)  g = Mul(h, one)  t = Add(g, s)",
    "scaled": "h = Where(m, fill, zero)  g = Add(r, h)  t = Mul(g, scale)",
    "clamped": "h = Where(m, fill, zero)  g = Add(s, h)  t = Max(g, fill)",
    "shifted": "g = Where(m, fill, s)  h = ReduceMax<axes = [-1]>(g)  t = Sub(g, h)",
    "filled": "t = Where(m, fill, s)",
    "kept": "n = Not(m)  t = Where(n, s, fill)",
    "input": "t = Add(s, m)",
}
LOWEST = np.finfo(np.float32).min


def masked(between, fill, mask_type="bool", rows=1, **constants):
    inputs = f", {mask_type}[1,{rows},{FRAMES}] m"
    return attention(between, inputs, fill=fill, zero=0, one=1, **constants)


def samples_of(lengths, mask_of=padding):
    return [frames(seed) | {"m": mask_of(length)} for seed, length in enumerate(lengths)]


@pytest.mark.parametrize("emulator", ON_CPU_AND_CHIP)
@pytest.mark.parametrize("sampled", [(16, 12, 7, 10), (16, 16, 16, 16)], ids=["set", "never set"])
@pytest.mark.parametrize(
    ("kind", "fill"),
    [
        *zip(MASKS, cycle([-1e4, LOWEST, -np.inf]), strict=False),
        ("product", LOWEST),
        ("input", -np.inf),
    ],
)
def test_a_mask_hides_its_frames_and_leaves_the_other_scores_fine(kind, fill, sampled, emulator):
    model = masked(f"{MASKS[kind]}  p = Softmax(t)", fill, "float" if kind == "input" else "bool")
    *samples, fresh = samples_of((*sampled, 3))
    for feeds in (*samples, fresh) if kind == "input" else ():
        feeds["m"] = np.where(feeds["m"], fill, 0).astype(np.float32)
    summary, result = quantize(model, samples, emulator=emulator, min_snr=45)
    assert summary.quantization.snr_db > 45 and snr_of(model, result, fresh) > 45


@pytest.mark.parametrize("fill", [-1e4, -1e9])
def test_a_wholly_hidden_row_gets_the_weights_that_it_has_in_float(fill):
    def square(length):
        return padding(length) | padding(length).transpose(0, 2, 1)

    model = masked(f"{MASKS['chosen']}  p = Softmax(t)", fill, rows=FRAMES)
    *samples, fresh = samples_of((16, 16, 16, 16, 5), square)
    assert snr_of(model, quantize(model, samples, emulator=False, min_snr=45)[1], fresh) > 45


def test_hidden_keys_do_not_move_the_centre_of_the_others():
    model = masked(f"{MASKS['filled']}  p = Softmax(t)", -1e9, key_offset=100)
    *samples, fresh = samples_of((16, 16, 16, 16, 8))
    fresh["x"][0, 8:] = 6
    result = quantize(model, samples, emulator=False, min_snr=45)[1]
    visible = (run(each, fresh)[0][0, :8] for each in (model, result))
    assert count_ops(result, "Sub") == 1 and snr(*visible) > 40


def test_a_mask_of_an_unknown_form_is_refused_by_name():
    model = masked(f"{MASKS['filled']}  g = Mul(t, s)  p = Softmax(g)", -1e9)
    with pytest.raises(wavefold.InputError, match=r"'Where_6' seems to mask a Softmax"):
        quantize(model, samples_of((16, 16, 16, 16)), emulator=False)


@pytest.mark.qualcomm
def test_a_guard_against_nan_does_not_keep_attention_off_a_chip_with_no_fp16():
    guarded = "e = Softmax(t)  n = IsNaN(e)  p = Where(n, zero, e)"
    model = masked(f"{MASKS['chosen']}  {guarded}", -np.inf)
    summary = quantize(model, samples_of((16, 12, 7, 10)), soc="QCS6490")[0]
    assert summary.quantization.snr_db > 30 and summary.quantization.left_in_float == []


@pytest.mark.qualcomm
def test_a_mask_from_a_row_and_a_column_is_right_in_a_batch():
    text = """g (float[2,2,20,32] x, float[2,1,20] m) => (float[2,2,20,32] y) {
        q = MatMul(x, u)  k = Transpose<perm = [0, 1, 3, 2]>(x)  s = MatMul(q, k)
        a = Unsqueeze(m, third)  b = Unsqueeze(m, last)  c = Mul(a, b)  e = Equal(c, zero)
        t = Where(e, fill, s)  p = Softmax(t)  y = MatMul(p, x) }"""
    model = parsed(text, u=[32, 32])
    for name, value in (("third", [2]), ("last", [3])):
        add_weight(model, name, value)
    for name, value in (("zero", 0), ("fill", -1e4)):
        add_weight(model, name, np.float32(value))
    mask = np.tile(np.arange(20) < 12, (2, 1, 1)).astype(np.float32)
    samples = [{"x": noise(model, seed)["x"] / 2, "m": mask} for seed in range(4)]
    assert quantize(model, samples)[0].quantization.snr_db > 35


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
