"""Updates of nearly all of a tensor, as choices between two elements. They then fuse as elementwise ops do.

A stencil's adjoint is a chain of them, and becomes one pass. Each choice is decided at compile time in the middle of a
row, so that gets a loop of its own between the two margins.
"""

from collections.abc import Callable, Container, Sequence

from wengert.dialects.builder import constant, index, known
from wengert.dialects.control import Position, generate
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Slice, Update
from wengert.dialects.ir import Op, Size, Value
from wengert.dialects.primitives import accumulate, maximum, minimum, where
from wengert.dialects.shapes import concatenate, static_shape
from wengert.dialects.types import BOOL
from wengert.passes.thresholds import thresholds

WIDEST_MARGIN = 4
"""The most elements that such an update leaves at either end of an axis."""


def _starts(op: Update) -> list[int]:
    return [int(start.constant) for start in op.starts]


def covers_most(op: Op) -> bool:
    if not isinstance(op, Update) or not op.steps or set(op.steps) != {1}:
        return False
    whole, part = op.target.ty.size, op.piece.ty.size
    if whole is None or part is None or any(start.constant is None for start in op.starts):
        return False
    sides = zip(_starts(op), static_shape(op.piece), static_shape(op.target), strict=True)
    is_long = whole >= thresholds().windowed_elements and static_shape(op.piece)[-1] >= thresholds().long_axis
    return is_long and 2 * part > whole and all(max(a, n - a - length) <= WIDEST_MARGIN for a, length, n in sides)


def shifts_rows(op: Op) -> bool:
    """Whether it keeps the last axis in its place, and only moves along it by a constant."""
    return isinstance(op, Update) or (
        isinstance(op, Slice) and op.window[-1].step == 1 and isinstance(op.window[-1].start, int)
    )


def chosen(op: Update, position: Position, element: Callable[[Value, Position], Value]) -> Value:
    """An element of the result. Outside the window, the piece is read at the nearest place inside."""
    is_inside, nearest = constant(True, BOOL), []
    for place, start, length in zip(position, _starts(op), static_shape(op.piece), strict=True):
        offset = index(place) - start
        is_inside &= (offset >= 0) & (offset < length)
        nearest.append(known(minimum(maximum(offset, 0), length - 1)))
    if is_inside.constant is not None and not (is_inside.constant and op.add):
        return element(op.piece, tuple(nearest)) if is_inside.constant else element(op.target, position)
    old, new = element(op.target, position), element(op.piece, tuple(nearest))
    return accumulate(old, where(is_inside, new, 0)) if op.add else where(is_inside, new, old)


def by_rows(root: Op, inlined: Container[Op], lengths: Sequence[Size], compute: Callable[[Position], Value]) -> Value:
    """`generate`, for a loop nest that computes `root` and what is inlined in it."""
    if not isinstance(length := lengths[-1], int):
        return generate(lengths, compute)
    first, last = 0, length
    pending, seen = [(root, 0)], set()
    while pending:
        op, shift = entry = pending.pop()
        shifts = [(value, shift) for value in op.inputs] if isinstance(op, Elementwise) else []
        if isinstance(op, Update):
            start = _starts(op)[-1]
            first, last = max(first, start - shift), min(last, start + static_shape(op.piece)[-1] - shift)
            shifts = [(op.target, shift), (op.piece, shift - start)]
        elif isinstance(op, Slice) and shifts_rows(op):
            shifts = [(op.source, shift + int(op.inputs[op.source.ndim].constant))]
        seen.add(entry)
        earlier = [(value.producer, moved) for value, moved in shifts if value.producer in inlined]
        pending += [(inner, moved) for inner, moved in earlier if inner and (inner, moved) not in seen]
    if not length // 2 < last - first < length:
        return generate(lengths, compute)

    def row(outer: Position) -> Value:
        def part(start: int, stop: int) -> Value:
            return generate([stop - start], lambda at: compute((*outer, at[0] + start)))

        return concatenate([part(a, b) for a, b in ((0, first), (first, last), (last, length)) if a < b])

    return generate(lengths[:-1], row)
