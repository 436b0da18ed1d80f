"""What the passes share while they write code: the target, fresh names, and the statements so far."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

from polyc.hardware import Machine
from polyc.ir import Allocate, Body, Buffer, Const, DType, Expr, For, Function, If, Let, Stmt, Store, Var
from polyc.ir.builder import Builder
from polyc.ir.traversal import buffers_read, is_pure, walk
from polyc.vector.analysis.effects import has_loops, statements

#: Emits some statements when called.
Writer = Callable[[], object]


class Unvectorizable(Exception):
    """The loop holds something that has no vector form. It is left to run plainly."""


class Emitter(Builder):
    def __init__(self, function: Function, machine: Machine) -> None:
        super().__init__(function.location)
        self.machine = machine
        self.mode = function.mode
        self.exact_shapes = function.exact_shapes
        self.parameters = set(function.params)
        #: For each scalar of a reduction, its vectors of partial results, by their lanes and position in a block.
        self.partials: dict[Buffer, dict[tuple[int, int], Buffer]] = {}
        #: The arrays that a loop nest reads as well as writes, and so probably goes over many times.
        self.revisited = _revisited(function.body)
        #: The plain loops around the code that is being worked on, outermost first.
        self.around: list[For] = []
        self._names.update(node.name for node in walk(function) if isinstance(node, Var | Buffer))

    @property
    def has_masked_loads(self) -> bool:
        return "avx" in self.machine.features or self.has_cheap_masked_stores

    @property
    def has_cheap_masked_stores(self) -> bool:
        return "avx512f" in self.machine.features

    def collect(self, write: Writer) -> Body:
        """What `write` emits, as a body of its own."""
        bodies: list[Body] = []
        with self.scope(bodies.append):
            write()
        return bodies[0]

    def bind(self, stem: str, value: Expr) -> Expr:
        """`value`, evaluated here and once."""
        return value if isinstance(value, Const | Var) else self.let(stem, value)

    def declare(self, buffer: Buffer) -> Buffer:
        """Allocate `buffer` until the current scope ends."""
        location = self.location
        self._scopes[-1].append(lambda body: Allocate(buffer, body, location))
        return buffer

    def register(self, stem: str, dtype: DType, lanes: int = 1) -> Buffer:
        """A mutable scalar or vector that lives until the current scope ends."""
        return self.declare(Buffer(self.name(stem), dtype, lanes=lanes))

    def branch(self, condition: Expr, then: Writer, otherwise: Writer = lambda: None) -> None:
        """An `If`. An arm that cannot be taken is not written."""
        if isinstance(condition, Const):
            self.emit(*self.collect(then if condition.value else otherwise))
            return
        location, arms = self.location, (self.collect(then), self.collect(otherwise))
        if any(arms):
            self.emit(If(condition, *arms, location))

    def with_pure_bounds(self, loop: For) -> Stmt:
        """The loop, inside a `Let` for each bound that loads or may fail."""
        bounds = [bound if is_pure(bound) else self.var("bound") for bound in (loop.start, loop.stop)]
        result: Stmt = replace(loop, start=bounds[0], stop=bounds[1])
        for name, bound in ((bounds[1], loop.stop), (bounds[0], loop.start)):
            if isinstance(name, Var) and name != bound:
                result = Let(name, bound, (result,), loop.location)
        return result

    def repeat(
        self, model: For, start: Expr, stop: Expr, write: Callable[[Expr], object], parallel: bool = False
    ) -> None:
        """A loop in unit steps that stands for part of `model`. It vanishes if it runs at most once."""
        trips = stop - start
        if isinstance(trips, Const) and trips.value <= 1:
            if trips.value == 1:
                self.emit(*self.collect(lambda: write(start)))
            return
        counter = self.var(model.var.name)
        body = self.collect(lambda: write(counter))
        self.emit(For(counter, start, stop, body, 1, model.label, model.location, parallel))


def _revisited(body: Body) -> set[Buffer]:
    found: set[Buffer] = set()
    inner: set[int] = set()
    for loop in statements(body, For):
        if id(loop) not in inner and has_loops(loop.body):
            inner.update(map(id, statements(loop, For)))
            found |= buffers_read(loop) & {store.buffer for store in statements(loop, Store)}
    return found
