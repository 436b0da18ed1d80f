"""Making a call that meets a translation's contract: its parameters, its outputs and its return value."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import as_strided

from polyc.call.arguments.heap import Heap
from polyc.call.arguments.marshalling import Marshal
from polyc.call.arguments.operands import address, any_overlap, overlap, view_of, with_arrays
from polyc.call.arguments.unpacking import sources_of, with_unpacked
from polyc.call.contract import Contract
from polyc.errors import UnsupportedError
from polyc.frontend.arguments import value_at
from polyc.frontend.interface import (
    ArgumentResult,
    ArrayResult,
    ChoiceResult,
    Overflow,
    Path,
    Result,
    ScalarResult,
    StoredResult,
    TupleResult,
    ViewResult,
    numpy_dtype,
    results_in,
)
from polyc.ir import Buffer, Expr, Load, Var, build
from polyc.ir.heap import HeapBuffer
from polyc.ir.interpreter import evaluator
from polyc.ir.traversal import rewrite

#: Runs a function on its parameters: native code, or the interpreter.
Runner = Callable[[list[Any]], None]

#: The key in a call's environment for its `Marshal`.
_MARSHAL = "$marshal"

#: Lets the default filter show each warning once.
_warned: dict[Any, Any] = {}


class Invoker:
    def __init__(self, contract: Contract) -> None:
        self._contract = contract
        self._translation = contract.translation
        self._evaluator = cache(evaluator)

    def __call__(self, run: Runner, operands: Sequence[Any], originals: Sequence[Any]) -> Any:
        """`originals` are the operands as the caller passed them, before any became an array."""
        self._contract.check_writes(operands)
        originals = with_unpacked(originals, operands)
        copies = self._aligned_copies(operands)
        passed = with_arrays(operands, copies) if copies else operands
        env = self._contract.environment(passed)
        for param, source in zip(self._translation.function.params, self._translation.sources):
            if isinstance(param, Buffer) and source.kind == "data":
                env[param.name] = _as_reals(value_at(passed, source.path))
            elif isinstance(param, Buffer) and source.kind == "output":
                env[param.name] = np.empty([self._evaluator(extent)(env) for extent in param.shape], param.dtype.numpy)
        if not self._translation.uses_heap:
            return self._finish(run, env, operands, originals, copies)
        heap = Heap()
        try:
            marshal = env[_MARSHAL] = self._load_heap(heap, env, operands, originals)
            result = self._finish(run, env, operands, originals, copies)
            marshal.write_back()
            return result
        finally:
            heap.release()

    def _load_heap(self, heap: Heap, env: dict[str, Any], operands: Sequence[Any], originals: Sequence[Any]) -> Marshal:
        """Gives `env` the parameters that refer to the heap."""
        contract, translation = self._contract, self._translation
        arrays = {buffer: (env[buffer.name], value_at(originals, path)) for path, buffer in contract.buffers.items()}
        marshal, forms = Marshal(heap, arrays), dict(translation.containers)
        handles = dict(zip(forms, marshal.store([(value_at(operands, path), form) for path, form in forms.items()])))
        for param, source in zip(translation.function.params, translation.sources):
            if source.kind == "handle":
                env[param.name] = handles[source.path]
            elif source.kind == "heap":
                env[param.name] = heap.bytes_of if isinstance(param, HeapBuffer) else heap.state
        groups = marshal.passed_arrays | {buffer: [array] for buffer, (array, _) in arrays.items()}
        for buffer, own in marshal.passed_arrays.items():
            is_written = buffer in contract.stored
            if is_written and not all(array.flags.writeable for array in own):
                raise ValueError(f"{translation.function.name} may write to a read-only array in a container")
            rivals = [
                x
                for other in groups
                if other != buffer and (is_written or other in contract.stored)
                for x in groups[other]
            ]
            if any_overlap(own, rivals):
                raise UnsupportedError(
                    "an array in a container overlaps another argument, and one is written; pass a copy"
                )
        return marshal

    def _finish(
        self,
        run: Runner,
        env: dict[str, Any],
        operands: Sequence[Any],
        originals: Sequence[Any],
        copies: dict[Path, Any],
    ) -> Any:
        run([env[param.name] for param in self._translation.function.params])
        for path in copies.keys() & self._contract.written:
            value_at(operands, path)[...] = copies[path]
        for overflow in self._translation.overflows:
            if env[overflow.flag.name]:
                warn_of(overflow)
        return self._result(self._translation.result, env, originals)

    def _aligned_copies(self, operands: Sequence[Any]) -> dict[Path, np.ndarray]:
        contract = self._contract
        arrays = {path: value_at(operands, path) for path in contract.buffers}
        unaligned = [path for path, array in arrays.items() if not array.flags.aligned]
        for path in unaligned:
            rivals = [other for other in (arrays if path in contract.written else contract.written) if other != path]
            results = results_in(self._translation.result)
            viewed = any(_may_view(result, contract.buffers[path]) for result in results)
            viewed = viewed or any(form.is_changed for _, form in self._translation.containers)
            if viewed or any(overlap(arrays[path], arrays[other]) for other in rivals):
                cause = "a view of it is returned" if viewed else "it overlaps another argument"
                raise UnsupportedError(f"{contract.name(path)} is not aligned in memory, and {cause}; pass a copy")
        return {path: arrays[path].copy() for path in unaligned}

    def _result(self, result: Result, env: dict[str, Any], originals: Sequence[Any]) -> Any:
        match result:
            case ArgumentResult():
                return sources_of([value_at(originals, result.path)])[0]
            case ScalarResult() | ArrayResult():
                array = env[result.buffer.name]
                if result.is_complex:
                    array = array.view(numpy_dtype(result.buffer.dtype, True))[..., 0]
                if isinstance(result, ArrayResult):
                    return array
                return array.item() if result.weak else array[()]
            case ViewResult():
                return self._view(result, env)
            case StoredResult():
                return env[_MARSHAL].load(result.form, env[result.buffer.name])
            case TupleResult():
                items = [self._result(item, env, originals) for item in result.items]
                return result.constructor(*items) if result.constructor else items if result.as_list else tuple(items)
            case ChoiceResult():
                return self._result(result.options[env[result.selector.name].item()], env, originals)
        return result.value

    def _view(self, view: ViewResult, env: dict[str, Any]) -> np.ndarray:
        base, size = env[view.buffer.name], view.buffer.dtype.size
        shape = tuple(self._after_call(extent, env) for extent in view.shape)
        strides = tuple(size * self._after_call(stride, env) for stride in view.strides)
        dtype = numpy_dtype(view.buffer.dtype, view.is_complex)
        start = address(base) + (size * self._after_call(view.offset, env) if all(shape) else 0)
        return view_of(base, start, shape, strides, dtype)

    def _after_call(self, expr: Expr, env: dict[str, Any]) -> int:
        """The value of an expression that may load what the kernel has written."""

        def loaded(node: Any) -> Expr | None:
            if not isinstance(node, Load):
                return None
            indices = tuple(evaluator(index)(env) for index in node.indices)
            return build.const(env[node.buffer.name][indices], node.dtype)

        return env[expr.name] if isinstance(expr, Var) else evaluator(rewrite(expr, loaded))(env)


def _may_view(result: Result, buffer: Buffer) -> bool:
    return isinstance(result, StoredResult) or isinstance(result, ViewResult) and result.buffer == buffer


def warn_of(overflow: Overflow) -> None:
    """Do as NumPy does under the present `np.errstate`."""
    policy, location = np.geterr()["over"], overflow.location
    if policy == "raise":
        raise FloatingPointError(f"{overflow.message} ({location})")
    if policy != "ignore":
        warnings.warn_explicit(overflow.message, RuntimeWarning, location.file, location.line, registry=_warned)


def _as_reals(array: np.ndarray) -> np.ndarray:
    """The array as its buffer sees it: a complex one has a last axis of two reals."""
    if array.dtype.kind != "c":
        return array
    return as_strided(array.real, (*array.shape, 2), (*array.strides, array.itemsize // 2))
