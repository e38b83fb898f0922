"""`--time-limit`, Ctrl-C and `--jobs`. A clock that the test sets stands in for real time."""

import json
import os
import signal
from pathlib import Path
from types import SimpleNamespace

import pytest

import wavefold
from onnx_samples import saved, vocoder
from wavefold.check.gate import Gate
from wavefold.options import allowance
from wavefold.qnn.estimator import Estimator

CUT_SHORT = "The search was cut short"


@pytest.fixture
def clock(monkeypatch):
    own = SimpleNamespace(now=0.0)
    monkeypatch.setattr(allowance, "time", SimpleNamespace(monotonic=lambda: own.now))
    return own


def after_each(monkeypatch, owner, name, action):
    method = getattr(owner, name)

    def watched(*arguments):
        result = method(*arguments)
        action()
        return result

    monkeypatch.setattr(owner, name, watched)


@pytest.fixture
def interrupt():
    """A shell may start the tests with the signal ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield lambda: os.kill(os.getpid(), signal.SIGINT)
    signal.signal(signal.SIGINT, before)


@pytest.mark.qualcomm
def test_a_time_limit_writes_the_plan_that_had_passed(cli, clock, monkeypatch):
    checks = []

    def second_check_is_late():
        checks.append(clock.now)
        clock.now += 1000 * (len(checks) > 1)

    after_each(monkeypatch, Gate, "objection_to", second_check_is_late)
    after_each(monkeypatch, Estimator, "submit", lambda: setattr(clock, "now", clock.now + 40))
    ran = cli("optimize", saved(vocoder()), "-o", "out.onnx", "--time-limit", 900, "--json", "r")
    report = json.loads(Path("r").read_text())
    assert (ran.code, report["changed"], report["passed_on_emulator"]) == (0, True, True)
    assert CUT_SHORT in ran.out


@pytest.mark.qualcomm
def test_with_no_time_at_all_the_model_is_unchanged_and_has_not_passed(cli):
    ran = cli("optimize", saved(vocoder()), "-o", "out.onnx", "--time-limit", 1e-9, "--json", "r")
    report = json.loads(Path("r").read_text())
    assert (ran.code, report["changed"], report["check"]["verdict"]) == (0, False, "inconclusive")
    assert "no faster plan had passed its checks in time" in ran.out
    assert CUT_SHORT in ran.out


@pytest.mark.qualcomm
def test_the_first_interrupt_writes_a_checked_plan(cli, interrupt, monkeypatch):
    presses = iter([None, None, interrupt])
    after_each(monkeypatch, Estimator, "submit", lambda: (next(presses, None) or int)())
    ran = cli("optimize", saved(vocoder()), "-o", "out.onnx", "--json", "r")
    report = json.loads(Path("r").read_text())
    assert (ran.code, report["changed"], report["passed_on_emulator"]) == (0, True, True)
    assert CUT_SHORT in ran.out
    assert "press Ctrl-C again" in ran.err


def test_the_second_interrupt_quits(cli, interrupt, monkeypatch):
    after_each(monkeypatch, Gate, "objection_to", lambda: (interrupt(), interrupt()))
    assert cli("optimize", saved(vocoder()), "-o", "out.onnx").code == 130
    assert not Path("out.onnx").exists()


@pytest.mark.qualcomm
def test_more_jobs_give_the_same_file(folder, few_plans):
    few_plans(5)
    for jobs in (1, 4):
        assert wavefold.optimize(saved(vocoder()), f"{jobs}.onnx", jobs=jobs).passed_on_emulator
    assert Path("1.onnx").read_bytes() == Path("4.onnx").read_bytes()


@pytest.mark.parametrize(
    ("flag", "value"),
    [("--jobs", 0), ("--jobs", 2**40), ("--time-limit", 0), ("--time-limit", "nan")],
)
def test_an_impossible_limit_is_refused(cli, flag, value):
    ran = cli("optimize", saved(vocoder()), "-o", "out.onnx", flag, value)
    assert (ran.code, flag in ran.err) == (2, True)


@pytest.mark.parametrize(("cores", "gigabytes", "jobs"), [(8, 64, 8), (8, 12, 4), (1, 4, 2)])
def test_the_default_jobs_fit_the_cores_and_the_memory(monkeypatch, cores, gigabytes, jobs):
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(cores), raising=False)
    monkeypatch.setattr(allowance.memory, "usable_bytes", lambda: gigabytes << 30)
    assert allowance.job_count(None) == jobs


def test_the_passes_are_printed(cli):
    ran = cli("optimize", saved(vocoder()), "-o", "out.onnx", "--print-passes")
    assert ran.err.index("== respell") < ran.err.index("== lower")
    assert "= Conv(" in ran.err
