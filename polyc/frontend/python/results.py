"""Turning what a function returns into outputs of the kernel."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from polyc.errors import UnsupportedError
from polyc.frontend.interface import (
    ArgumentResult,
    ArrayResult,
    ChoiceResult,
    ConstantResult,
    Result,
    ScalarResult,
    StoredResult,
    TupleResult,
    ViewResult,
)
from polyc.frontend.python.arrays.layouts import c_strides, strides_of
from polyc.frontend.python.control.frames import Closure
from polyc.frontend.python.control.moving import is_on_heap
from polyc.frontend.python.heap.blocks import buffers_in, copy_to_heap, moved
from polyc.frontend.python.heap.packing import form_of, is_strided, pack
from polyc.frontend.python.operators import python_constant
from polyc.frontend.python.state.draft import Branch, Deliver, Items, Write, all_items
from polyc.frontend.python.state.heap import kinds_in, settled
from polyc.frontend.python.state.structure import Structure
from polyc.frontend.python.state.values import (
    Array,
    Borrowed,
    Complex,
    Container,
    Deferred,
    Keywords,
    List,
    Method,
    Named,
    Series,
    axis_vars,
    container_of,
    describe,
    each_part,
    is_array,
    is_scalar,
    is_weak,
    parts,
    refuse,
)
from polyc.frontend.python.state.workspace import Workspace
from polyc.frontend.python.structures.named import Constructor
from polyc.ir import INDEX, Buffer, Const, Expr, Load, Select, Var, build
from polyc.ir.heap import HeapBuffer
from polyc.ir.traversal import find, free_vars, substitute
from polyc.source import NOWHERE


class Results:
    """Fills the draft's `Deliver` slots. `adopted` are the local buffers that have become outputs."""

    def __init__(self, ws: Workspace, arguments: Sequence[Any], keeps_aliases: bool) -> None:
        self._ws, self._keeps_aliases = ws, keeps_aliases
        self._arguments = dict(_with_paths(arguments, ()))
        self._inner: set[Var] = ws.hidden | set(ws.bound)
        self.adopted: set[Buffer] = set()

    def deliver(self, items: Items) -> Result:
        ws, places = self._ws, [item for item in all_items(items) if isinstance(item, Deliver)]
        options: list[Result] = []
        for place in places:
            ws.builder.location, ws.facts = place.location, place.facts
            try:
                with ws.inside(place.body):
                    options.append(self._result(self._with_lasting_aliases(place.value)))
            except UnsupportedError as error:
                ws.refusals.add(error.cause, place.location if error.location == NOWHERE else error.location)
        if ws.refusals:
            raise ws.refusals.error()
        if all(repr(option) == repr(options[0]) for option in options[1:]):
            return options[0] if options else ConstantResult()
        return self._choice([place.body for place in places], options)

    def _with_lasting_aliases(self, value: Any) -> Any:
        """The caller cannot allocate a buffer whose size comes from data, and copies of its views would be apart."""
        views = Counter(buffer for buffer in buffers_in(value) if buffer in self._ws.locals)
        shared = [buffer for buffer, count in views.items() if count > 1 and not self._is_known_at_call(buffer.shape)]
        return moved(self._ws, value, shared) if shared and self._keeps_aliases else value

    def _choice(self, paths: Sequence[Items], options: Sequence[Result]) -> Result:
        selector = self._ws.parameters.output("returned", INDEX)
        for number, items in enumerate(paths):
            items.append(Write(self._ws.location, selector[()], Const(number)))
        return ChoiceResult(selector, tuple(options))

    def _result(self, value: Any) -> Result:
        if isinstance(value, Structure) and value.path is not None:
            return ArgumentResult(value.path)
        if isinstance(value, Structure | Named):
            constructor, items = (value.original, value) if isinstance(value, Named) else value.returned()
            return TupleResult(tuple(map(self._result, items)), constructor=constructor)
        if isinstance(value, tuple):
            return TupleResult(tuple(map(self._result, value)), isinstance(value, List))
        if is_scalar(value):
            if is_weak(value) and python_constant(value) is not None:
                return ConstantResult(python_constant(value))
            return ScalarResult(self._output("result", value), is_weak(value), isinstance(value, Complex))
        if container_of(value) and value not in self._arguments.values():
            refuse(f"cannot return {describe(value)} that was made here; return np.asarray of it")
        if isinstance(value, Container):
            return self._stored(value)
        if is_array(value):
            return self._array(value)
        if isinstance(value, Series | Closure | Deferred | Borrowed | Method | Keywords | slice):
            refuse(f"cannot return {describe(value)}")
        if isinstance(value, Constructor) or isinstance(getattr(value, "__self__", None), Structure | Named):
            refuse("cannot return a method")
        return ConstantResult(value)

    def _array(self, value: Any) -> Result:
        ws, first, is_complex = self._ws, parts(value)[0], isinstance(value, Complex)
        if isinstance(first.element, Select):
            return self._either(value, first.element.condition)
        for path, argument in self._arguments.items():
            if is_array(argument) and (argument is value or argument == value):
                return ArgumentResult(path)
        (buffer,) = first.buffers
        if any(isinstance(each, HeapBuffer) for each in buffers_in(value)):
            is_whole = all(isinstance(x.element, Load) and is_on_heap(x) and is_strided(x) for x in parts(value))
            return self._stored(value if is_whole else each_part(value, partial(copy_to_heap, ws)))
        strides = c_strides(first.shape) if first.is_dense and not is_complex else strides_of(first)
        is_planar = is_complex and (buffer in ws.locals or value.imag.buffers != [buffer])
        if strides is None or is_planar or not self._is_known_at_call(buffer.shape):
            return self._copy(buffer.label, value)
        if buffer in ws.locals and buffer not in self.adopted:
            self.adopted.add(ws.parameters.adopt(buffer))
        if buffer in ws.locals and first.is_whole:
            return ArrayResult(buffer)
        start = first.at([build.ZERO] * len(first.shape))
        assert isinstance(start, Load)
        offset, *layout = map(self._after_call, (build.offset(buffer, start.indices), *first.shape, *strides))
        return ViewResult(buffer, offset, tuple(layout[: len(strides)]), tuple(layout[len(strides) :]), is_complex)

    def _stored(self, value: Any) -> Result:
        ws, form = self._ws, form_of(value)
        if any(kind.type is set and kind in ws.heap.shuffled and not kind.is_passed for kind in kinds_in(form)):
            refuse("cannot return a set whose order is not known; return sorted() of it")
        output = ws.parameters.output("result", INDEX, [len(form.columns)])
        for number, column in enumerate(pack(form, value)):
            ws.write(output[number], column)
        return StoredResult(output, settled(form))

    def _copy(self, stem: str, value: Any) -> Result:
        if None in map(self._capacity, value.shape):
            return self._stored(each_part(value, partial(copy_to_heap, self._ws)))
        output, rank, is_complex = self._output(stem, value), len(value.shape), isinstance(value, Complex)
        if output.shape[:rank] == value.shape:
            return ArrayResult(output, is_complex)
        shape = tuple(map(self._after_call, value.shape))
        return ViewResult(output, build.ZERO, shape, build.strides(output)[:rank], is_complex)

    def _either(self, value: Any, condition: Expr) -> Result:
        def given(truth: Expr) -> Result:
            def decided(part: Array) -> Array:
                # A buffer stays as it was declared, even if its own shape has the condition in it.
                known = {condition: truth} | {buffer: buffer for buffer in find(part.element, Buffer)}
                return replace(part, shape=substitute(part.shape, known), element=substitute(part.element, known))

            return self._array(each_part(value, decided))

        return self._branch(condition, partial(given, build.TRUE), partial(given, build.FALSE))

    def _branch(self, condition: Expr, then: Callable[[], Result], otherwise: Callable[[], Result]) -> Result:
        ws, arms, options = self._ws, [], []
        for option in (then, otherwise):
            with ws.inside([]) as items:
                options.append(option())
            arms.append(items)
        ws.emit(Branch(ws.location, condition, *arms))
        return self._choice(arms, options)

    def _output(self, stem: str, value: Any) -> Buffer:
        """A new output that holds the value, with its parts interleaved if it is complex."""
        ws, pair = self._ws, (2,) if isinstance(value, Complex) else ()
        buffer = ws.parameters.output(stem, parts(value)[0].dtype, (*map(self._capacity, value.shape), *pair))
        for number, part in enumerate(parts(value)):
            element = part.element if isinstance(part, Array) else part.expr
            ws.write(buffer[(*axis_vars(len(value.shape)), *(number,) * len(pair))], element, value.shape)
        return buffer

    def _after_call(self, expr: Expr) -> Expr:
        """An expression that the caller can evaluate."""
        if self._is_known_at_call([expr]):
            return expr
        output = self._ws.parameters.output("layout", INDEX)
        self._ws.store(output, expr)
        return output[()]

    def _is_known_at_call(self, exprs: Sequence[Expr]) -> bool:
        return self._inner.isdisjoint(free_vars(tuple(exprs)))

    def _capacity(self, extent: Expr) -> Any:
        """What the caller can allocate for an extent: the least extent of any buffer that is enough, or None."""
        ws = self._ws
        if self._is_known_at_call([extent]):
            return extent
        arrays = [*ws.locals, *(value for value in self._arguments.values() if is_array(value))]
        sizes = dict.fromkeys(size for array in arrays for size in array.shape if self._is_known_at_call([size]))
        for size in sorted(sizes, key=lambda size: ws.parameters.example(size) or 0):
            if ws.prover.proves(size - extent, ws.facts):
                return size
        return None


def _with_paths(values: Sequence[Any], prefix: tuple[int, ...]) -> Any:
    for position, value in enumerate(values):
        path = (*prefix, position)
        yield from _with_paths(value, path) if isinstance(value, tuple) else [(path, value)]
