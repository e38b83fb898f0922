"""An interrupted or starved run leaves nothing behind."""

import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import onnx
import psutil
import pytest

from onnx_samples import saved, vocoder
from wavefold.networks import long_stage
from wavefold.support.files import scratch_folder, staged

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses Linux's signals and limits")

OPTIMIZE = [sys.executable, "-m", "wavefold", "optimize", "model.onnx", "-o", "out.onnx"]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
@pytest.mark.qualcomm
def test_signal_during_a_compile(number, folder, tmp_path):
    saved(long_stage("hx1", 2000))
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    environment = {**os.environ, "TMPDIR": str(scratch), "WAVEFOLD_CACHE_DIR": str(tmp_path)}
    with subprocess.Popen(
        OPTIMIZE,
        env=environment,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),  # a shell may ignore it
    ) as command:
        wait_until(lambda: any(scratch.rglob("log.txt")))
        children = psutil.Process(command.pid).children()
        command.send_signal(number)
        if number == signal.SIGINT:
            next(line for line in command.stderr if "press Ctrl-C again" in line)
            command.send_signal(number)
        assert "Traceback" not in command.communicate()[1]
    assert command.returncode in (128 + number, -signal.SIGKILL)
    assert children
    wait_until(lambda: not any(map(is_alive, children)))
    assert names_in(folder) == ["model.onnx"]
    if number == signal.SIGKILL:
        with scratch_folder(scratch):  # as any later run does
            pass
    assert not names_in(scratch)


@pytest.mark.parametrize("external", [False, True])
def test_full_disk_keeps_the_earlier_output(external, folder):
    import resource

    onnx.save(vocoder(), "model.onnx", save_as_external_data=external, location="weights")
    Path("out.onnx").write_text("earlier")
    before = names_in(folder)
    ran = subprocess.run(
        [*OPTIMIZE, "--effort", "fast"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (10_000, 10_000)),
    )
    assert ran.returncode == 2
    assert "('out.onnx'); check the disk" in ran.stderr.splitlines()[-1]
    assert names_in(folder) == before
    assert Path("out.onnx").read_text() == "earlier"


def test_a_shape_beyond_the_process_s_own_limit_is_refused_before_planning(folder):
    import resource

    saved(vocoder())
    ran = subprocess.run(
        [*OPTIMIZE, "--shape", "1,32,6000000"],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (4 << 30, 4 << 30)),
    )
    assert (ran.returncode, ran.stderr.count("\n")) == (2, 1)
    assert "4.0 GB of memory that this process may use" in ran.stderr


def test_draft_of_a_killed_run_is_cleared_by_the_next(folder):
    script = """import os, wavefold.support.files
with wavefold.support.files.staged("out.onnx") as draft:
    draft.write_text("half")
    os._exit(1)"""
    subprocess.run([sys.executable, "-c", script], check=False)
    assert names_in(folder)
    assert not Path("out.onnx").exists()
    with staged("out.onnx") as draft:
        draft.write_text("whole")
    assert names_in(folder) == ["out.onnx"]


def test_scratch_folder_in_use_is_not_cleared(folder):
    with scratch_folder(folder) as first, scratch_folder(folder) as second:
        assert first.is_dir()
        assert second.is_dir()
    assert not names_in(folder)
