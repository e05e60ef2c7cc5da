"""The region in which Levenberg-Marquardt trusts its model, and the damping that keeps a step inside it (Moré, 1978).

The scale and the damping take only values on a logarithmic grid. They are therefore constant near almost any data,
and a derivative through the steps is exact although it holds them fixed.
"""

from typing import NamedTuple

import numpy as np

from wengert.library.solvers.objective import Model
from wengert.library.support.types import Array, Flag, Real

MOST_TRIES = 12


class TrustRegion(NamedTuple):
    """The steps `p` with `norm(scale * p) <= radius`."""

    scale: Array
    radius: Real
    multiplier: Real
    """The last damped step's Lagrange multiplier, as a guess for the next. The damping is `multiplier * scale**2`."""

    def rescaled(self, model: Model, x: Array, is_scaled: Flag) -> "TrustRegion":
        """The scale of an unknown is the largest effect that it has had, so its units do not matter.

        Otherwise it is 1.
        """
        scale = np.where(is_scaled, np.maximum(self.scale, _on_grid(model.column_norms)), 1)
        first = np.maximum(_norm(scale * x), np.where(is_scaled, 0.01 * model.residual_norm, ~np.any(x)))
        return TrustRegion(scale, first if self.radius < 0 else self.radius, self.multiplier)

    def length(self, step: Array) -> Real:
        return _norm(self.scale * step)

    def resized(self, step: Array, ratio: Real) -> "TrustRegion":
        """The region after a step whose actual reduction of the cost was `ratio` times the predicted one."""
        length = self.length(step)
        radius = np.maximum(self.radius, 2 * length) if ratio > 0.75 else self.radius if ratio > 0.25 else length / 4
        return self._replace(radius=radius)

    def step(
        self, model: Model, undamped: Array, is_short: Flag, is_singular: Flag, is_scaled: Flag, eps: float
    ) -> tuple[Array, Array, "TrustRegion"]:
        """`(step, damping, region)`. The step ends near the boundary, unless the undamped one ends inside it."""
        step, damping, multiplier = undamped, np.zeros_like(undamped), self.multiplier
        if is_short or self.length(undamped) <= self.radius:
            return step, damping, self
        scale = np.where(self.scale > 0, self.scale, 1)
        # With no minimum damping, rounding errors would carry the step far along a direction that has no effect.
        least = eps**0.75 * (1 if is_scaled else _on_grid(np.max(model.column_norms, initial=0) ** 2) * eps**0.75)
        low = undamped.dtype.type(least if is_singular else 0)
        high = np.maximum(_norm(model.gradient / scale) / self.radius, 2 * low)
        for _ in range(MOST_TRIES):
            if not low < multiplier < high:
                multiplier = np.maximum(1e-3 * high, np.sqrt(low * high))
            multiplier = _on_grid(multiplier)
            damping = multiplier * scale**2
            inverse = model.normal.inverse(damping)
            step = -inverse.solve(model.gradient)
            excess = _norm(scale * step) / self.radius
            low, high = (low, multiplier) if excess < 1 else (multiplier, high)
            if 0.8 <= excess <= 1.2 or (excess < 1 and high <= 2 * low):
                break
            # Newton's method on the reciprocal of the length, which is nearly linear in the multiplier.
            pulled = scale**2 * step
            multiplier = multiplier + (excess - 1) * (pulled @ step) / (pulled @ inverse.solve(pulled))
        return step, damping, self._replace(multiplier=multiplier)


def unset(x: Array) -> TrustRegion:
    """A region that takes its size from the first model."""
    return TrustRegion(np.zeros_like(x), x.dtype.type(-1), x.dtype.type(0))


def unbounded(x: Array) -> TrustRegion:
    """A region for a start that is known to be close."""
    return unset(x)._replace(radius=x.dtype.type(np.inf))


def _norm(vector: Array) -> Real:
    return np.sqrt(vector @ vector)


def _on_grid(value: Real) -> Array:
    return np.exp2(np.rint(4 * np.log2(value)) / 4)
