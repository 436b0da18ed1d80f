"""Running a function before and after `vectorize`, and comparing both what it computes and what memory it touches."""

from collections import defaultdict
from dataclasses import replace
from unittest import mock

import numpy as np

from polyc.hardware import Machine
from polyc.ir import Buffer, Const, DType, For, Store, Var, build, interpreter
from polyc.ir.analysis.verifier import verify
from polyc.ir.traversal import find
from polyc.vector import vectorize

AVX2 = Machine()
AVX512 = replace(AVX2, vector_bits=512, vector_registers=32, features=(*AVX2.features, "avx512f"))
NEON = replace(AVX2, vector_bits=128, vector_registers=32, features=("neon",))
MACHINES = (AVX2, AVX512, NEON)

F32, F64, I32 = DType.FLOAT32, DType.FLOAT64, DType.INT32
i, j, k, m, n = map(Var, "ijkmn")


def array(name, *shape, dtype=F64):
    return Buffer(name, dtype, tuple(map(build.index, shape)))


def loop(var, start, stop, *body, **permissions):
    return For(var, build.index(start), build.index(stop), body, label=var.name, **permissions)


def put(target, value, **marks):
    value = value if hasattr(value, "dtype") else build.const(value, target.dtype)
    return Store(target.buffer, target.indices, value, **marks)


def arguments(function, seed=0, **scalars):
    """Small whole numbers, on which floating-point arithmetic is exact in any order."""
    rng = np.random.default_rng(seed)
    return [
        scalars[param.name]
        if isinstance(param, Var)
        else rng.integers(-4, 5, [interpreter.evaluate(e, scalars) for e in param.shape]).astype(param.dtype.numpy)
        for param in function.params
    ]


def copies(args):
    return [arg.copy() if isinstance(arg, np.ndarray) else arg for arg in args]


def traced(function, args):
    """The arguments after a run, and the positions touched in each buffer."""
    touched, memory = defaultdict(set), interpreter._Memory
    position, lane_positions = memory.position, memory.lane_positions

    def one(self, *where):
        touched[self.name].add(at := position(self, *where))
        return at

    def several(self, *where):
        touched[self.name].update(found := lane_positions(self, *where))
        touched[self.name].discard(None)
        return found

    args = copies(args)
    with mock.patch.multiple(memory, position=one, lane_positions=several):
        interpreter.interpret(function, args)
    return args, touched


def check(function, machine=AVX2, args=None, padded=(), **scalars):
    """Vectorize and compare. Only the `padded` buffers may be read where the plain loops do not. Returns the result."""
    result = verify(vectorize(verify(function), machine))
    assert all(each.lanes == each.unroll == 1 for each in find(result, For))
    args = args or arguments(function, **scalars)
    (expected, allowed), (actual, touched) = traced(function, args), traced(result, args)
    for param, want, got in zip(function.params, expected, actual):
        np.testing.assert_array_equal(got, want, err_msg=param.name)
        assert param.name in padded or touched[param.name] <= allowed[param.name], param.name
    return result


def constant(value, dtype=F64):
    return Const(dtype.normalize(value), dtype)
