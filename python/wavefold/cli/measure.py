"""`wavefold measure`."""

import argparse
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from wavefold.cli import arguments as shared
from wavefold.cli.progress import show_progress
from wavefold.cli.run import place_name
from wavefold.options import MeasureOptions
from wavefold.support.files import write_text
from wavefold.support.text import counted, printable, to_json, wrapped

if TYPE_CHECKING:
    from wavefold.commands.measure import Timing
    from wavefold.commands.measure_parts import Breakdown
    from wavefold.devices.protocol import Device


def add_parser(subparsers: shared.Subparsers) -> None:
    shared.add_command(
        subparsers,
        "measure",
        MeasureOptions,
        run,
        "time models, a package or a stream on an NPU, here or on a phone or AI Hub",
        "wavefold measure model.onnx fast.onnx",
        "wavefold measure model.onnx plans --runs 200",
        "wavefold measure model.onnx fast.onnx --on adb",
        "wavefold measure voice --sample sentence.npz",
        'wavefold measure model.onnx fast.onnx --on aihub --device "Samsung Galaxy S24"',
    )


def _table(timings: "list[Timing]", device: "Device", runs: int) -> Iterator[str]:
    from wavefold.check.compare import LOWEST_MEANINGFUL_SNR_DB

    yield printable(f"Measured on {device.name}: {counted(runs, 'run')} of each.")
    yield " median (us)      10% to 90% of runs  speed-up  SNR (dB)  model"
    for timing in timings:
        spread = f"{timing.p10_us:,.0f} to {timing.p90_us:,.0f}"
        times = f"{timing.median_us:12,.0f}  {spread:>22}  {timing.speedup:7.2f}x"
        yield f"{times}  {timing.snr_db:8.1f}  {printable(timing.file)}"
        if timing.ops_off_chip:
            yield f"{'':14}{counted(timing.ops_off_chip, 'op')} ran on the CPU"
        if timing.snr_db < LOWEST_MEANINGFUL_SNR_DB:
            yield f"{'':14}its outputs differ from the first model's"
    yield "Speed-up and SNR are against the first model named; 200 dB means equal outputs."
    yield wrapped([device.note])


def _table_of_parts(whole: "Breakdown", device: "Device", runs: int) -> Iterator[str]:
    yield printable(f"Measured on {device.name}: {counted(runs, 'run')}.")
    yield " a call (us)      10% to 90% of runs  calls  on   part"
    for part in whole.models:
        spread = f"{part.p10_us:,.0f} to {part.p90_us:,.0f}"
        times = f"{part.median_us:12,.0f}  {spread:>22}  {part.calls:5,}"
        yield f"{times}  {place_name(part.ran_on):4} {printable(part.file)}"
        if part.ops_off_chip:
            yield f"{'':14}{counted(part.ops_off_chip, 'op')} ran on the CPU"
    first = f"{whole.first_output_us:,.0f} us to the first output"
    yield f"In all: {whole.total_us:,.0f} us, and {first}."
    yield wrapped(whole.notes)


def run(arguments: argparse.Namespace) -> int:
    from wavefold.commands.measure import measure
    from wavefold.commands.measure_parts import is_in_parts, measure_parts

    given = MeasureOptions(**shared.keywords(MeasureOptions, arguments))
    with show_progress() as progress:
        if is_in_parts(given):
            device, whole = measure_parts(given, progress)
            lines, found = _table_of_parts(whole, device, given.runs), asdict(whole)
        else:
            device, timings = measure(given, progress)
            lines, found = (
                _table(timings, device, given.runs),
                {"models": list(map(asdict, timings))},
            )
    print("\n".join(lines))
    if arguments.json:
        report = {"on": given.on, "runs": given.runs, **found, "device": device.name}
        write_text(arguments.json, to_json(report | {"soc": device.soc}))
    return 0
