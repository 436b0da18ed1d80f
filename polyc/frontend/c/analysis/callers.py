"""Guessing a region's sizes from initializers, and from the calls of its function in the same file.

These are only guesses: code that is specialized to them runs behind a test.
"""

from __future__ import annotations

from dataclasses import dataclass

from polyc.errors import UnsupportedError
from polyc.frontend.c.analysis.liveness import is_modified
from polyc.frontend.c.syntax import parsing
from polyc.frontend.c.syntax.datatypes import INT, Scalar
from polyc.frontend.c.syntax.regions import Region
from polyc.frontend.c.syntax.scopes import Declaration, Scope
from polyc.frontend.c.syntax.unit import Definition, Unit

Constants = dict[Declaration, int]

#: How many levels of callers are followed, and how many calls of one function.
_DEPTH, _CALLS = 4, 16
#: The most versions of one region that are specialized to different sizes.
_VERSIONS = 3


@dataclass(frozen=True)
class Sizes:
    """The values to specialize each version to, in the order to try them; those of every call; and typical ones."""

    versions: list[Constants]
    common: Constants
    typical: Constants


def guess_sizes(region: Region, integers: list[Declaration]) -> Sizes:
    unit, definition = region.unit, region.definition
    calls, are_all = _calls(definition, _DEPTH)
    seen: list[Constants] = []
    for arguments in calls or [{}]:
        values = {variable: _value(unit, definition, variable, arguments) for variable in integers}
        known = {variable: value for variable, value in values.items() if value is not None}
        if known not in seen:
            seen.append(known)
    typical = {v: max(known[v] for known in seen if v in known) for v in integers if any(v in known for known in seen)}
    common = {v: value for v, value in typical.items() if all(known.get(v) == value for known in seen)}
    versions = sorted(seen, key=len, reverse=True) if len(seen) <= _VERSIONS else [common]
    # Other files may call the function, or change a global, unless this one looks like a whole program.
    is_program = "main" in unit.functions
    certain = {
        variable: value
        for variable, value in common.items()
        if (are_all and (definition.is_static or is_program) or _value(unit, definition, variable, {}) is not None)
        and (variable.is_private or is_program)
    }
    is_closed = are_all and (definition.is_static or is_program) and len(certain) == len(common)
    return Sizes(versions if is_closed or certain in versions else [*versions, certain], common, typical)


def _calls(callee: Definition, depth: int) -> tuple[list[Constants], bool]:
    """The constant arguments of each call, and whether there is no other use of the function in the file."""
    unit, calls, are_all = callee.unit, list[Constants](), True
    tokens = unit.tokens
    for position in tokens.mentions(callee.name, range(len(tokens.words))):
        caller = unit.definition_at(position)
        is_call = tokens.words[position + 1] == "("
        if is_call and (caller is None or position in caller.header):
            continue  # a declaration
        if not is_call or caller is None or caller is callee or depth == 0 or len(calls) >= _CALLS:
            are_all = False
            continue
        try:
            scope = caller.scope_at(position)
        except UnsupportedError:
            are_all = False
            continue
        spans = tokens.split(tokens.inside(position + 1), ",")
        outer_calls, outer_are_all = _calls(caller, depth - 1)
        is_hidden = outer_calls and outer_are_all and (caller.is_static or "main" in unit.functions)
        for outer in outer_calls if is_hidden else [*outer_calls, {}]:
            pairs = ((parameter, span) for parameter, span in zip(callee.parameters[1], spans) if parameter)
            values = {parameter: _evaluate(unit, caller, scope, span, outer) for parameter, span in pairs}
            calls.append({parameter: value for parameter, value in values.items() if value is not None})
    return calls, are_all


def _value(unit: Unit, function: Definition, variable: Declaration, arguments: Constants) -> int | None:
    is_global = variable.scope is unit.scope
    if not isinstance(variable.type, Scalar) or (variable not in arguments and variable.initializer is None):
        return None
    if is_modified(
        unit.tokens, variable, range(variable.position, len(unit.tokens.words)) if is_global else function.body
    ):
        return None
    if variable.initializer is None:
        return arguments[variable]
    return _evaluate(unit, function, variable.scope, variable.initializer, arguments, but=variable)


def _evaluate(
    unit: Unit, function: Definition, scope: Scope, span: range, arguments: Constants, but: Declaration | None = None
) -> int | None:
    if not span or "{" in unit.tokens.words[span.start : span.stop]:
        return None
    try:
        node = parsing.parse_expression(unit.tokens, span, scope.is_type)
    except UnsupportedError:
        return None

    def value_of(variable: Declaration) -> int | None:
        is_earlier = but is None or variable.position < but.position
        return _value(unit, function, variable, arguments) if is_earlier else None

    value = scope.constant(node, value_of)
    return value if value is not None and abs(value) <= INT.dtype.limits[1] else None
