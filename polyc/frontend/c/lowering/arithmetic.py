"""C's operators and conversions on numbers."""

from __future__ import annotations

from polyc.frontend.c.lowering.context import Context
from polyc.frontend.c.lowering.values import Number
from polyc.frontend.c.syntax.datatypes import INT, LONG, Scalar, common_type, promoted
from polyc.ir import BOOL, INDEX, Const, Expr, Op, build
from polyc.ir.traversal import is_pure

#: Each comparison, and whether its operands swap.
COMPARISONS = {"<": ("lt", False), "<=": ("le", False), ">": ("lt", True), ">=": ("le", True)}
COMPARISONS |= {"==": ("eq", False), "!=": ("ne", False)}
_RING = {"+": "add", "-": "sub", "*": "mul"}
_INTEGER_ONLY = {"%": "rem", "&": "and", "|": "or", "^": "xor", "<<": "shl", ">>": "shr"}


class Arithmetic:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._never_wraps = context.scope.dialect.never_wraps

    def convert(self, number: Number, target: Scalar) -> Number:
        """The number as another type. It stays wide if it can."""
        source = number.type.dtype
        if source is target.dtype:
            return Number(number.expr, target)
        if number.is_wide and target.dtype.is_integer and target.dtype.size >= INT.dtype.size:
            if not target.dtype.is_signed and target.dtype.size <= source.size:
                return Number.of(number.wide, target)
            value = self.unwrapped(number)
            widens = target.dtype.size > source.size or number.expr.dtype is BOOL
            if value is not None and (widens or self._context.assume(value, target.dtype.limits)):
                return Number.of(value, target)
        return Number.of(self.exactly(number, target), target)

    def exactly(self, number: Number, target: Scalar) -> Expr:
        """The number as another type, with no assumptions."""
        if target.dtype is BOOL:
            return self.truth(number)
        return build.cast(number.expr if number.expr.dtype is BOOL else number.exact, target.dtype)

    def truth(self, number: Number) -> Expr:
        if number.expr.dtype is BOOL:
            return number.expr
        if not self._never_wraps(number.type.dtype):
            return build.ne(build.wrapped(number.exact), 0)
        return build.ne(number.expr if number.is_wide else number.exact, 0)

    def unwrapped(self, number: Number) -> Expr | None:
        """An index that equals an integer, if there is one. For an unsigned type, this may take an assumption."""
        dtype = number.type.dtype
        if not number.is_wide:
            return self.exactly(number, LONG) if dtype.limits[1] <= INDEX.limits[1] else None
        value = number.wide
        if self._never_wraps(dtype) or number.expr.dtype is BOOL:
            return value
        return value if self._context.assume(value, dtype.limits) else None

    def subscript(self, number: Number) -> Expr:
        dtype = number.type.dtype
        if dtype.is_float:
            self._context.fail("a subscript must be an integer")
        if number.is_wide:
            # Addresses wrap as 64-bit integers do, so only a narrower unsigned type can make a difference.
            is_exact = self._never_wraps(dtype) or dtype.size == INDEX.size
            if is_exact or self._context.assume(number.wide, dtype.limits, in_subscript=True):
                return number.wide
        return build.cast(number.exact, INDEX)

    def unary(self, operator: str, operand: Number) -> Number:
        if operator == "!":
            return Number.of(~self.truth(operand), INT)
        operand = self.convert(operand, promoted(operand.type))
        value = operand.wide if operand.is_wide else operand.exact
        if operator == "~" and operand.type.dtype.is_float:
            self._context.fail("'~' needs an integer")
        return Number.of(value if operator == "+" else -value if operator == "-" else -value - 1, operand.type)

    def binary(self, operator: str, left: Number, right: Number) -> Number:
        ctype = promoted(left.type) if operator in ("<<", ">>") else common_type(left.type, right.type)
        if operator in _INTEGER_ONLY and (left.type.dtype.is_float or right.type.dtype.is_float):
            self._context.fail(f"'{operator}' needs integers")
        result = self._wide(operator, left, right, ctype) if left.is_wide and right.is_wide else None
        if result is None:
            a, b = self.exactly(left, ctype), self.exactly(right, ctype)
            if operator not in _RING and not self._never_wraps(ctype.dtype):
                a, b = build.wrapped(a), build.wrapped(b)
            if operator in COMPARISONS:
                result = _compare(operator, a, b)
            else:
                division = "div" if ctype.dtype.is_float else "truncdiv"
                result = build.op({**_RING, **_INTEGER_ONLY, "/": division}[operator], a, b)
        return Number.of(result, INT if operator in COMPARISONS else ctype)

    def choose(self, condition: Expr, then: Number, otherwise: Number) -> Number:
        """`condition ? then : otherwise`, for two numbers of one type."""
        if then.expr.dtype is BOOL and otherwise.expr.dtype is BOOL:
            return Number(build.select(condition, then.expr, otherwise.expr), then.type)
        is_wide = then.is_wide and otherwise.is_wide and Number(condition, INT).is_wide
        a, b = (then.wide, otherwise.wide) if is_wide else (then.exact, otherwise.exact)
        result = extremum(condition, a, b)
        if result is None:
            result = (build.where if not is_wide and is_pure(a) and is_pure(b) else build.select)(condition, a, b)
        return Number.of(result, then.type)

    def _wide(self, operator: str, left: Number, right: Number, ctype: Scalar) -> Expr | None:
        """The result in index arithmetic, where that is right and helps."""
        if operator in ("<<", ">>"):
            if not isinstance(right.expr, Const) or not 0 <= right.expr.value < ctype.dtype.bits:
                return None
            factor = 1 << int(right.expr.value)
            if operator == "<<":
                return self._shifted_left(left.wide, factor, ctype)
            value = self.unwrapped(left) if factor < 1 << 16 else None
            return None if value is None else value // factor
        left, right = self.convert(left, ctype), self.convert(right, ctype)
        if not left.is_wide or not right.is_wide:
            return None
        if operator in _RING:
            return build.op(_RING[operator], left.wide, right.wide)
        if operator == "&" and isinstance(right.expr, Const):
            modulus = int(right.expr.value) + 1
            return left.wide % modulus if 0 < modulus < 1 << 16 and modulus.bit_count() == 1 else None
        name = "truncdiv" if operator == "/" else "rem"
        is_division = operator in ("/", "%") and self._context.is_affine(build.op(name, left.wide, right.wide))
        if not is_division and operator not in COMPARISONS:
            return None
        a, b = self.unwrapped(left), self.unwrapped(right)
        if a is None or b is None:
            return None
        return build.op(name, a, b) if is_division else _compare(operator, a, b)

    def _shifted_left(self, value: Expr, factor: int, ctype: Scalar) -> Expr | None:
        """In GCC a signed shift wraps, as the sign extension `x << 8 >> 8` needs. A product would not."""
        product = value * build.const(factor)
        if isinstance(value, Const):
            return product
        if factor >= 1 << 16:
            return None
        if self._never_wraps(ctype.dtype) and not self._context.assume(product, ctype.dtype.limits, in_subscript=True):
            return None
        return product


def extremum(condition: Expr, then: Expr, otherwise: Expr) -> Expr | None:
    """A choice as a minimum or a maximum, if it is exactly that, for NaN and for both zeros too."""
    if not isinstance(condition, Op) or condition.name not in ("lt", "le") or {*condition.args} != {then, otherwise}:
        return None
    kind = "min" if then == condition.args[0] else "max"
    if then.dtype.is_integer:
        return build.op(kind, then, otherwise)
    return build.op(f"keep_{kind}", otherwise, then) if then.dtype.is_float and condition.name == "lt" else None


def _compare(operator: str, left: Expr, right: Expr) -> Expr:
    name, swapped = COMPARISONS[operator]
    return build.op(name, right, left) if swapped else build.op(name, left, right)
