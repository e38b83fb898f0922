"""Options that several commands share, read as people type them."""

import argparse
import re
from contextlib import suppress
from typing import Any, NoReturn, TypeAlias, get_args

from wavefold.options import DEFAULT_SOC, Effort
from wavefold.support.errors import InputError
from wavefold.support.text import suggestion

Subparsers: TypeAlias = "argparse._SubParsersAction[Any]"


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, with a suggestion for a near miss."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        parsed, unknown = super().parse_known_args(args, namespace)
        if unknown:
            near = suggestion(unknown[0].partition("=")[0], self._option_string_actions)
            raise InputError(f"unknown argument '{unknown[0]}'; {near}see `{self.prog} --help`")
        return parsed, unknown

    def _check_value(self, action: argparse.Action, value: Any) -> None:
        if action.choices is not None and value not in action.choices:
            what = action.option_strings[0] if action.option_strings else "command"
            near = suggestion(str(value), action.choices)
            choices = ", ".join(action.choices)
            raise InputError(f"unknown {what} '{value}'; {near}choose from {choices}")

    def error(self, message: str) -> NoReturn:
        raise InputError(f"{message}; see `{self.prog} --help`")


def add_soc(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--soc",
        default=DEFAULT_SOC,
        help=f"the chip, such as SM8550 or 'Snapdragon 8 Gen 3' (default: {DEFAULT_SOC})",
    )


def add_effort(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--effort",
        type=str.lower,
        choices=get_args(Effort),
        default="normal",
        help="how long Qualcomm's compiler may search; fast skips the emulator (default: normal)",
    )


def add_no_emulator(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--no-emulator", action="store_true", help="check on the CPU only, which is quicker"
    )


def add_sample(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--sample", metavar="FILE.npz", help="real inputs, by name, in place of seeded noise"
    )


def add_json(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--json", metavar="FILE", help="also write the report as JSON")


def add_leave_alone(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--leave-alone",
        nargs="+",
        action="extend",
        default=[],
        metavar="PATTERN",
        help="keep the layers with these names as they are; * stands for any text",
    )


def add_command(
    subparsers: Subparsers, name: str, about: str, *examples: str
) -> argparse.ArgumentParser:
    """Add a command whose help ends with `examples`."""
    parser: argparse.ArgumentParser = subparsers.add_parser(
        name,
        help=about,
        description=about,
        epilog="\n  ".join(["examples:", *examples]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    return parser


def add_shape_and_cut(parser: argparse.ArgumentParser) -> None:
    """Add --shape, --value, --inputs and --outputs, which `shape_and_cut` reads."""
    parser.add_argument(
        "--shape",
        action="append",
        default=[],
        metavar="NAME=1,192,64",
        help="fix an input's shape; repeat it for each, or leave NAME= out if there is one",
    )
    add_value_and_cut(parser, "cut the model so that it {}s at these tensors")


def add_value_and_cut(parser: argparse.ArgumentParser, about_cut: str) -> None:
    parser.add_argument(
        "--value",
        action="append",
        default=[],
        metavar="NAME=16000",
        help="turn an input into a constant, and keep only the branch of an If that it picks",
    )
    for flag, where in (("--inputs", "start"), ("--outputs", "end")):
        parser.add_argument(
            flag,
            nargs="+",
            action="extend",
            default=[],
            metavar="TENSOR",
            help=about_cut.format(where),
        )


def _parse_shape(text: str) -> tuple[str, list[int]]:
    """The name is empty if it was left out."""
    name, _, sizes = text.rpartition("=" if "=" in text else ":")  # a name may hold either
    words = re.split(r"\s*[,xX\N{MULTIPLICATION SIGN}]\s*|\s+", sizes.strip(" []()").rstrip(","))
    if not all(word.isdecimal() and len(word) < 19 for word in words):
        raise InputError(f"cannot read --shape '{text}'; write it as NAME=1,192,64")
    return name, [int(word) for word in words]


def _parse_value(text: str) -> tuple[str, list[float]]:
    name, _, numbers = text.rpartition("=")
    words = numbers.lower().replace("true", "1").replace("false", "0").strip(" []()").split(",")
    with suppress(ValueError):
        if name:
            return name, [float(word) for word in words]
    raise InputError(f"cannot read --value '{text}'; write it as NAME=16000, or NAME=1,2,3")


def shape_and_cut(arguments: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments `shapes`, `values`, `inputs` and `outputs`."""
    return {"shapes": dict(map(_parse_shape, arguments.shape)), **value_and_cut(arguments)}


def value_and_cut(arguments: argparse.Namespace) -> dict[str, Any]:
    return {
        "values": dict(map(_parse_value, arguments.value)),
        "inputs": arguments.inputs,
        "outputs": arguments.outputs,
    }
