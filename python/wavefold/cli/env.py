"""`wavefold env`."""

import argparse
import shlex

from wavefold.cli.arguments import Subparsers
from wavefold.torch import sdk


def add_parser(subparsers: Subparsers) -> None:
    about = "print the exports that an ExecuTorch script needs to compile for Qualcomm"
    usage = 'Run eval "$(wavefold env)" before you start Python.'
    subparsers.add_parser("env", help=about, description=about, epilog=usage).set_defaults(run=run)


def run(_: argparse.Namespace) -> int:
    for name, value in sdk.exports().items():
        print(f"export {name}={shlex.quote(value)}")
    return 0
