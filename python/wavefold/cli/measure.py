"""`wavefold measure`."""

import argparse
from collections.abc import Iterator
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from wavefold.cli import arguments as shared
from wavefold.cli.progress import show_progress
from wavefold.devices import PLACES, open_device
from wavefold.support.errors import InputError
from wavefold.support.text import counted, printable, to_json, wrapped

if TYPE_CHECKING:
    from wavefold.commands.measure import Timing
    from wavefold.devices.protocol import Device


def add_parser(subparsers: shared.Subparsers) -> None:
    about = "time models on an NPU, here or on a phone or AI Hub, and rank them"
    parser = shared.add_command(
        subparsers,
        "measure",
        about,
        "wavefold measure model.onnx fast.onnx",
        "wavefold measure model.onnx plans --runs 200",
        "wavefold measure model.onnx fast.onnx --on adb",
        'wavefold measure model.onnx fast.onnx --on aihub --device "Samsung Galaxy S24"',
    )
    parser.add_argument(
        "models",
        nargs="+",
        metavar="MODEL",
        help=".onnx files, or folders of them; the others are compared with the first",
    )
    parser.add_argument(
        "--on",
        type=str.lower,
        choices=PLACES,
        default="npu",
        help="npu and cpu are this machine's, adb is an Android phone, and aihub uploads the "
        "models to Qualcomm AI Hub (default: npu)",
    )
    parser.add_argument("--device", help="the phone's serial, or the device's name on AI Hub")
    parser.add_argument("--runs", type=int, default=50, help="timed runs of each (default: 50)")
    shared.add_shape_and_cut(parser)
    shared.add_sample(parser)
    shared.add_json(parser)
    parser.set_defaults(run=run)


def _files(path: Path) -> list[Path]:
    files = sorted(path.glob("*.onnx")) if path.is_dir() else [path]
    if not files:
        raise InputError(f"the folder '{path}' has no .onnx file; name one that does")
    return files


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
    from wavefold.formats.onnx.pairs import load_alike
    from wavefold.support.files import require_writable, write_text

    if arguments.runs < 1:
        raise InputError(f"--runs is {arguments.runs}; give 1 or more")
    paths = [file for path in arguments.models for file in _files(Path(path))]
    models = load_alike(paths, **shared.shape_and_cut(arguments))
    require_writable([arguments.json], [arguments.sample, *(f for m in models for f in m.files)])
    device = open_device(arguments.on, arguments.device, "use --on adb, --on aihub or --on cpu")
    with show_progress() as progress:
        timings = measure(models, device, arguments.runs, arguments.sample, progress)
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
