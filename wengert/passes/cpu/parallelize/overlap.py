"""A dependence test: whether two accesses to one buffer, by different iterations of a loop, can be to one element."""

import math
from collections.abc import Container
from typing import NamedTuple

from wengert.dialects.control import Loop
from wengert.dialects.ir import Value
from wengert.dialects.ranges import interval
from wengert.passes.analysis.affine import terms_of


class Offset(NamedTuple):
    """`stride * index + fixed + rest`. The rest is `least` plus a multiple of `grain`, up to `greatest`."""

    stride: int
    fixed: frozenset[tuple[Value, int]]
    """The terms that all iterations share."""
    least: int
    greatest: int
    grain: int

    @classmethod
    def of(cls, offset: Value, op: Loop, inside: Container[Value]) -> "Offset":
        terms = terms_of(offset)
        stride, least = terms.pop(op.index, 0), terms.pop(None, 0)
        fixed, greatest, grain = set(), least, 0
        for value, factor in terms.items():
            assert value is not None
            if value in inside:
                low, high = sorted(factor * end for end in interval(value))
                least, greatest, grain = least + low, greatest + high, math.gcd(grain, factor)
            else:
                fixed.add((value, factor))
        return cls(stride, frozenset(fixed), least, greatest, grain)

    def may_meet(self, other: "Offset", iterations: int) -> bool:
        """They meet if the rests differ by `stride` times the distance between the iterations."""
        if (self.stride, self.fixed) != (other.stride, other.fixed) or not self.stride:
            return True
        stride, grain = abs(self.stride), math.gcd(self.grain, other.grain)
        least, greatest = self.least - other.greatest, self.greatest - other.least
        first, last = max(-(-least // stride), 1 - iterations), min(greatest // stride, iterations - 1)
        if grain:  # the distance must also solve `stride * distance = least`, modulo the grain
            shared = math.gcd(stride, grain)
            if least % shared:
                return False
            period = grain // shared
            first += (least // shared * pow(stride // shared, -1, period) - first) % period
            return any(range(first, last + 1, period)[:2])
        return any(range(first, last + 1)[:2])
