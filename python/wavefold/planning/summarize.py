"""The core's result as a Summary."""

from collections.abc import Sequence

from wavefold import _core, qnn
from wavefold.records import summary as records
from wavefold.records.reading import record_of
from wavefold.records.verdicts import Verification
from wavefold.report import Summary
from wavefold.report.expectation import SHORTEST_MICROSECONDS, expected_gain, no_basis


def _comparison(source: _core.Comparison | None, left_out: list[str]) -> records.Comparison | None:
    if source is None:
        return None
    return record_of(records.Comparison, source, soc=source.target.soc, left_out=left_out)


def _unlike_the_vocoders(result: _core.Result, ranking: records.Comparison) -> str:
    """Why the published timings of two vocoders cannot predict this gain. Empty if they can."""
    rewritten = [region for region in result.regions if region.rewritten]
    layers = {layer for region in rewritten for layer in region.layers}
    if ranking.after.ops_off_chip:
        return "the estimate leaves out the ops that run on the CPU"
    if not any(stage.convs and stage.rows > 1 for region in rewritten for stage in region.stages):
        return "the gain does not come from folding convolutions"
    if result.moved_axes or any(each.layer in layers for each in result.respelled):
        return "the gain does not come from folding alone"
    if (ranking.before.microseconds or 0) < SHORTEST_MICROSECONDS:
        return "the model is far smaller than those that were timed"
    return ""


def _expectation(
    result: _core.Result, ranking: records.Comparison | None
) -> records.ExpectedGain | None:
    speedup = ranking.speedup if ranking else None
    if not result.changed or result.finalists or not ranking or not speedup or speedup <= 1:
        return None
    chip = _core.find_chip(result.chip.soc)
    if reason := _unlike_the_vocoders(result, ranking):
        return no_basis(chip.name, reason)
    return expected_gain(chip.name, chip.architecture, ranking.soc, speedup)


def _finalist(finalist: _core.Finalist) -> records.Finalist:
    measured = finalist.measured
    return record_of(
        records.Finalist,
        finalist,
        measured_microseconds=measured.microseconds or None,
        failure=measured.failure,
    )


def summarize(
    result: _core.Result,
    options: _core.Options,
    check: Verification,
    *,
    is_untouched: bool,
    not_emulated_because: str,
    notes: Sequence[str],
    left_out: list[str],
    measured_on: str,
) -> Summary:
    effort = options.effort.name
    if effort != "fast" and not qnn.is_installed():
        effort = "fast"
        missing = f"Qualcomm's compiler (onnxruntime-qnn) {qnn.why_missing()}: used --effort fast."
        notes = [missing, *notes]
    if result.was_cut_short:
        notes = [records.CUT_SHORT, *notes]
    ranking = _comparison(result.ranking, left_out)
    return record_of(
        Summary,
        result,
        soc=result.chip.soc,
        estimator=result.estimator.soc,
        effort=effort,
        modelled_before_us=result.modelled_before,
        modelled_after_us=result.modelled_after,
        ranking=ranking,
        second_opinion=_comparison(result.second_opinion, left_out),
        on_chip=_comparison(result.on_chip, left_out),
        candidates=[],
        check=None if is_untouched and (check.passed or not check.checks) else check,
        notes=list(notes),
        not_emulated_because=not_emulated_because,
        stream=None,
        must_be_quantized_to=""
        if _core.find_chip(options.soc).has_fp16 or result.precision == _core.Precision.fp16
        else result.precision.name,
        expected_gain=_expectation(result, ranking),
        measured_on=measured_on,
        finalists=[_finalist(finalist) for finalist in result.finalists],
        passed_on_emulator=check.passed_on_emulator,
        miscomputed="",
        quantization=None,
    )
