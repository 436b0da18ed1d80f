"""Filters of images and signals."""

import math

import numpy as np

from benchmarks.kernels.workload import Inputs, prange, workload


def _deriche_inputs(new: Inputs, m: int, n: int) -> tuple:
    """The coefficients of the smoothing filter k (1 + alpha |x|) exp(-alpha |x|), and the images."""
    alpha = 0.5
    decay = math.exp(-alpha)
    k = (1 - decay) ** 2 / (1 + 2 * alpha * decay - decay**2)
    coefficients = (k, k * decay * (alpha - 1), k * decay * (alpha + 1), -k * decay**2, 2 * decay, -(decay**2))
    return (*map(np.float32, coefficients), new.positive(m, n), *(new.output(m, n) for _ in range(3)))


@workload(
    polybench=True,
    dtype="float32",
    dimensions={"m": (9, 64, 192, 720, 4096), "n": (11, 64, 128, 480, 2160)},
    inputs=_deriche_inputs,
    operations=lambda m, n: 30 * m * n,
)
def deriche(a0, a1, a2, a3, b1, b2, image, causal, anticausal, out):
    """Deriche's smoothing: the sum of a causal and an anticausal second-order recursion, along rows then columns."""
    m, n = image.shape
    for i in prange(m):
        x1 = y1 = y2 = np.float32(0.0)
        for j in range(n):
            causal[i, j] = a0 * image[i, j] + a1 * x1 + b1 * y1 + b2 * y2
            x1 = image[i, j]
            y2 = y1
            y1 = causal[i, j]
    for i in prange(m):
        x1 = x2 = y1 = y2 = np.float32(0.0)
        for j in range(n - 1, -1, -1):
            anticausal[i, j] = a2 * x1 + a3 * x2 + b1 * y1 + b2 * y2
            x2 = x1
            x1 = image[i, j]
            y2 = y1
            y1 = anticausal[i, j]
    for i in prange(m):
        for j in range(n):
            out[i, j] = causal[i, j] + anticausal[i, j]
    for j in prange(n):
        x1 = y1 = y2 = np.float32(0.0)
        for i in range(m):
            causal[i, j] = a0 * out[i, j] + a1 * x1 + b1 * y1 + b2 * y2
            x1 = out[i, j]
            y2 = y1
            y1 = causal[i, j]
    for j in prange(n):
        x1 = x2 = y1 = y2 = np.float32(0.0)
        for i in range(m - 1, -1, -1):
            anticausal[i, j] = a2 * x1 + a3 * x2 + b1 * y1 + b2 * y2
            x2 = x1
            x1 = out[i, j]
            y2 = y1
            y1 = anticausal[i, j]
    for i in prange(m):
        for j in range(n):
            out[i, j] = causal[i, j] + anticausal[i, j]


@workload(
    dtype="float32",
    dimensions={"channels": (5, 8, 24, 64, 256), "n": (19, 200, 1000, 8000, 48000)},
    inputs=lambda new, channels, n: (
        *map(np.float32, (0.2, 0.4, 0.2, -0.6, 0.3)),
        *(new.real(channels, n), new.real(channels, n)),
    ),
    operations=lambda channels, n: 9 * channels * (n - 2),
)
def biquad(b0, b1, b2, a1, a2, x, y):
    """A second-order recursive filter on each channel, in direct form I. y starts with two given samples."""
    channels, n = x.shape
    for c in prange(channels):
        for t in range(2, n):
            y[c, t] = b0 * x[c, t] + b1 * x[c, t - 1] + b2 * x[c, t - 2] - a1 * y[c, t - 1] - a2 * y[c, t - 2]


@workload(
    dtype="float32",
    dimensions={"m": (9, 32, 100, 480, 2160), "n": (13, 48, 150, 720, 3840)},
    inputs=lambda new, m, n: (np.float32(0.04), new.positive(m, n), new.output(m - 4, n - 4)),
    operations=lambda m, n: 48 * m * n,
)
def harris(k, image, response):
    """Harris's corner response: Sobel gradients, their structure tensor M over 3 x 3, then det M - k trace(M)^2."""
    m, n = image.shape
    two = np.float32(2.0)
    gx = np.empty((m - 2, n - 2), image.dtype)
    gy = np.empty((m - 2, n - 2), image.dtype)
    for i in prange(m - 2):
        for j in range(n - 2):
            left = image[i, j] + two * image[i + 1, j] + image[i + 2, j]
            gx[i, j] = image[i, j + 2] + two * image[i + 1, j + 2] + image[i + 2, j + 2] - left
            top = image[i, j] + two * image[i, j + 1] + image[i, j + 2]
            gy[i, j] = image[i + 2, j] + two * image[i + 2, j + 1] + image[i + 2, j + 2] - top
    for i in prange(m - 4):
        for j in range(n - 4):
            xx = xy = yy = np.float32(0.0)
            for u in range(3):
                for v in range(3):
                    xx += gx[i + u, j + v] * gx[i + u, j + v]
                    xy += gx[i + u, j + v] * gy[i + u, j + v]
                    yy += gy[i + u, j + v] * gy[i + u, j + v]
            response[i, j] = xx * yy - xy * xy - k * (xx + yy) * (xx + yy)


@workload(
    dtype="float32",
    dimensions={"m": (11, 32, 100, 480, 2160), "n": (15, 48, 150, 720, 3840), "taps": (3, 5, 5, 9, 9)},
    inputs=lambda new, m, n, taps: (
        (np.float32(1.5), new.positive(taps) / taps, new.positive(m, n), new.output(m - taps + 1, n - taps + 1))
    ),
    operations=lambda m, n, taps: (4 * taps + 3) * m * n,
)
def unsharp(amount, weights, image, out):
    """Unsharp masking: blur along rows, blur along columns, then move each pixel away from the blurred image."""
    m, n = out.shape
    taps = weights.shape[0]
    radius = taps // 2
    across = np.zeros((m + taps - 1, n), image.dtype)
    blurred = np.zeros((m, n), image.dtype)
    for i in prange(m + taps - 1):
        for j in range(n):
            for k in range(taps):
                across[i, j] += weights[k] * image[i, j + k]
    for i in prange(m):
        for j in range(n):
            for k in range(taps):
                blurred[i, j] += weights[k] * across[i + k, j]
    for i in prange(m):
        for j in range(n):
            pixel = image[i + radius, j + radius]
            out[i, j] = pixel + amount * (pixel - blurred[i, j])
