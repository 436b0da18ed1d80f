"""A translation together with its loaded machine code."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from itertools import count
from typing import Any

from polyc.backend import loader
from polyc.call.contract import Contract
from polyc.call.invocation import Invoker
from polyc.call.short_calls import BRIEF, runs_at_most
from polyc.driver.compilation import Compiled
from polyc.frontend.interface import Translation
from polyc.ir import Const, External, Var, build
from polyc.ir.analysis.work import is_large
from polyc.ir.interpreter import evaluator
from polyc.ir.traversal import find

_numbers = count()


class Executable:
    """By its parameters, a call that `is_brief` keeps the GIL; one that `is_tiny` has `threads_when_tiny`."""

    def __init__(self, translation: Translation, compiled: Compiled, threads: int, threads_when_tiny: int) -> None:
        self.number = next(_numbers)
        self.translation = translation
        self.compiled = compiled
        self.threads = threads
        self.threads_when_tiny = threads_when_tiny
        self.contract = Contract(translation)
        self.invoker = Invoker(self.contract)
        self.native = compiled.load()
        self.is_brief = runs_at_most(translation.function, BRIEF)
        large = is_large(translation.function, compiled.machine)
        # What the tuner has measured at fixed sizes counts for more than this guess.
        self.is_tiny = build.FALSE if compiled.choice.from_record and isinstance(large, Const) else ~large
        #: Even a C function may ask for the GIL.
        self.may_need_gil = bool(find(translation.function, External))
        self._is_tiny = evaluator(self.is_tiny)
        #: Raises the exception for a result other than 0. Whoever holds it keeps the code loaded.
        self.raise_for = partial(_raise_for, self.native)

    def __call__(self, operands: Sequence[Any], originals: Sequence[Any]) -> Any:
        """Make a call that meets the contract, through Python."""
        return self.invoker(self._run, operands, originals)

    def _run(self, args: list[Any]) -> None:
        params = self.translation.function.params
        tiny = self._is_tiny({param.name: arg for param, arg in zip(params, args) if isinstance(param, Var)})
        self.native.run(args, self.threads_when_tiny if tiny else self.threads)


def _raise_for(native: loader.Native, result: int) -> None:
    loader.raise_for(result, native.faults)
