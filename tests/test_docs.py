"""The manual's examples run, its links lead somewhere, and its lists are complete.

A page's `python` blocks and `pycon` doctests run in order, in one namespace.
"""

import doctest
import importlib
import linecache
import re
import sys
import textwrap
import types
from pathlib import Path

import pytest

import polyc
from tests.needs import needs_module

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```(python|pycon)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
OPTIONAL = re.compile(r"\b(?:import|from) (ai_edge_litert|dask|jax|matplotlib|onnx|scipy|torch)\b")


def name(page):
    return str(page.relative_to(ROOT))


def run_page(text, title, namespace):
    for block in BLOCK.finditer(text):
        line, source = text.count("\n", 0, block.start(3)), textwrap.dedent(block[3])
        for module in OPTIONAL.findall(source):
            needs_module(module)
        if block[2] == "python":
            # As in a notebook, polyc finds a function's source in linecache.
            file, source = f"<{title}, block at line {line}>", "\n" * line + source
            linecache.cache[file] = (len(source), None, source.splitlines(keepends=True), file)
            exec(compile(source, file, "exec"), namespace)
        else:
            test = doctest.DocTestParser().get_doctest(source, {}, f"{title}:{line}", title, line)
            test.globs, report = namespace, []
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE, verbose=False)
            assert not runner.run(test, out=report.append, clear_globs=False).failed, "".join(report)


@pytest.mark.parametrize("page", [page for page in PAGES if BLOCK.search(page.read_text())], ids=name)
def test_examples_run(page, tmp_path, monkeypatch):
    module = types.ModuleType("manual")
    monkeypatch.setitem(sys.modules, module.__name__, module)
    monkeypatch.chdir(tmp_path)
    run_page(page.read_text(), name(page), vars(module))


def test_a_wrong_example_fails():
    with pytest.raises(AssertionError, match="Expected"):
        run_page("```python\nx = 1\n```\n```pycon\n>>> x\n2\n```\n", "page", {})


def text_of(page):
    return (ROOT / page).read_text("utf-8")


def anchors(page):
    """The names that GitHub gives to a page's headings."""
    prose = re.sub(r"```.*?```", "", text_of(page), flags=re.DOTALL)
    headings = re.findall(r"^#+ (.*)", prose, re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", text_of(page), flags=re.DOTALL)
    for path, anchor in re.findall(r"\]\((?!\w+:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists()
        assert not anchor or anchor in anchors(target)


def test_the_reference_lists_every_public_name():
    assert not set(polyc.__all__) - set(re.findall(r"`(?:polyc\.)?(\w+)[`(]", text_of("docs/api.md")))


def test_the_manual_lists_every_operator():
    code = re.findall(r"`([^`\n]+)`", text_of("docs/graphs.md") + text_of("docs/api.md"))
    assert not set(polyc.ops.__all__) - set(re.findall(r"\w+", " ".join(code)))


PUBLIC_MODULES = dict(re.findall(r"^\| `(polyc\.[\w.]+)` \|(.*)", text_of("docs/api.md"), re.MULTILINE))


@pytest.mark.parametrize("module", PUBLIC_MODULES)
def test_the_public_modules_hold_what_the_reference_says(module):
    for package in ("onnx", "torch"):
        if package in module:
            needs_module(package)
    names = re.findall(r"`(\w+)`", PUBLIC_MODULES[module])
    assert names and not set(names) - set(dir(importlib.import_module(module)))


def test_the_reference_lists_every_environment_variable():
    """polyc's own are found as whole strings, in Python or in LLVM IR, and others where they are looked up."""
    own = re.compile(r'"(POLYC_(?!OK|ERROR_)[A-Z_]+)(?:\\00)?"')
    looked_up = re.compile(r'(?:environ\.get\(|environ\[|getenv\()"(\w+)"')
    source = "".join(text_of(path) for suffix in ("py", "ll") for path in (ROOT / "polyc").rglob(f"*.{suffix}"))
    read = {*own.findall(source), *looked_up.findall(source)}
    table = text_of("docs/api.md").split("## Environment")[1]
    assert not read - set(re.findall(r"`(\w+)`", table))
    assert not set(re.findall(r"^\| `(\w+)`", table, re.MULTILINE)) - read


def test_the_architecture_page_shows_every_folder():
    shown, path = set(), []
    for indent, folder in re.findall(r"^[\d ]  ( *)(\w+)/ ", text_of("docs/architecture.md"), re.MULTILINE):
        path[len(indent) // 2 :] = [folder]
        shown.add(ROOT.joinpath(*path))
    assert shown == {file.parent for file in (ROOT / "polyc").rglob("__init__.py")}


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_the_files_that_a_page_names_exist(page):
    paths = re.findall(r"`((?:polyc|tests|tools|examples)/[\w/.]*)`", text_of(page))
    assert not [path for path in paths if not (ROOT / path).exists()]
