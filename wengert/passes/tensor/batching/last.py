"""Batching with the batch as the *last* axis.

Every loop then runs along whole vectors however short the other axes are, a gather moves whole rows, and no product has
to rearrange its operands.
"""

from wengert.dialects.contraction import Dot, Reduce, dot, reduce
from wengert.dialects.control import laid_out
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Gather, Scatter, Update, gather, scatter, whole, write
from wengert.dialects.ir import Body, Size, Value
from wengert.dialects.shapes import Concatenate, Reshape, concatenate, move_axis, reshape, sizes
from wengert.passes.analysis.cost import op_work
from wengert.passes.tensor.batching.batcher import Batcher
from wengert.passes.tensor.batching.rules import BATCH_RULES, Batches, unused_label
from wengert.passes.thresholds import thresholds


def has_short_rows(body: Body, varying: set[Value], count: Size) -> bool:
    """Whether the samples work mostly on long arrays of short rows, as of points in space, and can fill longer ones."""
    ops = [op for op in body.nested() if not op.regions and op.outputs and op.outputs[0] in varying]
    if not isinstance(count, int) or any(None in value.shape for op in ops for value in op.outputs):
        return False
    short = min(count, thresholds().long_axis) // 2
    long = [op for op in ops if (op.outputs[0].ty.size or 0) >= thresholds().windowed_elements]
    return 2 * sum(op_work(op) for op in long if (op.outputs[0].shape[-1] or 0) <= short) > sum(map(op_work, ops))


def _last(batch: Value) -> Value:
    return move_axis(batch, 0, batch.ndim - 1)


def _first(batch: Value) -> Value:
    return move_axis(batch, batch.ndim - 1, 0)


def _elementwise(batch: Batches, op: Elementwise) -> Value:
    return _first(op.primitive(*map(_last, batch.spread(op)), dtype=op.result.dtype))


def _reduce(batch: Batches, op: Reduce) -> Value:
    return _first(reduce(_last(batch[op.source]), op.axes, op.combiner))


def _dot(batch: Batches, op: Dot) -> Value:
    left, right, out = batch.labels(op)
    return _first(dot(batch[op.left], batch[op.right], [left, right, out[1:] + unused_label(op)], op.chain))


def _reshape(batch: Batches, op: Reshape) -> Value:
    return _first(reshape(_last(batch[op.source]), [*map(batch.size, op.sizes), batch.count]))


def _concatenate(batch: Batches, op: Concatenate) -> Value:
    return _first(concatenate([_last(batch.full(piece)) for piece in op.arguments], op.axis))


def _update(batch: Batches, op: Update) -> Value:
    piece = _last(batch.full(op.piece))
    window = [*batch.window(op.window_for(sizes(piece)[:-1])), whole(batch.count)]
    return _first(write(_last(batch.full(op.target)), window, piece, op.add))


def _indexed(batch: Batches, op: Gather | Scatter) -> Value | None:
    if not batch.varying.isdisjoint(op.indices):
        return (rule := BATCH_RULES.rule_for(op)) and rule(batch, op)
    source, indices = _last(batch.full(op.inputs[0])), batch.each(op.indices)
    if isinstance(op, Gather):
        return _first(gather(source, indices))
    return _first(scatter(source, indices, _last(batch.full(op.pieces)), op.add))


class BatchLast(Batcher):
    """Each batch is a view, with the batch first, of a tensor that has it last. The builder folds the views away."""

    rules = BATCH_RULES.overridden(
        {
            Elementwise: _elementwise,
            Reduce: _reduce,
            Dot: _dot,
            Reshape: _reshape,
            Concatenate: _concatenate,
            Update: _update,
            Gather: _indexed,
            Scatter: _indexed,
        }
    )

    def taken(self, rows: Value) -> Value:
        return _first(laid_out(_last(rows))) if rows.ndim > 1 else rows

    def stored_axis(self, old: Value) -> int:
        return old.ndim
