"""From normalized loop IR to the model.

Affine loops and conditions become each statement's domain. Any other control flow is one opaque statement:

    for i in range(n):        ->   S0: A[i, j] = 0     on { (i, j) : 0 <= i < n, 2 < j < i }
        for j in range(i):         S1: while ...       on { (i) : 0 <= i < n }, opaque
            if j > 2:
                A[i, j] = 0
        while x[i] > 1:
            x[i] /= 2
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache, partial, reduce
from itertools import count, takewhile

import islpy as isl

from polyc.errors import UnsupportedError
from polyc.ir import Allocate, Body, Buffer, Check, Expr, FloatMode, For, Function, If, Prange, Stmt, Store, Var
from polyc.ir.heap import HeapBuffer
from polyc.ir.traversal import conjuncts, fresh_name, names
from polyc.limits import MOST_LOOP_DEPTH
from polyc.poly import sets
from polyc.poly.analysis.promises import with_promises
from polyc.poly.extraction.flat_arrays import with_views
from polyc.poly.extraction.if_conversion import as_one_store, speculated, speculated_in_interior
from polyc.poly.extraction.normalize import assume, known_facts
from polyc.poly.extraction.privatization import privatize_temporaries
from polyc.poly.extraction.sums import with_updates_in_order
from polyc.poly.model.control import apart, escapes, is_affine, is_affine_loop, is_guard, loop_conditions
from polyc.poly.model.reductions import accumulation_of, may_reorder, with_plain_accumulation, with_reductions
from polyc.poly.model.scop import PRIVATE_AXIS, Promise, Redirection, Scop, Statement, label_of, redirect_all
from polyc.poly.tree import Leaf, Level, Loop


def scop_of(function: Function) -> Scop:
    """The scop of a whole normalized function."""
    numbered = (f"S{number}" for number in count())
    body = (apart(function.body),) if any(map(escapes, function.body)) else function.body
    return scop_of_run(body, function, known_facts(function), dict(function.estimates), numbered)


def scop_of_run(
    body: Body, within: Function | Scop, known: isl.Set, estimates: Mapping[str, int], numbered: Iterator[str]
) -> Scop:
    """The scop of normalized statements that never jump out, and that run where `known` holds.

    `numbered` gives the names of its statements.
    """
    prologue = tuple(takewhile(is_guard, body))
    context = reduce(assume, (check.condition for check in prologue if isinstance(check, Check)), known)
    params = within.params if isinstance(within, Function) and within.exact_shapes else ()
    readable = {param for param in params if isinstance(param, Buffer) and not isinstance(param, HeapBuffer)}
    has_open_ends = isinstance(within, Function) and not within.exact_shapes
    in_use = frozenset().union(*map(names, body))
    extraction = _Extraction(within.mode, in_use, context, readable, has_open_ends, numbered)
    body, views = with_views(body[len(prologue) :], context)
    extraction.visit(body, _Surroundings())
    statements = {statement.name: statement for statement in extraction.statements}
    temporaries = frozenset(extraction.private_depth)
    scop = Scop(within.name, statements, prologue, context, temporaries, estimates, within.mode, within.location)
    scop = with_updates_in_order(privatize_temporaries(replace(scop, views=views), extraction.private_depth))
    return with_promises(scop, extraction.promises)


@dataclass(frozen=True)
class _Surroundings:
    iterators: tuple[Var, ...] = ()
    conditions: tuple[Expr, ...] = ()
    levels: tuple[Level, ...] = ()


class _Extraction:
    def __init__(
        self,
        mode: FloatMode,
        in_use: frozenset[str],
        context: isl.Set,
        readable: set[Buffer],
        has_open_ends: bool,
        numbered: Iterator[str],
    ) -> None:
        self.mode, self.in_use, self.context, self.readable = mode, in_use, context, readable
        self.has_open_ends, self.numbered = has_open_ends, numbered
        self.statements: list[Statement] = []
        #: For each temporary, the number of loops around its allocation.
        self.private_depth: dict[Buffer, int] = {}
        self.promises: list[Promise] = []
        self._loops = 0
        #: For the temporaries in scope.
        self._expansions: dict[str, Redirection] = {}
        self._temporaries: set[str] = set()

    def visit(self, body: Body, around: _Surroundings) -> None:
        for statement in body:
            if isinstance(statement, For) and is_affine_loop(statement, around.iterators):
                self.visit(statement.body, self._enter(statement, around))
            elif isinstance(statement, Prange) and is_affine_loop(statement, ()):
                self._add(apart((statement,)), around)  # in a child, the counters around it are sizes
            elif isinstance(statement, If) and is_affine(statement.condition, around.iterators):
                for arm, condition in (
                    (statement.then, statement.condition),
                    (statement.otherwise, ~statement.condition),
                ):
                    self.visit(arm, replace(around, conditions=(*around.conditions, *conjuncts(condition))))
            elif isinstance(statement, Allocate) and self._is_plain(statement.buffer, around):
                self._expansions[statement.buffer.name] = self._expanded(statement.buffer, around)
                self.visit(statement.body, around)
                del self._expansions[statement.buffer.name]
            else:
                self._add(statement, around)

    def _enter(self, loop: For, around: _Surroundings) -> _Surroundings:
        if len(around.iterators) == MOST_LOOP_DEPTH:
            raise UnsupportedError(f"loops are nested more than {MOST_LOOP_DEPTH} deep", loop.location)
        name = fresh_name(loop.label or loop.var.name, [level.name for level in around.levels])
        self._loops += 1
        value = (loop.var if loop.step > 0 else -loop.var) // abs(loop.step)
        level = Level(Loop(), name, value, origin=str(self._loops))
        if isinstance(loop, Prange):
            self.promises.append(Promise(level.origin, len(around.levels), loop.location))
        return _Surroundings(
            (*around.iterators, loop.var), around.conditions + loop_conditions(loop), (*around.levels, level)
        )

    def _is_plain(self, buffer: Buffer, around: _Surroundings) -> bool:
        return not buffer.overlap and all(is_affine(extent, around.iterators) for extent in buffer.shape)

    def _expanded(self, buffer: Buffer, around: _Surroundings) -> Redirection:
        """Give the buffer a cell for each iteration of the loops around it: it is new in each of them."""
        name = buffer.name
        if name in self._temporaries:
            name = fresh_name(name, self._temporaries | self.in_use)
        self._temporaries.add(name)
        expanded = Buffer(
            name, buffer.dtype, (PRIVATE_AXIS,) * len(around.iterators) + buffer.shape, label=label_of(buffer)
        )
        self.private_depth[expanded] = len(around.iterators)
        return expanded, lambda indices: around.iterators + indices

    def _add(self, body: Stmt, around: _Surroundings) -> None:
        name, rank = next(self.numbered), (len(self.statements),)
        body = as_one_store(redirect_all(body, self._expansions))
        if isinstance(body, Store):
            known = cache(lambda: sets.where(*around.conditions) & self.context)
            body = with_plain_accumulation(speculated(body, self.readable, known))
            if self.has_open_ends and not accumulation_of(body):
                body = speculated_in_interior(body, around.iterators, around.conditions, self.context)
        body = with_reductions(body, partial(may_reorder, self.mode))
        source = Leaf(name, around.levels)
        self.statements.append(Statement(name, name, around.iterators, around.conditions, body, source, rank))
