"""Where the range is cut: at the user's `points`, and under a derivative wherever a switch of the integrand is crossed.

The nodes move with the ends of their piece. So none moves across a jump or a kink, and a cut that moves with its switch
gives the jump's term.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wengert.compiler.api import jvp, stop_gradient
from wengert.library.derivatives.crossings import Crossing, Switched
from wengert.library.scipy.integrate.quadrature.kronrod import POINTS, Interval
from wengert.library.support.differentiation import Converted
from wengert.library.support.hints import rarely, staged_once
from wengert.library.support.types import Array, Flag, Real

MOST_CROSSINGS = 10_000
INSET = 2.0**-40
"""The share of the first and the last interval in which no switch is sought, since the integrand may be singular."""


class Cuts(NamedTuple):
    crossings: Crossing | None
    """Each field is an array, with an element for each. It is `None` if the integrand has no switches."""
    order: Array
    """Which of the limits and points, zero, and the crossings are the ends of the pieces."""

    def ends(self, function: Converted, parameters: Sequence[Array], given: Array, order: int) -> Array:
        """With their derivatives to this order. `given` has the limits, and then the points."""
        if self.crossings is None:
            return np.append(given, 0.0)[self.order]
        moved = np.zeros(len(self.crossings.x))
        for number in range(len(moved)):
            moved[number] = Crossing(*[field[number] for field in self.crossings]).moved(function, parameters, order)
        return np.concatenate([given, [0.0], moved])[self.order]


def cuts(given: Array, crossings: Crossing | None) -> Cuts:
    given = stop_gradient(given)
    lower, upper, points = given[0], given[1], given[2:]
    is_whole_line = (lower == -np.inf) & (upper == np.inf)
    if crossings is None and not len(points):
        return Cuts(None, np.array([0, 2, 1]) if is_whole_line else np.array([0, 1]))
    found, margins = (
        (np.zeros(0), np.zeros(0)) if crossings is None else (crossings.x, crossings.after - crossings.before)
    )
    inner = np.concatenate([points, [0.0 if is_whole_line else np.nan]])
    is_apart = np.all(np.abs(inner[:, None] - found) > margins, axis=1)  # the crossing knows better how it moves
    inner = np.concatenate([np.where(is_apart, inner, np.nan), found])
    chosen, last = [0], lower
    for place in np.argsort(inner):
        if last < inner[place] < upper:
            chosen.append(int(place) + 2)
            last = inner[place]
    return Cuts(crossings, np.append(np.array(chosen), 1))


def scanned_points(ends: Array, pieces: Array, bounds: Array) -> Array:
    """The nodes of these intervals and a point beside each finite limit, in order."""
    points = np.empty((len(pieces), POINTS))
    for number in range(len(pieces)):
        points[number] = Interval(pieces[number], bounds[number, 0], bounds[number, 1]).nodes(ends)[0]
    nodes = np.sort(points.ravel())
    limits, outer = np.array([ends[0], ends[-1]]), np.array([nodes[0], nodes[-1]])
    insets = np.maximum(512 * INSET * np.abs(outer - limits), 16 * np.finfo(float).eps * np.abs(limits))
    beside = np.where(insets < np.abs(outer - limits), limits + np.copysign(insets, outer - limits), outer)
    return np.concatenate([beside[:1], nodes, beside[1:]])


def no_crossings() -> Crossing:
    return Crossing(np.zeros(0), np.zeros(0), np.zeros(0), np.zeros(0, int), np.zeros(0), np.zeros(0, bool))


def crossings_among(switched: Switched, points: Array, order: int) -> tuple[Crossing, Flag]:
    """Those between neighbouring points, and whether it is known how each of them that matters moves."""
    found: list[Array] = []
    is_clear, here, number = True, points[0], 1
    labels, locate = switched.labels(here), staged_once(switched.crossing)
    is_smooth = staged_once(lambda crossing, left, right: _is_smooth(switched, crossing, left, right, order))
    while (number < len(points)) & (len(found) < MOST_CROSSINGS):
        ahead = points[number]
        if ahead > here and np.any(switched.labels(ahead) != labels):
            crossing, labels = locate(here, ahead, labels)
            is_harmless = rarely(crossing.rate == 0, lambda: bool(is_smooth(crossing, here, ahead)), True)  # noqa: B023
            found.append(np.array(crossing))
            is_clear, here = is_clear and is_harmless, crossing.after
        else:
            here, number = np.maximum(here, ahead), number + 1
    x, before, after, places, rates, parts = np.array(found).reshape(len(found), 6).T
    return Crossing(x, before, after, places.astype(int), rates, parts > 0), is_clear and number == len(points)


def _is_smooth(switched: Switched, crossing: Crossing, left: Real, right: Real, order: int) -> Flag:
    """Whether the integrand does not jump there, nor for higher derivatives its slope, so that a fixed cut will do."""
    function, parameters, direction = switched
    points, values, number = np.array([left, crossing.before, crossing.after, right]), np.zeros((4, 2)), 0
    while number < 4:  # a `for` would be unrolled
        value, slope = jvp(lambda moved: function.value(moved, points[number]), (parameters,), (direction,))  # noqa: B023
        values[number], number = (value, slope if order > 1 else 0), number + 1
    return np.all(np.abs(values[2] - values[1]) <= 1e-7 * np.max(np.abs(values), axis=0))
