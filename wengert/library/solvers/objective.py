"""A least-squares problem: its cost, and the quadratic model of it that Gauss-Newton and its damped form share."""

from typing import NamedTuple

import numpy as np

from wengert.compiler.api import grad, jvp, vjp
from wengert.library.derivatives.sparse import GOLDEN, quasirandom
from wengert.library.solvers.bounds import Held
from wengert.library.solvers.interfaces import Inverse, Jacobian, Linearizer, NormalMatrix
from wengert.library.solvers.losses import Loss, Squares
from wengert.library.support.differentiation import derivative_order, frozen, implicit
from wengert.library.support.types import Array, ArrayFunction, Flag, Real

MOST_PROBES = 30


class Model(NamedTuple):
    """The cost near a point, as `cost + gradient @ p + p @ G @ p / 2`."""

    cost: Real
    gradient: Array
    normal: NormalMatrix
    """`G`, which is `J'J` with the loss's weights."""
    column_norms: Array
    """The norms of the Jacobian's columns. They convert each unknown to the units of the residual."""
    residual_norm: Real
    residual: Array
    jacobian: Jacobian
    is_held: Array | None = None
    """Which unknowns a bound holds. The gradient and `G` then leave them out."""

    def holding(self, is_held: Array) -> "Model":
        """Of a model that holds none."""
        normal, gradient = Held(self.normal, is_held), np.where(is_held, 0, self.gradient)
        return self._replace(gradient=gradient, normal=normal, column_norms=normal.column_norms(), is_held=is_held)

    def reduction(self, step: Array, damping: Array | float = 0) -> Real:
        """The reduction of the cost that the model predicts, for the step that this damping gave."""
        return 0.5 * np.sum(step * (damping * step - self.gradient))

    def is_finite(self) -> Flag:
        return np.isfinite(self.cost) & np.all(np.isfinite(self.column_norms))


class Objective(NamedTuple):
    residual: ArrayFunction
    loss: Loss
    linearizer: Linearizer
    is_sparse: bool
    perturbation: tuple[Array, Array] | None = None
    """A vector `t` and a point `x0` that add `t @ (x - x0)` to the cost, for direct loss minimisation."""

    def is_perturbed(self) -> bool:
        return self.perturbation is not None

    def cost(self, x: Array) -> Real:
        return self.loss.total(self.residual(x)) + self.linear_term(x)

    def linear_term(self, x: Array) -> Real:
        return self.perturbation[0] @ (x - self.perturbation[1]) if self.perturbation is not None else 0

    def gradient(self, x: Array) -> Array:
        return grad(lambda x: self.cost(x))(x)

    def constant_gradient(self, x: Array) -> Array:
        """For the iteration. A sparse Jacobian is compiled already, and reverse mode would take seconds more."""
        return self._gradient_from(self.residual(x), self.linearizer(x)) if self.is_sparse else self.gradient(x)

    def _gradient_from(self, r: Array, jacobian: Jacobian) -> Array:
        gradient = jacobian.transposed_times(self.loss.derivatives(r))
        return gradient if self.perturbation is None else gradient + self.perturbation[0]

    def model(self, x: Array) -> Model:
        r, jacobian = self.residual(x), self.linearizer(x)
        total, gradient = self.loss.total(r), self._gradient_from(r, jacobian)
        is_weighted = not isinstance(self.loss, Squares)
        normal = (jacobian.scaled_rows(np.sqrt(self.loss.weights(r))) if is_weighted else jacobian).normal()
        return Model(
            total + self.linear_term(x), gradient, normal, normal.column_norms(), np.sqrt(2 * total), r, jacobian
        )

    def reduction(self, model: Model, step: Array) -> Real:
        """What the model predicts for any step, such as one that a bound has cut."""
        return -(model.gradient @ step) - 0.5 * self.loss.weights(model.residual) @ model.jacobian.times(step) ** 2

    def has_negative_curvature(self, x: Array, model: Model, inverse: Inverse, share: Real) -> Flag:
        """Whether the cost falls along some direction from this stationary point, as at a maximum or a saddle.

        Conjugate gradients look for negative curvature, with `G` as the preconditioner and differences of the
        gradient for the Hessian. Where `G` is close to the Hessian, they end after a step or two. Each
        difference changes the residual by this `share` of its norm.
        """
        left = model.column_norms * (GOLDEN - 1 - 2 * quasirandom(x, 1))
        direction = inverse.solve(left)
        norm, distance = left @ direction, share * model.residual_norm
        enough, is_lower, count = 1e-4 * norm / max(len(x), 1), np.isnan(norm), 0
        goes_on = norm > enough
        while goes_on:
            factor = distance / np.sqrt(norm)
            probe = x + factor * direction
            cost, gradient = self.cost(probe), self.constant_gradient(probe)
            change = cost - model.cost - factor * (model.gradient @ direction)
            product = (gradient - model.gradient) / factor
            curvature = direction @ product
            is_near = np.abs(change) < share * model.cost  # if not, `G` is far below the Hessian: try again, closer
            is_concave = is_near & ~(curvature > 0)  # that may be rounding, so the cost must confirm it
            is_lower = is_concave & (np.abs(2 * change / (factor * curvature * factor) - 1) < 0.6)
            left -= np.where(is_near, norm / curvature * product, 0)
            solved = inverse.solve(left)
            direction[:] = np.where(is_near, solved + (left @ solved) / norm * direction, direction)
            norm, distance, count = left @ solved, distance if is_near else distance / 16, count + 1
            goes_on = (norm > enough) & ~is_concave & (count < MOST_PROBES)
        return is_lower

    def differentiable_step(self, x: Array, damping: Array, detach: str) -> Array:
        """The step from `x` with this damping, with derivatives from the linear system that it solves."""
        model = frozen(lambda: self.model(x))
        inverse = frozen(lambda: model.normal.pinned_inverse(damping))
        step = frozen(lambda: -inverse.solve(model.gradient))
        if detach != "none":
            return implicit(step, lambda _: self.detached_gradient(x, detach), inverse.solve, 1)

        def stationarity(p: Array) -> Array:
            r, pull = vjp(self.residual, x)
            change = jvp(self.residual, (x,), (p,))[1]
            return pull(self.loss.derivatives(r) + self.loss.weights(r) * change)[0] + damping * p

        return implicit(step, stationarity, inverse.solve, derivative_order())

    def detached_gradient(self, x: Array, detach: str) -> Array:
        if detach != "jacobian":
            return self.gradient(x)
        return frozen(lambda: self.linearizer(x)).transposed_times(self.loss.derivatives(self.residual(x)))
