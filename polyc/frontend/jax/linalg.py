"""Factorizations and triangular systems, written in JAX as a loop with one step for each row.

As in JAX, a matrix that is singular or not positive definite gives infinities or NaN, and raises nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import jax.numpy as jnp
from jax import lax

from polyc.frontend.jax.importer import Call, converter
from polyc.graph.dag import Tensor


@converter("cholesky")
def cholesky(call: Call, a: Tensor) -> list[Tensor]:
    return _for_each(call, _cholesky, a.ndim - 2, a)


@converter("lu")
def lu(call: Call, a: Tensor) -> list[Tensor]:
    return _for_each(call, _lu, a.ndim - 2, a)


@converter("lu_pivots_to_permutation")
def pivots_to_permutation(call: Call, pivots: Tensor) -> list[Tensor]:
    return _for_each(call, partial(_permutation, call.shape[-1]), pivots.ndim - 1, pivots)


@converter("triangular_solve")
def triangular_solve(call: Call, a: Tensor, b: Tensor) -> Tensor:
    """x a = b is aᵀ xᵀ = bᵀ."""
    is_left, is_lower = call.params["left_side"], call.params["lower"]
    if call.params["transpose_a"] == is_left:
        a, is_lower = a.swapaxes(-1, -2), not is_lower
    solve = partial(_substitute, is_lower, call.params["unit_diagonal"])
    (x,) = _for_each(call, solve, a.ndim - 2, a, b if is_left else b.swapaxes(-1, -2))
    return x if is_left else x.swapaxes(-1, -2)


def _for_each(call: Call, function: Callable[..., Any], rank: int, *operands: Tensor) -> list[Tensor]:
    """One matrix after another, so that each stays in the cache."""
    for _ in range(rank):
        function = partial(lambda inner, *stacks: lax.map(lambda items: inner(*items), stacks), function)
    return call.through(function, *operands)


def _row(a: Any, k: Any, axis: int = 0) -> Any:
    return lax.dynamic_index_in_dim(a, k, axis, keepdims=False, allow_negative_indices=False)


def _steps(step: Callable[[Any, Any], Any], count: int, state: Any, reverse: bool = False) -> Any:
    return lax.fori_loop(0, count, lambda k, x: step(count - 1 - k if reverse else k, x), state) if count else state


def _cholesky(a: Any) -> Any:
    """The transposed factor, a row at a time. The rows to come are zero, and so add nothing to the product."""

    def step(k: Any, upper: Any) -> Any:
        row = _row(a, k, 1) - _row(upper, k, 1) @ upper
        row = jnp.where(jnp.arange(len(a)) < k, 0, row / jnp.sqrt(_row(row, k)))
        return lax.dynamic_update_index_in_dim(upper, row, k, 0)

    upper = _steps(step, len(a), jnp.zeros_like(a))
    return jnp.where(jnp.all(jnp.diagonal(upper) > 0), upper.T, jnp.nan)


def _exchanged(size: int, k: Any, other: Any) -> Any:
    index = jnp.arange(size)
    return jnp.where(index == k, other, jnp.where(index == other, k, index))


def _lu(a: Any) -> tuple[Any, Any, Any]:
    """With partial pivoting. The results are both factors in one matrix, the pivots, and the source of each row."""
    rows, columns, count = jnp.arange(a.shape[0]), jnp.arange(a.shape[1]), min(a.shape)

    def step(k: Any, state: Any) -> Any:
        a, pivots = state
        best = jnp.argmax(jnp.where(rows >= k, abs(_row(a, k, 1)), -1))
        a = jnp.take(a, _exchanged(len(rows), k, best), axis=0, mode="clip")
        top = _row(a, k)
        factors = (_row(a, k, 1) / jnp.where(_row(top, k) == 0, 1, _row(top, k)))[:, None]
        below = jnp.where(columns == k, factors, jnp.where(columns > k, a - factors * top, a))
        return jnp.where(rows[:, None] > k, below, a), jnp.where(jnp.arange(count) == k, best, pivots)

    factors, pivots = _steps(step, count, (a, jnp.zeros(count, int)))
    return factors, pivots, _permutation(len(rows), pivots)


def _permutation(size: int, pivots: Any) -> Any:
    def step(k: Any, order: Any) -> Any:
        return jnp.take(order, _exchanged(size, k, _row(pivots, k)), mode="clip")

    return _steps(step, len(pivots), jnp.arange(size))


def _substitute(is_lower: bool, has_unit_diagonal: bool, a: Any, b: Any) -> Any:
    rows = jnp.arange(len(a))[:, None]

    def step(k: Any, x: Any) -> Any:
        column = _row(a, k, 1)
        solved = _row(x, k) if has_unit_diagonal else _row(x, k) / _row(column, k)
        is_open = rows > k if is_lower else rows < k
        return jnp.where(rows == k, solved, jnp.where(is_open, x - jnp.outer(column, solved), x))

    return _steps(step, len(a), b, reverse=not is_lower)
