"""A region as functions of the loop IR, each with the conditions under which it may stand in for the C."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace

from polyc.errors import UnsupportedError
from polyc.frontend.c.analysis.callers import Constants, Sizes, guess_sizes
from polyc.frontend.c.arrays import UNBOUNDED, Arrays, DoubtfulAssumption, Layout, shape_arrays
from polyc.frontend.c.lowering.drafts import Draft, draft
from polyc.frontend.c.lowering.strides import strides
from polyc.frontend.c.lowering.values import Number
from polyc.frontend.c.syntax.datatypes import Dialect, Pointer, Scalar
from polyc.frontend.c.syntax.regions import Region
from polyc.frontend.c.syntax.scopes import Declaration
from polyc.ir import INDEX, Body, Buffer, Const, DType, Expr, FloatMode, Function, Op, Var, build
from polyc.ir.analysis.verifier import verify
from polyc.ir.traversal import find, free_buffers, free_vars, substitute


@dataclass(frozen=True)
class Version:
    """One translation of a region, for some or all values of its sizes."""

    function: Function
    constants: Constants
    #: C for the parameters that are read where the region stands, and formulas for those that follow from them.
    inputs: Mapping[Var, str]
    derived: Mapping[Var, Expr]
    #: The variable behind each parameter that is one.
    variables: Mapping[Var, Declaration]
    references: Mapping[Buffer, Declaration]
    layouts: list[Layout]
    #: Scalars that an array might overlap, and whether the region writes each.
    exposed: Mapping[Declaration, bool]
    #: Conditions in C, to test first and in order, and conditions on the parameters.
    requirements: list[str]
    conditions: list[Expr]
    #: Those of the conditions that keep unsigned arithmetic from wrapping.
    arithmetic: list[Expr]
    epilogue: Body
    #: Scalars that the region declares for the code after it.
    survivors: list[Declaration]
    #: C for each statement that leaves the region, by the number that the kernel reports.
    departures: Mapping[int, str]

    @property
    def has_exact_shapes(self) -> bool:
        """Is each array a declared one, so that all its elements exist whether or not the region touches them?"""
        return all(each.view.is_object and None not in each.declared for each in self.layouts)


def outline(region: Region, mode: FloatMode = FloatMode.DEFAULT) -> list[Version]:
    """The versions of a region, in the order to try them. Raises UnsupportedError if it cannot be translated."""
    sizes, versions = _sizes(region), list[Version]()
    # A stride that is known only at run time is most often 1, and its loop is then contiguous.
    ones = dict.fromkeys(strides(draft(region, {}, may_assume=True)), 1)
    wanted = [each for known in sizes.versions for each in ({**ones, **known}, known)]
    for constants in (each for position, each in enumerate(wanted) if each not in wanted[:position]):
        version = _specialized(region, constants, sizes.typical, mode)
        if all(version.constants != other.constants for other in versions):
            versions.append(version)
    return versions


def outline_once(region: Region, mode: FloatMode, symbolic: bool) -> Version:
    """One version, for the sizes on which all calls in the file agree, or else for any."""
    sizes = _sizes(region)
    version = _specialized(region, {} if symbolic else sizes.common, sizes.typical, mode)
    for number, text in version.departures.items():
        place = region.unit.tokens.location(region.opening + number)
        raise UnsupportedError(f"'{text}' would leave the region, which only 'polyc cc' can follow", place)
    return version


def _sizes(region: Region) -> Sizes:
    context = draft(region, {}, may_assume=True).context
    # The extents of variable-length arrays are sizes too, though the region may not name them.
    names = dict.fromkeys([*context.entries, *filter(None, region.definition.parameters[1])])
    return guess_sizes(region, [name for name in names if _is_integer(name) and name not in context.assigned])


def _specialized(region: Region, constants: Constants, typical: Constants, mode: FloatMode) -> Version:
    try:
        return _version(draft(region, constants, may_assume=True), constants, typical, mode)
    except DoubtfulAssumption:
        return _version(draft(region, constants, may_assume=False), constants, typical, mode)


def _identity(region: Region, sizes: Constants, constants: Constants, layouts: list[Layout]) -> str:
    """The region's tokens, its sizes and its arrays as they are declared. Tuning records are kept under this text."""
    numbers = sorted(f"{name.name}{'=' if name in constants else '~'}{value}" for name, value in sizes.items())
    arrays = {
        f"{each.view.root.name}:{each.buffer.dtype.numpy}{[x.value for x in each.declared if isinstance(x, Const)]}"
        for each in layouts
    }
    return " ".join([*(region.unit.tokens.words[position] for position in region.span), *numbers, *sorted(arrays)])


def _is_integer(variable: Declaration) -> bool:
    return isinstance(variable.type, Scalar) and variable.type.dtype.is_integer


def _version(draft: Draft, constants: Constants, typical: Constants, mode: FloatMode) -> Version:
    context, region = draft.context, draft.context.region

    def variables() -> dict[Var, Declaration]:
        numbers = {name: value.expr for name, value in context.entries.items() if isinstance(value, Number)}
        return {expr: name for name, expr in numbers.items() if isinstance(expr, Var)}

    arrays = shape_arrays(draft, {var: typical[name] for var, name in variables().items() if name in typical})
    arrays = _grouped(arrays, region.unit.dialect)
    buffers = [buffer for buffer in draft.references if buffer in free_buffers(arrays.body)]
    buffers = [*(layout.buffer for layout in arrays.layouts), *buffers]
    function = Function(
        region.definition.name,
        (*free_vars((*arrays.body, *buffers)), *buffers),
        arrays.body,
        mode,
        estimates=tuple((var.name, value) for var, value in arrays.estimates.items()),
        location=region.location,
        identity=_identity(region, {**typical, **constants}, constants, arrays.layouts),
    )
    conditions = [*_small_products(arrays.arithmetic)]
    conditions += [build.eq(var, extent) for var, extent in context.equalities] + arrays.conditions
    bounds = (bound for layout in arrays.layouts for pair in layout.ranges or () for bound in pair)
    for var in find((*conditions, *bounds), Var):  # so that the tests themselves cannot overflow
        if var.dtype is INDEX and var in context.inputs and var not in context.ranges:
            conditions.insert(0, build.lt(-UNBOUNDED, var) & build.lt(var, UNBOUNDED))
    scalars = [name for name in (*context.entries, *draft.references.values()) if isinstance(name.type, Scalar)]
    departures = draft.statements.departures
    outside = [name for name in scalars if name not in (*draft.statements.survivors, departures.variable)]
    used = [*outside, *(layout.view.root for layout in arrays.layouts)]
    return Version(
        verify(function),
        {name: value for name, value in context.constants.items() if name in context.entries},
        context.inputs,
        arrays.derived,
        variables(),
        draft.references,
        arrays.layouts,
        {name: name in context.assigned for name in outside if draft.surroundings.escapes(name)},
        [*dict.fromkeys(guard for name in used for guard in _guards(name, draft)), *context.requirements],
        conditions,
        arrays.arithmetic,
        draft.epilogue,
        draft.statements.survivors,
        departures.texts,
    )


def _small_products(conditions: list[Expr]) -> Iterator[Expr]:
    """Tests that no product in the conditions overflows. They multiply in floating point, inner products first."""
    products = [node for node in find(tuple(conditions), Op) if node.name == "mul" and node.dtype is INDEX]
    for product in sorted(products, key=lambda node: len(find(node, Op))):
        left, right = (build.cast(factor, DType.FLOAT64) for factor in product.args)
        yield build.lt(build.op("abs", left * right), 2.0**56)


def _guards(variable: Declaration, draft: Draft) -> list[str]:
    """What must hold before a variable can be read where the region stands. The region might never have read it."""
    region, owner = draft.context.region, variable.owner
    if owner is not None:
        return [*_guards(owner, draft), *([owner.spelling] if isinstance(owner.type, Pointer) else [])]
    if region.scope.find(variable.name) is not variable or variable.position > region.opening:
        draft.context.fail(
            f"a function that the region calls uses '{variable.name}', which is out of the region's sight"
        )
    if variable.kind == "static":
        region.unit.check_declarations(variable.name)
    return []


def _grouped(arrays: Arrays, dialect: Dialect) -> Arrays:
    """Where no test can tell whether arrays overlap, mark them as possibly overlapping."""
    grouped = {
        layout.buffer
        for unknown in arrays.layouts
        if unknown.ranges is None and not unknown.view.is_object
        for other in arrays.layouts
        if (unknown.is_written or other.is_written) and (other is unknown or _may_overlap(unknown, other, dialect))
        for layout in (unknown, other)
    }
    renamed = {buffer: replace(buffer, overlap="pointers") for buffer in grouped}
    layouts = [replace(layout, buffer=renamed.get(layout.buffer, layout.buffer)) for layout in arrays.layouts]
    return replace(arrays, body=substitute(arrays.body, renamed), layouts=layouts)


def _may_overlap(first: Layout, second: Layout, dialect: Dialect) -> bool:
    if first.view.root is second.view.root:  # members of one array of structures
        return False
    # C lets two pointers meet, though one is `restrict`, if the other is based on it: as a parameter, it cannot be.
    pair = (first.view, second.view)
    is_separate = any(view.is_restricted for view in pair) and all(
        view.is_restricted or view.is_object or view.root.kind == "parameter" for view in pair
    )
    return not is_separate and dialect.may_alias(first.buffer.dtype, second.buffer.dtype)
