"""Small tensors as their elements, and what each op does with those."""

from collections.abc import Callable, Iterable, Sequence
from functools import reduce as fold_left
from typing import Any

import numpy as np

from wengert.dialects.builder import emit_one, known
from wengert.dialects.contraction import Dot, Reduce, identity
from wengert.dialects.elementwise import PRIMITIVES, Elementwise
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Gather, Scatter, Slice, Span, Update, Window, element, place_in, write
from wengert.dialects.ir import Op, Size, Value
from wengert.dialects.primitives import accumulate, chain, fusible_multiply
from wengert.dialects.rewriter import Rewriter
from wengert.dialects.shapes import (
    Barrier,
    Broadcast,
    Concatenate,
    Pack,
    Reshape,
    Transpose,
    concatenate,
    empty,
    sizes,
    static_shape,
)
from wengert.passes.analysis.cost import elements
from wengert.passes.base import FunctionPass

Elements = Any
"""A NumPy object array of scalar values."""


def _array(shape: Sequence[int], make: Callable[[tuple[int, ...]], Value]) -> Elements:
    result = np.empty(shape, object)
    for position in np.ndindex(*shape):
        result[position] = make(position)
    return result


def _place(window: Window, position: Sequence[int]) -> tuple[Size, ...]:
    return tuple(map(known, place_in(window, position)))


def _is_fixed(place: Sequence[Size], value: Value) -> bool:
    """Whether a place is known and inside `value`. Behind a check that fails, a known one may be outside."""
    return all(isinstance(k, int) and 0 <= k < n for k, n in zip(place, static_shape(value), strict=True))


class ByElements(FunctionPass):
    """A tensor may have its elements in `self.parts`, its tensor in `self.values`, or both. Each gives the other."""

    def __init__(self, source: FuncOp, limit: int) -> None:
        super().__init__(source)
        self.parts: dict[Value, Elements] = {}
        self.limit = limit
        """The most elements of a small tensor."""

    def __getitem__(self, old: Value) -> Value:
        if old not in self.parts:
            return self.values.get(old, old)
        parts = self.parts[old]
        return emit_one(Pack, list(parts.flat), old.ty) if parts.size else empty(parts.shape, old.dtype)

    def each(self, old: Iterable[Value]) -> list[Value]:
        return list(map(self.__getitem__, old))

    def bind_one(self, old: Value, new: Value) -> None:
        self.parts.pop(old, None)
        Rewriter.bind_one(self, old, new)

    def keep(self, old: Value, parts: Elements) -> None:
        if old.shape:
            self.parts[old] = parts
        else:
            self.bind_one(old, parts.item())

    def is_small(self, *values: Value, limit: int | None = None) -> bool:
        return all(value.ty.size is not None and value.ty.size <= (limit or self.limit) for value in values)

    def at_place(self, old: Value, place: Sequence[Size]) -> Value:
        if old in self.parts and _is_fixed(place, old):
            return self.parts[old][tuple(place)]
        return element(self[old], place) if old.shape else self[old]

    def elements(self, old: Value) -> Elements:
        return self.parts[old] if old in self.parts else _array(static_shape(old), lambda at: self.at_place(old, at))

    def flatten(self, values: Iterable[Value], split: Iterable[bool]) -> list[Value]:
        """What stands for these values at a region's boundary, where those that are `split` cross as elements."""
        pairs = zip(values, split, strict=True)
        return [part for value, flag in pairs for part in (self.elements(value).flat if flag else [self[value]])]

    def unflatten(self, old: Iterable[Value], split: Iterable[bool], new: Iterable[Value]) -> None:
        rest = iter(new)
        for value, flag in zip(old, split, strict=True):
            if flag:
                self.keep(value, _array(static_shape(value), lambda _: next(rest)))
            else:
                self.bind([value], [next(rest)])

    def rule(self, op: Op) -> Elements | None:
        """The elements of a small result, unless it is made from large operands."""
        shape = static_shape(op.result)
        match op:
            case Slice():
                window = self.window(op.window)
                return _array(shape, lambda at: self.at_place(op.source, _place(window, at)))
            case Gather():
                return _array(shape, lambda at: self.at_place(op.source, self.indexed(op.indices, at)))
            case Reduce() | Dot(shared=False) if self.is_short_sum(op):
                return self.reduce(op) if isinstance(op, Reduce) else self.dot(op)
        if not self.is_small(*op.inputs):
            return None
        match op:
            case Elementwise():
                operands = [np.broadcast_to(self.elements(operand), shape) for operand in op.inputs]
                return _array(shape, lambda at: op.primitive(*(x[at] for x in operands), dtype=op.result.dtype))
            case Broadcast():
                new = [axis for axis in range(len(shape)) if axis not in op.axes]
                return np.broadcast_to(np.expand_dims(self.elements(op.source), new), shape)
            case Reshape() | Barrier():
                return self.elements(op.source).reshape(shape)
            case Transpose():
                return self.elements(op.source).transpose(op.order)
            case Concatenate():
                return np.concatenate([self.elements(piece) for piece in op.arguments], op.axis)
            case Pack():
                return _array([len(op.inputs)], lambda at: self[op.inputs[at[0]]]).reshape(shape)
        return None

    def is_short_sum(self, op: Reduce | Dot) -> bool:
        return self.is_small(*op.inputs, limit=4 * self.limit) and elements(op) <= 8 * self.limit

    def indexed(self, indices: Sequence[Value], position: Sequence[int]) -> tuple[Size, ...]:
        rank = indices[0].ndim
        return (*(known(self.at_place(i, position[:rank])) for i in indices), *position[rank:])

    def reduce(self, op: Reduce) -> Elements:
        source = self.elements(op.source).transpose([*op.kept, *op.axes])
        combine, start = PRIMITIVES[op.combiner], identity(op.combiner, op.result.dtype)

        def total(position: tuple[int, ...]) -> Value:
            return fold_left(combine, list(source[position].flat) or [start])

        return _array(static_shape(op.result), total)

    def dot(self, op: Dot) -> Elements:
        (left, right, out), lengths = op.labels, dict(zip(op.labels[0], static_shape(op.left), strict=True))
        summed = [label for label in left if label not in out]
        a, b, times = self.elements(op.left), self.elements(op.right), chain if op.chain else fusible_multiply

        def total(position: tuple[int, ...]) -> Value:
            result = identity("accumulate", op.result.dtype)
            for rest in np.ndindex(*(lengths[label] for label in summed)):
                at = dict(zip([*out, *summed], position + rest, strict=True))
                result = accumulate(result, times(a[tuple(at[k] for k in left)], b[tuple(at[k] for k in right)]))
            return result

        return _array(static_shape(op.result), total)

    def append(self, op: Concatenate) -> None:
        """The elements go straight to their places. To gather them first would stall a wide load on narrow stores."""
        parts: Elements = np.concatenate([self.parts[piece] for piece in op.arguments[1:]])
        first = self[op.inputs[0]]
        total, start = self.size(op.sizes[0]), sizes(first)[0]
        result = concatenate([first, empty(parts.shape, first.dtype)], 0, total)
        for position in np.ndindex(*parts.shape):
            result = write(result, [Span(start + position[0]), *map(Span, position[1:])], parts[position])
        self.bind([op.result], [result])

    def write(self, op: Update | Scatter) -> None:
        pieces = self.elements(op.inputs[1])
        if isinstance(op, Update):
            window = self.window(op.window_for(pieces.shape))
            places = [_place(window, position) for position in np.ndindex(*pieces.shape)]
        else:
            places = [self.indexed(op.indices, position) for position in np.ndindex(*pieces.shape)]
        if self.is_small(op.target) and all(_is_fixed(place, op.target) for place in places):
            parts = self.elements(op.target).copy()
            for place, piece in zip(places, pieces.flat, strict=True):
                parts[place] = accumulate(parts[place], piece) if op.add else piece
            self.keep(op.result, parts)
        else:
            target = self[op.target]
            for place, piece in zip(places, pieces.flat, strict=True):
                target = write(target, [Span(k) for k in place], piece, op.add)
            self.bind([op.result], [target])
