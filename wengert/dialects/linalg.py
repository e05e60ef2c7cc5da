"""Linear algebra on one matrix. A stack of matrices is a map.

A triangular solve and a swap of rows are primitives, with derivatives of their own. A factorisation has none: the
library gives it a custom rule in terms of those two. No op raises, and LAPACK's conventions fix pivots and signs.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

from wengert.dialects.builder import emit, emit_one, index
from wengert.dialects.ir import Extent, Input, Op, Parameter, Size, Value, expect, require, types_of
from wengert.dialects.primitives import cast, equal, where
from wengert.dialects.shapes import broadcast, estimate, iota, is_zero, shape_of, sizes, transpose
from wengert.dialects.types import BOOL, I64, INDEX, DType, Type, tensor


class RowOperation(Op):
    """Acts alike on each column of a matrix of right-hand sides, and is linear in it."""

    sides = Input(1)

    def check(self) -> None:
        require(self.sides.ndim == 2 and self.sides.dtype.kind == "f", "a matrix of floats", self.sides.ty)
        expect("the result type", self.sides.ty, self.result.ty)

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return self.sides.extents

    @property
    def speculatable(self) -> bool:
        return all(None not in value.shape for value in self.inputs)


class SolveTriangular(RowOperation):
    """`x` such that `matrix @ x` is `sides`. Only one triangle is read, and with `unit`, not its diagonal of ones.

    With `chain` the products and quotients are the chain rule's, so zero sides give zero whatever the matrix.
    """

    name = "wg.solve_triangular"
    matrix = Input(0)
    lower = Parameter[bool](False)
    unit = Parameter[bool](False)
    chain = Parameter[bool](False)

    def check(self) -> None:
        super().check()
        expect("a matrix of type", tensor(self.sides.dtype, self.sides.shape[:1] * 2), self.matrix.ty)

    def fold(self) -> Sequence[Value] | None:
        return [self.sides] if self.chain and is_zero(self.sides) else None

    @property
    def cost(self) -> int:
        return 1 + estimate(self.sides.extents[0]) // 2


def solve_triangular(matrix: Value, sides: Value, lower: bool, unit: bool = False, chain: bool = False) -> Value:
    return emit_one(SolveTriangular, [matrix, sides], sides.ty, lower=lower, unit=unit, chain=chain)


class SwapRows(RowOperation):
    """Swaps row `k` with row `pivots[k]`, which is not above it, for each `k` in turn. `reverse` undoes that."""

    name = "wg.swap_rows"
    pivots = Input(0)
    reverse = Parameter[bool](False)

    def check(self) -> None:
        super().check()
        expect("pivots of dtype and rank", (I64, 1), (self.pivots.dtype, self.pivots.ndim))

    def fold(self) -> Sequence[Value] | None:
        return [self.sides] if is_zero(self.sides) else None

    @property
    def speculatable(self) -> bool:
        """Pivots from elsewhere may be in range only because of a check."""
        return super().speculatable and isinstance(self.pivots.producer, LU)


def swap_rows(pivots: Value, sides: Value, reverse: bool = False) -> Value:
    return emit_one(SwapRows, [pivots, sides], sides.ty, reverse=reverse)


def positions(lengths: Sequence[Size]) -> list[Value]:
    return [broadcast(iota(length), lengths, [axis]) for axis, length in enumerate(lengths)]


def identity(lengths: Sequence[Size], dtype: DType) -> Value:
    """Ones on the diagonal of a real or a complex matrix."""
    rows, columns, *part = positions(lengths)
    return cast(equal(rows, columns) & equal(part[0], 0) if part else equal(rows, columns), dtype)


def triangle(matrix: Value, lower: bool, strict: bool = False) -> Value:
    """One triangle, with zeros in the other."""
    rows, columns, *_ = positions(sizes(matrix))
    near, far = (columns, rows) if lower else (rows, columns)
    return where(near < far if strict else near <= far, matrix, 0)


def flipped(matrix: Value) -> Value:
    """The transpose of a real or a complex matrix."""
    return transpose(matrix, [1, 0, *range(2, matrix.ndim)])


class Part(NamedTuple):
    """One result of a factorisation."""

    axes: str
    """`m` and `n` are the matrix's lengths, and `k` is the op's. `2` holds the two parts of a complex number, and so
    does `c`, which is absent if the matrix is real."""
    dtype: DType | None = None
    """By default, the matrix's."""


FAILED = Part("", BOOL)


class Factorization(Op):
    """Factors of an `m` by `n` matrix. A complex one has a last axis for its real and imaginary parts.

    The second operand, `k`, is the lesser of `m` and `n` unless the op says otherwise.
    """

    matrix, inner = Input(0), Input(1)
    parts: ClassVar[Sequence[Part]]
    sweeps: ClassVar[int] = 1
    """Roughly how many times as long it takes as Gaussian elimination."""

    @classmethod
    def layout(cls, parameters: Mapping[str, Any]) -> Sequence[Part]:
        return cls.parts

    @property
    def is_complex(self) -> bool:
        return self.matrix.ndim == 3

    def check(self) -> None:
        is_matrix = self.matrix.dtype.kind == "f" and self.matrix.ndim > 1 and self.matrix.shape[2:] in ((), (2,))
        require(is_matrix, "a matrix of floats, or of pairs of them", self.matrix.ty)
        expect("a length of type", [INDEX], types_of(self.inputs[1:]))
        parts = self.layout(self.parameters)
        found = [y.shape[p.axes.index("k")] for p, y in zip(parts, self.outputs, strict=False) if "k" in p.axes]
        expect("results of type", _types(parts, self.matrix, found[0] if found else None), types_of(self.outputs))

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return _lengths(self.layout(self.parameters)[self.outputs.index(result)], self.matrix.extents, self.inner)

    @property
    def speculatable(self) -> bool:
        return None not in self.matrix.shape

    @property
    def steps(self) -> int:
        return self.sweeps * math.prod(estimate(length) for length in (*self.matrix.extents, self.inner))


def _lengths(part: Part, matrix: Sequence[Any], inner: Any) -> list[Any]:
    named = {"m": [matrix[0]], "n": [matrix[1]], "k": [inner], "2": [2], "c": matrix[2:]}
    return [length for axis in part.axes for length in named[axis]]


def _types(parts: Sequence[Part], matrix: Value, inner: int | None) -> list[Type]:
    return [tensor(part.dtype or matrix.dtype, tuple(_lengths(part, matrix.shape, inner))) for part in parts]


def factorize(kind: type[Factorization], matrix: Value, inner: Size, **parameters: Any) -> Sequence[Value]:
    return emit(kind, [matrix, index(inner)], _types(kind.layout(parameters), matrix, *shape_of([inner])), parameters)


class LU(Factorization):
    """Both triangles in one matrix, the pivots for `wg.swap_rows`, and whether a pivot is zero."""

    name = "wg.lu"
    parts = (Part("mnc"), Part("k", I64), FAILED)
    verdict = Parameter[str]("")
    """Whether a singular matrix leaves a pivot of zero depends on rounding. With `"numpy"` that is LAPACK's rounding.
    With `"scipy"` a matrix with structure also fails if it does in the routine that SciPy picks for it."""


class Cholesky(Factorization):
    """The lower factor of the lower triangle, and whether the matrix is not positive definite."""

    name = "wg.cholesky"
    parts = (Part("mnc"), FAILED)
    upper = Parameter[bool](False)
    """Whether to round as LAPACK does when asked for the upper factor. That decides a semidefinite matrix."""


class QR(Factorization):
    """`q` and `r`, by Householder's reflections. `k` may also be `m`."""

    name = "wg.qr"
    parts = (Part("mkc"), Part("knc"))
    sweeps = 2


class Spectral(Factorization):
    """An iterative one. It fails, with NaN for results, on a matrix that is not finite or if it does not converge."""

    vectors = Parameter[bool](False)
    sweeps = 30

    @classmethod
    def layout(cls, parameters: Mapping[str, Any]) -> Sequence[Part]:
        return [*(cls.parts if parameters.get("vectors") else cls.parts[:1]), FAILED]


class SVD(Spectral):
    """The singular values, and with `vectors`, `u` and `vh`. With `full` those two are square."""

    name = "wg.svd"
    parts = (Part("k"), Part("mkc"), Part("knc"))
    full = Parameter[bool](False)

    @classmethod
    def layout(cls, parameters: Mapping[str, Any]) -> Sequence[Part]:
        return [Part("k"), Part("mmc"), Part("nnc"), FAILED] if parameters.get("full") else super().layout(parameters)


class Eigh(Spectral):
    """The ascending eigenvalues of the Hermitian matrix that one triangle gives, and with `vectors`, those."""

    name = "wg.eigh"
    parts = (Part("n"), Part("nnc"))
    lower = Parameter[bool](False)
    robust = Parameter[bool](False)
    """Whether to use relatively robust representations, and not divide and conquer. The vectors' signs differ."""


class Eig(Spectral):
    """The complex eigenvalues of any square matrix, and with `vectors`, its right eigenvectors."""

    name = "wg.eig"
    parts = (Part("n2"), Part("nn2"))


class Routine(Op):
    """A routine of BLAS or LAPACK. It gives the new contents of the row-major tensors at the `written` positions.

    `steps` is roughly its number of multiplications.
    """

    name = "wg.routine"
    symbol = Parameter[str]()
    written = Parameter[tuple[int, ...]]()
    steps = Parameter[int]()

    @property
    def targets(self) -> list[Value]:
        return [self.inputs[position] for position in self.written]

    def check(self) -> None:
        require(all(target.shape for target in self.targets), "tensors to write to", types_of(self.targets))
        expect("results of type", types_of(self.targets), types_of(self.outputs))

    def extents_of(self, result: Value) -> Sequence[Size | Extent]:
        return self.targets[self.outputs.index(result)].extents


CArgument = int | str | tuple[int | str, ...]
"""The operand at a position, the address of a symbol or with `""` null, or the address of an array of such words."""


class CRoutine(Routine):
    """A C function. What it `returns` is stored in the last operand. A `serial` one keeps to one thread."""

    name = "wg.c_routine"
    arguments = Parameter[tuple[CArgument, ...]]()
    returns = Parameter[bool](False)
    serial = Parameter[bool](False)
