"""A routine's scheduled loops as readable C, with the same signature as in the library."""

from __future__ import annotations

import textwrap
from collections.abc import Sequence

import numpy as np

from polyc.export.argument_checks import size_checks
from polyc.export.interface import ARENA, CONSTANTS, Routine
from polyc.export.text.c_syntax import STDINT_TYPES, CPrinter, plain_text
from polyc.export.text.header import declaration, printer_for
from polyc.export.text.names import is_helper
from polyc.ir import Buffer, DType, Expr, Function, Status, Stmt, Var, build
from polyc.ir.traversal import buffers_written

_PREAMBLE = """\
/* Scheduled by polyc. Compile with: cc -O3 -march=native -fopenmp -fwrapv{contraction}
   Vectors and unrolling appear as pragmas and comments, and are left to the C compiler. */
#include <math.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
"""
#: Constants are written out up to this size. Beyond it, the text has the kernels but not the function that runs them.
_MOST_CONSTANT_BYTES = 1 << 18


def program_text(routines: Sequence[tuple[Routine, Sequence[Function]]]) -> str:
    """Each routine comes with the scheduled form of each call's function."""
    printers: list[CPrinter] = []
    functions: list[str] = []
    prefix = "polyc_" if any(is_helper(routine.name) for routine, _ in routines) else ""
    for routine, scheduled in routines:
        printers.append(printer := printer_for(routine, prefix))
        params = [parameter.subject for parameter in routine.parameters]
        if len(scheduled) == 1 and list(scheduled[0].params) == params:
            functions.append(_function(routine.name, printer, params, size_checks(routine), scheduled[0]))
            continue
        names = {function: f"{prefix}{routine.name}_kernel{k}" for k, function in enumerate(dict.fromkeys(scheduled))}
        for function, name in names.items():
            printers.append(CPrinter(STDINT_TYPES, prefix))
            functions.append(_function(name, printers[-1], function.params, (), function))
        if routine.constants.size <= _MOST_CONSTANT_BYTES:
            functions.append(_caller(routine, printer, [names[function] for function in scheduled]))
    helpers = dict.fromkeys(helper for printer in printers for helper in printer.helpers())
    is_fast = all(function.mode.is_fast for _, scheduled in routines for function in scheduled)
    return "\n".join([_PREAMBLE.format(contraction="" if is_fast else " -ffp-contract=off"), *helpers, *functions, ""])


def _caller(routine: Routine, printer: CPrinter, kernels: Sequence[str]) -> str:
    """The function with the header's signature, for a routine that is more than one kernel."""
    text, declarations = printer.expression, [declaration(parameter, STDINT_TYPES) for parameter in routine.parameters]
    addresses: dict[Expr, str] = {p.var: p.name for p in routine.parameters if isinstance(p.subject, Buffer)}
    lines = printer.statements(tuple(size_checks(routine)), ())
    for number, (offset, array) in enumerate(routine.constants.arrays):
        dtype, name = DType.of(array.real.dtype), printer.name(f"constant {number}")
        values = np.ascontiguousarray(array).reshape(-1).view(dtype.numpy).tolist() or [0]
        items = textwrap.wrap(", ".join(text(build.const(value, dtype)) for value in values), 110)
        lines += [f"static const {printer.type(dtype)} {name}[] = {{", *(f"    {row}" for row in items), "};"]
        addresses[CONSTANTS + offset] = name
    lines += [f"const int64_t {printer.name(var)} = {text(value)};" for var, value in routine.definitions]
    status, arena = printer.name("call status"), printer.name(ARENA)
    has_arena = routine.arena_bytes != build.ZERO
    lines += [f"char *{arena} = malloc({text(routine.arena_bytes + 1)});"] * has_arena
    lines += [f"int {status} = {f'{arena} ? 0 : {Status.MEMORY.value}' if has_arena else 0};"]

    def argument(param: Var | Buffer, value: Expr) -> str:
        return text(value) if isinstance(param, Var) else f"(void *){addresses.get(value) or text(value, operand=True)}"

    for call, kernel in zip(routine.calls, kernels):
        test = "" if call.condition == build.TRUE else f" && {text(call.condition, operand=True)}"
        arguments = ", ".join(map(argument, call.function.params, call.arguments))
        lines += [f"if (!{status}{test})", f"    {status} = {kernel}({arguments});"]
    lines += [f"free({arena});"] * has_arena + [f"return {status};"]
    head = f"\nint {routine.name}({', '.join(declarations) or 'void'}) {{"
    return "\n".join([head, *(f"    {line}" for line in lines), "}"])


def _function(
    name: str, printer: CPrinter, params: Sequence[Var | Buffer], checks: Sequence[Stmt], function: Function
) -> str:
    """Arrays come as plain pointers, and those with rows are then given the type that lets them be subscripted."""
    written, declarations, views = buffers_written(function.body), [], []
    for param in params:
        ctype = printer.type(param.dtype)
        if isinstance(param, Var):
            declarations.append(f"{ctype} {printer.name(param)}")
            continue
        const, restrict = "" if param in written else "const ", "" if param.overlap else "restrict "
        has_rows = len(param.shape) > 1 and param.strides is None
        pointer = printer.name(f"{param.name} data" if has_rows else param)
        declarations.append(f"{const}{ctype} *{restrict}{pointer}")
        views += [f"{const}{printer.declarator(param)} = ({const}void *){pointer};"] * has_rows
    references = [param for param in params if isinstance(param, Buffer) and not param.shape]
    lines = [
        *printer.statements(tuple(checks), ()),
        *views,
        *printer.statements(function.body, references),
        "return 0;",
    ]
    head = f"\n/* {plain_text(str(function.location))} */\nint {name}({', '.join(declarations) or 'void'}) {{"
    return "\n".join([head, *(f"    {line}" for line in lines), "}"])
