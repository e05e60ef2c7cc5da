"""Direct loss minimisation: a derivative of the solution from two more solves.

With `v` the cotangent of the solution, minimise the cost plus and minus `epsilon * (v @ x)`. The difference of the
original cost at those two minima, over `2 * epsilon`, has the wanted gradient by the data. This needs only first
derivatives of the residual.
"""

import numpy as np

from wengert.errors import CompileError
from wengert.library.derivatives.sparse import GOLDEN
from wengert.library.solvers.adjoints import iterate, nan_unless, nudged
from wengert.library.solvers.gauge import Gauge
from wengert.library.solvers.gauss_newton import GaussNewton, State
from wengert.library.solvers.objective import Objective
from wengert.library.solvers.results import Status
from wengert.library.solvers.safeguards import is_small_step
from wengert.library.support.differentiation import derivative_order, frozen, with_gradient
from wengert.library.support.hints import deferred
from wengert.library.support.types import Array, Flag, Real

MOST_TRIES = 15


def direct_loss_minimisation(method: GaussNewton, state: State, epsilon: float | None) -> Array:
    if derivative_order() > 1:
        raise CompileError("backward='dlm' gives first derivatives only", "use backward='implicit'")
    objective, x = method.objective, state.x

    def solve_perturbed(perturbation: Array) -> State:
        # The two solutions differ only in their last digits, so each needs all of them.
        return iterate(
            method._replace(
                objective=objective._replace(perturbation=(perturbation, x)), tol=method.eps, is_thrifty=False
            ),
            x,
        )

    def both_ways(cotangent: Array) -> tuple[Array, Array]:
        points, success, is_needed = np.stack([x, x]), state.status == Status.CONVERGED, np.any(cotangent != 0)
        if deferred(state.has_gauge):
            model = objective.model(x)
            gauge = Gauge(objective, x, model, model.normal.pinned_inverse(None))
            success = success and not gauge.is_touched_by(cotangent, gauge.direction())
        size = _choose_epsilon(method, state, cotangent, success & is_needed) if epsilon is None else epsilon
        for side in range(2 * int(success & is_needed)):
            end = solve_perturbed((1 - 2 * side) * size * cotangent)
            points[side], success = (
                end.x,
                success and end.status == Status.CONVERGED and bool(state.has_gauge or not end.has_gauge),
            )
        factor = np.where(is_needed, nan_unless(success, x.dtype) / (2 * size), 0)
        return np.where(success, points, nudged(x, method.eps)), factor

    def difference(cotangent: Array) -> Real:
        points, factor = frozen(lambda: both_ways(cotangent))
        return factor * (objective.cost(points[0]) - objective.cost(points[1]))

    return with_gradient(x, difference)


def _choose_epsilon(method: GaussNewton, state: State, cotangent: Array, is_needed: Flag) -> Real:
    """An `epsilon` that moves the minimum by enough to outweigh rounding, and too little for the curvature to change.

    The first guess goes by the size of `x`, which says nothing of a narrow peak far from zero, so others are tried on
    both sides of it. It is NaN if none will do.
    """
    objective, x, eps = method.objective, state.x, method.eps
    model = objective.model(x)
    direction = model.normal.pinned_inverse(None).solve(cotangent)
    extent = np.max(np.abs(model.column_norms * x), initial=0) + model.residual_norm
    first = state.floor / eps  # an exact fit at zero has no extent of its own, so it takes that of the start
    extent = np.where(extent > eps**0.5 * first, extent, np.where(first > 0, first, 1))
    guess = eps**0.4 * extent / np.max(np.abs(model.column_norms * direction), initial=0)

    best, least = x.dtype.type(np.nan), x.dtype.type(eps**0.125)
    for k in range(MOST_TRIES * int(is_needed)):
        size = x.dtype.type(guess * 16.0 ** ((k + 1) // 2 * (-1) ** k))
        if (size <= guess) | is_small_step(size * direction, np.maximum(np.abs(x), 1), eps):
            error = _error_of_difference(objective, x, model.gradient, size * direction)
            if error < least:
                best, least = size, error
        if least <= eps**0.5:
            break
    return best


def _error_of_difference(objective: Objective, x: Array, gradient: Array, step: Array) -> Real:
    """The relative error of a central difference, from how far the cost's derivative is from linear along `step`."""
    factors, curvatures, k = np.array([1, -1, GOLDEN, -GOLDEN], x.dtype), np.zeros(4, x.dtype), 0
    while k < 4:  # a `for` would be unrolled
        curvatures[k] = (objective.constant_gradient(x + factors[k] * step) - gradient) @ step / factors[k]
        k += 1
    ahead, behind, far_ahead, far_behind = curvatures
    return np.abs((far_ahead + far_behind) / (ahead + behind) - 1) + (ahead / behind - 1) ** 2
