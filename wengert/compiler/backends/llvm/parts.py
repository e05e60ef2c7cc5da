"""Cutting long functions at their loops. LLVM compiles a function on one thread, in more than linear time."""

from collections.abc import Sequence

from wengert.dialects.control import Loop
from wengert.dialects.functions import FuncOp
from wengert.dialects.ir import Body, Op
from wengert.dialects.loop import Lanes, Tasks
from wengert.passes.analysis.cost import op_count, op_work
from wengert.passes.thresholds import thresholds


def loops_apart(functions: Sequence[FuncOp]) -> set[Op]:
    """Those with enough code to be worth a function, and enough work to hide its call."""
    found: set[Op] = set()

    def ops_left(body: Body) -> int:
        total = 0
        for op in body:
            if isinstance(op, Tasks) or not op.regions:  # a task's body is a function anyway
                inner = 0
            elif isinstance(op, Lanes):  # vectors would cross a call in memory
                inner = op_count(op.body)
            else:
                inner = sum(map(ops_left, op.bodies))
            if isinstance(op, Loop) and inner >= thresholds().part_ops and op_work(op) >= thresholds().part_work:
                found.add(op)
                inner = 0
            total += 1 + inner
        return total

    for function in functions:
        ops_left(function.body)
    return found
