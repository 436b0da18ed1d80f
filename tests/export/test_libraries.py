"""Exported libraries, linked into C, C++ and Fortran programs."""

import ctypes
import itertools
import os
import platform
import re
import shutil
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import polyc
from polyc.backend import target
from polyc.cli import main
from polyc.export.llvm import host
from tests.export import kernels
from tests.needs import needs, needs_module

HERE = Path(__file__).parent
SIGNATURES = {
    "matmul": "float64[M,K], float64[K,N], float64[M,N]",
    "jacobi": "int, float64[M,N], float64[M,N]",
    "smooth": "float64[N+2], float64[N], float",
    "axpy": "float32, float64[M,N]:F, float64[M,N]:F:ld=ldy",
    "pick": "int, float64[N], int32[n]",
    "spread": "float64[N], int",
}


def export(folder, names, *options):
    inputs = [f"{HERE}/kernels.py:{name}" for name in names]
    types = [word for name in names for word in ("--args", SIGNATURES[name])]
    assert main(["compile", *inputs, *types, "-o", str(folder), *options]) == 0
    return folder


def build(folder, source, *words, compiler="cc"):
    """A program from a file, or from the statements of `main` after the headers that `words` start with."""
    if isinstance(source, str):
        includes = "".join(f'#include "{word}"\n' for word in ("guarded.h", *words) if str(word).endswith(".h"))
        (folder / "main.c").write_text(f"{includes}int main(void) {{\n{source}\nreturn 0;\n}}\n")
        source = folder / "main.c"
    rest = [word for word in words if not str(word).endswith(".h")]
    flags = ["-O1", "-Wall", "-Wextra", "-Werror", "-Wno-unused-function", f"-I{HERE}"]
    subprocess.run([needs(compiler), *flags, source, *rest, "-lm", "-o", folder / "program"], check=True)
    return folder / "program"


def run(*command):
    result = subprocess.run(command, capture_output=True, text=True, env={})
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return export(tmp_path_factory.mktemp("library"), SIGNATURES, "--threads", "3", "--emit", "c")


def static(library):
    return library / "kernels.h", library / "libkernels.a", "-pthread"


def test_the_header_has_sizes_then_arguments_then_results(library):
    header = (library / "kernels.h").read_text()
    assert "int matmul(int64_t M, int64_t K, int64_t N, const double *A, const double *B, double *C);" in header
    assert (
        "int smooth(int64_t N, const double *u, double *v, double scale, double *result1, double *result2);" in header
    )
    assert "int axpy(int64_t M, int64_t N, int64_t ldy, float alpha, const double *X, double *Y);" in header
    assert "int pick(int64_t N, int64_t n, const double *x, const int32_t *positions, double *result);" in header


@pytest.mark.parametrize("linking", ["libkernels.a", "libkernels.so", "kernels.c"])
def test_results_are_right_at_all_sizes_between_guard_pages(library, tmp_path, linking):
    flags = ["-fopenmp", "-fwrapv", "-Wno-unused"] if linking == "kernels.c" else ["-pthread", f"-Wl,-rpath,{library}"]
    run(build(tmp_path, HERE / "sizes.c", f"-I{library}", library / linking, *flags))


def test_bad_arguments_get_error_codes(library, tmp_path):
    source = """
        double *a = random_doubles(100), *b = random_doubles(100), total;
        int32_t positions[] = {3, -1, 10};
        REQUIRE(matmul(2, -1, 2, a, a, b) == POLYC_ERROR_SHAPE);
        REQUIRE(matmul(1LL << 40, 1LL << 40, 1, a, a, b) == POLYC_ERROR_SHAPE);
        REQUIRE(matmul(INT64_MAX, 0, 0, a, a, b) == POLYC_ERROR_SHAPE);
        REQUIRE(matmul_scratch_bytes(1, -2, 2, 2) == -1);
        REQUIRE(matmul(2, 2, 2, a, NULL, b) == POLYC_ERROR_VALUE);
        REQUIRE(matmul(2, 2, 2, a, a, (double *)((char *)b + 1)) == POLYC_ERROR_VALUE);
        REQUIRE(matmul(2, 2, 2, a, b, b + 3) == POLYC_ERROR_VALUE);
        REQUIRE(matmul(2, 2, 2, a, b, b + 4) == POLYC_OK);
        REQUIRE(matmul(0, 0, 0, NULL, NULL, NULL) == POLYC_OK);
        REQUIRE(axpy(3, 2, 2, 1, a, b) == POLYC_ERROR_SHAPE);
        REQUIRE(pick(10, 2, a, positions, &total) == POLYC_OK && total == a[3] + a[9]);
        REQUIRE(pick(10, 3, a, positions, &total) == POLYC_ERROR_INDEX);
        REQUIRE(spread(10, a, 1LL << 55) == POLYC_ERROR_MEMORY);
        REQUIRE(spread(10, a, 0) == POLYC_ERROR_ZERO_DIVISION);
        REQUIRE(spread(10, a, 5) == POLYC_OK && a[0] == 10);"""
    run(build(tmp_path, source, *static(library)))


def test_the_host_controls_threads_and_scratch_memory(library, tmp_path):
    source = """
        #define THREADS() ({ FILE *f = fopen("/proc/self/stat", "r"); int count; \\
            for (int k = 0; k < 19; k++) REQUIRE(fscanf(f, "%*s") == 0); \\
            REQUIRE(fscanf(f, "%d", &count) == 1); fclose(f); count; })
        enum { n = 600 };
        double *a = random_doubles(n * n), *c = random_doubles(n * n);
        kernels_set_threads(2);
        REQUIRE(matmul(4, 4, 4, a, a, c) == POLYC_OK && THREADS() == 1);
        polyc_options options = {1, NULL, spread_scratch_bytes(1, 10, 1 << 20)};
        REQUIRE(matmul_with(&options, n, n, n, a, a, c) == POLYC_OK && THREADS() == 1);
        REQUIRE(matmul(n, n, n, a, a, c) == POLYC_OK && THREADS() == 2);
        kernels_set_threads(64);
        REQUIRE(matmul(n, n, n, a, a, c) == POLYC_OK && THREADS() <= 3);
        REQUIRE(options.scratch_bytes >= 8 << 20 && options.scratch_bytes < 11 << 20);
        double *scratch = random_doubles(options.scratch_bytes / 8);
        options.scratch = scratch;
        REQUIRE(spread_with(&options, 10, a, 1 << 20) == POLYC_OK && a[0] == 10 && scratch[1 << 19] == 0);"""
    run(build(tmp_path, source, *static(library)))


def test_a_program_built_on_the_saved_header_links_with_a_new_library(library, tmp_path):
    source = """
        double a[] = {1, 2, 3, 4}, c[4], v[2], total, twice[2];
        polyc_options options = {1, NULL, matmul_scratch_bytes(1, 2, 2, 2)};
        kernels_set_threads(2);
        REQUIRE(matmul_with(&options, 2, 2, 2, a, a, c) == POLYC_OK && c[0] == 7 && c[3] == 22);
        REQUIRE(smooth(2, a, v, 2, &total, twice) == POLYC_OK && total == 10 && twice[1] == 12);
        REQUIRE(matmul(-1, 2, 2, a, a, c) == POLYC_ERROR_SHAPE && matmul(2, 2, 2, NULL, a, c) == POLYC_ERROR_VALUE);"""
    run(build(tmp_path, source, HERE / "samples/interface_1.h", *static(library)[1:]))
    saved, new = (path.read_text() for path in (HERE / "samples/interface_1.h", library / "kernels.h"))
    assert set(re.findall(r"POLYC_\w+ = \d+", saved)) <= set(re.findall(r"POLYC_\w+ = \d+", new))


def test_calls_are_reentrant_inside_openmp(library, tmp_path):
    source = """
        enum { n = 150 };
        double *a = random_doubles(n * n), *expected = random_doubles(n * n), *c = random_doubles(16 * n * n);
        REQUIRE(matmul(n, n, n, a, a, expected) == POLYC_OK);
        #pragma omp parallel for num_threads(4)
        for (int k = 0; k < 16; k++)
            REQUIRE(matmul(n, n, n, a, a, c + k * n * n) == POLYC_OK);
        for (int k = 0; k < 16 * n * n; k++)
            REQUIRE(c[k] == expected[k % (n * n)]);"""
    run(build(tmp_path, source, *static(library), "-fopenmp"))


def test_two_libraries_share_a_program_and_one_needs_no_threads(library, tmp_path):
    other = export(tmp_path, ["smooth"], "--prefix", "serial_", "--threads", "1", "--strict")
    source = """
        double *u = random_doubles(7), v[5], w[5], first, second;
        REQUIRE(smooth(5, u, v, 2, &first, w) == POLYC_OK && serial_smooth(5, u, v, 2, &second, w) == POLYC_OK);
        REQUIRE(close_to(first, second) && first != 0);"""
    run(build(tmp_path, source, *static(library), other / "smooth.h", other / "libsmooth.a", compiler="c++"))
    symbols = subprocess.check_output([needs("nm", "binutils"), "-g", other / "libsmooth.a"], text=True)
    assert "pthread" not in symbols
    defined = [line.split()[-1] for line in symbols.splitlines() if " T " in line]
    assert defined == [f"serial_smooth{end}" for end in ("", "_scratch_bytes", "_set_threads", "_with")]


def test_fortran_calls_through_the_module(library, tmp_path):
    (tmp_path / "main.f90").write_text("""
        program main
          use kernels_module
          implicit none
          real(c_double) :: a(3, 2), b(4, 3), c(4, 2), y(5, 2), u(6), v(4), w(4), total
          integer(c_int64_t), parameter :: two = 2, three = 3, four = 4, five = 5
          call random_number(a); call random_number(b); call random_number(u); y = 1
          if (matmul(two, three, four, a, b, c) /= POLYC_OK) error stop 1
          if (abs(c(4, 2) - sum(b(4, :) * a(:, 2))) > 1e-14) error stop 2
          if (axpy_with(polyc_options(threads=1), three, two, five, 2.0, a, y) /= POLYC_OK) error stop 3
          if (maxval(abs(y(:3, :) - 1 - 2 * a)) > 1e-14 .or. any(y(4:, :) /= 1)) error stop 4
          if (smooth(four, u, v, 1d0, total, w) /= POLYC_OK) error stop 5
          if (smooth(-two, u, v, 1d0, total, w) /= POLYC_ERROR_SHAPE) error stop 7
          if (abs(total - sum(u(:4) + 2 * u(2:5) + u(3:)) / 4) > 1e-14) error stop 6
        end program""")
    sources = [library / "kernels.f90", "main.f90", library / "libkernels.a"]
    subprocess.run([needs("gfortran"), "-std=f2008", *sources, "-pthread", "-o", "program"], cwd=tmp_path, check=True)
    run(tmp_path / "program")


def test_code_for_aarch64_uses_neon_and_runs_under_qemu(tmp_path):
    compiler, qemu = needs("aarch64-linux-gnu-gcc", "gcc-aarch64-linux-gnu"), needs("qemu-aarch64", "qemu-user")
    export(tmp_path, list(SIGNATURES)[:4], "--target", "aarch64-linux-gnu", "--threads", "2")
    assert sorted(path.name for path in tmp_path.iterdir()) == ["kernels.f90", "kernels.h", "kernels.o"]
    code = subprocess.check_output([compiler.replace("-gcc", "-objdump"), "-d", tmp_path / "kernels.o"], text=True)
    assert any("fmla" in line and ".2d" in line for line in code.splitlines())
    words = f"-I{tmp_path}", tmp_path / "kernels.o", "-static", "-pthread"
    run(qemu, build(tmp_path, HERE / "sizes.c", *words, compiler=compiler), "small")


def test_a_cpu_without_the_instructions_gets_an_error_code(tmp_path):
    arm = platform.machine() == "aarch64"
    qemu, new, old = ("qemu-aarch64", "neoverse-n1", "cortex-a53") if arm else ("qemu-x86_64", "x86-64-v3", "Nehalem")
    export(tmp_path, ["axpy"], "--cpu", new)
    source = 'double x[9] = {1}, y[9] = {0}; printf("%d", axpy(3, 3, 3, 2, x, y)); printf(" %g", y[0]);'
    program = build(tmp_path, source, tmp_path / "axpy.h", tmp_path / "libaxpy.a", "-pthread")
    assert run(needs(qemu, "qemu-user"), "-cpu", old, program) == "9 0"
    assert run(needs(qemu, "qemu-user"), "-cpu", "max", program) == "0 2"


def test_every_instruction_set_has_a_bit_of_its_own():
    for family, cpus in target.CPUS.items():
        features = tuple({feature for names in cpus.values() for feature in names})
        machine = replace(polyc.Machine(), triple=f"{family}-linux-gnu", features=features)
        assert host.feature_mask(machine).bit_count() == len(features)


def call(paths, name, *arguments):
    (shared,) = (path for path in paths if path.suffix == ".so")
    typed = [ctypes.c_void_p(x.ctypes.data) if isinstance(x, np.ndarray) else ctypes.c_int64(x) for x in arguments]
    return getattr(ctypes.CDLL(str(shared)), name)(*typed)


def test_a_kernel_exports_its_own_sizes_or_symbolic_ones(tmp_path):
    A, B = np.random.default_rng(0).random((2, 9, 9))
    C, small = np.zeros((9, 9)), np.zeros((2, 2))
    kernel = polyc.program(kernels.matmul, A, B, C).schedule().interchange("i", "j").compile()
    assert call(kernel.export(tmp_path / "fixed"), "matmul", A, B, C) == 0
    np.testing.assert_allclose(C, A @ B)
    paths = kernel.export(tmp_path / "open", SIGNATURES["matmul"], name="product")
    assert call(paths, "product", 2, 3, 2, A, B, small) == 0
    np.testing.assert_allclose(small, A.ravel()[:6].reshape(2, 3) @ B.ravel()[:6].reshape(3, 2))


#: Added from the left these give 0, and from the right 1.
CANCELLING = np.array([[1.0, 1e16, -1e16]])


def test_the_order_of_an_exported_sum_is_that_of_its_schedule(tmp_path):
    ones, total = np.ones((3, 1)), np.zeros((1, 1))
    schedule = polyc.program(kernels.matmul, CANCELLING, ones, total).schedule()
    for expected, each in enumerate([schedule, schedule.reverse("k")]):
        assert call(each.compile().export(tmp_path / str(expected)), "matmul", CANCELLING, ones, total) == 0
        assert total[0, 0] == expected


def test_a_strict_export_matches_python_bit_for_bit(tmp_path):
    A, B = np.random.default_rng(0).random((2, 37, 37))
    C, expected = np.zeros((2, 37, 37))
    kernels.matmul(A, B, expected)
    assert call(export(tmp_path, ["matmul"], "--strict").iterdir(), "matmul", 37, 37, 37, A, B, C) == 0
    np.testing.assert_array_equal(C, expected)


def test_a_model_is_exported_with_its_chosen_schedule(tmp_path):
    graph, ones, total = polyc.Graph("net"), np.ones((3, 1)), np.zeros((1, 1))
    graph.output(graph.input("a", (1, 3), "float64") @ graph.input("b", (3, 1), "float64"))
    model = polyc.compile(graph)
    (kernel,) = model.kernels
    schedule = kernel.program.schedule()
    for expected, each in enumerate([schedule, schedule.reverse("k")]):
        assert (
            call(model.with_schedule(kernel, each).export(tmp_path / str(expected)), "net", CANCELLING, ones, total)
            == 0
        )
        assert total[0, 0] == expected


def test_early_returns_views_and_flags_keep_their_meaning(tmp_path):
    x, position = np.array([1.0, 2.0, -1.0]), np.zeros(1, np.int64)
    paths = polyc.jit(kernels.first_negative).kernel(x).export(tmp_path, "float64[N]")
    assert [(call(paths, "first_negative", n, x, position), position[0]) for n in (3, 2)] == [(0, 2), (0, -1)]
    paths = polyc.jit(kernels.corner).kernel(np.ones((2, 3)), True).export(tmp_path, "float64[M,N], bool")
    for shape, doubled in itertools.product([(3, 5), (5, 3), (0, 2), (1, 1)], [0, 1]):
        A, found = np.random.default_rng(0).random(shape), np.zeros((min(shape),) * 2)
        assert call(paths, "corner", *shape, A, doubled, found) == 0
        np.testing.assert_array_equal(found, kernels.corner(A, doubled))


@pytest.mark.parametrize("batch", [5, "batch size"])
def test_a_model_carries_its_weights(tmp_path, batch):
    rng, graph = np.random.default_rng(0), polyc.Graph("net")
    hidden = graph.input("x.0", (batch, 24), "float32")
    for shape in [(24, 40), (40, 7)]:
        hidden = polyc.ops.relu(hidden @ graph.constant(rng.standard_normal(shape, np.float32)))
    graph.output(hidden)
    paths = polyc.compile(graph).export(tmp_path)
    for rows in (0, 1, 33) if isinstance(batch, str) else (batch,):
        x, y = rng.standard_normal((rows, 24), np.float32), np.empty((rows, 7), np.float32)
        assert call(paths, "net", *[rows] * isinstance(batch, str), x, y) == 0
        np.testing.assert_allclose(y, graph.evaluate(x), rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("example, extras", [("c_project", ()), ("onnx_in_c", ("onnx",))])
def test_the_example_projects_build_and_check_themselves(tmp_path, example, extras):
    for name in extras:
        needs_module(name)
    folder = shutil.copytree(HERE.parents[1] / "examples" / example, tmp_path / example)
    command = [needs("make"), "run", f"POLYC={sys.executable} -m polyc", f"PYTHON={sys.executable}"]
    result = subprocess.run(
        command, cwd=folder, env={**os.environ, "PYTHONPATH": str(HERE.parents[1])}, capture_output=True
    )
    assert result.returncode == 0 and b"agree" in result.stdout, result.stderr.decode()
