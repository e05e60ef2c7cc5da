"""SciPy's sparse matrices and arrays, as operands of products and of `spsolve`.

Whatever its format, a matrix is used as a list of entries, in which duplicates add up. An argument or a global is read
through its own arrays. One that the program makes keeps only that list, and so has no `data` or `indices`.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wengert.compiler.api import stop_gradient
from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.solvers import superlu
from wengert.library.support.arguments import as_inexact, as_tuple
from wengert.library.support.differentiation import derivative_order, frozen, implicit
from wengert.library.support.host import linear_on_host
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array, ArrayFunction


def _majors(indptr: Array, count: int) -> Array:
    """For each entry of a compressed format, the row or column that it is in."""
    starts = np.zeros(count + 1, int)
    np.add.at(starts, indptr[1:], 1)
    return np.cumsum(starts[:count])


def _renumbered(places: Array, key: Any, length: int) -> tuple[Array, int]:
    """Where `key` puts each place, or -1 if nowhere, and how many it picks."""
    picked, new = np.arange(length)[key], np.full(length, -1)
    new[picked] = np.arange(len(picked))
    if np.count_nonzero(new >= 0) != len(picked):
        raise CompileError("a repeated index into a sparse matrix is not supported", "use .toarray()")
    return new[places], len(picked)


def _merged(rows: Array, columns: Array, values: Array, width: int) -> tuple[Array, Array, Array]:
    """The entries, with duplicates summed."""
    _, firsts, places = np.unique(rows.astype(int) * width + columns, return_index=True, return_inverse=True)
    totals = np.zeros(len(firsts), values.dtype)
    np.add.at(totals, places, values)
    return rows[firsts], columns[firsts], totals


def _is_sparse(thing: object) -> bool:
    return hasattr(thing, "_entries")


class _Sparse(StandIn):
    shape: Any = None

    def __init__(self, arg1: Any, shape: Sequence[int] | None = None, dtype: DTypeLike | None = None) -> None:
        if _is_sparse(arg1):
            (rows, columns, values), found = arg1._entries(), arg1.shape
            if dtype is not None and np.dtype(dtype).kind in "biu" and not (self._is("coo") and arg1._is("coo")):
                rows, columns, values = _merged(rows, columns, values, found[1])  # it is their sum that is rounded
        elif not isinstance(arg1, tuple):
            found = np.shape(arg1)
            rows, columns = np.nonzero(np.atleast_2d(arg1))
            values = np.atleast_2d(arg1)[rows, columns]
        elif len(arg1) == 2 and np.ndim(arg1[0]) == 1 and not self._is("dia"):
            values, (rows, columns) = arg1
            found = (np.max(rows) + 1, np.max(columns) + 1) if shape is None else shape
        else:
            raise CompileError(f"this form of {self._title()} is not supported", "give `(values, (rows, columns))`")
        if len(found) != 2 or (shape is not None and tuple(shape) != tuple(found)):
            raise ValueError(f"expected a matrix of shape {shape}, not {found}")
        rows, columns, values = np.array(rows, int), np.array(columns, int), np.asarray(values, dtype)
        if values.ndim != 1 or rows.shape != values.shape or columns.shape != values.shape:
            raise ValueError("all index and data arrays must have the same length")
        if np.any((rows < 0) | (rows >= found[0]) | (columns < 0) | (columns >= found[1])):
            raise ValueError("an index exceeds the matrix dimensions")
        if not self._is("coo"):
            values = values.copy()
            if values.dtype.kind in "biu" and values.dtype.itemsize < 8:  # in a wider dtype they would add up to more
                rows, columns, values = _merged(rows, columns, values, found[1])
        self._made, self.shape = (rows, columns, values), (int(found[0]), int(found[1]))

    def _is(self, word: str) -> bool:
        return word in self._title()

    def _entries(self) -> tuple[Array, Array, Array]:
        """The rows, the columns and the values."""
        if len(self.shape) != 2:
            raise CompileError("a sparse array must have two axes in compiled code", "reshape it, or use a dense one")
        if hasattr(self, "_made"):
            return self._made
        if self._is("coo"):
            return *self.coords, self.data
        if self._is("dia"):
            columns = np.broadcast_to(np.arange(self.data.shape[1]), self.data.shape)
            rows = columns - self.offsets[:, None]
            inside = (rows >= 0) & (rows < self.shape[0]) & (columns < self.shape[1])
            return rows[inside], columns[inside], self.data[inside]
        places = _majors(self.indptr, len(self.data)), self.indices
        return *(places if self._is("csr") else places[::-1]), self.data

    def _with(
        self, rows: ArrayLike, columns: ArrayLike, values: ArrayLike, shape: Sequence[int], format: str = "csr"
    ) -> "_Sparse":
        return _CLASSES[format, "matrix" if self._is("matrix") else "array"]((values, (rows, columns)), shape)

    def _scaled(self, change: ArrayFunction) -> "_Sparse":
        rows, columns, values = self._entries()
        return self._with(rows, columns, change(values), self.shape)

    def _converted(self, format: str) -> "_Sparse":
        if self._is(format):
            return self
        rows, columns, values = self._entries()
        return self._with(rows, columns, values.copy(), self.shape, format)

    @property
    def T(self) -> "_Sparse":
        """It shares the values, as SciPy's does."""
        rows, columns, values = self._entries()
        format = "coo" if self._is("coo") else "csc" if self._is("csr") else "csr"
        turned = self._with(columns, rows, values, self.shape[::-1], format)
        turned._made = columns, rows, values
        return turned

    def transpose(self) -> "_Sparse":
        return self.T

    def tocsr(self) -> "_Sparse":
        return self._converted("csr")

    def tocsc(self) -> "_Sparse":
        return self._converted("csc")

    def tocoo(self) -> "_Sparse":
        return self._converted("coo")

    def toarray(self) -> Array:
        rows, columns, values = self._entries()
        dense = np.zeros(self.shape, values.dtype)
        np.add.at(dense, (rows, columns), values)
        return dense

    def diagonal(self) -> Array:
        rows, columns, values = self._entries()
        found = np.zeros(min(self.shape), values.dtype)
        np.add.at(found, rows[rows == columns], values[rows == columns])
        return found

    def __getitem__(self, key: Any) -> "_Sparse":
        """A block: whole rows, whole columns, or the crossings of `np.ix_`."""
        first, second = key if isinstance(key, tuple) else (key, slice(None))
        ranks = [None if isinstance(part, slice) else np.ndim(part) for part in (first, second)]
        if ranks == [2, 2] and np.shape(first)[1] == np.shape(second)[0] == 1:
            first, second = np.ravel(first), np.ravel(second)
        elif ranks not in ([None, None], [None, 1], [1, None]):
            self._refuse()
        rows, columns, values = self._entries()
        (rows, m), (columns, n) = _renumbered(rows, first, self.shape[0]), _renumbered(columns, second, self.shape[1])
        kept = (rows >= 0) & (columns >= 0)
        return self._with(rows[kept], columns[kept], values[kept], (m, n))

    def __matmul__(self, other: Any) -> Array:
        if _is_sparse(other):
            raise CompileError("a product of two sparse matrices is not supported", "write `A @ (B @ x)`")
        (rows, columns, values), x = self._entries(), np.asarray(other)
        if x.ndim not in (1, 2) or len(x) != self.shape[1]:
            raise ValueError(f"matmul: dimension mismatch of the shapes {self.shape} and {x.shape}")
        y = np.zeros((self.shape[0], *x.shape[1:]), np.result_type(values, x))
        np.add.at(y, rows, (values if x.ndim == 1 else values[:, None]) * x[columns])
        return y

    def __rmatmul__(self, other: Any) -> Array:
        return (self.T @ np.transpose(other)).T

    def dot(self, other: Any) -> Any:
        return self * other if np.isscalar(other) else self @ other

    def _is_product(self, other: Any) -> bool:
        """Whether `*` means `@`."""
        if not np.isscalar(other) and not self._is("matrix"):
            raise CompileError("`*` of a sparse array is supported only by a scalar", "use `@`, or .toarray()")
        return not np.isscalar(other)

    def __mul__(self, other: Any) -> Any:
        return self @ other if self._is_product(other) else self._scaled(lambda values: values * other)

    def __rmul__(self, other: Any) -> Any:
        return other @ self if self._is_product(other) else self * other

    def __truediv__(self, other: Any) -> "_Sparse":
        if _is_sparse(other) or np.ndim(other):
            raise CompileError("`/` of a sparse matrix is supported only by a scalar", "use .toarray()")
        return self._scaled(lambda values: (values if np.iscomplexobj(values) else values.astype(float)) * (1 / other))

    def __neg__(self) -> "_Sparse":
        return self._scaled(np.negative)

    def __add__(self, other: Any) -> "_Sparse":
        if not _is_sparse(other):
            raise CompileError("a sparse matrix can only be added to another", "use .toarray()")
        if self.shape != other.shape:
            raise ValueError("inconsistent shapes")
        rows, columns, values = [np.concatenate(pair) for pair in zip(self._entries(), other._entries(), strict=True)]
        return self._with(rows, columns, values, self.shape)

    def __sub__(self, other: Any) -> "_Sparse":
        return self + -other

    def _refuse(self, *_: Any) -> Any:
        raise CompileError(f"this operation on a {self._title()} is not supported", "use `@`, or .toarray()")

    __setitem__ = __bool__ = __array__ = _refuse
    __imul__ = __itruediv__ = _refuse  # SciPy's would change the matrix under all its names


def _format(name: str) -> Any:
    return implements(f"scipy.sparse.{name}")(type(name, (_Sparse,), {}))


_CLASSES = {
    (name, kind): _format(f"{name}_{kind}") for name in ("csr", "csc", "coo", "dia") for kind in ("matrix", "array")
}
csr_matrix, csr_array = _CLASSES["csr", "matrix"], _CLASSES["csr", "array"]


@implements("scipy.sparse.issparse")
def issparse(x: object) -> bool:
    return _is_sparse(x)


@implements("scipy.sparse.diags")
def diags(
    diagonals: Any, offsets: ArrayLike = 0, shape: Any = None, format: str | None = None, dtype: DTypeLike | None = None
) -> _Sparse:
    diagonals = [np.atleast_1d(each) for each in (diagonals if np.ndim(offsets) else [diagonals])]
    offsets = as_tuple(offsets)
    m, n = (len(diagonals[0]) + abs(offsets[0]),) * 2 if shape is None else shape
    rows, columns, values = [], [], []
    for diagonal, offset in zip(diagonals, offsets, strict=True):
        places = np.arange(min(m + offset, n - offset, m, n))
        rows.append(places + max(-offset, 0))
        columns.append(places + max(offset, 0))
        values.append(np.broadcast_to(diagonal[: len(places)], places.shape))
    dtype = np.result_type(*values, 1.0) if dtype is None else dtype
    return csr_matrix((np.concatenate(values), (np.concatenate(rows), np.concatenate(columns))), (m, n), dtype)


@implements("scipy.sparse.eye")
def eye(m: int, n: int | None = None, k: int = 0, dtype: DTypeLike = float, format: str | None = None) -> _Sparse:
    return diags([1.0], [k], (m, m if n is None else n), dtype=dtype)


@implements("scipy.sparse.identity")
def identity(n: int, dtype: DTypeLike = float, format: str | None = None) -> _Sparse:
    return eye(n, dtype=dtype)


@implements("scipy.sparse.linalg.spsolve")
def spsolve(A: Any, b: ArrayLike) -> Array:
    """SuperLU solves. The derivatives keep `A @ x - b` at zero, and use the same factors."""
    matrix, b = A if _is_sparse(A) else csr_array(A), as_inexact(b)
    rows, columns, values = matrix._entries()
    b = b[:, 0] if b.ndim == 2 and b.shape[1] == 1 else b
    if matrix.shape != (len(b), len(b)):
        raise ValueError(f"expected a square matrix with {len(b)} rows, not one of shape {matrix.shape}")
    dtype = np.result_type(values, b)
    if dtype.kind == "c" or b.ndim != 1:
        raise CompileError("spsolve is supported for one real right-hand side", "use np.linalg.solve on .toarray()")
    constants = stop_gradient(values.astype(dtype))

    def solve(side: Array) -> Any:
        entries = matrix._is("csr") and _is_sparse(A), rows, columns, constants
        return linear_on_host(superlu.spsolve, superlu.spsolve_transposed, *entries, side.astype(dtype))

    return implicit(frozen(lambda: solve(b)), lambda x: matrix @ x - b, solve, derivative_order())
