"""A free gauge: directions in which the unknowns can move while the residual stays as it is.

A factorisation *pins* one unknown for each direction in which the Jacobian is singular, and the steps leave those
alone. But a Jacobian may also be singular at just one point, or where the residual has faded away. Only if the rank is
the same all around do those directions make a gauge, and the minima a smooth set.
"""

from typing import NamedTuple

import numpy as np

from wengert.library.derivatives.sparse import quasirandom
from wengert.library.solvers.interfaces import PinnedInverse
from wengert.library.solvers.objective import Model, Objective
from wengert.library.support.types import Array, ArrayFunction, Flag

MOST_CORRECTIONS = 12


class Gauge(NamedTuple):
    """What may be one, at the point `x` of this model."""

    objective: Objective
    x: Array
    model: Model
    inverse: PinnedInverse

    def _reach(self) -> Array:
        """The distance over which each unknown may be expected to matter."""
        norms = self.model.column_norms
        size = np.max(np.abs(norms * self.x), initial=0) + self.model.residual_norm
        return np.fmin(np.where(size > 0, size / norms, np.inf), np.maximum(np.abs(self.x), 1))

    def _correction(self, change: Array) -> Array:
        """The step that does the most to undo this change of the residual."""
        weights = self.objective.loss.weights(self.model.residual)
        return -self.inverse.solve(self.model.jacobian.transposed_times(weights * change))

    def direction(self) -> Array:
        """A mixture of all the free directions, in which no unknown moves further than its reach."""
        reach, count = self._reach(), 0
        direction = np.where(self.inverse.is_pinned, reach * (1 + quasirandom(self.x, 3)), 0)
        while count < 2:  # the second regains the digits that the normal equations lose
            direction, count = direction + self._correction(self.model.jacobian.times(direction)), count + 1
        return direction / np.max(np.abs(direction) / reach, initial=0)

    def is_free(self, eps: float) -> Flag:
        """Whether the direction leaves each row alone, however faint, and does so all around."""
        jacobian, direction, reach = self.model.jacobian, self.direction(), self._reach()
        effects = jacobian.magnitudes().times(reach)
        aside = reach * (quasirandom(self.x, 2) - 0.7)
        aside = aside if self.model.is_held is None else np.where(self.model.is_held, 0, aside)
        return (
            np.all(np.abs(jacobian.times(direction)) <= eps**0.25 * effects)
            and self._can_return(direction, aside, eps)
            and not self._has_faded(aside * eps**0.2, effects == 0)
        )

    def _can_return(self, direction: Array, aside: Array, eps: float) -> Flag:
        """Whether a point a little aside can move a good way along the direction, and be brought back to its residual.

        The way is shortened until the corrections converge.
        """
        model, share, count = self.model, self.x.dtype.type(eps**0.2), 0
        size = np.sum(np.abs(model.column_norms * self.x)) + model.residual_norm
        noise = 64 * eps * (size + share * np.sum(np.abs(model.column_norms * aside)))
        point, wanted, is_back, is_decided = self.x + share * aside, model.residual, np.bool_(0), np.bool_(0)
        while ~is_decided & (share > eps**0.4):
            found = self.objective.residual(point)
            wanted = np.where(count == 0, found, wanted)
            step = np.where(count == 0, share * direction, self._correction(found - wanted))
            is_back = (count > 0) & (np.sum((found - wanted) ** 2) <= noise**2)
            is_decided = is_back | ((count > 0) & (np.sum((model.column_norms * step) ** 2) <= (noise / 8) ** 2))
            count = (count + 1) % MOST_CORRECTIONS
            share = share / 16 if count == 0 else share
            point = np.where(count == 0, self.x + share * aside, point + step)
        return is_back

    def _has_faded(self, aside: Array, is_flat: Array) -> Flag:
        """Whether an unknown that has no effect here, or a flat row that is not zero, comes alive at an ordinary size.

        The residual is taken a little aside, and then with the idle unknowns further aside, with those ordinary, and
        with all ordinary.
        """
        is_idle = self.model.column_norms**2 < np.finfo(self.x.dtype).tiny
        start, ordinary, is_flat = (
            self.x + aside,
            (1 + quasirandom(self.x, 1)) / 2,
            is_flat & (self.model.residual != 0),
        )
        first, is_seen, has_faded, count = self.model.residual, np.bool_(0), np.all(is_idle), 0
        while (np.any(is_idle) | np.any(is_flat)) & (count < 4):
            moved = np.where(count < 2, start + count * aside, ordinary)
            found = self.objective.residual(np.where(is_idle | (count == 3), moved, start))
            first = np.where(count == 0, found, first)
            differs = np.any((found != first) & (is_flat | (count < 3)))
            is_seen = np.logical_or(is_seen, differs & (count == 1))
            has_faded, count = has_faded | (differs & ((count == 3) | ~is_seen)), count + 1
        return has_faded

    def is_touched_by(self, gradient: Array, direction: Array) -> Flag:
        """Whether a function with this gradient changes along the gauge's direction."""
        return np.abs(direction @ gradient) > np.finfo(self.x.dtype).eps ** 0.5 * (self._reach() @ np.abs(gradient))

    def ambiguity(self) -> tuple[Array, Array]:
        """Two vectors whose symmetric product may be added to the inverse. Its size is inside the inverse's range."""
        norms = np.where(self.model.column_norms > 0, self.model.column_norms, 1)
        direction, other = self.direction(), (0.5 + quasirandom(self.x, 5)) / norms
        direction, other = (v / np.sqrt(np.sum((norms * v) ** 2)) for v in (direction, other))
        growth = np.sqrt(np.sum((norms * self.inverse.solve(norms**2 * other)) ** 2))
        return direction, other * np.sqrt(len(other) * np.maximum(growth, 1))


def symmetric_product(a: Array, b: Array) -> ArrayFunction:
    return lambda v: a * (b @ v) + b * (a @ v)
