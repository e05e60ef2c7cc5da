"""Looking in many directions for a kink that the two sides of one do not show.

Where several kinks meet, as in `minimum(abs(x), y)`, the slope may differ only inside a narrow cone. So each round
tries a minute step along more of the scattered rays. A ray that gives another slope has the next round to itself, to
show that this is neither noise nor curvature.
"""

from typing import NamedTuple, Self

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, index
from wengert.dialects.contraction import reduce
from wengert.dialects.indexing import row
from wengert.dialects.ir import Value
from wengert.dialects.types import BOOL
from wengert.passes.tensor.autodiff.singular.findings import NO_DERIVATIVE, Limit, Problem
from wengert.passes.tensor.autodiff.singular.flags import any_of
from wengert.passes.tensor.autodiff.singular.probe import ROUND, Reading, Request, request
from wengert.passes.tensor.autodiff.singular.rays import SCATTERED, Rays, is_finite
from wengert.passes.tensor.autodiff.singular.records import where
from wengert.passes.tensor.autodiff.singular.trend import repeated
from wengert.passes.tensor.autodiff.singular.triage import PLAIN_KINK, Triage


class Sweep(NamedTuple):
    ray: Value
    end: Value
    """The next to be tried, and the first that is not."""
    is_suspect: Value
    """Whether the next has given another slope."""

    @classmethod
    def start(cls, problem: Problem, rays: Rays) -> Self:
        """The more kinks meet, the narrower a cone may be. A lone tie may lead to a branch that has others."""
        ties, kinks = problem.counts.ties, problem.counts.kinks
        is_line = (rays.size <= 1) & (not problem.subject.has_inner_points)
        is_needed = ((ties > 0) | (kinks > 1)) & ~(is_line | problem.is_part)
        count = p.where(is_needed, index(ROUND) << p.minimum(p.maximum(ties + kinks, 2), 4), 0)
        return cls(index(SCATTERED), SCATTERED + count, constant(False, BOOL))

    def goes_on(self, triage: Triage) -> Value:
        is_too_rough = PLAIN_KINK * triage.unsteadiness > 4 * p.maximum(abs(triage.ahead), abs(triage.derivatives))
        return (self.ray < self.end) & any_of(triage.is_open & is_finite(triage.unsteadiness) & ~is_too_rough)

    def requests(self, problem: Problem) -> tuple[list[Request], list[Request]]:
        """To screen many rays, and to check one."""
        steps = problem.steps.minute(problem.starts_at_zero), problem.steady_step
        many = [request(self.ray + k, steps[0]) for k in range(ROUND)]
        return many, [request(self.ray, steps[k % 2], is_jittered=k > 1) for k in range(ROUND)]

    def screened(self, problem: Problem, triage: Triage, readings: Reading) -> Self:
        first = index(ROUND)
        for k in reversed(range(ROUND)):
            differs = any_of(triage.is_open & triage.kinks(row(readings.derivatives, k), 0))
            first = p.where(differs & triage.is_sound(problem, row(readings.within, k)), k, first)
        return self._replace(ray=self.ray + first, is_suspect=first < ROUND)

    def checked(self, problem: Problem, triage: Triage, readings: Reading) -> tuple[Self, Triage]:
        near = row(readings.derivatives, 0)
        spread = reduce(abs(readings.derivatives - repeated(near, ROUND)), [0], "maximum")
        is_suspect = triage.is_open & triage.kinks(near, 0)
        is_sound = triage.is_sound(problem, reduce(readings.within, combiner="maximum"))
        is_kink = is_suspect & is_sound & triage.kinks(near, spread)
        return self._replace(ray=self.ray + 1, is_suspect=constant(False, BOOL)), triage._replace(
            is_open=triage.is_open & ~is_kink,
            limit=where(is_kink, Limit.all(problem.length, NO_DERIVATIVE), triage.limit),
            unsteadiness=triage.unsteadiness + p.where(is_suspect, spread, 0),
        )
