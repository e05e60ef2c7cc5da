"""The ways to differentiate a solver. Each takes a method and a start, and gives the final state and its moving `x`.

The iteration itself always runs frozen. A method has `start(x)` and `advance(state)`, which see no derivative, and
`retake(x, setting)`, which repeats one step for its derivatives.
"""

from typing import Any

import numpy as np

from wengert.errors import CompileError
from wengert.library.differentiation import derivative_order, frozen, implicit, moving_as, with_gradient
from wengert.library.solvers.results import RUNNING, Status


def iterate(method: Any, x0: Any) -> Any:
    state = method.start(x0)
    while state.status == RUNNING:
        state = method.advance(state)
    return state


def through_steps(method: Any, x0: Any, last: Any = None) -> tuple[Any, Any]:
    """Through the last so many steps, or through all."""

    def record() -> Any:
        state = method.start(x0)
        points, settings = [state.x], [state.setting]
        while state.status == RUNNING:
            state = method.advance(state)
            points.append(state.x)
            settings.append(state.setting)
        return state, np.array(points), np.array(settings)

    state, points, settings = frozen(record)
    first = 0 if last is None else max(state.nit - last, 0)
    x = np.where(first == 0, x0, points[first])
    for k in range(first + 1, state.nit + 1):
        x = moving_as(points[k], method.retake(x, settings[k]))
    return state, x


def through_equation(state: Any, equation: Any, invert: Any, order: int, eps: float) -> Any:
    """The final point, as it moves to keep `equation` at zero.

    `invert(x, factor)` gives the inverse of the equation's Jacobian, or of a stand-in for it, times that factor.
    """
    success = state.status == Status.CONVERGED
    # Solvers fail at special points, where a slope of exactly zero would hide the NaN. Beside them it seldom is.
    x = np.where(success, state.x, state.x + eps**0.5 * (1 + np.abs(state.x)))
    inverse = frozen(lambda: invert(x, _nan_unless(success, x.dtype)))
    return moving_as(state.x, implicit(x, equation, inverse.solve, order))


def by_tilting(method: Any, state: Any, epsilon: Any) -> Any:
    """Direct loss minimisation: solve again with the cost tilted both ways along the cotangent."""
    if derivative_order() > 1:
        raise CompileError("backward='dlm' gives first derivatives only", "use backward='implicit'")
    objective, x = method.objective, state.x

    def resolved(tilt: Any) -> Any:
        # The two solutions differ only in their last digits, so each needs all of them.
        return iterate(method._replace(objective=objective._replace(tilt=(tilt, x)), tol=method.eps), x)

    def both_ways(cotangent: Any) -> Any:
        size = _natural_tilt(objective.model(x), x, cotangent, method.eps) if epsilon is None else epsilon
        points, success = np.stack([x, x]), state.status == Status.CONVERGED
        for side in range(2 * int(success and np.any(cotangent != 0))):
            end = resolved((1 - 2 * side) * size * cotangent)
            points[side], success = end.x, success and end.status == Status.CONVERGED
        return points, np.where(np.any(cotangent != 0), _nan_unless(success, x.dtype) / (2 * size), 0)

    def difference(cotangent: Any) -> Any:
        points, factor = frozen(lambda: both_ways(cotangent))
        return factor * (objective.cost(points[0]) - objective.cost(points[1]))

    return with_gradient(x, difference)


def _natural_tilt(model: Any, x: Any, cotangent: Any, eps: float) -> Any:
    """One that moves the minimum by enough to outweigh rounding, and too little for the curvature to change."""
    motion = np.max(np.abs(model.norms * model.normal.inverse(None).solve(cotangent)))
    size = np.max(np.abs(model.norms * x)) + model.length
    return eps**0.4 * np.where(size > 0, size, 1) / motion


def _nan_unless(success: Any, dtype: Any) -> Any:
    return np.where(success, 1, np.nan).astype(dtype)
