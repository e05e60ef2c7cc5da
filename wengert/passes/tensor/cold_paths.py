"""Leaving out the large arms that a first call does not take. A call that does take one is passed to the next tier.

A published function often has a dozen methods and fallbacks, of which a program needs one. Only the branches of
installed packages lose their arms, since each call that takes such an arm runs twice.
"""

from collections.abc import Sequence

import numpy as np

from wengert.dialects.builder import constant, index, region
from wengert.dialects.control import If
from wengert.dialects.effects import check
from wengert.dialects.functions import Call, FuncOp, reachable
from wengert.dialects.ir import Body, Op, Value
from wengert.dialects.locations import sites_of
from wengert.dialects.parameters import Host
from wengert.dialects.shapes import conform, full
from wengert.dialects.types import BOOL, LINEAR_MAP
from wengert.errors import SingularPointError, is_installed
from wengert.passes.analysis.cost import op_count
from wengert.passes.base import FunctionPass

WORTH_REHEARSING = 1000
"""The fewest ops, in all the branches of packages, for which it pays to find out which of them run."""
SMALLEST_ARM = 30
_LEFT_OUT = Host("left out", SingularPointError)


def _is_packaged(op: Op) -> bool:
    is_branch = isinstance(op, If) and all(value.ty is not LINEAR_MAP for value in op.outputs)
    return is_branch and any(is_installed(site.file) for site in sites_of(op.location)[-1:])


def may_have_cold_paths(function: FuncOp) -> bool:
    def arms(body: Body) -> list[Body]:
        return [arm for op in body for inner in op.bodies for arm in ([inner] if _is_packaged(op) else arms(inner))]

    return sum(_size(arm) for each in reachable([function]) for arm in arms(each.body)) >= WORTH_REHEARSING


def _size(body: Body) -> int:
    callees = [op.callee for op in body.nested() if isinstance(op, Call)]
    return op_count(body) + sum(op_count(each.body) for each in reachable(callees))


class WithoutColdPaths(FunctionPass):
    """Its option is the set of the regions that the call enters."""

    concerns = staticmethod(_is_packaged)

    def copy_region(self, op: Op, inputs: Sequence[Value], body: Body) -> Body:
        if not _is_packaged(op) or body in self.options[0] or _size(body) < SMALLEST_ARM:
            return super().copy_region(op, inputs, body)

        def unread(own: Value, other: Value) -> Value:
            """It differs from the other arm's, so that the branch stays and a tie in its condition is watched."""
            if own in self.values:
                return self[own]
            fill = np.nan if own.dtype.kind in "fc" else int(not np.any(other.constant))
            return conform(full([index(0) if n is None else n for n in own.shape], fill, own.dtype), own.shape)

        def fail(_: Sequence[Value]) -> list[Value]:
            check(constant(False, BOOL), _LEFT_OUT)
            return list(map(unread, body.yielded, op.bodies[body is op.bodies[0]].yielded))

        return region((), fail)
