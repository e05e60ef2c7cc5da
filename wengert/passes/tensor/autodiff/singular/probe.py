"""Evaluating a function, and its derivative by the tangent of a ray, at a step along that ray."""

import math
from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, index, region
from wengert.dialects.control import branch
from wengert.dialects.indexing import Span, along, read, row
from wengert.dialects.ir import Body, Operand, Size, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, conform, full, shape_of, sizes
from wengert.dialects.types import BOOL, F64
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.annotations import DropAnnotations
from wengert.passes.tensor.autodiff.pushforward import pushforward
from wengert.passes.tensor.autodiff.singular.counting import Counts, counted
from wengert.passes.tensor.autodiff.singular.failures import SPARE_ITERATIONS, attempt
from wengert.passes.tensor.autodiff.singular.findings import Subject
from wengert.passes.tensor.autodiff.singular.jitter import jittered
from wengert.passes.tensor.autodiff.singular.nesting import displaced
from wengert.passes.tensor.autodiff.singular.rays import RAYS, ZEROS, Rays, flattened, is_finite
from wengert.passes.tensor.autodiff.singular.records import where

ROUND = 2 * RAYS
"""The most probes that the search asks for at a time."""


class Request(NamedTuple):
    ray: Value
    step: Value
    is_jittered: Value
    is_wanted: Value
    by_zeros: Value
    """Whether only the zeros of the point have a tangent."""


def request(
    ray: Size, step: Operand, is_jittered: bool = False, is_wanted: bool | Value = True, by_zeros: bool = False
) -> Request:
    step = step if isinstance(step, Value) else constant(step, F64)
    is_wanted = is_wanted if isinstance(is_wanted, Value) else constant(is_wanted, BOOL)
    return Request(index(ray), step, constant(is_jittered, BOOL), is_wanted, constant(by_zeros, BOOL))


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
    marks: Value
    displaced: Value
    """As in `Counts`."""
    steep: Value
    """A `Steepness`, as a vector."""

    def without_guards(self, condition: Value) -> "Reading":
        none = self._replace(guards=0 * self.guards, within=self.marks, tolerances=0 * self.tolerances)
        return where(condition, none, self)

    def row(self, number: int) -> "Reading":
        """Of a stack of readings."""
        return Reading(*(row(field, number) for field in self))

    def rows(self, first: int, count: int) -> "Reading":
        return Reading(*(read(field, along(field, 0, Span(first, 1, count))) for field in self))


class Probe(NamedTuple):
    subject: Subject
    rays: Rays

    def read(self, ray: Value, step: Value, side: Value, part: Value, seed: Value) -> Reading:
        """Unless the `seed` is 0, the function is jittered."""
        subject, types = self.subject, types_of(self.subject.point)
        body = region(types, lambda point: displaced(subject.body, point, ray, step, side, p.equal(part, ZEROS)))
        function = region(types, partial(self._with_counts, body))
        eliminate_dead_code(function)
        count, tangents = len(subject.values), self.rays.tangents(ray, part)
        derivative = region(types, lambda point: self._with_slopes(function, point, tangents, step))
        eliminate_dead_code(derivative)
        noisy = region(types, lambda point: jittered(derivative, point, [*derivative.arguments, *tangents, step], seed))
        plain = region(types, lambda point: DropAnnotations(subject.source).inline(noisy, point))
        eliminate_dead_code(plain)
        most_iterations = SPARE_ITERATIONS + 16 * subject.counts.iterations
        found, is_void = attempt(plain, self.rays.at(ray, step, side, seed), [step], most_iterations)
        values, (*derivatives, steep) = found[:count], found[-count - 1 :]
        counts = Counts._make([*found[count + 1 : -count - 1], steep])
        for value, model in zip(values, subject.values, strict=True):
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
            counts.marks,
            counts.displaced,
            counts.steep,
        )

    def _with_counts(self, body: Body, point: Sequence[Value]) -> list[Value]:
        count = self.subject.differentiated
        results, counts = counted(body, point, count, is_probed=True, nesting=self.subject.nesting)
        return [*(result for result in results[:count] if result.dtype.kind == "f"), counts.steep, *counts[:-1]]

    def _with_slopes(self, function: Body, point: Sequence[Value], tangents: list[Value], step: Value) -> list[Value]:
        """The last is the steepness of the guards. No tangent moves an inner point, so that needs the step's too."""
        count = len(self.subject.values) + 1
        found = pushforward(function, count, point, tangents)
        if not self.subject.has_inner_points:
            return found
        by_step = region(types_of([step, *point]), lambda xs: Rewriter({step: xs[0]}).inline(function, xs[1:]))
        return [*found[:-1], pushforward(by_step, count, [step, *point], [constant(1, F64), *tangents])[-1]]

    def _vectors(self, values: Sequence[Value], derivatives: Sequence[Value], is_void: Value) -> list[Value]:
        """Where it is void they may not even have the right lengths."""
        (length,) = sizes(flattened(self.subject.values))

        def vector(parts: Sequence[Value]) -> Value:
            return conform(flattened(parts), shape_of([length]))

        void = [full([length], math.nan, F64)] * 2
        both = branch(is_void, lambda: void, lambda: [vector(values), vector(derivatives)])
        return [assume_shape(each, [length]) for each in both]
