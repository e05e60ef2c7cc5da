"""Matrices that are given by their diagonals."""

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.support.arguments import as_inexact, as_vector
from wengert.library.support.types import Array


@implements("scipy.linalg.toeplitz")
def toeplitz(c: ArrayLike, r: ArrayLike | None = None) -> Array:
    column = _single(c)
    row = column.conj() if r is None else _single(r)
    diagonals = np.concatenate([column[::-1], row[1:]])
    return diagonals[len(column) - 1 - np.arange(len(column))[:, None] + np.arange(len(row))]


@implements("scipy.linalg.circulant")
def circulant(c: ArrayLike) -> Array:
    column = _single(c)
    return column[np.arange(len(column))[:, None] - np.arange(len(column))]


def _single(a: ArrayLike) -> Array:
    if np.ndim(a) > 1:
        raise CompileError("a stack of such matrices is not supported", "make them one by one, or use wg.vmap")
    return as_vector(a)


@implements("scipy.linalg.solve_banded")
def solve_banded(
    l_and_u: tuple[int, int],
    ab: ArrayLike,
    b: ArrayLike,
    overwrite_ab: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    """Elimination with row swaps, in storage that has room for the diagonals that those fill in.

    With three diagonals it rounds as LAPACK does, so the same pivots are zero. With more, LAPACK's rounding depends on
    the processor, so a pivot counts as zero if it is only the rounding error of both its row and its column.
    """
    (lower, upper), ab, b = l_and_u, as_inexact(ab), as_inexact(b)
    if ab.ndim != 2 or b.ndim not in (1, 2) or min(lower, upper) < 0 or ab.shape != (lower + upper + 1, len(b)):
        raise ValueError(f"bands of shape {ab.shape} do not go with l_and_u and a right-hand side of shape {b.shape}")
    if check_finite and not (np.all(np.isfinite(ab)) and np.all(np.isfinite(b))):
        raise ValueError("array must not contain infs or NaNs")
    n, reach, x = len(b), lower + upper, b.astype(np.result_type(ab, b))
    bands = np.zeros((n, lower + reach + 1), x.dtype)  # the entry (i, j) is at [j, reach + i - j]
    bands[:, lower:] = ab.T
    rows = np.arange(reach + 1)[:, None] + np.arange(n) - upper
    sizes = np.where((rows >= 0) & (rows < n), np.abs(stop_gradient(ab)), 0)  # the corners may hold anything
    column_sizes, row_sizes = np.max(sizes, 0), np.zeros(n + reach)
    for k in range(reach + 1):
        row_sizes[k : k + n] = np.maximum(row_sizes[k : k + n], sizes[k])
    row_sizes, noise = row_sizes[upper:], 0 if lower == upper == 1 else 8 * reach * np.finfo(x.dtype).eps
    for k in range(n):
        below, end, best = min(lower, n - 1 - k), min(k + reach + 1, n), 0
        for i in range(1, below + 1):
            candidate, leader = stop_gradient((bands[k, reach + i], bands[k, reach + best]))
            best = i if abs(candidate) > abs(leader) else best
        row_sizes[k], row_sizes[k + best] = row_sizes[k + best], row_sizes[k]
        pivot = stop_gradient(bands[k, reach + best])
        if pivot == 0 or abs(pivot) < noise * min(row_sizes[k], column_sizes[k]):
            raise np.linalg.LinAlgError("singular matrix")
        x[k], x[k + best] = x[k + best].copy(), x[k].copy()
        for j in range(k, end):
            at = reach + k - j
            bands[j, at], bands[j, at + best] = bands[j, at + best], bands[j, at]
        for i in range(1, below + 1):
            ratio = bands[k, reach + i] / bands[k, reach]
            x[k + i] -= ratio * x[k]
            for j in range(k + 1, end):
                bands[j, reach + k + i - j] -= ratio * bands[j, reach + k - j]
    for k in range(n - 1, -1, -1):
        x[k] /= bands[k, reach]
        for i in range(max(k - reach, 0), k):
            x[i] -= bands[k, reach + i - k] * x[k]
    return x
