"""The activations that an operator's options may fuse into it."""

from __future__ import annotations

from ai_edge_litert import schema_py_generated as schema

from polyc.errors import UnsupportedError
from polyc.frontend.tflite.files import names_of
from polyc.frontend.tflite.quantization import Quantization
from polyc.graph.dag import Tensor
from polyc.graph.values import apply

_NAMES = names_of(schema.ActivationFunctionType)
#: The activations that clamp, each of which is an operator too.
CLAMPS = {"RELU": (0, None), "RELU6": (0, 6), "RELU_N1_TO_1": (-1, 1), "RELU_0_TO_1": (0, 1)}


def activated(x: Tensor, code: int, quantization: Quantization | None = None) -> Tensor:
    """x holds integers of this `quantization`, if there is one."""
    name = _NAMES.get(code, str(code))
    if name == "NONE":
        return x
    if name == "TANH" and x.dtype.is_float:
        return apply("tanh", x)
    if name not in CLAMPS:
        raise UnsupportedError(f"the fused activation {name} on {x.dtype}")
    return clamped(x, *CLAMPS[name], quantization)


def clamped(x: Tensor, low: float, high: float | None, quantization: Quantization | None = None) -> Tensor:
    if quantization:
        least, most = x.dtype.limits
        low, high = max(quantization.level(low), least), most if high is None else min(quantization.level(high), most)
        if (low, high) == (least, most):
            return x
    x = apply("max", x, low)
    return x if high is None else apply("min", x, high)
