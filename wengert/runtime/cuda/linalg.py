"""The IR's factorisations by CuPy's cuSOLVER, and its triangular solve by cuBLAS. See `dialects/linalg.py`.

Each takes the op's operands and parameters, and gives its results as new arrays. None raises, and each may wait for
the device, since the program goes on to ask whether it failed.
"""

import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wengert.runtime.cuda.devices import cupy


def _numbers(matrix: Any) -> Any:
    """A matrix of pairs as one of complex numbers."""
    return matrix if matrix.ndim == 2 else matrix[..., 0] + 1j * matrix[..., 1]


def _pairs(array: Any) -> Any:
    return cupy().stack([array.real, array.imag], -1) if array.dtype.kind == "c" else array


def _attempt(factorise: Callable[[], Sequence[Any]], a: Any, shapes: Sequence[tuple[Any, ...]]) -> list[Any]:
    """The factors and whether it failed, in which case they are NaN. `shapes` each end with a dtype."""
    import cupyx

    is_usable = bool(cupy().isfinite(a).all())
    try:
        if is_usable and a.size:
            with cupyx.errstate(linalg="raise"):
                return [*map(_pairs, factorise()), False]
    except np.linalg.LinAlgError:
        is_usable = False
    if not is_usable:
        return [*(_pairs(cupy().full(shape, np.nan, dtype)) for *shape, dtype in shapes), True]
    stand_ins = (
        cupy().eye(*shape, dtype=dtype) if shape[1:] else cupy().empty(shape, dtype) for *shape, dtype in shapes
    )
    return [*map(_pairs, stand_ins), False]


def solve_triangular(matrix: Any, sides: Any, lower: bool, unit: bool) -> list[Any]:
    from cupyx.scipy import linalg

    if not sides.size:
        return [sides.copy()]
    return [linalg.solve_triangular(matrix, sides, lower=lower, unit_diagonal=unit, check_finite=False)]


def lu(matrix: Any, steps: Any, verdict: str = "") -> list[Any]:
    from cupyx.scipy import linalg

    if not matrix.size:
        return [matrix.copy(), cupy().empty(0, np.int64), False]
    with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of a singular matrix
        factors, pivots = linalg.lu_factor(_numbers(matrix), check_finite=False)
    # They are used as indices unchecked, whatever a column of NaN has made of them.
    pivots = cupy().clip(pivots.astype(np.int64), cupy().arange(int(steps)), len(matrix) - 1)
    # cuSOLVER may take a NaN for a pivot of zero, where LAPACK lets it spread.
    factors = cupy().where(cupy().isnan(matrix).any(), factors * np.nan, factors)
    is_lost = abs(factors.diagonal()) <= (_rounding_of_pivots(factors) if verdict else 0)
    return [_pairs(factors), pivots, bool(is_lost.any())]


def _rounding_of_pivots(factors: Any) -> Any:
    """What subtraction may have left in each pivot, where LAPACK's order of operations would leave a zero."""
    largest = abs(cupy().tril(factors, -1) * factors.T).max(axis=1)
    return cupy().where(cupy().isfinite(largest), 8 * len(factors) * np.finfo(factors.dtype).eps * largest, 0)


def cholesky(matrix: Any, _: Any, upper: bool = False) -> list[Any]:
    a = cupy().tril(_numbers(matrix))
    *factor, failed = _attempt(lambda: [cupy().linalg.cholesky(a)], a, [(*a.shape, a.dtype)])
    return [*factor, failed and not bool(cupy().isnan(a).any())]  # as in LAPACK, a NaN only spreads


def qr(matrix: Any, inner: Any) -> list[Any]:
    a, k = _numbers(matrix), int(inner)
    mode = "reduced" if k == min(a.shape) else "complete"
    return _attempt(lambda: cupy().linalg.qr(a, mode), a, [(len(a), k, a.dtype), (k, a.shape[1], a.dtype)])[:-1]


def svd(matrix: Any, inner: Any, vectors: bool = False, full: bool = False) -> list[Any]:
    a, k = _numbers(matrix), int(inner)
    m, n = a.shape
    shapes = [(k, matrix.dtype), (m, m if full else k, a.dtype), (n if full else k, n, a.dtype)]
    if not (vectors or full):
        return _attempt(lambda: [cupy().linalg.svd(a, compute_uv=False)], a, shapes[:1])

    def factorise() -> Sequence[Any]:
        u, s, vh = cupy().linalg.svd(a, full_matrices=full)
        return s, u, vh

    return _attempt(factorise, a, shapes)


def eigh(matrix: Any, _: Any, vectors: bool = False, lower: bool = False, robust: bool = False) -> list[Any]:
    a, side = (cupy().tril if lower else cupy().triu)(_numbers(matrix)), "L" if lower else "U"
    shapes = [(len(a), matrix.dtype), (*a.shape, a.dtype)]
    if vectors:
        return _attempt(lambda: cupy().linalg.eigh(a, side), a, shapes)
    return _attempt(lambda: [cupy().linalg.eigvalsh(a, side)], a, shapes[:1])


def eig(matrix: Any, _: Any, vectors: bool = False) -> list[Any]:
    a = _numbers(matrix)
    dtype = np.complex128
    shapes = [(len(a), dtype), (*a.shape, dtype)]
    if vectors:
        return _attempt(lambda: [part.astype(dtype) for part in cupy().linalg.eig(a)], a, shapes)
    return _attempt(lambda: [cupy().linalg.eigvals(a).astype(dtype)], a, shapes[:1])


# Stacks of real matrices. These do raise, if a finite matrix does not converge, since CuPy does not say which it was.


def _attempt_each(factorise: Callable[[Any], Sequence[Any]], stack: Any) -> list[Any]:
    import cupyx

    def unless_failed(part: Any, stand_in: float) -> Any:
        return cupy().where(failed.reshape(len(part), *[1] * (part.ndim - 1)), part.dtype.type(stand_in), part)

    failed = ~cupy().isfinite(stack).all(axis=(1, 2))
    with cupyx.errstate(linalg="raise"):
        return [*(unless_failed(part, np.nan) for part in factorise(unless_failed(stack, 0))), failed]


def svd_of_stack(stack: Any, vectors: bool = False, full: bool = False) -> list[Any]:
    if not (vectors or full):
        return _attempt_each(lambda a: [cupy().linalg.svd(a, compute_uv=False)], stack)
    u, s, vh, failed = _attempt_each(lambda a: cupy().linalg.svd(a, full_matrices=full), stack)
    return [s, u, vh, failed]


def eigh_of_stack(stack: Any, vectors: bool = False, lower: bool = False, robust: bool = False) -> list[Any]:
    """The other triangle is filled in, so that it does not matter which one cuSOLVER reads."""
    half = stack if lower else stack.swapaxes(1, 2)
    whole = cupy().where(cupy().tri(stack.shape[1], dtype=bool), half, half.swapaxes(1, 2))
    return _attempt_each(cupy().linalg.eigh if vectors else lambda a: [cupy().linalg.eigvalsh(a)], whole)
