"""Fourier transforms, as products with the transform's matrix in float64."""

from __future__ import annotations

import numpy as np

from polyc.errors import InvalidModelError, UnsupportedError
from polyc.frontend.onnx.files import dtype_of
from polyc.frontend.onnx.registry import Call, converter
from polyc.graph import shapes
from polyc.graph.dag import Tensor
from polyc.graph.ops.indexing import along
from polyc.graph.values import apply
from polyc.ir import DType

#: The matrix grows with the square of the length.
_LONGEST = 2048


def _transform(call: Call, x: Tensor, length: int, inverse: bool, onesided: bool) -> Tensor:
    """Along the last axis but one. The last holds the real part, and perhaps the imaginary."""
    if length > _LONGEST:
        raise UnsupportedError(f"a Fourier transform of more than {_LONGEST} points")
    points, parts = min(call.static(x.extents[-2]), length), call.static(x.extents[-1])
    if parts not in (1, 2):
        raise InvalidModelError(f"the last axis holds {parts} numbers, not a real or a complex one")
    # The transform is linear over the reals, so its matrix is the transform of each unit input.
    units = np.eye(points)[:, None, :] * np.array([1, 1j])[:parts, None]
    if inverse:
        matrix = np.fft.irfft(units, length)[..., None]
    else:
        spectra = np.fft.fft(units, length)[..., : length // 2 + 1 if onesided else None]
        matrix = np.stack([spectra.real, spectra.imag], -1)
    rows = along(x, x.ndim - 2, 0, points).astype(DType.FLOAT64).reshape(*x.extents[:-2], points * parts)
    return (rows @ matrix.reshape(points * parts, -1)).reshape(*x.extents[:-2], *matrix.shape[2:]).astype(x.dtype)


@converter("DFT")
def dft(
    call: Call, x: Tensor, length: Tensor | None = None, axis: Tensor | int = -2, *, inverse: int, onesided: int
) -> Tensor:
    if inverse and not onesided:
        raise UnsupportedError(
            "the two-sided inverse transform, for which ONNX's tests expect one FFT's rounding errors"
        )
    signal = x.swapaxes(along_axis := shapes.axis_in(call.number(axis), x.ndim), -2)
    given = call.static(signal.extents[-2])
    points = call.number(length) if length is not None else 2 * (given - 1) if inverse else given
    return _transform(call, signal, points, bool(inverse), bool(onesided)).swapaxes(along_axis, -2)


@converter("STFT")
def stft(
    call: Call, x: Tensor, step: Tensor, window: Tensor | None = None, length: Tensor | None = None, *, onesided: int
) -> Tensor:
    x = x[..., None] if x.ndim == 2 else x  # exporters leave out the axis of a real signal's one part
    if length is not None:
        points = call.number(length)
    else:
        points = call.static(x.extents[1] if window is None else window.extents[0])
    frames = apply("windows", x, axes=[1], kernel=[points], strides=[call.number(step)]).swapaxes(-1, -2)
    return _transform(call, frames if window is None else frames * window[:, None], points, False, bool(onesided))


@converter("MelWeightMatrix")
def mel_weight_matrix(call: Call, *inputs: Tensor, output_datatype: int) -> Tensor:
    """A triangle for each band, over the bins of a spectrum. The corners are evenly spaced in log(1 + hertz / 700)."""
    bands, length, rate, lowest, highest = map(call.number, inputs)
    pitches = np.linspace(np.log1p(lowest / 700), np.log1p(highest / 700), bands + 2, endpoint=False)
    corners = (length + 1) * 700 * np.expm1(pitches) // rate
    left, peak, right, bins = corners[:-2], corners[1:-1], corners[2:], np.arange(length // 2 + 1)[:, None]
    slopes = np.where(bins < peak, peak - left, right - peak)
    weights = np.maximum(1 - np.abs(bins - peak) / np.maximum(slopes, 1), 0)
    return call.constant(weights, dtype_of(output_datatype))
