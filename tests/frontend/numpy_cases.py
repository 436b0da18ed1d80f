"""Calls of every NumPy function that the front ends take, and the operands to try them on.

A case is an expression, or statements that end in one. Cases are separated by " | " or a new line. Their names are:

    x y     vectors of the type's awkward values; y is a column, so that every pair meets
    e f     scalars that take each awkward value in turn
    v w     vectors of 3 ordinary values, into which infinities and NaN are put in turn; s is a scalar like them
    A B     3 x 3 matrices like them; S is positive definite
    p       a vector of 3 small positive values, which every type can hold
    o       a column of awkward values of a second type
    n c j   a Python int, float and complex; some do not fit the type
    m k     a mask and indices, of length 3
    T       the type
"""

import re
from functools import cache

import numpy as np

DTYPES = [np.dtype(code) for code in "? i1 i2 i4 i8 u1 u2 u4 u8 f2 f4 f8 c8 c16".split()]

# ruff: noqa: E501
#: These must give NumPy's very bits.
EXACT = """
x ** 2 | x ** 1 | x ** 0 | x ** -1 | x ** 2.0 | np.power(x, 2) | np.power(x, -1) | x ** np.int64(2)
np.add(x, n) | np.subtract(n, x) | x / n | x // n | n % x | x & n | x << n | np.maximum(x, n) | x < n | n == x | x >= 2**63 | x != -1
x + 300 | x * -1 | x - c | c / x | x <= c | x + j | e + n | e - c | e // f | e < f | -e | np.logical_and(x, n)
np.add(n, n) * p | np.sqrt(c) * p | (n + 1) * p | np.negative(c) + p | ((n > 0) + (n > 1)) * p | 7 // n * p | (n << 3) + p | abs(-n % 99) ** 2 % 5 * p | np.add(2, 3) * p
np.add(x, y, dtype="f4") | np.add(p, p, dtype="i2") | np.add(p, n, dtype="u1") | np.divide(p, 3, dtype="f4") | np.less(p, 2, dtype=bool)
np.matmul(p, p, dtype="f4") | np.power(p, 2, dtype="f8") | np.add(n, 1, dtype=T) | np.add(v, 1, out=w) | np.negative(v, out=w, where=m) | np.subtract.outer(x, x) | np.add.outer(p, n)
np.add.at(v, k, w); v | np.maximum.at(v, k, n); v | np.add.at(p, k, 1.5); p
np.where(y, x, 0) | np.where(m, v, n) | np.where(m, 300, v) | np.where(m, c, v) | np.where(m, n, 1) | np.where(v)
np.clip(x, y, 3) | np.clip(x, 1, y) | np.clip(x, -n, n) | np.clip(x, n, None) | np.clip(x, None, n) | np.clip(x, -1, 300) | np.clip(x, 0.5, c) | v.clip(w, w)
np.clip(x, 0, 2**64) | np.clip(x, n, 2.5) | np.clip(v, None, None)
np.round(x) | np.round(x, 2) | np.around(x, -1) | np.round(x, 25) | np.round(e, 1)
np.isclose(x, y) | np.isclose(x, n) | np.isclose(c, x) | np.isclose(x, y, 0.5, 1) | np.allclose(v, w) | np.real(x) | np.imag(x)
np.empty((3, 2), T).shape | np.empty_like(v).dtype == T | np.ndarray((2, 0), T) | np.zeros(2, T) | np.ones(2, T) | np.zeros_like(v) | np.ones_like(v)
np.full(2, e) | np.full(2, n, T) | np.full(2, 2.5, T) | np.full_like(v, n) | np.full_like(v, 300) | np.full_like(v, s)
np.array(x) | np.array([s, 1]) | np.array([n, 1], T) | np.array(n, T) | np.asarray(x, complex) | np.asarray(p, "f4") | np.asanyarray(x, bool) | np.ascontiguousarray(A.T) | np.copy(x)
np.astype(x, "f2") | x.astype("f4") | p.astype("u1") | T.type(n) | T.type(p[0]) | x.copy() | v[:1].item()
v.fill(n); v | v.fill(s); v | np.copyto(v, n); v | np.copyto(v, p); v | np.fill_diagonal(A, n); A | v[m] = n; v | v[k] = n; v | v[:] = n; v | v += n; v
np.eye(2, 3, 1, T) | np.identity(2, T) | np.tri(2, dtype=T) | np.indices((2, 0)) | np.meshgrid(v, p)
np.arange(5, dtype=T) | np.arange(254, 259, dtype=T) | np.arange(300, 302, dtype=T) | np.arange(1, -2, -1, T) | np.arange(0.1, 2, 0.3, T) | np.arange(2**24 + 1, 2**24 + 9, 3, T)
np.arange(p[0], p[2] + 9, p[1])[1] | np.arange(-0.0, 1, np.inf) | np.arange(1, 0, np.inf) | np.arange(0, np.nan) | np.arange(0, np.inf) | np.arange(1.1, 9, 0.7) | np.arange(1e-20, 1, 0.3)
np.linspace(e, f, 4) | np.linspace(s, 1, 7, endpoint=False) | np.linspace(s, n, 1) | np.linspace(s, 1, 0) | np.linspace(0.3, 100, 7, dtype=T) | np.linspace(0, c, 7)
np.mgrid[0.1:2:0.3, 1:3] | np.mgrid[0.1:1:7j] | np.ogrid[0.1:0.9:12j, 2:3:1j] | np.mgrid[1.1:9:0.7] | np.mgrid[p[0]:2:4j] | np.mgrid[5:0:-2, :2]
np.dtype(T) == T | np.finfo(T).eps | np.iinfo(T).min | np.issubdtype(T, np.integer) | np.iscomplexobj(v) | np.isscalar(s)
np.zeros(1, np.result_type(v, n)) | np.zeros(1, np.promote_types(T, "i2")) | np.shape(A) | np.ndim(v) | np.size(A)
np.transpose(A) | np.permute_dims(A, (1, 0)) | np.swapaxes(A, 0, 1) | np.moveaxis(A, 0, -1) | np.matrix_transpose(A) | np.linalg.matrix_transpose(A) | np.reshape(A, (1, -1)) | np.ravel(A) | A.flatten()
np.expand_dims(v, 0) | np.squeeze(v[None]) | np.flip(A) | np.flipud(A) | np.fliplr(A) | np.broadcast_to(v, (2, len(v))) | np.atleast_1d(s) | np.atleast_2d(v)
np.diagonal(A, 1) | np.diag(v, -1) | np.tril(A) | np.triu(A, 1) | np.tril(v) | np.lib.stride_tricks.sliding_window_view(v, 2)
np.concatenate((v, p)) | np.concat((A, B), axis=None) | np.concatenate((v, n), axis=None) | np.stack((v, w)) | np.vstack((v, w)) | np.hstack((v, n)) | np.column_stack((v, w)) | np.split(A, 3, 1) | np.split(v, (1, -1))
np.append(v, w) | np.append(A, n) | np.append(A, B, 1) | np.append(v, (1, 2)) | np.append(s, v) | np.append(v, (s, 2)) | np.append((), v) | np.append(A, v, 0) | np.append(v, s, 0)
np.repeat(v, 2) | np.tile(v, 2) | np.roll(v, 1) | np.roll(A, (-1, 4), (0, 1)) | np.take(v, k) | np.take(k, p) | np.take_along_axis(v, k, 0) | np.nonzero(x) | np.flatnonzero(x)
np.pad(v, 1) | np.pad(v, 1, constant_values=300) | np.pad(v, 1, constant_values=-1.5) | np.pad(v, 1, constant_values=np.nan) | np.pad(v, 1, "edge") | np.pad(v, 4, "reflect") | np.pad(v, 4, "wrap")
np.max(v) | np.min(A, 0) | np.amax(A, 1) | np.amin(x) | np.max(v, initial=1) | np.min(A, 0, initial=n) | np.ptp(v) | np.any(x) | np.all(A, 0) | np.count_nonzero(x) | v[v != 1].max()
np.argmax(x) | np.argmin(v) | np.argmax(A, 0) | np.argmin(A, 1) | np.sort(x) | np.argsort(x, stable=True) | np.argsort(x) | np.sort(A, 0) | A.argsort(None, stable=True)
np.cumsum(A, 0) | np.cumsum(x) | np.cumsum(p, dtype="i1") | np.cumsum(v, out=np.zeros(len(v), complex)) | np.maximum.accumulate(x) | np.subtract.accumulate(v) | np.divide.accumulate(p) | np.logical_xor.accumulate(v) | np.less.accumulate(p)
np.minimum.reduce(v) | np.logical_or.reduce(v) | np.diff(x) | np.diff(A, 2, 0) | np.mean(p) | np.mean(np.stack((p, p * p, p)), 0)
np.searchsorted(p, x) | np.searchsorted(v[1:2], x, "right") | np.searchsorted(p, n) | np.bincount(p)[1] | np.bincount(k, v)[2] | np.bincount(v[:0], minlength=1)[0]
np.histogram(v, 7) | np.histogram(x, 7, (0.1, 3)) | np.histogram(p, 3, (np.float64(0.1), 3)) | np.histogram(x, 3) | np.histogram(p, 3, (s, 9)) | np.histogram(k, 2, weights=p) | np.histogram(k, 2, weights=v / 3) | np.histogram(v[:1], 2)
"""

#: These are exact on real numbers. NumPy fuses the multiplications of complex numbers on some CPUs, and not on others.
EXACT_ON_REALS = """
x ** 0.5 | np.power(x, 0.5) | x * j | e * f | np.cumprod(v) | np.outer(v, w) | np.linalg.outer(v, p) | np.cross(A, v) | np.dot(v, 300)
"""

#: These round in their own way, by a math function or the order of a sum.
CLOSE = """
e ** 0.5 | np.power(e, 0.5) | x ** np.float32(0.5) | x ** c | np.power(x, c) | e ** c | x ** n | x ** 3 | x ** -2 | x ** 1.5 | x ** -0.5 | 2 ** x | e ** 2 | e ** -1
np.angle(x) | np.sinc(v) | np.sinc(0 * p) | np.hypot(x, n)
np.sum(v) | np.sum(A, 0) | np.sum(p, dtype="i1") | np.sum(v, dtype="f4") | np.sum(A, 0, out=np.zeros(3)) | np.prod(v) | np.prod(A, 1) | np.add.reduce(A) | np.multiply.reduce(v) | np.nansum(v) | np.trace(A)
np.mean(v) | np.mean(A, 0) | np.mean(v, dtype="f4") | np.var(v) | np.var(A, 1, ddof=1) | np.var(v, ddof=4) | np.var(p, dtype="f4") | np.std(A, 0) | np.std(v) | v[v != 1].mean() | np.cov(A) + T.type(0) | np.cov(v) | np.cov(A, rowvar=False) + T.type(0)
A @ B | np.matmul(v, A) | np.dot(v, w) | np.dot(A, v) | np.vdot(v, w) | np.inner(A, B) | np.tensordot(A, B) | np.linalg.tensordot(A, v, axes=1) | np.einsum("ij,ij->i", A, B) | np.einsum("ij->j", A) | np.einsum("i,i,i", v, w, v) | np.linalg.multi_dot([S, S, p]) | np.linalg.multi_dot([A, v])
np.convolve(v, w) | np.convolve(v, p[:2], "same") | np.convolve(v, w, "valid")
np.linalg.norm(v) | np.linalg.norm(A, axis=0) | np.linalg.norm(A, "fro") | np.linalg.norm(v, np.inf) | np.linalg.norm(v, -np.inf) | np.linalg.norm(v, 0) | np.linalg.norm(v, 1) | np.linalg.norm(v, 3)
np.linalg.cholesky(S) | np.linalg.solve(S, v) | np.linalg.inv(S) | np.linalg.det(S)
np.linalg.slogdet(S) | np.linalg.matrix_power(S, 3) | np.linalg.norm(A, 1) | np.linalg.norm(A, -np.inf) | np.linalg.norm(S, "nuc")
np.linalg.eig(S) | np.linalg.eigh(S) | np.linalg.eigvals(S) | np.linalg.eigvalsh(S) | np.linalg.svd(S) | np.linalg.svdvals(S) | np.linalg.qr(S) | np.linalg.pinv(S) | np.linalg.cond(S) | np.linalg.matrix_rank(S) | np.linalg.lstsq(S, p) | np.roots(p[:2])
np.fft.fft(v) | np.fft.ifft(v, 4) | np.fft.rfft(v) | np.fft.irfft(v) | np.fft.hfft(v) | np.fft.ihfft(v) | np.fft.fft2(A) | np.fft.ifft2(A) | np.fft.rfft2(A) | np.fft.irfft2(A) | np.fft.fftn(A) | np.fft.ifftn(A) | np.fft.rfftn(A) | np.fft.irfftn(A)
np.fft.fftshift(A) | np.fft.ifftshift(A, 1) | np.fft.fftfreq(3) * p | np.fft.rfftfreq(5, 0.5) * p | np.partition(v, 1) | np.argpartition(A, 1, 0)
"""

#: These are written in terms of the functions above, which meet every dtype. So they meet only a few.
DERIVED_EXACT = """
np.median(x) | np.median(A, 0, keepdims=True) | np.nanmedian(x) | np.nanmedian(A[1:], (0, -1))
np.quantile(A, (0, 0.3, 1), 1, method="nearest") | np.nanpercentile(v / 2, 60, method="higher") | np.quantile(p, n)
np.nanmax(A, 0) | np.nanmin(x) | np.nanargmax(A, 1) | np.nanargmin(v) | np.nancumsum(A, 1) | np.nancumprod(p / v)
np.nan_to_num(x) | np.nan_to_num(x, False, 2, neginf=c); x | np.isposinf(x) | np.isneginf(x) | np.asarray_chkfinite(v)
np.array_equal(v, v[::-1]), np.array_equal(v, v, True), np.array_equal(v, p[:2]), np.array_equal(v, A) | np.isclose(x, y, equal_nan=True)
np.iscomplex(x), np.isreal(x), np.isrealobj(x), np.can_cast(T, "i4") | np.broadcast_arrays(v, y, 2) | np.zeros(np.broadcast_shapes(v.shape, (2, 1)))
np.unique(np.tile(x, (2, 1)), True, True, True) | np.unique(np.append(x, x), equal_nan=False) | np.isin(y, x[1::2]) | np.isin(v, p, invert=True)
np.union1d(v, p) | np.intersect1d(x, p) | np.intersect1d(np.tile(p, 2), x, return_indices=True) | np.setxor1d(v, p) | np.setdiff1d(x, p, True) | np.argwhere(A > 1)
np.digitize(x, p), np.digitize(x, p[::-1], True) | np.digitize(p, k) | np.digitize(p, np.sort(v)) | p[::-1].searchsorted(x, sorter=(2, 1, 0)) | np.histogram(x, p)
np.delete(v, n) | np.delete(A, k, 1), np.delete(v, m), np.delete(x, slice(1, None, 2)) | np.insert(v, n, w) | np.insert(A, k, v, 1), np.insert(A, 1, v, 1)
np.repeat(A, k, 1) | np.repeat(v, k - 1) | np.resize(v, (2, 4)) | np.compress(m, A, 1), np.extract(x > 1, x) | np.trim_zeros(np.pad(v, 2))
np.select([v > 1, m], [v, w], 1) | np.put(A, k * n, v[:2]); A | np.putmask(A, B > 1, v[:2]); A
np.atleast_3d(v), np.dstack((A, B)) | np.array_split(x, 3) | np.hsplit(A, (1,)) | np.vsplit(A, 3) | np.dsplit(A[None], (2,))
np.rot90(A, n) | np.asfortranarray(A) | np.diagflat(A[:1], 1) | np.kron(A[:2], v)
np.tril_indices(3, -1, 2) + np.triu_indices(3) + np.diag_indices(2) | np.tril_indices_from(A, 1) + np.triu_indices_from(A, -1) | np.unravel_index(k * n, (2, 3))
np.gcd(x, y) | np.lcm(x, y) | np.divmod(x, y) | np.modf(x) | np.frexp(x) | np.ldexp(y, k * n) | np.fromiter((item * 2 for item in v), "f8")
np.frombuffer(v, "u1") | np.frombuffer(A, "i2", 2, 1) | np.lib.stride_tricks.as_strided(p, (2, 2), p.strides * 2)
np.ediff1d(x, v, v[:1]) | np.vander(v), np.vander(p, 2, True) | np.polyval(p, x)
np.polynomial.polynomial.polyval(x, p) | np.polynomial.polynomial.polyadd(v, p[:2]), np.polynomial.polynomial.polysub(v, v)
"""

DERIVED_CLOSE = """
np.quantile(v, c) | np.percentile(A, (10, 50, 75), 0, keepdims=True) | np.nanquantile(A, 0.7, 1) | np.quantile(v, 0.3, method="midpoint")
np.nanprod(A, 0) | np.nanmean(A, 1) | np.nanvar(A, 0, ddof=2) | np.nanstd(v) | np.average(A, 0, p) | np.average(p, weights=v)
np.cov(v, w) | np.corrcoef(v, p) | np.interp(x, p, v, right=c) | np.histogram(k, (0, 1, 2), weights=p)
np.correlate(v, w) | np.correlate(v[:2], p, "same"), np.correlate(p, v[:2], "same") | np.correlate(v, p[:2], "full")
np.trapezoid(A, axis=0) | np.trapezoid(A, p) | np.unwrap(A * 3.0, axis=0) | np.polynomial.polynomial.polymul(p, p)
np.logspace(0, c, 4) | np.geomspace(p[1], c, 4) | np.bartlett(n % 7), np.hanning(n % 7), np.hamming(n % 7), np.blackman(n % 7) | np.kaiser(n % 7, 8.6)
"""

#: These run on every pair of types.
MIXED = """
x + o | x < o | x == o | np.where(x, x, o) | np.concatenate((x, o[:, 0]))
"""

#: The ufuncs that IEEE 754 or integer arithmetic defines to the bit, for real operands.
EXACT_UFUNCS = re.compile(
    "add|subtract|multiply|divide|floor_divide|remainder|fmod|negative|positive|conjugate|absolute|fabs|square|sqrt|"
    "reciprocal|floor|ceil|trunc|rint|sign.*|copysign|heaviside|nextafter|f?m(in|ax)(imum)?|deg.*|rad.*"
)


def split(cases):
    return [case for line in cases.strip().splitlines() for case in line.split(" | ")]


@cache
def awkward(dtype):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        return np.array([0, 1, 2, 7, 100, info.max - 1, info.max, *([-1, -7, info.min] if info.min else [])], dtype)
    info = np.finfo(dtype)
    if dtype.kind == "f":
        values = [0.0, -0.0, 1, -1, 0.1, -2.5, 3, 49, info.smallest_subnormal, info.max, np.inf, -np.inf, np.nan]
        return np.array(values, dtype)
    parts = [0.0, -2.5, np.inf, -np.inf, np.nan]
    others = [1, 2, 0.1 + 3j, 3 - 0.7j, complex(-1, -0.0), 1.0001 + 1e-4j]
    return np.array(others + [complex(real, imag) for real in parts for imag in parts], dtype)


def ordinary(dtype, shape, seed):
    """The same array, clean, and then with infinities and NaN if the type has them."""
    rng = np.random.default_rng(seed)
    if dtype.kind in "biu":
        low, high = (0, 1) if dtype.kind == "b" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        return [rng.integers(*limits, shape, dtype, endpoint=True) for limits in ((0, min(high, 9)), (low, high))]
    clean = (rng.normal(size=shape) + (1j * rng.normal(size=shape) if dtype.kind == "c" else 0)).astype(dtype)
    variants = [np.array(clean) for _ in range(4)]
    for variant, special in zip(variants[1:], (np.inf, -np.inf, np.nan)):
        variant.flat[(seed + 1) % variant.size] = special
    return variants


@cache
def operand(name, dtype):
    """The values that a name takes in turn."""
    edges = awkward(dtype)
    few = edges[::3] if dtype.kind == "c" else edges
    match name:
        case "x":
            return [edges]
        case "y" | "o":
            return [few[:, None].copy()]
        case "e":
            return list(edges)
        case "f":
            return list(np.roll(edges, 3))
        case "v" | "w":
            return ordinary(dtype, 3, seed="vw".index(name))
        case "s":
            return [variant[()] for variant in ordinary(dtype, (), seed=2)]
        case "A" | "B":
            return ordinary(dtype, (3, 3), seed=3 + "AB".index(name))
        case "S":
            clean = np.array([[4, 1, 0], [1, 5, 2], [0, 2, 6]]).astype(dtype)
            return [clean, np.zeros_like(clean), *([clean * np.nan] if dtype.kind in "fc" else [])]
        case "p":
            return [np.array([1, 2, 4]).astype(dtype)]
    return {
        "n": [2, 3, 0, -1, 300, -(2**40)],
        "c": [0.5, 2.0, -1.0, 0.1, 5e-324, 1e300, np.inf, np.nan],
        "j": [0.3 - 2j, complex(np.inf, 0)],
        "m": [np.array([True, False, True])],
        "k": [np.array([2, 0, 2])],
        "T": [dtype],
    }[name]


def argument_lists(names, dtype, other=None):
    columns = [operand(name, other if name == "o" else dtype) for name in names]
    return [[column[turn % len(column)] for column in columns] for turn in range(max(map(len, columns), default=1))]


def empty_argument_lists(names, dtype):
    """Vectors of no elements, with matrices of no rows and then of no columns."""
    if not set(names) & set("xvwABS"):
        return []
    first = argument_lists(names, dtype)[0]
    lists = []
    for matrix in [(0, 3), (3, 0)] if set(names) & set("AB") else [None]:
        shapes = {**dict.fromkeys("xvwmk", 0), "A": matrix, "B": matrix, "S": (0, 0)}
        lists.append([np.zeros(shapes[name], x.dtype) if name in shapes else x for name, x in zip(names, first)])
    return lists
