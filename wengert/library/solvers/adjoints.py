"""The ways to differentiate a solver. Each gives the solver's final point, with derivatives attached.

The iteration itself always runs inside `frozen`, so it is never differentiated. The derivatives come from a separate
computation afterwards, whose value `straight_through` discards.
"""

from collections.abc import Callable
from typing import TypeAlias, cast

import numpy as np
from numpy.typing import DTypeLike

from wengert.library.solvers import dense
from wengert.library.solvers.bounds import Box
from wengert.library.solvers.interfaces import Inverse, Iterate, Linearizer, Method, State, StepState, Unrollable
from wengert.library.solvers.progress import Progress
from wengert.library.solvers.regularity import Doubt
from wengert.library.solvers.results import RUNNING, Status
from wengert.library.support.differentiation import derivative_order, frozen, implicit, straight_through
from wengert.library.support.hints import staged_once
from wengert.library.support.types import Array, ArrayFunction, Flag

Errors: TypeAlias = Callable[[Array], tuple[Array, Array]]
"""Gives the rounding errors of a minimum and of the gradient there."""

Inverter: TypeAlias = Callable[[Array, Array, Array | None], ArrayFunction]
"""`invert(x, factor, is_held)` gives a function that solves with a constant matrix, which is taken at `x`.

`factor` is 1, or NaN if the solver failed, and must reach the solutions so that the derivatives are NaN too. The rows
and columns of the unknowns that are held, if any, are those of the identity.
"""


def by_factors(linearizer: Linearizer) -> Inverter:
    """Only a dense Jacobian can hold unknowns."""

    def invert(x: Array, factor: Array, is_held: Array | None) -> ArrayFunction:
        def inverse() -> Inverse:
            matrix = linearizer(x) if is_held is None else cast(dense.Jacobian, linearizer(x)).with_identity_at(is_held)
            return matrix.scaled_rows(np.full_like(x, factor)).inverse()

        return frozen(inverse).solve

    return invert


def iterate(method: Method[State], x0: Array, progress: Progress | None = None) -> State:
    state, advance = method.start(x0), _stepper(method, progress)
    while state.status == RUNNING:
        state = advance(state)
    return state


def _stepper(method: Method[State], progress: Progress | None) -> Callable[[State], State]:
    def advance(state: State) -> State:
        new = method.advance(state)
        if progress is not None:
            progress.report(state, new)
        return new

    return staged_once(advance)


def record(method: Unrollable[StepState], x0: Array, progress: Progress | None) -> tuple[StepState, Array, Array]:
    """As `iterate`, and with each point and the parameter of the step that led there."""
    state, advance = method.start(x0), _stepper(method, progress)
    points, parameters, first = [state.x], [state.step_parameter], 0
    while state.status == RUNNING:
        state = advance(state)
        first = len(points) if (state.nit == 0) & (state.status == RUNNING) else first  # it has started again
        points.append(state.x)
        parameters.append(state.step_parameter)
    return state, np.array(points)[first:], np.array(parameters)[first:]


def through_steps(
    method: Unrollable[StepState],
    x0: Array,
    recorded: tuple[StepState, Array, Array],
    last: int | None = None,
    skipped_last_step: Callable[[StepState], Flag] | None = None,
) -> Array:
    """The final point, with the derivatives of the `last` steps that were recorded, or of all of them.

    `skipped_last_step(state)` says whether the method left out a step only because it would not have changed `x`. That
    step still changes the derivative, so it is added, in full: with the step parameter of the first state.
    """
    state, points, parameters = recorded
    count = state.nit if skipped_last_step is None else state.nit + int(skipped_last_step(state))
    first = 0 if last is None else max(count - last, 0)
    x = np.where(first == 0, x0, points[first])
    for k in range(first + 1, count + 1):
        x = straight_through(points[k], method.redo_step(x, parameters[k if k <= state.nit else 0]))
    return x


def through_equation(
    state: Iterate, equation: ArrayFunction, invert: Inverter, order: int, eps: float, doubt: Doubt | None = None
) -> Array:
    """The final point, with its derivatives by the implicit function theorem for `equation(x) = 0`.

    `invert` is for the equation's Jacobian, or an approximation of it. With no `doubt`, it is taken to be regular.
    """
    success = state.status == Status.CONVERGED
    x = np.where(success, state.x, nudged(state.x, eps))
    solve = invert(x, nan_unless(success, x.dtype), None)
    x = straight_through(state.x, implicit(x, equation, solve, order))
    return x if doubt is None else doubt.marked(x, state, lambda x: solve(equation(x)), eps)


def at_minimum(
    state: Iterate, gradient: ArrayFunction, invert: Inverter, box: Box, errors: Errors, eps: float, doubt: Doubt
) -> Array:
    """As `through_equation`, where an unknown on a bound moves with it. `invert` is for the Hessian."""

    def examined() -> tuple[Array, Flag]:
        x, g = state.x, gradient(state.x)
        x_error, gradient_error = errors(x)
        return box.blocks(x, -g), box.is_weakly_active(x, g, x_error, gradient_error)

    def equation(x: Array) -> Array:
        return np.where(is_held, x - bounds, gradient(np.where(is_held, straight_through(state.x, bounds), x)))

    def invert_free(x: Array, factor: Array, _: Array | None) -> ArrayFunction:
        return invert(x, factor * nan_unless(not has_kink, x.dtype), is_held)

    (is_held, has_kink), bounds = frozen(examined), box.nearest(state.x)
    x = through_equation(state, equation, invert_free, derivative_order(), eps, doubt)
    is_regular = (state.status == Status.CONVERGED) & ~has_kink
    return np.where(is_held & is_regular, bounds, x)  # so that no rounding gives it a derivative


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
