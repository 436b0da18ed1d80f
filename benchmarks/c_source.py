"""Translate a kernel to the C that a programmer would write for the same loops. Nothing here uses polyc.

Arrays become `restrict` parameters of fixed shape. Shapes and integer arguments become compile-time constants. A kernel
has one floating-point type, which its literals and scalars take; every other scalar is an `int`.
"""

import ast
import inspect
import textwrap
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

_C_TYPES = {"float64": "double", "float32": "float", "int32": "int", "int8": "signed char", "uint8": "unsigned char"}
_OPERATORS = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/"},
    **{ast.Eq: "==", ast.NotEq: "!=", ast.Lt: "<", ast.LtE: "<=", ast.Gt: ">", ast.GtE: ">="},
}
_PRELUDE = """\
#include <stdlib.h>
#include <string.h>
#include <math.h>

typedef {real} real;
static inline int min_int(int a, int b) {{ return a < b ? a : b; }}
static inline int max_int(int a, int b) {{ return a > b ? a : b; }}
static inline real min_real(real a, real b) {{ return a < b ? a : b; }}
static inline real max_real(real a, real b) {{ return a > b ? a : b; }}
"""


def to_c(function: Callable[..., None], arguments: Sequence[Any]) -> str:
    """A C file whose `void run(void **arguments)` takes the address of each argument, scalars included."""
    definition = ast.parse(textwrap.dedent(inspect.getsource(function))).body[0]
    assert isinstance(definition, ast.FunctionDef)
    return _Translator(definition, arguments).source()


def _extents(shape: Sequence[int]) -> str:
    return "".join(f"[{extent}]" for extent in shape)


class _Translator:
    def __init__(self, definition: ast.FunctionDef, arguments: Sequence[Any]) -> None:
        self.definition = definition
        self.arguments = dict(zip((parameter.arg for parameter in definition.args.args), arguments, strict=True))
        #: Ends float32 literals and the names of float32 functions.
        self.suffix = "f" if any(np.asarray(value).dtype == np.float32 for value in arguments) else ""
        #: What a constant expression may mention: sizes, and arrays for their shapes.
        self.known = {name: value for name, value in self.arguments.items() if isinstance(value, int | np.ndarray)}
        #: Variable or array -> "real" or "int".
        self.kinds = {name: self._kind_of(np.asarray(value).dtype) for name, value in self.arguments.items()}
        self.declarations: list[str] = []

    def source(self) -> str:
        parameters, passed = [], []
        for position, (name, value) in enumerate(self.arguments.items()):
            if isinstance(value, int):
                self.declarations.append(f"enum {{ {name} = {value} }};")
                continue
            element = _C_TYPES[np.asarray(value).dtype.name]
            if isinstance(value, np.ndarray):
                parameters.append(f"{element} {name}[restrict {value.shape[0]}]{_extents(value.shape[1:])}")
                passed.append(f"arguments[{position}]")
            else:
                parameters.append(f"{element} {name}")
                passed.append(f"*({element} *)arguments[{position}]")
        body = self._block(self.definition.body)
        return "\n".join(
            [
                _PRELUDE.format(real="float" if self.suffix else "double"),
                f"__attribute__((noinline)) void kernel({', '.join(parameters)}) {{",
                *(f"  {line}" for line in self.declarations),
                *body,
                "}\n",
                f"void run(void **arguments) {{ kernel({', '.join(passed)}); }}\n",
            ]
        )

    @staticmethod
    def _kind_of(dtype: np.dtype) -> str:
        return "real" if dtype.kind == "f" else "int"

    def _unsupported(self, node: ast.AST) -> NotImplementedError:
        return NotImplementedError(f"{self.definition.name}: no C for `{ast.unparse(node).splitlines()[0]}`")

    def _evaluate(self, node: ast.expr) -> Any:
        return eval(ast.unparse(node), {"np": np}, self.known)

    def _is_size(self, node: ast.expr) -> bool:
        """Whether this is computed from shapes and other sizes alone. A bare literal starts a variable instead."""
        match node:
            case ast.Attribute(attr="shape") | ast.Subscript(value=ast.Attribute(attr="shape")):
                return True
            case ast.Name(id=name):
                return isinstance(self.known.get(name), int)
            case ast.BinOp(left=left, op=ast.Add() | ast.Sub() | ast.Mult() | ast.FloorDiv(), right=right):
                return self._is_size(left) and (self._is_size(right) or isinstance(right, ast.Constant))
        return False

    def _block(self, statements: list[ast.stmt]) -> list[str]:
        return [f"  {line}" for statement in statements for line in self._statement(statement)]

    def _statement(self, node: ast.stmt) -> list[str]:
        match node:
            case ast.Expr(value=ast.Constant()):
                return []
            case ast.For(
                target=ast.Name(id=counter), iter=ast.Call(func=ast.Name(id="range" | "prange"), args=bounds), orelse=[]
            ):
                return [self._loop_header(counter, bounds), *self._block(node.body), "}"]
            case ast.If(test=test, body=body, orelse=orelse):
                lines = [f"if ({self._text(test)}) {{", *self._block(body)]
                return [*lines, "} else {", *self._block(orelse), "}"] if orelse else [*lines, "}"]
            case ast.Assign(targets=[ast.Name() | ast.Tuple() as target], value=value) if self._is_size(value):
                names = target.elts if isinstance(target, ast.Tuple) else [target]
                for name, size in zip(map(ast.unparse, names), np.ravel(self._evaluate(value)), strict=True):
                    self.known[name], self.kinds[name] = int(size), "int"
                    self.declarations.append(f"enum {{ {name} = {size} }};")
                return []
            case ast.Assign(targets=[ast.Name(id=name)], value=ast.Call(func=ast.Attribute(attr="empty" | "zeros"))):
                array = self.known[name] = self._evaluate(node.value)
                self.kinds[name] = self._kind_of(array.dtype)
                self.declarations.append(f"static {_C_TYPES[array.dtype.name]} {name}{_extents(array.shape)};")
                return [f"memset({name}, 0, sizeof {name});"] if node.value.func.attr == "zeros" else []
            case ast.Assign(targets=targets, value=value):
                text, kind = self._expression(value)
                for target in targets:
                    if isinstance(target, ast.Name) and target.id not in self.kinds:
                        self.kinds[target.id] = kind
                        self.declarations.append(f"{kind} {target.id};")
                return [" = ".join([*map(self._text, targets), text]) + ";"]
            case ast.AugAssign(target=target, op=operator, value=value) if type(operator) in _OPERATORS:
                return [f"{self._text(target)} {_OPERATORS[type(operator)]}= {self._text(value)};"]
        raise self._unsupported(node)

    def _loop_header(self, counter: str, bounds: list[ast.expr]) -> str:
        start, stop = ("0", self._text(bounds[0])) if len(bounds) == 1 else map(self._text, bounds[:2])
        step = self._evaluate(bounds[2]) if len(bounds) == 3 else 1
        self.kinds[counter] = "int"
        return f"for (int {counter} = {start}; {counter} {'<' if step > 0 else '>'} {stop}; {counter} += {step}) {{"

    def _text(self, node: ast.expr) -> str:
        return self._expression(node)[0]

    def _operands(self, *nodes: ast.expr) -> tuple[list[str], str]:
        """The text of each, and the kind of their combination."""
        texts, kinds = zip(*map(self._expression, nodes))
        return list(texts), "real" if "real" in kinds else "int"

    def _expression(self, node: ast.expr) -> tuple[str, str]:
        match node:
            case ast.Name(id=name):
                return name, self.kinds[name]
            case ast.Constant(value=int(value)):
                return str(value), "int"
            case ast.Constant(value=float(value)):
                return f"{value!r}{self.suffix}", "real"
            case _ if self._is_size(node):
                return str(self._evaluate(node)), "int"
            case ast.Subscript(value=ast.Name(id=name), slice=index):
                subscripts = index.elts if isinstance(index, ast.Tuple) else [index]
                return name + "".join(f"[{self._text(subscript)}]" for subscript in subscripts), self.kinds[name]
            case ast.UnaryOp(op=ast.USub(), operand=operand):
                text, kind = self._expression(operand)
                return f"(-{text})", kind
            case ast.BinOp(left=left, op=operator, right=right) if type(operator) in _OPERATORS:
                (a, b), kind = self._operands(left, right)
                if isinstance(operator, ast.Div) and kind == "int":
                    return f"((real){a} / {b})", "real"
                return f"({a} {_OPERATORS[type(operator)]} {b})", kind
            case ast.Compare(left=left, ops=[operator], comparators=[right]) if type(operator) in _OPERATORS:
                return f"({self._text(left)} {_OPERATORS[type(operator)]} {self._text(right)})", "int"
            case ast.IfExp(test=test, body=body, orelse=orelse):
                (a, b), kind = self._operands(body, orelse)
                return f"({self._text(test)} ? {a} : {b})", kind
            case ast.Call(func=ast.Name(id=name) | ast.Attribute(attr=name), keywords=[]):
                return self._call(name, node)
        raise self._unsupported(node)

    def _call(self, name: str, node: ast.Call) -> tuple[str, str]:
        (text, *others), kind = self._operands(*node.args)
        if name in ("min", "max"):
            for other in others:
                text = f"{name}_{kind}({text}, {other})"
            return text, kind
        if name == "abs":
            return f"fabs{self.suffix}({text})" if kind == "real" else f"abs({text})", kind
        if name in ("sqrt", "exp", "log"):
            return f"{name}{self.suffix}({text})", "real"
        if name in _C_TYPES:
            return f"(({_C_TYPES[name]}){text})", self._kind_of(np.dtype(name))
        raise self._unsupported(node)
