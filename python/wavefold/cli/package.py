"""`wavefold package`."""

import argparse
from typing import get_args

from wavefold.cli import arguments as shared
from wavefold.cli.progress import show_progress
from wavefold.options import Favour
from wavefold.support.text import printable


def add_parser(subparsers: shared.Subparsers) -> None:
    parser = shared.add_command(
        subparsers,
        "package",
        "split a published model between the NPU and the CPU, to run at any length",
        "wavefold package voice.onnx -o voice --soc SM8650 --sample hello.npz",
        "wavefold package voice.onnx -o voice --sample short.npz --sample long.npz",
    )
    parser.add_argument("model", metavar="MODEL", help="an .onnx file, with its dynamic lengths")
    parser.add_argument("-o", "--output", required=True, metavar="DIR", help="the folder to write")
    shared.add_soc(parser)
    parser.add_argument(
        "--sample",
        nargs="+",
        action="extend",
        default=[],
        metavar="FILE.npz",
        help="real inputs, by name; for a model with norms over time, as long as it must take",
    )
    parser.add_argument(
        "--favour",
        "--favor",
        type=str.lower,
        choices=get_args(Favour),
        default="latency",
        help="an early first sound, or less time in all (default: latency)",
    )
    shared.add_effort(parser)
    shared.add_value_and_cut(parser, "{} the NPU's work at these tensors")
    shared.add_leave_alone(parser)
    parser.add_argument("--sample-rate", type=int, metavar="HZ", help="if the model states none")
    shared.add_no_emulator(parser)
    shared.add_json(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from wavefold.commands.package import package

    with show_progress() as progress:
        summary = package(
            arguments.model,
            arguments.output,
            soc=arguments.soc,
            samples=arguments.sample,
            favour=arguments.favour,
            effort=arguments.effort,
            leave_alone=arguments.leave_alone,
            sample_rate=arguments.sample_rate,
            emulator=not arguments.no_emulator,
            json=arguments.json,
            progress=progress,
            **shared.value_and_cut(arguments),
        )
    print(summary)
    print(f"Wrote {printable(arguments.output)}")
    return 0
