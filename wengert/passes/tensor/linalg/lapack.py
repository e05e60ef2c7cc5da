"""Linear algebra as calls to the routines that NumPy calls, so that pivots, signs and orders are NumPy's.

Fortran is column-major, so a routine is given the transpose of a matrix, and gives the transpose of a factor.
"""

import itertools
import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from wengert.dialects.builder import constant, emit, index, known
from wengert.dialects.contraction import Dot, reduce
from wengert.dialects.control import branch
from wengert.dialects.indexing import Span, along, element, gather, read, write
from wengert.dialects.ir import Op, Size, Value, types_of
from wengert.dialects.linalg import (
    LU,
    SVD,
    Cholesky,
    Eig,
    Eigh,
    Factorization,
    Routine,
    SolveTriangular,
    Spectral,
    flipped,
    identity,
    positions,
    triangle,
)
from wengert.dialects.primitives import cast, ceil, equal, maximum, minimum, not_equal, where
from wengert.dialects.shapes import Transpose, broadcast, empty, full, iota, sizes, stack, transpose
from wengert.dialects.types import BOOL, F64, I32, I64, DType
from wengert.passes.analysis.cost import op_work

_CHARACTER = np.dtype(np.uint8)
_BLOCK = 64
"""The columns of scratch space that LAPACK asks for to factorise a symmetric matrix."""


class _Out(NamedTuple):
    """An argument that the routine writes to, and whose new contents are a result."""

    start: Value


class _Work(NamedTuple):
    """Scratch space. With no length it stands for two arguments, space and length, and the routine is asked for it."""

    dtype: DType
    length: Size | None = None
    is_complex: bool = False


class _Routines:
    """The routines for the elements of one matrix."""

    def __init__(self, op: Op, matrix: Value) -> None:
        self.dtype, self.is_complex, self.steps = matrix.dtype, matrix.ndim == 3, op_work(op)
        self.prefix = ("sd", "cz")[self.is_complex][self.dtype == F64]
        self.work = _Work(self.dtype, is_complex=self.is_complex)

    def new(self, *lengths: Size) -> _Out:
        """Room for elements like the matrix's."""
        return _Out(empty([*lengths, *[2] * self.is_complex], self.dtype))

    def complex_only(self, argument: Any) -> list[Any]:
        return [argument] * self.is_complex

    def blas(self, name: str, *arguments: Any) -> Sequence[Value]:
        return self._emit(f"blas_{self.prefix}{name}", arguments)

    def lapack(self, name: str, *arguments: Any) -> list[Value]:
        """The results, and then whether the routine reports a failure."""
        symbol, info = f"lapack_{self.prefix}{name}", _Out(full([1], 0, I32))
        asked = [work for work in arguments if isinstance(work, _Work) and work.length is None]
        lengths = iter(self._ask(symbol, [*arguments, info]) if asked else ())
        given: list[Any] = []
        for argument in arguments:
            if isinstance(argument, _Work) and argument.length is None:
                length = next(lengths)
                given += [argument._replace(length=length * (1 + argument.is_complex)), length]
            else:
                given.append(argument)
        *results, status = self._emit(symbol, [*given, info])
        return [*results, not_equal(element(status, [0]), 0)]

    def _ask(self, symbol: str, arguments: Sequence[Any]) -> list[Value]:
        """Given a length of -1, a routine only writes the one it wants. A float32 may round that down."""
        query: list[Any] = []
        for argument in arguments[:-1]:
            if isinstance(argument, _Work) and argument.length is None:
                query += [_Out(full([2], 1, argument.dtype)), -1]
            else:
                query.append(argument.start if isinstance(argument, _Out) else argument)
        answers = self._emit(symbol, [*query, arguments[-1]], steps=1)[:-1]
        return [maximum(cast(ceil(cast(element(answer, [0]), F64) * (1 + 2**-22)), I64), 1) for answer in answers]

    def _emit(self, symbol: str, arguments: Sequence[Any], steps: int | None = None) -> list[Value]:
        operands = list(map(self._operand, arguments))
        written = tuple(k for k, argument in enumerate(arguments) if isinstance(argument, _Out | _Work))
        parameters = {"symbol": symbol, "written": written, "steps": steps or self.steps}
        results = emit(Routine, operands, types_of(operands[k] for k in written), parameters)
        return [result for k, result in zip(written, results, strict=True) if isinstance(arguments[k], _Out)]

    def _operand(self, argument: Any) -> Value:
        match argument:
            case str():
                return constant(ord(argument), _CHARACTER)
            case float():
                return constant(argument, self.dtype)
            case _Out():
                return argument.start
            case _Work():
                return empty([_leading(argument.length or 1)], argument.dtype)
        return index(argument)


def _leading(length: Size) -> Size:
    return known(maximum(index(length), 1))


def solve_triangular(op: SolveTriangular, matrix: Value, sides: Value) -> Value:
    """To Fortran the system is `x' a' = b'`. A matrix that is a transpose is passed as it lies in memory."""
    (n, count), is_flipped = sizes(sides), isinstance(matrix.producer, Transpose)
    stored, library = flipped(matrix) if is_flipped else matrix, _Routines(op, matrix)
    half, diagonal = "L" if op.lower == is_flipped else "U", "U" if op.unit else "N"
    if count == 1:
        return library.blas("trsv", half, "TN"[is_flipped], diagonal, n, stored, _leading(n), _Out(sides), 1)[0]
    options = "R", half, "NT"[is_flipped], diagonal
    return library.blas("trsm", *options, count, n, 1.0, stored, _leading(n), _Out(sides), _leading(count))[0]


def gram(op: Dot, matrix: Value) -> Value:
    """The product of a matrix with its own transpose, of which BLAS computes one triangle."""
    left, _, out = op.labels
    has_rows, library = left[0] in out, _Routines(op, matrix)
    n, depth = sizes(matrix)[:: 1 if has_rows else -1]
    room = _Out(empty([n, n], matrix.dtype))
    (half,) = library.blas("syrk", "U", "NT"[has_rows], n, depth, 1.0, matrix, sizes(matrix)[1], 0.0, room, n)
    rows, columns = positions([n, n])
    return where(columns <= rows, half, flipped(half))


def factors(op: Factorization, matrix: Value, inner: Size, is_doubtful: bool = False) -> Sequence[Value]:
    """`is_doubtful` says that the matrix is already known to be nearly singular."""
    match op:
        case Spectral():
            return _spectrum(op, matrix, inner)
        case LU():
            return _lu(_Routines(op, matrix), op, matrix, inner, is_doubtful)
        case Cholesky():
            return _cholesky(_Routines(op, matrix), op, matrix, inner)
    return _qr(_Routines(op, matrix), matrix, inner)


def _lu(library: _Routines, op: LU, matrix: Value, steps: Size, is_doubtful: bool) -> Sequence[Value]:
    m, n, *_ = sizes(matrix)
    a, pivots, singular = library.lapack("getrf", m, n, _Out(flipped(matrix)), _leading(m), _Out(empty([steps], I32)))
    if op.verdict == "scipy":
        in_doubt = constant(True, BOOL) if is_doubtful else _has_tiny_pivot(a)
        (singular,) = branch(
            in_doubt, lambda: [singular | _fails_by_structure(library, matrix, n)], lambda: [singular], rare=True
        )
    # The pivots become indices, and LAPACK promises nothing of them where a column is NaN.
    return flipped(a), minimum(maximum(cast(pivots, I64) - 1, iota(steps)), index(m - 1)), singular


def _diagonal(matrix: Value, row: int = 0, column: int = 0) -> Value:
    places = iota(known(maximum(index(sizes(matrix)[0] - row - column), 0)))
    return gather(matrix, [places + row, places + column])


def _least_on_diagonal(matrix: Value) -> Value:
    return reduce(reduce(abs(_diagonal(matrix)), range(1, matrix.ndim - 1)), combiner="minimum")


def _has_tiny_pivot(packed: Value) -> Value:
    half_the_digits = float(np.finfo(packed.dtype).eps) ** 0.5
    return _least_on_diagonal(packed) < half_the_digits * reduce(abs(packed), combiner="maximum")


def _fails_by_structure(library: _Routines, matrix: Value, n: Size) -> Value:
    """Whether it is triangular, tridiagonal, symmetric or Hermitian, and the routine for that meets a zero pivot."""
    (rows, columns, *part), flip = positions(sizes(matrix)), flipped(matrix)
    width, pivots = 1 + library.is_complex, _Work(I32, n)

    def lies_in(places: Value) -> Value:
        return reduce(places | equal(matrix, 0), combiner="bitwise_and")

    failed = equal(_least_on_diagonal(matrix), 0) & (lies_in(rows <= columns) | lies_in(rows >= columns))
    bands = [_Out(_diagonal(matrix, *start)) for start in ((1, 0), (0, 0), (0, 1))]
    has_zero = library.lapack("gttrf", n, *bands, _Work(matrix.dtype, n * width), pivots)[-1]
    failed |= has_zero & lies_in(abs(rows - columns) <= 1)
    mirrors = {"sytrf": flip} | ({"hetrf": where(equal(part[0], 0), flip, -flip)} if part else {})
    for (name, mirror), half in itertools.product(mirrors.items(), "UL"):
        work = _Work(matrix.dtype, n * (_BLOCK * width)), _leading(n * _BLOCK)
        has_zero = library.lapack(name, half, n, _Out(flip), _leading(n), pivots, *work)[-1]
        failed |= has_zero & reduce(equal(matrix, mirror), combiner="bitwise_and")
    return failed


def _cholesky(library: _Routines, op: Cholesky, matrix: Value, n: Size) -> Sequence[Value]:
    """The upper factor of the transpose is the transpose of the lower factor."""
    factor, failed = library.lapack(
        "potrf", "LU"[op.upper], n, _Out(matrix if op.upper else flipped(matrix)), _leading(n)
    )
    return triangle(where(failed, math.nan, factor if op.upper else flipped(factor)), lower=True), failed


def _qr(library: _Routines, matrix: Value, columns: Size) -> Sequence[Value]:
    m, n, *parts = sizes(matrix)
    steps = known(minimum(index(m), index(n)))
    a, scales, _ = library.lapack("geqrf", m, n, _Out(flipped(matrix)), _leading(m), library.new(steps), library.work)
    first = along(a, 0, Span(0, 1, steps))
    reflections = _Out(write(full([columns, m, *parts], 0, matrix.dtype), first, read(a, first)))
    name = "ungqr" if library.is_complex else "orgqr"
    q, _ = library.lapack(name, m, columns, steps, reflections, _leading(m), scales, library.work)
    return flipped(q), triangle(flipped(read(a, along(a, 1, Span(0, 1, columns)))), lower=False)


def _spectrum(op: Spectral, matrix: Value, inner: Size) -> Sequence[Value]:
    """LAPACK may print, or never return, on an infinity or a NaN. It is given zeros instead.

    NumPy works in double precision whatever the dtype, and the signs of the vectors can depend on that.
    """
    used = triangle(matrix, op.lower) if isinstance(op, Eigh) else matrix
    is_finite = reduce(abs(used) < math.inf, combiner="bitwise_and")
    safe = cast(where(is_finite, used, 0), F64)
    run: Any = _svd if isinstance(op, SVD) else _eigh if isinstance(op, Eigh) else _eig
    *results, failed = run(_Routines(op, safe), op, safe, inner)
    failed |= ~is_finite
    return [*(where(failed, math.nan, cast(result, matrix.dtype)) for result in results), failed]


def _svd(library: _Routines, op: SVD, matrix: Value, k: Size) -> Sequence[Value]:
    m, n, *parts = sizes(matrix)
    job, left, right = ("A", m, n) if op.full else ("S", k, k) if op.vectors else ("N", 0, 0)
    real_work = _Work(matrix.dtype, k * (5 * k + 7 + 2 * (m + n)) if op.vectors else 7 * k)
    # An empty matrix has square factors too, and LAPACK leaves them as they are.
    u, vh = (_Out(identity([*sides, *parts], matrix.dtype)) for sides in ((left, m), (n, right)))
    values, work = _Out(empty([k], matrix.dtype)), [library.work, *library.complex_only(real_work), _Work(I32, 8 * k)]
    _, s, *vectors, failed = library.lapack(
        "gesdd", job, m, n, _Out(flipped(matrix)), _leading(m), values, u, _leading(m), vh, _leading(right), *work
    )
    return [s, *map(flipped, vectors if op.vectors else ()), failed]


def _eigh(library: _Routines, op: Eigh, matrix: Value, n: Size) -> Sequence[Value]:
    name, job = "he" if library.is_complex else "sy", "NV"[op.vectors]
    problem = "UL"[op.lower], n, _Out(flipped(matrix)), _leading(n)
    room, work = _Out(empty([n], matrix.dtype)), [library.work, *library.complex_only(_Work(matrix.dtype)), _Work(I32)]
    if op.robust:
        everything = 0.0, 0.0, 1, n, 0.0, _Work(I32, 1)
        found = room, library.new(n, n), _leading(n), _Work(I32, 2 * n)
        _, values, vectors, failed = library.lapack(f"{name}evr", job, "A", *problem, *everything, *found, *work)
    else:
        vectors, values, failed = library.lapack(f"{name}evd", job, *problem, room, *work)
    return [values, *[flipped(vectors)] * op.vectors, failed]


def _eig(library: _Routines, op: Eig, matrix: Value, n: Size) -> Sequence[Value]:
    """For a real matrix, LAPACK packs a conjugate pair of vectors as its real and its imaginary part."""
    problem = "N", "NV"[op.vectors], n, _Out(flipped(matrix)), _leading(n)
    vectors = _Work(matrix.dtype, 2), 1, library.new(n if op.vectors else 0, n), _leading(n), library.work
    if library.is_complex:
        _, values, rows, failed = library.lapack("geev", *problem, library.new(n), *vectors, _Work(matrix.dtype, 2 * n))
        return [values, *[flipped(rows)] * op.vectors, failed]
    _, real, imaginary, rows, failed = library.lapack("geev", *problem, library.new(n), library.new(n), *vectors)
    values = flipped(stack([real, imaginary]))
    if not op.vectors:
        return values, failed
    side = where(imaginary > 0, 1.0, where(imaginary < 0, -1.0, 0.0, dtype=matrix.dtype))
    first, second = iota(n) - cast(side < 0, I64), iota(n) + cast(side > 0, I64)
    parts = gather(rows, [first]), gather(rows, [second]) * broadcast(side, [n, n], [0])
    return values, transpose(stack(parts), [2, 1, 0]), failed
