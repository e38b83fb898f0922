"""Lists the flags, keywords and JSON fields. Run it on a release to add its file to this folder."""

import dataclasses
import inspect
import json
import operator
import typing

import wavefold
from wavefold import cli

FUNCTIONS = "explain optimize package stream verify torch.explain torch.optimize torch.stream"
RESULTS = "Explanation PackageSummary Summary Verification"


def _keywords(function):
    parameters = inspect.signature(function).parameters.values()
    return {p.name: "required" if p.default is p.empty else repr(p.default) for p in parameters}


def _fields(kind, prefix=""):
    """The path of each field in the JSON, such as `regions.layers`."""
    if not dataclasses.is_dataclass(kind):
        return [path for inner in typing.get_args(kind) for path in _fields(inner, prefix)]
    hints = typing.get_type_hints(kind)
    paths = {prefix + field.name: hints[field.name] for field in dataclasses.fields(kind)}
    return [each for path, inner in paths.items() for each in (path, *_fields(inner, f"{path}."))]


def _flags(parser):
    return {
        flag: [repr(action.default), action.required, sorted(action.choices or ())]
        for action in parser._actions
        for flag in action.option_strings or [action.dest]
    }


def surface():
    (commands,) = cli._parser()._subparsers._group_actions
    return {
        "keywords": {n: _keywords(operator.attrgetter(n)(wavefold)) for n in FUNCTIONS.split()},
        "fields": {name: _fields(getattr(wavefold, name)) for name in RESULTS.split()},
        "flags": {name: _flags(parser) for name, parser in commands.choices.items()},
    }


if __name__ == "__main__":
    sections = (
        f'"{title}": {{\n'
        + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        + "\n}"
        for title, entries in surface().items()
    )
    print("{" + ",\n".join(sections) + "}")
