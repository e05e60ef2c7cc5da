"""A loop over whole arrays that treats their rows apart, as a map over chunks that each take all its iterations.

A chunk then stays in cache from one iteration to the next, and threads share the chunks however short an iteration is.
The order of the operations on each element does not change.
"""

from collections.abc import Sequence

from wengert.dialects.builder import emit, index, known
from wengert.dialects.control import For, Map, loop, trip_count
from wengert.dialects.dataflow import content_dependents
from wengert.dialects.effects import Check
from wengert.dialects.indexing import Span, along, read
from wengert.dialects.ir import Op, Size, Value
from wengert.dialects.primitives import minimum
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import Sized, concatenate, emit_sized, move_axis, reshape, shape_of, sizes, static_shape
from wengert.dialects.types import tensor
from wengert.passes.analysis.cost import iterations, op_work
from wengert.passes.base import FunctionPass
from wengert.passes.tensor.batching.samples import Link, follow
from wengert.passes.thresholds import thresholds

FEWEST = 4
"""Iterations, and chunks, for which it pays."""


class LoopsInChunks(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        if not isinstance(op, For) or op.stacks or op.rows or iterations(op) < FEWEST:
            return False
        return any((carry.start.ty.size or 0) >= FEWEST * thresholds().looped_elements for carry in op.carries)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, For) and self.concerns(op) and (plan := _plan(op))):
            return self.copy(op)
        links, axes, chunk = plan
        length = next(static_shape(value)[axis] for value, axis in axes.items())
        cut, count = [carry for carry in op.carries if carry.argument in axes], -(-length // chunk)

        def run(number: Value, *_: object) -> list[Value]:
            part = Span(known(minimum(number * chunk, index(length - chunk))), 1, chunk)  # the last may overlap
            starts = [_narrowed(self[carry.start], axes.get(carry.argument), part) for carry in op.carries]

            def iteration(position: Value, carried: list[Value], _: object) -> list[Value]:
                return _Chunk(dict(self.values), links, part).inline(op.body, [position, *carried])

            finals = loop(For, trip_count(op, self), starts, (), iteration, **op.parameters)
            pairs = zip(op.carries, finals, strict=True)
            return [move_axis(final, axes[carry.argument], 0) for carry, final in pairs if carry in cut]

        def joined(chunks: Value, axis: int) -> Value:
            rows, whole = reshape(chunks, [count * chunk, *sizes(chunks)[2:]]), length // chunk * chunk
            parts = [Span(0, 1, whole), Span(count * chunk - (length - whole), 1, length - whole)]
            return move_axis(concatenate([_narrowed(rows, 0, part) for part in parts if part.length]), 0, axis)

        found = dict(zip(cut, loop(Map, count, (), (), run), strict=True))
        others = zip(op.carries, self.copy(op), strict=True)  # of which only the shared carries stay alive
        return [joined(found[carry], axes[carry.argument]) if carry in found else other for carry, other in others]


def _plan(op: For) -> tuple[dict[Op, Link], Link, int] | None:
    """The ops and the values that have the longest axis of the largest carry, and how much of it a chunk takes."""
    ops, largest = list(op.body), max(op.carries, key=lambda carry: carry.start.ty.size or 0).argument
    length, axis = max((length, axis) for axis, length in enumerate(static_shape(largest)))
    links = follow(ops, {largest: axis})
    axes = {value: axis for link in links.values() for value, axis in link.items()}
    cut = [carry.argument for carry in op.carries if carry.argument in axes]
    apart = content_dependents(op.body, cut) | {value for inner in links for value in inner.outputs}
    for carry in op.carries:
        if axes.get(carry.argument) != (axes.get(carry.yielded, -1) if carry.yielded in apart else None):
            return None
    for inner in ops:
        link = links.get(inner, {})
        if any(value in apart and value not in link for value in (*inner.needs(), *inner.outputs)):
            return None
        if inner.regions or (inner.effect and not isinstance(inner, Check)):
            return None
    row = max((value.ty.size or 0 for value in apart), default=0) // length
    best = max(thresholds().looped_elements // max(row, 1), thresholds().long_axis)
    chunk = next((n for n in range(best, 2 * best) if length % n == 0 and (n * row) % 8 == 0), best)
    own, shared = (sum(op_work(inner) for inner in ops if (inner in links) == is_own) for is_own in (True, False))
    is_worth = largest in axes and length >= FEWEST * chunk and 4 * shared * length < own * chunk
    return (links, axes, chunk) if is_worth else None


def _narrowed(value: Value, axis: int | None, part: Span) -> Value:
    return value if axis is None else read(value, along(value, axis, part))


class _Chunk(Rewriter):
    def __init__(self, values: dict[Value, Value], links: dict[Op, Link], part: Span) -> None:
        super().__init__(values)
        self.links, self.part = links, part

    def rewrite(self, op: Op) -> Sequence[Value]:
        if (link := self.links.get(op)) is None:
            return self.copy(op)
        is_whole = (self[value].shape == value.shape for value in op.inputs)
        inputs = [
            _narrowed(self[value], link.get(value), self.part) if whole else self[value]
            for value, whole in zip(op.inputs, is_whole, strict=True)
        ]
        lengths: list[Size] = [*static_shape(op.result)]
        lengths[link[op.result]] = self.part.length
        if isinstance(op, Sized):
            return [emit_sized(type(op), inputs, lengths, op.result.dtype, **op.parameters)]
        return emit(type(op), inputs, [tensor(op.result.dtype, shape_of(lengths))], op.parameters)
