"""A copy of a function that also counts its ties and guards."""

from collections.abc import Sequence
from typing import NamedTuple

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant
from wengert.dialects.control import Loop, While
from wengert.dialects.functions import Call, FuncOp
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.types import BOOL
from wengert.passes.base import rebuilt
from wengert.passes.tensor.autodiff.singular.sites import Sites
from wengert.passes.tensor.autodiff.singular.tally import Tally, number_set


class Counts(NamedTuple):
    ties: Value
    guards: Value
    iterations: Value
    """Of `while` loops."""
    limits: Value
    """Positive if an inner derivative has taken one."""


def marked_as_limit(nearby: Value) -> Value:
    """Tell an outer derivative that this point stands in for the function's own."""
    return p.singular_where(constant(True, BOOL), nearby)


def counted(body: Body, arguments: Sequence[Value], count: int, anywhere_inside: bool) -> tuple[list[Value], Counts]:
    """Emit `body`, whose first `count` results are differentiated."""
    counting = _Counting(Sites(body, body.arguments, body.yielded[:count], anywhere_inside))
    return counting.inline(body, arguments), Counts(*counting.counts)


class _Counting(Tally):
    def __init__(self, sites: Sites) -> None:
        super().__init__(len(Counts._fields))
        self.sites = sites

    def rewrite(self, op: Op) -> Sequence[Value]:
        if self.sites.enters(op):
            return self.through(op)
        is_limit = isinstance(op, p.singular_where.op) and op.inputs[0].constant is not None
        ties, guards = (0 if flags is None else number_set(flags) for flags in self.sites.flags(op, self))
        self.add([ties, guards, 0, int(is_limit)])
        return Rewriter(self.values).copy(op)

    def iteration(self, op: Loop, arguments: Sequence[Value], so_far: Sequence[Value]) -> list[Value]:
        self.add([0, 0, int(isinstance(op, While)), 0])
        return super().iteration(op, arguments, so_far)

    def callee(self, op: Call) -> FuncOp:
        callee, inside = op.callee, self.sites.anywhere_inside
        moving = tuple(operand in self.sites.active for operand in op.inputs)

        def build(arguments: Sequence[Value]) -> list[Value]:
            counting = _Counting(Sites.of_callee(callee, moving, inside))
            return counting.counted(lambda: counting.inline(callee.body, arguments))

        return callee.variant((_Counting, moving, inside), lambda: rebuilt(callee, build))
