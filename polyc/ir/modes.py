"""How far a function's floating-point results may stray from its source. docs/floating-point.md has the rules."""

from __future__ import annotations

from enum import IntEnum


class FloatMode(IntEnum):
    """Each mode allows all that the one before it does. In none is a value assumed to be finite or normal."""

    #: Every operation rounds as written and in order, and math functions are the C library's.
    STRICT = 0
    #: A sum over a loop may take its terms in any order, and fuse their products. Math functions are polyc's own.
    DEFAULT = 1
    #: Any product may be reordered or fused into an add, and a division may become a product with a reciprocal.
    FAST = 2

    @staticmethod
    def of(strict: bool = False, fastmath: bool = False) -> FloatMode:
        """The mode that a user's two options select."""
        if strict and fastmath:
            raise ValueError("strict and fastmath contradict each other; give at most one")
        return FloatMode.STRICT if strict else FloatMode.FAST if fastmath else FloatMode.DEFAULT

    @property
    def is_strict(self) -> bool:
        return self is FloatMode.STRICT

    @property
    def is_fast(self) -> bool:
        return self is FloatMode.FAST
