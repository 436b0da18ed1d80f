"""The arrays of numbers that a region reaches, each as a provisional buffer."""

from __future__ import annotations

from dataclasses import dataclass

from polyc.frontend.c.lowering.context import Context
from polyc.frontend.c.lowering.values import Element
from polyc.frontend.c.syntax.datatypes import Array, CType, Pointer, Record, Scalar, describe
from polyc.frontend.c.syntax.scopes import Declaration
from polyc.ir import Buffer, Expr, Load, build


@dataclass(frozen=True)
class Axis:
    """One subscript. `container` is the array or pointer that it applies to, and `item` is C for what it gives at 0."""

    container: Array | Pointer
    item: str


@dataclass(frozen=True)
class View:
    """All the elements that one pattern of subscripts and members reaches, such as `A[_][_]` or `points[_].x`.

    The first `tables` axes run over arrays of pointers, as in `double **`. `first` is C for the element at all zeros.
    """

    root: Declaration
    axes: tuple[Axis, ...]
    element: Scalar
    first: str
    tables: int
    has_members: bool

    @property
    def is_object(self) -> bool:
        """Is it a declared array, rather than memory behind a pointer?"""
        return isinstance(self.root.type, Array) and self.root.type.extent is not None and not self.tables

    @property
    def is_restricted(self) -> bool:
        return isinstance(self.root.type, Pointer) and self.root.type.restrict and not self.tables


class Views:
    def __init__(self, context: Context) -> None:
        self._context = context
        self._buffers: dict[tuple[Declaration, tuple[str, ...]], Buffer] = {}
        #: The arrays from outside the region.
        self.outside: dict[Buffer, View] = {}

    def allocate(self, array: Declaration, element: Scalar, shape: list[Expr]) -> Buffer:
        buffer = self._context.builder.allocate(array.name, element.dtype, shape)
        self._buffers[array, ("",) * len(shape)] = buffer
        return buffer

    def load(self, element: Element) -> Load:
        context = self._context
        if not isinstance(element.type, Scalar):
            context.fail(f"this element of '{element.root.spelling}' has {describe(element.type)}")
        pattern = tuple(step if isinstance(step, str) else "" for step in element.path)
        if (element.root, pattern) not in self._buffers:
            view = self._view(element.root, pattern)
            label = "_".join([element.root.name, *filter(None, pattern)])
            shape = (build.ONE,) * len(view.axes)
            buffer = Buffer(context.builder.name(label), element.type.dtype, shape, label=label)
            self._buffers[element.root, pattern], self.outside[buffer] = buffer, view
        return self._buffers[element.root, pattern][tuple(step for step in element.path if isinstance(step, Expr))]

    def _view(self, root: Declaration, pattern: tuple[str, ...]) -> View:
        ctype: CType = root.type
        spelling, axes, tables = root.spelling, [], 0
        for depth, name in enumerate(pattern):
            if isinstance(ctype, Record):
                ctype, spelling = ctype.members()[name], f"{spelling}.{name}"
                continue
            assert isinstance(ctype, Array | Pointer)
            if isinstance(ctype, Pointer) and depth:
                if tables != depth - 1 or any(pattern[:depth]):
                    self._context.fail(f"polyc cannot follow the pointers that are stored inside '{root.spelling}'")
                tables = depth
            spelling = f"{spelling}[0]"
            axes.append(Axis(ctype, spelling))
            ctype = ctype.target
        assert isinstance(ctype, Scalar)
        return View(root, tuple(axes), ctype, spelling, tables, any(pattern))
