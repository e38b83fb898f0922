import os
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest

from wavefold import _core
from wavefold.cli import main
from wavefold.qnn.child import disable_telemetry

disable_telemetry()

LONGEST_FILES = ("test_readme.py", "test_commands.py", "test_executorch.py")


def pytest_collection_modifyitems(items):
    """A long file that started last would leave the other core idle for minutes."""
    items.sort(key=lambda item: item.path.name not in LONGEST_FILES)


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """The tests share one cache of estimates, and leave the user's alone."""
    base = tmp_path_factory.getbasetemp()
    of_all_workers = base.parent if "PYTEST_XDIST_WORKER" in os.environ else base
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("WAVEFOLD_CACHE_DIR", str(of_all_workers / "cache"))
        yield


@pytest.fixture(autouse=True)
def hidden_compiler(request, monkeypatch):
    """Only a test marked `qualcomm` finds Qualcomm's library, here or in a child process."""
    if not request.node.get_closest_marker("qualcomm"):
        monkeypatch.setitem(sys.modules, "onnxruntime_qnn", None)
        monkeypatch.setenv("PYTHONPATH", str(Path(__file__).with_name("without_qualcomm")))


@pytest.fixture(autouse=True)
def shared_child(monkeypatch):
    """Starting a process for each model's original would take longer than most tests do."""
    from open_networks import CHILD  # It imports ONNX Runtime, so telemetry must be off by now.

    child = SimpleNamespace(call=CHILD.call, stop=lambda: None)
    monkeypatch.setattr("wavefold.formats.onnx.any_length.Child", lambda: child)


@pytest.fixture
def few_plans(monkeypatch):
    """Call it with the most plans that each search may compile."""

    def limit(count):
        def limited(graph, options, *callbacks):
            options.max_plans = count
            return search(graph, options, *callbacks)

        monkeypatch.setattr(_core, "optimize", limited)

    search = _core.optimize
    return limit


@pytest.fixture
def folder(tmp_path, monkeypatch):
    """An empty working directory."""
    (tmp_path / "work").mkdir()
    monkeypatch.chdir(tmp_path / "work")
    return tmp_path / "work"


@pytest.fixture
def cli(folder, capsys):
    """Run a command line in an empty folder, and give its exit code and what it printed."""

    def run(*words):
        code = main([str(word) for word in words])
        printed = capsys.readouterr()
        return SimpleNamespace(code=code, out=printed.out, err=printed.err)

    return run
