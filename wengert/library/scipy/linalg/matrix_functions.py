"""Functions of a matrix, and the polar decomposition.

None is differentiated through eigenvectors, so their derivatives hold at the identity and at repeated eigenvalues.
That of a real matrix is real, since a dtype cannot depend on values. Where SciPy's would be complex, these raise.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.linalg import systems
from wengert.library.linalg.arguments import checked, each, matrices, squares
from wengert.library.linalg.exponential import expm
from wengert.library.linalg.matrices import adjoint, identity_like
from wengert.library.registry import implements
from wengert.library.scipy.linalg.riccati import matrix_sign, square_root
from wengert.library.support.differentiation import derivative_order, frozen, implicit
from wengert.library.support.formulas import primitive
from wengert.library.support.types import Array, Flag

_REACH, _MOST_ROOTS = 0.25, 64
"""Within this distance of the identity, the rule below gives the logarithm and its derivatives to rounding."""
_NODES, _WEIGHTS = (part / 2 for part in np.polynomial.legendre.leggauss(10))


def _logarithm(a: Array) -> tuple[Array, Any]:
    """Square roots bring the matrix near the identity, where Gauss's rule for the integral of `1 / x` is Padé's."""
    one, roots = identity_like(a), 0
    failed: Flag = np.False_
    while not (failed or np.max(np.sum(np.abs(stop_gradient(a) - one), 0), initial=0) <= _REACH):
        a, failed = square_root(a)
        roots, failed = roots + 1, failed | (roots == _MOST_ROOTS)
    total = np.zeros_like(a)
    for k in range(len(_NODES)):
        total = total + _WEIGHTS[k] * systems.solve(one + (_NODES[k] + 0.5) * (a - one), a - one)[0]
    return total * 2.0**roots, failed


def _of_squares(function: Callable[[Array], Any], a: ArrayLike) -> Any:
    return each(function, squares(np.atleast_2d(a), ValueError))


@implements("scipy.linalg.logm")
def logm(A: ArrayLike) -> Array:
    message = "compiled logm needs a finite matrix with no eigenvalue that is nearly zero or negative: use eig"
    A = np.asarray(A)
    return checked(_of_squares(_logarithm, A.astype(np.result_type(A, np.float64))), message)


@implements("scipy.linalg.fractional_matrix_power")
def fractional_matrix_power(A: ArrayLike, t: float) -> Array:
    if isinstance(t, int | np.integer):
        return np.linalg.matrix_power(np.asarray(A), t)
    return _of_squares(expm, t * logm(A))


@implements("scipy.linalg.signm")
def signm(A: ArrayLike) -> Array:
    return checked(_of_squares(matrix_sign, A), "compiled signm needs a finite matrix with no imaginary eigenvalue")


def _polar_factor(a: Array) -> Array:
    """It has orthonormal columns that span those of `a`, and makes `adjoint(u) @ a` Hermitian.

    A Newton step on those equations divides only by sums of singular values.
    """
    if a.shape[0] < a.shape[1]:
        return adjoint(_polar_factor(adjoint(a)))
    w, s, vh = frozen(lambda: tuple(np.linalg.svd(a, full_matrices=False)))

    def step(u: Array) -> Array:
        turned, moved = u @ adjoint(vh), a @ adjoint(vh)
        stretch, inside = adjoint(turned) @ turned - identity_like(vh), adjoint(turned) @ moved
        within = w @ ((stretch * s - (inside - adjoint(inside))) / (s + s[:, None]))
        if a.shape[0] == a.shape[1]:
            return within @ vh
        missed = (moved - turned @ inside) / s
        return (within - (missed - w @ (adjoint(w) @ missed))) @ vh

    u = implicit(w @ vh, step, lambda change: change, derivative_order())
    if not derivative_order():
        return u
    # Where a singular value passes through zero, its vectors change sign.
    return primitive("singular_within", np.any(s <= 128 * np.finfo(s.dtype).eps * np.max(s, initial=0)), u)


@implements("scipy.linalg.polar")
def polar(a: ArrayLike, side: str = "right") -> tuple[Array, Array]:
    if side not in ("right", "left"):
        raise ValueError("`side` must be either 'right' or 'left'")
    a = matrices(a, ValueError)
    if not np.all(np.isfinite(a)):
        raise ValueError("array must not contain infs or NaNs")
    u = each(_polar_factor, a)
    p = u.conj().mT @ a if side == "right" else a @ u.conj().mT
    return u, (p + p.conj().mT) / 2
