"""Deciding, for each result of a function, whether its derivatives near a point have a limit that the conventions miss.

The search goes in rounds of up to four probes. Two rounds settle the common cases.

0. A small step and a long one. If as many ties remain, they hold for every argument, as in padding, and mislead nobody.
1. A minute step to each side, and the point itself. The sides may close in on the convention, or show a clear kink.

The rest is a ladder of ever shorter steps along all the rays, since nothing tells the scale of the function. Long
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
from wengert.dialects.indexing import Span, read, row, whole
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import assume_shape, broadcast, full, sizes
from wengert.dialects.types import BOOL, F64, I64
from wengert.passes.tensor.autodiff.singular.counting import Counts
from wengert.passes.tensor.autodiff.singular.probe import Probe, Reading, every

RAYS = 4
"""The last only measures the error. See `Rays`."""
RUNG_RATIO = 8
"""Each step of the ladder is this many times shorter than the one before."""
FIRST_RUNG = 2
"""The round in which the ladder starts."""
MARGIN = 8
"""A difference is real if it is this many times the estimate of its error."""
OVERRIDE = 64
"""The same, for one that discards the best rung so far."""


class Steps(NamedTuple):
    """Steps, as shares of an element's size, and tolerances, for floats with so many bits.

    Each is a power of the rounding error. The comments give those of doubles.
    """

    bits: int

    @property
    def is_widened(self) -> bool:
        """Whether the probes compute with more bits. Their steps still go by those of the program."""
        return self.bits < DOUBLE.bits

    def power(self, share: float) -> float:
        return 2.0 ** -round(share * self.bits)

    @property
    def small(self) -> float:
        """1e-6: it leaves the usual guards, and breaks ties by more than rounding."""
        return self.power(0.39)

    def minute(self, starts_at_zero: Value) -> Value:
        """1e-12: it moves an element of a probe by some thousand ulp. From zero, there is no such bound."""
        return p.where(starts_at_zero, self.deepest, DOUBLE.power(0.77))

    def rung(self, number: Value) -> Value:
        """From 1/16."""
        return self.power(1 / 13) * p.exp2(-math.log2(RUNG_RATIO) * p.cast(number, F64))

    @property
    def noise(self) -> float:
        """6e-14: the rounding that a derivative gathers, and the last step that moves an element reliably."""
        return self.power(0.85)

    @property
    def deepest(self) -> float:
        """5e-32: the last step from a zero."""
        return self.power(2)

    @property
    def slack(self) -> float:
        """2e-5: the share of a correction by which the rays may differ, as they do behind a loop's tolerance."""
        return self.power(0.31)

    @property
    def accuracy(self) -> float:
        """1e-3: the largest estimate of a limit's error. That is the previous rung's, so mostly far too high."""
        return min(self.power(0.2), 2.0**-7)

    def of_round(self, number: Value, ray: Value, starts_at_zero: Value) -> Value:
        first = p.where(p.equal(ray, 0), self.small, p.where(p.equal(ray, 1), 0, self.rung(index(0))))
        second = p.where(ray < 2, self.minute(starts_at_zero), 0)
        return p.where(number < 1, first, p.where(number < FIRST_RUNG, second, self.rung(number - FIRST_RUNG)))


DOUBLE = Steps(52)


class Limit(NamedTuple):
    """For each result: the rung whose limit is to be taken, or -1, and the share of the first ray in it."""

    rung: Value
    share: Value
    """NaN where the convention is not known to hold, and no limit is known well enough."""

    @property
    def is_convention(self) -> Value:
        return (self.rung < 0) & ~p.is_nan(self.share)


class _Triage(NamedTuple):
    """What the first two rounds find."""

    values: Value
    convention: Value
    """The results at the point itself, and their derivatives. Until those are read, `values` are the small step's."""
    is_sound: Value
    """Whether the minute steps were long enough to tell anything."""
    nearby: Value
    ties: Value
    guards: Value
    cancellations: Value
    """The fewest that a probe has met. More of any says that a step was too short."""

    def after(self, readings: Reading, is_first: Value) -> "_Triage":
        """With the counts of a rung. One ray that leaves a guard shows that the others are inside it."""

        def fewest(known: Value, found: Value) -> Value:
            return p.where(every(readings.is_void), known, p.where(is_first, found, p.minimum(known, found)))

        guards = p.where(readings.is_void, _most(readings, readings.guards), readings.guards)
        return self._replace(
            ties=fewest(self.ties, _most(readings, readings.ties)),
            guards=fewest(self.guards, reduce(guards, combiner="minimum")),
            cancellations=fewest(self.cancellations, _most(readings, readings.cancellations)),
        )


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

    def has_a_digit(self, size: Value) -> Value:
        return MARGIN * (self.error + self.mismatch) <= p.maximum(abs(self.limit), size)

    def where(self, condition: Value, other: Self) -> "_Estimate":
        return _Estimate(*(p.where(condition, a, b) for a, b in zip(self, other, strict=True)))


class _Ladder(NamedTuple):
    derivatives: Value
    limits: Value
    """Of each ray, at the last rung."""
    change: Value
    earlier_change: Value
    """How far they have moved at each of the last two rungs."""
    size: Value
    """Of the derivatives at the first rung that has any in proportion. It is the only scale for a limit of zero."""
    diverges: Value
    jumps: Value
    """Whether the derivatives grow steadily, and whether the chords do."""
    lag: Value
    """The last mismatch, with what rounding could explain."""
    is_garbled: Value
    """Whether cancellation has left derivatives that are steady, and yet are not those of the values."""
    is_stuck: Value
    """Whether a step has been too short to break a tie. All later ones are, even if rounding breaks it."""
    is_blind: Value
    """Whether every probe has been void."""


def search(probe: Probe, length: Size, counts: Counts, steps: Steps, recounts: bool) -> Limit:
    """For `length` results. `counts` are those of the real call, and it `recounts` if the probes run other code."""
    return _Search(probe, length, counts, steps, recounts).run()


def no_limit(length: Size) -> Limit:
    return Limit(full([length], -1, I64), full([length], 0, F64))


def _is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def _nearly(a: Value, b: Value) -> Value:
    """More closely than noise repeats itself. `b` is not negative."""
    return abs(a - b) < b / 32


def _falls(before: Value, after: Value) -> Value:
    """By about the square of the steps' ratio, as the error of an extrapolation does."""
    return abs(RUNG_RATIO**2 * after - before) < before / 4


def _largest(by_ray: Value) -> Value:
    """Over the rays that have a value."""
    return reduce(p.where(_is_finite(by_ray), abs(by_ray), 0), [0], "maximum")


def _most(readings: Reading, counts: Value) -> Value:
    """Over the rays that are not void."""
    return reduce(p.where(readings.is_void, 0, counts), combiner="maximum")


def _for_each_ray(vector: Value) -> Value:
    return broadcast(vector, [RAYS, *sizes(vector)], [1])


class _Search:
    def __init__(self, probe: Probe, length: Size, counts: Counts, steps: Steps, recounts: bool) -> None:
        self.probe, self.length, self.counts, self.steps, self.recounts = probe, length, counts, steps, recounts
        self.is_overruled = counts.limits > 0
        """Whether an inner derivative has taken a limit, which the probes leave out. They then know no convention."""
        self.has_zero, self.starts_at_zero = probe.rays.zeros()

    def run(self) -> Limit:
        unknown, by_ray = full([self.length], math.nan, F64), full([RAYS, self.length], math.nan, F64)
        none = no_limit(self.length)
        triage = _Triage(unknown, unknown, constant(False, BOOL), unknown, index(0), index(0), index(0))
        no = full([self.length], False, BOOL)
        flags = constant(False, BOOL), constant(True, BOOL)
        ladder = _Ladder(by_ray, by_ray, unknown, unknown, full([self.length], 0, F64), no, no, unknown, no, *flags)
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
            both = zip(self._first_steps(readings, triage), self._minute_steps(readings, triage), strict=True)
            return [*(p.where(is_first, a, b) for a, b in both), *ladder, *best, *limit]

        return list(
            branch(number < FIRST_RUNG, early, lambda: self._rung(number - FIRST_RUNG, readings, triage, ladder, best))
        )

    def _read(self, number: Value) -> Reading:
        """Each field has a row for each ray."""
        unknown = full([self.length], math.nan, F64)
        void = Reading(unknown, unknown, constant(True, BOOL), index(0), index(0), index(0))

        def reading(ray: Value, *_: object) -> list[Value]:
            step = self.steps.of_round(number, ray, self.starts_at_zero)
            is_wanted = (number > 0) | p.not_equal(ray, -1 if self.recounts else 1)
            is_wanted &= (number >= FIRST_RUNG) | (ray < 3)
            found = branch(is_wanted, lambda: self.probe.read(ray, step), lambda: void)
            return [assume_shape(each, sizes(model)) for each, model in zip(found, void, strict=True)]

        return Reading(*loop(For, RAYS, (), (), reading))

    def _first_steps(self, readings: Reading, triage: _Triage) -> list[Value]:
        probe = Reading(*(row(field, 0) for field in readings))
        at_point = row(readings.ties, 1) if self.recounts else self.counts.ties + self.counts.kinks
        # Rounding may swallow the small step, and so may the tolerance within which eigenvalues count as equal.
        unbroken = p.where(row(readings.is_void, 2), probe.ties, p.minimum(probe.ties, row(readings.ties, 2)))
        is_settled = ~probe.is_void & p.equal(unbroken, at_point) & p.equal(self.counts.guards, 0)
        counts = (p.where(probe.is_void, 0, count) for count in (unbroken, probe.guards, probe.cancellations))
        return [~is_settled, *_Triage(probe.values, triage.convention, triage.is_sound, probe.derivatives, *counts)]

    def _minute_steps(self, readings: Reading, triage: _Triage) -> list[Value]:
        ahead, behind, convention = (row(readings.derivatives, ray) for ray in range(3))
        values = row(readings.values, 2)
        is_other = self.is_overruled
        if self.steps.is_widened:  # a tie that only rounding has made is gone, and with it the convention
            is_other |= row(readings.ties, 2) < self.counts.ties + self.counts.kinks
            is_other |= (self.counts.guards > 0) & p.equal(row(readings.guards, 2), 0)
        convention = p.where(is_other, math.nan, convention)
        drift, gap, rounding = abs(ahead - triage.nearby), abs(ahead - behind), self.steps.noise * abs(ahead)
        # Curvature moves a derivative in proportion to the step. It alone may part the sides from a true convention.
        rise = abs(triage.values - values - self.steps.small * ahead)
        curvature = 4 * drift * self.steps.minute(self.starts_at_zero) / self.steps.small
        curvature = p.where(self._explodes(self.steps.small * drift, rise, values), 0, curvature)
        distance = p.minimum(abs(ahead - convention), abs(behind - convention))
        closes_in = distance <= p.minimum(curvature, gap) + rounding
        # Noise may leave one side in its place. Only a convention near the sides tells that from a kink.
        is_kink = (gap > 256 * (drift + rounding)) & ~(distance > 16 * gap) & ~self.is_overruled

        def at_most(counts: Value, most: Value) -> Value:
            return p.maximum(row(counts, 0), row(counts, 1)) <= most

        fewest = p.minimum(triage.cancellations, row(readings.cancellations, 2))
        is_sound = at_most(readings.ties, triage.ties) & at_most(readings.cancellations, fewest)
        is_sound &= at_most(readings.guards, triage.guards) & (p.equal(self.counts.guards, 0) | (triage.guards < 1))
        is_settled = is_sound & every(closes_in | is_kink | ~_is_finite(values))
        return [~is_settled, *triage._replace(values=values, convention=convention, is_sound=is_sound)]

    def _explodes(self, tangent: Value, chord: Value, values: Value) -> Value:
        """Whether the tangent rises far more over a step than the chord does. That step says nothing of short ones."""
        return tangent > MARGIN * (chord + self.steps.noise * abs(values))

    def _rung(self, rung: Value, readings: Reading, triage: _Triage, ladder: _Ladder, best: _Estimate) -> list[Value]:
        step = self.steps.rung(rung)
        limits = readings.derivatives + (readings.derivatives - ladder.derivatives) / (RUNG_RATIO - 1)
        estimate, resolution, lag = self._estimate(rung, step, readings, triage.values, limits, ladder.limits)
        guards, cancellations = _most(readings, readings.guards), _most(readings, readings.cancellations)
        is_void, triage = every(readings.is_void), triage.after(readings, p.equal(rung, 0))
        # A tie on some rays only is that of a branch, as in `min(max(x, y), x)`.
        is_stuck = ladder.is_stuck | (~is_void & every(readings.is_void | (readings.ties > triage.ties)))
        is_too_short = is_stuck | (cancellations > triage.cancellations)
        # Inside a guard the convention holds. That is no news if the function around the guard has a derivative.
        # Nor is it ever within a loop's tolerance, where the slope of the solution is simply missing.
        has_rung, has_a_digit = best.rung >= 0, best.has_a_digit(ladder.size)
        is_guarded = has_a_digit | self.is_overruled | ((self.counts.tolerances > 0) & has_rung)
        is_guarded &= guards > triage.guards
        is_idle = is_guarded | (is_stuck & ((step < self.steps.noise) | has_a_digit))
        # Without chords, or past a jump, only a digit of the best rung could tell that rounding has garbled this one.
        is_idle |= is_too_short & (self.is_overruled | ladder.jumps) & has_rung & ~has_a_digit

        # The mismatch of a jump grows as the step shrinks. A steady one is from cancellation, or from a rule such as
        # `stop_gradient`. Where an inner derivative has taken a limit, the probes do not know the values at the point.
        mismatch = p.where(self.is_overruled, 0, estimate.mismatch)
        jumps = _nearly(RUNG_RATIO * ladder.lag, lag) & (mismatch > MARGIN * estimate.error) & ~is_too_short
        is_offset = _nearly(ladder.lag, lag) & (mismatch > MARGIN * ladder.change)
        is_garbled = ladder.is_garbled | (is_offset & (cancellations > 0))
        estimate = estimate._replace(
            mismatch=p.where(is_offset, 0, mismatch), share=p.where(is_garbled, math.nan, estimate.share)
        )

        contradiction = p.maximum(abs(estimate.limit - best.limit), abs(estimate.spread - best.spread))
        doubt, best_doubt = estimate.error + estimate.mismatch, best.error + p.where(has_rung, best.mismatch, 0)
        improves = (doubt < best_doubt) & (~has_rung | (contradiction <= MARGIN / 2 * best_doubt)) & ~is_idle
        # Once the error has stopped falling from an accurate rung, a lower one is luck that another mode may lack.
        improves &= (rung <= best.rung + 2) | ~(best_doubt < self.steps.small * abs(best.limit))
        # A step that is too short still knows the slope along itself, so it can show a kink, though nothing else.
        news = p.where(is_too_short, abs(row(limits, 0) - estimate.limit) + 0 * row(limits, 0), contradiction)
        # Derivatives that close in as curvature makes them need no chords, which a large value may blur.
        changes = limits - ladder.limits
        change = _largest(changes)
        converges = (change > 0) & _falls(ladder.change, change) & _falls(ladder.earlier_change, ladder.change)
        blur = p.where(converges & ~is_too_short, 0, resolution * DOUBLE.power(1) / self.steps.power(1))
        least = p.where(jumps, estimate.error, doubt) + blur
        overrides = (OVERRIDE * least < news) & ~is_guarded
        # Rounding inside the function makes minute jumps. They are no news while the derivatives hold steady.
        overrides &= ~(jumps & has_a_digit & (news < best.error))
        # One side served only because the other overflowed, if shorter steps find values there.
        has_both = _is_finite(row(readings.derivatives, 0) + row(readings.derivatives, 1) + estimate.limit)
        overrides |= has_rung & (abs(best.share - 0.5) > 0) & has_both & ~is_too_short & (guards <= triage.guards)
        # An error that falls more slowly than curvature's is partly noise, of which the rung before has less.
        is_noisy = p.equal(best.rung, rung - 1) & (estimate.error > 4 / 3 * best.error / RUNG_RATIO**2) & ~overrides
        best = estimate._replace(rung=p.where(is_noisy, best.rung, rung)).where(improves | overrides, best)

        # A limit that keeps moving by a steady factor follows a power of the step, or its logarithm. Noise does not.
        # The error of a loop that ends ever sooner does, but its chords keep up with it, unlike those of a power.
        grows = _nearly(change * ladder.earlier_change, p.square(ladder.change)) & (change > 0.9 * ladder.change)
        grows &= (change > p.maximum(resolution, self.steps.noise * abs(estimate.limit))) & ~is_too_short
        grows &= ~(abs(row(changes, 0)) > MARGIN * lag) & ~self.is_overruled
        # Below a rung with a digit, what grows faster than the chords of a jump is cancellation.
        grows &= (change < 2 * RUNG_RATIO * ladder.change) | ~has_a_digit
        top = _largest(readings.derivatives + 0 * changes)
        rise = _largest(readings.values - _for_each_ray(triage.values))
        is_top = p.equal(ladder.size, 0) & ~self._explodes(step * top, rise, triage.values)
        ladder = _Ladder(
            readings.derivatives,
            limits,
            change,
            ladder.change,
            p.where(is_top, top, ladder.size),
            (ladder.diverges & ~overrides) | grows,
            (ladder.jumps & ~overrides) | jumps,
            lag,
            is_garbled,
            is_stuck,
            ladder.is_blind & is_void,
        )

        limit = self._verdict(best, triage, ladder)
        # A zero has no scale to go by, so the ladder goes on for as long as shorter steps may still show something.
        is_open = triage.is_sound | every(limit.rung < 0) | ~every(limit.rung < rung - 1)
        seeks_deeper = self.has_zero & is_open & ~is_stuck & (step > self.steps.deepest)
        return [(step > self.steps.noise) | seeks_deeper, *triage, *ladder, *best, *limit]

    def _estimate(
        self, rung: Value, step: Value, readings: Reading, values: Value, limits: Value, earlier: Value
    ) -> tuple[_Estimate, Value, Value]:
        """Also gives the least mismatch that the values could show, and the mismatch before that is taken off.

        At the edge of a domain, one side serves.
        """
        changes = limits - earlier
        has_ahead, has_behind = (_is_finite(row(changes, ray)) for ray in range(2))
        share = p.where(has_ahead, p.where(has_behind, 0.5, 1), p.where(has_behind, 0, math.nan))
        limit = p.where(has_ahead, row(limits, 0), 0) * share + p.where(has_behind, row(limits, 1), 0) * (1 - share)
        error = p.maximum(_largest(changes), self.steps.noise * abs(limit))
        spread = _largest(read(limits - _for_each_ray(limit) + 0 * changes, [Span(0, 1, 3), whole(self.length)]))

        blur = p.where(self.starts_at_zero, 0, 2 * self.steps.power(1) / step)  # of the step, once it is added to `x`

        def mismatch(ray: int, sign: int) -> Value:
            chord = (row(readings.values, ray) - values) / (sign * step)
            return abs(chord - (row(limits, ray) + row(readings.derivatives, ray)) / 2) - blur * abs(row(limits, ray))

        resolution = MARGIN * self.steps.power(1) * abs(values) / step
        worst = p.maximum(p.where(has_ahead, mismatch(0, 1), 0), p.where(has_behind, mismatch(1, -1), 0))
        rungs = broadcast(rung, [self.length])
        return _Estimate(limit, error, p.maximum(worst - resolution, 0), spread, rungs, share), resolution, worst

    def _verdict(self, best: _Estimate, triage: _Triage, ladder: _Ladder) -> Limit:
        has_convention = _is_finite(triage.convention)
        magnitude = p.maximum(abs(best.limit), ladder.size)
        correction = p.where(has_convention, abs(best.limit - triage.convention), magnitude)
        size = p.minimum(correction, magnitude)
        # Rounding inside the function may blur its chords more than its values show, but not steadily as a jump does.
        mismatch = p.where(ladder.diverges | ladder.jumps, best.mismatch, best.mismatch - self.steps.accuracy * size)
        # Without a loop, only the rounding of the probes can part the rays.
        slack = p.where(self.counts.tolerances + self.counts.iterations > 0, self.steps.slack, DOUBLE.slack)
        is_smooth = p.maximum(best.spread, mismatch) <= MARGIN * best.error + slack * size
        # A padded quotient diverges too, but only below a rung at which it is accurate.
        is_smooth &= ~ladder.diverges | (
            best.error <= self.steps.accuracy * p.minimum(size, abs(best.limit) + self.steps.small * size)
        )
        # The estimate overstates neither noise nor the error of a loop.
        accuracy = self.steps.accuracy / (MARGIN if self.recounts else p.where(self.counts.tolerances > 0, 4, 1))
        is_accurate = best.error <= accuracy * p.maximum(abs(best.limit), size)
        # A tolerance makes a jump of its own, which is far smaller than the function's values.
        is_smooth &= is_accurate | ~ladder.jumps | ((self.counts.guards > 0) & (best.mismatch < magnitude))
        # A guard may leave only rungs whose `error` is far too high. The chords then tell how far.
        # They share the error of a loop, and see only the part of it that extrapolation has added.
        seen = p.where(self.counts.tolerances > 0, 2 * RUNG_RATIO, 1) * best.mismatch
        by_chords = p.minimum(best.error, seen + best.spread + best.error / 32)
        error = p.where((self.counts.guards > 0) & (best.mismatch > 0), by_chords, best.error)
        margin = p.where(error > self.steps.small * magnitude, 1, MARGIN, dtype=F64)
        differs = p.where(has_convention, correction > margin * error, ~ladder.diverges)
        # The convention may be as far off as the limit's error, unless there is clearly no limit.
        is_vague = is_smooth & ~ladder.diverges & (error > self.steps.accuracy * p.maximum(magnitude, correction))
        is_unknown = ladder.is_blind | p.where(best.rung < 0, self.is_overruled, has_convention & is_vague)
        is_taken = is_smooth & differs & (best.rung >= 0)
        share = p.where(is_taken, p.where(is_accurate, best.share, math.nan), p.where(is_unknown, math.nan, 0))
        # Where noise has hidden one row of a higher derivative, an estimate for another may be good only by chance.
        is_noisy = self.is_overruled & ~every(~p.is_nan(share) | ~_is_finite(triage.values))
        return Limit(p.where(is_taken, best.rung, -1), p.where(is_noisy, math.nan, share))
