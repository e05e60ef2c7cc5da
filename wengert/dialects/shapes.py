"""Ops that make and rearrange shapes.

A result's type gives its static lengths. Its run-time lengths, the `?`s, are the op's last operands. Asking
for `sizes(x)` therefore finds the values that `x` was built from, and rarely needs `x` itself.
"""

import math
import operator
from collections.abc import Callable, Sequence, Set
from typing import Any

import numpy as np
from numpy.typing import NDArray
from xdsl.traits import EffectInstance

from wengert.dialects import ranges
from wengert.dialects.builder import constant, emit_one, index, known
from wengert.dialects.ir import Extent, Input, Op, Parameter, Size, Value, expect, require, types_of
from wengert.dialects.traits import ORDERED
from wengert.dialects.types import I64, INDEX, DType, Shape, tensor


def shape_of(lengths: Sequence[Size]) -> Shape:
    return tuple(None if isinstance(length, Value) else length for length in lengths)


def product(lengths: Sequence[Size]) -> Size:
    total: Size = 1
    for length in lengths:
        total = total * length
    return total


def ceil_divide(length: Size, unit: Size) -> Size:
    """How many units cover a length. `unit` is positive."""
    return (length + (unit - 1)) // unit


class Sized(Op):
    """An op that is told the lengths of its result."""

    @property
    def arguments(self) -> tuple[Value, ...]:
        """The operands before the run-time lengths."""
        return self.inputs[: len(self.inputs) - self.result.shape.count(None)]

    @property
    def sizes(self) -> list[Size]:
        lengths = iter(self.inputs[len(self.arguments) :])
        return [next(lengths) if n is None else n for n in self.result.shape]

    def extents_of(self, result: Value) -> Sequence[Size]:
        return self.sizes

    @property
    def speculatable(self) -> bool:
        return all(None not in value.shape for value in (self.result, *self.inputs))

    def check_arguments(self, count: int) -> None:
        """Check that `count` operands come before the run-time lengths, and that tensors keep their dtype."""
        expect("run-time lengths", [INDEX] * self.result.shape.count(None), types_of(self.inputs[count:]))
        if count:
            expect("a result of dtype", self.inputs[0].dtype, self.result.dtype)

    def concrete_shape(self, operands: Sequence[Any]) -> list[int]:
        lengths = iter(operands[len(self.arguments) :])
        return [int(next(lengths)) if n is None else n for n in self.result.shape]


def emit_sized(
    kind: type[Sized], arguments: Sequence[Value], lengths: Sequence[Size], dtype: DType, **parameters: Any
) -> Value:
    dynamic = [length for length in lengths if isinstance(length, Value)]
    return emit_one(kind, [*arguments, *dynamic], tensor(dtype, shape_of(lengths)), **parameters)


class Dim(Op):
    """The length of an axis."""

    name = "wg.dim"
    source = Input(0)
    axis = Parameter[int]()
    likely = Parameter[int](0)
    """A length that it has been seen to reach. It is a hint for costs, and promises nothing."""
    speculatable = True

    def check(self) -> None:
        require(0 <= self.axis < self.source.ndim, f"an axis of {self.source.ty}", self.axis)
        expect("the result type", INDEX, self.result.ty)

    def fold(self) -> Sequence[Value] | None:
        self.result.bounds = 0, ranges.LONGEST
        extent = self.source.extents[self.axis]
        return None if extent == Extent(self.source, self.axis) else [index(resolve(extent))]


def resolve(extent: Size | Extent) -> Size:
    return emit_one(Dim, [extent.tensor], INDEX, axis=extent.axis) if isinstance(extent, Extent) else extent


def length_like(value: Value, axis: int, seen: int) -> Value:
    """The length of an axis, with a hint. It is rounded down to a power of 4, so that like calls give the same IR."""
    return emit_one(Dim, [value], INDEX, axis=axis, likely=4 ** ((seen.bit_length() - 1) // 2) if seen >= 256 else 0)


def sizes(value: Value) -> list[Size]:
    """The length of each axis: an int where the type has one, and a value where it has `?`."""
    return [resolve(extent) for extent in value.extents]


class AssumeShape(Sized):
    """The operand unchanged, with a promise that these are its lengths.

    It gives names to the lengths of a region's arguments and results.
    """

    name = "wg.assume_shape"
    source = Input(0)

    def check(self) -> None:
        self.check_arguments(1)
        expect("the result type", self.source.ty, self.result.ty)

    def fold(self) -> Sequence[Value] | None:
        return (
            [assume_shape(without_assumptions(self.source), self.sizes)]
            if isinstance(self.source.producer, AssumeShape)
            else None
        )

    def memory_effects(self) -> Set[EffectInstance]:
        """Transposition reads it even where its result is unused, so xDSL must not remove it."""
        return ORDERED


def assume_shape(value: Value, lengths: Sequence[Size]) -> Value:
    if None not in value.shape:
        return value
    named = [index(length) if n is None else n for n, length in zip(value.shape, lengths, strict=True)]
    return emit_sized(AssumeShape, [value], named, value.dtype)


def without_assumptions(value: Value) -> Value:
    return value.producer.source if isinstance(value.producer, AssumeShape) else value


def shape_assumption(value: Value) -> AssumeShape | None:
    """A tie beside the definition of `value`. One in an inner region has lengths that mean nothing outside it."""
    block = value.producer.parent if value.producer else value.owner
    return next((user for user in value.users if isinstance(user, AssumeShape) and user.parent is block), None)


class Barrier(Op):
    """The operand unchanged. What is computed from it is not merged with the same computed from the operand."""

    name = "wg.barrier"
    source = Input(0)

    def check(self) -> None:
        expect("operands of type", [self.result.ty], types_of(self.inputs))

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return self.source.extents


def barrier(value: Value) -> Value:
    return emit_one(Barrier, [value], value.ty)


class Empty(Sized):
    """A tensor whose elements will be written before they are read."""

    name = "wg.empty"
    speculatable = False
    cost = 0

    def check(self) -> None:
        self.check_arguments(0)


def empty(lengths: Sequence[Size], dtype: DType) -> Value:
    return emit_sized(Empty, [], lengths, dtype)


class Iota(Sized):
    """0, 1, 2 and so on."""

    name = "wg.iota"
    cost = 0

    def check(self) -> None:
        self.check_arguments(0)
        expect("a dtype and rank of", (I64, 1), (self.result.dtype, self.result.ndim))

    def fold(self) -> None:
        self.result.bounds = 0, max(ranges.interval(self.sizes[0])[1] - 1, 0)

    def evaluate(self, *operands: Any) -> NDArray[Any]:
        return np.arange(*self.concrete_shape(operands))


def iota(length: Size) -> Value:
    return emit_sized(Iota, [], [length], I64)


class Broadcast(Sized):
    """Repeats the operand along new axes. `axes` says where its own axes go, in order; none is stretched."""

    name = "wg.broadcast"
    source = Input(0)
    axes = Parameter[tuple[int, ...]](())
    cost = 0

    @property
    def repeats_elements(self) -> bool:
        return any(length != 1 for axis, length in enumerate(self.result.shape) if axis not in self.axes)

    def check(self) -> None:
        self.check_arguments(1)
        expect("increasing axes", tuple(sorted(set(self.axes))), self.axes)
        expect("an operand of shape", tuple(self.result.shape[axis] for axis in self.axes), self.source.shape)

    def fold(self) -> Sequence[Value] | None:
        self.result.bounds = self.source.bounds
        if len(self.axes) == self.result.ndim:
            return [self.source]
        if isinstance(inner := self.source.producer, Broadcast):
            return [broadcast(inner.source, self.sizes, [self.axes[axis] for axis in inner.axes])]
        return None

    def evaluate(self, *operands: Any) -> NDArray[Any]:
        new = [axis for axis in range(self.result.ndim) if axis not in self.axes]
        return np.broadcast_to(np.expand_dims(operands[0], new), self.concrete_shape(operands))


def broadcast(value: Value, lengths: Sequence[Size], axes: Sequence[int] = ()) -> Value:
    return emit_sized(Broadcast, [value], lengths, value.dtype, axes=tuple(axes))


def broadcast_like(value: Value, model: Value) -> Value:
    """A scalar spread to the shape of `model`. Any other value has that shape already."""
    return value if value.shape or not model.shape else broadcast(value, sizes(model))


def full(lengths: Sequence[Size], fill: float, dtype: DType) -> Value:
    return broadcast(constant(fill, dtype), lengths)


def zeros_like(value: Value) -> Value:
    return full(sizes(value), 0, value.dtype)


def splat_of(value: Value) -> Value | None:
    """The scalar that every element of `value` equals, if that is evident."""
    if not value.shape:
        return value
    op = value.producer
    return op.source if isinstance(op, Broadcast) and not op.axes else None


def is_zero(value: Value) -> bool:
    scalar = splat_of(value)
    return scalar is not None and scalar.constant is not None and bool(scalar.constant == 0)


class Reshape(Sized):
    """The same elements in row-major order, in another shape. It also turns lengths static or dynamic."""

    name = "wg.reshape"
    source = Input(0)

    def check(self) -> None:
        self.check_arguments(1)
        if self.source.ty.size is not None and self.result.ty.size is not None:
            expect("an element count of", self.source.ty.size, self.result.ty.size)

    def fold(self) -> Sequence[Value] | None:
        source = self.source
        self.result.bounds = source.bounds
        if source.extents == tuple(self.sizes):
            return [source]
        if (scalar := splat_of(source)) is not None:
            return [broadcast(scalar, self.sizes)]
        inner = source.producer
        if isinstance(inner, Reshape) or (isinstance(inner, Broadcast) and not inner.repeats_elements):
            return [reshape(inner.source, self.sizes)]
        if isinstance(inner, Transpose) and sum(length != 1 for length in source.shape) == 1:  # a row or a column
            return [reshape(inner.source, self.sizes)]
        if source.ty.size is not None and self.result.ty.size is None:
            return None
        kept = [axis for axis, length in enumerate(self.sizes) if length != 1]
        if source.extents == tuple(self.sizes[axis] for axis in kept):
            return [broadcast(source, self.sizes, kept)]
        return None

    def evaluate(self, *operands: Any) -> NDArray[Any]:
        return np.reshape(operands[0], self.concrete_shape(operands))


def reshape(value: Value, lengths: Sequence[Size]) -> Value:
    return emit_sized(Reshape, [value], lengths, value.dtype)


def conform(value: Value, shape: Shape) -> Value:
    """`value`, typed with `shape`. The two may differ only in which lengths are static."""
    if value.shape == shape:
        return value
    return reshape(value, [index(length) if n is None else n for n, length in zip(shape, sizes(value), strict=True)])


class Transpose(Op):
    """Axis `k` of the result is axis `order[k]` of the operand."""

    name = "wg.transpose"
    source = Input(0)
    order = Parameter[tuple[int, ...]]()
    speculatable = True

    def check(self) -> None:
        expect("a permutation of", list(range(self.source.ndim)), sorted(self.order))
        shape = tuple(self.source.shape[axis] for axis in self.order)
        expect("the result type", tensor(self.source.dtype, shape), self.result.ty)

    def fold(self) -> Sequence[Value] | None:
        inner = self.source.producer
        if list(self.order) == sorted(self.order):
            return [self.source]
        if isinstance(inner, Transpose):
            return [transpose(inner.source, [inner.order[axis] for axis in self.order])]
        if isinstance(inner, Broadcast):
            places = [self.order.index(axis) for axis in inner.axes]
            source = transpose(inner.source, inverse_order(places))
            return [broadcast(source, [inner.sizes[axis] for axis in self.order], sorted(places))]
        return None

    def evaluate(self, *operands: Any) -> NDArray[Any]:
        return np.transpose(operands[0], self.order)

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return [self.source.extents[axis] for axis in self.order]


def transpose(value: Value, order: Sequence[int]) -> Value:
    shape = tuple(value.shape[axis] for axis in order)
    return emit_one(Transpose, [value], tensor(value.dtype, shape), order=tuple(order))


def inverse_order(order: Sequence[int]) -> list[int]:
    """The permutation that sorts `order`, and so undoes it."""
    return sorted(range(len(order)), key=order.__getitem__)


def move_axis(value: Value, source: int, destination: int) -> Value:
    order = [axis for axis in range(value.ndim) if axis != source]
    order.insert(destination, source)
    return transpose(value, order)


class Concatenate(Sized):
    """Joins its operands along an axis."""

    name = "wg.concatenate"
    axis = Parameter[int](0)

    def check(self) -> None:
        self.check_arguments(len(self.arguments))
        shape, axis = self.result.shape, self.axis
        for piece in self.arguments:
            fitting = tensor(self.result.dtype, (*shape[:axis], piece.shape[axis], *shape[axis + 1 :]))
            expect("a piece of type", fitting, piece.ty)
        if shape[axis] is not None:
            expect("a total length of", shape[axis], sum(piece.shape[axis] or 0 for piece in self.arguments))

    def fold(self) -> Sequence[Value] | None:
        first, *others = self.arguments
        scalar = splat_of(first)
        if scalar is not None and is_zero(scalar) and all(splat_of(piece) is scalar for piece in others):
            return [broadcast(scalar, self.sizes)]
        return None if others else [first]

    def evaluate(self, *operands: Any) -> NDArray[Any]:
        return np.concatenate(operands[: len(self.arguments)], self.axis)


def concatenate(pieces: Sequence[Value], axis: int = 0, length: Size | None = None) -> Value:
    """`length` is that of the result along the axis, where the caller has a name for it."""
    lengths = sizes(pieces[0])
    lengths[axis] = sum(sizes(piece)[axis] for piece in pieces) if length is None else length
    return emit_sized(Concatenate, pieces, lengths, pieces[0].dtype, axis=axis)


class Pack(Op):
    """A tensor made of scalars, in row-major order."""

    name = "wg.pack"
    speculatable = True

    def check(self) -> None:
        expect("an element count of", self.result.ty.size, len(self.inputs))
        expect("elements of type", {tensor(self.result.dtype, ())}, set(types_of(self.inputs)))

    def fold(self) -> Sequence[Value] | None:
        return [broadcast(self.inputs[0], static_shape(self.result))] if len(set(self.inputs)) == 1 else None

    def evaluate(self, *operands: Any) -> NDArray[Any]:
        return np.reshape(operands, static_shape(self.result))


def static_shape(value: Value) -> tuple[int, ...]:
    """The shape of a value that has no run-time lengths."""
    lengths = tuple(length for length in value.shape if length is not None)
    assert len(lengths) == value.ndim, f"{value.ty} has a run-time length"
    return lengths


def stack(pieces: Sequence[Value]) -> Value:
    """Joins values of one type along a new first axis."""
    if not pieces[0].shape:
        return emit_one(Pack, pieces, tensor(pieces[0].dtype, (len(pieces),)))
    return concatenate([reshape(piece, [1, *sizes(piece)]) for piece in pieces])


def array_constant(array: NDArray[Any]) -> Value:
    """A constant, as a broadcast if all its elements are the same."""
    flat = np.ascontiguousarray(array).reshape(-1)
    bits = flat[:, None].view(f"u{min(array.itemsize, 8)}")
    if array.ndim and not np.any(bits != bits[:1]):
        return full(array.shape, flat[0] if flat.size else 0, array.dtype)
    return constant(array, array.dtype)


def same_size(a: Size, b: Size) -> bool:
    """Whether two lengths are evidently equal."""
    return known(a) == known(b)


def estimated_size(value: Value, guess: int = 1000) -> int:
    """The number of elements, with each run-time length at its upper bound, or at `guess` if that is less."""
    size = value.ty.size
    return math.prod(estimate(extent, guess) for extent in value.extents) if size is None else size


def estimate(length: Size | Extent, guess: int = 1000) -> int:
    """A hint can only raise the guess, since code for long arrays does little harm to short ones."""
    if not isinstance(length, Value):
        return guess if isinstance(length, Extent) else max(length, 0)
    least, greatest = ranges.interval(length)
    return max(least, min(greatest, max(guess, _hinted(length) or 0)), 0)


def _hinted(length: Size, depth: int = 6) -> int | None:
    """What a length comes to if the hints are right, where it is simple arithmetic on lengths that have them."""
    if not isinstance(length := known(length), Value):
        return length
    if isinstance(op := length.producer, Dim):
        return op.likely or None
    if not (depth and op is not None and (arithmetic := _ARITHMETIC.get(op.name))):
        return None
    a = _hinted(op.inputs[0], depth - 1)
    return None if a is None or (b := _hinted(op.inputs[1], depth - 1)) is None else arithmetic(a, b)


_ARITHMETIC: dict[str, Callable[[int, int], int]] = {
    "wg.add": operator.add,
    "wg.subtract": operator.sub,
    "wg.multiply": operator.mul,
    "wg.floor_divide": lambda a, b: a // (b or 1),
    "wg.maximum": max,
    "wg.minimum": min,
}
