"""A free gauge: directions in which the unknowns can move while the residual stays as it is.

A factorisation *pins* one unknown for each direction in which the Jacobian is singular, and the steps leave those
alone. But a Jacobian may also be singular at just one point, or where the residual has faded away. Only if the rank is
the same all around do those directions make a gauge, and the minima a smooth set.
"""

from typing import NamedTuple

import numpy as np

from wengert.library.derivatives.sparse import quasirandom
from wengert.library.solvers.interfaces import Jacobian, PinnedInverse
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

    def is_free(self, start: Array, eps: float) -> Flag:
        """Whether a point a little aside has such a direction too.

        If the corrections to it do not converge, a nearer point is tried.
        """
        aside, direction = self._reach() * (quasirandom(self.x, 2) - 0.7), self.direction()
        aside = aside if self.model.is_held is None else np.where(self.model.is_held, 0, aside)
        share, is_flat = self.x.dtype.type(eps**0.2), np.zeros(len(self.model.residual), bool)
        is_free: Flag = np.False_
        while not is_free and share > eps**0.4:
            jacobian = self.objective.linearizer(self.x + share * aside)
            effects = jacobian.magnitudes().times(self._reach())
            # An unknown may have no effect at one point, as a quaternion's length at the identity, but not all around.
            all_matter = np.all(
                jacobian.magnitudes().transposed_times(np.ones_like(effects)) > np.finfo(self.x.dtype).tiny ** 0.4
            )
            is_free, is_flat = all_matter & self._cancels(jacobian, direction, eps**0.6 * effects), effects == 0
            share = share / 16
        return is_free and not self._has_faded(is_flat, start)

    def _cancels(self, jacobian: Jacobian, direction: Array, allowed: Array) -> Flag:
        """Whether the direction can be corrected to leave each row alone, however faint that row is."""
        cancels: Flag = np.False_
        count = 0
        while not cancels and count < MOST_CORRECTIONS:
            change = jacobian.times(direction)
            cancels, direction, count = (
                np.all(np.abs(change) <= allowed),
                direction + self._correction(change),
                count + 1,
            )
        return cancels

    def _has_faded(self, is_flat: Array, start: Array) -> Flag:
        """Whether a row that is flat, and not zero, is different at the start or where the unknowns are near 1."""
        residual, count = self.model.residual, 0
        has_faded: Flag = np.False_
        while np.any(is_flat & (residual != 0)) & (count < 2):
            found = self.objective.residual(np.where(count == 0, start, (1 + quasirandom(start, 1)) / 2))
            has_faded, count = has_faded | np.any(is_flat & (residual != 0) & (found != residual)), count + 1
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
