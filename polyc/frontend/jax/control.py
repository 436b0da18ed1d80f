"""Primitives that hold jaxprs. A call is inlined, and a loop or a branch becomes one node with graphs of its own."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from polyc.frontend.jax.importer import Call, Importer, converter, type_of
from polyc.graph.dag import Dag, Tensor
from polyc.graph.kernels.bodies import FusedSubgraph
from polyc.graph.values import apply
from polyc.ir import INDEX

#: A primitive that calls a jaxpr -> the parameter that holds it.
_CALLS = {
    **dict.fromkeys(("jit", "remat2", "composite"), "jaxpr"),
    **dict.fromkeys(("call", "closed_call", "custom_jvp_call", "custom_vjp_call"), "call_jaxpr"),
    "custom_vmap_call": "call",
}

#: It takes an importer for the inner graph, that graph's own inputs, and the operands from outside.
Filler = Callable[[Importer, list[Tensor], list[Tensor]], Sequence[Any]]


@converter(*_CALLS)
def inline(call: Call, *operands: Tensor) -> list[Tensor]:
    return call.importer.inline(call.params[_CALLS[call.name]], operands)


@converter("custom_linear_solve")
def linear_solve(call: Call, *operands: Tensor) -> list[Tensor]:
    counts = call.params["const_lengths"]
    first = counts.matvec + counts.vecmat
    return call.importer.inline(
        call.params["jaxprs"].solve, operands[first : first + counts.solve] + operands[sum(counts) :]
    )


@converter("platform_index")
def platform_index(call: Call) -> Tensor:
    """The branch for CPUs, or else the default."""
    platforms = call.params["platforms"]
    number = next(n for n, names in enumerate(platforms) if names is None or "cpu" in names)
    return call.graph.constant(call.dtype.numpy.type(number))


@converter("cond")
def cond(call: Call, index: Tensor, *operands: Tensor) -> Sequence[Tensor]:
    """A binary search among the branches. JAX has clamped the index."""

    def choose(branches: Sequence[Any], importer: Importer, _: Any, outer: Sequence[Tensor]) -> Sequence[Tensor]:
        (index, *operands), middle = outer, len(branches) // 2
        if not middle:
            return importer.inline(branches[0][1], operands)
        then, otherwise = (
            _subgraph(call, [], outer, partial(choose, half)) for half in (branches[:middle], branches[middle:])
        )
        return apply("if", index < branches[middle][0], *_variables(outer), then=then, otherwise=otherwise, sizes=())

    branches = list(enumerate(call.params["branches"]))
    chosen = branches if index.array is None else [branches[index.array.item()]]
    return choose(chosen, call.importer, [], [index, *operands])


@converter("scan")
def scan(call: Call, *operands: Tensor) -> list[Tensor]:
    jaxpr, first, count = call.params["jaxpr"], call.params["num_consts"], call.params["num_carry"]
    consts, states, sequences = operands[:first], operands[first : first + count], operands[first + count :]

    def in_order(xs: Sequence[Tensor]) -> list[Tensor]:
        return [x[::-1] if call.params["reverse"] else x for x in xs]

    types = [type_of(aval) for aval in jaxpr.in_avals[first:]]
    body = _subgraph(call, types, consts, lambda importer, own, outer: importer.inline(jaxpr, outer + own))
    inputs, length = (*states, *in_order(sequences), *_variables(consts)), call.params["length"]
    results = call.graph.apply(
        "scan", *inputs, body=body, states=count, sequences=len(sequences), length=length, sizes=()
    )
    return [*results[:count], *in_order(results[count:])]


@converter("while")
def while_(call: Call, *operands: Tensor) -> Sequence[Tensor]:
    """Under `vmap` the condition is an array. The loop then runs until all of it is false, and finished states stay."""
    split, count = call.params["cond_nconsts"], call.params["cond_nconsts"] + call.params["body_nconsts"]
    consts, states = operands[:count], operands[count:]

    def tested(importer: Importer, consts: Sequence[Tensor], states: Sequence[Tensor]) -> list[Any]:
        """The states of polyc's loop: whether to go on, then under `vmap` for which elements, then JAX's."""
        (going,) = importer.inline(call.params["cond_jaxpr"], [*consts[:split], *states])
        return [going.any(), going, *states] if going.ndim else [going, *states]

    def advance(importer: Importer, own: list[Tensor], consts: list[Tensor]) -> list[Any]:
        old = own[len(own) - len(states) :]
        new = importer.inline(call.params["body_jaxpr"], consts[split:] + old)
        if is_batched:
            masks = (own[2].reshape(*own[2].shape, *[1] * (x.ndim - own[2].ndim)) for x in old)
            new = [apply("where", *choice) for choice in zip(masks, new, old)]
        return tested(importer, consts, new)

    initial = tested(call.importer, consts, states)
    is_batched = initial[1:] != list(states)
    body = _subgraph(call, [(INDEX, ()), *((x.dtype, x.shape) for x in initial)], consts, advance)
    results = apply("while", INDEX.numpy.type(INDEX.limits[1]), *initial, *_variables(consts), body=body, sizes=())
    return results[len(results) - len(states) :]


def _variables(outer: Sequence[Tensor]) -> list[Tensor]:
    return [x for x in outer if x.array is None]


def _subgraph(call: Call, types: Sequence[Any], outer: Sequence[Tensor], fill: Filler) -> FusedSubgraph:
    """Its inputs are of `types`, and then the variables among `outer`. Constants are put inside, for the passes."""
    graph = Dag(call.name)
    own = [graph.input(f"state{n}", shape, dtype) for n, (dtype, shape) in enumerate(types)]
    inner = [
        graph.input(f"outer{n}", x.shape, x.dtype) if x.array is None else graph.constant(x.array)
        for n, x in enumerate(outer)
    ]
    graph.output(*fill(Importer(graph, call.importer.lacking), own, inner))
    graph.drop_dead_nodes()
    return FusedSubgraph(graph)
