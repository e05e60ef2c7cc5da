"""Substitution, and solving from factors. The right-hand sides are a vector or a matrix of the factors' dtype.

All of it is linear in the right-hand sides and made of primitives, so a derivative rule may apply it to a tangent.
"""

import numpy as np

from wengert.library.linalg import primitives
from wengert.library.linalg.matrices import adjoint, as_complex, as_pairs, diagonal, is_complex
from wengert.library.support.types import Array


def solve_triangular(a: Array, b: Array, lower: bool, unit: bool = False) -> Array:
    """Reads one triangle of `a`, and with `unit` takes its diagonal to be ones."""
    if b.ndim == 1:
        return solve_triangular(a, b[:, None], lower, unit)[:, 0]
    if not is_complex(a):
        return primitives.solve_triangular(a, b, lower, unit)
    if not unit:
        a, b = a / diagonal(a)[:, None], b / diagonal(a)[:, None]
    # Each number becomes a real 2 by 2 block. Those on the diagonal are identities, so the whole is triangular.
    a, (n, count) = np.tril(a, -1) if lower else np.triu(a, 1), b.shape
    blocks = np.stack([np.stack([a.real, -a.imag], -1), np.stack([a.imag, a.real], -1)], 1).reshape(2 * n, 2 * n)
    x = primitives.solve_triangular(blocks, np.stack([b.real, b.imag], 1).reshape(2 * n, count), lower, True)
    return as_complex(np.moveaxis(x.reshape(n, 2, count), 1, -1))


def divide_right(b: Array, a: Array, lower: bool, unit: bool = False) -> Array:
    """`b @ inv(a)`."""
    return solve_triangular(a.T, b.T, not lower, unit).T


def swap_rows(pivots: Array, b: Array, reverse: bool = False) -> Array:
    """`b` with its rows in the order that `lu` gave those of its matrix, or with `reverse`, out of that order."""
    if b.ndim == 1:
        return swap_rows(pivots, b[:, None], reverse)[:, 0]
    if not is_complex(b):
        return primitives.swap_rows(pivots, b, reverse)
    n, count = b.shape
    return as_complex(primitives.swap_rows(pivots, as_pairs(b).reshape(n, 2 * count), reverse).reshape(n, count, 2))


def lu_solve(factors: Array, pivots: Array, b: Array, transposed: bool = False) -> Array:
    """Solves `a @ x = b`, or `a.T @ x = b`, from the results of `lu(a)`."""
    if transposed:
        y = solve_triangular(factors.T, solve_triangular(factors.T, b, lower=True), lower=False, unit=True)
        return swap_rows(pivots, y, reverse=True)
    return solve_triangular(
        factors, solve_triangular(factors, swap_rows(pivots, b), lower=True, unit=True), lower=False
    )


def cholesky_solve(factor: Array, b: Array) -> Array:
    """Solves `a @ x = b` from the lower factor of `a`."""
    return solve_triangular(adjoint(factor), solve_triangular(factor, b, lower=True), lower=False)
