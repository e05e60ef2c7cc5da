"""A least-squares problem: its cost, and the quadratic model of it that Gauss-Newton and its damped form share."""

from typing import Any, NamedTuple

import numpy as np

from wengert.compiler.api import grad, jvp, value_and_grad, vjp
from wengert.library.derivatives.sparse import GOLDEN, spread
from wengert.library.support.differentiation import derivative_order, frozen, implicit

MOST_PROBES = 30


class Model(NamedTuple):
    """The cost near a point, as `cost + gradient @ p + p @ G @ p / 2`."""

    cost: Any
    gradient: Any
    normal: Any
    """`G`, which is `J'J` with the loss's weights."""
    norms: Any
    """Those of the Jacobian's columns. They bring each unknown to the units of the residual."""
    length: Any
    """That of the residual."""
    residual: Any
    jacobian: Any

    def step(self, damping: Any = None) -> Any:
        """The minimum of the model, with `damping` added to the diagonal of `G`. It is NaN if there is none."""
        return -self.normal.inverse(damping).solve(self.gradient)

    def gain(self, step: Any, damping: Any = 0) -> Any:
        """What the model predicts for the step that this damping gave."""
        return 0.5 * np.sum(step * (damping * step - self.gradient))

    def is_finite(self) -> Any:
        return np.isfinite(self.cost) & np.all(np.isfinite(self.norms))


class Objective(NamedTuple):
    residual: Any
    loss: Any
    linearizer: Any
    tilt: Any = None
    """A vector `t` and a point `x0` that add `t @ (x - x0)` to the cost."""

    def is_tilted(self) -> bool:
        return self.tilt is not None

    def cost(self, x: Any) -> Any:
        return self.loss.total(self.residual(x)) + self.lift(x)

    def lift(self, x: Any) -> Any:
        return self.tilt[0] @ (x - self.tilt[1]) if self.is_tilted() else 0

    def gradient(self, x: Any) -> Any:
        return grad(lambda x: self.cost(x))(x)

    def model(self, x: Any) -> Model:
        r, jacobian = self.residual(x), self.linearizer(x)
        total, gradient = self.loss.total(r), jacobian.transposed_times(self.loss.derivatives(r))
        if self.is_tilted():
            gradient = gradient + self.tilt[0]
        normal = jacobian.scaled_rows(np.sqrt(self.loss.weights(r))).normal()
        return Model(total + self.lift(x), gradient, normal, normal.norms(), np.sqrt(2 * total), r, jacobian)

    def curves_down(self, x: Any, model: Model, share: Any) -> Any:
        """Whether the cost falls along some direction from this stationary point, as at a maximum or a saddle.

        Conjugate gradients look for negative curvature, with `G` as the preconditioner and differences of the
        gradient for the Hessian. Where `G` is close to the Hessian, they end after a step or two. A probe
        moves the residual by this `share` of its length.
        """
        inverse = model.normal.inverse(None)
        left = model.norms * (GOLDEN - 1 - 2 * spread(x, 1))
        direction = inverse.solve(left)
        norm, distance = left @ direction, share * model.length
        enough, is_lower, count = 1e-4 * norm / max(len(x), 1), np.isnan(norm), 0
        goes_on = norm > enough
        while goes_on:
            factor = distance / np.sqrt(norm)
            cost, gradient = value_and_grad(lambda x: self.cost(x))(x + factor * direction)
            change = cost - model.cost - factor * (model.gradient @ direction)
            product = (gradient - model.gradient) / factor
            curvature = direction @ product
            is_near = np.abs(change) < share * model.cost  # if not, `G` is far below the Hessian: try again, closer
            is_concave = is_near & ~(curvature > 0)  # rounding could feign that, but not a cost that agrees with it
            is_lower = is_concave & (np.abs(2 * change / (factor * curvature * factor) - 1) < 0.6)
            left -= np.where(is_near, norm / curvature * product, 0)
            solved = inverse.solve(left)
            direction[:] = np.where(is_near, solved + (left @ solved) / norm * direction, direction)
            norm, distance, count = left @ solved, distance if is_near else distance / 16, count + 1
            goes_on = (norm > enough) & ~is_concave & (count < MOST_PROBES)
        return is_lower

    def moving_step(self, x: Any, damping: Any, detach: str) -> Any:
        """The step from `x` with this damping, for its derivatives."""
        model = frozen(lambda: self.model(x))
        inverse = frozen(lambda: model.normal.inverse(damping))
        step = frozen(lambda: -inverse.solve(model.gradient))
        if detach != "none":
            return implicit(step, lambda _: self.detached_gradient(x, detach), inverse.solve, 1)

        def stationarity(p: Any) -> Any:
            r, pull = vjp(self.residual, x)
            change = jvp(self.residual, (x,), (p,))[1]
            return pull(self.loss.derivatives(r) + self.loss.weights(r) * change)[0] + damping * p

        return implicit(step, stationarity, inverse.solve, derivative_order())

    def detached_gradient(self, x: Any, detach: str) -> Any:
        if detach != "jacobian":
            return self.gradient(x)
        return frozen(lambda: self.linearizer(x)).transposed_times(self.loss.derivatives(self.residual(x)))
