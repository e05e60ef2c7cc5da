"""Deciding, for each result of a function, whether its derivatives near a point have a limit that the conventions miss.

The search goes in rounds of up to four probes. Two rounds settle the common cases.

0. A small step and a long one. If as many ties remain, they hold for every argument, as in padding, and mislead nobody.
1. A minute step to each side, the point itself, and the small step to the other side. The sides may close in on the
   convention, or show a clear kink.

The rest is a ladder of ever shorter steps along all the rays, since nothing tells the scale of the function. Long
steps err by curvature, and short ones by cancellation. Each rung gives a limit, by extrapolation from the rung before,
and an error, from how far that limit has moved and from how well the function's own values agree with it. The best
rung is kept. A later one that clearly contradicts it has met finer structure, and takes its place.

All that is judged by one derivative along each ray, in which a large effect hides the errors of a slight one. So
the search can be repeated for a *part* of the point: on the same rays, with the derivative by that part alone.
"""

import math
from collections.abc import Sequence
from itertools import islice

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, index
from wengert.dialects.contraction import reduce
from wengert.dialects.control import UNBOUNDED, For, While, branch, loop
from wengert.dialects.indexing import Span, read, row, whole
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import assume_shape, broadcast, full, sizes
from wengert.dialects.types import BOOL, F64
from wengert.passes.tensor.autodiff.singular.counting import Counts
from wengert.passes.tensor.autodiff.singular.findings import (
    MARGIN,
    OVERRIDE,
    Estimate,
    Ladder,
    Limit,
    Part,
    Triage,
    most,
    no_limit,
)
from wengert.passes.tensor.autodiff.singular.probe import Probe, Reading, every, flattened, is_finite
from wengert.passes.tensor.autodiff.singular.steps import DOUBLE, FIRST_RUNG, RAYS, RUNG_RATIO, Steps
from wengert.passes.tensor.autodiff.singular.verdict import Judge

FURTHER = 64
"""A part is also read at this many times the small step, and at the small step over its square."""


def search(probe: Probe, length: Size, counts: Counts, steps: Steps, recounts: bool, part: Part, climbs: bool) -> Limit:
    """For `length` results. `counts` are those of the real call, and it `recounts` if the probes run other code.

    Unless it `climbs` the ladder, what the first two rounds do not settle is unknown.
    """
    return _Search(probe, length, counts, steps, recounts, part).run(climbs)


def _nearly(a: Value, b: Value) -> Value:
    """More closely than noise repeats itself. `b` is not negative."""
    return abs(a - b) < b / 32


def _is_like(a: Value, b: Value) -> Value:
    return abs(a - b) < abs(b) / 4


def _falls(before: Value, after: Value) -> Value:
    """By about the square of the steps' ratio, as the error of an extrapolation does."""
    return abs(RUNG_RATIO**2 * after - before) < before / 4


def _largest(by_ray: Value) -> Value:
    """Over the rays that have a value."""
    return reduce(p.where(is_finite(by_ray), abs(by_ray), 0), [0], "maximum")


def _for_each_ray(vector: Value) -> Value:
    return broadcast(vector, [RAYS, *sizes(vector)], [1])


class _Search(Judge):
    def __init__(self, probe: Probe, length: Size, counts: Counts, steps: Steps, recounts: bool, part: Part) -> None:
        super().__init__(counts, steps, recounts, part)
        self.probe, self.length = probe, length
        self.has_no_chords = self.is_overruled | self.is_part
        """Whether the values that the probes find cannot confirm their derivatives."""
        self.has_zero, self.starts_at_zero = probe.rays.zeros()

    def run(self, climbs: bool) -> Limit:
        unknown, by_ray = full([self.length], math.nan, F64), full([RAYS, self.length], math.nan, F64)
        none = no_limit(self.length)
        no = full([self.length], False, BOOL)
        triage = Triage(unknown, unknown, no, no, constant(False, BOOL), unknown, *[index(0)] * 4)
        flags = constant(False, BOOL), constant(True, BOOL)
        size = full([self.length], 0, F64)
        ladder = Ladder(by_ray, by_ray, unknown, unknown, size, no, no, no, unknown, no, no, *flags)
        best = Estimate(unknown, full([self.length], math.inf, F64), unknown, unknown, none.rung, none.share)
        starts = [constant(True, BOOL), *triage, *ladder, *best, *none]
        rounds = UNBOUNDED if climbs else FIRST_RUNG  # then the index's bounds fold the ladder away
        goes_on, *state = loop(While, rounds, starts, (), lambda number, state, _: self._round(number, state))
        limit = Limit(*state[-len(none) :])
        return limit if climbs else limit._replace(share=p.where(goes_on, math.nan, limit.share))

    def _round(self, number: Value, state: Sequence[Value]) -> list[Value]:
        rest = iter(state[1:])
        triage = Triage(*islice(rest, len(Triage._fields)))
        ladder = Ladder(*islice(rest, len(Ladder._fields)))
        best, limit = Estimate(*islice(rest, len(Estimate._fields))), Limit(*rest)
        readings = self._read(number)

        def early() -> list[Value]:
            is_first = p.equal(number, 0)
            both = zip(self._first_steps(readings, triage), self._minute_steps(readings, triage), strict=True)
            *found, error, size = (p.where(is_first, a, b) for a, b in both)
            return [*found, *ladder, *best, *limit._replace(error=error, size=size)]

        return list(
            branch(number < FIRST_RUNG, early, lambda: self._rung(number - FIRST_RUNG, readings, triage, ladder, best))
        )

    def _read(self, number: Value) -> Reading:
        """Each field has a row for each ray."""
        unknown = full([self.length], math.nan, F64)
        void = Reading(unknown, unknown, constant(True, BOOL), index(0), index(0), index(0))

        def reading(ray: Value, *_: object) -> list[Value]:
            is_first, is_second = p.equal(number, 0), p.equal(number, 1)
            is_wanted = ~is_first | ((ray < 3) & (self.is_part | p.not_equal(ray, -1 if self.recounts else 1)))
            way = p.where(is_second & p.equal(ray, 3), 1, ray)
            step = self.steps.of_round(number, ray, self.starts_at_zero)
            other = p.where(p.equal(ray, 1), FURTHER, FURTHER**-2, dtype=F64) * self.steps.small
            step = p.where(self.is_part & is_first & (ray > 0), other, step)
            found = branch(is_wanted, lambda: self.probe.read(way, step, self.part.number), lambda: void)
            return [assume_shape(each, sizes(model)) for each, model in zip(found, void, strict=True)]

        return Reading(*loop(For, RAYS, (), (), reading))

    def _first_steps(self, readings: Reading, triage: Triage) -> list[Value]:
        probe = Reading(*(row(field, 0) for field in readings))
        at_point = row(readings.ties, 1) if self.recounts else self.counts.ties + self.counts.kinks
        # Rounding may swallow the small step, and so may the tolerance within which eigenvalues count as equal.
        unbroken = p.where(row(readings.is_void, 2), probe.ties, p.minimum(probe.ties, row(readings.ties, 2)))
        is_settled = ~probe.is_void & p.equal(unbroken, at_point) & p.equal(self.counts.guards, 0)
        ties, guards, cancellations = (
            p.where(probe.is_void, 0, n) for n in (unbroken, probe.guards, probe.cancellations)
        )
        is_wanted = ~self.is_part | self._is_slight(readings)
        is_real = _is_like(row(readings.derivatives, 1), probe.derivatives)
        found = triage._replace(values=probe.values, nearby=probe.derivatives, is_wanted=is_wanted, is_real=is_real)
        found = found._replace(ties=ties, guards=guards, cancellations=cancellations)
        goes_on = p.where(self.is_part, ~every(~is_wanted), ~is_settled)
        return [goes_on, *found, *[full([self.length], 0, F64)] * 2]

    def _is_slight(self, readings: Reading) -> Value:
        """Most slight effects are zeros, approached by a power of the step. Those are spared the ladder."""
        near, far, nearer = (abs(row(readings.derivatives, ray)) for ray in range(3))
        is_power = (abs(FURTHER * near - far) < far / 256) | (near <= far / FURTHER**2 * 2)
        is_zero = is_power & p.equal(row(readings.guards, 0) + row(readings.guards, 1), 0)
        # From afar, much else looks like a power. A guard that lies so close shows that these steps are not long.
        is_zero &= (nearer <= 16 * p.chain(near, p.square(near / far))) | (row(readings.guards, 2) > 0)
        is_zero &= ~self.part.whole.is_convention
        is_hidden = self.part.whole.size > 0
        return is_hidden & ~((near >= self.part.whole.slight) & (far >= self.part.whole.slight)) & ~is_zero

    def _minute_steps(self, readings: Reading, triage: Triage) -> list[Value]:
        ahead, behind, convention = (row(readings.derivatives, ray) for ray in range(3))
        # An effect may be large only close by, as inside a padded quotient.
        is_large = (abs(ahead) > 2.0**20 * abs(triage.nearby)) & (abs(triage.nearby) > 0) & _is_like(ahead, convention)
        is_large |= abs(ahead) >= self.part.whole.slight
        is_large &= self.is_part & _is_like(behind, ahead)
        triage = triage._replace(is_wanted=triage.is_wanted & ~is_large)
        values = p.where(triage.is_wanted, row(readings.values, 2), math.nan)
        is_other = self.is_overruled | (self.is_part & ~self.part.whole.is_convention)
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
        # Noise parts the sides too, but it does not give each the same slope at two steps.
        unsteadiness = drift + abs(behind - row(readings.derivatives, 3)) + rounding
        is_kink = (gap > 256 * unsteadiness) & ~(distance > 16 * gap) & ~self.is_overruled

        def at_most(counts: Value, bound: Value) -> Value:
            return p.maximum(row(counts, 0), row(counts, 1)) <= bound

        fewest = p.minimum(triage.cancellations, row(readings.cancellations, 2))
        is_sound = at_most(readings.ties, triage.ties) & at_most(readings.cancellations, fewest)
        is_sound &= at_most(readings.guards, triage.guards) & (p.equal(self.counts.guards, 0) | (triage.guards < 1))
        is_settled = is_sound & every(closes_in | (is_kink & ~self.is_part) | ~is_finite(values))
        triage = triage._replace(
            values=values,
            convention=convention,
            is_sound=is_sound,
            cancellations_at_point=row(readings.cancellations, 2),
        )
        return [
            ~is_settled,
            *triage,
            p.minimum(curvature, gap) + rounding,
            p.where(closes_in & ~is_kink, abs(convention), 0),
        ]

    def _explodes(self, tangent: Value, chord: Value, values: Value) -> Value:
        """Whether the tangent rises far more over a step than the chord does. That step says nothing of short ones."""
        return tangent > MARGIN * (chord + self.steps.noise * abs(values))

    def _rung(self, rung: Value, readings: Reading, triage: Triage, ladder: Ladder, best: Estimate) -> list[Value]:
        step = self.steps.rung(rung)
        limits = readings.derivatives + (readings.derivatives - ladder.derivatives) / (RUNG_RATIO - 1)
        estimate, resolution, lag = self._estimate(rung, step, readings, triage.values, limits, ladder.limits)
        guards, cancellations = most(readings, readings.guards), most(readings, readings.cancellations)
        is_void, triage = every(readings.is_void), triage.after(readings, p.equal(rung, 0))
        # A tie on some rays only is that of a branch, as in `min(max(x, y), x)`.
        is_stuck = ladder.is_stuck | (~is_void & every(readings.is_void | (readings.ties > triage.ties)))
        is_too_short = is_stuck | (cancellations > triage.cancellations)
        # Inside a guard the convention holds. That is no news if the function around the guard has a derivative.
        # Nor is it ever within a loop's tolerance, where the slope of the solution is simply missing.
        has_rung, has_a_digit = best.rung >= 0, best.has_a_digit(ladder.size)
        is_guarded = has_a_digit | self.has_no_chords | ((self.counts.tolerances > 0) & has_rung)
        is_guarded &= guards > triage.guards
        is_idle = is_guarded | (is_stuck & ((step < self.steps.noise) | has_a_digit))
        # Without chords, or past a jump, only a digit of the best rung could tell that rounding has garbled this one.
        is_idle |= is_too_short & (self.has_no_chords | ladder.jumps) & has_rung & ~has_a_digit

        # The mismatch of a jump grows as the step shrinks. A steady one is from cancellation, or from a rule such as
        # `stop_gradient`. Where an inner derivative has taken a limit, the probes do not know the values at the point.
        mismatch = p.where(self.has_no_chords, 0, estimate.mismatch)
        jumps = _nearly(RUNG_RATIO * ladder.lag, lag) & (mismatch > MARGIN * estimate.error) & ~is_too_short
        is_offset = _nearly(ladder.lag, lag) & (mismatch > MARGIN * ladder.change)
        # A mismatch that shorter chords are too coarse to see has not gone away.
        is_lost = p.equal(mismatch, 0) & (best.mismatch > OVERRIDE * best.error) & (resolution > best.mismatch)
        is_garbled = ladder.is_garbled | ((is_offset | is_lost) & (cancellations > 0))
        is_dubious = is_garbled | (self.is_part & (cancellations >= p.maximum(triage.cancellations_at_point, 1)))
        # One iteration gives a first derivative its due, but not a second.
        is_dubious |= self.is_overruled & (self.counts.tolerances > 0) & (guards > 0)
        is_dubious |= self.is_overruled & self._is_too_far(step, readings)
        estimate = estimate._replace(
            mismatch=p.where(is_offset, 0, mismatch), share=p.where(is_dubious, math.nan, estimate.share)
        )

        contradiction = p.maximum(abs(estimate.limit - best.limit), abs(estimate.spread - best.spread))
        doubt, best_doubt = estimate.error + estimate.mismatch, best.error + p.where(has_rung, best.mismatch, 0)
        improves = (doubt < best_doubt) & (~has_rung | (contradiction <= MARGIN / 2 * best_doubt)) & ~is_idle
        improves &= ~(is_too_short & has_a_digit)
        # Once the error has stopped falling from an accurate rung, a lower one is luck that another mode may lack.
        improves &= (rung <= best.rung + 2) | ~(best_doubt < self.steps.small * abs(best.limit))
        # A step that is too short still knows the slope along itself, so it can show a kink, though nothing else.
        news = p.where(is_too_short, abs(row(limits, 0) - estimate.limit) + 0 * row(limits, 0), contradiction)
        # Derivatives that close in as curvature makes them need no chords, which a large value may blur.
        changes = limits - ladder.limits
        change = _largest(changes)
        converges = (change > 0) & _falls(ladder.change, change) & _falls(ladder.earlier_change, ladder.change)
        is_sharp = converges | (self.is_part & (doubt < self.steps.accuracy * abs(estimate.limit)))
        blur = p.where(is_sharp & ~is_too_short, 0, resolution * DOUBLE.power(1) / self.steps.power(1))
        least = p.where(jumps, estimate.error, doubt) + blur
        overrides = (OVERRIDE * least < news) & ~is_guarded
        # Rounding inside the function makes minute jumps. They are no news while the derivatives hold steady.
        overrides &= ~(jumps & has_a_digit & (news < best.error))
        # One side served only because the other overflowed, if shorter steps find values there.
        has_both = is_finite(row(readings.derivatives, 0) + row(readings.derivatives, 1) + estimate.limit)
        overrides |= has_rung & (abs(best.share - 0.5) > 0) & has_both & ~is_too_short & (guards <= triage.guards)
        # What seemed to diverge from afar did not, if a later rung is far better.
        is_fresh = overrides | (improves & (OVERRIDE / 4 * doubt < best_doubt))
        # An error that falls more slowly than curvature's is partly noise, of which the rung before has less.
        is_noisy = p.equal(best.rung, rung - 1) & (estimate.error > 4 / 3 * best.error / RUNG_RATIO**2) & ~overrides
        best = estimate._replace(rung=p.where(is_noisy, best.rung, rung)).where(improves | overrides, best)

        # A limit that keeps moving by a steady factor follows a power of the step, or its logarithm. Noise does not.
        # The error of a loop that ends ever sooner does, but its chords keep up with it, unlike those of a power.
        is_steady = _nearly(change * ladder.earlier_change, p.square(ladder.change)) & (change > 0.9 * ladder.change)
        grows = is_steady & (change > p.maximum(resolution, self.steps.noise * _largest(limits))) & ~is_too_short
        grows &= ~(abs(row(changes, 0)) > MARGIN * lag) & ~self.has_no_chords
        # Below a rung with a digit, what grows faster than the chords of a jump is cancellation.
        grows &= (change < 2 * RUNG_RATIO * ladder.change) | ~has_a_digit
        # Cancellation may make the chords useless, but cannot take a limit ever further, more slowly than a jump.
        recedes = abs(estimate.limit - best.limit) > 0.95 * (change + ladder.change + ladder.earlier_change)
        recedes &= change > self.steps.small * p.maximum(abs(best.limit), ladder.size)
        is_logarithm = _nearly(change, ladder.change)
        recedes &= is_logarithm | (~self.has_loops & (change < RUNG_RATIO / 2 * ladder.change))
        began_early = change < 2 * best.error * (change / ladder.change) ** p.cast(rung - best.rung, F64)
        drifts = is_steady & began_early & (recedes | (grows & is_logarithm))
        top = _largest(readings.derivatives + 0 * changes)
        rise = _largest(readings.values - _for_each_ray(triage.values))
        is_top = p.equal(ladder.size, 0) & ~self._explodes(step * top, rise, triage.values)
        rays_meet = is_finite(estimate.limit) & (OVERRIDE * (estimate.error + estimate.spread) < best.spread)
        refutes = rays_meet | (best.is_plateau & (estimate.error > 0))
        ladder = Ladder(
            readings.derivatives,
            limits,
            change,
            ladder.change,
            p.where(is_top, top, ladder.size),
            (ladder.diverges & ~is_fresh & ~(converges & ~is_guarded)) | grows | drifts,
            (ladder.drifts & ~is_fresh) | drifts,
            (ladder.jumps & ~overrides) | jumps,
            lag,
            is_garbled,
            (ladder.is_refuted & ~overrides) | (refutes & ~is_too_short & (guards <= triage.guards)),
            is_stuck,
            ladder.is_blind & is_void,
        )

        limit = self.verdict(best, triage, ladder)
        # A zero has no scale to go by, so the ladder goes on for as long as shorter steps may still show something.
        is_open = triage.is_sound | every(limit.rung < 0) | ~every(limit.rung < rung - 1)
        seeks_deeper = self.has_zero & is_open & ~is_stuck & (step > self.steps.deepest)
        return [(step > self.steps.noise) | seeks_deeper, *triage, *ladder, *best, *limit]

    def _is_too_far(self, step: Value, readings: Reading) -> Value:
        """Whether the slopes at a rung cannot lead back to the real call's values, as where all has underflowed.

        Those values may hold an inner limit, so they serve only to its accuracy.
        """
        values = p.stop_gradient(flattened(self.probe.results))
        rise = _largest(readings.values - _for_each_ray(values))
        return rise > MARGIN * (step * _largest(readings.derivatives) + self.steps.accuracy * abs(values))

    def _estimate(
        self, rung: Value, step: Value, readings: Reading, values: Value, limits: Value, earlier: Value
    ) -> tuple[Estimate, Value, Value]:
        """Also gives the least mismatch that the values could show, and the mismatch before that is taken off.

        At the edge of a domain, one side serves.
        """
        changes = limits - earlier
        has_ahead, has_behind = (is_finite(row(changes, ray)) for ray in range(2))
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
        return Estimate(limit, error, p.maximum(worst - resolution, 0), spread, rungs, share), resolution, worst
