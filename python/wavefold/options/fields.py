"""The annotations on the options' fields, and the keywords and checks that are made from them."""

import inspect
import os
import textwrap
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import MISSING, Field, dataclass, fields
from functools import wraps
from typing import Any, Literal, ParamSpec, TypeVar, get_args, get_origin

from wavefold.support.errors import InputError
from wavefold.support.text import listed, suggestion

_Keywords = ParamSpec("_Keywords")
_Given = TypeVar("_Given")
_Result = TypeVar("_Result")


@dataclass(frozen=True)
class About:
    """An option's help and flags. The field gives its type, default and (by Literal) choices."""

    help: str
    metavar: str | None = None
    flags: str | None = None  # by default the field's name; empty for a keyword with no flag
    in_python: str = ""  # the keyword's help, where the flag's does not fit it
    is_onnx_only: bool = False


@dataclass(frozen=True)
class Option:
    field: Field[Any]
    about: About
    type: Any

    @property
    def name(self) -> str:
        return self.field.name

    @property
    def is_required(self) -> bool:
        return self.field.default is MISSING

    @property
    def flags(self) -> list[str]:
        """The option's command-line flags. A switch that is on by default gets `--no-NAME`."""
        if self.about.flags is not None:
            return self.about.flags.split()
        return [f"--{'no-' * (self.field.default is True)}{self.name.replace('_', '-')}"]

    @property
    def types(self) -> tuple[Any, ...]:
        """The members of a union, or the one type."""
        return self.type, *get_args(self.type)

    @property
    def choices(self) -> tuple[str, ...]:
        return next((get_args(each) for each in self.types if get_origin(each) is Literal), ())

    @property
    def is_list(self) -> bool:
        return get_origin(self.type) is Sequence

    @property
    def is_one_or_a_list(self) -> bool:
        return any(get_origin(each) is Sequence for each in get_args(self.type))


def options_of(kind: Any) -> Iterator[Option]:
    """A dataclass's fields, with the positional ones first."""
    for field in sorted(fields(kind), key=lambda field: field.kw_only is True):
        hint, about = get_args(field.type)
        yield Option(field, about, hint)


def one_of(what: str, typed: str, choices: Sequence[str]) -> str:
    if typed.lower() not in choices:
        near = suggestion(typed, choices)
        raise InputError(f"unknown {what} '{typed}'; {near}choose from {listed(choices)}")
    return typed.lower()


@dataclass(frozen=True)
class Options:
    """Checks each choice, and reads a lone name or sample as a list of one."""

    def __post_init__(self) -> None:
        for option in options_of(self):
            value = getattr(self, option.name)
            if option.choices and value is not None:
                value = one_of(f"`{option.name}`", value, option.choices)
            elif option.is_list and isinstance(value, str | os.PathLike | Mapping):
                value = [value]
            object.__setattr__(self, option.name, value)


def _described(option: Option) -> str:
    text = option.about.in_python or option.about.help
    choices = f" One of {listed(option.choices)}." if option.choices else ""
    return textwrap.fill(
        f"{option.name}: {text[0].upper()}{text[1:]}.{choices}",
        width=92,
        initial_indent=" " * 4,
        subsequent_indent=" " * 8,
    )


def takes(
    kind: Callable[_Keywords, _Given],
) -> Callable[[Callable[[_Given], _Result]], Callable[_Keywords, _Result]]:
    """Make a function that takes one `kind` dataclass take that class's arguments instead.

    Callers, mypy and `help()` all see the new signature.
    """

    def decorate(function: Callable[[_Given], _Result]) -> Callable[_Keywords, _Result]:
        @wraps(function)
        def public(*args: _Keywords.args, **keywords: _Keywords.kwargs) -> _Result:
            return function(kind(*args, **keywords))

        # The types would bury the names and the defaults, and the help says what each takes.
        bare = [p.replace(annotation=p.empty) for p in inspect.signature(kind).parameters.values()]
        vars(public)["__signature__"] = inspect.signature(function).replace(parameters=bare)
        arguments = "\n".join(map(_described, options_of(kind)))
        public.__doc__ = f"{inspect.getdoc(function)}\n\nArgs:\n{arguments}"
        return public

    return decorate
