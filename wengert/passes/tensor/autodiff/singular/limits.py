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
from wengert.dialects.indexing import Span, read
from wengert.dialects.ir import Body, Size, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import assume_shape, conform, product, reshape, sizes, zeros_like
from wengert.dialects.types import F64
from wengert.errors import CompileError
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.singular.counting import Counts, counted
from wengert.passes.tensor.autodiff.singular.failures import WithoutEffects
from wengert.passes.tensor.autodiff.singular.probe import Probe, Rays, digits, flattened
from wengert.passes.tensor.autodiff.singular.search import RUNG_RATIO, Limit, Steps, no_limit, search
from wengert.passes.tensor.autodiff.singular.sites import any_of, has_sites
from wengert.passes.tensor.autodiff.singular.widening import wide, widened


def with_limits(source: FuncOp, body: Body, plain: Body, count: int, outer: Sequence[Value]) -> Body:
    """`body`, whose first `count` results are differentiated.

    `plain` is the same function with no limits in the derivatives inside it. The probes need none, since their steps
    leave the inner singular points too. `outer` are the variables of the derivatives around this one.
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
            limits = _Limits(source, plain, count, point, [results[k] for k in places], outer)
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
    ) -> None:
        self.source, self.count, self.point, self.values = source, count, list(map(wide, point)), values
        self.body = region(types_of(point), lambda moved: WithoutEffects(source).inline(body, moved))
        self.steps = Steps(digits([*point, *values]))
        self.body = widened(self.body) if self.steps.is_widened else self.body
        eliminate_dead_code(self.body)
        self.parameters = [x for x in self.body.captures() if x.dtype.kind == "f" and _depends(x, outer)]
        """What an outer derivative moves, and this one does not."""

    def results(self, is_singular: Value, counts: Counts, has_inner_limits: bool) -> list[Value]:
        length = sum(product(sizes(value)) for value in self.values)

        def search_at(number: Value, found: Sequence[Value], _: object) -> list[Value]:
            """A convention may be right only for these very parameters, as in `a * f(x)` at `a = 0`. An outer
            derivative needs it to be right nearby too, so there is a second search with them a little aside.
            """
            aside = Rays(self.parameters).at(index(0), p.where(number > 0, self.steps.rung(index(2)), 0))
            shifted = dict(zip(self.parameters, aside, strict=True))
            body = region(types_of(self.point), lambda point: Rewriter(dict(shifted)).inline(self.body, point))
            probe = Probe(
                self.source, body, self.count, Rays(self.point), aside, self.values, counts.iterations, has_inner_limits
            )
            limit = search(probe, length, counts, self.steps, has_inner_limits or bool(aside))
            return [p.where(Limit(*found).is_convention, new, old) for new, old in zip(limit, found, strict=True)]

        def find() -> Sequence[Value]:
            return loop(For, 1 + bool(self.parameters), no_limit(length), (), search_at)

        frozen = region((), lambda _: branch(is_singular, find, lambda: no_limit(length), rare=True))
        limit = Limit(*(assume_shape(x, [length]) for x in emit(Frozen, (), types_of(frozen.yielded), bodies=[frozen])))
        is_taken = is_singular & any_of(~limit.is_convention)
        chosen = branch(is_taken, lambda: self._replaced(limit), lambda: self.values, rare=True)
        return [assume_shape(new, sizes(old)) for new, old in zip(chosen, self.values, strict=True)]

    def _replaced(self, limit: Limit) -> list[Value]:
        rays, first = Rays(self.point), reduce(p.where(limit.rung < 0, 2**31, limit.rung), combiner="minimum") - 1

        zeros = [zeros_like(wide(value)) for value in self.values]

        def add_point(number: Value, totals: list[Value], _: object) -> Sequence[Value]:
            rung, ray = first + number // 2, number % 2
            share = p.where(p.equal(ray, 0), limit.share, 1 - limit.share) / (RUNG_RATIO - 1)
            weights = p.where(
                p.equal(limit.rung, rung), RUNG_RATIO * share, p.where(p.equal(limit.rung, rung + 1), -share, 0)
            )
            weights = p.where(limit.rung < 0, 0, weights)

            def terms() -> list[Value]:
                nearby = list(map(p.nearby, rays.at(ray, self.steps.rung(rung))))
                results = Rewriter().inline(self.body, nearby)[: self.count]
                floats = [result for result in results if result.dtype.kind == "f"]
                return [
                    p.chain(weight, assume_shape(conform(y, weight.shape), sizes(weight)))
                    for weight, y in zip(self._split(weights), floats, strict=True)
                ]

            found = branch(any_of(p.not_equal(weights, 0)), terms, lambda: zeros)
            return [p.accumulate(total, assume_shape(x, sizes(total))) for total, x in zip(totals, found, strict=True)]

        points = 2 * (reduce(limit.rung, combiner="maximum") - first + 1)
        sums = loop(Map, p.maximum(points, 0), zeros, (), add_point)
        everything = reduce(flattened([*self.point, *self.parameters]))
        unknown = p.chain(
            p.where(limit.rung < 0, limit.share, 0), p.exp(p.straight_through(constant(0, F64), everything))
        )
        parts = zip(self.values, sums, self._split(unknown), self._split(limit.is_convention), strict=True)
        return [
            p.straight_through(value, p.where(stays, value, p.cast(total + nan, value.dtype)))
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
