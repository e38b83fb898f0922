"""`wavefold env`."""

import argparse
import shlex

from wavefold.cli.arguments import Subparsers, add_command
from wavefold.options.fields import Options


def add_parser(subparsers: Subparsers) -> None:
    about = "print the exports that an ExecuTorch script needs to compile for Qualcomm"
    example = 'eval "$(wavefold env)" && python export.py'
    add_command(subparsers, "env", Options, run, about, example)


def run(_: argparse.Namespace) -> int:
    from wavefold.formats.torch.executorch import sdk

    for name, value in sdk.exports().items():
        print(f"export {name}={shlex.quote(value)}")
    return 0
