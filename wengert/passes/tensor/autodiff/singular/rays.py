"""The ways by which probes leave a point, and the parts into which it is cut.

A direction moves each element in proportion to its own size, and by a share that no other element has. So it breaks
every tie that can be broken, and leaves the signs alone. It takes zeros up and all else towards zero, which is inwards
for most domains.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Self

from wengert.dialects import primitives as p
from wengert.dialects.builder import index
from wengert.dialects.contraction import reduce
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import concatenate, iota, product, reshape, sizes
from wengert.dialects.types import F64
from wengert.passes.tensor.autodiff.singular.flags import any_of, every

RAYS = 5
"""In each of two sets."""
SCATTERED = 2 * RAYS
"""The first of any number of rays that go in pseudo-random directions, with the tangent of ray 0."""
PARTS = 8
"""The most into which a point is cut, so that one of slight effect can be searched by itself."""
ZEROS = -2
"""The part that has all the zeros, and no search of its own."""
_GOLDEN = (math.sqrt(5) - 1) / 2


class Ways(NamedTuple):
    """How the elements of an array move.

    A ray is a way to leave a point, and a tangent by which to differentiate there. Rays 0 and 1 go along the direction
    and against it, and have it as their tangent. A limit is taken on those two. The tangent of the others has both
    signs, since a difference of elements hardly sees one that moves them all alike. Ray 2 goes along the direction
    again. Rays 3 and 4 turn some elements round, so as to part any two of four neighbours and to give any three another
    median. The next five rays have the same tangents and turns, and go by the other direction.
    """

    direction: Value
    other: Value
    across: Value
    """The second tangent."""
    places: Value

    @classmethod
    def of(cls, scale: Value, places: Value) -> Self:
        turns = _GOLDEN * p.cast(places + 1, F64)
        other = scale * _shares(p.square(_fraction(turns + 0.5)))  # the square keeps any two from the same ratio
        return cls(scale * _shares(_fraction(turns)), other, p.where(_fraction(turns) < 0.5, other, -other), places)

    def moved(self, x: Value, ray: Value, step: Value, side: Size = 0, seed: Value | None = None) -> Value:
        """At the edge of a domain, rays 2 and up keep to the `side` that is open, 1 or -1, and differ in their shares.

        A `seed` jitters the sum.
        """
        is_inside, k = p.equal(index(side), 0), ray % RAYS
        is_turned = p.where(k < 3, p.equal(k, 1), p.equal(self.places >> p.maximum(k - 3, 0) & 1, 1))
        is_turned = p.where((k < 2) | is_inside, is_turned, index(side) < 0)
        way = p.where(((k < 3) | is_inside) ^ (ray >= RAYS), self.direction, self.other)
        way = p.where(ray >= SCATTERED, _scattered(self.places, ray) * self.direction, p.where(is_turned, -way, way))
        total = x + step * way
        return p.where(p.equal(total, x), x, total if seed is None else p.jitter(total, x * (step * way), seed))


class Rays:
    """Those of all the arrays in a point."""

    def __init__(self, point: Sequence[Value]) -> None:
        self.size = index(sum(product(sizes(x)) for x in point))
        self.point = point
        self.ways: list[Ways] = []
        self._parts: list[Value] = []
        for number, (x, places) in enumerate(zip(map(p.stop_gradient, point), places_of(point), strict=True)):
            by_array = p.where(p.equal(x, 0), index(1 + number % (PARTS - 1)), 0)
            self.ways.append(Ways.of(scale_of(x), places))
            self._parts.append(p.where(self.size <= PARTS, places, by_array))

    def at(self, ray: Value, step: Value, side: Size, seed: Value) -> list[Value]:
        return [ways.moved(x, ray, step, side, seed) for x, ways in zip(self.point, self.ways, strict=True)]

    def members(self, part: Value) -> list[Value]:
        """Which elements are in a part. Part -1 is all of them, and part `ZEROS` those that are zero.

        Each element of a small point is a part. Of a larger one, the zeros of each array are a part, since only their
        sizes are guesses, and all other elements are another.
        """
        return [
            p.equal(part, -1) | p.equal(parts, part) | (p.equal(part, ZEROS) & p.equal(p.stop_gradient(x), 0))
            for x, parts in zip(self.point, self._parts, strict=True)
        ]

    def is_proper(self, part: Value) -> Value:
        """Whether a part has some of the elements, and not all."""
        flags = flattened(self.members(part)) > 0
        return any_of(flags) & ~every(flags)

    def tangents(self, ray: Value, part: Value) -> list[Value]:
        is_along, both = (ray % RAYS < 2) | (ray >= SCATTERED), zip(self.members(part), self.ways, strict=True)
        return [p.where(is_member, p.where(is_along, ways.direction, ways.across), 0) for is_member, ways in both]

    def zeros(self) -> tuple[Value, Value]:
        """Whether any element of the point is zero, and so suggests no scale, and whether all are."""
        flags = p.equal(p.stop_gradient(flattened(self.point)), 0)
        return any_of(flags), every(flags)


def places_of(arrays: Sequence[Value], start: Size = 0) -> Iterator[Value]:
    """The numbers of their elements."""
    for x in arrays:
        yield reshape(iota(product(sizes(x))) + start, sizes(x))
        start = start + product(sizes(x))


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def scale_of(x: Value) -> Value:
    """A zero has the size of its largest neighbour, or 1 if that is more and the neighbours are not all minute."""
    x = p.where(is_finite(x), x, 0) if x.shape else x
    largest = reduce(abs(x), combiner="maximum")
    of_zero = p.where(largest > 0, p.maximum(largest, p.minimum(largest * 2.0**24, 1)), 1)
    return p.where(p.equal(x, 0), of_zero, p.where(is_finite(x), -x, 0))


def _shares(fractions: Value) -> Value:
    """Numbers from 0.5 to 1, with neighbours far apart. Evenly spread ones would keep second differences at zero."""
    return p.exp2(fractions - 1)


def _scattered(places: Value, seed: Value) -> Value:
    """Numbers of either sign, from 1/16 to 1 in size."""
    turns = _fraction(_GOLDEN * p.cast(places, F64) + math.sqrt(2) * p.cast(seed, F64))
    even = 2 * _fraction(2.0**16 * p.square(1 + turns)) - 1
    return p.copysign(p.square(0.25 + 0.75 * abs(even)), even)


def _fraction(x: Value) -> Value:
    return x - p.floor(x)


def flattened(values: Sequence[Value]) -> Value:
    return concatenate([reshape(p.cast(value, F64), [product(sizes(value))]) for value in values])
