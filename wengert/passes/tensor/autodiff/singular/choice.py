"""Which estimate to believe.

Short steps err by rounding, and long ones by curvature or by passing features of the function. But the rounding is
measured, so the shortest steps that can tell anything are always believed. A longer step takes their place only while
it agrees with all below it, within their errors. That is Lepski's method.
"""

import math
from typing import NamedTuple, Self

from wengert.dialects import primitives as p
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import full
from wengert.dialects.types import F64, I64
from wengert.passes.tensor.autodiff.singular.estimates import MARGIN, Estimate
from wengert.passes.tensor.autodiff.singular.findings import SHARP, Problem
from wengert.passes.tensor.autodiff.singular.records import where
from wengert.passes.tensor.autodiff.singular.steps import DOUBLE, RUNG_RATIO
from wengert.passes.tensor.autodiff.singular.window import Window


class Choice(NamedTuple):
    best: Estimate
    change: Value
    """That of the last estimate."""
    least: Value
    bound: Value
    narrowest: Value
    """The least so far of the likely errors, of the bounds on them, and of the bounds on the gap between the rays."""
    closed: Value
    """For how many rungs the choice has been final."""

    @classmethod
    def start(cls, length: Size) -> Self:
        none, infinite = Estimate.none(length), full([length], math.inf, F64)
        return cls(none, none.change, infinite, infinite, infinite, full([length], 0, I64))

    @property
    def is_open(self) -> Value:
        return p.equal(self.closed, 0)

    def excess(self, new: Estimate) -> Value:
        """The part of a change that no error explains. It is from curvature, or from a feature some way off."""
        return new.change - MARGIN * (self.bound + new.noise + new.lag)

    def after(self, problem: Problem, window: Window, new: Estimate, top: Value, is_past: Value) -> "Choice":
        """`top` is the derivative at the last rung, and `is_past` whether the steps have passed a feature."""
        # An explosion brings noise enough to explain any change. Where it overflows on some rays, others may be flat.
        is_past |= top > 2.0**20 * (self.best.size + self.bound + new.size)
        is_past |= ~self.best.exists & (new.size > 0) & (top > 2.0**40 * (new.size + new.rise))
        is_past |= (window.rung < 0) & (new.rays < self.best.rays)
        counts = self.is_open & new.exists & ~is_past
        # A side may have had no value only because the step was too short.
        is_fresh = counts & (new.rays > self.best.rays)
        least, bound, narrowest = (p.where(is_fresh, math.inf, x) for x in (self.least, self.bound, self.narrowest))
        is_gap_real = new.gap <= MARGIN * narrowest
        new = new._replace(
            may_kink=new.may_kink & (is_gap_real | (new.gap > problem.steps.accuracy * new.size)),
            kinks=new.kinks & is_gap_real,
        )

        # Of steps that are accurate enough the longest is taken, since another mode may cancel where probes do not.
        target = DOUBLE.power(0.46 if problem.subject.nesting else 0.65)
        enough = target * new.size
        if problem.subject.nesting:  # a limit near zero is held against the slope that leads to it
            enough += math.sqrt(target) / 4 * new.rise
        likely = new.noise / 8 + new.lag + p.where(problem.has_soft_guards, new.truncation, new.change / 32)
        is_taken = counts & (likely <= 1.25 * least + enough / 32)
        # However small it is beside its slope, a limit that was known to many digits keeps enough of them to count.
        is_taken &= ~(least < SHARP * new.size) | (new.error <= problem.steps.accuracy / 16 * new.size)

        # Errors as large as the limit explain any change. One that is growing is then at the function's own scale.
        closes = new.is_large & (new.change > 2 * self.change)
        closes |= self._replace(bound=bound).excess(new) > enough
        if not problem.subject.nesting:  # just outside its tolerance, a loop's first trips are erratic
            closes &= p.equal(problem.counts.tolerances, 0) | (problem.steps.rung(new.rung) > RUNG_RATIO * window.width)

        # The best estimate may have counted on a change that does not grow after all.
        is_belied = p.equal(self.best.rung, new.rung + 1) & (new.change < MARGIN * self.best.change)
        truncation = p.where(is_belied, p.maximum(self.best.truncation, self.best.change), self.best.truncation)
        best = self.best._replace(truncation=truncation)

        def lowered(so_far: Value, value: Value) -> Value:
            return p.where(counts, p.minimum(so_far, value), so_far)

        return Choice(
            where(is_taken, new, best),
            new.change,
            lowered(least, likely),
            lowered(bound, new.noise + new.lag + new.change),
            lowered(narrowest, new.gap + new.noise + new.change),
            self.closed + p.cast(closes | is_past | ~self.is_open, I64),
        )
