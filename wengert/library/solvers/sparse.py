"""The solvers' linear algebra on sparse Jacobians, with the same interface as `dense`. SuperLU does the solving."""

from typing import NamedTuple

import numpy as np

from wengert.library.derivatives.sparse import coloured_pattern, nonzeros
from wengert.library.solvers import superlu
from wengert.library.solvers.interfaces import Linearizer
from wengert.library.support.host import linear_on_host
from wengert.library.support.types import Array, ArrayFunction


def linearizer(f: ArrayFunction, x0: Array, symmetric: bool = False) -> Linearizer:
    """A function that gives the Jacobian of `f` at points like `x0`. The pattern is found now, once."""
    indptr, columns, colours = coloured_pattern(f, x0, symmetric)
    rows = np.zeros_like(columns)
    for row in range(len(indptr) - 1):
        rows[indptr[row] : indptr[row + 1]] = row
    return lambda x: Jacobian(rows, columns, nonzeros(f, x, colours)[1], len(indptr) - 1, len(x0))


class Jacobian(NamedTuple):
    rows: Array
    columns: Array
    values: Array
    height: int
    width: int

    def times(self, v: Array) -> Array:
        return _sums(self.rows, self.values * v[self.columns], self.height)

    def transposed_times(self, v: Array) -> Array:
        return _sums(self.columns, self.values * v[self.rows], self.width)

    def magnitudes(self) -> "Jacobian":
        return self._replace(values=np.abs(self.values))

    def scaled_rows(self, factors: Array) -> "Jacobian":
        return self._replace(values=self.values * factors[self.rows])

    def with_unit_rows(self, chosen: Array) -> "Jacobian":
        return self._replace(values=np.where(chosen[self.rows], self.rows == self.columns, self.values))

    def inverse(self) -> "Inverse":
        return Inverse(self)

    def normal(self) -> "Normal":
        return Normal(self)


class Inverse(NamedTuple):
    of: Jacobian

    def solve(self, b: Array) -> Array:
        return linear_on_host(superlu.solve, superlu.solve_transposed, self.of.rows, self.of.columns, self.of.values, b)


class Normal(NamedTuple):
    of: Jacobian

    def column_norms(self) -> Array:
        return np.sqrt(_sums(self.of.columns, self.of.values**2, self.of.width))

    def inverse(self, damping: Array | None) -> "NormalInverse":
        return NormalInverse(self.of, np.zeros(self.of.width, self.of.values.dtype) if damping is None else damping)


class NormalInverse(NamedTuple):
    of: Jacobian
    damping: Array

    def solve(self, b: Array) -> Array:
        entries = self.of.rows, self.of.columns, self.of.values
        return linear_on_host(superlu.solve_normal, superlu.solve_normal, *entries, self.damping, b)


def _sums(places: Array, terms: Array, length: int) -> Array:
    totals = np.zeros(length, terms.dtype)
    np.add.at(totals, places, terms)
    return totals
