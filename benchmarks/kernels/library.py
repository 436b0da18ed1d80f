"""The BLAS and LAPACK calls that do a kernel's job, with the kernel's own arguments.

A row-major matrix is its transpose in column-major order. Each call works on those transposes in place, so the
library is never charged for a copy.
"""

from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np


@cache
def _scipy(interface: str) -> ModuleType:
    try:
        return import_module(f"scipy.linalg.{interface}")
    except ImportError as error:
        raise ImportError("the library calls need SciPy: pip install -e '.[bench]'") from error


def product(A, B, C):
    np.matmul(A, B, out=C)


def gemm(alpha, beta, A, B, C):
    _scipy("blas").dgemm(alpha, B.T, A.T, beta, C.T, overwrite_c=True)


def two_products(alpha, beta, A, B, C, AB, D):
    gemm(alpha, 0.0, A, B, AB)
    gemm(1.0, beta, AB, C, D)


def three_products(A, B, C, D, AB, CD, G):
    product(A, B, AB)
    product(C, D, CD)
    product(AB, CD, G)


def symm(alpha, beta, A, B, C):
    _scipy("blas").dsymm(alpha, A.T, B.T, beta, C.T, side=1, lower=0, overwrite_c=True)


def syrk(alpha, beta, A, C):
    _scipy("blas").dsyrk(alpha, A.T, beta, C.T, trans=1, lower=0, overwrite_c=True)


def syr2k(alpha, beta, A, B, C):
    _scipy("blas").dsyr2k(alpha, A.T, B.T, beta, C.T, trans=1, lower=0, overwrite_c=True)


def trmm(alpha, L, B):
    _scipy("blas").dtrmm(alpha, L.T, B.T, side=1, lower=0, trans_a=1, diag=1, overwrite_b=True)


def trsm(L, B):
    _scipy("blas").dtrsm(1.0, L.T, B.T, side=1, lower=0, overwrite_b=True)


def trsv(L, b, x):
    x[:] = _scipy("blas").dtrsv(L.T, b, lower=0, trans=1)


def potrf(A):
    _scipy("lapack").dpotrf(A.T, lower=0, clean=0, overwrite_a=True)


def getrf(A):
    """A dominant diagonal means that no rows are swapped."""
    _scipy("lapack").dgetrf(A.T, overwrite_a=True)


def getrf_and_solve(A, b, x):
    factors, pivots, _ = _scipy("lapack").dgetrf(A.T, overwrite_a=True)
    x[:], _ = _scipy("lapack").dgetrs(factors, pivots, b, trans=1)


def crout_to_doolittle(A, *_):
    """Factoring the transpose leaves the unit diagonal on U. Move it to L."""
    diagonal = A.diagonal().copy()
    A[...] = np.tril(A, -1) / diagonal + np.diag(diagonal) + np.triu(A, 1) * diagonal[:, None]
