"""Deciding, for each result of a function, whether its derivatives near a point have a limit that the conventions miss.

The search goes in rounds of up to three probes. Two rounds settle the common cases.

0. One small step. If as many ties remain, they are ties for every argument, such as padding, and mislead nobody.
1. A minute step to each side, and the point itself. The sides may close in on the convention, or show a clear kink.

The rest is a ladder of ever shorter steps along all three rays, since nothing tells the scale of the function. Long
steps err by curvature, and short ones by cancellation. Each rung gives a limit, by extrapolation from the rung before,
and an error, from how far that limit has moved and from how well the function's own values agree with it. The best
rung is kept. A later one that clearly contradicts it has met finer structure, and takes its place.

The limit counts only if the rays agree on it, the function is continuous, and it differs from the convention.
"""

import math
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple, Self

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, index
from wengert.dialects.contraction import reduce
from wengert.dialects.control import UNBOUNDED, For, While, branch, loop
from wengert.dialects.indexing import row
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import assume_shape, broadcast, full, sizes
from wengert.dialects.types import BOOL, F64, I64
from wengert.passes.tensor.autodiff.singular.counting import Counts
from wengert.passes.tensor.autodiff.singular.probe import Probe, Reading, every

RAYS = 3
RUNG_RATIO = 8
"""Each step of the ladder is this many times shorter than the one before."""
FIRST_RUNG = 2
"""The round in which the ladder starts."""


class Steps(NamedTuple):
    """Steps, as shares of an element's size, and tolerances, for floats with so many bits."""

    bits: int

    def power(self, share: float) -> float:
        """The rounding error to this power, as a power of two."""
        return 2.0 ** -round(share * self.bits)

    def rung(self, number: Value) -> Value:
        return self.power(1 / 13) * p.exp2(-math.log2(RUNG_RATIO) * p.cast(number, F64))

    def of_round(self, number: Value, ray: Value, starts_at_zero: Value) -> Value:
        minute = p.where(starts_at_zero, self.power(2), self.power(0.77))
        first = p.where(p.equal(ray, 0), self.power(0.39), 0)
        second = p.where(ray < 2, minute, 0)
        return p.where(number < 1, first, p.where(number < FIRST_RUNG, second, self.rung(number - FIRST_RUNG)))


class Limit(NamedTuple):
    """For each result: the rung whose limit is to be taken, or -1, and the share of the first ray in it."""

    rung: Value
    share: Value
    """NaN where the convention is wrong but the limit is not known well enough."""


class _Triage(NamedTuple):
    """What the first two rounds find."""

    convention: Value
    """The derivative at the point itself."""
    is_overruled: Value
    """Whether an inner derivative has taken a limit, which the probes leave out. They then know no convention."""
    is_sound: Value
    """Whether the minute steps were long enough to tell anything."""
    nearby: Value
    ties: Value
    """Those that no step breaks."""
    guards: Value
    cancellations: Value
    """The fewest that a probe has met. More of either says that a step was too short."""


class _Estimate(NamedTuple):
    """What one rung says of each result."""

    limit: Value
    error: Value
    mismatch: Value
    """Between the chords of the function and its derivatives. A jump makes it large."""
    spread: Value
    """Between the rays. A kink makes it large."""
    rung: Value
    share: Value

    def where(self, condition: Value, other: Self) -> "_Estimate":
        return _Estimate(*(p.where(condition, a, b) for a, b in zip(self, other, strict=True)))


class _Ladder(NamedTuple):
    derivatives: Value
    limits: Value
    """Of each ray, at the last rung."""
    limit: Value
    change: Value
    earlier_change: Value
    """How that limit has moved over the last two rungs."""
    size: Value
    """Of the derivatives at the top. It is the only scale for a limit of zero."""
    diverges: Value


def search(probe: Probe, values: Value, counts: Counts, bits: int, has_inner_limits: bool) -> Limit:
    """`values` and `counts` are those of the point itself.

    If the function `has_inner_limits`, they come from a version in which inner derivatives take their own limits.
    """
    return _Search(probe, values, counts, Steps(bits), has_inner_limits).run()


def no_limit(length: Size) -> Limit:
    return Limit(full([length], -1, I64), full([length], 0, F64))


def _is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def _largest(by_ray: Value) -> Value:
    """Over the rays that have a value."""
    return reduce(p.where(_is_finite(by_ray), abs(by_ray), 0), [0], "maximum")


def _for_each_ray(vector: Value) -> Value:
    return broadcast(vector, [RAYS, *sizes(vector)], [1])


class _Search:
    def __init__(self, probe: Probe, values: Value, counts: Counts, steps: Steps, has_inner_limits: bool) -> None:
        self.probe, self.values, self.counts, self.steps = probe, values, counts, steps
        self.has_inner_limits = has_inner_limits
        self.starts_at_zero = probe.rays.start_at_zero()
        (self.length,) = sizes(values)

    def run(self) -> Limit:
        unknown, by_ray = full([self.length], math.nan, F64), full([RAYS, self.length], math.nan, F64)
        none = no_limit(self.length)
        triage = _Triage(unknown, constant(False, BOOL), constant(False, BOOL), unknown, index(0), index(0), index(0))
        ladder = _Ladder(by_ray, by_ray, unknown, unknown, unknown, unknown, full([self.length], False, BOOL))
        best = _Estimate(unknown, full([self.length], math.inf, F64), unknown, unknown, *none)
        starts = [constant(True, BOOL), *triage, *ladder, *best, *none]
        results = loop(While, UNBOUNDED, starts, (), lambda number, state, _: self._round(number, state))
        return Limit(*results[-2:])

    def _round(self, number: Value, state: Sequence[Value]) -> list[Value]:
        rest = iter(state[1:])
        triage = _Triage(*islice(rest, len(_Triage._fields)))
        ladder = _Ladder(*islice(rest, len(_Ladder._fields)))
        best, limit = _Estimate(*islice(rest, len(_Estimate._fields))), list(rest)
        readings = self._read(number)

        def early() -> list[Value]:
            is_first = p.equal(number, 0)
            both = zip(self._small_step(readings, triage), self._minute_steps(readings, triage), strict=True)
            return [*(p.where(is_first, a, b) for a, b in both), *ladder, *best, *limit]

        return list(
            branch(number < FIRST_RUNG, early, lambda: self._rung(number - FIRST_RUNG, readings, triage, ladder, best))
        )

    def _read(self, number: Value) -> Reading:
        """Each field has a row for each ray."""
        unknown = full([self.length], math.nan, F64)
        void = Reading(unknown, unknown, constant(True, BOOL), index(0), index(0), index(0))

        def read(ray: Value, *_: object) -> list[Value]:
            step = self.steps.of_round(number, ray, self.starts_at_zero)
            is_wanted = (number > 0) | (ray < 1 + self.has_inner_limits)
            found = branch(is_wanted, lambda: self.probe.read(ray, step), lambda: void)
            return [assume_shape(each, sizes(model)) for each, model in zip(found, void, strict=True)]

        return Reading(*loop(For, RAYS, (), (), read))

    def _small_step(self, readings: Reading, triage: _Triage) -> list[Value]:
        probe = Reading(*(row(field, 0) for field in readings))
        at_point = row(readings.ties, 1) if self.has_inner_limits else self.counts.ties
        is_settled = ~probe.is_void & p.equal(probe.ties, at_point) & p.equal(self.counts.guards, 0)
        counts = (p.where(probe.is_void, 0, count) for count in (probe.ties, probe.guards, probe.cancellations))
        return [
            ~is_settled,
            *_Triage(triage.convention, triage.is_overruled, triage.is_sound, probe.derivatives, *counts),
        ]

    def _minute_steps(self, readings: Reading, triage: _Triage) -> list[Value]:
        ahead, behind, convention = (row(readings.derivatives, ray) for ray in range(RAYS))
        is_overruled = p.not_equal(row(readings.ties, 2), self.counts.ties) & constant(self.has_inner_limits, BOOL)
        convention = p.where(is_overruled, math.nan, convention)
        drift, gap, rounding = abs(ahead - triage.nearby), abs(ahead - behind), self.steps.power(0.88) * abs(ahead)
        distance = p.minimum(abs(ahead - convention), abs(behind - convention))
        closes_in = distance <= p.minimum(self.steps.power(0.33) * drift, 16 * gap) + rounding
        is_kink = gap > 256 * (drift + rounding)

        def at_most(counts: Value, most: Value) -> Value:
            return p.maximum(row(counts, 0), row(counts, 1)) <= most

        fewest = p.minimum(triage.cancellations, row(readings.cancellations, 2))
        is_sound = at_most(readings.ties, triage.ties) & at_most(readings.cancellations, fewest)
        is_sound &= at_most(readings.guards, triage.guards) & (p.equal(self.counts.guards, 0) | (triage.guards < 1))
        is_settled = is_sound & every(closes_in | is_kink | ~_is_finite(self.values))
        return [~is_settled, *triage._replace(convention=convention, is_overruled=is_overruled, is_sound=is_sound)]

    def _rung(self, rung: Value, readings: Reading, triage: _Triage, ladder: _Ladder, best: _Estimate) -> list[Value]:
        step = self.steps.rung(rung)
        limits = readings.derivatives + (readings.derivatives - ladder.derivatives) / (RUNG_RATIO - 1)
        estimate, resolution = self._estimate(rung, step, readings, limits, ladder.limits)
        # Values that are limits themselves are too rough to judge by, and are known to be continuous.
        estimate = estimate._replace(mismatch=p.where(triage.is_overruled, 0, estimate.mismatch))

        ties, guards, cancellations = (
            reduce(p.where(readings.is_void, 0, counts), combiner="maximum") for counts in readings[-3:]
        )
        is_void, is_first = every(readings.is_void), p.equal(rung, 0)
        fewest = {
            name: p.where(is_void, known, p.where(is_first, found, p.minimum(known, found)))
            for name, found in (("guards", guards), ("cancellations", cancellations))
            for known in [getattr(triage, name)]
        }
        triage = triage._replace(**fewest)
        is_too_short = (ties > triage.ties) | (cancellations > triage.cancellations)
        contradiction = p.maximum(abs(estimate.limit - best.limit), abs(estimate.spread - best.spread))
        is_guarded = (guards > triage.guards) & (16 * abs(estimate.limit - triage.convention) <= contradiction)

        doubt, best_doubt = estimate.error + estimate.mismatch, best.error + p.where(best.rung < 0, 0, best.mismatch)
        improves = (doubt < best_doubt) & ((best.rung < 0) | (contradiction <= 4 * best_doubt))
        overrides = (64 * (doubt + resolution) < contradiction) & ~is_too_short & ~is_guarded
        best = estimate.where(improves | overrides, best)

        # A limit that keeps moving by a steady factor follows a power of the step. Noise has no such order.
        change = estimate.limit - ladder.limit
        is_steady = abs(change * ladder.earlier_change - p.square(ladder.change)) < p.square(ladder.change) / 64
        grows = is_steady & (change / ladder.change > 0.9) & (abs(change) > resolution) & ~is_too_short
        size = p.where(_is_finite(ladder.size), ladder.size, _largest(readings.derivatives) + 0 * estimate.limit)
        diverges = (ladder.diverges & ~overrides) | grows
        ladder = _Ladder(readings.derivatives, limits, estimate.limit, change, ladder.change, size, diverges)

        limit = self._verdict(best, triage, ladder)
        # With no scale to go by, the ladder goes on for as long as shorter steps may still show something.
        is_open = triage.is_sound | every(limit.rung < 0) | ~every(limit.rung < rung)
        seeks_deeper = self.starts_at_zero & is_open & (step > self.steps.power(2))
        return [(step > self.steps.power(0.85)) | seeks_deeper, *triage, *ladder, *best, *limit]

    def _estimate(
        self, rung: Value, step: Value, readings: Reading, limits: Value, earlier: Value
    ) -> tuple[_Estimate, Value]:
        """Also gives the least mismatch that the values could show. At the edge of a domain, one side serves."""
        changes = limits - earlier
        has_ahead, has_behind = (_is_finite(row(changes, ray)) for ray in range(2))
        share = p.where(has_ahead, p.where(has_behind, 0.5, 1), p.where(has_behind, 0, math.nan))
        limit = p.where(has_ahead, row(limits, 0), 0) * share + p.where(has_behind, row(limits, 1), 0) * (1 - share)
        error = p.maximum(_largest(changes), self.steps.power(0.85) * abs(limit))
        spread = _largest(limits - _for_each_ray(limit) + 0 * changes)

        def mismatch(ray: int, sign: int) -> Value:
            chord = (row(readings.values, ray) - self.values) / (sign * step)
            return abs(chord - (row(limits, ray) + row(readings.derivatives, ray)) / 2)

        resolution = 8 * self.steps.power(1) * abs(self.values) / step
        worst = p.maximum(p.where(has_ahead, mismatch(0, 1), 0), p.where(has_behind, mismatch(1, -1), 0))
        rungs = broadcast(rung, [self.length])
        return _Estimate(limit, error, p.maximum(worst - resolution, 0), spread, rungs, share), resolution

    def _verdict(self, best: _Estimate, triage: _Triage, ladder: _Ladder) -> Limit:
        convention = triage.convention
        has_convention = _is_finite(convention)
        magnitude = p.maximum(abs(best.limit), ladder.size)
        size = p.where(has_convention, abs(best.limit - convention), magnitude)
        slack = self.steps.power(0.31) * p.minimum(size, magnitude)
        is_smooth = (best.spread <= 8 * best.error + slack) & (best.mismatch <= 8 * best.error + slack)
        is_accurate = best.error <= min(self.steps.power(0.2), 2.0**-7) * p.maximum(abs(best.limit), size)
        is_accurate &= has_convention | ~ladder.diverges
        differs = p.where(has_convention, size > 32 * best.error, is_accurate | triage.is_overruled)
        return Limit(p.where(is_smooth & differs, best.rung, -1), p.where(is_accurate, best.share, math.nan))
