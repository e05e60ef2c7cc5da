"""Fusion for threads instead of caches and lanes: no tiles, threads for each sum, and no sequential scatter."""

import math
from collections.abc import Callable, Iterable, Sequence
from functools import partial

from wengert.dialects.builder import constant, emit
from wengert.dialects.contraction import Dot, dot
from wengert.dialects.control import For, Map, Position, branch, generate, loop
from wengert.dialects.dataflow import content_dependents
from wengert.dialects.device import WARP
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Scatter, Span, along, element, write
from wengert.dialects.ir import Op, Size, Value
from wengert.dialects.primitives import accumulate, chain, is_nan, maximum, minimum
from wengert.dialects.shapes import broadcast_like, ceil_divide, estimate, inverse_order, reshape, sizes
from wengert.dialects.types import DType
from wengert.passes.base import FunctionPass
from wengert.passes.gpu.columns import by_columns
from wengert.passes.gpu.scans import parallel_scans
from wengert.passes.loops.fusion.loopify import Loopify
from wengert.passes.loops.fusion.merge import Merge
from wengert.passes.loops.fusion.products import Products, groups_of, sides_of
from wengert.passes.thresholds import thresholds

BUSY_THREADS = 1 << 17
"""About as many as keep a large device busy."""
PART_ROWS = 32
"""The fewest rows of a sum that are worth a thread."""


def fuse_for_gpu(source: FuncOp) -> FuncOp:
    return Merge.run(_GpuLoopify.run(_AddInPlace.run(_GpuProducts.run(parallel_scans(by_columns(source)))), False))


def accumulated(op: Map) -> set[Value]:
    """The states of the map's array accumulators, throughout its body."""
    arrays = [carry.argument for carry in op.carries if carry.argument.shape]
    return content_dependents(op.body, arrays) if arrays else set()


class _GpuProducts(Products):
    @staticmethod
    def concerns(op: Op) -> bool:
        if not (isinstance(op, Dot) and Products.concerns(op)):
            return False
        batch, *_ = groups_of(op)
        return not batch or math.prod(sides_of(op)) >= thresholds().batched_matrix_work

    def rewrite(self, op: Op) -> Sequence[Value]:
        return [self.by_matrices(op)] if isinstance(op, Dot) and self.concerns(op) else self.copy(op)

    def of_matrices(self, op: Dot, matrices: Sequence[Value], labels: Sequence[str]) -> Value:
        """cuBLAS makes zero times infinity a NaN. A kernel recomputes those elements, so the host need not wait."""
        result = dot(matrices[0], matrices[1], labels)
        (summed,) = set(labels[0]) - set(labels[2])

        def guarded(position: Position) -> Sequence[Value]:
            def iteration(k: Value, total: list[Value], _: list[Value]) -> list[Value]:
                at = {**dict(zip(labels[2], position, strict=True)), summed: k}
                factors = (element(x, [at[label] for label in term]) for x, term in zip(matrices, labels, strict=False))
                return [accumulate(total[0], chain(*factors))]

            return loop(For, sizes(matrices[0])[labels[0].index(summed)], [constant(0, result.dtype)], (), iteration)

        def with_slow_path(position: Position) -> Value:
            found = element(result, position)
            return branch(is_nan(found), lambda: guarded(position), lambda: [found], rare=True)[0]

        return generate(sizes(result), with_slow_path) if op.chain else result


class _AddInPlace(FunctionPass):
    """Whatever a map adds to an array accumulator becomes an update of it, which threads can make atomically."""

    def __init__(self, source: FuncOp) -> None:
        super().__init__(source)
        self.states = {value for op in source.body.nested() if isinstance(op, Map) for value in accumulated(op)}

    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Map) and any(carry.start.shape for carry in op.carries)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not isinstance(op, accumulate.op) or sum(operand in self.states for operand in op.inputs) != 1:
            return self.copy(op)
        term, total = self.each(sorted(op.inputs, key=self.states.__contains__))
        rows = reshape(total, [1, *sizes(total)])  # an update of the whole would fold back into a sum
        added = write(rows, along(rows, 0, Span(0)), broadcast_like(term, total), add=True)
        return [reshape(added, sizes(total))]


def _share(length: Size, parts: int, part: Value, is_run: bool) -> tuple[Size, int, Size]:
    """The first index of a part, its step and its count."""
    if not is_run:
        return part, parts, ceil_divide(length - part, parts)
    run = ceil_divide(length, parts)
    return part * run, 1, maximum(minimum(length - part * run, run), 0)


class _GpuLoopify(Loopify):
    is_for_cpu = False

    def __init__(self, source: FuncOp, is_in_sample: bool) -> None:
        super().__init__(source)
        self.options = (is_in_sample,)
        """A map's samples keep the threads busy, in the functions that they call too."""

    def rewrite(self, op: Op) -> Sequence[Value]:
        outer = self.options
        self.options = (True,) if isinstance(op, Map) else outer
        results = super().rewrite(op)
        self.options = outer
        return results

    def parts_for(self, lengths: Sequence[Size], reduced: Sequence[bool], axis: int) -> int:
        """How many threads should share each sum over `axis`, or along the last axis, how many warps."""
        rows, (is_in_sample,) = estimate(lengths[axis], BUSY_THREADS * PART_ROWS), self.options
        sums = math.prod(estimate(length) for length, flag in zip(lengths, reduced, strict=True) if not flag)
        team = WARP if reduced[-1] else 1
        if is_in_sample or all(reduced) or rows < team * thresholds().split_rows:  # a lone sum gets a grid later
            return 1
        return min(rows // (team * PART_ROWS), BUSY_THREADS // (team * max(sums, 1)))

    def combine(
        self,
        lengths: Sequence[Size],
        reduced: Sequence[bool],
        combiner: str,
        dtype: DType,
        term: Callable[[Position], Value],
    ) -> Value:
        """A long sum with a small result goes in two steps. Neighbouring threads of the first read neighbours.

        So each part takes every so many rows, or along the last axis, a run of elements.
        """
        axis = max(range(len(lengths)), key=lambda k: reduced[k] * estimate(lengths[k]), default=0)
        if not any(reduced) or (parts := self.parts_for(lengths, reduced, axis)) < 2:
            return self.by_threads(lengths, reduced, combiner, dtype, term)
        kept = [length for length, flag in zip(lengths, reduced, strict=True) if not flag]

        def partial_totals(part: Value, *_: object) -> list[Value]:
            first, step, count = _share(lengths[axis], parts, part, is_run=reduced[-1])

            def own_term(at: Position) -> Value:
                return term((*at[:axis], at[axis] * step + first, *at[axis + 1 :]))

            own = [*lengths[:axis], count, *lengths[axis + 1 :]]
            return [self.by_threads(own, reduced, combiner, dtype, own_term)]

        (totals,) = loop(Map, parts, (), (), partial_totals)
        return self.combine([parts, *kept], [True, *[False] * len(kept)], combiner, dtype, partial(element, totals))

    def by_threads(
        self,
        lengths: Sequence[Size],
        reduced: Sequence[bool],
        combiner: str,
        dtype: DType,
        term: Callable[[Position], Value],
    ) -> Value:
        """The kept axes go outside, so that each sum is a scalar."""
        order = sorted(range(len(lengths)), key=reduced.__getitem__)

        def moved(position: Position) -> Value:
            return term(tuple(position[k] for k in inverse_order(order)))

        return super().combine([lengths[k] for k in order], sorted(reduced), combiner, dtype, moved)

    def scatter(self, op: Scatter, target: Value, position: Position) -> Value:
        return emit(Scatter, [target, *self.stored(op.inputs[1:])], [target.ty], op.parameters)[0]

    def stored(self, old: Iterable[Value]) -> list[Value]:
        def whole(value: Value) -> Value:
            if value.producer not in self.plan.inlined:
                return self[value]
            return generate(self.resolved(value.extents), lambda at: self.element(value, at))

        return list(map(whole, old))
