"""The values of variables where paths meet."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import Any

from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.control.frames import Closure, Edge, Environment, Frame
from polyc.frontend.python.heap.blocks import escape
from polyc.frontend.python.heap.rows import new_container, require_heap, unite
from polyc.frontend.python.scalars.choices import as_choice, is_choosable
from polyc.frontend.python.scalars.conversions import cast, common_type
from polyc.frontend.python.scalars.mixtures import as_real_part, is_refuted, joined, origin_here, with_cases
from polyc.frontend.python.scalars.ranges import range_of
from polyc.frontend.python.state.draft import is_empty
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    Array,
    Complex,
    Container,
    Keywords,
    Maybe,
    Method,
    Number,
    Path,
    Series,
    Tagged,
    Unusable,
    describe,
    integer,
    is_masked,
    is_scalar,
    like,
    literal,
    python_type,
)
from polyc.frontend.python.state.variants import MAX_KINDS, VARIANTS, Step, Variant, as_variant, needs_variant
from polyc.ir import BOOL, INDEX, Expr, Var, build
from polyc.ir.traversal import free_vars, is_pure, substitute

#: The variable that carries a result out of the cases of a `Tagged` operand. It keeps the type that each gives it.
CASE = "$case"

_WIDENED = (
    "this is complex128 on one path, and of single precision on another; "
    "convert one of them, with np.complex128() or np.complex64()"
)

UNTAGGED = (
    "this is complex, its type depends on the path taken, and a use of it depends on the type; "
    "convert it on each path, with complex(), np.complex64() or np.complex128()"
)

TOO_MANY_KINDS = f"this may hold more than {MAX_KINDS} kinds of value; give it one type and one number of axes"

#: A value on each of some paths.
Incoming = Sequence[tuple[Edge, Any]]


class Irreconcilable(Exception):
    """No one value can stand for these."""

    def __init__(self, first: Any, second: Any) -> None:
        self.values = first, second
        first, second = describe(first), describe(second)
        super().__init__(f"{first} on one path and {second if second != first else 'a different one'} on another")


def merge(
    frame: Frame, before: Environment, edges: Sequence[Edge], live: Collection[str], condition: Expr | None = None
) -> None:
    """Continue after the paths, which all started with the variables `before`.

    If there are two, `condition` may say that the first was taken. Unless it is pure, it is evaluated before them.
    """
    frame.is_reachable = bool(edges)
    meeting, env = _Meeting(frame, edges, condition), {}
    for name in dict.fromkeys(name for edge in edges for name in edge.env):
        if name in before and all(edge.env.get(name, meeting) is before[name] for edge in edges):
            env[name] = before[name]
        elif name in live or name.startswith("$"):
            env[name] = meeting.variable(name)
    frame.env = env


def select(condition: Expr, then: Expr, otherwise: Expr) -> Expr:
    """`build.select`, in the plain form of logic where that is the same."""
    if then == otherwise and is_pure(condition):
        return then
    if then.dtype is BOOL and otherwise == build.FALSE and is_pure(then):
        return condition & then
    if then == build.TRUE and is_pure(otherwise):
        return condition | otherwise
    return build.select(condition, then, otherwise)


def either(condition: Expr, first: Array, second: Array) -> Array:
    """The first array if the pure condition holds, and otherwise the second."""
    if first.dtype is not second.dtype or len(first.shape) != len(second.shape) or first.writable != second.writable:
        raise Irreconcilable(first, second)
    if first.container is not second.container:
        raise Irreconcilable(first, second)
    shape = tuple(select(condition, a, b) for a, b in zip(first.shape, second.shape))
    element = (
        first.element if first.element == second.element else build.select(condition, first.element, second.element)
    )
    return Array(shape, element, first.c_order and second.c_order, first.writable, container=first.container)


def differ_in_precision(scalars: Sequence[Complex]) -> bool:
    """Would arithmetic on one of these round otherwise in their common type? Complex scalars have no tag."""
    every = [part for scalar in scalars for part in (scalar.real, scalar.imag)]
    dtype, _ = common_type(every)
    return any(not part.weak and part.dtype.is_float and part.dtype.size < dtype.size for part in every)


class _Meeting:
    def __init__(self, frame: Frame, edges: Sequence[Edge], condition: Expr | None) -> None:
        self._frame, self._ws = frame, frame.ws
        self._edges = edges
        self._condition = condition if len(edges) == 2 else None
        self._is_bare = self._condition is not None and all(is_empty(edge.items) for edge in edges)
        self._tag: Expr | None = None
        self._spilled: dict[tuple[int, Var], Expr] = {}

    def variable(self, name: str) -> Any:
        given = [(edge, edge.env[name]) for edge in self._edges if name in edge.env]
        values = [(edge, value.value if isinstance(value, Maybe) else value) for edge, value in given]
        try:
            value = self._value((name,), values)
        except Irreconcilable as conflict:
            subject = "this is" if name.startswith("$") else f"'{name}' is"
            return Unusable(f"{subject} {conflict}", VARIANTS)
        if len(given) == len(self._edges) and not any(isinstance(value, Maybe) for _, value in given):
            return value
        flags = [(edge, getattr(edge.env.get(name), "bound", literal(name in edge.env))) for edge in self._edges]
        return Maybe(value, self._number((name, "bound"), flags))

    def _value(self, path: Path, incoming: Incoming) -> Any:
        incoming = [(edge, self._dense(edge, value)) for edge, value in incoming]
        values = [value for _, value in incoming]
        first = values[0]
        if unusable := [value for value in values if isinstance(value, Unusable)]:
            return unusable[0]
        if all(isinstance(x, Method) and x.name == first.name and not is_scalar(x.owner) for x in values):
            owner = self._value(path, [(edge, method.owner) for edge, method in incoming])
            if isinstance(owner, Variant | Unusable):
                return owner if isinstance(owner, Unusable) else Method(owner, first.name)
        if needs_variant(self._ws, values):
            return self._variant(path, incoming)
        if all(isinstance(value, Number | Tagged) for value in values):
            return self._scalar(path, incoming)
        if any(isinstance(value, Complex) for value in values) and all(map(is_scalar, values)):
            return self._complex(path, incoming)
        if all(map(is_choosable, values)) and any(other != first for other in values):
            codes = self._value(path, [(edge, as_choice(self._ws, value).items) for edge, value in incoming])
            return as_choice(self._ws, first).with_items(codes)
        for other in values[1:]:
            if type(other) is not type(first) or isinstance(first, tuple) and len(first) != len(other):
                if python_type(first) is python_type(other) is list:
                    require_heap(self._ws, first, other)
                raise Irreconcilable(first, other)
        if isinstance(first, Container):
            return self._container(incoming)
        if isinstance(first, Array):
            return self._array(incoming)
        if isinstance(first, Complex):
            real = self._value((*path, "re"), [(edge, value.real) for edge, value in incoming])
            return Complex(real, self._value((*path, "im"), [(edge, value.imag) for edge, value in incoming]))
        if isinstance(first, tuple):
            items = [self._value((*path, n), [(e, value[n]) for e, value in incoming]) for n in range(len(first))]
            return next((item for item in items if isinstance(item, Unusable)), like(first, items))
        if isinstance(first, Structure) and all(map(first.is_like, values)):
            items = self._value(path, [(edge, value.items) for edge, value in incoming])
            return items if isinstance(items, Unusable) else first.with_items(items)
        if all(isinstance(value, Series) and value.is_range for value in values):
            bounds = self._value(path, [(edge, tuple(map(integer, value.bounds))) for edge, value in incoming])
            return replace(range_of(self._ws, *bounds), is_prange=all(value.is_prange for value in values))
        if isinstance(first, Series | Method | Closure | Keywords | slice):
            return Unusable(f"{describe(first)} cannot leave the branch or the loop that made it")
        for other in values[1:]:
            if other is not first and not (isinstance(first, str) and first == other):
                raise Irreconcilable(first, other)
        return first

    def _variant(self, path: Path, incoming: Incoming) -> Variant | Unusable:
        self._is_bare = False
        variants = [(edge, as_variant(self._ws, value)) for edge, value in incoming]
        numbers, options = sorted({number for _, variant in variants for number in variant.numbers}), {}
        if len(numbers) > MAX_KINDS:
            return Unusable(TOO_MANY_KINDS)
        for number in numbers:
            given = [(edge, variant.options[number]) for edge, variant in variants if number in variant.numbers]
            options[number] = self._value((*path, Step.to(number)), given)
            if isinstance(options[number], Unusable):
                return options[number]
        return Variant.of(self._number((*path, "kind"), [(edge, variant.tag) for edge, variant in variants]), options)

    def _dense(self, edge: Edge, value: Any) -> Any:
        if not is_masked(value):
            return value
        with self._ws.inside(edge.items):
            return compressed(self._ws, value)

    def _scalar(self, path: Path, incoming: Incoming) -> Number | Tagged:
        edges, values = [edge for edge, _ in incoming], [value for _, value in incoming]
        is_tagged = path[0] == CASE
        return joined(
            self._ws, values, lambda part, given: self._number(path + part, list(zip(edges, given))), is_tagged
        )

    def _complex(self, path: Path, incoming: Incoming) -> Complex | Unusable:
        """For scalars of which some are complex."""
        ws, origin = self._ws, origin_here(self._ws, is_complex=True)
        values = [
            z if isinstance(z, Complex) else Complex(as_real_part(replace(z, slot=None), origin), literal(0.0))
            for _, z in incoming
        ]
        every = [part for value in values for part in (value.real, value.imag)]
        dtype, weak = common_type(every)
        if differ_in_precision(values):
            return Unusable(_WIDENED)
        holders = []
        for name, given in (("re", every[::2]), ("im", every[1::2])):
            typed = [(edge, _typed(part, dtype, weak)) for (edge, _), part in zip(incoming, given)]
            holders.append(with_cases(ws, self._number((*path, name), typed), given, origin))
        return Unusable(UNTAGGED) if any(is_refuted(ws, part) for part in holders) else Complex(*holders)

    def _number(self, path: Path, incoming: Incoming) -> Number:
        """For numbers of one type."""
        numbers = [number for _, number in incoming]
        dtype, weak = common_type(numbers)
        exprs = [number.expr for number in numbers]
        # An option may be copied on any path, so it must not be left as an expression that can fail.
        is_option = any(isinstance(step, Step) for step in path)
        if self._ws.hidden.isdisjoint(free_vars(tuple(exprs))) and (not is_option or all(map(is_pure, exprs))):
            if all(expr == exprs[0] for expr in exprs):
                return Number(exprs[0], weak, first=numbers[0].first)
            if self._condition is not None and len(numbers) == 2:
                is_affine = not dtype.is_float and all(map(is_pure, (self._condition, *exprs)))
                if is_affine or self._is_bare and path[0].startswith("$"):
                    return Number(select(self._condition, *(cast(expr, dtype) for expr in exprs)), weak)
        cell = self._frame.cell(path, dtype)
        for edge, number in incoming:
            self._frame.put(cell, number, edge.items)
        return Number(cell[()], weak)

    def _array(self, incoming: Incoming) -> Any:
        hidden = self._ws.hidden
        buffers = [buffer for _, array in incoming for buffer in array.buffers]
        if not hidden.isdisjoint(free_vars(tuple(buffers))):
            escape(self._ws, buffers)
            return Unusable("an array cannot leave the branch or the loop where its size was computed")
        arrays = [(edge, self._in_scope(edge, array)) for edge, array in incoming]
        result = arrays[-1][1]
        for edge, array in reversed(arrays[:-1]):
            result = result if array == result else either(self._taken(edge), array, result)
        return result

    def _container(self, incoming: Incoming) -> Container:
        ws, (_, first) = self._ws, incoming[0]
        if not unite([container for _, container in incoming]):
            raise Irreconcilable(first, incoming[-1][1])
        if all(container == first for _, container in incoming) and first.handle not in ws.hidden:
            return first
        given, handles = {id(edge): container for edge, container in incoming}, []
        for edge in self._edges:
            with ws.inside(edge.items):  # Even an unbound variable gets a header, since one may be read early.
                handles.append((edge, Number((given.get(id(edge)) or new_container(ws, first.kind)).handle)))
        return Container(self._carried(first.type.__name__, handles), first.kind)

    def _in_scope(self, edge: Edge, array: Array) -> Array:
        """The view, with new names for the variables whose scope ends here."""
        names = {}
        for var in free_vars((array.element, *array.shape)):
            if var in self._ws.hidden:
                key = id(edge), var
                if key not in self._spilled:
                    self._spilled[key] = self._carried(var.name, [(edge, Number(var))], var)
                names[var] = self._spilled[key]
        return replace(array, shape=substitute(array.shape, names), element=substitute(array.element, names))

    def _taken(self, edge: Edge) -> Expr:
        """The pure condition that this path was the one."""
        number = [other is edge for other in self._edges].index(True)
        if self._condition is not None and is_pure(self._condition):
            return ~self._condition if number else self._condition
        if self._tag is None:
            self._tag = self._carried("path", [(other, integer(n)) for n, other in enumerate(self._edges)])
        return build.eq(self._tag, number)

    def _carried(self, stem: str, incoming: Incoming, like: Expr | None = None) -> Var:
        self._is_bare = False
        cell = self._ws.buffer(stem, like.dtype if like else INDEX)
        for edge in self._edges:
            number = next((value for other, value in incoming if other is edge), integer(0))
            self._frame.put(cell, number, edge.items)
        return self._ws.let(stem, cell[()])


def _typed(number: Number, dtype: Any, weak: bool) -> Number:
    return replace(number, expr=cast(number.expr, dtype), weak=weak, mixture=None)
