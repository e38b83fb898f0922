"""`wavefold run`."""

import argparse
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from wavefold.cli import arguments as shared
from wavefold.options import RunOptions
from wavefold.support.errors import InputError
from wavefold.support.text import counted, listed, to_json, wrapped

if TYPE_CHECKING:
    from wavefold.running.arrays import Arrays
    from wavefold.running.package import Report

_USUAL_RATE = 22_050


def add_parser(subparsers: shared.Subparsers) -> None:
    shared.add_command(
        subparsers,
        "run",
        RunOptions,
        run,
        "run a package on real inputs",
        "wavefold run voice --sample sentence.npz -o speech.wav",
        "wavefold run voice --sample sentence.npz -o outputs.npz --on emulator --json calls.json",
    )


def _write(path: Path, outputs: "Arrays", sample_rate: int | None) -> str:
    from wavefold.running.output_files import write_npz, write_wav

    if path.suffix.lower() == ".npz":
        write_npz(path, outputs)
        return f"Wrote {listed(outputs)} to {path}."
    rate = sample_rate or _USUAL_RATE
    length, divisor = write_wav(path, outputs, rate)
    quieter = f" Divided it by its peak of {divisor:,.3f}, or it would clip." if divisor > 1 else ""
    guess = "" if sample_rate else " The package records no rate; set one with --sample-rate."
    return f"Wrote {length / rate:.2f} s at {rate:,} Hz to {path}.{quieter}{guess}"


def place_name(ran_on: str) -> str:
    return ran_on.upper() if ran_on in ("cpu", "npu") else ran_on


def _lines(report: "Report") -> Iterator[str]:
    for file, calls in report.calls.items():
        if calls:
            yield f"  {file}: {counted(calls, 'call')}, on the {place_name(report.ran_on[file])}"
        if off_chip := report.ops_off_chip.get(file):
            yield f"    {counted(off_chip, 'op')} of it ran on the CPU"
    if report.used_fallback:
        yield f"The CPU ran in place of NPU parts: {report.fallback_reason}."
    yield from (f"Notice: {notice}" for notice in report.notices)


def run(arguments: argparse.Namespace) -> int:
    from wavefold.commands.run import feeds_for, files_of
    from wavefold.formats.samples import HIGHEST_RATE
    from wavefold.running.package import Package
    from wavefold.support.files import require_writable, write_text

    output = Path(arguments.output)
    if output.suffix.lower() not in (".wav", ".npz"):
        raise InputError(f"cannot tell what to write to '{output}'; end it in .wav or .npz")
    if arguments.sample_rate is not None and not 0 < arguments.sample_rate <= HIGHEST_RATE:
        raise InputError(f"--sample-rate is {arguments.sample_rate}; give one such as 24000")
    package = Package(arguments.package, on=arguments.on, allow_cpu=arguments.allow_cpu)
    require_writable(
        [output, arguments.json], [arguments.sample, *files_of(arguments.package, package)]
    )
    feeds = feeds_for(package, arguments.sample)
    written = _write(output, package.run(feeds), arguments.sample_rate or package.sample_rate)
    if arguments.json:
        write_text(arguments.json, to_json({"on": arguments.on, **asdict(package.report)}))
    print(wrapped([written, *_lines(package.report)]))
    return 0
