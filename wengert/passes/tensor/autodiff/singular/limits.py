"""Giving a function the limit of its derivatives, where the search finds that the conventions miss it.

The results keep their values, and take their derivatives from a weighted sum of the function at points nearby. The
points and weights are constants, so every mode and every outer transform works as on any other code.
"""

from collections.abc import Sequence

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, emit, index, region
from wengert.dialects.contraction import reduce
from wengert.dialects.control import For, Map, branch, loop
from wengert.dialects.derivatives import Frozen
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Span, read, row, whole
from wengert.dialects.ir import Body, Size, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, broadcast, concatenate, conform, product, reshape, sizes, zeros_like
from wengert.dialects.types import F64
from wengert.errors import CompileError
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.singular.counting import Counts, counted
from wengert.passes.tensor.autodiff.singular.failures import WithoutEffects
from wengert.passes.tensor.autodiff.singular.findings import Limit, Part, no_limit
from wengert.passes.tensor.autodiff.singular.probe import PARTS, Probe, Rays, digits, flattened
from wengert.passes.tensor.autodiff.singular.search import search
from wengert.passes.tensor.autodiff.singular.sites import any_of, has_sites
from wengert.passes.tensor.autodiff.singular.steps import RUNG_RATIO, Steps
from wengert.passes.tensor.autodiff.singular.tally import number_set
from wengert.passes.tensor.autodiff.singular.watching import require_none
from wengert.passes.tensor.autodiff.singular.widening import wide, widened


def with_limits(source: FuncOp, body: Body, plain: Body, count: int, outer: Sequence[Value], climbs: bool) -> Body:
    """`body`, whose first `count` results are differentiated.

    `plain` is the same function with no limits in the derivatives inside it. The probes need none, since their steps
    leave the inner singular points too. `outer` are the variables of the derivatives around this one. Unless the
    search `climbs`, the code is a fraction of the size, and a check ends any call that may need a limit.
    """
    if not has_sites(body):
        return body
    is_changed = False

    def build(point: Sequence[Value]) -> list[Value]:
        nonlocal is_changed
        results, counts = counted(body, point, count)
        places = [k for k in range(count) if results[k].dtype.kind == "f"]
        is_singular = counts.ties + counts.guards > 0
        if is_changed := is_singular.constant is None or bool(is_singular.constant):
            limits = _Limits(source, plain, count, point, [results[k] for k in places], outer, climbs)
            for k, result in zip(places, limits.results(is_singular, counts, plain is not body), strict=True):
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


class _Limits:
    def __init__(
        self,
        source: FuncOp,
        body: Body,
        count: int,
        point: Sequence[Value],
        values: Sequence[Value],
        outer: Sequence[Value],
        climbs: bool,
    ) -> None:
        self.climbs = climbs
        self.source, self.count, self.point, self.values = source, count, list(map(wide, point)), values
        self.body = region(types_of(point), lambda moved: WithoutEffects(source).inline(body, moved))
        self.length = sum(product(sizes(value)) for value in values)
        self.steps = Steps(digits([*point, *values]))
        self.body = widened(self.body) if self.steps.is_widened else self.body
        eliminate_dead_code(self.body)
        self.parameters = [x for x in self.body.captures() if x.dtype.kind == "f" and _depends(x, outer)]
        """What an outer derivative moves, and this one does not."""

    def results(self, is_singular: Value, counts: Counts, has_inner_limits: bool) -> list[Value]:
        def resolved() -> list[Value]:
            frozen = region((), lambda _: self._searched(counts, has_inner_limits))
            rungs, shares = emit(Frozen, (), types_of(frozen.yielded), bodies=[frozen])
            rungs, shares = (assume_shape(x, [1 + PARTS, self.length]) for x in (rungs, shares))
            is_taken = any_of((rungs >= 0) | p.is_nan(shares))
            if not self.climbs:
                require_none(number_set(is_taken))
                return list(self.values)
            return self._like_values(branch(is_taken, lambda: self._replaced(rungs, shares), lambda: self.values))

        return self._like_values(branch(is_singular, resolved, lambda: self.values, rare=True))

    def _like_values(self, results: Sequence[Value]) -> list[Value]:
        return [assume_shape(new, sizes(old)) for new, old in zip(results, self.values, strict=True)]

    def _searched(self, counts: Counts, has_inner_limits: bool) -> list[Value]:
        """The rungs and shares, in one row for the whole point and one for each part that needs a limit of its own."""
        rays, none, first_part = Rays(self.point), no_limit(self.length), 1 + bool(self.parameters)

        def search_at(number: Value, carried: Sequence[Value], _: object) -> list[Value]:
            """A convention may be right only for these very parameters, as in `a * f(x)` at `a = 0`. An outer
            derivative needs it to be right nearby too, so there is a second search with them a little aside.
            """
            part = Part(p.maximum(number - first_part, -1), Limit(*carried))
            is_whole = part.number < 0

            def run() -> Limit:
                step = p.where(is_whole & (number > 0), self.steps.rung(index(2)), 0)
                aside = Rays(self.parameters).at(index(0), step)
                shifted = dict(zip(self.parameters, aside, strict=True))
                body = region(types_of(self.point), lambda point: Rewriter(dict(shifted)).inline(self.body, point))
                probe = Probe(
                    self.source, body, self.count, rays, aside, self.values, counts.iterations, has_inner_limits
                )
                recounts = has_inner_limits or bool(aside)
                return search(probe, self.length, counts, self.steps, recounts, part, self.climbs)

            is_needed = is_whole | (any_of(part.whole.slight > 0) & rays.is_proper(part.number))
            limit = Limit(*(assume_shape(x, [self.length]) for x in branch(is_needed, run, lambda: none)))
            is_new = p.where(is_whole, part.whole.is_convention, limit.is_infinite | p.is_nan(limit.share))
            found = Limit(*(p.where(is_new, new, old) for new, old in zip(limit, part.whole, strict=True)))
            return [*found, limit.rung, limit.share]

        *fields, rungs, shares = loop(For, first_part + PARTS, none, (), search_at)
        found, parts = Limit(*fields), [Span(first_part, 1, PARTS), whole(self.length)]

        def rows(of_whole: Value, stack: Value, nothing: int) -> Value:
            of_parts = p.where(broadcast(found.size > 0, [PARTS, self.length], [1]), read(stack, parts), nothing)
            return concatenate([reshape(of_whole, [1, self.length]), of_parts])

        return [rows(p.where(p.is_nan(found.share), -1, found.rung), rungs, -1), rows(found.share, shares, 0)]

    def _replaced(self, rungs: Value, shares: Value) -> list[Value]:
        """A part adds its own limit, and takes away what it has from the whole: that limit, or the convention."""
        rays, first = Rays(self.point), reduce(p.where(rungs < 0, 2**31, rungs), combiner="minimum") - 1
        points = p.maximum(2 * (reduce(rungs, combiner="maximum") - first + 1), 0) + 1
        is_convention = (row(rungs, 0) < 0) & ~p.is_nan(row(shares, 0))
        zeros = [zeros_like(wide(value)) for value in self.values]

        def add_point(number: Value, totals: list[Value], _: object) -> Sequence[Value]:
            part, place = number // points - 1, number % points
            rung, ray, is_centre = first + place // 2, place % 2, p.equal(place, points - 1)

            def weights_in(k: Size) -> Value:
                share, best = p.where(p.equal(ray, 0), row(shares, k), 1 - row(shares, k)), row(rungs, k)
                factor = p.where(p.equal(best, rung), RUNG_RATIO, p.where(p.equal(best, rung + 1), -1, 0), dtype=F64)
                return p.where((best < 0) | is_centre | p.equal(factor, 0), 0, factor * share / (RUNG_RATIO - 1))

            of_whole = p.where(is_convention & is_centre, 1, weights_in(0))
            weights = weights_in(part + 1) - p.where((part >= 0) & (row(rungs, part + 1) >= 0), of_whole, 0)

            def terms() -> list[Value]:
                moved = zip(rays.at(ray, p.where(is_centre, 0, self.steps.rung(rung))), rays.members(part), strict=True)
                nearby = [p.nearby(p.where(is_member, x, p.stop_gradient(x))) for x, is_member in moved]
                results = Rewriter().inline(self.body, nearby)[: self.count]
                floats = [result for result in results if result.dtype.kind == "f"]
                return [
                    p.chain(weight, assume_shape(conform(y, weight.shape), sizes(weight)))
                    for weight, y in zip(self._split(weights), floats, strict=True)
                ]

            found = branch(any_of(p.not_equal(weights, 0)), terms, lambda: zeros)
            return [p.accumulate(total, assume_shape(x, sizes(total))) for total, x in zip(totals, found, strict=True)]

        has_parts = any_of(read(rungs, [Span(1, 1, PARTS), whole(self.length)]) >= 0)
        sums = loop(Map, p.where(has_parts, (1 + PARTS) * points, points), zeros, (), add_point)
        everything = reduce(flattened([*self.point, *self.parameters]))
        unknown = p.chain(
            p.where(p.is_nan(row(shares, 0)), row(shares, 0), 0),
            p.exp(p.straight_through(constant(0, F64), everything)),
        )
        parts = zip(self.values, sums, self._split(unknown), self._split(is_convention), strict=True)
        return [
            p.straight_through(value, p.accumulate(p.where(stays, value, 0), p.cast(total + nan, value.dtype)))
            for value, total, nan, stays in parts
        ]

    def _split(self, vector: Value) -> list[Value]:
        """The inverse of `flattened`."""
        parts: list[Value] = []
        start: Size = 0
        for value in self.values:
            length = product(sizes(value))
            parts.append(reshape(read(vector, [Span(start, 1, length)]), sizes(value)))
            start = start + length
        return parts
