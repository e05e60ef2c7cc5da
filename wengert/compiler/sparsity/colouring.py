"""Which sweeps give the entries of a pattern.

Columns that share no row can be seeded together in a forward sweep, and rows that share no column in a reverse one.
A long row would need as many forward sweeps as it has entries, so the rows are parted by length: the long ones are
found in reverse, and the columns are coloured for the short ones alone. A symmetric matrix needs only forward
sweeps, and gets a star colouring if that has fewer.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wengert.compiler.api import jit
from wengert.compiler.function import Spec
from wengert.compiler.sparse.matrices import csr
from wengert.compiler.sparsity.stars import star_colours
from wengert.library.derivatives.sparse import Colours, greedy_colours

Indices = NDArray[np.int64]
Flags = NDArray[np.bool_]

REVERSE_COST = 2
"""A reverse sweep, in forward sweeps."""
FEW_SWEEPS = 4
"""So few are not worth a second attempt."""


class Pattern(NamedTuple):
    """The places of a matrix's entries, in row-major order."""

    rows: Indices
    columns: Indices
    shape: tuple[int, int]

    @classmethod
    def of(cls, indptr: NDArray[Any], indices: NDArray[Any], shape: tuple[int, int]) -> Self:
        return cls(np.repeat(np.arange(shape[0]), np.diff(indptr)), indices.astype(np.int64), shape)

    @property
    def indptr(self) -> Indices:
        return _starts(self.rows, self.shape[0])

    def matrix(self) -> Any:
        return csr(None, self.columns, self.indptr, self.shape[1])

    def where(self, kept: Flags) -> Self:
        return self._replace(rows=self.rows[kept], columns=self.columns[kept])

    def flipped(self) -> Self:
        """The transpose, with the entries in their old order."""
        return self._replace(rows=self.columns, columns=self.rows, shape=self.shape[::-1])

    def symmetrised(self) -> Self:
        matrix = self.matrix()
        both = (matrix + matrix.T).sorted_indices()
        return self.of(both.indptr, both.indices, self.shape)


def _starts(numbers: Indices, count: int) -> Indices:
    """Where each number would start, and the last one end, if they were sorted."""
    return np.concatenate([[0], np.cumsum(np.bincount(numbers, minlength=count))])


def grouped(numbers: Indices, count: int) -> tuple[Indices, Indices]:
    """`(starts, order)`, such that number `k` is at the positions `order[starts[k] : starts[k + 1]]`."""
    narrow = numbers.astype(np.min_scalar_type(count))  # NumPy sorts short integers in linear time
    return _starts(numbers, count), np.argsort(narrow, kind="stable")


@cache
def _greedy() -> Callable[..., Indices]:
    vector = Spec((None,), np.int64)
    return jit(greedy_colours).compile(vector, vector, Spec((), np.int64))


def _row_colours(matrix: Any) -> Indices:
    return _greedy()(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), np.array(matrix.shape[1]))


def column_colours(pattern: Pattern) -> Indices:
    return _row_colours(pattern.matrix().T.tocsr())


def count_of(colours: Indices) -> int:
    return int(colours.max(initial=-1)) + 1


def long_rows(pattern: Pattern, cost: int) -> tuple[Flags, int]:
    """Those worth sweeps of their own at this cost each, and the least that all the sweeps could then cost."""
    lengths = np.bincount(pattern.rows, minlength=pattern.shape[0])
    longest, by_entry = int(lengths.max(initial=0)), lengths[pattern.rows]

    def sweeps(limit: int) -> int:
        fullest_column = np.bincount(pattern.columns[by_entry > limit]).max(initial=0)
        return int(lengths[lengths <= limit].max(initial=0) + cost * fullest_column)

    limits = np.unique([lengths[lengths <= longest >> k].max(initial=0) for k in range(longest.bit_length() + 1)])
    least, shortest = min((sweeps(limit), -limit) for limit in limits)
    return lengths > -shortest, least


def _long_lines(pattern: Pattern) -> tuple[Flags, Flags]:
    """The rows and the columns that get sweeps of their own. A long column would keep all its long rows apart."""
    rows, least = long_rows(pattern, REVERSE_COST)
    if least > FEW_SWEEPS and (columns := long_rows(pattern.flipped(), 1)[0]).any():
        in_column = columns[pattern.columns]
        other_rows, rest = long_rows(pattern.where(~in_column), REVERSE_COST)
        if other_rows.any() and rest + np.bincount(pattern.rows[in_column]).max() < least / 2:
            return other_rows, columns
    return rows, np.zeros(pattern.shape[1], bool)


def has_reverse_sweeps(pattern: Pattern) -> bool:
    return bool(_long_lines(pattern)[0].any())


def colour(pattern: Pattern, symmetric: bool) -> Colours:
    return _of_symmetric(pattern) if symmetric else _in_both_modes(pattern)


def _in_both_modes(pattern: Pattern) -> Colours:
    rows, columns, _ = pattern
    is_long_row, is_long_column = _long_lines(pattern)
    in_long_column = is_long_column[columns]
    in_reverse = is_long_row[rows] & ~in_long_column
    by_column = column_colours(pattern.where(~(in_reverse | in_long_column)))
    if is_long_column.any():
        by_column = _followed_by(by_column, column_colours(pattern.where(in_long_column)))
    forward, by_row = count_of(by_column), _row_colours(pattern.where(in_reverse).matrix())
    by_row[by_row >= 0] += forward
    return _read(pattern, by_column, by_row, in_reverse)


def _of_symmetric(pattern: Pattern) -> Colours:
    """Each sweep gives its columns and their rows, so an entry may be read on either side of the diagonal."""
    rows, columns, _ = pattern
    is_long = long_rows(pattern, 1)[0]
    is_mirrored = is_long[rows]
    is_short = ~(is_mirrored | is_long[columns])
    long, short = _row_colours(pattern.where(is_mirrored).matrix()), pattern.where(is_short)
    colours = column_colours(short)
    if count_of(colours) > FEW_SWEEPS and (stars := star_colours(short.indptr, short.columns, count_of(colours) - 1)):
        colours, is_mirrored[is_short] = stars
    return _read(pattern, _followed_by(colours, long), None, is_mirrored)


def _followed_by(first: Indices, second: Indices) -> Indices:
    """One colouring from two of different items."""
    return np.where(second >= 0, second + count_of(first), first)


def _read(pattern: Pattern, by_column: Indices, by_row: Indices | None, from_row: Flags) -> Colours:
    """`from_row` says which entries the sweep of their row gives. The others come from that of their column."""
    rows, columns, _ = pattern
    of_rows, forward = by_column if by_row is None else by_row, count_of(by_column)
    starts, entries = grouped(np.where(from_row, of_rows[rows], by_column[columns]), max(forward, count_of(of_rows)))
    return Colours(by_column, by_row, forward, starts, entries, np.where(from_row, columns, rows)[entries])
