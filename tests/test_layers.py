"""Imports point down the layers, and each large library is used in one place."""

import ast
import subprocess
import sys
from pathlib import Path

import polyc

ROOT = Path(polyc.__file__).parent
LAYERS = [
    {"errors", "source", "hardware", "version", "extras", "toolchain"},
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


def imports():
    """(place, the part of polyc that it is in, the dotted name that it imports), annotations aside."""
    for path in sorted(ROOT.rglob("*.py")):
        part = path.relative_to(ROOT).parts[0].removesuffix(".py")
        pending = [ast.parse(path.read_text())]
        while pending:
            node = pending.pop()
            if isinstance(node, ast.Import | ast.ImportFrom):
                place = f"{path.relative_to(ROOT)}:{node.lineno}"
                assert not getattr(node, "level", 0), f"{place}: a relative import"
                prefix = node.module.split(".") if isinstance(node, ast.ImportFrom) else []
                yield from ((place, part, prefix + alias.name.split(".")) for alias in node.names)
            elif not (isinstance(node, ast.If) and ast.unparse(node.test) == "TYPE_CHECKING"):
                pending += ast.iter_child_nodes(node)


def test_imports_point_down_the_layers():
    wrong = []
    for place, part, (package, *inner) in imports():
        assert part in LEVEL, f"give polyc/{part} a layer"
        target = inner[0] if inner and inner[0] in LEVEL else "__init__"
        sideways = LEVEL[part] == LEVEL[target] == 2 and part != target
        if package == "polyc" and (LEVEL[target] > LEVEL[part] or sideways):
            wrong.append(f"{place} imports {target}")
    assert not wrong


def test_isl_and_llvm_each_have_one_home():
    assert not [place for place, part, (package, *_) in imports() if OWNERS.get(package, part) != part]


def test_no_module_shares_a_name_with_a_public_function():
    assert {path.stem for path in ROOT.iterdir()} & set(polyc.__all__) == {"ops"}


def test_every_public_name_exists():
    assert all(getattr(polyc, name) is not None for name in polyc.__all__)


def test_importing_polyc_loads_no_large_library():
    script = "import sys, polyc; print(*{'islpy', 'llvmlite', 'networkx', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], cwd=ROOT.parent, text=True).split() == []
