"""Check the fields of a step that came from outside: from a caller, or from a file."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, replace
from functools import cache
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, get_args, get_origin, get_type_hints

from polyc.errors import ScheduleError
from polyc.poly import steps
from polyc.poly.plan import Step

#: Every class of step, by the name that its method and its JSON have.
KINDS: dict[str, type[Step]] = {step.kind: step for step in vars(steps).values() if hasattr(step, "kind")}

_hints: Callable[[Any], dict[str, Any]] = cache(get_type_hints)


def checked(step: Any) -> Step:
    """The step with lists and dicts as tuples. Raises ScheduleError for a field of the wrong type."""
    if not isinstance(step, Step):
        raise ScheduleError(f"{step!r:.80} is not a step; take one from .moves() or .steps")
    values = {}
    for field in fields(step):
        value, hint = getattr(step, field.name), _hints(type(step))[field.name]
        try:
            values[field.name] = _converted(value, hint)
        except TypeError:
            raise ScheduleError(
                f"in {step.kind}, `{field.name}` must be {_describe(hint)}, not {value!r:.80}"
            ) from None
    return replace(step, **values)


def _pair_in(hint: Any) -> tuple[Any, Any] | None:
    item = get_args(hint)[0] if get_origin(hint) is tuple else None
    return get_args(item) if get_origin(item) is tuple and ... not in get_args(item) else None


def _converted(value: Any, hint: Any) -> Any:
    options = get_args(hint) if isinstance(hint, UnionType) else (hint,)
    if (value is None and NoneType in options) or (isinstance(value, str) and str in options):
        return value
    if isinstance(value, Integral) and not isinstance(value, bool) and int in options:
        return int(value)
    if isinstance(value, bool) and bool in options:
        return value
    if isinstance(value, Real) and not isinstance(value, bool) and float in options:
        return float(value)
    if get_origin(hint) is tuple:
        items = list(value.items()) if isinstance(value, Mapping) and _pair_in(hint) else value
        if isinstance(items, Sequence) and not isinstance(items, str | bytes):
            kinds = get_args(hint)[:1] * len(items) if ... in get_args(hint) else get_args(hint)
            if len(kinds) == len(items):
                return tuple(map(_converted, items, kinds))
    raise TypeError


def _describe(hint: Any, many: bool = False) -> str:
    if isinstance(hint, UnionType):
        return " or ".join(_describe(option, many) for option in get_args(hint) if option is not NoneType)
    if pair := _pair_in(hint):
        return f"a dict from names to {_describe(pair[1], True)}"
    if get_origin(hint) is tuple:
        return f"{'lists' if many else 'a list'} of {_describe(get_args(hint)[0], True)}"
    noun = {int: "whole number", float: "number", bool: "truth value", str: "string"}.get(hint, repr(hint))
    return f"{noun}s" if many else f"a {noun}"
