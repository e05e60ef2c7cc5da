"""The user's events: finding them in a step, and the derivatives of their times."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from wengert.compiler.api import jvp, stop_gradient, vmap
from wengert.library.scipy.integrate.system import Field
from wengert.library.support.differentiation import by_conventions, implicit, tentatively
from wengert.library.support.formulas import series
from wengert.library.support.types import Array, Flag


class Events(NamedTuple):
    values: Field
    """Of all the events' functions, as a vector."""
    directions: Array
    limits: Array
    """At which occurrence each ends the solve. That is 0 for never."""
    may_end: bool


def prepared(functions: Sequence[Callable[..., object]], call: Callable[..., object]) -> Events:
    """`call(function, t, y)` adds the user's arguments."""
    terminal = [getattr(function, "terminal", None) for function in functions]
    limits = np.array([0 if each is None else each for each in terminal], float)
    if np.any((limits < 0) | (limits % 1 != 0)):
        raise ValueError("The `terminal` attribute of each event must be a boolean or positive integer.")
    directions = np.array([getattr(function, "direction", 0) for function in functions], float)

    def values(t: float, y: Array) -> Array:
        return np.stack([np.asarray(call(function, t, y), float).reshape(()) for function in functions])

    return Events(values, directions, limits, any(each is not None and each is not False for each in terminal))


class Occurrences(NamedTuple):
    numbers: Array
    """Of the events."""
    times: Array
    states: Array
    is_trusted: Array
    """Whether the function passes through zero there, and does not jump over it."""
    ends: Array
    """Whether it has ended the solve."""


class EventLog:
    def __init__(self, events: Events, t: float, y: Array) -> None:
        self.events, self.values, self.counts = events, events.values(t, y), np.zeros(len(events.limits))
        self.before, self.is_due = self.values, np.zeros(len(events.limits), bool)
        self.found = [(0, t, y.copy(), True, False)]
        """The first is no occurrence. It gives the list its type."""

    def any_due(self, t: float, y: Array) -> Flag:
        """Whether any has occurred in the step that ends here."""
        self.before, self.values, directions = self.values, self.events.values(t, y), self.events.directions
        rises, falls = (self.before <= 0) & (self.values >= 0), (self.before >= 0) & (self.values <= 0)
        self.is_due = (rises & (directions >= 0)) | (falls & (directions <= 0))
        return np.any(self.is_due)

    def locate(self, t: float, later: float, polynomial: Array) -> tuple[float, Flag]:
        """Log those of the step, up to one that ends the solve. Gives the time of that, and whether there is one."""
        roots, misses = np.full(len(self.counts), np.nan), np.zeros(len(self.counts))
        for number in range(len(roots)):
            if self.is_due[number]:
                roots[number], misses[number] = self._root(number, t, later, polynomial)
        self.counts += self.is_due
        distances = np.abs(roots - t)
        is_final = self.is_due & (self.counts == self.events.limits)
        final = int(np.argmin(np.where(is_final, distances, np.inf)))
        for number in range(len(roots)):
            if self.is_due[number] and not (is_final[final] and distances[number] > distances[final]):
                is_trusted = misses[number] <= 2.0**-6 * (abs(self.before[number]) + abs(self.values[number]))
                is_tiny = abs(later - t) <= 2.0**-36 * abs(t)
                state = series((roots[number] - t) / (later - t), polynomial)
                self.found.append((number, roots[number], state, bool(is_trusted or is_tiny), bool(is_final[number])))
        return roots[final], is_final[final]

    def _root(self, number: int, near: float, far: float, polynomial: Array) -> tuple[float, float]:
        """By bisection to the last bit. Also gives by how much the function changes across that."""
        start, h, at_near, at_far = near, far - near, self.before[number], self.values[number]
        if at_near == 0:
            far, at_far = near, at_near
        middle = near + (far - near) / 2
        while middle != near and middle != far and at_far != 0 and abs(far - near) > 2.0**-60 * abs(h):
            value = self.events.values(middle, series((middle - start) / h, polynomial))[number]
            if value != 0 and (value > 0) == (at_near > 0):
                near, at_near = middle, value
            else:
                far, at_far = middle, value
            middle = near + (far - near) / 2
        return far, 0.0 if at_far == 0 else abs(at_far - at_near)

    def occurrences(self) -> Occurrences:
        return Occurrences(*[np.array([each[field] for each in self.found])[1:] for field in range(5)])


def ends_twice(events: Events, solution: Callable[[float], Array], times: Array) -> Flag:
    """Whether two terminal events, or one and the end of the span, coincide. The final time then has a kink.

    `times` are the start of the span, the final time, and the end of the span.
    """
    start, final, end = times
    near = 2.0**-36 * (abs(final - start) + 2.0**-10 * abs(final))
    around = np.array([final - near, final + near])
    before, after = tentatively(lambda: vmap(lambda t: events.values(t, solution(t)))(around))
    return np.sum((events.limits > 0) & (np.sign(before) * np.sign(after) < 0)) + (abs(end - final) <= near) > 1


def moving_time(
    events: Events, solution: Callable[[float], Array], number: int, t: float, order: int
) -> tuple[Any, Flag]:
    """The time of an occurrence with its derivatives, and whether it has any."""

    def equation(t: float) -> Array:
        return events.values(t, solution(t))[number]

    slope = by_conventions(lambda: jvp(equation, (t,), (np.float64(1),))[1])
    return implicit(t, equation, lambda value: value / slope, order), abs(stop_gradient(slope)) > 0
