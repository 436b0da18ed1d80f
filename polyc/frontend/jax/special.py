"""Special functions that the loop IR lacks."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import jax.scipy.special

from polyc.extras import require
from polyc.frontend.jax.importer import Call, converter
from polyc.graph.dag import Tensor
from polyc.graph.ops.lazy import computing_type
from polyc.graph.values import apply
from polyc.ir import DType

#: M. Giles's polynomials for erfinv(x) / x in float32, which XLA uses too: in w - 2.5 and in √w - 3.
_CENTRE = (
    *(1.50140941, 0.246640727, -0.00417768164, -0.00125372503, 0.00021858087),
    *(-4.39150654e-06, -3.5233877e-06, 3.43273939e-07, 2.81022636e-08),
)
_TAIL = (
    *(2.83297682, 1.00167406, 0.00943887047, -0.0076224613, 0.00573950773),
    *(-0.00367342844, 0.00134934322, 0.000100950558, -0.000200214257),
)
#: The Bernoulli numbers B₂, B₄, ...
_BERNOULLI = (1 / 6, -1 / 30, 1 / 42, -1 / 30, 5 / 66, -691 / 2730, 7 / 6, -3617 / 510)
#: Recurrences move an argument this far, to where the asymptotic series have converged.
_SHIFT = 12
#: Bessel functions take their power series below this, and their asymptotic one above.
_BESSEL_SWITCH = 20


def _polynomial(x: Tensor, coefficients: Sequence[float]) -> Any:
    """The constant term comes first."""
    total: Any = coefficients[-1]
    for coefficient in reversed(coefficients[:-1]):
        total = total * x + coefficient
    return total


@converter("erf_inv")
def erf_inv(call: Call, x: Tensor) -> Tensor:
    x = x.astype(computing_type(x.dtype))
    if x.dtype is DType.FLOAT32:
        w = -apply("log1p", -(x * x))
        result = x * apply("where", w < 5, _polynomial(w - 2.5, _CENTRE), _polynomial(apply("sqrt", w) - 3, _TAIL))
    else:
        # 1 - |x| loses the digits of a small x, and a step of Newton's method brings them back.
        (quantile,) = call.through(jax.scipy.special.ndtri, (1 - abs(x)) / 2)
        y = apply("copysign", quantile / math.sqrt(2), x)
        step = (apply("erf", y) - x) * apply("exp", y * y) * (math.sqrt(math.pi) / 2)
        result = apply("where", abs(x) < 0.5, y - step, y)
    return apply("where", apply("eq", abs(x), 1), x * math.inf, result)


@converter("digamma")
def digamma(call: Call, x: Tensor) -> Tensor:
    """ψ(z) = ψ(z + 1) - 1 / z, and for a negative x, ψ(x) = ψ(1 - x) - π / tan(πx)."""
    x = x.astype(DType.FLOAT64)
    z = apply("where", x < 0, 1 - x, x)
    far, series = z + _SHIFT, [0, *(b / (2 * k) for k, b in enumerate(_BERNOULLI, 1))]
    result = (
        apply("log", far) - 0.5 / far - _polynomial(1 / (far * far), series) - sum(1 / (z + k) for k in range(_SHIFT))
    )
    fraction = x - apply("rint", x)
    result = apply("where", x < 0, result - math.pi / apply("tan", math.pi * fraction), result)
    return apply("where", (x <= 0) & apply("eq", fraction, 0), math.nan, result)


@converter("zeta")
def zeta(call: Call, s: Tensor, q: Tensor) -> Tensor:
    """Σ (q + k)⁻ˢ, with the tail by the Euler-Maclaurin formula."""
    s, q = s.astype(DType.FLOAT64), q.astype(DType.FLOAT64)
    far = q + _SHIFT
    tail, factor = far / (s - 1) + 0.5, s / far
    for k, b in enumerate(_BERNOULLI, 1):
        tail = tail + factor * (b / math.factorial(2 * k))
        factor = factor * (s + (2 * k - 1)) * (s + 2 * k) / (far * far)
    result = sum((q + k) ** -s for k in range(_SHIFT)) + tail * far**-s
    at_pole = apply("where", apply("eq", s % 2, 0), math.inf, s * math.nan)
    result = apply("where", (q <= 0) & apply("eq", q, apply("floor", q)), at_pole, result)
    return apply("where", s < 1, math.nan, apply("where", apply("eq", s, 1), math.inf, result))


@converter("polygamma")
def polygamma(call: Call, order: Tensor, x: Tensor) -> Tensor:
    n = order.astype(DType.FLOAT64)
    result = (n % 2 * 2 - 1) * apply("tgamma", n + 1) * zeta(call, n + 1, x)
    result = apply("where", apply("eq", n, 0), digamma(call, x), result)
    return apply("where", (n < 0) | apply("ne", n, apply("floor", n)), math.nan, result)


@converter("bessel_i0e", "bessel_i1e")
def bessel(call: Call, x: Tensor) -> Tensor:
    """exp(-|x|) I(x), of order 0 or 1."""
    order, x = int(call.name == "bessel_i1e"), x.astype(DType.FLOAT64)
    power = [1 / (math.factorial(k) * math.factorial(k + order)) for k in range(38)]
    asymptotic = [math.prod(((2 * j - 1) ** 2 - 4 * order) / (8 * j) for j in range(1, k + 1)) for k in range(24)]
    near = _polynomial(x * x / 4, power) * apply("exp", -abs(x)) * (abs(x) / 2 if order else 1)
    far = _polynomial(1 / abs(x), asymptotic) / apply("sqrt", 2 * math.pi * abs(x))
    result = apply("where", abs(x) < _BESSEL_SWITCH, near, far)
    return apply("copysign", result, x) if order else result


@converter("igamma", "igammac", "igamma_grad_a", "regularized_incomplete_beta")
def incomplete(call: Call, *operands: Tensor) -> list[Tensor]:
    """JAX writes these series and continued fractions in its own primitives."""
    dtype, function = computing_type(call.dtype), getattr(require("jax._src.lax.special"), f"{call.name}_impl")
    return call.through(
        partial(function, dtype=dtype.numpy), *(x.astype(dtype).broadcast_to(call.shape) for x in operands)
    )
