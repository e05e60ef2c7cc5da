"""What the ladder's best rung means for each result: a limit to take, the convention, or NaN.

A limit counts only if the rays agree on it, the function is continuous, and it differs from the convention. The
convention stands if it is the limit, or at a clear kink, jump or pole. Anything else is unknown.
"""

import math

from wengert.dialects import primitives as p
from wengert.dialects.ir import Value
from wengert.dialects.types import F64
from wengert.passes.tensor.autodiff.singular.counting import Counts
from wengert.passes.tensor.autodiff.singular.findings import MARGIN, OVERRIDE, Estimate, Ladder, Limit, Part, Triage
from wengert.passes.tensor.autodiff.singular.probe import every, is_finite
from wengert.passes.tensor.autodiff.singular.steps import DOUBLE, RUNG_RATIO, Steps


class Judge:
    def __init__(self, counts: Counts, steps: Steps, recounts: bool, part: Part) -> None:
        self.counts, self.steps, self.recounts = counts, steps, recounts
        self.is_overruled = counts.limits > 0
        """Whether an inner derivative has taken a limit, which the probes leave out. They then know no convention."""
        self.part, self.is_part = part, part.number >= 0
        self.has_loops = counts.tolerances + counts.iterations > 0

    def verdict(self, best: Estimate, triage: Triage, ladder: Ladder) -> Limit:
        has_convention = is_finite(triage.convention)
        magnitude = p.maximum(abs(best.limit), ladder.size)
        correction = p.where(has_convention, abs(best.limit - triage.convention), magnitude)
        size = p.minimum(correction, magnitude)
        # Rounding inside the function may blur its chords more than its values show, but not steadily as a jump does.
        mismatch = p.where(ladder.diverges | ladder.jumps, best.mismatch, best.mismatch - self.steps.accuracy * size)
        # Without a loop, only the rounding of the probes can part the rays.
        slack = p.where(self.has_loops, self.steps.slack, DOUBLE.slack)
        is_smooth = p.maximum(best.spread, mismatch) <= MARGIN * best.error + slack * p.where(
            has_convention, size, abs(best.limit)
        )
        # A padded quotient diverges too, but only below a rung at which it is accurate.
        is_padded = best.error <= self.steps.accuracy * p.minimum(size, abs(best.limit) + self.steps.small * size)
        # Below such a rung, noise can drift as a slight cusp does.
        may_be_noise = is_smooth & is_padded & ladder.drifts & (correction > MARGIN * best.error)
        is_smooth &= ~ladder.diverges | (is_padded & ~ladder.drifts)
        # The estimate overstates neither noise nor the error of a loop.
        caution = p.where(self.counts.tolerances > 0, 4, p.where(self.counts.guards > 0, 1, MARGIN, dtype=F64))
        accuracy = self.steps.accuracy / (MARGIN if self.recounts else caution)
        # A loop may leave only the first rung, whose estimate is all curvature if the rays agree far better than that.
        is_curvature = self.is_overruled & self.has_loops & p.equal(best.rung, 2) & (32 * best.spread < best.error)
        is_accurate = p.where(is_curvature, best.error / 32, best.error) <= accuracy * p.maximum(abs(best.limit), size)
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
        # Within a loop's tolerance it may miss much, and be near the limit along these rays only by chance.
        is_unknown |= (
            (self.counts.tolerances > 0)
            & is_smooth
            & (correction > best.spread + best.mismatch)
            & (best.error > self.steps.accuracy / 4 * magnitude)
        )
        # A jump this slight may be the rounding of a constant, as in `sin(2 * pi * (x % 1))`.
        is_slight = (
            ladder.jumps & (best.spread < size / 16) & (best.mismatch < magnitude / 16) & p.equal(self.counts.guards, 0)
        )
        is_unknown |= is_slight & differs & ~is_smooth
        # The convention needs a clear kink, and there is none to fall back on behind an inner limit.
        is_doubtful = ladder.is_refuted | (~ladder.diverges & (best.spread < OVERRIDE / 2 * best.error))
        is_unknown |= ~is_smooth & (self.is_overruled | (is_doubtful & (best.mismatch <= best.spread)))
        is_unknown |= ladder.is_refuted & best.is_plateau & (self.counts.guards > 0)
        is_unknown |= may_be_noise
        is_taken = is_smooth & differs & (best.rung >= 0)
        # Padding leaves the slope at the point in proportion. A padded jump, which looks the same from afar, does not.
        is_steep = has_convention & ladder.diverges & (correction > 2.0**10 * magnitude) & (not self.recounts)
        # Behind a loop's tolerance, a later rung cannot take the place of one at which an inner slope has saturated.
        is_saturated = self.is_overruled & (self.counts.tolerances > 0) & p.equal(best.spread, 0) & (size > 0)
        is_accurate &= ~is_steep & ~is_saturated
        share = p.where(is_taken, p.where(is_accurate, best.share, math.nan), p.where(is_unknown, math.nan, 0))
        # Where noise has hidden one row of a higher derivative, an estimate for another may be good only by chance.
        is_noisy = self.is_overruled & ~self.is_part & ~every(~p.is_nan(share) | ~is_finite(triage.values))
        share = p.where(is_noisy, math.nan, share)
        rung, is_known = p.where(is_taken, best.rung, -1), is_smooth & (best.rung >= 0) & ~p.is_nan(share)
        limit = Limit(rung, share, best.error, p.where(is_known, abs(best.limit), 0), ladder.drifts)
        of_part = self._of_part(limit, best, triage, is_accurate, is_known)
        return Limit(*(p.where(self.is_part, a, b) for a, b in zip(of_part, limit, strict=True)))

    def _of_part(self, limit: Limit, best: Estimate, triage: Triage, is_accurate: Value, is_known: Value) -> Limit:
        """What was found for the whole stands, unless this is better, or shows an effect that neither knows well.

        One with no digit cannot be told from rounding around a zero, unless it has held steady.
        """
        whole, is_garbled, has_tolerance = self.part.whole, p.is_nan(best.share), self.counts.tolerances > 0
        correction = p.where(is_finite(triage.convention), abs(best.limit - triage.convention), 0)
        effect, ulp = p.maximum(abs(best.limit), correction), DOUBLE.power(1) * whole.size
        has_a_digit = (limit.rung >= 0) & (MARGIN * best.error < effect)
        # The last bits of a sum may well hold steady.
        is_rounding = (abs(triage.nearby) <= 16 * ulp) & (abs(triage.nearby) >= ulp / 256) & ~is_garbled
        is_real = ((has_a_digit | triage.is_real) & ~is_rounding) | (has_a_digit & whole.is_convention)
        is_real |= (has_tolerance & (abs(best.limit) > best.error)) | ((self.counts.guards > 0) & (best.rung < 0))
        is_lost = is_real & ~(is_known & is_accurate) & ~limit.is_infinite
        is_lost &= ~(2 * whole.error <= self.steps.accuracy * p.minimum(abs(triage.nearby), effect)) | is_garbled
        is_better = has_a_digit & is_accurate
        if self.recounts:  # a higher derivative may round far worse in another mode than in the probes
            is_better &= triage.is_real | (effect > 256 * ulp)
        else:
            is_better |= OVERRIDE * best.error < whole.error
        is_better &= triage.is_wanted & is_known & (limit.rung >= 0)
        share = p.where(triage.is_wanted & is_lost, math.nan, p.where(is_better, limit.share, 0))
        return limit._replace(rung=p.where(is_better, limit.rung, -1), share=share)
