"""Operators and passes say what they do."""

import sys

from polyc import ops
from polyc.graph.passes import PASSES, Settings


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
