"""The summary of `optimize`, in words."""

from collections import defaultdict
from collections.abc import Iterator

from wavefold.summary import Comparison, Estimate, Summary, Window
from wavefold.text import counted, listed, wrapped

_MOST_SHOWN = 6


def _time(estimate: Estimate) -> str:
    return "none" if estimate.microseconds is None else f"{estimate.microseconds:,.0f} us"


def _times(comparison: Comparison, changed: bool) -> str:
    if not changed:
        return _time(comparison.before)
    text = f"{_time(comparison.before)} -> {_time(comparison.after)}"
    speedup = comparison.speedup
    if speedup is None:
        return text
    return (
        f"{text} ({speedup:.2f}x faster)" if speedup >= 1 else f"{text} ({1 / speedup:.2f}x SLOWER)"
    )


def _ranking(ranking: Comparison, changed: bool) -> Iterator[str]:
    before, after = ranking.before, ranking.after
    yield f"Estimate for {ranking.soc}, by Qualcomm's compiler: {_times(ranking, changed)}"
    if before.failure:
        yield f"  No baseline, since the original did not compile: {before.failure}."
    if after.failure and changed:
        yield f"  The result did not compile, so the cost model chose it: {after.failure}."
    if before.ops_off_chip or after.ops_off_chip:
        counts = f"{before.ops_off_chip} before, {after.ops_off_chip} after"
        yield f"  It is partial: it leaves out the ops that run on the CPU ({counts})."
    if before.ops_without_cost or after.ops_without_cost:
        counts = f"{before.ops_without_cost} before, {after.ops_without_cost} after"
        yield f"  It counts as free the ops that the compiler has no cost for ({counts})."


def _estimates(summary: Summary) -> Iterator[str]:
    if summary.ranking:
        yield from _ranking(summary.ranking, summary.changed)
    else:
        before, after = summary.modelled_before_us, summary.modelled_after_us
        gain = f" -> {after:,.0f} us ({before / after:.1f}x)" if summary.changed and after else ""
        source = f"for {summary.estimator}, by wavefold's cost model"
        yield f"Rough estimate {source}: {before:,.0f} us{gain}"
    if summary.estimator != summary.soc:
        yield (
            f"  The compiler has no estimate for {summary.soc}; "
            f"{summary.estimator} is our guess at a stand-in."
        )
    second = summary.second_opinion
    if second and summary.changed:
        yield f"Second opinion, estimated for {second.soc}: {_times(second, changed=True)}"
        if second.speedup is not None and second.speedup < 1:
            yield (
                "  The estimators disagree: this one calls the result slower. Let a device "
                "decide, with --keep-candidates and `wavefold measure`."
            )


def _on_chip(chip: Comparison, changed: bool) -> Iterator[str]:
    sides = (chip.before, chip.after) if changed else (chip.before,)
    if any(side.dram_bytes is not None for side in sides):
        sizes = (
            "unknown" if s.dram_bytes is None else f"{s.dram_bytes / 1e6:,.1f} MB" for s in sides
        )
        yield f"DRAM traffic, compiled for {chip.soc}: {' -> '.join(sizes)}"
    if chip.after.failure:
        yield f"The model that was written did not compile for {chip.soc}: {chip.after.failure}."
    elif chip.after.ops_off_chip:
        yield f"On {chip.soc}, {counted(chip.after.ops_off_chip, 'op')} would run on the CPU."


def _first_few(lines: list[str]) -> Iterator[str]:
    yield from lines[:_MOST_SHOWN]
    if len(lines) > _MOST_SHOWN:
        indent = lines[0].removesuffix(lines[0].lstrip())
        yield f"{indent}and {len(lines) - _MOST_SHOWN} more (see --json)"


def _plans(summary: Summary) -> Iterator[str]:
    regions = sorted(summary.regions, key=lambda region: -region.macs)
    for region in regions[:_MOST_SHOWN]:
        size = f"{counted(len(region.layers), 'layer')}, {region.macs / 1e6:,.1f} MMAC"
        title = f"Region from {listed(region.layers[:1])} ({size}):"
        yield title if region.rewritten else f"{title} left alone"
        if region.rewritten:
            yield from (f"  {line}" for line in region.plan[: 2 * _MOST_SHOWN])
            if len(region.plan) > 2 * _MOST_SHOWN:
                yield f"  and {len(region.plan) - 2 * _MOST_SHOWN} more stages (see --json)"
    if len(regions) > _MOST_SHOWN:
        yield f"And {counted(len(regions) - _MOST_SHOWN, 'smaller region')} (see --json)."
    layers_by_reason = defaultdict(list)
    for refusal in summary.refusals:
        layers_by_reason[refusal.reason].append(refusal.layer)
    if layers_by_reason:
        yield "Left alone:"
        yield from _first_few([f"  {listed(ls, 2)}: {why}" for why, ls in layers_by_reason.items()])


def _window(window: Window) -> str:
    pair = f"  '{window.input}' to '{window.output}'"
    hop = f"hop {window.input_hop} in, {window.output_hop} out"
    if window.inexact_because:
        return f"{pair}: {hop}; windows are inexact: {window.inexact_because}"
    return f"{pair}: {hop}; context {window.left_context} left, {window.right_context} right"


def _lines(summary: Summary) -> Iterator[str]:
    if not summary.changed:
        yield "Nothing to gain: the model is unchanged."
    yield from _estimates(summary)
    if summary.on_chip:
        yield from _on_chip(summary.on_chip, summary.changed)
    yield from _plans(summary)
    if summary.windows:
        yield "Windows (context in input samples):"
        yield from _first_few([_window(window) for window in summary.windows])
    for moved in summary.moved_axes:
        yield f"'{moved.tensor}' is now channel-last: axes in the order {moved.permutation}."
    if summary.candidates:
        yield "Candidates, best first:"
        for candidate in summary.candidates:
            time = candidate.microseconds
            yield f"  {candidate.file}" + (f": estimated {time:,.0f} us" if time else "")
    if summary.check:
        yield from summary.check.lines()
    yield from summary.notes


def describe(summary: Summary) -> str:
    return wrapped(_lines(summary))
