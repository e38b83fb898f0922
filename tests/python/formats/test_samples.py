"""A sample is read as people save it, and may hold an input that --value made a constant."""

import numpy as np
import pytest
import soundfile

import wavefold
from onnx_samples import parsed, saved
from wavefold.formats.samples import read_sample, without_pinned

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


SOUND = np.arange(-20, 20) / 32


@pytest.mark.parametrize("subtype", ["PCM_U8", "PCM_16", "PCM_24", "FLOAT"])
@pytest.mark.parametrize(
    ("shape", "wanted"),
    [
        ([None], [40]),
        ([None, None], [1, 40]),
        ([None, 1, 16], [1, 1, 16]),
        ([1, None, 1], [1, 40, 1]),
    ],
)
def test_a_wav_fills_the_time_axis(folder, subtype, shape, wanted):
    soundfile.write("in.WAV", SOUND, 16000, subtype, format="WAV")
    (x,) = read_sample("in.WAV", {"x": (shape, np.float32)}, rate=16000).values()
    np.testing.assert_array_equal(x, np.float32(SOUND[: x.size]).reshape(wanted), strict=True)


def test_a_wav_gives_stereo_and_pcm_to_a_model_that_takes_them(folder):
    soundfile.write("in.wav", np.stack([SOUND, -SOUND], 1), 8000, format="WAVEX")
    (x,) = read_sample("in.wav", {"x": ([1, 2, None], np.int16)}).values()
    np.testing.assert_array_equal(x, [[SOUND * 32768, SOUND * -32768]])


@pytest.mark.parametrize(
    ("file", "inputs", "message"),
    [
        ("in.wav", {"x": ([1, 80, None], "f4")}, "1 channel, but the input 'x' is .1, 80, any."),
        ("in.wav", {"x": ([1, 64], "f4")}, "40 samples.*give a longer sound"),
        ("in.wav", {"x": ([1, None], "i8")}, "int64, which is no sound"),
        (
            "in.wav",
            {"x": ([None], "f4"), "y": ([1], "f4")},
            "one array, but the model takes 'x', 'y'",
        ),
        ("text.wav", {"x": ([None], "f4")}, "not a WAV file"),
        ("text.npy", {"x": ([None], "f4")}, r"not an \.npy file"),
    ],
)
def test_a_file_that_cannot_be_the_input_is_refused(folder, file, inputs, message):
    soundfile.write("in.wav", SOUND, 16000)
    for name in ("text.wav", "text.npy"):
        (folder / name).write_text("neither")
    with pytest.raises(wavefold.InputError, match=message):
        read_sample(file, inputs)


@pytest.mark.parametrize(
    "words",
    [
        "verify model.onnx model.onnx --shape 1,1,40",
        "measure model.onnx --on cpu --runs 1 --shape 1,1,40",
        "package model.onnx -o again --effort fast",
        "run package -o out.wav",
    ],
)
def test_a_command_takes_a_wav_at_the_models_rate_or_an_npy(cli, words):
    text = "g (float[1,1,T] x) => (float[1,1,T] y) { y = Conv<pads = [1, 1]>(x, w) }"
    model = parsed(text, w=(1, 1, 3))
    model.metadata_props.add(key="sample_rate", value="16000")
    saved(model)
    if words.startswith("run"):
        wavefold.package("model.onnx", "package", effort="fast")
    np.save("in.npy", SOUND.reshape(1, 1, -1))
    for rate in (16000, 44100):
        soundfile.write(f"{rate}.wav", SOUND, rate)
    assert [cli(*words.split(), "--sample", file).code for file in ("in.npy", "16000.wav")] == [
        0,
        0,
    ]
    ran = cli(*words.split(), "--sample", "44100.wav")
    assert (ran.code, "is at 44,100 Hz, but the model's rate is 16,000 Hz" in ran.err) == (2, True)


def test_a_wav_is_held_to_the_rate_that_the_user_states(cli):
    saved(parsed("g (float[1,1,T] x) => (float[1,1,T] y) { y = Conv(x, w) }", w=(1, 1, 1)))
    soundfile.write("in.wav", SOUND, 44100)
    ran = cli("package", "model.onnx", "-o", "out", "--sample", "in.wav", "--sample-rate", 8000)
    assert "is at 44,100 Hz, but the model's rate is 8,000 Hz" in ran.err


def test_a_package_that_changes_the_rate_takes_sound_at_the_models(cli):
    text = "g (float[1,1,T] x) => (float[1,1,U] y) { y = ConvTranspose<strides = [3]>(x, w) }"
    model = parsed(text, w=(1, 1, 3))
    model.metadata_props.add(key="sample_rate", value="16000")
    wavefold.package(saved(model), "wide", sample_rate=48000, effort="fast")
    for rate, code in ((16000, 0), (48000, 2)):
        soundfile.write("in.wav", SOUND, rate)
        assert cli("run", "wide", "--sample", "in.wav", "-o", "out.wav").code == code
    assert soundfile.info("out.wav").samplerate == 48000
