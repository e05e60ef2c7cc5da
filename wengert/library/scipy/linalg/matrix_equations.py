"""Matrix equations, each solved as one linear system in the entries of its unknown, at a cost of `n**6`."""

import numpy as np
from numpy.typing import ArrayLike

from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.support.arguments import as_inexact, is_fixed
from wengert.library.support.types import Array

MOST_UNKNOWNS = 1024


def _matrices(a: ArrayLike, b: ArrayLike, q: ArrayLike) -> tuple[Array, Array, Array]:
    a, b, q = [np.atleast_2d(as_inexact(x)) for x in (a, b, q)]
    if q.ndim != 2 or a.shape != (len(q), len(q)) or b.shape != (q.shape[1], q.shape[1]):
        raise ValueError(f"matrices of shapes {a.shape}, {b.shape} and {q.shape} do not make an equation")
    if not is_fixed(q.size) or q.size > MOST_UNKNOWNS:
        raise CompileError(
            f"a matrix equation needs a fixed size of at most {MOST_UNKNOWNS} unknowns", "solve it by iteration"
        )
    return a, b, q


@implements("scipy.linalg.solve_sylvester")
def solve_sylvester(a: ArrayLike, b: ArrayLike, q: ArrayLike) -> Array:
    a, b, q = _matrices(a, b, q)
    system = np.kron(a, np.eye(len(b), dtype=a.dtype)) + np.kron(np.eye(len(a), dtype=b.dtype), b.T)
    return np.linalg.solve(system, q.ravel()).reshape(q.shape)


@implements("scipy.linalg.solve_continuous_lyapunov")
def solve_continuous_lyapunov(a: ArrayLike, q: ArrayLike) -> Array:
    return solve_sylvester(a, np.conj(a).T, q)


@implements("scipy.linalg.solve_discrete_lyapunov")
def solve_discrete_lyapunov(a: ArrayLike, q: ArrayLike) -> Array:
    a, _, q = _matrices(a, a, q)
    return np.linalg.solve(np.eye(q.size) - np.kron(a, a.conj()), q.ravel()).reshape(q.shape)
