"""The distributions that NumPy's generators draw natively, and the parameters for which they do.

Any other draw, and one with other parameters, goes to the generator's own method. That also raises NumPy's errors.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from polyc.frontend.python.external.c_functions import F64, Intrinsic
from polyc.frontend.python.external.random import legacy
from polyc.frontend.python.external.random.primitives import bits_of, bounded, sampler
from polyc.ir import INDEX, DType

#: Those whose results are integers, unless they take a dtype.
DISCRETE = frozenset(
    "binomial geometric hypergeometric logseries multinomial negative_binomial poisson random_integers zipf".split()
)
#: Those whose parameters are broadcast against one another, and have one number drawn for each element.
ELEMENTWISE = DISCRETE - {"multinomial"} | frozenset(
    """beta chisquare exponential f gamma gumbel integers laplace logistic lognormal noncentral_chisquare noncentral_f
    normal pareto power randint random random_sample rayleigh standard_cauchy standard_exponential standard_gamma
    standard_normal standard_t triangular uniform vonmises wald weibull""".split()
)

#: Later releases have corrected the exported algorithm, and kept the old one for `RandomState` alone.
_SHARES_BINOMIAL = np.lib.NumpyVersion(np.__version__) < "2.5.0.dev0"


class Distribution(NamedTuple):
    """`draw(bits, spare, *parameters)` is right where `is_valid(*parameters)`. Both are compiled."""

    draw: Any
    is_valid: Callable[..., Any]


def _always() -> Any:
    return True


def _positive(x: Any) -> Any:
    return x > 0


def _both_positive(x: Any, y: Any) -> Any:
    return (x > 0) & (y > 0)


def _scale(x: Any) -> Any:
    """NumPy rejects -0.0."""
    return bits_of(x) >= 0


def _location_and_scale(_: Any, scale: Any) -> Any:
    return _scale(scale)


def _span(low: Any, high: Any) -> Any:
    return (high - low > 0) & (high - low < math.inf)


def _ordered(low: Any, high: Any, is_closed: Any) -> Any:
    return low <= high if is_closed else low < high


def _triangle(left: Any, mode: Any, right: Any) -> Any:
    return (left <= mode) & (mode <= right) & (left < right)


def _rate(lam: Any) -> Any:
    return _scale(lam) & (lam < 1e18)


def _chance(p: Any) -> Any:
    return (p > 0) & (p < 1)


def _trials(n: Any, p: Any) -> Any:
    return (n >= 0) & (p >= 0) & (p <= 1)


def _legacy_trials(n: Any, p: Any) -> Any:
    return _trials(n, p) & (_SHARES_BINOMIAL | (min(p, 1.0 - p) * n <= legacy.MOST_INVERTED))


def _above_one(a: Any) -> Any:
    return a > 1


_c_uniform, _c_binomial = sampler("uniform", (F64, F64)), sampler("binomial", (F64, INDEX, None), INDEX)


def _uniform(bits: Any, spare: Any, low: Any, high: Any) -> Any:
    return _c_uniform(bits, low, high - low)


def _binomial(bits: Any, spare: Any, n: Any, p: Any) -> Any:
    return _c_binomial(bits, p, n, np.zeros(32, np.int64))


def _integers(bits: Any, spare: Any, low: Any, high: Any, is_closed: Any) -> Any:
    return bounded(bits, low, np.int64(high) - low - (not is_closed), 0, False)


def _exported(name: str, is_valid: Callable[..., Any] = _always, result: DType = F64) -> Distribution:
    function = sampler(name, [F64] * is_valid.__code__.co_argcount, INDEX if name in DISCRETE else result)
    return Distribution(Intrinsic(lambda ws, bits, _, *parameters: function.handler(ws, bits, *parameters)), is_valid)


_COMMON = {
    **dict.fromkeys(("random", "random_sample"), _exported("standard_uniform")),
    **{name: _exported(name, _location_and_scale) for name in ("gumbel", "laplace", "logistic")},
    "poisson": _exported("poisson", _rate),
    "triangular": _exported("triangular", _triangle),
    "uniform": Distribution(_uniform, _span),
}
_GROUPS: list[tuple[str, Callable[..., Any]]] = [
    ("standard_cauchy standard_exponential standard_normal", _always),
    ("chisquare pareto standard_gamma standard_t weibull", _positive),
    ("beta gamma", _both_positive),
    ("lognormal normal", _location_and_scale),
    ("exponential", _scale),
]
#: Both kinds of generator have these, each with its own algorithm.
_CONDITIONS = {name: is_valid for names, is_valid in _GROUPS for name in names.split()}

#: By the type of the generator and the name of the method. "integers" also stands for `randint`.
NATIVE: dict[type, dict[str, Distribution]] = {
    np.random.RandomState: {
        **_COMMON,
        **{name: Distribution(getattr(legacy, name), is_valid) for name, is_valid in _CONDITIONS.items()},
        "binomial": Distribution(legacy.binomial, _legacy_trials),
        "integers": Distribution(legacy.integers, _ordered),
    },
    np.random.Generator: {
        **_COMMON,
        **{name: _exported(name, is_valid) for name, is_valid in _CONDITIONS.items()},
        **{name: _exported(name, _both_positive) for name in ("f", "wald")},
        **{name: _exported(name, _chance) for name in ("geometric", "logseries")},
        **{name: _exported(name, _positive) for name in ("power", "rayleigh")},
        "binomial": Distribution(_binomial, _trials),
        "integers": Distribution(_integers, _ordered),
        "vonmises": _exported("vonmises", _location_and_scale),
        "zipf": _exported("zipf", _above_one),
    },
}

#: A `Generator`'s methods with `dtype=np.float32`.
SINGLE = {
    "random": _exported("standard_uniform_f", result=DType.FLOAT32),
    "standard_exponential": _exported("standard_exponential_f", result=DType.FLOAT32),
    "standard_normal": _exported("standard_normal_f", result=DType.FLOAT32),
}
