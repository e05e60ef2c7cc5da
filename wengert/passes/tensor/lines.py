"""Sorts and Fourier transforms as calls of NumPy's own C routines, which need no GIL. Threads share the lines."""

from collections.abc import Callable, Sequence

import numpy as np

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, emit, index
from wengert.dialects.contraction import reduce
from wengert.dialects.control import For, Map, branch, generate, loop
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Span, along, element, read, write
from wengert.dialects.ir import Op, Size, Value
from wengert.dialects.linalg import CRoutine
from wengert.dialects.lines import Fourier, LineOperation, Sort
from wengert.dialects.loop import bitcast
from wengert.dialects.shapes import (
    array_constant,
    assume_shape,
    concatenate,
    conform,
    empty,
    estimate,
    iota,
    product,
    reshape,
    sizes,
    stack,
    transpose,
)
from wengert.dialects.types import I64, U64
from wengert.passes.base import FunctionPass
from wengert.passes.thresholds import thresholds

DIGIT_BITS = 32
"""A word that is sorted holds this much of a key, and then a place."""
BLOCK_POINTS = 8192
"""About so many go to each call of a transform, which first makes its plan."""


def expand_lines(source: FuncOp) -> FuncOp:
    return _ExpandLines.run(source)


class _ExpandLines(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, LineOperation)

    def rewrite(self, op: Op) -> Sequence[Value]:
        match op:
            case Sort():
                result = _by_lines(_stable_order if op.order else _stably_sorted, self[op.source])
            case Fourier():
                result = _transformed(op, self[op.source])
            case _:
                return self.copy(op)
        return [conform(result, op.result.shape)]


def _by_lines(function: Callable[[Value], Value], lines: Value) -> Value:
    if lines.ndim == 1:
        return function(lines)
    return loop(Map, sizes(lines)[0], (), [lines], lambda _, __, rows: [_by_lines(function, rows[0])])[0]


def _steps(length: Size) -> int:
    return 2 * estimate(length) * estimate(length).bit_length()


def _sorted(line: Value) -> Value:
    (length,) = sizes(line)
    parameters = {"symbol": f"numpy.sort.{line.dtype}", "arguments": (0, 1, ""), "written": (0,)}
    return emit(CRoutine, [line, index(length)], [line.ty], {**parameters, "steps": _steps(length)})[0]


def _stably_sorted(line: Value) -> Value:
    """Only the signs of zeros show that NumPy's routine is not stable, so those are put back in their order."""
    if line.dtype.kind != "f":
        return _sorted(line)

    def put_back(_: Value, carried: list[Value], rows: list[Value]) -> Sequence[Value]:
        (keys, place), (x,) = carried, rows
        return branch(p.equal(x, 0), lambda: [write(keys, [Span(place)], x), place + 1], lambda: carried)

    def mended() -> list[Value]:
        return loop(For, sizes(line)[0], [keys, reduce(p.cast(line < 0, I64))], [line], put_back)[:1]

    keys, is_signed = _sorted(line), reduce(p.equal(line, 0) & (p.copysign(1, line) < 0), combiner="bitwise_or")
    return assume_shape(branch(is_signed, mended, lambda: [keys], rare=True)[0], sizes(line))


def _key(x: Value) -> Value:
    """A word that sorts as `x` does. Both zeros get the same one, and so does every NaN."""
    top = constant(1 << (8 * x.dtype.itemsize - 1), unsigned := np.dtype(f"uint{8 * x.dtype.itemsize}"))
    if x.dtype.kind != "f":
        return p.cast(p.cast(x, unsigned) ^ top if x.dtype.kind == "i" else x, U64)
    size = bitcast(abs(x), dtype=unsigned)
    return p.cast(p.where(p.is_nan(x), top | ~top, p.where(x < 0, ~size ^ top, size | top)), U64)


def _stable_order(line: Value) -> Value:
    """A radix sort, lowest digit first. NumPy's sort of plain words is several times as fast as its `argsort`."""
    (length,), ones = sizes(line), constant(2**DIGIT_BITS - 1, U64)

    def by_digit(number: Value, carried: list[Value], _: object) -> list[Value]:
        (order,), shift = carried, p.cast(number * DIGIT_BITS, U64)

        def word(at: Sequence[Size]) -> Value:
            digit = _key(element(line, [element(order, at)])) >> shift
            return (digit << DIGIT_BITS) | p.cast(index(at[0]), U64)

        words = _sorted(generate([length], word))
        return [generate([length], lambda at: element(order, [p.cast(element(words, at) & ones, I64)]))]

    return loop(For, -(-8 * line.dtype.itemsize // DIGIT_BITS), [iota(length)], (), by_digit)[0]


def _transformed(op: Fourier, lines: Value) -> Value:
    leading, trailing = sizes(lines)[: op.axis], sizes(lines)[op.axis :]
    stacked = reshape(lines, [product(leading), *trailing])
    if op.columns:
        (result,) = loop(Map, product(leading), (), [stacked], lambda _, __, rows: [_in_blocks(op, rows[0], 1)])
    else:
        result = _in_blocks(op, stacked, 0)
    return reshape(result, [*leading, *(length or 0 for length in op.result.shape[op.axis :])])


def _in_blocks(op: Fourier, lines: Value, axis: int) -> Value:
    """The transforms of a matrix, whose `axis` counts them."""
    count = sizes(lines)[axis]
    if not isinstance(count, int) or count * _steps(op.points) < 2 * thresholds().task_work:
        return _block(op, lines, axis)
    length = max(min(BLOCK_POINTS // op.points, count // thresholds().threaded_iterations), 1)

    def part(start: Size, length: int) -> Value:
        return _block(op, read(lines, along(lines, axis, Span(start, 1, length))), axis)

    blocks, rest = divmod(count, length)
    (parts,) = loop(Map, blocks, (), (), lambda number, *_: [part(number * length, length)])
    parts = transpose(parts, [1, 0, *range(2, parts.ndim)]) if axis else parts
    most = reshape(parts, [*sizes(parts)[:axis], count - rest, *sizes(parts)[axis + 2 :]])
    return concatenate([most, part(count - rest, rest)], axis) if rest else most


def _block(op: Fourier, lines: Value, axis: int) -> Value:
    """By the inner loop of a generalised ufunc, which takes the lines, a factor and the result, with their strides."""
    name = ("ifft" if op.backward else "fft") if not op.real else "irfft" if op.backward else "rfft_n_"
    symbol = f"numpy.fft.{name}{('even', 'odd')[op.points % 2] * name.endswith('_')}.{lines.dtype}"
    count, lengths = sizes(lines)[axis], [op.result.shape[k] or 0 for k in op.line_axes(op.result)]
    room = empty([*lengths[:axis], count, *lengths[axis:]], lines.dtype)

    def strides(k: int) -> list[Size]:
        return [lines.dtype.itemsize * product(sizes(value)[k + 1 :]) for value in (lines, room)]

    apart, within = strides(axis), strides(1 - axis)
    operands = [
        lines,
        array_constant(np.ones(1, lines.dtype)),
        room,
        stack([index(n) for n in (count, sizes(lines)[1 - axis], lengths[0])]),
        array_constant(np.array([apart[0], 0, apart[1], *within], I64)),
    ]
    arguments, steps = ((0, 1, 2), 3, 4, "" if op.real else f"{symbol}.data"), estimate(count) * _steps(op.points)
    parameters = {"symbol": symbol, "arguments": arguments, "written": (2,), "steps": steps}
    return emit(CRoutine, operands, [room.ty], parameters)[0]
