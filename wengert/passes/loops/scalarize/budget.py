"""How much code scalarization may make: the size of tensor that is taken apart, and the loops that are unrolled."""

import itertools
from collections.abc import Iterator, Sequence

from wengert.dialects.control import For, If, Loop, Map
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Slice, Update
from wengert.dialects.ir import Body, Op
from wengert.dialects.shapes import Pack
from wengert.passes.analysis.cost import ELEMENTARY, elements, iterations, usual_ops
from wengert.passes.thresholds import thresholds


def size_limit(body: Body, candidates: Sequence[int]) -> int:
    sizes = [(op.outputs[0].ty.size, elements(op)) for op in usual_ops(body) if op.outputs and op.cost]
    sizes = [(size, steps) for size, steps in sizes if steps > 1]

    def fits(limit: int) -> bool:
        unrolled = sum(steps for size, steps in sizes if size is not None and size <= limit and steps <= 8 * limit)
        # Where larger tensors do most of the work, it is their loops that will fill the lanes.
        does_most = 2 * unrolled >= sum(steps for _, steps in sizes)
        return unrolled <= thresholds().scalarized_ops and (does_most or limit in thresholds().scalar_sizes)

    return next(filter(fits, candidates), 1)


def has_whole_vectors(body: Body) -> bool:
    """Whether the largest tensors that could be taken apart are mostly vectors that are used whole, as in a cell of a
    recurrent network. They fill the lanes as they are.
    """
    most, fewer = (*thresholds().scalar_sizes, 1)[:2]
    whole = apart = 0
    for op in usual_ops(body):
        sized = [value for value in (*op.inputs, *op.outputs) if fewer < (value.ty.size or 0) <= most]
        if sized and isinstance(op, Elementwise) and op.result.ndim == 1:
            whole += 1
        elif sized and not op.regions:
            by_element = isinstance(op, Pack) or (isinstance(op, Slice | Update) and not op.steps)
            apart += by_element or any(value.ndim > 1 for value in sized)
    return whole > 4 * apart


def wants_lanes(op: Op) -> bool:
    """Whether it is a costly function of enough elements that one vector of them beats a copy of its code for each."""

    def evaluations(op: Op) -> int:
        if isinstance(op, Map):
            return iterations(op) * max(map(evaluations, op.body), default=0)
        return elements(op) if isinstance(op, Elementwise) and op.cost >= ELEMENTARY else 0

    return evaluations(op) >= thresholds().vector_evaluations


def _unrolled_ops(op: Op) -> int:
    inner = sum(_unrolled_ops(each) for body in op.bodies for each in body)
    return iterations(op) * inner if isinstance(op, Loop) else 1 + inner


def is_unrollable(op: Op) -> bool:
    count = op.count.constant if isinstance(op, For | Map) else None
    return (
        count is not None
        and 0 < count <= thresholds().unrolled_iterations
        and _unrolled_ops(op) <= thresholds().unrolled_loop_ops
    )


def _short_loops(body: Body, runs: int) -> Iterator[tuple[float, int, Op]]:
    """For each short loop: the iterations that unrolling saves for each op that it adds, those ops, and the loop."""
    for op in body:
        if is_unrollable(op):
            assert isinstance(op, Loop)
            added = _unrolled_ops(op) - _unrolled_ops(op) // iterations(op)
            yield runs * iterations(op) / (added + 1), added, op
        elif isinstance(op, Map) and iterations(op) >= thresholds().many_samples:
            continue
        for position, inner in enumerate(op.bodies):
            is_rare = isinstance(op, If) and op.rare and position == 0
            yield from _short_loops(inner, 0 if is_rare else runs * (iterations(op) if isinstance(op, Loop) else 1))


def over_budget(body: Body) -> set[Op]:
    """The short loops that stay, since others gain more from the code that they would cost."""
    found = sorted(_short_loops(body, 1), key=lambda entry: -entry[0])
    totals = itertools.accumulate(added for _, added, _ in found)
    return {op for (_, _, op), total in zip(found, totals, strict=True) if total > thresholds().unrolled_ops}
