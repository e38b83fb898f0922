"""`wavefold optimize`."""

import argparse

from wavefold.cli import arguments as shared
from wavefold.cli.progress import stoppable_search
from wavefold.options import OptimizeOptions
from wavefold.report import Summary
from wavefold.report.summary_text import describe
from wavefold.support.text import printable


def add_parser(subparsers: shared.Subparsers) -> None:
    parser = shared.add_command(
        subparsers,
        "optimize",
        OptimizeOptions,
        run,
        "rewrite a model into an exact and faster one",
        "wavefold optimize model.onnx -o fast.onnx --soc SM8650",
        "wavefold optimize model.onnx -o fast.onnx --shape 1,80,200 --sample speech.npz",
        "wavefold optimize model.onnx -o fast.onnx --leave-alone '/dec/conv_post*'",
        "wavefold optimize model.onnx -o small.onnx --quantize w8a16 --sample a.npz b.npz c.npz",
        "wavefold optimize model.pt2 -o fast.pte",
        "wavefold optimize stateful.onnx -o fast.onnx --repack-state --rank-on adb",
    )
    add_verbose(parser)


def add_verbose(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("-v", "--verbose", action="store_true", help="also print each plan")


def print_summary(summary: Summary, arguments: argparse.Namespace) -> None:
    print(describe(summary, verbose=arguments.verbose, in_shell=True))
    print(f"Wrote {printable(arguments.output)}")


def run(arguments: argparse.Namespace) -> int:
    from wavefold.commands.optimize import optimize

    with stoppable_search() as controls:
        summary = optimize(**shared.keywords(OptimizeOptions, arguments), **controls)
    print_summary(summary, arguments)
    return 0
