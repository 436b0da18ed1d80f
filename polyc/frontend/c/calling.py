"""A region as something that Python can call: dense arrays, checked subscripts, and arguments in the order of the C."""

from __future__ import annotations

from dataclasses import replace
from typing import Any

from polyc.frontend.c.arrays import Layout, reindex
from polyc.frontend.c.outlining import Version
from polyc.frontend.c.syntax.regions import Region
from polyc.frontend.c.syntax.scopes import Declaration
from polyc.frontend.interface import Argument, ArrayArgument, ScalarArgument, Size, Source, Translation
from polyc.ir import INDEX, Allocate, Buffer, Const, DType, Expr, Fault, Status, Var, build
from polyc.ir.traversal import find, free_vars, fresh_name, substitute

#: The example of a size that nothing hints at.
_TYPICAL_SIZE = 200


def translation_of(region: Region, version: Version) -> Translation:
    function, location = version.function, region.location
    estimates = dict(function.estimates)
    body = substitute(function.body, version.derived)
    taken = {var.name for var in find(function, Var)} | {buffer.name for buffer in find(function, Buffer)}
    subjects: list[tuple[Declaration, Var | Buffer | None]] = [(variable, None) for variable in version.constants]
    for layout in version.layouts:
        dense = _dense(layout, version, estimates, taken)
        subjects.append((layout.view.root, dense))
        body = _checked(body, substitute(layout.buffer, version.derived), dense, location)
    for allocation in find(body, Allocate):
        body = _checked(body, allocation.buffer, allocation.buffer, location)
    subjects += [(variable, buffer) for buffer, variable in version.references.items() if buffer in function.params]
    used = free_vars((*body, *version.arithmetic, *(subject for _, subject in subjects if subject)))
    for var in (var for var in used if var in version.variables):
        wide = Var(var.name, DType.FLOAT64) if var.dtype is DType.FLOAT32 else var  # so that a Python float will do
        body = substitute(body, {var: build.cast(wide, var.dtype)})
        subjects.append((version.variables[var], wide))
    subjects.sort(key=lambda pair: _order(pair[0]))

    samples = {var: Const(estimates.setdefault(var.name, _TYPICAL_SIZE)) for var in used if var.dtype is INDEX}
    arguments: list[Argument] = []
    sources: dict[Var | Buffer, Source] = {}
    for position, (variable, subject) in enumerate(subjects):
        if subject is None:
            arguments.append(ScalarArgument(INDEX, version.constants[variable], fixed=True))
        elif isinstance(subject, Var):
            value = subject.dtype.normalize(estimates.get(subject.name, 1))
            arguments.append(ScalarArgument(subject.dtype, value, symbolic=True))
            sources[subject] = Source("value", (position,))
        else:
            shape = [_extent(extent, f"{subject.name}_{axis}", samples) for axis, extent in enumerate(subject.shape)]
            arguments.append(ArrayArgument(subject.dtype, tuple(shape)))
            sources[subject] = Source("data", (position,))
            for axis, extent in enumerate(subject.shape):
                if isinstance(extent, Var) and extent not in version.variables:
                    sources.setdefault(extent, Source("extent", (position,), axis))
    function = replace(
        function,
        params=tuple(sources),
        body=body,
        assumptions=tuple(version.arithmetic),
        estimates=tuple(estimates.items()),
    )
    names = tuple(subject.name if subject else variable.name for variable, subject in subjects)
    return Translation(function, tuple(arguments), names, tuple(sources.values()))


def _dense(layout: Layout, version: Version, estimates: dict[str, int], taken: set[str]) -> Buffer:
    """The buffer in C order, with the extents that the source declares. The others are those of the array passed."""
    shape = []
    for axis, (declared, row, origin) in enumerate(zip(layout.declared, layout.rows, layout.origins)):
        extent = row if row is not None else declared if origin == build.ZERO else None
        if extent is None:
            extent = Var(fresh_name(f"{layout.buffer.name}_extent{axis}", taken))
            taken.add(extent.name)
            sizes = {var: Const(estimates.get(var.name, _TYPICAL_SIZE)) for var in version.inputs if var.dtype is INDEX}
            needed = (
                substitute(layout.ranges[axis][1] + substitute(origin, version.derived), sizes)
                if layout.ranges
                else None
            )
            estimates[extent.name] = int(needed.value) if isinstance(needed, Const) else _TYPICAL_SIZE
        shape.append(extent)
    return replace(layout.buffer, shape=tuple(shape), strides=None, overlap=None)


def _checked(body: Any, old: Buffer, new: Buffer, location: Any) -> Any:
    fault = Fault(Status.INDEX, f"index out of range for {new.label or new.name}", location)

    def guarded(indices: tuple[Expr, ...]) -> tuple[Expr, ...]:
        return tuple(build.guard(build.le(0, x) & build.lt(x, n), x, fault) for x, n in zip(indices, new.shape))

    return reindex(body, old, new, guarded)


def _extent(extent: Expr, name: str, samples: dict[Var, Const]) -> int | Size:
    example = substitute(extent, samples)
    value = int(example.value) if isinstance(example, Const) else _TYPICAL_SIZE
    return value if isinstance(extent, Const) else Size(name, value)


def _order(variable: Declaration) -> tuple[bool, int]:
    """The function's parameters come first, and then the rest as they are declared."""
    return _order(variable.owner) if variable.owner else (variable.kind != "parameter", variable.position)
