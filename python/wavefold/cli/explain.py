"""`wavefold explain`."""

import argparse

from wavefold.cli import arguments as shared
from wavefold.cli.progress import show_progress
from wavefold.records.explanation import DEFAULT_TIME_LIMIT
from wavefold.support.text import printable


def add_parser(subparsers: shared.Subparsers) -> None:
    about = "show why a model is slow, or why two forms of it differ"
    parser = shared.add_command(
        subparsers,
        "explain",
        about,
        "wavefold explain model.onnx --html report.html",
        "wavefold explain model.onnx fast.onnx",
        "wavefold explain model.onnx --profile profile.csv",
    )
    parser.add_argument("model", metavar="MODEL", help="an .onnx or .pt2 file")
    parser.add_argument("other", metavar="OTHER", nargs="?", help="a model to compare it with")
    shared.add_soc(parser)
    shared.add_shape_and_cut(parser)
    parser.add_argument("--html", metavar="FILE", help="also write the report as one web page")
    parser.add_argument(
        "--profile",
        metavar="FILE",
        help="also show each layer's measured time, from ONNX Runtime's QNN CSV or an ETDump",
    )
    shared.add_leave_alone(parser)
    shared.add_json(parser)
    parser.add_argument(
        "--time-limit",
        type=float,
        default=DEFAULT_TIME_LIMIT,
        metavar="SECONDS",
        help="for each compile; after it, the cost model explains (default: %(default).0f)",
    )
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from wavefold.commands.explain import explain

    with show_progress() as progress:
        explanation = explain(
            arguments.model,
            arguments.other,
            soc=arguments.soc,
            html=arguments.html,
            json=arguments.json,
            time_limit=arguments.time_limit,
            progress=progress,
            leave_alone=arguments.leave_alone,
            profile=arguments.profile,
            **shared.shape_and_cut(arguments),
        )
    print(explanation)
    for path in filter(None, (arguments.html, arguments.json)):
        print(f"Wrote {printable(path)}")
    return 0
