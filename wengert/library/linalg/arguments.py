"""How the public functions take matrices and stacks of them, and how they report failure."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.linalg import LinAlgError
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient, vmap
from wengert.library.linalg.primitives import as_square
from wengert.library.support.differentiation import derivative_order, straight_through
from wengert.library.support.formulas import primitive
from wengert.library.support.types import Array, Flag


def inexact(*arrays: ArrayLike) -> list[Array]:
    """The arrays in one dtype. Integers count as float64."""
    given = [np.asarray(a) for a in arrays]
    dtype = np.result_type(*[a.dtype if a.dtype.kind in "fc" else np.float64 for a in given])
    return [a.astype(dtype) for a in given]


def in_double(function: Callable[..., Any], *arrays: Array) -> Any:
    """`function(*arrays)` as NumPy computes it: in double precision, with its floats rounded to that of the arrays."""
    precision = np.finfo(arrays[0].dtype).dtype

    def rounded(result: Array) -> Array:
        kind = result.dtype.kind
        return (
            result.astype(np.result_type(precision, np.complex64) if kind == "c" else precision)
            if kind in "fc"
            else result
        )

    results = function(*[a.astype(np.result_type(a.dtype, np.float64)) for a in arrays])
    return tuple([rounded(result) for result in results]) if isinstance(results, tuple) else rounded(results)


def matrices(a: ArrayLike, error: type[Exception] = LinAlgError) -> Array:
    (a,) = inexact(a)
    if a.ndim < 2:
        raise error(f"{a.ndim}-dimensional array given. Array must be at least two-dimensional")
    return a


def squares(a: ArrayLike, error: type[Exception] = LinAlgError) -> Array:
    a = matrices(a, error)
    if a.shape[-1] != a.shape[-2]:
        raise error("Last 2 dimensions of the array must be square")
    return as_square(a)


def each(function: Callable[..., Any], *stacks: Array) -> Any:
    """Map `function` over stacks of matrices, whose leading axes broadcast."""
    rank = max([a.ndim for a in stacks])
    if rank == 2:
        return function(*stacks)
    (count,) = np.broadcast_shapes(*[a.shape[:1] for a in stacks if a.ndim == rank])
    spread = [np.broadcast_to(a, (count, *a.shape[1:])) if a.ndim == rank else a for a in stacks]
    axes = tuple([0 if a.ndim == rank else None for a in stacks])
    return vmap(lambda *rows: each(function, *rows), axes)(*spread)


def checked(outcome: Sequence[Array], message: str) -> Any:
    """A building block's results without the last, which is its failure flag. Raises `LinAlgError` if that is set."""
    *results, failed = outcome
    if _as_tie(np.any(failed), results[0]):
        raise LinAlgError(message)
    return results[0] if len(results) == 1 else tuple(results)


def _as_tie(failed: Flag, result: Array) -> Flag:
    """A handler of the error may be a shortcut for a singular matrix, as `if det == 0` would be."""
    if not derivative_order():
        return failed
    moving = np.sum(result.real).astype(float)
    return stop_gradient(primitive("singular_where", failed, straight_through(np.float64(failed), moving))) > 0


def solved(function: Callable[..., Any], a: Array, b: Array, message: str, *others: Any) -> Any:
    """`function(a, b, *others)` gives a solution and a flag. `b` is one vector, or else a stack of matrices."""
    if b.ndim == 0 or b.shape[-min(b.ndim, 2)] != a.shape[-1]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} of a system and its right-hand side are not aligned")
    if b.ndim == 1:
        return checked(each(lambda matrix, *rest: function(matrix, b, *rest), a, *others), message)
    return checked(each(function, a, b, *others), message)
