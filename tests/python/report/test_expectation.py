"""The gain to expect on a device."""

from pathlib import Path

import pytest

import devices
from wavefold.report.expectation import expected_gain

ROOT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("soc", "architecture", "estimator", "estimated", "likely"),
    [
        ("SM8650", 75, "SA8255", 11.6, 7.8),
        ("SM8750", 79, "SA8797", 17.3, 8.4),
        ("QCS9100", 73, "QCS9100", 11.6, 4.9),
    ],
)
def test_pipers_gain_shrinks(soc, architecture, estimator, estimated, likely):
    gain = expected_gain(soc, architecture, estimator, estimated)
    assert 0.65 * likely < gain.low < likely < gain.high < 1.3 * likely
    assert "No folded model has been timed on a device" in gain.basis


def test_the_range_grows_with_the_estimate_and_never_passes_it():
    estimates = [1.01, 1.1, 1.5, 3, 11, 12, 23]
    gains = [expected_gain("SA8255", 73, "SA8255", each) for each in estimates]
    assert all(1 <= g.low < g.high <= each for g, each in zip(gains, estimates, strict=True))
    assert [g.low for g in gains] == sorted(g.low for g in gains)
    assert ["may vanish" in g.basis for g in (gains[1], gains[3])] == [True, False]
    assert "SA8255 shares" in gains[0].basis


@pytest.mark.parametrize(
    "case",
    [
        ("SM8450", 69, "SA8255", 5),
        ("SAR2230P", 81, "SAR2230P", 5),
        ("SM8650", 75, "SA8255", 1),
        ("SM8650", 75, "SA8255", 5000),
    ],
)
def test_no_range_is_made_up(case):
    gain = expected_gain(*case)
    assert (gain.low, gain.high) == (None, None)


def test_the_page_holds_the_figures_that_the_summary_uses():
    page = (ROOT / "docs/devices.md").read_text(encoding="utf-8")
    for table in devices.tables().values():
        assert table in page
