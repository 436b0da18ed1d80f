"""Calling a Python function at run time, on the values of a compiled one.

A value is taken apart into the numbers and arrays that a statement can pass, and a recipe that puts it together again.
"""

from __future__ import annotations

import ast
from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from polyc.frontend.arguments import element_type
from polyc.frontend.python.arrays.externals import Changed, call_routine
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.operators import operate
from polyc.frontend.python.scalars.choices import Choice
from polyc.frontend.python.state.values import (
    Array,
    Complex,
    Container,
    Deferred,
    Named,
    Number,
    Series,
    Shape,
    Tagged,
    describe,
    from_parts,
    integer,
    is_array,
    is_masked,
    is_scalar,
    literal,
    parts,
    python_type,
    refuse,
    tag_of,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.ir import Expr, Fault, PythonRoutine

#: Takes what it needs from the operands of a call, and makes a Python object of that.
Recipe = Callable[[Iterator[Any]], Any]

#: About what it takes to get the GIL, wrap the operands and call a function.
PYTHON_CYCLES = 30_000


class Output(NamedTuple):
    """A new array that a function returns, or with no axes a NumPy scalar."""

    shape: Shape
    dtype: np.dtype


def call_python(
    ws: Workspace,
    name: str,
    function: Callable[..., Any],
    args: Sequence[Any],
    keywords: Mapping[str, Any] | None = None,
    outputs: Sequence[Output] = (),
    cycles: Expr | int = PYTHON_CYCLES,
    fault: Fault | None = None,
    **declared: Any,
) -> list[Any]:
    """Returns the outputs, which the function gives as a sequence if there are several. It changes no argument.

    `declared` are further fields of the routine, such as its effects.
    """
    operands: list[Number | Array | Changed] = []
    recipe = call_recipe(ws, function, args, keywords or {}, operands)
    results = []
    for shape, dtype in outputs:
        real, is_complex = element_type(np.dtype(dtype), f"the result of {name}")
        arrays = [ws.allocate(real, shape) for _ in range(1 + is_complex)]
        operands += map(Changed, arrays)
        results.append(from_parts([array if shape else Number(array.element) for array in arrays]))
    run = partial(_run, recipe, [isinstance(result, Complex) for result in results])
    routine = PythonRoutine(name, ws.builder.name(f"${name}"), function=run, **declared)
    call_routine(ws, routine, operands, cycles=cycles, fault=fault)
    return results


def _run(recipe: Recipe, are_complex: Sequence[bool], *operands: Any) -> list[Any]:
    result = recipe(iter(operands))
    pairs = zip([result] if len(are_complex) == 1 else result, are_complex) if are_complex else ()
    return [part for value, split in pairs for part in ((np.real(value), np.imag(value)) if split else (value,))]


def call_recipe(
    ws: Workspace, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any], operands: list[Any]
) -> Recipe:
    """The recipe for the result of a call. What that needs is added to `operands`."""
    positional = [_recipe(ws, value, operands) for value in args]
    named = {name: _recipe(ws, value, operands) for name, value in keywords.items()}
    return lambda given: function(
        *[make(given) for make in positional], **{k: make(given) for k, make in named.items()}
    )


def _recipe(ws: Workspace, value: Any, operands: list[Any]) -> Recipe:
    def made_by(function: Callable[..., Any], *pieces: Any) -> Recipe:
        return call_recipe(ws, function, pieces, {}, operands)

    value = compressed(ws, value) if is_masked(value) else value
    kind = python_type(value)
    match value:
        case Number():
            ws.guesses.refute_mixture(value)
            if (constant := value.constant) is not None:
                return lambda _: kind(constant)
            operands.append(value)
            return lambda given: kind(next(given))
        case Array(container=None):
            operands.append(value)
            return next
        case Complex(real=Number()):
            return made_by(lambda real, imag: kind(complex(real, imag)), value.real, value.imag)
        case Complex():
            return made_by(_joined, value.real, value.imag)
        case Container() if kind is list and (item_type := _item_type(ws, value)):
            return made_by(lambda array: list(map(item_type, array)), ws.call(_as_array, value, item_type))
        case Tagged():
            tags = [tag_of(option) for option in value.options]
            return made_by(lambda tag, *options: options[tags.index(tag)], value.tag, *value.options)
        case Deferred():
            operands += value.operands
            return value.recipe
        case Series(bounds=tuple(bounds)):
            return made_by(range, *map(integer, bounds))
        case slice():
            return made_by(slice, value.start, value.stop, value.step)
        case Choice():
            constructor, items = value.returned()
            return made_by(constructor, *items)
        case Named():
            return made_by(value.original, *value)
        case tuple():
            return made_by(lambda *items: (list if kind is list else tuple)(items), *value)
    if type(value).__module__.startswith("polyc.frontend."):
        refuse(f"{describe(value)} cannot be passed to Python")
    return lambda _: value


def _item_type(ws: Workspace, items: Container) -> type | None:
    """That of a list's items, if they are numbers of one type."""
    with ws.inside([]):
        item = ws.call(_first, items)
    return python_type(item) if is_scalar(item) and not parts(item)[0].mixture else None


def _first(items: Any) -> Any:
    return items[0]


def _as_array(items: Any, item_type: type) -> Any:
    return np.array(items, item_type)


def _joined(real: np.ndarray, imag: np.ndarray) -> np.ndarray:
    result = real.astype(np.result_type(real.dtype, np.complex64))
    result.imag = imag
    return result


def common_shape(ws: Workspace, values: Sequence[Any]) -> Shape:
    """That of the values when they are broadcast together."""
    return reduce(partial(operate, ws, ast.Eq), filter(is_array, values), literal(0)).shape


def deferred_call(
    ws: Workspace, kind: type, function: Callable[..., Any], args: Sequence[Any], keywords: Mapping[str, Any]
) -> Deferred:
    """A call that is made only where Python needs its result, on the values that the arguments have now."""
    operands: list[Any] = []
    recipe = call_recipe(ws, function, args, keywords, operands)
    kept = (ws.copy_of(x) if isinstance(x, Array) else Number(ws.define((), x.expr, "tmp").element) for x in operands)
    return Deferred(kind, recipe, tuple(kept))
