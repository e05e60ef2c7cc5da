"""How far the search steps from a point in each round, and the tolerances that go with the precision."""

import math
from typing import NamedTuple

from wengert.dialects import primitives as p
from wengert.dialects.builder import index
from wengert.dialects.ir import Value
from wengert.dialects.types import F64

RAYS = 4
"""The last only measures the error. See `Rays`."""
RUNG_RATIO = 8
"""Each step of the ladder is this many times shorter than the one before."""
FIRST_RUNG = 2
"""The round in which the ladder starts."""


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
        second = p.where(ray < 2, self.minute(starts_at_zero), p.where(ray < 3, 0, self.small, dtype=F64))
        return p.where(number < 1, first, p.where(number < FIRST_RUNG, second, self.rung(number - FIRST_RUNG)))


DOUBLE = Steps(52)
