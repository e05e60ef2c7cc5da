"""The transpose of each linear op that has no region.

A rule takes the op, the position of a linear operand, the cotangent `ct` of the result and the op's region. It gives
that operand's cotangent. A read gives an `Edit` instead, so that its cost does not grow with the array that it reads.
"""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from wengert.dialects import primitives
from wengert.dialects.builder import Constant, emit
from wengert.dialects.contraction import Dot, Reduce, dot, reduce
from wengert.dialects.control import If, Loop
from wengert.dialects.derivatives import Adjoint, Annotation
from wengert.dialects.effects import Check, HostCall
from wengert.dialects.elementwise import Elementwise
from wengert.dialects.functions import Call
from wengert.dialects.indexing import (
    Gather,
    Scatter,
    Slice,
    Span,
    Update,
    Window,
    along,
    gather,
    read,
    row,
    same_window,
    scatter,
    write,
)
from wengert.dialects.ir import Extent, Op, Size, Value
from wengert.dialects.linalg import (
    Factorization,
    Routine,
    SolveTriangular,
    SwapRows,
    flipped,
    solve_triangular,
    swap_rows,
)
from wengert.dialects.lines import Fourier, Sort, fourier
from wengert.dialects.primitives import cast, chain, equal, where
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
    Transpose,
    assume_shape,
    broadcast,
    concatenate,
    conform,
    empty,
    full,
    iota,
    is_zero,
    product,
    reshape,
    shape_assumption,
    sizes,
)
from wengert.dialects.types import I64
from wengert.passes.tensor.autodiff.split import not_linear
from wengert.passes.tensor.rule_table import RuleTable

Edit = Callable[[Value], Value]
"""Takes the running cotangent of a value, and gives the next."""


class LinearRegion:
    """What a rule may know of the region: which values are `linear`, and the copy of each `known` one."""

    def __init__(self, known: Rewriter, linear: set[Value]) -> None:
        self.known = known
        self.linear = linear

    def constant(self, op: Op, operand: Value) -> Value:
        """The copy of an operand which must be known for `op` to be linear."""
        if operand in self.linear:
            raise not_linear(op)
        return self.known[operand]

    def lengths(self, value: Value) -> list[Size]:
        """The lengths of a linear value, in terms of known ones."""
        return [self._length(extent) for extent in value.extents]

    def _length(self, extent: Size | Extent) -> Size:
        if not isinstance(extent, Extent):
            return self.known.size(extent)
        if extent.tensor not in self.linear:
            return sizes(self.known[extent.tensor])[extent.axis]
        named = shape_assumption(extent.tensor)
        assert named is not None, "forward mode states the shape of each tangent that crosses a region's boundary"
        return self.known.size(named.sizes[extent.axis])

    def zeros(self, value: Value) -> Value:
        return conform(full(self.lengths(value), 0, value.dtype), value.shape)


Rule = Callable[[Any, int, Value, LinearRegion], Value | Edit]


def _identity(op: Op, position: int, ct: Value, region: LinearRegion) -> Value:
    return ct


def _negative(op: Op, position: int, ct: Value, region: LinearRegion) -> Value:
    return -ct


def _add(op: Op, position: int, ct: Value, region: LinearRegion) -> Value:
    if np.any(op.inputs[1 - position].constant):
        raise not_linear(op)
    return ct


def _subtract(op: Op, position: int, ct: Value, region: LinearRegion) -> Value:
    term = _add(op, position, ct, region)
    return -term if position else term


def _multiply(op: Op, position: int, ct: Value, region: LinearRegion) -> Value:
    return chain(ct, region.constant(op, op.inputs[1 - position]))


def _divide(op: Op, position: int, ct: Value, region: LinearRegion) -> Value:
    return chain(ct, 1 / region.constant(op, op.inputs[1]))


def _where(op: Op, position: int, ct: Value, region: LinearRegion) -> Value:
    condition = region.constant(op, op.inputs[0])
    return where(condition, ct, 0) if position == 1 else where(condition, 0, ct)


def _convert(op: Op, position: int, ct: Value, region: LinearRegion) -> Value:
    if op.result.dtype.kind != "f":
        raise not_linear(op)
    return cast(ct, op.inputs[0].dtype)


def _broadcast(op: Broadcast, position: int, ct: Value, region: LinearRegion) -> Value:
    return reduce(ct, [axis for axis in range(ct.ndim) if axis not in op.axes])


def _reduce(op: Reduce, position: int, ct: Value, region: LinearRegion) -> Value:
    if op.combiner != "accumulate":
        raise not_linear(op)
    return broadcast(ct, region.lengths(op.source), op.kept)


def _dot(op: Dot, position: int, ct: Value, region: LinearRegion) -> Value:
    other, labels = region.constant(op, op.inputs[1 - position]), op.labels
    return dot(ct, other, [labels[2], labels[1 - position], labels[position]], chain=True)


def _solve_triangular(op: SolveTriangular, position: int, ct: Value, region: LinearRegion) -> Value:
    return solve_triangular(flipped(region.constant(op, op.matrix)), ct, not op.lower, op.unit, chain=True)


def _swap_rows(op: SwapRows, position: int, ct: Value, region: LinearRegion) -> Value:
    return swap_rows(region.known[op.pivots], ct, not op.reverse)


def _fourier(op: Fourier, position: int, ct: Value, region: LinearRegion) -> Value:
    """A real transform takes a term for its mirror image too when it goes backward, but not when it goes forward."""

    def weighted(spectrum: Value, weight: float) -> Value:
        doubled = 2 * broadcast(iota(sizes(spectrum)[op.axis]), sizes(spectrum), [op.axis])
        return where((doubled > 0) & (doubled < op.points), weight * spectrum, spectrum) if op.real else spectrum

    if op.backward:
        return weighted(fourier(ct, op.points, False, op.real, op.columns), 2)
    return fourier(weighted(ct, 0.5), op.points, True, op.real, op.columns)


def _host_call(op: HostCall, position: int, ct: Value, region: LinearRegion) -> Value:
    others = [region.constant(op, operand) for operand in op.inputs[:-1]]
    swapped = {**op.parameters, "function": op.transposed, "transposed": op.function}
    return emit(HostCall, [*others, ct], [ct.ty], swapped)[0]


def _pack(op: Pack, position: int, ct: Value, region: LinearRegion) -> Value:
    return row(reshape(ct, [len(op.inputs)]), position)


def _concatenate(op: Concatenate, position: int, ct: Value, region: LinearRegion) -> Value:
    *before, length = [region.lengths(piece)[op.axis] for piece in op.inputs[: position + 1]]
    return read(ct, along(ct, op.axis, Span(sum(before), 1, length)))


def _slice(op: Slice, position: int, ct: Value, region: LinearRegion) -> Edit:
    return lambda total: _added(total, region.known.window(op.window), ct)


def _gather(op: Gather, position: int, ct: Value, region: LinearRegion) -> Edit:
    return lambda total: scatter(total, region.known.each(op.indices), ct, add=True)


def _update(op: Update, position: int, ct: Value, region: LinearRegion) -> Value:
    if op.add and not position:
        return ct
    window = region.known.window(op.window_for(region.lengths(op.piece)))
    return read(ct, window) if position else write(ct, window, region.zeros(op.piece))


def _scatter(op: Scatter, position: int, ct: Value, region: LinearRegion) -> Value:
    indices = region.known.each(op.indices)
    if position:
        return gather(ct, indices) if op.add else _gather_last_writes(ct, indices)
    return ct if op.add else scatter(ct, indices, region.zeros(op.pieces))


def _added(total: Value, window: Window, piece: Value) -> Value:
    """`total` with `piece` added to a window of it. Two cases have a cheaper form.

    A window that has just been cleared, as one is that was read and then overwritten, is simply written. The cotangent
    of a prefix is padded with zeros, which bufferization does in place, as it took the prefix.
    """
    last = total.producer
    is_cleared = isinstance(last, Update) and not last.add and is_zero(last.piece) and not any(total.users)
    if isinstance(last, Update) and is_cleared and same_window(last.window, window):
        return write(last.target, window, piece)
    if is_zero(total) and total.shape[:1] == piece.shape[:1] == (None,):
        (length, *others), kept = sizes(total), sizes(piece)[0]
        if piece.ty is total.ty and same_window(window, along(total, 0, Span(0, 1, kept))):
            return assume_shape(concatenate([piece, full([length - kept, *others], 0, total.dtype)]), sizes(total))
    return write(total, window, piece, add=True)


def _gather_last_writes(cotangent: Value, indices: Sequence[Value]) -> Value:
    """Of several writes to one place only the last one counts, so only it gets the cotangent."""
    lengths = sizes(indices[0])
    order = reshape(iota(product(lengths)), lengths)
    winners = scatter(empty(sizes(cotangent)[: len(indices)], I64), indices, order)
    taken = gather(cotangent, indices)
    return where(broadcast(equal(gather(winners, indices), order), sizes(taken), range(len(lengths))), taken, 0)


TRANSPOSE_RULES = RuleTable[Rule](
    "transpose",
    {
        primitives.accumulate.op: _identity,
        primitives.add.op: _add,
        primitives.subtract.op: _subtract,
        primitives.negative.op: _negative,
        primitives.multiply.op: _multiply,
        primitives.fusible_multiply.op: _multiply,
        primitives.chain.op: _multiply,
        primitives.divide.op: _divide,
        primitives.where.op: _where,
        primitives.convert.op: _convert,
        Barrier: _identity,
        Broadcast: _broadcast,
        Reduce: _reduce,
        Dot: _dot,
        SolveTriangular: _solve_triangular,
        SwapRows: _swap_rows,
        Fourier: _fourier,
        HostCall: _host_call,
        Pack: _pack,
        Concatenate: _concatenate,
        Slice: _slice,
        Gather: _gather,
        Update: _update,
        Scatter: _scatter,
    },
    without_rule={
        "it is not linear": (Elementwise, Factorization, Routine, Sort),
        "it gives no float that depends on an operand": (Constant, Iota, Empty, Dim, Check),
        "it is a view, through which `transpose.py` edits the source's cotangent": (AssumeShape, Reshape, Transpose),
        "`transpose.py` walks its body": (If, Loop, Call, Annotation, Adjoint),
    },
)
