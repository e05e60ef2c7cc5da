"""The ways by which probes leave a point, and the parts into which it is cut.

A direction moves each element in proportion to its own size, and by a share that no other element has. So it breaks
every tie that can be broken, and leaves the signs alone. It takes zeros up and all else towards zero, which is inwards
for most domains.
"""

import math
from collections.abc import Sequence
from copy import copy

from wengert.dialects import primitives as p
from wengert.dialects.builder import index
from wengert.dialects.contraction import reduce
from wengert.dialects.ir import Size, Value
from wengert.dialects.shapes import concatenate, iota, product, reshape, sizes
from wengert.dialects.types import F64, I64
from wengert.passes.tensor.autodiff.singular.sites import any_of, every

RAYS = 5
"""In each of two sets."""
SCATTERED = 2 * RAYS
"""The first of any number of rays that go in pseudo-random directions, with the tangent of ray 0."""
PARTS = 8
"""The most into which a point is cut, so that one of slight effect can be searched by itself."""
_GOLDEN = (math.sqrt(5) - 1) / 2


class Rays:
    """A ray is a way to leave a point, and a tangent by which to differentiate there.

    Rays 0 and 1 go along the direction and against it, and have it as their tangent. A limit is taken on those two. The
    tangent of the others has both signs, since a difference of elements hardly sees one that moves them all alike. Ray
    2 goes along the direction again. Rays 3 and 4 turn some elements round, so as to part any two of four neighbours
    and to give any three another median.

    The next five rays have the same tangents and turns, and move each element by another share.
    """

    def __init__(self, point: Sequence[Value]) -> None:
        self.point = point
        self.direction: list[Value] = []
        self._other: list[Value] = []
        self._across: list[Value] = []
        self._places: list[Value] = []
        self._parts: list[Value] = []
        start: Size = 0
        self._total = index(sum(product(sizes(x)) for x in point))
        for number, x in enumerate(map(p.stop_gradient, point)):
            scale, places = _scale(x), reshape(iota(product(sizes(x))) + start, sizes(x))
            by_array = p.where(p.equal(x, 0), index(1 + number % (PARTS - 1)), 0)
            turns = _GOLDEN * p.cast(places + 1, F64)
            self.direction.append(scale * _shares(_fraction(turns)))
            # The square keeps any two elements from the same ratio.
            self._other.append(scale * _shares(p.square(_fraction(turns + 0.5))))
            self._across.append(p.where(_fraction(turns) < 0.5, 1, -1) * self._other[-1])
            self._places.append(places)
            self._parts.append(p.where(self._total <= PARTS, places, by_array))
            start = start + product(sizes(x))

    def at(self, ray: Value, step: Value, side: Size = 0, seed: Value | None = None) -> list[Value]:
        """At the edge of a domain, rays 2 and up keep to the `side` that is open, 1 or -1, and differ in their shares.

        A `seed` jitters the sum.
        """
        is_inside, number, ray = p.equal(index(side), 0), ray, ray % RAYS

        def moved(x: Value, direction: Value, other: Value, places: Value) -> Value:
            is_turned = p.where(ray < 3, p.equal(ray, 1), p.equal(places >> p.maximum(ray - 3, 0) & 1, 1))
            is_turned = p.where((ray < 2) | is_inside, is_turned, index(side) < 0)
            way = p.where(((ray < 3) | is_inside) ^ (number >= RAYS), direction, other)
            way = p.where(number >= SCATTERED, _scattered(places, number) * direction, p.where(is_turned, -way, way))
            change = step * way
            total = x + change
            return p.where(p.equal(total, x), x, total if seed is None else p.jitter(total, x * change, seed))

        return list(map(moved, self.point, self.direction, self._other, self._places))

    def moved(self, members: Sequence[Value], step: Value) -> "Rays":
        """The same rays, from a point where the `members` have taken a step."""
        rays, moved = copy(self), zip(members, self.at(index(0), step), self.point, strict=True)
        rays.point = [p.where(is_member, there, here) for is_member, there, here in moved]
        return rays

    def members(self, part: Value) -> list[Value]:
        """Which elements are in a part. Part -1 is all of them.

        Each element of a small point is a part. Of a larger one, the zeros of each array are a part, since only their
        sizes are guesses, and all other elements are another.
        """
        return [(part < 0) | p.equal(parts, part) for parts in self._parts]

    @property
    def group_count(self) -> Value:
        """Enough that any two elements are apart in one of the groups."""
        digits = p.cast(p.ceil(p.log2(p.cast(p.maximum(self._total, 1), F64)) / math.log2(PARTS)), I64)
        return PARTS * p.where(self._total <= PARTS, 1, 1 + digits)

    def group(self, number: Value) -> list[Value]:
        """First come the parts, and then the elements whose places have a certain digit in base `PARTS`."""
        weight, digit = p.power(PARTS, p.maximum(number // PARTS - 1, 0)), number % PARTS
        both = zip(self.members(number), self._places, strict=True)
        return [p.where(number < PARTS, of_part, p.equal(places // weight % PARTS, digit)) for of_part, places in both]

    def tangents(self, ray: Value, part: Value) -> list[Value]:
        is_along = (ray % RAYS < 2) | (ray >= SCATTERED)
        ways = zip(self.members(part), self.direction, self._across, strict=True)
        return [p.where(is_member, p.where(is_along, first, second), 0) for is_member, first, second in ways]

    @property
    def is_line(self) -> Value:
        return self._total <= 1

    def zeros(self) -> tuple[Value, Value]:
        """Whether any element of the point is zero, and so suggests no scale, and whether all are."""
        flags = p.equal(p.stop_gradient(flattened(self.point)), 0)
        return any_of(flags), every(flags)


def is_proper(members: Sequence[Value]) -> Value:
    """Whether they are some of the elements, and not all."""
    flags = flattened(members) > 0
    return any_of(flags) & ~every(flags)


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def _scale(x: Value) -> Value:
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
