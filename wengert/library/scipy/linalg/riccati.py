"""The square root of a matrix, and Riccati's equations, by iterations that converge quadratically.

Their derivatives are those of the iterations. Once the value has converged, each step doubles the number of orders
that are exact, so a few more are taken than the value needs.

Neither iteration is backward stable, so each result is put back into its equation, and raises if it does not fit.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.linalg import systems
from wengert.library.linalg.arguments import checked, each, inexact, squares
from wengert.library.linalg.matrices import adjoint, identity_like
from wengert.library.registry import implements
from wengert.library.support.differentiation import derivative_order
from wengert.library.support.types import Array

_MOST_STEPS, _MOST_CORRECTIONS, _BALANCING_SWEEPS = 100, 6, 8
_NO_SOLUTION = "Failed to find a finite solution."


def _size(a: Array) -> Array:
    return np.max(np.abs(stop_gradient(a)), initial=0)


def _limit(step: Any, state: Any) -> Any:
    """The fixed point of `step`, and whether it failed to converge. A step gives a state and a relative change."""
    tolerance, taken, left = np.finfo(state[0].dtype).eps ** 0.5, 0, 2 + derivative_order().bit_length()
    while left > 0 and taken < _MOST_STEPS:
        state, change = step(*state)
        taken, left = taken + 1, left - int(change <= tolerance)
    return state, left > 0


def _newton_for_sign(y: Array, z: Array) -> Any:
    """A step to the sign of `[[0, y], [z, 0]]`, scaled so that its eigenvalues lie around the unit circle."""
    (of_y, _), (of_z, _) = systems.inverse(y), systems.inverse(z)
    scale = np.sqrt(np.sqrt(_size(of_y) / _size(y)) * np.sqrt(_size(of_z) / _size(z)))
    after = (scale * y + of_z / scale) / 2, (scale * z + of_y / scale) / 2
    return after, np.maximum(_size(after[0] - y) / _size(y), _size(after[1] - z) / _size(z))


def matrix_sign(a: Array) -> tuple[Array, Array]:
    """The sign, and whether it failed."""
    (sign, _), failed = _limit(_newton_for_sign, (a, a))
    return sign, failed | (_size(sign @ sign - identity_like(a)) > 16 * np.finfo(a.dtype).eps ** 0.5)


def square_root(a: Array) -> tuple[Array, Array]:
    """The root, by Denman and Beavers' iteration, and whether it failed."""
    unit = _size(a)
    (root, _), failed = _limit(_newton_for_sign, (a / unit, identity_like(a)))
    misses = _size(root @ root - a / unit) > 16 * np.finfo(a.dtype).eps ** 0.5
    return root * np.sqrt(unit), failed | misses


@implements("scipy.linalg.sqrtm")
def sqrtm(A: ArrayLike) -> Array:
    """The root of a real matrix is real, since a dtype cannot depend on values."""
    message = "compiled sqrtm needs a finite matrix with no eigenvalue that is nearly zero or negative: use eigh or eig"
    return checked(each(square_root, squares(np.atleast_2d(A), ValueError)), message)


def _regulator(a: ArrayLike, b: Array, q: ArrayLike, r: ArrayLike) -> list[Array]:
    a, b, q, r = inexact(*[np.atleast_2d(x) for x in (a, b, q, r)])
    if b.ndim != 2 or a.shape != (len(b),) * 2 or q.shape != a.shape or r.shape != (b.shape[1],) * 2:
        raise ValueError(f"matrices of shapes {a.shape}, {b.shape}, {q.shape} and {r.shape} do not make an equation")
    for weights in (q, r):
        if _size(weights - adjoint(weights)) > 100 * len(a) * np.finfo(a.dtype).eps * _size(weights):
            raise ValueError("Matrices q and r should be symmetric/hermitian.")
    return [x.astype(np.result_type(a.dtype, np.float64)) for x in (a, b, q, r)]


def _units(a: Array, g: Array, q: Array) -> Array:
    """Balancing: powers of two to scale the states by, so that the Hamiltonian's rows match its columns."""
    a, g, q = [np.abs(stop_gradient(x)) for x in (a * (1 - identity_like(a)), g, q)]
    units = np.ones(len(a), a.dtype)
    for _ in range(_BALANCING_SWEEPS):
        column, row = ((1 / units) @ a + q @ units) * units, (a @ units + g @ (1 / units)) / units
        units = units * np.where((column > 0) & (row > 0), np.exp2(np.rint(np.log2(row / column) / 4)), 1)
    return units


def _corrected(solve: Callable[..., Any], defect: Callable[[Array], tuple[Array, Array, Array]], start: Array) -> Array:
    """The error of a solution `x` solves a Riccati equation too, whose matrices `a, g, q` are `defect(x)`.

    Corrections are added until one is negligible. If they do not shrink, there is no accurate solution.
    """
    x, eps, change, failed, taken = start, np.finfo(start.dtype).eps, np.inf, False, 0
    while change > eps**0.5 and not failed and taken < _MOST_CORRECTIONS:
        a, g, q = defect(x)
        units = _units(a, g, q)
        both = units[:, None] * units
        error, failed = solve(a * (units / units[:, None]), g / both, (q + adjoint(q)) / 2 * both)
        x = x + (error + adjoint(error)) / 2 / both
        change, taken = float(_size(error / both) / np.maximum(_size(x), np.finfo(x.dtype).tiny)), taken + 1
    if failed or not change <= eps ** (1 / 3):
        raise LinAlgError(_NO_SOLUTION)
    return x


def _by_doubling(a: Array, g: Array, q: Array) -> tuple[Array, Array]:
    """Each step doubles the horizon. The transition over it goes to zero only for the stabilising solution."""

    def double(a: Array, g: Array, h: Array) -> tuple[tuple[Array, Array, Array], Array]:
        closed = systems.inverse(identity_like(a) + g @ h)[0]
        return (a @ closed @ a, g + a @ closed @ g @ adjoint(a), h + adjoint(a) @ h @ closed @ a), _size(a)

    (_, _, x), failed = _limit(double, (a, g, q))
    return x, failed


@implements("scipy.linalg.solve_discrete_are")
def solve_discrete_are(a: ArrayLike, b: Array, q: ArrayLike, r: ArrayLike) -> Array:
    def defect(x: Array) -> tuple[Array, Array, Array]:
        weighted = np.linalg.solve(r + adjoint(b) @ x @ b, adjoint(b))
        gain = weighted @ x @ a
        closed = a - b @ gain
        return closed, b @ weighted, adjoint(closed) @ x @ closed - x + adjoint(gain) @ r @ gain + q

    a, b, q, r = _regulator(a, b, q, r)
    return _corrected(_by_doubling, defect, np.zeros_like(a))


def _by_sign(a: Array, g: Array, q: Array) -> tuple[Array, Array]:
    """The columns of `[1, x]` span the stable subspace of the Hamiltonian, which its matrix sign gives."""
    hamiltonian, n = np.block([[a, -g], [-q, -adjoint(a)]]), len(a)
    (sign, _), failed = _limit(_newton_for_sign, (hamiltonian, hamiltonian.copy()))
    unstable = sign + identity_like(sign)
    basis, triangle = np.linalg.qr(unstable[:, n:])
    x, is_singular = systems.solve(triangle, -adjoint(basis) @ unstable[:, :n])
    return x, failed | is_singular


@implements("scipy.linalg.solve_continuous_are")
def solve_continuous_are(a: Array, b: Array, q: ArrayLike, r: ArrayLike) -> Array:
    def defect(x: Array) -> tuple[Array, Array, Array]:
        gain = weighted @ x
        return a - b @ gain, b @ weighted, adjoint(a) @ x + x @ a - (x @ b) @ gain + q

    a, b, q, r = _regulator(a, b, q, r)
    weighted = np.linalg.solve(r, adjoint(b))
    x = _corrected(_by_sign, defect, np.zeros_like(a))
    # A mode that only rounding lets `b` reach gives an `x` so large that its own rounding undoes the control.
    if _size(defect(x)[2]) > np.finfo(a.dtype).eps ** 0.25 * (_size(x @ a) + _size(q)):
        raise LinAlgError(_NO_SOLUTION)
    return x
