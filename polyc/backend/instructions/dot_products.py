"""Dot products of the fields of two words: by one instruction where there is one, and otherwise by shifts."""

from functools import reduce
from operator import add

from polyc.backend.writer import SIGNED, UNSIGNED, Value, type_name
from polyc.ir import DType
from polyc.ir.operations import DOT_PRODUCTS

#: Operation -> the instruction set, lanes and intrinsic of each instruction for it, widest first.
_INSTRUCTIONS = {
    "dot2": (
        ("avx512bw", 16, "x86.avx512.pmaddw.d.512"),
        ("avx2", 8, "x86.avx2.pmadd.wd"),
        ("sse3", 4, "x86.sse2.pmadd.wd"),
    ),
    "dot4u": (
        ("avx512vnni", 16, "x86.avx512.vpdpbusd.512"),
        ("avx512vnni", 8, "x86.avx512.vpdpbusd.256"),
        ("avxvnni", 8, "x86.avx512.vpdpbusd.256"),
        ("i8mm", 4, "aarch64.neon.usdot.v4i32.v16i8"),
    ),
    "dot4": (("dotprod", 4, "aarch64.neon.sdot.v4i32.v16i8"),),
}


def dot_product(name: str, a: Value, b: Value, total: Value | None = None) -> Value:
    """One of `DOT_PRODUCTS`, added to `total` if that is given."""
    machine = a.writer.machine
    if a.dtype is DType.INT32:
        for feature, lanes, intrinsic in _INSTRUCTIONS[name]:
            if feature in machine.features and a.lanes == lanes and 32 * lanes <= machine.vector_bits:
                return _instruction(name, intrinsic, a, b, total)
    fields, unsigned = DOT_PRODUCTS[name]
    products = (_field(a, n, fields, unsigned) * _field(b, n, fields, False) for n in range(fields))
    return reduce(add, products) if total is None else reduce(add, products, total)


def _instruction(name: str, intrinsic: str, a: Value, b: Value, total: Value | None) -> Value:
    fields = DOT_PRODUCTS[name][0]
    dtype, lanes = SIGNED[32 // fields], a.lanes * fields
    operands = [x.derive(f"bitcast {x} to {type_name(dtype, lanes)}", dtype, lanes) for x in (a, b)]
    if name != "dot2":
        return a.derive(a.writer.call(a.type, f"llvm.{intrinsic}", [total or a.like(0), *operands]))
    result = a.derive(a.writer.call(a.type, f"llvm.{intrinsic}", operands))
    return result if total is None else total + result


def _field(word: Value, position: int, fields: int, unsigned: bool) -> Value:
    bits = word.dtype.bits
    on_top = word << (bits - (position + 1) * bits // fields)
    return ((on_top.view(UNSIGNED[bits]) if unsigned else on_top) >> (bits - bits // fields)).view(word.dtype)
