"""The cost of a residual vector: half the sum of its squares, or of a robust loss of them, as SciPy defines it."""

from typing import NamedTuple, TypeAlias

import numpy as np

from wengert.compiler.api import grad, jvp
from wengert.library.support.types import Array, ArrayFunction, Real

ROBUST: dict[str, ArrayFunction] = {
    "soft_l1": lambda z: 2 * z / (np.sqrt(1 + z) + 1),
    "huber": lambda z: np.where(z <= 1, z, 2 * np.sqrt(z) - 1),
    "cauchy": lambda z: np.log1p(z),
    "arctan": lambda z: np.arctan(z),
}
NAMES = ("linear", *ROBUST)


class Squares(NamedTuple):
    def total(self, r: Array) -> Array:
        return 0.5 * np.sum(r * r)

    def derivatives(self, r: Array) -> Array:
        return r

    def weights(self, r: Array) -> Array:
        return np.ones_like(r)


class Robust(NamedTuple):
    rho: ArrayFunction
    scale: Real
    least_weight: float
    """An outlier's curvature is tiny or negative. It gets at least this share of the weight that reweighted least
    squares would give it."""

    def total(self, r: Array) -> Array:
        return 0.5 * self.scale**2 * np.sum(self.rho((r / self.scale) ** 2))

    def derivatives(self, r: Array) -> Array:
        return grad(lambda r: self.total(r))(r)

    def weights(self, r: Array) -> Array:
        """The curvature that the quadratic model gives each residual."""
        ones = np.ones_like(r)
        first = jvp(self.rho, ((r / self.scale) ** 2,), (ones,))[1]
        return np.maximum(jvp(self.derivatives, (r,), (ones,))[1], self.least_weight * first)


Loss: TypeAlias = Squares | Robust


def loss_for(loss: str | ArrayFunction, scale: Real, least_weight: float) -> Loss:
    """`loss` is a name, or a function that gives the loss of each square in its first row."""
    if callable(loss):
        return Robust(lambda z: loss(z)[0], scale, least_weight)
    return Squares() if loss == "linear" else Robust(ROBUST[loss], scale, least_weight)
