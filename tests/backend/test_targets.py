"""Naming processors, and the code made for those that are not this one."""

import re
import subprocess
from dataclasses import replace
from functools import partial

import numpy as np
import pytest

from polyc.backend.codegen import ENTRY, assembly_text, compile_function, compile_text, module_text
from polyc.backend.emit import emit
from polyc.backend.runtime import runtime_text
from polyc.backend.target import CPUS, host, retarget, runs_here
from polyc.backend.vector_math import INLINE_FUNCTIONS
from polyc.errors import UnsupportedError
from polyc.ir import (
    Allocate,
    Broadcast,
    Buffer,
    Const,
    DType,
    For,
    Function,
    Iota,
    Store,
    Var,
    VectorLoad,
    VectorStore,
    build,
)
from polyc.ir.operations import OPERATIONS
from tests.backend.harness import ONE, elementwise, native
from tests.needs import needs

AVX2, AVX512 = (retarget(host(), cpu, "x86_64-linux-gnu") for cpu in ("x86-64-v3", "x86-64-v4"))
NEON = retarget(host(), "neoverse-n1", "aarch64-linux-gnu")
F32, ZERO = DType.FLOAT32, Const(0)
n, i, k = map(Var, "nik")


def test_levels_give_the_vector_unit():
    units = [(each.vector_bits, each.vector_registers) for each in (retarget(AVX2, "x86-64"), AVX2, AVX512, NEON)]
    assert units == [(128, 16), (256, 16), (512, 32), (128, 32)]
    assert NEON.triple == "aarch64-unknown-linux-gnu"
    assert retarget(replace(NEON, cores=7), "native", host().triple) == replace(host(), cores=7)
    assert runs_here(host()) and not (runs_here(NEON) and runs_here(AVX2))


@pytest.mark.parametrize(
    "choice",
    [{"cpu": "pentium9"}, {"cpu": ""}, {"triple": "sparc-sun"}, {"triple": "x86_64-pc-windows"}, {"triple": ""}],
)
def test_unknown_names_are_refused(choice):
    with pytest.raises(UnsupportedError):
        retarget(host(), **choice)


def test_llvm_knows_every_listed_cpu_and_never_sees_an_unlisted_one(capfd):
    function = elementwise([partial(build.op, "abs")], [F32], 4)
    for family, cpus in CPUS.items():
        for cpu in cpus:
            compile_function(function, retarget(host(), cpu, f"{family}-linux-gnu"))
    compile_function(function, replace(AVX2, cpu='no "such" cpu', features=("avx", "warp,-sse2")))
    assert capfd.readouterr().err == ""


def register_tile(rows, columns, lanes):
    """C[rows, columns · lanes] = A[rows, n] B[n, columns · lanes], with the sums in local vectors."""
    width = Const(columns * lanes)
    a, b, c = Buffer("a", F32, (Const(rows), n)), Buffer("b", F32, (n, width)), Buffer("c", F32, (Const(rows), width))
    sums = Buffer("sums", F32, (Const(rows), Const(columns)), lanes=lanes)
    cells = [(Const(row), Const(column)) for row in range(rows) for column in range(columns)]
    update = tuple(
        Store(sums, (r, q), sums[r, q] + build.op("fusable_mul", *factors))
        for r, q in cells
        for factors in [(Broadcast(a[r, k], lanes), VectorLoad(b, (k, q * lanes), ONE, lanes))]
    )
    body = (
        *(Store(sums, cell, Const(0.0, F32, lanes)) for cell in cells),
        For(k, ZERO, n, update),
        *(VectorStore(c, (r, q * lanes), ONE, sums[r, q]) for r, q in cells),
    )
    return Function("tile", (n, a, b, c), (Allocate(sums, body),))


@pytest.mark.parametrize(
    ("machine", "rows", "columns", "fma", "overhead"),
    [(AVX2, 6, 2, r"vfmadd.*ymm", 8), (AVX512, 6, 4, r"vfmadd.*zmm", 8), (NEON, 6, 4, r"fmla\s+v", 12)],
    ids=["avx2", "avx512", "neon"],
)
def test_a_register_tile_has_no_spills_and_lean_addressing(machine, rows, columns, fma, overhead):
    text = assembly_text(register_tile(rows, columns, machine.lanes(4)), machine)
    loop = re.search(r"^(\.LBB\w+):\n((?:\t.*\n)*?\t(?:jne|b\.ne|cbnz\s+\w+,)\s+\1\n)", text, re.MULTILINE)[2]
    assert len(re.findall(fma, loop)) == rows * columns
    assert not re.search(r"\brsp\b|\bsp\b", loop)
    assert len(loop.splitlines()) <= rows * columns + rows + columns + overhead


def masked_copy(dtype, lanes, step):
    a, b = Buffer("a", dtype, (n,)), Buffer("b", dtype, (n,))
    mask = build.lt(Iota(lanes), Broadcast(n, lanes))
    return Function("f", (n, k, a, b), (VectorStore(b, (ZERO,), ONE, VectorLoad(a, (ZERO,), step, lanes, mask), mask),))


def test_masks_and_gathers_suit_the_target():
    assert re.search(r"vmovups.*zmm.*\{%k\d\}", assembly_text(masked_copy(F32, 16, ONE), AVX512))
    assert re.search(r"vmovdqu8.*\{%k\d\}", assembly_text(masked_copy(DType.INT8, 32, ONE), AVX512))
    assert "vgather" in assembly_text(masked_copy(F32, 16, k), AVX512)
    assert "vgather" not in assembly_text(masked_copy(F32, 8, k), AVX2)
    assert "vmaskmovps" in assembly_text(masked_copy(F32, 8, ONE), AVX2)


@pytest.mark.parametrize("machine", [retarget(AVX2, "x86-64"), AVX512, NEON], ids=lambda machine: machine.cpu)
@pytest.mark.parametrize("dtype", [DType.INT8, DType.UINT64, F32, DType.FLOAT64], ids=str)
def test_everything_compiles_with_no_support_library(machine, dtype):
    names = [name for name, each in OPERATIONS.items() if dtype.kind in each.kinds and each.arity < 3]
    names = [name for name in names if not name.endswith("cast")]
    formulas = [lambda *args, name=name: build.op(name, *args[: OPERATIONS[name].arity]) for name in names]
    formulas += [lambda a, _, other=other: build.cast(build.cast(a, other), dtype) for other in DType]
    assert not re.search(r"\b__\w+", assembly_text(elementwise(formulas, [dtype] * 2, machine.lanes(4)), machine))


def test_a_one_thread_runtime_needs_no_pthreads():
    texts = [module_text([runtime_text(AVX2, threaded)], AVX2, ["polyc_run", "polyc_parallel"]) for threaded in (0, 1)]
    assert [bool(re.search(r"@(pthread|sem)_", text)) for text in texts] == [False, True]


HOST_PROGRAM = r"""
#include <stdint.h>
#include <stdio.h>
int polyc_kernel(void *, void *), polyc_run(void *, void *, int, void *, int64_t);
void polyc_shutdown(void);
static float x[1003], y[3][1003];
static char scratch[1 << 16];
int main(void) {
    uint64_t slots[] = {fread(x, 4, 1003, stdin), (uintptr_t)x, 0};
    for (int round = 0; round < 3; round++) {  /* ample memory from the host, too little, and none */
        slots[2] = (uintptr_t)y[round];
        if (polyc_run(polyc_kernel, slots, 3, round < 2 ? scratch : 0, round ? 100 : sizeof scratch)) return 1;
        polyc_shutdown();
    }
    int used = 0;
    for (int i = 0; i < sizeof scratch; i++) used |= scratch[i];
    return fwrite(y, sizeof y, 1, stdout) && used ? 0 : 2;
}
"""


def test_neon_code_and_the_standalone_runtime_run_under_emulation(tmp_path):
    compiler, emulator = needs("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"), needs("qemu-aarch64", "qemu-user")
    x, y, staged = (Buffer(name, F32, (n,)) for name in ("x", "y", "staged"))
    mask = build.lt(Iota(4) + Broadcast(i, 4), Broadcast(n, 4))
    value = VectorLoad(x, (n - 1 - i,), Const(-1), 4, mask)
    terms = [build.op(name, *[value] * OPERATIONS[name].arity) for name in INLINE_FUNCTIONS if name != "acosh"]
    total = build.maximum(sum(terms, build.cast(build.cast(value, DType.FLOAT16), F32)), 12)
    body = (
        VectorStore(staged, (i,), ONE, total, mask),
        VectorStore(y, (i,), ONE, VectorLoad(staged, (i,), ONE, 4, mask), mask),
    )
    function = Function("f", (n, x, y), (For(i, ZERO, n, (Allocate(staged, body),), 4, parallel=True),))
    texts = [emit(function, NEON, ENTRY).text, runtime_text(NEON, threaded=True)]
    (tmp_path / "kernel.o").write_bytes(compile_text(texts, NEON, [ENTRY, "polyc_run", "polyc_shutdown"]))
    (tmp_path / "main.c").write_text(HOST_PROGRAM)
    subprocess.run([compiler, "-static", "main.c", "kernel.o", "-lm", "-pthread"], cwd=tmp_path, check=True)
    inputs, wanted = np.random.default_rng(0).random(1003, np.float32), np.zeros(1003, np.float32)
    output = subprocess.run([emulator, tmp_path / "a.out"], input=inputs.tobytes(), capture_output=True, check=True)
    native(function).run([1003, inputs, wanted])
    np.testing.assert_allclose(np.frombuffer(output.stdout, np.float32).reshape(3, -1), [wanted] * 3, rtol=2e-6)
