"""Large products become maps of plain matrix products. The largest are left for BLAS, and the rest are tiled."""

import math
from collections.abc import Sequence

from wengert.dialects.contraction import Dot, dot, reduce
from wengert.dialects.control import Map, branch, loop
from wengert.dialects.ir import Op, Size, Value
from wengert.dialects.primitives import is_nan
from wengert.dialects.shapes import estimate, product, reshape, resolve, transpose
from wengert.passes.base import FunctionPass
from wengert.passes.fusion.tiles import tiled_product

THINNEST, LEAST_WORK = 4, 4096
"""A product is done by matrices if no side is thinner than this, and it has this many multiplications."""
TILED_SIDE, TILED_SIZE = 64, 1 << 16
"""It is tiled if its thinnest side is no longer than this, and the matrix that each tile reads is no larger."""


def _groups(op: Dot) -> list[str]:
    """The labels of the batch, the rows, the sum and the columns."""
    left, right, out = op.labels
    return [
        "".join(label for label in out if label in left and label in right),
        "".join(label for label in left if label not in right),
        "".join(label for label in left if label not in out),
        "".join(label for label in right if label not in left),
    ]


def _sides(op: Dot) -> list[int]:
    return [math.prod(estimate(op.lengths[label]) for label in group) for group in _groups(op)[1:]]


def _is_large(op: Dot) -> bool:
    return op.result.dtype.kind == "f" and min(_sides(op)) >= THINNEST and math.prod(_sides(op)) >= LEAST_WORK


def is_gemm(op: Op) -> bool:
    """Whether `op`, after this pass, is left for BLAS."""
    return isinstance(op, Dot) and not op.chain and list(map(len, _groups(op))) == [0, 1, 1, 1] and _is_large(op)


class Products(FunctionPass):
    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Dot) and _is_large(op)

    def rewrite(self, op: Op) -> Sequence[Value]:
        if not (isinstance(op, Dot) and self.concerns(op)):
            return self.copy(op)
        result = self.by_matrices(op)
        if not op.chain:
            return [result]
        # These make zero times infinity a NaN. Only when there is one is the product done again, with care.
        return branch(reduce(is_nan(result), combiner="bitwise_or"), lambda: self.copy(op), lambda: [result], rare=True)

    def by_matrices(self, op: Dot) -> Value:
        left, right, out = op.labels
        operands = self.each(op.inputs)
        length = dict(zip(right + left, map(resolve, operands[1].extents + operands[0].extents), strict=True))
        batch, rows, summed, columns = _groups(op)

        def grouped(value: Value, labels: str, *groups: str) -> tuple[Value, str]:
            """`value` with the batch axes first, and one axis for each of two groups, in the order of its memory."""
            first, second = sorted(groups, key=lambda group: labels.index(group[0]))
            arranged = transpose(value, [labels.index(label) for label in batch + first + second])
            merged: list[Size] = [product([length[label] for label in group]) for group in (first, second)]
            return reshape(arranged, [*(length[label] for label in batch), *merged]), first[0] + second[0]

        (a, a_labels), (b, b_labels) = (
            grouped(operands[0], left, rows, summed),
            grouped(operands[1], right, summed, columns),
        )
        first, second = sorted((rows, columns), key=lambda group: out.index(group[0]))

        depth, width = (estimate(product([length[label] for label in group])) for group in (summed, second))
        is_tiled = min(_sides(op)) <= TILED_SIDE and depth * width <= TILED_SIZE

        def multiply(remaining: str, tensors: Sequence[Value]) -> list[Value]:
            if remaining:
                return loop(Map, length[remaining[0]], (), tensors, lambda _, __, taken: multiply(remaining[1:], taken))
            if not is_tiled:
                return [dot(tensors[0], tensors[1], [a_labels, b_labels, first[0] + second[0]])]
            (x, x_labels), (y, y_labels) = zip(tensors, (a_labels, b_labels), strict=True)
            if first != rows:
                (x, x_labels), (y, y_labels) = (y, y_labels), (x, x_labels)
            has_rows = y_labels[1] == second[0]
            x, y = x if x_labels[0] == first[0] else transpose(x, [1, 0]), y if has_rows else transpose(y, [1, 0])
            return [tiled_product(x, y, has_rows)]

        labels = batch + first + second
        result = reshape(multiply(batch, [a, b])[0], [length[label] for label in labels])
        return transpose(result, [labels.index(label) for label in out])
