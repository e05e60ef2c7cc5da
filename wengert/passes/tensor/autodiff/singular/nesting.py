"""Moving the points of the derivatives inside a function, together with the function's own.

Probes take those derivatives by the plain conventions, so they must leave the inner singular points. The steps of a
Hessian do. Those of a mixed derivative, as by `a` of the slope of `a * f(x)`, need not. So such an inner point is
marked, and moves along each ray as if it were a part of the outer one. It stays wherever it is regular: the solution of
an equation must not leave the place where it was found.
"""

from collections.abc import Sequence

from wengert.dialects import primitives as p
from wengert.dialects.contraction import reduce
from wengert.dialects.functions import FuncOp, contains
from wengert.dialects.ir import Body, Op, Size, Value
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.types import F64, I64
from wengert.passes.tensor.autodiff.singular.counting import Counts, counted
from wengert.passes.tensor.autodiff.singular.leaps import with_leaps_marked
from wengert.passes.tensor.autodiff.singular.points import has_sites
from wengert.passes.tensor.autodiff.singular.rays import Ways, places_of, scale_of
from wengert.passes.tensor.autodiff.singular.widening import wide

_OFFSET = 1001
"""Of the places at each level of nesting. Two elements with the same place move alike, and might stay tied."""


def with_inner_points_marked(
    source: FuncOp, body: Body, primals: Sequence[Value], outer: Sequence[Value]
) -> list[Value]:
    """`outer` are the variables of the derivatives around that of `body`."""
    if not has_sites(body):
        return list(primals)
    point = list(primals) if _moves_freely(body, primals, outer) else _movable(source, body, primals, outer)
    if not contains(body, lambda op: isinstance(op, p.singular_within.op)):
        return point
    # The library marks a value, on which the inner derivative need not depend. On its point, it does.
    is_within = _counts(body, point).marks > 0
    return [p.singular_within(is_within, x) for x in point]


def _counts(body: Body, point: Sequence[Value]) -> Counts:
    return counted(body, list(map(p.stop_gradient, point)), len(body.yielded), is_probed=True)[1]


def _movable(source: FuncOp, body: Body, primals: Sequence[Value], outer: Sequence[Value]) -> list[Value]:
    counts = _counts(with_leaps_marked(source, body, anywhere_inside=True), primals)
    is_singular = counts.ties + counts.guards + counts.within > 0
    if is_singular.constant is not None and not is_singular.constant:
        return list(primals)

    def marked(x: Value, places: Value) -> Value:
        scale = p.where(is_singular, p.cast(scale_of(p.cast(p.stop_gradient(x), F64)), x.dtype), 0)
        # Without an outer variable among its operands, the mark would be hoisted out of the outer function.
        return p.inner_point(x, p.straight_through(scale, p.cast(reduce(outer[-1]), x.dtype)), p.cast(places, x.dtype))

    return list(map(marked, primals, places_of(primals, _OFFSET * len(outer))))


def _moves_freely(body: Body, primals: Sequence[Value], outer: Sequence[Value]) -> bool:
    """Whether they are the variables of one outer derivative, and `body` has no other way to those."""
    if len(set(primals) & set(outer)) < len(primals) or len({x.owner for x in primals}) > 1:
        return False
    return all(x.depth < primals[0].depth for x in body.captures() if x.dtype.kind == "f")


def has_inner_points(body: Body) -> bool:
    return any(isinstance(op, p.inner_point.op) for op in body.nested())


def displaced(
    body: Body, arguments: Sequence[Value], ray: Value, step: Value, side: Size = 0, by_zeros: Value | None = None
) -> list[Value]:
    """Emit `body`, with its inner points a `step` along a `ray`. If `by_zeros`, only their zeros have its tangent."""
    return _Displacing(ray, step, side, by_zeros).inline(body, arguments)


class _Displacing(Rewriter):
    def __init__(self, ray: Value, step: Value, side: Size, by_zeros: Value | None) -> None:
        super().__init__()
        self.ray, self.step, self.side, self.by_zeros = ray, step, side, by_zeros

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, p.inner_point.op):
            return self.copy(op)
        x, scale, places = self.each(op.inputs)
        step = self.step
        if self.by_zeros is not None:
            step = p.where(self.by_zeros & p.not_equal(p.stop_gradient(x), 0), p.stop_gradient(step), step)
        moved = Ways.of(wide(p.stop_gradient(scale)), p.cast(places, I64)).moved(wide(x), self.ray, step, self.side)
        return [p.inner_point(p.cast(moved, x.dtype), scale, places)]
