"""Checks that end a call at a point where a convention may hide the derivative. A region gets at most one."""

from collections.abc import Sequence

from wengert.dialects.builder import index, region
from wengert.dialects.effects import Check, check
from wengert.dialects.functions import Call, FuncOp, call
from wengert.dialects.ir import Body, Op, Value, types_of
from wengert.dialects.parameters import Host
from wengert.dialects.primitives import equal
from wengert.dialects.rewriter import Rewriter
from wengert.errors import SingularPointError
from wengert.passes.base import rebuilt
from wengert.passes.dce import eliminate_dead_code
from wengert.passes.tensor.autodiff.singular.flags import union
from wengert.passes.tensor.autodiff.singular.points import has_sites, is_ordering
from wengert.passes.tensor.autodiff.singular.sites import Sites
from wengert.passes.tensor.autodiff.singular.tally import number_set
from wengert.passes.tensor.autodiff.singular.thresholds import have_levers

SINGULAR_POINT = Host("SingularPointError", SingularPointError)


def is_watch(op: Op) -> bool:
    return isinstance(op, Check) and op.error is SINGULAR_POINT


def require_none(count: Value) -> None:
    check(equal(count, 0), SINGULAR_POINT, [count])


def watched(body: Body, count: int) -> Body:
    """`body`, whose first `count` results are differentiated."""
    if not has_sites(body):
        return body
    sites = Sites(body, body.arguments, body.yielded[:count])
    watching = _Watching(sites, have_levers(body, sites.active))
    result = region(types_of(body.arguments), lambda arguments: watching.inline(body, arguments))
    eliminate_dead_code(result)
    return result


class _Watching(Rewriter):
    def __init__(self, sites: Sites, has_levers: bool = False) -> None:
        super().__init__()
        self.scalars: Value | None = None
        """Each scalar flag joins these where it arises. LLVM would otherwise keep its operands until the check."""
        self.tensors: list[Value] = []
        self.sites, self.has_levers = sites, has_levers

    def inline(self, body: Body, arguments: Sequence[Value]) -> list[Value]:
        outer, self.scalars, self.tensors = (self.scalars, self.tensors), None, []
        results = super().inline(body, arguments)
        sets = [flags for flags in dict.fromkeys([*self.tensors, self.scalars]) if flags is not None]
        require_none(sum(map(number_set, sets), index(0)))
        self.scalars, self.tensors = outer
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not self.sites.enters(op):
            tie, guard, *_ = self.sites.flags(op, self)
            flags = guard if self.has_levers and is_ordering(op) else union([tie, guard])
            if flags is not None and flags.shape:
                self.tensors.append(flags)
            else:
                self.scalars = union([self.scalars, flags])
            return Rewriter(self.values).copy(op)
        if not isinstance(op, Call):
            return self.copy(op)
        moving = tuple(operand in self.sites.active for operand in op.inputs)
        return call(op.callee.variant((watched, moving), lambda: _function(op.callee, moving)), self.each(op.inputs))


def _function(callee: FuncOp, moving: Sequence[bool]) -> FuncOp:
    watching = _Watching(Sites.of_callee(callee, moving))
    return rebuilt(callee, lambda arguments: watching.inline(callee.body, arguments))
