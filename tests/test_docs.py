"""The manual's examples run. A page's `python` blocks and `pycon` doctests run in order, in one namespace."""

import doctest
import linecache
import re
import sys
import textwrap
import types
from pathlib import Path

import pytest

from tests.needs import needs_module

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]
BLOCK = re.compile(r"^( *)```(python|pycon)\n(.*?)^\1```", re.MULTILINE | re.DOTALL)
OPTIONAL = re.compile(r"\b(?:import|from) (dask|matplotlib|onnx|scipy|torch)\b")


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


@pytest.mark.parametrize("page", PAGES, ids=name)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(), flags=re.DOTALL)
    targets = re.findall(r"\]\((?!\w+:)([^)#]+)[^)]*\)", prose)
    assert not [target for target in targets if not (page.parent / target).exists()]
