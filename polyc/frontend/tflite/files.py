"""Reading a .tflite file into plain records, with every constant as a dense array."""

from __future__ import annotations

import math
import os
import struct
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from ai_edge_litert import schema_py_generated as schema

from polyc.errors import InvalidModelError
from polyc.frontend.tflite.quantization import Quantization
from polyc.graph.values import element_type
from polyc.ir import DType


def names_of(enumeration: type) -> dict[int, str]:
    return {code: name for name, code in vars(enumeration).items() if name.isupper()}


_OPERATORS, _TYPES = names_of(schema.BuiltinOperator), names_of(schema.TensorType)
_DTYPES = {
    **{name: name.lower() for name in "BOOL FLOAT16 FLOAT32 FLOAT64 INT8 INT16 INT32 INT64".split()},
    **{name: name.lower() for name in "UINT8 UINT16 UINT32 UINT64".split()},
    "INT4": "int8",
}
#: An operator's input that is left out.
_OMITTED = -1


@dataclass(frozen=True, eq=False)
class Slot:
    """What the file says of one tensor. `lack` names what polyc would need to hold it, if anything."""

    name: str
    dtype: DType | None
    shape: tuple[int, ...]
    #: The axes whose length a caller may change.
    open_axes: tuple[int, ...]
    quantization: Quantization | None
    array: np.ndarray | None
    is_variable: bool
    lack: str | None


@dataclass(frozen=True)
class Operator:
    """`options` is the schema's table for it, or the bytes of a custom operator's options."""

    name: str
    inputs: tuple[Slot | None, ...]
    outputs: tuple[Slot, ...]
    options: Any


@dataclass(frozen=True)
class Function:
    """One subgraph of the file."""

    inputs: tuple[Slot, ...]
    outputs: tuple[Slot, ...]
    operators: tuple[Operator, ...]


@dataclass(frozen=True)
class Signature:
    """A way into the model, with its own names for the function's inputs and outputs."""

    function: Function
    input_names: dict[Slot, str]
    output_names: dict[Slot, str]


@dataclass(frozen=True)
class File:
    name: str
    functions: tuple[Function, ...]
    signatures: dict[str, Signature]


def read_model(model: str | os.PathLike[str] | bytes) -> File:
    """From a path, or from the bytes of a file."""
    if isinstance(model, bytes | bytearray | memoryview):
        data, name, subject = bytes(model), "model", "the model"
    else:
        data, name, subject = Path(model).read_bytes(), Path(model).stem, os.fspath(model)
    if not schema.Model.ModelBufferHasIdentifier(data, 0):
        raise InvalidModelError(f"{subject} is not a TFLite file: it lacks the identifier TFL3")
    try:
        return _file(name, schema.ModelT.InitFromPackedBuf(data), data)
    except (struct.error, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InvalidModelError(f"{subject} is truncated or damaged ({error})") from None


def _file(name: str, model: Any, data: bytes) -> File:
    if not model.subgraphs:
        raise ValueError("it has no subgraph")
    names = [_operator_name(code) for code in _items(model.operatorCodes)]
    slots = [dict(enumerate(_slot(x, model, data) for x in _items(graph.tensors))) for graph in model.subgraphs]
    functions = tuple(_function(graph, own, names) for graph, own in zip(model.subgraphs, slots))
    signatures = {}
    for entry in _items(model.signatureDefs):
        own = slots[entry.subgraphIndex]
        aliases = ({own[x.tensorIndex]: _text(x.name) for x in _items(side)} for side in (entry.inputs, entry.outputs))
        signatures[_text(entry.signatureKey)] = Signature(functions[entry.subgraphIndex], *aliases)
    return File(name, functions, signatures)


def _operator_name(code: Any) -> str:
    # Older files have the number only in a field of one byte.
    number = max(code.builtinCode, code.deprecatedBuiltinCode)
    if number == schema.BuiltinOperator.CUSTOM:
        return f"custom {_text(code.customCode)}"
    return _OPERATORS.get(number, f"builtin {number}")


def _function(graph: Any, slots: dict[int, Slot], names: Sequence[str]) -> Function:
    def listed(indices: Any) -> tuple[Slot, ...]:
        return tuple(slots[index] for index in _items(indices))

    operators = []
    for op in _items(graph.operators):
        inputs = tuple(None if index == _OMITTED else slots[index] for index in _items(op.inputs))
        custom = None if op.customOptions is None else op.customOptions.tobytes()
        options = op.builtinOptions or op.builtinOptions2 or custom
        operators.append(Operator(names[op.opcodeIndex], inputs, listed(op.outputs), options))
    return Function(listed(graph.inputs), listed(graph.outputs), tuple(operators))


def _slot(tensor: Any, model: Any, data: bytes) -> Slot:
    kind, shape = _TYPES.get(tensor.type, str(tensor.type)), tuple(_items(tensor.shape))
    dtype = element_type(_DTYPES[kind]) if kind in _DTYPES else None
    lack = None if dtype or kind == "RESOURCE" else f"tensors of type {kind}"
    if tensor.quantization is not None and tensor.quantization.detailsType:
        lack = "quantization by blocks, along several axes or of a custom kind"
    if tensor.externalBuffer:
        lack = "weights in another file"
    array = quantization = None
    if dtype and not lack:
        array = _array(tensor, kind, dtype, _content(model.buffers[tensor.buffer], data)) if tensor.buffer else None
        quantization = _quantization(tensor.quantization, dtype, shape)
    open_axes = tuple(axis for axis, size in enumerate(_items(tensor.shapeSignature)) if size < 0)
    return Slot(_text(tensor.name), dtype, shape, open_axes, quantization, array, tensor.isVariable, lack)


def _content(buffer: Any, data: bytes) -> np.ndarray:
    """A flatbuffer holds at most 2 GB, so a larger model has its weights after it."""
    if buffer.offset > 1:
        return np.frombuffer(data, np.uint8, buffer.size, buffer.offset)
    return np.empty(0, np.uint8) if buffer.data is None else buffer.data


def _array(tensor: Any, kind: str, dtype: DType, content: np.ndarray) -> np.ndarray | None:
    shape = _items(tensor.shape)
    if not content.size and tensor.sparsity is None:
        return None
    if kind == "INT4":  # two to a byte, the low half first
        elements = (np.stack([content << 4, content], axis=1).view(np.int8) >> 4).ravel()[: math.prod(shape)]
    else:
        elements = np.require(content.view(dtype.numpy), requirements="A")
    return elements.reshape(shape) if tensor.sparsity is None else _dense(elements, shape, tensor.sparsity)


def _dense(elements: np.ndarray, shape: Sequence[int], sparsity: Any) -> np.ndarray:
    """The storage is a tree with a level for each axis, and then for each axis of a block. A level is dense or CSR."""
    order, blocked = _items(sparsity.traversalOrder), _items(sparsity.blockMap)
    paths = np.zeros((1, 0), np.int64)
    for level in sparsity.dimMetadata:
        if level.format == schema.DimensionType.DENSE:
            counts, indices = level.denseSize, np.tile(np.arange(level.denseSize), len(paths))
        else:
            counts = np.diff(_items(level.arraySegments.values))
            indices = np.array(_items(level.arrayIndices.values), np.int64)
        paths = np.column_stack([paths.repeat(counts, axis=0), indices])
    at = [paths[:, order.index(axis)] for axis in range(len(shape))]
    for n, axis in enumerate(blocked):
        level = order.index(len(shape) + n)
        at[axis] = at[axis] * sparsity.dimMetadata[level].denseSize + paths[:, level]
    result = np.zeros(shape, elements.dtype)
    result[tuple(at)] = elements
    return result


def _quantization(given: Any, dtype: DType, shape: Sequence[int]) -> Quantization | None:
    if given is None or not dtype.is_integer or not any(_items(given.scale)):
        return None
    scale, zero = given.scale, np.array(_items(given.zeroPoint) or [0], dtype.numpy)
    # Converters give a bias the axis of its weights.
    axis = given.quantizedDimension if len(shape) > 1 else 0
    form = [] if len(scale) == 1 else [shape[axis], *[1] * (len(shape) - 1 - axis)]
    return Quantization(scale.reshape(form), zero[0].reshape(()) if (zero == zero[0]).all() else zero.reshape(form))


def _items(vector: Any) -> list[Any]:
    """The schema gives None for a vector that is left out, and an array for one of numbers."""
    return vector.tolist() if isinstance(vector, np.ndarray) else vector or []


def _text(string: bytes | None) -> str:
    return (string or b"").decode(errors="replace")
