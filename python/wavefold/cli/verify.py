"""`wavefold verify`."""

import argparse
from dataclasses import asdict
from pathlib import Path

from wavefold.cli import arguments as shared
from wavefold.options import Reporting, VerifyOptions
from wavefold.support.text import to_json, wrapped

_EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}


def add_parser(subparsers: shared.Subparsers) -> None:
    parser = shared.add_command(
        subparsers,
        "verify",
        VerifyOptions,
        run,
        "check that two models compute the same thing",
        "wavefold verify model.onnx fast.onnx",
        "wavefold verify model.onnx fast.onnx --on emulator --soc SM8550 --sample speech.npz",
        "wavefold verify voice.onnx voice --sample hello.npz",
        "wavefold verify quantized.onnx fast.onnx --reference float.onnx",
    )
    shared.add_options(parser, Reporting)


def run(arguments: argparse.Namespace) -> int:
    from wavefold.commands.verify import verify
    from wavefold.support.files import require_writable, write_text

    models = [arguments.original, arguments.result, arguments.reference]
    packaged = Path(arguments.result).glob("*")
    require_writable([arguments.json], [*models, arguments.sample, *packaged])
    verification = verify(**shared.keywords(VerifyOptions, arguments))
    print(wrapped(verification.lines()))
    if arguments.json:
        write_text(arguments.json, to_json(asdict(verification)))
    return _EXIT_CODES[verification.verdict]
