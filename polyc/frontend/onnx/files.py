"""Reading ONNX files, and the tensors in and beside them."""

from __future__ import annotations

import math
import os
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from google.protobuf.message import DecodeError, Message
from onnx import TensorProto, helper, numpy_helper

from polyc.errors import InvalidModelError, UnsupportedError
from polyc.ir import DType

DTYPES: dict[int, DType] = {
    TensorProto.BOOL: DType.BOOL,
    TensorProto.INT8: DType.INT8,
    TensorProto.INT16: DType.INT16,
    TensorProto.INT32: DType.INT32,
    TensorProto.INT64: DType.INT64,
    TensorProto.UINT8: DType.UINT8,
    TensorProto.UINT16: DType.UINT16,
    TensorProto.UINT32: DType.UINT32,
    TensorProto.UINT64: DType.UINT64,
    TensorProto.FLOAT16: DType.FLOAT16,
    TensorProto.BFLOAT16: DType.BFLOAT16,
    TensorProto.FLOAT: DType.FLOAT32,
    TensorProto.DOUBLE: DType.FLOAT64,
}
CODES = {dtype: code for code, dtype in DTYPES.items()}
#: The types of up to 8 bits that tensors hold only as their bits.
NARROW: dict[int, np.dtype] = {
    code: dtype
    for code in helper.get_all_tensor_dtypes()
    if code not in DTYPES and (dtype := helper.tensor_dtype_to_np_dtype(code)).itemsize == 1
}


def type_name(code: int) -> str:
    """The name that operator schemas give an element type."""
    if code not in TensorProto.DataType.values():
        raise InvalidModelError(f"{code} is not an ONNX element type")
    return TensorProto.DataType.Name(code).lower()


def dtype_of(code: int) -> DType:
    if code not in DTYPES:
        raise UnsupportedError(f"the element type {type_name(code)}")
    return DTYPES[code]


def read_model(source: str | os.PathLike | onnx.ModelProto) -> tuple[onnx.ModelProto, Path | None]:
    """The model, and the folder that its external data may come from."""
    if isinstance(source, onnx.ModelProto):
        model, folder, label = source, None, "the model"
    elif isinstance(source, str | os.PathLike):
        path = Path(source)
        folder, label = path.absolute().parent, str(path)
        try:
            model = onnx.load_model_from_string(path.read_bytes())
        except DecodeError as error:
            raise InvalidModelError(f"{path} is truncated, or is not an ONNX file") from error
    else:
        raise TypeError(f"expected a path or an onnx.ModelProto, not {type(source).__name__}")
    for part, present in (("outputs", model.graph.output), ("operator set", model.opset_import)):
        if not present:
            raise InvalidModelError(f"{label} is truncated, or is not an ONNX model: it has no {part}")
    if _has_damaged_text(model):
        raise InvalidModelError(f"{label} is damaged: it has a name that is not UTF-8")
    return model, folder


def external_files(path: Path) -> set[Path]:
    """The files beside a model that hold its tensors, wherever in the model those are."""
    pending, found = [read_model(path)[0]], set()
    while pending:
        message: Any = pending.pop()
        if isinstance(message, TensorProto):
            found |= {path.parent / entry.value for entry in message.external_data if entry.key == "location"}
            continue
        for field, value in message.ListFields():
            if field.type == field.TYPE_MESSAGE:
                pending += [value] if isinstance(value, Message) else value
    return found


def _has_damaged_text(message: Any) -> bool:
    """Protobuf gives bytes for a string that it cannot decode."""
    for field in message.DESCRIPTOR.fields:
        if field.type in (field.TYPE_STRING, field.TYPE_MESSAGE):
            value = getattr(message, field.name)
            if isinstance(value, Message):
                value = [value] if message.HasField(field.name) else []
            for item in [value] if isinstance(value, str | bytes) else value:
                if isinstance(item, bytes) or isinstance(item, Message) and _has_damaged_text(item):
                    return True
    return False


def read_tensor(tensor: TensorProto | onnx.SparseTensorProto, folder: Path | None) -> np.ndarray:
    """The values of a stored tensor, in the type that it is stored in. They are read-only, so graphs share them."""
    try:
        if isinstance(tensor, onnx.SparseTensorProto):
            array = _densify(
                read_tensor(tensor.values, folder), read_tensor(tensor.indices, folder), tuple(tensor.dims)
            )
        elif tensor.data_location == TensorProto.EXTERNAL:
            array = _read_external(tensor, folder)
        else:
            array = numpy_helper.to_array(tensor)
    except InvalidModelError:
        raise
    except (ValueError, TypeError, KeyError, IndexError) as error:
        raise InvalidModelError(f"the tensor {getattr(tensor, 'name', '')!r} is damaged: {error}") from error
    array.flags.writeable = False
    return array


def _densify(values: np.ndarray, positions: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    dense = np.zeros(shape, values.dtype)
    dense.reshape(-1)[positions if positions.ndim == 1 else np.ravel_multi_index(tuple(positions.T), shape)] = values
    return dense


def _read_external(tensor: TensorProto, folder: Path | None) -> np.ndarray:
    fields = {entry.key: entry.value for entry in tensor.external_data}
    path = _external_path(tensor.name, fields.get("location", ""), folder)
    start = int(fields.get("offset", 0))
    available = path.stat().st_size - start
    length = int(fields.get("length", available))
    if start < 0 or not 0 <= length <= available:
        raise InvalidModelError(f"{path} is too short to hold the tensor {tensor.name!r}")
    if tensor.data_type in DTYPES:
        dtype, count = DTYPES[tensor.data_type].numpy, math.prod(tensor.dims)
        if count * dtype.itemsize > length:
            raise InvalidModelError(f"{path} is too short to hold the tensor {tensor.name!r}")
        return np.fromfile(path, dtype, count, offset=start).reshape(tuple(tensor.dims))
    packed = np.fromfile(path, np.uint8, length, offset=start).tobytes()
    return numpy_helper.to_array(TensorProto(dims=tensor.dims, data_type=tensor.data_type, raw_data=packed))


def _external_path(name: str, location: str, folder: Path | None) -> Path:
    """The file at `location`, which may not leave the model's folder by its spelling, nor its store through a link."""
    if folder is None:
        raise InvalidModelError(f"the tensor {name!r} is stored in {location!r}: pass the model's path, not its proto")
    folder = folder.resolve()
    path = Path(os.path.realpath(folder / location))
    stores = [folder] if ".." in Path(location).parts else [folder, *_blob_folders(folder)]
    if Path(location).is_absolute() or not any(map(path.is_relative_to, stores)):
        raise InvalidModelError(f"the tensor {name!r} is stored in {location!r}, outside the model's folder")
    if not path.is_file():
        raise InvalidModelError(f"the tensor {name!r} is stored in {path}, which is missing")
    return path


def _blob_folders(folder: Path) -> list[Path]:
    """Where the files of a Hugging Face snapshot lie, if `folder` is in one.

    <cache>/<kind>--<name>/snapshots/<revision> holds links to the repository's blobs, which may link to the cache's.
    """
    for snapshots in folder.parents:
        if snapshots.name == "snapshots" and (snapshots.parent / "blobs").is_dir():
            repository = snapshots.parent
            return [repository / "blobs", *([repository.parent / "blobs"] if "--" in repository.name else [])]
    return []
