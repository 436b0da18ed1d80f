"""The functions of `np.linalg` that iterate to convergence, or that are built on those. LAPACK computes them."""

from __future__ import annotations

import ast
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.numpy import name_of
from polyc.frontend.python.arrays.indexing import get_item
from polyc.frontend.python.external.array_routines import arguments_of, call_like, shaped_like, specimen, trial
from polyc.frontend.python.library.registry import array, handles
from polyc.frontend.python.state.draft import Branch
from polyc.frontend.python.state.values import Number, Shape, integer, refuse
from polyc.frontend.python.state.versions import HAS_VERSIONS, STAYS_REAL, Versions
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import Expr, build
from polyc.source import Location

#: Cycles for each of the m n min(m, n) steps of a factorization.
_STEP_CYCLES = 4

#: The arguments that may be known only at run time. Any other decides what the results are.
_TOLERANCES = ("rcond", "rtol", "tol")


def _eigenpairs(m: Expr, n: Expr, k: Expr, **_: Any) -> list[Shape]:
    return [(n,), (n, n)]


def _svd(m: Expr, n: Expr, k: Expr, full_matrices: Any = True, compute_uv: Any = True, **_: Any) -> list[Shape]:
    if not compute_uv:
        return [(k,)]
    return [(m, m), (k,), (n, n)] if full_matrices else [(m, k), (k,), (k, n)]


def _qr(m: Expr, n: Expr, k: Expr, mode: str = "reduced") -> list[Shape]:
    by_mode: dict[str, list[Shape]] = {
        "reduced": [(m, k), (k, n)],
        "complete": [(m, m), (m, n)],
        "r": [(k, n)],
        "raw": [(n, m), (k,)],
    }
    return by_mode.get(mode) or refuse(f"np.linalg.qr is not supported with mode={mode!r}")


#: The shapes of the results for one m x n matrix, where k is the lesser of the two.
_SHAPES: dict[Any, Callable[..., list[Shape]]] = {
    np.linalg.eig: _eigenpairs,
    np.linalg.eigh: _eigenpairs,
    np.linalg.eigvals: lambda m, n, k: [(n,)],
    np.linalg.eigvalsh: lambda m, n, k, **_: [(n,)],
    np.linalg.svd: _svd,
    np.linalg.svdvals: lambda m, n, k: [(k,)],
    np.linalg.qr: _qr,
    np.linalg.pinv: lambda m, n, k, **_: [(n, m)],
    np.linalg.cond: lambda m, n, k, **_: [()],
    np.linalg.matrix_rank: lambda m, n, k, **_: [()],
}


def _factorization(function: Any, ws: Workspace, /, *args: Any, **keywords: Any) -> Any:
    (_, given), *others = arguments_of(function, args, keywords).arguments.items()
    a, name = array(ws, given), name_of(function)
    options = {key: ws.static(value, f"{key} of {name}") for key, value in others if key not in _TOLERANCES}
    # The pseudo-inverse of nothing keeps even an integer type.
    is_nothing = function is np.linalg.pinv and build.ZERO in a.shape
    model = trial(function, specimen(a)[:0] if is_nothing else specimen(a), **options)
    if len(a.shape) < 2:
        refuse(f"{name} is not supported on fewer than two axes")
    *stack, m, n = a.shape
    k = _least(ws, m, n)
    shapes = [(*stack, *shape) for shape in _SHAPES[function](m, n, k, **options)]
    if function in (np.linalg.eig, np.linalg.eigvals):
        return _real_or_complex(ws, name, function, a, model, shapes, (*a.shape, k, _STEP_CYCLES))
    return call_like(ws, name, function, [a], dict(others), model, shapes, (*a.shape, k, _STEP_CYCLES))


for _function in _SHAPES:
    handles(_function)(partial(_factorization, _function))


def _least(ws: Workspace, m: Expr, n: Expr) -> Expr:
    return m if ws.holds(n - m) else n if ws.holds(m - n) else build.minimum(m, n)


def _real_or_complex(ws: Workspace, name: str, function: Any, a: Any, model: Any, shapes: Any, work: Any) -> Any:
    """`call_like`, for a function whose result is complex if its values need that."""
    if np.iscomplexobj(_results(model)[0]):
        return call_like(ws, name, function, [a], {}, model, shapes, work)
    versions = _versions_here(ws)
    if versions is None:
        return call_like(ws, name, partial(_only_real, name, function, ws.location), [a], {}, model, shapes, work)
    models = [x * 1j if versions.is_complex and isinstance(x, np.ndarray) else x for x in _results(model)]
    routine = partial(_all_results if versions.is_complex else _real_parts, function)
    results = call_like(ws, name, routine, [a], {}, (*models, True), [*shapes, ()], work)
    if not versions.is_complex:
        with ws.inside([]) as leaving:
            ws.leave(versions.label)
        ws.emit(Branch(ws.location, results[-1].expr, leaving))
    return shaped_like(model, results[:-1])


def _versions_here(ws: Workspace) -> Versions | None:
    """Those of the present statement, if they part at this call. Starts over if it should have some."""
    call = tuple(ws.heap.trail)
    statement = [node for node in call if isinstance(node, ast.stmt)][-1]
    if STAYS_REAL in ws.heap.lessons or not isinstance(statement, ast.Assign | ast.AugAssign | ast.Expr | ast.Return):
        return None
    ws.heap.lessons.learn(statement, HAS_VERSIONS)
    versions = ws.versions[-1] if ws.versions else None
    if versions is None or versions.statement is not statement:
        return None
    if versions.call is None and versions.may_restart(ws.items, ws.locals):
        versions.call = call
        return versions
    return versions if versions.is_complex and versions.call == call else None


def _results(result: Any) -> tuple[Any, ...]:
    return result if isinstance(result, tuple) else (result,)


def _all_results(function: Any, a: np.ndarray) -> tuple[Any, ...]:
    """Followed by whether they are complex."""
    results = _results(function(a))
    return *results, np.iscomplexobj(results[0])


def _real_parts(function: Any, a: np.ndarray) -> tuple[Any, ...]:
    return tuple(map(np.real, _all_results(function, a)))


def _only_real(name: str, function: Any, location: Location, a: np.ndarray) -> Any:
    result = function(a)
    if np.iscomplexobj(_results(result)[0]):
        cause = f"{name} of a real array has a complex result here; convert the array to complex first"
        raise UnsupportedError(cause, location)
    return result


@handles(np.linalg.lstsq)
def _lstsq(ws: Workspace, a: Any, b: Any, rcond: Any = None) -> Any:
    a, b = array(ws, a), array(ws, b)
    model = trial(_padded_lstsq, specimen(a), specimen(b), None)
    (m, n), columns = a.shape, b.shape[1:]
    shapes = [(n, *columns), columns or (build.ONE,), (), (_least(ws, m, n),), ()]
    work = (m, n, n, _STEP_CYCLES)
    x, sums, rank, values, count = call_like(
        ws, "np.linalg.lstsq", _padded_lstsq, [a, b, rcond], {}, model, shapes, work
    )
    return x, _first(ws, sums, count), rank, values


def _padded_lstsq(a: np.ndarray, b: np.ndarray, rcond: Any) -> tuple[Any, ...]:
    """There are sums of squares only if the system is overdetermined and of full rank."""
    x, sums, rank, values = np.linalg.lstsq(a, b, rcond)
    return x, np.resize(sums, b.shape[1:] or 1), rank, values, len(sums)


@handles(np.roots)
def _roots(ws: Workspace, p: Any) -> Any:
    p = array(ws, p)
    if len(p.shape) != 1:
        refuse("np.roots takes an array with one axis")
    model = trial(np.roots, specimen(p))
    (n,) = p.shape
    roots, count = _real_or_complex(ws, "np.roots", _padded_roots, p, (model, 0), [(n,), ()], (n, n, n, _STEP_CYCLES))
    return _first(ws, roots, count)


def _padded_roots(p: np.ndarray) -> tuple[Any, ...]:
    """Each leading zero makes for one root fewer."""
    roots = np.roots(p)
    return np.resize(roots, len(p)), len(roots)


def _first(ws: Workspace, values: Any, count: Number) -> Any:
    return get_item(ws, values, slice(None, integer(count.expr), None))
