"""The batching rule of each op that has no region.

A rule emits the op for the whole batch, with the batch as a new first axis. It is used only if some operand varies from
sample to sample. One that gives `None` leaves the op to be run for each sample.
"""

import string
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from wengert.dialects.builder import Constant, emit, emit_one
from wengert.dialects.contraction import Dot, Reduce, dot, reduce
from wengert.dialects.control import If, Loop
from wengert.dialects.derivatives import Adjoint, Annotation
from wengert.dialects.effects import Check, HostCall
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call
from wengert.dialects.indexing import Gather, Scatter, Slice, Span, Update, gather, read, scatter, whole, write
from wengert.dialects.ir import Size, Value
from wengert.dialects.linalg import Factorization, Routine, RowOperation
from wengert.dialects.lines import LineOperation
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import (
    AssumeShape,
    Barrier,
    Broadcast,
    Concatenate,
    Dim,
    Empty,
    Iota,
    Pack,
    Reshape,
    Sized,
    Transpose,
    assume_shape,
    barrier,
    broadcast,
    concatenate,
    iota,
    move_axis,
    reshape,
    sizes,
    static_shape,
    transpose,
)
from wengert.passes.analysis.aliasing import appends
from wengert.passes.tensor.rule_table import RuleTable


def unused_label(op: Dot) -> str:
    return next(letter for letter in string.ascii_letters if letter not in op.spec)


def _shifted(axes: Iterable[int]) -> list[int]:
    return [axis + 1 for axis in axes]


def swapped(value: Value) -> Value:
    """With its first two axes exchanged."""
    return move_axis(value, 0, 1)


class Batches(Rewriter):
    """`self[old]` is a batch of `count` samples if `old` is in `varying`. Every other value is shared by them all."""

    def __init__(self, count: Size, varying: set[Value]) -> None:
        super().__init__()
        self.count = count
        self.varying = varying

    def full(self, old: Value) -> Value:
        """`old` as a batch, even if it is shared."""
        new = self[old]
        return new if old in self.varying else broadcast(new, [self.count, *sizes(new)], _shifted(range(new.ndim)))

    def lengths(self, op: Sized) -> list[Size]:
        return [self.count, *map(self.size, op.sizes)]

    def window_of_all(self, spans: Iterable[Span]) -> list[Span]:
        return [whole(self.count), *self.window(spans)]

    def labels(self, op: Dot) -> list[str]:
        terms = zip(op.labels, (*op.inputs, op.result), strict=True)
        return [unused_label(op) + term if value in self.varying else term for term, value in terms]

    def spread(self, op: Elementwise) -> list[Value]:
        """The operands, as batches of one shape."""
        model = next((operand for operand in op.inputs if operand.shape), None)

        def widened(old: Value) -> Value:
            if old.shape or model is None:
                return self.full(old)
            return broadcast(self.full(old), sizes(self.full(model)), [0])

        return list(map(widened, op.inputs))

    def indices(self, old: Sequence[Value]) -> list[Value]:
        batches = [self.full(value) for value in old]
        return [broadcast(iota(self.count), sizes(batches[0]), [0]), *batches]

    def is_batch_second(self, old: Value) -> bool:
        """Whether the batch is stored as the second axis, so that the first can grow and shrink in place."""
        return old in self.varying and old.shape[:1] == (None,)


Rule = Callable[[Batches, Any], Value | None]


def _elementwise(batch: Batches, op: Elementwise) -> Value:
    return op.primitive(*batch.spread(op), dtype=op.result.dtype)


def _dim(batch: Batches, op: Dim) -> Value:
    return emit_one(Dim, [batch[op.source]], op.result.ty, axis=op.axis + 1)


def _barrier(batch: Batches, op: Barrier) -> Value:
    return barrier(batch[op.source])


def _assume_shape(batch: Batches, op: AssumeShape) -> Value:
    source, (count, *lengths) = batch[op.source], batch.lengths(op)
    if batch.is_batch_second(op.result) and isinstance(source.producer, Transpose):
        return swapped(assume_shape(swapped(source), [lengths[0], count, *lengths[1:]]))
    return assume_shape(source, [count, *lengths])


def _broadcast(batch: Batches, op: Broadcast) -> Value:
    return broadcast(batch[op.source], batch.lengths(op), [0, *_shifted(op.axes)])


def _reshape(batch: Batches, op: Reshape) -> Value:
    return reshape(batch[op.source], batch.lengths(op))


def _transpose(batch: Batches, op: Transpose) -> Value:
    return transpose(batch[op.source], [0, *_shifted(op.order)])


def _concatenate(batch: Batches, op: Concatenate) -> Value:
    if appends(op):
        return swapped(concatenate([swapped(batch.full(piece)) for piece in op.arguments]))
    return concatenate([batch.full(piece) for piece in op.arguments], op.axis + 1)


def _pack(batch: Batches, op: Pack) -> Value:
    columns = [reshape(batch.full(scalar), [batch.count, 1]) for scalar in op.inputs]
    return reshape(concatenate(columns, 1), [batch.count, *static_shape(op.result)])


def _slice(batch: Batches, op: Slice) -> Value:
    return read(batch[op.source], batch.window_of_all(op.window))


def _update(batch: Batches, op: Update) -> Value:
    piece = batch.full(op.piece)
    return write(batch.full(op.target), batch.window_of_all(op.window_for(sizes(piece)[1:])), piece, op.add)


def _gather(batch: Batches, op: Gather) -> Value:
    indices = batch.indices(op.indices) if op.source in batch.varying else list(map(batch.full, op.indices))
    return gather(batch[op.source], indices)


def _scatter(batch: Batches, op: Scatter) -> Value:
    if not batch.is_batch_second(op.result):
        return scatter(batch.full(op.target), batch.indices(op.indices), batch.full(op.pieces), op.add)
    samples, leading, *others = batch.indices(op.indices)
    target = swapped(batch.full(op.target))
    return swapped(scatter(target, [leading, samples, *others], batch.full(op.pieces), op.add))


def _reduce(batch: Batches, op: Reduce) -> Value:
    return reduce(batch[op.source], _shifted(op.axes), op.combiner)


def _dot(batch: Batches, op: Dot) -> Value:
    return dot(batch[op.left], batch[op.right], batch.labels(op), op.chain)


def _row_operation(batch: Batches, op: RowOperation) -> Value | None:
    """With a shared matrix, the right-hand sides of all the samples are the columns of one operation."""
    if op.inputs[0] in batch.varying:
        return None
    sides = swapped(batch[op.sides])
    rows, count, columns = sizes(sides)
    joined = reshape(sides, [rows, count * columns])
    (result,) = emit(type(op), [batch[op.inputs[0]], joined], [joined.ty], op.parameters)
    return swapped(reshape(result, [rows, count, columns]))


def _line_operation(batch: Batches, op: LineOperation) -> Value:
    return emit(type(op), [batch[op.source]], [op.type_for(batch[op.source])], op.parameters)[0]


BATCH_RULES = RuleTable[Rule](
    "batching",
    {
        Elementwise: _elementwise,
        Dim: _dim,
        Barrier: _barrier,
        AssumeShape: _assume_shape,
        Broadcast: _broadcast,
        Reshape: _reshape,
        Transpose: _transpose,
        Concatenate: _concatenate,
        Pack: _pack,
        Slice: _slice,
        Update: _update,
        Gather: _gather,
        Scatter: _scatter,
        Reduce: _reduce,
        Dot: _dot,
        RowOperation: _row_operation,
        LineOperation: _line_operation,
    },
    without_rule={
        "it takes one matrix, so it is run for each sample": (Factorization, Routine),
        "a map is batched only if all its samples share the operands": (Constant, Empty, Iota, Check),
        "`batcher.py` passes it the batch if it is vectorized, and otherwise it must be shared": (HostCall,),
        "`batcher.py` walks its body": (If, Loop, Call),
        "it is dropped when the derivatives have been taken": (Annotation, Adjoint),
    },
)
