"""Calls to the C library's math functions."""

from polyc.backend.writer import Value, type_name
from polyc.ir import DType

# `nobuiltin` stops LLVM from putting one function in the place of another, which would change the last bit.
_ATTRIBUTES = "nobuiltin nounwind willreturn memory(none)"

#: Wider vectors go through a loop, which keeps the code small.
_UNROLLED_LANES = 2


def call_libm(name: str, *args: Value) -> Value:
    """The function `name` of each lane."""
    first, writer = args[0], args[0].writer
    symbol = f"{name}f" if first.dtype is DType.FLOAT32 else name

    def call(scalars: list[Value]) -> Value:
        return scalars[0].derive(writer.call(scalars[0].type, symbol, scalars, _ATTRIBUTES))

    if first.lanes <= _UNROLLED_LANES:
        return writer.vector([call([arg.lane(lane) for arg in args]) for lane in range(first.lanes)])
    arrays = [writer.assign_on_entry(f"alloca {arg.type}") for arg in args]
    for arg, array in zip(args, arrays):
        writer.write(f"store {arg}, ptr {array}")
    element = type_name(first.dtype)
    with writer.repeat(writer.constant(0)) as loop:
        (lane,) = loop.values
        cells = [writer.assign(f"getelementptr {element}, ptr {array}, {lane}") for array in arrays]
        result = call([first.derive(f"load {element}, ptr {cell}", lanes=1) for cell in cells])
        writer.write(f"store {result}, ptr {cells[0]}")
        following = lane + 1
        loop.again(following.ne(first.lanes), following)
    return first.derive(f"load {first.type}, ptr {arrays[0]}")
