"""The README's commands, as written, on the published voice."""

import re
import shlex
from pathlib import Path

import pytest
from huggingface_hub import hf_hub_download

README = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")
VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"


@pytest.mark.qualcomm
def test_the_commands_run_and_piper_gains_what_is_promised(cli):
    Path(Path(VOICE).name).symlink_to(hf_hub_download("rhasspy/piper-voices", VOICE))
    lines = "".join(re.findall(r"```sh\n(.*?)```", README, re.DOTALL)).replace("\\\n", "")
    commands = [
        shlex.split(line)[1:] for line in lines.splitlines() if line.startswith("wavefold ")
    ]
    runs = {words[0]: cli(*words) for words in commands}
    codes = {name: ran.code for name, ran in runs.items()}
    assert codes == {"optimize": 0, "explain": 0, "verify": 0}
    assert "<html" in Path("report.html").read_text(encoding="utf-8")

    ran = runs["optimize"]
    times = re.search(r"SA8255.*?([\d,]+) us\D+([\d,]+) us", ran.out).groups()
    before, after = (int(time.replace(",", "")) for time in times)
    assert before / after >= 11.5
    assert "Check: passed, on the CPU and the emulator" in ran.out
    assert len(ran.out.splitlines()) <= 15
    assert len((ran.out + ran.err).splitlines()) <= 25
