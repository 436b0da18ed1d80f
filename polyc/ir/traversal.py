"""Walking and rewriting IR trees."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from operator import is_
from typing import Any, TypeVar

from polyc.ir import build
from polyc.ir.algebra import Const, Expr, Op, Var
from polyc.ir.expr import Buffer, Fault, Guard, Load, Select, VectorLoad
from polyc.ir.external.nodes import Window, is_window_axis
from polyc.ir.node import Node
from polyc.ir.stmt import Allocate, Body, For, If, Let, Stmt, Store, VectorStore

T = TypeVar("T")

#: A node, or a tuple of them such as a body.
Tree = Node | tuple[Any, ...]

_LEAVES = (Const, Var, Fault)


def children(node: Node) -> tuple[Node, ...]:
    """The nodes directly inside, in the order of the fields. A buffer's children are its extents and strides."""
    try:
        return node._children
    except AttributeError:
        values = [] if isinstance(node, _LEAVES) else [getattr(node, name) for name in node.field_names]
        found = tuple([x for v in values for x in (v if type(v) is tuple else (v,)) if isinstance(x, Node)])
        object.__setattr__(node, "_children", found)
        return found


def nested(statement: Stmt) -> Body:
    """The statements directly inside a statement."""
    return statement.then + statement.otherwise if isinstance(statement, If) else getattr(statement, "body", ())


def walk(tree: Tree) -> Iterator[Node]:
    """Every node, parents first. A node that is shared comes once, and equal expressions are always shared."""
    pending: list[Node] = list(reversed(tree)) if isinstance(tree, tuple) else [tree]
    seen: set[int] = set()
    while pending:
        node = pending.pop()
        if id(node) not in seen:
            seen.add(id(node))
            yield node
            pending += children(node)[::-1]


def find(tree: Tree, kind: type[T]) -> list[T]:
    """The distinct nodes of one class, in order of first appearance."""
    return list(dict.fromkeys([node for node in walk(tree) if isinstance(node, kind)]))


def map_children(node: T, change: Callable[[Any], Any]) -> T:
    """The node with `change` applied to each child, and folded again. A tuple in place of a statement is spliced in."""
    assert isinstance(node, Node)
    inside = children(node)
    if not inside:
        return node
    changed = [change(child) for child in inside]
    if all(map(is_, inside, changed)):
        return node
    results = iter(changed)
    old = [getattr(node, name) for name in node.field_names]
    new = [_map_field(value, lambda _: next(results)) for value in old]
    if all(map(is_, old, new)):
        return node
    return _fold(type(node)(*new))


def map_body(body: Body, change: Callable[[Any], Any]) -> Body:
    """The body with `change` applied to each statement. A tuple in place of a statement is spliced in."""
    return _map_field(body, change)


def names(node: Node) -> frozenset[str]:
    """The names of all the variables and buffers in a node. Each node remembers its own."""
    try:
        return node._names
    except AttributeError:
        own = (node.name,) if isinstance(node, Var | Buffer) else ()
        object.__setattr__(node, "_names", frozenset(own).union(*[names(child) for child in children(node)]))
        return node._names


def rewrite(tree: T, rule: Callable[[Any], Any], only: str | None = None) -> T:
    """Apply `rule` from the leaves up. It returns a replacement (a tuple, for statements), or None for no change.

    With `only`, nodes that do not have that name in them are passed over.
    """
    done: dict[int, Any] = {}

    def visit(node: Node) -> Any:
        if only is not None and only not in names(node):
            return node
        if id(node) not in done:
            rebuilt = map_children(node, visit)
            replacement = rule(rebuilt)
            done[id(node)] = rebuilt if replacement is None else replacement
        return done[id(node)]

    return _map_field(tree, visit)


def substitute(tree: T, replacements: Mapping[Any, Any]) -> T:
    """Replace whole nodes (variables, loads, buffers), all at once. Replacements are not looked into."""
    done: dict[int, Any] = {}

    def visit(node: Node) -> Any:
        if id(node) not in done:
            done[id(node)] = replacements[node] if node in replacements else map_children(node, visit)
        return done[id(node)]

    return _map_field(tree, visit) if replacements else tree


def free_vars(tree: Tree) -> list[Var]:
    """The variables used and not bound inside, those in the shapes of buffers included."""
    return list(_free_in_expr(tree)) if isinstance(tree, Expr) else _free_vars(tree)


@lru_cache(maxsize=1 << 14)
def _free_in_expr(expr: Expr) -> tuple[Var, ...]:
    return tuple(_free_vars(expr))


def _free_vars(tree: Tree) -> list[Var]:
    nodes = list(walk(tree))
    bound = {node.var for node in nodes if isinstance(node, For | Let)}
    used = dict.fromkeys(node for node in nodes if isinstance(node, Var))
    return [var for var in used if var not in bound and not is_window_axis(var)]


def free_buffers(tree: Tree) -> list[Buffer]:
    """The buffers used and not allocated inside."""
    local = {allocation.buffer for allocation in find(tree, Allocate)}
    return [buffer for buffer in find(tree, Buffer) if buffer not in local]


def buffers_read(tree: Tree) -> set[Buffer]:
    return {n.buffer for n in walk(tree) if isinstance(n, Load | VectorLoad) or isinstance(n, Window) and n.reads}


def buffers_written(tree: Tree) -> set[Buffer]:
    return {n.buffer for n in walk(tree) if isinstance(n, Store | VectorStore) or isinstance(n, Window) and n.writes}


def buffers_passed(tree: Tree) -> set[Buffer]:
    """Those that routines access, so that loads and stores do not tell all that happens to them."""
    return {window.buffer for window in find(tree, Window)}


@lru_cache(maxsize=1 << 14)
def is_pure(expr: Expr) -> bool:
    """Does it neither load nor fail, so that it may be evaluated anywhere that its variables are in scope?"""
    return not any(isinstance(node, Load | VectorLoad | Guard) for node in walk(expr))


def conjuncts(condition: Expr) -> Iterator[Expr]:
    """The tests that `and` joins. A condition that is always true has none."""
    if isinstance(condition, Op) and condition.name == "and":
        for part in condition.args:
            yield from conjuncts(part)
    elif condition != build.TRUE:
        yield condition


def fresh_name(stem: str, taken: Iterable[str]) -> str:
    """`stem`, or the first of `stem_2`, `stem_3`, ... that is not taken."""
    names = taken if isinstance(taken, set | frozenset | dict) else set(taken)
    name, number = stem, 1
    while name in names:
        number += 1
        name = f"{stem}_{number}"
    return name


def _map_field(value: Any, change: Callable[[Any], Any]) -> Any:
    if isinstance(value, Node):
        return change(value)
    if type(value) is not tuple or not value or not isinstance(value[0], Node):
        return value
    items: list[Node] = []
    for item in value:
        changed = change(item)
        items += changed if type(changed) is tuple else (changed,)
    return value if len(items) == len(value) and all(map(is_, items, value)) else tuple(items)


def _fold(node: Any) -> Any:
    if isinstance(node, Op) and node.name != "bitcast":
        return build.cast(node.args[0], node.dtype) if node.name == "cast" else build.op(node.name, *node.args)
    if isinstance(node, Select):
        return build.select(node.condition, node.then, node.otherwise)
    if isinstance(node, Guard):
        return build.guard(node.condition, node.value, node.fault)
    if isinstance(node, Store) and node.reduction and _occurrences(node.value, Load(node.buffer, node.indices)) > 1:
        # A term has become the running value itself, as x[k] does in `x[0] += f(x[k])` at k = 0.
        return replace(node, reduction=None)
    return node


def _occurrences(expr: Expr, load: Load) -> int:
    @cache
    def count(node: Node) -> int:
        return 1 if node == load else sum(map(count, children(node))) if load.buffer.name in names(node) else 0

    return count(expr)
