"""The masks of what an op with no regions gives. With no rule here, all its results depend on all its operands."""

from collections.abc import Iterable, Sequence
from functools import reduce as fold_left

from wengert.dialects.builder import constant, emit
from wengert.dialects.contraction import Dot, Reduce, reduce
from wengert.dialects.control import For, loop
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Gather, Scatter, Slice, Span, Update, Window, gather, read, scatter, whole, write
from wengert.dialects.ir import Op, Size, Value
from wengert.dialects.lines import LineOperation
from wengert.dialects.primitives import bitwise_or, chain, fusible_multiply, multiply, not_equal, where
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import (
    AssumeShape,
    Barrier,
    Broadcast,
    Concatenate,
    Pack,
    Reshape,
    Transpose,
    broadcast,
    broadcast_like,
    full,
    inverse_order,
    is_zero,
    product,
    reshape,
    sizes,
    transpose,
)
from wengert.dialects.types import I64, U64
from wengert.passes.tensor.autodiff.forward import is_differentiable
from wengert.passes.tensor.sparsity.knowledge import Knowledge


def union(*masks: Value) -> Value:
    """Scalars may stand beside tensors of one shape."""
    result = fold_left(bitwise_or, [mask for mask in masks if not is_zero(mask)] or [constant(0, U64)])
    return broadcast_like(result, max(masks, key=lambda mask: mask.ndim, default=result))


def merged(mask: Value, axes: Sequence[int] | None = None) -> Value:
    return reduce(mask, axes, "bitwise_or")


def _blurred(mask: Value, axes: Sequence[int], lengths: Sequence[Size], new_axes: Sequence[int]) -> Value:
    """A mask of these lengths, where each place along `new_axes` has what any place along `axes` had."""
    return broadcast(merged(mask, axes), lengths, [axis for axis in range(len(lengths)) if axis not in new_axes])


def _write_more(target: Value, window: Window, piece: Value) -> Value:
    return write(target, window, union(read(target, window), piece))


def _scatter_more(target: Value, indices: Sequence[Value], pieces: Value) -> Value:
    count, rest = product(sizes(indices[0])), sizes(target)[len(indices) :]

    def iteration(_: Value, carried: list[Value], rows: list[Value]) -> list[Value]:
        return [_write_more(carried[0], [*map(Span, rows[1:]), *map(whole, rest)], rows[0])]

    tensors = [reshape(pieces, [count, *rest]), *(reshape(each, [count]) for each in indices)]
    return loop(For, count, [target], tensors, iteration)[0]


def _spread(value: Value, labels: str, lengths: dict[str, Size]) -> Value:
    """An operand of a product, over all the labels in `lengths`."""
    places = [list(lengths).index(label) for label in labels]
    return broadcast(transpose(value, inverse_order(places)), list(lengths.values()), sorted(places))


class Masks(Rewriter):
    """`self[old]` is the value of a known value, and the mask of any other that matters."""

    def __init__(self, knowledge: Knowledge) -> None:
        super().__init__()
        self.knowledge = knowledge
        self.cumulative: set[Op] = set()
        """Writes that must add to what is there, because they may not happen."""

    def mask(self, old: Value) -> Value:
        if old in self.knowledge.active:
            return self[old]
        if self.knowledge.is_opaque(old):
            return constant(0, U64)
        return full(sizes(self[old] if None in old.shape else old), 0, U64)

    def filled(self, old: Value, mask: Value) -> Value:
        """`old`, with this one mask for all its elements."""
        return mask if self.knowledge.is_opaque(old) else broadcast(mask, self.resolved(old.extents))

    def summary(self, old: Iterable[Value]) -> Value:
        return union(*(merged(self[value]) for value in old if value in self.knowledge.active))

    def result(self, op: Op, old: Value) -> Value:
        knowledge = self.knowledge
        if old not in knowledge.active:
            return self.filled(old, constant(0, U64))
        if not any(map(knowledge.is_opaque, (old, *op.inputs))):
            found = self.rule(op)
        else:
            found = (
                union(self.mask(op.target), self.summary(op.inputs[1:])) if isinstance(op, Update | Scatter) else None
            )
        return found or self.filled(old, self.summary(op.needs()))

    def rule(self, op: Op) -> Value | None:
        match op:
            case Elementwise():
                return self.elementwise(op)
            case Reduce():
                return merged(self[op.source], op.axes)
            case Dot():
                return union(*(self.factor(op, k) for k in (0, 1) if op.inputs[k] in self.knowledge.active))
            case LineOperation():
                within, new = map(op.line_axes, (op.source, op.result))
                return _blurred(self[op.source], within, self.resolved(op.result.extents), new)
            case Slice():
                return self.slice(op)
            case Gather():
                return self.gather(op)
            case Update():
                return self.update(op)
            case Scatter():
                return self.scatter(op)
            case Barrier() | Broadcast() | Concatenate() | Pack() | Reshape() | AssumeShape() | Transpose():
                operands = [self.mask(value) if value.dtype.kind == "f" else self[value] for value in op.inputs]
                return emit(type(op), operands, [op.result.ty.of(U64)], op.parameters)[0]
        return None

    def elementwise(self, op: Elementwise) -> Value:
        known = [value for value in op.inputs if self.knowledge.is_known(value)]
        active = [v for v in op.inputs if v in self.knowledge.active and is_differentiable(op, v, op.result)]
        mask = union(*self.each(active))
        if op.primitive is where and op.inputs[0] in known:
            mask = where(self[op.inputs[0]], *map(self.mask, op.inputs[1:]))
        elif op.primitive in (multiply, fusible_multiply, chain) and known and (known[0].shape or known[0].depth):
            # One factor for the whole function, such as a step number, is left out: the pattern would go stale with it.
            mask = where(not_equal(self[known[0]], 0), mask, 0)
        return mask if mask.shape else self.filled(op.result, mask)

    def factor(self, op: Dot, position: int) -> Value:
        """What one operand of a product brings to the result."""
        own, other, out = op.labels[position], op.labels[1 - position], op.labels[2]
        mask, weights = self[op.inputs[position]], op.inputs[1 - position]
        every = dict(zip(op.lengths, self.resolved(op.lengths.values()), strict=True))
        lengths = {label: every[label] for label in out}
        if not self.knowledge.is_known(weights):
            summed = [axis for axis, label in enumerate(own) if label not in out]
            return _spread(merged(mask, summed), "".join(label for label in own if label in out), lengths)
        lengths |= every
        terms = where(not_equal(_spread(self[weights], other, lengths), 0), _spread(mask, own, lengths), 0)
        return merged(broadcast_like(terms, _spread(mask, own, lengths)), range(len(out), len(lengths)))

    # An unknown index may be any place along its axis.

    def widened(self, spans: Window, mask: Value) -> tuple[list[Span], list[int], list[int]]:
        """A window that takes the whole of each such axis. Also which axes those are in it, and in the old one."""
        unknown = [isinstance(span.start, Value) and not self.knowledge.is_known(span.start) for span in spans]
        window = [
            whole(length) if flag else span
            for span, length, flag in zip(self.window(spans), sizes(mask), unknown, strict=True)
        ]

        def among(each: Window) -> list[int]:
            kept = [flag for span, flag in zip(each, unknown, strict=True) if span.step is not None]
            return [axis for axis, flag in enumerate(kept) if flag]

        return window, among(window), among(spans)

    def slice(self, op: Slice) -> Value:
        window, new, old = self.widened(op.window, self[op.source])
        return _blurred(read(self[op.source], window), new, self.resolved(op.result.extents), old)

    def update(self, op: Update) -> Value:
        target, piece = self.mask(op.target), self.mask(op.piece)
        window, new, old = self.widened(op.window_for(sizes(piece)), target)
        piece = _blurred(piece, old, [span.length for span in window if span.step is not None], new)
        return (_write_more if new or op.add or op in self.cumulative else write)(target, window, piece)

    def narrowed(self, indices: Sequence[Value], mask: Value) -> tuple[list[Value], list[int], list[Size]]:
        """Indices for a tensor where each such axis is cut down to one place. Also those axes, and its lengths."""
        axes = [axis for axis, value in enumerate(indices) if not self.knowledge.is_known(value)]
        zeros = full(sizes(self.mask(indices[0])), 0, I64)
        lengths = [1 if axis in axes else length for axis, length in enumerate(sizes(mask))]
        return [zeros if axis in axes else self[value] for axis, value in enumerate(indices)], axes, lengths

    def gather(self, op: Gather) -> Value:
        indices, axes, lengths = self.narrowed(op.indices, self[op.source])
        return gather(_blurred(self[op.source], axes, lengths, axes), indices)

    def scatter(self, op: Scatter) -> Value:
        target, pieces = self.mask(op.target), self.mask(op.pieces)
        indices, axes, lengths = self.narrowed(op.indices, target)
        if not axes:
            return (_scatter_more if op.add or op in self.cumulative else scatter)(target, indices, pieces)
        written = _scatter_more(full(lengths, 0, U64), indices, pieces)
        return union(target, _blurred(written, axes, sizes(target), axes))
