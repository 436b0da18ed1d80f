"""The automatic scheduler: the schedules that it finds, and that they compute the right thing."""

import itertools
import time
from dataclasses import replace

import numpy as np
import pytest

import polyc
from benchmarks.checking import changed, check_arguments, copies
from benchmarks.kernels import KERNELS
from benchmarks.kernels.spellings import SPELLINGS
from polyc.backend import target
from polyc.backend.emit import emit
from polyc.driver import compilation, pipeline
from polyc.hardware import Cache, Machine
from polyc.ir import Allocate, Const, For, Store
from polyc.ir.traversal import find
from polyc.poly import auto
from polyc.vector import vectorize

AVX2 = Machine(cores=2)
AVX512 = replace(AVX2, vector_bits=512, vector_registers=32)


def scheduled(name, machine=AVX2, size="LARGE", **options):
    workload = KERNELS[name] if isinstance(name, str) else name
    return polyc.program(workload.function, *workload.arguments(size), **options).autoschedule(
        machine=machine, budget=None
    )


def kinds(schedule):
    return [step.kind for step in schedule.steps]


def nests(schedule, machine=AVX2):
    """The loops around each store."""

    def visit(body, around):
        for statement in body:
            if isinstance(statement, Store):
                yield statement, around
            for part in ("body", "then", "otherwise"):
                yield from visit(getattr(statement, part, ()), around + [statement] * isinstance(statement, For))

    return list(visit(schedule.lower(machine).body, []))


def register_tiles(schedule, machine=AVX2):
    """(rows, columns) of each."""
    sums = (loops[-3:] for store, loops in nests(schedule, machine) if store.reduction and len(loops) >= 3)
    return [(i.unroll, j.lanes * j.unroll) for i, j, k in sums if i.unroll > 1 and j.lanes > 1 and k.lanes == 1]


def scratch_bytes(schedule):
    buffers = [allocation.buffer for allocation in find(schedule.lower(AVX2).body, Allocate)]
    assert all(isinstance(extent, Const) for buffer in buffers for extent in buffer.shape)
    return sum(buffer.dtype.size * int(np.prod([extent.value for extent in buffer.shape])) for buffer in buffers)


@pytest.mark.parametrize("spelling", SPELLINGS["product"], ids=lambda spelling: spelling.name)
def test_every_spelling_of_a_product_gets_a_packed_register_tile_on_threads(spelling):
    schedule = scheduled(spelling)
    assert register_tiles(schedule) == [(6, 8)]
    assert {"pack", "parallel"} <= set(kinds(schedule))


def test_the_register_tile_follows_the_machine_and_the_type():
    assert register_tiles(scheduled("gemm", AVX512), AVX512) == [(6, 32)]
    assert register_tiles(scheduled("max-min")) == [(6, 16)]


def test_strict_and_symbolic_products_keep_their_register_tiles():
    assert register_tiles(scheduled("gemm", symbolic=True)) == [(6, 8)]
    strict = nests(scheduled("gemm", strict=True))
    assert any([loop.unroll for loop in loops[-3:]] == [6, 2, 1] for _, loops in strict)
    assert not any(store.reduction for store, _ in strict)


def test_a_named_term_is_inlined_into_its_sum():
    schedule = scheduled("euclidean")
    assert "inline" in kinds(schedule) and register_tiles(schedule)


@pytest.mark.parametrize("spelling", SPELLINGS["lu"] + SPELLINGS["cholesky"], ids=lambda spelling: spelling.name)
def test_factorizations_are_split_into_bulk_and_fringe(spelling):
    schedule = scheduled(spelling, size=(700,))
    assert "split" in kinds(schedule) and register_tiles(schedule)


def test_a_factorization_through_scalars_needs_no_second_matrix():
    assert scratch_bytes(scheduled("ludcmp", size=(700,))) < 700 * 700 * 8 / 2


@pytest.mark.parametrize("name", ["jacobi-2d", "fdtd-2d"])
def test_stencils_are_tiled_in_time(name):
    _, loops = nests(scheduled(name))[-1]
    assert [loop.label for loop in loops[:2]] == ["t_tile", "i_tile"]
    assert loops[1].parallel and loops[-1].lanes == 4


def test_gauss_seidel_is_skewed_and_runs_its_diagonals_on_threads_and_in_lanes():
    assert {"skew", "wavefront", "vectorize"} <= set(kinds(scheduled("seidel-2d", size=(100, 2000))))


def test_rows_that_would_share_a_cache_set_are_not_jammed():
    def jam(n):
        return nests(scheduled("jacobi-2d", size=(50, n)))[-1][1][-2].unroll

    assert (jam(1000), jam(1024), jam(1025)) == (4, 1, 1)


@pytest.mark.parametrize("name", ["mvt", "bicg"])
def test_two_products_with_one_matrix_read_it_once(name):
    first, second = (loops for store, loops in nests(scheduled(name)) if len(loops) > 2 and store.reduction)
    assert first[-1] is second[-1] and first[-1].lanes == 4 and first[0].parallel


def test_independent_recurrences_go_in_the_lanes():
    for store, loops in nests(scheduled("biquad")):
        assert any(loop.lanes > 1 for loop in loops), store


def test_scalars_passed_between_statements_stay_scalars():
    assert scratch_bytes(scheduled("nbody")) < 1024


def nearest(data, queries, best, which):
    for q in range(len(queries)):
        for i in range(len(data)):
            d = 0.0
            for c in range(data.shape[1]):
                d += (data[i, c] - queries[q, c]) ** 2
            if d < best[q]:
                best[q], which[q] = d, i


def smoothed_wave(x, out):
    state = 0.0
    for i in range(len(x)):
        wave = np.sin(x[i])
        state = 0.5 * state + wave
        out[i] = state


def closest(x, out):
    best = np.inf
    for i in range(len(x)):
        gap = abs(x[i] - 0.5)
        if gap < best:
            best, out[0] = gap, i


@pytest.mark.parametrize(("points", "queries"), [(10**6, 200), (10**5, 10**5)])
def test_distances_are_kept_for_one_strip_at_a_time(points, queries):
    arrays = np.empty((points, 8)), np.empty((queries, 8)), np.empty(queries), np.empty(queries, int)
    schedule = polyc.program(nearest, *arrays).autoschedule(machine=AVX2)
    assert scratch_bytes(schedule) < 16 << 20 and register_tiles(schedule)


def test_strips_of_an_inner_loop_keep_the_first_of_equal_distances():
    rng = np.random.default_rng(0)
    data, queries = rng.integers(0, 3, (20011, 6)) * 1.0, rng.integers(0, 3, (131, 6)) * 1.0
    best, which = np.full(131, np.inf), np.zeros(131, int)
    schedule = polyc.program(nearest, data, queries, best, which).autoschedule(
        machine=replace(polyc.machine(), cores=1)
    )
    assert scratch_bytes(schedule) < 1 << 20
    schedule.compile()(data, queries, best, which)
    assert list(which) == [np.argmin(((data - query) ** 2).sum(axis=1)) for query in queries]


@pytest.mark.parametrize(("function", "most"), [(smoothed_wave, AVX2.private_cache.size), (closest, 64)])
def test_the_terms_of_a_recurrence_stay_in_cache(function, most):
    assert scratch_bytes(polyc.program(function, np.empty(10**6), np.empty(10**6)).autoschedule(machine=AVX2)) < most


def test_a_pipeline_keeps_only_tiles_of_its_stages():
    schedule = scheduled("harris", size=(1080, 1920))
    assert "compute_at" in kinds(schedule) and scratch_bytes(schedule) < AVX2.caches[1].size


def test_a_pivot_row_is_split_off_so_that_the_others_run_in_parallel():
    assert {"split", "parallel", "vectorize"} <= set(kinds(scheduled("floyd-warshall", size=(1000,))))


@pytest.mark.parametrize("name", ["gemm", "jacobi-2d", "atax"])
def test_small_work_stays_on_one_thread(name):
    assert not any(loop.parallel for _, loops in nests(scheduled(name, size="MINI")) for loop in loops)


@pytest.mark.parametrize("name", ["gemm", "symm", "trmm"])
def test_products_that_end_within_a_wake_up_use_no_threads_even_to_pack(name):
    machine = replace(AVX512, core_flops=120e9)
    assert not any(loop.parallel for _, loops in nests(scheduled(name, machine, "SMALL"), machine) for loop in loops)


def test_automatic_schedules_replay_at_other_sizes():
    saved = scheduled("lu", size=(400,)).to_json()
    arguments = KERNELS["lu"].arguments((37,))
    polyc.program(KERNELS["lu"].function, *arguments).replay(saved).compile().check(*arguments)


def test_when_isl_runs_out_of_budget_the_source_order_is_kept(monkeypatch):
    arguments = KERNELS["cholesky"].arguments((300,))
    scop = polyc.program(KERNELS["cholesky"].function, *arguments)._scop
    monkeypatch.setattr(auto.driver, "_OPERATIONS_PER_SECOND", 500)
    monkeypatch.setattr(auto.driver, "_GRACE", 1000)
    outcome = auto.autoschedule(scop, AVX2)
    assert outcome.out_of_budget and {step.kind for step in outcome.plan.steps} <= {"vectorize"}


@pytest.mark.parametrize("budget, runs_out", [(0.01, True), (auto.driver.DEFAULT_BUDGET / 4, False)])
def test_no_clock_sways_a_schedule(monkeypatch, budget, runs_out):
    def search(seconds_per_reading):
        readings = itertools.count(step=seconds_per_reading)
        program = polyc.program(KERNELS["gemver"].function, *KERNELS["gemver"].arguments((300,)))
        with monkeypatch.context() as patch:
            for clock in ("time", "monotonic", "perf_counter", "process_time", "thread_time"):
                patch.setattr(time, clock, lambda: next(readings))
            schedule = program.autoschedule(machine=AVX2, budget=budget)
        return schedule.to_json(), schedule.stats.out_of_budget

    stopped, racing = search(0.0), search(1000.0)
    assert stopped == racing and racing[1] == runs_out


def test_a_function_too_intricate_to_model_is_compiled_as_written(monkeypatch):
    monkeypatch.setattr(pipeline, "_STAGE_BUDGET", 10)
    arguments = KERNELS["trmm"].arguments((11, 17))
    with pytest.warns(RuntimeWarning, match="too intricate"):
        kernel = polyc.jit(KERNELS["trmm"].function, cache=False).kernel(*arguments)
    kernel.check(*arguments)
    assert kernel.schedule.steps == ()
    assert kernel.stages["model"] == pipeline.AS_WRITTEN and kernel.stages["loops"] == kernel.stages["source"]


#: Caches so small, and threads so cheap, that small inputs are tiled, packed and shared out.
_TINY_CACHES = (Cache("L1", 2048, 180e9), Cache("L2", 8192, 60e9), Cache("L3", 16384, 20e9, shared=True))


@pytest.mark.parametrize("number, name", list(enumerate(KERNELS)), ids=list(KERNELS))
def test_tiled_and_threaded_schedules_agree_with_the_source_order(number, name):
    bits, registers = ((256, 16), (512, 32))[number % 2]
    machine = replace(target.host(), cores=3, caches=_TINY_CACHES, wake_seconds=0, dispatch_seconds=0)
    machine = replace(machine, vector_bits=bits, vector_registers=registers, memory_bandwidth=5e9)
    inputs = KERNELS[name].arguments("SMALL")
    program = polyc.program(KERNELS[name].function, *inputs, symbolic=number % 3 == 0)
    expected, actual = copies(inputs), copies(inputs)
    program.schedule().compile(threads=1)(*expected)
    kernel = program.autoschedule(machine=machine, budget=3).compile(threads=3)
    kernel._load(compilation.compile_function(program.translation.function, kernel.schedule, machine=machine))
    kernel(*actual)
    check_arguments(actual, inputs, changed(inputs, expected))


def test_affine_bounds_are_checked_before_anything_is_written():
    @polyc.jit
    def shifted(x, y):
        y[:] = -1.0
        for i in range(len(x)):
            y[i] = x[i + 1]

    y = np.zeros(50)
    with pytest.raises(IndexError):
        shifted(np.ones(50), y)
    assert not y.any()


@pytest.mark.parametrize("name, size, is_hidden", [("seidel-2d", (100, 2000), True), ("gemm", "LARGE", False)])
def test_only_skewed_tiles_hide_their_long_offsets_from_llvm(name, size, is_hidden):
    text = emit(vectorize(scheduled(name, size=size).lower(AVX2), AVX2), AVX2, "kernel").text
    assert ("arithmetic.fence.f64" in text) == is_hidden
