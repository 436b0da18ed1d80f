"""The scheduling examples run, at small sizes. Each checks its own results."""

import runpy
from pathlib import Path

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_the_comparison_of_schedulers(capsys):
    runpy.run_path(str(EXAMPLES / "compare_schedulers.py"))["main"](12)
    assert [line.split()[1] for line in capsys.readouterr().out.splitlines()[1:]] == ["isl", "strides", "polyc"] * 2


def test_the_search(capsys):
    runpy.run_path(str(EXAMPLES / "search_schedules.py"))["main"](32, 2)
    assert "vectorize" in capsys.readouterr().out
