"""`wavefold stream`."""

import argparse

from wavefold.cli import arguments as shared
from wavefold.cli.optimize import add_options, run_with


def add_parser(subparsers: shared.Subparsers) -> None:
    parser = shared.add_command(
        subparsers,
        "stream",
        "rewrite a model to run step by step, with its state as inputs and outputs",
        "wavefold stream codec.onnx -o live.onnx --step 4 --soc SM8650",
        "wavefold stream model.pt2 -o live.pte --step 320",
    )
    add_options(parser)
    parser.add_argument(
        "--step", type=int, required=True, metavar="SAMPLES", help="the input samples in one step"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from wavefold.commands.stream import stream

    return run_with(stream, arguments, step=arguments.step)
