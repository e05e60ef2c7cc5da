"""Direct loss minimisation: solve again with the cost tilted both ways along the cotangent, and take a difference.

It needs only first derivatives of the residual.
"""

from typing import Any

import numpy as np

from wengert.errors import CompileError
from wengert.library.derivatives.sparse import GOLDEN
from wengert.library.solvers.adjoints import beside, iterate, nan_unless
from wengert.library.solvers.gauss_newton import GaussNewton, State
from wengert.library.solvers.objective import Objective
from wengert.library.solvers.results import Status
from wengert.library.solvers.safeguards import is_settling
from wengert.library.support.differentiation import derivative_order, frozen, with_gradient

MOST_TRIES = 15


def by_tilting(method: GaussNewton, state: State, epsilon: Any) -> Any:
    if derivative_order() > 1:
        raise CompileError("backward='dlm' gives first derivatives only", "use backward='implicit'")
    objective, x = method.objective, state.x

    def resolved(tilt: Any) -> Any:
        # The two solutions differ only in their last digits, so each needs all of them.
        return iterate(method._replace(objective=objective._replace(tilt=(tilt, x)), tol=method.eps), x)

    def both_ways(cotangent: Any) -> Any:
        points, success, is_needed = np.stack([x, x]), state.status == Status.CONVERGED, np.any(cotangent != 0)
        size = _natural_size(method, state, cotangent, success & is_needed) if epsilon is None else epsilon
        for side in range(2 * int(success & is_needed)):
            end = resolved((1 - 2 * side) * size * cotangent)
            points[side], success = end.x, success & (end.status == Status.CONVERGED)
        factor = np.where(is_needed, nan_unless(success, x.dtype) / (2 * size), 0)
        return np.where(success, points, beside(x, method.eps)), factor

    def difference(cotangent: Any) -> Any:
        points, factor = frozen(lambda: both_ways(cotangent))
        return factor * (objective.cost(points[0]) - objective.cost(points[1]))

    return with_gradient(x, difference)


def _natural_size(method: GaussNewton, state: State, cotangent: Any, is_needed: Any) -> Any:
    """A tilt that moves the minimum by enough to outweigh rounding, and too little for the curvature to change.

    The first guess goes by the size of `x`, which says nothing of a narrow peak far from zero, so others are tried on
    both sides of it. It is NaN if none will do.
    """
    objective, x, eps = method.objective, state.x, method.eps
    model = objective.model(x)
    direction = model.normal.inverse(None).solve(cotangent)
    extent = np.max(np.abs(model.norms * x), initial=0) + model.length
    first = state.floor / eps  # an exact fit at zero has no extent of its own, so it takes that of the start
    extent = np.where(extent > eps**0.5 * first, extent, np.where(first > 0, first, 1))
    guess = eps**0.4 * extent / np.max(np.abs(model.norms * direction), initial=0)

    best, least = x.dtype.type(np.nan), x.dtype.type(eps**0.125)
    for k in range(MOST_TRIES * int(is_needed)):
        size = x.dtype.type(guess * 16.0 ** ((k + 1) // 2 * (-1) ** k))
        if (size <= guess) | is_settling(size * direction, np.maximum(np.abs(x), 1), eps):
            error = _error_of_difference(objective, x, model.gradient, size * direction)
            if error < least:
                best, least = size, error
        if least <= eps**0.5:
            break
    return best


def _error_of_difference(objective: Objective, x: Any, gradient: Any, motion: Any) -> Any:
    """The relative error of a central difference, from how far the cost's derivative is from linear along it."""
    factors, curvatures, k = np.array([1, -1, GOLDEN, -GOLDEN], x.dtype), np.zeros(4, x.dtype), 0
    while k < 4:  # a `for` would be unrolled
        curvatures[k] = (objective.gradient(x + factors[k] * motion) - gradient) @ motion / factors[k]
        k += 1
    ahead, behind, far_ahead, far_behind = curvatures
    return np.abs((far_ahead + far_behind) / (ahead + behind) - 1) + (ahead / behind - 1) ** 2
