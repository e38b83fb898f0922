"""examples/executorch_orientation.py, with a short search."""

import re
from functools import partial

import pytest

import executorch_orientation as example

pytestmark = pytest.mark.qualcomm


@pytest.fixture
def table(few_plans, monkeypatch, capsys):
    """Run a comparison, and give the two numbers of each row that it prints."""
    few_plans(3)
    on_cpu_only = partial(example.wavefold.torch.optimize, emulator=False)
    monkeypatch.setattr(example.wavefold.torch, "optimize", on_cpu_only)

    def run(cases):
        example.compare(cases, "SA8255", None)
        rows = capsys.readouterr().out.replace(",", "").splitlines()[2:]
        return [[float(n) for n in re.findall(r" ([\d.]+)(?: us|x)", row)] for row in rows]

    return run


def test_the_short_chain_reaches_its_faster_orientation(table):
    plain, wide, tall, gap = table(example.short_chains())
    assert gap[0] > 2
    assert max(plain[1], wide[1], tall[1]) <= 1.1 * tall[0]


def test_the_long_stage_is_as_fast_in_every_form(table):
    *_, (gap_before, gap_after) = table(example.long_stages(64))
    assert gap_before > 5
    assert gap_after <= 1.1
