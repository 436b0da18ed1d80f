"""The helpers of `np.fft`. The transforms themselves are NumPy's own routines."""

from __future__ import annotations

from typing import Any

import numpy as np

from polyc.frontend.numpy.table import Group, routine


@routine(Group.FOURIER, "fft.fftfreq")
def fftfreq(n: Any, d: Any = 1.0) -> Any:
    k = np.arange(n)
    return np.where(2 * k < n, k, k - n) * (1.0 / (n * d))


@routine(Group.FOURIER, "fft.rfftfreq")
def rfftfreq(n: Any, d: Any = 1.0) -> Any:
    return np.arange(n // 2 + 1) * (1.0 / (n * d))


def _shifted(x: Any, axes: Any, sign: Any) -> Any:
    x = np.asarray(x)
    for axis in tuple(range(x.ndim)) if axes is None else axes if isinstance(axes, (tuple, list)) else (axes,):
        x = np.roll(x, sign * (x.shape[axis] // 2), axis)
    return x


@routine(Group.FOURIER, "fft.fftshift")
def fftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, 1)


@routine(Group.FOURIER, "fft.ifftshift")
def ifftshift(x: Any, axes: Any = None) -> Any:
    return _shifted(x, axes, -1)
