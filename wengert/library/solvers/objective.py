"""A least-squares problem: its cost, and the quadratic model of it that Gauss-Newton and its damped form share."""

from typing import Any, NamedTuple

import numpy as np

from wengert.compiler.api import grad, jvp, vjp
from wengert.library.differentiation import derivative_order, frozen, implicit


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
        total, gradient = self.loss.total(r), jacobian.transposed_times(self.loss.slopes(r))
        if self.is_tilted():
            gradient = gradient + self.tilt[0]
        normal = jacobian.scaled_rows(np.sqrt(self.loss.weights(r))).normal()
        return Model(total + self.lift(x), gradient, normal, normal.norms(), np.sqrt(2 * total))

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
            return pull(self.loss.slopes(r) + self.loss.weights(r) * change)[0] + damping * p

        return implicit(step, stationarity, inverse.solve, derivative_order())

    def detached_gradient(self, x: Any, detach: str) -> Any:
        if detach != "jacobian":
            return self.gradient(x)
        return frozen(lambda: self.linearizer(x)).transposed_times(self.loss.slopes(self.residual(x)))
