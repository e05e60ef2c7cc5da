"""Square systems. Their derivatives reuse the factors, and a first derivative does not differentiate those."""

from collections.abc import Sequence

from wengert.compiler.custom import custom_jvp
from wengert.library.linalg.factors import lu
from wengert.library.linalg.matrices import identity_like
from wengert.library.linalg.triangular import lu_solve
from wengert.library.support.types import Array, Pytree


@custom_jvp(nondiff_argnums=(2, 3))
def solve(a: Array, b: Array, verdict: str = "", transposed: bool = False) -> tuple[Array, Array]:
    """`(x, singular)`, for a vector or a matrix `b` of the same dtype. If `a` is singular, `x` is not finite."""
    factors, pivots, singular = lu(a, verdict)
    return lu_solve(factors, pivots, b, transposed), singular


@solve.defjvp
def _solve_jvp(
    verdict: str, transposed: bool, primals: Sequence[Array], tangents: Sequence[Array]
) -> tuple[Pytree, Pytree]:
    (a, b), (da, db) = primals, tangents
    factors, pivots, _ = lu(a, verdict)
    x, singular = solve(a, b, verdict, transposed)
    return (x, singular), (lu_solve(factors, pivots, db - (da.T if transposed else da) @ x, transposed), False)


@custom_jvp(nondiff_argnums=(1,))
def inverse(a: Array, verdict: str = "") -> tuple[Array, Array]:
    """`(inverse, singular)`."""
    factors, pivots, singular = lu(a, verdict)
    return lu_solve(factors, pivots, identity_like(a)), singular


@inverse.defjvp
def _inverse_jvp(verdict: str, primals: Sequence[Array], tangents: Sequence[Array]) -> tuple[Pytree, Pytree]:
    x, singular = inverse(primals[0], verdict)
    return (x, singular), (-(x @ tangents[0] @ x), False)
