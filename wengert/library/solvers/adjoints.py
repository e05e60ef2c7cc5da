"""The ways to differentiate a solver. Each gives an `x` that has the solver's value, and moves with the data.

The iteration itself always runs frozen. A method has `start(x)` and `advance(state)`, which see no derivative, and
`retake(x, setting)`, which repeats one step for its derivatives.
"""

from typing import Any

import numpy as np

from wengert.library.solvers.results import RUNNING, Status
from wengert.library.support.differentiation import frozen, implicit, moving_as


def iterate(method: Any, x0: Any) -> Any:
    state = method.start(x0)
    while state.status == RUNNING:
        state = method.advance(state)
    return state


def through_steps(method: Any, x0: Any, last: Any = None, skipped_last_step: Any = None) -> tuple[Any, Any]:
    """Through the last so many steps, or through all.

    `skipped_last_step(state)` says whether one more step was left out only because it would not have changed the value.
    That one is taken in full, with the setting of the start.
    """

    def record() -> Any:
        state = method.start(x0)
        points, settings = [state.x], [state.setting]
        while state.status == RUNNING:
            state = method.advance(state)
            points.append(state.x)
            settings.append(state.setting)
        return state, np.array(points), np.array(settings)

    state, points, settings = frozen(record)
    count = state.nit if skipped_last_step is None else state.nit + int(skipped_last_step(state))
    first = 0 if last is None else max(count - last, 0)
    x = np.where(first == 0, x0, points[first])
    for k in range(first + 1, count + 1):
        x = moving_as(points[k], method.retake(x, settings[k if k <= state.nit else 0]))
    return state, x


def through_equation(state: Any, equation: Any, invert: Any, order: int, eps: float) -> Any:
    """The final point, as it moves to keep `equation` at zero.

    `invert(x, factor)` gives the inverse of the equation's Jacobian, or of a stand-in for it, times that factor.
    """
    success = state.status == Status.CONVERGED
    x = np.where(success, state.x, beside(state.x, eps))
    inverse = frozen(lambda: invert(x, nan_unless(success, x.dtype)))
    return moving_as(state.x, implicit(x, equation, inverse.solve, order))


def from_start(state: Any, x: Any, x0: Any) -> Any:
    """`x`, with its derivative by the start: none at a solution, and an unknown one anywhere else."""
    return moving_as(x, x + (nan_unless(state.status == Status.CONVERGED, x.dtype) - 1) * x0)


def beside(x: Any, eps: float) -> Any:
    """Solvers fail at special points, where a derivative of exactly zero would hide the NaN.

    Beside them it seldom is.
    """
    return x + eps**0.5 * (1 + np.abs(x))


def nan_unless(success: Any, dtype: Any) -> Any:
    return np.where(success, 1, np.nan).astype(dtype)
