"""A message advises only the options of the command that prints it."""

import ast
import re
from pathlib import Path

import pytest

import wavefold
from wavefold.cli import _parser

COMMANDS = _parser()._subparsers._group_actions[0].choices
OPTIONS = {option for parser in COMMANDS.values() for option in parser._option_string_actions}

# Texts that a command refers to but never prints, with the option that each names.
NEVER_PRINTED = {
    # It passes no shapes and allows open lengths, and it prints no summary of a single part.
    "package": {
        "--shape": "_parse_shape _pin _set_shape _with_names _require_complete_cut "
        "require_fixed_inputs _short_windows",
        "--channels-last": "Gate",
        "--keep-candidates": "_estimates",
        "--verbose": "_first_few",
    },
    # One text is for `optimize --html`, and `explain` catches the other.
    "explain": {"--effort": "explain_subjects", "--sample": "OnnxAnyLength"},
}
# Every command that opens an ONNX file refers to its class, of which one method is for --rest.
# Every command also refers to the table of parsers, but calls only those of its own options.
NEVER_PRINTED_BY_ANY = {"--rest": "upstream_of", "--max-length": "_parse_max_length"}


def scopes():
    """For each module, what each name stands for: its definition, or the module that it is from."""
    root = Path(wavefold.__file__).parent
    for path in root.rglob("*.py"):
        tree = ast.parse(path.read_text(encoding="utf-8"))
        imports = (node for node in ast.walk(tree) if isinstance(node, ast.ImportFrom))
        scope = {a.asname or a.name: (n.module, a.name) for n in imports for a in n.names}
        for node in tree.body:
            if isinstance(node, ast.FunctionDef | ast.ClassDef):
                scope[node.name] = node
            elif isinstance(node, ast.Assign | ast.AnnAssign):
                scope[ast.unparse(getattr(node, "target", None) or node.targets[0])] = node
        module = ".".join(path.relative_to(root.parent).with_suffix("").parts)
        yield module.removesuffix(".__init__"), scope


SCOPES = dict(scopes())


def references(module, definition):
    for node in ast.walk(definition):
        if isinstance(node, ast.Name):
            yield module, node.id
        elif isinstance(node, ast.Attribute) and isinstance(node.value, ast.Name):
            origin = SCOPES[module].get(node.value.id)
            if isinstance(origin, tuple):
                yield ".".join(origin), node.attr


def options_in(definition):
    """Leaves out docstrings, and a command in backticks, which names its own options."""
    docstrings = [node.value for node in ast.walk(definition) if isinstance(node, ast.Expr)]
    for node in ast.walk(definition):
        if isinstance(node, ast.Constant) and " " in str(node.value) and node not in docstrings:
            yield from OPTIONS & set(re.findall(r"--[\w-]+", re.sub("`.*?`", "", str(node.value))))


def advice_of(command):
    """Each option in the text of anything that the command's `run` refers to, however deep."""
    places, seen = [(f"wavefold.cli.{command}", "run")], set()
    for module, name in places:
        meaning = SCOPES.get(module, {}).get(name)
        if (module, name) in seen:
            continue
        seen.add((module, name))
        if isinstance(meaning, tuple):
            places.append(meaning)
        elif meaning:
            places += references(module, meaning)
            yield from ((name, option) for option in options_in(meaning))


@pytest.mark.parametrize("command", sorted(COMMANDS.keys() - {"demo", "env"}))
def test_no_text_that_a_command_can_reach_names_an_option_that_it_lacks(command):
    advice = set(advice_of(command))
    assert advice
    excused = NEVER_PRINTED_BY_ANY | NEVER_PRINTED.get(command, {})
    assert not [
        (name, option)
        for name, option in sorted(advice)
        if option not in COMMANDS[command]._option_string_actions
        and name not in excused.get(option, "").split()
    ]


@pytest.mark.parametrize(
    ("words", "remedy"),
    [
        ("optimize m.onnx -o out.onnx", "a shorter --shape"),
        ("package m.onnx -o out --sample s.npz", "a shorter --sample"),
        ("package m.onnx -o out", "free some"),
        ("run voice --sample s.npz -o out.wav", "a shorter --sample"),
    ],
)
def test_out_of_memory_advises_what_the_command_has(cli, monkeypatch, words, remedy):
    def exhausted(_):
        raise MemoryError

    monkeypatch.setattr(f"wavefold.cli.{words.split()[0]}.run", exhausted)
    assert remedy in cli(*words.split()).err
