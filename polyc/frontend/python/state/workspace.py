"""The state of a translation: the draft being written, what is known at its end, and the function's parameters."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple, NoReturn

from polyc.errors import ShapeError
from polyc.frontend.forms import passed_arrays
from polyc.frontend.interface import Argument, Overflow, Path
from polyc.frontend.parameters import Parameters
from polyc.frontend.python.state.draft import (
    Declare,
    Fold,
    Item,
    Items,
    Leave,
    Loop,
    Name,
    Region,
    Require,
    Slot,
    Write,
)
from polyc.frontend.python.state.facts import Facts, Prover, facts_of, range_facts
from polyc.frontend.python.state.guesses import Guesses
from polyc.frontend.python.state.heap import Heap, Lessons
from polyc.frontend.python.state.refusals import Refusals
from polyc.frontend.python.state.values import Array, Number, axis_vars, describe, refuse
from polyc.frontend.python.state.versions import Versions
from polyc.graph import shapes
from polyc.graph.ops import Lazy, Lowering
from polyc.graph.ops.lazy import Element, computing_type
from polyc.ir import BOOL, INDEX, Buffer, Const, DType, Expr, Fault, FloatMode, Guard, Load, Op, Status, Var, build
from polyc.ir.algebra import Linear, linear
from polyc.ir.analysis.bounds import value_range
from polyc.ir.builder import Builder
from polyc.ir.heap import HeapBuffer
from polyc.ir.interpreter import evaluate
from polyc.ir.operations import identity
from polyc.ir.traversal import free_vars, is_pure, rewrite, substitute, walk
from polyc.limits import MOST_LOOP_DEPTH
from polyc.source import Location


class Fails(Exception):
    """The code being translated is sure to raise here, so nothing after it runs."""


class Mark(NamedTuple):
    items: int
    bound: int
    facts: Facts


class Names(Builder):
    """Unique names in constant time. Operators read the present `location` here."""

    def __init__(self) -> None:
        super().__init__()
        self._uses: Counter[str] = Counter()

    def name(self, stem: str) -> str:
        while True:
            self._uses[stem] += 1
            name = stem if self._uses[stem] == 1 else f"{stem}_{self._uses[stem]}"
            if name not in self._names:
                self._names.add(name)
                return name

    def release(self, stem: str, name: str) -> None:
        self._uses[stem] -= 1
        self._names.remove(name)


class Workspace(Lowering):
    """Operators of the graph's table run in this context, on lazy tensors that `lazy_of` makes of values."""

    builder: Names

    def __init__(self, arguments: Sequence[Argument], names: Sequence[str], mode: FloatMode, lessons: Lessons) -> None:
        super().__init__(Names())
        self.mode = mode
        self.parameters = Parameters(arguments, names, self.builder.name)
        self.prover = Prover(self.parameters)
        self.guesses = Guesses()
        self.heap = Heap(lessons)
        self.refusals = Refusals()
        #: The place in the source of the operation being translated, which is the subject of guesses about it.
        self.site: Hashable = None
        #: The statements that NumPy would not warn of, because of `np.errstate`.
        self.quiet: set[Location] = set()
        self.overflows: dict[tuple[Location, str], Overflow] = {}
        #: The syntax trees of the user's functions that have been called.
        self.called: set[Any] = set()
        self.items: Items = []
        self.facts: Facts = ()
        #: Whether `prange` is a promise in the function being translated, or just `range`.
        self.trusts_prange = True
        #: The constants that some variable holds on some paths only.
        self.choices: list[Any] = []
        #: The tag of each kind of value that a variant may hold.
        self.kinds: dict[Hashable, int] = {}
        #: What to call the next temporary.
        self.stem = "tmp"
        #: Grows whenever something that an earlier expression read may have changed.
        self.epoch = 0
        #: The number of branches and loops around the end of the draft, and of loops alone.
        self.depth = self.loop_depth = 0
        #: The number of recursive functions around it.
        self.procedure_depth = 0
        #: Local buffers, each with its number in order of creation.
        self.locals: dict[Buffer, int] = {}
        #: Temporaries, each with its element and the epoch when that was right.
        self.definitions: dict[Buffer, tuple[Expr, int]] = {}
        #: Buffers that must not be written, each with the reason.
        self.frozen: dict[Buffer, str] = {}
        #: Variables of the loop IR whose scope has ended.
        self.hidden: set[Var] = set()
        #: Integer and boolean arguments, and those of them that have become constants.
        self.integer_arguments: dict[Var, Path] = {}
        self.fixed: dict[Var, Expr] = {}
        #: Inlines a function of Python source. The interpreter sets it.
        self.call: Callable[..., Any]
        #: Buffers that something other than a variable refers to, such as a loop over their rows.
        self.shared: set[Buffer] = set()
        #: The start of the function, and the cells that hold the addresses of each random generator opened there.
        self.prologue = self.slot()
        self.generators: dict[Any, Array] = {}
        #: The exceptions that the `try` statements around this place catch.
        self.caught: tuple[type, ...] = ()
        #: The statements with two versions that come before this place, in the blocks around it.
        self.versions: list[Versions] = []
        self._named: dict[tuple[Expr, int], Var] = {}
        self._has_jumped = False
        #: The variables whose scope ends with the present list.
        self.bound: list[Var] = []
        self._counters: list[tuple[str, Var]] = []

    # Writing the draft

    @property
    def location(self) -> Location:
        return self.builder.location

    def emit(self, item: Item) -> None:
        self.items.append(item)

    @contextmanager
    def inside(self, items: Items, facts: Facts = ()) -> Iterator[Items]:
        """Write to the end of another list, where these further facts hold."""
        outer = self.items, self.facts, self.bound
        self.items, self.facts, self.bound = items, self.facts + facts, []
        self.depth += 1
        try:
            yield items
        finally:
            self.hidden.update(self.bound)
            self.items, self.facts, self.bound = outer
            self.depth -= 1

    def mark(self) -> Mark:
        return Mark(len(self.items), len(self.bound), self.facts)

    def enclose(self, mark: Mark, label: str) -> None:
        """Make a region of what has been written since the mark."""
        self.items[mark.items :] = [Region(self.location, label, self.items[mark.items :])]
        self.hidden.update(self.bound[mark.bound :])
        del self.bound[mark.bound :]
        self.facts = mark.facts

    def leave(self, label: str) -> None:
        self.emit(Leave(self.location, label))
        self._has_jumped = True

    def slot(self) -> Slot:
        slot = Slot(self.location)
        self.emit(slot)
        return slot

    @contextmanager
    def loop_body(self, counter: Var | None, facts: Facts) -> Iterator[Items]:
        if self.loop_depth == MOST_LOOP_DEPTH:
            refuse(f"loops are nested more than {MOST_LOOP_DEPTH} deep, counting those of the functions called")
        self.loop_depth += 1
        self.epoch += 1
        try:
            with self.inside([], facts) as body:
                self.bound += [counter] if counter else []
                yield body
        finally:
            self.loop_depth -= 1
            self.epoch += 1

    @contextmanager
    def loop(self, label: str, extent: Expr) -> Iterator[Var]:
        counter = self.counter(label)
        with self.loop_body(counter, range_facts(counter, build.ZERO, extent)) as body:
            yield counter
        self.emit(Loop(self.location, counter, build.ZERO, extent, 1, label, body))

    def counter(self, label: str) -> Var:
        counter = self.builder.var(label)
        self.hidden.discard(counter)
        self._counters.append((label, counter))
        return counter

    def counter_mark(self) -> int:
        return len(self._counters)

    def release_counters(self, mark: int) -> None:
        """The loops written since the mark are thrown away, so their counters' names are free again."""
        while len(self._counters) > mark:
            label, counter = self._counters.pop()
            self.builder.release(label, counter.name)

    def buffer(self, stem: str, dtype: DType, shape: Sequence[Expr] = ()) -> Buffer:
        """The arguments in its shape become sizes now: fixing one later would make it another buffer."""
        buffer = Buffer(self.builder.name(stem), dtype, tuple(map(self._specialized, shape)), label=stem)
        self.locals[buffer] = len(self.locals)
        return buffer

    def is_own(self, buffer: Buffer) -> bool:
        """Has the function laid it out, and not its caller?"""
        return buffer in self.locals or isinstance(buffer, HeapBuffer) and buffer != passed_arrays(buffer.dtype)

    def allocate(self, dtype: DType, shape: Sequence[Expr], stem: str = "") -> Array:
        """A new array with unspecified contents."""
        buffer = self.buffer(stem or self.stem, dtype, shape)
        self.emit(Declare(self.location, buffer))
        return Array.of(buffer)

    def require_writable(self, buffer: Buffer) -> None:
        if buffer in self.frozen:
            self.heap.lessons.learn(self.heap.thaws.get(buffer))
            refuse(self.frozen[buffer])

    def write(self, target: Load, value: Expr, extents: Sequence[Expr] = ()) -> None:
        self.require_writable(target.buffer)
        self.epoch += 1
        self.emit(Write(self.location, target, value, tuple(extents), self.facts))

    def store(self, cell: Any, value: Any) -> None:
        """Give a scalar variable its value."""
        self.emit(Write(self.location, cell[()], value, (), self.facts))

    def define(self, shape: Sequence[Expr], element: Expr, stem: str = "", c_order: bool = True) -> Array:
        """A new array with this element at `axis_vars`. It takes memory only if inlining finds that it must."""
        array = Array.of(self.buffer(stem or self.stem, element.dtype, shape), c_order)
        assert isinstance(array.element, Load)
        self.emit(Write(self.location, array.element, element, array.shape, self.facts, defines=True))
        self.definitions[array.element.buffer] = element, self.epoch
        return array

    def copy_of(self, array: Array, stem: str = "tmp") -> Array:
        return self.define(array.shape, array.element, stem, array.c_order)

    def hold(self, number: Number) -> Number:
        """The number as it is now, whatever is written later."""
        expr = number.expr
        if is_pure(expr) or isinstance(expr, Load) and not expr.indices and expr.buffer in self.definitions:
            return Number(expr, number.weak, mixture=number.mixture)
        return Number(self.define((), expr, "tmp").element, number.weak, mixture=number.mixture)

    def let(self, stem: str, value: Expr) -> Var:
        """A name for the present value. Asking again, with nothing written in between, gives the same name."""
        var = self._named.get((value, self.epoch))
        if var is None or var in self.hidden:
            var = self._named[value, self.epoch] = self.builder.var(stem, value.dtype)
            self.emit(Name(self.location, var, value))
            self.bound.append(var)
            if value.dtype is INDEX and value_range(value)[0] >= 0:
                self.prover.learn(var, var)
            if value.dtype is INDEX and is_pure(value):
                self.prover.learn(var, var - value, value - var)
        return var

    def pure(self, value: Expr, stem: str = "index") -> Expr:
        """The index expression, with a name for each term that loads or may fail."""
        form = linear(value)
        terms = {atom if is_pure(atom) else self.let(stem, atom): c for atom, c in form.terms.items()}
        return Linear(terms, form.constant).expr()

    # Failing at run time

    def fault(self, status: Status, message: str) -> Fault:
        return Fault(status, message, self.location)

    def fail(self, status: Status, message: str) -> NoReturn:
        if status is Status.SHAPE and not self.depth and not self._has_jumped:
            raise ShapeError(f"{message} ({self.location})")
        self.emit(Require(self.location, build.FALSE, self.fault(status, message)))
        raise Fails

    def check(self, condition: Expr, status: Status, message: str) -> None:
        if condition == build.FALSE:
            self.fail(status, message)
        if not self.follows(condition):
            self.emit(Require(self.location, condition, self.fault(status, message)))
            self.facts += facts_of(condition)

    def guarded(self, condition: Expr, value: Expr, status: Status, message: str) -> Expr:
        """The value, once the condition has held. A pure value stays pure if the condition can be checked now."""
        if is_pure(condition) and not any(var.name.startswith("@") for var in free_vars(condition)):
            self.check(condition, status, message)
            return value
        return Guard(condition, value, self.fault(status, message))

    # What is known

    def holds(self, claim: Expr) -> bool:
        """Is `claim >= 0` here?"""
        return self.prover.proves(claim, self.facts, speculate=True)

    def follows(self, condition: Expr) -> bool:
        if not isinstance(condition, Op) or not is_pure(condition):
            return condition == build.TRUE
        first, last = condition.args[0], condition.args[-1]
        if condition.name == "and":
            return self.follows(first) and self.follows(last)
        if condition.name == "or":
            return self.follows(first) or self.follows(last)
        if condition.name == "ne" and first.dtype is INDEX:
            return self.holds(first - last - 1) or self.holds(last - first - 1)
        claims = facts_of(condition) if condition.name in ("lt", "le", "eq") else ()
        return bool(claims) and all(map(self.holds, claims))

    def not_negative(self, size: Expr) -> Expr:
        return size if self.holds(size) else build.maximum(size, 0)

    # Integers that shape the code

    def position(self, value: Any, what: str = "an index") -> Expr:
        """An integer that is used as a subscript, a bound or an extent. The arguments in it become sizes."""
        if isinstance(value, Array) and not value.shape:
            value = Number(value.element)
        if not isinstance(value, Number) or not (value.dtype.is_integer or value.weak and value.dtype is BOOL):
            refuse(f"{what} must be an integer, not {describe(value)}")
        self.guesses.require_exact(value)
        expr = value.expr
        if isinstance(expr, Const):
            return Const(max(-(1 << 62), min(int(expr.value), 1 << 62)))
        if expr.dtype is DType.UINT64:
            expr = build.minimum(expr, 1 << 62)
        return build.cast(self._specialized(expr) if is_pure(expr) else expr, INDEX)

    def size(self, value: Any, what: str = "a size") -> Expr:
        """Like `position`, and pure."""
        return self.pure(self.position(value, what), "size")

    def known(self, number: Number) -> Any:
        """The value of a number, if fixing integer arguments makes it a constant, and otherwise None."""
        variables = free_vars(number.expr)
        if not is_pure(number.expr) or not all(var in self.integer_arguments for var in variables):
            return None
        values = {var: build.const(self.parameters.fix(self.integer_arguments[var]), var.dtype) for var in variables}
        self.fixed.update({var: value for var, value in values.items() if not self.prover.is_parametric(var)})
        return Number(rewrite(substitute(number.expr, values), fold_constants)).constant

    def is_static(self, value: Any) -> bool:
        """Would `static` take it?"""
        if not isinstance(value, Number):
            return not isinstance(value, Array)
        is_fixable = is_pure(value.expr) and all(var in self.integer_arguments for var in free_vars(value.expr))
        return is_fixable or self.prover.is_parametric(value.expr)

    def static(self, value: Any, what: str) -> Any:
        """The Python object for something that must be known at compile time, such as an axis."""
        if isinstance(value, tuple):
            return tuple(self.static(item, what) for item in value)
        if not isinstance(value, Number | Array):
            return value
        known = self.known(value) if isinstance(value, Number) else None
        if known is None and isinstance(value, Number) and self.prover.is_parametric(value.expr):
            known = self.parameters.example(value.expr)
            self.prover.decide(build.eq(value.expr, known))
        return refuse(f"{what} must be known at compile time") if known is None else known

    def current(self, expr: Expr) -> Expr:
        """The expression with constants for the arguments that are fixed by now."""
        fixed = substitute(expr, self.fixed)
        return expr if fixed is expr else rewrite(fixed, fold_constants)

    def _specialized(self, expr: Expr) -> Expr:
        for var in walk(expr):
            if isinstance(var, Var) and var in self.integer_arguments and var not in self.fixed:
                size = self.parameters.size(self.integer_arguments[var])
                if isinstance(size, Const):
                    self.fixed[var] = build.const(size.value, var.dtype)
                else:
                    self.prover.add_size(var)
        return self.current(expr)

    # The context of the operator table

    def lazy_of(self, value: Number | Array) -> Lazy:
        if isinstance(value, Number):
            return self.lazy(value.dtype, (), lambda _: value.expr)
        return self.lazy(value.dtype, value.shape, value.at)

    def value_of(self, tensor: Lazy, c_order: bool = True) -> Any:
        """A new array, or a NumPy scalar if the tensor has no dimensions."""
        tensor = self.settled(tensor)
        if not tensor.extents:
            return Number(tensor.at(()))
        return self.define(tensor.extents, tensor.at(axis_vars(tensor.ndim)), c_order=c_order)

    def materialize(self, value: Lazy, name: str = "") -> Lazy:
        element = value.at(axis_vars(value.ndim))
        if isinstance(element, Op) and isinstance(element.args[0], Fold):
            element = build.cast(self.define(value.extents, element.args[0], name).element, element.dtype)
        return self.lazy_of(self.define(value.extents, element, name))

    def fold(self, op: str, dtype: DType, extents: Sequence[Expr], labels: Sequence[str], term: Element) -> Expr:
        counters, total = tuple(self.builder.var("@k") for _ in extents), computing_type(dtype)
        initial = build.const(0 if op == "add" else identity(op, total), total)
        return build.cast(Fold(op, counters, tuple(extents), initial, build.cast(term(counters), total)), dtype)

    def require(self, condition: Expr, message: str) -> None:
        self.check(condition, Status.SHAPE, message)

    def same(self, first: Expr, second: Expr, message: str) -> Expr:
        if first != second and shapes.volume([first]) != shapes.volume([second]):
            self.require(build.eq(first, second), message)
        return min(first, second, key=lambda size: (not isinstance(size, Const), not isinstance(size, Var)))


def fold_constants(expr: Any) -> Const | None:
    """A rule for `rewrite`. It also folds the operations that `build` leaves, such as powers."""
    if isinstance(expr, Op) and not expr.dtype.is_storage_only and all(isinstance(arg, Const) for arg in expr.args):
        return build.const(evaluate(expr, {}), expr.dtype)
    return None
