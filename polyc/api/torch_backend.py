"""The backend of `torch.compile(module, backend="polyc")`. PyTorch finds it through an entry point."""

from __future__ import annotations

import threading
import warnings
from collections.abc import Callable, Collection, Hashable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import fx
from torch._decomp import core_aten_decompositions
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._inductor import list_mode_options

from polyc.api.graph import Graph
from polyc.api.models.checksums import checksum
from polyc.api.models.compilation import compile as compile_graph
from polyc.api.models.model import Model
from polyc.api.models.planned import PlannedModel
from polyc.frontend.torch.importer import decompositions
from polyc.frontend.torch.memory import as_array, new_tensor_array
from polyc.frontend.torch.regions import Region, memory_order, size_array, split
from polyc.graph.ops.views import inverse
from polyc.graph.shapes import as_tuple

#: After this many sets of weights, a region takes its weights as inputs.
_MOST_FROZEN = 3
_TREATMENTS = ("checked", "trusted", "inputs")

_reported: set[str] = set()


class FallbackWarning(UserWarning):
    """Part of a compiled module runs in PyTorch."""


def backend(
    module: fx.GraphModule, examples: Sequence[Any], options: dict[str, Any] | None = None, mode: str = "default"
) -> Callable[..., Any]:
    """`options` may have `strict`, `fastmath`, `threads`, and `weights`: "checked", "trusted" or "inputs".

    PyTorch's modes choose among Inductor's settings, and all give the same code here.
    """
    if mode not in list_mode_options():
        raise ValueError(f"mode must be one of {', '.join(list_mode_options())}, not {mode!r}")
    for name in (options or {}).keys() - {"strict", "fastmath", "threads", "weights"}:
        raise TypeError(f"polyc has no option {name!r}; the options are strict, fastmath, threads and weights")
    if (treatment := (options or {}).get("weights", "checked")) not in _TREATMENTS:
        raise ValueError(f"weights must be one of {', '.join(_TREATMENTS)}, not {treatment!r}")
    if torch.is_grad_enabled() and any(getattr(x, "requires_grad", False) for x in examples):
        _report(["whatever needs gradients (for inference, call the module under torch.no_grad())"])
        return module.forward
    table = decompositions(dict(core_aten_decompositions()))
    return aot_autograd(fw_compiler=partial(_compile, **(options or {})), decompositions=table)(module, examples)


def _report(causes: Sequence[str]) -> None:
    new = [cause for cause in causes if cause not in _reported]
    _reported.update(new)
    if new:
        warnings.warn(f"polyc leaves to PyTorch: {', '.join(new)}", FallbackWarning, stacklevel=2)


def _compile(module: fx.GraphModule, examples: Sequence[Any], weights: str = "checked", **options: Any) -> Any:
    """A copy of the graph, with one call in place of each region."""
    steps, lacking = split(module.graph)
    _report(lacking)
    facts, placeholders = torch._guards.TracingContext.get().fw_metadata, module.graph.find_nodes(op="placeholder")
    unchanged = set(facts.static_input_indices) - set(facts.mutated_inp_runtime_indices) if weights != "inputs" else ()
    fixed = {placeholders[n] for n in unchanged} | set(module.graph.find_nodes(op="get_attr"))
    graph, copies = fx.Graph(), dict[fx.Node, fx.Node]()
    for number, step in enumerate(steps):
        if isinstance(step, Region):
            module.add_module(f"polyc_{number}", CompiledRegion(step, fixed, weights != "trusted", options))
            results = fx.Proxy(graph.call_module(f"polyc_{number}", tuple(copies[x] for x in step.inputs + step.sizes)))
            copies.update((node, results[n].node) for n, node in enumerate(step.outputs))
        else:
            copies[step] = graph.node_copy(step, copies.__getitem__)
    return make_boxed_func(fx.GraphModule(module, graph).forward)


@dataclass(frozen=True)
class _Frozen:
    """A model with weights built in. `arrays` view the originals, and keep their addresses from being reused."""

    model: Model
    arrays: list[np.ndarray]
    checksums: list[Hashable]


class CompiledRegion(torch.nn.Module):
    """Compiles at the first call, with the weights as constants, and again when those change.

    PyTorch counts the writes to a tensor, but not those through `.data` or NumPy. Only `checks` notice those.
    """

    def __init__(self, region: Region, weights: Collection[fx.Node], checks: bool, options: dict[str, Any]) -> None:
        super().__init__()
        self.region = region
        self.checks = checks
        self.options = {"threads": torch.get_num_threads(), **options}
        is_fixed = [x in weights and all(type(size) is int for size in x.meta["val"].shape) for x in region.inputs]
        self.weights = [n for n, fixed in enumerate(is_fixed) if fixed]
        self.activations = [n for n, fixed in enumerate(is_fixed) if not fixed]
        self.input_orders = [memory_order(x) for x in region.inputs]
        self.output_orders = [inverse(memory_order(x)) for x in region.outputs]
        self.frozen: dict[Any, _Frozen] = {}
        self.freezes = 0
        self.general: Model | None = None
        self.lock = threading.Lock()

    def forward(self, *args: Any) -> list[torch.Tensor]:
        with self.lock:
            model, passed = self._model_for([args[n] for n in self.weights])
        arrays = [as_array(args[n]).transpose(self.input_orders[n]) for n in passed]
        try:
            results = model(*arrays, *map(size_array, args[len(self.input_orders) :]))
        except ZeroDivisionError as error:
            raise RuntimeError("ZeroDivisionError") from error  # PyTorch's own type and words
        return [array.tensor.permute(order).detach() for array, order in zip(as_tuple(results), self.output_orders)]

    def _model_for(self, weights: Sequence[torch.Tensor]) -> tuple[Model, Sequence[int]]:
        """The model for these weights, and the positions of the arguments that it takes."""
        key = tuple((x.data_ptr(), x.is_inference() or x._version) for x in weights)
        found = self.frozen.get(key)
        if found and self._checksums(found.arrays) == found.checksums:
            return found.model, self.activations
        if self.freezes == _MOST_FROZEN:
            self.general = self.general or self._compiled({})
            return self.general, range(len(self.input_orders))
        arrays = [as_array(x) for x in weights]
        model = self._compiled({self.region.inputs[n]: array for n, array in zip(self.weights, arrays)})
        self.frozen[key] = _Frozen(model, arrays, self._checksums(arrays))
        self.freezes += 1
        return model, self.activations

    def _checksums(self, arrays: Sequence[np.ndarray]) -> list[Hashable]:
        return [checksum(array) for array in arrays] if self.checks else []

    def _compiled(self, constants: dict[fx.Node, np.ndarray]) -> Model:
        self.region.build(graph := Graph("torch"), constants)
        model = compile_graph(graph, **self.options)
        if isinstance(model, PlannedModel):
            model.new_output = new_tensor_array
        return model
