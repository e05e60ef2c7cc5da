"""What only a run of rungs can show: that a derivative diverges or vanishes, or that the function jumps."""

import math
from typing import NamedTuple, Self

from wengert.dialects import primitives as p
from wengert.dialects.contraction import reduce
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import full
from wengert.dialects.types import BOOL, F64, I64
from wengert.passes.tensor.autodiff.singular.choice import Choice
from wengert.passes.tensor.autodiff.singular.estimates import CLEAR, MARGIN, Estimate
from wengert.passes.tensor.autodiff.singular.findings import Problem
from wengert.passes.tensor.autodiff.singular.rays import is_finite
from wengert.passes.tensor.autodiff.singular.steps import DOUBLE, RUNG_RATIO
from wengert.passes.tensor.autodiff.singular.trend import Extrapolation, Trend, exceeds, largest, repeated
from wengert.passes.tensor.autodiff.singular.window import Window


class Decay(NamedTuple):
    """A limit of zero has no digits, so it needs other evidence that its error is small."""

    top: Value
    earlier_top: Value
    """The largest derivative at each of the last two rungs, or NaN if noise hides it."""
    clear_rungs: Value
    """How many have had one that noise does not hide."""
    has_fallen: Value
    """Whether it has fallen, other than as a soft guard's error does. A power seen from further off is void then."""
    is_power: Value
    vanishes: Value
    """Whether it has gone as a power of the step: at the last three rungs, and at any near the best estimate."""
    noisy_rungs: Value
    loudest: Value
    """How many rungs have had noise, and the most that it has come to over a step."""
    is_mild: Value
    """Whether noise grows no faster than the step shrinks, so that it is only that of the function's values."""

    @classmethod
    def start(cls, length: Size) -> Self:
        zeros, no, none = full([length], 0, F64), full([length], False, BOOL), full([length], 0, I64)
        return cls(zeros, zeros, none, no, no, no, none, zeros, no)

    def after(
        self, problem: Problem, window: Window, trend: Trend, found: Extrapolation, before: Choice, after: Choice
    ) -> "Decay":
        top = p.where(found.top > 8 * trend.noise, found.top, math.nan)
        # An offset bends the exponent in proportion to its square. Whole exponents are common, so they get leeway.
        exponent = p.log(self.top / self.earlier_top) / math.log(RUNG_RATIO)
        next_one = p.log(top / self.top) / math.log(RUNG_RATIO)
        tolerance = p.where(abs(exponent - p.rint(exponent)) < exponent / 16, 1 / 16, p.square(exponent) / 512)
        is_power = (exponent > 1 / 64) & (abs(next_one - exponent) < tolerance)
        # From afar, any polynomial looks like a power. That says nothing of a best estimate which is itself from afar.
        best, clear_rungs = after.best, self.clear_rungs + p.cast(is_finite(top), I64)
        is_near = (best.rung <= window.rung + 3) | (clear_rungs <= 3)
        is_near |= best.truncation <= MARGIN * best.noise + best.size / 64
        fades = problem.has_soft_guards & ((4 * top < self.top) | (4 * self.top < self.earlier_top))
        has_fallen = self.has_fallen | ((top < self.top) & ~fades)
        vanishes = self.vanishes | (is_power & is_near & ~has_fallen)

        step = problem.steps.rung(window.rung)
        noisy_rungs = self.noisy_rungs + p.cast(trend.noise > 0, I64)
        loudest = p.maximum(self.loudest, step * trend.noise)
        is_mild = loudest <= 16 * step * p.maximum(trend.noise, trend.earlier_noise / RUNG_RATIO)
        is_mild &= (noisy_rungs > 4) & (after.is_open | (best.noise <= problem.steps.accuracy * found.top))
        is_mild = p.where(before.is_open & (trend.noise > 0), is_mild, self.is_mild)
        return Decay(top, self.top, clear_rungs, has_fallen, is_power, vanishes, noisy_rungs, loudest, is_mild)


class Drift(NamedTuple):
    """The first changes that rise above the noise must grow with the step, or else the limits do not converge."""

    earlier_change: Value
    was_large: Value
    noise: Value
    """The change of the estimate before the last, whether that of the last was large, and its noise."""
    suspects: Value
    """How many changes in a row have been real, though no shorter step has shown them to be from afar."""
    strays: Value
    diverges: Value
    """Whether one of those has failed to grow, and whether they follow a pole or a logarithm."""

    @classmethod
    def start(cls, length: Size) -> Self:
        unknown, no = full([length], math.nan, F64), full([length], False, BOOL)
        return cls(unknown, no, full([length], 0, F64), full([length], 0, I64), no, no)

    def after(self, problem: Problem, window: Window, choice: Choice, new: Estimate, decay: Decay) -> "Drift":
        # The error of a soft guard fades as the step grows, in proportion to whatever it hides from the convention.
        size = p.maximum(new.size + new.rise / RUNG_RATIO, p.where(is_finite(new.correction), new.correction, 0))
        size = p.maximum(size, p.where(problem.is_part, problem.whole.size, 0))
        share = p.where(problem.has_soft_guards, window.width / problem.steps.rung(new.rung), 0)
        rest = p.where(problem.counts.iterations > 0, problem.steps.slack * new.size, 0)
        noise = p.maximum(new.noise, self.noise / RUNG_RATIO**3)  # one that falls faster has been measured too low
        is_suspect = (new.change > MARGIN * (noise + rest + share * size)) & ~(choice.excess(new) > 0)
        is_suspect &= choice.is_open | (self.suspects > 0)
        growth = new.change / choice.change
        strays = (self.suspects > 0) & (growth < 2) & ~decay.is_power
        # A large change that is suddenly gone may have been a feature of the function. Otherwise its value would tell.
        is_value_mute = problem.is_overruled | problem.subject.has_inner_points
        strays |= is_value_mute & choice.is_open & self.was_large & (growth < 1 / 48)
        # A pole that fades as fast as the error of a soft guard is left to the test for jumps.
        is_pole = (abs(growth * self.earlier_change / choice.change - 1) < 1 / 16) & (growth < 1.05)
        is_soft_pole = (growth > 2 / RUNG_RATIO) & (new.change > MARGIN * (new.noise + rest + share * new.rise / 64))
        is_pole &= p.where(problem.has_soft_guards, choice.is_open & is_soft_pole, is_suspect & (self.suspects > 1))
        suspects = p.where(is_suspect, self.suspects + 1, 0)
        return Drift(choice.change, new.is_large, new.noise, suspects, self.strays | strays, self.diverges | is_pole)


class Continuity(NamedTuple):
    trend: Trend
    """Of the function's values."""
    origins: Value
    error: Value
    """Where each ray leads back to, by the most accurate estimate so far."""
    is_past: Value
    """Whether the last estimate leads elsewhere. Its steps have then passed a feature, such as a saturation."""
    may_jump: Value
    jumps: Value
    noise_at_point: Value

    @classmethod
    def start(cls, length: Size) -> Self:
        trend, no = Trend.start(length), full([length], False, BOOL)
        return cls(trend, trend.limits, full([length], math.inf, F64), no, no, no, full([length], 0, F64))

    def after(
        self, problem: Problem, window: Window, values: Value, is_excluded: Value, at_point: Value, slope: Value
    ) -> "Continuity":
        trend, found = self.trend.after(values, is_excluded)
        has_rungs = reduce(is_finite(found.limits), [0], "bitwise_or")
        error = p.where(has_rungs, largest(found.changes) + found.noise, math.inf)
        # The formula outside a guard misses the value inside by at most its slope over the guard's width.
        # So does an inner derivative at equal eigenvalues, which its rule moves apart by about that width.
        is_soft = problem.has_soft_guards | ((problem.counts.marks > 0) & bool(problem.subject.nesting))
        reach = p.where(is_soft, MARGIN, p.where(window.is_off_centre, 1 / 32, 0), dtype=F64)
        excuse = reach * window.width * slope
        excuse += p.where(problem.starts_at_zero, 0, DOUBLE.power(1) * slope)  # the step itself is rounded
        if problem.steps.is_widened:
            excuse += MARGIN * problem.steps.power(1) * (slope + largest(found.limits))
        slight = problem.steps.slack * problem.steps.rung(window.rung + 2) * slope
        is_past = largest(found.limits - self.origins) > CLEAR * (error + self.error) + excuse + slight

        # A shortcut may give a constant to fewer digits than a double has.
        gaps, scale = found.limits - repeated(at_point), p.minimum(slope, abs(at_point))
        allowance = excuse + 2.0**-23 * scale + MARGIN * self.noise_at_point
        may_jump = exceeds(gaps, CLEAR * abs(found.changes), CLEAR * found.noise + allowance)
        may_jump &= (error < 2 * self.error) & ~is_past
        # Constants in float32 are off by as much more than the noise of doubles as they have fewer bits.
        least = max(2.0**16, MARGIN * problem.steps.power(1) / DOUBLE.power(1)) * found.noise
        least += MARGIN * excuse + 2.0**-13 * scale
        jumps = may_jump & exceeds(gaps, 2.0**16 * abs(found.changes), least)
        origins = p.where(repeated(error < self.error), found.limits, self.origins)
        error = p.minimum(error, self.error)
        # The steep slope beside a jump excuses it at the shortest steps. It must be excused where that has faded, too.
        is_apart = largest(origins - repeated(at_point)) > CLEAR * error + allowance
        may_jump |= is_apart & ~is_past & (window.rung >= 0)
        may_jump, jumps = self.may_jump | may_jump, self.jumps | jumps
        return Continuity(trend, origins, error, is_past, may_jump, jumps, self.noise_at_point)
