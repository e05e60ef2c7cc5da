"""The solvers' linear algebra on dense Jacobians. It is never differentiated, except that `solve` is linear.

An inverse of a matrix that is singular to working precision gives NaN. That is judged by cancellation in each pivot,
so it does not depend on how rows and columns are scaled.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wengert.compiler.api import jacobian
from wengert.library.linalg.factors import lu, qr
from wengert.library.linalg.primitives import as_square
from wengert.library.linalg.triangular import cholesky_solve, lu_solve


def linearizer(f: Callable[[Any], Any], x0: Any, symmetric: bool = False) -> Callable[[Any], "Jacobian"]:
    """A function that gives the Jacobian of `f` at points like `x0`."""
    return lambda x: Jacobian(jacobian(f)(x))


class Jacobian(NamedTuple):
    matrix: Any

    def times(self, v: Any) -> Any:
        return self.matrix @ v

    def transposed_times(self, v: Any) -> Any:
        return v @ self.matrix

    def magnitudes(self) -> "Jacobian":
        return Jacobian(np.abs(self.matrix))

    def scaled_rows(self, factors: Any) -> "Jacobian":
        return Jacobian(factors[:, None] * self.matrix)

    def inverse(self) -> "Inverse":
        factors, pivots, _ = lu(as_square(self.matrix))
        subtracted = np.sum(np.tril(np.abs(factors * factors.T), -1), 1)
        return Inverse(factors * _nan_if_lost(np.diagonal(factors), subtracted), pivots)

    def normal(self) -> "Normal":
        """By orthogonal factors, since forming `J'J` would square the condition number."""
        rows, columns = self.matrix.shape
        padding = np.zeros((max(columns - rows, 0), columns), self.matrix.dtype)
        return Normal(_triangle(np.concatenate([self.matrix, padding])))


class Inverse(NamedTuple):
    factors: Any
    pivots: Any

    def solve(self, b: Any) -> Any:
        return lu_solve(self.factors, self.pivots, b)


class Normal(NamedTuple):
    """`J'J`, as `triangle.T @ triangle`."""

    triangle: Any

    def norms(self) -> Any:
        """Those of the columns of `J`."""
        return np.sqrt(np.sum(self.triangle**2, 0))

    def inverse(self, damping: Any) -> "NormalInverse":
        """With `damping` added to the diagonal, unless it is `None`."""
        if damping is not None:
            return Normal(_triangle(np.concatenate([self.triangle, np.diag(np.sqrt(damping))]))).inverse(None)
        return NormalInverse(self.triangle.T * _nan_if_lost(np.diagonal(self.triangle), self.norms()))


class NormalInverse(NamedTuple):
    lower: Any

    def solve(self, b: Any) -> Any:
        return cholesky_solve(self.lower, b)


def _triangle(tall: Any) -> Any:
    return as_square(qr(tall)[1])


def _nan_if_lost(pivots: Any, sizes: Any) -> Any:
    """1, unless a pivot is what rounding has left of terms of these sizes."""
    is_kept = np.all(np.abs(pivots) > 8 * np.finfo(pivots.dtype).eps * len(pivots) ** 0.5 * sizes)
    return np.where(is_kept, 1, np.nan).astype(pivots.dtype)
