"""Imports point one way, late ones too."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import wavefold

ROOT = Path(wavefold.__file__).parent
# From the top down. A folder imports from later ones only.
FLOORS = [
    *("cli", "torch", "commands", "writing", "planning", "check", "running", "networks", "formats"),
    *("report", "devices", "qnn", "options", "records", "support", "_runtime", "_core"),
]


def name_of(path):
    parts = path.relative_to(ROOT.parent).with_suffix("").parts
    return ".".join(parts).removesuffix(".__init__")


TREES = {name_of(path): ast.parse(path.read_text(encoding="utf-8")) for path in ROOT.rglob("*.py")}


def only_re_exports(name):
    """The public import paths, which stand above every floor."""
    kinds = {type(statement) for statement in TREES[name].body}
    is_top = name in ("wavefold", "wavefold.__main__")
    return is_top or (ast.ImportFrom in kinds and kinds <= {ast.Expr, ast.ImportFrom, ast.Assign})


def imports_of(name):
    found = set()
    for node in ast.walk(TREES[name]):
        if isinstance(node, ast.Import):
            found |= {alias.name for alias in node.names}
        elif isinstance(node, ast.ImportFrom):
            assert node.level == 0, name
            for alias in node.names:
                inner = f"{node.module}.{alias.name}"
                found.add(inner if inner in TREES or alias.name in FLOORS[-2:] else node.module)
    return {each for each in found if each.startswith("wavefold.")}


MODULES = {name: imports_of(name) for name in TREES if not only_re_exports(name)}


def floor_of(name):
    return FLOORS.index(name.split(".")[1])


def test_no_folder_imports_from_one_above_it():
    assert len(MODULES) > 60
    upwards = [(a, b) for a, used in MODULES.items() for b in used if floor_of(b) < floor_of(a)]
    assert upwards == []


def test_no_module_imports_through_a_public_path():
    facades = set(TREES) - {"wavefold.formats.onnx", "wavefold.formats.torch.aten"}
    assert [
        b for used in MODULES.values() for b in used if b in facades and only_re_exports(b)
    ] == []


def test_there_is_no_circle():
    assert len(list(TopologicalSorter(MODULES).static_order())) >= len(MODULES)


def test_the_lower_floors_know_no_framework():
    for name in (name for name in MODULES if floor_of(name) >= FLOORS.index("report")):
        nodes = list(ast.walk(TREES[name]))
        used = {alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names}
        used |= {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
        assert not {each.split(".")[0] for each in used} & {"onnx", "torch"}, name
