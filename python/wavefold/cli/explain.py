"""`wavefold explain`."""

import argparse

from wavefold.cli import arguments as shared
from wavefold.cli.progress import show_progress
from wavefold.options import ExplainOptions
from wavefold.support.text import printable


def add_parser(subparsers: shared.Subparsers) -> None:
    shared.add_command(
        subparsers,
        "explain",
        ExplainOptions,
        run,
        "show why a model is slow, or why two forms of it differ",
        "wavefold explain model.onnx --html report.html",
        "wavefold explain model.onnx fast.onnx",
        "wavefold explain model.onnx --profile profile.csv",
    )


def run(arguments: argparse.Namespace) -> int:
    from wavefold.commands.explain import explain

    with show_progress() as progress:
        explanation = explain(**shared.keywords(ExplainOptions, arguments), progress=progress)
    print(explanation)
    for path in filter(None, (arguments.html, arguments.json)):
        print(f"Wrote {printable(path)}")
    return 0
