"""A product as maps over register tiles, for all but the largest.

A tile's sums stay in registers while it runs down the summed axes, so each element loaded feeds several
multiply-adds. Unlike BLAS, it runs inside our own tasks. The SIMD lanes go along whichever axis the operands are
contiguous in: the result's last, or a summed one.
"""

from collections.abc import Mapping, Sequence
from functools import reduce as fold_left
from itertools import product as pairs

from wengert.dialects.builder import constant, index, known
from wengert.dialects.control import For, Loop, Map, branch, loop
from wengert.dialects.indexing import element, read, whole
from wengert.dialects.ir import Size, Value
from wengert.dialects.primitives import accumulate, chain, fusible_multiply, is_nan, minimum
from wengert.dialects.shapes import ceil_divide, estimate, reshape, sizes, stack, transpose

VECTOR_BYTES = 32
"""A result's rows should be a multiple of this, so that no tile needs a masked store."""

At = Mapping[str, Size]


def clamped(position: Size, length: Size) -> Size:
    """A position in the padding reads the last row or column."""
    return known(minimum(index(position), index(length) - 1))


def _block(length: Size, most: int) -> int:
    """A side for the tile that leaves no padding, if there is one nearly as long as it may be."""
    if not isinstance(length, int):
        return most
    return next((side for side in range(most, most // 2, -1) if length % side == 0), min(most, max(length, 1)))


class Tiles:
    """The product of two operands with these labels. Of the result's, `rows` and `columns` belong to one each."""

    def __init__(self, operands: Sequence[Value], labels: Sequence[str], rows: str, columns: str, chained: bool):
        self.terms = list(zip(operands, labels, strict=False))
        self.out = labels[2]
        self.rows, self.columns = rows, columns
        self.chained = chained
        self.lengths = {k: n for value, term in self.terms for k, n in zip(term, sizes(value), strict=True)}
        self.summed = [label for label in labels[0] if label not in self.out]
        self.dtype = operands[0].dtype

    def along_columns(self, height: int | None = None) -> Value:
        # A narrow tile has one vector of sums in each row, and needs more rows to hide their latency.
        is_wide = estimate(self.lengths[self.columns]) * self.dtype.itemsize >= 8 * VECTOR_BYTES
        return self._product(height or _block(self.lengths[self.rows], 5 if is_wide else 8), 1, For)

    def along_sum(self) -> Value:
        """The last of the summed axes is the one to vectorize, so its loop goes outside the others."""
        self.summed.insert(0, self.summed.pop())
        return self._product(_block(self.lengths[self.rows], 5), _block(self.lengths[self.columns], 2), Map)

    def _product(self, height: int, width: int, first_sum: type[Loop]) -> Value:
        order = [*(label for label in self.out if label not in (self.rows, self.columns)), self.rows, self.columns]
        rows, columns = self.lengths[self.rows], self.lengths[self.columns]
        down, across = ceil_divide(rows, height), ceil_divide(columns, width)

        def positions(number: Value, side: int, length: Size) -> list[Size]:
            is_exact = side == 1 or (isinstance(length, int) and length % side == 0)
            return [number * side + k if is_exact else clamped(number * side + k, length) for k in range(side)]

        def strip(at: At, own: Sequence[Size]) -> Value:
            def tile(number: Value, *_: object) -> list[Value]:
                places = [
                    {**at, self.rows: i, self.columns: j} for i, j in pairs(own, positions(number, width, columns))
                ]
                sums = self._guarded_sums(places, first_sum)
                return list(sums) if width == 1 else [stack(sums[k : k + width]) for k in range(0, len(sums), width)]

            return stack(loop(Map, across, (), (), tile))

        def nest(at: At) -> Value:
            if len(at) == len(order) - 2:
                return loop(Map, down, (), (), lambda number, *_: [strip(at, positions(number, height, rows))])[0]
            label = order[len(at)]
            return loop(Map, self.lengths[label], (), (), lambda i, *_: [nest({**at, label: i})])[0]

        lengths = [self.lengths[label] for label in order]
        padded = reshape(nest({}), [*lengths[:-2], down * height, across * width])
        return transpose(read(padded, list(map(whole, lengths))), [order.index(label) for label in self.out])

    def _guarded_sums(self, places: Sequence[At], first_sum: type[Loop]) -> Sequence[Value]:
        """Plain products make zero times infinity a NaN. Only if there is one is the tile done again, guarded."""
        zeros = [constant(0, self.dtype)] * len(places)
        sums = self._sums(places, zeros, self.summed, first_sum, guarded=False)
        if not self.chained:
            return sums
        has_nan = is_nan(fold_left(accumulate, sums))
        return branch(has_nan, lambda: self._sums(places, zeros, self.summed, For, True), lambda: sums, rare=True)

    def _sums(
        self, places: Sequence[At], totals: Sequence[Value], summed: Sequence[str], kind: type[Loop], guarded: bool
    ) -> list[Value]:
        if not summed:
            factors = ([element(value, [at[k] for k in term]) for value, term in self.terms] for at in places)
            times = chain if guarded else fusible_multiply
            return [accumulate(total, times(*pair)) for total, pair in zip(totals, factors, strict=True)]

        def iteration(k: Value, carried: list[Value], _: list[Value]) -> list[Value]:
            return self._sums([{**at, summed[0]: k} for at in places], carried, summed[1:], For, guarded)

        return loop(kind, self.lengths[summed[0]], totals, (), iteration)
