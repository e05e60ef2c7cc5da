"""Newton's method for `f(x) = 0`, with a backtracking line search.

With no `tol` it goes on until rounding stops it, since a small `f` proves nothing of a function whose scale is unknown.
"""

from typing import NamedTuple

import numpy as np

from wengert.compiler.api import jvp
from wengert.library.solvers.convergence import Candidate, History, history_from, status_at_zero
from wengert.library.solvers.interfaces import Linearizer, Move
from wengert.library.solvers.results import RUNNING, Status
from wengert.library.solvers.safeguards import SUFFICIENT_DECREASE, is_small_step, is_tiny_step
from wengert.library.support.differentiation import derivative_order, frozen, implicit
from wengert.library.support.hints import rarely
from wengert.library.support.types import Array, ArrayFunction, Flag, Real

SHORTEST = 2.0**-40
"""The least fraction of Newton's step that is tried."""


class State(NamedTuple):
    x: Array
    y: Array
    history: History
    floor: Real
    """The rounding error of the first `y`."""
    may_vanish: Flag
    """Whether the iterates may be nearing a multiple root. It is false once a step has failed close to the end."""
    step_parameter: Array
    """The fraction of Newton's step that led here."""
    nit: int
    status: int


class Newton(NamedTuple):
    equation: ArrayFunction
    linearizer: Linearizer
    tol: Real
    max_iter: int
    line_search: bool
    eps: float
    move: Move

    def start(self, x: Array) -> State:
        y = self.equation(x)
        if len(y) != len(x):
            raise ValueError(
                f"root needs as many equations as unknowns, but f gives {len(y)} for {len(x)}: "
                "use least_squares for a system that is not square"
            )
        floor = 4 * self.eps * np.minimum(_largest(y), 1)
        return State(x, y, history_from(x), floor, np.True_, x.dtype.type(1), 0, RUNNING)

    def advance(self, state: State) -> State:
        size = _largest(state.y)
        if not self.tol < size < np.inf:
            is_met = (size <= self.tol) & np.all(np.isfinite(state.x))
            status = Status.CONVERGED if is_met else Status.NOT_FINITE
            at_zero = is_met & (self.tol == 0)
            status = rarely(at_zero, lambda: status_at_zero(self.equation, state.x, state.history, self.eps), status)
            return state._replace(status=status)
        jacobian = self.linearizer(state.x)
        step = -jacobian.inverse().solve(state.y)
        # An equation cannot get closer to zero than rounding `x` would move it.
        noise = 4 * self.eps * jacobian.magnitudes().times(np.abs(state.x))
        if not np.all(np.isfinite(noise) & np.isfinite(step)):
            return state._replace(status=Status.SINGULAR if np.all(np.isfinite(noise)) else Status.NOT_FINITE)
        point = Candidate(self.equation, state.x, state.y, jacobian, step, state.history, self.eps)
        return self.search(state, point, noise, size)

    def search(self, state: State, point: Candidate, noise: Array, size: Real) -> State:
        """The line search: the state at the next point along the step, or this state with its final status."""

        def merit(y: Array) -> Real:
            return np.sum((np.maximum(np.abs(y) - noise, 0) / size) ** 2)

        def attempt(fraction: Array, may_vanish: Flag) -> tuple[Array, Array, Flag, Flag, Flag]:
            """The trial's `x` and `y`, whether `state` is at a root, whether the trial failed, and `may_vanish`."""
            x = self.move(state.x, fraction * step)
            x = np.where(np.abs(x) < 8 * self.eps * np.abs(step), 0, x)  # or a root at zero is chased into underflow
            y = self.equation(x)
            after = merit(y)
            fails = ~((after <= (1 - 2 * SUFFICIENT_DECREASE * fraction) * before) & (after < before))

            def examined() -> tuple[Flag, Flag, Flag]:
                if not (is_rounded or self.is_close(state, step, fails)):
                    return np.False_, fails, may_vanish
                vanishes = may_vanish & ~fails  # on the way to a multiple root, only rounding makes a step fail
                allowed = point.row_tolerances(0, 4 * self.eps * vanishes)
                is_zero = np.abs(state.y) <= allowed
                # The step may solve some rows, and seem to fail only through the rounding of the others.
                solves_more_rows = np.any(allowed > noise) & np.all(is_zero | (np.abs(y) <= allowed))
                return np.all(is_zero), fails & ~solves_more_rows, vanishes

            may_end = (fraction == 1) & (fails | is_out_of_steps)
            unexamined: tuple[Flag, Flag, Flag] = np.False_, fails, may_vanish
            return x, y, *rarely(may_end, examined, unexamined)

        step, before, is_out_of_steps = point.step, merit(state.y), state.nit >= self.max_iter
        is_rounded = np.all(np.abs(state.y) <= noise)
        x, y, fraction, may_vanish = state.x, state.y, step.dtype.type(2), state.may_vanish
        status, goes_on = RUNNING, True
        while goes_on:
            fraction = fraction / 2
            x, y, is_root, fails, may_vanish = attempt(fraction, may_vanish)
            status = (
                Status.CONVERGED if is_root
                else Status.MAX_ITER if is_out_of_steps
                else Status.STALLED if is_rounded | (fails & (fraction <= SHORTEST))
                else RUNNING
            )  # fmt: skip
            goes_on = bool(fails & (status == RUNNING) & self.line_search)
        if status != RUNNING:
            return state._replace(status=status)
        return State(x, y, state.history.after(state.x, x), state.floor, may_vanish, fraction, state.nit + 1, RUNNING)

    def is_close(self, state: State, step: Array, fails: Flag) -> Flag:
        """Whether rounding inside `f` could hide the step, or `f` has fallen to its floor as at a multiple root."""
        is_small = is_small_step(step, np.maximum(np.abs(state.x), state.history.extent), self.eps)
        return (fails & is_tiny_step(step, state.x, self.eps)) | (is_small & (_largest(state.y) <= state.floor))

    def is_exact(self, state: State) -> Flag:
        """Whether it ended at the root itself, and not merely within `tol` of it."""
        size = _largest(state.y)
        return (state.status == Status.CONVERGED) & ((size == 0) | (size > self.tol))

    def redo_step(self, x: Array, fraction: Array) -> Array:
        inverse = frozen(lambda: self.linearizer(x).inverse())

        def linearized(step: Array) -> Array:
            y, change = jvp(self.equation, (x,), (step,))
            return y + change

        step = frozen(lambda: -inverse.solve(self.equation(x)))
        return self.move(x, fraction * implicit(step, linearized, inverse.solve, derivative_order()))


def _largest(vector: Array) -> Real:
    return np.max(np.abs(vector), initial=0)
