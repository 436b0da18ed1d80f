"""Measuring a computer's roofs, with small kernels written in the loop IR.

Each figure is the best of many runs that are shorter than a time slice, so other processes hardly disturb it.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from enum import IntEnum
from time import perf_counter

import numpy as np

from polyc.backend import codegen, loader
from polyc.hardware import Machine
from polyc.ir import (
    INDEX,
    Broadcast,
    Buffer,
    Const,
    DType,
    Expr,
    FloatMode,
    For,
    Function,
    Reduce,
    Var,
    VectorLoad,
    build,
)
from polyc.ir.builder import Builder

_REAL = DType.FLOAT64
_PROBE, _REPEATS, _START, _COUNT, _SHARES = map(Var, ("probe", "repeats", "start", "count", "shares"))
_LENGTH = Var("length")
_DATA, _SINK = Buffer("data", INDEX, (_LENGTH,)), Buffer("sink", INDEX, (_SHARES,))
_ROW_LENGTH = 640
_ROWS = Buffer("rows", _REAL, (Const(2), Const(_ROW_LENGTH)))

#: Independent multiply-adds in flight: more than latency times throughput, and fewer than any CPU has registers.
_CHAINS = 12
_LINKS = 16
_STREAMS = 8
_SECONDS_A_FIGURE = 0.02
_WINDOW_BYTES = 4 << 20
_MOST_MEMORY_BYTES = 384 << 20
#: A column's elements, and the distance between them: three pages and a line.
_COLUMN_LENGTH, _COLUMN_PITCH = 2048, (3 * 4096 + 64) // 8


class _Probe(IntEnum):
    FLOPS = 0
    CYCLES = 1
    READ = 2
    UPDATE = 3
    COLUMN = 4


def measure(machine: Machine) -> Machine:
    """The machine with its frequency, peak and bandwidths as measured now."""
    lanes = machine.lanes(8)
    native = loader.load(codegen.compile_function(_function(lanes), machine))
    memory_bytes = min(_MOST_MEMORY_BYTES, max(3 * machine.caches[-1].size, 16 * _WINDOW_BYTES))
    data = np.ones(memory_bytes // 8, np.int64)
    data = data[-data.ctypes.data % 4096 // 8 :]
    rows = np.ones((2, _ROW_LENGTH))

    def seconds(probe: _Probe, repeats: int, start: int = 0, count: int = 0, shares: int = 1) -> float:
        args = [probe, repeats, start, count, shares, len(data), data, np.zeros(shares, np.int64), rows]
        slots = loader.pack_slots(_PARAMS, args)
        address, began = slots.ctypes.data, perf_counter()
        loader.call(native.entry, address, shares)
        return perf_counter() - began

    def cache_bandwidth(size: int) -> float:
        repeats = max(2, (32 << 20) // size)
        return _best_rate(repeats * size, lambda turn: seconds(_Probe.READ, repeats, count=size // 8))

    def memory_bandwidth(threads: int) -> float:
        # The windows go round an array that is larger than the caches, so each is read from memory.
        count = min(_WINDOW_BYTES // 8, len(data) // threads // 4096 * 512)
        windows = len(data) // (count * threads)

        def read(turn: int) -> float:
            return seconds(_Probe.READ, 1, turn % windows * count * threads, count, threads)

        for turn in range(windows):
            read(turn)
        return _best_rate(8 * count * threads, read)

    inner_sizes = [machine.caches[0].size, *(cache.size for cache in machine.caches)]
    sizes = [min(cache.size // 2, 6 * inner) // 4096 * 4096 for cache, inner in zip(machine.caches, inner_sizes)]
    one_core = memory_bandwidth(1)
    frequency = _best_rate(100_000 * _LINKS, lambda turn: seconds(_Probe.CYCLES, 100_000))
    caches = tuple(
        replace(cache, bandwidth=max(one_core, cache_bandwidth(min(max(size, 4096), memory_bytes // 2))))
        for cache, size in zip(machine.caches, sizes)
    )
    updates = _best_rate(1000 * _ROW_LENGTH, lambda turn: seconds(_Probe.UPDATE, 1000))
    column_bandwidth = _best_rate(100 * _COLUMN_LENGTH * 64, lambda turn: seconds(_Probe.COLUMN, 100))
    return replace(
        machine,
        frequency=frequency,
        core_flops=_best_rate(200_000 * _CHAINS * 2 * lanes, lambda turn: seconds(_Probe.FLOPS, 200_000)),
        update_cycles=round(_clamped(frequency / updates, 0.9, 1.8), 1),
        column_cost=round(_clamped(caches[:2][-1].bandwidth / column_bandwidth, 1.5, 4.0) * 2) / 2,
        caches=caches,
        core_memory_bandwidth=one_core,
        memory_bandwidth=max(one_core, memory_bandwidth(machine.cores)) if machine.cores > 1 else one_core,
    )


def _clamped(figure: float, least: float, most: float) -> float:
    """The cost model has been compared with measurements only within these bounds."""
    return min(max(figure, least), most)


def _best_rate(amount: float, seconds: Callable[[int], float]) -> float:
    """`amount` a second at best, to two digits: noise should seldom change a schedule."""
    times: list[float] = []
    while len(times) < 5 or sum(times) < _SECONDS_A_FIGURE:
        times.append(seconds(len(times)))
    return float(f"{amount / min(times):.2g}")


_PARAMS = (_PROBE, _REPEATS, _START, _COUNT, _SHARES, _LENGTH, _DATA, _SINK, _ROWS)


def _function(lanes: int) -> Function:
    builder = Builder()
    for probe, write in zip(_Probe, (_multiply_adds, _dependent_chain, _reads, _scalar_updates, _column_walk)):
        with builder.when(build.eq(_PROBE, int(probe))):
            write(builder, lanes)
    return Function("probes", _PARAMS, builder.finish(), FloatMode.FAST)


def _registers(builder: Builder, values: list[Expr]) -> list[Buffer]:
    registers = [builder.allocate("register", value.dtype, lanes=value.lanes) for value in values]
    for register, value in zip(registers, values):
        builder.store(register[()], value)
    return registers


def _keep(builder: Builder, registers: list[Buffer], share: Expr = build.ZERO) -> None:
    """Use the results, so that they must be computed."""
    total: Expr = sum((register[()] for register in registers[1:]), registers[0][()])
    builder.store(_SINK[share], build.cast(Reduce("add", total) if total.lanes > 1 else total, INDEX))


def _multiply_adds(builder: Builder, lanes: int) -> None:
    values: list[Expr] = [Broadcast(build.cast(_DATA[chain], _REAL), lanes) for chain in range(_CHAINS + 2)]
    scale, shift, *chains = _registers(builder, values)
    with builder.loop("repeat", 0, _REPEATS):
        for chain in chains:
            builder.store(chain[()], chain[()] * scale[()] + shift[()])
    _keep(builder, chains)


def _dependent_chain(builder: Builder, lanes: int) -> None:
    """Each addition and each exclusive or takes one cycle, and waits for the one before."""
    value, addend, mask = _registers(builder, [_DATA[position] for position in range(3)])
    with builder.loop("repeat", 0, _REPEATS):
        for _ in range(_LINKS // 2):
            builder.store(value[()], build.op("xor", value[()] + addend[()], mask[()]))
    _keep(builder, [value])


def _reads(builder: Builder, lanes: int) -> None:
    share = builder.var("share")
    with builder.scope(lambda body: For(share, build.ZERO, _SHARES, body, parallel=True)):
        sums = _registers(builder, [build.const(0, INDEX, lanes)] * _STREAMS)
        first = builder.let("first", _START + share * _COUNT)
        with builder.loop("repeat", 0, _REPEATS), builder.loop("at", first, first + _COUNT, _STREAMS * lanes) as at:
            for stream, total in enumerate(sums):
                builder.store(total[()], total[()] + VectorLoad(_DATA, (at + stream * lanes,), build.ONE, lanes))
        _keep(builder, sums, share)


def _scalar_updates(builder: Builder, lanes: int) -> None:
    scale = builder.let("scale", build.cast(_DATA[0], _REAL))
    with builder.loop("repeat", 0, _REPEATS), builder.loop("at", 0, _ROW_LENGTH) as at:
        builder.store(_ROWS[0, at], _ROWS[0, at] + scale * _ROWS[1, at])


def _column_walk(builder: Builder, lanes: int) -> None:
    (total,) = _registers(builder, [build.ZERO])
    with builder.loop("repeat", 0, _REPEATS) as repeat, builder.loop("row", 0, _COLUMN_LENGTH) as row:
        builder.store(total[()], total[()] + _DATA[row * _COLUMN_PITCH + repeat % 8])
    _keep(builder, [total])
