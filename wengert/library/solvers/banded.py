"""LU factorisation of a band matrix, with partial pivoting. It is never differentiated, except that `solve` is linear."""

from typing import NamedTuple

import numpy as np

from wengert.library.support.host import on_host
from wengert.library.support.types import Array


def _reverse_cuthill_mckee(indptr: Array, indices: Array) -> tuple[Array]:
    from scipy.sparse import csgraph, csr_array

    pattern = csr_array((np.ones(len(indices)), indices, indptr), (len(indptr) - 1,) * 2)
    return (np.argsort(csgraph.reverse_cuthill_mckee(pattern)),)


def narrow_places(indptr: Array, indices: Array) -> Array:
    """A new place for each row and column of a square CSR pattern, which brings its entries near the diagonal."""
    return on_host(_reverse_cuthill_mckee, [((len(indptr) - 1,), np.int64)], indptr, indices)[0]


class Factors(NamedTuple):
    band: Array
    """Row `k` of `U` from column `width` on, and before that the multipliers of step `k`."""
    pivots: Array
    width: int

    def solve(self, b: Array) -> Array:
        band, width, size = self.band, self.width, len(self.pivots)
        x = np.concatenate([b, np.zeros((2 * width, *b.shape[1:]), b.dtype)])
        for k in range(size):
            chosen = x[self.pivots[k]].copy()
            x[self.pivots[k]] = x[k].copy()
            x[k] = chosen
            for below in range(width):
                x[k + 1 + below] -= band[k, below] * chosen
        for k in range(size - 1, -1, -1):
            rest = x[k].copy()
            for right in range(2 * width, 0, -1):
                rest -= band[k, width + right] * x[k + right]
            x[k] = rest * (1 / band[k, width])
        return x[:size]


def factorize(rows: Array, columns: Array, values: Array, size: int, width: int) -> Factors:
    """The matrix has these entries, added up, and none is more than `width` places from the diagonal."""
    band, pivots = np.zeros((size + width, 3 * width + 1), values.dtype), np.zeros(size, int)
    np.add.at(band, (rows, columns - rows + width), values)
    for k in range(size):
        best, largest = 0, abs(band[k, width])
        for below in range(1, width + 1):
            if (candidate := abs(band[k + below, width - below])) > largest:
                best, largest = below, candidate
        pivots[k] = k + best
        if best:
            for right in range(width, 3 * width + 1):
                band[k, right], band[k + best, right - best] = band[k + best, right - best], band[k, right]
        reciprocal = 1 / band[k, width]
        for below in range(1, width + 1):
            multiplier = band[k + below, width - below] * reciprocal
            if multiplier:
                for right in range(width + 1, 3 * width + 1):
                    band[k + below, right - below] -= multiplier * band[k, right]
            band[k, below - 1] = multiplier
    return Factors(band, pivots, width)
