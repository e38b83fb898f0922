"""examples/executorch_orientation.py, with a short search."""

import re

import pytest

import executorch_orientation as example
import wavefold.torch
from wavefold.planning import make_options


def few_plans(**choices):
    options = make_options(**choices)
    options.max_plans = 3
    return options


@pytest.fixture
def table(monkeypatch, capsys):
    """Run a comparison, and give the two numbers of each row that it prints."""
    monkeypatch.setattr(wavefold.torch, "make_options", few_plans)

    def run(cases):
        example.compare(cases, "SA8255", None)
        rows = capsys.readouterr().out.replace(",", "").splitlines()[2:]
        return [[float(n) for n in re.findall(r" ([\d.]+)(?: us|x)", row)] for row in rows]

    return run


def test_the_short_chain_reaches_its_faster_orientation(table):
    wide, tall, gap = table(example.short_chains())
    assert gap[0] > 2
    assert max(wide[1], tall[1]) <= 1.1 * tall[0]


def test_the_long_stage_is_as_fast_in_every_form(table):
    *_, (gap_before, gap_after) = table(example.long_stages(64))
    assert gap_before > 5
    assert gap_after <= 1.1
