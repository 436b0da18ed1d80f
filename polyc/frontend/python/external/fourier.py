"""The transforms of `np.fft` and `scipy.fft`."""

from __future__ import annotations

import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from polyc.frontend.python.external.array_routines import arguments_of, call_like, specimen, trial
from polyc.frontend.python.library.registry import HANDLERS, array, axis_argument, checked, handles
from polyc.frontend.python.state.values import refuse
from polyc.frontend.python.state.workspace import Workspace
from polyc.graph.shapes import as_tuple
from polyc.ir import Expr, Status, build

#: These keep half of the spectrum along their last axis, and these take such a half.
_HALVING = ("rfft", "rfft2", "rfftn", "ihfft")
_DOUBLING = ("irfft", "irfft2", "irfftn", "hfft")
_IN_NUMPY = ("fft", "fft2", "fftn", "ifft", "ifft2", "ifftn", *_HALVING, *_DOUBLING)
_IN_SCIPY = (*_IN_NUMPY, "dct", "dctn", "dst", "dstn", "idct", "idctn", "idst", "idstn")
_HELPERS = ("fftfreq", "rfftfreq", "fftshift", "ifftshift")

_CYCLES_PER_ELEMENT = 40


def scipy_handler(function: Any) -> Callable[..., Any] | None:
    module, name = sys.modules.get("scipy.fft"), getattr(function, "__name__", None)
    if module is None or name not in (*_IN_SCIPY, *_HELPERS) or getattr(module, name) is not function:
        return None
    if name in _HELPERS:
        return HANDLERS[id(getattr(np.fft, name))]
    return checked(partial(_transform, function, f"scipy.fft.{name}"), f"scipy.fft.{name}")


def _transform(function: Any, name: str, ws: Workspace, /, *args: Any, **keywords: Any) -> Any:
    bound = arguments_of(function, args, keywords)
    (_, given), *others = bound.arguments.items()
    a, options = array(ws, given), dict(others)
    if options.get("out") is not None:
        refuse(f"{name} is not supported with out=")
    lengths = options.get("n", options.get("s"))
    key = "axis" if "axis" in bound.signature.parameters else "axes"
    axes = options.get(key, bound.signature.parameters[key].default)
    if axes is None:
        axes = tuple(range(-len(a.shape if lengths is None else as_tuple(lengths)), 0))
    axes = [axis_argument(ws, axis, len(a.shape)) for axis in as_tuple(axes)]
    if not axes or len(set(axes)) < len(axes) or lengths is not None and len(as_tuple(lengths)) != len(axes):
        refuse(f"{name} needs distinct axes, and one length for each if any")
    shape = list(a.shape)
    if function.__name__ in _DOUBLING and lengths is None:
        shape[axes[-1]] = _length(ws, 2 * (shape[axes[-1]] - 1))
    for axis, length in zip(axes, () if lengths is None else as_tuple(lengths)):
        size = ws.size(length, "the length of a transform")
        shape[axis] = _length(ws, build.where(build.eq(size, -1), shape[axis], size) if key == "axes" else size)
    if function.__name__ in _HALVING:
        shape[axes[-1]] = shape[axes[-1]] // 2 + 1
    model = trial(function, specimen(a), **{key: axes[0] if key == "axis" else axes})
    return call_like(ws, name, function, [a], options, model, [tuple(shape)], (*shape, _CYCLES_PER_ELEMENT))


def _length(ws: Workspace, length: Expr) -> Expr:
    ws.check(build.lt(0, length), Status.VALUE, "invalid number of data points for a transform")
    return length


for _name in _IN_NUMPY:
    handles(getattr(np.fft, _name))(partial(_transform, getattr(np.fft, _name), f"np.fft.{_name}"))
