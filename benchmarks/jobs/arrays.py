"""Whole-array code against JAX, and attention against PyTorch. NumPy runs the same function for the reference."""

import os
from collections.abc import Callable
from functools import partial
from types import FunctionType

import numpy as np

from benchmarks.kernels.workload import Tool, Workload, up_to

ARRAYS: dict[str, Workload] = {}


def _jax(formula: Callable, threads: int, *arguments: np.ndarray) -> Callable[[], object]:
    """The same source, with `jax.numpy` for `np`. XLA starts a thread for each CPU that the process may use."""
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:threads])
    import jax

    jax.config.update("jax_enable_x64", arguments[0].dtype == np.float64)
    operands = [jax.device_put(argument) for argument in arguments[:-1]]
    compiled = jax.jit(FunctionType(formula.__code__, {"np": jax.numpy})).lower(*operands).compile()
    return lambda: compiled(*operands).block_until_ready()


def _torch_attention(is_causal: bool, threads: int, *arguments: np.ndarray) -> Callable[[], object]:
    import torch

    torch.set_num_threads(threads)
    operands = map(torch.from_numpy, arguments[:-1])
    return partial(torch.nn.functional.scaled_dot_product_attention, *operands, is_causal=is_causal)


def _job(
    inputs: Callable[..., tuple], tool: Tool | None = None, dtype: str = "float32", **dimensions: tuple
) -> Callable:
    """Register a formula that returns its result. The tool is JAX, unless another is given."""

    def register(formula: Callable) -> Callable:
        def store(*arguments):
            arguments[-1][:] = formula(*arguments[:-1])

        peer = tool or Tool("JAX", partial(_jax, formula), returns_result=True, has_own_pool=True)
        name = formula.__name__
        ARRAYS[name] = Workload(name, store, dimensions, inputs, dtype=dtype, library=store, tool=peer)
        return formula

    return register


@_job(lambda new, m, n: (new.real(m, n), new.real(n), new.real(n), new.output(m, n)), m=up_to(3, 4096), n=up_to(8, 768))
def normalize_and_gelu(x, gain, bias):
    centered = x - x.mean(axis=1, keepdims=True)
    y = gain * centered / np.sqrt((centered**2).mean(axis=1, keepdims=True) + 1e-5) + bias
    return 0.5 * y * (1 + np.tanh(0.7978846 * (y + 0.044715 * y**3)))


@_job(lambda new, m, n: (5 * new.real(m, n), new.indices(n, m), new.output(m)), m=up_to(3, 4096), n=up_to(8, 1000))
def cross_entropy(logits, labels):
    shifted = logits - logits.max(axis=1, keepdims=True)
    return np.log(np.exp(shifted).sum(axis=1)) - shifted[np.arange(len(labels)), labels]


@_job(lambda new, n: (new.real(n, 3), new.positive(n), new.output(n, 3)), dtype="float64", n=up_to(6, 1500))
def gravity(position, mass):
    offset = position[None, :, :] - position[:, None, :]
    squared = (offset**2).sum(axis=2) + 0.01
    return (offset * (mass / (squared * np.sqrt(squared)))[:, :, None]).sum(axis=1)


@_job(lambda new, n: (*new.real(2, n), new.output(n, n)), dtype="float64", n=up_to(6, 1000))
def great_circles(latitude, longitude):
    north = np.sin((latitude[:, None] - latitude) / 2)
    east = np.sin((longitude[:, None] - longitude) / 2)
    return 2 * 6371 * np.arcsin(np.sqrt(north**2 + np.cos(latitude[:, None]) * np.cos(latitude) * east**2))


def _attention_job(is_causal: bool, heads: int, tokens: int) -> Callable:
    return _job(
        lambda new, heads, tokens, width: tuple(new.real(4, 1, heads, tokens, width)),
        Tool("PyTorch", partial(_torch_attention, is_causal), returns_result=True),
        heads=up_to(2, heads),
        tokens=up_to(5, tokens),
        width=up_to(4, 64),
    )


@_attention_job(is_causal=False, heads=12, tokens=512)
def attention(q, k, v):
    scores = q @ k.mT / q.shape[-1] ** 0.5
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return (weights / weights.sum(axis=-1, keepdims=True)) @ v


@_attention_job(is_causal=True, heads=4, tokens=1536)
def causal_attention(q, k, v):
    scores = np.where(np.tri(q.shape[-2], dtype=bool), q @ k.mT / q.shape[-1] ** 0.5, -np.inf)
    weights = np.exp(scores - scores.max(axis=-1, keepdims=True))
    return (weights / weights.sum(axis=-1, keepdims=True)) @ v
