"""Integer sets over named variables, and their conversion from and to IR expressions.

Every variable, be it a size, a loop counter or a subscript, is an ISL *parameter* of the same name. ISL aligns
parameters by name, so a condition converts once, whatever nest it stands in, and sets combine with no bookkeeping of
spaces. Tuples and maps are made only where ISL's own algorithms or the user need them (`as_set`, `as_map`).
"""

from __future__ import annotations

import hashlib
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache, reduce
from math import inf
from typing import Any

import islpy as isl

from polyc.ir import BOOL, INDEX, Const, Expr, Op, Select, Var, build
from polyc.ir.algebra import Linear, linear
from polyc.ir.traversal import is_pure

PARAM = isl.dim_type.param
UNIVERSE = isl.Set("{ : }")
EMPTY = isl.Set("{ : false }")

#: Held around work that sets ISL's options or its budget, which all threads share.
LOCK = threading.RLock()

#: ISL's integers are unbounded and the machine's wrap. Past this, a coefficient is taken for data that may wrap.
_LARGEST_COEFFICIENT = 1 << 40

#: A pure expression that is not affine, such as `n * m`, is one more unknown to ISL. This maps their names back.
_unknowns: dict[str, Expr] = {}


class OutOfBudget(Exception):
    """ISL has done as much work as it was allowed."""


@contextmanager
def budget(operations: float) -> Iterator[None]:
    """Let ISL do this many of its elementary operations. `inf` is no limit."""
    context = isl.DEFAULT_CONTEXT
    with LOCK:
        outer = context.get_max_operations()
        context.reset_operations()
        context.set_max_operations(int(min(operations, 1 << 60)) + 1)
        try:
            yield
        except isl.Error as error:
            if "maximal number of operations" not in str(error):
                raise
            raise OutOfBudget from None
        finally:
            context.reset_operations()
            context.set_max_operations(outer)


@lru_cache(maxsize=1 << 13)
def to_affine(expr: Expr) -> isl.PwAff | None:
    """The piecewise quasi-affine function for an index expression, or None if it loads, fails or is no index."""
    if expr.dtype is not INDEX or not is_pure(expr):
        return None
    form = linear(expr)
    if any(abs(c) > _LARGEST_COEFFICIENT for c in form.terms.values()):
        return _unknown(expr)
    total = isl.PwAff.from_aff(isl.Aff.val_on_domain(isl.LocalSpace.from_space(UNIVERSE.space), _val(form.constant)))
    for atom, coefficient in form.terms.items():
        total = total.add(_atom(atom).scale_val(_val(coefficient)))
    return total


@lru_cache(maxsize=1 << 13)
def to_set(condition: Expr) -> isl.Set | None:
    """The values for which a condition holds, or None if it is not made of comparisons of index expressions."""
    if isinstance(condition, Const):
        return UNIVERSE if condition.value else EMPTY
    if isinstance(condition, Select):
        test, then, otherwise = condition.condition, condition.then, condition.otherwise
        return to_set(test & then | ~test & otherwise)
    if not isinstance(condition, Op):
        return None
    if condition.name in ("eq", "ne", "lt", "le"):
        left, right = map(to_affine, condition.args)
        return None if left is None or right is None else getattr(left, f"{condition.name}_set")(right)
    if condition.name == "cast" and condition.args[0].dtype is INDEX:
        return to_set(build.ne(condition.args[0], 0))
    if condition.name not in ("and", "or", "not") or condition.dtype is not BOOL:
        return None
    first, last = to_set(condition.args[0]), to_set(condition.args[-1])
    if first is None or last is None:
        return None
    if condition.name == "not":
        return first.complement()
    return first.intersect(last) if condition.name == "and" else first.union(last).coalesce()


@lru_cache(maxsize=1 << 13)
def where(*conditions: Expr) -> isl.Set:
    """The values that meet all of these conditions, which must be affine."""
    result = UNIVERSE
    for condition in conditions:
        part = to_set(condition)
        assert part is not None, f"not affine: {condition}"
        result = result.intersect(part)
    return result.coalesce() if result.n_basic_set() > 1 else result


def union(sets: Iterable[isl.Set]) -> isl.Set:
    return reduce(isl.Set.union, sets, EMPTY).coalesce()


def names(obj: Any) -> list[str]:
    return [obj.get_dim_name(PARAM, position) for position in range(obj.dim(PARAM))]


def unknowns(obj: Any) -> list[Expr]:
    """The expressions that a set or function treats as unknowns."""
    return [_unknowns[name] for name in names(obj) if name in _unknowns]


def project(points: isl.Set, variables: Iterable[Var]) -> isl.Set:
    """{ rest : ∃ variables }, exactly."""
    for variable in variables:
        position = points.find_dim_by_name(PARAM, variable.name)
        if position >= 0:
            points = points.project_out(PARAM, position, 1)
    return points


def shadow(points: isl.Set, variables: Iterable[Var]) -> isl.Set:
    """A superset of `project` with no divisions, by Fourier-Motzkin elimination."""
    points = points.remove_divs()
    for variable in variables:
        position = points.find_dim_by_name(PARAM, variable.name)
        if position >= 0:
            points = points.remove_dims(PARAM, position, 1)
    return points


def rename(points: isl.Set, renaming: Mapping[Var, Var]) -> isl.Set:
    for position, name in enumerate(names(points)):
        if (new := renaming.get(Var(name))) is not None:
            points = points.set_dim_name(PARAM, position, new.name)
    return points


def least(points: isl.Set, expr: Expr) -> float:
    """The minimum of an affine expression over the set and all sizes: an int, or ±inf if unbounded or empty."""
    function = to_affine(expr)
    assert function is not None, f"not affine: {expr}"
    # Equalities among the points can leave a fraction in the function, which is whole on those points.
    value = function.intersect_domain(points).floor().min_val()
    return value.to_python() if value.is_int() else -inf if value.is_neginfty() else inf


def greatest(points: isl.Set, expr: Expr) -> float:
    return -least(points, -expr)


def sample(points: isl.Set, variables: Sequence[Var]) -> dict[Var, int]:
    """One point of a set that is not empty: near the origin if there is one, and there the lexicographic least."""
    everything = [*(Var(name) for name in names(points) if Var(name) not in variables), *variables]
    flat = as_set(points, everything)
    for radius in (4, 64, 1 << 12, 1 << 62):
        near = flat.intersect(
            as_set(where(*(build.le(-radius, v) & build.le(v, radius) for v in everything)), everything)
        )
        if not near.is_empty():
            flat = near.lexmin()
            break
    point = flat.sample_point()
    return {v: point.get_coordinate_val(isl.dim_type.set, k).to_python() for k, v in enumerate(everything)}


def as_set(points: isl.Set, variables: Sequence[Var], name: str | None = None) -> isl.Set:
    """{ name[variables] : points }."""
    result = points.unbind_params(_tuple(variables))
    return result.set_tuple_name(name) if name else result


def as_map(points: isl.Set, source: Sequence[Var], target: Sequence[Var], *tuple_names: str | None) -> isl.Map:
    """{ tuple_names[0][source] -> tuple_names[1][target] : points }."""
    result = as_set(points, target).unbind_params_insert_domain(_tuple(source))
    for side, name in zip((isl.dim_type.in_, isl.dim_type.out), tuple_names):
        result = result.set_tuple_name(side, name) if name else result
    return result


def from_set(points: isl.Set, variables: Sequence[Var]) -> isl.Set:
    """The inverse of `as_set`."""
    return points.reset_tuple_id().bind(_tuple(variables))


def from_map(relation: isl.Map, source: Sequence[Var], target: Sequence[Var]) -> isl.Set:
    """The inverse of `as_map`."""
    return from_set(relation.wrap().flatten(), [*source, *target])


def constraints(points: isl.BasicSet) -> list[Linear]:
    """A convex set with no divisions, as forms that are all ≥ 0. An equality gives two."""
    atoms, forms = [variable_named(name) for name in names(points)], []
    for constraint in points.get_constraints():
        coefficients = (constraint.get_coefficient_val(PARAM, k).to_python() for k in range(len(atoms)))
        form = Linear({a: c for a, c in zip(atoms, coefficients) if c}, constraint.get_constant_val().to_python())
        forms += [form, form * -1] if constraint.is_equality() else [form]
    return forms


def to_condition(points: isl.Set) -> Expr:
    """The IR condition that holds exactly on a set."""
    if points.plain_is_universe():
        return build.TRUE
    if points.is_empty():
        return build.FALSE
    return _as_bool(_from_ast(_printer(points).expr_from_set(points.compute_divs())))


def to_expr(function: isl.PwAff) -> Expr:
    """The IR expression that equals a function wherever it is defined."""
    domain = function.domain()
    return _from_ast(isl.AstBuild.from_context(domain.params()).expr_from_pw_aff(function))


def variable_named(name: str) -> Expr:
    return _unknowns.get(name) or Var(name)


def _val(number: int) -> isl.Val:
    return isl.Val.int_from_si(isl.DEFAULT_CONTEXT, number) if abs(number) < 1 << 62 else isl.Val(str(number))


@lru_cache(maxsize=1 << 12)
def _space(name: str) -> isl.Space:
    return isl.Space.params_alloc(isl.DEFAULT_CONTEXT, 1).set_dim_name(PARAM, 0, name)


def _parameter(name: str) -> isl.PwAff:
    return isl.PwAff.from_aff(isl.Aff.var_on_domain(isl.LocalSpace.from_space(_space(name)), PARAM, 0))


def _tuple(variables: Sequence[Var]) -> isl.MultiId:
    ids = isl.IdList.alloc(isl.DEFAULT_CONTEXT, len(variables))
    for variable in variables:
        ids = ids.add(_space(variable.name).get_dim_id(PARAM, 0))
    return isl.MultiId.from_id_list(isl.Space.set_alloc(isl.DEFAULT_CONTEXT, 0, len(variables)), ids)


def _unknown(expr: Expr) -> isl.PwAff:
    name = "size_" + hashlib.sha256(repr(expr).encode()).hexdigest()[:12]
    _unknowns[name] = expr
    return _parameter(name)


@lru_cache(maxsize=1 << 12)
def _atom(expr: Expr) -> isl.PwAff:
    if isinstance(expr, Var):
        return _parameter(expr.name)
    if isinstance(expr, Select):
        return _choice(expr, expr.condition, expr.then, expr.otherwise)
    assert isinstance(expr, Op)
    if expr.name == "where":
        return _choice(expr, *expr.args)
    if expr.name == "cast" and expr.args[0].dtype is BOOL:
        return _choice(expr, expr.args[0], build.ONE, build.ZERO)
    first, last = to_affine(expr.args[0]), to_affine(expr.args[-1])
    if first is None or last is None:
        return _unknown(expr)
    if expr.name in ("min", "max"):
        return getattr(first, expr.name)(last)
    if expr.name == "abs":
        return first.max(first.neg())
    divisor = expr.args[-1]
    if isinstance(divisor, Const) and 0 < divisor.value <= _LARGEST_COEFFICIENT:
        if expr.name in ("floordiv", "mod"):
            value = _val(int(divisor.value))
            return first.scale_down_val(value).floor() if expr.name == "floordiv" else first.mod_val(value)
        if expr.name in ("truncdiv", "rem"):
            aligned = last.align_params(first.space)
            return first.tdiv_q(aligned) if expr.name == "truncdiv" else first.tdiv_r(aligned)
    return _unknown(expr)


def _choice(whole: Expr, condition: Expr, then: Expr, otherwise: Expr) -> isl.PwAff:
    holds, first, second = to_set(condition), to_affine(then), to_affine(otherwise)
    if holds is None or first is None or second is None:
        return _unknown(whole)
    return first.intersect_domain(holds).union_add(second.subtract_domain(holds))


def _printer(points: isl.Set) -> isl.AstBuild:
    return isl.AstBuild.from_context(isl.Set.universe(points.space))


_AST: Any = isl.ast_expr_op_type
_AST_OPERATIONS = {
    _AST.add: "add",
    _AST.sub: "sub",
    _AST.mul: "mul",
    _AST.min: "min",
    _AST.max: "max",
    _AST.eq: "eq",
    _AST.le: "le",
    _AST.lt: "lt",
    **dict.fromkeys((_AST.div, _AST.fdiv_q, _AST.pdiv_q), "floordiv"),
    **dict.fromkeys((_AST.pdiv_r, _AST.zdiv_r), "mod"),
}


def _from_ast(node: isl.AstExpr) -> Expr:
    if node.get_type() == isl.ast_expr_type.int:
        return build.const(node.int_get_val().to_python())
    if node.get_type() == isl.ast_expr_type.id:
        return variable_named(node.id_get_id().get_name())
    kind, args = node.op_get_type(), [_from_ast(node.op_get_arg(k)) for k in range(node.op_get_n_arg())]
    if kind == _AST.minus:
        return -args[0]
    if kind in (_AST.ge, _AST.gt):
        return build.op("le" if kind == _AST.ge else "lt", args[1], args[0])
    if kind in (_AST.and_, _AST.and_then):
        return build.all_of(map(_as_bool, args))
    if kind in (_AST.or_, _AST.or_else):
        return build.any_of(map(_as_bool, args))
    if kind in (_AST.cond, _AST.select):
        return build.where(_as_bool(args[0]), args[1], args[2])
    return reduce(lambda a, b: build.op(_AST_OPERATIONS[kind], a, b), args)


def _as_bool(expr: Expr) -> Expr:
    return expr if expr.dtype is BOOL else build.ne(expr, 0)
