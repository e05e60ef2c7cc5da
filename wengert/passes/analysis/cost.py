"""A rough estimate of running time, in additions, for the passes that must choose."""

import math
from collections.abc import Callable, Iterator

from wengert.dialects.contraction import Dot, Reduce
from wengert.dialects.control import If, Loop, While
from wengert.dialects.functions import Call
from wengert.dialects.indexing import Scatter, Update
from wengert.dialects.ir import Body, Extent, Op, Size
from wengert.dialects.linalg import Factorization, Routine
from wengert.dialects.loop import ForeignCall, Gemm, Lanes, Parallel
from wengert.dialects.shapes import estimate, estimated_size
from wengert.passes.thresholds import thresholds

UNKNOWN_LENGTH = 100
"""What a run-time length is taken to be, unless its bounds rule that out."""
ELEMENTARY = 20
"""The least cost of a function such as `exp`, which is tens of instructions and gains the most from SIMD lanes."""


def _expected(length: Size | Extent) -> int:
    """One with a moderate bound, as the rows of a triangle have, is taken to be half of that."""
    most = estimate(length, 1 << 20)
    return estimate(length, max(UNKNOWN_LENGTH, most // 2 if most < 1 << 20 else 0))


def iterations(op: Loop) -> int:
    count = _expected(op.count)
    return min(count, UNKNOWN_LENGTH) if isinstance(op, While) else count


def elements(op: Op) -> int:
    """How many scalar steps an op with no regions stands for."""
    match op:
        case Dot():
            return math.prod(estimate(length, UNKNOWN_LENGTH) for length in op.lengths.values())
        case Gemm():
            return math.prod(estimate(length, UNKNOWN_LENGTH) for length in op.inputs[:3])
        case Factorization() | Routine() | ForeignCall():
            return op.steps
        case Reduce():
            touched = op.source
        case Update() | Scatter():
            touched = op.inputs[1]
        case _ if op.outputs:
            touched = op.outputs[0]
        case _:
            return 1
    return estimated_size(touched, UNKNOWN_LENGTH)


def op_work(op: Op) -> int:
    match op:
        case Loop():
            return iterations(op) * (1 + work(op.body)) // (op.width if isinstance(op, Lanes) else 1)
        case If():
            return max(map(work, op.bodies[op.rare :]))
        case Call():
            return op.callee.variant(work, lambda: work(op.callee.body))
    return op.cost * elements(op)


def work(body: Body) -> int:
    return sum(map(op_work, body))


def usual_ops(body: Body) -> Iterator[Op]:
    """Those at any depth that are outside the rare arm of every branch."""
    for op in body:
        yield op
        for inner in op.bodies[isinstance(op, If) and op.rare :]:
            yield from usual_ops(inner)


def calls_fortran(body: Body) -> bool:
    """Whether it does, or a function that it calls does, other than rarely."""
    return any(
        isinstance(op, ForeignCall) or (isinstance(op, Call) and calls_fortran(op.callee.body))
        for op in usual_ops(body)
    )


def op_count(body: Body) -> int:
    return sum(1 for _ in body.nested())


def parallel_loops(body: Body) -> int:
    return sum(isinstance(op, Parallel) for op in body.nested())


def incidental(body: Body, unrolls: Callable[[Op], bool]) -> list[Op]:
    """The ops outside all loops that would unroll into much code, in a function that spends its time elsewhere."""
    ops = [op for op in _outside_loops(body) if unrolls(op) and all(None not in v.shape for v in op.inputs)]
    return (
        ops
        if thresholds().incidental_code <= sum(map(elements, ops)) <= work(body) // thresholds().incidental_ratio
        else []
    )


def _outside_loops(body: Body) -> Iterator[Op]:
    for op in body:
        yield op
        for inner in () if isinstance(op, Loop) else op.bodies:
            yield from _outside_loops(inner)
