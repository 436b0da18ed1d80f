"""Which calls are so short that they should keep the GIL and stay on one thread."""

from __future__ import annotations

from math import inf, prod

from polyc.ir import INDEX, Allocate, Body, Const, Expr, For, Function, Guard, If, Let, Op, Select, Var, While, build

#: Statements run. A call of so few cannot gain from threads.
TINY = 1 << 11
#: Giving up the GIL and watching for Ctrl-C take three system calls, which is a tenth of the time of this many.
BRIEF = 1 << 16


def runs_at_most(function: Function, statements: int) -> Expr:
    """A condition on the parameters under which a call is sure to run no more statements than this."""
    integers = [param for param in function.params if isinstance(param, Var) and param.dtype.is_integer]
    bound = 0
    sizes: list[Expr] = []
    for attempt in (1 << power for power in range(statements.bit_length())):
        counter = _Counter(dict.fromkeys(integers, attempt), statements)
        if not counter.work(function.body) <= statements:
            break
        bound, sizes = attempt, [build.cast(var, INDEX) for var in integers if var in counter.used]
        if not sizes:
            break
    if not bound:
        return build.FALSE
    return build.all_of(build.le(-bound, size) & build.le(size, bound) for size in sizes)


class _Counter:
    """Upper bounds on the statements run, from upper bounds on the magnitudes of variables. Past the `limit`, inf."""

    def __init__(self, magnitudes: dict[Var, float], limit: int) -> None:
        self._magnitudes = magnitudes
        self._limit = limit
        self._definitions: dict[Var, Expr] = {}
        self.used: set[Var] = set()

    def work(self, body: Body) -> float:
        total = 0.0
        for statement in body:
            if isinstance(statement, For):
                ends = self._magnitude(statement.start), self._magnitude(statement.stop)
                self._magnitudes[statement.var] = max(ends)
                trips = min(sum(ends), self._magnitude(statement.stop - statement.start)) / abs(statement.step)
                total += (trips + 1) * self.work(statement.body) + trips
            elif isinstance(statement, If):
                total += max(self.work(statement.then), self.work(statement.otherwise))
            elif isinstance(statement, Let):
                self._definitions[statement.var] = statement.value
                total += self.work(statement.body)
            elif isinstance(statement, While):
                return inf
            else:
                total += self.work(getattr(statement, "body", ())) + (not isinstance(statement, Allocate))
            if not total <= self._limit:
                return inf
        return total

    def _magnitude(self, expr: Expr) -> float:
        match expr:
            case Const():
                return abs(expr.value)
            case Var() if expr in self._definitions:
                return self._magnitude(self._definitions[expr])
            case Var():
                self.used.add(expr)
                return self._magnitudes.get(expr, inf)
            case Guard():
                return self._magnitude(expr.value)
            case Select():
                return max(self._magnitude(expr.then), self._magnitude(expr.otherwise))
            case Op(name="add" | "sub"):
                return sum(map(self._magnitude, expr.args))
            case Op(name="mul"):
                return prod(max(1, self._magnitude(arg)) for arg in expr.args)
            case Op(name="min" | "max" | "neg" | "abs" | "floordiv" | "mod" | "truncdiv" | "rem" | "where"):
                return max(self._magnitude(arg) for arg in expr.args if arg.dtype is expr.dtype)
            case Op(name="cast", dtype=dtype) if dtype is INDEX:
                return self._magnitude(expr.args[0])
        return inf
