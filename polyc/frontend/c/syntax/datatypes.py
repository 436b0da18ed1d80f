"""C's types, and its rules for mixing numbers."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

from polyc.ir import BOOL, DType


@dataclass(frozen=True)
class Scalar:
    """An arithmetic type. `spelling` is its name in C."""

    dtype: DType
    spelling: str = field(compare=False)


@dataclass(frozen=True)
class Pointer:
    target: CType
    restrict: bool = False


@dataclass(frozen=True)
class Array:
    """`extent` is the syntax tree of the size, if one is given, and `scope` is where its names are to be found."""

    target: CType
    extent: Any
    scope: Any = field(compare=False)


@dataclass(frozen=True, eq=False)
class Record:
    """A structure. Its members are found on demand, since it may be completed later or refer to itself."""

    members: Callable[[], Mapping[str, CType]]


@dataclass(frozen=True)
class Foreign:
    """A type that polyc cannot compute with, and its description for an error message."""

    description: str


CType = Scalar | Pointer | Array | Record | Foreign

VOID = Foreign("type void")
TRUTH = Scalar(BOOL, "_Bool")
INT, UNSIGNED = Scalar(DType.INT32, "int"), Scalar(DType.UINT32, "unsigned int")
LONG, SIZE = Scalar(DType.INT64, "long"), Scalar(DType.UINT64, "unsigned long")
FLOAT, DOUBLE = Scalar(DType.FLOAT32, "float"), Scalar(DType.FLOAT64, "double")

_NAMED: dict[str, Scalar | Foreign] = {
    "void": VOID,
    "_Bool": TRUTH,
    "bool": TRUTH,
    "float": FLOAT,
    "double": DOUBLE,
    "char": Scalar(DType.INT8, "char"),
    "short": Scalar(DType.INT16, "short"),
    "": INT,
    "long": LONG,
    "long long": Scalar(DType.INT64, "long long"),
}


@dataclass(frozen=True)
class Dialect:
    """What the C compiler's target and options decide. Pointers and `long` have 64 bits."""

    char_is_signed: bool = True
    strict_aliasing: bool = True
    signed_overflow_wraps: bool = False
    openmp: bool = False
    #: Do names such as `sqrt` mean the standard functions?
    has_library: bool = True
    #: May the dynamic linker replace a function that the file defines?
    interposes: bool = False
    #: Why no region can be compiled under these options, if that is so.
    obstacle: str = ""

    def named_type(self, names: list[str]) -> CType:
        """The type that a list of keywords such as `unsigned long int` names."""
        base = _NAMED.get(" ".join(name for name in names if name not in ("signed", "unsigned", "int")))
        if not isinstance(base, Scalar):
            return base or Foreign(f"type {' '.join(names)}")
        unsigned = DType[f"UINT{base.dtype.bits}"]
        if "unsigned" in names:
            return Scalar(unsigned, f"unsigned {base.spelling}")
        if base.spelling != "char":
            return base
        if "signed" in names:
            return replace(base, spelling="signed char")
        return base if self.char_is_signed else replace(base, dtype=unsigned)

    def never_wraps(self, dtype: DType) -> bool:
        """Does index arithmetic give this integer type's results? It does wherever overflow is undefined."""
        return dtype.is_signed and not self.signed_overflow_wraps

    def may_alias(self, first: DType, second: DType) -> bool:
        """May one object be accessed as both types? C allows that for characters, and across signedness."""
        if not self.strict_aliasing or 1 in (first.size, second.size):
            return True
        return (first.is_float, first.size) == (second.is_float, second.size)


def promoted(scalar: Scalar) -> Scalar:
    return INT if scalar.dtype.size < 4 else scalar


def common_type(first: Scalar, second: Scalar) -> Scalar:
    """The usual arithmetic conversions: floats win, then the wider type, then the unsigned one."""
    return max(promoted(first), promoted(second), key=lambda t: (t.dtype.is_float, t.dtype.size, t.dtype.kind == "u"))


def describe(ctype: CType) -> str:
    match ctype:
        case Scalar():
            return f"type {ctype.spelling}"
        case Foreign():
            return ctype.description
    return {Pointer: "a pointer type", Array: "an array type", Record: "a structure type"}[type(ctype)]
