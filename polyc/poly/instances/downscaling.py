"""A program small enough to draw: its sizes fixed, its loops cut short, and its tiles shrunk to match."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from math import prod

import islpy as isl

from polyc.ir import INDEX, Const, Expr, Op, Var, build
from polyc.ir.algebra import Linear, linear
from polyc.ir.traversal import find, free_vars, rewrite, substitute
from polyc.poly import sets
from polyc.poly.cost.sizes import UNKNOWN_SIZE
from polyc.poly.model.scop import Scop, Statement, subscript_vars
from polyc.poly.plan import Plan
from polyc.poly.tree import Leaf

#: What a picture holds: instances in all, and iterations of one loop if it is whole, and if it is cut.
_MOST_INSTANCES, _LONGEST_WHOLE, _LONGEST_CUT = 1300, 24, 12

#: The most instances that a size given by the user may lead to, and the iterations shown near an illegal pair.
_MOST_REQUESTED, _AROUND_A_WITNESS = 20_000, 8

#: In a deeper nest, the outer loops keep one iteration.
_MOST_LOOPS = 8

Point = tuple[int, ...]


@dataclass(frozen=True, eq=False)
class Downscaled:
    """`scop` has the `sizes` put in, and only the instances in `windows`: for each statement, the values that each
    counter may take. `extent` is the length to which loops were cut, or None if the program is whole.
    """

    scop: Scop
    sizes: Mapping[Var, Expr]
    windows: Mapping[str, tuple[tuple[int, ...], ...]]
    extent: int | None


def unsplit(scop: Scop) -> Scop:
    """The scop with the parts of each split statement put together again, unless later steps made them differ."""
    families: dict[str, list[Statement]] = {}
    for statement in scop.statements.values():
        families.setdefault(statement.origin, []).append(statement)
    statements: dict[str, Statement] = {}
    for origin, (first, *others) in families.items():
        if not others or not all(_is_alike(first, other) for other in others):
            statements |= {part.name: part for part in (first, *others)}
            continue
        common = tuple(c for c in first.conditions if all(c in other.conditions for other in others))
        either = build.any_of(build.all_of(c for c in part.conditions if c not in common) for part in (first, *others))
        conditions = common if sets.where(*common).is_subset(sets.where(either)) else (*common, either)
        source = Leaf(origin, first.source.levels)
        statements[origin] = replace(first, name=origin, conditions=conditions, source=source)
    return replace(scop, statements=statements, folds=())


def whole_of(part: Statement, scop: Scop) -> Statement | None:
    """The statement of a scop that this one is, or was split from."""
    whole = scop.statements.get(part.name) or scop.statements.get(part.origin)
    return whole if whole is not None and _is_alike(part, whole) else None


def orders(plan: Plan, scop: Scop) -> bool:
    """Is the plan an order of just this scop's statements? A step that rewrites statements makes another program."""
    wholes = {whole_of(part, scop) for part in plan.scop.statements.values()}
    return wholes == set(scop.statements.values())


def downscale(
    scop: Scop,
    names: Sequence[str],
    extent: int | None = None,
    around: Sequence[tuple[str, Point]] = (),
    allowed: isl.Set = sets.UNIVERSE,
) -> Downscaled:
    """These statements, each near its first instance or `around` some given ones, at sizes that are `allowed`."""
    sizes = _sizes(scop, allowed)
    fixed = [_with_sizes(scop.statements[name], sizes) for name in names]
    bounds = {s.name: _bounds(s) for s in fixed if not s.domain.is_empty()}
    lengths = [[high - low + 1 for low, high in box] for box in bounds.values()]
    if extent and _instances(lengths, extent) > _MOST_REQUESTED:
        raise ValueError(f"a picture of size {extent} would have more than {_MOST_REQUESTED:,} points")
    extent = extent or min(_fitting_extent(lengths), _AROUND_A_WITNESS if around else _LONGEST_WHOLE)
    windows, statements = {}, {}
    for statement in (s for s in fixed if s.name in bounds):
        own = [(name, point) for name, point in around if name == statement.name]
        centres = [dict(zip(scop.statements[name].labels, point)) for name, point in own or around]
        windows[statement.name] = window = _window(statement, bounds[statement.name], extent, centres)
        limits = tuple(_among(var, values) for var, values in zip(statement.iterators, window))
        statements[statement.name] = replace(statement, conditions=statement.conditions + limits)
    is_whole = lengths == [list(map(len, window)) for window in windows.values()]
    small = replace(scop, statements=statements, context=sets.UNIVERSE, memo={})
    return Downscaled(small, sizes, windows, None if is_whole else extent)


def tile_quotients(value: Expr, statement: Statement) -> list[Op]:
    """The terms ⌊e / size⌋ that steps have put into the value of a loop. A loop with any counts tiles."""
    own = {op for level in statement.source.levels for op in find(level.value, Op)}
    return [atom for atom in linear(value).terms if isinstance(atom, Op) and _divisor(atom) and atom not in own]


def tile_scale(plans: Iterable[Plan], extent: int) -> dict[int, int]:
    """Tile size -> the size to draw, so that several fit in `extent`. A tile of tiles is twice as large as those."""
    chains: dict[tuple[str, Expr], set[int]] = {}
    for plan in plans:
        for leaf in plan.tree.leaves:
            statement = plan.scop.statements[leaf.statement]
            for quotient in (q for level in leaf.levels for q in tile_quotients(level.value, statement)):
                chains.setdefault((leaf.statement, quotient.args[0]), set()).add(_divisor(quotient))
    heights: dict[int, int] = {}
    for size in sorted({size for chain in chains.values() for size in chain}):
        below = (heights[other] for chain in chains.values() if size in chain for other in chain if other < size)
        heights[size] = 1 + max(below, default=-1)
    unit = max(2, min(4, extent >> (1 + max(heights.values(), default=0))))
    return {size: unit << height for size, height in heights.items() if size > max(unit << height, extent // 2)}


def with_small_tiles(expr: Expr, scale: Mapping[int, int]) -> Expr:
    """A loop's value, or a condition that splits a statement at a tile's edge, with other tile sizes."""

    def in_tiles(form: Linear) -> Linear:
        """size·⌊e / size⌋ + size, the end of a tile, is a distance measured in tiles."""
        sizes = {atom: _divisor(atom) for atom, c in form.terms.items() if _divisor(atom) and c % _divisor(atom) == 0}
        sizes = {atom: size for atom, size in sizes.items() if size in scale}
        if not sizes:
            return form
        size = max(sizes.values())
        terms = {atom: c // sizes[atom] * scale[sizes[atom]] if atom in sizes else c for atom, c in form.terms.items()}
        return Linear(terms, form.constant + round(form.constant / size) * (scale[size] - size))

    def edges(node: Expr) -> Expr | None:
        if isinstance(node, Op) and node.name in ("lt", "le", "eq", "ne") and node.args[0].dtype is INDEX:
            return build.op(node.name, in_tiles(linear(node.args[0] - node.args[1])).expr(), 0)
        return None

    def quotients(node: Expr) -> Expr | None:
        return node.args[0] // scale[_divisor(node)] if isinstance(node, Op) and _divisor(node) in scale else None

    return rewrite(rewrite(expr, edges), quotients) if scale else expr


def _divisor(expr: object) -> int:
    """d for ⌊e / d⌋, and otherwise 0."""
    is_quotient = isinstance(expr, Op) and expr.name == "floordiv" and isinstance(expr.args[1], Const)
    return int(expr.args[1].value) if is_quotient else 0  # type: ignore[attr-defined]


def _sizes(scop: Scop, allowed: isl.Set) -> dict[Var, Expr]:
    """A value for each parameter: that of the example arguments, where the program and `allowed` admit it."""
    remaining = sets.to_condition(scop.context & allowed)
    parameters = dict.fromkeys(free_vars(remaining))
    for statement in scop.statements.values():
        used = free_vars((*statement.conditions, *(c for access in statement.accesses for c in access.conditions)))
        own = {var for a in statement.accesses for var in (*a.hidden, *subscript_vars(len(a.indices)))}
        parameters |= {var: None for var in used if var not in own and var not in statement.iterators}
    sizes: dict[Var, Expr] = {}
    for var in parameters:
        value = scop.estimates.get(var.name, UNKNOWN_SIZE if var.dtype is INDEX else 1)
        sizes[var] = build.const(value, var.dtype)
        possible = sets.where(remaining)
        if var.dtype is INDEX and not possible.is_empty() and sets.where(substitute(remaining, sizes)).is_empty():
            sizes[var] = build.const(sets.sample(possible, [var])[var])
        remaining = substitute(remaining, sizes)
    return sizes


def _with_sizes(statement: Statement, sizes: Mapping[Var, Expr]) -> Statement:
    levels = (replace(level, value=substitute(level.value, sizes)) for level in statement.source.levels)
    conditions, body = substitute(statement.conditions, sizes), substitute(statement.body, sizes)
    return replace(statement, conditions=conditions, body=body, source=statement.source.with_levels(levels))


def _bounds(statement: Statement) -> list[tuple[int, int]]:
    return [
        (int(sets.least(statement.domain, v)), int(sets.greatest(statement.domain, v))) for v in statement.iterators
    ]


def _is_alike(a: Statement, b: Statement) -> bool:
    return (a.iterators, a.body, a.source.levels) == (b.iterators, b.body, b.source.levels)


def _instances(lengths: Sequence[Sequence[int]], extent: int) -> int:
    return sum(prod(min(extent, length) for length in box[-_MOST_LOOPS:]) for box in lengths)


def _fitting_extent(lengths: Sequence[Sequence[int]]) -> int:
    longest = max((length for box in lengths for length in box), default=1)
    extents = (*[longest] * (longest <= _LONGEST_WHOLE), _LONGEST_CUT, 8, 6, 4, 3)
    return next((extent for extent in extents if _instances(lengths, extent) <= _MOST_INSTANCES), 2)


def _window(
    statement: Statement, bounds: Sequence[tuple[int, int]], extent: int, centres: Sequence[Mapping[str, int]]
) -> tuple[tuple[int, ...], ...]:
    first = sets.as_set(statement.domain, statement.iterators).lexmin().sample_point()
    window = []
    for axis, (low, high) in enumerate(bounds):
        anchor = first.get_coordinate_val(isl.dim_type.set, axis).to_python()
        label = statement.labels[axis]
        wanted = sorted({max(low, min(centre[label], high)) for centre in centres if label in centre} or {anchor})
        if axis < len(bounds) - _MOST_LOOPS:
            values = set(wanted)
        elif high - low < extent:
            values = set(range(low, high + 1))
        elif 0 <= wanted[0] and wanted[-1] < extent - 1:
            values = set(range(extent))  # all statements then stop at the same value, as they would at a small size
        else:
            length = max(1, extent // len(wanted)) if wanted[-1] - wanted[0] > extent // 2 else extent
            middles = wanted if length < extent else [(wanted[0] + wanted[-1] + 1) // 2]
            starts = (max(low, min(middle - length // 2, high + 1 - length)) for middle in middles)
            values = {*wanted, *(start + offset for start in starts for offset in range(length))}
        window.append(tuple(sorted(value for value in values if low <= value <= high)))
    return tuple(window)


def _among(var: Var, values: Sequence[int]) -> Expr:
    starts, ends = ([value for value in values if value + step not in values] for step in (-1, 1))
    return build.any_of(build.le(start, var) & build.le(var, end) for start, end in zip(starts, ends))
