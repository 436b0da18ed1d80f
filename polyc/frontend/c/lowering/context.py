"""The state of one region's translation: its parameters, where its variables live, and what is known of them."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, NoReturn, TypeVar

from polyc.errors import UnsupportedError
from polyc.frontend.c.lowering.values import Address, Element, Number, Value
from polyc.frontend.c.syntax import parsing
from polyc.frontend.c.syntax.datatypes import Pointer, Scalar, describe
from polyc.frontend.c.syntax.regions import Region
from polyc.frontend.c.syntax.scopes import Declaration, Scope
from polyc.ir import INDEX, Body, Buffer, Const, Expr, Op, Select, Var, build
from polyc.ir.analysis.bounds import Range, value_range
from polyc.ir.builder import Builder
from polyc.ir.traversal import find, is_pure

T = TypeVar("T")

_AFFINE_OPERATIONS = ("add", "sub", "neg", "min", "max", "where", "lt", "le", "eq", "ne", "and", "or", "not")
_DIVISIONS = ("floordiv", "mod", "truncdiv", "rem")
#: Larger factors belong to hash functions, not to subscripts.
_LARGEST_FACTOR = 1 << 24


@dataclass(frozen=True)
class Limits:
    """Every subscript of a probe must lie in [low, high]."""

    low: int
    high: int


class Context:
    """Every assignment to a scalar is emitted as a store. Its value is also remembered where that is pure, and later
    reads use it in place of a load, so that most stores to integers end up dead.
    """

    def __init__(self, region: Region, constants: Mapping[Declaration, int], may_assume: bool) -> None:
        self.region = region
        self.builder = Builder(region.location)
        self.scope = Scope(region.scope)
        self.constants = constants
        self.may_assume = may_assume
        #: The value on entry of each variable from outside that has been read.
        self.entries: dict[Declaration, Value] = {}
        #: Parameters, and the C expression that gives each.
        self.inputs: dict[Var, str] = {}
        #: Floating-point values that depend on parameters alone. They are computed first.
        self.hoisted: dict[Var, Expr] = {}
        self.storage: dict[Declaration, Buffer] = {}
        self.locals: set[Declaration] = set()
        #: Temporaries that live as long as the region.
        self.anonymous: list[Declaration] = []
        self.assigned: set[Declaration] = set()
        self.counters: set[Declaration] = set()
        #: Counters whose loops have affine bounds.
        self.affine_counters: set[Var] = set()
        #: The least and the greatest value of counters and of narrow parameters.
        self.ranges: dict[Expr, Range] = {}
        #: A probe is a store to an imaginary array. The range of its subscripts is tested before the region runs.
        self.probes: dict[Buffer, Limits] = {}
        #: Imaginary scalars, each the value that a variable has after an OpenMP loop to which it is private.
        self.originals: dict[Buffer, Declaration] = {}
        #: Conditions, in C, that the translation rests on.
        self.requirements: dict[str, None] = {}
        #: Measured extents, and the expressions that stand for them.
        self.equalities: list[tuple[Var, Expr]] = []
        #: None means that the value must be loaded. A variable that is not listed still has its value on entry.
        self.known: dict[Declaration, Value | None] = {}
        self._changing: list[set[Declaration]] = []

    def fail(self, cause: str) -> NoReturn:
        raise UnsupportedError(cause, self.builder.location)

    def locate(self, node: Any) -> None:
        if (position := parsing.position_of(node)) is not None:
            self.builder.location = self.region.unit.tokens.location(position)

    def capture(self, translate: Callable[[], T]) -> tuple[Body, T]:
        """The statements that a translation would emit, and its result."""
        bodies: list[Body] = []
        with self.builder.scope(bodies.append):
            result = translate()
        return bodies[0], result

    @contextmanager
    def within(self, scope: Scope) -> Iterator[None]:
        outer, self.scope = self.scope, scope
        try:
            yield
        finally:
            self.scope = outer

    # Variables

    def declare(self, variable: Declaration, is_local: bool = True) -> None:
        """A variable comes into being. If it is not local, it outlives the region."""
        self.known[variable] = None
        self.allow_change(variable)
        if is_local:
            self.locals.add(variable)
            if isinstance(variable.type, Scalar):
                self.storage[variable] = self.builder.allocate(variable.name, variable.type.dtype)

    def allow_change(self, variable: Declaration) -> None:
        for changing in self._changing:
            changing.add(variable)

    def read(self, variable: Declaration) -> Value:
        value = self.value_of(variable)
        if value is not None:
            return value
        if not isinstance(variable.type, Scalar):
            self.fail(f"polyc cannot tell where '{variable.name}' points here")
        return Number(self._storage(variable)[()], variable.type)

    def value_of(self, variable: Declaration) -> Value | None:
        if variable not in self.known and variable not in self.entries:
            self.entries[variable] = self._entry(variable)
        return self.known[variable] if variable in self.known else self.entries[variable]

    def write(self, variable: Declaration, value: Value) -> None:
        if any(variable not in changing for changing in self._changing):
            self.fail(f"'{variable.spelling}' is changed through a pointer")
        self.assigned.add(variable)
        if isinstance(value, Address):
            self.known[variable] = self._pinned(value)
            return
        if value.type.dtype.is_float and self.is_invariant(value.expr) and not isinstance(value.expr, Const | Var):
            name = self.builder.var(variable.name, value.type.dtype)
            self.hoisted[name], value = value.expr, Number(name, value.type)
        self.builder.store(self._storage(variable)[()], value.exact)
        is_cheap = value.is_wide or (isinstance(value.expr, Const | Var) and self.is_invariant(value.expr))
        self.known[variable] = value if is_cheap else None

    def forget(self, variables: Iterable[Declaration]) -> None:
        self.known.update(dict.fromkeys(variables))

    def restore(self, variable: Declaration) -> None:
        """A private copy ends. polyc has changed the original instead, so the store made here must turn out dead."""
        self.forget([variable])
        if isinstance(variable.type, Scalar):
            original = Buffer(self.builder.name("original"), variable.type.dtype)
            self.originals[original] = variable
            self.builder.store(self._storage(variable)[()], original[()])

    @contextmanager
    def repeating(self, changing: Iterable[Declaration]) -> Iterator[None]:
        """Translate code that runs any number of times, and changes only these variables."""
        variables = set(changing)
        before = dict(self.known)
        self.forget(variables)
        self._changing.append(variables)
        try:
            yield
        finally:
            self._changing.pop()
            self.known = before
        self.forget(variables)

    def merge(self, condition: Expr, then: dict[Declaration, Value | None]) -> None:
        """Join the knowledge at the end of a first branch with that of the second, which has just been translated."""
        is_wide = Number(condition, Scalar(INDEX, "")).is_wide
        for variable in {**then, **self.known}:
            first, second = then.get(variable), self.known.get(variable)
            if is_wide and isinstance(first, Number) and isinstance(second, Number) and first != second:
                both_wide = first.is_wide and second.is_wide and first.type.dtype.is_integer
                chosen = Number(build.select(condition, first.wide, second.wide), first.type) if both_wide else None
                self.known[variable] = chosen
            else:
                self.known[variable] = first if first == second else None

    def parameter(self, stem: str, spelling: str, scalar: Scalar | None = None) -> Var:
        var = self.builder.var(stem, INDEX if scalar is None or scalar.dtype.is_integer else scalar.dtype)
        self.inputs[var] = spelling
        return var

    def require_type(self, spelling: str, scalar: Scalar) -> None:
        """Have the C compiler confirm a type, in case a dialect has misled polyc."""
        self.requirements[f"__builtin_types_compatible_p(__typeof__({spelling}), {scalar.spelling})"] = None

    def _storage(self, variable: Declaration) -> Buffer:
        if variable not in self.storage:
            assert isinstance(variable.type, Scalar)
            self.storage[variable] = Buffer(self.builder.name(variable.name), variable.type.dtype, label=variable.name)
        return self.storage[variable]

    def _entry(self, variable: Declaration) -> Value:
        ctype = variable.type
        if isinstance(ctype, Pointer):
            return Address(Element(variable, (build.ZERO,), ctype.target))
        if not isinstance(ctype, Scalar):
            self.fail(f"'{variable.spelling}' has {describe(ctype)}")
        self.require_type(variable.spelling, ctype)
        if variable in self.constants:
            value = Number.of(build.const(self.constants[variable]), ctype)
            self.requirements[f"(long long)({variable.spelling}) == {self.constants[variable]}"] = None
            return value
        var = self.parameter(variable.name, variable.spelling, ctype)
        if ctype.dtype.size < INDEX.size:
            self.ranges[var] = ctype.dtype.limits
        return Number(var, ctype)

    def _pinned(self, address: Address) -> Address:
        """The same address, with its subscripts saved, since what they load may change."""
        path = list(address.element.path)
        for axis, step in enumerate(path):
            if isinstance(step, Expr) and not is_pure(step):
                saved = Declaration("offset", Scalar(INDEX, "long"), "automatic", self.scope, "")
                self.anonymous.append(saved)
                path[axis] = self._storage(saved)[()]
                self.builder.store(self._storage(saved)[()], step)
        return Address(Element(address.element.root, tuple(path), address.element.type))

    # Facts about index expressions

    def is_invariant(self, expr: Expr) -> bool:
        """Does it depend on the parameters alone?"""
        return is_pure(expr) and all(var in self.inputs or var in self.hoisted for var in find(expr, Var))

    def is_affine(self, expr: Expr) -> bool:
        if isinstance(expr, Const | Var):
            return expr in self.affine_counters or self.is_invariant(expr)
        if isinstance(expr, Select):
            return all(map(self.is_affine, (expr.condition, expr.then, expr.otherwise)))
        if not isinstance(expr, Op):
            return False
        factor = expr.args[0 if expr.name == "mul" else -1]
        if expr.name in ("mul", *_DIVISIONS) and isinstance(factor, Const):
            return abs(factor.value) <= _LARGEST_FACTOR and all(map(self.is_affine, expr.args))
        return all(map(self.is_affine, expr.args)) if expr.name in _AFFINE_OPERATIONS else self.is_invariant(expr)

    def range_of(self, expr: Expr) -> Range:
        """Bounds that hold with no assumption."""
        return value_range(expr, self.ranges.get)

    def assume(self, expr: Expr, limits: Range, in_subscript: bool = False) -> bool:
        """Arrange for a test that `expr` always lies within the limits here. False if no such test can be made."""
        if isinstance(expr, Const | Var):
            low, high = self.range_of(expr)
            is_certain = limits[0] <= low and high <= limits[1]
            if is_certain or low == high:
                return is_certain
        counted = in_subscript and all(var in self.affine_counters or var in self.inputs for var in find(expr, Var))
        if not self.may_assume or not (counted or self.is_affine(expr)):
            return False
        probe = Buffer(self.builder.name("probe"), INDEX, (build.ONE,))
        self.probes[probe] = Limits(limits[0], min(limits[1], INDEX.limits[1]))
        self.builder.store(probe[expr], build.ZERO)
        return True
