"""A matrix product as maps over register tiles, for those too thin or too small to be worth a call to BLAS.

A tile is a few rows of the result. Its columns are the SIMD lanes, and its sums stay in registers while it runs down
the shared axis, so each element loaded feeds several multiply-adds. Unlike BLAS, it runs inside our own tasks.
"""

from wengert.dialects.builder import constant, index, known
from wengert.dialects.control import For, Map, generate, loop
from wengert.dialects.indexing import element, read, whole
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import accumulate, minimum
from wengert.dialects.shapes import ceil_divide, estimate, reshape, sizes, stack

VECTOR_BYTES = 32
"""Rows are padded to a multiple of this, so that no tile needs a masked store."""


def _clamped(position: Size, length: Size) -> Size:
    """Padding repeats the last row or column."""
    return known(minimum(index(position), index(length) - 1))


def tiled_product(a: Value, b: Value, b_has_rows: bool) -> Value:
    """`a @ b`. Unless `b_has_rows` that are contiguous, it is copied so that it does."""
    (rows, depth), columns = sizes(a), sizes(b)[1]
    lanes = VECTOR_BYTES // a.dtype.itemsize
    padded = ceil_divide(columns, lanes) * lanes if isinstance(columns, int) else columns
    if not b_has_rows or padded != columns:
        source = b
        b = generate([depth, padded], lambda at: element(source, [at[0], _clamped(at[1], columns)]))
    # A narrow tile has one vector of sums in each row, and needs more rows to hide their latency.
    tall = 4 if estimate(padded) * a.dtype.itemsize >= 8 * VECTOR_BYTES else 8
    height = next((h for h in range(tall, tall // 2, -1) if isinstance(rows, int) and rows % h == 0), tall)
    tiles = ceil_divide(rows, height)

    def tile(number: Value, *_: object) -> list[Value]:
        own = [_clamped(number * height + offset, rows) for offset in range(height)]

        def column(j: Value, *_: object) -> list[Value]:
            def step(k: Value, sums: list[Value], _: list[Value]) -> list[Value]:
                factor = element(b, [k, j])
                return [accumulate(total, element(a, [i, k]) * factor) for i, total in zip(own, sums, strict=True)]

            return loop(For, depth, [constant(0, a.dtype)] * height, (), step)

        return [stack(loop(Map, padded, (), (), column))]

    (result,) = loop(Map, tiles, (), (), tile)
    return read(reshape(result, [tiles * height, padded]), [whole(rows), whole(columns)])
