"""`np.polynomial`: series in the classical bases, with their coefficients lowest degree first."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.numpy.poly1d import fitted, unrolled_if_few
from wengert.library.registry import implements
from wengert.library.support.arguments import as_inexact, as_operand, as_vector
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array


def _basis(module: str, prefix: str, title: str, special: Any, recurrence: Any, derivatives: Any) -> None:
    """Register a basis in which `P[k + 1] = (grow * P[k] - damp * P[k - 1]) / divisor`, from `recurrence(k, x)`.

    Its factors are whole numbers at the ends of the domain, so the polynomials are exact there.

    The derivative of `P[k]` is the sum of `derivatives(j, k) * P[j]` for `j < k`.
    `special` is SciPy's name for the basis.
    """
    path = f"numpy.polynomial.{module}."

    @implements(f"{path}{prefix}val")
    def value(x: ArrayLike, c: ArrayLike, tensor: bool = True) -> Array:
        """By Clenshaw's recurrence."""
        x, c = as_operand(x), as_inexact(np.atleast_1d(c))
        if tensor:
            c = c.reshape(c.shape + (1,) * np.ndim(x))
        total = c[-1] + x * 0
        later = np.zeros_like(total)[()]
        for k in unrolled_if_few(range(len(c) - 2, -1, -1), x):
            (grow, _, divisor), (_, damp, next_divisor) = recurrence(k, x), recurrence(k + 1, x)
            grown = c[k] + grow * (1 / divisor) * total
            total, later = (grown if damp is None else grown - damp / next_divisor * later), total
        return total

    @implements(f"{path}{prefix}vander")
    def vander(x: ArrayLike, deg: int) -> Array:
        if deg < 0:
            raise ValueError("deg must be non-negative")
        x = as_inexact(np.atleast_1d(x))
        members = np.ones((deg + 1, *x.shape), x.dtype)
        for k in range(deg):
            grow, damp, divisor = recurrence(k, x)
            grown = grow * members[k]
            members[k + 1] = (grown if damp is None or k == 0 else grown - damp * members[k - 1]) / divisor
        return np.moveaxis(members, 0, -1)

    @implements(f"{path}{prefix}fit")
    def fit(x: ArrayLike, y: ArrayLike, deg: int, rcond: float | None = None, *, w: ArrayLike | None = None) -> Array:
        return fitted(vander, x, y, deg, rcond, w)

    @implements(f"{path}{prefix}der")
    def derivative(c: ArrayLike, m: int = 1, scl: Any = 1) -> Array:
        if m < 0:
            raise ValueError("The order of derivation must be non-negative")
        c = as_inexact(np.array(c, ndmin=1))
        for _ in tuple(range(m)):
            j, k = np.arange(max(len(c) - 1, 1))[:, None], np.arange(len(c))
            weights = np.where(k > j, derivatives(j, k), 0).astype(c.dtype)[(..., *[None] * (c.ndim - 1))]
            c = np.sum(np.where(weights == 0, 0, weights * (c * scl)), 1)  # a matrix product would spread a NaN
        return c

    @implements(path + title)
    class Series(StandIn):
        coef: Any = None
        domain: Any = None
        window: Any = None

        def __init__(self, coef: ArrayLike, domain: Any = None, window: Any = None) -> None:
            usual = (0.0, 1.0) if title == "Laguerre" else (-1.0, 1.0)
            self.coef = as_inexact(as_vector(coef)).copy()
            self.domain, self.window = [as_inexact(np.array(usual if x is None else x)) for x in (domain, window)]
            if len(self.coef) == 0 or self.domain.shape != (2,) or self.window.shape != (2,):
                raise ValueError("a series needs a coefficient, and two ends for its domain and for its window")

        def mapparms(self) -> tuple[Array, Array]:
            (a, b), (c, d) = self.domain, self.window
            return (b * c - a * d) / (b - a), (d - c) / (b - a)

        def __call__(self, arg: ArrayLike) -> Array:
            offset, scale = self.mapparms()
            return value(offset + scale * as_operand(arg), self.coef)

        def deriv(self, m: int = 1) -> Any:
            return type(self)(derivative(self.coef, m, self.mapparms()[1]), self.domain, self.window)

    def member(n: Array, x: Array) -> Array:
        if x.dtype.kind == "c" or np.any((n < 0) | (n != np.floor(n))):
            raise CompileError(f"eval_{special} needs a real x and a whole n, zero or more", "write its recurrence")
        current = np.ones(np.broadcast_shapes(n.shape, x.shape), x.dtype)
        before = np.zeros_like(current)
        for k in range(int(np.max(n, initial=0))):
            grow, damp, divisor = recurrence(k, x)
            before, current = current, np.where(k < n, (grow * current - damp * before) / divisor, current)
        return current

    Series.__name__ = title
    if special is not None:
        implements(f"scipy.special.eval_{special}")(member)


def _next(j: int, k: int) -> Any:
    return k * (k == j + 1)


_basis("polynomial", "poly", "Polynomial", None, lambda k, x: (x, None, 1), _next)
_basis(
    "chebyshev",
    "cheb",
    "Chebyshev",
    "chebyt",
    lambda k, x: (x * (2.0 if k else 1.0), 1, 1),
    lambda j, k: (k - j) % 2 * k * np.where(j == 0, 1, 2),
)
_basis(
    "legendre",
    "leg",
    "Legendre",
    "legendre",
    lambda k, x: (x * (2 * k + 1), k, k + 1),
    lambda j, k: (k - j) % 2 * (2 * j + 1),
)
_basis("hermite", "herm", "Hermite", "hermite", lambda k, x: (x * 2.0, 2 * k, 1), lambda j, k: 2 * _next(j, k))
_basis("hermite_e", "herme", "HermiteE", "hermitenorm", lambda k, x: (x, k, 1), _next)
_basis("laguerre", "lag", "Laguerre", "laguerre", lambda k, x: (2 * k + 1 - x, k, k + 1), lambda j, k: -1)
