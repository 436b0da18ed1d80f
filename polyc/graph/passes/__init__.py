"""The graph passes, and the order that they run in.

To add a rule to a pass, write it with `@rule` in the pass's module. To add a pass, write such a module, name it in
`PASSES`, and give it a place in `COMPILATION`, and in `OPTIMIZATION` if it suits any machine.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, field
from typing import TypeVar

from polyc.graph.cost import Costs
from polyc.graph.dag import Dag
from polyc.graph.passes import (
    bands,
    bodies,
    canonicalize,
    chains,
    cse,
    decompose,
    fold_batch_norm,
    fold_constants,
    fold_quantization,
    integer_products,
    layout,
    pack_weights,
    simplify,
    sink_views,
    sparsify,
)
from polyc.graph.passes.engine import Rule, rewrite, rules_in
from polyc.graph.verifier import verify
from polyc.hardware import Machine
from polyc.ir import FloatMode

G = TypeVar("G", bound=Dag)


@dataclass(frozen=True)
class Settings:
    """What passes may depend on. `layouts` pins the layouts of convolutions, by name."""

    mode: FloatMode = FloatMode.DEFAULT
    machine: Machine = Machine()
    layouts: Mapping[str, str] = field(default_factory=dict)


#: Rewrites that users have registered.
REGISTERED: list[Rule] = []

#: Name -> the rules of the pass. Every sweep ends by dropping dead nodes, so that pass needs no rule.
PASSES: dict[str, Callable[[Settings], Iterable[Rule]]] = {
    "registered": lambda _: REGISTERED,
    "decompose": lambda _: rules_in(decompose),
    "canonicalize": lambda _: rules_in(canonicalize),
    "fold_constants": lambda _: rules_in(fold_constants),
    "simplify": lambda _: rules_in(simplify),
    "cse": lambda _: cse.rules(),
    "chains": lambda _: rules_in(chains),
    "bands": lambda _: rules_in(bands),
    "dce": lambda _: (),
    "fold_batch_norm": lambda _: rules_in(fold_batch_norm),
    "fold_quantization": lambda _: rules_in(fold_quantization),
    "integer_products": lambda settings: integer_products.rules(settings.machine),
    "layout": lambda settings: layout.rules(settings.machine, settings.layouts, settings.mode.is_strict),
    "sink_views": lambda _: rules_in(sink_views),
    "sparsify": lambda settings: sparsify.rules(Costs(settings.machine), settings.mode.is_strict),
    "pack_weights": lambda settings: pack_weights.rules(settings.machine),
    "bodies": lambda settings: bodies.rules(lambda g: run_passes(g, COMPILATION, settings), Costs(settings.machine)),
}

#: Passes that share one sweep, and so reach a normal form together.
Sweep = tuple[str | Rule, ...]

_CLEANUP: Sweep = ("canonicalize", "fold_constants", "simplify", "cse")

#: What `optimize` runs. These passes suit any machine, and leave composite operators as they are.
OPTIMIZATION: tuple[Sweep, ...] = (
    ("fold_quantization",),
    ("registered",),
    _CLEANUP,
    ("registered", *_CLEANUP, "fold_batch_norm"),
)

#: What `compile` runs.
COMPILATION: tuple[Sweep, ...] = (
    ("registered", "fold_quantization"),
    (*_CLEANUP, "decompose"),
    ("registered", *_CLEANUP, "decompose", "fold_batch_norm", "chains", "bands"),
    (*_CLEANUP, "decompose", "integer_products", "layout", "sparsify", "sink_views"),
    ("pack_weights", "bodies"),
)


def one_by_one(passes: Iterable[str | Rule]) -> list[Sweep]:
    """A sweep for each pass that a user has named."""
    return [(passes,)] if isinstance(passes, str) else [(item,) for item in passes]


def run_passes(graph: G, sweeps: Iterable[Sweep], settings: Settings) -> G:
    for sweep in sweeps:
        if sweep != ("registered",) or REGISTERED:
            graph = rewrite(graph, [rule for item in sweep for rule in _rules(item, settings)], settings.mode)
            verify(graph)
    return graph


def _rules(item: str | Rule, settings: Settings) -> Iterable[Rule]:
    if isinstance(item, Rule):
        return (item,)
    if item not in PASSES:
        raise ValueError(f"there is no pass {item!r}; the passes are {', '.join(PASSES)}")
    return PASSES[item](settings)
