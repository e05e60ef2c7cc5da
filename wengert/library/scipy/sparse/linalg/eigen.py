"""`eigsh`. ARPACK finds the eigenvectors, and their derivatives come in two parts.

The space that they span moves by the implicit function theorem, at one sparse factorisation for each vector. Within
that space they are those of a small dense problem, whose derivatives hold at equal eigenvalues too. That problem is
exact to one order more than the space is, so the first derivative of an eigenvalue needs no solve.
"""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.linalg.matrices import adjoint
from wengert.library.registry import implements
from wengert.library.scipy.sparse.formats import Operand, entries_of, is_sparse
from wengert.library.scipy.sparse.linalg.operators import LinearOperator, Listed
from wengert.library.solvers import superlu
from wengert.library.solvers.superlu import SparseMatrix
from wengert.library.support.differentiation import derivative_order, frozen, implicit, is_active, straight_through
from wengert.library.support.exports import call_on_host, linear_call_on_host
from wengert.library.support.types import Array

_NAME = "scipy.sparse.linalg.eigsh"
TIED = 64
"""Eigenvalues this many roundings apart are made equal, so that no rule divides noise by their gap."""
REFINEMENTS = 3
"""Of each solve with a matrix that is singular but for rounding."""


class _Pencil(NamedTuple):
    stiffness: Listed
    mass: Listed | None

    def for_scipy(self, vectors: Array) -> list[SparseMatrix]:
        return [each and each.for_scipy(vectors) for each in self]


@implements(_NAME)
def eigsh(
    A: Operand,
    k: int = 6,
    M: Operand = None,
    sigma: float | None = None,
    which: str = "LM",
    v0: ArrayLike | None = None,
    ncv: int | None = None,
    maxiter: int | None = None,
    tol: float = 0,
    return_eigenvectors: bool = True,
) -> Array | tuple[Array, Array]:
    if isinstance(A, LinearOperator) or isinstance(M, LinearOperator):
        raise CompileError("eigsh of a LinearOperator is not supported", "give it a sparse or a dense matrix")
    a, m = entries_of(A), None if M is None else entries_of(M)
    if a.height != a.width or (m is not None and m.shape != a.shape):
        raise ValueError(f"expected square matrices of one shape (shape={a.shape})")
    if k <= 0:
        raise ValueError("k must be greater than 0.")
    if k >= a.height:
        if not is_sparse(A):
            raise CompileError("eigsh is supported for fewer eigenvalues than rows", "use scipy.linalg.eigh")
        raise TypeError("Cannot use scipy.linalg.eigh for sparse A with k >= N.")
    dtype = np.result_type(a.values, 1.0 if m is None else m.values, 1.0)
    listed = [None if each is None else Listed(each.rows, each.columns, each.values.astype(dtype)) for each in (a, m)]
    pencil = _Pencil(*listed)  # type: ignore[arg-type]
    options = {"k": k, "sigma": sigma, "which": which, "v0": v0, "ncv": ncv, "maxiter": maxiter, "tol": tol}
    like = np.zeros(k, dtype).real, np.zeros((a.height, k), dtype)
    moves = is_active(a.values) or (m is not None and is_active(m.values))
    w, v = frozen(lambda: call_on_host(_NAME, _eigenpairs, like, pencil, return_eigenvectors, moves, options))
    if not moves:
        return (w, v) if return_eigenvectors else w

    def projected(basis: Array) -> tuple[Array, Array, Array, Array]:
        stiff, heavy = a.times(basis), basis if m is None else m.times(basis)
        return stiff, heavy, adjoint(basis) @ stiff, adjoint(basis) @ heavy

    def residual(basis: Array) -> Array:
        stiff, heavy, small_a, small_m = projected(basis)
        return stiff - heavy @ np.linalg.solve(small_m, small_a)

    def correction(residuals: Array) -> Array:
        return linear_call_on_host(_NAME, _outside, _outside, pencil, w, v, residuals.astype(dtype))

    def reduced(order: int) -> tuple[Array, Array]:
        """An orthonormal basis of the space, exact to this order, and the matrix in that basis."""
        basis = implicit(v, residual, correction, order)
        _, _, small_a, small_m = projected(basis)
        change = adjoint(np.linalg.inv(np.linalg.cholesky((small_m + adjoint(small_m)) / 2)))
        small = adjoint(change) @ small_a @ change
        return basis @ change, (small + adjoint(small)) / 2

    is_tied = np.abs(w - w[:, None]) <= TIED * np.finfo(w.dtype).eps * np.max(np.abs(w))
    level = w[np.argmax(is_tied, 1)]
    ranks = np.sum((level < level[:, None]) | ((level == level[:, None]) & np.tri(k, k, -1, bool)), 1)
    small = straight_through(np.diag(level).astype(dtype), reduced(derivative_order() - 1)[1])
    if not return_eigenvectors:
        return np.linalg.eigvalsh(small)[ranks]
    values, rotation = np.linalg.eigh(small)
    return values[ranks], reduced(derivative_order())[0] @ rotation[:, ranks]


def _eigenpairs(
    like: tuple[Array, Array], pencil: _Pencil, gives_vectors: bool, needs_vectors: bool, options: Mapping[str, object]
) -> tuple[Array, Array]:
    """The start is fixed, and so are the signs, which ARPACK leaves to chance."""
    from scipy.sparse.linalg import eigsh

    (A, M), start = pencil.for_scipy(like[1]), np.random.default_rng(0).uniform(-1, 1, len(like[1]))
    options = {**options, "M": M, "v0": start.astype(A.dtype) if options["v0"] is None else options["v0"]}
    with superlu.out_of_memory():
        alone = None if gives_vectors else eigsh(A, return_eigenvectors=False, **options)
        if alone is not None and not needs_vectors:
            return alone, like[1]
        w, v = eigsh(A, **options)
    if alone is not None:  # without vectors, ARPACK has another order
        w, v = alone, v[:, np.argsort(w)[np.argsort(np.argsort(alone))]]
    overlaps = start.astype(w.dtype) @ v
    return w, v * np.where(overlaps == 0, 1, np.sign(overlaps).conj())


def _outside(pencil: _Pencil, w: Array, v: Array, sides: Array) -> Array:
    """Solve with `A - w[j] * M` for each column, outside the space of `v`. That map is its own adjoint.

    A column is NaN if its eigenvalue has a further eigenvector which is not among them.
    """
    from scipy.sparse import eye_array

    A, M = pencil.for_scipy(v)
    M = eye_array(len(v), dtype=A.dtype, format="csr") if M is None else M
    dual = M @ v @ np.linalg.inv(v.conj().T @ (M @ v))
    rounding = np.finfo(w.dtype).eps * (abs(A).max() / abs(M).max() + np.abs(w))
    results = np.zeros_like(sides)
    for j in np.flatnonzero(np.any(sides, 0)):
        shifted, x = A - w[j] * M, results[:, j]
        nearby = (shifted - 4 * rounding[j] * M).tocoo()
        for _ in range(REFINEMENTS):
            left = sides[:, j] - shifted @ x
            (step,) = superlu.spsolve(False, nearby.row, nearby.col, nearby.data, left - dual @ (v.conj().T @ left))
            step -= v @ (dual.conj().T @ step)
            x += step
        negligible = np.linalg.norm(sides[:, j]) / abs(shifted).max()
        if not np.linalg.norm(step) <= 1e-4 * max(np.linalg.norm(x), negligible):
            x[:] = np.nan
    return results
