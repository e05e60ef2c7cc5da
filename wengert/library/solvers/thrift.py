"""Steps that need no new factorisation, for problems in which that is most of the work."""

from typing import NamedTuple

import numpy as np

from wengert.library.solvers.interfaces import Inverse, Move
from wengert.library.solvers.objective import Model, Objective
from wengert.library.solvers.trust_region import TrustRegion
from wengert.library.support.types import Array, Flag, Real

SHORTEST = 0.1
"""The least fraction of the undamped step that is tried in place of a damped one."""


class Thrift(NamedTuple):
    objective: Objective
    move: Move
    model: Model

    def shortened(self, x: Array, step: Array, fraction: Real, region: TrustRegion) -> tuple[Array, TrustRegion, Flag]:
        """At most this fraction of the undamped step. It is taken only if the model holds well along it."""
        moved, reduction = x, self.model.reduction(step)
        is_taken: Flag = np.False_
        while not is_taken and fraction >= SHORTEST:
            moved = self.move(x, fraction * step)
            ratio = (self.model.cost - self.objective.cost(moved)) / (reduction * fraction * (2 - fraction))
            is_taken = ratio > 0.5
            region, fraction = region.resized(fraction * step, ratio) if is_taken else region, fraction / 2
        return moved, region, is_taken

    def refined(self, x: Array, step: Array, inverse: Inverse, tol: Real) -> Array:
        """Close to a minimum `G` hardly changes, so its factors serve for as long as each step is far the shorter."""
        size, length = self._length(x), self._length(step)
        goes_on: Flag = np.True_
        while goes_on:
            step = -inverse.solve(self.objective.constant_gradient(x))
            before, length = length, self._length(step)
            x = self.move(x, np.where(length < before / 2, step, 0))
            goes_on = (length < before / 2) & (length**2 > before * tol * size / 2)
        return x

    def _length(self, step: Array) -> Array:
        return np.max(np.abs(self.model.column_norms * step), initial=0)
