"""The entries of a sparse matrix.

Which entries there are never depends on a value that is being differentiated, so one that happens to be zero keeps its
slope. Duplicates are summed, and places sorted or hashed, only when an operation needs that.
"""

from collections.abc import Callable, Sequence

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.library.scipy.sparse import structure
from wengert.library.support.arguments import is_fixed
from wengert.library.support.differentiation import is_active
from wengert.library.support.hints import hoisted, in_bounds, in_loop
from wengert.library.support.host import on_host
from wengert.library.support.objects import may_share
from wengert.library.support.types import Array, Flag

BUCKETS = 8
"""For each row or column, in the hash table."""
_INDICES = ((None,), int)


def sums(places: Array, terms: Array, length: int) -> Array:
    """The total of the terms at each place. All places are in range."""
    totals = np.zeros((length, *terms.shape[1:]), terms.dtype)
    in_bounds(lambda: np.add.at(totals, places, terms))
    return totals


def taken(array: Array, places: Array) -> Array:
    """All places are in range."""
    return in_bounds(lambda: array[places])


class Entries:
    """The constructor takes the arrays over, and trusts that the places are inside the shape."""

    def __init__(
        self,
        rows: Array,
        columns: Array,
        values: Array,
        shape: Sequence[int],
        hides_zeros: Flag = False,
        is_distinct: Flag = False,
    ) -> None:
        self.rows, self.columns, self.values = rows, columns, values
        self.height, self.width = shape
        self.hides_zeros = hides_zeros
        """Whether SciPy would not store those that are zero."""
        self.is_distinct = is_distinct
        self.is_as_stored: Flag = False
        """Whether they are what SciPy's `data` holds."""
        self.by_columns = False
        """The order that `compress` puts them in."""
        self.starts = np.zeros(0, int)
        """Where each row begins, or each column. It is empty unless they are in that order."""
        self.heads, self.links = np.zeros(0, int), np.zeros(0, int)
        """A hash table: the last entry in each bucket, and the one before each entry. It is empty until `index`."""

    @property
    def shape(self) -> tuple[int, int]:
        return self.height, self.width

    def holding(self, values: Array) -> "Entries":
        """Other values at the same places."""
        other = Entries(self.rows, self.columns, values, self.shape, self.hides_zeros, self.is_distinct)
        other.is_as_stored, other.by_columns, other.starts = self.is_as_stored, self.by_columns, self.starts
        return other

    def copy(self) -> "Entries":
        return self.holding(self.values.copy())

    def transposed(self) -> "Entries":
        """It shares the values."""
        other = self.holding(self.values)
        other.rows, other.columns, other.height, other.width = self.columns, self.rows, self.width, self.height
        other.by_columns = not self.by_columns
        return other

    def ordered(self, by_columns: bool) -> "Entries":
        """A copy that is yet to be compressed in this order."""
        other = Entries(self.rows, self.columns, self.values.copy(), self.shape, self.hides_zeros, self.is_distinct)
        other.by_columns = by_columns
        return other

    def where(self, chosen: Array) -> "Entries":
        kept = np.flatnonzero(chosen)
        rows, columns, values = taken(self.rows, kept), taken(self.columns, kept), taken(self.values, kept)
        return Entries(rows, columns, values, self.shape, self.hides_zeros, self.is_distinct)

    def as_dense(self) -> Array:
        dense = np.zeros(self.shape, self.values.dtype)
        in_bounds(lambda: np.add.at(dense, (self.rows, self.columns), self.values))
        return dense

    def times(self, x: Array) -> Array:
        terms = (self.values if x.ndim == 1 else self.values[:, None]) * taken(x, self.columns)
        return sums(self.rows, terms, self.height)

    def distinct(self) -> "Entries":
        """With duplicates summed. It may share the values."""
        other = self.holding(self.values)
        if not self.is_distinct:
            other.merge()
        return other

    def cast(self, dtype: np.dtype[np.generic]) -> "Entries":
        """A copy. Narrow integers are summed now, since in a wider dtype they would add up to more."""
        if dtype.kind in "fc" or (dtype == self.values.dtype and dtype.itemsize == 8):
            return self.holding(self.values.astype(dtype))
        other = self.holding(self.values)
        if not self.is_distinct:
            other.merge(natively=True)
        return other.holding(other.values.astype(dtype))

    def merge(self, natively: bool = False) -> None:
        """Sort them, and sum duplicates."""
        given = (self.columns, self.rows, self.height) if self.by_columns else (self.rows, self.columns, self.width)
        if natively:
            majors, minors, positions = structure.merging(*given)
        else:
            majors, minors, positions = on_host(structure.merging_plan, [_INDICES] * 3, *given)
        minors, positions = minors.reshape(len(majors)), positions.reshape(len(self.values))
        self.rows, self.columns = (minors, majors) if self.by_columns else (majors, minors)
        self._replace(sums(positions, self.values, len(majors)))
        self.is_distinct, self.is_as_stored = True, False
        self.starts, self.heads, self.links = np.zeros(0, int), np.zeros(0, int), np.zeros(0, int)

    def _replace(self, values: Array) -> None:
        """SciPy would have kept the old array, which a transpose or the program may hold."""
        self.values = may_share(values, self.values)

    def compress(self) -> None:
        if len(self.starts) == 0:
            self.merge()
            self._count()

    def _count(self) -> None:
        majors, length = (self.columns, self.width) if self.by_columns else (self.rows, self.height)
        self.starts = np.cumsum(sums(majors + 1, np.ones(len(majors), int), length + 1))

    def settle(self) -> None:
        """Become what SciPy stores. A zero that is being differentiated is a singular point of this."""
        if not self.is_as_stored:
            self.compress()
            if self.hides_zeros:
                kept = self.where(self.values != 0)
                self.rows, self.columns, self.hides_zeros = kept.rows, kept.columns, False
                self.heads, self.links = np.zeros(0, int), np.zeros(0, int)
                self._replace(kept.values)
                self._count()
        self.is_as_stored = True  # on every path, so that the next call folds away

    def count(self) -> int:
        """How many SciPy stores."""
        if self.is_as_stored:
            return len(self.values)
        values = stop_gradient(self.distinct().values)
        return int(np.count_nonzero(values)) if self.hides_zeros else len(values)

    def _bucket(self, row: Array, column: Array) -> Array:
        """Neighbours on a diagonal stay near each other, and a full row or column spreads out."""
        return in_bounds(lambda: (row * (BUCKETS - 1) + column) % (BUCKETS * max(self.height, self.width) + 1))

    def index(self) -> None:
        """Make the hash table, for reads and writes of single entries."""
        if len(self.heads) == 0:
            if not self.is_distinct:
                self.merge()
            heads, links = np.full(BUCKETS * max(self.height, self.width) + 1, -1), np.zeros(len(self.rows), int)
            in_bounds(lambda: _chain(self._bucket(self.rows, self.columns), heads, links))
            self.heads, self.links, self.is_distinct = heads, links, True

    def find(self, row: Array, column: Array) -> Array:
        """The position of an entry, or -1. It needs the table, as the next two do."""

        def search() -> Array:
            k = self.heads[self._bucket(row, column)]
            while k >= 0 and ((self.rows[k] != row) | (self.columns[k] != column)):
                k = self.links[k]
            return k

        return in_bounds(search)

    def claim(self, row: Array, column: Array, is_wanted: Flag = True) -> Array:
        """As `find`, but a missing entry is made if it `is_wanted`. Call `fill` before its value is used."""
        k = self.find(row, column)
        if k < 0 and is_wanted:
            k, bucket = np.asarray(len(self.rows))[()], self._bucket(row, column)
            self.rows, self.columns = np.append(self.rows, row), np.append(self.columns, column)
            self.links = np.append(self.links, self.heads[bucket])
            self.heads[bucket] = k
            if len(self.starts):
                self.starts = np.zeros(0, int)
            self.is_as_stored = False
        return k

    def fill(self) -> None:
        """Give the new entries their zeros."""
        self._replace(np.concatenate([self.values, np.zeros(len(self.rows) - len(self.values), self.values.dtype)]))

    def at(self, rows: Array, columns: Array) -> Array:
        """The elements at these pairs of places."""
        if len(self.starts) == 0:
            self.index()
        found = np.zeros(len(rows), self.values.dtype)
        for k in range(len(rows)):
            if len(self.starts):
                major, minor = (columns[k], rows[k]) if self.by_columns else (rows[k], columns[k])
                minors, values = self.line(major)
                found[k] = np.sum(np.where(minors == minor, values, values.dtype.type(0)))
            elif (position := self.find(rows[k], columns[k])) >= 0:
                found[k] = self.values[position]
        return found

    def line(self, major: Array) -> tuple[Array, Array]:
        """The places and the values in one row or column of compressed entries."""
        start = self.starts[major]
        positions = start + np.arange(self.starts[major + 1] - start)
        return (self.rows if self.by_columns else self.columns)[positions], self.values[positions]


def _chain(buckets: Array, heads: Array, links: Array) -> None:
    for k in range(len(links)):
        links[k], heads[buckets[k]] = heads[buckets[k]], k


def empty(shape: Sequence[int], dtype: np.dtype[np.generic]) -> Entries:
    return Entries(np.zeros(0, int), np.zeros(0, int), np.zeros(0, dtype), shape, is_distinct=True)


def _require_inside(places: Array, length: int) -> None:
    if np.any((places < 0) | (places >= length)):
        raise ValueError("an index exceeds the matrix dimensions")


def _listed(rows: Array, columns: Array, height: int, width: int) -> tuple[Array, Array]:
    rows, columns = rows.astype(int), columns.astype(int)
    _require_inside(rows, height)
    _require_inside(columns, width)
    return rows, columns


def of_listed(rows: Array, columns: Array, values: Array, shape: Sequence[int], early: bool = False) -> Entries:
    """It shares the values. The places of a matrix from outside are checked `early`, and so not in each iteration."""
    if values.ndim != 1 or rows.shape != values.shape or columns.shape != values.shape:
        raise ValueError("all index and data arrays must have the same length")
    rows, columns = _staged(early, _listed, rows, columns, *shape)
    return Entries(rows, columns, values, shape)


def _expanded(indices: Array, starts: Array, width: int) -> tuple[Array, Array, Array]:
    count, indices, starts = len(indices), indices.astype(int), starts.astype(int)
    if starts[0] != 0 or starts[-1] != count or np.any(starts[1:] < starts[:-1]):
        raise ValueError("index pointer should rise from 0 to the length of data")
    _require_inside(indices, width)
    return np.cumsum(sums(starts[1:], np.ones(len(starts) - 1, int), count + 1)[:count]), indices, starts


def of_compressed(
    values: Array, indices: Array, starts: Array, shape: Sequence[int], by_columns: bool, early: bool = False
) -> Entries:
    shape = shape[::-1] if by_columns else shape
    if values.ndim != 1 or indices.shape != values.shape or starts.shape != (shape[0] + 1,):
        raise ValueError("the lengths of data, indices and indptr do not fit each other and the shape")
    rows, columns, starts = _staged(early, _expanded, indices, starts, shape[1])
    made = Entries(rows, columns, values, shape)
    made.starts, made.is_as_stored = starts, True
    return made.transposed() if by_columns else made


def _inside(data: Array, offsets: Array, height: int, width: int) -> tuple[Array, Array, Array]:
    columns = np.broadcast_to(np.arange(data.shape[1]), data.shape)
    rows = columns - offsets[:, None]
    inside = (rows >= 0) & (rows < height) & (columns < width)
    return rows[inside], columns[inside], data[inside]


def of_diagonals(data: Array, offsets: Array, shape: Sequence[int], early: bool = False) -> Entries:
    rows, columns, values = _staged(early, _inside, data, offsets, *shape)
    return Entries(rows, columns, may_share(values, data), shape, hides_zeros=True, is_distinct=True)


def _staged(early: bool, f: Callable[..., tuple[Array, ...]], *args: Array | int) -> tuple[Array, ...]:
    return hoisted(f, *args) if early else f(*args)


def of_dense(dense: Array) -> Entries:
    """If it is being differentiated, all its elements."""
    rows, columns = np.indices(dense.shape).reshape(2, dense.size) if is_active(dense) else np.nonzero(dense)
    values = dense.flatten() if is_active(dense) else dense[rows, columns]
    return Entries(rows, columns, values, dense.shape, hides_zeros=True, is_distinct=True)


def joined(parts: Sequence[Entries], corners: Sequence[tuple[int, int]], shape: Sequence[int]) -> Entries:
    """The sum of the parts, each with its first element at one of the corners."""
    rows = np.concatenate([part.rows + corner[0] for part, corner in zip(parts, corners, strict=True)])
    columns = np.concatenate([part.columns + corner[1] for part, corner in zip(parts, corners, strict=True)])
    return Entries(
        rows, columns, np.concatenate([part.values for part in parts]), shape, any(p.hides_zeros for p in parts)
    )


def added(a: Entries, b: Entries) -> Entries:
    """A sum that a loop carries is merged whenever its length passes a power of two, which keeps its cost linear."""
    total = joined([a, b], [(0, 0), (0, 0)], a.shape)
    total.hides_zeros = True
    count, longer = len(total.values), max(len(a.values), len(b.values))
    if in_loop() and not is_fixed(count) and count ^ longer > longer:
        total.merge()
        total.is_distinct = False
    return total


def combined(combine: Callable[[Array, Array], Array], a: Entries, b: Entries) -> Entries:
    """`combine` of their elements, which must give zero for two zeros."""
    corners, blanks = [(0, 0), (0, 0)], [each.holding(np.zeros_like(each.values)) for each in (a, b)]
    first, second = [joined(parts, corners, a.shape).distinct() for parts in ([a, blanks[1]], [blanks[0], b])]
    return Entries(first.rows, first.columns, combine(first.values, second.values), a.shape, True, True)


def product(a: Entries, b: Entries) -> Entries:
    a, b = a.distinct(), b.distinct()
    rows, columns, positions, p, q = on_host(
        structure.product_plan, [_INDICES] * 5, a.rows, a.columns, b.rows, b.columns, b.width
    )
    terms = taken(a.values, p.reshape(len(positions))) * taken(b.values, q.reshape(len(positions)))
    values = sums(positions, terms, len(rows))
    return Entries(rows, columns.reshape(len(rows)), values, (a.height, b.width), hides_zeros=True, is_distinct=True)


def elementwise_product(a: Entries, b: Entries) -> Entries:
    a, b = a.distinct(), b.distinct()
    p, q = on_host(structure.matching_plan, [_INDICES] * 2, a.rows * a.width + a.columns, b.rows * b.width + b.columns)
    values = taken(a.values, p) * taken(b.values, q.reshape(len(p)))
    return Entries(taken(a.rows, p), taken(a.columns, p), values, a.shape, hides_zeros=True, is_distinct=True)
