"""Evaluating a function, and its derivative in one direction, at points near its own.

The direction moves each element in proportion to its own size, and by a share that no other element has. So it breaks
every tie that can be broken, and leaves the signs alone. It takes zeros up and all else towards zero, which is inwards
for most domains.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from wengert.dialects import primitives as p
from wengert.dialects.builder import index, region
from wengert.dialects.contraction import reduce
from wengert.dialects.control import branch
from wengert.dialects.functions import FuncOp
from wengert.dialects.ir import Body, Size, Value, types_of
from wengert.dialects.shapes import assume_shape, concatenate, conform, full, iota, product, reshape, shape_of, sizes
from wengert.dialects.types import F64
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.annotations import DropAnnotations
from wengert.passes.tensor.autodiff.pushforward import pushforward
from wengert.passes.tensor.autodiff.singular.counting import Counts, counted
from wengert.passes.tensor.autodiff.singular.failures import attempt
from wengert.passes.tensor.autodiff.singular.sites import any_of

PARTS = 8
"""The most into which a point is cut, so that one of slight effect can be searched by itself."""
SPARE_ITERATIONS = 2**16
"""A `while` may run this often in a probe, besides 16 times as often as all did at the point itself."""


class Reading(NamedTuple):
    """The values and derivatives are those of all the results, as one vector of doubles. Both are NaN if it is void."""

    values: Value
    derivatives: Value
    is_void: Value
    ties: Value
    """With the kinks, since a tie that remains may mislead only at one of those."""
    guards: Value
    cancellations: Value


class Rays:
    """Three ways to leave a point: along the direction, against it, and along another.

    A fourth ray is the first again, with the derivative in a direction across it, where noise is often worse. That
    direction has both signs, since a difference of elements hardly sees one that moves them all alike.
    """

    def __init__(self, point: Sequence[Value]) -> None:
        self.point = point
        self.direction: list[Value] = []
        self._other: list[Value] = []
        self._across: list[Value] = []
        self._parts: list[Value] = []
        start: Size = 1
        total = index(sum(product(sizes(x)) for x in point))
        for number, x in enumerate(map(p.stop_gradient, point)):
            scale, count = _scale(x), product(sizes(x))
            places = reshape(iota(count) + (start - 1), sizes(x))
            self._parts.append(p.where(total <= PARTS, places, p.where(p.equal(x, 0), index(number % PARTS), -1)))
            turns = (math.sqrt(5) - 1) / 2 * p.cast(iota(count) + start, F64)
            self.direction.append(scale * _shares(x, _fraction(turns)))
            # Half a turn gives any three neighbours another median. The square keeps any two from the same ratio.
            self._other.append(scale * _shares(x, p.square(_fraction(turns + 0.5))))
            self._across.append(scale * reshape(p.cast(2 * _fraction(turns + 0.5) - 1, x.dtype), sizes(x)))
            start = start + count

    def at(self, ray: Value, step: Value) -> list[Value]:
        def moved(x: Value, direction: Value, other: Value) -> Value:
            way = p.where(p.equal(ray, 2), other, p.where(p.equal(ray, 1), -direction, direction))
            return p.where(p.equal(step, 0), x, x + p.cast(step, x.dtype) * way)

        return list(map(moved, self.point, self.direction, self._other))

    def members(self, part: Value) -> list[Value]:
        """Which elements are in a part. Part -1 is all of them.

        Each element of a small point is a part. Of a larger one, a part is the zeros of an array, since only their
        sizes are guesses.
        """
        return [(part < 0) | p.equal(parts, part) for parts in self._parts]

    def is_proper(self, part: Value) -> Value:
        """Whether a part has some of the elements, and not all."""
        flags = flattened(self.members(part)) > 0
        return any_of(flags) & ~every(flags)

    def tangents(self, ray: Value, part: Value) -> list[Value]:
        ways = zip(self.members(part), self.direction, self._across, strict=True)
        return [p.where(is_member, p.where(ray < 3, first, second), 0) for is_member, first, second in ways]

    def zeros(self) -> tuple[Value, Value]:
        """Whether any element of the point is zero, and so suggests no scale, and whether all are."""
        flags = p.equal(p.stop_gradient(flattened(self.point)), 0)
        return any_of(flags), every(flags)


def is_finite(x: Value) -> Value:
    return abs(x) < math.inf


def every(flags: Value) -> Value:
    return reduce(flags, combiner="bitwise_and")


def _scale(x: Value) -> Value:
    """A zero has the size of its largest neighbour, or 1 if that is more and the neighbours are not all minute."""
    x = p.where(is_finite(x), x, 0) if x.shape else x
    largest = reduce(abs(x), combiner="maximum")
    of_zero = p.where(largest > 0, p.maximum(largest, p.minimum(largest * 2.0**24, 1)), 1)
    return p.where(p.equal(x, 0), of_zero, p.where(is_finite(x), -x, 0))


def _shares(x: Value, fractions: Value) -> Value:
    """Numbers from 0.5 to 1, with neighbours far apart. Evenly spread ones would keep second differences at zero."""
    return reshape(p.cast(p.exp2(fractions - 1), x.dtype), sizes(x))


def _fraction(x: Value) -> Value:
    return x - p.floor(x)


def flattened(values: Sequence[Value]) -> Value:
    return concatenate([reshape(p.cast(value, F64), [product(sizes(value))]) for value in values])


def digits(values: Sequence[Value]) -> int:
    """The bits of the least precise among them."""
    return min(int(np.finfo(value.dtype).nmant) for value in values)


class Probe:
    """`body` has no effects. `results` are the floats among what it is differentiated for, at the point itself.

    `shifted` are the values around it that are not those of the real call.
    """

    def __init__(
        self,
        source: FuncOp,
        body: Body,
        count: int,
        rays: Rays,
        shifted: Sequence[Value],
        results: Sequence[Value],
        iterations: Value,
        is_nested: bool,
    ) -> None:
        self.source, self.body, self.count, self.rays, self.results = source, body, count, rays, results
        self.shifted, self.is_nested = shifted, is_nested
        self.most_iterations = SPARE_ITERATIONS + 16 * iterations

    def read(self, ray: Value, step: Value, part: Value) -> Reading:
        types = types_of(self.body.arguments)
        function = region(types, self._with_counts)
        eliminate_dead_code(function)
        tangents = self.rays.tangents(ray, part)
        derivative = region(types, lambda point: pushforward(function, len(self.results), point, tangents))
        plain = region(types, lambda point: DropAnnotations(self.source).inline(derivative, point))
        eliminate_dead_code(plain)
        found, is_void, cancellations = attempt(plain, self.rays.at(ray, step), self.shifted, self.most_iterations)
        count = len(self.results)
        values, counts, derivatives = found[:count], Counts(*found[count:-count]), found[-count:]
        for value, model in zip(values, self.results, strict=True):
            for own, wanted in zip(sizes(value), sizes(model), strict=True):
                is_void = is_void if own is wanted or isinstance(own, int) else is_void | p.not_equal(own, wanted)
        y, dy = self._vectors(values, derivatives, is_void)
        dy = p.where(is_finite(y), dy, math.nan)  # outside its domain, a function may choose a constant NaN
        return Reading(y, dy, is_void, counts.ties + counts.kinks, counts.guards, cancellations)

    def _with_counts(self, point: Sequence[Value]) -> list[Value]:
        results, counts = counted(self.body, point, self.count, anywhere_inside=True, is_nested=self.is_nested)
        return [*(result for result in results[: self.count] if result.dtype.kind == "f"), *counts]

    def _vectors(self, values: Sequence[Value], derivatives: Sequence[Value], is_void: Value) -> list[Value]:
        """Where it is void they may not even have the right lengths."""
        (length,) = sizes(flattened(self.results))

        def vector(parts: Sequence[Value]) -> Value:
            return conform(flattened(parts), shape_of([length]))

        void = [full([length], math.nan, F64)] * 2
        both = branch(is_void, lambda: void, lambda: [vector(values), vector(derivatives)])
        return [assume_shape(each, [length]) for each in both]
