"""The sentences and figures that the terminal and the page share."""

import os
import shlex
import subprocess
from collections.abc import Iterator, Sequence

from wavefold.records.explanation import (
    Difference,
    Explanation,
    Layer,
    ModelReport,
    Profile,
    StageReport,
    comparable_times,
)
from wavefold.support.text import counted, short_name

COST_SHARE_NOTE = (
    "The compiler gives no time per layer: each share of the cost is from wavefold's cost model."
)
PROFILE_HEADINGS = ("Cycles", "Time", "Share", "Modelled share")
_SAME_SPEED = 1.02
_COMMAND_WIDTH = 94


def percent(share: float | None) -> str:
    if share is None:
        return ""
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def size(count: int) -> str:
    if count == 0:
        return "0"
    return f"{count / 1e6:,.1f} MB" if count >= 1e6 else f"{max(count / 1e3, 1):.0f} kB"


def mmacs(count: int) -> str:
    return f"{count / 1e6:,.1f} M"


def time(microseconds: float) -> str:
    return f"{microseconds:,.0f} us"


def shape(sizes: Sequence[int]) -> str:
    return "x".join(map(str, sizes))


def first_names(names: Sequence[str], limit: int = 4) -> str:
    rest = f" and {len(names) - limit:,} more" if len(names) > limit else ""
    return ", ".join(map(short_name, names[:limit])) + rest


def stage_name(stage: StageReport) -> str:
    return f"{counted(stage.channels, 'channel')} x {counted(stage.length, 'sample')}"


def pieces(layer: Layer) -> str:
    """The count, and the main shape: "25 of 8x1x128", with a "+" if there are other shapes."""
    if not layer.pieces:
        return "fused" if layer.fused_into else ""
    main = layer.pieces[0]
    dims = main.shape if main.shape[0] > 1 else main.shape[1:]
    return f"{main.count:,} of {shape(dims)}{'+' if len(layer.pieces) > 1 else ''}"


def layout(layer: Layer) -> str:
    fused = f"fused into {short_name(layer.fused_into)}" if layer.fused_into else ""
    return layer.layout or fused


def difference_title(difference: Difference) -> str:
    share = percent(difference.modelled_gap_share)
    return f"{difference.title}: {share} of the gap, by the cost model"


def shell_command(words: Sequence[str]) -> str:
    """Quoted for this system's shell, and continued over lines where that shell allows it."""
    if os.name == "nt":
        return subprocess.list2cmdline(words)
    lines = [""]
    for word in map(shlex.quote, words):
        if lines[-1] and (word.startswith("--") or len(lines[-1]) + len(word) > _COMMAND_WIDTH):
            lines.append("   ")
        lines[-1] += f" {word}"
    return " \\\n".join(lines).lstrip()


def _faster(names: Sequence[str], times: Sequence[float]) -> str:
    fast, slow = sorted(times)
    if slow <= fast * _SAME_SPEED:
        return "the two take about the same time"
    ratio = f"{slow / fast:,.1f}x " if fast and slow / fast >= 1.1 else ""
    return (
        f"{names[times.index(fast)]} is {ratio}faster ({' against '.join(map(time, (fast, slow)))})"
    )


def headline(explanation: Explanation) -> str:
    models = explanation.models
    if models[0].cuts:
        return f"{models[0].name} cannot be compiled whole"
    compiled = all(model.estimate for model in models)
    source = "Estimated" if compiled else "Roughly estimated, by wavefold's cost model,"
    times = comparable_times(models)
    if len(models) == 1:
        return f"{source} for {explanation.estimator}: {models[0].name} takes {time(times[0])}"
    return f"{source} for {explanation.estimator}: {_faster([m.name for m in models], times)}"


def _second_opinion(explanation: Explanation) -> Iterator[str]:
    models = explanation.models
    opinions = [model.second_opinion for model in models if model.second_opinion]
    if len(opinions) < len(models):
        return
    others = [opinion.microseconds for opinion in opinions]
    if len(models) == 1:
        yield f"The second opinion, for {opinions[0].soc}, is {time(others[0])}."
        return
    verdict = f"for {opinions[0].soc}, {_faster([model.name for model in models], others)}"
    times = comparable_times(models)
    if (times[0] - times[1]) * (others[0] - others[1]) < 0:
        yield f"The estimators disagree: {verdict}. Only a device can settle it."
    else:
        yield f"Second opinion: {verdict}."


def _heaviest_stage(model: ModelReport) -> Iterator[str]:
    if len(model.stages) < 2 or not model.ops:
        return
    stage = max(model.stages, key=lambda stage: stage.modelled_cost_share)
    if stage.modelled_cost_share > 0.5:
        yield (
            f"The {stage.channels}-channel stage ({counted(stage.length, 'sample')}) holds "
            f"{percent(stage.modelled_cost_share)} of the modelled cost, "
            f"{percent(stage.ops / model.ops)} of the ops and "
            f"{percent(stage.dram_bytes / max(model.dram_bytes, 1))} of the DRAM traffic."
        )


def lead(explanation: Explanation) -> Iterator[str]:
    """The sentences that follow the headline and qualify it."""
    models = explanation.models
    if models[0].cuts:
        reason = models[0].not_compiled_because
        yield f"{reason[0].upper()}{reason[1:]}."
        yield "`wavefold package` takes it as it is. Or cut out a region, or pin it with --shape."
        return
    for model in models:
        if model.not_compiled_because:
            yield (
                f"{model.name} is explained from its shapes and the cost model alone: "
                f"{model.not_compiled_because}."
            )
    yield from dict.fromkeys(note for model in models for note in model.notes)
    yield from _second_opinion(explanation)
    if len(models) == 1:
        yield from _heaviest_stage(models[0])


def profile_lead(profile: Profile) -> str:
    total = f"{profile.cycles:,} cycles"
    if profile.microseconds is not None:
        total = f"{time(profile.microseconds)} on the accelerator, and {total}"
    runs = "one run" if profile.runs == 1 else f"the median of {profile.runs:,} runs"
    lead = f"From {profile.file}, {runs}: {total}."
    if profile.is_emulated:
        return f"{lead} No HVX thread ran, so these are the emulator's times, which mean nothing."
    return f"{lead} Profiling each op slows a run, so trust the shares more than the total."


def profile_title(profile: Profile) -> str:
    return "Emulated" if profile.is_emulated else "Measured"


def profile_rows(model: ModelReport) -> list[list[str]]:
    """For each layer in the profile: its name, cycles, time and share, and the modelled share."""
    modelled = {layer.name: layer.modelled_cost_share for layer in model.layers}
    return [
        [
            layer.name,
            f"{layer.cycles:,}",
            "" if layer.microseconds is None else time(layer.microseconds),
            percent(layer.share),
            percent(modelled.get(layer.name)),
        ]
        for layer in (model.profile.layers if model.profile else ())
    ]


def caveats(explanation: Explanation) -> Iterator[str]:
    profile = explanation.models[0].profile
    if profile and not profile.is_emulated:
        yield f"Only the figures from {profile.file} were measured."
    else:
        yield "Nothing here was measured on a device."
    if explanation.estimator != explanation.soc:
        yield (
            f"Tiles and DRAM traffic are for {explanation.soc}. The compiler has no estimate for "
            f"it; {explanation.estimator} is our guess at a stand-in, and each estimator is given "
            f"{explanation.soc}'s on-chip memory."
        )
    for model in explanation.models:
        if model.estimate and model.estimate.ops_without_cost:
            ops = counted(model.estimate.ops_without_cost, "op")
            yield f"The estimate of {model.name} counts as free {ops} that it has no cost for."


def _facts_of(model: ModelReport, explanation: Explanation) -> dict[str, str]:
    facts = {}
    for timing in filter(None, (model.estimate, model.second_opinion)):
        facts[f"Estimate for {timing.soc}"] = time(timing.microseconds)
    facts["Useful MACs"] = mmacs(model.macs)
    if model.share_of_peak is not None:
        facts["Share of v75 peak"] = percent(model.share_of_peak)
    if not model.not_compiled_because:
        facts["Ops after tiling"] = f"{model.ops:,}"
        facts[f"DRAM on {explanation.soc}"] = size(model.dram_bytes)
    if model.cpu_ops or not model.not_compiled_because:
        facts["Ops on the CPU"] = f"{len(model.cpu_ops):,}"
    return facts


def facts(explanation: Explanation) -> dict[str, list[str]]:
    """The summary: each label's figure for each model."""
    known = [_facts_of(model, explanation) for model in explanation.models]
    labels = dict.fromkeys(label for each in sorted(known, key=len)[::-1] for label in each)
    return {label: [each.get(label, "unknown") for each in known] for label in labels}


def side_by_side(explanation: Explanation) -> list[list[Layer | None]]:
    """For each layer, its line in each model."""
    models = explanation.models
    if len(models) == 1:
        return [[layer] for layer in models[0].layers]
    return [
        [None if at is None else model.layers[at] for model, at in zip(models, match, strict=True)]
        for match in explanation.matches
    ]
