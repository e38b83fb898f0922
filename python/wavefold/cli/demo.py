"""`wavefold demo`."""

import argparse
from collections.abc import Iterator
from typing import TYPE_CHECKING

from wavefold.cli import arguments as shared
from wavefold.cli.progress import show_progress
from wavefold.options import Progress, make_options
from wavefold.options.fields import Options
from wavefold.records.summary import Summary
from wavefold.support.text import wrapped

if TYPE_CHECKING:
    from onnx import ModelProto

_PLANS = 32
_FORMS = ("1xw", "hx1")
_LONG_STAGE_LENGTH = 200  # at the reported length of 12,800, hx1 never finishes compiling


def add_parser(subparsers: shared.Subparsers) -> None:
    shared.add_command(
        subparsers,
        "demo",
        Options,
        run,
        "show two orientation gaps and remove them, with no download",
        "wavefold demo",
    )


def _optimize(proto: "ModelProto", label: str, progress: Progress) -> Summary:
    """As `optimize` does, but with fewer plans and no emulator, and writing nothing."""
    from wavefold.formats.onnx import Model
    from wavefold.formats.onnx.source import OnnxSource
    from wavefold.planning.search import optimize_source

    options = make_options(progress=lambda step: progress(f"Optimizing {label}: {step}"))
    options.max_plans = _PLANS
    return optimize_source(OnnxSource(Model(proto)), options, emulator=False).summary


def _times(summary: Summary) -> tuple[float, float]:
    ranking = summary.ranking
    if ranking and ranking.before.microseconds and ranking.after.microseconds:
        return ranking.before.microseconds, ranking.after.microseconds
    return summary.modelled_before_us, summary.modelled_after_us


def _table(summaries: dict[str, Summary]) -> Iterator[str]:
    yield f"  {'':4}{'as given':>12}{'optimized':>12}  check"
    for form, summary in summaries.items():
        before, after = _times(summary)
        verdict = summary.check.verdict if summary.check else "left unchanged"
        yield f"  {form:4}{before:9,.0f} us{after:9,.0f} us  {verdict}"
    gaps = (max(pair) / min(pair) for pair in zip(*map(_times, summaries.values()), strict=True))
    yield f"  {'gap':4}" + "".join(f"{gap:11.2f}x" for gap in gaps)
    for form, summary in summaries.items():
        second = summary.second_opinion
        if second and second.speedup and second.speedup < 1:
            yield (
                f"  The estimate for {second.soc} disagrees: it calls the optimized {form} "
                f"{1 / second.speedup:.1f}x slower."
            )


def run(_: argparse.Namespace) -> int:
    from wavefold.networks import long_stage, short_chain

    networks = {
        "short_chain": ("eight wide convs on 200 samples", short_chain),
        "long_stage": (
            f"a vocoder stage on {_LONG_STAGE_LENGTH} samples",
            lambda form: long_stage(form, _LONG_STAGE_LENGTH),
        ),
    }
    print("Each network is built twice, with time along the width (1xw) and the height (hx1).")
    for name, (about, build) in networks.items():
        with show_progress() as progress:
            summaries = {f: _optimize(build(f), f"{name} {f}", progress) for f in _FORMS}
        print(f"\n{name}: {about}", wrapped(_table(summaries)), sep="\n", flush=True)
    last = summaries[_FORMS[-1]]
    source = "Qualcomm's compiler" if last.ranking else "wavefold's cost model"
    closing = (
        f"Times are estimates by {source} for {last.estimator}, which stands in for {last.soc}. "
        "None was measured on a device. `wavefold optimize` searches longer than this demo."
    )
    print("", wrapped([closing, *last.notes]), sep="\n")
    return 0
