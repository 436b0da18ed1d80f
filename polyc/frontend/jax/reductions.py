"""Reductions, running totals, sorting and products."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from string import ascii_letters
from typing import Any

import jax
import jax.numpy as jnp
from jax import lax
from jax.extend import core

from polyc.frontend.jax.arithmetic import ordered
from polyc.frontend.jax.importer import Call, converter
from polyc.graph.dag import Tensor
from polyc.graph.ops.indexing import along
from polyc.graph.values import apply, common_type

_REDUCTIONS = {
    **{name: name for name in ("reduce_sum", "reduce_prod", "reduce_max", "reduce_min")},
    **{"reduce_or": "reduce_any", "reduce_and": "reduce_all"},
}
_RUNNING: dict[str, Callable[..., Any]] = {"cummax": lax.max, "cummin": lax.min, "cumlogsumexp": jnp.logaddexp}
#: Keeping more elements than this in order by insertion may be slower than sorting all of them.
_MOST_INSERTED = 64


@converter(*_REDUCTIONS)
def reduction(call: Call, x: Tensor) -> Tensor:
    return apply(_REDUCTIONS[call.name], x, axes=sorted(call.params["axes"]))


@converter("reduce_xor")
def reduce_xor(call: Call, x: Tensor) -> list[Tensor]:
    zero = call.graph.constant(x.dtype.numpy.type(0))
    return folded(call, lambda a, b: [a ^ b], [zero], [x], call.params["axes"])


@converter("reduce")
def reduce(call: Call, *operands: Tensor) -> list[Tensor]:
    count, combine = len(operands) // 2, core.jaxpr_as_fun(call.params["jaxpr"])
    return folded(call, combine, operands[count:], operands[:count], call.params["dimensions"])


def folded(
    call: Call, combine: Callable[..., Any], initial: Sequence[Tensor], operands: Sequence[Tensor], axes: Sequence[int]
) -> list[Tensor]:
    """A reduction by a JAX function of scalars, from the totals and the next terms to the new totals."""
    shape = operands[0].shape
    kept = [axis for axis in range(len(shape)) if axis not in axes]
    length, width = (math.prod(shape[axis] for axis in group) for group in (axes, kept))

    def fold(*arrays: Any) -> Any:
        totals = [jnp.broadcast_to(x, (width,)) for x in arrays[: len(initial)]]
        return lax.scan(lambda a, b: (list(jax.vmap(combine)(*a, *b)), None), totals, arrays[len(initial) :])[0]

    terms = (x.transpose(*sorted(axes), *kept).reshape(length, width) for x in operands)
    return [total.reshape(call.shape) for total in call.through(fold, *initial, *terms)]


@converter("argmax", "argmin")
def arg_reduction(call: Call, x: Tensor) -> Tensor:
    (axis,) = call.params["axes"]
    return apply(call.name, x, axis=axis)


@converter("cumsum", "cumprod")
def running_total(call: Call, x: Tensor) -> Tensor:
    return apply(call.name, x, axis=call.params["axis"], reverse=call.params["reverse"])


@converter(*_RUNNING)
def running_extreme(call: Call, x: Tensor) -> Any:
    combine, axis, step = _RUNNING[call.name], call.params["axis"], -1 if call.params["reverse"] else 1

    def run(x: Any) -> Any:
        terms = jnp.moveaxis(x, axis, 0)[::step]
        _, totals = lax.scan(lambda total, term: (combine(total, term),) * 2, terms[0], terms[1:])
        return jnp.moveaxis(jnp.concatenate([terms[:1], totals])[::step], 0, axis)

    return x if 0 in x.shape else call.through(run, x)


@converter("sort")
def sort(call: Call, *operands: Tensor) -> list[Tensor]:
    """A stable sort by each key, from the least significant."""
    axis, arrays = call.params["dimension"], list(operands)
    for key in reversed(range(call.params["num_keys"])):
        order = apply("argsort", arrays[key], axis=axis)
        arrays = [apply("gather_elements", x, order, axis=axis) for x in arrays]
    return arrays


@converter("top_k")
def top_k(call: Call, x: Tensor) -> list[Tensor]:
    axis, k = call.params["axis"], call.params["k"]
    if k <= _MOST_INSERTED:
        positions = apply("top_positions", ordered(x), axis=axis, k=k)
    else:
        positions = along(apply("argsort", ordered(x), axis=axis, descending=True), axis, 0, k)
    return [apply("gather_elements", x, positions, axis=axis), positions]


@converter("dot_general")
def dot_general(call: Call, a: Tensor, b: Tensor) -> Tensor:
    (summed_a, summed_b), (batch_a, batch_b) = call.params["dimension_numbers"]
    first, shared = ascii_letters[: a.ndim], dict(zip((*summed_b, *batch_b), (*summed_a, *batch_a)))
    second = "".join(ascii_letters[shared.get(axis, a.ndim + axis)] for axis in range(b.ndim))
    result = [first[axis] for axis in batch_a] + [x for x in first + second if (x in first) != (x in second)]
    return apply("einsum", *factors(call, a, b), equation=f"{first},{second}->{''.join(result)}")


def factors(call: Call, a: Tensor, b: Tensor) -> tuple[Tensor, Tensor]:
    """The operands of a sum of products, in a type that holds them and the result."""
    is_widened = call.dtype.size >= max(a.dtype.size, b.dtype.size) and call.dtype.is_float >= a.dtype.is_float
    dtype = call.dtype if is_widened else common_type(a, b)
    return a.astype(dtype), b.astype(dtype)
