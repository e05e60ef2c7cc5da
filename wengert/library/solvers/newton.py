"""Newton's method for `f(x) = 0`, with a backtracking line search.

With no `tol` it goes on until rounding stops it, since a small `f` proves nothing of a function whose scale is unknown.
"""

from typing import Any, NamedTuple

import numpy as np

from wengert.compiler.api import jvp
from wengert.library.differentiation import derivative_order, frozen, implicit
from wengert.library.solvers.results import RUNNING, Status
from wengert.library.solvers.safeguards import FAR, SUFFICIENT, is_minute, is_settling

SHORTEST = 2.0**-40
"""The least fraction of Newton's step that is tried."""


class State(NamedTuple):
    x: Any
    y: Any
    floors: tuple[Any, Any]
    """The sizes of the first `x` and `y`, at most 1. Only they give a scale to a root at zero."""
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
        floors = np.minimum(_largest(x), 1), np.minimum(_largest(y), 1)
        return State(x, y, floors, x.dtype.type(1), 0, RUNNING)

    def advance(self, state: State) -> State:
        size = _largest(state.y)
        if not self.tol < size < np.inf:
            return state._replace(status=Status.CONVERGED if size <= self.tol else Status.NOT_FINITE)
        jacobian = self.linearizer(state.x)
        step = -jacobian.inverse().solve(state.y)
        # An equation cannot get closer to zero than rounding `x` would move it.
        noise = 4 * self.eps * jacobian.magnitudes().times(np.abs(state.x))
        status = (
            Status.NOT_FINITE if not np.all(np.isfinite(noise))
            else Status.SINGULAR if not np.all(np.isfinite(step))
            else Status.CONVERGED if np.all(np.abs(state.y) <= noise)
            else Status.MAX_ITER if state.nit >= self.max_iter
            else RUNNING
        )  # fmt: skip
        if status == RUNNING:
            x, y, fraction, status = self.search(state, step, noise, size)
            if status == RUNNING:
                return state._replace(x=x, y=y, setting=fraction, nit=state.nit + 1)
        if (status == Status.MAX_ITER) | (status == Status.STALLED) and self.is_multiple_root(state, step, size):
            status = Status.CONVERGED
        return state._replace(status=status)

    def search(self, state: State, step: Any, noise: Any, size: Any) -> tuple[Any, Any, Any, Any]:
        """The next point, `f` there and the fraction of the step, unless the status that comes last is a final one."""

        def merit(y: Any) -> Any:
            return np.sum((np.maximum(np.abs(y) - noise, 0) / size) ** 2)

        def attempt(fraction: Any) -> tuple[Any, Any, Any, Any]:
            x = state.x + fraction * step
            x = np.where(np.abs(x) < 8 * self.eps * np.abs(step), 0, x)  # or a root at zero is chased into underflow
            y = self.equation(x)
            after = merit(y)
            fails = ~((after <= (1 - 2 * SUFFICIENT * fraction) * before) & (after < before))
            if fails & (fraction == 1) and self.is_noise(state, step, size):
                return x, y, Status.CONVERGED, False
            is_last = fraction <= SHORTEST
            return x, y, Status.STALLED if fails & is_last else RUNNING, fails & ~is_last & self.line_search

        before, fraction = merit(state.y), step.dtype.type(2)
        x, y, status, goes_on = state.x, state.y, RUNNING, True
        while goes_on:
            fraction = fraction / 2
            x, y, status, goes_on = attempt(fraction)
        return x, y, fraction, status

    def is_noise(self, state: State, step: Any, size: Any) -> Any:
        """Whether a step that failed was lost in the rounding of terms, such as constants, that no slope reveals."""
        return is_minute(step, state.x, self.eps) and (
            _largest(self.equation(state.x + FAR * step) / (1 - FAR) - state.y) <= 0.1 * size
        )

    def is_multiple_root(self, state: State, step: Any, size: Any) -> Any:
        """There `f` vanishes long before the step does."""
        is_short = is_settling(step, np.maximum(np.abs(state.x), state.floors[0]), self.eps)
        return is_short & (size <= 4 * self.eps * state.floors[1])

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
