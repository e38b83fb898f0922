"""`wavefold verify`."""

import argparse
from dataclasses import asdict

from wavefold.cli import arguments as shared
from wavefold.support.text import to_json, wrapped

_EXIT_CODES = {"passed": 0, "failed": 1, "inconclusive": 3}


def add_parser(subparsers: shared.Subparsers) -> None:
    about = "check that two models compute the same thing"
    parser = shared.add_command(
        subparsers,
        "verify",
        about,
        "wavefold verify model.onnx fast.onnx",
        "wavefold verify model.onnx fast.onnx --on emulator --soc SM8550 --sample speech.npz",
        "wavefold verify quantized.onnx fast.onnx --reference float.onnx",
    )
    parser.add_argument("original", metavar="ORIGINAL")
    parser.add_argument("result", metavar="RESULT")
    parser.add_argument(
        "--on",
        type=str.lower,
        choices=("cpu", "emulator"),
        default="cpu",
        help="emulator also compares their SNR on the emulated chip (default: cpu)",
    )
    parser.add_argument(
        "--reference",
        metavar="FLOAT",
        help="the float model that ORIGINAL was quantized from: adds each model's SNR against it",
    )
    shared.add_soc(parser)
    shared.add_shape_and_cut(parser)
    shared.add_sample(parser)
    shared.add_json(parser)
    parser.set_defaults(run=run)


def run(arguments: argparse.Namespace) -> int:
    from wavefold.commands.verify import verify
    from wavefold.support.files import require_writable, write_text

    models = [arguments.original, arguments.result, arguments.reference]
    require_writable([arguments.json], [*models, arguments.sample])
    verification = verify(
        arguments.original,
        arguments.result,
        on=arguments.on,
        soc=arguments.soc,
        sample=arguments.sample,
        reference=arguments.reference,
        **shared.shape_and_cut(arguments),
    )
    print(wrapped(verification.lines()))
    if arguments.json:
        write_text(arguments.json, to_json(asdict(verification)))
    return _EXIT_CODES[verification.verdict]
