"""Whether two accesses to one buffer can meet, when different trips of a loop make them."""

import math
from collections import Counter
from collections.abc import Container
from typing import NamedTuple

from wengert.dialects.control import Loop
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.ir import Value
from wengert.dialects.ranges import interval

DEEPEST = 12
"""How far arithmetic is looked into. Shared terms would make the walk exponential."""

Terms = Counter[Value | None]
"""A sum: the factor of each value, with the constant under `None`."""


def _terms(value: Value, factor: int, found: Terms, depth: int = 0) -> None:
    op = value.producer
    name = op.primitive.name if isinstance(op, Elementwise) and depth < DEEPEST else None
    if value.constant is not None:
        found[None] += factor * int(value.constant)
    elif op and name in ("add", "subtract", "negative"):
        for position, operand in enumerate(op.inputs):
            _terms(operand, factor if name == "add" or position < len(op.inputs) - 1 else -factor, found, depth + 1)
    elif op and name == "multiply" and any(operand.constant is not None for operand in op.inputs):
        other, scale = sorted(op.inputs, key=lambda operand: operand.constant is not None)
        _terms(other, factor * int(scale.constant), found, depth + 1)
    else:
        found[value] += factor


class Offset(NamedTuple):
    """`stride * index + fixed + rest`. The rest is `least` plus a multiple of `grain`, up to `greatest`."""

    stride: int
    fixed: frozenset[tuple[Value, int]]
    """The terms that all trips share."""
    least: int
    greatest: int
    grain: int

    @classmethod
    def of(cls, offset: Value, op: Loop, inside: Container[Value]) -> "Offset":
        terms: Terms = Counter()
        _terms(offset, 1, terms)
        stride, least = terms.pop(op.index, 0), terms.pop(None, 0)
        fixed, greatest, grain = set(), least, 0
        for value, factor in terms.items():
            if value is not None and factor and value in inside:
                low, high = sorted(factor * end for end in interval(value))
                least, greatest, grain = least + low, greatest + high, math.gcd(grain, factor)
            elif value is not None and factor:
                fixed.add((value, factor))
        return cls(stride, frozenset(fixed), least, greatest, grain)

    def may_meet(self, other: "Offset", trips: int) -> bool:
        """They meet if the rests differ by `stride` times the distance between the trips."""
        if (self.stride, self.fixed) != (other.stride, other.fixed) or not self.stride:
            return True
        stride, grain = abs(self.stride), math.gcd(self.grain, other.grain)
        least, greatest = self.least - other.greatest, self.greatest - other.least
        first, last = max(-(-least // stride), 1 - trips), min(greatest // stride, trips - 1)
        if grain:  # the distance must also solve `stride * distance = least`, modulo the grain
            shared = math.gcd(stride, grain)
            if least % shared:
                return False
            period = grain // shared
            first += (least // shared * pow(stride // shared, -1, period) - first) % period
            return any(range(first, last + 1, period)[:2])
        return any(range(first, last + 1)[:2])
