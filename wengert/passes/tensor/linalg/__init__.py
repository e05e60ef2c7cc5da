"""Expand linear algebra into code that the rest of the pipeline knows, by the size of the matrix.

A small one becomes straight-line scalar code, which can run one matrix in each SIMD lane. A medium one, or one with
a small bound on its run-time size, becomes loops. Large, complex and spectral ones are left to LAPACK.

Rounding decides whether a singular matrix leaves a zero pivot, and so whether NumPy raises. So a matrix whose factors
are nearly singular is factorised again by LAPACK, on a rare path. A GPU's thread has no LAPACK, so there a
matrix counts as singular if a pivot may have no digit left.
"""

from collections.abc import Callable, Sequence
from typing import Protocol

from wengert.dialects.builder import known
from wengert.dialects.contraction import Dot, any_nan
from wengert.dialects.control import Map, branch, loop
from wengert.dialects.functions import FuncOp
from wengert.dialects.indexing import gather, row
from wengert.dialects.ir import Body, Op, Size, Value
from wengert.dialects.linalg import (
    LU,
    Cholesky,
    Factorization,
    RowOperation,
    SolveTriangular,
    Spectral,
    SwapRows,
    flipped,
)
from wengert.dialects.ranges import interval
from wengert.dialects.shapes import conform, estimate, iota, sizes
from wengert.passes.analysis.cost import incidental
from wengert.passes.base import FunctionPass
from wengert.passes.tensor.linalg import algorithms, lapack
from wengert.passes.tensor.linalg.code import Code, Looped, Unrolled, packed
from wengert.passes.thresholds import thresholds


class LinalgLibrary(Protocol):
    """What factorises and solves with large matrices: LAPACK, or the GPU's libraries."""

    def factors(self, op: Factorization, matrix: Value, inner: Size) -> Sequence[Value]: ...

    def solve_triangular(self, op: SolveTriangular, matrix: Value, sides: Value) -> Value: ...


def expand_linalg(source: FuncOp, library: LinalgLibrary = lapack) -> FuncOp:
    return _ExpandLinalg.run(source, library)


def _may_unroll(op: Op) -> bool:
    is_direct = isinstance(op, Factorization | SolveTriangular) and not isinstance(op, Spectral)
    return is_direct and thresholds().incidental_matrix < (op.inputs[0].ty.size or 0) <= thresholds().unrolled_side ** 2


def _is_gram(op: Op) -> bool:
    """Whether it is a large product of a matrix with its own transpose."""
    if not isinstance(op, Dot) or op.left is not op.right or op.chain or op.result.dtype.kind != "f":
        return False
    left, right, out = op.labels
    is_symmetric = len(left) == len(out) == 2 and any(left[k] == right[k] not in out for k in (0, 1))
    return is_symmetric and all((length or 0) > 2 * thresholds().tiled_side for length in op.left.shape)


class _ExpandLinalg(FunctionPass):
    def __init__(self, source: FuncOp, library: LinalgLibrary) -> None:
        super().__init__(source, library)
        self.library = library
        self.unrolled = thresholds().unrolled_side
        self.incidental = set(incidental(source.body, _may_unroll))

    @staticmethod
    def concerns(op: Op) -> bool:
        return isinstance(op, Factorization | RowOperation) or _is_gram(op)

    def copy_region(self, op: Op, inputs: Sequence[Value], body: Body) -> Body:
        outer = self.unrolled
        self.unrolled = thresholds().unrolled_sample_side if isinstance(op, Map) else outer
        copied = super().copy_region(op, inputs, body)
        self.unrolled = outer
        return copied

    def rewrite(self, op: Op) -> Sequence[Value]:
        match op:
            case SolveTriangular():
                results: Sequence[Value] = [self.solve(op, *self.each(op.inputs))]
            case Dot() if _is_gram(op) and self.library is lapack:
                results = [lapack.gram(op, self[op.left])]
            case SwapRows():
                results = [self.swap(op, *self.each(op.inputs))]
            case Factorization():
                results = self.factors(op, self[op.matrix], known(self[op.inner]))
            case _:
                return self.copy(op)
        return [conform(value, result.shape) for value, result in zip(results, op.outputs, strict=True)]

    def code_for(self, op: Op, lengths: Sequence[Size], columns: int = 1) -> type[Code] | None:
        if op not in self.incidental and all(isinstance(length, int) and length <= self.unrolled for length in lengths):
            return Unrolled
        longest, *others = sorted((interval(length)[1] for length in lengths), reverse=True)
        looped = thresholds().looped_side if columns < 8 else thresholds().looped_side_in_lanes
        return Looped if longest * (others or [longest])[0] <= looped**2 else None

    def factors(self, op: Factorization, matrix: Value, inner: Size) -> Sequence[Value]:
        code = self.code_for(op, [*sizes(matrix), inner])
        if code is None or op.is_complex or isinstance(op, Spectral):
            return self.library.factors(op, matrix, inner)
        results = algorithms.FACTORS[type(op)](code(), matrix, inner)
        if not (isinstance(op, Cholesky) or (isinstance(op, LU) and op.verdict)):
            return results
        if self.library is not lapack:
            is_lost = algorithms.is_nearly_singular(code(), op, results[0], inner, share=0.92) & ~any_nan(results[0])
            return [*results[:-1], results[-1] | is_lost]
        doubtful = algorithms.is_nearly_singular(code(), op, results[0], inner)
        return code().replace_rarely(doubtful, results, lambda: lapack.factors(op, matrix, inner, is_doubtful=True))

    def solve(self, op: SolveTriangular, matrix: Value, sides: Value) -> Value:
        def with_code(code: type[Code]) -> Value:
            return self.by_columns(code, sides, lambda side: algorithms.substitute(code(), op, matrix, side))

        if code := self.code_for(op, sizes(matrix), estimate(sizes(sides)[1])):
            return with_code(code)
        result = self.library.solve_triangular(op, matrix, sides)
        if not op.chain:
            return result
        # BLAS makes zero times infinity a NaN. Only if there is one is the system solved again, guarded.
        has_nan = any_nan(result)
        return branch(has_nan, lambda: [conform(with_code(Looped), result.shape)], lambda: [result], rare=True)[0]

    def swap(self, op: SwapRows, pivots: Value, sides: Value) -> Value:
        rows = sizes(sides)[0]
        if self.code_for(op, [rows, *sizes(pivots)]) is Unrolled:
            return self.by_columns(Unrolled, sides, lambda side: algorithms.swap(Unrolled(), op, pivots, side))
        return gather(sides, [algorithms.swap(Looped(), op, pivots, iota(rows))])

    def by_columns(self, code: type[Code], sides: Value, change: Callable[[Value], Value]) -> Value:
        """A few columns each get their own code. Many share a map, and so fill the lanes."""
        (rows, count), columns = sizes(sides), flipped(sides)
        if code is Unrolled and isinstance(rows, int) and isinstance(count, int) and rows * count <= self.unrolled**2:
            changed = [change(row(columns, j)) for j in range(count)]
            return packed([row(column, i) for i in range(rows) for column in changed], sides.ty)
        return flipped(loop(Map, count, (), [columns], lambda _, __, taken: [change(taken[0])])[0])
