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
from wengert.passes.tensor.autodiff.singular.sites import Sites, has_sites, union
from wengert.passes.tensor.autodiff.singular.tally import number_set

SINGULAR_POINT = Host("SingularPointError", SingularPointError)


def is_watch(op: Op) -> bool:
    return isinstance(op, Check) and op.error is SINGULAR_POINT


def require_none(count: Value) -> None:
    check(equal(count, 0), SINGULAR_POINT, [count])


def watched(body: Body, count: int) -> Body:
    """`body`, whose first `count` results are differentiated."""
    if not has_sites(body):
        return body
    watching = _Watching(Sites(body, body.arguments, body.yielded[:count]))
    result = region(types_of(body.arguments), lambda arguments: watching.inline(body, arguments))
    eliminate_dead_code(result)
    return result


class _Watching(Rewriter):
    def __init__(self, sites: Sites) -> None:
        super().__init__()
        self.sites = sites
        self.flags: list[Value] = []

    def inline(self, body: Body, arguments: Sequence[Value]) -> list[Value]:
        outer, self.flags = self.flags, []
        results = super().inline(body, arguments)
        scalars = union(flags for flags in self.flags if not flags.shape)
        sets = [flags for flags in (*self.flags, scalars) if flags is not None and (flags.shape or flags is scalars)]
        require_none(sum(map(number_set, dict.fromkeys(sets)), index(0)))
        self.flags = outer
        return results

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not self.sites.enters(op):
            if (flags := union(self.sites.flags(op, self)[:2])) is not None:
                self.flags.append(flags)
            return Rewriter(self.values).copy(op)
        if not isinstance(op, Call):
            return self.copy(op)
        moving = tuple(operand in self.sites.active for operand in op.inputs)
        return call(op.callee.variant((watched, moving), lambda: _function(op.callee, moving)), self.each(op.inputs))


def _function(callee: FuncOp, moving: Sequence[bool]) -> FuncOp:
    watching = _Watching(Sites.of_callee(callee, moving))
    return rebuilt(callee, lambda arguments: watching.inline(callee.body, arguments))
