"""Expand the transform ops, innermost first. A rule therefore never meets another transform."""

from collections.abc import Sequence
from enum import StrEnum, auto

from wengert.dialects.batches import Vectorized
from wengert.dialects.builder import constant, emit, region
from wengert.dialects.control import If
from wengert.dialects.derivatives import (
    Annotation,
    Application,
    DerivativeOp,
    Frozen,
    JvpOp,
    Linear,
    LinearizeOp,
    Pull,
    Push,
    TransformOp,
)
from wengert.dialects.functions import Call, FuncOp, contains
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.primitives import deferred
from wengert.dialects.shapes import conform
from wengert.dialects.types import BOOL
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.annotations import DropAnnotations
from wengert.passes.tensor.autodiff.arbitrary import is_arbitrary, unless_arbitrary
from wengert.passes.tensor.autodiff.pushforward import Pushed, of_tangents, pushforward
from wengert.passes.tensor.autodiff.singular import (
    defer_checks,
    watched,
    with_inner_points_marked,
    with_leaps_marked,
    with_limits,
    without_squared_roots,
)
from wengert.passes.tensor.autodiff.singular.failures import nan_on_failure
from wengert.passes.tensor.autodiff.singular.tally import number_set
from wengert.passes.tensor.autodiff.singular.watching import require_none
from wengert.passes.tensor.autodiff.split import split
from wengert.passes.tensor.autodiff.transpose import transposed
from wengert.passes.tensor.selections import select_masked
from wengert.passes.tensor.unbatching import Unbatching

_ALL = JvpOp, LinearizeOp, Push, Pull


class SingularPoints(StrEnum):
    """What a derivative does at a point where the conventions of its parts may hide it. See `singular`."""

    IGNORE = auto()
    DEFER = auto()
    """As `WATCH`, and the code that is marked `deferred` is left out. A call that needs it ends in the same way."""
    WATCH = auto()
    TRIAGE = auto()
    """As `WATCH`, but a call goes on if a few probes show that the conventions stand, as at a plain kink."""
    RESOLVE = auto()


def differentiate(source: FuncOp, singular_points: str = "ignore") -> FuncOp:
    expanded = _ExpandTransforms.run(source, *_ALL, SingularPoints(singular_points))
    return defer_checks(DropAnnotations.run(select_masked(expanded)))


def forward_mode(source: FuncOp) -> FuncOp:
    return _ExpandTransforms.run(source, JvpOp)


def linearization(source: FuncOp) -> FuncOp:
    return _ExpandTransforms.run(source, LinearizeOp, Push)


def transposition(source: FuncOp) -> FuncOp:
    return _ExpandTransforms.run(source, Pull)


def _pushed(linear: Body, tangents: Sequence[Value]) -> list[Value]:
    return Pushed().inline(linear, tangents)


def _order(body: Body) -> int:
    """Of the highest derivative inside."""
    orders = (
        _order(op.callee.body) if isinstance(op, Call) else isinstance(op, DerivativeOp) + max(map(_order, op.bodies))
        for op in body
        if op.regions or isinstance(op, Call)
    )
    return max(orders, default=0)


class _ExpandTransforms(Unbatching):
    """Its options are the kinds of derivative to expand, and one of `SingularPoints`.

    Derivatives and vectorized functions may nest in any order.
    """

    variables: Sequence[Value] = ()
    """Those of the derivatives around the op at hand."""
    is_probed = False
    """Whether this is the copy of a function, with plain derivatives inside, that a search evaluates."""

    @property
    def is_searched(self) -> bool:
        """Whether a derivative around the op at hand may search for a limit."""
        mode = next((x for x in self.options if isinstance(x, SingularPoints)), None)
        searches = mode in (SingularPoints.TRIAGE, SingularPoints.RESOLVE) or (self.is_probed and mode is not None)
        return searches and bool(self.variables)

    @staticmethod
    def concerns(op: Op) -> bool:
        is_tentative = isinstance(op, Frozen) and op.is_tentative
        return is_tentative or isinstance(op, DerivativeOp | Application | Vectorized | deferred.op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, deferred.op) and SingularPoints.DEFER in self.options:
            require_none(number_set(self[op.inputs[0]]))
            return [constant(False, BOOL)]
        if isinstance(op, Annotation) and op.by_conventions:
            outer, self.options = self.options, tuple(x for x in self.options if not isinstance(x, SingularPoints))
            results = self.tentative(op) if isinstance(op, Frozen) and op.is_tentative else self.copy(op)
            self.options = outer
            return results
        if isinstance(op, If) and (holds := self[op.condition].constant) is not None:
            return self.inline(op.bodies[not holds], ())
        if isinstance(op, Call) and self.is_searched and _order(op.callee.body):
            return self.inline(op.callee.body, self.each(op.inputs))
        if isinstance(op, DerivativeOp) and type(op) in self.options:
            return self.derivative(op)
        if isinstance(op, Application) and type(op) in self.options:
            linear, arguments = self[op.linear_map].producer, self.each(op.arguments)
            if isinstance(linear, Linear):
                apply = _pushed if isinstance(op, Push) else transposed
                images = unless_arbitrary(self.source, linear.body, lambda body: apply(body, arguments))
                return [conform(value, result.shape) for value, result in zip(images, op.outputs, strict=True)]
        return super().rewrite(op)

    def derivative(self, op: DerivativeOp) -> Sequence[Value]:
        operands, count = self.each(op.inputs), len(op.differentiated)
        primals, body = operands[: len(op.body.arguments)], self.expanded(op.body)
        if contains(body, lambda inner: isinstance(inner, TransformOp | Application)):
            return emit(type(op), operands, types_of(op.outputs), op.parameters, [body])
        if self.variables:
            body = without_squared_roots(body)
        if self.is_searched:
            primals = with_inner_points_marked(self.source, body, primals, self.variables)
        if SingularPoints.WATCH in self.options or SingularPoints.DEFER in self.options:
            body = watched(with_leaps_marked(self.source, body), count)
        elif (climbs := SingularPoints.RESOLVE in self.options) or SingularPoints.TRIAGE in self.options:
            plain = self.without_limits(op.body) if (nesting := _order(op.body)) else body
            body = with_leaps_marked(self.source, body, anywhere_inside=True)
            body = with_limits(self.source, body, plain, nesting, count, primals if self.variables else None, climbs)
        tangents = operands[len(primals) :]
        if isinstance(op, JvpOp) and not contains(body, is_arbitrary):
            return pushforward(body, count, primals, tangents)
        results, linear_map = split(of_tangents(body, count, primals), len(body.yielded))
        if isinstance(op, JvpOp) and (linear := linear_map.producer):
            return [*results, *unless_arbitrary(self.source, linear.body, lambda body: _pushed(body, tangents))]
        return [*results, linear_map]

    def tentative(self, op: Frozen) -> Sequence[Value]:
        body = self.expanded(op.body)
        if contains(body, lambda inner: isinstance(inner, TransformOp | Application)):
            return emit(Frozen, (), types_of(op.outputs), op.parameters, [body])
        safe = region((), lambda _: nan_on_failure(self.source, body))
        return emit(Frozen, (), types_of(op.outputs), bodies=[safe])

    def expanded(self, body: Body) -> Body:
        def build(arguments: Sequence[Value]) -> list[Value]:
            outer, self.variables = self.variables, [*self.variables, *arguments]
            results = self.inline(body, arguments)
            self.variables = outer
            return results

        result = region(types_of(body.arguments), build)
        eliminate_dead_code(result)
        return result

    def without_limits(self, body: Body) -> Body:
        """`body` with plain derivatives inside."""
        plain = _ExpandTransforms(self.source, *_ALL, SingularPoints.IGNORE)
        plain.values, plain.samples, plain.variables = dict(self.values), dict(self.samples), self.variables
        plain.is_probed = True
        return plain.expanded(body)
