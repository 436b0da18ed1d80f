"""Tensors as arrays of the same memory. `Tensor.numpy` and `torch.from_numpy` would forbid `resize_` for good."""

from __future__ import annotations

from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

import numpy as np
import torch

from polyc.frontend.torch.registry import TORCH_DTYPES, dtype_of
from polyc.ir import DType


class TensorArray(np.ndarray):
    """An array whose memory is that of a new `tensor`."""

    tensor: torch.Tensor


def as_array(tensor: torch.Tensor) -> np.ndarray:
    """The same memory, until the tensor is resized."""
    tensor, dtype = tensor.resolve_neg(), dtype_of(tensor.dtype).numpy
    if not tensor.numel():
        return np.empty(tensor.shape, dtype)
    interface = {
        "version": 3,
        "data": (tensor.data_ptr(), False),
        "typestr": dtype.str,
        "shape": tuple(tensor.shape),
        "strides": tuple(stride * dtype.itemsize for stride in tensor.stride()),
    }
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=tensor.untyped_storage())).view(dtype)


def new_tensor_array(shape: Sequence[int], dtype: Any) -> TensorArray:
    """PyTorch aligns what it allocates to 64 bytes."""
    tensor = torch.empty(shape, dtype=TORCH_DTYPES[DType.of(dtype)], device="cpu")
    array = as_array(tensor).view(TensorArray)
    array.tensor = tensor
    return array
