"""What three rungs in a row say of the limit of each result's derivative."""

import math
from typing import NamedTuple, Self

from wengert.dialects import primitives as p
from wengert.dialects.contraction import reduce
from wengert.dialects.indexing import Span, read, row, whole
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import broadcast, full, stack
from wengert.dialects.types import BOOL, F64, I64
from wengert.passes.tensor.autodiff.singular.findings import Problem
from wengert.passes.tensor.autodiff.singular.rays import RAYS, is_finite
from wengert.passes.tensor.autodiff.singular.steps import RUNG_RATIO
from wengert.passes.tensor.autodiff.singular.trend import Extrapolation, Trend, exceeds, largest, repeated
from wengert.passes.tensor.autodiff.singular.window import Window

MARGIN = 4
"""A difference is real if it is this many times the bound on its error."""
CLEAR = 8
"""As `MARGIN`, for a difference that decides for the convention."""


def _gaps(by_ray: Value) -> Value:
    """Between the rays that share a tangent."""
    return stack([row(by_ray, ray) - row(by_ray, 0 if ray < 2 else 2) for ray in (1, *range(3, RAYS))])


def _lag(problem: Problem, window: Window, rises: Value, missing: Value, iterates_more: Value) -> Value:
    """What a loop that starts converged may still lack of the slope that is `missing` from the convention.

    A contraction lacks a share `width / step` of a slope, and the root of such a share of a curvature. The rungs do not
    show that while they iterate equally often. Once the upper one iterates more, the mean of its sides has the rest, so
    how far that `rises` above the limit tells. This clears Newton's method, whose error vanishes with the step.
    """
    longest = problem.steps.rung(p.where(iterates_more, window.rung + 1, window.rung))
    share = p.minimum(window.width / longest, p.sqrt(window.entry / longest))
    seen = abs((row(rises, 0) + row(rises, 1)) / (row(missing, 0) + row(missing, 1)))
    share = p.where(iterates_more & (seen < share), seen, share)
    return p.where(problem.counts.tolerances > 0, share * largest(missing), 0)


class Estimate(NamedTuple):
    rung: Value
    """The lowest of the three."""
    share: Value
    """Of the side ahead. At the edge of a domain, one side serves. It is NaN if there is no estimate."""
    rays: Value
    """How many have a limit."""
    size: Value
    correction: Value
    """The largest limit, and the largest distance of one from the convention."""
    rise: Value
    change: Value
    """How far the straight line rises to the upper rung, and how far the limit from the upper two is from this one."""
    noise: Value
    lag: Value
    truncation: Value
    """Bounds on the errors from rounding, from loops that end too soon, and from the length of the step."""
    gap: Value
    may_kink: Value
    kinks: Value
    """How far apart the rays are, whether that is beyond their errors, and whether it clearly is."""

    @classmethod
    def none(cls, length: Size) -> Self:
        unknown, no, zeros = full([length], math.nan, F64), full([length], False, BOOL), full([length], 0, I64)
        return cls(
            zeros, unknown, zeros, unknown, unknown, unknown, unknown, unknown, unknown, unknown, unknown, no, no
        )

    @classmethod
    def of(
        cls,
        problem: Problem,
        window: Window,
        trend: Trend,
        found: Extrapolation,
        conventions: Value,
        earlier_change: Value,
        iterates_more: Value,
    ) -> Self:
        """`iterates_more` is whether the loops have run for longer at the upper rung than at the one before."""
        limits, rung = found.limits, window.rung + 2
        step, size = problem.steps.rung(rung), largest(limits)
        # A factorisation may stop some hundred ulp short, which jitter does not show. Values err by the square of that.
        tolerance = p.where(problem.counts.marks > 0, p.minimum(window.width, 2.0**-42), 0)
        found = found._replace(noise=found.noise + p.square(tolerance / step) * size)
        # The last two rays serve only to show a kink. Their errors are not those of the limit.
        change = largest(read(found.changes, [Span(0, 1, 3), whole(problem.length)]))
        has_ahead, has_behind = is_finite(row(limits, 0)), is_finite(row(limits, 1))
        share = p.where(has_ahead, p.where(has_behind, 0.5, 1), p.where(has_behind, 0, math.nan))
        has_convention = is_finite(row(conventions, 0) + row(conventions, 2))
        missing = limits - p.where(repeated(has_convention), conventions, 0)
        lag = _lag(problem, window, trend.readings - limits, missing, iterates_more)

        # The error of a limit is about its distance from the one below. The first has only other rays to go by.
        gaps = _gaps(limits)
        distance = p.where(p.is_nan(earlier_change), 8 * largest(gaps), earlier_change)
        sharpness = p.where(distance < change, p.maximum(distance / change, 1 / 32), 1)
        truncation = sharpness * change

        # A tolerance or a padding parts the rays a little. So do an extra trip, and constants rounded to float32.
        slope = largest(found.rises) / (RUNG_RATIO**2 * step)
        slack = p.where(problem.has_soft_guards, MARGIN * window.width * slope, 0)
        slack += p.where(window.is_uneven | problem.steps.is_widened, problem.steps.slack * size, 0)
        if problem.steps.is_widened:  # such a constant may shift an argument, as 2 pi does in `sin(2 * pi * (x % 1))`
            shift = MARGIN * problem.steps.power(1) * slope
            slack += shift if problem.subject.nesting else p.minimum(shift, 2.0**-12 * size)
        # The last step of an integrator leaves a kink as small as its error, which is no reason to doubt the limit.
        of_trips = p.where(window.is_uneven & ~problem.has_soft_guards, problem.steps.slack / 2 * size, 0)
        # A gap is held against its own change, which may be far less than that of either ray.
        blur, drifts = found.noise + lag + problem.steps.power(1) * size, abs(_gaps(found.changes))
        return cls(
            broadcast(rung, [problem.length]),
            share,
            reduce(p.cast(is_finite(limits), I64), [0]),
            size,
            p.where(has_convention, largest(missing), math.inf),
            largest(found.rises),
            p.where(p.is_nan(share), math.nan, change),
            found.noise,
            lag,
            p.where(problem.has_soft_guards, 2 * truncation, truncation),
            largest(gaps),
            exceeds(gaps, MARGIN * repeated(sharpness, RAYS - 2) * drifts, MARGIN * blur + truncation + of_trips),
            exceeds(gaps, CLEAR * drifts, CLEAR * blur + truncation + slack),
        )

    @property
    def exists(self) -> Value:
        return ~p.is_nan(self.share)

    @property
    def is_noise(self) -> Value:
        return self.size <= 2 * self.noise

    @property
    def is_large(self) -> Value:
        """Whether the change is real, and much of the limit."""
        return self.change > MARGIN * (self.noise + self.lag) + self.size / 32

    @property
    def error(self) -> Value:
        """A change that noise could have made is no further error."""
        return self.lag + p.maximum(self.noise, self.truncation)
