"""`wavefold package`."""

import argparse

from wavefold.cli import arguments as shared
from wavefold.cli.progress import stoppable_search
from wavefold.options import PackageOptions
from wavefold.support.text import printable


def add_parser(subparsers: shared.Subparsers) -> None:
    shared.add_command(
        subparsers,
        "package",
        PackageOptions,
        run,
        "split a published model between the NPU and the CPU, to run at any length",
        "wavefold package voice.onnx -o voice --soc SM8650 --sample hello.npz",
        "wavefold package voice.onnx -o voice --soc SM8550,SM8650 --slim --sample hello.npz",
        "wavefold package encoder.onnx -o encoder --max-length audio=160000 --sample speech.wav",
        "wavefold package voice.onnx -o voice --soc QCS6490 --quantize w8a16 --sample *.npz",
    )


def run(arguments: argparse.Namespace) -> int:
    from wavefold.commands.package import package

    with stoppable_search() as controls:
        summary = package(**shared.keywords(PackageOptions, arguments), **controls)
    print(summary)
    if not summary.is_slim:
        output = "out.wav" if summary.makes_sound else "out.npz"
        print(f"Next: `wavefold run DIR --sample FILE.npz -o {output}`.")
    print(f"Wrote {printable(arguments.folder)}")
    return 0
