"""SciPy's functions, and the two phases of an integral."""

import warnings
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient, vmap
from wengert.library.derivatives.crossings import Switched, has_switch_at_limit
from wengert.library.derivatives.probes import curve_through, lifted, with_nan_slopes
from wengert.library.registry import implements
from wengert.library.scipy.integrate.quadrature import pieces
from wengert.library.scipy.integrate.quadrature.kronrod import POINTS, Interval
from wengert.library.scipy.integrate.quadrature.subdivision import Rule, subdivide
from wengert.library.support.arguments import as_double
from wengert.library.support.differentiation import (
    Converted,
    by_conventions,
    closure_convert,
    derivative_order,
    is_active,
    straight_through,
)
from wengert.library.support.formulas import primitive
from wengert.library.support.hints import deferred, staged_once
from wengert.library.support.pytrees import leaves
from wengert.library.support.types import Array, Flag, Pytree, Real

PATIENCE = 4
"""How many times SciPy's `limit` it may halve. A derivative can need more intervals than its integral."""
MOST_ROUNDS = 8
"""Of finding switches between the nodes, and subdividing again."""


class Plan(NamedTuple):
    cuts: pieces.Cuts
    rule: Rule
    is_regular: Flag
    """Whether the rule gives the derivatives too."""


class Integral(NamedTuple):
    function: Converted
    given: Array
    """The lower and the upper limit, and then any points."""
    order: int
    epsabs: Real
    epsrel: Real
    limit: int

    def samples(self, parameters: Sequence[Array], ends: Array, interval: Interval, effects: bool = False) -> Array:
        x, stretch = interval.nodes(ends)
        return stretch * vmap(lambda x: self.function.value(parameters, x, effects=effects))(x)

    def wanted(self, ends: Array, has_moving_limits: bool) -> Array:
        """An empty piece adds nothing, unless it is the whole range and that may grow."""
        return (ends[:-1] < ends[1:]) | (has_moving_limits & np.isfinite(ends[:-1]))

    def plain(self) -> Plan:
        cuts, parameters = pieces.cuts(self.given, None), self.function.parameters()
        ends = cuts.ends(self.function, parameters, self.given, 0)

        def sample(interval: Interval) -> Array:
            return self.samples(parameters, ends, interval, effects=True)[None]

        rule = subdivide(sample, 1, ends, self.wanted(ends, False), self.epsabs, self.epsrel, PATIENCE * self.limit)
        return Plan(cuts, rule, True)

    def probed(self, curve: Callable[[Real, Flag], Pytree], switched: Switched, has_moving_limits: bool) -> Plan:
        """`curve(t, is_relative)` gives the parameters and `given`. Its derivatives at `t = 0` are those to resolve."""
        function, parameters, order = self.function, self.function.parameters(), self.order
        if not function.has_switches(kinks=True):
            cuts = pieces.cuts(self.given, None)
            rule = self.subdivided(curve, cuts, has_moving_limits)
            return Plan(cuts, rule, rule.serves_all)
        cuts = pieces.cuts(self.given, pieces.no_crossings())
        numbers = np.arange(len(cuts.order) - 1)
        bounds, plan, rounds = np.tile(np.array([0.0, 1.0]), (len(numbers), 1)), None, 0
        crossings_among = staged_once(lambda points: pieces.crossings_among(switched, points, order))
        cuts_at = staged_once(lambda found: pieces.cuts(self.given, found))
        subdivided = staged_once(lambda cuts: self.subdivided(curve, cuts, has_moving_limits))
        while plan is None or plan.rule.is_leaf.any():
            points = pieces.scanned_points(cuts.ends(function, parameters, self.given, 0), numbers, bounds)
            found, is_clear = crossings_among(points)
            new, rounds = cuts_at(found), rounds + 1
            if plan is not None and (len(new.order) <= len(cuts.order) or rounds > MOST_ROUNDS):
                return plan._replace(is_regular=plan.is_regular & is_clear & (rounds <= MOST_ROUNDS))
            rule = subdivided(new)
            cuts, plan = new, Plan(new, rule, rule.serves_all & is_clear)
            numbers, bounds = rule.pieces[rule.is_leaf], rule.bounds[rule.is_leaf]
        return plan

    def subdivided(self, curve: Callable[[Real, Flag], Pytree], cuts: pieces.Cuts, has_moving_limits: bool) -> Rule:
        def at(t: Real, is_relative: Flag) -> tuple[Sequence[Array], Array]:
            parameters, given = curve(t, is_relative)
            return parameters, cuts.ends(self.function, parameters, given, self.order)

        def sample(interval: Interval) -> Array:
            def along(jet: Pytree) -> Array:
                return np.stack(
                    leaves(lifted(lambda point: self.samples(point[0], point[1], interval), self.order)(jet))
                )

            both = vmap(along)(jets)
            return np.concatenate([both[0, :1], both[:, 1:].reshape(-1, POINTS)])

        seed: Pytree = np.float64(0)
        for number in range(self.order):
            seed = seed, _constant(number, 1.0)
        jets = vmap(lambda is_relative: lifted(lambda t: at(t, is_relative), self.order)(seed))(np.array([False, True]))
        ends = leaves(jets)[len(self.function.parameters())][0]
        width, wanted = 2 ** (self.order + 1) - 1, self.wanted(ends, has_moving_limits)
        return subdivide(sample, width, ends, wanted, self.epsabs, self.epsrel, PATIENCE * self.limit)

    def replayed(self, plan: Plan) -> Real:
        parameters, rule = self.function.parameters(), plan.rule
        ends, total = plan.cuts.ends(self.function, parameters, self.given, self.order), np.float64(0)
        for number in range(len(rule.weights) if plan.is_regular else 0):
            if rule.weights[number] != 0:
                interval = rule.interval(number)
                total = total + rule.weights[number] * interval.integral(ends, self.samples(parameters, ends, interval))
        return with_nan_slopes(total, [*parameters, self.given], plan.is_regular)


def _constant(order: int, value: float) -> Pytree:
    """A number and its derivatives, which are zero, as `lifted` takes them."""
    return (_constant(order - 1, value), _constant(order - 1, 0.0)) if order else np.float64(value)


def _integrated(
    f: Callable[[float], ArrayLike], a: Real, b: Real, points: ArrayLike | None, epsabs: Real, epsrel: Real, limit: int
) -> tuple[float, float, Rule]:
    """The integral, its error, and the rule."""

    def integrand(x: Array) -> Array:
        return as_double(f(float(x))).reshape(())[()]

    limits = np.array([as_double(a).reshape(()), as_double(b).reshape(())])
    at = stop_gradient(limits)
    if epsabs <= 0 and epsrel < 50 * np.finfo(float).eps:
        raise ValueError("If 'epsabs'<=0, 'epsrel' must be greater than both 5e-29 and 50*(machine epsilon).")
    if limit < 1:
        raise ValueError("Invalid 'limit' argument. There must be at least one subinterval")
    if points is not None and np.any(np.isinf(at)) and at[0] != at[1]:
        raise ValueError("Infinity inputs cannot be used with break points.")
    is_reversed = at[1] < at[0]
    given = np.concatenate(
        [np.where(is_reversed, limits[::-1], limits), np.ravel(as_double([] if points is None else points))]
    )
    function = closure_convert(integrand, [np.float64(0)], derivative_order())
    has_moving_limits = is_active(given)
    order = derivative_order() if function.parameters() or has_moving_limits else 0
    integral = Integral(function, given, order, epsabs, epsrel, limit)
    if order:
        curve, switched = curve_through((function.parameters(), given)), Switched.of(function)
        plan = by_conventions(lambda: integral.probed(curve, switched, has_moving_limits))
        value = straight_through(plan.rule.value, integral.replayed(plan))
        if function.has_switches(kinks=order > 1):
            is_met = has_switch_at_limit(function, given[:2], 4 * pieces.INSET, order > 1)
            is_met |= plan.cuts.crossings is not None and np.any(plan.cuts.crossings.parts)
            value = primitive("singular_within", is_met, value)
    else:
        plan = by_conventions(integral.plain)
        value = plan.rule.value
    value, error = np.where(np.any(np.isnan(at)), np.nan, np.where(is_reversed, -value, value)), plan.rule.error
    return float(value), float(error), plan.rule


def _warn() -> None:
    from scipy.integrate import IntegrationWarning

    message = "The integral has not met its tolerance. It may diverge, or need `points` or a higher `limit`."
    warnings.warn(message, IntegrationWarning, stacklevel=2)


@implements("scipy.integrate.quad")
def quad(
    func: Callable[..., ArrayLike],
    a: Real,
    b: Real,
    args: object = (),
    full_output: int = 0,
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
    limit: int = 50,
    points: ArrayLike | None = None,
    *,
    complex_func: bool = False,
) -> tuple[Pytree, ...]:
    extra = args if isinstance(args, tuple) else (args,)
    if complex_func:
        options = full_output, epsabs, epsrel, limit, points
        real, imag = [quad(lambda x: part(func(x, *extra)), a, b, (), *options) for part in (np.real, np.imag)]  # noqa: B023
        details = [{"real": real[2:], "imag": imag[2:]}] if full_output else []
        return complex(real[0], imag[0]), complex(real[1], imag[1]), *details
    value, error, rule = _integrated(lambda x: func(x, *extra), a, b, points, epsabs, epsrel, limit)
    if full_output:
        return value, error, {"neval": POINTS * len(rule.weights), "last": int(np.sum(rule.is_leaf))}
    if deferred(np.logical_not(rule.is_met)):
        _warn()
    return value, error


def _limit(given: Callable[..., Real] | Real, *outer: float) -> Real:
    return given(*outer) if callable(given) else given


@implements("scipy.integrate.dblquad")
def dblquad(
    func: Callable[..., ArrayLike],
    a: Real,
    b: Real,
    gfun: Callable[[float], Real] | Real,
    hfun: Callable[[float], Real] | Real,
    args: Sequence[object] = (),
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
) -> tuple[Pytree, ...]:
    def inner(x: float) -> float:
        return quad(func, _limit(gfun, x), _limit(hfun, x), (x, *args), epsabs=epsabs, epsrel=epsrel)[0]

    return quad(inner, a, b, epsabs=epsabs, epsrel=epsrel)


@implements("scipy.integrate.tplquad")
def tplquad(
    func: Callable[..., ArrayLike],
    a: Real,
    b: Real,
    gfun: Callable[[float], Real] | Real,
    hfun: Callable[[float], Real] | Real,
    qfun: Callable[[float, float], Real] | Real,
    rfun: Callable[[float, float], Real] | Real,
    args: Sequence[object] = (),
    epsabs: float = 1.49e-8,
    epsrel: float = 1.49e-8,
) -> tuple[Pytree, ...]:
    def inner(y: float, x: float) -> float:
        return quad(func, _limit(qfun, x, y), _limit(rfun, x, y), (y, x, *args), epsabs=epsabs, epsrel=epsrel)[0]

    return dblquad(inner, a, b, gfun, hfun, epsabs=epsabs, epsrel=epsrel)
