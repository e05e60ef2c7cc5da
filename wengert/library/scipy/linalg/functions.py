"""`scipy.linalg`. An `overwrite_` argument only permits a write, and compiled code never makes it."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.errors import CompileError
from wengert.library.linalg import determinants, exponential, factors, spectra, systems, triangular
from wengert.library.linalg.arguments import checked, each, inexact, matrices, solved, squares
from wengert.library.linalg.matrices import adjoint, conjugate, diagonal, hermitian, identity_like
from wengert.library.numpy.linalg import functions as numpy_functions
from wengert.library.numpy.linalg import norms as numpy_norms
from wengert.library.registry import implements
from wengert.library.support.differentiation import straight_through
from wengert.library.support.types import Array, Flag

_SINGULAR, _INDEFINITE = "A singular matrix detected", "the matrix is not positive definite"


def _finite(check: bool, *arrays: ArrayLike) -> Any:
    """The arrays in one dtype. SciPy takes the shortest integers for float32."""
    given = [np.asarray(a) for a in arrays]
    given = inexact(*[a.astype(np.float32) if a.dtype.kind in "biu" and a.dtype.itemsize < 4 else a for a in given])
    for a in given if check else ():
        if not np.all(np.isfinite(a)):
            raise ValueError("array must not contain infs or NaNs")
    return given


def _square(a: ArrayLike, check: bool) -> Array:
    return squares(np.atleast_2d(_finite(check, a)[0]), ValueError)


def _transposed(a: Array, trans: int | str) -> Array:
    if trans not in (0, 1, 2, "N", "T", "C"):
        raise ValueError("trans must be 0, 1, 2, 'N', 'T' or 'C'")
    return a if trans in (0, "N") else a.T if trans in (1, "T") else adjoint(a)


def _substituted(a: Array, b: Array, lower: bool, unit: bool = False) -> Any:
    return triangular.solve_triangular(a, b, lower, unit), np.any(diagonal(a) == 0) & (not unit)


def _lower_factor(a: Array, lower: bool) -> tuple[Array, Array]:
    return factors.cholesky(a if lower else adjoint(a), not lower)


def _solve_as(structure: str | None, lower: bool, transposed: bool, a: Array, b: Array) -> tuple[Array, Array]:
    if structure in ("upper triangular", "lower triangular"):
        return _substituted(a.T if transposed else a, b, (structure == "lower triangular") != transposed)
    if structure in ("pos", "positive definite"):
        factor, failed = _lower_factor(a, lower)
        return triangular.cholesky_solve(conjugate(factor) if transposed else factor, b), failed
    if structure in ("sym", "symmetric"):
        a = np.tril(a) + np.tril(a, -1).T if lower else np.triu(a) + np.triu(a, 1).T
    elif structure in ("her", "hermitian"):
        a = hermitian(a, lower)
    elif structure in ("diagonal", "tridiagonal"):
        width = int(structure == "tridiagonal")
        a = np.tril(np.triu(a, -width), width)
    elif structure not in (None, "gen", "general", "banded"):
        raise ValueError(f"{structure} is not a recognized matrix structure")
    return systems.solve(a, b, "numpy" if structure in ("gen", "general") else "scipy", bool(transposed))


@implements("scipy.linalg.solve")
def solve(
    a: ArrayLike,
    b: ArrayLike,
    lower: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
    assume_a: str | None = None,
    transposed: bool = False,
) -> Array:
    a, b = _finite(check_finite, a, b)
    a, b = _square(a, False), np.atleast_1d(b)
    return solved(lambda matrix, sides: _solve_as(assume_a, lower, transposed, matrix, sides), a, b, _SINGULAR)


@implements("scipy.linalg.solve_triangular")
def solve_triangular(
    a: ArrayLike,
    b: ArrayLike,
    trans: int | str = 0,
    lower: bool = False,
    unit_diagonal: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    def one(matrix: Array, sides: Array) -> tuple[Array, Flag]:
        return _substituted(_transposed(matrix, trans), sides, bool(lower) == (trans in (0, "N")), bool(unit_diagonal))

    a, b = _finite(check_finite, a, b)
    return solved(one, squares(a, ValueError), b, _SINGULAR)


@implements("scipy.linalg.inv")
def inv(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return checked(each(lambda matrix: systems.inverse(matrix, "scipy"), _square(a, check_finite)), _SINGULAR)


@implements("scipy.linalg.det")
def det(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    """SciPy factorises the transpose, in its own precision. That rounding decides which determinants are zero."""
    a = _square(a, check_finite).mT
    wide = np.linalg.det(a.astype(np.result_type(a.dtype, np.float64)))
    if a.dtype == wide.dtype:
        return wide
    return straight_through(each(lambda matrix: determinants.by_pivots(matrix, "numpy"), stop_gradient(a)), wide)


@implements("scipy.linalg.cholesky")
def cholesky(a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    def one(matrix: Array) -> tuple[Array, Array]:
        factor, failed = _lower_factor(matrix, lower)
        return factor if lower else adjoint(factor), failed

    return checked(each(one, _square(a, check_finite)), _INDEFINITE)


@implements("scipy.linalg.cho_factor")
def cho_factor(
    a: ArrayLike, lower: bool = False, overwrite_a: bool = False, check_finite: bool = True
) -> tuple[Array, bool]:
    """The other triangle keeps what `a` had there."""
    a = _square(a, check_finite)
    return cholesky(a, lower, check_finite=False) + (np.triu(a, 1) if lower else np.tril(a, -1)), lower


@implements("scipy.linalg.cho_solve")
def cho_solve(
    c_and_lower: tuple[ArrayLike, bool], b: ArrayLike, overwrite_b: bool = False, check_finite: bool = True
) -> Array:
    def one(factor: Array, sides: Array) -> tuple[Array, Flag]:
        return triangular.cholesky_solve(factor if lower else adjoint(factor), sides), False

    c, lower = c_and_lower
    c, b = _finite(check_finite, c, b)
    return solved(one, squares(c, ValueError), b, _SINGULAR)


def _lu_operand(a: ArrayLike, check: bool) -> Array:
    a = matrices(_finite(check, a)[0], ValueError)
    if a.shape[-1] != a.shape[-2]:
        raise CompileError("the LU factors of a matrix that is not square are not supported", "use qr or lstsq")
    return squares(a)


@implements("scipy.linalg.lu_factor")
def lu_factor(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> tuple[Array, Array]:
    packed, pivots = each(factors.marked_lu, _lu_operand(a, check_finite))
    return packed, pivots.astype(np.int32)


@implements("scipy.linalg.lu")
def lu(a: ArrayLike, permute_l: bool = False, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    def one(matrix: Array) -> tuple[Array, Array, Array] | tuple[Array, Array]:
        packed, pivots = factors.marked_lu(matrix)
        lower = np.tril(packed, -1) + identity_like(packed)
        if permute_l:
            return triangular.swap_rows(pivots, lower, reverse=True), np.triu(packed)
        return triangular.swap_rows(pivots, identity_like(packed.real), reverse=True), lower, np.triu(packed)

    return each(one, _lu_operand(a, check_finite))


@implements("scipy.linalg.lu_solve")
def lu_solve(
    lu_and_piv: tuple[ArrayLike, ArrayLike],
    b: ArrayLike,
    trans: Any = 0,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    packed, pivots = lu_and_piv
    packed, b = _finite(False, packed, _finite(check_finite, b)[0])
    packed, pivots = squares(packed, ValueError), np.asarray(pivots).astype(np.int64)
    n = packed.shape[-1]
    if pivots.shape != packed.shape[:-1] or not np.all((pivots >= np.arange(n)) & (pivots < n)):
        raise ValueError("the pivots are not those of an LU factorisation of this size")
    if trans not in (0, 1, 2):
        raise ValueError("trans must be 0, 1 or 2")

    def one(matrix: Array, sides: Array, order: Array) -> tuple[Array, Flag]:
        return triangular.lu_solve(conjugate(matrix) if trans == 2 else matrix, order[0], sides, trans != 0), False

    return solved(one, packed, b, _SINGULAR, pivots[..., None, :])


@implements("scipy.linalg.qr")
def qr(
    a: ArrayLike, overwrite_a: bool = False, *, mode: str = "full", check_finite: bool = True
) -> tuple[Array, Array] | tuple[Array]:
    if mode not in ("full", "r", "economic", "raw"):
        raise ValueError("Mode argument should be one of ['full', 'r', 'economic', 'raw']")
    a = matrices(_finite(check_finite, a)[0], ValueError)
    numpy_functions.refuse_raw(mode)
    q, r = each(lambda matrix: factors.marked_qr(matrix, mode != "economic"), a)
    return (r,) if mode == "r" else (q, r)


@implements("scipy.linalg.svd")
def svd(
    a: ArrayLike,
    full_matrices: bool = True,
    compute_uv: bool = True,
    overwrite_a: bool = False,
    check_finite: bool = True,
) -> Array | tuple[Array, ...]:
    found = numpy_functions.svd(matrices(_finite(check_finite, a)[0], ValueError), full_matrices, compute_uv)
    return tuple(found) if compute_uv else found


@implements("scipy.linalg.svdvals")
def svdvals(a: ArrayLike, overwrite_a: bool = False, check_finite: bool = True) -> Any:
    return svd(a, compute_uv=False, check_finite=check_finite)


@implements("scipy.linalg.eigh")
def eigh(
    a: ArrayLike,
    b: ArrayLike | None = None,
    *,
    lower: bool = True,
    eigvals_only: bool = False,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    def ordinary(matrix: Array, robust: bool = True) -> tuple[Array, ...]:
        if eigvals_only:
            return spectra.with_crossings(spectra.eigvalsh(matrix, lower))
        return spectra.with_marks(spectra.eigh(matrix, lower, robust))

    def generalised(matrix: Array, factor: Array) -> tuple[Array, ...]:
        left = triangular.solve_triangular(factor, hermitian(matrix, lower), lower=True)
        w, *vectors, failed = ordinary(triangular.divide_right(left, adjoint(factor), lower=False), robust=False)
        return w, *[triangular.solve_triangular(adjoint(factor), v, lower=False) for v in vectors], failed

    if b is None:
        return checked(each(ordinary, _square(a, check_finite)), "the eigenvalues did not converge")
    a, b = [_square(matrix, False) for matrix in _finite(check_finite, a, b)]
    if a.shape[-1] != b.shape[-1]:
        raise ValueError(f"wrong b dimensions {b.shape}, should be {a.shape}")
    factor = checked(each(lambda matrix: _lower_factor(matrix, lower), b), _INDEFINITE)
    return checked(each(generalised, a, factor), "the eigenvalues did not converge")


@implements("scipy.linalg.eigvalsh")
def eigvalsh(
    a: Array,
    b: ArrayLike | None = None,
    *,
    lower: bool = True,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Array:
    return eigh(a, b, lower=lower, eigvals_only=True, check_finite=check_finite)


@implements("scipy.linalg.eigvals")
def eigvals(a: ArrayLike, *, overwrite_a: bool = False, check_finite: bool = True) -> Array:
    return np.linalg.eigvals(_square(a, check_finite))


@implements("scipy.linalg.eig")
def eig(
    a: ArrayLike, *, right: bool = True, overwrite_a: bool = False, check_finite: bool = True
) -> Array | tuple[Array, ...]:
    a = _square(a, check_finite)
    return tuple(np.linalg.eig(a)) if right else np.linalg.eigvals(a)


@implements("scipy.linalg.lstsq")
def lstsq(
    a: Array,
    b: Array,
    cond: float | None = None,
    overwrite_a: bool = False,
    overwrite_b: bool = False,
    check_finite: bool = True,
) -> Any:
    a, b = _finite(check_finite, a, b)
    if a.ndim != 2 or len(a) != len(b):
        raise ValueError(f"the shapes {a.shape} and {b.shape} of a system and its right-hand side are not aligned")
    x, squared, rank, s = np.linalg.lstsq(a, b, np.finfo(a.dtype).eps if cond is None else cond)
    if b.ndim == 1 and a.shape[0] > a.shape[1]:
        squared = squared[0] if len(squared) else s.dtype.type(np.nan)
    return x, squared, int(rank), s


@implements("scipy.linalg.pinv")
def pinv(
    a: ArrayLike,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    return_rank: bool = False,
    check_finite: bool = True,
) -> Array | tuple[Array, Array]:
    a, is_given = matrices(_finite(check_finite, a)[0], ValueError), atol is not None or rtol is not None
    absolute = 0.0 if atol is None else atol
    relative = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    if absolute < 0 or relative < 0:
        raise ValueError("atol and rtol values must be positive.")
    found = each(lambda matrix: numpy_functions.inverse_above(matrix, absolute, relative, is_given), a)
    return found if return_rank else found[0]


@implements("scipy.linalg.norm")
def norm(
    a: ArrayLike, ord: Any = None, axis: Any = None, keepdims: bool = False, check_finite: bool = True
) -> Array | float:
    """Unlike NumPy's, the length of a vector does not overflow on the way."""
    a = np.asarray(a)
    _finite(check_finite, a)
    if a.dtype.kind not in "fc" or axis is not None or keepdims or a.ndim != 1 or ord not in (None, 2):
        return np.linalg.norm(a, ord, axis, keepdims)
    return float(numpy_norms.length(a))


@implements("scipy.linalg.expm")
def expm(A: ArrayLike) -> Array:
    return each(exponential.expm, squares(np.atleast_2d(_finite(False, A)[0])))


@implements("scipy.linalg.block_diag")
def block_diag(*arrs: Any) -> Array:
    blocks = [np.atleast_2d(a) for a in arrs or ([],)]
    stack = np.broadcast_shapes(*[block.shape[:-2] for block in blocks])
    lengths = [sum([block.shape[axis] for block in blocks]) for axis in (-2, -1)]
    result, row, column = np.zeros((*stack, *lengths), np.result_type(*[block.dtype for block in blocks])), 0, 0
    for block in blocks:
        result[..., row : row + block.shape[-2], column : column + block.shape[-1]] = block
        row, column = row + block.shape[-2], column + block.shape[-1]
    return result
