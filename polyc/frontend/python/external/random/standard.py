"""The methods of `random.Random`, with CPython's stream. The functions of `random` are those of one such generator."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from polyc.frontend.python.external.c_functions import Intrinsic, libm
from polyc.frontend.python.external.python_calls import Output
from polyc.frontend.python.external.random.legacy import exp, log
from polyc.frontend.python.external.random.primitives import (
    bits_of,
    bounded,
    get_spare,
    has_spare,
    next_double,
    set_has_spare,
    set_spare,
)
from polyc.frontend.python.external.random.streams import Stream, call_method
from polyc.frontend.python.scalars.conversions import as_real
from polyc.frontend.python.state.values import Number, describe, python_type, refuse
from polyc.frontend.python.state.workspace import Workspace

_cos, _sin = libm("cos"), libm("sin")

#: Python computes these, and they are floats if their arguments are Python's numbers.
_RARE = frozenset("betavariate gammavariate paretovariate triangular vonmisesvariate weibullvariate".split())


def call(name: str, ws: Workspace, stream: Stream, /, *args: Any, **keywords: Any) -> Any:
    if name in _NATIVE:
        return ws.call(_NATIVE[name], stream.bits, stream.spare, *args, **keywords)
    if name == "seed":
        call_method(ws, stream, name, args, keywords)
        return None
    if name not in _RARE:
        refuse(f"{stream.name}.{name} is not supported")
    if not all(python_type(value) in (int, float, type(None)) for value in (*args, *keywords.values())):
        refuse(f"{stream.name}.{name} takes Python's own numbers here; convert them with float()")
    (result,) = call_method(ws, stream, name, args, keywords, [Output((), np.dtype(float))])
    return Number(result.expr, weak=True)


@Intrinsic
def _whole(ws: Workspace, value: Any) -> Any:
    if as_real(value, "this argument").dtype.is_float:
        refuse(f"this argument must be an integer, not {describe(value)}")
    return ws.call(int, value)


def _word(bits: Any) -> Any:
    return bounded(bits, 0, 0xFFFFFFFF, 0, False)


def _random(bits: Any, spare: Any) -> Any:
    return next_double(bits)


def _uniform(bits: Any, spare: Any, a: Any, b: Any) -> Any:
    return a + (b - a) * next_double(bits)


def _getrandbits(bits: Any, spare: Any, k: Any, /) -> Any:
    k = _whole(k)
    if k < 0:
        raise ValueError("number of bits must be non-negative")
    if k > 63:
        raise OverflowError("so many bits do not fit an int of 64")
    return _bits(bits, k) if k else 0


def _bits(bits: Any, count: Any) -> Any:
    """The high bits of one word, or a whole word below the high bits of the next."""
    low, count = np.int64(_word(bits)), np.int64(count)
    return int(low >> (32 - count) if count <= 32 else low | np.int64(_word(bits)) >> (64 - count) << 32)


def _below(bits: Any, n: Any) -> Any:
    length = (bits_of(n) >> 52) - 1022
    length -= np.int64(n) >> (length - 1) == 0  # as a float, n may have rounded up to a power of two
    result = n
    while result >= n:
        result = _bits(bits, length)
    return result


def _randrange(bits: Any, spare: Any, start: Any, stop: Any = None, step: Any = 1) -> Any:
    first, end, step = 0 if stop is None else _whole(start), _whole(start if stop is None else stop), _whole(step)
    if step == 0:
        raise ValueError("zero step for randrange()")
    count = -((first - end) // step)
    if count <= 0:
        raise ValueError("empty range for randrange()")
    return first + step * _below(bits, count)


def _randint(bits: Any, spare: Any, a: Any, b: Any) -> Any:
    return _randrange(bits, spare, a, b + 1)


def _choice(bits: Any, spare: Any, seq: Any) -> Any:
    if len(seq) == 0:
        raise IndexError("Cannot choose from an empty sequence")
    return seq[_below(bits, len(seq))]


def _shuffle(bits: Any, spare: Any, x: Any) -> None:
    for i in range(len(x) - 1, 0, -1):
        j = _below(bits, i + 1)
        x[i], x[j] = x[j], x[i]


def _gauss(bits: Any, spare: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    """Box and Muller's method, which gives two at a time."""
    if has_spare(spare):
        z = float(get_spare(spare))
        set_has_spare(spare, 0)
    else:
        angle = next_double(bits) * math.tau
        radius = math.sqrt(-2.0 * log(1.0 - next_double(bits)))
        z = _cos(angle) * radius
        set_spare(spare, _sin(angle) * radius)
        set_has_spare(spare, 1)
    return mu + z * sigma


_RATIO_BOUND = 4 * math.exp(-0.5) / math.sqrt(2.0)


def _normalvariate(bits: Any, spare: Any, mu: Any = 0.0, sigma: Any = 1.0) -> Any:
    """Kinderman and Monahan's ratio of uniform numbers."""
    while True:
        u, v = next_double(bits), 1.0 - next_double(bits)
        z = _RATIO_BOUND * (u - 0.5) / v
        if z * z / 4.0 <= -log(v):
            return mu + z * sigma


def _lognormvariate(bits: Any, spare: Any, mu: Any, sigma: Any) -> Any:
    return exp(_normalvariate(bits, spare, mu, sigma))


def _expovariate(bits: Any, spare: Any, lambd: Any = 1.0) -> Any:
    return -log(1.0 - next_double(bits)) / lambd


_NATIVE = {
    function.__name__[1:]: function
    for function in (
        *(_random, _uniform, _getrandbits, _randrange, _randint, _choice, _shuffle),
        *(_gauss, _normalvariate, _lognormvariate, _expovariate),
    )
}
