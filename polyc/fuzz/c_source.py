"""A case's plain loops as a C region, statement for statement."""

from __future__ import annotations

import ast
from collections.abc import Iterator

from polyc.fuzz.cases import Case

_TYPES = {"float64": "double", "float32": "float", "int32": "int"}
_OPERATORS: dict[type, str] = {
    **{ast.Add: "+", ast.Sub: "-", ast.Mult: "*", ast.Div: "/", ast.FloorDiv: "/", ast.Mod: "%"},
    **{ast.Lt: "<", ast.Gt: ">", ast.Eq: "==", ast.NotEq: "!=", ast.And: "&&", ast.USub: "-"},
}


def c_source(case: Case) -> str:
    """Sizes are parameters if the case is symbolic, and otherwise macros."""
    real = next((array.dtype for array in case.arrays if not array.index), "float64")
    body = ast.parse(case.body)
    scalars = {node.id for node in ast.walk(body) if isinstance(node, ast.Name) and node.id.startswith("s")}
    parameters = [f"int {name}" for name in case.size_arguments if case.symbolic]
    for array in case.arrays:
        extents = "".join(f"[{axis}]" if axis.isdigit() else f"[{axis} + {case.halo}]" for axis in array.axes)
        parameters.append(f"{_TYPES[array.dtype]} {array.name}{extents}")
    lines = [
        "#include <math.h>",
        *(f"#define {name} {size}" for name, size in case.size_arguments.items() if not case.symbolic),
        f"void kernel({', '.join(parameters)}) {{",
        *(f"  {_TYPES[real]} {name};" for name in sorted(scalars)),
        "#pragma scop",
        *_Translator("f" if real == "float32" else "").block(body.body),
        "#pragma endscop",
        "}",
    ]
    return "\n".join(lines) + "\n"


class _Translator:
    def __init__(self, suffix: str) -> None:
        self._suffix = suffix

    def block(self, statements: list[ast.stmt]) -> Iterator[str]:
        return (f"  {line}" for statement in statements for line in self._statement(statement))

    def _statement(self, statement: ast.stmt) -> list[str]:
        match statement:
            case ast.For(target=ast.Name(id=name), iter=ast.Call(args=args)):
                bounds = [self._expr(arg) for arg in args]
                start, stop, step = (["0"] * (len(bounds) == 1) + bounds + ["1"])[:3]
                header = f"for (int {name} = {start}; {name} {'>' if '-' in step else '<'} {stop}; {name} += {step}) {{"
                return [header, *self.block(statement.body), "}"]
            case ast.If():
                otherwise = ["} else {", *self.block(statement.orelse)] if statement.orelse else []
                return [f"if ({self._expr(statement.test)}) {{", *self.block(statement.body), *otherwise, "}"]
            case ast.Assign(targets=[target]):
                return [f"{self._expr(target)} = {self._expr(statement.value)};"]
            case ast.AugAssign():
                operator = _OPERATORS[type(statement.op)]
                return [f"{self._expr(statement.target)} {operator}= {self._expr(statement.value)};"]
        raise ValueError(f"no C for {ast.unparse(statement)}")

    def _expr(self, node: ast.expr) -> str:
        match node:
            case ast.Name():
                return node.id
            case ast.Constant():
                return repr(node.value) + self._suffix * isinstance(node.value, float)
            case ast.Subscript():
                indices = node.slice.elts if isinstance(node.slice, ast.Tuple) else [node.slice]
                return self._expr(node.value) + "".join(f"[{self._expr(index)}]" for index in indices)
            case ast.UnaryOp():
                return f"({_OPERATORS[type(node.op)]}{self._expr(node.operand)})"
            case (
                ast.BinOp(left=left, op=operator, right=right)
                | ast.Compare(left=left, ops=[operator], comparators=[right])
                | ast.BoolOp(op=operator, values=[left, right])
            ):
                return f"({self._expr(left)} {_OPERATORS[type(operator)]} {self._expr(right)})"
            case ast.IfExp():
                return f"({self._expr(node.test)} ? {self._expr(node.body)} : {self._expr(node.orelse)})"
            case ast.Call(func=ast.Name(id="min" | "max" as name), args=[first, second]):
                a, b = self._expr(first), self._expr(second)
                return f"({b} {'<' if name == 'min' else '>'} {a} ? {b} : {a})"
            case ast.Call(func=ast.Name(id="int"), args=[operand]):
                return f"(long){self._expr(operand)}"
            case ast.Call(args=[operand]):
                function = {"abs": "fabs", "np.sqrt": "sqrt", "np.floor": "floor"}[ast.unparse(node.func)]
                return f"{function}{self._suffix}({self._expr(operand)})"
        raise ValueError(f"no C for {ast.unparse(node)}")
