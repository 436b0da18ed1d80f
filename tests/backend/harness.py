"""Compiling and running small functions."""

import ctypes
import mmap
from dataclasses import replace

import numpy as np
import pytest

from polyc.backend.codegen import compile_function
from polyc.backend.loader import load
from polyc.backend.target import architecture, host, retarget, runs_here
from polyc.ir import Buffer, Const, DType, FloatMode, For, Function, Store, Var, VectorLoad, VectorStore
from polyc.ir.analysis.verifier import verify

ONE = Const(1)


def level(cpu):
    """The machine for "native" or a level of x86-64. The test is skipped where its code cannot run."""
    if cpu != "native" and architecture(host().triple) != "x86_64":
        pytest.skip("not an x86-64 computer")
    machine = retarget(host(), cpu)
    if not runs_here(machine):
        pytest.skip(f"this computer lacks {cpu}")
    return machine


def wide():
    return replace(host(), vector_bits=512, vector_registers=32)


def native(function, machine=None):
    return load(compile_function(verify(function), machine or host()))


def elementwise(formulas, dtypes, lanes, mode=FloatMode.DEFAULT):
    """A function (n, *inputs, *outputs), with one output for each formula of the inputs. `lanes` must divide n."""
    n, i = Var("n"), Var("i")
    inputs = [Buffer(f"in{k}", dtype, (n,)) for k, dtype in enumerate(dtypes)]
    operands = [each[i] if lanes == 1 else VectorLoad(each, (i,), ONE, lanes) for each in inputs]
    values = [formula(*operands) for formula in formulas]
    outputs = [Buffer(f"out{k}", value.dtype, (n,)) for k, value in enumerate(values)]
    body = tuple(
        Store(out, (i,), value) if lanes == 1 else VectorStore(out, (i,), ONE, value)
        for out, value in zip(outputs, values)
    )
    return Function("elementwise", (n, *inputs, *outputs), (For(i, Const(0), n, body, lanes),), mode)


def apply(formulas, arrays, lanes, mode=FloatMode.DEFAULT, machine=None):
    """Each formula of the arrays, element by element."""
    function = elementwise(formulas, [DType.of(array.dtype) for array in arrays], lanes, mode)
    count = len(arrays[0])
    padded = count + -count % lanes
    outputs = [np.empty(padded, out.dtype.numpy) for out in function.params[1 + len(arrays) :]]
    native(function, machine).run([padded, *(np.resize(array, padded) for array in arrays), *outputs])
    return [output[:count] for output in outputs]


def guarded(array, side):
    """A copy whose "start" or "end" touches a page that cannot be read or written."""
    page = mmap.PAGESIZE
    inner = array.nbytes + -array.nbytes % page
    memory = np.frombuffer(mmap.mmap(-1, inner + 2 * page), np.uint8)
    for offset in (0, page + inner):
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + offset), ctypes.c_size_t(page), 0) == 0
    start = page if side == "start" else page + inner - array.nbytes
    copy = memory[start : start + array.nbytes].view(array.dtype).reshape(array.shape)
    copy[...] = array
    return copy
