"""What a translation knows of the values on the heap.

Arrays and lists are first taken to need no heap, and a container to hold nothing. When a use shows otherwise, the
lesson is recorded under the site that made the value, and the translation starts over.
"""

from __future__ import annotations

import ast
from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from dataclasses import replace
from typing import Any

from polyc.frontend.forms import HEAP_WORDS, ContainerForm, Form, Mismatch, TupleForm, container_name, join
from polyc.frontend.interface import Path
from polyc.ir import INDEX, Buffer, Const, DType, Expr, Var

#: The parameter that the runtime keeps its books in. Its first word is negative when a collection is due.
STATE = Buffer("heap.state", INDEX, (Const(HEAP_WORDS),))


class Retry(Exception):
    """A lesson has outdated the draft."""


class Kind:
    """The containers that may stand for one another, which share their buffers and the form of their rows.

    It is itself the form of their handles. Kinds that meet are merged, as by union-find: read only a `root`.
    """

    columns: tuple[DType, ...] = (INDEX,)

    def __init__(self, container: type, number: int) -> None:
        self.type = container
        self.number = number
        self.item: Form | None = None
        self.is_changed = False
        #: Whether one of them is an argument, and for sets whether the order of one matters.
        self.is_passed = self.is_iterated = False
        #: The dtype that Numba's typed container converts its items to.
        self.declared: DType | None = None
        self._parent: Kind | None = None

    @property
    def root(self) -> Kind:
        return self._parent.root if self._parent else self

    def joined(self, other: Kind) -> Form:
        first, second = self.root, other.root
        if first is second:
            return self
        is_circular = first.is_within(second.item) or second.is_within(first.item)
        if (first.type, first.declared) != (second.type, second.declared) or is_circular:
            raise Mismatch(first, second)
        first.item, first.is_changed = join(first.item, second.item), first.is_changed or second.is_changed
        first.is_passed |= second.is_passed
        first.is_iterated |= second.is_iterated
        second._parent = first
        raise Retry

    def is_within(self, form: Form | None) -> bool:
        return self in kinds_in(form)

    def __str__(self) -> str:
        return container_name(self.type, self.root.item)


def kinds_in(form: Form | None) -> Iterator[Kind]:
    """At any depth."""
    if isinstance(form, Kind):
        yield form.root
        yield from kinds_in(form.root.item)
    elif isinstance(form, TupleForm):
        for item in form.items:
            yield from kinds_in(item)


def settled(form: Any) -> Any:
    """The form for the caller, once no kind in it can change."""
    if isinstance(form, Kind):
        return ContainerForm(form.type, settled(form.root.item), form.root.number, form.root.is_changed)
    return replace(form, items=tuple(map(settled, form.items))) if isinstance(form, TupleForm) else form


class Lessons:
    """What outlasts a translation."""

    def __init__(self, *subjects: Hashable) -> None:
        self._subjects = set(subjects)
        self._kinds: dict[Hashable, Kind] = {}

    def __contains__(self, subject: Hashable) -> bool:
        return subject in self._subjects

    def learn(self, *subjects: Hashable) -> None:
        """Raises `Retry` if any is news. None is no subject."""
        if news := set(subjects) - self._subjects - {None}:
            self._subjects |= news
            raise Retry

    def kind(self, site: Hashable, container: type) -> Kind:
        return self._kinds.setdefault((site, container), Kind(container, len(self._kinds))).root


class Heap:
    def __init__(self, lessons: Lessons) -> None:
        self.lessons = lessons
        #: The statements and expressions being run, through all the calls.
        self.trail: list[ast.stmt | ast.expr] = []
        #: For a local array, the lesson that would put it on the heap.
        self.births: dict[Buffer, Hashable] = {}
        #: For an array that must not be written because it is a copy, the lesson that would do without the copy.
        self.thaws: dict[Buffer, Hashable] = {}
        #: The kinds of sets whose order in CPython is not known.
        self.shuffled: set[Kind] = set()
        #: The one way in which the sets of each kind that the caller has passed are changed.
        self.set_changes: dict[Kind, str] = {}
        #: The kinds whose form the draft relies on, and how many changes of length it has for each.
        self.laid_out: set[Kind] = set()
        self.resizes: Counter[Kind] = Counter()
        #: The buffers of headers, and all those whose words may be handles.
        self.headers: set[Buffer] = set()
        self.linking: set[Buffer] = set()
        #: The handles of new blocks, which all differ, and the buffers of the arrays that are put in containers.
        self.taken: set[Expr] = set()
        self.contained: set[Buffer] = set()
        #: The named lengths and extents, which memory bounds.
        self.sizes: set[Var] = set()
        #: While a `for` takes its next item: ends it on a condition, and the lessons due if a kind is resized in it.
        self.stop_if: Callable[[Expr], None] | None = None
        self.watched: dict[tuple[Hashable, Kind], int] = {}
        #: The containers among the arguments.
        self.arguments: dict[Path, Kind] = {}

    @property
    def site(self) -> tuple[Any, ...]:
        """The present place in the source, with the calls that led to it. It is the same in each translation.

        Their order and number do not count, or a recursion would have a lesson to learn at every level.
        """
        places = [(type(x), x.lineno, x.col_offset, x.end_lineno, x.end_col_offset) for x in self.trail]
        return frozenset(places), tuple(places[-1:])
