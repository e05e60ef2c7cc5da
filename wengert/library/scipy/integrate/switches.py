"""Stepping across the places where the right-hand side jumps, and the terms that they add to the derivatives.

No step may see two sides of a switch. One that does is rejected, and shorter ones approach the switch until it is
within rounding. A tiny Euler step then crosses it. So the right-hand side is evaluated only as the user wrote it, and
never continued past a switch.
"""

from enum import IntEnum

import numpy as np

from wengert.compiler.api import jvp, vmap
from wengert.library.scipy.integrate.system import Attempt, System, Tolerance, along, drift
from wengert.library.support.differentiation import by_conventions, implicit, straight_through
from wengert.library.support.hints import staged_once
from wengert.library.support.types import Array, Flag

NO_SURFACE = -1
"""In place of a switch's number, for a crossing that adds nothing to the derivatives."""
NOT_YET = -2
"""For a crossing that would have ended exactly on the switch, and so is not made."""
ORDINARY = -3
"""For a step of the method."""
NARROWEST, WIDEST = 2.0**-48, 2.0**-20
"""The length of a crossing, as a share of the step that first met the switch. It grows while the approach lasts."""
APART = 2.0**-20
"""Two switches move apart if their delays differ by this share."""
CHATTER = 8
"""After this many crossings in quick succession, switches that change nothing are ignored for a while."""


class Trouble(IntEnum):
    """Why the derivatives cannot be trusted, from the least to the worst."""

    NONE = 0
    PARTING = 1
    """Switches that move apart have met, so the derivatives may be those of one side of a kink."""
    TOGETHER = 2
    """Switches that move apart with the parameters were crossed at once, so the jump of each is not known."""
    GRAZING = 3
    """Within the tolerances, the solution may as well have missed a switch."""
    SLIDING = 4
    """Both sides lead back to the switch, so the equation has no solution beyond it."""


def crossed(system: System, t: float, y: Array, later: float, after: Array, surface: int) -> Array:
    """`after`, with the derivatives that follow from those of `y` if the time of the crossing moves with its switch."""

    def margin(t: float, y: Array) -> Array:
        return system.switches(t, y)[1][surface]

    def equation(delay: float) -> Array:
        return margin(t + delay, drift(system.field, t, y, delay, system.order))

    slope = by_conventions(lambda: along(system.field, margin)(t, y))
    delay = implicit(np.float64(0), equation, lambda margin: margin / slope, system.order)
    across = straight_through(after, drift(system.field, t, y, delay, system.order))
    return straight_through(after, drift(system.field, later + delay, across, -delay, system.order))


class Watcher:
    """Which side of each switch the solution is on, and how far the approach to the next has come."""

    def __init__(self, system: System, tolerance: Tolerance, t: float, z: Array, direction: float) -> None:
        self.system, self.tolerance, self.direction = system, tolerance, direction
        self.labels = self._labels(t, z[0])
        self.flipped, self.ignored = np.zeros(len(self.labels), bool), np.zeros(len(self.labels), bool)
        self.reach, self.barrier, self.width = 0.0, t, 0.0
        """The length and the end of the step that first met the switch, and the length at which it is crossed."""
        self.last_crossing, self.repeats = t, 0
        self.trouble = int(Trouble.NONE)
        self.slopes = staged_once(along(system.field, self._margins))
        self.jump = staged_once(self._jump)

    def _labels(self, t: float, y: Array) -> Array:
        return self.system.switches(t, y)[0]

    def _margins(self, t: float, y: Array) -> Array:
        return self.system.switches(t, y)[1]

    def is_met(self, attempt: Attempt) -> Flag:
        labels = vmap(self._labels)(np.array(attempt.times), np.stack([z[0] for z in attempt.states]))
        self.flipped = np.any(labels != self.labels, axis=0) & ~self.ignored
        return np.any(self.flipped)

    def approach(self, t: float, y: Array, h: float) -> float:
        """The length to try after a step of `h` has met a switch, or 0 if it is time to cross.

        It aims a little short of where Newton's method puts the switch, or else bisects.
        """
        if self.direction * (t - self.barrier) >= 0:
            self.reach, self.barrier, self.width = abs(h), t + h, NARROWEST * abs(h)
        self.width = min(max(2 * self.width, NARROWEST * abs(t)), max(WIDEST * self.reach, NARROWEST * abs(t)))
        if abs(h) <= 1.5 * self.width:
            return 0.0
        delays = -self.direction * self._margins(t, y) / self.slopes(t, y)
        aim = np.min(np.where(self.flipped & (delays >= 0), delays, np.inf)) * (1 - 2.0**-7)
        return max(aim if aim < 0.99 * abs(h) else abs(h) / 2, self.width)

    def move_on(self, t: float, y: Array) -> None:
        """After an ordinary step. With no derivative to get wrong, what is ignored stays so."""
        if self.system.order and np.any(self.ignored) and self.direction * (t - self.barrier) >= 0:
            self.labels, self.ignored = self._labels(t, y), np.zeros_like(self.ignored)

    def cross(self, t: float, z: Array, rate: Array, later: float, is_last: Flag) -> tuple[Array, int]:
        """The extended state at `later`, and the switch whose term it has got."""
        after, surface, self.repeats = z.copy(), NO_SURFACE, self.repeats + 1
        after[0] += (later - t) * rate[0]
        labels, margins = self.system.switches(later, after[0])
        flipped = (labels != self.labels) & ~self.ignored
        if abs(t - self.last_crossing) > 2.0**-10 * self.reach:
            self.repeats = 0
        jump = self.reach * (self.system.field(later, after[0]) - rate[0])
        is_slight = not self.system.order or np.all(np.abs(jump) <= self.tolerance.scale(z, after)[0])
        is_on_switch = np.any(flipped & (margins == 0))
        if is_on_switch and not is_last and self.repeats < CHATTER // 2:
            return z, NOT_YET
        if (
            self.repeats >= CHATTER
            and is_slight
            and self.system.order < 2
            and (np.any(flipped) or self.repeats >= 8 * CHATTER)
        ):
            self.ignored |= self.flipped | flipped
        elif self.repeats >= 8 * CHATTER + 4 * len(labels):
            self.trouble = int(Trouble.SLIDING)
        if self.system.order and np.any(flipped) and not is_last and not (is_slight and self.system.order == 1):
            after, surface, trouble = self.jump(t, z, later, after, flipped, is_slight)
            self.trouble = max(self.trouble, trouble)
        if self.system.order and np.sum(flipped) > 1 and is_slight and self._part(t, z, later, after, flipped):
            self.trouble = max(self.trouble, int(Trouble.PARTING))
        if np.any(flipped):
            self.labels, self.width = labels, NARROWEST * self.reach
        self.last_crossing = t
        return after, surface

    def _delays(self, t: float, z: Array, length: float, flipped: Array) -> tuple[Array, Array, Array]:
        """Which of the `flipped` are within a crossing of this `length`, the slopes of all, and their probes' terms."""
        system, slopes = self.system, self.slopes(t, z[0])
        moved = system.extended(lambda p, y: system._replace(parameters=p).switches(t, y)[1], z)
        return flipped & (slopes != 0) & (np.abs(moved[0]) <= 2.0**10 * np.abs(slopes * length)), slopes, moved[1:]

    def _part(self, t: float, z: Array, later: float, after: Array, flipped: Array) -> Flag:
        """Whether a pulse may open here. A switch inside a branch may exist on one side only."""
        is_here, slopes, moves = vmap(lambda t, z, length: self._delays(t, z, length, flipped))(
            np.array([t, later]), np.stack([z, after]), np.full(2, later - t)
        )
        delays, is_here = moves[:, :2] / slopes[:, None], is_here[:, None]
        low, high = (
            np.min(delays, (0, 2), initial=np.inf, where=is_here),
            np.max(delays, (0, 2), initial=-np.inf, where=is_here),
        )
        return np.any(high - low > APART * np.maximum(np.abs(low), np.abs(high)))

    def _jump(
        self, t: float, z: Array, later: float, after: Array, flipped: Array, is_slight: Flag
    ) -> tuple[Array, int, int]:
        """`after` with the probes' terms, the switch among the `flipped` that they are for, and any trouble."""
        system, (is_cause, slopes, moves) = self.system, self._delays(t, z, later - t, flipped)
        first, delays = int(np.argmax(is_cause)), np.where(is_cause, moves / slopes, 0)
        if np.any(is_cause & (slopes * self.slopes(later, after[0]) < 0)) and not is_slight:
            return after, NO_SURFACE, int(Trouble.SLIDING)
        if not np.any(delays):
            is_unexplained = not is_slight and not np.any(is_cause) and np.any(flipped & (moves != 0))
            return after, NO_SURFACE, int(Trouble.GRAZING if is_unexplained else Trouble.NONE)
        leeway = self.tolerance.scale(z[:1], z[:1])[0] * np.where(np.arange(z.shape[1]) % 2, 1, 0.5)
        uncertainty = abs(jvp(lambda y: self._margins(t, y)[first], (z[0],), (leeway,))[1])
        spread = np.where(is_cause, np.abs(delays - delays[:, first, None]), 0)[:2]
        trouble = int(Trouble.NONE)
        if 8 * uncertainty * abs(along(system.field, self.slopes)(t, z[0])[first]) > slopes[first] ** 2:
            trouble = int(Trouble.GRAZING)
        elif np.any(spread > APART * np.max(np.abs(delays[:2]), axis=1, keepdims=True)):
            trouble = int(Trouble.TOGETHER)
        return (
            system.extended(lambda p, y: crossed(system._replace(parameters=p), t, y, later, after[0], first), z),
            first,
            trouble,
        )
