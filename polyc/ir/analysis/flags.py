"""Flags: scalars that record whether a test has ever held."""

from polyc.ir.algebra import Expr, Op
from polyc.ir.expr import Load
from polyc.ir.stmt import Store
from polyc.ir.types import BOOL


def flag_test(store: Store) -> Expr | None:
    """The test of `flag |= int(test)`. However wide the flag is, all lanes can share one."""
    match store.value:
        case Op("or", (Load(flag, ()), Op("cast", (test,)))) if flag == store.buffer and test.dtype is BOOL:
            return test if flag.dtype.is_integer else None
    return None
