"""The cost of a residual vector: half the sum of its squares, or of a robust loss of them, as SciPy defines it."""

from typing import NamedTuple, TypeAlias

import numpy as np

from wengert.compiler.api import grad, jvp
from wengert.library.support.differentiation import unwatched
from wengert.library.support.pytrees import from_vector, leaves
from wengert.library.support.types import Array, ArrayFunction, Pytree, Real

ROBUST: dict[str, ArrayFunction] = {
    "soft_l1": lambda z: 2 * z / (np.sqrt(1 + z) + 1),
    "huber": lambda z: unwatched(lambda: np.where(z <= 1, z, 2 * np.sqrt(np.maximum(z, 1)) - 1)),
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
        """The curvature that the quadratic model gives each residual. On an edge of the loss, any will do."""
        ones = np.ones_like(r)
        first = jvp(self.rho, ((r / self.scale) ** 2,), (ones,))[1]
        return np.maximum(unwatched(lambda: jvp(self.derivatives, (r,), (ones,))[1]), self.least_weight * first)


class OfBlocks(NamedTuple):
    """A robust loss of the sum of the squares along the last axis, of each array in a pytree like `template`."""

    rho: ArrayFunction
    scale: Real
    template: Pytree

    def _of_squares(self, squares: Array) -> Array:
        arrays = [np.atleast_1d(leaf.real + leaf.imag) for leaf in leaves(from_vector(squares, self.template))]
        return np.sum(self.rho(np.concatenate([np.sum(array, -1).ravel() for array in arrays]).astype(squares.dtype)))

    def total(self, r: Array) -> Array:
        return 0.5 * self.scale**2 * self._of_squares((r / self.scale) ** 2)

    def derivatives(self, r: Array) -> Array:
        return self.weights(r) * r

    def weights(self, r: Array) -> Array:
        """Those of reweighted least squares, which are the same for all of a block."""
        return grad(lambda squares: self._of_squares(squares))((r / self.scale) ** 2)


Loss: TypeAlias = Squares | Robust | OfBlocks


def loss_for(loss: str | ArrayFunction, scale: Real, least_weight: float, blocks: Pytree = None) -> Loss:
    """`loss` is a name, or a function that gives the loss of each square in its first row. `blocks` is a template."""
    if not callable(loss) and loss == "linear":
        return Squares()
    rho = (lambda z: loss(z)[0]) if callable(loss) else ROBUST[loss]
    return Robust(rho, scale, least_weight) if blocks is None else OfBlocks(rho, scale, blocks)
