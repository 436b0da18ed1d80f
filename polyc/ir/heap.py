"""Memory whose size and lifetime come from data: blocks, each known by an integer, its handle."""

from __future__ import annotations

from polyc.ir.algebra import Const
from polyc.ir.expr import Buffer
from polyc.ir.node import node
from polyc.ir.types import DType

#: A handle is the address of a block, divided by this.
HANDLE_BYTES = 16

#: No subscript reaches this.
UNBOUNDED = Const(1 << 56)

#: The effect of a routine that moves or frees blocks. Every access to a block keeps its order with such a call.
MOVES_BLOCKS = "$heap"


@node
class HeapBuffer(Buffer):
    """A parameter that stands for any number of blocks. `buffer[h, i, j]` lies `i + j` elements into the block `h`.

    The code multiplies each subscript by its stride, so different subscripts never name one element. No block is
    reached through two buffers. With the handle 0, the other subscript counts from address 0. The shape says nothing
    of which elements exist.
    """


def heap_buffer(name: str, dtype: DType, rank: int, label: str = "") -> HeapBuffer:
    strides = (Const(HANDLE_BYTES // dtype.size), *[Const(1)] * rank)
    return HeapBuffer(name, dtype, (UNBOUNDED,) * (1 + rank), strides, label=label)
