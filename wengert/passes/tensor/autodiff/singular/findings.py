"""What a search is given, and what it ends with."""

from collections.abc import Sequence
from typing import NamedTuple, Self

from wengert.dialects import primitives as p
from wengert.dialects.functions import FuncOp
from wengert.dialects.ir import Body, Size, Value
from wengert.dialects.shapes import full, product, sizes
from wengert.dialects.types import F64, I64
from wengert.passes.tensor.autodiff.singular.counting import Counts
from wengert.passes.tensor.autodiff.singular.records import where
from wengert.passes.tensor.autodiff.singular.steps import DOUBLE, HIGHEST_RUNG, Steps

CONVENTION, NO_DERIVATIVE, ZERO, UNKNOWN, AS_THE_WHOLE = range(HIGHEST_RUNG - 1, HIGHEST_RUNG - 6, -1)
"""The outcomes other than a limit. The convention stands for the first two: it is right, or else nothing is."""
SHARP = 2.0**-26
"""An estimate whose error is this share of it has too many digits to be a coincidence."""


def is_rung(outcome: Value) -> Value:
    return outcome >= HIGHEST_RUNG


class Limit(NamedTuple):
    """Each field has an element for each result."""

    outcome: Value
    """The rung whose limit is to be taken, or another outcome."""
    share: Value
    """Of the side ahead in that limit. The rest is from behind."""
    size: Value
    """Of the derivative along the rays."""
    error: Value
    """A bound on how far that is off. It is 0 where there is no derivative, or none is known."""

    @classmethod
    def all(cls, length: Size, outcome: int) -> Self:
        zeros = full([length], 0, F64)
        return cls(full([length], outcome, I64), zeros, zeros, zeros)

    @property
    def is_convention(self) -> Value:
        return p.equal(self.outcome, CONVENTION) | p.equal(self.outcome, NO_DERIVATIVE)

    @property
    def is_derivative(self) -> Value:
        return p.not_equal(self.outcome, NO_DERIVATIVE) & p.not_equal(self.outcome, UNKNOWN)

    @property
    def is_sharp(self) -> Value:
        return self.error < SHARP * self.size

    def checked_by(self, other: Self) -> Self:
        """What a second climb confirms. One that is unknown is checked only for the kink that its rays hint at."""
        agrees = abs(self.size - other.size) <= 2 * (self.error + other.error) + 2.0**-12 * self.size
        holds = (self.is_convention & other.is_convention) | (self.is_derivative & other.is_derivative & agrees)
        is_kink = p.equal(self.outcome, UNKNOWN) & p.equal(other.outcome, NO_DERIVATIVE)
        return where(holds, self, where(is_kink, other, self.all(sizes(self.size)[0], UNKNOWN)))

    @property
    def slight(self) -> Value:
        """An effect that the error leaves under six digits, or under three if it is much of the derivative."""
        return p.maximum(p.minimum(2.0**20 * self.error, self.size / 16), 2.0**12 * self.error)


class Subject(NamedTuple):
    """A function of doubles with no effects, and no limits inside it, at a point that may be singular."""

    source: FuncOp
    body: Body
    differentiated: int
    """How many of its results are differentiated."""
    point: Sequence[Value]
    values: Sequence[Value]
    counts: Counts
    """The floats among those results, and what was met on the way, in the real call."""
    steps: Steps
    nesting: int
    has_inner_points: bool
    """The order of the derivatives inside it, and whether a step must move the point of one."""
    primals: Sequence[Value] | None
    """The point as the outer derivatives know it, if any may go through the result."""

    @property
    def length(self) -> Size:
        """The number of elements in the results."""
        return sum(product(sizes(value)) for value in self.values)


class Problem(NamedTuple):
    subject: Subject
    has_zero: Value
    starts_at_zero: Value
    """Whether any element of the point is zero, and so suggests no scale, and whether all are."""
    part: Value
    whole: Limit
    """The part of the point whose derivative is searched for, or -1 for all of it, and what was found for all of it."""
    confirms: Value
    """Whether this is a second climb, which is only to check the first."""
    is_last_resort: Value
    """Whether this is a third, which ignores the guards and asks that all the longer steps agree."""
    is_inert: Value
    """Whether the guards are known to hold for all arguments nearby, so that they count for nothing."""

    @property
    def length(self) -> Size:
        return self.subject.length

    @property
    def steps(self) -> Steps:
        return self.subject.steps

    @property
    def counts(self) -> Counts:
        return self.subject.counts.without_guards(self.is_inert)

    @property
    def is_part(self) -> Value:
        return self.part >= 0

    @property
    def steady_step(self) -> float:
        """Up to this, the slopes at a plain kink hardly move. At the small step of float32, curvature would hide it.

        A second derivative needs that step, though, to tell a kink from the shift that a rounded constant makes.
        """
        return self.steps.small if self.subject.nesting else DOUBLE.small

    def is_rounding(self, size: Value) -> Value:
        """Whether a kink of a part is lost in the rounding of the whole's limit, as one of size `cos(pi / 2)` is."""
        return self.is_part & is_rung(self.whole.outcome) & (size <= self.steps.shortest * self.whole.size)

    @property
    def has_soft_guards(self) -> Value:
        """Whether the point is within a loop's tolerance or a padded quotient, whose errors only fade with distance."""
        return self.counts.tolerances + self.counts.paddings > 0

    @property
    def is_overruled(self) -> Value:
        """Whether an inner derivative has taken a limit. The probes leave that out, so they know no convention."""
        return self.counts.limits > 0
