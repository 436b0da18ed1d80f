"""Schedules from other schedulers, ISL's own among them, as steps."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import islpy as isl

from polyc.errors import ScheduleError
from polyc.ir import Expr, Var
from polyc.poly import sets
from polyc.poly.analysis.dataflow import maps_of, union_of
from polyc.poly.analysis.dependences import between
from polyc.poly.interop.views import dependence_views
from polyc.poly.model.relations import domain_of, map_from
from polyc.poly.model.scop import Scop, Statement
from polyc.poly.plan import Plan
from polyc.poly.schedule.repairs import apply_or_advise
from polyc.poly.steps import Order, Split
from polyc.poly.steps.arguments import write_index

_OPTIONS = sorted(name.removeprefix("set_schedule_") for name in dir(isl.Context) if name.startswith("set_schedule_"))
_ALGORITHMS = {"isl": 0, "feautrier": 1}

Time = tuple[str | int, ...]


def from_isl(scop: Scop, schedule: Any) -> Plan:
    """The plan for an `isl.Schedule`, a map from instances to times, or the text of either.

    A statement whose time is defined in pieces is split into them.
    """
    maps: dict[str, list[isl.Map]] = {name: [] for name in scop.statements}
    for relation in maps_of(_as_map(schedule)):
        name = relation.get_tuple_name(isl.dim_type.in_) if relation.has_tuple_name(isl.dim_type.in_) else ""
        if name not in maps:
            raise ScheduleError(f"the schedule has a statement {name!r}; this program has {', '.join(maps)}")
        maps[name].append(relation.flatten_range().reset_tuple_id(isl.dim_type.out))
    plan = Plan.source_order(scop)
    times: dict[str, Time] = {}
    for name, statement in scop.statements.items():
        pieces = _pieces(statement, _time_function(scop, statement, maps[name]), scop.context)
        if len(pieces) > 1:
            plan = plan.apply(Split(name, tuple(write_index(condition, statement) for condition, _ in pieces[:-1])))
        times.update(zip(plan.tree.parts(name), (time for _, time in pieces), strict=True))
    return apply_or_advise(plan, Order(tuple(times.items())))


def isl_scheduler(scop: Scop, options: Mapping[str, Any]) -> isl.Schedule:
    """What ISL's scheduler makes of the value-based dependences. Options may leave out their prefix "schedule_"."""
    domain = isl.UnionSet("{}")
    for statement in scop.statements.values():
        domain = domain.add_set(domain_of(statement))
    # Constraints that the domains imply only slow the scheduler down.
    data = union_of(view.relation for view in dependence_views(scop))
    order = data.union(union_of(_control_dependences(scop)))
    constraints = isl.ScheduleConstraints.on_domain(domain).set_context(scop.context.params())
    constraints = constraints.set_validity(order).set_coincidence(order).set_proximity(data)
    with sets.LOCK, _scheduler_options(options):
        try:
            return constraints.compute_schedule()
        except isl.Error as error:
            raise ScheduleError(f"ISL's scheduler found no schedule: {error}") from None


@contextmanager
def _scheduler_options(options: Mapping[str, Any]) -> Iterator[None]:
    context, values = isl.DEFAULT_CONTEXT, {}
    for key, given in options.items():
        name = str(key).removeprefix("schedule_")
        value = _ALGORITHMS.get(given, given) if name == "algorithm" and isinstance(given, str) else given
        if name not in _OPTIONS:
            raise ScheduleError(f"ISL's scheduler has no option {key!r}; it has {', '.join(_OPTIONS)}")
        if not isinstance(value, int) or not -1 <= value < (2 if name == "algorithm" else 1 << 31):
            wanted = " or ".join(map(repr, _ALGORITHMS)) if name == "algorithm" else "a whole number or a bool"
            raise ScheduleError(f"the option {key} must be {wanted}, not {given!r}")
        values[name] = int(value)
    saved = {name: getattr(context, f"get_schedule_{name}")() for name in values}
    try:
        for name, value in values.items():
            getattr(context, f"set_schedule_{name}")(value)
        yield
    finally:
        for name, value in saved.items():
            getattr(context, f"set_schedule_{name}")(value)


def _control_dependences(scop: Scop) -> Iterator[isl.Map]:
    for check in (statement for statement in scop.statements.values() if statement.is_check):
        for sink in scop.statements.values():
            for dependence in between(scop, check, sink):
                yield map_from(check, dependence.pairs, tuple(sink.primed.values()), sink.name)


def _as_map(schedule: Any) -> isl.UnionMap:
    """By way of text, since ISL tells apart identifiers of one name that were made in different ways."""
    if isinstance(schedule, isl.ScheduleNode):
        schedule = schedule.get_schedule()
    if not isinstance(schedule, str | isl.Schedule | isl.UnionMap | isl.Map | isl.BasicMap):
        raise ScheduleError(f"expected an isl.Schedule, an isl.UnionMap or their text, not {schedule!r:.80}")
    text = str(schedule).lstrip("\ufeff")
    try:
        return isl.Schedule(text).get_map() if "domain:" in text.replace(" ", "") else isl.UnionMap(text)
    except isl.Error:
        raise ScheduleError(f"ISL cannot read this as a schedule tree or a map: {text!r:.200}") from None


def _time_function(scop: Scop, statement: Statement, maps: list[isl.Map]) -> isl.Map:
    """{ S[counters] -> [time] }: one time for each instance. Shorter times end in zeros."""
    domain, rank = domain_of(statement).intersect_params(scop.context.params()), len(statement.iterators)
    if any(relation.dim(isl.dim_type.in_) != rank for relation in maps):
        raise ScheduleError(f"the schedule must give {statement.name} {rank} counters: {', '.join(statement.labels)}")
    length = max((relation.dim(isl.dim_type.out) for relation in maps), default=0)
    whole = isl.Map.from_domain(isl.Set.empty(domain.space)).add_dims(isl.dim_type.out, length)
    for relation in maps:
        for position in range(relation.dim(isl.dim_type.out), length):
            relation = relation.add_dims(isl.dim_type.out, 1).fix_val(isl.dim_type.out, position, 0)
        whole = whole.union(relation)
    if not (missing := domain.subtract(whole.domain())).is_empty():
        raise ScheduleError(f"the schedule gives no time to {missing.coalesce()}")
    whole = whole if whole.is_single_valued() else whole.intersect_domain(domain)
    if not whole.is_single_valued():
        raise ScheduleError(f"the schedule gives some instances of {statement.name} more than one time")
    return whole


def _pieces(statement: Statement, function: isl.Map, context: isl.Set) -> list[tuple[Expr, Time]]:
    """Conditions that part the statement's instances, each with the time there."""
    axes = [Var(f"#t{k}") for k in range(function.dim(isl.dim_type.out))]
    points, known = sets.from_map(function, statement.iterators, axes), statement.domain & context
    found: dict[Time, isl.Set] = {}
    cases: list[tuple[isl.Set, isl.MultiAff]] = []
    sets.as_set(points, axes).lexmin_pw_multi_aff().coalesce().foreach_piece(lambda *case: cases.append(case))
    for where, values in cases:
        if not (where.params() & known).is_empty():
            exprs = (sets.to_expr(isl.PwAff.from_aff(values.get_aff(k))) for k in range(len(axes)))
            time = tuple(_as_field(write_index(expr, statement)) for expr in exprs)
            found[time] = found.get(time, sets.EMPTY).union(where.params())
    pieces = [(sets.to_condition(where.gist(known).coalesce()), time) for time, where in found.items()]
    return pieces or [(sets.to_condition(sets.UNIVERSE), ())]


def _as_field(text: str) -> str | int:
    return int(text) if text.removeprefix("-").isdecimal() else text
