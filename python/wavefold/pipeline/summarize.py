"""The core's result as a Summary."""

from collections.abc import Sequence

from wavefold import _core, qnn
from wavefold.records import summary as records
from wavefold.records.summary import record_of
from wavefold.records.verdicts import Verification
from wavefold.report import Summary
from wavefold.report.expectation import expected_gain


def _comparison(source: _core.Comparison | None) -> records.Comparison | None:
    if source is None:
        return None
    before, after = (record_of(records.Estimate, side) for side in (source.before, source.after))
    return records.Comparison(source.target.soc, before, after)


def stages_of(plan: _core.RegionReport | _core.Candidate) -> list[records.StagePlan]:
    return [
        record_of(records.StagePlan, s, convs=[record_of(records.ConvPlan, c) for c in s.convs])
        for s in plan.stages
    ]


def _expectation(result: _core.Result) -> records.ExpectedGain | None:
    ranking = _comparison(result.ranking)
    if not result.changed or result.finalists or ranking is None or not ranking.speedup:
        return None
    chip = _core.find_chip(result.chip.soc)
    expected = expected_gain(chip.name, chip.architecture, ranking.soc, ranking.speedup)
    return record_of(records.ExpectedGain, expected) if ranking.speedup > 1 else None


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
    measured_on: str,
) -> Summary:
    effort = options.effort.name
    if effort != "fast" and not qnn.is_installed():
        effort = "fast"
        missing = "Qualcomm's compiler (onnxruntime-qnn) is not installed: used --effort fast."
        notes = [missing, *notes]
    wrong = check.failures
    emulated = {each.verdict for each in check.checks if each.method == "emulator"}
    return record_of(
        Summary,
        result,
        soc=result.chip.soc,
        estimator=result.estimator.soc,
        effort=effort,
        modelled_before_us=result.modelled_before,
        modelled_after_us=result.modelled_after,
        ranking=_comparison(result.ranking),
        second_opinion=_comparison(result.second_opinion),
        on_chip=_comparison(result.on_chip),
        regions=[record_of(records.Region, r, stages=stages_of(r)) for r in result.regions],
        refusals=[record_of(records.Refusal, refusal) for refusal in result.refusals],
        windows=[record_of(records.Window, window) for window in result.windows],
        moved_axes=[record_of(records.MovedAxes, moved) for moved in result.moved_axes],
        candidates=[],
        check=None if is_untouched else check,
        notes=list(notes),
        rejected=[record_of(records.Rejection, each) for each in result.rejected],
        respelled=[record_of(records.Respelling, each) for each in result.respelled],
        hazards=[record_of(records.Hazard, hazard) for hazard in result.hazards],
        not_emulated_because=not_emulated_because,
        state=[records.state_of(pair) for pair in result.state],
        stream=None,
        must_be_quantized_to=""
        if _core.find_chip(options.soc).has_fp16 or result.precision == _core.Precision.fp16
        else result.precision.name,
        expected_gain=_expectation(result),
        measured_on=measured_on,
        finalists=[_finalist(finalist) for finalist in result.finalists],
        passed_on_emulator=emulated == {"passed"},
        miscomputed=f"'{wrong[0].output}' has an SNR of {wrong[0].result_snr_db:.1f} dB"
        if wrong and wrong[0].result_snr_db is not None
        else "",
    )
