"""Functions that compile themselves when they are called."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from functools import partial, update_wrapper
from types import MethodType
from typing import Any, overload

from polyc.api.kernel import Kernel
from polyc.api.numba_options import check_options, is_fast
from polyc.call.arguments.declarations import Declaration, check_call, declarations_of, is_signature
from polyc.call.arguments.operands import as_operands, describe_call
from polyc.call.arguments.signature import Binder
from polyc.call.native.entry import Entry
from polyc.call.specialization import SizePolicy
from polyc.call.timing import Timing
from polyc.call.translating import python_function, translate
from polyc.deferred import deferred
from polyc.driver.lock import compiling
from polyc.driver.settings import checked_threads
from polyc.frontend.numba import trusts_prange
from polyc.ir import FloatMode

pickling = deferred("polyc.call.pickling")

#: A function that is specialized to some argument's every value must not fill the memory.
_MOST_KERNELS = 64


@overload
def jit(
    fn: Callable[..., Any], strict: bool = False, threads: int | None = None, cache: bool = True, **options: Any
) -> Jitted: ...


@overload
def jit(fn: str | list[Any] | tuple[Any, ...] | None = None, **options: Any) -> Callable[[Any], Jitted]: ...


def jit(
    fn: Any = None,
    strict: bool = False,
    threads: int | None = None,
    cache: bool = True,
    *,
    fastmath: bool | Collection[str] = False,
    parallel: bool | None = None,
    **numba_options: Any,
) -> Any:
    """Compile a function of loops and NumPy operations on first use. It keeps its effects and its return value.

    Each element-wise operation rounds as in Python, and sums may be reordered. `strict` keeps their order too, and
    `fastmath` frees products and quotients as well. `threads` defaults to POLYC_NUM_THREADS, or else to the CPUs that
    the process may use. `cache` keeps the machine code on disk. With `parallel=False`, `prange` promises nothing.

    Numba's signatures may stand in place of the function, and its options are honoured or refused by name.
    """
    check_options("jit", numba_options)
    mode, declarations = FloatMode.of(strict, is_fast(fastmath)), declarations_of(fn) if is_signature(fn) else ()
    decorate = partial(Jitted, mode=mode, threads=threads, cache=cache, parallel=parallel, declarations=declarations)
    return decorate if fn is None or is_signature(fn) else decorate(fn)


class Jitted(Entry):
    """`py_func` is the original function. `compilations` counts the kernels that this process has generated for it."""

    __name__: str
    __qualname__: str

    def __init__(
        self,
        fn: Callable[..., Any],
        mode: FloatMode,
        threads: int | None,
        cache: bool,
        parallel: bool | None = None,
        declarations: tuple[Declaration, ...] = (),
    ) -> None:
        self.py_func = python_function(fn)
        self.parallel = trusts_prange(fn) if parallel is None else bool(parallel)
        self._declarations = declarations
        update_wrapper(self, self.py_func, updated=())
        super().__init__()
        self.compilations = 0
        self._mode, self._threads, self._cache = mode, checked_threads(threads), bool(cache)
        self._binder = Binder(self.__name__, function=self.py_func)
        self._sizes = SizePolicy()
        #: Oldest first, so a call keeps the kernel that it had, and its result the same bits.
        self._kernels: tuple[Kernel, ...] = ()

    def kernel(self, /, *args: Any, **kwargs: Any) -> Kernel:
        """The kernel that these arguments would run."""
        kernel = self._kernel_for(self._bind(args, kwargs)[0])
        self._expect(kernel._executable, self._binder, args, kwargs)
        return kernel

    def check(self, /, *args: Any, **kwargs: Any) -> None:
        """Run the kernel and Python on copies of the arguments. Raises MismatchError if they differ."""
        self.kernel(*args, **kwargs).check(*args, **kwargs)

    def bench(self, /, *args: Any, **kwargs: Any) -> Timing:
        """Time calls on copies of the arguments: `.seconds` at best, and `.median`."""
        return self.kernel(*args, **kwargs).bench(*args, **kwargs)

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else MethodType(self, instance)

    def __repr__(self) -> str:
        return f"<polyc.jit {self.__qualname__}>"

    def __reduce__(self) -> Any:
        if pickling.is_importable(self):
            return self.__qualname__
        options = self._mode, self._threads, self._cache, self.parallel, self._declarations
        return Jitted, (pickling.WithSource(self.py_func), *options)

    def _call(self, /, *args: Any, **kwargs: Any) -> Any:
        operands, originals = self._bind(args, kwargs)
        kernel = self._kernel_for(operands)
        self._expect(kernel._executable, self._binder, args, kwargs)
        captured = kernel.translation.captured
        return kernel._executable(operands + captured, originals + captured)

    def _bind(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[tuple[Any, ...], tuple[Any, ...]]:
        """The operands of a call, and the values as they were passed."""
        binder = self._binder = self._binder.refreshed()
        originals = binder.bind(args, kwargs)
        return as_operands(originals, binder.names), originals

    def _kernel_for(self, operands: tuple[Any, ...]) -> Kernel:
        if kernel := self._find(operands):
            return kernel
        with compiling():
            return self._find(operands) or self._build(operands)  # another thread may have been first

    def _drop_kernels(self) -> None:
        """Later calls look for their kernels afresh, as they should after tuning."""
        with compiling():
            self._kernels, self._sizes = (), SizePolicy()
            self._forget()

    def _find(self, operands: tuple[Any, ...]) -> Kernel | None:
        for kernel in self._kernels:
            contract, values = kernel._executable.contract, operands + kernel.translation.captured
            if not (contract.stale_lookup() or contract.objection(values) or contract.is_too_general(values)):
                return kernel
        return None

    def _build(self, operands: tuple[Any, ...]) -> Kernel:
        arguments = describe_call(operands, self._binder.names)
        translation = self._sizes.translate(
            arguments, partial(translate, self.py_func, operands, mode=self._mode, parallel=self.parallel)
        )
        if self._declarations:
            check_call(self.__name__, self._declarations, translation)
        kernel = Kernel(translation, threads=self._threads, cache=self._cache)
        self.compilations += not kernel.from_cache
        if error := kernel._executable.contract.objection(operands + translation.captured):
            raise type(error)(f"cannot compile this call of {self.__name__}: {error}")
        current = [old for old in self._kernels if not old._executable.contract.stale_lookup()][1 - _MOST_KERNELS :]
        if len(current) < len(self._kernels):
            self._forget()
        self._kernels = (*current, kernel)
        return kernel
