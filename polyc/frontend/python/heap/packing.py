"""From a value to the columns of its form, and back."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from math import inf
from typing import Any

from polyc.frontend.forms import (
    ArrayForm,
    ComplexForm,
    ConstantForm,
    Form,
    Home,
    NumberForm,
    ScalarType,
    Terms,
    TupleForm,
)
from polyc.frontend.python.scalars.conversions import cast, storage_type
from polyc.frontend.python.scalars.mixtures import with_cases
from polyc.frontend.python.state.heap import Kind
from polyc.frontend.python.state.values import (
    Array,
    Complex,
    Container,
    List,
    Number,
    Origin,
    Tagged,
    alternatives,
    at_indices,
    axis_vars,
    describe,
    integer,
    named_type,
    refuse,
    tag_of,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.frontend.structures import is_named_tuple
from polyc.ir import Const, Expr, Load, Op, Select, Var, build
from polyc.ir.traversal import free_vars, is_pure
from polyc.source import NOWHERE

#: The subject of the guess that a stored Python number may pass for the NumPy scalar of its dtype.
_STORED = Origin(NOWHERE, False)


def form_of(value: Any, is_fixed: Callable[[Expr], bool] = lambda term: isinstance(term, Const)) -> Form:
    """`is_fixed` says which extents and terms of an array are valid wherever it may be unpacked."""
    match value:
        case Number():
            return NumberForm((_scalar_type(value),))
        case Complex():
            return ComplexForm(form_of(value.real, is_fixed), form_of(value.imag, is_fixed))
        case Container():
            return value.kind
        case tuple():
            return TupleForm(tuple(form_of(item, is_fixed) for item in value), getattr(value, "original", type(value)))
        case None | str():
            return ConstantForm(value)
        case Array(container=None):
            if not is_strided(value):
                refuse("the elements of this view are not evenly spaced, so it cannot be kept; add .copy()")

            def fixed(terms: Sequence[Expr]) -> Terms:
                return tuple(term if is_fixed(term) else None for term in terms)

            homes = (Home(load.buffer, fixed(_terms(load, value))) for load in alternatives(value.element))
            forms = (ArrayForm(value.dtype, fixed(value.shape), (x,), value.c_order, value.writable) for x in homes)
            return reduce(lambda first, second: first.joined(second), forms)  # type: ignore[arg-type, return-value]
    refuse(f"cannot keep {describe(value)} in a container")


def is_strided(array: Array) -> bool:
    """Is each subscript an affine function of the axes?"""
    axes = set(axis_vars(len(array.shape)))

    def degree(expr: Expr) -> float:
        if axes.isdisjoint(free_vars(expr)):
            return 0
        if isinstance(expr, Op) and expr.name in ("add", "sub", "neg", "mul"):
            return sum(map(degree, expr.args)) if expr.name == "mul" else max(map(degree, expr.args))
        return 1 if isinstance(expr, Var) else inf

    return all(is_pure(x) and degree(x) <= 1 for load in alternatives(array.element) for x in load.indices)


def pack(form: Any, value: Any) -> list[Expr]:
    """The form must hold the value."""
    match form:
        case NumberForm():
            own = _scalar_type(value)
            cells = [cast(value.expr, x) if x is own.dtype else build.const(0, x) for x in form.dtypes]
            return [Const(form.types.index(own)), *cells] if len(form.types) > 1 else cells
        case ComplexForm():
            return pack(form.real, value.real) + pack(form.imag, value.imag)
        case TupleForm():
            return [column for pair in zip(form.items, value) for column in pack(*pair)]
        case ArrayForm():
            tag, *terms = _home_columns(form, value, value.element)
            return [tag] * (len(form.homes) > 1) + _open(form.shape, value.shape) + terms
        case Kind():
            return [value.handle]
    return []


def unpack(ws: Workspace, form: Any, columns: Iterator[Expr]) -> Any:
    match form:
        case NumberForm():
            return _number(ws, form, columns)
        case ComplexForm():
            return Complex(unpack(ws, form.real, columns), unpack(ws, form.imag, columns))
        case TupleForm():
            kind = named_type(form.type) if is_named_tuple(form.type) else List if form.type is List else tuple
            return kind([unpack(ws, item, columns) for item in form.items])
        case ArrayForm():
            return _array(ws, form, columns)
        case Kind():
            return Container(ws.let(form.type.__name__, next(columns)), form.root)
    return form.value


def named_size(ws: Workspace, stem: str, value: Expr) -> Var:
    """The present value of a length or an extent."""
    size = ws.let(stem, value)
    if size not in ws.heap.sizes:
        ws.heap.sizes.add(size)
        ws.prover.learn(size, size)
    return size


def _scalar_type(number: Number) -> ScalarType:
    return ScalarType(storage_type(number), number.weak)


def _number(ws: Workspace, form: NumberForm, columns: Iterator[Expr]) -> Number | Tagged:
    position = next(columns) if len(form.types) > 1 else None
    cells = {dtype: next(columns) for dtype in form.dtypes}
    options = [Number(cells[dtype], weak) for dtype, weak in form.types]
    if position is None:
        return options[0]
    if len(cells) == 1 and _STORED not in ws.guesses.refuted:
        return with_cases(ws, Number(options[0].expr), options, _STORED)
    tag: Expr = Const(tag_of(options[0]))
    for number, option in enumerate(options[1:], 1):
        tag = build.where(build.eq(position, number), tag_of(option), tag)
    return Tagged(integer(tag), tuple(sorted(options, key=tag_of)))


def _terms(load: Load, array: Array) -> list[Expr]:
    rank, terms = len(array.shape), []
    units = [[Const(int(axis == other)) for other in range(rank)] for axis in range(rank)]
    for index in load.indices:
        start = at_indices(index, [build.ZERO] * rank)
        terms += [start, *(at_indices(index, unit) - start for unit in units)]
    return terms


def _open(fixed: Terms, terms: Sequence[Expr]) -> list[Expr]:
    return [term for known, term in zip(fixed, terms) if known is None]


def _home_columns(form: ArrayForm, array: Array, element: Expr) -> list[Expr]:
    """The position of the home, and the open terms of all homes."""
    if isinstance(element, Select):
        arms = (_home_columns(form, array, arm) for arm in (element.then, element.otherwise))
        return [a if a == b else build.select(element.condition, a, b) for a, b in zip(*arms)]
    assert isinstance(element, Load)
    columns: list[Expr] = [Const([home.buffer for home in form.homes].index(element.buffer))]
    for buffer, fixed in form.homes:
        columns += _open(fixed, _terms(element, array) if buffer == element.buffer else [build.ZERO] * len(fixed))
    return columns


def _array(ws: Workspace, form: ArrayForm, columns: Iterator[Expr]) -> Array:
    position = ws.let("home", next(columns)) if len(form.homes) > 1 else build.ZERO
    shape = tuple(named_size(ws, "extent", next(columns)) if extent is None else extent for extent in form.shape)
    element: Expr | None = None
    for number, (buffer, fixed) in enumerate(form.homes):
        terms = iter([ws.let("at", next(columns)) if term is None else term for term in fixed])
        indices = [
            sum((next(terms) * x for x in (build.ONE, *axis_vars(len(shape)))), build.ZERO) for _ in buffer.shape
        ]
        load = buffer[tuple(indices)]
        element = load if element is None else build.select(build.eq(position, number), load, element)
    assert element is not None
    return Array(shape, element, form.c_order, form.writable)
