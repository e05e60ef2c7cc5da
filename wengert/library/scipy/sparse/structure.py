"""Where the entries of a result go. Python runs the `*_plan` functions, and remembers them for each pattern.

Generated source gets copies of these functions, so they use nothing else of ours.
"""

import numpy as np

from wengert.library.support.memo import remembered, total_bytes
from wengert.library.support.types import Array


def merging(majors: Array, minors: Array, width: int) -> tuple[Array, Array, Array]:
    """The distinct places in order, as majors and minors, and the position among them of each given one."""
    _, firsts, positions = np.unique(majors * width + minors, return_index=True, return_inverse=True)
    return majors[firsts], minors[firsts], positions


def matches(left: Array, right: Array) -> tuple[Array, Array]:
    """The positions `p` and `q` of all the pairs with `left[p] == right[q]`."""
    order = np.argsort(right, kind="stable")
    first = np.searchsorted(right[order], left)
    counts = np.searchsorted(right[order], left, "right") - first
    p = np.repeat(np.arange(len(left)), counts)
    return p, order[np.arange(len(p)) + (first + counts - np.cumsum(counts))[p]]


@remembered(total_bytes)
def merging_plan(majors: Array, minors: Array, width: int) -> tuple[Array, ...]:
    return merging(majors, minors, width)


@remembered(total_bytes)
def matching_plan(left: Array, right: Array) -> tuple[Array, ...]:
    return matches(left, right)


@remembered(total_bytes)
def product_plan(rows: Array, inner: Array, other_inner: Array, columns: Array, width: int) -> tuple[Array, ...]:
    """The places of a matrix product, and for each term its position among them and in both factors."""
    p, q = matches(inner, other_inner)
    return *merging(rows[p], columns[q], width), p, q


@remembered(total_bytes)
def inverse_plan(rows: Array, columns: Array, size: int) -> tuple[Array, ...]:
    """The places that are connected, which an inverse may fill, and the number of each row within its component."""
    from scipy.sparse import csgraph, csr_array

    labels = csgraph.connected_components(csr_array((np.ones(len(rows)), (rows, columns)), (size, size)), False)[1]
    order, numbers = np.argsort(labels, kind="stable"), np.zeros(size, int)
    numbers[order] = np.arange(size) - np.searchsorted(labels[order], labels[order])
    return *matches(labels, labels), numbers
