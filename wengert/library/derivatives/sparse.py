"""Sparse Jacobians inside compiled code: the pattern, then its entries by a sweep (a jvp or vjp) for each colour.

    indptr, indices, colours = coloured_pattern(f, x)
    y, values = nonzeros(f, x, colours)

`f` maps one vector to another, and may capture any values. `values` are those of the CSR matrix with that `indptr`
and `indices`, and are differentiable like anything else. The pattern holds at every `x`, so find it once.
"""

from typing import NamedTuple

import numpy as np

from wengert.compiler.api import jit, linearize, vjp
from wengert.library.support.types import Array, ArrayFunction

GOLDEN = (1 + 5**0.5) / 2
"""A scale factor that is far from any simple fraction, so that rounding errors do not scale along with it."""
REPEATS = 12
"""At how many scales a difference must recur before it is blamed on the given pattern, and not on rounding."""


class Colours(NamedTuple):
    """Which sweep gives each entry. A sweep seeds all the columns, or all the rows, that have its number."""

    columns: Array
    rows: Array | None
    """`None` if all the sweeps are known to be forward, as for a symmetric matrix. No reverse one is then compiled."""
    forward: int
    """How many sweeps, the first ones, are forward."""
    starts: Array
    """Sweep `k` has the items of the next two arrays from `starts[k]` up to `starts[k + 1]`."""
    entries: Array
    """Positions among the non-zeros."""
    places: Array
    """Where the sweep's result has each of them."""


def coloured_pattern(f: ArrayFunction, x: Array, symmetric: bool = False) -> tuple[Array, Array, Colours]:
    """`(indptr, indices, colours)` for the Jacobian of `f`, which is `symmetric` if `f` is a gradient.

    The pattern has sorted indices. It is valid for any floats, and for the integers and booleans that `f` reads now.
    It is found on first need and then remembered by their contents.
    """
    return jit(coloured_pattern)(f, x, symmetric)  # compiled code has an intrinsic for it


def nonzeros(f: ArrayFunction, x: Array, colours: Colours) -> tuple[Array, Array]:
    """`f(x)`, and the entries of its Jacobian."""
    y, push = linearize(f, x)
    return y, entries_by_sweeps(push, x, y, colours)


def entries_by_sweeps(push: ArrayFunction, x: Array, y: Array, colours: Colours) -> Array:
    """The entries of a linear map from vectors like `x` to vectors like `y`."""
    values = np.zeros(len(colours.entries), y.dtype)

    def collect(sweep: int, result: Array) -> None:
        for k in range(colours.starts[sweep], colours.starts[sweep + 1]):
            values[colours.entries[k]] = result[colours.places[k]]

    for sweep in range(colours.forward):
        collect(sweep, push((colours.columns == sweep).astype(x.dtype)))
    if colours.rows is not None:
        _, pull = vjp(push, np.zeros_like(x))
        for sweep in range(colours.forward, len(colours.starts) - 1):
            collect(sweep, pull((colours.rows == sweep).astype(y.dtype))[0])
    return values


def check_pattern(
    push: ArrayFunction, x: Array, indptr: Array, indices: Array, colours: Colours, values: Array
) -> None:
    """Raise if this CSR matrix differs from the linear map `push`, which means that its pattern lacks an entry.

    The columns of each colour are seeded again, with unequal weights, so that a row's other entries cannot hide a
    small one. A row that disagrees is then tried with only the columns that its pattern lacks.
    """
    weights = np.exp2(4 * quasirandom(x, 1)) * x.dtype.type(GOLDEN)
    for colour in range(-int(np.any(colours.columns < 0)), colours.forward):
        seed = np.where(colours.columns == colour, weights, 0)
        expected, sizes = np.zeros(len(indptr) - 1, values.dtype), np.zeros(len(indptr) - 1, values.dtype)
        for row in range(len(expected)):
            for k in range(indptr[row], indptr[row + 1]):
                if seed[indices[k]]:
                    expected[row] += values[k] * seed[indices[k]]
                    sizes[row] += abs(values[k] * seed[indices[k]])
        suspects: Array = np.flatnonzero(_differs(push, seed, expected, 8 * np.finfo(values.dtype).eps * sizes))
        for row in suspects:
            outside = seed.copy()
            outside[indices[indptr[row] : indptr[row + 1]]] = 0
            if _differs(push, outside, np.zeros_like(sizes), np.where(np.arange(len(sizes)) == row, 0, np.inf))[row]:
                raise ValueError(f"pattern leaves out a non-zero entry of row {row}: add it, or give no pattern")


def _differs(push: ArrayFunction, seed: Array, expected: Array, tolerance: Array) -> Array:
    """Where `push(seed)` is not as expected, by an amount in proportion to the seed. Rounding errors are not."""
    first, differs, factor, count = np.zeros_like(expected), np.ones(len(expected), bool), seed.dtype.type(1), 0
    while np.any(differs) and count < REPEATS:
        excess = push(factor * seed) / factor - expected
        first = excess if count == 0 else first
        differs &= (np.abs(excess) > tolerance) & (np.abs(excess - first) < np.abs(first) / 16)
        factor, count = factor * seed.dtype.type(GOLDEN**0.5), count + 1
    return differs


def quasirandom(x: Array, seed: int) -> Array:
    """A number in [0, 1) for each element of `x`, with no simple relation among them or between two seeds."""
    return (np.arange(len(x)) * (seed * GOLDEN) % 1).astype(x.dtype)


def greedy_colours(indptr: Array, indices: Array, count: int) -> Array:
    """For each row of a CSR pattern with `count` columns, the first colour of no earlier row that shares a column.

    A column keeps the colours of its rows as bits, so each round hands out 64 of them, in time linear in the
    pattern. An empty row needs no colour, and gets -1.
    """
    colours, first, is_done = np.full(len(indptr) - 1, -1), 0, False
    while not is_done:
        met, is_done = np.zeros(count, np.int64), True
        for row in range(len(colours)):
            start, stop = indptr[row], indptr[row + 1]
            if colours[row] >= 0 or start == stop:
                continue
            taken, k = np.int64(0), start
            while k < stop and taken != -1:
                taken, k = taken | met[indices[k]], k + 1
            if taken == -1:
                is_done = False
                continue
            bit = np.int64(0)
            while (taken >> bit) & 1:
                bit += 1
            colours[row] = first + bit
            for k in range(start, stop):
                met[indices[k]] |= np.int64(1) << bit
        first += 64
    return colours
