"""One kind of call, as a program for the native dispatcher.

The program is written from a call that has just met its `Contract`. It tests the same types and the same
`preconditions`, and does what the `Invoker` would. Whatever it is unsure of, it leaves to those two.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import combinations
from types import MethodType
from typing import Any

import numpy as np

from polyc.backend import loader
from polyc.backend.dispatcher import Bytecode, Opcode
from polyc.call import preconditions
from polyc.call.arguments.operands import ARRAY_TYPES, overlap
from polyc.call.arguments.signature import Binder
from polyc.call.executable import Executable
from polyc.call.footprints import PassedArray
from polyc.call.invocation import warn_of
from polyc.call.native.assembler import Assembler, NotExpressible, is_expressible
from polyc.call.preconditions import Precondition
from polyc.frontend.forms import HEAP_WORDS
from polyc.frontend.generators import GENERATOR_TYPES
from polyc.frontend.interface import (
    LENGTH,
    MISSING,
    Argument,
    ArgumentResult,
    ArrayArgument,
    ArrayResult,
    ChoiceResult,
    ConstantResult,
    Lookup,
    Overflow,
    Path,
    Result,
    ScalarArgument,
    ScalarResult,
    TupleArgument,
    TupleResult,
    UnusedArgument,
    ViewResult,
    numpy_dtype,
    results_in,
)
from polyc.frontend.structures import ObjectKind, is_named_tuple
from polyc.ir import BOOL, INDEX, Buffer, Const, DType, Expr, Load, Var, build
from polyc.ir.external import c_api
from polyc.ir.external.c_api import ALIGNED, C_ORDER, F_ORDER, WRITABLE, ArrayFields, DTypeFields, address_of
from polyc.ir.heap import HeapBuffer
from polyc.ir.traversal import rewrite


def assemble(executable: Executable, binder: Binder, args: Sequence[Any], kwargs: dict[str, Any]) -> Bytecode | None:
    """The program for calls like this one, or None if they must go through Python."""
    try:
        return _Writer(executable).program(binder, args, kwargs)
    except NotExpressible:
        return None


def _measured(offset: int | None) -> int:
    if offset is None:
        raise NotExpressible
    return offset


@dataclass(frozen=True)
class _Passed:
    """Stands for the argument at a position of the vectorcall."""

    position: int


class _Writer:
    def __init__(self, executable: Executable) -> None:
        self._executable = executable
        self._contract = executable.contract
        self._translation = executable.translation
        self._code = Assembler()
        self._objects: dict[Path, Expr] = {}
        self._arrays: dict[Path, PassedArray] = {}
        self._examples: dict[Path, np.ndarray] = {}
        self._numbers: dict[tuple[Path, int], Expr] = {}
        self._sizes: dict[str, Expr] = {}
        #: The arguments that are taken apart, each with its address, an example and its path.
        self._instances: list[tuple[TupleArgument, Expr, Any, Path]] = []
        #: The address of each output's data, and the array if it is one.
        self._output_data: dict[Buffer, Expr] = {}
        self._output_arrays: dict[Buffer, Expr] = {}

    def program(self, binder: Binder, args: Sequence[Any], kwargs: dict[str, Any]) -> Bytecode:
        if self._translation.containers:
            raise NotExpressible
        self._require_form(len(args), list(kwargs))
        captured = self._translation.captured
        passed = [_Passed(position) for position in range(len(args) + len(kwargs))]
        origins = binder.bind(passed[: len(args)], dict(zip(kwargs, passed[len(args) :]))) + captured
        values = binder.bind(args, kwargs) + captured
        for position, argument in enumerate(self._translation.arguments):
            self._argument(argument, origins[position], values[position], (position,))
        for lookup in (*self._translation.lookups, *binder.default_lookups(len(passed))):
            self._require_unchanged(lookup)
        # A lookup may run Python, and so another thread. From here on, none can replace an attribute.
        attributes = [attribute for instance in self._instances for attribute in self._attributes(*instance)]
        self._define_variables()
        self._require_preconditions()
        self._require_same_overlaps()
        for attribute in attributes:  # The kernel may release the GIL.
            self._code.create("Py_NewRef", attribute)
        self._run()
        for overflow in self._translation.overflows:
            self._warn_if_due(overflow)
        return self._code.finish(self._result(self._translation.result))

    # The checks

    def _require_form(self, count: int, keywords: list[str]) -> None:
        code = self._code
        code.require_equal(code.count, count)
        if not keywords:
            code.require_equal(code.keywords, 0)
            return
        code.require(build.ne(code.keywords, 0))
        code.require_equal(code.call("PyTuple_Size", code.keywords), len(keywords))
        for position, keyword in enumerate(keywords):
            self._require_text(code.call("PyTuple_GetItem", code.keywords, position), keyword)

    def _require_text(self, string: Expr, text: str) -> None:
        """Strings that were made at run time, as by reading a file, are equal without being one object."""
        code = self._code
        code.require_equal(code.call("PyUnicode_Compare", string, code.reference(text)) & 0xFFFFFFFF, 0)

    def _require_unchanged(self, lookup: Lookup) -> None:
        code, value = self._code, lookup.current()
        if not lookup.admits(value):
            raise NotExpressible
        owner, key = code.reference(lookup.owner), code.reference(lookup.key)
        getter = address_of("PyObject_GetAttr" if lookup.is_attribute else "PyObject_GetItem")
        expected = 0 if value is MISSING else code.reference(value)
        if lookup.key is LENGTH:
            if type(lookup.owner) not in (list, dict):  # the `__len__` of a subclass may raise
                raise NotExpressible
            code.require_equal(code.call("PyObject_Size", owner), value)
        elif type(lookup.owner) is dict and not lookup.is_attribute:
            code.require_equal(code.call("PyDict_GetItem", owner, key), expected)
        elif isinstance(value, MethodType):  # a new object each time, with the same parts
            for accessor, part in (("PyMethod_Function", value.__func__), ("PyMethod_Self", value.__self__)):
                code.require_equal(
                    code.emit(Opcode.PROBE, getter, owner, key, address_of(accessor)), code.reference(part)
                )
        else:
            code.require_equal(code.emit(Opcode.PROBE, getter, owner, key, 0), expected)

    def _argument(self, argument: Argument, origin: Any, value: Any, path: Path) -> None:
        """`origin` is a `_Passed`, a tuple of them for *args, the address of the object, or a default."""
        code = self._code
        if isinstance(argument, TupleArgument) and type(origin) is tuple and _Passed in map(type, origin):
            for position, item in enumerate(argument.items):
                self._argument(item, origin[position], value[position], (*path, position))
            return
        if isinstance(origin, _Passed):
            origin = code.load(code.arguments, 8 * origin.position)
        this = self._objects[path] = origin if isinstance(origin, Expr) else code.reference(origin)
        if not isinstance(argument, ArrayArgument | ScalarArgument | TupleArgument) and type(value) is not str:
            code.require_equal(this, code.reference(value))
            return
        code.require_equal(code.load(this, _measured(c_api.type_offset())), code.reference(type(value)))
        if type(value) in GENERATOR_TYPES:
            self._handle(this, path)
        elif isinstance(argument, ArrayArgument):
            self._array(argument, this, value, path)
        elif isinstance(argument, ScalarArgument):
            self._scalar(argument, this, value, path)
        elif isinstance(argument, TupleArgument) and not isinstance(value, tuple):
            self._instances.append((argument, this, value, path))
        elif isinstance(argument, TupleArgument):
            code.require_equal(code.call("PyTuple_Size", this), len(argument.items))
            for position, item in enumerate(argument.items):
                self._argument(item, code.call("PyTuple_GetItem", this, position), value[position], (*path, position))
        else:
            self._require_text(this, value)

    def _attributes(self, argument: TupleArgument, this: Expr, example: Any, path: Path) -> Iterator[Expr]:
        """Checks an object's attributes, and gives those that the kernel uses."""
        code, kind = self._code, argument.kind
        if not isinstance(kind, ObjectKind) or any(vars(base).get("__slots__") for base in kind.type.__mro__):
            raise NotExpressible
        table = code.emit(Opcode.PROBE, address_of("PyObject_GetAttr"), this, code.reference("__dict__"), 0)
        code.require(build.ne(table, 0))
        code.require_equal(code.call("PyDict_Size", table), len(kind.names))
        for position, (name, item) in enumerate(zip(kind.names, argument.items)):
            attribute = code.call("PyDict_GetItem", table, code.reference(name))
            code.require(build.ne(attribute, 0))
            if not isinstance(item, UnusedArgument):
                self._argument(item, attribute, vars(example)[name], (*path, position))
                yield attribute

    def _array(self, argument: ArrayArgument, this: Expr, example: Any, path: Path) -> None:
        if type(example) not in ARRAY_TYPES or not example.flags.aligned:
            raise NotExpressible
        code = self._code
        dtype_code = code.field(code.field(this, ArrayFields.dtype), DTypeFields.code)
        code.require_equal(dtype_code & c_api.DTYPE_CODE_MASK, c_api.dtype_code(example.dtype))
        code.require_equal(code.field(this, ArrayFields.ndim), example.ndim)
        conditions, array = preconditions.of_array(self._fields(argument, this, path), argument, self._sizes)
        self._require(conditions)
        if argument.layout == "strided" and array.strides:  # contiguous rows have a faster kernel, or will get one
            code.require(build.ne(array.strides[-1], array.itemsize))
        self._arrays[path], self._examples[path] = array, example

    def _handle(self, this: Expr, path: Path) -> None:
        """The array that holds an object's address."""
        self._arrays[path] = PassedArray(
            self._contract.name(path),
            path,
            self._contract.buffers.get(path),
            is_written=False,
            itemsize=8,
            identity=this,
            address=self._code.memory([this]),
            shape=(build.ONE,),
            strides=(build.const(8),),
            is_empty=build.FALSE,
            in_c_order=build.TRUE,
            in_f_order=build.TRUE,
            is_aligned=build.TRUE,
            is_writable=build.TRUE,
        )

    def _fields(self, argument: ArrayArgument, this: Expr, path: Path) -> PassedArray:
        """One comparison pins the flags that matter, so that the preconditions on them cost nothing more.

        An unaligned array needs Python to copy it. A contiguous one must not settle for a strided kernel.
        """
        code, is_written = self._code, path in self._contract.written
        order = {"C": C_ORDER, "F": F_ORDER}.get(argument.layout, 0)
        raised = ALIGNED | WRITABLE * is_written | order
        pinned, flags = raised | (order or C_ORDER | F_ORDER), code.field(this, ArrayFields.flags)
        code.require_equal(flags & pinned, raised)

        def flag(bit: int) -> Expr:
            return build.const(bool(raised & bit), BOOL) if pinned & bit else build.ne(flags & bit, 0)

        def per_axis(field: Any) -> tuple[Expr, ...]:
            table = code.load_if_needed(this, field.offset)
            return tuple(code.load_if_needed(table, 8 * axis) for axis in range(len(argument.shape)))

        return PassedArray(
            self._contract.name(path),
            path,
            self._contract.buffers.get(path),
            is_written=is_written,
            itemsize=numpy_dtype(argument.dtype, argument.is_complex).itemsize,
            identity=this,
            address=code.load_if_needed(this, ArrayFields.data.offset),
            shape=per_axis(ArrayFields.shape),
            strides=per_axis(ArrayFields.strides),
            is_empty=build.FALSE,
            in_c_order=flag(C_ORDER),
            in_f_order=flag(F_ORDER),
            is_aligned=flag(ALIGNED),
            is_writable=flag(WRITABLE),
        )

    def _scalar(self, argument: ScalarArgument, this: Expr, example: Any, path: Path) -> None:
        code, dtype = self._code, argument.dtype
        for part in range(1 + argument.is_complex):
            number: Expr
            if type(example) is bool:
                number = build.cast(build.eq(this, code.reference(True)), INDEX)
            elif type(example) is int:
                overflow = code.memory([0])
                number = code.call("PyLong_AsLongLongAndOverflow", this, overflow)
                code.require_equal(code.load(overflow, 0), 0)
            else:
                kind: type = example.dtype.type if isinstance(example, np.generic) else type(example)
                number = code.widened(this, _measured(c_api.number_offset(kind)) + part * dtype.size, dtype)
            if argument.fixed:
                bits = np.array(example.imag if part else example.real, dtype.numpy)
                bits = bits.view(f"{'i' if dtype.is_signed or dtype.size == 8 else 'u'}{dtype.size}")
                code.require_equal(number, bits.item())
            self._numbers[path, part] = number

    def _define_variables(self) -> None:
        for var, source in self._contract.variables:
            if source.kind == "value":
                value = self._numbers[source.path, source.index]
            elif source.kind == "extent":
                value = self._arrays[source.path].shape[source.index]
            else:
                stride = self._arrays[source.path].strides[source.index]
                value = self._code.emit(
                    Opcode.SHR, stride, self._contract.arrays[source.path].dtype.size.bit_length() - 1
                )
            self._code.define(var, value)

    def _require_preconditions(self) -> None:
        function, arrays = self._translation.function, [*self._arrays.values()]
        self._require(preconditions.of_call(arrays, self._contract.aliases, function.assumptions))
        for array in arrays:
            if array.is_written:
                self._require(preconditions.of_writing(array, function.name))

    def _require(self, conditions: Iterable[Precondition]) -> None:
        for precondition in conditions:
            self._code.require(precondition.condition)

    def _require_same_overlaps(self) -> None:
        """Arrays that are apart must not settle for a kernel that allows for overlap."""
        grouped = [path for path, argument in self._contract.arrays.items() if argument.overlap]
        for first, second in combinations(grouped, 2):
            if overlap(self._examples[first], self._examples[second]):
                self._code.require(~self._arrays[first].footprint.is_apart_from(self._arrays[second].footprint))

    # The call

    def _run(self) -> None:
        code, executable = self._code, self._executable
        slots: list[Expr] = []
        heap = code.memory([0] * HEAP_WORDS) if self._translation.uses_heap else None
        for param, source in zip(self._translation.function.params, self._translation.sources):
            if isinstance(param, Var):
                slots.append(param)
            elif heap is not None and source.kind == "heap":
                slots.append(build.ZERO if isinstance(param, HeapBuffer) else heap)
            else:
                slots.append(self._output(param) if source.kind == "output" else self._arrays[source.path].address)
        choices = executable.threads_when_tiny, executable.threads
        threads = build.where(
            executable.is_tiny if is_expressible(executable.is_tiny) else executable.is_brief, *choices
        )
        call, entry = loader.runtime_address("polyc_call"), executable.native.entry
        # A worker that needs the GIL would wait for the caller, and the caller for it.
        keeps_gil = executable.is_brief & build.eq(threads, 1) if executable.may_need_gil else executable.is_brief
        status = code.emit(Opcode.CALL, call, entry, code.memory(slots), threads, keeps_gil)
        if heap is not None:
            code.emit(Opcode.CALL, loader.runtime_address("polyc_heap_release"), heap, 0, 0, 0)
        code.emit(Opcode.CHECK, status, code.reference(executable.raise_for), into=0)

    def _warn_if_due(self, overflow: Overflow) -> None:
        """Programs have no branches, so the flag chooses between calling the warning and a call that does nothing."""
        code = self._code
        is_due = build.ne(code.load(self._output_data[overflow.flag], 0), 0)
        function = build.where(is_due, address_of("PyObject_CallNoArgs"), address_of("Py_NewRef"))
        code.emit(Opcode.CREATE, function, code.memory([code.reference(partial(warn_of, overflow)), *[0] * 7]))

    def _output(self, buffer: Buffer) -> Expr:
        code = self._code
        uses = [use for use in results_in(self._translation.result) if getattr(use, "buffer", None) == buffer]
        forms = {use.is_complex for use in uses if isinstance(use, ArrayResult)}
        if len(forms) > 1:
            raise NotExpressible
        if all(isinstance(use, ScalarResult) for use in uses) and buffer.shape in ((), (Const(2),)):
            self._output_data[buffer] = code.memory([0, 0])
        else:
            is_complex = True in forms
            shape = buffer.shape[:-1] if is_complex else buffer.shape
            dtype = code.give(code.reference(numpy_dtype(buffer.dtype, is_complex)))
            array = code.create("PyArray_Empty", len(shape), code.memory(shape), dtype)
            self._output_arrays[buffer], self._output_data[buffer] = array, code.field(array, ArrayFields.data)
        return self._output_data[buffer]

    def _result(self, result: Result) -> Expr:
        code = self._code
        match result:
            case ConstantResult():
                return code.reference(result.value)
            case ArgumentResult() if result.path in self._objects:
                return self._objects[result.path]
            case ArrayResult():
                return self._output_arrays[result.buffer]
            case ViewResult():
                return self._view(result)
            case ScalarResult():
                return self._boxed(result, self._output_data[result.buffer])
            case TupleResult():
                kind = "PyList" if result.as_list else "PyTuple"
                items = [self._result(item) for item in result.items]
                sequence = code.create(f"{kind}_New", len(items))
                for position, item in enumerate(items):
                    code.call(f"{kind}_SetItem", sequence, position, code.give(item))
                if result.constructor and not is_named_tuple(result.constructor):
                    raise NotExpressible
                constructor = result.constructor and code.reference(result.constructor)
                return code.create("PyObject_CallObject", constructor, sequence) if result.constructor else sequence
            case ChoiceResult():
                options = code.memory([self._result(option) for option in result.options])
                return code.emit(Opcode.LOAD, options, 8 * code.load(self._output_data[result.selector], 0))
        raise NotExpressible

    def _view(self, view: ViewResult) -> Expr:
        code, size = self._code, view.buffer.dtype.size
        paths = {buffer: path for path, buffer in self._contract.buffers.items()}
        base = self._objects[paths[view.buffer]] if view.buffer in paths else self._output_arrays[view.buffer]
        offset = rewrite(view.offset, self._loaded)
        # Every option of a choice is built, and those that were not chosen may have any extents.
        shape = [build.maximum(extent, 0) for extent in rewrite(view.shape, self._loaded)]
        steps = [size * stride for stride in rewrite(view.strides, self._loaded)]
        data = code.field(base, ArrayFields.data) + build.where(build.lt(0, build.product(shape)), size * offset, 0)
        dtype = code.give(code.reference(numpy_dtype(view.buffer.dtype, view.is_complex)))
        layout = (
            len(shape),
            code.memory(shape),
            code.memory(steps),
            data,
            code.field(base, ArrayFields.flags) & WRITABLE,
        )
        array = code.create("PyArray_NewFromDescr", code.reference(np.ndarray), dtype, *layout)
        code.call("PyArray_SetBaseObject", array, code.give(base))
        return array

    def _loaded(self, node: Any) -> Expr | None:
        """What the kernel has left in a scalar output."""
        if not isinstance(node, Load):
            return None
        if node.buffer not in self._output_data or node.indices or node.dtype is not INDEX:
            raise NotExpressible
        return self._code.load(self._output_data[node.buffer], 0)

    def _boxed(self, result: ScalarResult, data: Expr) -> Expr:
        code, dtype = self._code, result.buffer.dtype
        if not result.weak:
            descriptor = code.reference(numpy_dtype(dtype, result.is_complex))
            return code.create("PyArray_Scalar", data, descriptor)
        boxes: dict[DType, Callable[[Expr], Expr]] = {
            BOOL: lambda word: code.create("PyBool_FromLong", word & 1),
            INDEX: lambda word: code.create("PyLong_FromLongLong", word),
            DType.UINT64: lambda word: code.create("PyLong_FromUnsignedLongLong", word),
            DType.FLOAT64: lambda word: code.emit(Opcode.FLOAT, word),
        }
        if result.is_complex or dtype not in boxes:
            raise NotExpressible
        return boxes[dtype](code.load(data, 0))
