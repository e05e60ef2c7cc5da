"""Solving by SuperLU's factors.

`splu` holds its factors as arrays, and solves by compiled loops. `spsolve` leaves them with Python, which keeps the
last few, so that a loop that changes its matrix does not save factors for its gradient.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.interop.tables import read
from wengert.library.linalg.matrices import conjugate
from wengert.library.registry import implements
from wengert.library.scipy.sparse import structure
from wengert.library.scipy.sparse.entries import Entries, taken
from wengert.library.scipy.sparse.formats import Operand, entries_of, is_sparse
from wengert.library.solvers import superlu
from wengert.library.support.arguments import as_inexact
from wengert.library.support.differentiation import (
    derivative_order,
    frozen,
    implicit,
    is_active,
    undifferentiable,
    unwatched,
)
from wengert.library.support.hints import hoisted, in_bounds
from wengert.library.support.host import linear_on_host, on_host
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array, ArrayFunction


@implements("scipy.sparse.linalg.spsolve")
def spsolve(A: Operand, b: Operand, permc_spec: str | None = None, use_umfpack: bool = True) -> Operand:
    matrix, side = entries_of(A), as_inexact(b.toarray() if is_sparse(b) else b)
    side = side[:, 0] if side.ndim == 2 and side.shape[1] == 1 else side
    if side.ndim not in (1, 2) or matrix.shape != (len(side), len(side)):
        raise ValueError(f"expected a square matrix with as many rows as b, not shapes {matrix.shape} and {side.shape}")
    dtype = np.result_type(matrix.values, side)
    given = is_sparse(A) and A.format == "csr", matrix.rows, matrix.columns, stop_gradient(matrix.values.astype(dtype))

    def solve(residual: Array) -> Array:
        return linear_on_host(superlu.spsolve, superlu.spsolve_adjoint, *given, residual.astype(dtype))

    (root,) = frozen(lambda: on_host(superlu.spsolve_or_warn, [(side.shape, dtype)], *given, side.astype(dtype)))
    x = implicit(root, lambda x: matrix.times(x) - side, solve, derivative_order())
    return b._like(entries_of(x), "csc") if is_sparse(b) and x.ndim == 2 else x


@implements("scipy.sparse.linalg.inv")
def inv(A: Operand) -> Operand:
    """Blocks that are not connected share their right-hand sides."""
    if not is_sparse(A):
        raise TypeError("Input must be a sparse arrays")
    held, factors = A._entries(), splu(A)
    results = [((None,), int), ((None,), int), ((held.height,), int)]
    rows, columns, numbers = on_host(structure.inverse_plan, results, held.rows, held.columns, held.height)
    solutions = factors.solve(numbers[:, None] == np.arange(np.max(numbers) + 1))
    inverse = Entries(rows, columns.reshape(len(rows)), solutions[rows, numbers[columns]], held.shape, True, True)
    return A._like(inverse, "csr" if A.format == "csr" else "csc")


class Triangle(NamedTuple):
    """What is off the diagonal, by columns."""

    starts: Array
    rows: Array
    values: Array


class Factors(NamedTuple):
    """The matrix, with row `i` moved to `row_places[i]` and so for columns, is `(I + lower) @ (diagonal + upper)`."""

    row_places: Array
    column_places: Array
    diagonal: Array
    lower: Triangle
    upper: Triangle


def _eliminate(triangle: Triangle, j: int, x: Array) -> None:
    known = x[j].copy()
    for k in range(triangle.starts[j], triangle.starts[j + 1]):
        x[triangle.rows[k]] -= triangle.values[k] * known


def _remainder(triangle: Triangle, j: int, x: Array) -> Array:
    total = x[j].copy()
    for k in range(triangle.starts[j], triangle.starts[j + 1]):
        total = total - conjugate(triangle.values[k]) * x[triangle.rows[k]]
    return total


def _substitute(factors: Factors, b: Array) -> Array:
    x = np.zeros_like(b)
    x[factors.row_places] = b
    for j in range(len(x)):
        _eliminate(factors.lower, j, x)
    for j in range(len(x) - 1, -1, -1):
        x[j] /= factors.diagonal[j]
        _eliminate(factors.upper, j, x)
    return taken(x, factors.column_places)


def _substitute_adjoint(factors: Factors, b: Array) -> Array:
    x = np.zeros_like(b)
    x[factors.column_places] = b
    for j in range(len(x)):
        x[j] = _remainder(factors.upper, j, x) / conjugate(factors.diagonal[j])
    for j in range(len(x) - 1, -1, -1):
        x[j] = _remainder(factors.lower, j, x)
    return taken(x, factors.row_places)


def _solved(factors: Factors, is_adjoint: bool, b: Array) -> Array:
    """As a checkpoint, so that reverse mode reads the factors again, and saves no part of them for each solve."""
    return unwatched(lambda: in_bounds(lambda: (_substitute_adjoint if is_adjoint else _substitute)(factors, b)))


@implements("scipy.sparse.linalg.SuperLU")
class SuperLU(StandIn):
    """This class serves the objects from outside, which are read through their factors."""

    shape: tuple[int, ...] = ()

    def _parts(self) -> Factors:
        factors = [read(self, name) for name in ("L", "U")]
        lower, upper = [hoisted(superlu.split, each.data, each.indices, each.indptr) for each in factors]
        places = read(self, "perm_r"), read(self, "perm_c")
        return Factors(*places, upper[0], Triangle(*lower[1:]), Triangle(*upper[1:]))

    def solve(self, rhs: ArrayLike, trans: str = "N") -> Array:
        b, factors = np.asarray(rhs), self._parts()
        dtype = factors.diagonal.dtype
        if trans not in ("N", "T", "H"):
            raise ValueError("trans must be N, T, or H")
        if not np.can_cast(b.dtype, dtype):
            raise TypeError(f"Cannot cast array data from {b.dtype} to {dtype} according to the rule 'safe'")
        if b.ndim not in (1, 2) or len(b) != len(factors.diagonal):
            raise ValueError("b is of incompatible size")
        if trans == "T":
            return conjugate(self.solve(conjugate(b), "H"))
        return self._solution(lambda side: _solved(factors, trans == "H", side), b.astype(dtype), trans == "H")

    def _solution(self, solve: ArrayFunction, b: Array, is_adjoint: bool) -> Array:
        return solve(b)


class _Factorisation(SuperLU):
    """One that the program makes. It keeps the matrix, for the derivatives."""

    def __init__(self, A: Operand, factorise: Callable[..., tuple[object, ...]], *options: float) -> None:
        """With `options` the factors are incomplete."""
        held = entries_of(A).distinct()
        if held.height != held.width:
            raise ValueError("can only factor square matrices")
        self._matrix = Entries(held.rows, held.columns, as_inexact(held.values).copy(), held.shape)
        self.shape, self._is_exact = held.shape, not options
        size, values = held.height, stop_gradient(self._matrix.values)
        triangle = [((size + 1,), int), ((None,), np.int32), ((None,), values.dtype)]
        results = [((), bool), ((size,), int), ((size,), int), ((size,), values.dtype), *triangle, *triangle]
        is_singular, *parts = on_host(factorise, results, held.rows, held.columns, values, size, *options)
        if is_singular:
            raise RuntimeError("Factor is exactly singular")
        self._factors = Factors(parts[0], parts[1], parts[2], Triangle(*parts[3:6]), Triangle(*parts[6:]))

    def _title(self) -> str:
        return "SuperLU"

    def _parts(self) -> Factors:
        return self._factors

    def _solution(self, solve: ArrayFunction, b: Array, is_adjoint: bool) -> Array:
        matrix = self._matrix
        if not is_active(matrix.values):
            return solve(b)
        if not self._is_exact:
            refusal = "an incomplete factorisation has no derivative", "use it as a preconditioner, or use splu"
            return solve(b) + np.sum(undifferentiable(matrix.values, *refusal)[:0])
        system = matrix.transposed().holding(conjugate(matrix.values)) if is_adjoint else matrix
        return implicit(frozen(lambda: solve(b)), lambda x: system.times(x) - b, solve, derivative_order())


@implements("scipy.sparse.linalg.splu")
def splu(
    A: Operand,
    permc_spec: str | None = None,
    diag_pivot_thresh: float | None = None,
    relax: int | None = None,
    panel_size: int | None = None,
    options: Mapping[str, object] | None = None,
) -> SuperLU:
    """The options change only the rounding and the speed, so we choose our own."""
    return _Factorisation(A, superlu.triangles)


@implements("scipy.sparse.linalg.spilu")
def spilu(A: Operand, drop_tol: float | None = None, fill_factor: float | None = None) -> SuperLU:
    options = 1e-4 if drop_tol is None else drop_tol, 10 if fill_factor is None else fill_factor
    return _Factorisation(A, superlu.incomplete_triangles, *[stop_gradient(float(x)) for x in options])


@implements("scipy.sparse.linalg.factorized")
def factorized(A: Operand) -> ArrayFunction:
    return splu(A).solve
