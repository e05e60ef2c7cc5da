"""Which sweeps give the entries of a pattern.

Columns that share no row can be seeded together in a forward sweep, and rows that share no column in a reverse one.
A long row would need as many forward sweeps as it has entries, so the rows are parted by length: the long ones are
found in reverse, and the columns are coloured for the short ones alone.
"""

from collections.abc import Callable
from functools import cache
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from wengert.compiler.api import jit
from wengert.compiler.function import AnyLength
from wengert.compiler.sparse.matrices import csr
from wengert.library.derivatives.sparse import Colours, greedy_colours

Indices = NDArray[np.int64]

REVERSE_COST = 2
"""A reverse sweep, in forward sweeps."""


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

    def where(self, kept: NDArray[np.bool_]) -> Self:
        return self._replace(rows=self.rows[kept], columns=self.columns[kept])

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
    vector = AnyLength((None,), np.int64)
    return jit(greedy_colours).compile(vector, vector, AnyLength((), np.int64))


def _row_colours(matrix: Any) -> Indices:
    return _greedy()(matrix.indptr.astype(np.int64), matrix.indices.astype(np.int64), np.array(matrix.shape[1]))


def column_colours(pattern: Pattern) -> Indices:
    return _row_colours(pattern.matrix().T.tocsr())


def count_of(colours: Indices) -> int:
    return int(colours.max(initial=-1)) + 1


def _long_rows(pattern: Pattern, cost: int) -> NDArray[np.bool_]:
    """Those worth sweeps of their own at this cost each, going by the fewest colours that either part could need."""
    lengths = np.bincount(pattern.rows, minlength=pattern.shape[0])
    longest, by_entry = int(lengths.max(initial=0)), lengths[pattern.rows]

    def sweeps(limit: int) -> int:
        fullest_column = np.bincount(pattern.columns[by_entry > limit]).max(initial=0)
        return lengths[lengths <= limit].max(initial=0) + cost * fullest_column

    return lengths > min([longest, *(longest >> k for k in range(1, longest.bit_length() + 1))], key=sweeps)


def has_reverse_sweeps(pattern: Pattern) -> bool:
    return bool(_long_rows(pattern, REVERSE_COST).any())


def colour(pattern: Pattern, symmetric: bool) -> Colours:
    """In a symmetric matrix, a long row's sweep is a forward one, and gives the column of that number too."""
    rows, columns, _ = pattern
    is_long = _long_rows(pattern, 1 if symmetric else REVERSE_COST)
    in_long_row = is_long[rows]
    by_column = column_colours(pattern.where(~(in_long_row | is_long[columns]) if symmetric else ~in_long_row))
    forward, by_row = count_of(by_column), _row_colours(pattern.where(in_long_row).matrix())
    count = forward + count_of(by_row)
    by_row[is_long] += forward
    if symmetric:
        by_column[is_long], forward = by_row[is_long], count
    starts, entries = grouped(np.where(in_long_row, by_row[rows], by_column[columns]), count)
    places = np.where(in_long_row, columns, rows)[entries]
    return Colours(by_column, None if symmetric else by_row, forward, starts, entries, places)
