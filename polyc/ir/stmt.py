"""Statements and functions."""

from __future__ import annotations

from polyc.ir.algebra import Expr, Var
from polyc.ir.expr import Buffer, Fault
from polyc.ir.modes import FloatMode
from polyc.ir.node import Node, node
from polyc.source import NOWHERE, Location


class Stmt(Node):
    __slots__ = ()
    location: Location


Body = tuple[Stmt, ...]


@node
class Store(Stmt):
    """`buffer[indices] = value`.

    The polyhedral core adds two facts. `reduction` names one of `REDUCTIONS`: `value` folds other terms into the
    element itself with that operation, and partial results may be formed in any order. `isolated` says that during
    any one run of the outermost unrolled or vector loop around it, the elements that this statement writes are
    touched only through these very index expressions, so they may stay in registers.
    """

    buffer: Buffer
    indices: tuple[Expr, ...]
    value: Expr
    location: Location = NOWHERE
    reduction: str | None = None
    isolated: bool = False


@node
class VectorStore(Stmt):
    """The counterpart of `VectorLoad`. Where lanes meet, the highest wins."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    step: Expr
    value: Expr
    mask: Expr | None = None
    location: Location = NOWHERE


@node
class Prefetch(Stmt):
    """A hint to bring the line `offset` elements past `buffer[indices]` into cache `level`. It may be out of bounds."""

    buffer: Buffer
    indices: tuple[Expr, ...]
    offset: Expr
    level: int = 1
    location: Location = NOWHERE


@node
class For(Stmt):
    """`for var in range(start, stop, step)`, with the bounds evaluated once. `label` is the name that schedules use.

    The other fields are permissions, which the polyhedral core has proved safe. Running the loop plainly is right too.

    - `parallel`: iterations may run on any threads in any order.
    - `lanes`, `unroll`: consecutive iterations may run in lock step, statement by statement through the body and its
      inner loops; `lanes` of them in a vector, and `unroll` such vectors or scalars at once. The lanes of one `Store`
      may all load before any of them stores, unless it is a reduction. Unrolled copies keep their order.
    - `aligned`: those blocks should start at multiples of `lanes * unroll`, since some buffer is laid out that way.
    """

    var: Var
    start: Expr
    stop: Expr
    body: Body
    step: int = 1
    label: str = ""
    location: Location = NOWHERE
    parallel: bool = False
    lanes: int = 1
    unroll: int = 1
    aligned: bool = False


@node
class Prange(For):
    """A loop whose author promises that its iterations are independent, reductions aside. That is no permission."""


@node
class If(Stmt):
    condition: Expr
    then: Body
    otherwise: Body = ()
    location: Location = NOWHERE


@node
class While(Stmt):
    """Runs `body` for as long as `condition`, which is evaluated before each round, holds."""

    condition: Expr
    body: Body
    location: Location = NOWHERE


@node
class Block(Stmt):
    """A body that an `Exit` inside it can leave. This spells `break`, `continue` and an early `return`."""

    label: str
    body: Body
    location: Location = NOWHERE


@node
class Exit(Stmt):
    """Go to the end of the enclosing `Block` with this label."""

    label: str
    location: Location = NOWHERE


@node
class Let(Stmt):
    """Evaluate `value` once, and call it `var` in `body`."""

    var: Var
    value: Expr
    body: Body
    location: Location = NOWHERE


@node
class Allocate(Stmt):
    """A local buffer, new each time that `body` is entered. It starts with unspecified contents."""

    buffer: Buffer
    body: Body
    location: Location = NOWHERE


@node
class Check(Stmt):
    """Fail unless `condition` holds."""

    condition: Expr
    fault: Fault

    @property
    def location(self) -> Location:  # type: ignore[override]
        return self.fault.location


@node
class Function(Node):
    """A kernel. Its results are buffer parameters, which the caller allocates.

    Every `Var` in a parameter's shape or strides is itself a parameter. No name is bound again inside its own scope.
    `assumptions` are conditions on the parameters that the caller guarantees; that extents are not negative goes
    without saying. `estimates` are typical values of integer variables, for the cost model alone. `mode` says what may
    change in floating-point results. Without `exact_shapes`, as in C, only the elements that the body accesses are
    sure to exist. `identity` spells what the user wrote and its sizes, in a way that no change of a front end alters.
    """

    name: str
    params: tuple[Buffer | Var, ...]
    body: Body
    mode: FloatMode = FloatMode.DEFAULT
    assumptions: tuple[Expr, ...] = ()
    estimates: tuple[tuple[str, int], ...] = ()
    location: Location = NOWHERE
    exact_shapes: bool = False
    identity: str = ""
