"""What is known of tensors at import: constants, shape arithmetic, and values asked for at the call."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any, Protocol

import numpy as np

from polyc.graph import shapes
from polyc.graph.dag import Dag, Node, Tensor
from polyc.graph.evaluation import Evaluation
from polyc.graph.ops import Lazy, Lowering
from polyc.graph.ops.lazy import Element, literal
from polyc.graph.shapes import as_tuple
from polyc.ir import INDEX, Const, DType, Expr, Op, Select, Var, build
from polyc.ir.builder import Builder

#: Shape arithmetic is followed through tensors of at most this many elements.
_SMALL = 64
_SIZE_OPERATIONS = frozenset(
    ("add", "sub", "mul", "neg", "abs", "floordiv", "truncdiv", "mod", "rem", "min", "max")
    + ("eq", "ne", "lt", "le", "and", "or", "not", "where")
)


class Undecided(Exception):
    """A converter needs a value that is not known here. The argument is the tensor."""


class Oracle(Protocol):
    """Answers for one call. A question is a graph with the model's inputs and one output."""

    def value(self, question: Dag) -> np.ndarray: ...

    def count(self, question: Dag, graph: Dag) -> Expr:
        """The answer as an extent, which may be a new symbolic size of `graph`."""


class Knowledge:
    """Evaluates tensors on demand. What it knows of one is an array of numbers, or of expressions of the sizes."""

    def __init__(self, root: Dag, oracle: Oracle | None) -> None:
        self.root = root
        self.oracle = oracle
        #: An input of a subgraph -> the tensor outside that it stands for.
        self.captures: dict[Tensor, Tensor] = {}
        #: Numbers the nodes that draw random numbers. Each import of a model numbers them alike.
        self.random_nodes = itertools.count()
        self._known: dict[Tensor, np.ndarray | None] = {}
        self._statics: dict[Expr, int] = {}

    def is_known(self, tensor: Tensor) -> bool:
        """Whether the elements depend on nothing but sizes."""
        return self._fold(tensor) is not None

    def constant(self, tensor: Tensor) -> np.ndarray | None:
        """The elements, if they are the same at every call."""
        known = self._fold(tensor)
        return None if known is None or known.dtype == object else known

    def array(self, tensor: Tensor) -> np.ndarray:
        known = self.constant(tensor)
        if known is None:
            known = self._known[tensor] = self._asked(tensor).value(self._question(tensor))
        return known

    def sizes(self, tensor: Tensor) -> list[Expr]:
        known = self._fold(tensor)
        if known is not None and known.dtype == object:
            sizes = [_simplified(build.cast(item, INDEX)) for item in known.flat]
            if all(map(_is_size, sizes)):
                return sizes
        return [Const(int(item)) for item in self.array(tensor).flat]

    def static(self, size: Expr, graph: Dag) -> int:
        if isinstance(size, Const):
            return int(size.value)
        if size not in self._statics:
            self._statics[size] = int(self.array(graph.apply("scalar", value=size)))
        return self._statics[size]

    def count(self, tensor: Tensor) -> Expr:
        if self.is_known(tensor):
            return self.sizes(tensor)[0]
        return self._asked(tensor).count(self._question(tensor), self.root)

    @contextmanager
    def without_oracle(self) -> Iterator[None]:
        oracle, self.oracle = self.oracle, None
        try:
            yield
        finally:
            self.oracle = oracle

    def _asked(self, tensor: Tensor) -> Oracle:
        if self.oracle is None:
            raise Undecided(tensor)
        return self.oracle

    def _sources(self, tensor: Tensor) -> Sequence[Tensor]:
        return [self.captures[tensor]] if tensor in self.captures else tensor.node.inputs

    def _question(self, tensor: Tensor) -> Dag:
        """The part of the model that computes the tensor."""
        question = type(self.root)(self.root.name)
        question.conditions = dict(self.root.conditions)
        copies = {x: question.input(x.name, x.extents, x.dtype) for x in self.root.inputs}
        pending = [tensor]
        while pending:
            top, node = pending[-1], pending[-1].node
            missing = [source for source in self._sources(top) if source not in copies]
            if missing:
                pending += missing
            elif pending.pop() in copies:
                continue
            elif top in self.captures:
                copies[top] = copies[self.captures[top]]
            elif node.op == "input":
                raise Undecided(tensor)
            else:
                inputs, types = [copies[x] for x in node.inputs], [(x.dtype, x.extents) for x in node.outputs]
                copies.update(zip(node.outputs, question.append(node.op, inputs, node.attributes, types).outputs))
        question.output(copies[tensor])
        return question

    def _fold(self, tensor: Tensor) -> np.ndarray | None:
        known, pending = self._known, [tensor]
        while pending:
            top = pending[-1]
            blocker = next((source for source in self._sources(top) if known.get(source) is None), None)
            if top in known:
                pending.pop()
            elif blocker is not None and blocker not in known:
                pending.append(blocker)
            elif blocker is None and top in self.captures:
                known[top] = known[self.captures[top]]
            elif blocker is not None or top.op == "input":
                known[top] = None
            else:
                known.update(zip(top.node.outputs, _fold_node(top.node, [known[x] for x in top.node.inputs])))
        return known[tensor]


def _fold_node(node: Node, operands: Sequence[Any]) -> Sequence[np.ndarray | None]:
    if node.op == "constant":
        return [node.output.array]
    if node.op == "divisor":  # its check would keep a quotient of sizes from being a size
        return operands
    if not _is_symbolic(tuple(node.attributes.values())) and all(x.dtype != object for x in operands):
        evaluation = Evaluation()
        result = evaluation.apply(node.op, *map(evaluation.constant, operands), **node.attributes)
        return [value.array for value in as_tuple(result)]
    try:
        unrolling = _Unrolling()
        inputs = [unrolling.elements(known, x.dtype) for known, x in zip(operands, node.inputs)]
        result = unrolling.lower(node.op, *inputs, **node.attributes)
        return [_tabulated(value) for value in as_tuple(result)]
    except Undecided:
        return [None] * len(node.outputs)


class _Unrolling(Lowering):
    """Lowers operators on small tensors to one expression for each element. It gives up where that needs a loop."""

    def __init__(self) -> None:
        super().__init__(Builder())

    def elements(self, known: np.ndarray, dtype: DType) -> Lazy:
        def element(at: Sequence[Expr]) -> Expr:
            position = _constants(at)
            if not all(0 <= index < size for index, size in zip(position, known.shape)):
                return literal(0, dtype)  # in an arm of a selection that is not taken, or behind a guard that fails
            return known[position] if known.dtype == object else literal(known[position], dtype)

        return self.lazy(dtype, known.shape, element)

    def constant(self, array: Any) -> Lazy:
        return self.elements(np.asarray(array), DType.of(np.asarray(array).dtype))

    def materialize(self, value: Lazy, name: str = "tmp") -> Lazy:
        return self.elements(_tabulated(value), value.dtype)

    def fold(self, op: str, dtype: DType, extents: Sequence[Expr], labels: Sequence[str], term: Element) -> Expr:
        terms = [term(shapes.extents(at)) for at in np.ndindex(_small(extents))]
        if not terms or dtype.is_float:
            raise Undecided
        for other in terms[1:]:
            terms[0] = build.op(op, terms[0], other)
        return terms[0]


def _tabulated(value: Lazy) -> np.ndarray:
    elements = np.empty(_small(value.extents), object)
    for at in np.ndindex(elements.shape):
        elements[at] = _simplified(value.at(shapes.extents(at)))
    if all(isinstance(item, Const) for item in elements.flat):
        return np.array([item.value for item in elements.flat], value.dtype.numpy).reshape(elements.shape)
    return elements


def _constants(items: Sequence[Expr]) -> tuple[int, ...]:
    if not all(isinstance(item, Const) for item in items):
        raise Undecided
    return tuple(int(item.value) for item in items if isinstance(item, Const))


def _small(extents: Sequence[Expr]) -> tuple[int, ...]:
    shape = _constants(extents)
    if math.prod(shape) > _SMALL:
        raise Undecided
    return shape


def _simplified(expr: Expr) -> Expr:
    """Rules for the outermost operation that hold because sizes are never negative, and fit in 32 bits."""
    if not isinstance(expr, Op):
        return expr
    first, last = expr.args[0], expr.args[-1]
    if expr.name == "cast" and isinstance(first, Op) and first.name == "cast" and first.dtype is DType.INT32:
        return first.args[0] if expr.dtype is INDEX and _is_size(first.args[0]) else expr
    if first.dtype is not INDEX or not _is_size(expr):
        return expr
    if expr.name in ("eq", "ne") and (
        shapes.never_negative(first - last - 1) or shapes.never_negative(last - first - 1)
    ):
        return build.FALSE if expr.name == "eq" else build.TRUE
    if expr.name in ("eq", "ne", "lt", "le") and (shapes.static(last) or 0) < 0 and shapes.never_negative(first):
        return build.TRUE if expr.name == "ne" else build.FALSE
    if not shapes.never_negative(first) or not shapes.never_negative(last):
        return expr
    if expr.name in ("truncdiv", "floordiv"):
        return shapes.quotient([first], [last]) or first // last
    return {"abs": first, "rem": first % last}.get(expr.name, expr)


def _is_size(expr: Expr) -> bool:
    if isinstance(expr, Select):
        return all(map(_is_size, (expr.condition, expr.then, expr.otherwise)))
    if isinstance(expr, Op):
        return expr.name in _SIZE_OPERATIONS and all(map(_is_size, expr.args))
    return isinstance(expr, Var | Const) and expr.dtype in (INDEX, DType.BOOL)


def _is_symbolic(attribute: Any) -> bool:
    return any(map(_is_symbolic, attribute)) if isinstance(attribute, tuple) else isinstance(attribute, Expr)
