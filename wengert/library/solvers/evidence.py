"""Whether a point at which a method would stop is a solution. This runs once a solve, and not at every step.

A short step proves nothing by itself. It is short at a pole, and wherever `x` is so large that its last digit spans
the function's features. So the function is probed around the point, row by row, to see if it behaves as at a zero.
No test compares one row with another, or with an absolute size.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from wengert.compiler.api import jvp
from wengert.library.derivatives.sparse import spread
from wengert.library.solvers.results import Status
from wengert.library.solvers.safeguards import is_settling


class Trail(NamedTuple):
    """How the iteration came to its point."""

    start: Any
    extent: Any
    """The largest that each unknown has been, at most 1. Only this gives a scale to a solution at zero."""
    last: Any
    """The step that led here."""

    def after(self, x: Any, new: Any) -> "Trail":
        return self._replace(extent=np.minimum(np.maximum(self.extent, np.abs(new)), 1), last=new - x)


def trail_from(x: Any) -> Trail:
    return Trail(x, np.minimum(np.abs(x), 1), np.zeros_like(x))


class Candidate(NamedTuple):
    """A point `x` at which `f` gives `y`, with the undamped step from it."""

    f: Callable[[Any], Any]
    x: Any
    y: Any
    jacobian: Any
    step: Any
    trail: Trail
    eps: float

    def allowance(self, tol: Any, vanished: Any) -> Any:
        """How much of each row is put down to a relative error of `tol` in `x`, or to rounding.

        If the steps settle, a row also counts as zero when only the share `vanished` of its first value is left.
        """
        x, sizes, firsts = np.abs(self.x), np.abs(self.y), np.abs(self.f(self.trail.start))
        effect = self.jacobian.magnitudes().times(x)
        is_rounded = np.all(sizes <= 4 * self.eps * effect)
        vanished = vanished * is_settling(self.step, np.maximum(x, self.trail.extent), self.eps)
        is_zero = self.is_noise(~is_rounded & is_settling(self.step, np.maximum(x, 1), self.eps))
        is_zero |= sizes <= vanished * np.minimum(firsts, 1)
        allowed = np.maximum(np.maximum(tol, 4 * self.eps) * effect, np.where(is_zero, sizes, 0))
        return np.where(self.is_regular(is_rounded, sizes <= self.eps**0.5 * firsts), allowed, 0)

    def is_regular(self, is_rounded: Any, has_fallen: Any) -> Any:
        """Which rows, from beyond the step outwards, follow the Jacobian or grow as around a zero of any order."""
        x, y, eps = self.x, self.y, self.eps
        reach = np.maximum(64 * eps * np.abs(x), np.where(is_rounded, 0, 16 * np.abs(self.step)))
        # Where a leap has left `x` too few digits for a row to fall, that must be linear on the scale of the leap.
        leap = np.where(np.all(has_fallen), 0, eps**0.5 * np.minimum(np.abs(x), np.abs(x - self.trail.start)))
        grows, reach = has_fallen | np.all(leap <= reach), np.copysign(np.maximum(reach, leap), self.step)
        is_regular, before, count = np.zeros(len(y), bool), np.abs(y), 0
        for k in range(int(-0.3 * np.log2(eps)) + 1):
            probe = x + reach * (1 + spread(x, k + 1) / 2)  # unequal, so that no row cancels at every distance
            value, predicted = self.f(probe), self.jacobian.times(probe - x)
            turns = is_rounded & (k == 0) & np.any(np.isnan(value) | ((value == 0) & (y != 0)))  # `f` ends at its zero
            is_linear = np.abs(value - y - predicted) <= np.abs(predicted) / 8
            is_regular |= np.isfinite(value) & (is_linear | (np.abs(y) <= eps * np.abs(value)))
            grows &= turns | (np.abs(value) > 1.2 * before)
            before[:] = np.where(turns, before, np.abs(value))
            reach *= -1 if turns else 4
            count += int(not turns)
            if np.all(is_regular) | np.any(np.abs(reach) > np.maximum(np.abs(x), 1) / 16):
                break
        return is_regular | (grows & (count > 1) & (is_rounded | (before > 64 * np.abs(y))))

    def is_noise(self, is_possible: Any) -> Any:
        """Which rows do not change as their derivatives say, over any part of the step taken backwards.

        One that does is no rounding error, even if no step lowers it, as at a jump or at a minimum above zero.
        """
        x, step, is_noise = self.x, self.step, np.full(len(self.y), is_possible)
        fraction = x.dtype.type(1)
        while (fraction > self.eps**2) & np.any(x - fraction * step != x) & np.any(is_noise):
            behind = x - fraction * step
            ahead = behind + fraction / 32 * step
            value, change = jvp(self.f, (behind,), (ahead - behind,))
            is_noise &= ~(np.abs(self.f(ahead) - value - change) < np.abs(change) / 16)
            fraction = fraction / 16
        return is_noise


def status_at_zero(f: Callable[[Any], Any], x: Any, trail: Trail, eps: float) -> Any:
    """`f` is exactly zero at `x`. It is on a tail, and not at a root, if it is so behind `x` and beyond it too."""
    last = trail.last
    offset, k, is_flat = -np.sign(last) * (eps**0.5 * np.abs(last) + 8 * eps * np.abs(x)), 0, np.any(last != 0)
    while is_flat & (k < 2):
        k, is_flat = k + 1, np.all(f(x + np.where(k == 0, offset, 256 * last)) == 0)
    return Status.SINGULAR if is_flat else Status.CONVERGED
