"""Unrolling a loop so that its strided vectors move as transposed blocks, in registers or through a buffer."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polyc.ir import Body, Buffer, Const, Expr, For, Load, Prefetch, Stmt, build
from polyc.ir.analysis.bounds import constant_upper_bound
from polyc.ir.traversal import substitute
from polyc.vector.analysis.indices import ceil_div, constant
from polyc.vector.emitter import Emitter
from polyc.vector.registers.instructions import Instruction, Read, Registers, Write, as_statements, assign
from polyc.vector.registers.transposes import Columns, TransposedBlock, find_columns

#: A stage spans up to this many cache lines of each row.
_LINES_A_STAGE = 4

#: The processor's own prefetcher loses track of more rows than this.
_MOST_STREAMS = 80


def transpose_in_blocks(
    out: Emitter, loop: For, instructions: list[Instruction], registers: Registers
) -> tuple[Body, Expr] | None:
    """Code for the whole blocks of a loop with step 1 or -1, and the counter value at which it stops.

    for k in range(m):          =>   for k in range(0, m // 4 * 4, 4):
        s = f(s, A[i:i+4, k])            c0, c1, c2, c3 = transpose(A[i:i+4, k:k+4])
                                         s = f(f(f(f(s, c0), c1), c2), c3)
    """
    columns = find_columns(loop, instructions)
    if not columns.instructions:
        return None
    stage = _stage_length(out, loop, columns)
    if stage and (staged := find_columns(loop, instructions, stage)).instructions == columns.instructions:
        columns = staged
    else:
        stage = None
    is_safe = build.all_of(sorted(columns.conditions, key=repr))
    count = build.where(is_safe, (loop.stop - loop.start) * loop.step // columns.length, 0) * columns.length
    stop = loop.start + count * loop.step
    if stage:
        return out.collect(lambda: _write_staged(out, loop, instructions, registers, columns, stage, count)), stop
    body = as_statements(_unrolled(loop, instructions, registers, columns), loop.location)
    return (replace(loop, stop=stop, step=loop.step * columns.length, body=body),), stop


def _stage_length(out: Emitter, loop: For, columns: Columns) -> int | None:
    """The iterations in a stage, if so many rows are walked at once that they might evict one another."""
    cache, references = out.machine.caches[0], [instruction.ref for instruction in columns.instructions.values()]
    rows, way = sum(ref.lanes for ref in references), cache.size // cache.ways
    # A row that is written costs twice as much to lose.
    weight = rows + sum(
        instruction.ref.lanes for instruction in columns.instructions.values() if isinstance(instruction, Write)
    )
    pitches = [pitch * ref.buffer.dtype.size for ref in references if (pitch := constant(ref.step))]
    # Rows a multiple of the way size apart share one set of the cache, and those nearly so share a few.
    sets = min((len({row * pitch % way // cache.line for row in range(rows)}) for pitch in pitches), default=rows)
    if weight <= _MOST_STREAMS and weight <= max(sets, 2) * cache.ways:
        return None
    per_line = cache.line // min(ref.buffer.dtype.size for ref in references)
    line_bytes = per_line * sum(ref.lanes * ref.buffer.dtype.size for ref in references)
    length = per_line * max(1, min(_LINES_A_STAGE, cache.size // 2 // line_bytes))
    longest = constant_upper_bound((loop.stop - loop.start) * loop.step)
    return length if longest is None or longest > length else None


def _unrolled(loop: For, instructions: list[Instruction], registers: Registers, columns: Columns) -> list[Instruction]:
    before: list[Instruction] = []
    after: list[Instruction] = []
    vectors: dict[int, list[Load]] = {}
    for at, instruction in columns.instructions.items():
        block = TransposedBlock(loop, instruction.ref, columns.length, registers)
        if isinstance(instruction, Read):
            vectors[at] = block.load(before)
        else:
            vectors[at] = [
                registers.new(instruction.register.dtype, instruction.register.lanes) for _ in range(columns.length)
            ]
            block.store(vectors[at], after)
    for iteration in range(columns.length):
        before += _iteration(
            loop, instructions, {at: held[iteration] for at, held in vectors.items()}, loop.var + iteration * loop.step
        )
    return before + after


def _iteration(loop: For, instructions: list[Instruction], held: dict[int, Load], counter: Expr) -> list[Instruction]:
    """The instructions for one value of the counter. Those listed in `held` use that register in place of memory."""
    result: list[Instruction] = []
    for at, instruction in enumerate(instructions):
        if isinstance(instruction, Stmt):
            result.append(substitute(instruction, {loop.var: counter}))
        elif at not in held:
            result.append(replace(instruction, ref=instruction.ref.at(loop.var, counter)))
        elif isinstance(instruction, Read):
            result.append(assign(instruction.register, held[at], loop.location))
        else:
            result.append(assign(held[at], instruction.register, loop.location))
    return result


def _write_staged(
    out: Emitter,
    loop: For,
    instructions: list[Instruction],
    registers: Registers,
    columns: Columns,
    stage: int,
    count: Expr,
) -> None:
    """Transpose a stretch of each column into a buffer, compute there, and transpose the results back.

    Only the rows of one vector are then in use at a time, and each of their cache lines is used up at once.
    """
    kinds = {
        at: (instruction.register.dtype, instruction.register.lanes) for at, instruction in columns.instructions.items()
    }
    buffers = {
        kind: out.declare(
            Buffer(out.name("staged"), kind[0], (Const(list(kinds.values()).count(kind)), Const(stage)), lanes=kind[1])
        )
        for kind in dict.fromkeys(kinds.values())
    }
    slots = {at: [other for other in kinds if kinds[other] == kinds[at]].index(at) for at in kinds}
    count = out.bind("count", count)

    def cell(at: int, offset: Expr) -> Load:
        return buffers[kinds[at]][slots[at], offset]

    def write_stage(number: Expr) -> None:
        first = loop.start + number * stage * loop.step
        length = out.bind("length", build.minimum(count - number * stage, stage))

        def move(at: int, block_number: Expr) -> None:
            instruction, offset, moves = columns.instructions[at], block_number * columns.length, list[Instruction]()
            # The block is built in terms of the loop's counter, whose value is substituted at the end.
            block = TransposedBlock(loop, instruction.ref, columns.length, registers)
            cells = [cell(at, offset + n) for n in range(columns.length)]
            if isinstance(instruction, Read):
                loaded = block.load(moves)
                moves += [assign(into, column, loop.location) for into, column in zip(cells, loaded)]
            else:
                block.store(cells, moves)
            out.emit(*substitute(as_statements(moves, loop.location), {loop.var: first + offset * loop.step}))

        def compute(offset: Expr) -> None:
            out.emit(*_prefetches(out, loop, columns, first + stage * loop.step, offset, stage))
            done = _iteration(loop, instructions, {at: cell(at, offset) for at in kinds}, first + offset * loop.step)
            out.emit(*as_statements(done, loop.location))

        def move_all(kind: type) -> None:
            for at, instruction in columns.instructions.items():
                if isinstance(instruction, kind):
                    out.repeat(loop, build.ZERO, length // columns.length, partial(move, at))

        move_all(Read)
        out.repeat(loop, build.ZERO, length, compute)
        move_all(Write)

    out.repeat(loop, build.ZERO, ceil_div(count, stage), write_stage)


def _prefetches(out: Emitter, loop: For, columns: Columns, next_first: Expr, offset: Expr, stage: int) -> list[Stmt]:
    """While one stage computes, each iteration asks for one more line of the next."""
    prefetches: list[Stmt] = []
    for instruction in columns.instructions.values():
        ref = instruction.ref.at(loop.var, next_first)
        along = offset // ref.lanes * ref.lanes * (instruction.ref.loop_stride(loop) or 0)
        prefetches.append(Prefetch(ref.buffer, ref.indices, offset % ref.lanes * ref.step + along, 2, loop.location))
    return prefetches
