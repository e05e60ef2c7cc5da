"""Where a loop runs: spread over a grid of threads, on one thread, or on the host around launches of its own."""

import math
from collections.abc import Sequence

from wengert.dialects.control import If, Loop
from wengert.dialects.device import WARP, Combine
from wengert.dialects.effects import Check
from wengert.dialects.functions import Call, contains
from wengert.dialects.ir import Body, Effect, Op, Value
from wengert.dialects.loop import Access, Alloc, Callback, Gemm, Grow, Load, Parallel, Store
from wengert.dialects.shapes import estimate
from wengert.passes.analysis.cost import iterations, op_work, work
from wengert.passes.cpu.vectorize.variance import stride_of, varying_values
from wengert.passes.thresholds import thresholds

UNBOUNDED_LENGTH = 1 << 16
"""What a run-time length with no bound is taken to be."""
LIGHT_WORK = 96
"""That of a few elementary functions."""
LEAST_GAIN = 8
"""How many times sooner than one thread a warp must finish a sample."""


def is_independent(op: Op) -> bool:
    return isinstance(op, Parallel) and not any(carry.start.ty.is_buffer for carry in op.carries)


def loop_nest_of(op: Parallel) -> list[Parallel]:
    """The loops, from `op` inwards, whose iterations can be numbered as those of one."""
    ops = list(op.body)
    inner = ops.pop() if ops else None
    if not (isinstance(inner, Parallel) and is_independent(inner)) or inner.count.depth >= op.index.depth:
        return [op]
    written = {each.inputs[0] for each in inner.body.nested() if isinstance(each, Store | Combine)}
    # What comes before the inner loop is done again by each of its threads, some of them after others have finished.
    repeatable = all(
        each.memory not in written if isinstance(each, Load) else each.effect is Effect.NONE and not each.regions
        for each in ops
    )
    return [op, *loop_nest_of(inner)] if op.defers_to(inner) and repeatable else [op]


def _width(loops: Sequence[Loop]) -> int:
    return math.prod(estimate(op.count, UNBOUNDED_LENGTH) for op in loops)


def _parallel_loops(body: Body) -> list[Parallel]:
    return [op for op in body.nested() if isinstance(op, Parallel) and is_independent(op)]


def _only_the_host_can(op: Op) -> bool:
    if isinstance(op, Gemm):
        return (
            math.prod(estimate(length, UNBOUNDED_LENGTH) for length in op.inputs[:3]) > thresholds().thread_matrix_work
        )
    return isinstance(op, Callback)


def fills_a_grid(op: Op) -> bool:
    """Whether it should be one launch, with a thread or a warp for each iteration of its nest."""
    if not (isinstance(op, Parallel) and is_independent(op)) or contains(op.body, _only_the_host_can):
        return False
    nest = loop_nest_of(op)
    width, inside = _width(nest), nest[-1].body
    widest_inside = max((_width(loop_nest_of(inner)) for inner in _parallel_loops(inside)), default=0)
    has_products = contains(inside, lambda inner: isinstance(inner, Gemm))
    is_too_narrow = width < WARP and (has_products or widest_inside > thresholds().launch_work * width)
    return width > 1 and not is_too_narrow and width * (1 + work(inside)) >= thresholds().launch_work


def is_wide_and_light(nest: Sequence[Parallel]) -> bool:
    return _width(nest) >= UNBOUNDED_LENGTH and work(nest[-1].body) <= LIGHT_WORK


def needs_the_host(op: Op) -> bool:
    """Whether it is, or has inside it, something that the host launches or calls."""
    if isinstance(op, Gemm | Callback) or fills_a_grid(op):
        return True
    if isinstance(op, If) and any(result.ty.is_buffer for result in op.outputs):
        return True
    bodies = [op.callee.body] if isinstance(op, Call) else op.bodies
    return any(needs_the_host(inner) for body in bodies for inner in body if not _is_minor(inner))


def _is_minor(op: Op) -> bool:
    """A choice between buffers needs the host only if nothing around it has gone to the device."""
    return isinstance(op, If) and not any(needs_the_host(inner) for body in op.bodies for inner in body)


def team_for(body: Body) -> int:
    """A whole warp takes an iteration that runs along rows in memory, so that its accesses coalesce.

    One with arrays of its own or with checks must also keep a good part of the warp busy.
    """
    if not _can_be_shared(body) or not any(map(_runs_along_rows, _parallel_loops(body))):
        return 1
    return WARP if not contains(body, _may_stop) or work(body) >= LEAST_GAIN * _work_of_a_warp(body) else 1


def _may_stop(op: Op) -> bool:
    return isinstance(op, Alloc | Check | Grow)


def _can_be_shared(body: Body) -> bool:
    """Whether a warp's threads would stop all together or not at all, and leave memory to none of their callees."""

    def allows(op: Op) -> bool:
        if isinstance(op, Call):
            return not contains(op.callee.body, lambda inner: isinstance(inner, Alloc | Combine | Gemm | Grow | Store))
        return not isinstance(op, Gemm) and not (is_independent(op) and contains(op.bodies[0], _may_stop))

    return all(map(allows, body.nested()))


def _work_of_a_warp(body: Body) -> int:
    def of(op: Op) -> int:
        if not isinstance(op, Loop):
            return max(map(_work_of_a_warp, op.bodies[op.rare :])) if isinstance(op, If) else op_work(op)
        if is_independent(op):
            return math.ceil(iterations(op) / WARP) * (1 + work(op.body))
        return iterations(op) * (1 + _work_of_a_warp(op.body))

    return sum(map(of, body))


def _runs_along_rows(op: Parallel) -> bool:
    varying: set[Value] = varying_values(op.body, [op.index])
    strides = [stride_of(inner.offset, op.index, varying) for inner in op.body if isinstance(inner, Access)]
    return _width([op]) >= WARP and 1 in strides and set(strides) <= {0, 1}
