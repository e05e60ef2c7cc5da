"""Sparse solves by SciPy's SuperLU. Python runs this module, through host calls: it is not compiled.

Each function is pure. Since several solves with one matrix follow each other, a thread keeps its latest factors,
and recognises a matrix by its contents.
"""

import re
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any, TypeAlias

import numpy as np

from wengert.library.support.memo import remembered
from wengert.library.support.types import Array, Flag, Real

SparseMatrix: TypeAlias = Any
Factors: TypeAlias = Any
"""SciPy's `csc_array` and `SuperLU`, for which it publishes no types."""

BYTES_PER_ENTRY = 32
"""Of a factorisation, with the copies that SciPy keeps of `L` and `U`."""

_last = threading.local()

THRESHOLD = 0.01
"""A diagonal pivot is good enough if it is this many times the largest in its column."""


def solve(rows: Array, columns: Array, values: Array, b: Array) -> tuple[Array]:
    return _solved(_remembered(_square, rows, columns, values, len(b)), b, "N")


def solve_transposed(rows: Array, columns: Array, values: Array, b: Array) -> tuple[Array]:
    return _solved(_remembered(_square, rows, columns, values, len(b)), b, "T")


def spsolve(by_rows: Flag, rows: Array, columns: Array, values: Array, b: Array) -> tuple[Array]:
    """NaN only where SciPy finds the matrix exactly singular, which may depend on whether it is stored `by_rows`."""
    return _solved(_as_scipy(by_rows, rows, columns, values, len(b)), b, "T" if by_rows else "N")


def spsolve_adjoint(by_rows: Flag, rows: Array, columns: Array, values: Array, b: Array) -> tuple[Array]:
    (x,) = _solved(_as_scipy(by_rows, rows, columns, values, len(b)), b.conj(), "N" if by_rows else "T")
    return (x.conj(),)


def spsolve_or_warn(by_rows: Flag, rows: Array, columns: Array, values: Array, b: Array) -> tuple[Array]:
    from scipy.sparse.linalg import MatrixRankWarning

    if (factors := _as_scipy(by_rows, rows, columns, values, len(b))) is None:
        warnings.warn("Matrix is exactly singular", MatrixRankWarning, stacklevel=1)
        return (np.full_like(b, np.nan),)
    return _solved(factors, b, "T" if by_rows else "N")


def _as_scipy(by_rows: Flag, rows: Array, columns: Array, values: Array, size: int) -> Factors | None:
    return _kept(*((columns, rows) if by_rows else (rows, columns)), values, size)


def triangles(rows: Array, columns: Array, values: Array, size: int) -> tuple[Flag, ...]:
    """Whether it is exactly singular, both permutations, the pivots, and the rest of each factor by columns."""
    return _unpacked(_lenient(rows, columns, values, int(size)), int(size), values.dtype)


def incomplete_triangles(
    rows: Array, columns: Array, values: Array, size: int, drop_tol: float, fill_factor: float
) -> tuple[Flag, ...]:
    from scipy.sparse import csc_array

    matrix = csc_array((values, (rows, columns)), (size, size))
    matrix.eliminate_zeros()
    factors = _splu(matrix, "spilu", drop_tol=float(drop_tol), fill_factor=float(fill_factor))
    return _unpacked(factors, int(size), values.dtype)


def _unpacked(factors: Factors | None, size: int, dtype: np.dtype[np.generic]) -> tuple[Flag, ...]:
    if factors is None:
        nothing = np.zeros(size + 1, int), np.zeros(0, np.int32), np.zeros(0, dtype)
        return True, np.arange(size), np.arange(size), np.ones(size, dtype), *nothing, *nothing
    lower, upper = (split(each.data.astype(dtype), each.indices, each.indptr) for each in (factors.L, factors.U))
    return False, factors.perm_r, factors.perm_c, upper[0], *lower[1:], *upper[1:]


def split(values: Array, rows: Array, starts: Array) -> tuple[Array, ...]:
    """The diagonal of a factor, and the rest by columns. Compiled code calls this too."""
    is_off = rows != np.repeat(np.arange(len(starts) - 1), np.diff(starts))
    return values[~is_off], starts - np.arange(len(starts)), rows[is_off], values[is_off]


@contextmanager
def out_of_memory() -> Iterator[None]:
    """SuperLU reports most failed allocations as a `RuntimeError`. For one above 2 GiB, its count turns negative."""
    try:
        yield
    except (RuntimeError, SystemError) as error:
        if re.search("malloc|memory|gstrf was called with invalid arguments", str(error), re.IGNORECASE):
            raise MemoryError(f"SuperLU ran out of memory: {error}") from error
        raise


def _solved(factors: Factors | None, b: Array, transposition: str) -> tuple[Array]:
    """As in the chain rule, zero stays zero even if the matrix is singular."""
    if factors is None:
        return (np.full_like(b, np.nan if np.any(b) else 0),)
    with np.errstate(all="ignore"), out_of_memory():
        return (factors.solve(b.astype(factors.U.dtype), transposition).astype(b.dtype),)


def _remembered(factorise: Callable[..., Factors | None], *key: Array | int) -> Factors | None:
    if getattr(_last, "factorise", None) is not factorise or not all(map(np.array_equal, key, _last.key)):
        _last.factors = _last.factorise = None  # the new factors may need that memory
        with np.errstate(all="ignore"):
            _last.factors, _last.factorise, _last.key = factorise(*key), factorise, key
    return _last.factors


def _square(rows: Array, columns: Array, values: Array, size: int) -> Factors | None:
    from scipy.sparse import csc_array

    matrix = csc_array((values.astype(np.result_type(values, float)), (rows, columns)), (size, size))
    return _factors(matrix, np.finfo(values.dtype).eps)


def _lenient(rows: Array, columns: Array, values: Array, size: int) -> Factors | None:
    """If a pivot is lost in rounding, factorise again with SciPy's default options, to fail only where it does."""
    from scipy.sparse import csc_array

    rows, columns, values = (part[values != 0] for part in (rows, columns, values))
    with np.errstate(all="ignore"):
        return _square(rows, columns, values, size) or _splu(csc_array((values, (rows, columns)), (size, size)))


def _size(factors: Factors | None) -> int:
    return 0 if factors is None else BYTES_PER_ENTRY * factors.nnz


_kept = remembered(_size)(_lenient)


def _strategy(matrix: SparseMatrix) -> Mapping[str, object]:
    """Minimum degree makes about half the fill of the default ordering, provided that pivots stay on the diagonal."""
    sizes, options = abs(matrix), {"diag_pivot_thresh": THRESHOLD}
    if matrix.nnz and np.any(sizes.diagonal() < 10 * THRESHOLD * sizes.max(axis=0).toarray()):
        return {}
    fullest = max(np.diff(matrix.indptr).max(initial=0), np.bincount(matrix.indices).max(initial=0))
    if fullest > 10 * matrix.shape[0] ** 0.5:  # minimum degree takes time quadratic in the fullest row or column
        return options
    # In this mode, merging small supernodes can cost a hundred times the factorisation.
    return options | {"permc_spec": "MMD_AT_PLUS_A", "relax": 1, "options": {"SymmetricMode": True}}


def _factors(matrix: SparseMatrix, eps: Real) -> Factors | None:
    """`None` if the matrix is not finite, or a pivot is lost in rounding."""
    if not np.all(np.isfinite(matrix.data)):
        return None
    if (factors := _splu(matrix, panel_size=4, **_strategy(matrix))) is None:
        return None
    lower, upper = factors.L, factors.U
    terms = abs(lower.multiply(upper.T)) @ np.ones(matrix.shape[0])
    return factors if np.all(np.abs(upper.diagonal()) > 8 * eps * len(terms) ** 0.5 * terms) else None


def _splu(matrix: SparseMatrix, routine: str = "splu", /, **options: object) -> Factors | None:
    """`None` if the matrix is exactly singular."""
    from scipy.sparse import linalg

    try:
        with out_of_memory():
            return getattr(linalg, routine)(matrix, **options)
    except RuntimeError as error:
        if not re.search("exactly singular|failed to factorize", str(error)):  # the second, if its pattern is
            raise
        return None
