"""Giving a function the limit of its derivatives, where the search finds that the conventions miss it.

The results keep their values, and take their derivatives from a weighted sum of the function at points nearby. The
points and weights are constants, so every mode and every outer transform works as on any other code.
"""

import math
from collections.abc import Sequence

import numpy as np

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, emit, region
from wengert.dialects.contraction import reduce
from wengert.dialects.control import Map, branch, loop
from wengert.dialects.derivatives import Frozen
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Span, read, row
from wengert.dialects.ir import Body, Size, Value, types_of
from wengert.dialects.shapes import assume_shape, conform, product, reshape, sizes, zeros_like
from wengert.dialects.types import F64
from wengert.errors import CompileError
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.singular.counting import Counts, counted
from wengert.passes.tensor.autodiff.singular.failures import WithoutEffects
from wengert.passes.tensor.autodiff.singular.findings import CONVENTION, UNKNOWN, Subject, is_rung
from wengert.passes.tensor.autodiff.singular.flags import any_of, every
from wengert.passes.tensor.autodiff.singular.leaps import with_leaps_marked
from wengert.passes.tensor.autodiff.singular.nesting import displaced, has_inner_points
from wengert.passes.tensor.autodiff.singular.points import has_sites
from wengert.passes.tensor.autodiff.singular.rays import PARTS, Rays, flattened
from wengert.passes.tensor.autodiff.singular.steps import RUNG_RATIO, Steps
from wengert.passes.tensor.autodiff.singular.survey import survey
from wengert.passes.tensor.autodiff.singular.tally import number_set
from wengert.passes.tensor.autodiff.singular.trend import repeated
from wengert.passes.tensor.autodiff.singular.watching import require_none
from wengert.passes.tensor.autodiff.singular.widening import wide, widened


def with_limits(
    source: FuncOp, body: Body, plain: Body, nesting: int, count: int, primals: Sequence[Value] | None, climbs: bool
) -> Body:
    """`body`, whose first `count` results are differentiated. A derivative inside another gives its `primals`.

    `plain` is the same function with no limits in the derivatives inside it, whose order is `nesting`. The probes need
    none, since their steps leave the inner singular points too. Unless the search `climbs`, the code is a fraction of
    the size, and a check ends any call that may need a limit.
    """
    if not has_sites(body):
        return body
    is_changed = False

    def subject_at(point: Sequence[Value], values: Sequence[Value], counts: Counts) -> Subject:
        steps = Steps(min(int(np.finfo(x.dtype).nmant) for x in (*point, *values)))
        pure = region(types_of(point), lambda moved: WithoutEffects(source).inline(plain, moved))
        pure = widened(pure, keeps_tolerances=bool(nesting)) if steps.is_widened else pure
        pure = with_leaps_marked(source, pure, anywhere_inside=True)
        eliminate_dead_code(pure)
        kind = nesting, has_inner_points(pure), primals
        return Subject(source, pure, count, list(map(wide, point)), values, counts, steps, *kind)

    def build(point: Sequence[Value]) -> list[Value]:
        nonlocal is_changed
        results, counts = counted(body, point, count)
        places = [k for k in range(count) if results[k].dtype.kind == "f"]
        is_singular = counts.ties + counts.guards > 0
        if is_changed := is_singular.constant is None or bool(is_singular.constant):
            subject = subject_at(point, [results[k] for k in places], counts)
            found = branch(is_singular, lambda: _resolved(subject, climbs), lambda: subject.values, rare=True)
            for k, result in zip(places, _like_values(subject, found), strict=True):
                results[k] = result
        return results

    try:
        result = region(types_of(body.arguments), build)
    except CompileError:  # a custom rule that clips its cotangent, say, has no forward mode and is no derivative
        return body
    eliminate_dead_code(result)
    return result if is_changed else body


def _resolved(subject: Subject, climbs: bool) -> list[Value]:
    frozen = region((), lambda _: survey(subject, climbs))
    found = emit(Frozen, (), types_of(frozen.yielded), bodies=[frozen])
    outcomes, shares = (assume_shape(x, [PARTS, subject.length]) for x in found)
    is_taken = any_of(p.not_equal(outcomes, CONVENTION))
    if not climbs:
        require_none(number_set(is_taken))
        return list(subject.values)
    pairs = zip(subject.primals or map(p.stop_gradient, subject.point), subject.point, strict=True)
    fixed = [assume_shape(wide(conform(x, y.shape)), sizes(y)) for x, y in pairs]
    found = branch(is_taken, lambda: _replaced(subject, fixed, outcomes, shares), lambda: subject.values)
    return _like_values(subject, found)


def _replaced(subject: Subject, fixed: Sequence[Value], outcomes: Value, shares: Value) -> list[Value]:
    """A limit is extrapolated from its rung and the one above, on both sides. A part's convention is at the centre.

    `fixed` is the point again, as a constant that only an outer derivative moves.
    """
    rays, top = Rays(subject.point), reduce(p.where(is_rung(outcomes), outcomes, 2**31), combiner="minimum") - 1
    points = p.maximum(2 * (reduce(outcomes, combiner="maximum") - top + 1), 0) + 1
    stays = reduce(p.equal(outcomes, CONVENTION), [0], "bitwise_and")
    are_alike = every(p.equal(outcomes, repeated(row(outcomes, 0), PARTS)))
    are_alike &= every(p.equal(shares, repeated(row(shares, 0), PARTS)) | ~is_rung(outcomes))
    zeros = [zeros_like(wide(value)) for value in subject.values]

    def add_point(number: Value, totals: list[Value], _: object) -> Sequence[Value]:
        part, place = number // points, number % points
        rung, ray, is_centre = top + place // 2, place % 2, p.equal(place, points - 1)
        outcome, share = row(outcomes, part), p.where(p.equal(ray, 0), row(shares, part), 1 - row(shares, part))
        factor = p.where(p.equal(outcome, rung), RUNG_RATIO, p.where(p.equal(outcome, rung + 1), -1, 0), dtype=F64)
        of_limit = p.where(is_rung(outcome), factor * share / (RUNG_RATIO - 1), 0)
        weights = p.where(is_centre, p.cast(p.equal(outcome, CONVENTION) & ~stays, F64), of_limit)
        members = rays.members(p.where(are_alike, -1, part))

        def terms() -> list[Value]:
            step, origin = p.where(is_centre, 0, subject.steps.rung(rung)), map(p.where, members, subject.point, fixed)
            nearby = [ways.moved(x, ray, step) for x, ways in zip(origin, rays.ways, strict=True)]
            results = displaced(subject.body, nearby, ray, step)[: subject.differentiated]
            floats = [result for result in results if result.dtype.kind == "f"]
            return [
                p.chain(weight, assume_shape(conform(y, weight.shape), sizes(weight)))
                for weight, y in zip(_split(subject, weights), floats, strict=True)
            ]

        is_used = any_of(p.not_equal(weights, 0)) & any_of(flattened(members) > 0)
        found = branch(is_used, terms, lambda: zeros)
        return [p.accumulate(total, assume_shape(x, sizes(total))) for total, x in zip(totals, found, strict=True)]

    sums = loop(Map, p.where(are_alike, points, PARTS * points), zeros, (), add_point)
    # This has NaN for every derivative of an unknown result, and tells an outer derivative of the limits.
    everything = p.nearby(reduce(flattened(subject.point)))
    unknown = p.chain(
        p.where(p.equal(row(outcomes, 0), UNKNOWN), math.nan, 0, dtype=F64),
        p.exp(p.straight_through(constant(0, F64), everything)),
    )
    parts = zip(subject.values, sums, _split(subject, unknown), _split(subject, stays), strict=True)
    return [
        p.straight_through(value, p.accumulate(p.where(stays, value, 0), p.cast(total + nan, value.dtype)))
        for value, total, nan, stays in parts
    ]


def _like_values(subject: Subject, results: Sequence[Value]) -> list[Value]:
    return [assume_shape(new, sizes(old)) for new, old in zip(results, subject.values, strict=True)]


def _split(subject: Subject, vector: Value) -> list[Value]:
    """The inverse of `flattened`."""
    parts: list[Value] = []
    start: Size = 0
    for value in subject.values:
        length = product(sizes(value))
        parts.append(reshape(read(vector, [Span(start, 1, length)]), sizes(value)))
        start = start + length
    return parts
