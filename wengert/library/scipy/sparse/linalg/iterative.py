"""Krylov methods. SciPy's own routine iterates, so a solution and its status are SciPy's.

A derivative is one more solve by the same method, with the same preconditioner. It is NaN if either solve fails.
"""

from collections.abc import Mapping
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import vjp
from wengert.library.registry import implements
from wengert.library.scipy.sparse.formats import Operand, is_sparse
from wengert.library.scipy.sparse.linalg.operators import LinearOperator, Listed, aslinearoperator
from wengert.library.solvers.superlu import SparseMatrix
from wengert.library.support.differentiation import derivative_order, frozen, implicit
from wengert.library.support.exports import call_on_host, exported, linear_call_on_host
from wengert.library.support.types import Array, ArrayFunction

Options: TypeAlias = Mapping[str, float | None]
Solution: TypeAlias = tuple[Array, int]


class _Products(NamedTuple):
    forwards: ArrayFunction
    backwards: ArrayFunction

    def for_scipy(self, like: Array, is_adjoint: bool) -> SparseMatrix:
        from scipy.sparse.linalg import LinearOperator

        return LinearOperator((len(like), len(like)), self.backwards if is_adjoint else self.forwards, dtype=like.dtype)


class _System(NamedTuple):
    """What Python is given."""

    method: str
    matrix: Listed | _Products
    preconditioner: Listed | _Products | None
    options: Options


def _for_host(A: Operand, b: Array) -> Listed | _Products:
    if is_sparse(A):
        held = A._entries()
        return Listed(held.rows, held.columns, held.values)

    def forwards(x: Array) -> Array:
        return aslinearoperator(A).matvec(x.copy()).astype(b.dtype)

    product = exported(forwards, b)[0]
    return _Products(product, exported(lambda y: vjp(forwards, y)[1](y)[0], b)[0] if derivative_order() else product)


def _solve(
    method: str, A: Operand, b: ArrayLike, x0: ArrayLike | None, M: Operand, **options: float | None
) -> Solution:
    operator: LinearOperator = aslinearoperator(A)
    side, size = np.asarray(b), operator.shape[0]
    if operator.shape != (size, size):
        raise ValueError(f"expected square matrix, but got shape={operator.shape}")
    if side.shape not in ((size,), (size, 1)):
        raise ValueError(f"shapes of A {operator.shape} and b {side.shape} are incompatible")
    if M is not None and aslinearoperator(M).shape != operator.shape:
        raise ValueError("matrix and preconditioner have different shapes")
    side = side.ravel().astype(np.result_type(operator.dtype, side.dtype if side.dtype.kind in "fc" else float))
    system = _System(method, _for_host(A, side), None if M is None else _for_host(M, side), options)
    name = f"scipy.sparse.linalg.{method}"
    root, info = frozen(lambda: call_on_host(name, _iterate, (side, 0), system, x0, side))

    def correction(residual: Array) -> Array:
        return linear_call_on_host(name, _correction, _adjoint_correction, system, info, residual.astype(side.dtype))

    return implicit(root, lambda x: operator.matvec(x.copy()) - side, correction, derivative_order()), info


def _run(system: _System, b: Array, is_adjoint: bool, **options: object) -> tuple[Array, int, SparseMatrix]:
    import scipy.sparse.linalg

    A, M = (part and part.for_scipy(b, is_adjoint) for part in (system.matrix, system.preconditioner))
    x, info = getattr(scipy.sparse.linalg, system.method)(A, b, M=M, **{**system.options, **options})
    return x.astype(b.dtype), info, A


def _iterate(like: Solution, system: _System, x0: ArrayLike | None, b: Array) -> Solution:
    return _run(system, b, False, x0=x0)[:2]


def _correction(system: _System, info: int, b: Array, is_adjoint: bool = False) -> Array:
    """It aims at half the digits or more, since the program's tolerances may have counted on a good start."""
    if not np.any(b):
        return b
    if info or not np.all(np.isfinite(b)):
        return b * np.nan
    scale, half = np.max(np.abs(b)), np.finfo(b.dtype).eps ** 0.5
    rtol, most = system.options["rtol"] or half, system.options["maxiter"]
    options = {"rtol": min(rtol, half), "maxiter": most and 10 * max(most, 100)}
    options |= {"atol": 0} if "atol" in system.options else {}
    with np.errstate(all="ignore"):
        x, info, A = _run(system, b / scale, is_adjoint, **options)
        is_solved = not info or np.linalg.norm(A @ x - b / scale) <= max(rtol, half) * np.linalg.norm(b / scale)
    return x * scale if is_solved else b * np.nan


def _adjoint_correction(system: _System, info: int, b: Array) -> Array:
    return _correction(system, info, b, is_adjoint=True)


@implements("scipy.sparse.linalg.cg")
def cg(
    A: Operand,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Operand = None,
) -> Solution:
    return _solve("cg", A, b, x0, M, rtol=rtol, atol=atol, maxiter=maxiter)


@implements("scipy.sparse.linalg.bicgstab")
def bicgstab(
    A: Operand,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    maxiter: int | None = None,
    M: Operand = None,
) -> Solution:
    return _solve("bicgstab", A, b, x0, M, rtol=rtol, atol=atol, maxiter=maxiter)


@implements("scipy.sparse.linalg.gmres")
def gmres(
    A: Operand,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    atol: float = 0.0,
    restart: int | None = None,
    maxiter: int | None = None,
    M: Operand = None,
) -> Solution:
    return _solve("gmres", A, b, x0, M, rtol=rtol, atol=atol, restart=restart, maxiter=maxiter)


@implements("scipy.sparse.linalg.minres")
def minres(
    A: Operand,
    b: ArrayLike,
    x0: ArrayLike | None = None,
    *,
    rtol: float = 1e-5,
    maxiter: int | None = None,
    M: Operand = None,
) -> Solution:
    return _solve("minres", A, b, x0, M, rtol=rtol, maxiter=maxiter)
