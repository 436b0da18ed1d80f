"""External routines in a vector loop. Each active lane makes its own call, so the code around stays in vectors.

t = f(x[j] + 1)     =>    v = x[j:j+2] + 1
                          if mask[0]: t0 = f(v[0])
                          if mask[1]: t1 = f(v[1])
                          t = [t0, t1]
"""

from __future__ import annotations

from dataclasses import replace
from functools import partial

from polyc.ir import Const, Expr, External, Load, Shuffle, Store, Var, Window, build
from polyc.vector.emitter import Emitter, Unvectorizable
from polyc.vector.lanes.expressions import Lanes
from polyc.vector.lanes.stores import write_store


def write_external(out: Emitter, external: External, lanes: Lanes) -> None:
    is_plain = isinstance(external.cycles, Const) and not external.routine.effects and lanes.live == build.TRUE
    numbers = [operand for operand in external.operands if isinstance(operand, Expr)]
    if len(numbers) < len(external.operands) or not is_plain:
        raise Unvectorizable
    vectors = [out.let("operand", lanes.vector(number)) for number in numbers]
    active = out.bind("active", lanes.mask.vector())
    cells = [[out.register("lane", result.buffer.dtype) for result in external.results] for _ in range(lanes.count)]
    for lane, own in enumerate(cells):
        for cell in own:
            out.store(Load(cell), build.const(0, cell.dtype))
        call = replace(
            external,
            operands=tuple(Shuffle((vector,), (lane,)) for vector in vectors),
            results=tuple(Window(cell, reads=False, writes=True) for cell in own),
        )
        out.branch(build.TRUE if lanes.mask.is_full else Shuffle((active,), (lane,)), partial(out.emit, call))
    for result, column in zip(external.results, zip(*cells)):
        gathered = out.let("results", Shuffle(tuple(map(Load, column)), tuple(range(lanes.count))))
        value = Var(out.name("result"), gathered.dtype)
        store = Store(result.buffer, result.indices, value, external.location)
        write_store(out, store, [lanes.binding(value, gathered)])
