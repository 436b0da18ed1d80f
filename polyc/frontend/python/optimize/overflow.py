"""Confirming that Python ints stay within 64 bits, from the ranges of the variables of a finished draft."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable, Iterator
from math import prod

from polyc.frontend.python.state.draft import Loop, Name, Place, Repeat, Write, places
from polyc.frontend.python.state.values import Shape, at_indices
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import INDEX, Buffer, Const, Expr, Guard, Load, Op, Select, Var, build
from polyc.ir.algebra import Linear, linear
from polyc.ir.analysis.bounds import Range, exact_range, hull, value_range, within
from polyc.ir.traversal import find

#: No memory holds an array with a longer axis. An integer argument that is a size is assumed to be as small.
SIZE_BITS = 48
#: Products of sizes are assumed to be this small. A constant factor counts as a size up to `_FACTOR_BITS`.
_PRODUCT_BITS = 60
_FACTOR_BITS = 20
#: So are sums over a loop, if a term is a size or has at most `_TERM_BITS`.
_SUM_BITS = 62
_TERM_BITS = 32
#: Python would take years to run one statement this often.
_MOST_ROUNDS = 1 << 52


def wrong_guesses(ws: Workspace) -> set[Hashable]:
    """The subjects of the guesses that cannot be confirmed. Confirming one may add assumptions on sizes."""
    if not ws.guesses.made:
        return set()
    ranges, wrong = Ranges(ws), set()
    for subject, operation in dict.fromkeys(ws.guesses.made):
        if subject not in wrong and (operation is None or not ranges.fits(operation)):
            wrong.add(subject)
    return wrong


class Ranges:
    """The values that each counter, named value and scalar variable takes in a whole run."""

    def __init__(self, ws: Workspace) -> None:
        self._ws = ws
        self._loops: dict[Expr, Loop] = {}
        self._names: dict[Expr, Expr] = {}
        self._writes: dict[Buffer, list[tuple[Expr, Place]]] = defaultdict(list)
        for place in places(ws.items):
            match place.item:
                case Loop(counter=counter) as loop:
                    self._loops[counter] = loop
                case Name(var=var, value=value):
                    self._names[var] = value
                case Write(target=target, value=value) if target.buffer in ws.locals and not target.indices:
                    self._writes[target.buffer].append((value, place))
        self._known: dict[Expr, Range | None] = {}
        self._sources: dict[Buffer, set[Buffer]] = {}

    def fits(self, operation: Op) -> bool:
        return within(exact_range(operation, self._look_up), INDEX) or self._look_up(operation) is not None

    def fits_throughout(self, element: Op, shape: Shape) -> bool:
        """Like `fits`, for each element of an array."""
        counters = [self._ws.builder.var("@i") for _ in shape]
        for counter, extent in zip(counters, shape):
            self._loops[counter] = Loop(self._ws.location, counter, build.ZERO, extent, 1, "", [])
        value = at_indices(element, counters)
        return not isinstance(value, Op) or self.fits(value)

    def _range(self, expr: Expr) -> Range:
        return value_range(expr, self._look_up)

    def _look_up(self, expr: Expr) -> Range | None:
        if expr not in self._known:
            self._known[expr] = None  # A variable that depends on itself may have any value.
            self._known[expr] = self._find(expr)
        return self._known[expr]

    def _find(self, expr: Expr) -> Range | None:
        ws = self._ws
        if isinstance(expr, Load) and expr.buffer in self._writes:
            return self._of_variable(expr.buffer)
        if isinstance(expr, Op) and expr.name == "mul" and expr.dtype is INDEX:
            low, high = exact_range(expr, self._look_up)
            if max(-low, high) >> _PRODUCT_BITS and self._magnitude(expr) is not None:
                return -(1 << _PRODUCT_BITS) if low < 0 else 0, 1 << _PRODUCT_BITS
        if not isinstance(expr, Var):
            return None
        if expr in ws.fixed:
            return self._range(ws.fixed[expr])
        if expr in ws.heap.sizes:
            return 0, 1 << SIZE_BITS
        if expr in self._names:
            return self._range(self._names[expr])
        if expr in self._loops:
            loop = self._loops[expr]
            start, stop = self._range(loop.start), self._range(loop.stop)
            low, high = (start[0], stop[1] - 1) if loop.step > 0 else (stop[0] + 1, start[1])
            return low, max(low, high)
        if expr.dtype is not INDEX or not ws.prover.is_parametric(expr):
            return None
        if expr not in ws.integer_arguments:
            return 0, 1 << SIZE_BITS
        # Both are at least 0. Written like this, the bounds stay out of the polyhedral model.
        is_small = build.le(0, (expr + (1 << SIZE_BITS)) | ((1 << SIZE_BITS) - expr))
        return (-(1 << SIZE_BITS), 1 << SIZE_BITS) if self._assume(is_small) else None

    def _assume(self, condition: Expr) -> bool:
        return bool(self._ws.parameters.example(condition)) and self._ws.parameters.decide(condition)

    def _magnitude(self, expr: Expr) -> Expr | None:
        """An expression of the sizes that is at least |expr|. Each product in it is assumed to be small."""
        expr = self._ws.fixed.get(expr, expr) if isinstance(expr, Var) else expr
        if isinstance(expr, Const):
            return Const(abs(expr.value)) if abs(expr.value) <= 1 << _FACTOR_BITS else None
        if expr in self._names:
            return self._magnitude(self._names[expr])
        if expr in self._loops:
            name, parts = "max", [self._loops[expr].start, self._loops[expr].stop]
        elif isinstance(expr, Var):
            return build.op("abs", expr) if self._ws.prover.is_parametric(expr) and self._look_up(expr) else None
        elif isinstance(expr, Select):
            name, parts = "max", [expr.then, expr.otherwise]
        elif isinstance(expr, Op) and expr.name in ("floordiv", "mod", "neg", "abs"):
            return self._magnitude(expr.args[-1 if expr.name == "mod" else 0])
        elif isinstance(expr, Op) and expr.name in ("add", "sub", "mul", "min", "max"):
            name, parts = {"sub": "add", "min": "max"}.get(expr.name, expr.name), list(expr.args)
        else:
            return None
        first, last = map(self._magnitude, parts)
        if first is None or last is None:
            return None
        if name == "mul":
            is_small = self._assume(build.le(first, (1 << _PRODUCT_BITS) // build.maximum(last, 1)))
        else:
            is_small = within(exact_range(Op(name, (first, last), INDEX), self._look_up), INDEX)
        return build.op(name, first, last) if is_small else None

    def _of_variable(self, cell: Buffer) -> Range | None:
        """Its initial values, widened by each step `x = y + d` of a recurrence, times the rounds that take it."""
        starts: list[Range] = []
        down = up = 0
        family = [cell]
        for member in family:
            for value, place in self._writes[member]:
                for arm in _arms(value):
                    terms = linear(arm).terms if arm.dtype is INDEX else {}
                    running = next((x for x, c in terms.items() if c == 1 and self._recurs(x, cell)), None)
                    if not isinstance(running, Load):
                        starts.append(self._range(arm))
                        continue
                    low, high = self._total((linear(arm) - Linear({running: 1})).expr(), place)
                    down, up = down + low, up + high
                    if running.buffer not in family:
                        family.append(running.buffer)
        if not starts:
            return None
        low, high = hull(starts)
        return (low + down, high + up) if within((low + down, high + up), cell.dtype) else None

    def _recurs(self, atom: Expr, cell: Buffer) -> bool:
        """Is it a variable whose value may come from the cell's?"""
        if not isinstance(atom, Load) or atom.buffer not in self._writes:
            return False
        if atom.buffer not in self._sources:
            found: set[Buffer] = set()
            pending = [atom.buffer]
            while pending:
                values = tuple(value for value, _ in self._writes.get(pending.pop(), ()))
                new = {load.buffer for load in find(values, Load)} - found
                found |= new
                pending += new
            self._sources[atom.buffer] = found
        return cell in self._sources[atom.buffer]

    def _total(self, step: Expr, place: Place) -> Range:
        """Bounds on each partial sum of the values that the step has at this place."""
        around = list(_loops_around(place))
        low, high = hull((self._range(step), (0, 0)))
        rounds = prod(map(self._rounds, around))
        if not all(isinstance(x, Loop) and isinstance(self._ws.current(x.stop - x.start), Const) for x in around):
            rounds = min(rounds, _MOST_ROUNDS)
        greatest = max(-low, high)
        if greatest * rounds >> _SUM_BITS and all(isinstance(loop, Loop) for loop in around):
            term = self._magnitude(step) if greatest >> _TERM_BITS else Const(greatest)
            count = self._magnitude(build.product(x.stop - x.start for x in around if isinstance(x, Loop)))
            if term and count and self._assume(build.le(count, (1 << _SUM_BITS) // build.maximum(term, 1))):
                return -(1 << _SUM_BITS) if low else 0, 1 << _SUM_BITS if high else 0
        return low * rounds, high * rounds

    def _rounds(self, loop: Loop | Repeat) -> int:
        if isinstance(loop, Repeat):
            return _MOST_ROUNDS
        low, high = self._range(loop.counter)
        return (high - low) // abs(loop.step) + 1


def _loops_around(place: Place) -> Iterator[Loop | Repeat]:
    while place.parent is not None:
        place = place.parent
        if isinstance(place.item, Loop | Repeat):
            yield place.item


def _arms(value: Expr) -> Iterator[Expr]:
    """Expressions of which one gives the value."""
    if isinstance(value, Select):
        yield from (*_arms(value.then), *_arms(value.otherwise))
    elif isinstance(value, Guard):
        yield from _arms(value.value)
    elif isinstance(value, Op) and value.name in ("min", "max"):
        yield from (arm for arg in value.args for arm in _arms(arg))
    else:
        yield value
