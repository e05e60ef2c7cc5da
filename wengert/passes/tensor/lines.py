"""Sorts and Fourier transforms as calls of NumPy's own C routines, which need no GIL. Threads share the lines."""

from collections.abc import Callable, Sequence

import numpy as np

from wengert.dialects import primitives as p
from wengert.dialects.builder import constant, emit, index
from wengert.dialects.contraction import reduce
from wengert.dialects.control import For, Map, branch, generate, loop
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Span, element, write
from wengert.dialects.ir import Op, Size, Value
from wengert.dialects.linalg import CRoutine
from wengert.dialects.lines import Fourier, LineOperation, Sort
from wengert.dialects.loop import bitcast
from wengert.dialects.shapes import (
    array_constant,
    assume_shape,
    conform,
    empty,
    estimate,
    iota,
    product,
    reshape,
    sizes,
    stack,
)
from wengert.dialects.types import I64, U64
from wengert.passes.base import FunctionPass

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
    """By the inner loop of a generalised ufunc, which takes a block of lines and a factor."""
    name = ("ifft" if op.backward else "fft") if not op.real else "irfft" if op.backward else "rfft_n_"
    symbol = f"numpy.fft.{name}{('even', 'odd')[op.points % 2] * name.endswith('_')}.{lines.dtype}"
    leading, (taken, given) = sizes(lines)[: op.axis], (sizes(value)[op.axis :] for value in (op.source, op.result))
    count, width = product(leading), lines.dtype.itemsize
    block = count
    if isinstance(count, int):
        wanted = BLOCK_POINTS / op.points
        divisors = [n for n in range(1, min(count, int(4 * wanted)) + 1) if count % n == 0 and 4 * n > wanted]
        block = min(divisors, key=lambda n: max(n / wanted, wanted / n), default=1 if wanted < 4 else max(count, 1))

    def transform(_: Value, __: object, rows: list[Value]) -> list[Value]:
        apart = [width * product(line[k:]) for k in (0, 1) for line in (taken, given)]
        lengths = stack([index(n) for n in (block, taken[0], given[0])])
        strides = array_constant(np.array([apart[0], 0, *apart[1:]], I64))
        one, room = array_constant(np.ones(1, lines.dtype)), empty([block, *given], lines.dtype)
        arguments = (0, 1, 2), 3, 4, "" if op.real else f"{symbol}.data"
        steps = estimate(block) * _steps(op.points)
        parameters = {"symbol": symbol, "arguments": arguments, "written": (2,), "steps": steps}
        return list(emit(CRoutine, [rows[0], one, room, lengths, strides], [room.ty], parameters))

    blocks = count // block if isinstance(count, int) and isinstance(block, int) else 1
    (result,) = loop(Map, blocks, (), [reshape(lines, [blocks, block, *taken])], transform)
    return reshape(result, [*leading, *given])
