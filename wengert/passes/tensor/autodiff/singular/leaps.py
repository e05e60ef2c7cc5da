"""Marking the results of a loop that leaps to its solution, as Newton's method does where a nonlinear term is zero.

The derivatives of an iteration trail its values by a step. They have converged only if that last step was short.
"""

from collections.abc import Sequence
from typing import NamedTuple

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, region
from wengert.dialects.contraction import reduce
from wengert.dialects.control import If, While, branch, loop
from wengert.dialects.dataflow import Dataflow
from wengert.dialects.functions import FuncOp, contains
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.types import F64
from wengert.passes.base import FunctionPass
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.forward import is_differentiable
from wengert.passes.tensor.autodiff.singular.guards import TOLERANCE
from wengert.passes.tensor.autodiff.singular.landings import clips, comparisons
from wengert.passes.tensor.autodiff.singular.sites import variables
from wengert.passes.tensor.autodiff.singular.steepness import source_of

PROGRESS = 2.0**-10
"""An error that has fallen to this share of the first is taken to be on its way, whatever its units."""
TIGHT = 2.0**-16
"""An ordinary step may pass a looser tolerance from afar, though it does not come this far under it."""


def with_leaps_marked(source: FuncOp, body: Body, anywhere_inside: bool = False) -> Body:
    """With `anywhere_inside`, any step from afar to within the tolerance is a leap, as a probe needs to know."""
    if not contains(body, _Leaps.concerns):
        return body
    leaps = _Leaps(source, anywhere_inside)
    active = Dataflow(body, is_differentiable).dependents(variables(body, body.arguments))
    loops = (op for op in body.nested() if isinstance(op, While))
    leaps.fixed = {op for op in loops if all(active.isdisjoint(test.inputs) for test in _tests_of_convergence(op))}
    result = region(types_of(body.arguments), lambda arguments: leaps.inline(body, arguments))
    eliminate_dead_code(result)
    return result


class _Tests(NamedTuple):
    """What the tests of one iteration have met. Each is 0 if there was no such test."""

    error: Value
    """The largest quantity that was held against a tolerance."""
    tolerance: Value
    """The largest tolerance, if the loop ends here."""
    remainder: Value
    """The error that is under it, with its derivatives."""

    @classmethod
    def none(cls) -> "_Tests":
        return cls(*[constant(0, F64)] * 3)

    def after(self, test: Op, new: Rewriter, anywhere_inside: bool) -> "_Tests":
        """It need not be known which side is the tolerance: that is the smaller, until the error has passed it."""
        a, b = (abs(p.cast(x, F64)) for x in new.each(test.inputs))
        moving = reduce(p.minimum(a, b), combiner="maximum")
        low, high = p.stop_gradient(moving), p.stop_gradient(reduce(p.maximum(a, b), combiner="maximum"))
        is_inside = (high <= TOLERANCE) & ((high <= TIGHT) | (low < TIGHT * high) | anywhere_inside)
        sources = sum(reduce(p.cast(source_of(x, new), F64)) for x in test.inputs)  # a size has no slope at zero
        moving = p.where(low > 0, moving, p.straight_through(low, sources))
        return _Tests(
            p.maximum(self.error, p.where(low <= TOLERANCE, high, 0)),
            p.maximum(self.tolerance, p.where(is_inside, high, 0)),
            p.where(is_inside & (high >= self.tolerance), moving, self.remainder),
        )


def _tests_of_convergence(loop: While) -> list[Op]:
    tests = comparisons(loop.carries[0].yielded)
    return [test for test in tests if clips(loop, test).keys() <= set(tests)]


class _Leaps(FunctionPass):
    def __init__(self, source: FuncOp, anywhere_inside: bool) -> None:
        super().__init__(source, anywhere_inside)
        self.anywhere_inside = anywhere_inside
        self.tests = _Tests.none()
        self.watched: list[Op] = []
        """The comparisons that end the innermost loop."""
        self.fixed: set[Op] = set()
        """The loops whose tests no argument moves, as that of the time may not be."""

    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, While) and bool(_tests_of_convergence(op))

    def rewrite(self, op: Op) -> Sequence[Value]:
        if isinstance(op, While) and self.concerns(op) and op not in self.fixed:
            return self.loop(op)
        if isinstance(op, If) and any(map(op.is_ancestor, self.watched)):
            return self.branch(op)
        if op in self.watched:
            self.tests = self.tests.after(op, self, self.anywhere_inside)
        return self.copy(op)

    def branch(self, op: If) -> Sequence[Value]:
        before = self.tests

        def arm(body: Body) -> list[Value]:
            self.tests = before
            return [*self.inline(body, ()), *self.tests]

        *results, error, tolerance, remainder = branch(
            self[op.condition], lambda: arm(op.bodies[0]), lambda: arm(op.bodies[1]), op.rare
        )
        self.tests = _Tests(error, tolerance, remainder)
        return results

    def loop(self, op: While) -> list[Value]:
        outer, start = (self.tests, self.watched), _Tests.none()
        flag = op.carries[0].start
        for test in comparisons(flag):
            if test.parent is flag.owner.parent:
                start = start.after(test, self, self.anywhere_inside)

        def iteration(position: Value, carried: list[Value], _: object) -> list[Value]:
            *own, first, _, latest, _, _ = carried
            self.tests, self.watched = _Tests.none(), _tests_of_convergence(op)
            results = self.inline(op.body, [position, *own])
            return [*results, p.where(first > 0, first, latest), latest, *self.tests]

        starts = [*self.each(carry.start for carry in op.carries), start.error, constant(0, F64), *start]
        *results, first, previous, _, tolerance, remainder = loop(
            While, self[op.count], starts, (), iteration, resizes=True
        )
        self.tests, self.watched = outer
        # Newton's method squares the error, so it ends from about the root of its tolerance.
        is_far = previous > p.maximum(p.minimum(p.sqrt(p.sqrt(tolerance)), 1e10 * tolerance), PROGRESS * first)
        has_leapt = (tolerance > 0) & is_far

        def marked(x: Value) -> Value:
            return p.leap(has_leapt, p.cast(remainder, x.dtype), p.cast(tolerance, x.dtype), x)

        return [marked(x) if x.dtype.kind == "f" else x for x in results]
