"""The summary of `package`, in words."""

from collections.abc import Iterator
from dataclasses import dataclass

from wavefold.records import package
from wavefold.report.quantization_text import exactness_lines, quantization_lines
from wavefold.support.text import counted, listed, wrapped

USUAL_SAMPLE_RATE = 22_050

_WAYS = {"windows": "a window of", "lengths": "a whole signal of up to", "stream": "a step of"}


def _times(summary: package.PackageSummary, rate: int) -> Iterator[str]:
    if summary.npu_us is None or summary.first_output_us is None:
        yield f"No estimate for {summary.estimator}: the compiler gave none for some part."
        return
    seconds = summary.signal_samples / rate
    yield (
        f"Estimated NPU time on {summary.estimator}: {summary.npu_us / seconds / 1e3:,.2f} ms per "
        f"second of audio (on {seconds:.1f} s), {summary.first_output_us / 1e3:,.2f} ms to the "
        "first sound."
    )
    yield "  The CPU's parts are not counted."
    if summary.estimator != summary.soc:
        yield f"  The compiler has no estimate for {summary.soc}."
    if summary.sample_rate is None:
        yield f"  The model states no sample rate, so {rate:,} Hz is assumed; see --sample-rate."


def _checks(summary: package.PackageSummary) -> Iterator[str]:
    lengths = counted(summary.lengths_checked, "length")
    if summary.quantization:
        yield from quantization_lines(summary.quantization, summary.soc)
        yield from exactness_lines(summary.check, f"every step but the rounding, at {lengths}")
        return
    title, *evidence = summary.check.lines()
    yield f"{title}, against the original at {lengths}"
    yield from evidence[:1] if summary.check.passed else evidence
    if summary.check.passed:
        yield from (f"  {note}" for note in summary.check.notes)


def _lines(summary: package.PackageSummary) -> Iterator[str]:
    rate = summary.sample_rate or USUAL_SAMPLE_RATE
    yield f"{summary.share_on_npu:.0%} of the multiply-accumulates run on the NPU:"
    for part in summary.parts:
        facts = [f"{_WAYS[part.kind]} {counted(part.output_samples, 'sample')}"]
        facts += [f"estimated {part.estimate_us:,.0f} us"] if part.estimate_us else []
        facts += [] if part.snr_db is None else [f"{part.snr_db:.1f} dB on the emulator"]
        yield f"  {part.file}: {', '.join(facts)}"
    yield from _times(summary, rate)
    yield from _checks(summary)
    for refusal in summary.refusals:
        yield f"Left on the CPU, from {listed([refusal.layer])} on: {refusal.reason}."
    yield from summary.notes
    partly = "" if all(part.is_compiled for part in summary.parts) else "partly "
    compiled = f", {partly}compiled for {summary.soc} with QAIRT {summary.qairt_version}"
    size = f"{summary.size_bytes / 1e6:,.1f} MB"
    yield f"Size on disk: {size}{compiled if summary.qairt_version else ''}."
    yield "Next: `wavefold run DIR --sample FILE.npz -o out.wav`. No time above was measured."


@dataclass(frozen=True)
class PackageSummary(package.PackageSummary):
    """The outcome of `package`. Every time in it is an estimate. `str()` gives it in words."""

    def __str__(self) -> str:
        return wrapped(_lines(self))
