"""The limits that all child processes share."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from wavefold.qnn import worker

MEGABYTE = 1 << 20
HOLDER = """
import time
from wavefold.qnn.child import serve

def hold(job):
    held = b"x" * job["bytes"]
    time.sleep(600)
    return {"bytes": len(held)}

serve({"hold": hold})
"""


@pytest.fixture
def hold(folder):
    script = folder / "holder.py"
    script.write_text(HOLDER)

    def run(megabytes, cancelled):
        own = folder / str(megabytes)
        own.mkdir()
        with worker.Worker(script, cancelled=cancelled) as child:
            return child.run({"task": "hold", "bytes": megabytes * MEGABYTE}, own, 6)

    return run


def test_the_largest_child_is_stopped_when_two_fill_the_machine_together(hold, monkeypatch):
    monkeypatch.setattr(worker, "usable_bytes", lambda: 1000 * MEGABYTE)
    cancelled = threading.Event()
    with ThreadPoolExecutor(2) as pool:
        small, large = (pool.submit(hold, megabytes, cancelled) for megabytes in (250, 550))
        assert large.result().ending == "out of memory"
        cancelled.set()
        assert small.result().failure == "the compile was cancelled"
