"""Bufferization for threads: a map that adds into arrays stays parallel, and so does a scatter."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from wengert.dialects.builder import index
from wengert.dialects.control import If, Loop, Map, branch
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Scatter, Update, Window
from wengert.dialects.ir import Op, Size, Value
from wengert.dialects.primitives import equal
from wengert.dialects.shapes import AssumeShape, Broadcast, Dim, Reshape, Transpose
from wengert.dialects.types import I64, DType
from wengert.passes.gpu.fusion import accumulated
from wengert.passes.loops.bufferize.lowering import Lowering
from wengert.passes.loops.bufferize.views import View, for_each, row_major


def bufferize_for_gpu(source: FuncOp) -> FuncOp:
    return _GpuLowering.function(source, threads=False)


def _has_atomics(dtype: DType) -> bool:
    return dtype.itemsize >= 4


def _only_adds(op: Map) -> bool:
    """Whether all that the map does with its array accumulators is to add into them."""
    states = accumulated(op)

    def allows(inner: Op) -> bool:
        if isinstance(inner, Update | Scatter):
            return inner.add and states.isdisjoint(inner.inputs[1:])
        if isinstance(inner, Loop):
            return states.isdisjoint(value for pair in (*inner.rows, *inner.stacks) for value in pair)
        return isinstance(inner, Broadcast | Dim | If | Reshape | AssumeShape | Transpose)

    users = [inner for inner in op.body.nested() if not states.isdisjoint(inner.inputs)]
    return all(map(allows, users)) and all(_has_atomics(value.dtype) for value in states)


class _GpuLowering(Lowering):
    """If an accumulator has to be copied after all, its loop keeps a buffer among its carries, and runs in order."""

    collides = False
    """Whether other threads may be adding into the same memory."""

    def is_parallel(self, op: Map) -> bool:
        return _only_adds(op)

    def can_overwrite(self, piece: Value, target: Value, window: Window) -> bool:
        """The threads of a warp may all make an iteration's loads, and the one that stores waits for none."""
        return False

    def loop(self, op: Loop) -> None:
        outer = self.collides
        self.collides |= isinstance(op, Map) and bool(accumulated(op)) and _only_adds(op)
        super().loop(op)
        self.collides = outer

    def written_part(self, op: Update, target: View, lengths: Sequence[Size]) -> View:
        return replace(super().written_part(op, target, lengths), is_atomic=self.collides)

    def result(self, op: Op) -> View:
        return self.scatter(op) if isinstance(op, Scatter) else super().result(op)

    def scatter(self, op: Scatter) -> View:
        target = self.owner.writable(self.views[op.target], self.storages(op.inputs[1:]))
        pieces, indices = self.view(op.pieces), [self.view(value) for value in op.indices]
        lengths = indices[0].lengths

        def place(position: Sequence[Size]) -> list[Size]:
            return [*(each.load(position[: len(lengths)]) for each in indices), *position[len(lengths) :]]

        if op.add:
            totals = replace(target, combiner="accumulate", is_atomic=True)
            in_order = not _has_atomics(op.result.dtype)
            for_each(pieces.lengths, lambda at: totals.store(place(at), pieces.load(at)), in_order=in_order)
            return target

        # Of several writes to one place the last must win, so each place first learns which that is.
        def rank(position: Sequence[Size]) -> Value:
            return index(sum(k * stride for k, stride in zip(position, row_major(lengths), strict=False)))

        def write_if_last(at: Sequence[Size]) -> None:
            def write() -> list[Any]:
                target.store(place(at), pieces.load(at))
                return []

            branch(equal(last.load(place(at)[: len(indices)]), rank(at)), write, list)

        last = self.owner.allocate(target.lengths[: len(indices)], I64)
        # Whatever was there, a minimum leaves no more than 0. Plain stores would race.
        for_each(lengths, lambda at: replace(last, combiner="minimum", is_atomic=True).store(place(at), index(0)))
        for_each(lengths, lambda at: replace(last, combiner="maximum", is_atomic=True).store(place(at), rank(at)))
        for_each(pieces.lengths, write_if_last)
        return target
