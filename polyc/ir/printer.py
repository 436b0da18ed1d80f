"""The loop IR as readable Python."""

from __future__ import annotations

from collections.abc import Iterable, Iterator

import numpy as np

from polyc.ir.algebra import Const, Expr, Op, Var
from polyc.ir.expr import Address, Broadcast, Buffer, Guard, Iota, Load, Reduce, Select, Shuffle, VectorLoad
from polyc.ir.external.nodes import External, Window
from polyc.ir.node import Node
from polyc.ir.procedures import Procedure
from polyc.ir.stmt import (
    Allocate,
    Block,
    Body,
    Check,
    Exit,
    For,
    Function,
    If,
    Let,
    Prange,
    Prefetch,
    Stmt,
    Store,
    VectorStore,
    While,
)
from polyc.ir.types import BOOL, DType

# Python's levels of precedence, loosest first.
_CONDITIONAL, _OR, _AND, _NOT, _COMPARE, _BIT_OR, _BIT_XOR, _BIT_AND, _SHIFT, _SUM, _PRODUCT, _UNARY, _ATOM = range(13)

_INFIX = {
    "add": ("+", _SUM),
    "sub": ("-", _SUM),
    "mul": ("*", _PRODUCT),
    "fusable_mul": ("*", _PRODUCT),
    "div": ("/", _PRODUCT),
    "floordiv": ("//", _PRODUCT),
    "mod": ("%", _PRODUCT),
    "and": ("&", _BIT_AND),
    "or": ("|", _BIT_OR),
    "xor": ("^", _BIT_XOR),
    "shl": ("<<", _SHIFT),
    "shr": (">>", _SHIFT),
    "eq": ("==", _COMPARE),
    "ne": ("!=", _COMPARE),
    "lt": ("<", _COMPARE),
    "le": ("<=", _COMPARE),
}
_LOGICAL = {"and": ("and", _AND), "or": ("or", _OR)}
_INDENT = "    "


def to_text(node: Node | Body) -> str:
    """A function, a body, a statement, an expression or a buffer's declaration."""
    if isinstance(node, Function):
        return "\n".join(_function(node))
    if isinstance(node, Buffer):
        return f"{node.name}: {_type(node)}"
    if isinstance(node, Expr):
        return _expr(node)
    if isinstance(node, Stmt | tuple):
        return "\n".join(_body(node if isinstance(node, tuple) else (node,)))
    return repr(node)


def _function(function: Function) -> Iterator[str]:
    params = ", ".join(f"{param.name}: {_type(param)}" for param in function.params)
    yield f"def {function.name}({params}):" + _comment(
        ["strict"] * function.mode.is_strict + ["fastmath"] * function.mode.is_fast
    )
    for assumption in function.assumptions:
        yield f"{_INDENT}assume({_expr(assumption)})"
    yield from _suite(function.body)


def _type(param: Buffer | Var) -> str:
    element = f"{param.dtype}x{param.lanes}" if param.lanes > 1 else str(param.dtype)
    if isinstance(param, Var):
        return element
    strides = "" if param.strides is None else f".strides({_list(param.strides)})"
    overlap = "" if param.overlap is None else f".overlap({param.overlap!r})"
    return f"{element}[{_list(param.shape) or '()'}]{strides}{overlap}"


def _body(body: Body) -> Iterator[str]:
    for statement in body:
        yield from _statement(statement)


def _suite(body: Body) -> Iterator[str]:
    return (_INDENT + line for line in list(_body(body)) or ["pass"])


def _statement(statement: Stmt) -> Iterator[str]:
    match statement:
        case Store():
            yield _store(statement)
        case VectorStore():
            yield f"{_vector_access(statement, statement.value.lanes)} = {_expr(statement.value)}"
        case Prefetch():
            element = _element(statement.buffer, statement.indices)
            yield f"prefetch({element}, offset={_expr(statement.offset)}, level={statement.level})"
        case For():
            kind = "prange" if isinstance(statement, Prange) else "range"
            yield f"for {statement.var.name} in {kind}({_range(statement)}):{_comment(_permissions(statement))}"
            yield from _suite(statement.body)
        case If():
            yield from _branches(statement, "if")
        case Procedure():
            yield f"procedure {statement.label}({', '.join(map(_window, statement.inputs))}):"
            yield from _suite(statement.body)
        case While():
            yield f"while {_expr(statement.condition)}:"
            yield from _suite(statement.body)
        case Block():
            yield f"with block({statement.label!r}):"
            yield from _suite(statement.body)
        case Exit():
            yield f"leave({statement.label!r})"
        case Let():
            yield f"{statement.var.name} = {_expr(statement.value)}"
            yield from _body(statement.body)
        case Allocate():
            yield to_text(statement.buffer)
            yield from _body(statement.body)
        case Check():
            yield f"assert {_expr(statement.condition)}, {statement.fault.message!r}"
        case External():
            yield _external(statement)
        case _:
            yield repr(statement)


def _external(external: External) -> str:
    operands = (_window(operand) if isinstance(operand, Window) else _expr(operand) for operand in external.operands)
    results = ", ".join(_element(result.buffer, result.indices) for result in external.results)
    call = f"{results}{' = ' * bool(results)}{external.routine.name}({', '.join(operands)})"
    return call + _comment(["external", *(f"changes {effect}" for effect in external.routine.effects)])


def _window(window: Window) -> str:
    """With slices, in the order of the buffer's axes."""
    subscripts = []
    for position, first in enumerate(window.first):
        moves = [(steps[position], extent) for steps, extent in zip(window.steps, window.extents) if steps[position]]
        if len(moves) == 1:
            ((step, extent),) = moves
            subscripts.append(f"{_expr(first)}:{_expr(first + extent * step)}" + f":{step}" * (step != 1))
        else:
            subscripts.append(" + ".join([_expr(first), *(f"{step} * range({_expr(n)})" for step, n in moves)]))
    use = "update" if window.reads and window.writes else "write" if window.writes else "read"
    return f"{use}({window.buffer.name}[{', '.join(subscripts) or '()'}])"


def _store(store: Store) -> str:
    target, value = _element(store.buffer, store.indices), store.value
    note = _comment(["reduction"] * (store.reduction is not None))
    updates = isinstance(value, Op) and value.args[0] == Load(store.buffer, store.indices)
    if isinstance(value, Op) and updates and value.name in _INFIX and _INFIX[value.name][1] != _COMPARE:
        return f"{target} {_INFIX[value.name][0]}= {_expr(value.args[1])}{note}"
    return f"{target} = {_expr(value)}{note}"


def _branches(branch: If, keyword: str) -> Iterator[str]:
    yield f"{keyword} {_expr(branch.condition)}:"
    yield from _suite(branch.then)
    match branch.otherwise:
        case (If() as chained,):
            yield from _branches(chained, "elif")
        case (_, *_):
            yield "else:"
            yield from _suite(branch.otherwise)


def _range(loop: For) -> str:
    if loop.step != 1:
        return f"{_list((loop.start, loop.stop))}, {loop.step}"
    return _list((loop.stop,) if loop.start == Const(0) else (loop.start, loop.stop))


def _permissions(loop: For) -> Iterator[str]:
    if loop.parallel:
        yield "parallel"
    if loop.lanes > 1:
        yield f"vector of {loop.lanes}"
    if loop.unroll > 1:
        yield f"unroll {loop.unroll}"


def _comment(notes: Iterable[str]) -> str:
    text = ", ".join(notes)
    return text and f"  # {text}"


def _element(buffer: Buffer, indices: tuple[Expr, ...]) -> str:
    return f"{buffer.name}[{_list(indices)}]" if indices else buffer.name


def _vector_access(access: VectorLoad | VectorStore, lanes: int) -> str:
    step = "" if access.step == Const(1) else f", step={_expr(access.step)}"
    mask = "" if access.mask is None else f", mask={_expr(access.mask)}"
    return f"lanes({_element(access.buffer, access.indices)}, {lanes}{step}{mask})[:]"


def _list(exprs: Iterable[Expr]) -> str:
    return ", ".join(map(_expr, exprs))


def _expr(expr: Expr, context: int = _CONDITIONAL) -> str:
    """The text, in parentheses if it binds more loosely than `context`."""
    text, precedence = _operation(expr) if isinstance(expr, Op) else _other(expr)
    return f"({text})" if precedence < context else text


def _operation(op: Op) -> tuple[str, int]:
    first = op.args[0]
    is_logic = op.dtype is BOOL and op.lanes == 1
    if op.name in _INFIX:
        symbol, level = _LOGICAL[op.name] if is_logic and op.name in _LOGICAL else _INFIX[op.name]
        right = level if level in (_AND, _OR) else level + 1
        return f"{_expr(first, level + (level == _COMPARE))} {symbol} {_expr(op.args[1], right)}", level
    if op.name == "not" and is_logic:
        return f"not {_expr(first, _NOT)}", _NOT
    if op.name in ("neg", "not"):
        return ("-" if op.name == "neg" else "~") + _expr(first, _UNARY), _UNARY
    if op.name in ("min", "max") and isinstance(first, Op) and first.name == op.name:
        return f"{_expr(first)[:-1]}, {_expr(op.args[1])})", _ATOM
    if op.name == "bitcast":
        return f"bitcast({_expr(first)}, {op.dtype})", _ATOM
    return f"{op.dtype if op.name == 'cast' else op.name}({_list(op.args)})", _ATOM


def _other(expr: Expr) -> tuple[str, int]:
    match expr:
        case Const():
            text = str(np.float32(expr.value) if expr.dtype is DType.FLOAT32 else expr.value)
            return text, _UNARY if text.startswith("-") else _ATOM
        case Var():
            text = expr.name
        case Load():
            text = _element(expr.buffer, expr.indices)
        case Select():
            arms = _expr(expr.then, _OR), _expr(expr.otherwise)
            return f"{arms[0]} if {_expr(expr.condition, _OR)} else {arms[1]}", _CONDITIONAL
        case Guard():
            text = f"checked({_list((expr.value, expr.condition))})"
        case Broadcast():
            text = f"broadcast({_expr(expr.value)}, {expr.lanes})"
        case Address():
            text = f"address({_element(expr.buffer, expr.indices)})"
        case Iota():
            text = f"iota({expr.lanes})"
        case Shuffle():
            text = f"shuffle({_list(expr.sources)}, {list(expr.picks)})"
        case Reduce():
            text = f"reduce_{expr.name}({_expr(expr.value)})"
        case VectorLoad():
            text = _vector_access(expr, expr.lanes)
        case _:
            text = repr(expr)
    return text, _ATOM
