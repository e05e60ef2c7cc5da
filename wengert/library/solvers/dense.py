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
from wengert.library.support.hints import rarely
from wengert.library.support.types import Array, ArrayFunction


def linearizer(f: ArrayFunction) -> Linearizer:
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

    def with_identity_at(self, chosen: Array) -> "Jacobian":
        """With the identity matrix in place of some rows and the same columns."""
        return Jacobian(np.where(chosen[:, None] | chosen, np.eye(len(chosen), dtype=self.matrix.dtype), self.matrix))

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

    def _damped(self, damping: Array | None) -> tuple[Array, Array]:
        """The triangle, and the norms of its columns."""
        if damping is not None:
            return Normal(_triangle(np.concatenate([self.triangle, np.diag(np.sqrt(damping))])))._damped(None)
        return self.triangle, self.column_norms()

    def inverse(self, damping: Array | None) -> "NormalInverse":
        triangle, norms = self._damped(damping)
        return NormalInverse(triangle.T * _nan_if_lost(np.diagonal(triangle), norms))

    def pinned_inverse(self, damping: Array | None) -> "NormalInverse":
        (triangle, norms), info = self._damped(damping), np.finfo(self.triangle.dtype)
        is_doubtful = np.any((np.abs(np.diagonal(triangle)) <= info.eps**0.6 * norms) | (norms**2 < info.tiny))
        return NormalInverse(
            rarely(is_doubtful, lambda: _without_dependent_columns(triangle, norms), triangle.T.copy())
        )


class NormalInverse(NamedTuple):
    lower: Array

    @property
    def is_pinned(self) -> Array:
        return np.diagonal(self.lower) == np.inf

    def solve(self, b: Array) -> Array:
        return cholesky_solve(self.lower, b)


def _triangle(tall: Array) -> Array:
    return as_square(qr(tall)[1])


def _without_dependent_columns(triangle: Array, norms: Array) -> Array:
    """The lower factor by Gram-Schmidt, with an infinite pivot for a column that is only the rounding of others.

    Beside what is left of each column stands how much of every other has gone into it.
    """
    count, info, k = len(norms), np.finfo(norms.dtype), 0
    left, lower = np.concatenate([triangle.T, np.diag(norms)], 1), np.zeros_like(triangle)
    while k < count:  # a `for` would be unrolled
        is_own = np.arange(count) == k  # an index would keep small matrices out of registers
        column = np.sum(np.where(is_own[:, None], left, 0), 0)
        length, size = np.sqrt(np.sum(column[:count] ** 2)), np.sqrt(np.sum(column[count:] ** 2))
        is_lost = (length <= 8 * info.eps * count**0.5 * size) | (norms[k] ** 2 < info.tiny)
        unit = np.where(is_lost, 0, column / length)
        shares = np.sum(left[:, :count] * unit[:count], 1)
        lower = np.where(is_own, np.where(is_own & is_lost, np.inf, shares)[:, None], lower)
        left, k = left - shares[:, None] * unit, k + 1
    return lower


def _nan_if_lost(pivots: Array, sizes: Array) -> Array:
    """NaN if a pivot is within the rounding error of the terms that it came from, which have these sizes. Else 1."""
    is_kept = np.all(np.abs(pivots) > 8 * np.finfo(pivots.dtype).eps * len(pivots) ** 0.5 * sizes)
    return np.where(is_kept, 1, np.nan).astype(pivots.dtype)
