"""The summary of `package`, in words."""

from collections.abc import Iterator
from dataclasses import dataclass

from wavefold.records import package
from wavefold.report.quantization_text import exactness_lines, quantization_lines
from wavefold.support.text import counted, listed_layers, wrapped

USUAL_SAMPLE_RATE = 22_050

_USUAL_INPUT_RATE = 16_000
_WAYS = {"windows": "a window of", "lengths": "a whole signal of up to", "stream": "a step of"}
_MOST_OPS_NAMED = 4
_FEWEST_SAMPLES = 2000


def _part(part: package.NpuPart) -> str:
    if part.kind in _WAYS:
        facts = [f"{_WAYS[part.kind]} {counted(part.output_samples, 'sample')}"]
    else:
        facts = [f"padded to a length of {part.longest:,}" if part.longest else "of fixed size"]
    facts += [f"estimated {part.estimate_us:,.0f} us"] if part.estimate_us else []
    facts += [] if part.snr_db is None else [f"SNR {part.snr_db:.1f} dB on the emulator"]
    return f"  {part.file}: {', '.join(facts)}"


def _times(summary: package.PackageSummary) -> Iterator[str]:
    rate = summary.sample_rate or (USUAL_SAMPLE_RATE if summary.makes_sound else _USUAL_INPUT_RATE)
    seconds = summary.signal_samples / rate
    rows: list[tuple[str, float, float]] = []
    if summary.npu_us is not None and summary.first_output_us is not None:
        title = f"NPU parts, estimated for {summary.estimator}"
        rows.append((title, summary.first_output_us, summary.npu_us))
    if cpu := summary.cpu:
        rows.append(("+ CPU parts, measured here", cpu.first_output_us, cpu.parts_us))
        rows.append(("The original, measured here", cpu.original_us, cpu.original_us))
    # With no stated sample rate, an axis this short probably holds frames or features, not audio.
    is_audio = summary.sample_rate is not None or summary.signal_samples >= _FEWEST_SAMPLES
    heading = f"Time for {seconds:.1f} s of audio" if is_audio else "Time for one input"
    first = f"to the first {'sound' if is_audio and summary.makes_sound else 'output'}"
    yield f"{heading:<38}{first:>20}{'per second of audio' if is_audio else 'in all':>22}"
    for title, first_us, all_us in rows:
        later = all_us / (seconds if is_audio else 1)
        yield f"  {title:<36}{first_us / 1e3:>17,.2f} ms{later / 1e3:>19,.2f} ms"
    yield "  An app waits for both kinds of part. The CPU times are for one thread of this machine."
    if summary.npu_us is None:
        yield f"  No estimate for {summary.estimator}: the compiler gave none for some part."
    elif summary.estimator != summary.soc:
        yield f"  The compiler has no estimate for {summary.soc}."
    if is_audio and summary.sample_rate is None:
        yield f"  The model states no sample rate, so {rate:,} Hz is assumed; see --sample-rate."


def _movement(movement: package.Movement) -> str:
    where = "On the emulator" if movement.on_emulator else "With fp16's rounding on the CPU"
    far = "each by one step" if movement.farthest <= 1 else "some by more than one step"
    count = f"{movement.moved:,} of {counted(movement.values, 'rounded value')}"
    outcome = (
        "The layers ahead of them run on the NPU. With --exact-timing, those layers stay on the "
        "CPU, and no value moves."
        if movement.is_on_npu
        else "So the layers ahead of them stay on the CPU."
    )
    return (
        f"{where}, {count} (such as durations) moved{f', {far}' * bool(movement.moved)}. {outcome}"
    )


def _cpu_work(work: package.CpuWork) -> str:
    ops = ", ".join(work.ops[:_MOST_OPS_NAMED]) + ", ..." * (len(work.ops) > _MOST_OPS_NAMED)
    share = f", {work.share:.1%} of the work" if work.share else ""
    layers = f"{counted(work.layers, 'layer')} ({ops}){share}"
    return f"  {layers}, such as {listed_layers([work.layer])}: {work.reason}."


def _checks(summary: package.PackageSummary) -> Iterator[str]:
    lengths = counted(summary.lengths_checked, "length")
    if summary.quantization:
        yield from quantization_lines(summary.quantization, [summary.soc, *summary.other_socs])
        yield from exactness_lines(summary.check, f"every step but the rounding, at {lengths}")
        return
    title, *evidence = summary.check.lines()
    yield f"{title}, against the original at {lengths}"
    yield from evidence[:1] if summary.check.passed else evidence
    if summary.check.passed:
        yield from (f"  {note}" for note in summary.check.notes)


def _lines(summary: package.PackageSummary) -> Iterator[str]:
    yield f"{summary.share_on_npu:.1%} of the multiply-accumulates run on the NPU:"
    yield from map(_part, summary.parts)
    yield from _times(summary)
    yield from _checks(summary)
    if summary.movement:
        yield _movement(summary.movement)
    if summary.cpu_work:
        yield "On the CPU:"
        yield from map(_cpu_work, summary.cpu_work)
    for refusal in summary.refusals:
        yield f"Left on the CPU, from {listed_layers([refusal.layer])} on: {refusal.reason}."
    yield from summary.notes
    socs = " and ".join([summary.soc, *summary.other_socs])
    partly = "" if all(part.is_compiled for part in summary.parts) else "partly "
    compiled = f", {partly}compiled for {socs} with QAIRT {summary.qairt_version}"
    size = f"{summary.size_bytes / 1e6:,.1f} MB"
    yield f"Size on disk: {size}{compiled if summary.qairt_version else ''}."
    if summary.is_slim:
        yield "The package is slim, so it refuses other chips and what its NPU parts do not take."
    yield "No NPU time above was measured on a device."


@dataclass(frozen=True)
class PackageSummary(package.PackageSummary):
    """The outcome of `package`. Every NPU time in it is an estimate. `str()` gives it in words."""

    def __str__(self) -> str:
        return wrapped(_lines(self))
