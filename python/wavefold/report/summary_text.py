"""The summary of `optimize`, in words."""

import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator

from wavefold.records.summary import CUT_SHORT, Comparison, Estimate, Summary, Window
from wavefold.report.quantization_text import exactness_lines, quantization_lines
from wavefold.support.text import counted, listed_layers, wrapped

_MOST_SHOWN = 3
_NEARLY_ALL = 0.95


def _time(estimate: Estimate) -> str:
    return "none" if estimate.microseconds is None else f"{estimate.microseconds:,.0f} us"


def _times(comparison: Comparison, changed: bool) -> str:
    if not changed:
        return _time(comparison.before)
    text = f"{_time(comparison.before)} -> {_time(comparison.after)}"
    speedup = comparison.speedup
    if speedup is None:
        return text
    ratio = f"{speedup:.2f}x faster" if speedup >= 1 else f"{1 / speedup:.2f}x SLOWER"
    return f"{text} ({ratio}{' in the part on the NPU' * bool(comparison.after.ops_off_chip)})"


def _ranking(summary: Summary, ranking: Comparison) -> Iterator[str]:
    before, after = ranking.before, ranking.after
    yield f"Estimate for {ranking.soc}, by Qualcomm's compiler: {_times(ranking, summary.changed)}"
    if summary.quantization and summary.changed:
        yield "  The first time is that of the quantized model before its rewrite."
    if before.failure:
        yield f"  No baseline, since the original did not compile: {before.failure}."
    if before.ops_off_chip or after.ops_off_chip:
        counts = f"{before.ops_off_chip} before, {after.ops_off_chip} after"
        yield f"  It is partial: it leaves out the ops that run on the CPU ({counts})."
    if before.ops_without_cost or after.ops_without_cost:
        counts = f"{before.ops_without_cost} before, {after.ops_without_cost} after"
        yield f"  It counts as free the ops that the compiler has no cost for ({counts})."


def _why_unchanged(summary: Summary) -> str:
    if any(each.is_chosen for each in summary.finalists):
        return "The model is unchanged, since no plan was faster on the device."
    if CUT_SHORT in summary.notes and summary.regions:
        return "The model is unchanged, since no faster plan had passed its checks in time."
    if summary.rejected:
        return "The model is unchanged, since every faster plan was dropped."
    if not summary.regions and summary.refusals:
        return "The model is unchanged: every convolution was left alone, for the reasons below."
    if not summary.regions:
        return "The model is unchanged: it has no convolution that wavefold can rewrite."
    if summary.unconfirmed_because:
        return (
            f"The model is unchanged, going by the cost model alone: {summary.unconfirmed_because}."
        )
    return "Nothing to gain: the model is unchanged."


def _estimates(summary: Summary, *, in_shell: bool) -> Iterator[str]:
    ranking = summary.ranking
    if not summary.changed:
        why = _why_unchanged(summary)
        yield (
            why.replace("unchanged", "quantized but not rewritten") if summary.quantization else why
        )
    if ranking and (ranking.after.microseconds or ranking.before.microseconds):
        yield from _ranking(summary, ranking)
    elif summary.changed:
        yield f"No estimate for {summary.estimator}, since {summary.unconfirmed_because}."
        if summary.modelled_after_us < summary.modelled_before_us:
            yield "  wavefold's cost model expects a gain, but is too rough to promise one."
    if summary.estimator != summary.soc and (summary.changed or ranking):
        yield (
            f"  The compiler has no estimate for {summary.soc}; "
            f"{summary.estimator} is our guess at a stand-in."
        )
    second = summary.second_opinion
    if second and summary.changed:
        yield f"Second opinion, estimated for {second.soc}: {_times(second, changed=True)}"
        if second.speedup is not None and second.speedup < 1:
            yield (
                "  The estimators disagree: this one calls the result slower. Let a device decide"
                + (", with --keep-candidates and `wavefold measure`." if in_shell else ".")
            )


def _expected(summary: Summary) -> Iterator[str]:
    expected = summary.expected_gain
    if expected is None:
        return
    if expected.low is None or expected.high is None:
        yield expected.basis
    else:
        yield f"Expect {expected.low:.1f}x to {expected.high:.1f}x on a device. {expected.basis}"


def _measured(summary: Summary) -> Iterator[str]:
    if not summary.finalists:
        return
    yield f"Measured on {summary.measured_on}, beside the estimates for {summary.estimator}:"
    for number, each in enumerate(summary.finalists):
        measured, estimated = (
            "none" if time is None else f"{time:,.0f} us"
            for time in (each.measured_microseconds, each.estimated_microseconds)
        )
        name = f"plan {number}" if number else "the original"
        outcome = f"; dropped: {each.failure}" if each.failure else "; written" * each.is_chosen
        yield f"  {name}: measured {measured}, estimated {estimated}{outcome}"


def _steps(summary: Summary) -> Iterator[str]:
    if pairs := summary.state:
        held = sum(len(pair.slots) or 1 for pair in pairs)
        joined = f", repacked from {held}" if any(pair.slots for pair in pairs) else ""
        yield (
            f"State: {counted(len(pairs), 'tensor')}{joined}. Start from zeros; the metadata "
            "'wavefold.state' says which output feeds which input."
        )
    if stream := summary.stream:
        yield (
            f"Stream: steps of {counted(stream.step, 'input sample')}, with a delay of "
            f"{stream.delay:,}. State: {counted(stream.state_values, 'value')} in "
            f"{counted(stream.state_tensors, 'tensor')}."
        )
        step = summary.ranking.after.microseconds if summary.ranking else None
        if step and stream.window_microseconds:
            yield (
                f"  A step is estimated at {step:,.0f} us on {summary.estimator}, and an "
                f"overlapping window with as much output at {stream.window_microseconds:,.0f} us."
            )
        if stream.length_remainder is not None:
            yield (
                "  The model pads by its length, so a signal must end at a multiple of "
                f"{stream.hop} samples"
                + f" plus {stream.length_remainder}" * bool(stream.length_remainder)
                + "."
            )
        title, *evidence = stream.check.lines()
        steps = "float steps" if summary.quantization else "steps"
        yield title.replace("Check", f"Check of all {steps}, joined, against the original")
        yield from evidence[:1]


def _reach(summary: Summary) -> Iterator[str]:
    share = summary.share_in_reach
    if share is not None and share < _NEARLY_ALL and summary.dearest_op_out_of_reach:
        yield (
            f"About {share:.0%} of the original's time was in wavefold's reach. "
            f"Of the rest, {summary.dearest_op_out_of_reach} takes the most."
        )


def _checks(summary: Summary) -> Iterator[str]:
    if summary.check and summary.quantization:
        yield from exactness_lines(summary.check, "the rewrite against the quantized model")
    elif summary.check:
        yield from summary.check.lines()
        if summary.not_emulated_because and summary.changed:
            yield f"  The emulator did not run: {summary.not_emulated_because}."
    yield from hazard_warnings(summary)


def hazard_warnings(summary: Summary) -> Iterator[str]:
    if not summary.passed_on_emulator:
        for what, layers in _grouped((h.what, h.layer) for h in summary.hazards).items():
            yield f"WARNING: {listed_layers(layers, 2)} may come out wrong: the compiler {what}."


def _dropped(summary: Summary, most: int, *, in_shell: bool) -> Iterator[str]:
    if summary.rejected:
        yield f"Dropped {counted(len(summary.rejected), 'plan')}:"
    lines = (
        f"  {f'for {listed_layers([each.layer])}, ' if each.layer else ''}"
        f"by the {each.check} check: {each.reason}"
        for each in summary.rejected
    )
    yield from _first_few(list(dict.fromkeys(lines)), most, in_shell=in_shell)


def _on_chip(chip: Comparison, changed: bool) -> Iterator[str]:
    sides = (chip.before, chip.after) if changed else (chip.before,)
    if any(side.dram_bytes is not None for side in sides):
        sizes = (
            "unknown" if s.dram_bytes is None else f"{s.dram_bytes / 1e6:,.1f} MB" for s in sides
        )
        yield f"DRAM traffic, compiled for {chip.soc}: {' -> '.join(sizes)}"
    if chip.before.failure and changed and not chip.after.failure:
        yield f"It compiles for {chip.soc}, which the original did not: {chip.before.failure}."
    if chip.after.ops_off_chip:
        yield f"On {chip.soc}, {counted(chip.after.ops_off_chip, 'op')} would run on the CPU."


def _grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return groups


def _first_few(lines: list[str], most: int, *, in_shell: bool) -> Iterator[str]:
    yield from lines[:most]
    if len(lines) > most:
        yield f"  and {len(lines) - most} more (see {'--verbose' if in_shell else 'in_full()'})"


def _plans(summary: Summary) -> Iterator[str]:
    for region in sorted(summary.regions, key=lambda region: -region.macs):
        size = f"{counted(len(region.layers), 'layer')}, {region.macs / 1e6:,.1f} MMAC"
        title = f"Region from {listed_layers(region.layers[:1])} ({size}):"
        yield title if region.rewritten else f"{title} left alone"
        yield from (f"  {line}" for line in region.plan if region.rewritten)


def _left_alone(summary: Summary, most: int, *, in_shell: bool) -> Iterator[str]:
    if groups := _grouped((refusal.reason, refusal.layer) for refusal in summary.refusals):
        yield "Left alone (`explain` estimates whether these layers cost enough to matter):"
        shown = max(most - 1, 2)
        lines = [f"  {listed_layers(ls, shown)}: {why}" for why, ls in groups.items()]
        yield from _first_few(lines, most, in_shell=in_shell)


def _window(window: Window) -> str:
    pair = f"  '{window.input}' to '{window.output}'"
    hop = f"hop {window.input_hop} in, {window.output_hop} out"
    if window.inexact_because:
        return f"{pair}: {hop}; windows are inexact: {window.inexact_because}"
    return f"{pair}: {hop}; context {window.left_context} left, {window.right_context} right"


def _short_windows(summary: Summary) -> Iterator[str]:
    if short := [window for window in summary.windows if window.input in summary.short_inputs]:
        context = max(window.left_context + window.right_context for window in short)
        yield (
            f"'{short[0].input}' is no longer than its context of {context} samples, so it cannot "
            "serve as a window over a longer signal. For that, use a longer --shape."
        )


def _next_step(summary: Summary, *, in_shell: bool) -> Iterator[str]:
    if not summary.changed or summary.finalists:
        return
    if summary.must_be_quantized_to:
        yield "Next: quantize it. docs/quantize.md shows how."
    elif summary.stream:
        yield "Next: run it with `wavefold.Stream`. No time above was measured."
    elif summary.not_emulated_because and not summary.quantization:
        check = "run `wavefold verify ORIGINAL RESULT --on emulator`"
        first = check if in_shell else "check it on the emulator"
        yield f"Next: {first}, then time it on a device."
    else:
        tool = " with `wavefold measure`" if in_shell else ""
        yield f"Next: time it on a device{tool}. No time above was measured."


def _lines(summary: Summary, *, verbose: bool, in_shell: bool) -> Iterator[str]:
    most = sys.maxsize if verbose else _MOST_SHOWN
    if summary.must_be_quantized_to:
        yield (
            f"{summary.soc} has no fp16, so this float model must be quantized before it can run "
            f"there. The plan and its estimates are for {summary.must_be_quantized_to}. For an "
            f"ONNX model, add --quantize {summary.must_be_quantized_to} and real samples."
        )
    if summary.quantization:
        yield from quantization_lines(summary.quantization, [summary.soc])
    yield from _steps(summary)
    yield from _measured(summary)
    yield from _estimates(summary, in_shell=in_shell)
    yield from _expected(summary)
    if summary.on_chip:
        yield from _on_chip(summary.on_chip, summary.changed)
    yield from _checks(summary)
    yield from _dropped(summary, most, in_shell=in_shell)
    yield from _reach(summary)
    yield from _short_windows(summary)
    if verbose:
        yield from _plans(summary)
        for what, layers in _grouped((each.what, each.layer) for each in summary.respelled).items():
            yield f"{listed_layers(layers, most)}: {what}"
    yield from _left_alone(summary, most, in_shell=in_shell)
    if summary.windows and (verbose or not all(w.inexact_because for w in summary.windows)):
        yield "Windows (context in input samples):"
        yield from _first_few(
            [_window(window) for window in summary.windows], most, in_shell=in_shell
        )
    for moved in summary.moved_axes:
        yield f"'{moved.tensor}' is now channel-last: axes in the order {moved.permutation}."
    if summary.candidates:
        yield "Candidates, best first:"
        for candidate in summary.candidates:
            time = candidate.microseconds
            yield f"  {candidate.file}" + (f": estimated {time:,.0f} us" if time else "")
    yield from summary.notes
    yield from _next_step(summary, in_shell=in_shell)


def describe(summary: Summary, *, verbose: bool, in_shell: bool = False) -> str:
    """The summary as text. It suggests shell commands only with `in_shell`.

    A Python caller may have no files to run them on.
    """
    return wrapped(_lines(summary, verbose=verbose, in_shell=in_shell))
