"""Lists what programs can rely on. Run it on a release to add its file to this folder."""

import dataclasses
import importlib
import inspect
import json

from wavefold import cli

NAMES = {
    "wavefold": (
        "Explanation InputError MismatchError Summary Verification WindowedModel explain optimize "
        "verify"
    ),
    "wavefold.check.verdicts": "OutputCheck Verification",
    "wavefold.cli": "main",
    "wavefold.errors": "InputError MismatchError",
    "wavefold.optimizer": "optimize",
    "wavefold.report": (
        "CpuOp Cut Difference Explanation Finding Layer ModelReport Pieces Stage Timing"
    ),
    "wavefold.report.from_onnx": "explain",
    "wavefold.report.records": "Explanation Layer ModelReport",
    "wavefold.summary": "Candidate Comparison Estimate MovedAxes Refusal Region Summary Window",
    "wavefold.torch": "explain optimize",
    "wavefold.verifier": "verify",
    "wavefold.windowed": "WindowedModel",
}


def _parameters(function):
    return [
        [p.name, p.kind.name, "required" if p.default is p.empty else repr(p.default)]
        for p in inspect.signature(function).parameters.values()
    ]


def _describe(thing):
    if not inspect.isclass(thing):
        return {"parameters": _parameters(thing), "members": []}
    if issubclass(thing, Exception):
        return {"parameters": [], "members": [base.__name__ for base in thing.__mro__]}
    fields = dataclasses.fields(thing) if dataclasses.is_dataclass(thing) else ()
    members = {*(f.name for f in fields), *(n for n in dir(thing) if not n.startswith("_"))}
    return {"parameters": _parameters(thing), "members": sorted(members)}


def _commands():
    (commands,) = cli._parser()._subparsers._group_actions
    return {
        name: {
            flag: [repr(action.default), action.required, sorted(action.choices or ())]
            for action in parser._actions
            for flag in action.option_strings or [action.dest]
        }
        for name, parser in commands.choices.items()
    }


def surface():
    python = {
        f"{module}:{name}": _describe(getattr(importlib.import_module(module), name))
        for module, names in NAMES.items()
        for name in names.split()
    }
    return {"python": python, "commands": _commands()}


if __name__ == "__main__":
    sections = (
        f'"{title}": {{\n'
        + ",\n".join(f"{json.dumps(key)}: {json.dumps(value)}" for key, value in entries.items())
        + "\n}"
        for title, entries in surface().items()
    )
    print("{" + ",\n".join(sections) + "}")
