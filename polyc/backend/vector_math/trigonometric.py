"""The circular functions, their inverses, and hypot."""

from math import inf, pi

from polyc.backend.libm import call_libm
from polyc.backend.vector_math import coefficients
from polyc.backend.vector_math.floats import PI, bias, flip_sign, nearest_integer, polynomial, sign_bit, split
from polyc.backend.writer import LIKELY, Value

#: Up to these arguments, by the width of the float, π/2 in three parts leaves an accurate remainder.
_LARGEST_REDUCED = {32: 2.0**16, 64: 2.0**30}


def sin(x: Value) -> Value:
    sine, cosine, quadrant = _quadrant(x)
    return _unless_huge("sin", x, flip_sign(_rotated(sine, cosine, quadrant), sign_bit(x)))


def cos(x: Value) -> Value:
    sine, cosine, quadrant = _quadrant(x)
    return _unless_huge("cos", x, _rotated(sine, cosine, quadrant + 1))


def tan(x: Value) -> Value:
    sine, cosine, quadrant = _quadrant(x)
    even = (quadrant & 1).eq(0)
    return _unless_huge("tan", x, flip_sign(even.choose(sine, -cosine) / even.choose(cosine, sine), sign_bit(x)))


def atan(x: Value) -> Value:
    a = abs(x)
    steep = a > 1
    return flip_sign(_mirrored(steep, _atan_to_one(steep.choose(1 / a, a)), 2), sign_bit(x))


def atan2(y: Value, x: Value) -> Value:
    run, rise = abs(x), abs(y)
    steep = rise > run
    slope = steep.choose(run, rise) / steep.choose(rise, run)
    slope = run.eq(rise).choose(rise.eq(0).choose(rise, 1), slope)  # 0 / 0 and ∞ / ∞
    angle = _mirrored(steep, _atan_to_one(slope), 2)
    return flip_sign(_mirrored(x.bits() < 0, angle, 1), sign_bit(y))


def asin(x: Value) -> Value:
    return atan2(x, _other_leg(x))


def acos(x: Value) -> Value:
    return atan2(_other_leg(x), x)


def hypot(x: Value, y: Value) -> Value:
    a, b = abs(x), abs(y)
    larger, edge, leap = a.at_least(b), 2.0 ** (bias(x) // 3), 2.0 ** (bias(x) * 3 // 4)
    large, small = larger > edge, larger < 1 / edge
    scale = large.choose(1 / leap, small.choose(x.like(leap), 1))  # It keeps the squares in range.
    u, v = a * scale, b * scale
    length = u.fma(u, v * v).apply("sqrt") * large.choose(leap, small.choose(x.like(1 / leap), 1))
    return (a.eq(inf) | b.eq(inf)).choose(inf, length)


def _quadrant(x: Value) -> tuple[Value, Value, Value]:
    """sin r, cos r, and a word that ends in n, where |x| = n π/2 + r."""
    r = abs(x)
    n, word = nearest_integer(r, 2 / pi)
    for part in split(PI / 2, x, 3):
        r = n.fma(-part, r)
    square = r * r
    sine = (square * r).fma(polynomial(square, coefficients.SIN), r)
    return sine, square.fma(polynomial(square, coefficients.COS), 1), word


def _rotated(sine: Value, cosine: Value, quadrant: Value) -> Value:
    """sin(r + quadrant · π/2)."""
    return flip_sign((quadrant & 1).eq(0).choose(sine, cosine), (quadrant & 2) << sine.dtype.bits - 2)


def _unless_huge(name: str, x: Value, result: Value) -> Value:
    """Lanes too large to reduce here, infinities among them, go to the C library."""
    huge = abs(x) > _LARGEST_REDUCED[x.dtype.bits]
    return x.writer.either(~huge.any(), lambda: result, lambda: huge.choose(call_libm(name, x), result), LIKELY)


def _atan_to_one(x: Value) -> Value:
    square = x * x
    return (square * x).fma(polynomial(square, coefficients.ATAN), x)


def _mirrored(condition: Value, angle: Value, divisor: int) -> Value:
    """π / divisor - angle, where the condition holds."""
    high, low = split(PI / divisor, angle)
    return condition.choose(high - (angle - low), angle)


def _other_leg(x: Value) -> Value:
    """√(1 - x²)."""
    return (-x).fma(x, 1).apply("sqrt")
