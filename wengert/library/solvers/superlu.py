"""Sparse solves by SciPy's SuperLU. Python runs this module, through host calls: it is not compiled.

Each function is pure. Since several solves with one matrix follow each other, a thread keeps its last factorisation,
and knows it by the matrix's contents.
"""

import threading
from collections.abc import Callable
from typing import Any

import numpy as np

_last = threading.local()


def solve(rows: Any, columns: Any, values: Any, b: Any) -> tuple[Any]:
    return _solved(_remembered(_square, rows, columns, values, len(b)), b, "N")


def solve_transposed(rows: Any, columns: Any, values: Any, b: Any) -> tuple[Any]:
    return _solved(_remembered(_square, rows, columns, values, len(b)), b, "T")


def solve_normal(rows: Any, columns: Any, values: Any, damping: Any, b: Any) -> tuple[Any]:
    """With `J'J + diag(damping)`, for the `J` that has these entries."""
    return _solved(_remembered(_normal, rows, columns, values, damping), b, "N")


def _solved(factors: Any, b: Any, transposition: str) -> tuple[Any]:
    """As in the chain rule, zero stays zero even if the matrix is singular."""
    if factors is None:
        return (np.full_like(b, np.nan if np.any(b) else 0),)
    with np.errstate(all="ignore"):
        return (factors.solve(b.astype(float), transposition).astype(b.dtype),)


def _remembered(factorise: Callable[..., Any], *key: Any) -> Any:
    if getattr(_last, "factorise", None) is not factorise or not all(map(np.array_equal, key, _last.key)):
        with np.errstate(all="ignore"):
            _last.factors, _last.factorise, _last.key = factorise(*key), factorise, key
    return _last.factors


def _square(rows: Any, columns: Any, values: Any, size: int) -> Any:
    from scipy.sparse import csc_array

    return _factors(csc_array((values.astype(float), (rows, columns)), (size, size)), np.finfo(values.dtype).eps, 0.01)


def _normal(rows: Any, columns: Any, values: Any, damping: Any) -> Any:
    from scipy.sparse import csr_array, diags_array

    jacobian = csr_array((values.astype(float), (rows, columns)), (rows.max(initial=0) + 1, len(damping)))
    return _factors((jacobian.T @ jacobian + diags_array(damping.astype(float))).tocsc(), np.finfo(float).eps, 0)


def _strategy(matrix: Any, threshold: float) -> dict[str, Any]:
    """Minimum degree makes about half the fill of the default ordering, provided that pivots stay on the diagonal."""
    sizes, options = abs(matrix), {"diag_pivot_thresh": threshold}
    if threshold and np.any(sizes.diagonal() < 10 * threshold * sizes.max(axis=0).toarray()):
        return {}
    fullest = max(np.diff(matrix.indptr).max(initial=0), np.bincount(matrix.indices).max(initial=0))
    if fullest > 10 * matrix.shape[0] ** 0.5:  # its time is quadratic in that, as for a parameter that all rows share
        return options
    # In this mode, merging small supernodes can cost a hundred times the factorisation.
    return options | {"permc_spec": "MMD_AT_PLUS_A", "relax": 1, "options": {"SymmetricMode": True}}


def _factors(matrix: Any, eps: Any, threshold: float) -> Any:
    """`None` if the matrix is not finite, or a pivot is lost in rounding.

    A diagonal pivot is good enough if it is `threshold` times the largest in its column.
    """
    from scipy.sparse.linalg import splu

    if not np.all(np.isfinite(matrix.data)):
        return None
    try:
        factors = splu(matrix, panel_size=4, **_strategy(matrix, threshold))
    except RuntimeError:  # it is exactly singular
        return None
    lower, upper = factors.L, factors.U
    terms = abs(lower.multiply(upper.T)) @ np.ones(matrix.shape[0])
    return factors if np.all(np.abs(upper.diagonal()) > 8 * eps * len(terms) ** 0.5 * terms) else None
