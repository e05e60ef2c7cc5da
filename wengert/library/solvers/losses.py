"""The cost of a residual vector: half the sum of its squares, or of a robust loss of them, as SciPy defines it."""

from typing import Any, NamedTuple

import numpy as np

from wengert.compiler.api import grad, jvp

ROBUST = {
    "soft_l1": lambda z: 2 * z / (np.sqrt(1 + z) + 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(z) - 1),
    "cauchy": lambda z: np.log1p(z),
    "arctan": lambda z: np.arctan(z),
}
NAMES = ("linear", *ROBUST)


class Squares(NamedTuple):
    def total(self, r: Any) -> Any:
        return 0.5 * np.sum(r * r)

    def derivatives(self, r: Any) -> Any:
        return r

    def weights(self, r: Any) -> Any:
        return np.ones_like(r)


class Robust(NamedTuple):
    rho: Any
    scale: Any
    least_weight: float
    """An outlier has little curvature, or a negative one. It is given at least this share of its weight in IRLS."""

    def total(self, r: Any) -> Any:
        return 0.5 * self.scale**2 * np.sum(self.rho((r / self.scale) ** 2))

    def derivatives(self, r: Any) -> Any:
        return grad(lambda r: self.total(r))(r)

    def weights(self, r: Any) -> Any:
        """The curvature that the quadratic model gives each residual."""
        ones = np.ones_like(r)
        first = jvp(self.rho, ((r / self.scale) ** 2,), (ones,))[1]
        return np.maximum(jvp(self.derivatives, (r,), (ones,))[1], self.least_weight * first)


def loss_for(loss: Any, scale: Any, least_weight: float) -> Any:
    """`loss` is a name, or a function that gives the loss of each square in its first row."""
    if callable(loss):
        return Robust(lambda z: loss(z)[0], scale, least_weight)
    return Squares() if loss == "linear" else Robust(ROBUST[loss], scale, least_weight)
