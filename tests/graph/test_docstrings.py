"""Operators and passes say what they do, and no pass is left out."""

import pkgutil
import sys

from polyc import ops
from polyc.graph import control, passes  # noqa: F401 - control declares "if"
from polyc.graph.ops.table import OPERATORS, Kind
from polyc.graph.passes import COMPILATION, PASSES, Settings


def test_each_public_operator_has_a_docstring_of_its_own():
    texts = [getattr(ops, name).__doc__ for name in ops.__all__]
    assert all(texts) and len(set(texts)) == len(texts)


def test_each_pass_and_each_rule_shows_a_graph_before_and_after():
    rules = [rule.replace for name in PASSES.keys() - {"registered"} for rule in PASSES[name](Settings())]
    documented = {*rules, *(sys.modules[rule.__module__] for rule in rules)}
    assert rules
    assert [
        x.__name__ for x in documented if not all(word in (x.__doc__ or "") for word in ("before:", "after:"))
    ] == []


def test_each_pass_is_listed_and_runs():
    modules = {module.name for module in pkgutil.iter_modules(passes.__path__)} - {"engine"}
    assert modules - PASSES.keys() == set(), "name these in PASSES"
    assert modules - {name for sweep in COMPILATION for name in sweep} == set(), "give these a place in COMPILATION"


def test_each_rule_names_operators_that_exist():
    rules = [rule for name in PASSES.keys() - {"registered"} for rule in PASSES[name](Settings())]
    assert {match for rule in rules for match in rule.matches} - {*OPERATORS, *Kind} == set()
