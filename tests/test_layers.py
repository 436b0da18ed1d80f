"""Imports point down the layers, form no circle and stand at the top of their files."""

import ast
import subprocess
import sys
from functools import cache
from pathlib import Path
from typing import NamedTuple

import networkx as nx

import polyc

ROOT = Path(polyc.__file__).parent
LAYERS = [
    {"errors", "source", "hardware", "limits", "version", "deferred", "extras", "toolchain"},
    {"ir"},
    {"poly", "vector", "backend", "graph"},
    {"frontend", "viz"},
    {"driver"},
    {"call"},
    {"export"},
    {"api"},
    {"__init__", "__main__", "ops", "onnx_backend", "torch_backend", "cli", "fuzz"},
]
LEVEL = {part: level for level, parts in enumerate(LAYERS) for part in parts}
OWNERS = {"islpy": "poly", "llvmlite": "backend"}
#: The packages that a user may lack, and so the only ones that a function may import.
OPTIONAL = {"matplotlib", "ml_dtypes", "onnx", "onnxruntime", "pygraphviz", "torch"}
#: The files that import by a name that is known only at run time: a deferred module, an extra, or the user's own.
IMPORTERS = {"polyc.deferred", "polyc.extras", "polyc.frontend.python.interpreter"}
MODULES = {
    ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__"): path
    for path in sorted(ROOT.rglob("*.py"))
}


class Import(NamedTuple):
    """`target` is None if it is computed."""

    module: str
    line: int
    target: str | None
    is_in_function: bool


def targets(node):
    match node:
        case ast.Import():
            return [alias.name for alias in node.names]
        case ast.ImportFrom():
            assert not node.level, f"a relative import of {node.module}"
            names = [f"{node.module}.{alias.name}" for alias in node.names]
            return [name if name in MODULES else node.module for name in names]
        case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), args=[first, *_]):
            if name in ("deferred", "import_module", "__import__"):
                return [first.value if isinstance(first, ast.Constant) else None]
    return []


def imports_in(module, text):
    """Deferred imports and those under TYPE_CHECKING count like any other."""
    pending = [(ast.parse(text), False)]
    while pending:
        node, is_in_function = pending.pop()
        yield from (Import(module, node.lineno, target, is_in_function) for target in targets(node))
        is_in_function |= isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda)
        pending += [(child, is_in_function) for child in ast.iter_child_nodes(node)]


@cache
def imports():
    return [found for module, path in MODULES.items() for found in imports_in(module, path.read_text())]


def own_imports():
    return [found for found in imports() if package_of(found) == "polyc"]


def package_of(found):
    return (found.target or "").partition(".")[0]


def part_of(module):
    return [*module.split("."), "__init__"][1]


def circles(edges):
    return [sorted(group) for group in nx.strongly_connected_components(nx.DiGraph(edges)) if len(group) > 1]


def test_every_way_to_import_is_seen():
    text = """
if TYPE_CHECKING:
    from polyc.ir import types
late = deferred("polyc.ops")
def f(name):
    import json
    importlib.import_module(name)
"""
    found = {(each.target, each.is_in_function) for each in imports_in("m", text)}
    assert found == {("polyc.ir.types", False), ("polyc.ops", False), ("json", True), (None, True)}


def test_every_imported_module_exists():
    assert not [found for found in own_imports() if found.target not in MODULES]


def test_imports_point_down_the_layers():
    assert not {part_of(module) for module in MODULES} - LEVEL.keys(), "give it a layer"
    wrong = []
    for found in own_imports():
        part, target = part_of(found.module), part_of(found.target)
        sideways = LEVEL[part] == LEVEL[target] == 2 and part != target
        if LEVEL[target] > LEVEL[part] or sideways:
            wrong.append(found)
    assert not wrong


def test_no_files_import_one_another_in_a_circle():
    assert not circles([(found.module, found.target) for found in own_imports()])


def test_no_folders_import_one_another_in_a_circle():
    """An import is an edge between the two entries of the innermost folder that holds both of its ends."""
    edges = []
    for found in own_imports():
        source, target = found.module.split("."), found.target.split(".")
        for depth, (left, right) in enumerate(zip(source, target), 1):
            if left != right:
                edges.append((".".join(source[:depth]), ".".join(target[:depth])))
                break
    assert not circles(edges)


def test_a_function_imports_only_optional_packages():
    wrong = []
    for found in imports():
        if found.target is None:
            is_allowed = found.module in IMPORTERS
        else:
            is_allowed = not found.is_in_function or package_of(found) in OPTIONAL
        if not is_allowed:
            wrong.append(found)
    assert not wrong


def test_isl_and_llvm_each_have_one_home():
    owned = [found for found in imports() if package_of(found) in OWNERS]
    assert not [found for found in owned if OWNERS[package_of(found)] != part_of(found.module)]


def test_no_module_shares_a_name_with_a_public_function():
    assert {path.stem for path in ROOT.iterdir()} & set(polyc.__all__) == {"ops"}


def test_every_public_name_exists():
    assert all(getattr(polyc, name) is not None for name in polyc.__all__)


def test_importing_polyc_loads_no_large_library():
    script = "import sys, polyc; print(*{'islpy', 'llvmlite', 'networkx', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT.parent, text=True).split() == []


def test_the_pipeline_loads_without_networkx():
    script = "import sys, polyc.driver.pipeline; print('networkx' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT.parent, text=True).split() == ["False"]


def test_the_command_line_starts_without_a_large_library():
    script = """
import sys, polyc.cli.cc
polyc.cli.command_parser().format_help()
print(*{'islpy', 'llvmlite', 'networkx', 'numpy'} & set(sys.modules))
"""
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT.parent, text=True).split() == []
