"""Forward jumps. The code from the first `goto` up to its label becomes a block, which the `goto` leaves.

if (x[i] < 0) goto next;          with block("next"):
y[i] = x[i];                 ->       if x[i] < 0: leave("next")
next: k++;                            y[i] = x[i]
                                  k += 1
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

from pycparser import c_ast

from polyc.frontend.c.lowering.context import Context
from polyc.frontend.c.lowering.values import Value
from polyc.frontend.c.syntax import parsing
from polyc.frontend.c.syntax.scopes import Declaration
from polyc.ir import Block, Exit


@dataclass(frozen=True)
class _Target:
    """A label that lies ahead: the block that ends there, and what is known at each jump to it."""

    block: str
    arrivals: list[dict[Declaration, Value | None]] = field(default_factory=list)


class Gotos:
    def __init__(self, context: Context, statement: Callable[[Any], None]) -> None:
        self._context = context
        self._statement = statement
        self._ahead: dict[str, _Target] = {}

    @contextmanager
    def in_callee(self) -> Iterator[None]:
        """Each function has labels of its own."""
        outer, self._ahead = self._ahead, {}
        try:
            yield
        finally:
            self._ahead = outer

    def sequence(self, nodes: list[Any]) -> None:
        """Translate the statements of one block."""
        nodes = [part for node in nodes for part in _unlabelled(node)]
        labels = {node.name: position for position, node in enumerate(nodes) if isinstance(node, c_ast.Label)}
        #: For the position of each label that a jump leads forward to, that of the first such jump.
        first: dict[int, int] = {}
        for position, node in enumerate(nodes if labels else ()):
            for jump in parsing.walk(node):
                if isinstance(jump, c_ast.Goto) and labels.get(jump.name, 0) > position:
                    first.setdefault(labels[jump.name], position)
        self._translate(nodes, range(len(nodes)), first)

    def jump(self, node: Any) -> None:
        context = self._context
        if node.name not in self._ahead:
            context.fail("within a region, a goto must lead forward, to a label in its own block or one around it")
        self._ahead[node.name].arrivals.append(dict(context.known))
        context.builder.emit(Exit(self._ahead[node.name].block, context.builder.location))

    def check_entry(self, label: Any) -> None:
        """Code that enters at a label would miss the stores that the kernel has found dead."""
        region = self._context.region
        if parsing.position_of(label) in region.span:
            mentions = region.unit.tokens.mentions(label.name, region.definition.body)
            if any(position not in region.span for position in mentions):
                self._context.fail(f"the label '{label.name}' is named outside the region")

    def _translate(self, nodes: list[Any], span: range, first: dict[int, int]) -> None:
        targets = sorted((position for position in first if position in span), reverse=True)
        if not targets:
            for position in span:
                self._statement(nodes[position])
            return
        end = targets[0]
        start = first[end]
        for other in targets:  # blocks must nest
            start = min(start, first[other]) if other > start else start
        self._translate(nodes, range(span.start, start), first)
        context, name = self._context, nodes[end].name
        context.locate(nodes[end])
        self._check_declarations(nodes[start:end], nodes[end:])
        target = self._ahead[name] = _Target(context.builder.name(name))
        location = context.builder.location
        with context.builder.scope(lambda body: Block(target.block, body, location)):
            self._translate(nodes, range(start, end), first)
        del self._ahead[name]
        for known in target.arrivals:
            context.forget([each for each in {**known, **context.known} if known.get(each) != context.known.get(each)])
        for position in range(end, span.stop):
            self._statement(nodes[position])

    def _check_declarations(self, skipped: list[Any], later: list[Any]) -> None:
        used = {inner.name for node in later for inner in parsing.walk(node) if isinstance(inner, c_ast.ID)}
        for node in skipped:
            if isinstance(node, c_ast.Decl) and node.name in used:
                self._context.fail(f"'{node.name}' is used after this label: declare it before the first goto")


def _unlabelled(node: Any) -> Iterator[Any]:
    """Each label of a statement with nothing under it, and then the statement."""
    while isinstance(node, c_ast.Label):
        yield c_ast.Label(node.name, None, node.coord)
        node = node.stmt
    yield node
