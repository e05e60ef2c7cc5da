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
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, conform, product, reshape, sizes, zeros_like
from wengert.dialects.types import F64
from wengert.errors import CompileError
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.singular.counting import Counts, counted
from wengert.passes.tensor.autodiff.singular.failures import WithoutEffects
from wengert.passes.tensor.autodiff.singular.findings import CONVENTION, UNKNOWN, Subject, is_rung
from wengert.passes.tensor.autodiff.singular.rays import PARTS, Rays, flattened
from wengert.passes.tensor.autodiff.singular.sites import any_of, every, has_sites
from wengert.passes.tensor.autodiff.singular.steps import RUNG_RATIO, Steps
from wengert.passes.tensor.autodiff.singular.survey import survey
from wengert.passes.tensor.autodiff.singular.tally import number_set
from wengert.passes.tensor.autodiff.singular.trend import repeated
from wengert.passes.tensor.autodiff.singular.watching import require_none
from wengert.passes.tensor.autodiff.singular.widening import wide, widened


def with_limits(
    source: FuncOp, body: Body, plain: Body, count: int, primals: Sequence[Value], outer: Sequence[Value], climbs: bool
) -> Body:
    """`body`, whose first `count` results are differentiated at the `primals`.

    `plain` is the same function with no limits in the derivatives inside it. The probes need none, since their steps
    leave the inner singular points too. `outer` are the variables of the derivatives around this one. Unless the
    search `climbs`, the code is a fraction of the size, and a check ends any call that may need a limit.
    """
    if not has_sites(body):
        return body
    is_changed = False

    def subject_at(point: Sequence[Value], values: Sequence[Value], counts: Counts) -> Subject:
        steps = Steps(min(int(np.finfo(x.dtype).nmant) for x in (*point, *values)))
        pure = region(types_of(point), lambda moved: WithoutEffects(source).inline(plain, moved))
        pure = widened(pure) if steps.is_widened else pure
        eliminate_dead_code(pure)
        parameters = [x for x in pure.captures() if x.dtype.kind == "f" and _depends(x, outer)]
        is_free = len(set(primals) & set(outer)) == len(primals) and len({x.owner for x in primals}) == 1
        moves = any(_depends(x, outer) for x in primals), is_free
        point, is_nested = list(map(wide, point)), plain is not body
        return Subject(source, pure, count, point, values, counts, steps, is_nested, parameters, *moves)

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


def _depends(value: Value, variables: Sequence[Value]) -> bool:
    """Inside regions that are still being built. The argument of a loop or a `vmap` among them is taken to."""
    seen, pending = {value}, [value] if variables else []
    while pending:
        earlier = set(op.needs()) - seen if (op := pending.pop().producer) else set()
        seen |= earlier
        pending += earlier
    arguments = (x for x in seen if x.producer is None and x.dtype.kind == "f")
    return bool(variables) and any(x.depth >= variables[0].depth for x in arguments)


def _resolved(subject: Subject, climbs: bool) -> list[Value]:
    frozen = region((), lambda _: survey(subject, climbs))
    found = emit(Frozen, (), types_of(frozen.yielded), bodies=[frozen])
    outcomes, shares = (assume_shape(x, [PARTS, subject.length]) for x in found)
    is_taken = any_of(p.not_equal(outcomes, CONVENTION))
    if not climbs:
        require_none(number_set(is_taken))
        return list(subject.values)
    return _like_values(subject, branch(is_taken, lambda: _replaced(subject, outcomes, shares), lambda: subject.values))


def _replaced(subject: Subject, outcomes: Value, shares: Value) -> list[Value]:
    """A limit is extrapolated from its rung and the one above, on both sides. A part's convention is at the centre."""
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
            moved = zip(rays.at(ray, p.where(is_centre, 0, subject.steps.rung(rung))), members, strict=True)
            nearby = [p.where(is_member, x, p.stop_gradient(x)) for x, is_member in moved]
            results = Rewriter().inline(subject.body, nearby)[: subject.differentiated]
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
    everything = p.nearby(reduce(flattened([*subject.point, *subject.parameters])))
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
