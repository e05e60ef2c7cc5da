"""Newton's method for `f(x) = 0`, with a backtracking line search.

With no `tol` it goes on until rounding stops it, since a small `f` proves nothing of a function whose scale is unknown.
"""

from typing import Any, NamedTuple

import numpy as np

from wengert.compiler.api import jvp
from wengert.library.solvers.evidence import Candidate, Trail, status_at_zero, trail_from
from wengert.library.solvers.results import RUNNING, Status
from wengert.library.solvers.safeguards import SUFFICIENT, is_minute, is_settling
from wengert.library.support.differentiation import derivative_order, frozen, implicit
from wengert.library.support.hints import rarely

SHORTEST = 2.0**-40
"""The least fraction of Newton's step that is tried."""


class State(NamedTuple):
    x: Any
    y: Any
    trail: Trail
    floor: Any
    """The rounding error of the first `y`."""
    may_vanish: Any
    """Whether no step has failed near the end, so that `y` may be on its way to a multiple root."""
    setting: Any
    """The fraction of Newton's step that led here."""
    nit: Any
    status: Any


class Newton(NamedTuple):
    equation: Any
    linearizer: Any
    tol: Any
    max_iter: Any
    line_search: bool
    eps: float

    def start(self, x: Any) -> State:
        y = self.equation(x)
        if len(y) != len(x):
            raise ValueError(
                f"root needs as many equations as unknowns, but f gives {len(y)} for {len(x)}: "
                "use least_squares for a system that is not square"
            )
        floor = 4 * self.eps * np.minimum(_largest(y), 1)
        return State(x, y, trail_from(x), floor, np.True_, x.dtype.type(1), 0, RUNNING)

    def advance(self, state: State) -> State:
        size = _largest(state.y)
        if not self.tol < size < np.inf:
            is_met = (size <= self.tol) & np.all(np.isfinite(state.x))
            status = Status.CONVERGED if is_met else Status.NOT_FINITE
            at_zero = is_met & (self.tol == 0)
            status = rarely(at_zero, lambda: status_at_zero(self.equation, state.x, state.trail, self.eps), status)
            return state._replace(status=status)
        jacobian = self.linearizer(state.x)
        step = -jacobian.inverse().solve(state.y)
        # An equation cannot get closer to zero than rounding `x` would move it.
        noise = 4 * self.eps * jacobian.magnitudes().times(np.abs(state.x))
        if not np.all(np.isfinite(noise) & np.isfinite(step)):
            return state._replace(status=Status.SINGULAR if np.all(np.isfinite(noise)) else Status.NOT_FINITE)
        point = Candidate(self.equation, state.x, state.y, jacobian, step, state.trail, self.eps)
        return self.search(state, point, noise, size)

    def search(self, state: State, point: Candidate, noise: Any, size: Any) -> State:
        """The next point along the step, unless this one is final."""

        def merit(y: Any) -> Any:
            return np.sum((np.maximum(np.abs(y) - noise, 0) / size) ** 2)

        def attempt(fraction: Any, may_vanish: Any) -> tuple[Any, ...]:
            x = state.x + fraction * step
            x = np.where(np.abs(x) < 8 * self.eps * np.abs(step), 0, x)  # or a root at zero is chased into underflow
            y = self.equation(x)
            after = merit(y)
            fails = ~((after <= (1 - 2 * SUFFICIENT * fraction) * before) & (after < before))

            def examined() -> tuple[Any, Any, Any]:
                if not (is_rounded or self.is_close(state, step, fails)):
                    return np.False_, fails, may_vanish
                vanishes = may_vanish & ~fails  # on the way to a multiple root, only rounding makes a step fail
                allowed = point.allowance(0, 4 * self.eps * vanishes)
                is_zero = np.abs(state.y) <= allowed
                # The step may mend some rows, and seem to fail only through the rounding of the others.
                mends = np.any(allowed > noise) & np.all(is_zero | (np.abs(y) <= allowed))
                return np.all(is_zero), fails & ~mends, vanishes

            may_end = (fraction == 1) & (fails | is_spent)
            return x, y, *rarely(may_end, examined, (np.False_, fails, may_vanish))

        step, before, is_spent = point.step, merit(state.y), state.nit >= self.max_iter
        is_rounded = np.all(np.abs(state.y) <= noise)
        x, y, fraction, may_vanish = state.x, state.y, step.dtype.type(2), state.may_vanish
        status, goes_on = RUNNING, True
        while goes_on:
            fraction = fraction / 2
            x, y, is_root, fails, may_vanish = attempt(fraction, may_vanish)
            status = (
                Status.CONVERGED if is_root
                else Status.MAX_ITER if is_spent
                else Status.STALLED if is_rounded | (fails & (fraction <= SHORTEST))
                else RUNNING
            )  # fmt: skip
            goes_on = bool(fails & (status == RUNNING) & self.line_search)
        if status != RUNNING:
            return state._replace(status=status)
        return State(x, y, state.trail.after(state.x, x), state.floor, may_vanish, fraction, state.nit + 1, RUNNING)

    def is_close(self, state: State, step: Any, fails: Any) -> Any:
        """Whether rounding inside `f` could hide the step, or `f` has vanished as at a multiple root."""
        settles = is_settling(step, np.maximum(np.abs(state.x), state.trail.extent), self.eps)
        return (fails & is_minute(step, state.x, self.eps)) | (settles & (_largest(state.y) <= state.floor))

    def is_exact(self, state: State) -> Any:
        """Whether it ended at the root itself, and not merely within `tol` of it."""
        size = _largest(state.y)
        return (state.status == Status.CONVERGED) & ((size == 0) | (size > self.tol))

    def retake(self, x: Any, fraction: Any) -> Any:
        """The step from `x` again, for its derivatives."""
        inverse = frozen(lambda: self.linearizer(x).inverse())

        def linearized(step: Any) -> Any:
            y, change = jvp(self.equation, (x,), (step,))
            return y + change

        step = frozen(lambda: -inverse.solve(self.equation(x)))
        return x + fraction * implicit(step, linearized, inverse.solve, derivative_order())


def _largest(vector: Any) -> Any:
    return np.max(np.abs(vector), initial=0)
