"""`wavefold optimize`."""

import argparse
from collections.abc import Callable
from typing import get_args

from wavefold.cli import arguments as shared
from wavefold.cli.progress import show_progress
from wavefold.options import Precision
from wavefold.report import Summary
from wavefold.support.text import printable


def add_parser(subparsers: shared.Subparsers) -> None:
    about = "rewrite a model into an exact and faster one"
    parser = shared.add_command(
        subparsers,
        "optimize",
        about,
        "wavefold optimize model.onnx -o fast.onnx --soc SM8650",
        "wavefold optimize model.onnx -o fast.onnx --shape 1,80,200 --sample speech.npz",
        "wavefold optimize model.onnx -o fast.onnx --leave-alone '/dec/conv_post*'",
        "wavefold optimize model.pt2 -o fast.pte",
        "wavefold optimize stateful.onnx -o fast.onnx --repack-state --rank-on adb",
    )
    add_options(parser)
    parser.add_argument(
        "--repack-state",
        action="store_true",
        help="let a stateful model's state take any layout, in few tensors",
    )
    parser.set_defaults(run=run)


def add_options(parser: argparse.ArgumentParser) -> None:
    """Those that `run_with` reads."""
    parser.add_argument("model", metavar="MODEL", help="an .onnx or .pt2 file")
    parser.add_argument(
        "-o",
        "--output",
        required=True,
        metavar="OUT",
        help="the file to write; for a .pt2, a .pt2 or .pte",
    )
    shared.add_soc(parser)
    shared.add_effort(parser)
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
        "--save-original", metavar="FILE", help="write the model as cut and pinned, to compare with"
    )
    shared.add_leave_alone(parser)
    shared.add_no_emulator(parser)
    parser.add_argument(
        "--rank-on",
        type=str.lower,
        choices=("npu", "adb", "aihub"),
        help="let a device time the best few plans and pick; aihub uploads them to Qualcomm",
    )
    parser.add_argument("--device", metavar="NAME", help="a phone's serial, or AI Hub's device")
    parser.add_argument(
        "--keep-candidates", metavar="DIR", help="write the best few plans, to time on a device"
    )
    shared.add_sample(parser)
    shared.add_json(parser)
    parser.add_argument(
        "--html", metavar="FILE", help="write a page that compares before and after"
    )
    parser.add_argument("-v", "--verbose", action="store_true", help="also print each plan")


def run(arguments: argparse.Namespace) -> int:
    from wavefold.commands.optimize import optimize

    return run_with(optimize, arguments, repack_state=arguments.repack_state)


def run_with(command: Callable[..., Summary], arguments: argparse.Namespace, **own: object) -> int:
    with show_progress() as progress:
        summary = command(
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
            leave_alone=arguments.leave_alone,
            emulator=not arguments.no_emulator,
            save_original=arguments.save_original,
            rank_on=arguments.rank_on,
            device=arguments.device,
            **own,
            **shared.shape_and_cut(arguments),
        )
    print(summary.in_full() if arguments.verbose else summary)
    print(f"Wrote {printable(arguments.output)}")
    return 0
