"""A job's limit is on its CPU time, and all children share one on memory."""

import signal
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from wavefold.qnn import child, worker

MEGABYTE = 1 << 20
SCRIPT = """
import runpy, time

def spin(job):
    while True:
        pass

def lack(job):
    import no_such_library

def hold(job):
    held = b"x" * job["bytes"]
    time.sleep(600)

tasks = {"sleep": lambda job: time.sleep(job["seconds"]) or {}, "spin": spin, "lack": lack}
runpy.run_path(CHILD)["serve"](tasks | {"hold": hold})
"""


@pytest.fixture
def script(folder):
    path = folder / "tasks.py"
    path.write_text(SCRIPT.replace("CHILD", repr(child.__file__)))
    return path


@pytest.fixture
def run(script, folder):
    with worker.Worker(script) as own:
        own.run({"task": "sleep", "seconds": 0}, folder, 60)
        yield lambda task, seconds=0: own.run({"task": task, "seconds": seconds}, folder, 0.3)


def test_only_cpu_time_runs_out(run):
    waited = run("sleep", 1)
    assert (waited.ending, waited.seconds < 0.3) == ("done", True)
    assert run("spin").ending == "out of time"


def test_a_hung_child_is_stopped_and_not_held_against_the_job(run, monkeypatch):
    monkeypatch.setattr(worker, "_HUNG_FACTOR", 2)
    monkeypatch.setattr(worker, "_HUNG_SECONDS", 0)
    assert run("sleep", 600).ending == "stopped"


def test_a_ctrl_c_does_not_kill_a_child_that_is_still_starting(run, monkeypatch, folder):
    class Interrupted(subprocess.Popen):
        def __init__(self, *arguments, **keywords):
            super().__init__(*arguments, **keywords)
            self.send_signal(signal.SIGINT)

    monkeypatch.setattr(subprocess, "Popen", Interrupted)
    with worker.Worker(folder / "tasks.py") as own:
        assert own.run({"task": "sleep", "seconds": 0}, folder, 60).ending == "done"


def test_a_broken_installation_is_no_refusal(run):
    assert run("lack").ending == "stopped"


def test_the_largest_child_is_stopped_when_two_fill_the_machine_together(
    script, folder, monkeypatch
):
    monkeypatch.setattr(worker, "usable_bytes", lambda: 1000 * MEGABYTE)
    cancelled = threading.Event()

    def hold(megabytes):
        own = folder / str(megabytes)
        own.mkdir()
        with worker.Worker(script, cancelled=cancelled) as holder:
            return holder.run({"task": "hold", "bytes": megabytes * MEGABYTE}, own, 6)

    with ThreadPoolExecutor(2) as pool:
        small, large = (pool.submit(hold, megabytes) for megabytes in (250, 550))
        assert large.result().ending == "out of memory"
        cancelled.set()
        assert small.result().failure == "the compile was cancelled"
