"""Singular values and eigenvalues of one matrix, and their derivatives. Each gives `failed` last, and none raises.

Where two values are equal their vectors have no derivative, and the rules divide by zero. The chain rule's zero
times infinity keeps that from the values, and from every other vector.

A second derivative of the values does need the vectors. For a smooth `sum(f(values))` it has the quotients
`(f'(a) - f'(b)) / (a - b)`, whose limit no rule can supply, since none sees `f`. So each rule takes its results from
a twin of its function, and the twin's own rule, which only a second derivative reaches, moves equal values apart.
"""

from typing import Any

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.compiler.custom import custom_jvp
from wengert.library.linalg.factors import lu
from wengert.library.linalg.matrices import (
    adjoint,
    as_complex,
    as_pairs,
    conjugate,
    hermitian,
    is_complex,
    like,
    real_part,
)
from wengert.library.linalg.primitives import factorize
from wengert.library.linalg.triangular import lu_solve


def _off_diagonal(values: Any) -> Any:
    places = np.arange(len(values))
    return places[:, None] != places


def _over_gaps(values: Any) -> Any:
    """`1 / (values[j] - values[i])`, and zero on the diagonal."""
    return np.where(_off_diagonal(values), 1 / (values - values[:, None]), 0)


def _apart(values: Any, ascending: bool) -> Any:
    """Those that agree in over half their digits are spread about their mean, to differ in the second half."""
    still, places = stop_gradient(values), np.arange(len(values))
    step = np.sqrt(np.finfo(values.dtype).eps) * np.abs(still)
    is_close = np.abs(still - still[:, None]) < step / 16
    rank = np.sum(np.where(is_close, np.sign(places - places[:, None]), 0), 0).astype(values.dtype)
    return values + np.where(rank == 0, 0, rank * step * (0.5 if ascending else -0.5))


def _overlaps(left: Any, right: Any) -> Any:
    """The diagonal of `adjoint(left) @ right`."""
    return np.sum(conjugate(left) * right, 0)


@custom_jvp
def svdvals(a: Any) -> Any:
    return factorize("svd", as_pairs(a))


@svdvals.defjvp
def _svdvals_jvp(primals: Any, tangents: Any) -> Any:
    u, s, vh, failed = _svd_twin(primals[0], False)
    return (s, failed), (real_part(_overlaps(u, tangents[0] @ adjoint(vh))), False)


def _svd(a: Any, full: bool = False) -> Any:
    """`(u, s, vh, failed)`."""
    s, u, vh, failed = factorize("svd", as_pairs(a), vectors=True, full=full)
    return like(a, u), s, like(a, vh), failed


svd, _svd_twin = (custom_jvp(_svd, nondiff_argnums=(1,)) for _ in range(2))


@svd.defjvp
def _svd_jvp(full: bool, primals: Any, tangents: Any) -> Any:
    return _svd_moved(_svd_twin(primals[0], full), tangents[0], full)


@_svd_twin.defjvp
def _svd_twin_jvp(full: bool, primals: Any, tangents: Any) -> Any:
    u, s, vh, failed = _svd_twin(primals[0], full)
    return _svd_moved((u, _apart(s, ascending=False), vh, failed), tangents[0], full)


def _svd_moved(results: Any, da: Any, full: bool) -> Any:
    whole_u, s, whole_vh, _ = results
    u, v = whole_u[:, : len(s)], adjoint(whole_vh[: len(s)])
    right, left = da @ v, adjoint(da) @ u
    inside = adjoint(u) @ right
    # The two sets of vectors turn together by the Hermitian part of `inside`, and against each other by the rest.
    together = (inside + adjoint(inside)) * (0.5 * _over_gaps(s))
    against = (inside - adjoint(inside)) * (0.5 / (s + s[:, None]))
    if not is_complex(da):
        against = np.where(_off_diagonal(s), against, 0)
    du, dv = u @ (together + against), v @ (together - against)
    if da.shape[0] > len(s):
        du = du + (right - u @ inside) / s
    if da.shape[1] > len(s):
        dv = dv + (left - v @ adjoint(inside)) / s
    if full:
        du, dv = _with_complement(whole_u, du), _with_complement(adjoint(whole_vh), dv)
    return results, (du, real_part(_overlaps(u, right)), adjoint(dv), False)


def _with_complement(basis: Any, change: Any) -> Any:
    """The other columns of a square `basis` stay orthogonal to the first, and do not turn among themselves."""
    k = change.shape[1]
    return np.concatenate([change, -basis[:, :k] @ (adjoint(change) @ basis[:, k:])], 1)


@custom_jvp(nondiff_argnums=(1,))
def eigvalsh(a: Any, lower: bool = True) -> Any:
    return factorize("eigh", as_pairs(a), lower=lower)


@eigvalsh.defjvp
def _eigvalsh_jvp(lower: bool, primals: Any, tangents: Any) -> Any:
    w, v, failed = _eigh_twin(primals[0], lower, False)
    return (w, failed), (real_part(_overlaps(v, hermitian(tangents[0], lower) @ v)), False)


def _eigh(a: Any, lower: bool = True, robust: bool = False) -> Any:
    """`(values, vectors, failed)`, from one triangle. The signs are NumPy's, or with `robust`, SciPy's."""
    w, v, failed = factorize("eigh", as_pairs(a), vectors=True, lower=lower, robust=robust)
    return w, like(a, v), failed


eigh, _eigh_twin = (custom_jvp(_eigh, nondiff_argnums=(1, 2)) for _ in range(2))


@eigh.defjvp
def _eigh_jvp(lower: bool, robust: bool, primals: Any, tangents: Any) -> Any:
    return _eigh_moved(_eigh_twin(primals[0], lower, robust), tangents[0], lower)


@_eigh_twin.defjvp
def _eigh_twin_jvp(lower: bool, robust: bool, primals: Any, tangents: Any) -> Any:
    w, v, failed = _eigh_twin(primals[0], lower, robust)
    return _eigh_moved((_apart(w, ascending=True), v, failed), tangents[0], lower)


def _eigh_moved(results: Any, da: Any, lower: bool) -> Any:
    w, v, _ = results
    moved = hermitian(da, lower) @ v
    return results, (real_part(_overlaps(v, moved)), v @ ((adjoint(v) @ moved) * _over_gaps(w)), False)


@custom_jvp
def eigvals(a: Any) -> Any:
    w, failed = factorize("eig", as_pairs(a))
    return as_complex(w), failed


@eigvals.defjvp
def _eigvals_jvp(primals: Any, tangents: Any) -> Any:
    w, v, failed = eig(primals[0])
    return (w, failed), (np.diagonal(_in_basis(v, tangents[0])), False)


@custom_jvp
def eig(a: Any) -> Any:
    """`(values, vectors, failed)`, both complex. Each vector has length 1, and its largest element is real."""
    w, v, failed = factorize("eig", as_pairs(a), vectors=True)
    return as_complex(w), as_complex(v), failed


@eig.defjvp
def _eig_jvp(primals: Any, tangents: Any) -> Any:
    w, v, failed = eig(primals[0])
    inside = _in_basis(v, tangents[0])
    dv = v @ (inside * _over_gaps(w))
    is_largest = np.arange(len(w))[:, None] == np.argmax(np.abs(v), 0)
    phase = np.sum(np.where(is_largest, dv.imag / v.real, 0), 0)
    return (w, v, failed), (np.diagonal(inside), dv - v * (_overlaps(v, dv).real + 1j * phase), False)


def _in_basis(v: Any, a: Any) -> Any:
    factors, pivots, _ = lu(v)
    return lu_solve(factors, pivots, a @ v)
