"""What a statement reads and writes, as its schedule sees it: after packing, and in terms of the loop counters."""

from __future__ import annotations

from dataclasses import dataclass
from math import gcd, prod

import numpy as np

from polyc.ir import Buffer, Expr, Load, Var
from polyc.ir.linear import linear
from polyc.ir.traversal import substitute
from polyc.poly.cost.geometry import Geometry
from polyc.poly.cost.sizes import IRREGULAR, slopes, typical_shape, typical_strides
from polyc.poly.model import Access, Model

LINE = 64
PAGE = 4096


@dataclass(frozen=True, eq=False)
class Stream:
    """Accesses to one buffer that differ by constants alone, as those of a stencil do.

    For each depth: `steps` is the distance in elements between consecutive iterations of that loop, and `varies`
    whether there is any. In one run of that loop, it touches `elements` elements in lines of `bytes` bytes, in
    contiguous runs of `run_bytes`; and since those lines favour some sets of a cache, it takes up `room` there.
    """

    buffer: Buffer
    key: tuple
    loads: tuple[Load, ...]
    writes: bool
    steps: tuple[float, ...]
    varies: tuple[bool, ...]
    elements: np.ndarray
    bytes: np.ndarray
    room: np.ndarray
    run_bytes: np.ndarray


def streams(model: Model, shape: Geometry) -> tuple[Stream, ...]:
    statement = shape.placement.statement
    if ("streams", shape) not in statement.memo:
        groups: dict[tuple, list[tuple[Access, tuple[Expr, ...]]]] = {}
        for access in statement.accesses:
            indices = substitute(access.indices, shape.placement.solution)
            key = (access.buffer.name, *(frozenset(linear(index).terms.items()) for index in indices))
            groups.setdefault(key, []).append((access, indices))
        statement.memo["streams", shape] = tuple(_stream(model, shape, key, group) for key, group in groups.items())
    return statement.memo["streams", shape]


def _stream(model: Model, shape: Geometry, key: tuple, group: list[tuple[Access, tuple[Expr, ...]]]) -> Stream:
    access, indices = group[0]
    buffer, counters, size = access.buffer, shape.placement.counters, access.buffer.dtype.size
    strides = np.abs(np.array(typical_strides(buffer, model), dtype=float))
    local, overall = (_matrix(indices, counters, local) for local in (True, False))
    steps = np.abs(strides @ local)
    varies = np.abs(overall).sum(axis=0) > 0
    halos = [np.ptp([linear(member[axis]).constant for _, member in group]) for axis in range(len(indices))]
    # spans[d, axis]: the range of each subscript in one run of loop d.
    spans = np.ptp(shape.corners @ overall.T, axis=1) + 1 + halos
    limits = np.array([_extent_limit(model, buffer, axis, index, access) for axis, index in enumerate(indices)])
    spans = np.minimum(np.where(np.isfinite(limits) & _is_hidden(indices, access), limits, spans), limits)
    counts = np.ptp(shape.corners, axis=1) + 1
    most = np.prod(np.where(varies, counts, 1), axis=1) * prod(halo + 1 for halo in halos)
    elements = np.prod(spans, axis=1) if access.hidden else np.minimum(np.prod(spans, axis=1), most)
    run = _contiguous(spans, strides) if len(indices) else np.ones(len(counts))
    if len(indices) == 1 and not access.hidden:  # a flattened array: its rows show only in the loops' steps
        run = np.minimum(
            run, np.prod(np.where(varies & (steps * size < LINE), counts * np.maximum(steps, 1), 1), axis=1) + halos[0]
        )
    density = (
        np.minimum(1, elements / np.prod(spans, axis=1))
        if len(indices) != 1
        else 1 / max(1.0, min(steps[varies], default=1.0))
    )
    run_bytes = run * size
    rows = np.maximum(elements / np.maximum(run * density, 1), 1)
    touched = rows * (run_bytes + LINE - size) if len(indices) else np.zeros(len(counts))
    pitch = min((int(stride) * size for stride in (*strides, *steps) if stride * size >= LINE), default=LINE)
    room = (
        touched
        if buffer in model.temporaries
        else np.where(rows > 4, np.maximum(touched, rows * gcd(pitch, PAGE)), touched)
    )
    loads = tuple(Load(member.buffer, member.indices) for member, _ in group if not member.writes)
    writes = any(member.writes for member, _ in group)
    return Stream(buffer, key, loads, writes, tuple(steps), tuple(varies), elements, touched, room, run_bytes)


def _matrix(indices: tuple[Expr, ...], counters: tuple[Var, ...], local: bool) -> np.ndarray:
    rows = [[slope.get(counter, 0) for counter in counters] for slope in (slopes(index, local) for index in indices)]
    return np.array(rows, dtype=float).reshape(len(indices), len(counters))


def _is_hidden(indices: tuple[Expr, ...], access: Access) -> np.ndarray:
    """Does the subscript run with a loop inside an opaque statement?"""
    return np.array([any(var in access.hidden for var in slopes(index, False)) for index in indices], dtype=bool)


def _extent_limit(model: Model, buffer: Buffer, axis: int, index: Expr, access: Access) -> float:
    if ring := model.ring_size(buffer, axis):
        return ring
    bounded = (
        access.hidden
        or IRREGULAR in slopes(index, False).values()
        or not all(isinstance(a, Var) for a in linear(index).terms)
    )
    return typical_shape(buffer, model)[axis] if bounded else np.inf


def _contiguous(spans: np.ndarray, strides: np.ndarray) -> np.ndarray:
    """The elements in one contiguous run: an axis joins it while the run so far nearly reaches its stride."""
    run = np.ones(len(spans))
    for axis in np.argsort(strides, kind="stable"):
        run = np.where(strides[axis] <= run * 1.05 + 2, run + (spans[:, axis] - 1) * strides[axis], run)
    return run
