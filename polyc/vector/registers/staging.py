"""Two ways to run a loop whose columns move in blocks: straight from registers, or through a buffer."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polyc.ir import Body, Buffer, Const, Expr, For, Load, Prefetch, Stmt, build
from polyc.ir.analysis.bounds import constant_upper_bound
from polyc.ir.traversal import substitute
from polyc.vector.analysis.indices import ceil_div, constant
from polyc.vector.emitter import Emitter
from polyc.vector.registers.traces import Read, Registers, Step, Write, as_statements, assign
from polyc.vector.registers.transposes import Block, Columns, find_columns

#: A stage spans up to this many cache lines of each row.
_LINES_A_STAGE = 4

#: The processor's own prefetcher loses track of more rows than this.
_MOST_STREAMS = 80


def in_blocks(out: Emitter, loop: For, steps: list[Step], registers: Registers) -> tuple[Body, Expr] | None:
    """Code for the loop's first iterations, and the counter value at which it stops. The loop's step is 1 or -1."""
    columns = find_columns(loop, steps)
    if not columns.steps:
        return None
    stage = _stage_length(out, loop, columns)
    if stage and (staged := find_columns(loop, steps, stage)).steps == columns.steps:
        columns = staged
    else:
        stage = None
    is_safe = build.all_of(sorted(columns.conditions, key=repr))
    count = build.where(is_safe, (loop.stop - loop.start) * loop.step // columns.length, 0) * columns.length
    stop = loop.start + count * loop.step
    if stage:
        return out.collect(lambda: _write_staged(out, loop, steps, registers, columns, stage, count)), stop
    body = as_statements(_unrolled(loop, steps, registers, columns), loop.location)
    return (replace(loop, stop=stop, step=loop.step * columns.length, body=body),), stop


def _stage_length(out: Emitter, loop: For, columns: Columns) -> int | None:
    """The iterations in a stage, if so many rows are walked at once that they might evict one another."""
    cache, places = out.machine.caches[0], [step.place for step in columns.steps.values()]
    rows, way = sum(place.lanes for place in places), cache.size // cache.ways
    # A row that is written costs twice as much to lose.
    weight = rows + sum(step.place.lanes for step in columns.steps.values() if isinstance(step, Write))
    pitches = [pitch * place.buffer.dtype.size for place in places if (pitch := constant(place.step))]
    # Rows a multiple of the way size apart share one set of the cache, and those nearly so share a few.
    sets = min((len({row * pitch % way // cache.line for row in range(rows)}) for pitch in pitches), default=rows)
    if weight <= _MOST_STREAMS and weight <= max(sets, 2) * cache.ways:
        return None
    per_line = cache.line // min(place.buffer.dtype.size for place in places)
    line_bytes = per_line * sum(place.lanes * place.buffer.dtype.size for place in places)
    length = per_line * max(1, min(_LINES_A_STAGE, cache.size // 2 // line_bytes))
    longest = constant_upper_bound((loop.stop - loop.start) * loop.step)
    return length if longest is None or longest > length else None


def _unrolled(loop: For, steps: list[Step], registers: Registers, columns: Columns) -> list[Step]:
    before: list[Step] = []
    after: list[Step] = []
    vectors: dict[int, list[Load]] = {}
    for at, step in columns.steps.items():
        block = Block(loop, step.place, columns.length, registers)
        if isinstance(step, Read):
            vectors[at] = block.load(before)
        else:
            vectors[at] = [registers.new(step.register.dtype, step.register.lanes) for _ in range(columns.length)]
            block.store(vectors[at], after)
    for iteration in range(columns.length):
        before += _iteration(
            loop, steps, {at: held[iteration] for at, held in vectors.items()}, loop.var + iteration * loop.step
        )
    return before + after


def _iteration(loop: For, steps: list[Step], held: dict[int, Load], counter: Expr) -> list[Step]:
    """The steps for one value of the counter, with some of their columns `held` elsewhere."""
    result: list[Step] = []
    for at, step in enumerate(steps):
        if isinstance(step, Stmt):
            result.append(substitute(step, {loop.var: counter}))
        elif at not in held:
            result.append(replace(step, place=step.place.at(loop.var, counter)))
        elif isinstance(step, Read):
            result.append(assign(step.register, held[at], loop.location))
        else:
            result.append(assign(held[at], step.register, loop.location))
    return result


def _write_staged(
    out: Emitter, loop: For, steps: list[Step], registers: Registers, columns: Columns, stage: int, count: Expr
) -> None:
    """Transpose a stretch of each column into a buffer, compute there, and transpose the results back.

    Only the rows of one vector are then in use at a time, and each of their cache lines is used up at once.
    """
    kinds = {at: (step.register.dtype, step.register.lanes) for at, step in columns.steps.items()}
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
        first, length = (
            loop.start + number * stage * loop.step,
            out.bind("length", build.minimum(count - number * stage, stage)),
        )

        def move(at: int, block_number: Expr) -> None:
            step, offset, moves = columns.steps[at], block_number * columns.length, list[Step]()
            # The block is laid out along the loop's own counter, and then put in its place.
            block, cells = (
                Block(loop, step.place, columns.length, registers),
                [cell(at, offset + n) for n in range(columns.length)],
            )
            if isinstance(step, Read):
                loaded = block.load(moves)
                moves += [assign(into, column, loop.location) for into, column in zip(cells, loaded)]
            else:
                block.store(cells, moves)
            out.emit(*substitute(as_statements(moves, loop.location), {loop.var: first + offset * loop.step}))

        def compute(offset: Expr) -> None:
            out.emit(*_hints(out, loop, columns, first + stage * loop.step, offset, stage))
            done = _iteration(loop, steps, {at: cell(at, offset) for at in kinds}, first + offset * loop.step)
            out.emit(*as_statements(done, loop.location))

        def move_all(kind: type) -> None:
            for at, step in columns.steps.items():
                if isinstance(step, kind):
                    out.repeat(loop, build.ZERO, length // columns.length, partial(move, at))

        move_all(Read)
        out.repeat(loop, build.ZERO, length, compute)
        move_all(Write)

    out.repeat(loop, build.ZERO, ceil_div(count, stage), write_stage)


def _hints(out: Emitter, loop: For, columns: Columns, next_first: Expr, offset: Expr, stage: int) -> list[Stmt]:
    """While one stage computes, each iteration asks for one more line of the next."""
    hints: list[Stmt] = []
    for step in columns.steps.values():
        place = step.place.at(loop.var, next_first)
        along = offset // place.lanes * place.lanes * (step.place.velocity(loop) or 0)
        hints.append(Prefetch(place.buffer, place.indices, offset % place.lanes * place.step + along, 2, loop.location))
    return hints
