"""Matrices as operators: those that are known only by their products, and those that Python is given to multiply by."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, DTypeLike

from wengert.library.registry import implements
from wengert.library.scipy.sparse.formats import Operand, is_sparse
from wengert.library.solvers.superlu import SparseMatrix
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array, ArrayFunction


class Listed(NamedTuple):
    """The entries of a square matrix."""

    rows: Array
    columns: Array
    values: Array

    def for_scipy(self, like: Array, is_adjoint: bool = False) -> SparseMatrix:
        """It has as many rows as `like`."""
        from scipy.sparse import csr_array

        matrix = csr_array((self.values, (self.rows, self.columns)), (len(like), len(like)))
        return matrix.conj().T.tocsr() if is_adjoint else matrix


@implements("scipy.sparse.linalg.LinearOperator")
class LinearOperator(StandIn):
    def __init__(
        self,
        shape: Sequence[int],
        matvec: ArrayFunction,
        rmatvec: ArrayFunction | None = None,
        matmat: ArrayFunction | None = None,
        dtype: DTypeLike | None = None,
    ) -> None:
        self.shape, self._forwards, self._backwards = tuple(shape), matvec, rmatvec
        self.dtype = np.dtype(np.asarray(matvec(np.zeros(shape[1], np.int8))).dtype if dtype is None else dtype)

    def matvec(self, x: ArrayLike) -> Array:
        return _applied(self._forwards, np.asarray(x), *self.shape)

    def rmatvec(self, x: ArrayLike) -> Array:
        if self._backwards is None:
            raise NotImplementedError("rmatvec is not defined")
        return _applied(self._backwards, np.asarray(x), *self.shape[::-1])

    __matmul__ = __mul__ = __call__ = dot = matvec


def _applied(function: ArrayFunction, x: Array, height: int, width: int) -> Array:
    if x.shape not in ((width,), (width, 1)):
        raise ValueError("dimension mismatch")
    return np.asarray(function(x)).reshape(height, *x.shape[1:])


@implements("scipy.sparse.linalg.aslinearoperator")
def aslinearoperator(A: Operand) -> LinearOperator:
    if isinstance(A, LinearOperator):
        return A
    matrix = A if is_sparse(A) else np.atleast_2d(np.asarray(A))
    return LinearOperator(matrix.shape, lambda x: matrix @ x, lambda x: matrix.conj().T @ x, dtype=matrix.dtype)
