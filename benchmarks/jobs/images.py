"""Image processing against OpenCV. Each job follows its NumPy reference and OpenCV's call."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.kernels.workload import Tool, Workload, up_to, workload

IMAGES: dict[str, Workload] = {}
job = partial(workload, registry=IMAGES, dimensions={"h": up_to(8, 2160), "w": up_to(11, 3840)}, dtype="float32")
FULL_HD = {"h": up_to(8, 1080), "w": up_to(11, 1920)}


def opencv(call: Callable[..., object]) -> Tool:
    """`call` takes the module and the job's arguments."""

    def prepare(threads: int, *arguments: object) -> Callable[[], object]:
        import cv2

        cv2.setNumThreads(threads)
        return partial(call, cv2, *arguments)

    return Tool("OpenCV", prepare)


def _shifted(image: np.ndarray, rows: int, columns: int) -> list[np.ndarray]:
    """The image as seen from each place in a centered window, row by row. The border is repeated."""
    margins = [(rows // 2,) * 2, (columns // 2,) * 2, (0, 0)][: image.ndim]
    windows = sliding_window_view(np.pad(image, margins, "edge"), (rows, columns), axis=(0, 1))
    return [windows[..., a, b] for a in range(rows) for b in range(columns)]


def _correlated(image: np.ndarray, weights: np.ndarray) -> np.ndarray:
    return sum(np.float64(weight) * view for weight, view in zip(weights.flat, _shifted(image, *weights.shape)))


def _bilinear(image: np.ndarray, y: np.ndarray, x: np.ndarray) -> np.ndarray:
    h, w, _ = image.shape
    y, x = np.clip(y, 0, h - 1), np.clip(x, 0, w - 1)
    return sum(
        ((1 - abs(y - i)) * (1 - abs(x - j)))[..., None] * image[np.minimum(i, h - 1), np.minimum(j, w - 1)]
        for i in (y.astype(int), y.astype(int) + 1)
        for j in (x.astype(int), x.astype(int) + 1)
    )


def _store(out: np.ndarray, values: np.ndarray) -> None:
    out[:] = np.clip(np.rint(values), 0, 255)


# Filters

BINOMIAL = np.float32([1, 4, 6, 4, 1]) / 16


@job(
    dimensions=FULL_HD,
    inputs=lambda new, h, w: (new.pixels(h, w, 3), BINOMIAL.copy(), new.pixels(h, w, 3)),
    library=lambda image, taps, out: _store(out, _correlated(image, np.outer(taps, taps))),
    tool=opencv(lambda cv, image, taps, out: cv.GaussianBlur(image, (5, 5), 0, out, borderType=cv.BORDER_REPLICATE)),
    levels=1,
)
def gaussian_blur(image, taps, out):
    h, w, channels = image.shape
    radius = len(taps) // 2
    across = np.zeros(image.shape, np.float32)
    for y in range(h):
        for x in range(w):
            for c in range(channels):
                for k in range(len(taps)):
                    across[y, x, c] += taps[k] * image[y, min(max(x + k - radius, 0), w - 1), c]
    for y in range(h):
        for x in range(w):
            for c in range(channels):
                total = 0.0
                for k in range(len(taps)):
                    total += taps[k] * across[min(max(y + k - radius, 0), h - 1), x, c]
                out[y, x, c] = int(total + 0.5)


@job(
    inputs=lambda new, h, w: (new.pixels(h, w), new.pixels(h, w)),
    library=lambda image, out: _store(out, _correlated(image, np.ones((5, 5))) / 25),
    tool=opencv(lambda cv, image, out: cv.blur(image, (5, 5), out, borderType=cv.BORDER_REPLICATE)),
    levels=1,
)
def box_blur(image, out):
    h, w = image.shape
    for y in range(h):
        for x in range(w):
            total = 0
            for dy in range(-2, 3):
                for dx in range(-2, 3):
                    total += int(image[min(max(y + dy, 0), h - 1), min(max(x + dx, 0), w - 1)])
            out[y, x] = (total + 12) // 25


@job(
    dimensions=FULL_HD,
    inputs=lambda new, h, w: (new.real(h, w), new.real(11), new.output(h, w)),
    library=lambda x, taps, out: np.copyto(out, _correlated(_correlated(x, taps[None]), taps[:, None])),
    tool=opencv(lambda cv, x, taps, out: cv.sepFilter2D(x, -1, taps, taps, out, borderType=cv.BORDER_REPLICATE)),
)
def separable_filter(image, taps, out):
    h, w = image.shape
    padded = np.pad(image, len(taps) // 2, mode="edge")
    across = np.zeros((len(padded), w), np.float32)
    for k in range(len(taps)):
        across += taps[k] * padded[:, k : k + w]
    out[:] = 0
    for k in range(len(taps)):
        out += taps[k] * across[k : k + h]


SHARPEN = np.float32([[-1, -2, -1], [-2, 20, -2], [-1, -2, -1]]) / 8


@job(
    dimensions=FULL_HD,
    inputs=lambda new, h, w: (new.pixels(h, w, 3), SHARPEN.copy(), new.pixels(h, w, 3)),
    library=lambda image, weights, out: _store(out, _correlated(image, weights)),
    tool=opencv(lambda cv, image, weights, out: cv.filter2D(image, -1, weights, out, borderType=cv.BORDER_REPLICATE)),
    levels=1,
)
def sharpen(image, weights, out):
    h, w, channels = image.shape
    for y in range(h):
        for x in range(w):
            for c in range(channels):
                total = 0.0
                for a in range(3):
                    for b in range(3):
                        total += weights[a, b] * image[min(max(y + a - 1, 0), h - 1), min(max(x + b - 1, 0), w - 1), c]
                out[y, x, c] = min(max(round(total), 0), 255)


@job(
    dimensions=FULL_HD,
    inputs=lambda new, h, w: (new.real(h, w), new.real(7, 7), new.output(h, w)),
    library=lambda image, weights, out: np.copyto(out, _correlated(image, weights)),
    tool=opencv(lambda cv, image, weights, out: cv.filter2D(image, -1, weights, out, borderType=cv.BORDER_REPLICATE)),
)
def filter_7x7(image, weights, out):
    padded = np.pad(image, 3, mode="edge")
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            out[y, x] = np.sum(weights * padded[y : y + 7, x : x + 7])


@job(
    inputs=lambda new, h, w: (new.pixels(h, w), np.ones((h, w), np.int16)),
    library=lambda image, out: np.copyto(out, _correlated(image, np.outer([1, 2, 1], [-1, 0, 1])), "unsafe"),
    tool=opencv(lambda cv, image, out: cv.Sobel(image, cv.CV_16S, 1, 0, out, borderType=cv.BORDER_REPLICATE)),
)
def sobel(image, out):
    padded = np.pad(image, 1, mode="edge").astype(np.int16)
    change = padded[:, 2:] - padded[:, :-2]
    out[:] = change[:-2] + 2 * change[1:-1] + change[2:]


# Geometry


def sample(image, y, x, c):
    """Bilinear interpolation, with the border repeated."""
    h, w, _ = image.shape
    y, x = min(max(y, 0.0), h - 1.0), min(max(x, 0.0), w - 1.0)
    i, j = min(int(y), h - 2), min(int(x), w - 2)
    down, right = y - i, x - j
    upper = (1 - right) * image[i, j, c] + right * image[i, j + 1, c]
    lower = (1 - right) * image[i + 1, j, c] + right * image[i + 1, j + 1, c]
    return (1 - down) * upper + down * lower


def _warp_affine(image, M, out):
    y, x = np.indices(out.shape[:2])
    _store(out, _bilinear(image, M[1, 0] * x + M[1, 1] * y + M[1, 2], M[0, 0] * x + M[0, 1] * y + M[0, 2]))


def _opencv_warp(cv, image, M, out):
    cv.warpAffine(image, M, out.shape[1::-1], out, cv.INTER_LINEAR | cv.WARP_INVERSE_MAP, cv.BORDER_REPLICATE)


@job(
    dimensions=FULL_HD,
    inputs=lambda new, h, w: (
        new.pixels(h, w, 3),
        np.array([[0.93, -0.17, h / 7], [0.17, 0.93, -w / 15]]),
        new.pixels(h, w, 3),
    ),
    library=_warp_affine,
    tool=opencv(_opencv_warp),
    levels=1,
)
def warp_affine(image, M, out):
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            source_x = M[0, 0] * x + M[0, 1] * y + M[0, 2]
            source_y = M[1, 0] * x + M[1, 1] * y + M[1, 2]
            for c in range(out.shape[2]):
                out[y, x, c] = int(sample(image, source_y, source_x, c) + 0.5)


def _resize(image, out):
    y, x = ((np.arange(new) + 0.5) * old / new - 0.5 for old, new in zip(image.shape[:2], out.shape))
    _store(out, _bilinear(image, y[:, None], x[None]))


@job(
    dimensions=FULL_HD,
    inputs=lambda new, h, w: (new.pixels(h, w, 3), new.pixels(h * 4 // 3, w * 4 // 3, 3)),
    library=_resize,
    tool=opencv(lambda cv, image, out: cv.resize(image, out.shape[1::-1], out, interpolation=cv.INTER_LINEAR)),
    levels=1,
)
def resize(image, out):
    scale_y, scale_x = image.shape[0] / out.shape[0], image.shape[1] / out.shape[1]
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            for c in range(out.shape[2]):
                out[y, x, c] = int(sample(image, (y + 0.5) * scale_y - 0.5, (x + 0.5) * scale_x - 0.5, c) + 0.5)


@job(
    inputs=lambda new, h, w: (new.pixels(h // 2 * 2, w // 2 * 2, 3), new.pixels(h // 2, w // 2, 3)),
    library=lambda image, out: _store(out, image.reshape(len(out), 2, -1, 2, 3).mean(axis=(1, 3))),
    tool=opencv(lambda cv, image, out: cv.resize(image, out.shape[1::-1], out, interpolation=cv.INTER_AREA)),
    levels=1,
)
def halve(image, out):
    wide = image.astype(np.uint16)
    out[:] = (wide[::2, ::2] + wide[::2, 1::2] + wide[1::2, ::2] + wide[1::2, 1::2] + 2) // 4


# Morphology


@job(
    inputs=lambda new, h, w: (new.pixels(h, w), new.pixels(h, w)),
    library=lambda image, out: np.max(_shifted(image, 7, 7), axis=0, out=out),
    tool=opencv(lambda cv, image, out: cv.dilate(image, np.ones((7, 7), np.uint8), out)),
)
def dilate(image, out):
    h, w = image.shape
    for y in range(h):
        for x in range(w):
            out[y, x] = image[max(y - 3, 0) : y + 4, max(x - 3, 0) : x + 4].max()


DISK = (np.hypot(*np.ogrid[-2:3, -2:3]) < 2.5).astype(np.uint8)


@job(
    inputs=lambda new, h, w: (new.pixels(h, w), DISK.copy(), new.pixels(h, w)),
    library=lambda image, shape, out: np.min(np.compress(shape.ravel() > 0, _shifted(image, 5, 5), 0), axis=0, out=out),
    tool=opencv(lambda cv, image, shape, out: cv.erode(image, shape, out)),
)
def erode_by_a_disk(image, shape, out):
    h, w = image.shape
    for y in range(h):
        for x in range(w):
            darkest = image[y, x]
            for a in range(5):
                for b in range(5):
                    if shape[a, b] and 0 <= y + a - 2 < h and 0 <= x + b - 2 < w:
                        darkest = min(darkest, image[y + a - 2, x + b - 2])
            out[y, x] = darkest


# Color

LUMA = np.array([0.299, 0.587, 0.114])


@job(
    inputs=lambda new, h, w: (new.pixels(h, w, 3), new.pixels(h, w)),
    library=lambda image, out: _store(out, image @ LUMA),
    tool=opencv(lambda cv, image, out: cv.cvtColor(image, cv.COLOR_RGB2GRAY, out)),
    levels=1,
)
def to_gray(image, out):
    out[:] = (0.299 * image[..., 0] + 0.587 * image[..., 1] + 0.114 * image[..., 2] + 0.5).astype(np.uint8)


def _to_ycrcb(image, out):
    luma = image @ LUMA
    _store(out, np.dstack([luma, 128 + 0.713 * (image[..., 0] - luma), 128 + 0.564 * (image[..., 2] - luma)]))


@job(
    inputs=lambda new, h, w: (new.pixels(h, w, 3), new.pixels(h, w, 3)),
    library=_to_ycrcb,
    tool=opencv(lambda cv, image, out: cv.cvtColor(image, cv.COLOR_RGB2YCrCb, out)),
    levels=1,
)
def to_ycrcb(image, out):
    for y in range(image.shape[0]):
        for x in range(image.shape[1]):
            red, green, blue = image[y, x]
            luma = 0.299 * red + 0.587 * green + 0.114 * blue
            out[y, x, 0] = int(luma + 0.5)
            out[y, x, 1] = min(int(0.713 * (red - luma) + 128.5), 255)
            out[y, x, 2] = min(int(0.564 * (blue - luma) + 128.5), 255)
