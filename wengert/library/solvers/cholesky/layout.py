"""The panels of a factorisation, from the pattern of `J`. Python runs this module, once for each pattern."""

from functools import lru_cache
from itertools import chain
from typing import NamedTuple

import numpy as np

from wengert.library.solvers.cholesky.ordering import supernodes
from wengert.library.solvers.superlu import SparseMatrix
from wengert.library.support.host import on_host
from wengert.library.support.types import Array

WIDEST = 72
"""The most columns of a panel. A wider one would not stay in cache while it updates another."""
PROBES = 3
"""How many more rows each panel of the factor has, for random vectors that show how rounding errors grow."""
MOST_PATTERNS = 4
"""How many are remembered."""


class Layout(NamedTuple):
    """Unknowns are numbered in the order of elimination. The panels of `J'` come first."""

    order: Array
    """The original number of each unknown."""
    entries: Array
    """For each element of the panels of `J'`, its position among the non-zeros."""
    rows: Array
    panels: Array
    """For each: where its elements start, where its `rows` start, its height and width, and where its `updates` start.
    One more row has where they all end."""
    updates: Array
    """For each: the panel that it is from, and the range of that panel's rows that are columns of the updated one."""
    inputs: int
    """How many panels `J'` has."""
    probes: Array
    is_left_out: Array
    """Which rows of `J` are so long that they would fill the factor."""


def layout_of(indptr: Array, indices: Array, count: int) -> Layout:
    """For compiled code, and a CSR pattern with `count` columns."""
    vectors = [((count,), int), ((None,), int), ((None,), int), ((None, 5), int), ((None, 3), int)]
    others = [((), int), ((count, PROBES), float), ((len(indptr) - 1,), bool)]
    return Layout(*on_host(analyse, [*vectors, *others], indptr, indices, count))


def analyse(indptr: Array, indices: Array, count: int) -> Layout:
    return _remembered(indptr.tobytes(), indices.tobytes(), int(count))


@lru_cache(MOST_PATTERNS)
def _remembered(indptr: bytes, indices: bytes, count: int) -> Layout:
    from scipy.sparse import csr_array

    starts, columns = np.frombuffer(indptr, int), np.frombuffer(indices, int)
    return _layout(csr_array((np.arange(1, len(columns) + 1), columns, starts), (len(starts) - 1, count)))


def _layout(numbered: SparseMatrix) -> Layout:
    """The entries are numbered from 1."""
    count, lengths = numbered.shape[1], np.diff(numbered.indptr)
    is_left_out = lengths**2.0 > max(64 * numbered.nnz, 2**18)
    kept = numbered[np.flatnonzero(~is_left_out & (lengths > 0))]
    by_group, depths = _alike(kept)
    _, _, depths = _cut(depths)
    firsts = np.cumsum(depths) - depths
    order, factor_rows, factor_heights, widths = _factor(kept[by_group[firsts]].astype(bool))

    kept = kept[by_group][:, order].sorted_indices()
    heights = np.diff(kept.indptr)[firsts]
    rows = np.concatenate([kept.indices[_ranges(kept.indptr[firsts], heights)], factor_rows])
    heights, widths = np.concatenate([heights, factor_heights]), np.concatenate([depths, widths])
    row_starts, inputs = _starts(heights), len(depths)
    updates, update_starts = _updates(rows, row_starts, widths, inputs)
    panels = [_starts(heights * widths), row_starts, np.append(heights, 0), np.append(widths, 0), update_starts]
    probes = np.random.default_rng(0).normal(size=(count, PROBES))
    return Layout(order, kept.data - 1, rows, np.stack(panels, 1), updates, inputs, probes, is_left_out)


def _alike(matrix: SparseMatrix) -> tuple[Array, Array]:
    """The rows, with those of one pattern together, and how many are in each such group."""
    groups: dict[bytes, list[int]] = {}
    indices, bounds = matrix.indices.tobytes(), (matrix.indptr.astype(int) * matrix.indices.itemsize).tolist()
    for row in range(matrix.shape[0]):
        groups.setdefault(indices[bounds[row] : bounds[row + 1]], []).append(row)
    return _flat(list(groups.values()))


def _factor(pattern: SparseMatrix) -> tuple[Array, Array, Array, Array]:
    """The order, and the rows, heights and widths of the factor's panels."""
    by_column, count = pattern.T.tocsr(), pattern.shape[1]
    unknowns, sizes = _alike(by_column)
    nodes = by_column[unknowns[_starts(sizes)[:-1]]]
    found = supernodes((nodes @ nodes.T).tocsr(), sizes)
    sequence, _ = _flat(found.members)
    order = unknowns[_ranges(_starts(sizes)[sequence], sizes[sequence])]
    first, sizes = np.append(_starts(sizes[sequence])[np.argsort(sequence)], count), np.append(sizes, PROBES)

    listed, lengths = _flat([[*own, *later, len(sizes) - 1] for own, later in zip(*found, strict=True)])
    owners = np.repeat(np.arange(len(lengths)), lengths)
    listed = listed[np.lexsort((first[listed], owners))]
    rows, ends = _ranges(first[listed], sizes[listed]), _starts(sizes[listed])[_starts(lengths)]
    widths = np.diff(np.append(rows[ends[:-1]], count))

    whole, skipped, widths = _cut(widths)
    heights = np.diff(ends)[whole] - skipped
    return order, rows[_ranges(ends[whole] + skipped, heights)], heights, widths


def _cut(widths: Array) -> tuple[Array, Array, Array]:
    """Into pieces that are narrow enough. For each: which it is a piece of, its first column there, and its width."""
    pieces = -(-widths // WIDEST)
    whole, skipped = np.repeat(np.arange(len(widths)), pieces), WIDEST * _ranges(np.zeros_like(pieces), pieces)
    return whole, skipped, np.minimum(widths[whole] - skipped, WIDEST)


def _updates(rows: Array, row_starts: Array, widths: Array, inputs: int) -> tuple[Array, Array]:
    """Also gives where those of each panel start."""
    count = len(widths)
    source = np.repeat(np.arange(count), np.diff(row_starts))
    target = np.repeat(np.arange(inputs, count + 1), np.append(widths[inputs:], PROBES))[rows]
    firsts = np.flatnonzero((np.diff(source, prepend=-1) != 0) | (np.diff(target, prepend=-1) != 0))
    source, target, lasts = source[firsts], target[firsts], np.append(firsts, len(rows))[1:]
    updates = np.stack([source, firsts - row_starts[source], lasts - row_starts[source]], 1)
    is_real = (target != source) & (target < count)
    return updates[is_real][np.argsort(target[is_real], kind="stable")], _starts(
        np.bincount(target[is_real], minlength=count)
    )


def _flat(lists: list[list[int]]) -> tuple[Array, Array]:
    return np.fromiter(chain.from_iterable(lists), int), np.fromiter(map(len, lists), int)


def _starts(lengths: Array) -> Array:
    return np.concatenate([[0], np.cumsum(lengths)])


def _ranges(starts: Array, lengths: Array) -> Array:
    """One after another."""
    return np.arange(np.sum(lengths)) + np.repeat(starts - _starts(lengths)[:-1], lengths)
