"""A region's first translation: its loops and scalars in their final form, and its arrays still provisional."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace

from polyc.errors import UnsupportedError
from polyc.frontend.c.analysis import effects
from polyc.frontend.c.analysis.liveness import Surroundings
from polyc.frontend.c.lowering.context import Context
from polyc.frontend.c.lowering.scalars import is_temporary, last_store, remove_dead_stores
from polyc.frontend.c.lowering.statements import Statements
from polyc.frontend.c.syntax.datatypes import Scalar
from polyc.frontend.c.syntax.regions import Region
from polyc.frontend.c.syntax.scopes import Declaration
from polyc.ir import Allocate, Body, Buffer, Let, Store, Var
from polyc.ir.traversal import find, rewrite, substitute


@dataclass(frozen=True)
class Draft:
    context: Context
    statements: Statements
    surroundings: Surroundings
    body: Body
    #: The scalars that are passed by reference.
    references: Mapping[Buffer, Declaration]
    #: Code to run after the body. It gives loop counters their final values, which would get in the body's way.
    epilogue: Body


def draft(region: Region, constants: Mapping[Declaration, int], may_assume: bool) -> Draft:
    nodes, surroundings = region.statements, Surroundings(region)
    context = Context(region, constants, may_assume)
    statements = Statements(context, surroundings)
    changes = effects.assignments(region.unit, region.scope, nodes)
    context.forget(name for name in changes if isinstance(name.type, Scalar) and name.type.dtype.is_float)
    try:
        statements.gotos.sequence(nodes)
    except RecursionError:
        context.fail("the code is nested too deeply")
    context.builder.location = region.location
    if statements.survivors and any(text.startswith("goto") for text in statements.departures.texts.values()):
        context.fail(f"a goto leaves the region, so declare '{statements.survivors[0].name}' before the region")
    outside = [name for name in context.storage if name not in context.locals and name not in context.anonymous]
    body, live, needed = _without_dead_stores(context, surroundings, outside, statements)
    for original, variable in context.originals.items():
        if original in needed:
            context.fail(f"'{variable.name}' is private to an OpenMP loop, and may be read after it")

    references: dict[Buffer, Declaration] = {}
    epilogue: Body = ()
    for variable in (*outside, *context.anonymous):
        buffer = context.storage[variable]
        if buffer not in find(body, Buffer):
            continue
        if buffer not in live and buffer not in needed:
            body = (Allocate(buffer, body, region.location),)
            continue
        assert isinstance(variable.type, Scalar)
        references[buffer] = variable
        if variable not in statements.survivors:
            context.require_type(variable.spelling, variable.type)
        if variable in context.counters and (final := last_store(buffer, body, context.builder.name("found"))):
            epilogue += final
            body = _without_stores(body, buffer)
        elif is_temporary(buffer, body):  # only a local can be given a copy for each iteration
            local = replace(buffer, name=context.builder.name(buffer.name))
            copy_in, copy_out = (Store(a, (), b[()], region.location) for a, b in ((local, buffer), (buffer, local)))
            body = (Allocate(local, (copy_in, *substitute(body, {buffer: local}), copy_out), region.location),)
    body, _ = remove_dead_stores(body, live)
    for var, value in reversed(context.hoisted.items()):
        if var in find(body, Var):
            body = (Let(var, value, body, region.location),)
    return Draft(context, statements, surroundings, body, references, substitute_hoisted(context, epilogue))


def substitute_hoisted(context: Context, body: Body) -> Body:
    """The statements in terms of the parameters alone."""
    body = rewrite(body, lambda node: node.body if isinstance(node, Let) and node.var in context.hoisted else None)
    for var, value in reversed(context.hoisted.items()):
        body = substitute(body, {var: value})
    return body


def _without_dead_stores(
    context: Context, surroundings: Surroundings, outside: list[Declaration], statements: Statements
) -> tuple[Body, set[Buffer], frozenset[Buffer]]:
    """The body, the scalars whose values are wanted after it, and those whose values it needs."""
    wanted = {*statements.survivors, *statements.departures.needed}
    for variable in context.assigned - context.locals - {*outside}:
        if (
            variable in wanted
            or surroundings.is_read_later(variable)
            or (surroundings.repeats and variable in context.entries)
        ):
            cause = f"the region moves the pointer '{variable.spelling}', which is used again afterwards"
            raise UnsupportedError(cause, context.region.location)
    whole = statements.departures.around(context.builder.finish())
    live = {context.storage[name] for name in outside if name in wanted or surroundings.is_read_later(name)}
    while True:
        body, needed = remove_dead_stores(whole, live)
        # What the region reads on entry is live at its end, if it can run again.
        again = needed | {context.storage[name] for name in outside if name in context.entries}
        if not surroundings.repeats or again <= live:
            return body, live, needed
        live |= again


def _without_stores(body: Body, scalar: Buffer) -> Body:
    return rewrite(body, lambda node: () if isinstance(node, Store) and node.buffer == scalar else None)
