"""The ways to differentiate a solver. Each gives the solver's final point, with derivatives attached.

The iteration itself always runs inside `frozen`, so it is never differentiated. The derivatives come from a separate
computation afterwards, whose value `straight_through` discards.
"""

from collections.abc import Callable

import numpy as np
from numpy.typing import DTypeLike

from wengert.library.solvers.interfaces import Inverse, Iterate, Method, State
from wengert.library.solvers.results import RUNNING, Status
from wengert.library.support.differentiation import frozen, implicit, straight_through
from wengert.library.support.types import Array, ArrayFunction, Flag


def iterate(method: Method[State], x0: Array) -> State:
    state = method.start(x0)
    while state.status == RUNNING:
        state = method.advance(state)
    return state


def through_steps(
    method: Method[State], x0: Array, last: int | None = None, skipped_last_step: Callable[[State], Flag] | None = None
) -> tuple[State, Array]:
    """Run the method, and differentiate its `last` steps, or all of them. Gives the final state and the final point.

    `skipped_last_step(state)` says whether the method left out a step only because it would not have changed `x`. That
    step still changes the derivative, so it is added, in full: with the step parameter of the first state.
    """

    def record() -> tuple[State, Array, Array]:
        state = method.start(x0)
        points, parameters = [state.x], [state.step_parameter]
        while state.status == RUNNING:
            state = method.advance(state)
            points.append(state.x)
            parameters.append(state.step_parameter)
        return state, np.array(points), np.array(parameters)

    state, points, parameters = frozen(record)
    count = state.nit if skipped_last_step is None else state.nit + int(skipped_last_step(state))
    first = 0 if last is None else max(count - last, 0)
    x = np.where(first == 0, x0, points[first])
    for k in range(first + 1, count + 1):
        x = straight_through(points[k], method.redo_step(x, parameters[k if k <= state.nit else 0]))
    return state, x


def through_equation(
    state: Iterate, equation: ArrayFunction, invert: Callable[[Array, Array], Inverse], order: int, eps: float
) -> Array:
    """The final point, with its derivatives by the implicit function theorem for `equation(x) = 0`.

    `invert(x, factor)` factorises the equation's Jacobian, or an approximation of it. `factor` is 1, or NaN if the
    solver failed, and must reach the inverse so that the derivatives are NaN too.
    """
    success = state.status == Status.CONVERGED
    x = np.where(success, state.x, nudged(state.x, eps))
    inverse = frozen(lambda: invert(x, nan_unless(success, x.dtype)))
    return straight_through(state.x, implicit(x, equation, inverse.solve, order))


def from_start(state: Iterate, x: Array, x0: Array) -> Array:
    """`x`, with its derivative by the first guess `x0`: zero at a solution, and NaN anywhere else."""
    return straight_through(x, x + (nan_unless(state.status == Status.CONVERGED, x.dtype) - 1) * x0)


def nudged(x: Array, eps: float) -> Array:
    """A point close to `x`, at which to differentiate a solve that failed.

    A failure must have NaN as its derivative. But solvers tend to fail where a partial derivative is exactly zero, and
    in the chain rule zero times NaN is zero. A little way off, that partial derivative is seldom zero.
    """
    return x + eps**0.5 * (1 + np.abs(x))


def nan_unless(success: Flag, dtype: DTypeLike) -> Array:
    return np.where(success, 1, np.nan).astype(dtype)
