"""The first two rounds of the search, which show that the conventions stand in the common cases.

1. A small step and a long one. If as many ties remain, they hold for every argument, as in padding, and mislead nobody.
   Nor do guards that are inert, as `steepness` tells.
   For a part of the point, this round finds the results on which it has so slight an effect that it needs a search.
2. A minute step to each side, and the point itself. The sides may close in on the convention, or show a clear kink.
"""

import math
from collections.abc import Callable
from typing import Generic, NamedTuple, Self, TypeVar

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, index
from wengert.dialects.contraction import reduce
from wengert.dialects.indexing import row
from wengert.dialects.ir import Value
from wengert.dialects.shapes import full, stack
from wengert.dialects.types import BOOL, F64, I64
from wengert.passes.tensor.autodiff.singular.counting import Counts
from wengert.passes.tensor.autodiff.singular.findings import (
    AS_THE_WHOLE,
    CONVENTION,
    NO_DERIVATIVE,
    Limit,
    Problem,
    is_rung,
)
from wengert.passes.tensor.autodiff.singular.flags import any_of, every
from wengert.passes.tensor.autodiff.singular.probe import Reading, Request, request
from wengert.passes.tensor.autodiff.singular.rays import is_finite
from wengert.passes.tensor.autodiff.singular.records import where
from wengert.passes.tensor.autodiff.singular.steepness import Steepness
from wengert.passes.tensor.autodiff.singular.steps import DOUBLE

PLAIN_KINK = 256
"""A gap between two rays is a kink if it is this many times what they move over six decades of the step."""


T = TypeVar("T")


class _FirstRound(NamedTuple, Generic[T]):
    """Its requests, or their readings."""

    small: T
    long: T
    point: T
    """The probes of a nested derivative run other code than the real call, so they count its ties again."""
    as_the_whole: T
    jittered: T
    """For a part: at the step of the whole."""
    small_in_double: T
    minute_in_double: T
    by_zeros: T
    """For the guards."""


def _near(problem: Problem, first: _FirstRound[Reading]) -> Reading:
    return first.small_in_double if problem.steps.is_widened else first.small


def _step_of_whole(problem: Problem) -> Value:
    """The shortest at which any result was settled."""
    rung = reduce(problem.whole.outcome, combiner="maximum")
    return p.where(is_rung(rung), problem.steps.rung(rung), problem.steps.minute(problem.starts_at_zero))


def _is_slight(problem: Problem, near: Value, jittered: Value, small: Value, far: Value) -> Value:
    """A part is judged at the step of the whole, since its effect may be far larger at others.

    Most slight effects are zeros. One needs no search if it grows in a straight line to a fair share of the whole.
    """
    whole, noise = problem.whole, 8 * abs(jittered - near)
    on_line = far * _step_of_whole(problem) / problem.steps.long
    is_zero = (abs(near - on_line) + noise < abs(on_line) / 4) & (abs(far) >= p.maximum(whole.slight, whole.size / 256))
    # Far off, any slope may have grown to be on that line by chance. One in between tells.
    is_zero &= (_step_of_whole(problem) > problem.steps.small / 64) | (abs(small) > 16 * abs(near))
    return (whole.slight > 0) & ~(abs(near) - noise >= whole.slight) & ~is_zero


def _is_blocked(near: Reading) -> Value:
    """Whether a guarded quantity moves, and no result does."""
    return Steepness.any_in(near.steep).moving & every(p.equal(near.derivatives, 0))


def _moves_guards(problem: Problem, near: Reading, point: Reading | Counts) -> Value:
    """Whether a short step has left one, or one is steep there."""
    may_move = problem.has_zero & _is_blocked(near)
    return (near.guards < point.guards) | Steepness.any_in(near.steep).steep | may_move | near.is_void


def _are_guards_inert(problem: Problem, first: _FirstRound[Reading]) -> Value:
    """The size of a zero is a guess, so the small step may be far beyond the function's scale, or far short of it."""
    small, minute = _near(problem, first), first.minute_in_double
    point = first.point if problem.subject.nesting else problem.counts
    moves = _moves_guards(problem, small, point) | (problem.has_zero & _moves_guards(problem, minute, point))
    moves |= Steepness.any_in(first.by_zeros.steep).faint
    return (problem.counts.guards > 0) & ~(moves | problem.is_overruled)


def ends_first_round(problem: Problem, small: Reading) -> Value:
    """Whether its first probe has settled all, as it does at most ordinary points."""
    if problem.subject.nesting or problem.steps.is_widened:
        return constant(False, BOOL)
    is_plain = ~(problem.is_part | problem.has_zero) & p.equal(problem.counts.ties, 0)
    return is_plain & ~_moves_guards(problem, small, problem.counts)


class Triage(NamedTuple):
    is_open: Value
    limit: Limit
    """Which results are not settled, and what holds for the others."""
    values: Value
    derivatives: Value
    """At the small step after the first round, and at the point after the second. They are NaN if that is not known."""
    afar: Value
    ahead: Value
    unsteadiness: Value
    """The derivatives at the long step, those at the minute one, and how far those are from being a limit."""
    met: Value
    within: Value
    """The fewest ties and guards that the small and the long step have met, and the fewest that they were within."""
    open_side: Value
    """At the edge of a domain, 1 if the function has its values ahead and -1 if behind. Otherwise 0."""
    knows_point: Value
    """Whether the probes meet the same singular point as the real call."""
    is_inert: Value
    """As in `Problem`."""
    is_out_of_reach: Value
    """Whether a guard is around a zero whose size is far more than was guessed, so that no step may leave it."""

    @classmethod
    def start(cls, problem: Problem) -> Self:
        unknown, no = full([problem.length], math.nan, F64), constant(False, BOOL)
        is_open, limit = full([problem.length], True, BOOL), Limit.all(problem.length, CONVENTION)
        return cls._make([is_open, limit, *[unknown] * 5, *[index(0)] * 3, no, problem.is_inert, no])

    def first_requests(self, problem: Problem) -> list[Request]:
        steps, is_part = problem.steps, problem.is_part
        has_guards = ~is_part & (problem.counts.guards > 0)
        guards_zero = has_guards & problem.has_zero
        requests = _FirstRound(
            small=request(0, steps.small),
            long=request(0, steps.long),
            point=request(0, 0, is_wanted=~is_part & bool(problem.subject.nesting)),
            as_the_whole=request(0, _step_of_whole(problem), is_wanted=is_part),
            jittered=request(0, _step_of_whole(problem), is_jittered=True, is_wanted=is_part),
            small_in_double=request(0, DOUBLE.small, is_wanted=has_guards & steps.is_widened),
            minute_in_double=request(0, DOUBLE.minute(problem.starts_at_zero), is_wanted=guards_zero),
            by_zeros=request(0, DOUBLE.small, is_wanted=guards_zero, by_zeros=True),
        )
        return list(requests)

    def after_first(self, problem: Problem, readings: Reading) -> Self:
        def named(readings: Reading) -> _FirstRound[Reading]:
            return _FirstRound(*map(readings.row, range(len(_FirstRound._fields))))

        is_inert = p.where(problem.is_part, problem.is_inert, _are_guards_inert(problem, named(readings)))
        problem, first = problem._replace(is_inert=is_inert), named(readings.without_guards(is_inert))
        small, long, point, plain, jittered, *_ = first
        at_point = point.ties if problem.subject.nesting else problem.counts.ties + problem.counts.kinks

        def fewest(count: Callable[[Reading], Value]) -> Value:
            """Rounding may swallow the small step, and so may the tolerance within which eigenvalues count as equal."""
            return p.where(long.is_void, count(small), p.minimum(count(small), count(long)))

        unbroken = fewest(lambda reading: reading.ties)
        is_idle = (
            ~small.is_void & p.equal(unbroken, at_point) & p.equal(problem.counts.guards, 0) & ~problem.is_overruled
        )
        is_idle |= is_inert & p.equal(problem.counts.ties, 0)
        near = _near(problem, first)
        has_stayed = ~long.is_void & (near.within > 0) & (long.within >= near.within)
        is_stirred = Steepness.any_in(near.steep).rising | (_is_blocked(near) & _is_blocked(long) & ~problem.is_part)
        is_slight = _is_slight(problem, plain.derivatives, jittered.derivatives, small.derivatives, long.derivatives)
        return self._replace(
            is_open=p.where(problem.is_part, is_slight, ~is_idle),
            limit=where(problem.is_part, Limit.all(problem.length, AS_THE_WHOLE), self.limit),
            values=small.values,
            derivatives=small.derivatives,
            afar=long.derivatives,
            met=p.where(small.is_void, 2**62, fewest(lambda reading: reading.ties + reading.guards)),
            within=fewest(lambda reading: reading.within),
            is_inert=is_inert,
            is_out_of_reach=problem.has_zero & ~is_inert & has_stayed & is_stirred,
        )

    def second_requests(self, problem: Problem) -> list[Request]:
        minute = problem.steps.minute(problem.starts_at_zero)
        jittered = [request(ray, minute, is_jittered=True) for ray in (0, 1, 0, 1)]
        is_new = problem.steady_step != problem.steps.small  # or else the first round has taken that step ahead
        steady = [request(1, problem.steady_step), request(0, problem.steady_step, is_wanted=is_new)]
        return [request(0, minute), request(1, minute), request(0, 0), *jittered, *steady]

    def after_second(self, problem: Problem, readings: Reading) -> Self:
        ahead, behind, _, *jittered, further_behind, further_ahead = (row(readings.derivatives, k) for k in range(9))
        steps, counts, point = problem.steps, problem.counts, readings.row(2)
        further_ahead = self.derivatives if problem.steady_step == steps.small else further_ahead
        knows_point = ~problem.is_overruled
        if steps.is_widened:  # a tie that only rounding has made is gone, and with it the convention
            knows_point &= (point.ties >= counts.ties + counts.kinks) & (point.guards >= counts.guards)
            knows_point &= p.equal(counts.within, 0)  # there the real call loses digits that the probes keep
        convention = p.where(knows_point, point.derivatives, math.nan)
        noise = reduce(abs(stack(jittered) - stack([ahead, behind] * 2)), [0], "maximum")
        drift, gap, rounding = abs(ahead - self.derivatives), abs(ahead - behind), steps.shortest * abs(ahead)

        # Curvature moves a derivative in proportion to the step. It alone may part the sides from a true convention.
        # A small step says nothing of it, though, if the tangent rises far more over that step than the chord does.
        rise = abs(self.values - point.values - steps.small * ahead) + steps.shortest * abs(point.values)
        curvature = 4 * drift * steps.minute(problem.starts_at_zero) / steps.small
        error = p.minimum(p.where(steps.small * drift > 8 * rise, 0, curvature), gap) + rounding
        error += p.where(
            counts.iterations > 0, DOUBLE.power(0.65) * abs(ahead), 0
        )  # as from the control of a step size
        distance = p.minimum(abs(ahead - convention), abs(behind - convention))
        closes_in = (distance <= error) & (noise <= error + DOUBLE.power(0.6) * abs(ahead))
        # A few jittered probes may all miss a cancellation. The longer steps must lead to the convention too.
        closes_in &= ~(drift > abs(ahead - self.afar) / 2**12 + DOUBLE.power(0.6) * abs(ahead))
        # Beside other elements a zero has no minute step, if its unit is far too large. Then the bound is wide.
        nearest = p.minimum(distance, abs((ahead + behind) / 2 - convention))
        closes_in &= problem.starts_at_zero | (error <= 2.0**-20 * abs(convention)) | (nearest <= error / 2**10)
        own = p.where(problem.is_overruled, math.nan, abs(ahead - further_ahead) + rounding + noise)
        is_sound = self.is_sound(problem, reduce(p.where(readings.is_void, 0, readings.within), combiner="maximum"))
        known = self._replace(derivatives=convention, ahead=ahead, unsteadiness=p.where(is_sound, own, math.nan))
        is_kink = known.kinks(behind, abs(behind - further_behind)) & ~problem.is_rounding(gap)

        # What is no number at the point, nor anywhere near it, misleads nobody.
        is_hopeless = ~reduce(is_finite(stack([ahead, behind, further_behind, self.derivatives])), [0], "bitwise_or")
        is_hopeless = ~is_finite(point.values) | (is_hopeless & knows_point & ~is_finite(convention))
        is_settled = self.is_open & is_sound & (closes_in | is_kink | is_hopeless)
        is_smooth = closes_in & ~(gap > 4 * (own + abs(behind - further_behind)))
        found = Limit(
            p.where(is_kink, index(NO_DERIVATIVE), CONVENTION),
            self.limit.share,
            p.where(is_smooth, abs(convention), 0),
            p.where(is_smooth, error + noise, 0),
        )
        lacks_ahead, lacks_behind = (
            any_of(is_finite(point.values) & p.is_nan(readings.row(ray).values) & self.is_open) for ray in range(2)
        )
        return known._replace(
            open_side=p.cast(lacks_behind, I64) - p.cast(lacks_ahead, I64),
            is_open=self.is_open & ~is_settled,
            limit=where(is_settled, found, self.limit),
            values=p.where(problem.is_overruled | problem.is_part, math.nan, point.values),
            knows_point=knows_point,
        )

    def is_sound(self, problem: Problem, within: Value) -> Value:
        """Whether a minute step is outside every guard that a longer one leaves."""
        return p.equal(within, 0) | (p.equal(problem.counts.guards, 0) & (within <= self.within))

    def kinks(self, near: Value, unsteadiness: Value | float) -> Value:
        """By the derivatives at a minute step on another ray, and how far those are from being a limit."""
        gap = abs(self.ahead - near)
        distance = p.minimum(abs(self.ahead - self.derivatives), abs(near - self.derivatives))
        return (gap > PLAIN_KINK * (self.unsteadiness + unsteadiness)) & ~(distance > 16 * gap)
