"""Where a function of one number crosses one of its switches, and how that place moves with its parameters."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wengert.compiler.api import jvp, linearize, stop_gradient, vmap
from wengert.library.derivatives.probes import curve_through
from wengert.library.support.differentiation import Converted, by_conventions, implicit, straight_through
from wengert.library.support.types import Array, Flag, Real

SPLIT = 0.49993896484375 + 2**0.5 * 1e-6
"""Nearly a half. The function may be singular at the crossing, and bisection would hit a round number exactly."""


class Crossing(NamedTuple):
    x: Array
    before: Array
    after: Array
    """Points close by on each side."""
    place: Array
    """That of the switch, just before."""
    rate: Array
    """The change of `x` for one of its margin. It is zero if no switch is found here, or several that move apart."""
    parts: Array
    """Whether several move apart. A pulse may then open between them, though nothing jumps here."""

    def moved(self, function: Converted, parameters: Sequence[Array], order: int) -> Array:
        """`x`, with derivatives to this order."""

        def margin(x: Array) -> Array:
            return function.switches(parameters, x, kinks=True)[1][self.place]

        return straight_through(self.x, implicit(self.before, margin, lambda y: self.rate * y, order))


class Switched(NamedTuple):
    function: Converted
    parameters: Sequence[Array]
    direction: Sequence[Array]
    """A typical change of the parameters, which tells whether two switches move together."""

    @staticmethod
    def of(function: Converted) -> "Switched":
        curve = curve_through(function.parameters())
        direction = by_conventions(lambda: jvp(lambda t: curve(t, False), (np.float64(0),), (np.float64(1),))[1])
        return Switched(function, function.parameters(), direction)

    def labels(self, x: Real) -> Array:
        return self.function.switches(self.parameters, x, kinks=True)[0]

    def crossing(self, left: Real, right: Real, labels: Array) -> tuple[Crossing, Array]:
        """One between `left`, which has these labels, and `right`, which has others. Also gives the labels after it."""
        near = 1e-9 * (right - left) + 64 * np.finfo(float).eps * np.maximum(np.abs(left), np.abs(right))
        while right - left > near:
            middle = left + SPLIT * (right - left)
            left, right = (middle, right) if np.all(self.labels(middle) == labels) else (left, middle)
        later = self.labels(right + near)  # at the crossing itself a switch has a third label
        # A switch inside a branch may exist on one side only.
        distances, speeds, slopes = vmap(self._motion)(np.array([left, right + near]))
        is_here = (later != labels) & (np.abs(distances) <= 4 * near)
        place = np.argmax(is_here[0])
        agrees = np.abs(speeds - speeds[0, place]) <= 1e-6 * np.abs(speeds[0, place]) + 4 * near
        is_found, moves_apart = is_here[0, place], np.any(is_here & ~agrees, axis=1)
        x = np.clip(left + np.where(is_found, distances[0, place], near / 2), left, right)
        rate = np.where(is_found & ~moves_apart[0], 1 / slopes[0, place], 0)[()]
        return Crossing(
            x, np.asarray(left), right + near, np.asarray(place), rate, np.asarray(np.any(moves_apart))
        ), later

    def _motion(self, x: Real) -> tuple[Array, Array, Array]:
        """How far each switch is from `x`, how fast it moves with the parameters, and the slope of its margin."""
        margins, push = linearize(lambda p, x: self.function.switches(p, x, kinks=True)[1], self.parameters, x)
        slopes = push([np.zeros_like(each) for each in self.parameters], np.float64(1))
        return -margins / slopes, -push(self.direction, np.float64(0)) / slopes, slopes


def has_switch_at_limit(function: Converted, limits: Array, margin: float, kinks: bool, *others: Array) -> Flag:
    """Whether one is at an end of the range of the first argument, and may leave it. An integral then has a kink.

    `margin` is the share of the range in which the caller may miss a switch. Each of the `others` has a row for each
    end. The function is called only inside the range.
    """
    at, curve = stop_gradient(limits), curve_through((function.parameters(), limits))
    is_finite, inwards = np.isfinite(at), np.sign(at[::-1] - at)
    finite = np.where(is_finite, at, 0)
    length = abs(at[1] - at[0]) if np.all(is_finite) else 1.0
    near = np.minimum(margin * length + 2.0**-47 * np.abs(finite), length / 2) * is_finite
    points = np.where(is_finite, finite + inwards * near, finite[::-1] - inwards * SPLIT)

    def margins(t: Real, shift: Real, end: int) -> Array:
        rest = [each[end] for each in others]
        return function.switches(curve(t, False)[0], points[end] + shift, *rest, kinks=kinks)[1]

    def at_end(end: int) -> Flag:
        zero, one = np.float64(0), np.float64(1)
        values, push = linearize(lambda t, shift: margins(t, shift, end), zero, zero)
        own, slopes = push(one, zero), push(zero, one)
        carried = slopes * jvp(lambda t: curve(t, False)[1][end], (zero,), (one,))[1]
        parts = np.abs(own + carried) > 1e-6 * (np.abs(own) + np.abs(carried))
        return np.any(parts & (np.abs(values) < 2 * near[end] * np.abs(slopes)))

    return by_conventions(lambda: np.any(vmap(at_end)(np.arange(2))))
