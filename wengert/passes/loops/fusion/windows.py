"""Updates of nearly all of a tensor, and concatenations with one long piece, as choices between elements.

They then fuse as elementwise ops do. A stencil's adjoint is a chain of them, and becomes one pass. Each choice is
decided at compile time in the middle of the tensor, so that gets loops of its own between the margins.
"""

import itertools
from collections.abc import Callable, Container, Sequence

from wengert.dialects.builder import constant, index, known
from wengert.dialects.control import Position, generate
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Slice, Update
from wengert.dialects.ir import Op, Size, Value
from wengert.dialects.primitives import accumulate, maximum, minimum, where
from wengert.dialects.shapes import Concatenate, concatenate, static_shape
from wengert.dialects.types import BOOL
from wengert.passes.thresholds import thresholds

WIDEST_MARGIN = 4
"""The most elements that such an update leaves at either end of an axis."""


def placed(op: Op) -> list[tuple[Value, list[int]]]:
    """The pieces of an update or a concatenation with fixed places, and where each starts. Later ones lie on top."""
    if isinstance(op, Update):
        return [(op.target, [0] * op.target.ndim), (op.piece, [int(start.constant) for start in op.starts])]
    assert isinstance(op, Concatenate)
    starts = itertools.accumulate((static_shape(piece)[op.axis] for piece in op.arguments), initial=0)
    pieces = [
        (x, [k * (axis == op.axis) for axis in range(x.ndim)]) for x, k in zip(op.arguments, starts, strict=False)
    ]
    return sorted((pair for pair in pieces if pair[0].ty.size), key=lambda pair: pair[0].ty.size or 0)


def covers_most(op: Op) -> bool:
    if not isinstance(op, Update | Concatenate) or any(None in value.shape for value in (*op.inputs, op.result)):
        return False
    if isinstance(op, Update) and (set(op.steps) != {1} or any(start.constant is None for start in op.starts)):
        return False
    if (whole := op.result.ty.size or 0) < thresholds().windowed_elements:
        return False
    piece, starts = placed(op)[-1]
    sides = zip(starts, static_shape(piece), static_shape(op.result), strict=True)
    is_long = static_shape(piece)[-1] >= thresholds().long_axis and 2 * (piece.ty.size or 0) > whole
    return is_long and all(max(start, n - start - length) <= WIDEST_MARGIN for start, length, n in sides)


def shifts_rows(op: Op) -> bool:
    """Whether it keeps the last axis in its place, and only moves along it by a constant."""
    return isinstance(op, Update | Concatenate) or (
        isinstance(op, Slice) and op.window[-1].step == 1 and isinstance(op.window[-1].start, int)
    )


def chosen(op: Op, position: Position, element: Callable[[Value, Position], Value]) -> Value:
    """An element of the result. Outside its window, a piece is read at the nearest place inside."""
    adds = isinstance(op, Update) and op.add

    def on_top(pieces: Sequence[tuple[Value, list[int]]]) -> Value:
        *below, (piece, starts) = pieces
        is_inside, nearest = constant(True, BOOL), []
        for place, start, length in zip(position, starts, static_shape(piece), strict=True):
            offset = index(place) - start
            is_inside &= (offset >= 0) & (offset < length)
            nearest.append(known(minimum(maximum(offset, 0), length - 1)))
        if below and is_inside.constant is not None and not is_inside.constant:
            return on_top(below)
        new = element(piece, tuple(nearest))
        if not below or (is_inside.constant and not adds):
            return new
        return accumulate(on_top(below), where(is_inside, new, 0)) if adds else where(is_inside, new, on_top(below))

    return on_top(placed(op))


def _middle(root: Op, inlined: Container[Op], axis: int, length: int) -> range:
    """The places along an axis, counted from the last, where no choice is left in the loop nest of `root`."""
    first, last = 0, length
    pending, seen = [(root, 0)], set()
    while pending:
        op, shift = entry = pending.pop()
        shifts = [(value, shift) for value in op.inputs] if isinstance(op, Elementwise) else []
        if isinstance(op, Update | Concatenate):
            piece, starts = placed(op)[-1]
            first = max(first, starts[axis] - shift)
            last = min(last, starts[axis] + static_shape(piece)[axis] - shift)
            shifts = [(value, shift - starts[axis]) for value, starts in placed(op)]
        elif isinstance(op, Slice) and all(span.step == 1 for span in op.window[axis:]):
            start = op.window[axis].start
            shifts = [(op.source, shift + start)] if isinstance(start, int) else []
        seen.add(entry)
        earlier = [(value.producer, moved) for value, moved in shifts if value.producer in inlined]
        pending += [(inner, moved) for inner, moved in earlier if inner and (inner, moved) not in seen]
    return range(first, last) if last - first > length // 2 else range(length)


def by_parts(root: Op, inlined: Container[Op], lengths: Sequence[Size], compute: Callable[[Position], Value]) -> Value:
    """`generate`, for a loop nest that computes `root` and what is inlined in it. Margins are split only along rows."""
    middles = [
        _middle(root, inlined, k - len(lengths), n) if isinstance(n, int) else None for k, n in enumerate(lengths)
    ]

    def nest(outer: Position, is_inside: bool) -> Value:
        if (axis := len(outer)) == len(lengths):
            return compute(outer)
        length, middle = lengths[axis], middles[axis]
        is_split = middle is not None and len(middle) != length and (is_inside or axis == len(lengths) - 1)
        if middle is None or not isinstance(length, int) or not is_split:
            return generate([length], lambda at: nest((*outer, *at), is_inside))

        def part(places: range) -> Value:
            return generate([len(places)], lambda at: nest((*outer, at[0] + places.start), places is middle))

        return concatenate([part(each) for each in (range(middle.start), middle, range(middle.stop, length)) if each])

    return nest((), True)
