"""What the first phase keeps of its steps: the states that are wanted, the events, and the steps themselves."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wengert.library.scipy.integrate.events import EventLog, Events, Occurrences
from wengert.library.scipy.integrate.switches import NO_SURFACE
from wengert.library.support.formulas import series
from wengert.library.support.hints import rarely
from wengert.library.support.types import Array, Flag

NO_LENGTH = 2.0**-200
"""The length of the one step that stands for a solve that took none."""


class Outputs(NamedTuple):
    """What the caller asks for."""

    times: Array | None
    """At which the state is wanted, if not at each step."""
    events: Events | None = None
    keeps_polynomials: bool = False


class Steps(NamedTuple):
    starts: Array
    lengths: Array
    polynomials: Array
    """With the state as the first row of each. There is no other row, unless they are to be kept."""
    surfaces: Array
    """`ORDINARY`, or for a crossing, the switch whose term it adds."""


class Record(NamedTuple):
    steps: Steps
    states: Array
    """Those that are wanted, unless the polynomials are kept."""
    reached: int
    """How many of their times."""
    occurrences: Occurrences | None


class Recorder:
    """What the caller does not read is dead code, so a solve for some times alone keeps no list of its steps.

    Each state that it gets is the first row of the extended one, or all of them.
    """

    def __init__(self, outputs: Outputs, degree: int, t: float, end: float, y: Array, rate: Array) -> None:
        """`rate` is the slope of a solve that takes no step."""
        self.degree, self.kept = degree, 1 + degree * outputs.keeps_polynomials
        self.direction = -1.0 if end < t else 1.0
        self.times = np.zeros(0) if outputs.times is None else outputs.times
        self.states = np.full((0 if outputs.keeps_polynomials else len(self.times), *y.shape), np.nan)
        self.reached = 0
        if t == end:
            self.states[:], self.reached = y, len(self.times)
        self.log = None if outputs.events is None else EventLog(outputs.events, t, y[0])
        self.starts, self.lengths, self.surfaces = [t], [np.float64(NO_LENGTH * self.direction)], [NO_SURFACE]
        polynomial = self._constant(y)
        polynomial[1] = self.lengths[0] * rate
        self.polynomials = [polynomial[: self.kept].copy()]

    def _constant(self, y: Array) -> Array:
        return np.concatenate([y[None], np.zeros((self.degree, *y.shape))])

    def _is_due(self, t: float) -> Flag:
        return self.reached < len(self.times) and self.direction * (self.times[self.reached] - t) <= 0

    def _interpolate(self, t: float, h: float, polynomial: Array, until: float) -> None:
        while self._is_due(until):
            if self.kept == 1:
                self.states[self.reached] = series((self.times[self.reached] - t) / h, polynomial)
            self.reached += 1

    def add(
        self, t: float, y: Array, later: float, after: Array, surface: int, powers: Callable[[], Array]
    ) -> tuple[float, Array, Flag]:
        """Gives where the step ends, and whether an event ends the solve there."""
        h, polynomial = later - t, self._constant(y)
        is_final: Flag = False
        has_events = self.log is not None and self.log.any_due(later, after[0])
        if self.kept > 1 or has_events or self._is_due(later):
            polynomial[1:] = powers()
            if self.log is not None and has_events:
                root, is_final = self.log.locate(t, later, polynomial[:, 0])
                if is_final:
                    later, after, surface = root, series((root - t) / h, polynomial), min(surface, NO_SURFACE)
            rarely(self._is_due(later), lambda: self._interpolate(t, h, polynomial, later), None)
        self.starts.append(t)
        self.lengths.append(np.float64(h))
        self.polynomials.append(polynomial[: self.kept].copy())
        self.surfaces.append(surface)
        return later, after, is_final

    def record(self) -> Record:
        first = min(len(self.starts) - 1, 1)
        steps = [np.array(items)[first:] for items in (self.starts, self.lengths, self.polynomials, self.surfaces)]
        return Record(Steps(*steps), self.states, self.reached, None if self.log is None else self.log.occurrences())
