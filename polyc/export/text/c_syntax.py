"""Scalar loop IR, written as C."""

from __future__ import annotations

import re
from collections.abc import Collection, Mapping
from math import isinf, isnan, prod

import numpy as np

from polyc.errors import UnsupportedError
from polyc.export.text.names import INDEX_HELPERS, c_identifier
from polyc.ir import (
    BOOL,
    INDEX,
    Allocate,
    Block,
    Body,
    Buffer,
    Check,
    Const,
    DType,
    Exit,
    Expr,
    For,
    Guard,
    If,
    Let,
    Load,
    Op,
    Prefetch,
    Select,
    Status,
    Stmt,
    Store,
    Var,
    While,
    build,
)
from polyc.ir.traversal import fresh_name, walk

_REALS = {BOOL: "_Bool", DType.FLOAT16: "_Float16", DType.FLOAT32: "float", DType.FLOAT64: "double"}
_WIDTHS = {1: "char", 2: "short", 4: "int", 8: "long long"}

STDINT_TYPES = {**_REALS, **{dtype: f"{dtype}_t" for dtype in DType if dtype.is_integer}}
#: The same types, for text that can include no header.
BUILTIN_TYPES = {
    **_REALS,
    **{
        dtype: f"{'signed' if dtype.is_signed else 'unsigned'} {_WIDTHS[dtype.size]}"
        for dtype in DType
        if dtype.is_integer
    },
}

# Precedence, loosest first.
_CHOICE, _OR, _AND, _BITS, _EQUALITY, _ORDER, _SUM, _PRODUCT, _PREFIX, _ATOM = range(10)
_INFIX = {
    **{"add": ("+", _SUM), "sub": ("-", _SUM), "mul": ("*", _PRODUCT), "div": ("/", _PRODUCT)},
    "fusable_mul": ("*", _PRODUCT),
    **{"eq": ("==", _EQUALITY), "ne": ("!=", _EQUALITY), "lt": ("<", _ORDER), "le": ("<=", _ORDER)},
    **{"and": ("&", _BITS), "or": ("|", _BITS), "xor": ("^", _BITS)},
}
_LOGICAL = {"and": ("&&", _AND), "or": ("||", _OR)}

#: The bodies of functions of `a` and `b`, for the operations that C lacks or leaves undefined.
_INTEGER_HELPERS = {
    "min": "return a < b ? a : b;",
    "max": "return a > b ? a : b;",
    "abs": "return a < 0 ? -a : a;",
    "truncdiv": "return b == 0 ? 0 : b < 0 && b + 1 == 0 ? -a : a / b;",
    "rem": "return b == 0 || (b < 0 && b + 1 == 0) ? 0 : a % b;",
    "floordiv": "return b == 0 ? 0 : b < 0 && b + 1 == 0 ? -a : a / b - (a % b != 0 && (a < 0) != (b < 0));",
    "mod": "return b == 0 || (b < 0 && b + 1 == 0) ? 0 : a % b + (a % b != 0 && (a < 0) != (b < 0) ? b : 0);",
    "shl": "return b < 0 || b >= {bits} ? 0 : (unsigned long long)a << b;",
    "shr": "return b < 0 || b >= {bits} ? -(a < 0) : a >> b;",
    "pow": "{type} r = 1; if (b < 0) return a == 1 || a + 1 == 0 ? (b % 2 ? a : 1) : 0;"
    " for (; b; b /= 2, a *= a) if (b % 2) r *= a; return r;",
}
_FLOAT_HELPERS = {
    "min": "return a != a || a < b ? a : b;",
    "max": "return a != a || a > b ? a : b;",
    "keep_min": "return b < a ? b : a;",
    "keep_max": "return b > a ? b : a;",
    "mod": "{type} r = {fmod}(a, b); return r == 0 ? {copysign}(0, b) : (r < 0) != (b < 0) ? r + b : r;",
    "floordiv": "{type} r = {fmod}(a, b), q = (a - r) / b - (r != 0 && (r < 0) != (b < 0));"
    " return b == 0 ? a / b : q == 0 ? {copysign}(0, a / b) : {floor}(q) + (q - {floor}(q) > 0.5);",
}
_LIBRARY_NAMES = {"abs": "fabs", "rem": "fmod"}
#: Local arrays up to this many bytes go on the stack.
_STACK_BYTES = 4096

_Text = tuple[str, int]


class CPrinter:
    """Signed arithmetic on data is written plainly, so it wraps as the IR's does only under `-fwrapv`."""

    def __init__(self, types: Mapping[DType, str], prefix: str = "", names: Mapping[str, str] | None = None) -> None:
        self._types = types
        self._prefix = prefix
        self._library = "__builtin_" if types is BUILTIN_TYPES else ""
        self._names = dict(names or {})
        self._labels: dict[str, str] = {}
        self._helpers: dict[str, str] = {}
        self._references: Collection[Buffer] = ()
        self._in_parallel = False

    def helpers(self) -> list[str]:
        """The definitions of the functions that the text so far has called."""
        return list(self._helpers.values())

    def name(self, named: Var | Buffer | str) -> str:
        name = named if isinstance(named, str) else named.name
        if name not in self._names:
            self._names[name] = fresh_name(c_identifier(name, is_local=True), set(self._names.values()))
        return self._names[name]

    def type(self, dtype: DType) -> str:
        if dtype not in self._types:
            raise UnsupportedError(f"C has no type for {dtype}")
        return self._types[dtype]

    def declarator(self, buffer: Buffer, qualifier: str = "") -> str:
        """A pointer to the buffer's rows, if it is in C order, and otherwise to its elements."""
        rows = "".join(f"[{self.expression(extent)}]" for extent in buffer.shape[1:]) if buffer.strides is None else ""
        pointer = f"*{qualifier}{self.name(buffer)}"
        return f"{self.type(buffer.dtype)} {f'({pointer}){rows}' if rows else pointer}"

    # Expressions

    def expression(self, expr: Expr, operand: bool = False) -> str:
        return self._operand(expr, _PREFIX if operand else _CHOICE)

    def _operand(self, expr: Expr, precedence: int) -> str:
        text, binding = self._expression(expr)
        return text if binding >= precedence else f"({text})"

    def _expression(self, expr: Expr) -> _Text:
        match expr:
            case Const(lanes=1):
                text = self._constant(expr)
                return text, _PREFIX if text[0] in "-(" else _ATOM
            case Var(lanes=1):
                return self.name(expr), _ATOM
            case Load():
                return self._element(expr.buffer, expr.indices), _PREFIX if expr.buffer in self._references else _ATOM
            case Select(condition=test, then=a, otherwise=b) | Op(name="where", args=(test, a, b)):
                return " ".join(
                    [self._operand(test, _OR), "?", self._operand(a, _OR), ":", self._operand(b, _OR)]
                ), _CHOICE
            case Guard():
                return f"({self._assertion(expr.condition, expr.fault.message)}, {self.expression(expr.value)})", _ATOM
            case Op(lanes=1):
                return self._operation(expr)
        raise UnsupportedError("vector operations cannot be written as C")

    def _constant(self, constant: Const) -> str:
        value, dtype = constant.value, constant.dtype
        if not dtype.is_float:
            if value == INDEX.limits[0]:
                return f"({value + 1} - 1)"
            return f"{int(value)}{ {DType.UINT32: 'u', DType.UINT64: 'ull'}.get(dtype, '') }"
        suffix = "" if dtype is DType.FLOAT64 else "f"
        if isnan(value) or isinf(value):
            return f'__builtin_nan{suffix}("")' if isnan(value) else f"{'-' * (value < 0)}__builtin_inf{suffix}()"
        return f"{np.float32(value)!s}f" if suffix else repr(value)

    def _element(self, buffer: Buffer, indices: tuple[Expr, ...]) -> str:
        if not indices:
            return "*" * (buffer in self._references) + self.name(buffer)
        subscripts = indices if buffer.strides is None else (build.offset(buffer, indices),)
        return self.name(buffer) + "".join(f"[{self.expression(subscript)}]" for subscript in subscripts)

    def _operation(self, expr: Op) -> _Text:
        name, args, dtype = expr.name, expr.args, expr.args[0].dtype
        if name == "cast":
            return f"({self.type(expr.dtype)}){self._operand(args[0], _PREFIX)}", _PREFIX
        if name == "bitcast":
            union = f"union {{ {self.type(dtype)} from; {self.type(expr.dtype)} to; }}"
            return f"(({union}){{{self.expression(args[0])}}}).to", _ATOM
        is_plain_division = dtype.is_integer and isinstance(args[-1], Const) and args[-1].value > 0
        if name in ("neg", "not"):
            sign = "-" if name == "neg" else "!" if dtype is BOOL else "~"
            text = sign + self._operand(args[0], _ATOM), _PREFIX
        elif name in _INFIX or (name in ("truncdiv", "rem") and is_plain_division):
            symbols = {
                **_INFIX,
                **(_LOGICAL if dtype is BOOL else {}),
                "truncdiv": ("/", _PRODUCT),
                "rem": ("%", _PRODUCT),
            }
            symbol, level = symbols[name]
            # Parentheses go wherever a compiler would suggest them.
            left, right = (level, level + 1) if level >= _SUM else (_SUM if level >= _BITS else _EQUALITY,) * 2
            left, right = (_PREFIX, _PREFIX) if level == _BITS else (left, right)
            left = (
                level
                if dtype is BOOL and isinstance(args[0], Op) and args[0].name == name and name in _LOGICAL
                else left
            )
            text = f"{self._operand(args[0], left)} {symbol} {self._operand(args[1], right)}", level
        else:
            return f"{self._function(name, dtype, len(args))}({', '.join(map(self.expression, args))})", _ATOM
        if expr.dtype.is_integer and expr.dtype.size < 4:  # C would go on in `int`
            return f"({self.type(expr.dtype)})({text[0]})", _PREFIX
        return text

    def _function(self, operation: str, dtype: DType, arity: int) -> str:
        suffix = "f" if dtype is DType.FLOAT32 else ""
        template = (_FLOAT_HELPERS if dtype.is_float else _INTEGER_HELPERS).get(operation)
        if template is None:
            return self._library + _LIBRARY_NAMES.get(operation, operation) + suffix
        needs_suffix = dtype is not INDEX or operation not in INDEX_HELPERS
        name, ctype = (
            self._prefix + operation + (f"_{dtype.kind}{dtype.bits}" if needs_suffix else ""),
            self.type(dtype),
        )
        library = {function: self._library + function + suffix for function in ("fmod", "copysign", "floor")}
        parameters = ", ".join(f"{ctype} {letter}" for letter in "ab"[:arity])
        body = template.format(type=ctype, bits=dtype.bits, **library)
        self._helpers[name] = f"static __inline__ {ctype} {name}({parameters}) {{ {body} }}"
        return name

    def _assertion(self, condition: Expr, message: str) -> str:
        name = f"{self._prefix}require"
        body = '{ if (!holds) { fprintf(stderr, "%s\\n", message); abort(); } }'
        self._helpers[name] = f"static __inline__ void {name}(_Bool holds, const char *message) {body}"
        return f'{name}({self.expression(condition)}, "{plain_text(message)}")'

    # Statements

    def statements(self, body: Body, references: Collection[Buffer]) -> list[str]:
        """Lines for the inside of a function that returns a status. `references` are scalars behind pointers."""
        self._references = references
        return self._body(body)

    def _body(self, body: Body) -> list[str]:
        lines: list[str] = []
        for statement in body:
            inner = self._statement(statement)
            needs_scope = isinstance(statement, Let | Allocate) and statement is not body[-1]
            lines += _braced("", inner) if needs_scope else inner
        return lines

    def _statement(self, statement: Stmt) -> list[str]:
        text = self.expression
        match statement:
            case Store():
                return [self._assignment(statement)]
            case For():
                return self._loop(statement)
            case If():
                lines = _braced(f"if ({text(statement.condition)}) ", self._body(statement.then))
                return (
                    [*lines[:-1], *_braced("} else ", self._body(statement.otherwise))]
                    if statement.otherwise
                    else lines
                )
            case While():
                return _braced(f"while ({text(statement.condition)}) ", self._body(statement.body))
            case Block():
                label = self.name(f"end {statement.label} {len(self._names)}")  # C's labels span the whole function
                self._labels[statement.label] = label
                return [*_braced("", self._body(statement.body)), f"{label}:;"]
            case Exit():
                return [f"goto {self._labels[statement.label]};"]
            case Let(var=var):
                return [
                    f"const {self.type(var.dtype)} {self.name(var)} = {text(statement.value)};",
                    *self._body(statement.body),
                ]
            case Allocate():
                return [*self._allocation(statement.buffer), *self._body(statement.body)]
            case Check(fault=fault):
                return [self._check(statement.condition, fault.status, fault.message)]
            case Prefetch():
                return []
        raise UnsupportedError("vector operations cannot be written as C")

    def _assignment(self, store: Store) -> str:
        target, value = self._element(store.buffer, store.indices), store.value
        is_update = isinstance(value, Op) and value.name in ("add", "sub", "mul", "div")
        if isinstance(value, Op) and is_update and value.args[0] == Load(store.buffer, store.indices):
            return f"{target} {_INFIX[value.name][0]}= {self.expression(value.args[1])};"
        return f"{target} = {self.expression(value)};"

    def _check(self, condition: Expr, status: Status, message: str) -> str:
        if self._in_parallel:  # OpenMP allows no way out of a loop
            return f"{self._assertion(condition, message)};"
        is_order = isinstance(condition, Op) and condition.name in ("lt", "le") and condition.args[0].dtype.is_integer
        if isinstance(condition, Op) and is_order:
            condition = ~Op("le" if condition.name == "lt" else "lt", condition.args[::-1], BOOL)
        return f"if ({self.expression(~condition)}) return {int(status)}; /* {plain_text(message)} */"

    def _allocation(self, buffer: Buffer) -> list[str]:
        name, ctype = self.name(buffer), self.type(buffer.dtype)
        extents = [int(extent.value) for extent in buffer.shape if isinstance(extent, Const) and extent.value > 0]
        if (
            len(extents) == len(buffer.shape)
            and buffer.strides is None
            and prod(extents) * buffer.dtype.size <= _STACK_BYTES
        ):
            return [f"{ctype} {name}{''.join(f'[{extent}]' for extent in extents)};"]
        release = f"{self._prefix}release"
        self._helpers[release] = f"static __inline__ void {release}(void *pointer) {{ free(*(void **)pointer); }}"
        elements = build.offset(buffer, (extent - 1 for extent in buffer.shape)) + 1 if buffer.strides else None
        count = self.expression(build.maximum(elements or build.product(buffer.shape), 1), operand=True)
        return [
            f"{self.declarator(buffer)} __attribute__((cleanup({release}))) = malloc(sizeof({ctype}) * {count});",
            self._check(Var(buffer.name, BOOL), Status.MEMORY, "out of memory"),
        ]

    def _loop(self, loop: For) -> list[str]:
        name, ctype, inside = self.name(loop.var), self.type(INDEX), list(walk(loop.body))
        is_plain = not any(isinstance(node, For | While | Exit | Check | Guard | Allocate) for node in inside)
        is_simd = loop.lanes > 1 and is_plain and not any(isinstance(node, Store) and node.reduction for node in inside)
        is_parallel = loop.parallel and not self._in_parallel
        clauses = ["parallel for"] * is_parallel + [f"simd safelen({loop.lanes})"] * is_simd
        notes = [f"{loop.lanes} lanes"] * (loop.lanes > 1 and not is_simd) + [f"unroll and jam {loop.unroll}"] * (
            loop.unroll > 1
        )
        lines = [f"/* {', '.join(notes)} */"] * bool(notes) + [f"#pragma omp {' '.join(clauses)}"] * bool(clauses)
        stop, is_fixed = self._operand(loop.stop, _SUM), not any(isinstance(node, Load) for node in walk(loop.stop))
        if not is_fixed:  # the IR evaluates a bound once
            limit = self.name(f"{loop.var.name} stop")
            lines, stop = [f"const {ctype} {limit} = {stop};", *lines], limit
        sign, order = ("+", "<") if loop.step > 0 else ("-", ">")
        step = name + sign * 2 if abs(loop.step) == 1 else f"{name} {sign}= {abs(loop.step)}"
        head = f"for ({ctype} {name} = {self.expression(loop.start)}; {name} {order} {stop}; {step}) "
        outer, self._in_parallel = self._in_parallel, self._in_parallel or is_parallel
        lines += _braced(head, self._body(loop.body))
        self._in_parallel = outer
        return lines if is_fixed else _braced("", lines)


def plain_text(text: str) -> str:
    """Text that is safe inside a C string or comment."""
    return re.sub(r"""[^\w ,.:;()\[\]<>=+'-]""", "_", text, flags=re.ASCII)


def _braced(head: str, lines: list[str]) -> list[str]:
    return [f"{head}{{", *(f"    {line}" for line in lines), "}"]
