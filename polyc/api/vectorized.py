"""Functions of scalars that are broadcast over arrays."""

from __future__ import annotations

from collections.abc import Callable, Collection
from functools import partial, update_wrapper
from typing import Any

from polyc.api.jitted import Jitted
from polyc.api.numba_options import check_options, is_fast
from polyc.call.arguments.declarations import Declaration, declarations_of, is_signature
from polyc.call.translating import python_function
from polyc.errors import UnsupportedError
from polyc.frontend.numba import Operand, UserUfunc, as_function
from polyc.ir import FloatMode


def vectorize(
    fn: Any = None,
    *,
    strict: bool = False,
    threads: int | None = None,
    cache: bool = True,
    fastmath: bool | Collection[str] = False,
    **numba_options: Any,
) -> Any:
    """Compile a function of scalars to one that broadcasts its arguments like a ufunc, and takes `out=`.

    In place of the function may stand a list of signatures such as "float32(float32, int64)". The first that can hold
    the arguments then gives their types, and that of the result. The options are those of `jit`.
    """
    check_options("vectorize", numba_options)
    declarations = declarations_of(fn) if is_signature(fn) else ()
    mode = FloatMode.of(strict, is_fast(fastmath))
    decorate = partial(_vectorized, declarations=declarations, mode=mode, threads=threads, cache=cache)
    return decorate if fn is None or is_signature(fn) else decorate(fn)


def _vectorized(fn: Callable[..., Any], declarations: tuple[Declaration, ...], **options: Any) -> Jitted:
    function = python_function(fn)
    inputs = function.__code__.co_argcount
    loops = tuple(_loop(declaration, inputs) for declaration in declarations)
    jitted = Jitted(as_function(UserUfunc(function, inputs, loops)), **options)
    update_wrapper(jitted, function, updated=())
    vars(jitted).update(nin=inputs, nout=1)
    return jitted


def _loop(declaration: Declaration, inputs: int) -> tuple[Operand, ...]:
    scalars = [kind for kind in (*declaration.arguments, declaration.result) if kind and kind.rank is None]
    if len(declaration.arguments) != inputs or len(scalars) != inputs + 1:
        raise UnsupportedError(f"the signature {declaration.text} must have a number for each argument, and the result")
    return tuple(scalars)
