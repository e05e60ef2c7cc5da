"""Whether a point at which a method would stop is a solution. This runs once a solve, and not at every step.

A short step proves nothing by itself. It is short at a pole, and wherever `x` is so large that the function varies
within its last digit. So the function is evaluated around the point, to see if each row behaves as at a root.
No test compares one row with another, or with an absolute size.
"""

from typing import NamedTuple

import numpy as np

from wengert.compiler.api import jvp
from wengert.library.derivatives.sparse import quasirandom
from wengert.library.solvers.interfaces import Jacobian
from wengert.library.solvers.results import Status
from wengert.library.solvers.safeguards import is_small_step
from wengert.library.support.types import Array, ArrayFunction, Flag, Real


class History(NamedTuple):
    """What is remembered of the earlier iterates."""

    start: Array
    extent: Array
    """The largest magnitude that each unknown has had, capped at 1. A solution at zero has no other scale."""
    last_step: Array
    """The step that led here."""

    def after(self, x: Array, new: Array) -> "History":
        return self._replace(extent=np.minimum(np.maximum(self.extent, np.abs(new)), 1), last_step=new - x)


def history_from(x: Array) -> History:
    return History(x, np.minimum(np.abs(x), 1), np.zeros_like(x))


class Candidate(NamedTuple):
    """A point `x` at which `f` gives `y`, with the undamped step from it."""

    f: ArrayFunction
    x: Array
    y: Array
    jacobian: Jacobian
    step: Array
    history: History
    eps: float

    def row_tolerances(self, tol: Real, vanished: Real) -> Array:
        """How far each row may be from zero, given rounding and a relative error of `tol` in `x`.

        If the step is small, a row also counts as zero once it has fallen to `vanished` times its first value. A row
        that does not behave as at a root gets no tolerance at all.
        """
        x, sizes, firsts = np.abs(self.x), np.abs(self.y), np.abs(self.f(self.history.start))
        effect = self.jacobian.magnitudes().times(x)
        is_rounded = np.all(sizes <= 4 * self.eps * effect)
        vanished = vanished * is_small_step(self.step, np.maximum(x, self.history.extent), self.eps)
        is_zero = self.is_noise(~is_rounded & is_small_step(self.step, np.maximum(x, 1), self.eps))
        is_zero |= sizes <= vanished * np.minimum(firsts, 1)
        allowed = np.maximum(np.maximum(tol, 4 * self.eps) * effect, np.where(is_zero, sizes, 0))
        return np.where(self.is_regular(is_rounded, sizes <= self.eps**0.5 * firsts), allowed, 0)

    def is_regular(self, is_rounded: Flag, has_fallen: Array) -> Array:
        """Which rows, at growing distances beyond the step, follow the Jacobian or grow as around a multiple root."""
        x, y, eps = self.x, self.y, self.eps
        reach = np.maximum(64 * eps * np.abs(x), np.where(is_rounded, 0, 16 * np.abs(self.step)))
        # After a huge step, `x` may have too few digits for a row to have fallen. Such a row must be linear over a
        # distance in proportion to that step.
        leap = np.where(np.all(has_fallen), 0, eps**0.5 * np.minimum(np.abs(x), np.abs(x - self.history.start)))
        grows, reach = has_fallen | np.all(leap <= reach), np.copysign(np.maximum(reach, leap), self.step)
        is_regular, before, count = np.zeros(len(y), bool), np.abs(y), 0
        for k in range(int(-0.3 * np.log2(eps)) + 1):
            probe = x + reach * (1 + quasirandom(x, k + 1) / 2)  # unequal, so that no row cancels at every distance
            value, predicted = self.f(probe), self.jacobian.times(probe - x)
            # If `f` is undefined or flat on this side of its root, look on the other.
            turns = is_rounded & (k == 0) & np.any(np.isnan(value) | ((value == 0) & (y != 0)))
            is_linear = np.abs(value - y - predicted) <= np.abs(predicted) / 8
            is_regular |= np.isfinite(value) & (is_linear | (np.abs(y) <= eps * np.abs(value)))
            grows &= turns | (np.abs(value) > 1.2 * before)
            before[:] = np.where(turns, before, np.abs(value))
            reach *= -1 if turns else 4
            count += int(not turns)
            if np.all(is_regular) | np.any(np.abs(reach) > np.maximum(np.abs(x), 1) / 16):
                break
        return is_regular | (grows & (count > 1) & (is_rounded | (before > 64 * np.abs(y))))

    def is_noise(self, is_possible: Flag) -> Array:
        """Which rows are rounding noise: at no distance behind `x` do they change as their derivatives predict.

        A row that follows its derivative is not noise, even if no step lowers it, as at a jump or a positive minimum.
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


def status_at_zero(f: ArrayFunction, x: Array, history: History, eps: float) -> Status:
    """`f` is exactly zero at `x`. If it is zero just behind `x` and far beyond too, it is flat, and this is no root."""
    last_step = history.last_step
    offset = -np.sign(last_step) * (eps**0.5 * np.abs(last_step) + 8 * eps * np.abs(x))
    k, is_flat = 0, np.any(last_step != 0)
    while is_flat & (k < 2):
        k, is_flat = k + 1, np.all(f(x + np.where(k == 0, offset, 256 * last_step)) == 0)
    return Status.SINGULAR if is_flat else Status.CONVERGED
