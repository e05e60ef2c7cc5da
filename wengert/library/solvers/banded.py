"""LU factorisation of a band matrix, with partial pivoting. Only `solve` is differentiated, and it is linear."""

from typing import NamedTuple

import numpy as np

from wengert.library.support.hints import in_bounds
from wengert.library.support.types import Array


class Factors(NamedTuple):
    band: Array
    """Row `k` of `U` from column `width` on, with its first entry inverted. Before it, the multipliers of step `k`."""
    pivots: Array
    width: int

    def solve(self, b: Array) -> Array:
        return in_bounds(lambda: self._substitute(b))

    def _substitute(self, b: Array) -> Array:
        band, width, size = self.band, self.width, len(self.pivots)
        x = np.concatenate([b, np.zeros((width, *b.shape[1:]), b.dtype)])
        for k in range(size):
            chosen = x[self.pivots[k]].copy()
            x[self.pivots[k]] = x[k].copy()
            x[k] = chosen
            for below in range(width):
                x[k + 1 + below] -= band[k, below] * chosen
        for k in range(size - 1, -1, -1):
            x[k] = found = x[k] * band[k, width]
            for above in range(1, min(2 * width, k) + 1):
                x[k - above] -= band[k - above, width + above] * found
        return x[:size]


def factorize(rows: Array, columns: Array, values: Array, size: int, width: int) -> Factors:
    """The matrix has these entries, added up, and none is more than `width` places from the diagonal."""
    return in_bounds(lambda: _eliminate(rows, columns, values, size, width))


def _eliminate(rows: Array, columns: Array, values: Array, size: int, width: int) -> Factors:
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
        band[k, width] = reciprocal = 1 / band[k, width]
        for below in range(1, width + 1):
            multiplier = band[k + below, width - below] * reciprocal
            if multiplier:
                for right in range(width + 1, 3 * width + 1):
                    band[k + below, right - below] -= multiplier * band[k, right]
            band[k, below - 1] = multiplier
    return Factors(band, pivots, width)
