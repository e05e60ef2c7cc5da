"""Ops that read or replace part of a tensor.

Indices are in range: the frontend has wrapped negative ones and checked the rest. Nothing is changed in place.
A write gives a new tensor, and bufferization finds out where it can reuse the old one's memory.
"""

from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from wengert.dialects import ranges
from wengert.dialects.builder import emit_one, index, known
from wengert.dialects.ir import Extent, Input, Op, Parameter, Size, Value, VariadicInput, expect, require, types_of
from wengert.dialects.shapes import (
    Broadcast,
    Iota,
    Pack,
    Sized,
    Transpose,
    broadcast,
    concatenate,
    emit_sized,
    inverse_order,
    is_zero,
    reshape,
    same_size,
    sizes,
    static_shape,
    transpose,
    without_assumptions,
)
from wengert.dialects.types import I64, INDEX, tensor


class Span(NamedTuple):
    """What a window takes from one axis. With no step it takes one element, and the axis disappears."""

    start: Size
    step: int | None = None
    length: Size = 1

    def at(self, position: Size) -> Size:
        return known(self.start) + position * (self.step or 0)


Window = Sequence[Span]


def whole(length: Size) -> Span:
    return Span(0, 1, length)


def compose(outer: Window, inner: Window) -> list[Span]:
    """The window that takes `inner` from what `outer` takes."""
    rest = iter(inner)
    spans = []
    for span in outer:
        if span.step is not None:
            part = next(rest)
            span = Span(span.at(known(part.start)), part.step and part.step * span.step, part.length)
        spans.append(span)
    return spans


def place_in(window: Window, position: Sequence[Size]) -> tuple[Size, ...]:
    """Where the element at this position of a window lies in the whole."""
    rest = iter(position)
    return tuple(span.start if span.step is None else span.at(known(next(rest))) for span in window)


def same_window(a: Window, b: Window) -> bool:
    return all(
        x.step == y.step and same_size(x.start, y.start) and same_size(x.length, y.length)
        for x, y in zip(a, b, strict=True)
    )


def _window(starts: Sequence[Size], steps: Sequence[int | None], lengths: Sequence[Size]) -> list[Span]:
    rest = iter(lengths)
    return [Span(known(s), step, 1 if step is None else next(rest)) for s, step in zip(starts, steps, strict=True)]


def numpy_index(window: Window) -> tuple[Any, ...]:
    """A constant window, as a NumPy index."""
    parts: list[Any] = []
    for span in window:
        stop: Any = span.at(span.length)
        if span.step is None:
            parts.append(span.start)
        else:
            parts.append(slice(span.start, stop if stop >= 0 else None, span.step) if span.length else slice(0))
    return tuple(parts)


def _covers(window: Window, value: Value) -> bool:
    return all(
        span.step == 1 and span.start == 0 and span.length == extent
        for span, extent in zip(window, value.extents, strict=True)
    )


def _is_inside(span: Span, extent: Size | Extent) -> bool:
    if isinstance(extent, Extent) or isinstance(span.length, Value):
        return False
    reach = (span.length - 1) * (span.step or 0)
    least, greatest = ranges.interval(span.start)
    if reach == 0:
        return least >= 0 and ranges.below(span.start, extent)
    return least + min(reach, 0) >= 0 and ranges.below(greatest + max(reach, 0), extent)


def _is_fixed(span: Span) -> bool:
    return isinstance(span.start, int)


def _before_transpose(window: Window, order: Sequence[int]) -> tuple[list[Span], list[int]]:
    """For a window on `transpose(x, order)`: the window on `x`, and the order that its result then needs."""
    kept = [axis for axis, span in zip(order, window, strict=True) if span.step is not None]
    return [window[k] for k in inverse_order(order)], inverse_order(inverse_order(kept))


class Slice(Sized):
    """A window of the operand. The operands after it are one start for each axis."""

    name = "wg.slice"
    source = Input(0)
    steps = Parameter[tuple[int | None, ...]](())
    """Empty for a single element."""

    @cached_property
    def window(self) -> Window:
        return _window(self.arguments[1:], self.steps or [None] * self.source.ndim, self.sizes)

    def check(self) -> None:
        self.check_arguments(1 + self.source.ndim)
        expect("starts of type", [INDEX] * self.source.ndim, types_of(self.arguments[1:]))
        expect("a result of rank", sum(step is not None for step in self.steps), self.result.ndim)
        require(len(self.steps) in (0, self.source.ndim), "a step for each axis", self.steps)

    def fold(self) -> Sequence[Value] | None:
        source, window, inner = self.source, self.window, self.source.producer
        self.result.bounds = source.bounds
        if _covers(window, source):
            return [source]
        if isinstance(inner, Slice):
            return [read(inner.source, compose(inner.window, window))]
        if isinstance(inner, Broadcast):
            kept = [axis for axis, span in enumerate(window) if span.step is not None]
            part = read(inner.source, [window[axis] for axis in inner.axes])
            return [broadcast(part, self.sizes, [kept.index(axis) for axis in inner.axes if axis in kept])]
        if isinstance(inner, Transpose):
            window, order = _before_transpose(window, inner.order)
            return [transpose(read(inner.source, window), order)]
        if isinstance(inner, Update) and not inner.add and same_window(inner.window, window):
            return [inner.piece] if inner.piece.ty is self.result.ty else None
        if isinstance(inner, Iota) and not self.result.shape:
            return [index(window[0].start)]
        if isinstance(inner, Pack) and not self.steps and self.speculatable and all(map(_is_fixed, window)):
            return [inner.inputs[np.ravel_multi_index(numpy_index(window), static_shape(source))]]
        return None

    def evaluate(self, *operands: Any) -> NDArray[Any] | None:
        starts = [int(start) for start in operands[1 : 1 + self.source.ndim]]
        window = _window(starts, self.steps or [None] * len(starts), self.concrete_shape(operands))
        inside = all(_is_inside(span, n) for span, n in zip(window, operands[0].shape, strict=True))
        return operands[0][numpy_index(window)] if inside else None

    @property
    def speculatable(self) -> bool:
        return all(_is_inside(span, extent) for span, extent in zip(self.window, self.source.extents, strict=True))


def _steps(window: Window) -> tuple[int | None, ...]:
    return tuple(span.step for span in window) if any(span.step for span in window) else ()


def read(value: Value, window: Window) -> Value:
    lengths = [span.length for span in window if span.step is not None]
    starts = [index(span.start) for span in window]
    return emit_sized(Slice, [value, *starts], lengths, value.dtype, steps=_steps(window))


def element(value: Value, position: Sequence[Size]) -> Value:
    return read(value, [Span(i) for i in position])


def along(value: Value, axis: int, span: Span) -> list[Span]:
    """The window that takes `span` from one axis and all of the others."""
    return [span if k == axis else whole(length) for k, length in enumerate(sizes(value))]


def row(value: Value, position: Size) -> Value:
    return read(value, along(value, 0, Span(position)))


class Update(Op):
    """`target` with `piece` written over a window of it, or with `add`, added to that window."""

    name = "wg.update"
    target, piece, starts = Input(0), Input(1), VariadicInput(2)
    steps = Parameter[tuple[int | None, ...]](())
    add = Parameter[bool](False)

    @property
    def window(self) -> list[Span]:
        return self.window_for(sizes(self.piece))

    def window_for(self, lengths: Sequence[Size]) -> list[Span]:
        return _window(self.starts, self.steps or [None] * self.target.ndim, lengths)

    def check(self) -> None:
        expect("starts of type", [INDEX] * self.target.ndim, types_of(self.starts))
        rank = sum(step is not None for step in self.steps)
        expect("a piece of dtype and rank", (self.target.dtype, rank), (self.piece.dtype, self.piece.ndim))
        require(len(self.steps) in (0, self.target.ndim), "a step for each axis", self.steps)
        expect("the result type", self.target.ty, self.result.ty)

    def fold(self) -> Sequence[Value] | None:
        target, piece, window = self.target, self.piece, self.window
        if piece.ty.size == 0 or (is_zero(piece) and self.add):
            return [target]
        if not target.shape or (_covers(window, target) and piece.ty is target.ty):
            return [emit_one(Op.registry["wg.accumulate"], [target, piece], target.ty) if self.add else piece]
        if isinstance(outer := target.producer, Transpose):
            window, order = _before_transpose(window, outer.order)
            written = write(outer.source, window, transpose(piece, inverse_order(order)), self.add)
            return [transpose(written, outer.order)]
        if self.add:
            return self._without_padding()
        if self._is_own_window(piece) or self._repeats(target.producer):
            return [target]
        if isinstance(inner := piece.producer, Update) and self._is_own_window(inner.target):
            return [write(target, compose(window, inner.window), inner.piece, inner.add)]
        return None

    def _without_padding(self) -> Sequence[Value] | None:
        """The cotangent of a slice of a slice is mostly zeros, which need not be made, or added."""
        op = self.piece.producer
        is_negated = op is not None and op.name == "wg.negative"
        padded = op.inputs[0].producer if op and is_negated else op
        if not (isinstance(padded, Update) and is_zero(padded.target)):
            return None
        piece = -padded.piece if is_negated else padded.piece
        return [write(self.target, compose(self.window, padded.window), piece, add=True)]

    def _repeats(self, op: Op | None) -> bool:
        """As in `a[i] += x`, which writes to the view and then assigns it."""
        is_alike = (
            isinstance(op, Update) and not op.add and without_assumptions(op.piece) is without_assumptions(self.piece)
        )
        return isinstance(op, Update) and is_alike and same_window(op.window, self.window)

    def _is_own_window(self, value: Value) -> bool:
        op = without_assumptions(value).producer
        return isinstance(op, Slice) and op.source is self.target and same_window(op.window, self.window)

    def evaluate(self, *operands: Any) -> NDArray[Any] | None:
        target, piece, *starts = operands
        window = _window([int(start) for start in starts], self.steps or [None] * len(starts), piece.shape)
        if not all(_is_inside(span, n) for span, n in zip(window, target.shape, strict=True)):
            return None
        result, where = np.array(target), numpy_index(window)
        result[where] = result[where] + piece if self.add else piece
        return result

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return self.target.extents


def write(target: Value, window: Window, piece: Value, add: bool = False) -> Value:
    starts = [index(span.start) for span in window]
    return emit_one(Update, [target, piece, *starts], target.ty, steps=_steps(window), add=add)


def _check_indices(source: Value, indices: Sequence[Value], taken: Value) -> None:
    require(0 < len(indices) <= source.ndim, f"up to {source.ndim} index tensors", len(indices))
    expect("indices of type", {tensor(I64, indices[0].shape)}, set(types_of(indices)))
    expect("elements of type", tensor(source.dtype, indices[0].shape + source.shape[len(indices) :]), taken.ty)


def _are_inside(source: NDArray[Any], indices: Sequence[NDArray[Any]]) -> bool:
    return all(np.all((i >= 0) & (i < n)) for i, n in zip(indices, source.shape, strict=False))


class Gather(Op):
    """`source[i, j, ...]`, for index tensors of one shape over the leading axes."""

    name = "wg.gather"
    source, indices = Input(0), VariadicInput(1)

    def check(self) -> None:
        _check_indices(self.source, self.indices, self.result)

    def evaluate(self, *operands: Any) -> NDArray[Any] | None:
        return operands[0][operands[1:]] if _are_inside(operands[0], operands[1:]) else None

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return self.indices[0].extents + self.source.extents[len(self.indices) :]


def gather(source: Value, indices: Sequence[Value]) -> Value:
    shape = indices[0].shape + source.shape[len(indices) :]
    return emit_one(Gather, [source, *indices], tensor(source.dtype, shape))


class Scatter(Op):
    """`target[i, j, ...] = pieces`. At a repeated index the last piece wins, or with `add`, all are added."""

    name = "wg.scatter"
    target, pieces, indices = Input(0), Input(1), VariadicInput(2)
    add = Parameter[bool](False)

    def check(self) -> None:
        _check_indices(self.target, self.indices, self.pieces)
        expect("the result type", self.target.ty, self.result.ty)

    def evaluate(self, *operands: Any) -> NDArray[Any] | None:
        result, pieces, indices = np.array(operands[0]), operands[1], operands[2:]
        if not _are_inside(result, indices):
            return None
        if self.add:
            np.add.at(result, indices, pieces)
        else:
            result[indices] = pieces
        return result

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return self.target.extents


def scatter(target: Value, indices: Sequence[Value], pieces: Value, add: bool = False) -> Value:
    return emit_one(Scatter, [target, pieces, *indices], target.ty, add=add)


def append(sequence: Value, piece: Value) -> Value:
    """`sequence` with `piece` as a new last row. In a loop it takes amortised constant time."""
    return concatenate([sequence, reshape(piece, [1, *sizes(piece)])])
