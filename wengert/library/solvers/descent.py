"""Newton's method for a minimum, with the exact Hessian and a backtracking line search.

Where the Hessian is not positive definite, its diagonal is raised until it is. A point is a minimum only where that was
not needed, and it is judged by its step, never by the size of the gradient.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wengert.compiler.api import jacfwd, value_and_grad
from wengert.library.derivatives.sparse import quasirandom
from wengert.library.linalg.factors import cholesky
from wengert.library.linalg.primitives import as_square
from wengert.library.linalg.triangular import cholesky_solve
from wengert.library.solvers.bounds import Box
from wengert.library.solvers.interfaces import Jacobian, Move
from wengert.library.solvers.results import RUNNING, Status
from wengert.library.solvers.safeguards import SUFFICIENT_DECREASE, is_small_step
from wengert.library.support.hints import rarely
from wengert.library.support.types import Array, Real

LEAST_SHIFT = 2.0**-20
MOST_SHIFTS = MOST_HALVINGS = 60
LONGEST_STEP = 10
"""As a multiple of the size of `x`, or of 1. Where the curvature fades, Newton's step has no bound."""


class State(NamedTuple):
    x: Array
    extent: Array
    """The largest magnitude that each unknown has had, capped at 1. A minimum at zero has no other scale."""
    nit: int
    status: int


class Model(NamedTuple):
    """The cost near a point, in the unknowns that are not held at a bound."""

    cost: Real
    gradient: Array
    hessian: Array
    is_free: Array
    shift: Real
    """The multiple of its own diagonal that made the Hessian positive definite."""
    factor: Array
    step: Array


class Descent(NamedTuple):
    cost: Callable[[Array], Real]
    box: Box | None
    tol: Real
    max_iter: int
    eps: float
    move: Move

    def start(self, x: Array) -> State:
        return State(x, np.minimum(np.abs(x), 1), 0, RUNNING)

    def advance(self, state: State) -> State:
        def with_value(x: Array) -> tuple[Array, Real]:
            return value_and_grad(self.cost)(x)[::-1]

        (gradient, cost), hessian = jacfwd(with_value, has_aux=True, primal=True)(state.x)
        is_free = np.ones(len(gradient), bool) if self.box is None else ~self.box.blocks(state.x, -gradient)
        is_finite = np.isfinite(gradient) & np.all(np.isfinite(hessian) | ~is_free, axis=1)
        if not (np.isfinite(cost) & np.all(is_finite | ~is_free)):
            return state._replace(status=Status.NOT_FINITE)
        return self.search(state, self.model(state.x, cost, gradient, hessian, is_free))

    def model(self, x: Array, cost: Real, gradient: Array, hessian: Array, is_free: Array) -> Model:
        """An unknown is held too if the step, and not the gradient, would take it through its bound."""
        weights = np.abs(np.diagonal(hessian)) + np.abs(gradient) / np.maximum(np.abs(x), 1)
        weights, shift, count = np.where(is_free & (weights > 0), weights, 1), x.dtype.type(0), 0
        model = Model(cost, gradient, hessian, is_free, shift, hessian, gradient)
        while count < MOST_SHIFTS:
            reduced = np.where(is_free & is_free[:, None], hessian, np.diag(weights))
            factor, failed = cholesky(as_square(reduced + np.diag(shift * weights)))
            is_lost = np.diagonal(factor) ** 2 <= 8 * self.eps * len(x) ** 0.5 * np.diagonal(reduced)
            free_gradient = np.where(is_free, gradient, 0)
            model = Model(cost, free_gradient, reduced, is_free, shift, factor, -cholesky_solve(factor, free_gradient))
            if failed | np.any(is_lost):
                shift, count = np.maximum(8 * shift, LEAST_SHIFT), count + 1
            elif self.box is not None and np.any(is_free & self.box.blocks(x, model.step)):
                is_free = is_free & ~self.box.blocks(x, model.step)
            else:
                break
        return model

    def search(self, state: State, model: Model) -> State:
        x, is_convex = state.x, model.shift == 0
        sizes, units = np.maximum(np.abs(x), state.extent), np.sqrt(np.abs(np.diagonal(model.hessian))) * model.is_free
        step, noise = model.step, 8 * self.eps * np.abs(model.cost)
        is_small = is_small_step(step, np.where(sizes > 0, sizes, 1), self.eps)
        is_tiny = is_convex & np.all(np.abs(step) <= self.eps**0.5 * np.where(sizes > 0, sizes, self.eps**0.5))
        meets = np.all(np.abs(step) <= np.maximum(self.tol * np.abs(x), self.eps * state.extent))
        is_flat = -(model.gradient @ step) <= noise
        is_rounding = np.all(units * np.abs(step) <= 8 * self.eps * np.max(units * np.abs(x), initial=0))
        if is_convex & (meets | (is_tiny & (is_flat | is_rounding))):
            return state._replace(x=self.inside(x + step), status=Status.CONVERGED)
        if state.nit >= self.max_iter:
            return state._replace(status=Status.MAX_ITER)
        step = rarely((model.shift > 0) & is_small, lambda: step + self.downhill(x, model), step)
        fraction = np.minimum(LONGEST_STEP * np.max(np.abs(x), initial=1) / np.max(np.abs(step), initial=0), 1)
        for count in range(MOST_HALVINGS):
            new = self.inside(x + fraction * step)
            cost, gradient = value_and_grad(self.cost)(new)
            before, after = model.gradient @ (new - x), np.where(model.is_free, gradient, 0) @ (new - x)
            is_lower = (cost < model.cost - noise) & (cost <= model.cost + SUFFICIENT_DECREASE * before)
            # Where the difference of the costs is lost in rounding, the slope still tells a good step.
            is_hidden = is_convex & (count == 0) & (is_small | (np.abs(cost - model.cost) <= noise))
            if is_lower | (is_hidden & np.isfinite(cost) & (np.abs(after) < -before / 2)):
                new = self.move(new, np.zeros_like(new))
                return State(new, np.minimum(np.maximum(state.extent, np.abs(new)), 1), state.nit + 1, RUNNING)
            if np.all(new == x):
                break
            fraction = fraction / 2
        is_singular = (model.shift == LEAST_SHIFT) & (is_small | is_flat)
        return state._replace(
            status=Status.CONVERGED if is_tiny else Status.SINGULAR if is_singular else Status.STALLED
        )

    def downhill(self, x: Array, model: Model) -> Array:
        """A way off a saddle or a maximum, by inverse iteration, or zero if the curvature is nowhere negative."""
        direction = model.is_free * (1 + quasirandom(x, 1))
        weights = np.sum(model.factor**2, axis=1) - np.diagonal(model.hessian)
        count = 0
        while (count < MOST_HALVINGS) & ((count == 0) | (direction @ model.hessian @ direction >= 0)):
            direction = cholesky_solve(model.factor, weights * direction)
            direction, count = direction / np.max(np.abs(direction), initial=0), count + 1
        if self.box is not None and np.any(self.box.blocks(x, direction)):
            direction = -direction
        is_concave = (model.shift > LEAST_SHIFT) & (count < MOST_HALVINGS)
        return np.where(is_concave, np.max(np.abs(x), initial=1) * direction, 0)

    def errors(self, state: State, hessian: Jacobian) -> tuple[Array, Array]:
        """The rounding errors of a minimum and of the gradient there."""
        error = 64 * self.eps * np.maximum(np.abs(state.x), state.extent)
        return error, hessian.magnitudes().times(error)

    def inside(self, x: Array) -> Array:
        return x if self.box is None else self.box.clip(x)
