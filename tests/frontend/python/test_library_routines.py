"""LAPACK, FFTs, sorts, special functions and C pointers in compiled code, against plain Python."""

import cmath
import ctypes
import math
import pickle

import numpy as np
import pytest

import polyc
from tests.agreement import assert_agrees, assert_same, compiled, define, interpreted
from tests.needs import needs_module


def arguments():
    rng = np.random.default_rng(0)
    a = rng.random((3, 4, 4))
    return rng.random((5, 3)), a @ a.mT + np.eye(4), rng.random(6), 5


def function_of(expressions, **modules):
    return define(f"def f(A, S, x, n):\n    return {expressions}", la=np.linalg, fft=np.fft, cmath=cmath, **modules)


@pytest.mark.parametrize(
    "expressions",
    [
        "la.eigh(S).eigenvectors, la.eigvalsh(S[0].T[::-1, ::-1], 'U'), la.eig(A[:3] * 1j)[1], la.eigvals(S[1])",
        "la.svd(A).U, la.svd(A.T, False).Vh, la.svd(A, compute_uv=False), la.qr(A)[0], la.qr(A, 'complete').R",
        "la.lstsq(A, x[:5]), la.lstsq(A.T, A[:3], x[0] / 9), la.pinv(A, x[0] / 9), la.cond(S, 1), la.matrix_rank(A)",
        "np.roots(np.array([0, 1, -n, 2.0])), np.roots(x * 1j), la.norm(S, 2, (2, 1), True), la.norm(A, -1)",
        "la.inv(S), la.solve(S, x[:4]), la.solve(S[0], S), la.det(S), la.cholesky(S), la.slogdet(-S[:, 1:, 1:])[0]",
        "la.matrix_power(S[0], n), la.matrix_power(S[0], -2), la.matrix_power(A[:3], 0), la.slogdet(A[:3] * 0)",
        "fft.fft(x), fft.irfft(fft.rfft(x, n), n), fft.ifftn(S, (2, -1), (0, 2), 'ortho'), fft.irfft2(A)",
        "np.partition(x, n - 3), np.argpartition(A, (0, 2), None), np.sort(x * 1j), np.argsort(A + 1j, 0)",
        "A[1:].sort(0), x.partition(2), S.argpartition(1), fft.fftfreq(n)",
        "math.isclose(x[0], x[0] + 1e-12), math.modf(-x[0] - n), math.dist(x, x[::-1]), math.lcm(n, 15), math.isqrt(n)",
        "math.comb(n + 61, 33), math.perm(n, 2), math.factorial(n), math.ldexp(x[0], n), math.frexp(x[1]), math.ulp(n)",
        "math.nextafter(x[0], 9), math.remainder(n, x[0]), math.fsum(x), cmath.polar(x[0] + 1j), cmath.rect(n, x[0])",
        "cmath.tan(x[0] + 1j), cmath.acosh(-n), cmath.log10(1j * n), cmath.isfinite(x[0]), cmath.isclose(1j, n)",
    ],
)
def test_results_are_numpys(expressions):
    assert_agrees(function_of(expressions), arguments, interpreted)


def test_windows_of_any_size_in_a_loop():
    source = """def f(A, S, x, n):
    out = np.zeros((n, 4))
    for i in range(1, n):
        out[i, :i] = np.linalg.eigvalsh(S[i % 3, :i, :i] * 2) + np.fft.fft(x[i - 1 :]).real[0]
    return out"""
    assert_agrees(define(source), arguments, symbolic=True)


@pytest.mark.parametrize("call", ["la.svd(A * np.nan)", "la.eigh(A)", "la.inv(S * 0)", "la.cholesky(-S[0])"])
def test_failure_is_a_linalg_error(call):
    with pytest.raises(np.linalg.LinAlgError):
        compiled(function_of(call), *arguments())


def test_complex_eigenvalues_of_a_real_matrix_are_never_dropped():
    rotation = np.array([[0.0, 1.0], [-1.0, 0.0]])
    f = define("def f(a):\n    w = (lambda: np.linalg.eigvals(a))()\n    return w")
    assert_same(interpreted(f, rotation), f(rotation))
    tested = define("def f(a):\n    if np.abs(np.linalg.eigvals(a)).max() > 0.5:\n        return 1\n    return 0")
    if np.iscomplexobj(f(np.eye(2))):
        assert interpreted(tested, rotation) == tested(rotation)
    else:
        with pytest.raises(polyc.UnsupportedError, match="convert the array to complex"):
            interpreted(tested, rotation)


def test_special_functions():
    special = needs_module("scipy.special", "scipy")
    scipy_fft = needs_module("scipy.fft", "scipy")
    expressions = """(sp.gammaln(x[0]), sp.jv(n, A), sp.digamma(x * 1j), sp.expit(x.astype(np.float32)), sp.binom(n, 2),
        sp.eval_legendre(n, x), sp.betainc(A[:, :1], x, 0.5), sp.sici(x), sf.dct(A, 3, 4), sf.fftshift(x))"""
    assert_agrees(function_of(expressions, sp=special, sf=scipy_fft), arguments)

    def bessel(x):
        return special.jv(1.5, x) * 2

    x = np.linspace(0, 9, 20_000)
    kernel = pickle.loads(pickle.dumps(polyc.jit(bessel, threads=2).kernel(x)))
    assert np.array_equal(kernel(x), bessel(x))
    assert "polyc_python" not in kernel.llvm_ir and "scipy.special.jv(" in str(kernel.schedule)
    kernel.program.schedule().parallel("S0.ax0")


def test_c_pointers_are_called_in_order():
    seen = []
    record = ctypes.CFUNCTYPE(ctypes.c_float, ctypes.c_int8, ctypes.c_double)(lambda k, v: seen.append(k) or v * k)

    def f(x):
        for i in range(len(x)):
            x[i] = record(-i, x[i])
        return record(7, 0.1)

    expected = assert_agrees(f, lambda: (np.arange(3.0),), compiled)
    assert type(expected) is float and seen == [0, -1, -2, 7] * 2


def test_export_refuses_a_routine_and_keeps_a_sort_and_a_raise(tmp_path):
    x = np.ones(5000)
    with pytest.raises(polyc.UnsupportedError, match=r"np\.fft\.rfft is an external routine"):
        polyc.jit(define("def f(x):\n    return np.fft.rfft(x).real")).kernel(x).export(tmp_path)
    source = "def ordered(x):\n    if x[0] < 0:\n        raise IndexError(f'{x[0]}')\n    x[:] = np.sort(x)"
    polyc.jit(define(source, "ordered")).kernel(x).export(tmp_path)
    ordered, x = ctypes.CDLL(str(tmp_path / "libordered.so")).ordered, np.random.default_rng(0).random(5000)
    expected = np.sort(x)
    assert ordered(ctypes.c_void_p(x.ctypes.data)) == 0 and np.array_equal(x, expected)
    x[0] = -1
    assert ordered(ctypes.c_void_p(x.ctypes.data)) == 1


@pytest.mark.parametrize("size", [0, 3, 37])
def test_a_loop_with_calls_runs_in_vector_lanes(size):
    def f(x, y):
        for i in range(len(x)):
            if x[i] < 0:
                raise KeyError(i, x[i])
            if x[i] > 0.3:
                y[i] = math.remainder(x[i] * i, 0.7) * cmath.tan(x[i] + 1j).imag

    x = np.random.default_rng(0).random(size, np.float32)
    kernel = polyc.program(f, x, x.copy(), symbolic=True).schedule().vectorize("i").compile()
    assert "lanes(y[" in kernel.stages["vectors"]
    kernel.check(x, x.copy())
    if size:
        x[-1] = -1
        with pytest.raises(KeyError, match=rf"{size - 1}, np.float32\(-1.0\)"):
            kernel(x, x.copy())


@pytest.mark.parametrize(
    "body",
    [
        "return np.linalg.eig(a.astype(np.float32))",
        "a[0, 0] += 1\nw = np.linalg.eigvals(a @ a.T + 9 * a)\na[1, 1] += 1\nreturn w * 2, np.roots(a[0, [0, 0, 1]])",
        "s = 0.0\nfor i in range(3):\n    s += np.abs(np.linalg.eigvals(a + i)).max()\nreturn s",
    ],
)
def test_eigenvalues_are_real_or_complex_by_their_values(body):
    jitted = polyc.jit(define("def f(a):\n    " + body.replace("\n", "\n    ")))
    for corner in (3.0, -3.0):
        assert_same(jitted(np.array([[1, corner], [2, 1]])), jitted.py_func(np.array([[1, corner], [2, 1]])))
