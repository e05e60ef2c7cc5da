"""The square root of a matrix, and Riccati's equations, by iterations that converge quadratically.

Their derivatives are those of the iterations. Once the value has settled, each step doubles the number of orders
that are exact, so a few more are taken than the value needs.
"""

from typing import Any

import numpy as np
from numpy.linalg import LinAlgError

from wengert.compiler.api import stop_gradient
from wengert.library.differentiation import derivative_order
from wengert.library.linalg import systems
from wengert.library.linalg.arguments import checked, each, inexact, squares
from wengert.library.linalg.matrices import adjoint, identity_like
from wengert.library.registry import implements

_MOST_STEPS = 100


def _size(a: Any) -> Any:
    return np.max(np.abs(stop_gradient(a)), initial=0)


def _limit(step: Any, state: Any) -> Any:
    """The state that `step` leads to, and whether it failed to settle. A step gives a state and a relative change."""
    tolerance, taken, left = np.finfo(state[0].dtype).eps ** 0.5, 0, 2 + derivative_order().bit_length()
    while left > 0 and taken < _MOST_STEPS:
        state, change = step(*state)
        taken, left = taken + 1, left - int(change <= tolerance)
    return state, left > 0


def _newton_for_sign(y: Any, z: Any) -> Any:
    """A step to the sign of `[[0, y], [z, 0]]`, scaled so that its eigenvalues lie around the unit circle."""
    (of_y, _), (of_z, _) = systems.inverse(y), systems.inverse(z)
    scale = np.sqrt(np.sqrt(_size(of_y) / _size(y)) * np.sqrt(_size(of_z) / _size(z)))
    after = (scale * y + of_z / scale) / 2, (scale * z + of_y / scale) / 2
    return after, np.maximum(_size(after[0] - y) / _size(y), _size(after[1] - z) / _size(z))


@implements("scipy.linalg.sqrtm")
def sqrtm(A: Any) -> Any:
    """Denman and Beavers' iteration. The root of a real matrix is real, since a dtype cannot depend on values."""

    def one(a: Any) -> Any:
        unit = _size(a)
        (root, _), failed = _limit(_newton_for_sign, (a / unit, identity_like(a)))
        return root * np.sqrt(unit), failed

    message = "compiled sqrtm needs a finite matrix with no eigenvalue that is zero or negative: use eigh or eig"
    return checked(each(one, squares(np.atleast_2d(A), ValueError)), message)


def _regulator(a: Any, b: Any, q: Any, r: Any) -> Any:
    """`a`, the gain `b inv(r) b'` and `q`."""
    a, b, q, r = inexact(*[np.atleast_2d(x) for x in (a, b, q, r)])
    if b.ndim != 2 or a.shape != (len(b),) * 2 or q.shape != a.shape or r.shape != (b.shape[1],) * 2:
        raise ValueError(f"matrices of shapes {a.shape}, {b.shape}, {q.shape} and {r.shape} do not make an equation")
    for weights in (q, r):
        if _size(weights - adjoint(weights)) > 100 * len(a) * np.finfo(a.dtype).eps * _size(weights):
            raise ValueError("Matrices q and r should be symmetric/hermitian.")
    return a, b @ np.linalg.solve(r, adjoint(b)), q


def _solution(x: Any, failed: Any) -> Any:
    if failed or not np.all(np.isfinite(x)):
        raise LinAlgError("Failed to find a finite solution.")
    return (x + adjoint(x)) / 2


@implements("scipy.linalg.solve_discrete_are")
def solve_discrete_are(a: Any, b: Any, q: Any, r: Any) -> Any:
    """Each step doubles the horizon. The transition over it goes to zero just if the solution is the stable one."""

    def double(a: Any, g: Any, h: Any) -> Any:
        closed = systems.inverse(identity_like(a) + g @ h)[0]
        return (a @ closed @ a, g + a @ closed @ g @ adjoint(a), h + adjoint(a) @ h @ closed @ a), _size(a)

    (_, _, x), failed = _limit(double, _regulator(a, b, q, r))
    return _solution(x, failed)


@implements("scipy.linalg.solve_continuous_are")
def solve_continuous_are(a: Any, b: Any, q: Any, r: Any) -> Any:
    """The columns of `[1, x]` span the stable subspace of the Hamiltonian, which its sign tells."""
    a, g, q = _regulator(a, b, q, r)
    hamiltonian, n = np.block([[a, -g], [-q, -adjoint(a)]]), len(a)
    (sign, _), failed = _limit(_newton_for_sign, (hamiltonian, hamiltonian.copy()))
    unstable = sign + identity_like(sign)
    basis, triangle = np.linalg.qr(unstable[:, n:])
    x, is_singular = systems.solve(triangle, -adjoint(basis) @ unstable[:, :n])
    return _solution(x, failed | is_singular)
