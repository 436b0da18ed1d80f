"""polyc as an ONNX backend: this module has the interface of `onnx.backend.base.Backend`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from polyc.api.importing import from_onnx, onnx_frontend
from polyc.api.models.compilation import compile as compile_graph
from polyc.errors import UnsupportedError
from polyc.extras import require
from polyc.graph.shapes import as_tuple

_base = require("onnx.backend.base")
_NARROW = onnx_frontend.NARROW

__all__ = ["Prepared", "prepare", "run_model", "supports_device"]


class Prepared(_base.BackendRep):  # type: ignore[name-defined]
    """A compiled model. `model` is polyc's own, which takes and gives the narrow types as their bits."""

    def __init__(self, model: Any, output_names: Sequence[str], output_types: Sequence[int]) -> None:
        self.model = model
        self._outputs = _base.namedtupledict("Outputs", output_names)
        self._types = output_types

    def run(self, inputs: Any, **kwargs: Any) -> tuple[np.ndarray, ...]:
        """`inputs` is a list, a dict by name, or one array. The outputs can be read by position or by name."""
        if isinstance(inputs, Mapping):
            result = self.model(**{name: _as_bits(value) for name, value in inputs.items()})
        else:
            result = self.model(*map(_as_bits, inputs if isinstance(inputs, list | tuple) else [inputs]))
        return self._outputs(*(x.view(_NARROW.get(code, x.dtype)) for x, code in zip(as_tuple(result), self._types)))


def _as_bits(value: Any) -> Any:
    is_narrow = isinstance(value, np.ndarray | np.generic) and value.dtype in _NARROW.values()
    return np.asarray(value).view(np.uint8) if is_narrow else value


def supports_device(device: str) -> bool:
    return device.partition(":")[0].upper() == "CPU"


def prepare(model: Any, device: str = "CPU", **kwargs: Any) -> Prepared:
    """Compile a model. Of the keywords, only `strict`, `fastmath` and `threads` count, as for `polyc.compile`."""
    if not supports_device(device):
        raise UnsupportedError(f"polyc compiles for the CPU, not for {device}")
    graph = from_onnx(model)
    types = [value.type.tensor_type.elem_type for value in onnx_frontend.read_model(model)[0].graph.output]
    options = {key: kwargs[key] for key in ("strict", "fastmath", "threads") if key in kwargs}
    return Prepared(compile_graph(graph, **options), graph.output_names, types)


def run_model(model: Any, inputs: Any, device: str = "CPU", **kwargs: Any) -> tuple[np.ndarray, ...]:
    return prepare(model, device, **kwargs).run(inputs)
