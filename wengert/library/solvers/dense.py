"""The solvers' linear algebra on dense Jacobians. It is never differentiated, except that `solve` is linear.

Solving with a matrix that is singular to working precision gives NaN. That is judged by the cancellation in each pivot,
so it does not depend on how rows and columns are scaled.
"""

from typing import NamedTuple

import numpy as np

from wengert.compiler.api import jacobian
from wengert.library.linalg.factors import lu, qr
from wengert.library.linalg.primitives import as_square
from wengert.library.linalg.triangular import cholesky_solve, lu_solve
from wengert.library.solvers.interfaces import Linearizer
from wengert.library.support.types import Array, ArrayFunction


def linearizer(f: ArrayFunction, x0: Array, symmetric: bool = False) -> Linearizer:
    """A function that gives the Jacobian of `f` at points like `x0`."""
    return lambda x: Jacobian(jacobian(f)(x))


class Jacobian(NamedTuple):
    matrix: Array

    def times(self, v: Array) -> Array:
        return self.matrix @ v

    def transposed_times(self, v: Array) -> Array:
        return v @ self.matrix

    def magnitudes(self) -> "Jacobian":
        return Jacobian(np.abs(self.matrix))

    def scaled_rows(self, factors: Array) -> "Jacobian":
        return Jacobian(factors[:, None] * self.matrix)

    def with_unit_rows(self, chosen: Array) -> "Jacobian":
        return Jacobian(np.where(chosen[:, None], np.eye(len(chosen), dtype=self.matrix.dtype), self.matrix))

    def inverse(self) -> "Inverse":
        factors, pivots, _ = lu(as_square(self.matrix))
        subtracted = np.sum(np.tril(np.abs(factors * factors.T), -1), 1)
        return Inverse(factors * _nan_if_lost(np.diagonal(factors), subtracted), pivots)

    def normal(self) -> "Normal":
        """By a QR factorisation, since forming `J'J` would square the condition number."""
        rows, columns = self.matrix.shape
        padding = np.zeros((max(columns - rows, 0), columns), self.matrix.dtype)
        return Normal(_triangle(np.concatenate([self.matrix, padding])))


class Inverse(NamedTuple):
    factors: Array
    pivots: Array

    def solve(self, b: Array) -> Array:
        return lu_solve(self.factors, self.pivots, b)


class Normal(NamedTuple):
    """`J'J`, as `triangle.T @ triangle`."""

    triangle: Array

    def column_norms(self) -> Array:
        return np.sqrt(np.sum(self.triangle**2, 0))

    def inverse(self, damping: Array | None) -> "NormalInverse":
        if damping is not None:
            return Normal(_triangle(np.concatenate([self.triangle, np.diag(np.sqrt(damping))]))).inverse(None)
        return NormalInverse(self.triangle.T * _nan_if_lost(np.diagonal(self.triangle), self.column_norms()))


class NormalInverse(NamedTuple):
    lower: Array

    def solve(self, b: Array) -> Array:
        return cholesky_solve(self.lower, b)


def _triangle(tall: Array) -> Array:
    return as_square(qr(tall)[1])


def _nan_if_lost(pivots: Array, sizes: Array) -> Array:
    """NaN if a pivot is within the rounding error of the terms that it came from, which have these sizes. Else 1."""
    is_kept = np.all(np.abs(pivots) > 8 * np.finfo(pivots.dtype).eps * len(pivots) ** 0.5 * sizes)
    return np.where(is_kept, 1, np.nan).astype(pivots.dtype)
