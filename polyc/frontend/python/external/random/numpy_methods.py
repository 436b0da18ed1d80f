"""The methods of `Generator` and `RandomState`. The functions of `np.random` are those of one `RandomState`."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from polyc.frontend.python.arrays.indexing import assign, get_item
from polyc.frontend.python.arrays.masks import compressed
from polyc.frontend.python.external.c_functions import F64, fill
from polyc.frontend.python.external.python_calls import PYTHON_CYCLES, Output, common_shape
from polyc.frontend.python.external.random.distributions import DISCRETE, ELEMENTWISE, NATIVE, SINGLE, Distribution
from polyc.frontend.python.external.random.primitives import interval
from polyc.frontend.python.external.random.streams import Stream, call_method
from polyc.frontend.python.library.registry import axis_argument, operand, shape_argument
from polyc.frontend.python.scalars.conversions import cast, dtype_argument, held, truth
from polyc.frontend.python.state.draft import Branch
from polyc.frontend.python.state.values import (
    Array,
    Number,
    Shape,
    describe,
    integer,
    is_array,
    is_scalar,
    literal,
    python_type,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.frontend.python.surroundings import from_python
from polyc.graph import shapes
from polyc.ir import INDEX, DType, Expr, build
from polyc.ir.analysis.bounds import fits

#: The arguments that are no parameters of a distribution.
_OPTIONS = ("size", "dtype", "method", "out", "endpoint")
#: These take the extents of their result as separate arguments.
_BY_EXTENTS = {"rand": "random_sample", "randn": "standard_normal"}
#: The parameter that gives the last axis of the result.
_VECTORS = {"dirichlet": "alpha", "multinomial": "pvals", "multivariate_normal": "mean"}

#: By name, with the defaults.
Arguments = dict[str, Any]


def call(name: str, ws: Workspace, stream: Stream, /, *args: Any, **keywords: Any) -> Any:
    args, keywords = held(ws, compressed(ws, args)), {key: held(ws, compressed(ws, x)) for key, x in keywords.items()}
    if name in _BY_EXTENTS and stream.kind is np.random.RandomState and not keywords:
        name, args = _BY_EXTENTS[name], (args or None,)
    handler = _elementwise if name in ELEMENTWISE else _vectors if name in _VECTORS else _OTHERS.get(name)
    if handler is None or not hasattr(stream.kind, name):
        refuse(f"{stream.name}.{name} is not supported")
    signature = inspect.signature(getattr(stream.kind, name))
    try:
        given = signature.bind(None, *args, **keywords).arguments
    except TypeError as error:
        refuse(f"{stream.name}.{name} is not supported with these arguments: {error}")
    _, *parameters = signature.parameters.values()
    arguments = {p.name: given[p.name] if p.name in given else from_python(ws, p.default, p.name) for p in parameters}
    if arguments.get("out") is not None:
        refuse(f"{stream.name}.{name} is not supported with out=")
    return handler(ws, stream, name, arguments)


def _elementwise(ws: Workspace, stream: Stream, name: str, arguments: Arguments) -> Any:
    given = [operand(ws, value) for key, value in arguments.items() if key not in _OPTIONS and value is not None]
    declared = arguments.get("dtype", int if name in DISCRETE else float)
    dtype, size = dtype_argument(ws, declared), arguments["size"]
    shape = common_shape(ws, given) if size is None else shape_argument(ws, size)
    native = _native(ws, stream, name, arguments, given, dtype)
    result = _drawn(ws, stream, Output(shape, dtype), native, name, arguments)
    if size is not None or shape:
        return result
    if dtype.kind == "f":
        return Number(cast(result.element, F64), weak=True)
    return Number(result.element, weak=declared in (int, bool))


def _native(
    ws: Workspace, stream: Stream, name: str, arguments: Arguments, given: Sequence[Any], dtype: np.dtype
) -> tuple[Distribution, list[Number]] | None:
    """The distribution and its parameters, if one draw after another gives what the method would."""
    if not all(isinstance(value, Number) for value in given) or arguments.get("method", "zig") != "zig":
        return None
    if name in ("integers", "randint"):
        if dtype != np.int64 or not all(map(_is_int64, given)):
            return None
        low, high = [literal(0), *(integer(cast(x.expr, INDEX)) for x in given)][-2:]
        is_closed = Number(truth(ws, arguments.get("endpoint", literal(False))), weak=True)
        return NATIVE[stream.kind]["integers"], [low, high, is_closed]
    table = SINGLE if dtype == np.float32 else NATIVE[stream.kind] if dtype in (np.float64, np.int64) else {}
    counts = given[:1] if name == "binomial" else []
    if name not in table or not all(map(_is_int64, counts)) or (dtype == np.int64) != (name in DISCRETE):
        return None
    reals = [Number(cast(x.expr, F64), weak=True) for x in given[len(counts) :]]
    return table[name], [*(integer(cast(x.expr, INDEX)) for x in counts), *reals]


def _is_int64(number: Number) -> bool:
    is_small = number.constant is None or number.dtype.is_integer and fits(number.constant, INDEX)
    return number.dtype.is_integer and number.dtype is not DType.UINT64 and is_small


def _drawn(
    ws: Workspace,
    stream: Stream,
    output: Output,
    native: tuple[Distribution, list[Number]] | None,
    name: str,
    arguments: Arguments,
) -> Array:
    """A new array, even if it has no axes."""
    result = ws.allocate(DType.of(output.dtype), output.shape, "" if output.shape else "drawn")

    def by_method(cycles: Expr | int) -> None:
        (value,) = call_method(ws, stream, name, (), arguments, [output], cycles)
        assign(ws, result, value)

    is_valid = truth(ws, ws.call(native[0].is_valid, *native[1])) if native else build.FALSE
    if native is None or is_valid == build.FALSE:
        by_method(PYTHON_CYCLES + 20 * shapes.volume(output.shape))
        return result
    with ws.inside([]) as natively:
        fill(ws, result, output.shape, lambda _: ws.call(native[0].draw, stream.bits, stream.spare, *native[1]))
    with ws.inside([]) as otherwise:
        if is_valid != build.TRUE:
            by_method(cycles=0)  # It all but always raises.
    ws.emit(Branch(ws.location, is_valid, natively, otherwise))
    return result


def _size(ws: Workspace, arguments: Arguments) -> Shape:
    return () if arguments["size"] is None else shape_argument(ws, arguments["size"])


def _vectors(ws: Workspace, stream: Stream, name: str, arguments: Arguments) -> Any:
    vector = operand(ws, arguments[_VECTORS[name]])
    if len(vector.shape) != 1 or is_array(arguments.get("n")):
        refuse(f"{stream.name}.{name} is supported for one distribution at a time")
    output = Output((*_size(ws, arguments), *vector.shape), np.dtype(int if name in DISCRETE else float))
    return _drawn(ws, stream, output, None, name, arguments)


def _choice(ws: Workspace, stream: Stream, name: str, arguments: Arguments) -> Any:
    """Positions are drawn, and the items are taken natively."""
    items, shape, is_legacy = operand(ws, arguments["a"]), _size(ws, arguments), stream.kind is np.random.RandomState
    rank = len(items.shape)
    if is_legacy and rank > 1 or rank and axis_argument(ws, arguments.get("axis", literal(0)), rank):
        refuse(f"{stream.name}.choice is supported along the first axis")
    count = integer(items.shape[0] if rank else ws.position(items, "the number of choices"))
    is_plain = arguments["p"] is None and truth(ws, arguments["replace"]) == build.TRUE
    native = (NATIVE[stream.kind]["integers"], [literal(0), count, literal(False)]) if is_plain else None
    drawn = _drawn(ws, stream, Output(shape, np.dtype(np.int64)), native, name, {**arguments, "a": count})
    positions = integer(drawn.element) if arguments["size"] is None else drawn
    return get_item(ws, items, positions) if rank else positions


def _shuffled(bits: Any, x: Any) -> None:
    """Fisher and Yates's method."""
    for i in range(len(x) - 1, 0, -1):
        j = interval(bits, i)
        kept = x[j].copy()
        x[j] = x[i]
        x[i] = kept


def _shuffle(ws: Workspace, stream: Stream, name: str, arguments: Arguments) -> None:
    x = arguments["x"]
    if python_type(x) is not np.ndarray or not x.shape:
        refuse(f"{stream.name}.{name} takes an array with at least one axis, not {describe(x)}")
    axis = axis_argument(ws, arguments.get("axis", literal(0)), len(x.shape))
    ws.call(_shuffled, stream.bits, ws.call(np.swapaxes, x, literal(0), literal(axis)) if axis else x)


def _permutation(ws: Workspace, stream: Stream, name: str, arguments: Arguments) -> Any:
    x = operand(ws, arguments["x"])
    result = ws.call(np.arange, integer(ws.size(x))) if is_scalar(x) else ws.call(np.array, x)
    _shuffle(ws, stream, name, {**arguments, "x": result})
    return result


def _seed(ws: Workspace, stream: Stream, name: str, arguments: Arguments) -> None:
    call_method(ws, stream, name, (), arguments)


_OTHERS: dict[str, Callable[..., Any]] = {
    "choice": _choice,
    "permutation": _permutation,
    "seed": _seed,
    "shuffle": _shuffle,
}
