"""`wavefold measure`."""

import argparse
from collections.abc import Iterator
from dataclasses import asdict
from typing import TYPE_CHECKING

from wavefold.cli import arguments as shared
from wavefold.cli.progress import show_progress
from wavefold.options import MeasureOptions
from wavefold.support.files import write_text
from wavefold.support.text import counted, printable, to_json, wrapped

if TYPE_CHECKING:
    from wavefold.commands.measure import Timing
    from wavefold.devices.protocol import Device


def add_parser(subparsers: shared.Subparsers) -> None:
    shared.add_command(
        subparsers,
        "measure",
        MeasureOptions,
        run,
        "time models on an NPU, here or on a phone or AI Hub, and rank them",
        "wavefold measure model.onnx fast.onnx",
        "wavefold measure model.onnx plans --runs 200",
        "wavefold measure model.onnx fast.onnx --on adb",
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


def run(arguments: argparse.Namespace) -> int:
    from wavefold.commands.measure import measure

    given = MeasureOptions(**shared.keywords(MeasureOptions, arguments))
    with show_progress() as progress:
        device, timings = measure(given, progress)
    print("\n".join(_table(timings, device, arguments.runs)))
    if arguments.json:
        report = {
            "on": arguments.on,
            "runs": arguments.runs,
            "models": [asdict(t) for t in timings],
            "device": device.name,
            "soc": device.soc,
        }
        write_text(arguments.json, to_json(report))
    return 0
