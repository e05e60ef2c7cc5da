"""What the search carries from one round to the next, and what it ends with."""

from typing import NamedTuple, Self

from wengert.dialects import primitives as p
from wengert.dialects.contraction import reduce
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import full
from wengert.dialects.types import BOOL, F64, I64
from wengert.passes.tensor.autodiff.singular.probe import Reading, every

MARGIN = 8
"""A difference is real if it is this many times the estimate of its error."""
OVERRIDE = 64
"""As `MARGIN`, for a difference that discards the best rung so far."""


class Limit(NamedTuple):
    """For each result: the rung whose limit is to be taken, or -1, and the share of the first ray in it."""

    rung: Value
    share: Value
    """NaN where the convention is not known to hold, and no limit is known well enough."""
    error: Value
    size: Value
    """Of the derivative along the rays. The size is 0 where there is none."""
    is_infinite: Value
    """Whether the derivatives clearly grow without bound."""

    @property
    def slight(self) -> Value:
        """An effect that the error leaves under six digits, and which is not itself most of the derivative."""
        return p.minimum(2.0**20 * self.error, self.size / 16)

    @property
    def is_convention(self) -> Value:
        return (self.rung < 0) & ~p.is_nan(self.share)


class Part(NamedTuple):
    """The part of the point whose derivative is searched for, or -1 for the whole, and what was found for the whole."""

    number: Value
    whole: Limit


class Triage(NamedTuple):
    """What the first two rounds find."""

    values: Value
    convention: Value
    """The results at the point itself, and their derivatives. Until those are read, `values` are the small step's."""
    is_wanted: Value
    """Of each result. For a part, it is whether that has a slight effect, which does not vanish with the step."""
    is_real: Value
    """Whether a part's effect has been much the same at each of these steps, as rounding around a zero is not."""
    is_sound: Value
    """Whether the minute steps were long enough to tell anything."""
    nearby: Value
    ties: Value
    guards: Value
    cancellations: Value
    """The fewest that a probe has met. More of any says that a step was too short."""
    cancellations_at_point: Value

    def after(self, readings: Reading, is_first: Value) -> "Triage":
        """With the counts of a rung. One ray that leaves a guard shows that the others are inside it."""

        def fewest(known: Value, found: Value) -> Value:
            return p.where(every(readings.is_void), known, p.where(is_first, found, p.minimum(known, found)))

        guards = p.where(readings.is_void, most(readings, readings.guards), readings.guards)
        return self._replace(
            ties=fewest(self.ties, most(readings, readings.ties)),
            guards=fewest(self.guards, reduce(guards, combiner="minimum")),
            cancellations=fewest(self.cancellations, most(readings, readings.cancellations)),
        )


class Estimate(NamedTuple):
    """What one rung says of each result."""

    limit: Value
    error: Value
    mismatch: Value
    """Between the chords of the function and its derivatives. A jump makes it large."""
    spread: Value
    """Between the rays. A kink makes it large."""
    rung: Value
    share: Value

    @property
    def is_plateau(self) -> Value:
        return p.equal(self.error + self.spread, 0)

    def has_a_digit(self, size: Value) -> Value:
        return MARGIN * (self.error + self.mismatch) <= p.maximum(abs(self.limit), size)

    def where(self, condition: Value, other: Self) -> "Estimate":
        return Estimate(*(p.where(condition, a, b) for a, b in zip(self, other, strict=True)))


class Ladder(NamedTuple):
    derivatives: Value
    limits: Value
    """Of each ray, at the last rung."""
    change: Value
    earlier_change: Value
    """How far they have moved at each of the last two rungs."""
    size: Value
    """Of the derivatives at the first rung that has any in proportion. It is the only scale for a limit of zero."""
    diverges: Value
    drifts: Value
    jumps: Value
    """Whether the derivatives grow steadily, whether as a root or a logarithm, and whether the chords do."""
    lag: Value
    """The last mismatch, with what rounding could explain."""
    is_garbled: Value
    """Whether cancellation has left derivatives that are steady, and yet are not those of the values."""
    is_refuted: Value
    """Whether the best rung has a kink or a plateau that a later one lacks, so that it is only seen from afar."""
    is_stuck: Value
    """Whether a step has been too short to break a tie. All later ones are, even if rounding breaks it."""
    is_blind: Value
    """Whether every probe has been void."""


def no_limit(length: Size) -> Limit:
    zeros = full([length], 0, F64)
    return Limit(full([length], -1, I64), zeros, zeros, zeros, full([length], False, BOOL))


def most(readings: Reading, counts: Value) -> Value:
    """Over the rays that are not void."""
    return reduce(p.where(readings.is_void, 0, counts), combiner="maximum")
