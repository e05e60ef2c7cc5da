"""Singular values and eigenvalues of one matrix, and their derivatives. Each gives `failed` last, and none raises.

Where two values are equal their vectors have no derivative, and the rules divide by zero. In the chain rule zero
times infinity is zero, so that spoils neither the values' derivatives nor those of any other vector.

A second derivative of the values does need the vectors. For a smooth `sum(f(values))` it has the quotients
`(f'(a) - f'(b)) / (a - b)`, whose limit no rule can supply, since none sees `f`. So each rule takes its results from
a twin of its function, and the twin's own rule, which only a second derivative reaches, moves equal values apart.
"""

from collections.abc import Sequence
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
from wengert.library.support.differentiation import derivative_order
from wengert.library.support.formulas import primitive
from wengert.library.support.types import Array, Pytree


def _off_diagonal(values: Array) -> Array:
    places = np.arange(len(values))
    return places[:, None] != places


def _over_gaps(values: Array) -> Array:
    """`1 / (values[j] - values[i])`, and zero on the diagonal."""
    return np.where(_off_diagonal(values), 1 / (values - values[:, None]), 0)


def _separated(values: Array, ascending: bool) -> Array:
    """The values, with those that agree in over half their digits moved just far enough apart to divide by."""
    constant, places = stop_gradient(values), np.arange(len(values))
    step = np.sqrt(np.finfo(values.dtype).eps) * np.abs(constant)
    is_close = np.abs(constant - constant[:, None]) < step / 16
    rank = np.sum(np.where(is_close, np.sign(places - places[:, None]), 0), 0).astype(values.dtype)
    return values + np.where(rank == 0, 0, rank * step * (0.5 if ascending else -0.5))


def _marked(vectors: Array, values: Array, or_zero: bool = False) -> Array:
    """The vectors, which are columns, marked as singular where their values agree in half their digits.

    A second derivative divides by the square of a gap, so for that a third of the digits are enough. Values that
    only rounding or `_separated` has parted are marked twice. If a step parts them a little more, a probe then sees
    that they are not equal for every argument.
    """
    if not derivative_order():
        return vectors
    values, eps = stop_gradient(values), np.finfo(values.dtype).eps
    gaps, largest = np.abs(values - values[:, None]), np.max(np.abs(values), initial=0)
    unparted = np.minimum(gaps, np.abs(gaps - np.sqrt(eps) * np.abs(values)))
    for distances, digits in ((gaps, 1 / 2 if derivative_order() == 1 else 1 / 3), (unparted, 3 / 4)):
        limit = eps**digits * largest
        is_tied = np.any((distances <= limit) & _off_diagonal(values), 0) | (or_zero & (np.abs(values) <= limit))
        is_tied = np.pad(is_tied, (0, vectors.shape[1] - len(values)), "constant")
        vectors = primitive("singular_within", is_tied, vectors)
    return vectors


def with_crossings(found: tuple[Array, Array], or_zero: bool = False) -> tuple[Array, Array]:
    """Sorted values have kinks where two are equal, as far as LAPACK can tell. Singular values have one at zero too."""
    values, failed = found
    if not derivative_order():
        return found
    constant = stop_gradient(values)
    limit = 128 * np.finfo(values.dtype).eps * np.max(np.abs(constant), initial=0)
    crosses = np.any(np.abs(np.diff(constant)) <= limit) | (or_zero & np.any(constant <= limit))
    return primitive("singular_within", crosses, values), failed


def _with_defects(values: Array, vectors: Array) -> Array:
    """At a defective matrix the values branch as roots do. Rounding parts them widely, but their vectors stay close."""
    if not derivative_order():
        return values
    w, v, near = stop_gradient(values), stop_gradient(vectors), np.finfo(values.dtype).eps ** (1 / 5)
    are_close = np.abs(w - w[:, None]) <= near * np.maximum(np.abs(w), near * np.max(np.abs(w), initial=0))
    are_parallel = np.abs(adjoint(v) @ v) >= 1 - near**2
    return primitive("singular_within", np.any(are_close & are_parallel & _off_diagonal(w), 0), values)


def with_marks(decomposition: tuple[Array, ...]) -> tuple[Array, ...]:
    """For the results of `svd`, `eigh` or `eig` that a program gets. The library's own uses hold at equal values."""
    if len(decomposition) == 4:
        u, s, vh, failed = decomposition
        values, _ = with_crossings((s, failed), or_zero=True)
        return _marked(u, s, or_zero=True), values, _marked(vh.T, s, or_zero=True).T, failed
    w, v, failed = decomposition
    values = _with_defects(w, v) if is_complex(w) else with_crossings((w, failed))[0]
    return values, _marked(v, w), failed


def _overlaps(left: Array, right: Array) -> Array:
    """The diagonal of `adjoint(left) @ right`."""
    return np.sum(conjugate(left) * right, 0)


@custom_jvp
def svdvals(a: Array) -> Any:
    return factorize("svd", as_pairs(a))


@svdvals.defjvp
def _svdvals_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Pytree, Pytree]:
    u, s, vh, failed = with_marks(_svd_twin(primals[0], False))
    return (s, failed), (real_part(_overlaps(u, tangents[0] @ adjoint(vh))), False)


def _svd(a: Array, full: bool = False) -> tuple[Array, Array, Array, Array]:
    """`(u, s, vh, failed)`."""
    s, u, vh, failed = factorize("svd", as_pairs(a), vectors=True, full=full)
    return like(a, u), s, like(a, vh), failed


svd, _svd_twin = (custom_jvp(_svd, nondiff_argnums=(1,)) for _ in range(2))


@svd.defjvp
def _svd_jvp(full: bool, primals: Sequence[Array], tangents: Sequence[Array]) -> Any:
    return _svd_with_tangents(_svd_twin(primals[0], full), tangents[0], full)


@_svd_twin.defjvp
def _svd_twin_jvp(full: bool, primals: Sequence[Array], tangents: Sequence[Array]) -> Any:
    u, s, vh, failed = _svd_twin(primals[0], full)
    return _svd_with_tangents((u, _separated(s, ascending=False), vh, failed), tangents[0], full)


def _svd_with_tangents(results: Sequence[Array], da: Array, full: bool) -> tuple[Pytree, Pytree]:
    whole_u, s, whole_vh, _ = results
    u, v = whole_u[:, : len(s)], adjoint(whole_vh[: len(s)])
    right, left = da @ v, adjoint(da) @ u
    inside = adjoint(u) @ right
    # The two sets of vectors rotate together by the Hermitian part of `inside`, and against each other by the rest.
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


def _with_complement(basis: Array, change: Array) -> Array:
    """The other columns of a square `basis` stay orthogonal to the first, and do not rotate among themselves."""
    k = change.shape[1]
    return np.concatenate([change, -basis[:, :k] @ (adjoint(change) @ basis[:, k:])], 1)


@custom_jvp(nondiff_argnums=(1,))
def eigvalsh(a: Array, lower: bool = True) -> Any:
    return factorize("eigh", as_pairs(a), lower=lower)


@eigvalsh.defjvp
def _eigvalsh_jvp(lower: bool, primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Pytree, Pytree]:
    w, v, failed = with_marks(_eigh_twin(primals[0], lower, False))
    return (w, failed), (real_part(_overlaps(v, hermitian(tangents[0], lower) @ v)), False)


def _eigh(a: Array, lower: bool = True, robust: bool = False) -> tuple[Array, Array, Array]:
    """`(values, vectors, failed)`, from one triangle. The signs are NumPy's, or with `robust`, SciPy's."""
    w, v, failed = factorize("eigh", as_pairs(a), vectors=True, lower=lower, robust=robust)
    return w, like(a, v), failed


eigh, _eigh_twin = (custom_jvp(_eigh, nondiff_argnums=(1, 2)) for _ in range(2))


@eigh.defjvp
def _eigh_jvp(lower: bool, robust: bool, primals: Sequence[Array], tangents: Sequence[Array]) -> Any:
    return _eigh_with_tangents(_eigh_twin(primals[0], lower, robust), tangents[0], lower)


@_eigh_twin.defjvp
def _eigh_twin_jvp(lower: bool, robust: bool, primals: Sequence[Array], tangents: Sequence[Array]) -> Any:
    w, v, failed = _eigh_twin(primals[0], lower, robust)
    return _eigh_with_tangents((_separated(w, ascending=True), v, failed), tangents[0], lower)


def _eigh_with_tangents(results: Sequence[Array], da: Array, lower: bool) -> tuple[Pytree, Pytree]:
    w, v, _ = results
    product = hermitian(da, lower) @ v
    return results, (real_part(_overlaps(v, product)), v @ ((adjoint(v) @ product) * _over_gaps(w)), False)


def eigvals(a: Array) -> tuple[Array, ...]:
    """Their derivatives need the vectors."""
    if derivative_order():
        return with_marks(eig(a))[::2]
    w, failed = factorize("eig", as_pairs(a))
    return as_complex(w), failed


@custom_jvp
def eig(a: Array) -> tuple[Array, Array, Array]:
    """`(values, vectors, failed)`, both complex. Each vector has length 1, and its largest element is real."""
    w, v, failed = factorize("eig", as_pairs(a), vectors=True)
    return as_complex(w), as_complex(v), failed


@eig.defjvp
def _eig_jvp(primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Pytree, Pytree]:
    w, v, failed = eig(primals[0])
    inside = _in_basis(v, tangents[0])
    dv = v @ (inside * _over_gaps(w))
    is_largest = np.arange(len(w))[:, None] == np.argmax(np.abs(v), 0)
    phase = np.sum(np.where(is_largest, dv.imag / v.real, 0), 0)
    return (w, v, failed), (np.diagonal(inside), dv - v * (_overlaps(v, dv).real + 1j * phase), False)


def _in_basis(v: Array, a: Array) -> Array:
    factors, pivots, _ = lu(v)
    return lu_solve(factors, pivots, a @ v)
