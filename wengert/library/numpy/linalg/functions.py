"""`np.linalg`'s factorisations and solvers."""

import operator
import string
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.linalg._linalg import EighResult, EigResult, QRResult, SlogdetResult, SVDResult
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.errors import CompileError
from wengert.library.linalg import determinants, factors, least_squares, spectra, systems
from wengert.library.linalg.arguments import checked, each, in_double, inexact, matrices, solved, squares
from wengert.library.linalg.matrices import adjoint
from wengert.library.linalg.matrices import hermitian as mirrored
from wengert.library.numpy.type_check import squared_size
from wengert.library.registry import implements
from wengert.library.support.differentiation import derivative_order
from wengert.library.support.formulas import numpy_may_give_reals, primitive
from wengert.library.support.types import Array, Flag, Real

_SINGULAR = "Singular matrix"


def _solve(a: Array, b: Array) -> tuple[Array, Array]:
    return systems.solve(a, b, "numpy")


def inverses(a: ArrayLike) -> tuple[Array, Array]:
    """The inverses of a stack of matrices, and which of them are singular."""
    return each(lambda matrix: in_double(lambda a: systems.inverse(a, "numpy"), matrix), squares(a))


@implements(np.linalg.solve)
def solve(a: ArrayLike, b: ArrayLike) -> Array:
    a, b = inexact(a, b)
    return solved(lambda matrix, sides: in_double(_solve, matrix, sides), squares(a), b, _SINGULAR)


@implements(np.linalg.inv)
def inv(a: ArrayLike) -> Array:
    return checked(inverses(a), _SINGULAR)


@implements(np.linalg.det)
def det(a: ArrayLike) -> Array:
    return each(lambda matrix: in_double(determinants.det, matrix), squares(a))


@implements(np.linalg.slogdet)
def slogdet(a: ArrayLike) -> Any:
    sign, size = each(lambda matrix: in_double(determinants.slogdet, matrix), squares(a))
    return SlogdetResult(primitive("singular_where", sign == 0, sign) if derivative_order() else sign, size)


@implements(np.linalg.cholesky)
def cholesky(a: ArrayLike, /, *, upper: bool = False) -> Array:
    def one(matrix: Array) -> tuple[Array, Array]:
        factor, failed = factors.cholesky(matrix.T if upper else matrix, bool(upper))
        return factor.T if upper else factor, failed

    return checked(each(lambda matrix: in_double(one, matrix), squares(a)), "Matrix is not positive definite")


def refuse_raw(mode: str) -> None:
    if mode == "raw":
        raise CompileError("the mode 'raw' of qr is not supported", "use a mode that gives the factors themselves")


@implements(np.linalg.qr)
def qr(a: ArrayLike, mode: str = "reduced") -> Any:
    refuse_raw(mode)
    if mode not in ("reduced", "complete", "r"):
        raise ValueError(f"Unrecognized mode '{mode}'")
    q, r = each(lambda matrix: in_double(lambda a: factors.marked_qr(a, mode == "complete"), matrix), matrices(a))
    return r if mode == "r" else QRResult(q, r)


def _converged(outcome: Sequence[Array], a: Array) -> list[Array]:
    """As in NumPy, an infinity gives NaNs, and a NaN is an error."""
    *results, failed = outcome
    if np.any(failed) and np.any(failed & (np.isnan(a).any((-2, -1)) | np.isfinite(a).all((-2, -1)))):
        raise LinAlgError("SVD did not converge")
    return results


@implements(np.linalg.svd)
def svd(a: ArrayLike, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False) -> Any:
    a = matrices(a)
    if hermitian:
        u, s, vh = each(_svd_of_hermitian, squares(a))
        return SVDResult(u, s, vh) if compute_uv else s
    if not compute_uv:
        return svdvals(a)
    found = each(lambda matrix: spectra.with_marks(spectra.svd(matrix, bool(full_matrices))), a)
    return SVDResult(*_converged(found, a))


def _svd_of_hermitian(a: Array) -> tuple[Array, Array, Array]:
    w, v = eigh(a)
    order = np.argsort(np.abs(w))[::-1]
    return v[:, order], np.abs(w)[order], adjoint((v * np.copysign(1, w))[:, order])


@implements(np.linalg.svdvals)
def svdvals(x: ArrayLike, /) -> Array:
    x = matrices(x)
    return _converged(each(lambda matrix: spectra.with_crossings(spectra.svdvals(matrix), or_zero=True), x), x)[0]


def _of_hermitian(function: Callable[..., Any], a: ArrayLike, triangle: str) -> Any:
    """NumPy's method has no iteration for two rows or fewer, so there a NaN is not an error."""
    if triangle.upper() not in ("L", "U"):
        raise ValueError("UPLO argument must be 'L' or 'U'")
    a = squares(a)
    *results, failed = each(lambda matrix: function(matrix, triangle.upper() == "L"), a)
    return checked((*results, failed & (a.shape[-1] > 2)), "Eigenvalues did not converge")


@implements(np.linalg.eigh)
def eigh(a: ArrayLike, UPLO: str = "L") -> Any:
    return EighResult(*_of_hermitian(lambda *given: spectra.with_marks(spectra.eigh(*given)), a, UPLO))


@implements(np.linalg.eigvalsh)
def eigvalsh(a: ArrayLike, UPLO: str = "L") -> Array:
    return _of_hermitian(lambda *given: spectra.with_crossings(spectra.eigvalsh(*given)), a, UPLO)


_MAY_BE_REAL = np.lib.NumpyVersion(np.__version__) < "2.5.0"
"""Whether the dtype of NumPy's eigenvalues depends on their values."""


def _of_general(function: Callable[..., Any], a: ArrayLike) -> Any:
    a = squares(a)
    if _MAY_BE_REAL and np.isrealobj(a):
        numpy_may_give_reals()
    if not np.all(np.isfinite(a)):
        raise LinAlgError("Array must not contain infs or NaNs")
    return checked(each(function, a), "Eigenvalues did not converge")


@implements(np.linalg.eig)
def eig(a: ArrayLike) -> Any:
    return EigResult(*_of_general(lambda matrix: spectra.with_marks(spectra.eig(matrix)), a))


@implements(np.linalg.eigvals)
def eigvals(a: ArrayLike) -> Array:
    """Always complex. NumPy's dtype depends on the values, and a compiled function's cannot."""
    return _of_general(spectra.eigvals, a)


def _is_truncated(s: Array, cutoff: Array, shape: Sequence[int]) -> Flag:
    """Whether more than rounding error is cut off."""
    noise = 8 * max(shape) * np.finfo(s.dtype).eps * np.max(s, initial=0)
    return np.any((s <= cutoff) & (s > noise))


def inverse_above(a: Array, absolute: Real, relative: Real, may_truncate: bool) -> tuple[Array, Array]:
    """The pseudoinverse of one matrix, and its rank."""
    s = svd(a, full_matrices=False).S  # with the vectors, so that LAPACK runs only once
    cutoff = stop_gradient(absolute + relative * np.max(s, initial=0))
    if may_truncate and _is_truncated(s, cutoff, a.shape):
        return least_squares.truncated_inverse(a, cutoff), np.sum(s > cutoff)
    return least_squares.pseudoinverse(a, cutoff), np.sum(s > cutoff)


@implements(np.linalg.pinv)
def pinv(a: Array, rcond: float | None = None, hermitian: bool = False, *, rtol: Any = ...) -> Array:
    if rcond is not None and rtol is not ...:
        raise ValueError("`rtol` and `rcond` can't be both set.")
    a = each(mirrored, squares(a)) if hermitian else matrices(a)
    given = rcond if rtol is ... else rtol
    default = 1e-15 if rtol is ... else max(a.shape[-2:]) * np.finfo(a.dtype).eps
    ratios = np.asarray(default if given is None else given)[..., None, None]
    return each(lambda matrix, ratio: inverse_above(matrix, 0, ratio[0, 0], given is not None)[0], a, ratios)


@implements(np.linalg.lstsq)
def lstsq(a: ArrayLike, b: ArrayLike, rcond: float | None = None) -> Any:
    return in_double(lambda a, b: _lstsq(a, b, rcond), *inexact(a, b))


def _lstsq(a: Array, b: Array, rcond: float | None) -> Any:
    if a.ndim != 2 or b.ndim not in (1, 2):
        raise LinAlgError(f"lstsq needs a matrix and a vector or matrix, not {a.ndim} and {b.ndim} dimensions")
    (m, n), eps = a.shape, np.finfo(a.dtype).eps
    if m != b.shape[0]:
        raise LinAlgError("Incompatible dimensions")
    s = checked(spectra.svd(a), "SVD did not converge in Linear Least Squares")[1]
    ratio = eps * max(m, n) if rcond is None else np.where((rcond > 0) & (rcond < 1), rcond, 0.5 * eps)
    cutoff = stop_gradient(ratio * np.max(s, initial=0))
    if rcond is not None and _is_truncated(s, cutoff, a.shape):
        x = least_squares.truncated_inverse(a, cutoff) @ b
    else:
        x = least_squares.least_squares(a, b, cutoff)
    rank, misfit = np.sum(s > cutoff), b - a @ x
    squared = np.atleast_1d(np.sum(squared_size(misfit), 0))
    return x, squared[: len(squared) if m > n and rank == n else 0], np.int32(rank), s


@implements(np.linalg.matrix_power)
def matrix_power(a: ArrayLike, n: int) -> Any:
    a = np.asarray(a)
    squares(a)
    n = operator.index(n)
    if n == 0:
        return np.broadcast_to(np.eye(a.shape[-1], dtype=a.dtype), a.shape).copy()
    power, result = inv(a) if n < 0 else a, None
    for digit in bin(abs(n))[:1:-1]:
        if digit == "1":
            result = power if result is None else result @ power
        power = power @ power
    return result


@implements(np.linalg.multi_dot)
def multi_dot(arrays: Sequence[ArrayLike]) -> Array:
    """`einsum` chooses the order of the products."""
    arrays = [np.asarray(a) for a in arrays]
    if len(arrays) < 2:
        raise ValueError("Expecting at least two arrays.")
    if len(arrays) == 2:
        return np.dot(arrays[0], arrays[1])
    labels = string.ascii_letters[: len(arrays) + 1]
    terms = [labels[k : k + 2] for k in range(len(arrays))]
    first, last = labels[0] * (arrays[0].ndim != 1), labels[-1] * (arrays[-1].ndim != 1)
    terms[0], terms[-1] = first + labels[1], labels[-2] + last
    for k, (a, term) in enumerate(zip(arrays, terms, strict=True)):
        if a.ndim != len(term):
            raise LinAlgError(f"{a.ndim}-dimensional array given. Array must be two-dimensional")
        if k and arrays[k - 1].shape[-1] != a.shape[0]:
            raise ValueError(f"the shapes {arrays[k - 1].shape} and {a.shape} are not aligned")
    return np.einsum(f"{','.join(terms)}->{first}{last}", *arrays, optimize=True)
