"""When an iteration is idle: it changes nothing that outlives it, and neither fails nor leaves the loop."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from polyc.ir import Allocate, Body, Buffer, Check, Const, Expr, For, Guard, If, Let, Load, Op, Select, Store, build
from polyc.ir.operations import MATH_FUNCTIONS
from polyc.ir.traversal import buffers_written, find, map_children, rewrite, substitute, walk
from polyc.vector.analysis.effects import element, mentions, unconditional_loads
from polyc.vector.emitter import Unvectorizable

_EXACT_FUNCTIONS = {"sqrt", "floor", "ceil", "trunc", "rint", "round"}

#: A vector may round these differently from scalar code, and so overlook a hit.
_INEXACT = {*MATH_FUNCTIONS, "pow", "atan2", "hypot", "fusable_mul"} - _EXACT_FUNCTIONS

#: Unless the divisor is a constant, these are no quicker in a vector.
_DIVISIONS = {"floordiv", "mod", "truncdiv", "rem"}


@dataclass
class IdlePath:
    """The path through a loop's body on which no `if` holds, with local scalars replaced by their values.

    An iteration is idle if all of `valid` and `checks` hold, and the condition of none of the `branches`. No
    expression here chooses or fails, so each may be evaluated wherever its loads are in bounds.
    """

    #: The conditions, each with the statements that it leads to. Those are for matching, and not to be run.
    branches: list[tuple[Expr, Body]] = field(default_factory=list)
    #: Whether a hit can change the rest of its own iteration: it skips an `else`, or sets a local scalar.
    diverts: bool = False
    #: What the subscripts take for granted: that they are in range, and do not count from the end.
    valid: list[Expr] = field(default_factory=list)
    checks: list[Expr] = field(default_factory=list)
    #: What every iteration loads, idle or not, unless it fails or leaves.
    certain: set[Expr] = field(default_factory=set)

    @property
    def hit(self) -> Expr:
        """True at least where a valid iteration is not idle."""
        return build.any_of([*(condition for condition, _ in self.branches), *(~check for check in self.checks)])

    @property
    def loads(self) -> list[Load]:
        return [load for load in find(self.hit, Load) if load.indices]

    def follow(self, body: Body, values: dict[Expr, Expr], local: frozenset[Buffer] = frozenset()) -> None:
        for statement in body:
            match statement:
                case Let():
                    values[statement.var] = self._total(statement.value, values)
                    self.follow(statement.body, values, local)
                case Allocate() if not statement.buffer.shape:
                    self.follow(statement.body, values, local | {statement.buffer})
                case Store() if statement.buffer in local:
                    values[element(statement)] = self._total(statement.value, values)
                case Check():
                    self.checks.append(self._total(statement.condition, values))
                case If():
                    condition = self._total(statement.condition, values)
                    self.branches.append((condition, substitute(statement.then, values)))
                    self.diverts |= bool(statement.otherwise or local & buffers_written(statement.then))
                    self.follow(statement.otherwise, values, local)
                case _:
                    raise Unvectorizable
            if isinstance(statement, Allocate) and mentions(self.hit, statement.buffer):
                raise Unvectorizable  # It is read before it is set.

    def _total(self, original: Expr, values: dict[Expr, Expr]) -> Expr:
        """The same value where the checks hold, with both arms of each choice evaluated."""
        done: dict[Expr, Expr] = {}
        if not self.diverts:
            self.certain.update(substitute(tuple(unconditional_loads(original)), values))

        def visit(node: Any) -> Any:
            if node not in done:
                done[node] = self._total_node(node if isinstance(node, Load) else map_children(node, visit))
            return done[node]

        return visit(substitute(original, values))

    def _total_node(self, node: Any) -> Any:
        match node:
            case Load():
                return Load(node.buffer, tuple(map(self._subscript, node.indices)))
            case Guard():
                self.checks.append(node.condition)
                return node.value
            case Select() if node.otherwise == build.FALSE:
                return node.condition & node.then
            case Select() if node.dtype.is_storage_only:
                raise Unvectorizable
            case Select():
                return build.where(node.condition, node.then, node.otherwise)
        return node

    def _subscript(self, index: Expr) -> Expr:
        """A subscript that reads no array, on the assumption that each choice in it takes its second arm."""
        if any(load.indices for load in find(index, Load)):
            raise Unvectorizable

        def rule(node: Any) -> Expr | None:
            if isinstance(node, Guard):
                self.valid.append(node.condition)
                return node.value
            if isinstance(node, Select):
                self.valid.append(~node.condition)
                return node.otherwise
            return None

        return rewrite(index, rule)


def idle_path(loop: For) -> IdlePath:
    """Raises `Unvectorizable` if the path has an effect, or if vectors cannot test it exactly and cheaply."""
    path = IdlePath()
    path.follow(loop.body, {})
    for node in walk((path.hit, *path.valid)):
        if isinstance(node, Expr) and node.lanes > 1:
            raise Unvectorizable
        if isinstance(node, Op) and _is_unsuited(node) and mentions(node, loop.var):
            raise Unvectorizable
    return path


def _is_unsuited(op: Op) -> bool:
    return op.name in _INEXACT or op.name in _DIVISIONS and not isinstance(op.args[1], Const)
