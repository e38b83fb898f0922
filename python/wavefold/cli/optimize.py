"""`wavefold optimize`."""

import argparse
from typing import get_args

from wavefold.cli import arguments as shared
from wavefold.cli.progress import show_progress
from wavefold.planning import Effort, Precision
from wavefold.text import printable


def add_parser(subparsers: shared.Subparsers) -> None:
    about = "rewrite a model into an exact and faster one"
    parser = subparsers.add_parser("optimize", help=about, description=about)
    parser.add_argument("model", metavar="MODEL", help="an .onnx or .pt2 file")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="the file to write; for a .pt2, a .pt2 or .pte",
    )
    shared.add_soc(parser)
    parser.add_argument(
        "--effort",
        type=str.lower,
        choices=get_args(Effort),
        default="normal",
        help="fast needs no compiler; the others rank plans with it (default: normal)",
    )
    parser.add_argument(
        "--precision",
        type=str.lower,
        choices=get_args(Precision),
        default="fp16",
        help="how a float model will be quantized afterwards (default: fp16, not at all)",
    )
    parser.add_argument(
        "--channels-last",
        action="store_true",
        help="change the model's inputs and outputs to that layout",
    )
    shared.add_shape_and_cut(parser)
    parser.add_argument("--rest", metavar="FILE", help="write the model upstream of --inputs")
    parser.add_argument(
        "--keep-candidates", metavar="DIR", help="write the best few plans, to time on a device"
    )
    shared.add_sample(parser)
    shared.add_json(parser)
    parser.add_argument(
        "--html", metavar="FILE", help="write a page that compares before and after"
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from wavefold.optimizer import optimize

    with show_progress() as progress:
        summary = optimize(
            arguments.model,
            arguments.output,
            soc=arguments.soc,
            effort=arguments.effort,
            precision=arguments.precision,
            channels_last=arguments.channels_last,
            rest=arguments.rest,
            keep_candidates=arguments.keep_candidates,
            sample=arguments.sample,
            json=arguments.json,
            html=arguments.html,
            progress=progress,
            **shared.shape_and_cut(arguments),
        )
    print(summary)
    if summary.check:
        print("That check ran on the CPU. Before you ship, run `wavefold verify --on emulator`.")
    print(f"Wrote {printable(arguments.output)}")
    return 0
