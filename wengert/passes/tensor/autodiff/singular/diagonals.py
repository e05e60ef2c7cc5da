"""The zeros on the diagonal of `x[:, None] - x`, and of the distances that are made from it.

They stay zero however `x` moves, so no convention can go wrong at them. Knowing that here spares every call of a
pairwise model the probes that would find it out.
"""

from collections.abc import Sequence

from wengert.dialects import primitives as p
from wengert.dialects.contraction import Dot, Reduce
from wengert.dialects.derivatives import Custom
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.indexing import Slice
from wengert.dialects.ir import Op, Value
from wengert.dialects.shapes import AssumeShape, Broadcast, Transpose, broadcast, iota, sizes, without_assumptions

Axes = tuple[int, ...]

_KEEP_ZERO = (p.absolute, p.negative, p.square, p.sqrt, p.sin, p.rint, p.convert, p.add, p.subtract, p.hypot)
"""Of operands that are all zero."""


class Diagonals:
    def __init__(self) -> None:
        self._axes: dict[Value, Axes] = {}
        """For a tensor that is zero wherever its indices along two axes are equal: those two."""

    def follow(self, op: Op) -> None:
        if (axes := _difference_axes(op) or self._passed_on(op)) is not None:
            self._axes[op.result] = axes

    def elsewhere(self, values: Sequence[Value], like: Value) -> Value | None:
        """If they are all zero on one diagonal: the mask of the other elements, with the lengths of `like`."""
        return None if (axes := self._common(values)) is None else off_diagonal(like, axes)

    def _common(self, values: Sequence[Value]) -> Axes | None:
        found = {self._axes.get(value) for value in values}
        return found.pop() if len(found) == 1 else None

    def _passed_on(self, op: Op) -> Axes | None:
        if isinstance(op, p.multiply.op):
            return self._axes.get(op.inputs[0]) or self._axes.get(op.inputs[1])
        if isinstance(op, Elementwise) and op.primitive in _KEEP_ZERO:
            return self._common(op.inputs)
        if (axes := self._axes.get(op.inputs[0])) is None:
            return None
        kept: Sequence[int]
        match op:
            case Custom():
                self._axes[op.body.arguments[0]] = axes
                for inner in op.body:
                    if inner.inputs and len(inner.outputs) == 1:
                        self.follow(inner)
                return self._axes.get(op.body.yielded[0])
            case p.divide.op() | AssumeShape():
                return axes
            case Broadcast():
                return tuple(op.axes[axis] for axis in axes)
            case Reduce():
                kept = op.kept
            case Dot():
                kept = [op.labels[0].find(label) for label in op.labels[2]]
            case Slice() if all(_is_whole(op, axis) for axis in axes):
                kept = [axis for axis, span in enumerate(op.window) if span.step is not None]
            case _:
                return None
        return tuple(map(kept.index, axes)) if set(axes) <= set(kept) else None


def off_diagonal(like: Value, axes: Axes) -> Value:
    lengths = sizes(like)
    return p.not_equal(*(broadcast(iota(lengths[axis]), lengths, [axis]) for axis in axes))


def is_clipped_gram(value: Value) -> bool:
    """As in `maximum(s[:, None] + s - 2 * x @ x.T, 0)`, whose clip is only against the rounding of its diagonal."""

    def core(x: Value) -> Value:
        """What it only scales or transposes."""
        while isinstance(op := x.producer, AssumeShape | Transpose | p.multiply.op):
            if isinstance(op, p.multiply.op) and all(each.constant is None for each in op.inputs):
                break
            x = next(each for each in op.inputs if each.constant is None)
        return x

    def has_gram(x: Value, depth: int) -> bool:
        if isinstance(op := core(x).producer, p.add.op | p.subtract.op):
            return depth > 0 and any(has_gram(term, depth - 1) for term in op.inputs)
        return isinstance(op, Dot) and core(op.inputs[0]) is core(op.inputs[1])

    return value.ndim > 1 and any(has_gram(x, 2) for x in p.maximum.operands_of(value) or ())


def _difference_axes(op: Op) -> Axes | None:
    if not isinstance(op, p.subtract.op):
        return None
    left, right = (without_assumptions(x).producer for x in op.inputs)
    if not (isinstance(left, Broadcast) and isinstance(right, Broadcast) and left.source is right.source):
        return None
    differing = [tuple(sorted(pair)) for pair in zip(left.axes, right.axes, strict=True) if pair[0] != pair[1]]
    return differing[0] if len(differing) == 1 else None


def _is_whole(op: Slice, axis: int) -> bool:
    span = op.window[axis]
    return span.step == 1 and op.source.shape[axis] is not None and span.length == op.source.shape[axis]
