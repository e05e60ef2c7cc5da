"""Singular values and eigenvalues of one matrix, and their derivatives. Each gives `failed` last, and none raises.

Where two values are equal their vectors have no derivative, and the rules divide by zero. The chain rule's zero
times infinity keeps that from the values, and from every other vector.
"""

from typing import Any

import numpy as np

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


def _overlaps(left: Any, right: Any) -> Any:
    """The diagonal of `adjoint(left) @ right`."""
    return np.sum(conjugate(left) * right, 0)


@custom_jvp
def svdvals(a: Any) -> Any:
    return factorize("svd", as_pairs(a))


@svdvals.defjvp
def _svdvals_jvp(primals: Any, tangents: Any) -> Any:
    u, s, vh, failed = svd(primals[0])
    return (s, failed), (real_part(_overlaps(u, tangents[0] @ adjoint(vh))), False)


@custom_jvp(nondiff_argnums=(1,))
def svd(a: Any, full: bool = False) -> Any:
    """`(u, s, vh, failed)`."""
    s, u, vh, failed = factorize("svd", as_pairs(a), vectors=True, full=full)
    return like(a, u), s, like(a, vh), failed


@svd.defjvp
def _svd_jvp(full: bool, primals: Any, tangents: Any) -> Any:
    (a,), (da,) = primals, tangents
    whole_u, s, whole_vh, failed = svd(a, full)
    u, v = whole_u[:, : len(s)], adjoint(whole_vh[: len(s)])
    right, left = da @ v, adjoint(da) @ u
    inside = adjoint(u) @ right
    # The two sets of vectors turn together by the Hermitian part of `inside`, and against each other by the rest.
    together = (inside + adjoint(inside)) * (0.5 * _over_gaps(s))
    against = (inside - adjoint(inside)) * (0.5 / (s + s[:, None]))
    if not is_complex(a):
        against = np.where(_off_diagonal(s), against, 0)
    du, dv = u @ (together + against), v @ (together - against)
    if a.shape[0] > len(s):
        du = du + (right - u @ inside) / s
    if a.shape[1] > len(s):
        dv = dv + (left - v @ adjoint(inside)) / s
    if full:
        du, dv = _with_complement(whole_u, du), _with_complement(adjoint(whole_vh), dv)
    return (whole_u, s, whole_vh, failed), (du, real_part(_overlaps(u, right)), adjoint(dv), False)


def _with_complement(basis: Any, change: Any) -> Any:
    """The other columns of a square `basis` stay orthogonal to the first, and do not turn among themselves."""
    k = change.shape[1]
    return np.concatenate([change, -basis[:, :k] @ (adjoint(change) @ basis[:, k:])], 1)


@custom_jvp(nondiff_argnums=(1,))
def eigvalsh(a: Any, lower: bool = True) -> Any:
    return factorize("eigh", as_pairs(a), lower=lower)


@eigvalsh.defjvp
def _eigvalsh_jvp(lower: bool, primals: Any, tangents: Any) -> Any:
    w, v, failed = eigh(primals[0], lower)
    return (w, failed), (real_part(_overlaps(v, hermitian(tangents[0], lower) @ v)), False)


@custom_jvp(nondiff_argnums=(1, 2))
def eigh(a: Any, lower: bool = True, robust: bool = False) -> Any:
    """`(values, vectors, failed)`, from one triangle. The signs are NumPy's, or with `robust`, SciPy's."""
    w, v, failed = factorize("eigh", as_pairs(a), vectors=True, lower=lower, robust=robust)
    return w, like(a, v), failed


@eigh.defjvp
def _eigh_jvp(lower: bool, robust: bool, primals: Any, tangents: Any) -> Any:
    w, v, failed = eigh(primals[0], lower, robust)
    moved = hermitian(tangents[0], lower) @ v
    return (w, v, failed), (real_part(_overlaps(v, moved)), v @ ((adjoint(v) @ moved) * _over_gaps(w)), False)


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
