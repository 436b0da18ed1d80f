"""Python's builtins, and the `math` and `cmath` modules."""

from __future__ import annotations

import ast
import cmath
import math
import operator
from collections.abc import Callable
from dataclasses import replace
from functools import partial, reduce
from typing import Any

import numpy as np

from polyc.frontend.numba import prange
from polyc.frontend.python.arrays.ufuncs import apply_ufunc
from polyc.frontend.python.control.frames import Closure
from polyc.frontend.python.control.generators import Generator
from polyc.frontend.python.control.sequences import items_of, series_of
from polyc.frontend.python.library.iterators import Flat, enumerated, zipped
from polyc.frontend.python.library.primitives.reductions import count_selected
from polyc.frontend.python.library.registry import handles
from polyc.frontend.python.library.routines import modular_power
from polyc.frontend.python.operators import UFUNCS, operate, python_constant
from polyc.frontend.python.scalars.conversions import (
    as_real,
    as_scalar,
    cast,
    checked_cast,
    common_type,
    storage_type,
    truth,
)
from polyc.frontend.python.scalars.integers import compute, settled
from polyc.frontend.python.scalars.mixtures import (
    check_extreme,
    check_operator,
    joined,
    needs_tag,
    origin_here,
    with_cases,
)
from polyc.frontend.python.scalars.ranges import countable, exact_size, full_length, range_of
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    NUMERIC,
    Borrowed,
    Complex,
    Container,
    Deferred,
    Keywords,
    Method,
    Number,
    Series,
    describe,
    each_part,
    integer,
    is_array,
    is_masked,
    is_weak,
    literal,
    parts,
    python_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace, fold_constants
from polyc.graph.ops.lazy import widened
from polyc.ir import BOOL, INDEX, Const, DType, Expr, Status, build
from polyc.ir.operations import MATH_FUNCTIONS

_ZERO, _ONE = literal(0), literal(1)

# Sequences


@handles(range)
def _range(ws: Workspace, first: Any, stop: Any = None, step: Any = _ONE, /) -> Series:
    return range_of(ws, _ZERO, first, step) if stop is None else range_of(ws, first, stop, step)


@handles(prange)
def _prange(ws: Workspace, first: Any, stop: Any = None, step: Any = _ONE, /) -> Series:
    return replace(_range(ws, first, stop, step), is_prange=ws.trusts_prange)


@handles(len, masks=True)
def _len(ws: Workspace, value: Any, /) -> Number:
    if isinstance(value, tuple | str):
        return integer(len(value))
    if isinstance(value, Structure):
        return value.length(ws)
    if is_masked(value):
        return integer(count_selected(ws, parts(value)[0]))
    if isinstance(value, Series) and value.is_range:
        return integer(full_length(ws, countable(ws, value)))
    return integer(value.shape[0]) if is_array(value) and value.shape else refuse(f"{describe(value)} has no length")


@handles(enumerate)
def _enumerate(ws: Workspace, iterable: Any, start: Any = _ZERO) -> Any:
    first, site = integer(exact_size(ws, start, "the start of enumerate")), ws.site

    def numbered(position: Expr, item: Any) -> tuple[Any, ...]:
        ws.site = site
        return compute(ws, "add", first, integer(position)), item

    if isinstance(iterable, Generator | Flat):
        return ws.call(enumerated, iterable, first)
    if isinstance(iterable, tuple):
        return tuple(numbered(Const(position), item) for position, item in enumerate(iterable))
    series = series_of(ws, iterable)
    return Series(build.ZERO, series.count, 1, lambda n: numbered(n, series.item(series.counter(n))))


@handles(zip)
def _zip(ws: Workspace, first: Any, /, *others: Any, strict: Any = False) -> Any:
    if any(isinstance(iterable, Generator) for iterable in (first, *others)):
        return _zip_generator(ws, (first, *others), strict)
    every = [series_of(ws, iterable) for iterable in (first, *others)]
    counts = [ws.not_negative(series.count) for series in every]
    if ws.static(strict, "strict"):
        for count in counts[1:]:
            ws.check(build.eq(count, counts[0]), Status.VALUE, "the arguments of zip differ in length")
    if all(isinstance(iterable, tuple) for iterable in (first, *others)):
        return tuple(zip(first, *others))
    shortest = reduce(lambda a, b: a if ws.holds(b - a) else b if ws.holds(a - b) else build.minimum(a, b), counts)
    return Series(build.ZERO, shortest, 1, lambda n: tuple(series.item(series.counter(n)) for series in every))


def _zip_generator(ws: Workspace, iterables: tuple[Any, ...], strict: Any) -> Any:
    position = [isinstance(iterable, Generator) for iterable in iterables].index(True)
    before, after = iterables[:position], iterables[position + 1 :]
    are_sequences = all(is_array(x) or python_type(x) in (tuple, list, range) for x in before + after)
    if ws.static(strict, "strict") or not are_sequences:
        refuse("zip takes one generator, beside arrays, lists, tuples and ranges and without strict; make a list of it")
    return ws.call(zipped, before, iterables[position], after)


@handles(reversed)
def _reversed(ws: Workspace, sequence: Any, /) -> Any:
    if isinstance(sequence, tuple):
        return sequence[::-1]
    if isinstance(sequence, Series) and not sequence.is_range:
        refuse("an iterator cannot be reversed")
    series = series_of(ws, sequence)
    full_length(ws, series)
    return Series(
        series.counter(series.count - 1), series.start - (1 if series.step > 0 else -1), -series.step, series.item
    )


handles(tuple)(lambda ws, items=(), /: items_of(ws, items))
handles(slice)(lambda ws, first, /, *rest: slice(first, *rest[:2]))
handles(sum)(lambda ws, items, /, start=_ZERO: reduce(partial(operate, ws, ast.Add), items_of(ws, items), start))
handles(math.prod)(
    lambda ws, items, /, *, start=_ONE: reduce(partial(operate, ws, ast.Mult), items_of(ws, items), start)
)
handles(any)(lambda ws, items, /: Number(build.any_of(truth(ws, x) for x in items_of(ws, items)), weak=True))
handles(all)(lambda ws, items, /: Number(build.all_of(truth(ws, x) for x in items_of(ws, items)), weak=True))


@handles(type, masks=True)
def _type(ws: Workspace, value: Any, /) -> type:
    if not isinstance(
        value, (*NUMERIC, tuple, Container, Series, Structure, Closure, Deferred, Borrowed, Method, Keywords)
    ):
        ws.parameters.look_up(value, "__class__", is_attribute=True)
    return python_type(value)


@handles(isinstance, masks=True)
def _isinstance(ws: Workspace, value: Any, kinds: Any, /) -> Number:
    try:
        return literal(issubclass(_type(ws, value), kinds))
    except TypeError:
        refuse("the second argument of isinstance must be a type, or a tuple of types")


# Numbers


def _extreme(name: str, ws: Workspace, first: Any, /, *others: Any) -> Any:
    """The first of the least or greatest, so a NaN wins only if it comes first."""
    numbers = [as_real(x, f"an argument of {name}") for x in ((first, *others) if others else items_of(ws, first))]
    if not numbers:
        ws.fail(Status.VALUE, f"{name} of nothing")
    if all(number.weak and number.constant is not None and not number.mixture for number in numbers):
        return literal((min if name == "min" else max)(number.constant for number in numbers))
    numbers, origin = [settled(ws, number) for number in numbers], origin_here(ws)
    if needs_tag(ws, origin, numbers):
        best, rival, *rest = (ws.hold(number) for number in numbers)
        wins = operate(ws, ast.Lt if name == "min" else ast.Gt, rival, best).expr

        def winner(_: Any, pair: list[Number]) -> Number:
            return Number(build.where(wins, *(cast(x.expr, storage_type(x)) for x in pair)), pair[0].weak)

        result = (rival if wins.value else best) if isinstance(wins, Const) else joined(ws, [rival, best], winner)
        return ws.call(min if name == "min" else max, result, *rest) if rest else result
    dtype, weak = common_type(numbers)
    operation = {"min": "and", "max": "or"}[name] if dtype is BOOL else f"keep_{name}" if dtype.is_float else name
    extreme = reduce(partial(build.op, operation), (widened(cast(number.expr, dtype)) for number in numbers))
    result = with_cases(ws, Number(cast(extreme, dtype), weak), numbers, origin)
    check_extreme(ws, numbers, result)
    return result


handles(min)(partial(_extreme, "min"))
handles(max)(partial(_extreme, "max"))
handles(bool)(lambda ws, value=False, /: Number(truth(ws, value), weak=True))
handles(divmod)(lambda ws, a, b, /: (operate(ws, ast.FloorDiv, a, b), operate(ws, ast.Mod, a, b)))
for _op, (_, _function) in UFUNCS.items():
    handles(_function, masks=True)(lambda ws, *operands, _op=_op: operate(ws, _op, *operands))


@handles(pow, masks=True)
def _pow(ws: Workspace, base: Any, exp: Any, mod: Any = None) -> Any:
    if mod is None:
        return operate(ws, ast.Pow, base, exp)
    if any(python_type(value) is not int for value in (base, exp, mod)):
        refuse("pow with a modulus takes Python ints; convert them with int()")
    return ws.call(modular_power, base, exp, mod)


@handles(abs, operator.abs, masks=True)
def _abs(ws: Workspace, value: Any, /) -> Any:
    return check_operator(ws, abs, [value], _magnitude(ws, value))


def _magnitude(ws: Workspace, value: Any) -> Any:
    if not is_weak(value):
        return apply_ufunc(ws, np.absolute, value if is_array(value) else as_scalar(value, "the argument of abs"))
    if python_constant(value) is not None:
        return literal(abs(python_constant(value)))
    if python_type(value) in (bool, int):
        return compute(ws, "abs", _int(ws, value))
    return _weak(apply_ufunc(ws, np.absolute, value))


@handles(int, operator.index, math.trunc)
def _int(ws: Workspace, value: Any = _ZERO, /) -> Number:
    number = settled(ws, as_real(value, "the argument of int"))
    if number.constant is not None and math.isfinite(number.constant):
        return literal(int(number.constant))
    return integer(number.expr if number.dtype is DType.UINT64 else checked_cast(ws, number.expr, INDEX))


@handles(float)
def _float(ws: Workspace, value: Any = _ZERO, /) -> Number:
    if isinstance(value, str):
        try:
            return literal(float(value))
        except ValueError as error:
            ws.fail(Status.VALUE, str(error))
    return Number(_double(value), weak=True)


@handles(complex)
def _complex(ws: Workspace, real: Any = _ZERO, imag: Any = None) -> Complex:
    given = [*parts(as_scalar(real, "the argument of complex")), _ZERO][:2] if imag is None else (real, imag)
    return Complex(*(_float(ws, part) for part in given))


@handles(round)
def _round(ws: Workspace, number: Any, ndigits: Any = None) -> Any:
    number = as_real(number, "the argument of round")
    if ndigits is None:
        return _whole("rint", ws, number)
    if number.weak:
        refuse("round(x, digits) is not supported on Python numbers; np.round(x, digits) is")
    return ws.call(np.round, number, ndigits)


def _whole(rounding: str, ws: Workspace, value: Any, /) -> Number:
    number = as_real(value, "the argument")
    return _int(ws, _computed(rounding, _double(number)) if number.dtype.is_float else number)


def _double(value: Any) -> Expr:
    return cast(as_real(value, "the argument").expr, DType.FLOAT64)


def _computed(operation: str, *operands: Expr) -> Number:
    result = build.op(operation, *operands)
    return Number(fold_constants(result) or result, weak=True)


def _weak(value: Any) -> Any:
    return each_part(value, lambda part: Number(part.expr, weak=True))


def _of_floats(operation: str, arity: int) -> Callable[..., Number]:
    if arity == 1:
        return lambda ws, x, /: _computed(operation, _double(x))
    return lambda ws, x, y, /: _computed(operation, _double(x), _double(y))


for _name in MATH_FUNCTIONS:
    if hasattr(math, _name) and _name not in ("floor", "ceil", "trunc", "log"):
        handles(getattr(math, _name))(_of_floats(_name, 1))
handles(math.gamma)(_of_floats("tgamma", 1))
handles(math.fabs)(_of_floats("abs", 1))
for _name in ("atan2", "copysign", "pow", "fmod"):
    handles(getattr(math, _name))(_of_floats(_name.replace("fmod", "rem"), 2))
handles(math.floor)(partial(_whole, "floor"))
handles(math.ceil)(partial(_whole, "ceil"))
handles(math.hypot)(lambda ws, x, y, /, *more: reduce(partial(_of_floats("hypot", 2), ws), (x, y, *more)))
for _name in ("isnan", "isinf", "isfinite", "degrees", "radians"):
    handles(getattr(math, _name))(
        lambda ws, x, /, _name=_name: _weak(apply_ufunc(ws, getattr(np, _name), _float(ws, x)))
    )
for _name in ("exp", "log", "sqrt", "sin", "cos", "sinh", "cosh"):
    handles(getattr(cmath, _name))(
        lambda ws, z, /, *, _name=_name: _weak(apply_ufunc(ws, getattr(np, _name), _complex(ws, z)))
    )
handles(cmath.phase)(lambda ws, z, /: _computed("atan2", *(part.expr for part in parts(_complex(ws, z))[::-1])))


@handles(math.log)
def _log(ws: Workspace, x: Any, base: Any = None, /) -> Number:
    logarithm = _computed("log", _double(x))
    return logarithm if base is None else _computed("div", logarithm.expr, _computed("log", _double(base)).expr)
