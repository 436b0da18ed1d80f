"""What a translation takes for granted, to be confirmed once the whole function is known.

Most integers are far from overflow, and most scalars of two types behave alike in both. A function is first translated
as if that were so. If a guess is refuted, it is translated again, with careful code in that one place.
"""

from __future__ import annotations

from collections.abc import Hashable
from typing import NamedTuple

from polyc.frontend.python.state.values import Number
from polyc.ir import Op


class Guess(NamedTuple):
    """That the exact result of `operation` fits in 64 bits. A guess without one is already known to be wrong."""

    subject: Hashable
    operation: Op | None


class Guesses:
    def __init__(self) -> None:
        #: The subjects that earlier translations guessed wrong about.
        self.refuted: set[Hashable] = set()
        self.made: list[Guess] = []

    def fits(self, subject: Hashable, operation: Op) -> bool:
        """Guess that the operation does not overflow, unless that has been refuted."""
        if subject not in self.refuted:
            self.made.append(Guess(subject, operation))
        return subject not in self.refuted

    def refute(self, *subjects: Hashable) -> None:
        self.made += [Guess(subject, None) for subject in subjects]

    def refute_mixture(self, number: Number) -> None:
        """The number is used in a way that depends on its true type."""
        if number.mixture is not None:
            self.refute(*number.mixture.origins)

    def require_exact(self, number: Number) -> None:
        """The number is used in a way that depends on its true value alone."""
        if number.mixture is not None and not all(case.is_exact for case in number.mixture.cases):
            self.refute_mixture(number)
