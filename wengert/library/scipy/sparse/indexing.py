"""Reading and writing a sparse matrix through a subscript.

An element, or a block that is written with an array, costs a look-up in the hash table for each place. Clearing a
block or reading a large one costs a pass over the entries.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wengert.library.scipy.sparse import structure
from wengert.library.scipy.sparse.entries import Entries, taken
from wengert.library.support.differentiation import is_active
from wengert.library.support.hints import deferred, in_bounds
from wengert.library.support.types import Array, Flag

Part = ArrayLike | slice
Key = Part | tuple[Part, ...]

SMALL_BLOCK = 4096
"""Up to this many elements, a block is read by look-ups if there is a table."""


class Places(NamedTuple):
    """A subscript, checked and with no negative index."""

    rows: Array
    columns: Array
    is_block: bool
    """Whether it means all the crossings of two scalars or vectors. Otherwise the two are paired, and broadcast."""
    is_sliced: tuple[bool, bool] = (False, False)

    @property
    def is_element(self) -> bool:
        return np.ndim(self.rows) == np.ndim(self.columns) == 0

    @property
    def shape(self) -> tuple[int, ...]:
        """As NumPy's result would have it."""
        if self.is_block:
            return (*np.shape(self.rows), *np.shape(self.columns))
        return np.broadcast_shapes(self.rows.shape, self.columns.shape)

    def pairs(self) -> tuple[Array, Array]:
        rows = self.rows[:, None] if self.is_block and len(self.shape) == 2 else self.rows
        return np.broadcast_to(rows, self.shape).ravel(), np.broadcast_to(self.columns, self.shape).ravel()

    def spread(self, value: Array) -> Array:
        """What is assigned to each pair. A row and a column may stand for each other, and for a vector."""
        shape = self.shape
        if len(shape) < 2:
            return np.broadcast_to(value.ravel() if value.ndim > 1 else value, shape or (1,))
        if value.ndim == 1 and shape[1] == 1:
            return np.broadcast_to(value, shape[0]).ravel()
        return np.broadcast_to(value, shape).ravel()


def places_of(key: Key, shape: tuple[int, int]) -> Places:
    parts = key if isinstance(key, tuple) else (key, slice(None))
    parts = tuple([slice(None) if part is ... else part for part in parts])
    if len(parts) != 2:
        raise IndexError("a sparse matrix takes one index or two")
    rows, columns = _indices(parts[0], shape[0]), _indices(parts[1], shape[1])
    is_sliced = isinstance(parts[0], slice), isinstance(parts[1], slice)
    ranks = np.ndim(rows), np.ndim(columns)
    if ranks[0] == 2 and rows.shape[1] == 1 and (ranks[1] < 2 or columns.shape[0] == 1):
        return Places(rows.ravel(), np.ravel(columns), True, is_sliced)
    if any(is_sliced) and max(ranks) > 1:
        raise IndexError("index results in >2 dimensions")
    return Places(rows, columns, any(is_sliced) or (min(ranks) == 0 and max(ranks) < 2), is_sliced)


def _indices(part: Part, length: int) -> Array:
    if isinstance(part, slice):
        return np.arange(length)[part]
    indices = np.asarray(part)
    if indices.dtype == bool and indices.ndim == 1:
        if len(indices) != length:
            raise IndexError(f"a boolean index has length {len(indices)}, but the axis has length {length}")
        return np.flatnonzero(indices)
    if indices.ndim > 2 or (indices.dtype.kind not in "iu" and not (isinstance(part, list) and not part)):
        raise IndexError(
            "the indices of a sparse matrix must be integers with at most two axes, or vectors of booleans"
        )
    indices = indices.astype(int)
    if np.any((indices < -length) | (indices >= length)):
        raise IndexError(f"an index is out of range for an axis of length {length}")
    return np.where(indices < 0, indices + length, indices)[()]


def block(entries: Entries, at: Places, is_compressed: bool) -> Entries:
    """A single row or column keeps its axis."""
    rows, columns = np.atleast_1d(at.rows), np.atleast_1d(at.columns)
    shape, hides_zeros = (len(rows), len(columns)), entries.hides_zeros
    if len(entries.heads) and shape[0] * shape[1] <= SMALL_BLOCK:
        positions = np.zeros(shape, int)
        for i in range(shape[0]):
            for j in range(shape[1]):
                positions[i, j] = entries.find(rows[i], columns[j])
        new_rows, new_columns = np.nonzero(positions >= 0)
        values = entries.values[positions[new_rows, new_columns]]
        return Entries(new_rows, new_columns, values, shape, hides_zeros, True)
    major, minor = (at.columns, rows) if entries.by_columns else (at.rows, columns)
    if is_compressed and np.ndim(major) == 0:
        entries.compress()
        minors, values = entries.line(major)
        kept, new = _picked(minors, minor, entries.shape[not entries.by_columns], at.is_sliced[not entries.by_columns])
        places = (new, np.zeros_like(new)) if entries.by_columns else (np.zeros_like(new), new)
        return Entries(*places, values[kept], shape, hides_zeros, entries.is_distinct)
    first, new_rows = _picked(entries.rows, rows, entries.height, at.is_sliced[0])
    second, new_columns = _picked(taken(entries.columns, first), columns, entries.width, at.is_sliced[1])
    values = taken(entries.values, taken(first, second))
    return Entries(taken(new_rows, second), new_columns, values, shape, hides_zeros, entries.is_distinct)


def _picked(places: Array, chosen: Array, length: int, is_slice: bool) -> tuple[Array, Array]:
    """The positions of the places that are chosen, once for each time that they are, and their new places."""
    if is_slice:
        first = chosen[0] if len(chosen) else np.int64(0)
        step = chosen[1] - first if len(chosen) > 1 else np.int64(1)
        new = np.where((places - first) % step == 0, (places - first) // step, -1)
    else:
        numbers = np.full(length, -1)
        numbers[chosen] = np.arange(len(chosen))
        if deferred(np.count_nonzero(numbers >= 0) != len(chosen)):
            return structure.matches(places, chosen)
        new = taken(numbers, places)
    kept = np.flatnonzero((new >= 0) & (new < len(chosen)))
    return kept, taken(new, kept)


def clear(entries: Entries, at: Places) -> None:
    """Set a block to zero."""
    inside = _among(entries.rows, at.rows, entries.height) & _among(entries.columns, at.columns, entries.width)
    entries.values[np.flatnonzero(inside)] = 0


def _among(places: Array, chosen: Array, length: int) -> Array | Flag:
    if np.ndim(chosen) == 0:
        return places == chosen
    flags = np.zeros(length, bool)
    flags[chosen] = True
    return taken(flags, places)


def write(entries: Entries, rows: Array, columns: Array, values: Array, adding: bool = False) -> None:
    """As in NumPy, the last value for a place wins, also when it is added to the old one."""
    entries.index()
    is_wanted = np.full(len(rows), True) if adding or is_active(values) or not entries.hides_zeros else values != 0
    positions = np.zeros(len(rows), int)
    for k in range(len(rows)):
        positions[k] = entries.claim(rows[k], columns[k], is_wanted[k])
    entries.fill()
    new = taken(entries.values, positions) + values if adding else values.copy()

    def store() -> None:
        for k in range(len(rows)):
            if adding or positions[k] >= 0:
                entries.values[positions[k]] = new[k]

    in_bounds(store)


def write_element(entries: Entries, row: Array, column: Array, value: Array, adding: bool = False) -> None:
    entries.index()
    position = entries.claim(row, column)
    entries.fill()
    entries.values[position] = entries.values[position] + value if adding else value
