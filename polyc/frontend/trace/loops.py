"""Code that `jit` compiles, as one node of a graph. It serves the functions that have no graph operator."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import Any

import numpy as np

from polyc.errors import ShapeError, UnsupportedError
from polyc.frontend import python
from polyc.frontend.interface import ArrayArgument, ConstantArgument, Size, Translation, TupleArgument
from polyc.frontend.numpy import name_of
from polyc.frontend.numpy.table import SIZE_FROM_DATA, WRITES_IN_PLACE
from polyc.frontend.python.arrays.indexing import assign
from polyc.frontend.python.library.registry import handles
from polyc.frontend.python.state.values import Array, Complex, Method, Number, refuse, unnamed
from polyc.frontend.python.state.workspace import Workspace
from polyc.frontend.python.surroundings import from_python
from polyc.frontend.trace.operands import Weak, context_of, leaves, mapped, plain
from polyc.graph import shapes
from polyc.graph.ops import Inference, Kind, Lazy, Lowering, primitive
from polyc.graph.values import Value
from polyc.ir import Allocate, Block, Buffer, DType, Exit, FloatMode, For, Let, Var
from polyc.ir.traversal import buffers_written, find, rewrite, substitute

#: The type and the shape of an array.
Signature = tuple[DType, tuple[Any, ...]]


@dataclass(frozen=True)
class Operand:
    """The place of one of the node's inputs among a call's arguments. `weak` if it is a Python number."""

    position: int
    weak: bool

    def __repr__(self) -> str:
        return f"{'number' if self.weak else 'operand'} {self.position}"


@dataclass(frozen=True)
class Call:
    """A function with its arguments. Calls are compared as text, since `1 == 1.0` and `0.0 == -0.0`."""

    text: str
    function: Any = field(compare=False)
    args: tuple[Any, ...] = field(compare=False)
    keywords: dict[str, Any] = field(compare=False)

    def __repr__(self) -> str:
        return self.text


def call_as_loops(function: Any, /, *args: Any, **keywords: Any) -> Any:
    """A function that `jit` has a handler for, on tensors. A result that is a Python number is `Weak`."""
    context, inputs = context_of((args, keywords)), list[Value]()

    def placed(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            value = context.constant(value)
        if not isinstance(value, Value | Weak):
            return value
        inputs.append(plain(value))
        return Operand(len(inputs) - 1, isinstance(value, Weak))

    args, keywords = mapped(placed, (args, keywords))
    owner = getattr(function, "__self__", None)
    name = f"{name_of(owner)}.{function.__name__}" if isinstance(owner, np.ufunc) else name_of(function)
    listed = ", ".join([*map(repr, args), *(f"{key}={value!r}" for key, value in keywords.items())])
    call = Call(f"{name}({listed})", function, args, keywords)
    expected = _result_of(call, signatures(inputs))
    outputs = iter(context.apply("call", *inputs, call=call))
    return mapped(lambda x: Weak(next(outputs)) if isinstance(x, Number) and x.weak else next(outputs), expected)


def _reference(*arrays: np.ndarray, call: Call) -> tuple[Any, ...]:
    def filled(value: Any) -> Any:
        if not isinstance(value, Operand):
            return value
        return arrays[value.position].item() if value.weak else arrays[value.position]

    args, keywords = mapped(filled, (call.args, call.keywords))
    result = call.function(*args, **keywords)
    return tuple(leaves(tuple(result) if isinstance(result, tuple) else result))


@primitive("call", Kind.OPAQUE, _reference)
def _lower(lowering: Lowering, *operands: Lazy, call: Call) -> tuple[Lazy, ...]:
    expected = leaves(_result_of(call, signatures(operands)))
    results = [lowering.builder.allocate("result", x.dtype, x.shape) for x in expected]
    if not isinstance(lowering, Inference):
        buffers = [*(lowering.materialize(x).buffer for x in operands), *results]
        types = signatures([*operands, *map(lowering.view, results)])
        inline(lowering, _translate(_Run(call, len(operands)), types), buffers, call.text)
    return tuple(map(lowering.view, results))


# The translation of a call


@dataclass(eq=False)
class _Run:
    """A call on the first `count` arrays. Its results are stored in the other arrays, if there are any."""

    call: Call
    count: int
    result: Any = None


def _kernel(run: _Run, arrays: Any) -> None:
    _perform(run, arrays)


def _perform(run: _Run, arrays: Any) -> None:
    """Only compiled code calls this, and `_translate_run` stands in for it."""


@handles(_perform)
def _translate_run(ws: Workspace, run: _Run, arrays: tuple[Array, ...]) -> None:
    def filled(value: Any) -> Any:
        if not isinstance(value, Operand):
            return from_python(ws, value, "an argument")
        array = arrays[value.position]
        return array if array.shape else ws.hold(Number(array.element, value.weak))

    function = run.call.function
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        function = Method(owner, function.__name__)
    args, keywords = mapped(filled, (run.call.args, run.call.keywords))
    run.result = unnamed(ws.call(function, *_tupled(args), **{key: _tupled(x) for key, x in keywords.items()}))
    for target, value in zip(arrays[run.count :], leaves(run.result)):
        assign(ws, target, value)


def _tupled(value: Any) -> Any:
    return tuple(map(_tupled, value)) if type(value) in (tuple, list) else value


def _translate(run: _Run, types: tuple[Signature, ...]) -> Translation:
    arrays = TupleArgument(tuple(ArrayArgument(dtype, shape) for dtype, shape in types))
    try:
        # The graph's own mode is not known yet, and the strict one is right for all.
        return python.translate(_kernel, (ConstantArgument(run), arrays), FloatMode.STRICT)
    except UnsupportedError as error:
        raise UnsupportedError(error.cause) from None


@lru_cache(maxsize=256)
def _result_of(call: Call, types: tuple[Signature, ...]) -> Any:
    """What the call gives, as values of the Python front end, which have types and shapes."""
    run, name = _Run(call, len(types)), call.text.partition("(")[0]
    code = _translate(run, types).function
    if any(buffer in code.params for buffer in buffers_written(code.body)):
        refuse(f"this call of {name} cannot be traced: {WRITES_IN_PLACE}")
    if run.result is None:
        raise ShapeError(f"{name} fails on operands of shapes {', '.join(str(shape) for _, shape in types)}")
    for value in leaves(run.result):
        if isinstance(value, Complex):
            refuse(f"this call of {name} cannot be traced: graphs have no complex numbers")
        if not isinstance(value, Array | Number) or None in map(shapes.static, value.shape):
            refuse(f"this call of {name} cannot be traced: {SIZE_FROM_DATA}")
    return run.result


# Loops in a kernel


def signatures(tensors: Sequence[Value]) -> tuple[Signature, ...]:
    """As `jit` describes its arguments: equal symbolic extents get one name."""
    symbols = list(dict.fromkeys(size for x in tensors for size in x.extents if shapes.static(size) is None))
    return tuple(
        (x.dtype, tuple(Size(f"N{symbols.index(n)}", 8) if n in symbols else shapes.static(n) for n in x.extents))
        for x in tensors
    )


def inline(lowering: Lowering, translation: Translation, buffers: Sequence[Any], name: str) -> set[Buffer]:
    """Emit the loops of a function whose arguments are these buffers. Returns the buffers that it writes."""
    code, arguments = translation.function, [*buffers]
    for array in translation.captured:
        arguments.append(lowering.materialize(lowering.constant(array)).buffer)
    actual: dict[Any, Any] = {}
    for param, source in zip(code.params, translation.sources):
        if source.kind not in ("data", "extent") or isinstance(param, Buffer) and param.strides is not None:
            raise UnsupportedError(f"{name} must return nothing, and take only arrays", code.location)
        argument = arguments[source.path[-1]]
        actual[param] = argument if source.kind == "data" else argument.shape[source.index]
    for assumption in code.assumptions:
        lowering.require(substitute(assumption, actual), f"the sizes do not fit {name}")
    lowering.builder.emit(*_renamed(code.body, lowering, actual))
    return {actual[buffer] for buffer in buffers_written(code.body) if buffer in actual}


def _renamed(body: Any, lowering: Lowering, actual: dict[Any, Any]) -> Any:
    """The body on the actual parameters, with its own names made unique among the builder's."""
    fresh = lowering.builder.name
    new = dict(actual)
    for var in [loop.var for loop in find(body, For)] + [let.var for let in find(body, Let)]:
        new.setdefault(var, Var(fresh(var.name), var.dtype))
    for allocation in find(body, Allocate):
        local = allocation.buffer
        new[local] = Buffer(fresh(local.name), local.dtype, substitute(local.shape, new), label=local.label)
    labels = {block.label: fresh(block.label) for block in find(body, Block)}

    def relabel(part: Any) -> Any:
        if isinstance(part, Block):
            return Block(labels[part.label], part.body, part.location)
        return Exit(labels[part.label], part.location) if isinstance(part, Exit) else None

    return rewrite(substitute(body, new), relabel)
