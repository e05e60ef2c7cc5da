"""Evaluating a function, and its derivative in one direction, at points near its own.

The direction moves each element in proportion to its own size, and by a share that no other element has. So it breaks
every tie that can be broken, and leaves the signs alone. It takes zeros up and all else towards zero, which is inwards
for most domains.
"""

import math
from collections.abc import Sequence
from copy import copy
from typing import NamedTuple

import numpy as np

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, index, region
from wengert.dialects.contraction import reduce
from wengert.dialects.control import branch
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Span, along, read, row
from wengert.dialects.ir import Body, Operand, Size, Value, types_of
from wengert.dialects.shapes import assume_shape, concatenate, conform, full, iota, product, reshape, shape_of, sizes
from wengert.dialects.types import BOOL, F64
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.annotations import DropAnnotations
from wengert.passes.tensor.autodiff.pushforward import pushforward
from wengert.passes.tensor.autodiff.singular.counting import Counts, counted
from wengert.passes.tensor.autodiff.singular.failures import attempt
from wengert.passes.tensor.autodiff.singular.jitter import jittered
from wengert.passes.tensor.autodiff.singular.sites import any_of, every

RAYS = 5
PARTS = 8
"""The most into which a point is cut, so that one of slight effect can be searched by itself."""
SPARE_ITERATIONS = 2**16
"""A `while` may run this often in a probe, besides 16 times as often as all did at the point itself."""


class Request(NamedTuple):
    ray: Value
    step: Value
    is_jittered: Value
    is_wanted: Value


def request(ray: Size, step: Operand, is_jittered: bool = False, is_wanted: bool | Value = True) -> Request:
    step = step if isinstance(step, Value) else constant(step, F64)
    is_wanted = is_wanted if isinstance(is_wanted, Value) else constant(is_wanted, BOOL)
    return Request(index(ray), step, constant(is_jittered, BOOL), is_wanted)


class Reading(NamedTuple):
    """The values and derivatives are those of all the results, as one vector of doubles. Both are NaN if it is void."""

    values: Value
    derivatives: Value
    is_void: Value
    ties: Value
    """With the kinks, since a tie that remains may mislead only at one of those."""
    guards: Value
    within: Value
    tolerances: Value
    iterations: Value
    """As in `Counts`."""

    def row(self, number: int) -> "Reading":
        """Of a stack of readings."""
        return Reading(*(row(field, number) for field in self))

    def rows(self, first: int, count: int) -> "Reading":
        return Reading(*(read(field, along(field, 0, Span(first, 1, count))) for field in self))


class Rays:
    """A ray is a way to leave a point, and a tangent by which to differentiate there.

    Rays 0 and 1 go along the direction and against it, and have it as their tangent. A limit is taken on those two. The
    tangent of the others has both signs, since a difference of elements hardly sees one that moves them all alike. Ray
    2 goes along the direction again. Rays 3 and 4 turn some elements round, so as to part any two of four neighbours
    and to give any three another median.
    """

    def __init__(self, point: Sequence[Value]) -> None:
        self.point = point
        self.direction: list[Value] = []
        self._other: list[Value] = []
        self._across: list[Value] = []
        self._places: list[Value] = []
        self._parts: list[Value] = []
        start: Size = 0
        total = index(sum(product(sizes(x)) for x in point))
        for number, x in enumerate(map(p.stop_gradient, point)):
            scale, places = _scale(x), reshape(iota(product(sizes(x))) + start, sizes(x))
            by_array = p.where(p.equal(x, 0), index(1 + number % (PARTS - 1)), 0)
            turns = (math.sqrt(5) - 1) / 2 * p.cast(places + 1, F64)
            self.direction.append(scale * _shares(_fraction(turns)))
            # The square keeps any two elements from the same ratio.
            self._other.append(scale * _shares(p.square(_fraction(turns + 0.5))))
            self._across.append(p.where(_fraction(turns) < 0.5, 1, -1) * self._other[-1])
            self._places.append(places)
            self._parts.append(p.where(total <= PARTS, places, by_array))
            start = start + product(sizes(x))

    def at(self, ray: Value, step: Value, side: Size = 0, seed: Value | None = None) -> list[Value]:
        """At the edge of a domain, rays 2 and up keep to the `side` that is open, 1 or -1, and differ in their shares.

        A `seed` jitters the sum.
        """
        is_inside = p.equal(index(side), 0)

        def moved(x: Value, direction: Value, other: Value, places: Value) -> Value:
            is_turned = p.where(ray < 3, p.equal(ray, 1), p.equal(places >> p.maximum(ray - 3, 0) & 1, 1))
            is_turned = p.where((ray < 2) | is_inside, is_turned, index(side) < 0)
            change = p.where(is_turned, -step, step) * p.where((ray < 3) | is_inside, direction, other)
            total = x + change
            return p.where(p.equal(total, x), x, total if seed is None else p.jitter(total, x * change, seed))

        return list(map(moved, self.point, self.direction, self._other, self._places))

    def with_part_moved(self, part: Value, step: Value) -> "Rays":
        """The same rays, from another point."""
        rays, moved = copy(self), zip(self.members(part), self.at(index(0), step), self.point, strict=True)
        rays.point = [p.where(is_member, there, here) for is_member, there, here in moved]
        return rays

    def members(self, part: Value) -> list[Value]:
        """Which elements are in a part. Part -1 is all of them.

        Each element of a small point is a part. Of a larger one, the zeros of each array are a part, since only their
        sizes are guesses, and all other elements are another.
        """
        return [(part < 0) | p.equal(parts, part) for parts in self._parts]

    def is_proper(self, part: Value) -> Value:
        """Whether a part has some of the elements, and not all."""
        flags = flattened(self.members(part)) > 0
        return any_of(flags) & ~every(flags)

    def tangents(self, ray: Value, part: Value) -> list[Value]:
        ways = zip(self.members(part), self.direction, self._across, strict=True)
        return [p.where(is_member, p.where(ray < 2, first, second), 0) for is_member, first, second in ways]

    def zeros(self) -> tuple[Value, Value]:
        """Whether any element of the point is zero, and so suggests no scale, and whether all are."""
        flags = p.equal(p.stop_gradient(flattened(self.point)), 0)
        return any_of(flags), every(flags)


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

    def read(self, ray: Value, step: Value, side: Value, part: Value, seed: Value) -> Reading:
        """Unless the `seed` is 0, the function is jittered."""
        types = types_of(self.body.arguments)
        function = region(types, self._with_counts)
        eliminate_dead_code(function)
        tangents = self.rays.tangents(ray, part)
        derivative = region(types, lambda point: pushforward(function, len(self.results), point, tangents))
        eliminate_dead_code(derivative)
        noisy = region(types, lambda point: jittered(derivative, point, [*derivative.arguments, *tangents], seed))
        plain = region(types, lambda point: DropAnnotations(self.source).inline(noisy, point))
        eliminate_dead_code(plain)
        found, is_void = attempt(plain, self.rays.at(ray, step, side, seed), self.shifted, self.most_iterations)
        count = len(self.results)
        values, counts, derivatives = found[:count], Counts(*found[count:-count]), found[-count:]
        for value, model in zip(values, self.results, strict=True):
            for own, wanted in zip(sizes(value), sizes(model), strict=True):
                is_void = is_void if own is wanted or isinstance(own, int) else is_void | p.not_equal(own, wanted)
        y, dy = self._vectors(values, derivatives, is_void)
        dy = p.where(is_finite(y), dy, math.nan)  # outside its domain, a function may choose a constant NaN
        return Reading(
            y,
            dy,
            is_void,
            counts.ties + counts.kinks,
            counts.guards,
            counts.within,
            counts.tolerances,
            counts.iterations,
        )

    def _with_counts(self, point: Sequence[Value]) -> list[Value]:
        results, counts = counted(self.body, point, self.count, is_probed=True, is_nested=self.is_nested)
        return [*(result for result in results[: self.count] if result.dtype.kind == "f"), *counts]

    def _vectors(self, values: Sequence[Value], derivatives: Sequence[Value], is_void: Value) -> list[Value]:
        """Where it is void they may not even have the right lengths."""
        (length,) = sizes(flattened(self.results))

        def vector(parts: Sequence[Value]) -> Value:
            return conform(flattened(parts), shape_of([length]))

        void = [full([length], math.nan, F64)] * 2
        both = branch(is_void, lambda: void, lambda: [vector(values), vector(derivatives)])
        return [assume_shape(each, [length]) for each in both]
