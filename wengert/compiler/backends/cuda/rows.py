"""Which buffers a kernel sees as one short row for each iteration.

Neighbouring threads would touch addresses a whole row apart. Such rows are instead moved by the block as a whole,
through shared memory, and the kernel finds its own in registers.
"""

from typing import NamedTuple

from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.loop import Load, Store
from wengert.dialects.primitives import add, multiply

SHARED_BYTES = 40 << 10
"""Of the 48 KiB that a kernel may declare. The rest is for reductions."""
OWN_BYTES = 2048
"""What a thread's rows may take together. They are in its frame if the registers run out."""


class Row(NamedTuple):
    length: int
    is_stored: bool
    places: dict[Op, int]
    """The element that each access is to."""

    def tile_bytes(self, memory: Value, threads: int) -> int:
        return threads * (self.length | 1) * memory.dtype.itemsize


def _place(offset: Value, iteration: Value) -> tuple[int, int] | None:
    """`(length, k)` if the offset is `iteration * length + k`."""
    start, k = add.operands_of(offset) or (offset, None)
    factors = multiply.operands_of(start)
    if (
        factors is None
        or factors[0] is not iteration
        or any(v is not None and v.constant is None for v in (factors[1], k))
    ):
        return None
    return int(factors[1].constant), 0 if k is None else int(k.constant)


def find_rows(kernel: Body, threads: int) -> dict[Value, Row]:
    found, room = {}, OWN_BYTES
    for memory in kernel.arguments:
        users = memory.users if memory.ty.is_buffer else []
        kinds = {type(user) for user in users}
        places = [_place(user.inputs[1], kernel.arguments[0]) for user in users] if kinds in ({Load}, {Store}) else []
        if not places or None in places:
            continue
        lengths, elements = zip(*(place for place in places if place), strict=True)
        row = Row(lengths[0], kinds == {Store}, dict(zip(users, elements, strict=True)))
        always = {k for user, k in row.places.items() if user.parent is kernel}
        # A row that is stored goes out whole, so the iteration must have written all of it.
        is_whole = len(always) == row.length if row.is_stored else 2 * len(set(elements)) >= row.length
        fits = len(set(lengths)) == 1 and all(0 <= k < row.length for k in elements)
        size = row.length * memory.dtype.itemsize
        if fits and is_whole and row.length > 1 and size <= room and row.tile_bytes(memory, threads) <= SHARED_BYTES:
            found[memory], room = row, room - size
    return found
