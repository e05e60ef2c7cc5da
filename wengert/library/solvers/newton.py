"""Newton's method for `f(x) = 0`, with a backtracking line search."""

from typing import Any, NamedTuple

import numpy as np

from wengert.compiler.api import jvp
from wengert.library.differentiation import derivative_order, frozen, implicit
from wengert.library.solvers.results import RUNNING, Status

SUFFICIENT = 1e-4
"""The share of the predicted decrease that a step must achieve."""
SHORTEST = 2.0**-40
"""The least fraction of Newton's step that is tried."""


class State(NamedTuple):
    x: Any
    y: Any
    goal: Any
    """The tolerance."""
    floor: Any
    """The size below which an element of `x` counts as near zero."""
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
        goal = self.eps * np.minimum(_largest(y), 1) if self.tol is None else self.tol
        return State(x, y, goal, np.minimum(_largest(x), 1), x.dtype.type(1), 0, RUNNING)

    def advance(self, state: State) -> State:
        size = _largest(state.y)
        if size <= state.goal or not np.isfinite(size):
            return state._replace(status=Status.CONVERGED if size <= state.goal else Status.NOT_FINITE)
        jacobian = self.linearizer(state.x)
        step = -jacobian.inverse().solve(state.y)
        # An equation cannot get closer to zero than rounding `x` would move it.
        noise = 4 * self.eps * jacobian.magnitudes().times(np.abs(state.x))
        if not np.all(np.isfinite(noise)):
            return state._replace(status=Status.NOT_FINITE)
        if not np.all(np.isfinite(step)):
            return state._replace(status=Status.SINGULAR)
        if np.all(np.abs(state.y) <= noise):
            return state._replace(status=Status.CONVERGED)
        if state.nit >= self.max_iter:
            return state._replace(status=Status.MAX_ITER)
        return self.search(state, step, lambda y: np.sum((np.maximum(np.abs(y) - noise, 0) / size) ** 2))

    def search(self, state: State, step: Any, merit: Any) -> State:
        before, fraction = merit(state.y), state.x.dtype.type(1)
        while True:
            x = state.x + fraction * step
            y = self.equation(x)
            improves = merit(y) <= (1 - 2 * SUFFICIENT * fraction) * before and merit(y) < before
            if not improves and self.is_negligible(state, step):  # `f` rounds more than its Jacobian suggests
                return state._replace(status=Status.CONVERGED)
            if improves or not self.line_search:
                return state._replace(x=x, y=y, setting=fraction, nit=state.nit + 1)
            if fraction <= SHORTEST:
                return state._replace(status=Status.STALLED)
            fraction = fraction / 2

    def is_negligible(self, state: State, step: Any) -> Any:
        return np.all(np.abs(step) <= self.eps**0.75 * np.maximum(np.abs(state.x), state.floor))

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
