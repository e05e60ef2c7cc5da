"""How far the search steps from a point, and the tolerances that go with the precision."""

import math
from typing import NamedTuple

from wengert.dialects import primitives as p
from wengert.dialects.ir import Value
from wengert.dialects.types import F64

RUNG_RATIO = 8
"""Each rung of the ladder has a step this many times shorter than the one above."""
HIGHEST_RUNG = -12
"""Its step is 4e9. The ladder goes above rung 0 only from a point that is all zeros."""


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
    def long(self) -> float:
        """1/16: the step of rung 0."""
        return self.power(1 / 13)

    @property
    def small(self) -> float:
        """1e-6: it leaves the usual guards, and breaks ties by more than rounding."""
        return self.power(0.39)

    def minute(self, starts_at_zero: Value) -> Value:
        """1e-12: it moves an element of a probe by some thousand ulp. From zero, there is no such bound."""
        return p.where(starts_at_zero, self.deepest, DOUBLE.power(0.77))

    @property
    def shortest(self) -> float:
        """6e-14: the last step that moves an element reliably, and the rounding that a derivative gathers."""
        return self.power(0.85)

    @property
    def deepest(self) -> float:
        """5e-32: the last step from a zero."""
        return self.power(2)

    def rung(self, number: Value) -> Value:
        return self.long * p.exp2(-math.log2(RUNG_RATIO) * p.cast(number, F64))

    def rung_of(self, step: float) -> int:
        return round(math.log(self.long / step, RUNG_RATIO))

    def is_deep(self, rung: Value) -> Value:
        """Whether its step may move only the zeros."""
        return rung > self.rung_of(self.shortest)

    @property
    def slack(self) -> float:
        """2e-5: the share by which the rays may differ behind a loop's tolerance, or with constants in float32."""
        return min(self.power(0.31), 2.0**-16)

    @property
    def accuracy(self) -> float:
        """1e-3: the largest share of a limit that its error may be. That is a bound, so mostly far too high."""
        return min(self.power(0.2), 2.0**-7)


DOUBLE = Steps(52)
