"""Makes a command's flags from the fields of its options, and parses their values."""

import argparse
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import Any, NoReturn, TypeAlias

from wavefold.options.fields import Option, Options, options_of
from wavefold.support.errors import InputError
from wavefold.support.text import suggestion

Subparsers: TypeAlias = "argparse._SubParsersAction[Any]"

_SAMPLES = (".npz", ".npy", ".wav")


class Parser(argparse.ArgumentParser):
    """Reports a mistake in one line, with a suggestion for a near miss."""

    def __init__(self, **options: Any) -> None:
        super().__init__(allow_abbrev=False, **options)

    def _with_flag_for_each_sample(self, words: Sequence[str]) -> Iterator[str]:
        """Repeat the flag in `--sample A.npz B.npz`, but not in `--sample A.npz MODEL`."""
        is_repeated = isinstance(
            self._option_string_actions.get("--sample"), argparse._AppendAction
        )
        follows_sample = False
        for before, word in pairwise(["", *words]):
            is_further = is_repeated and follows_sample and word.lower().endswith(_SAMPLES)
            is_further = is_further and not word.startswith("-")
            yield from ["--sample", word] if is_further else [word]
            follows_sample = is_further or before == "--sample" or word.startswith("--sample=")

    def parse_known_args(self, args: Any = None, namespace: Any = None) -> Any:
        args = args and list(self._with_flag_for_each_sample(args))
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


def _parse_shape(text: str) -> tuple[str, list[int]]:
    """The name is empty if it was left out."""
    name, _, sizes = text.rpartition("=" if "=" in text else ":")  # a name may contain "=" or ":"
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


def _parse_max_length(text: str) -> tuple[str, int]:
    """The name is empty if it was left out."""
    name, _, count = text.rpartition("=")
    if not re.fullmatch(r"\d{1,18}|\d{1,3}([,_]\d{3}){1,5}", count.strip()):
        raise InputError(
            f"cannot read --max-length '{text}'; give a count of samples or tokens, as NAME=160000"
        )
    return name.strip(), int(count.replace(",", ""))


# The options whose value is a mapping, each with the parser of one entry.
_ENTRIES: dict[str, Callable[[str], tuple[str, Any]]] = {
    "shapes": _parse_shape,
    "values": _parse_value,
    "max_length": _parse_max_length,
}


def _add_option(parser: argparse.ArgumentParser, option: Option) -> None:
    default = None if option.is_required else option.field.default
    how: dict[str, Any] = {"help": option.about.help, "metavar": option.about.metavar}
    if option.about.flags is None and not option.field.kw_only:
        count = "+" if option.is_list else None if option.is_required else "?"
        parser.add_argument(option.name, nargs=count, **how)
        return
    if option.type is bool:
        how = {"help": option.about.help, "action": "store_true"}
    elif option.name in _ENTRIES:
        how |= {"action": "append", "default": []}
    elif option.is_list:
        how |= {"action": "extend", "nargs": "+", "default": []}
    elif option.is_one_or_a_list:
        how["action"] = "append"
    else:
        text = str.lower if option.choices else str
        how["type"] = next((number for number in (int, float) if number in option.types), text)
        how["help"] += "" if default is None else " (default: %(default)s)"
        how |= {"choices": option.choices or None, "default": default}
    parser.add_argument(*option.flags, dest=option.name, required=option.is_required, **how)


def add_options(parser: argparse.ArgumentParser, kind: type[Options]) -> None:
    for option in options_of(kind):
        if option.flags:
            _add_option(parser, option)


def keywords(kind: type[Options], arguments: argparse.Namespace) -> dict[str, Any]:
    """Convert the parsed command line to keyword arguments for `kind`."""

    def value_of(option: Option) -> Any:
        typed = getattr(arguments, option.name)
        if option.name in _ENTRIES:
            return dict(map(_ENTRIES[option.name], typed))
        return not typed if option.field.default is True else typed

    return {option.name: value_of(option) for option in options_of(kind) if option.flags}


def add_command(
    subparsers: Subparsers,
    name: str,
    kind: type[Options],
    run: Callable[[argparse.Namespace], int],
    about: str,
    *examples: str,
) -> argparse.ArgumentParser:
    """Add a command with the flags of `kind`, whose help ends with `examples`."""
    parser: argparse.ArgumentParser = subparsers.add_parser(
        name,
        help=about,
        description=about,
        epilog="\n  ".join(["examples:", *examples]),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    add_options(parser, kind)
    parser.set_defaults(run=run)
    return parser
