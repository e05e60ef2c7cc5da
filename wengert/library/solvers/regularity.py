"""Whether the implicit function theorem can be trusted at a solution: the equation must be linear around it.

It is not on a kink, nor at a multiple root, which is found only roughly and so has a Jacobian that is small but not
singular. Such a solution is marked as a singular point, where a derivative is the limit of those nearby.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wengert.library.derivatives.sparse import quasirandom
from wengert.library.solvers.interfaces import Iterate
from wengert.library.solvers.results import Status
from wengert.library.support.differentiation import frozen, may_kink, tentatively
from wengert.library.support.formulas import primitive
from wengert.library.support.hints import rarely
from wengert.library.support.types import Array, ArrayFunction, Flag, Pytree, Real

OFFSETS = np.array([0, 1, -1, 0.382])
"""Where the equation is evaluated, in units of a displacement. Rounding alone may put three points on a line."""


class Doubt(NamedTuple):
    """What is known of a solve by one of our own methods. For most, it shows that the solution needs no test."""

    start: Array
    has_kinks: bool
    precision: Real
    """How small the equation may be where the method stops."""
    has_gauge: Flag = False

    @staticmethod
    def of(f: Callable[[Array], Pytree], start: Array, precision: Real) -> "Doubt":
        return Doubt(start, may_kink(f, start), precision)

    def marked(self, x: Array, state: Iterate, newton_step: ArrayFunction, eps: float) -> Array:
        """On the way to a multiple root, each step at best halves the distance."""

        def test() -> Flag:
            return np.any(is_nonlinear(lambda x: tentatively(lambda: newton_step(x)), state.x, eps, self.has_gauge))

        def is_singular() -> Flag:
            success = state.status == Status.CONVERGED
            if self.has_kinks:
                return success and test()
            roughness = self.precision**0.25 * np.max(np.abs(state.x), initial=1)
            was_slow = np.max(np.abs(state.x - self.start), initial=0) <= roughness * np.exp2(state.nit)
            untested: Flag = np.False_
            return rarely(success & was_slow, test, untested)

        return primitive("singular_within", frozen(is_singular), x)


def is_nonlinear(newton_step: ArrayFunction, x: Array, eps: float, has_gauge: Flag = False) -> Array:
    """For each element of the solution `x`, whether the equation is far from linear at every distance around it.

    `newton_step(y)` solves with the Jacobian at `x` for the equation's value at `y`. It is NaN where that has none. So
    if all is linear it gives `y - x`, but for any part of that along a gauge. The distances start above the error of
    `x`, and grow until the rounding of the equation hides nothing.
    """
    sizes = np.where(x == 0, eps**0.25, np.abs(x)) * (1 + quasirandom(x, 1)) / 2
    reach, farthest = eps ** (2 / 3) * sizes, eps ** (1 / 3) * np.maximum(sizes, 1)
    offsets, steps = OFFSETS.astype(x.dtype), np.zeros((len(OFFSETS), len(x)), x.dtype)
    is_open, goes_on = np.ones(len(x), bool), True
    while goes_on:
        k, displacement = 0, np.zeros_like(x)
        while k < len(OFFSETS):  # a `for` would be unrolled
            is_this = np.arange(len(OFFSETS))[:, None] == k
            steps = np.where(is_this, newton_step(x + offsets[k] * displacement), steps)
            k, displacement = k + 1, np.copysign(4 * np.abs(steps[0]) + reach, x)
        distances = np.abs(offsets[1:, None] * displacement)
        misses = steps[1:] - steps[0] - offsets[1:, None] * displacement
        # A loose tolerance may stop anywhere near a kink, and the derivative is then that of the point that was found.
        is_rough = np.any(np.abs(steps[0]) > 16 * eps ** (2 / 3) * np.max(sizes, initial=0))
        bend = np.where(is_rough, 1 / 4, min(8 * eps**0.25, 1 / 8)) * distances[0]
        is_straight = ~(np.abs(misses[0] + misses[1]) > bend + np.abs(steps[0]))
        is_parallel = has_gauge | np.all(~(np.abs(misses) > distances / 4), axis=0)
        is_open &= ~(is_straight & is_parallel & np.any(np.isfinite(misses), axis=0))
        goes_on = bool(np.any(is_open & (reach < farthest)))
        reach = np.minimum(reach / eps**0.2, farthest)
    return is_open
