"""Square systems. Their derivatives reuse the factors, and a first derivative does not differentiate those."""

from typing import Any

from wengert.compiler.custom import custom_jvp
from wengert.library.linalg.factors import lu
from wengert.library.linalg.matrices import identity_like
from wengert.library.linalg.triangular import lu_solve


@custom_jvp
def solve(a: Any, b: Any) -> Any:
    """`(x, singular)`, for a vector or a matrix `b` of the same dtype. If `a` is singular, `x` is not finite."""
    factors, pivots, singular = lu(a)
    return lu_solve(factors, pivots, b), singular


@solve.defjvp
def _solve_jvp(primals: Any, tangents: Any) -> Any:
    (a, b), (da, db) = primals, tangents
    factors, pivots, _ = lu(a)
    x, singular = solve(a, b)
    return (x, singular), (lu_solve(factors, pivots, db - da @ x), False)


@custom_jvp
def inverse(a: Any) -> Any:
    """`(inverse, singular)`."""
    factors, pivots, singular = lu(a)
    return lu_solve(factors, pivots, identity_like(a)), singular


@inverse.defjvp
def _inverse_jvp(primals: Any, tangents: Any) -> Any:
    x, singular = inverse(primals[0])
    return (x, singular), (-(x @ tangents[0] @ x), False)
