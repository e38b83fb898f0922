"""The README's commands, as written, on the published voice."""

import re
import shlex
import wave
from pathlib import Path

import numpy as np
import onnx
import pytest
from huggingface_hub import hf_hub_download

import speak
import wavefold
from wavefold.check.compare import snr_db
from wavefold.running.sessions import open_on_cpu

README = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


def commands_of(*names):
    Path(Path(VOICE).name).symlink_to(hf_hub_download("rhasspy/piper-voices", VOICE))
    lines = "".join(re.findall(r"```sh\n(.*?)```", README, re.DOTALL)).replace("\\\n", "")
    words = (shlex.split(line, comments=True) for line in lines.splitlines())
    commands = {each[1]: each[1:] for each in words if each[0] == "wavefold"}
    assert list(commands) == ["optimize", "explain", "verify", "package", "run"]
    return {name: commands[name] for name in names}


def test_the_voice_speaks_as_the_published_model_does(cli):
    commands, (file, settings) = commands_of("package", "run"), speak.fetch_voice()
    ids = speak.phoneme_ids("A package, made in one command, speaks at any length.", settings)
    np.savez("hello.npz", **speak.feeds_for(ids, [0.667, 1, 0.8]))
    assert [cli(*words).code for words in commands.values()] == [0, 0]
    speak.main(["And so does the example, which is a few lines long.", "-o", "speech.wav"])
    for name in ("hello.wav", "speech.wav"):
        with wave.open(name) as sound:
            assert 2 < sound.getnframes() / sound.getframerate() < 6
            assert np.frombuffer(sound.readframes(-1), "<i2").std() > 300

    package, published = wavefold.Package("voice"), open_on_cpu(file)
    for part in package.manifest["parts"]:
        nodes = onnx.load(Path("voice", part["file"]), load_external_data=False).graph.node
        modules = {node.name.split("/")[1] for node in nodes if node.op_type == "Conv"}
        assert {"flow", "dec"} & modules == ({"flow", "dec"} if part["device"] == "npu" else set())
    for count in (3, len(ids)):
        feeds = speak.feeds_for(ids[:count], [0, 1, 0])
        assert snr_db(published.run(None, feeds)[0], package.run(feeds)["output"]) > 70


@pytest.mark.qualcomm
def test_the_commands_run_and_piper_gains_what_is_promised(cli):
    commands = commands_of("optimize", "explain", "verify")
    runs = {name: cli(*words) for name, words in commands.items()}
    codes = {name: ran.code for name, ran in runs.items()}
    assert codes == {"optimize": 0, "explain": 0, "verify": 0}
    assert "<html" in Path("report.html").read_text(encoding="utf-8")

    ran = runs["optimize"]
    times = re.search(r"SA8255.*?([\d,]+) us\D+([\d,]+) us", ran.out).groups()
    before, after = (int(time.replace(",", "")) for time in times)
    assert before / after >= 13
    assert "Check: passed, on the CPU and the emulator" in ran.out
    assert len(ran.out.splitlines()) <= 15
    assert len((ran.out + ran.err).splitlines()) <= 25
