"""The triangular factorisations of one matrix, and their derivatives. None raises."""

from collections.abc import Sequence

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.compiler.custom import custom_jvp
from wengert.library.linalg.matrices import (
    adjoint,
    as_pairs,
    hermitian,
    identity_like,
    is_complex,
    like,
    lower_half,
    on_diagonal,
)
from wengert.library.linalg.primitives import as_square, factorize
from wengert.library.linalg.triangular import divide_right, lu_solve, solve_triangular, swap_rows
from wengert.library.support.differentiation import derivative_order
from wengert.library.support.formulas import primitive
from wengert.library.support.types import Array, Pytree


@custom_jvp(nondiff_argnums=(1,))
def lu(a: Array, verdict: str = "") -> tuple[Array, Array, Array]:
    """`(factors, pivots, singular)` of a square matrix, as LAPACK packs them. `verdict` is passed to the op `wg.lu`."""
    factors, pivots, singular = factorize("lu", as_pairs(a), verdict=verdict)
    return like(a, factors), pivots, singular


@lu.defjvp
def _lu_jvp(verdict: str, primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Pytree, Pytree]:
    factors, pivots, singular = lu(primals[0], verdict)
    left = solve_triangular(factors, swap_rows(pivots, tangents[0]), lower=True, unit=True)
    # Only what is below the diagonal is divided by the pivots, so the last of them may be zero.
    below = np.tril(divide_right(left, factors, lower=False), -1)
    change = below + np.tril(factors, -1) @ below + np.triu(left - below @ np.triu(factors))
    return (factors, pivots, singular), (change, np.zeros_like(pivots), False)


@custom_jvp(nondiff_argnums=(1,))
def cholesky(a: Array, upper: bool = False) -> tuple[Array, Array]:
    """`(factor, failed)`: the lower factor of the lower triangle. It means nothing if `a` is not positive definite."""
    factor, failed = factorize("cholesky", as_pairs(a), upper=upper)
    return like(a, factor), failed


@cholesky.defjvp
def _cholesky_jvp(upper: bool, primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Pytree, Pytree]:
    factor, failed = cholesky(primals[0], upper)
    left = solve_triangular(factor, hermitian(tangents[0]), lower=True)
    change = factor @ lower_half(divide_right(left, adjoint(factor), lower=False))
    return (factor, failed), (np.tril(change), False)


@custom_jvp(nondiff_argnums=(1,))
def qr(a: Array, complete: bool = False) -> tuple[Array, Array]:
    """`(q, r)`, with LAPACK's signs. With `complete`, `q` is square."""
    q, r = factorize("qr", as_pairs(a), complete)
    return like(a, q), like(a, r)


@qr.defjvp
def _qr_jvp(complete: bool, primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Pytree, Pytree]:
    (a,), (da,) = primals, tangents
    whole_q, whole_r = qr(a, complete)
    k = min(a.shape[0], a.shape[1])
    q, r = whole_q[:, :k], whole_r[:k]
    scaled = divide_right(da[:, :k], r[:, :k], lower=False)
    inside = adjoint(q) @ scaled
    rotation = np.tril(inside, -1) - adjoint(np.tril(inside, -1))
    if is_complex(a):  # the diagonal of `r` stays real
        rotation = rotation + np.where(on_diagonal(inside), 1j * inside.imag, 0)
    dq, dr = q @ (rotation - inside) + scaled, np.triu(adjoint(q) @ da - rotation @ r)
    if complete:
        dq, dr = _completed(q, dq), np.concatenate([dr, np.zeros_like(whole_r[k:])])
    return (whole_q, whole_r), (dq, dr)


def _completed(q: Array, dq: Array) -> Array:
    """The tangent of a square `q`, from that of its first `k` columns.

    A product of `k` reflections differs from the identity by a matrix of rank `k`. So its other columns differ from
    the identity's by `(q - 1) @ mixture`, where `mixture` is what makes them orthogonal to the first.
    """
    k, from_identity = q.shape[1], q - identity_like(q)
    factors, pivots, _ = lu(as_square(adjoint(from_identity[:k])))
    mixture = lu_solve(factors, pivots, adjoint(q[k:]))
    change = lu_solve(factors, pivots, adjoint(dq[k:]) - adjoint(dq[:k]) @ mixture)
    return np.concatenate([dq, dq @ mixture + from_identity @ change], 1)


def _marked(factor: Array, upper: Array) -> Array:
    """Where `upper` has a zero on its diagonal the factors have no derivatives, though their product has."""
    if not derivative_order():
        return factor
    sizes = np.triu(np.abs(stop_gradient(upper[:, : len(upper)])))
    rounding = 16 * np.finfo(upper.dtype).eps * np.max(sizes, 0, initial=0)
    return primitive("singular_within", np.any(np.diagonal(sizes) <= rounding), factor)


def marked_lu(a: Array) -> tuple[Array, Array]:
    """The factors and pivots that a program gets. The library's own uses hold at a singular matrix."""
    factors, pivots, _ = lu(a, "numpy")
    # The last pivot may be zero, unless rows have tied for a pivot. Equal rows then give the factors kinks.
    has_tie = np.any(np.abs(np.tril(stop_gradient(factors), -1)) == 1)
    marked = _marked(factors, factors[:-1])
    return (_marked(marked, factors) if derivative_order() and has_tie else marked), pivots


def marked_qr(a: Array, complete: bool) -> tuple[Array, Array]:
    """The factors that a program gets."""
    q, r = qr(a, complete)
    return _marked(q, r), _marked(r, r)
