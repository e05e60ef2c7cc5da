"""The second phase of a solve: the same steps again, for their derivatives."""

from functools import partial

import numpy as np

from wengert.library.scipy.integrate.recording import Steps
from wengert.library.scipy.integrate.switches import NO_SURFACE, ORDINARY, crossed
from wengert.library.scipy.integrate.system import Method, System, taylor
from wengert.library.support.differentiation import straight_through, unwatched
from wengert.library.support.formulas import primitive, series
from wengert.library.support.types import Array

_INSIDE = 0.37


def _watched(system: System, steps: Steps, number: int, y: Array) -> Array:
    """`y`, made to depend on the right-hand side inside a step, so that a singular point there is noticed.

    One that the solution only starts from or passes through does no harm, since the probes' errors are controlled.
    """
    t, state = steps.starts[number] + _INSIDE * steps.lengths[number], series(_INSIDE, steps.polynomials[number])
    is_ordinary = steps.surfaces[number] == ORDINARY or len(steps.starts) == 1
    return primitive("singular_where", is_ordinary and np.any(np.isnan(system.field(t, straight_through(state, y)))), y)


def replay(system: System, method: Method, y: Array, steps: Steps, has_switches: bool, has_moving_span: bool) -> Array:
    """The steps' polynomials, with the derivatives that follow from those of the start `y` and of the parameters.

    Each step starts from the values of the first phase, so reverse mode need not run them forwards. A crossing, and
    the step of an empty span, have the solution's Taylor polynomial.
    """
    has_tiny_steps = has_switches or has_moving_span

    def step(number: int, y: Array) -> tuple[Array, Array]:
        t, h, known, surface = (field[number] for field in steps)
        y = straight_through(known[0], y)
        if not has_tiny_steps or surface == ORDINARY:
            powers = method.redo(t, y, h, known[1:])
            return straight_through(known, np.concatenate([y[None], powers])), y + np.sum(powers, axis=0)
        polynomial = np.zeros_like(known)
        for power, coefficient in enumerate(taylor(system.field, t, y, min(system.order, 2))):
            polynomial[power] = h**power * coefficient
        if has_switches and surface != NO_SURFACE:
            following = min(number + 1, len(steps.starts) - 1)
            y = crossed(system, t, y, steps.starts[following], steps.polynomials[following, 0], surface)
        return polynomial, y

    polynomials = np.empty_like(steps.polynomials)
    for number in range(len(polynomials)):
        polynomials[number], y = unwatched(partial(step, number, _watched(system, steps, number, y)))
    return polynomials if has_tiny_steps else straight_through(steps.polynomials, polynomials)
