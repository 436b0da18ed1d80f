"""Scalars whose type depends on the path taken, such as `best = np.inf` that a loop may replace with `x[i]`.

Such a scalar is first kept in the one type that NumPy would promote its types to, and its `Mixture` records what it
may really be. Each use checks that every case gives the value that the promoted type gives. If one may not, the guess
is refuted, and the next translation makes a `Tagged` scalar where the paths meet. For a complex scalar, which has
its cases on its two parts, the next translation refuses.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from itertools import product
from typing import Any

import numpy as np

from polyc.errors import UnsupportedError
from polyc.frontend.arguments import WEAK_TYPES
from polyc.frontend.python.scalars.conversions import cast, common_type, storage_type
from polyc.frontend.python.state.values import (
    NUMERIC,
    Case,
    Complex,
    Mixture,
    Number,
    Origin,
    Tagged,
    dtype_of,
    integer,
    leaves,
    parts,
    python_type,
    tag_of,
)
from polyc.frontend.python.state.workspace import Fails, Workspace
from polyc.ir import INDEX, DType, Op, build
from polyc.ir.analysis.bounds import value_range, within

#: Given the name of a part, and that part on each path, all of one type: the part on the path that was taken.
Chooser = Callable[[tuple[str, ...], list[Number]], Number]

#: A type with more constants than this may have any value, so that the cases of a loop settle.
_MAX_CONSTANTS = 2
_COMPARISONS = (operator.eq, operator.ne, operator.lt, operator.le, operator.gt, operator.ge)
_BITWISE = (operator.and_, operator.or_, operator.xor, operator.rshift, operator.invert, operator.pos)
_MAY_OVERFLOW = {operator.add: "add", operator.sub: "sub", operator.mul: "mul", operator.neg: "neg", abs: "abs"}


# Where paths meet


def origin_here(ws: Workspace, is_loop: bool = False, is_complex: bool = False) -> Origin:
    return Origin(ws.location, is_loop or ws.loop_depth > 0, is_complex)


def needs_tag(ws: Workspace, origin: Origin, values: Sequence[Number | Tagged]) -> bool:
    if any(isinstance(value, Tagged) for value in values):
        return True
    return origin in ws.guesses.refuted and len({tag_of(x) for x in values if isinstance(x, Number)}) > 1


def joined(ws: Workspace, values: Sequence[Any], choose: Chooser, is_tagged: bool = False) -> Number | Tagged:
    """The scalar that is one of these. It gets a tag only if it must, or if `is_tagged` says so."""
    origin = origin_here(ws)
    if needs_tag(ws, origin, values) or is_tagged and len(set(map(tag_of, values))) > 1:
        every = [as_tagged(ws, value) for value in values]
        options = []
        for tag, model in options_of(every).items():
            given = [options_of([value]).get(tag) for value in every]
            if model.constant is None or any(x is not None and x.expr != model.expr for x in given):
                zero = Number(build.const(0, storage_type(model)), model.weak)
                model = choose((model.label,), [x or zero for x in given])
            options.append(replace(model, slot=None))
        return Tagged(choose(("type",), [value.tag for value in every]), tuple(options))
    dtype, weak = common_type(values)
    promoted = [replace(x, expr=x.expr if x.dtype is dtype else cast(x.expr, dtype), weak=weak) for x in values]
    return with_cases(ws, choose((), promoted), values, origin)


def as_tagged(ws: Workspace, value: Number | Tagged) -> Tagged:
    if isinstance(value, Tagged):
        return value
    ws.guesses.refute_mixture(value)
    return Tagged(integer(tag_of(value)), (replace(value, mixture=None),))


def options_of(values: Iterable[Tagged]) -> dict[int, Number]:
    """One option of each type, in the order of their tags."""
    options = {tag_of(option): option for value in values for option in value.options}
    return dict(sorted(options.items(), key=operator.itemgetter(0)))


def with_cases(ws: Workspace, holder: Number, values: Sequence[Number], origin: Origin) -> Number:
    """The holder, which is any one of the values, converted to its type."""
    cases, origins = [], {origin}
    for value in values:
        origins.update(value.mixture.origins if value.mixture else ())
        if value.dtype is not holder.dtype:
            ws.guesses.require_exact(value)
        for case in _cases(value):
            is_exact = value.dtype is holder.dtype and value.constant is None or _is_exact_in(holder.dtype, case, value)
            cases.append(case._replace(is_exact=case.is_exact and is_exact))
    return _mixed(holder, cases, origins)


def as_real_part(number: Number, origin: Origin) -> Number:
    """The number, as the real part of a complex scalar that it stands for on one path."""
    return _mixed(number, [case._replace(is_real=True) for case in _cases(number)], {origin, *_origins([number])})


def is_refuted(ws: Workspace, number: Number) -> bool:
    """Has this part of a complex scalar been used in a way that depends on its true type?"""
    return any(origin.is_complex and origin in ws.guesses.refuted for origin in _origins([number]))


def _mixed(holder: Number, cases: Sequence[Case], origins: Iterable[Origin]) -> Number:
    kept = set()
    for kind, is_real in {(case.kind, case.is_real) for case in cases}:
        alike = {case for case in cases if (case.kind, case.is_real) == (kind, is_real)}
        is_few = kind in WEAK_TYPES and len(alike) <= _MAX_CONSTANTS and all(x.constant is not None for x in alike)
        kept |= alike if is_few else {Case(kind, None, all(case.is_exact for case in alike), is_real)}
    is_plain = all(case.kind is python_type(holder) and case.is_exact and not case.is_real for case in kept)
    return replace(holder, mixture=None if is_plain else Mixture(frozenset(kept), frozenset(origins)))


def _cases(value: Any) -> Iterable[Case]:
    if not isinstance(value, Number):
        return [Case(complex if python_type(value) is complex else dtype_of(value).type)]
    is_known = value.constant == value.constant  # NaN would differ from itself in a set
    return value.mixture.cases if value.mixture else [Case(python_type(value), value.constant if is_known else None)]


def is_kept_by(dtype: DType, number: Number) -> bool:
    """Does converting the number to the type keep its value?"""
    return all(case.is_exact and _is_exact_in(dtype, case, number) for case in _cases(number))


def _is_exact_in(dtype: DType, case: Case, value: Any) -> bool:
    """Can the type hold this case of the value?"""
    constant = getattr(value, "constant", None) if case.constant is None else case.constant
    if constant is not None:
        is_finite = abs(constant) < 1 << 1023
        return dtype.normalize(constant) == constant if is_finite else dtype.is_float and isinstance(constant, float)
    own = np.dtype(case.kind)
    if own.kind not in "iu":
        return np.can_cast(own, dtype.numpy)
    is_integer = isinstance(value, Number) and value.dtype.is_integer
    low, high = value_range(value.expr) if is_integer else DType.of(own).limits
    if case.kind is not int:
        low, high = max(low, DType.of(own).limits[0]), min(high, DType.of(own).limits[1])
    if dtype.is_float:
        return max(-low, high) <= 2 << np.finfo(dtype.numpy).nmant if dtype is not DType.BFLOAT16 else False
    return within((low, high), dtype)


# Where they are used


def check_operator(ws: Workspace, function: Callable[..., Any], operands: Sequence[Any], result: Any) -> Any:
    """The result of an operator on the promoted operands, with the cases that it has in turn."""
    origins = _origins(operands)
    if not origins:
        return result
    if any(isinstance(operand, Complex) and not operand.shape for operand in operands):
        return _check_complex(ws, function, operands, result)
    cases = [_outcome(ws, function, operands, chosen, result) for chosen in product(*map(_cases, operands))]
    known = [case for case in cases if case is not None]
    if len(known) < len(cases) or not isinstance(result, Number) and len({case.kind for case in known}) > 1:
        ws.guesses.refute(*origins)
    return _mixed(result, known, origins) if isinstance(result, Number) else result


@contextmanager
def refuting_on_failure(ws: Workspace, operands: Sequence[Any]) -> Iterator[None]:
    """What the promoted type cannot do, such as `+ 1000` in uint8, one of the true types may."""
    try:
        yield
    except (Fails, UnsupportedError):
        ws.guesses.refute(*_origins(operands))
        raise


def check_operands(ws: Workspace, values: Any, promotes: bool) -> None:
    """For any other function of NumPy. Unless it `promotes` as a ufunc does, it makes arrays of its arguments first."""
    if not (origins := _origins(leaves((), values).values())):
        return
    operands = [value for value in leaves((), values).values() if isinstance(value, NUMERIC)]
    if any(case.is_real for x in operands for case in _cases(x)):
        is_alike = False
    elif promotes:
        is_alike = all(_promote_alike(operands, chosen) for chosen in product(*map(_cases, operands)))
    else:
        mixed = [(case, x) for x in operands if isinstance(x, Number) and x.mixture for case in _cases(x)]
        is_alike = all(case.is_exact and np.dtype(case.kind) == dtype_of(x) for case, x in mixed)
        arrays = [dtype_of(x) for x in operands if not getattr(x, "weak", False)]
        is_alike = is_alike and all(dtype.itemsize >= 8 or dtype.kind == "b" for dtype in arrays)
    if not is_alike:
        ws.guesses.refute(*origins)


def as_size(ws: Workspace, value: Any) -> Any:
    """For a size or a shape, where integers of all types mean the same."""
    if isinstance(value, tuple):
        return type(value)(as_size(ws, item) for item in value)
    if isinstance(value, Tagged) and all(option.dtype.is_integer for option in value.options):
        *others, size = (ws.position(option) for option in value.options)
        for option, other in zip(value.options, others):
            size = build.select(build.eq(value.tag.expr, tag_of(option)), other, size)
        return integer(size)
    if isinstance(value, Number) and value.mixture and value.dtype.is_integer:
        ws.guesses.require_exact(value)
        return replace(value, mixture=None)
    return value


def check_store(ws: Workspace, number: Number, dtype: DType) -> None:
    def is_alike(case: Case) -> bool:
        if dtype is number.dtype:
            return case.is_exact or dtype.is_float
        if not dtype.is_integer or _is_exact_in(dtype, case, number):
            return case.is_exact
        return case.is_exact and np.dtype(case.kind) == dtype_of(number) and case.kind not in WEAK_TYPES

    if not all(map(is_alike, _cases(number))):
        ws.guesses.refute_mixture(number)


def check_extreme(ws: Workspace, numbers: Sequence[Number], result: Number) -> None:
    """Python's `min` and `max` compare a Python number with a narrow float in the float's own precision."""
    cases = [(case, number) for number in numbers for case in _cases(number)]
    narrow = {DType.of(case.kind) for case, _ in cases if case.kind in (np.float16, np.float32)} - {result.dtype}
    if not all(_is_exact_in(dtype, *pair) for dtype in narrow for pair in cases if pair[0].kind in WEAK_TYPES):
        ws.guesses.refute_mixture(result)


def check_returned(ws: Workspace, number: Number) -> None:
    """A loop is not given a tag just so that its initial Python number keeps its type when it is returned."""
    if number.mixture is not None and any(origin.is_complex for origin in number.mixture.origins):
        ws.guesses.require_exact(number)
    elif number.mixture is not None:
        kinds = (*WEAK_TYPES, python_type(number))
        is_equal = all(case.is_exact and case.kind in kinds for case in number.mixture.cases)
        if not is_equal or not any(origin.is_in_loop for origin in number.mixture.origins):
            ws.guesses.refute_mixture(number)


def _origins(values: Iterable[Any]) -> set[Origin]:
    mixtures = [part.mixture for value in values for part in parts(value) if isinstance(part, Number)]
    return {origin for mixture in mixtures if mixture for origin in mixture.origins}


def _common(kinds: Iterable[type]) -> np.dtype:
    return np.result_type(*(kind() if kind in WEAK_TYPES else kind for kind in kinds))


def _promoted(operands: Sequence[Any]) -> np.dtype:
    """The type that the translated code works in."""
    return _common(python_type(x) if getattr(x, "weak", False) else dtype_of(x).type for x in operands)


def _promote_alike(operands: Sequence[Any], cases: Sequence[Case]) -> bool:
    """Would NumPy convert these cases to just what the operands are converted to?"""
    common = _promoted(operands)
    is_ready = (case.is_exact or common.kind == "f" and dtype_of(x) == common for case, x in zip(cases, operands))
    return _common(case.kind for case in cases) == common and all(is_ready)


def _is_lossless(common: np.dtype, operands: Sequence[Any], cases: Sequence[Case]) -> bool:
    if common.kind == "c" or not all(case.is_exact for case in cases):
        return False
    return common.kind != "f" or all(_is_exact_in(DType.of(common), *pair) for pair in zip(cases, operands))


def _outcome(ws: Workspace, function: Any, operands: Sequence[Any], cases: Sequence[Case], result: Any) -> Case | None:
    """What the result is in these cases, or None if the translated code may not give that."""
    kinds, common = [case.kind for case in cases], _promoted(operands)
    if not all(kind in WEAK_TYPES for kind in kinds):
        is_alike = _promote_alike(operands, cases) or (
            function in _COMPARISONS and all(_is_lossless(x, operands, cases) for x in (common, _common(kinds)))
        )
        return Case(dtype_of(result).type) if is_alike else None
    if not isinstance(result, Number):
        return Case(dtype_of(result).type) if _promote_alike(operands, cases) else None
    if all(case.constant is not None for case in cases):
        return _constant_outcome(function, operands, cases, result)
    is_lossless = _is_lossless(common, operands, cases)
    if function in _COMPARISONS:
        return Case(bool) if is_lossless else None
    if float in kinds and common == np.float64 and _promote_alike(operands, cases):
        return Case(float)
    kind = float if float in kinds else int
    if function is operator.add and 0 in (case.constant for case in cases) and common.kind == "f":
        return Case(kind, None, is_lossless) if all(case.is_exact for case in cases) else None
    if function is operator.mul and 0 in (case.constant for case in cases) and common.kind == "f":
        return Case(kind) if is_lossless or kind is int and common.itemsize > 2 else None
    if not is_lossless or kind is float or common.kind == "f":
        return None
    if all(kind is bool for kind in kinds) and common.kind == "b":
        return Case(bool) if function in _BITWISE[:3] else None
    if common != np.int64:
        return None
    if function in _BITWISE or function is operator.add and 0 in (case.constant for case in cases):
        return Case(int)
    if function in _MAY_OVERFLOW:
        operation = Op(_MAY_OVERFLOW[function], tuple(cast(x.expr, INDEX) for x in operands), INDEX)
        return Case(int) if all(ws.guesses.fits(origin, operation) for origin in _origins(operands)) else None
    return None


def _constant_outcome(function: Any, operands: Sequence[Any], cases: Sequence[Case], result: Number) -> Case | None:
    """Compute both answers."""
    if function in (operator.pow, operator.lshift) and abs(cases[1].constant) > 64:
        return None
    try:
        with np.errstate(all="ignore"):
            want = function(*(case.constant for case in cases))
            got = function(*(python_type(x)(case.constant) for case, x in zip(cases, operands)))
    except (ArithmeticError, ValueError, TypeError):
        return None
    got = got.item() if isinstance(got, np.generic) else got
    if isinstance(want, complex) or want != want:
        return Case(float) if got != got else None
    is_rounded = result.dtype.is_float and abs(want) < 1 << 1023 and result.dtype.normalize(want) == got
    return Case(type(want), want, want == got) if want == got or is_rounded else None


# Complex scalars


def _check_complex(ws: Workspace, function: Any, operands: Sequence[Any], result: Any) -> Any:
    """`check_operator`, where an operand is a complex scalar."""
    origins, choices = _origins(operands), product(*map(_whole_cases, operands))
    cases = [_complex_outcome(function, operands, chosen, result) for chosen in choices]
    known = [case for case in cases if case is not None]
    is_array = not isinstance(parts(result)[0], Number)
    if len(known) < len(cases) or is_array and any(np.dtype(case.kind) != dtype_of(result) for case in known):
        ws.guesses.refute(*origins)
    if is_array or not isinstance(result, Complex):
        return result if is_array else _mixed(result, known, origins)
    if not any(origin.is_complex for origin in origins) and len({case.kind for case in known}) > 1:
        ws.guesses.refute(*origins)  # A tag on the real operand settles it.
    real, imag = ([_part_case(case, name) for case in known] for name in ("real", "imag"))
    return Complex(_mixed(result.real, real, origins), _mixed(result.imag, imag, origins))


def _whole_cases(value: Any) -> list[Case]:
    """The cases of an operand. Those of a complex scalar are put together from the cases of its parts."""
    if not isinstance(value, Complex) or not isinstance(value.real, Number):
        return [case._replace(is_real=False) for case in _cases(value)]
    cases = []
    for real in _cases(value.real):
        if real.is_real:
            cases.append(real._replace(is_real=False))
            continue
        kind = complex if real.kind in WEAK_TYPES else np.result_type(real.kind, 1j).type
        for imag in _cases(value.imag):
            is_known = kind is complex and real.constant is not None and imag.constant is not None
            if (imag.kind in WEAK_TYPES) == (kind is complex):
                constant = complex(real.constant, imag.constant) if is_known else None
                cases.append(Case(kind, constant, real.is_exact and imag.is_exact))
    return cases


def _part_case(case: Case, name: str) -> Case:
    kind = type(getattr(case.kind(), name))
    constant = None if case.constant is None else getattr(case.constant, name)
    if np.dtype(case.kind).kind == "c":
        return Case(kind, constant, case.is_exact)
    return case._replace(is_real=True) if name == "real" else Case(float, 0.0)


def _complex_outcome(function: Any, operands: Sequence[Any], cases: Sequence[Case], result: Any) -> Case | None:
    """Like `_outcome`."""
    if not all(case.is_exact for case in cases):
        return None
    kinds, promoted = [case.kind for case in cases], _promoted(operands)
    is_python, is_double = all(kind in WEAK_TYPES for kind in kinds), promoted == np.complex128
    if is_python and all(case.constant is not None for case in cases) and function is not operator.pow:
        try:
            want = function(*(case.constant for case in cases))
            with np.errstate(all="ignore"):
                got = function(*(promoted.type(case.constant) for case in cases)).item()
        except (ArithmeticError, TypeError):
            return None
        return Case(type(want), want) if want == got else None
    with np.errstate(all="ignore"):
        kind = type(function(*(kind(1) for kind in kinds)))
    # Python and NumPy divide and raise to a power by different methods.
    is_same_method = function not in (operator.truediv, operator.pow) or is_python == getattr(result, "weak", False)
    if _common(kinds) == promoted and is_same_method:
        return Case(kind)
    if function in (operator.add, operator.sub) and is_double and _common(kinds) == np.float64:
        return Case(kind)
    # A sum of nothing stays 0 when it is scaled, unless the factor overflows in the promoted type.
    scaled = cases if function is operator.mul else cases[:1] if function is operator.truediv else ()
    if any(case.constant == 0 for case in scaled) and (is_double or float not in kinds and is_python):
        is_zero = is_python and all(case.kind is int or case.constant == 0 for case in cases)
        return Case(kind, kind(0) if is_zero else None)
    return None
