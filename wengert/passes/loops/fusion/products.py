"""Large products become maps of plain matrix products. These are tiled, but for the largest, which are left to BLAS."""

import math
from collections.abc import Sequence

from wengert.dialects.contraction import Dot, any_nan, dot
from wengert.dialects.control import Map, branch, generate, laid_out, loop
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import Span, along, element, read, whole
from wengert.dialects.ir import Op, Size, Value
from wengert.dialects.primitives import accumulate
from wengert.dialects.shapes import (
    ceil_divide,
    estimate,
    full,
    product,
    reshape,
    resolve,
    sizes,
    static_shape,
    transpose,
)
from wengert.passes.base import FunctionPass
from wengert.passes.loops.fusion.tiles import VECTOR_BYTES, Tiles, clamped
from wengert.passes.thresholds import thresholds

PANEL_BYTES = 256
"""The width of a panel."""
PANEL_ROWS = 6
"""With two vectors of sums each, they fill the 16 registers of the smallest machines."""


def groups_of(op: Dot) -> list[str]:
    """The labels of the batch, the rows, the sum and the columns."""
    left, right, out = op.labels
    return [
        "".join(label for label in out if label in left and label in right),
        "".join(label for label in left if label not in right),
        "".join(label for label in left if label not in out),
        "".join(label for label in right if label not in left),
    ]


def sides_of(op: Dot) -> list[int]:
    return [math.prod(estimate(op.lengths[label]) for label in group) for group in groups_of(op)[1:]]


def _is_large(op: Dot) -> bool:
    sides = sides_of(op)
    return (
        op.result.dtype.kind == "f"
        and min(sides) >= thresholds().matrix_side
        and math.prod(sides) >= thresholds().matrix_work
    )


def _is_tiled(op: Dot) -> bool:
    (height, depth, width), out = sides_of(op), op.labels[2]
    _, rows, _, columns = groups_of(op)
    read_by_each = depth * (width if out.index(rows[0]) < out.index(columns[0]) else height)
    long, short, most = max(height, width), thresholds().tiled_side, thresholds().tiled_elements
    if _is_thin(op) and min(depth, long) > short and depth * long > 4 * most:
        return False  # tiles would go down the columns of a matrix that is not in cache
    return min(height, depth, width) <= short and read_by_each <= most


def _tiled(matrices: Sequence[Value], labels: Sequence[str], chained: bool) -> Value:
    """A product of two matrices. The one with the result's columns is copied, unless its rows are whole vectors."""
    rows, columns = list(labels[2])
    (a, a_labels), (b, b_labels) = sorted(zip(matrices, labels, strict=False), key=lambda term: columns in term[1])
    source = b if b_labels[1] == columns else transpose(b, [1, 0])
    (depth, width), lanes = sizes(source), VECTOR_BYTES // b.dtype.itemsize
    padded = ceil_divide(width, lanes) * lanes if isinstance(width, int) else width
    if source is not b or padded != width:
        b = generate([depth, padded], lambda at: element(source, [at[0], clamped(at[1], width)]))
    terms = [a_labels, b_labels.replace(columns, "") + columns, labels[2]]
    result = Tiles([a, b], terms, rows, columns, chained).along_columns()
    return read(result, [whole(sizes(result)[0]), whole(width)])


def _has_panels(op: Dot) -> bool:
    is_static = all(isinstance(length, int) for length in op.lengths.values())
    height, depth, width = sides_of(op)
    return (
        is_static
        and depth <= thresholds().panelled_depth
        and depth * max(height, width) <= thresholds().panelled_elements
    )


def _panelled(matrices: Sequence[Value], labels: Sequence[str], chained: bool) -> Value:
    """A product of two matrices, a few columns at a time. Those are copied first, so that they stay in cache."""
    rows, columns = list(labels[2])
    (a, a_labels), (b, b_labels) = sorted(zip(matrices, labels, strict=False), key=lambda term: columns in term[1])
    if a_labels[0] != rows:
        a = laid_out(transpose(a, [1, 0]))
    source = b if b_labels[1] == columns else transpose(b, [1, 0])
    (depth, width), height, lanes = sizes(source), sizes(a)[0], PANEL_BYTES // b.dtype.itemsize
    summed, count = b_labels.replace(columns, ""), ceil_divide(width, lanes)

    def panel(number: Value, *_: object) -> list[Value]:
        packed = generate([depth, lanes], lambda at: element(source, [at[0], clamped(number * lanes + at[1], width)]))
        tiles = Tiles([a, packed], [rows + summed, summed + columns, labels[2]], rows, columns, chained)
        return [tiles.along_columns(PANEL_ROWS)]

    result = reshape(transpose(loop(Map, count, (), (), panel)[0], [1, 0, 2]), [height, count * lanes])
    return read(result, [whole(height), whole(width)])


def _is_thin(op: Dot) -> bool:
    height, _, width = sides_of(op)
    return min(height, width) <= thresholds().thin_side and all(isinstance(n, int) for n in op.lengths.values())


def _streamed(matrices: Sequence[Value], labels: Sequence[str], chained: bool) -> Value:
    """A product of a thin matrix and a large one, which is read once and in order. BLAS would first copy it."""
    terms = sorted(zip(matrices, labels, strict=False), key=lambda term: term[0].ty.size or 0)
    (thin, thin_labels), (large, large_labels) = terms
    few, many = (next(k for k in term if k in labels[2]) for _, term in terms)
    own = [thin_labels, large_labels, few + many]
    if large_labels[0] == many:
        thin = thin if thin_labels[0] == few else laid_out(transpose(thin, [1, 0]))
        result = Tiles([thin, large], [few + large_labels[1], *own[1:]], many, few, chained).along_sum()
        return result if labels[2] == own[2] else transpose(result, [1, 0])

    def part(start: Size, length: int) -> Value:
        span = Span(start, 1, length)
        operands = read(thin, along(thin, 1 - thin_labels.index(few), span)), read(large, along(large, 0, span))
        return Tiles(operands, own, few, many, chained).along_columns()

    rows = thresholds().streamed_rows
    blocks, rest = divmod(static_shape(large)[0], rows)
    shape = sizes(thin)[thin_labels.index(few)], sizes(large)[1]
    start = part(blocks * rows, rest) if rest else full(shape, 0, thin.dtype)
    (result,) = loop(Map, blocks, [start], (), lambda k, sums, _: [accumulate(sums[0], part(k * rows, rows))])
    return result if labels[2] == own[2] else transpose(result, [1, 0])


def is_gemm(op: Op) -> bool:
    """Whether `op`, after this pass, is left for BLAS."""
    return isinstance(op, Dot) and not op.chain and list(map(len, groups_of(op))) == [0, 1, 1, 1] and _is_large(op)


def is_called(op: Op) -> bool:
    """Whether `op` becomes a call, to BLAS or to shared loops."""
    return is_gemm(op) or (isinstance(op, Dot) and op.shared)


class Products(FunctionPass):
    def __init__(self, source: FuncOp) -> None:
        super().__init__(source)
        self.may_tile = sum(map(self.concerns, source.body.nested())) <= thresholds().tiled_products

    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Dot) and _is_large(op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, Dot) and self.concerns(op)):
            return self.copy(op)
        if self.may_tile and _is_tiled(op):
            return [self.as_laid_out(op) or self.by_matrices(op)]
        result = self.by_matrices(op)
        if not op.chain or (self.may_tile and (_is_thin(op) or _has_panels(op))):
            return [result]
        # BLAS makes zero times infinity a NaN. Only if there is one is the product done again, guarded.
        return branch(any_nan(result), lambda: self.copy(op), lambda: [result], rare=True)

    def as_laid_out(self, op: Dot) -> Value | None:
        """Tiles that read the operands where they are, if the last axis of one of them can fill the lanes."""
        (left, right, out), (_, rows, summed, columns), operands = op.labels, groups_of(op), self.each(op.inputs)

        def longest(group: str) -> str:
            return max(group, key=lambda label: estimate(op.lengths[label]))

        for term, others in ((left, columns), (right, rows)):
            length = op.lengths[out[-1]]
            is_whole = not isinstance(length, int) or length * op.result.dtype.itemsize % VECTOR_BYTES == 0
            if (
                term[-1] == out[-1]
                and out[-1] in rows + columns
                and is_whole
                and estimate(length) >= thresholds().long_axis
            ):
                return Tiles(operands, op.labels, longest(others), out[-1], op.chain).along_columns()
        height, depth, width = sides_of(op)
        ends_in_sum = left[-1] == right[-1] and left[-1] in summed
        if ends_in_sum and estimate(op.lengths[left[-1]]) >= thresholds().long_axis and depth >= 3 * min(height, width):
            first, second = sorted(map(longest, (rows, columns)), key=out.index)
            return Tiles(operands, op.labels, first, second, op.chain).along_sum()
        return None

    def of_matrices(self, op: Dot, matrices: Sequence[Value], labels: Sequence[str]) -> Value:
        for suits, method in (_is_tiled, _tiled), (_is_thin, _streamed), (_has_panels, _panelled):
            if self.may_tile and suits(op):
                return method(matrices, labels, op.chain)
        return dot(matrices[0], matrices[1], labels)

    def by_matrices(self, op: Dot) -> Value:
        left, right, out = op.labels
        operands = self.each(op.inputs)
        length = dict(zip(right + left, map(resolve, operands[1].extents + operands[0].extents), strict=True))
        batch, rows, summed, columns = groups_of(op)

        def grouped(value: Value, labels: str, *groups: str) -> tuple[Value, str]:
            """`value` with the batch axes first, and one axis for each of two groups, in the order of its memory."""
            first, second = sorted(groups, key=lambda group: labels.index(group[0]))
            arranged = transpose(value, [labels.index(label) for label in batch + first + second])
            merged: list[Size] = [product([length[label] for label in group]) for group in (first, second)]
            return reshape(arranged, [*(length[label] for label in batch), *merged]), first[0] + second[0]

        a, a_labels = grouped(operands[0], left, rows, summed)
        b, b_labels = grouped(operands[1], right, summed, columns)
        first, second = sorted((rows, columns), key=lambda group: out.index(group[0]))

        def multiply(remaining: str, tensors: Sequence[Value]) -> list[Value]:
            if remaining:
                return loop(Map, length[remaining[0]], (), tensors, lambda _, __, taken: multiply(remaining[1:], taken))
            return [self.of_matrices(op, tensors, [a_labels, b_labels, first[0] + second[0]])]

        labels = batch + first + second
        result = reshape(multiply(batch, [a, b])[0], [length[label] for label in labels])
        return transpose(result, [labels.index(label) for label in out])
