"""Following a quantity along the rays from short steps to long ones, and extrapolating it to the point."""

import math
from typing import NamedTuple, Self

from wengert.dialects import primitives as p
from wengert.dialects.contraction import reduce
from wengert.dialects.indexing import Span, read, whole
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import broadcast, full, sizes
from wengert.dialects.types import F64
from wengert.passes.tensor.autodiff.singular.rays import RAYS, is_finite
from wengert.passes.tensor.autodiff.singular.steps import DOUBLE, RUNG_RATIO


def largest(by_ray: Value) -> Value:
    """In size, over the rays that have a value."""
    return reduce(p.where(is_finite(by_ray), abs(by_ray), 0), [0], "maximum")


def repeated(vector: Value, rows: Size = RAYS) -> Value:
    return broadcast(vector, [rows, *sizes(vector)], [1])


def exceeds(distances: Value, bounds: Value, least: Value) -> Value:
    """Whether any row is beyond its own bound, and beyond `least` besides."""
    return reduce(abs(distances) > bounds + repeated(least, sizes(distances)[0]), [0], "bitwise_or")


class Extrapolation(NamedTuple):
    """From three rungs in a row. A ray that lacks any of them has NaN."""

    limits: Value
    """Of each ray, along the straight line through the lower two."""
    rises: Value
    """Of that line, from the point to the upper rung."""
    changes: Value
    """How far the upper two lead from those. Curvature makes that 63 times their error."""
    noise: Value
    """A bound on what rounding adds to any ray."""
    top: Value
    """The largest reading at the upper rung."""


class Trend(NamedTuple):
    readings: Value
    limits: Value
    """Of each ray: at the last rung, and extrapolated from the last two."""
    noise: Value
    earlier_noise: Value

    @classmethod
    def start(cls, length: Size) -> Self:
        unknown, zeros = full([RAYS, length], math.nan, F64), full([length], 0, F64)
        return cls(unknown, unknown, zeros, zeros)

    def after(self, both: Value, is_excluded: Value) -> tuple["Trend", Extrapolation]:
        """`both` has the plain readings of the next rung up, and then the jittered ones."""
        plain, jittered = (read(both, [Span(first, 1, RAYS), whole(sizes(both)[1])]) for first in (0, RAYS))
        # Where jitter overflows on one ray it may underflow on the others, and there seem slight.
        is_wild = reduce(is_finite(plain) & ~is_finite(jittered), [0], "bitwise_or")
        noises = p.where(
            repeated(is_excluded | is_wild), math.nan, abs(jittered - plain) / 2 + DOUBLE.power(1) * abs(plain)
        )
        readings, noise = p.where(is_finite(noises), plain, math.nan), largest(noises)
        limits = self.readings + (self.readings - readings) / (RUNG_RATIO - 1)
        changes, most = limits - self.limits, p.maximum(noise, p.maximum(self.noise, self.earlier_noise))
        rises = RUNG_RATIO * (self.readings - self.limits)
        found = Extrapolation(
            p.where(is_finite(changes), self.limits, math.nan), rises, changes, most, largest(readings)
        )
        return Trend(readings, limits, noise, self.noise), found
