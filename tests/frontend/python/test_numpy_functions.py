"""Each NumPy function against NumPy itself: values, dtypes, shapes, exceptions, and whether it gives a view."""

import ast

import numpy as np
import pytest

from tests.agreement import assert_agrees, compiled, define, interpreted


def operands():
    rng = np.random.default_rng(0)
    square = rng.normal(size=(4, 4))
    return {
        "x": rng.normal(size=6),
        "y": rng.normal(size=6),
        "f": rng.normal(size=6).astype("f4"),
        "h": rng.normal(size=6).astype("f2"),
        "A": rng.normal(size=(4, 6)),
        "B": rng.normal(size=(6, 3)),
        "F": np.asfortranarray(rng.normal(size=(4, 6))),
        "S": square @ square.T + np.eye(4),
        "T": rng.normal(size=(2, 3, 4)),
        "z": rng.normal(size=6) + 1j * rng.normal(size=6),
        "Z": square + 1j * rng.normal(size=(4, 4)),
        "w": (rng.normal(size=6) + 1j * rng.normal(size=6)).astype("c8"),
        "k": np.array([3, 0, -1, 2, 2, 1]),
        "i": np.array([-7, 100, 0, 127, -128, 5], "i1"),
        "u": np.array([0, 1, 200, 255, 17, 3], "u1"),
        "big": np.array([0, 1, 2**63, 2**64 - 1, 5, 7], "u8"),
        "m": np.array([True, False, True, True, False, False]),
        "e": np.zeros(0),
        "odd": np.array([np.nan, np.inf, -np.inf, 0.0, -0.0, -2.5]),
        "n": 3,
        "c": 2.5,
    }


def agree(source, runner=interpreted, symbolic=False):
    """`source` is statements separated by semicolons, of which the last is the result if it is an expression."""
    tree, known = ast.parse(source), operands()
    names = sorted({node.id for node in ast.walk(tree) if isinstance(node, ast.Name)} & known.keys())
    lines = [ast.unparse(statement) for statement in tree.body]
    if isinstance(tree.body[-1], ast.Expr):
        lines[-1] = f"return {lines[-1]}"
    function = define(f"def f_({', '.join(names)}):\n    " + "\n    ".join(lines), "f_")
    assert_agrees(function, lambda: [operands()[name] for name in names], runner, symbolic=symbolic)


# ruff: noqa: E501 - a line is a case
PROMOTION = """
f * 2.0 + 1, f * c, f * np.float64(2), f + i, f + k, u + i, u + 3, u / 2, i // 3, i % -3, m + m, m * 2, m / m
u + 300
u - n, -u, abs(i), ~m, ~u, m & (u > 3), i << 2, u >> 1, big + k, big + 1, big & 0xFFFFFFFFFFFFFFF0
u < -1, u == 300, i > n, big > k, k >= big, big != -1, big == 2**63, i <= u, x[0] < 1, 2**63 > big
h * 2 + h, h + f, np.sqrt(u), np.exp(k), h.sum(), h.mean(), h.max(), h[0] * 3
w * 2j, w * z, w + x, f * 1j, z[0] * 2, c * 1j, 1j * x[0], x[0] * 1j
k**2, 2**u, x**3, abs(x) ** -1.5, odd**0.5, odd**-0.5, odd**1.5, odd**-2, odd**1, x**0, x**k, 2.0**k, u**n
k**k
np.add(1, 2), np.sqrt(4), np.less(1, 2.5), np.maximum(n, c), np.add(u, u, dtype="i8"), np.float32(c), np.int8(k)
"""
INDEXING = """
A[1], A[-1, 2], A[:, 1], A[1:3, ::2], A[::-1, -2::-2], A[..., None, 1], A[None], A[5:], A[:-9], A[-9:9], A[3:1]
x[n:], x[:n], x[-n:], x[::n], x[n::-1], x[:n:-1], x[k[0] :], x[k[2] :], x[k[2] : k[1] : -1], x[: k[2]], x[::k[3]]
x[k], A[k], A[:, k], A[k, k], A[k[:, None], k], T[0, :, k], T[:, k % 3, k], T[k % 2, :, k], x[[0, 2]], A[1, [0, -1]]
T[k % 2, None, 1], T[..., k], T[k % 2, ..., 0], x[range(2, 5)], x[np.array(1)], A[1, 2, ...]
x[m], x[x > 0] * 2, A[A > 0], A[:, m], B[m], B[m, 1], x[m] + y[m], x[m] + y[~m], z[m], x[m][1], x[m][::-1]
x[m].sum(), x[m].mean(), x[m].max(), x[m].std(), len(x[m]), x[m].size, x[m].shape, x[m] @ y[m], k[m].prod()
x[x > 9].max()
x[np.arange(6) // -n], x[np.arange(6) % n], T.T.flatten()[5:] * 2, A.ravel()[:7] + 1, T.reshape(6, 4) @ S
x[k + 3]
x[u]
A[4]
A[1, 2, 3]
A[m]
x[k] = y; A[1:, ::2] = B[0]; T[0] = 1; A[:, k] += 1; y[[0, 0]] += 1; B[...] = B[::-1]; S[:] = S.T
x[m] = 0; y[y > 0] *= -2; A[A < 0] = A[A < 0] ** 2; B[m] = 7; z[m] = z[m] * 1j; k[m] = [4, 5, 6]; f[m] = y[~m]
x[:3] = A[:1, :3]; k[:] = y * 9; m[:] = k; z[:] = y; w[:] = z * z; z.imag = x; u[:] = i; y[:2] = 1, 2
x[:3] = y
u[0] = k[2]; u[1] = 3.9; i[0] = k[0]; k[0] = -2.7; m[1] = 0.5; i[m] = np.int64(300)
u[0] = -1
u[0] = n * 100
i[0] = k[0] * 100
k[0] = odd[0]
k[0] = odd[1]
"""
CREATION = """
np.zeros(n), np.ones((2, n), int), np.full((2, 2), c), np.full(n, 7, "u1"), np.full((2, 6), x), np.zeros(()), np.zeros(2, complex)
np.zeros_like(i), np.ones_like(A, "f4"), np.full_like(k, 2.7), np.zeros_like(z, shape=(1, 2)), np.empty((0, n))
np.zeros(-n)
np.eye(n), np.eye(2, 4, 1, int), np.identity(2), np.tri(3, 4, -1), np.triu(A), np.tril(A, 1), np.triu(T, -1), np.tril(x)
np.arange(n), np.arange(2, 11, n), np.arange(5, 0, -2), np.arange(4, 2), np.arange(0, 1, 0.3), np.arange(n, dtype="f4")
np.linspace(0, 1, 5), np.linspace(c, -1, n, endpoint=False), np.linspace(1, 2, 1), np.linspace(f[0], 1, 4), np.linspace(-5, 9, 4, dtype=int)
np.array([1, 2.5]), np.array([[n, 1], [2, 3]]), np.array([x, y]), np.array((f[0], 1)), np.array(c), np.array([1j, 2]), np.array([])
np.array(range(n)), np.asarray(k, float), x.astype(int), x.astype(bool), z.astype("c8"), np.copy(A), x[0].astype("f4")
np.mgrid[0:2, 1:n], np.mgrid[0:1:3j], np.ogrid[:2, :3], np.meshgrid(x, k), np.meshgrid(x, k, indexing="ij"), np.indices((2, n))
np.diag(x), np.diag(k, -1), np.diag(A), np.diag(A, 3), np.diagonal(T, -1, 1, 2), np.trace(S), A.trace(1)
np.fill_diagonal(A, 0); x.fill(c); np.copyto(y, k); x[0].item(), k[:1].item()
A.shape, A.ndim, A.size, A.itemsize, z.nbytes, np.shape(x), np.ndim(c), x.dtype == np.float64, np.finfo(f.dtype).eps, np.iinfo(i.dtype).max
"""
ARRANGEMENT = """
A.T, T.transpose(1, 0, 2), np.transpose(T, (2, 0, 1)), T.swapaxes(0, -1), np.moveaxis(T, 0, -1), T.mT, Z.T, z.real, z.imag, x.imag
A.reshape(3, 8), A.reshape(-1), T.reshape((6, -1)), A.T.reshape(2, 12), F.ravel(), A.flatten(), x.reshape(2, n), Z.reshape(2, 8)
A.reshape(5, 5)
A.reshape(-1)[7] = 0; T.ravel()[::5] = 1; B[1:].reshape(-1, 5)[1] = 2; x[::2].reshape(1, 3)[...] = 3; Z.ravel()[5] = 0
A.flatten()[0] = 0; x[::2].ravel()[0] = 0; np.asarray(y)[0] = 0; np.array(B)[0] = 0; np.ascontiguousarray(T)[0] = 0; z.real.ravel()[0] = 0
np.flip(A), np.flip(T, 1), np.flipud(A), np.fliplr(A), np.expand_dims(x, (0, 2)), A[:1, :, None].squeeze(), np.broadcast_to(x, (2, 6))
np.broadcast_to(x, (2, 6))[0] = 1
np.concatenate((x, k, e)), np.concatenate([A, F], 1), np.stack((x, y), -1), np.vstack((A, x)), np.hstack((x, c)), np.column_stack((x, B))
np.repeat(x, n), np.repeat(A, 2, 0), np.tile(x, 2), np.tile(x, (2, n)), np.roll(x, 1), np.roll(x, -8), np.roll(A, (1, -n), (0, 1)), np.roll(A, 2), np.roll(e, 1)
np.pad(x, 2), np.pad(A, ((1, 0), (0, 2)), constant_values=7), np.pad(A, 1, "edge"), np.pad(x, (1, n), "wrap"), np.pad(z, 1, mode="reflect")
np.take(x, k), A.take([1, 0], axis=1), np.nonzero(A > 0), np.where(m), np.flatnonzero(k), np.lib.stride_tricks.sliding_window_view(x, n)
"""
REDUCTIONS = """
A.sum(), A.sum(0), T.sum(axis=(0, 2), keepdims=True), np.sum(u), i.sum(), m.sum(), np.sum(i, dtype="i1"), f.sum(), z.sum(), e.sum(), np.prod(u), np.sum(c)
A.max(), np.min(T, -1), np.amax(i), m.max(), odd.max(), m.any(), np.all(A > -9, axis=1), np.any(e), np.count_nonzero(k), np.ptp(x), np.nansum(odd[::3])
e.max()
A.mean(), A.mean(1), k.mean(), f.mean(), z.mean(), A.var(), A.std(0, ddof=1), np.var(z), np.std(T, axis=(0, 1), keepdims=True), f.std(), u.var(), e.mean()
x.argmax(), k.argmin(), A.argmax(), np.argmin(A, 0), T.argmax(-1, keepdims=True), odd[::-1].argmax(), np.argmax(m), np.argmin(odd[:, None], 0)
np.cumsum(x), A.cumsum(1), np.cumsum(A), np.cumprod(u), np.cumsum(z), np.maximum.accumulate(A), np.add.reduce(A), np.diff(x), np.diff(A, 2, 0), np.diff(m)
np.cov(A), np.cov(A, rowvar=False, bias=True), np.cov(x), np.cov(Z)
np.histogram(A, 5), np.histogram(x, n, weights=y), np.histogram(k, 4, (0, 2)), np.histogram(f), np.histogram(x * 0, 2), np.histogram(e, 2)
np.bincount(u)[:20].sum(), np.bincount(abs(k), x, 6)[2], np.searchsorted(np.arange(5), k), np.searchsorted(np.arange(5), 2, side="right")
np.add.at(x, k, y); np.maximum.at(A, (k, k), 0.5); np.add.at(B, k, 1)
"""
PRODUCTS = """
A @ B, A @ x, x @ B, x @ y, T @ S, T[:, None] @ T.mT, k @ k, m @ m, f @ x, Z @ Z, Z @ S, S @ Z, z @ z, e @ e, np.matmul(A, B)
A @ A
np.dot(A, B), x.dot(y), np.dot(f, 2.0), np.dot(A[:, :3], T), np.inner(A, F), np.vdot(z, z), np.vdot(A, F), np.outer(x, k), np.outer(A, x), np.subtract.outer(x, A)
np.einsum("ij,jk", A, B), np.einsum("ii", S), np.einsum("ij,ij->j", A, F), np.einsum("...j,j->...", A, x), np.einsum("i,j,j->ji", x, y, z), np.einsum("ijk->kj", T)
np.einsum("ii->i", S)[:] = 0; np.tensordot(A, B, 1), np.tensordot(T, A, ([2], [0])), np.tensordot(A, F), np.cross(B, x[:3])
np.convolve(x, y[:3]), np.convolve(x[:2], y, "same"), np.convolve(k, k[:4], "valid"), np.convolve(x, y[:4], "same")
np.linalg.cholesky(S), np.linalg.cholesky(Z @ Z.conj().T, upper=True), np.linalg.cholesky(S.astype("f4"))
np.linalg.cholesky(S - 9 * np.eye(4))
np.linalg.solve(A[:, :4], x[:4]), np.linalg.solve(Z, A), np.linalg.inv(np.eye(3, dtype=int)[::-1]), np.linalg.det(A[:, 1:5]), np.linalg.det(Z)
np.linalg.solve(S * 0, A)
np.linalg.norm(x), np.linalg.norm(A), np.linalg.norm(Z, axis=1), np.linalg.norm(k, 1), np.linalg.norm(x, np.inf), np.linalg.norm(f, 3), np.linalg.norm(A, "fro")
"""
ELEMENTWISE = """
np.where(m, x, 0), np.where(x, f, 1.5), np.where(m, 1, 2.0), np.where(n, z, x), np.where(x[0] > 0, 1, 2)
np.clip(x, -0.5, 0.5), np.clip(u, 1, 200), i.clip(0, None), np.clip(k, 0.5, y), np.clip(odd, 0, 1), np.round(x, 1), np.round(x * 99, -1), k.round(), z.round(2)
np.add(x, y, out=x); np.multiply(z, z, z); np.negative(y[::-1], out=y); np.sqrt(abs(A), out=A, where=m); np.sum(B, 1, out=f); np.logical_not(m, m)
z**2, z**-3, z**0.5, z**z, 2**z, (z * 0) ** z.real, z / z[::-1], 1 / z, z / 0, np.angle(z), z == z[0], np.sqrt(x + 0j)
np.isclose(x, x + 1e-9), np.isclose(odd, odd), np.allclose(k, 2), np.sinc(k / 2)
"""
CASES = [
    line
    for group in (PROMOTION, INDEXING, CREATION, ARRANGEMENT, REDUCTIONS, PRODUCTS, ELEMENTWISE)
    for line in group.strip().splitlines()
]


@pytest.mark.parametrize("source", CASES)
def test_function(source):
    agree(source)


@pytest.mark.parametrize("source", INDEXING.strip().splitlines() + ARRANGEMENT.strip().splitlines())
def test_with_symbolic_sizes(source):
    agree(source, symbolic=True)


def test_solve_across_several_panels():
    def arguments():
        rng = np.random.default_rng(0)
        return np.linalg.qr(rng.normal(size=(75, 75)))[0], rng.normal(size=(75, 9))

    assert_agrees(lambda a, b: np.linalg.solve(a, b), arguments, compiled)


@pytest.mark.parametrize("source", ["x[m] * 2, A[k, k]", "np.histogram(x, n, weights=y)"])
def test_compiled(source):
    agree(source, compiled)
