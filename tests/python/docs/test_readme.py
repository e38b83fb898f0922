"""The code blocks of the README and the tutorial, run as they are written."""

import re
import subprocess
import textwrap
import wave
from pathlib import Path

import numpy as np
import onnx
import piper
import pytest

import speak
import wavefold
from apps import LANGUAGES, drive, environment_of
from tools import require_tool
from wavefold.check.compare import snr_db
from wavefold.running.sessions import open_on_cpu

ROOT = Path(__file__).parents[3]
CPP_EXAMPLE = "build/runtime-example/run_package"
# These make the environment that the tests run in, so a test cannot run them.
SET_UP = (
    ["pip", "install", ".", "huggingface-hub"],
    ["pip", "install", ".", "huggingface-hub", "piper-tts"],
    ["scripts/test.sh"],
)


def blocks_of(page):
    text = (ROOT / page).read_text(encoding="utf-8")
    return re.findall(r"```(\w*)\n(.*?)```", text, re.DOTALL)


# Unpacking fails if the README gains a block, which then needs a test.
FIRST_SCREEN, PIPER, PYTORCH = blocks_of("README.md")
*TUTORIAL, CPP_EXCERPT, CPP_RUN = blocks_of("docs/tutorial.md")


def words_of(line):
    """bash expands the line's braces and wildcards, and drops its comment."""
    return subprocess.check_output(["bash", "-c", f"printf '%s\\n' {line}"], text=True).splitlines()


@pytest.fixture
def follow(cli, folder, monkeypatch):
    """Run a block in a folder that stands for the checkout. Give each wavefold command's result."""
    for name in ("examples", "build"):
        Path(name).symlink_to(ROOT / name)
    monkeypatch.syspath_prepend(folder)
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    monkeypatch.setenv("HF_HUB_DISABLE_UPDATE_CHECK", "1")

    def run(block):
        language, text = block
        if language == "python":
            exec(text, {})
            return {}
        assert language == "sh"
        runs = {}
        for words in map(words_of, text.replace("\\\n", "").splitlines()):
            if words[0] == "wavefold":  # in this process, which may hide the compiler
                runs[words[1]] = ran = cli(*words[1:])
                assert ran.code == 0, ran.err
            elif words not in SET_UP:
                subprocess.run(words, check=True)
        return runs

    return run


def assert_speech(name):
    with wave.open(name) as sound:
        assert 2 < sound.getnframes() / sound.getframerate() < 6
        assert np.frombuffer(sound.readframes(-1), "<i2").std() > 300


def assert_piper_speaks_alike(*sessions):
    config = piper.PiperConfig.from_dict(speak.fetch_voice()[1])
    quiet = piper.SynthesisConfig(noise_scale=0, noise_w_scale=0)
    voices = (piper.PiperVoice(session=session, config=config) for session in sessions)
    ours, theirs = (next(iter(voice.synthesize("It costs $3.50.", quiet))) for voice in voices)
    assert snr_db(theirs.audio_float_array, ours.audio_float_array) > 70


def assert_apps_speak_alike(package, feeds):
    """They run another release of ONNX Runtime than Python does, so their rounding may differ."""
    wanted = package.run(feeds)["output"].ravel()
    for language in LANGUAGES:
        whole = drive(language, "generate folder voice", feeds)
        assert (whole.status, snr_db(wanted, whole.samples) > 90) == ("ok", True)
    ids = map(str, feeds["input"][0, :9])
    spoken = subprocess.check_output(
        ["build/c-example/speak", "voice", *ids], env=environment_of("c")
    )
    assert 0.001 < np.frombuffer(spoken, np.float32).std() < 1


def test_the_first_screen_shows_both_reported_networks(follow):
    printed = follow(FIRST_SCREEN)["demo"].out
    assert re.findall(r"^(short_chain|long_stage):", printed, re.M) == ["short_chain", "long_stage"]


def test_the_pytorch_block_rewrites_its_layer(follow, capsys):
    follow(PYTORCH)
    assert "Check: passed" in capsys.readouterr().out


def test_the_tutorial_speaks_as_the_published_model_does(follow, monkeypatch):
    for block in TUTORIAL:
        follow(block)
    assert_speech("hello.wav")
    assert_speech("piper.wav")
    speak.main(["And so does the example, which is a few lines long.", "-o", "speech.wav"])
    assert_speech("speech.wav")

    package, published = wavefold.Package("voice"), open_on_cpu(speak.fetch_voice()[0])
    modules = {"npu": set(), "cpu": set()}
    for part in package.manifest["parts"]:
        nodes = onnx.load(Path("voice", part["file"]), load_external_data=False).graph.node
        modules[part["device"]] |= {n.name.split("/")[1] for n in nodes if n.op_type == "Conv"}
    assert modules["npu"] >= {"enc_p", "flow", "dec"}
    assert not modules["cpu"] & {"flow", "dec"}
    ids = np.load("hello.npz")["input"][0].tolist()
    for count in (3, len(ids)):
        feeds = speak.feeds_for(ids[:count], [0, 1, 0])
        assert snr_db(published.run(None, feeds)[0], package.run(feeds)["output"]) > 70

    assert_piper_speaks_alike(package.as_session(), published)
    assert_apps_speak_alike(package, feeds)

    require_tool(Path(CPP_EXAMPLE).exists(), "scripts/test_runtime.sh builds the last program")
    monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")  # test_runtime.py looks for leaks
    follow(CPP_RUN)
    assert_speech("app.wav")


def test_the_tutorial_quotes_the_cpp_example():
    source = (ROOT / "examples/cpp/run_package.cpp").read_text(encoding="utf-8")
    assert textwrap.indent(CPP_EXCERPT[1], "  ") in source


@pytest.mark.qualcomm
def test_the_commands_run_and_piper_gains_what_is_promised(follow):
    runs = follow(PIPER)
    assert list(runs) == ["optimize", "explain", "verify"]
    assert "<html" in Path("report.html").read_text(encoding="utf-8")

    ran = runs["optimize"]
    times = re.search(r"SA8255.*?([\d,]+) us\D+([\d,]+) us", ran.out).groups()
    before, after = (int(time.replace(",", "")) for time in times)
    assert before / after >= 13
    assert "Check: passed, on the CPU and the emulator" in ran.out
    assert len(ran.out.splitlines()) <= 15
    assert len((ran.out + ran.err).splitlines()) <= 25
