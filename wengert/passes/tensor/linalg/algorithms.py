"""The unblocked algorithms for real matrices, each written once for both kinds of code."""

from collections.abc import Callable, Sequence

import numpy as np

from wengert.dialects.builder import constant, index, known
from wengert.dialects.indexing import Span, element, read, whole
from wengert.dialects.ir import Size, Value
from wengert.dialects.linalg import LU, QR, Cholesky, Factorization, SolveTriangular, SwapRows, identity, triangle
from wengert.dialects.primitives import accumulate, chain, copysign, equal, maximum, minimum, sqrt, where
from wengert.dialects.shapes import full, sizes
from wengert.dialects.types import BOOL, I64
from wengert.passes.tensor.linalg.code import Assignable, Code


def substitute(code: Code, op: SolveTriangular, matrix: Value, side: Value) -> Value:
    (n,), x = sizes(side), code.variable(side)
    for i in code.range(0, n, reverse=not op.lower):
        rest = code.variable(x[i])
        for j in code.range(0, i) if op.lower else code.range(i + 1, n, reverse=True):
            entry = element(matrix, [i, j])
            rest[()] = accumulate(rest[()], chain(x[j], -entry)) if op.chain else rest[()] - entry * x[j]
        if op.unit:
            x[i] = rest[()]
        else:
            diagonal = element(matrix, [i, i])
            x[i] = chain(rest[()], 1 / diagonal) if op.chain else rest[()] / diagonal
    return x.value


def swap(code: Code, op: SwapRows, pivots: Value, side: Value) -> Value:
    x = code.variable(side)
    for k in code.range(0, sizes(pivots)[0], reverse=op.reverse):
        code.swap(x, k, element(pivots, [k]))
    return x.value


def lu(code: Code, matrix: Value, steps: Size) -> Sequence[Value]:
    """The pivot is the first of the largest entries. A column of zeros is left as it is."""
    m, n = sizes(matrix)
    a, pivots, singular = map(code.variable, (matrix, full([steps], 0, I64), constant(False, BOOL)))
    for k in code.range(0, steps):
        pivot, largest = code.variable(index(k)), code.variable(abs(a[k, k]))
        for i in code.range(k + 1, m):
            is_larger = abs(a[i, k]) > largest[()]
            pivot[()], largest[()] = where(is_larger, index(i), pivot[()]), where(is_larger, abs(a[i, k]), largest[()])
        pivots[k] = pivot[()]
        for j in code.range(0, n):
            code.swap(a, k, pivot[()], j)
        is_zero = equal(a[k, k], 0)
        singular[()] |= is_zero
        divisor = where(is_zero, 1, a[k, k])
        for i in code.range(k + 1, m):
            a[i, k] = multiplier = a[i, k] / divisor
            for j in code.range(k + 1, n):
                a[i, j] -= multiplier * a[k, j]
    return a.value, pivots.value, singular.value


def cholesky(code: Code, matrix: Value, n: Size) -> Sequence[Value]:
    a, failed = code.variable(full([n, n], 0, matrix.dtype)), code.variable(constant(False, BOOL))

    def reduced(i: Size, j: Size) -> Value:
        rest = code.variable(element(matrix, [i, j]))
        for k in code.range(0, j):
            rest[()] -= a[i, k] * a[j, k]
        return rest[()]

    for j in code.range(0, n):
        square = reduced(j, j)
        failed[()] |= square <= 0
        a[j, j] = root = sqrt(square)
        for i in code.range(j + 1, n):
            a[i, j] = reduced(i, j) / root
    return a.value, failed.value


def is_nearly_singular(code: Code, op: Factorization, factor: Value, n: Size, share: float = 2 / 3) -> Value:
    """Whether rounding errors may have taken this share of the digits of a pivot of `lu` or `cholesky`.

    Small pivots pass their errors on to later ones, so no pivot can be judged alone. `growth` solves the comparison
    system of the triangular factor, which bounds its condition number however the matrix's columns are scaled.
    """
    is_lower, dtype = isinstance(op, Cholesky), factor.dtype
    growth, total = code.variable(full([n], 1, dtype)), code.variable(constant(0, dtype))
    for k in code.range(1, n):
        inherited = code.variable(constant(0, dtype))
        for i in code.range(0, k):
            inherited[()] = accumulate(inherited[()], abs(element(factor, [k, i] if is_lower else [i, k])) * growth[i])
        ratio = inherited[()] / abs(element(factor, [k, k]))
        growth[k], total[()] = 1 + ratio, accumulate(total[()], ratio)
    return ~(total[()] < float(np.finfo(dtype).eps) ** (-share / 2 if is_lower else -share))


def qr(code: Code, matrix: Value, columns: Size) -> Sequence[Value]:
    """Reflection `k` is `1 - scales[k] * outer(v, v)`. `v[k]` is 1, and the rest of it is kept below `a[k, k]`."""
    (m, n), dtype = sizes(matrix), matrix.dtype
    steps = known(minimum(index(m), index(n)))
    a, scales = code.variable(matrix), code.variable(full([steps], 0, dtype))

    def reflect(k: Size, target: Assignable, j: Size) -> None:
        overlap = code.variable(target[k, j])
        for i in code.range(k + 1, m):
            overlap[()] += a[i, k] * target[i, j]
        amount = scales[k] * overlap[()]
        target[k, j] -= amount
        for i in code.range(k + 1, m):
            target[i, j] -= amount * a[i, k]

    for k in code.range(0, steps):
        head, (length, is_reduced) = a[k, k], _column_length(code, a, k, m)
        image = -copysign(length, head)
        scales[k] = where(is_reduced, 0, (image - head) / image)
        a[k, k] = where(is_reduced, head, image)
        divisor = where(is_reduced, 1, head - image)
        for i in code.range(k + 1, m):
            a[i, k] /= divisor
        for j in code.range(k + 1, n):
            reflect(k, a, j)
    q = code.variable(identity([m, columns], dtype))
    for k in code.range(0, steps, reverse=True):
        for j in code.range(k, columns):
            reflect(k, q, j)
    return q.value, triangle(read(a.value, [Span(0, 1, columns), whole(n)]), lower=False)


def _column_length(code: Code, a: Assignable, k: Size, m: Size) -> tuple[Value, Value]:
    """The norm of column `k` from the diagonal down, with no overflow, and whether all below the diagonal is zero."""
    head = a[k, k]
    largest = code.variable(constant(0, head.dtype))
    for i in code.range(k + 1, m):
        largest[()] = maximum(abs(a[i, k]), largest[()])
    unit = maximum(maximum(abs(head), largest[()]), float(np.finfo(head.dtype).tiny))
    shrink, total = 1 / unit, code.variable(constant(0, head.dtype))
    for i in code.range(k, m):
        total[()] = accumulate(total[()], (a[i, k] * shrink) ** 2)
    return unit * sqrt(total[()]), equal(largest[()], 0)


FACTORS: dict[type[Factorization], Callable[[Code, Value, Size], Sequence[Value]]] = {
    LU: lu,
    Cholesky: cholesky,
    QR: qr,
}
