"""`wavefold stream`."""

import argparse

from wavefold.cli import arguments as shared
from wavefold.cli.optimize import add_verbose, print_summary
from wavefold.cli.progress import stoppable_search
from wavefold.options import StreamOptions


def add_parser(subparsers: shared.Subparsers) -> None:
    parser = shared.add_command(
        subparsers,
        "stream",
        StreamOptions,
        run,
        "rewrite a model to run step by step, with its state as inputs and outputs",
        "wavefold stream codec.onnx -o live.onnx --step 4 --soc SM8650",
        "wavefold stream model.pt2 -o live.pte --step 320",
    )
    add_verbose(parser)


def run(arguments: argparse.Namespace) -> int:
    from wavefold.commands.stream import stream

    with stoppable_search() as controls:
        summary = stream(**shared.keywords(StreamOptions, arguments), **controls)
    print_summary(summary, arguments)
    return 0
