"""`jax.random`. Its generator is written in JAX around one hash, so tracing it gives the same bits in every setting."""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import jax
from jax.extend.random import threefry_prng_impl as generator

from polyc.extras import require
from polyc.frontend.jax.importer import KEY, Call, converter
from polyc.graph.dag import Tensor
from polyc.graph.values import apply
from polyc.ir import DType


@converter("threefry2x32")
def threefry(call: Call, *words: Tensor) -> Sequence[Tensor]:
    return apply("threefry", *words)


@converter("iota_2x32_shape")
def counters(call: Call) -> list[Tensor]:
    """The high and the low word of each element's position."""
    position = call.graph.apply("full", shape=call.shape, value=0, dtype=DType.INT64)
    for axis in range(len(call.shape)):
        position = position + call.iota(call.shape, axis) * math.prod(call.shape[axis + 1 :])
    is_short = math.prod(call.shape) <= 1 << 32
    return [call.graph.constant(0).broadcast_to(call.shape) if is_short else apply("shr", position, 32), position]


@converter("random_wrap")
def wrap(call: Call, words: Tensor) -> Tensor:
    return words[..., 0].astype(KEY) | apply("shl", words[..., 1].astype(KEY), 32)


@converter("random_unwrap")
def unwrap(call: Call, keys: Tensor) -> Tensor:
    return apply("shr", keys[..., None], call.iota([2]).astype(KEY) * 32).astype(DType.UINT32)


@converter("random_clone")
def clone(call: Call, keys: Tensor) -> Tensor:
    return keys


@converter("random_seed")
def seed(call: Call, seeds: Tensor) -> Tensor:
    return wrap(call, _for_each(call, generator.seed, seeds.ndim, seeds))


@converter("random_split")
def split(call: Call, keys: Tensor) -> Tensor:
    shape = call.params["shape"]
    return wrap(call, _for_each(call, lambda key: generator.split(key, shape), keys.ndim, unwrap(call, keys)))


@converter("random_fold_in")
def fold_in(call: Call, keys: Tensor, data: Tensor) -> Tensor:
    keys, data = keys.broadcast_to(call.shape), data.broadcast_to(call.shape)
    return wrap(call, _for_each(call, generator.fold_in, keys.ndim, unwrap(call, keys), data))


@converter("random_bits")
def bits(call: Call, keys: Tensor) -> Tensor:
    width, shape = call.params["bit_width"], call.params["shape"]
    return _for_each(call, lambda key: generator.random_bits(key, width, shape), keys.ndim, unwrap(call, keys))


@converter("random_gamma")
def gamma(call: Call, keys: Tensor, alpha: Tensor) -> list[Tensor]:
    sample = partial(require("jax._src.random.core")._gamma_impl, log_space=call.params["log_space"], use_vmap=True)
    wrapped = partial(jax.random.wrap_key_data, impl=generator)
    return call.through(lambda words, alpha: sample(wrapped(words), alpha), unwrap(call, keys), alpha)


def _for_each(call: Call, function: Callable[..., Any], rank: int, *operands: Tensor) -> Tensor:
    """A function of one key, mapped over the leading axes."""
    for _ in range(rank):
        function = jax.vmap(function)
    return call.through(function, *operands)[0]
