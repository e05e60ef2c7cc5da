"""Climbing from the shortest steps to longer ones, since nothing tells the scale of a function, and giving a verdict.

A limit counts only if it is accurate, the rays agree on it, and the function is continuous. The convention stands if
it is that limit, or at a clear kink, jump or pole. Anything else is unknown.
"""

import math
from typing import NamedTuple, Self

from wengert.dialects import primitives as p
from wengert.dialects.builder import index
from wengert.dialects.indexing import row
from wengert.dialects.ir import Value
from wengert.dialects.shapes import full, sizes, stack
from wengert.dialects.types import BOOL, F64
from wengert.passes.tensor.autodiff.singular.choice import Choice
from wengert.passes.tensor.autodiff.singular.estimates import MARGIN, Estimate
from wengert.passes.tensor.autodiff.singular.findings import (
    AS_THE_WHOLE,
    CONVENTION,
    NO_DERIVATIVE,
    SHARP,
    UNKNOWN,
    ZERO,
    Limit,
    Problem,
)
from wengert.passes.tensor.autodiff.singular.probe import ROUND, Reading, Request, request
from wengert.passes.tensor.autodiff.singular.rays import RAYS
from wengert.passes.tensor.autodiff.singular.records import where
from wengert.passes.tensor.autodiff.singular.steps import DOUBLE, HIGHEST_RUNG, RUNG_RATIO
from wengert.passes.tensor.autodiff.singular.symptoms import Continuity, Decay, Drift
from wengert.passes.tensor.autodiff.singular.trend import Trend, largest, repeated
from wengert.passes.tensor.autodiff.singular.triage import PLAIN_KINK, Triage
from wengert.passes.tensor.autodiff.singular.window import LAST_RESORT, Window

PATIENCE = 2
"""The rungs for which a result that is unknown is followed after its choice is final."""


class Ladder(NamedTuple):
    window: Window
    conventions: Value
    """For the tangent of each ray. They are NaN where the real call may have others."""
    iterations: Value
    trend: Trend
    """Of the loops and the derivatives, up to the last rung."""
    choice: Choice
    decay: Decay
    drift: Drift
    continuity: Continuity
    is_pending: Value
    limit: Limit
    """Which results need more rungs, and the verdict so far."""

    @classmethod
    def start(cls, problem: Problem) -> Self:
        n, limit = problem.length, Limit.all(problem.length, UNKNOWN)
        evidence = Trend.start(n), Choice.start(n), Decay.start(n), Drift.start(n), Continuity.start(n)
        return cls(Window.start(), repeated(limit.size), index(0), *evidence, full([n], True, BOOL), limit)

    @staticmethod
    def at_the_point(problem: Problem) -> list[Request]:
        """Within a mark of the library's, a rule may divide by a rounding error and leave huge terms to cancel.

        What remains is a few of their ulp, and so is often 0 by chance. It takes many probes to see that it is noise.
        """
        return [request(0, 0, is_jittered=slot > 0, is_wanted=problem.counts.marks > 0) for slot in range(ROUND)]

    def jittered(self, triage: Triage, readings: Reading) -> Self:
        """A convention that is noise is another in the mode of the real call. A value that is noise shows no jump."""
        plain = row(readings.derivatives, 0)
        is_noise = largest(readings.derivatives - repeated(plain, ROUND)) > SHARP * largest(stack([plain, triage.afar]))
        noise = largest(readings.values - repeated(row(readings.values, 0), ROUND))
        conventions = repeated(p.where(is_noise, math.nan, 0, dtype=F64))
        return self._replace(conventions=conventions, continuity=self.continuity._replace(noise_at_point=noise))

    def scouted(self, problem: Problem, triage: Triage, readings: Reading) -> Self:
        window = self.window.scouted(problem, triage, readings)
        across = p.where(triage.knows_point, row(readings.derivatives, 0), math.nan)
        found = stack([triage.derivatives] * 2 + [across] * (RAYS - 2))
        conventions = p.where(p.is_nan(self.conventions), math.nan, found)
        return self._replace(window=window, conventions=conventions, is_pending=triage.is_open)

    def climbed(self, problem: Problem, triage: Triage, readings: Reading) -> "Ladder":
        window, conventions, iterations = self.window, self.conventions, row(readings.iterations, 0)
        is_guarded = window.is_guarded(problem, readings)
        is_excluded = is_guarded | window.is_stuck(problem, triage, readings)
        window = window.with_trips(readings, is_excluded)
        trend, found = self.trend.after(readings.derivatives, is_excluded)
        new = Estimate.of(problem, window, trend, found, conventions, self.choice.change, iterations > self.iterations)
        slope = p.maximum(found.top, p.where(problem.is_part, problem.whole.size, 0))  # the values are the whole's
        continuity = self.continuity.after(problem, window, readings.values, is_excluded, triage.values, slope)
        choice = self.choice.after(problem, window, new, found.top, continuity.is_past)
        decay = self.decay.after(problem, window, trend, found, self.choice, choice)
        drift = self.drift.after(problem, window, self.choice, new, decay)

        # Past the function's own scale, a kink or a jump may be only how it looks from afar.
        is_near = self.choice.is_open & (problem.confirms | ~drift.strays)
        is_broken = drift.diverges | (is_near & (choice.best.kinks | (continuity.jumps & (window.rung >= 0))))
        limit = _verdict(problem, choice.best, decay, drift, continuity, is_broken)
        limit = where(choice.best.exists, limit, _without_estimate(problem, trend, conventions))
        limit = where(problem.is_last_resort, self._from_afar(new, continuity), limit)

        # The size of a zero is a guess, so there the ladder goes higher while a result is unknown or noise hides it.
        is_unknown, has_room = p.equal(limit.outcome, UNKNOWN), window.rung > 0
        is_hidden = choice.best.is_noise & (found.noise > RUNG_RATIO * trend.noise)
        has_room |= problem.starts_at_zero & (is_unknown | is_hidden) & window.has_begun & (window.rung > HIGHEST_RUNG)
        has_room &= ~(is_guarded & window.has_begun) & ~(problem.is_last_resort & (window.rung <= 0))
        waits = choice.is_open | (is_unknown & (choice.closed <= PATIENCE))
        return Ladder(
            window.after(problem, is_guarded, is_excluded),
            conventions,
            iterations,
            trend,
            choice,
            decay,
            drift,
            continuity,
            self.is_pending
            & has_room
            & p.where(problem.is_last_resort, ~is_unknown | (window.rung > LAST_RESORT - 2), waits & ~is_broken),
            where(self.is_pending, limit, self.limit),
        )

    @property
    def has_gap(self) -> Value:
        """Whether the rays plainly differ. If that is too faint for a kink, their tangent may only run along one."""
        return self.choice.best.gap > PLAIN_KINK * self.choice.best.error

    def _from_afar(self, new: Estimate, continuity: Continuity) -> Limit:
        """All rungs must lead to one limit. The highest may leave one more guard, so it must add only curvature."""
        allowed, error = DOUBLE.accuracy * new.size, new.noise + new.change + new.gap
        outcome = p.where(new.correction + error < allowed, CONVENTION, new.rung)
        is_top = p.equal(self.window.rung, 0)
        is_curved = new.change <= 2 * RUNG_RATIO**2 * self.choice.change + allowed
        holds = p.where(is_top, is_curved, error < allowed) & ~continuity.may_jump
        found = where(is_top, self.limit, Limit(outcome, new.share, new.size, error))
        return where(holds, found, Limit.all(sizes(new.size)[0], UNKNOWN))


def _verdict(
    problem: Problem, best: Estimate, decay: Decay, drift: Drift, continuity: Continuity, is_broken: Value
) -> Limit:
    accuracy = problem.steps.accuracy * p.where(problem.confirms, MARGIN, 1, dtype=F64)  # a check may be rougher
    # Along a ray, the slopes that a loop has lost by several arguments may nearly cancel. Each of them still lags.
    cancelled = p.where(best.correction < best.size, p.minimum(best.size / best.correction, 8) - 1, 0) * best.lag
    is_accurate = (best.error + cancelled <= accuracy * best.size) & (problem.confirms | ~best.is_large)
    is_zero = decay.vanishes & (best.size <= 2 * best.noise + 8 * best.truncation)
    is_zero |= decay.is_mild & best.is_noise & (best.change <= MARGIN * best.noise)
    # A padding parts the rays by all that is left of a limit of zero. The convention stands if it is as close.
    is_zero |= decay.vanishes & best.may_kink & (p.maximum(best.size, best.correction) <= 2 * best.gap)
    leeway = p.where(is_zero, best.size, p.minimum(MARGIN * best.error, 2.0**-30 * best.size))
    is_right = best.correction <= best.error + leeway
    is_known = best.exists & (is_accurate | is_zero | decay.vanishes) & ~drift.strays & ~is_broken
    is_known &= is_right | ~(best.may_kink | continuity.may_jump)
    found = p.where(is_zero, ZERO, best.rung) if problem.subject.primals is None else best.rung
    found = p.where(is_right, CONVENTION, found)
    # Behind an inner limit there is no convention to fall back on.
    otherwise = p.where(is_broken & ~problem.is_overruled, index(NO_DERIVATIVE), UNKNOWN)
    otherwise = p.where(is_broken & best.kinks & problem.is_rounding(best.size), AS_THE_WHOLE, otherwise)
    size, error = (p.where(is_known, x, 0) for x in (best.size, best.error))
    return Limit(p.where(is_known, found, otherwise), best.share, size, error)


def _without_estimate(problem: Problem, trend: Trend, conventions: Value) -> Limit:
    """Two rungs may still bear out the convention."""
    size = largest(trend.limits + 0 * conventions)
    error = largest(trend.limits - conventions) + trend.noise + trend.earlier_noise
    is_right = error < problem.steps.accuracy / 2 * size
    outcome = p.where(is_right, index(CONVENTION), UNKNOWN)
    return Limit(outcome, 0 * size, p.where(is_right, size, 0), p.where(is_right, error, 0))
