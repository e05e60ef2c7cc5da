"""The user's function of pytrees, as the solvers see it: a function between real vectors."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from wengert.library.solvers import dense, sparse
from wengert.library.solvers.interfaces import Linearizer
from wengert.library.support.hints import staged_once
from wengert.library.support.manifolds import has_manifold
from wengert.library.support.pytrees import from_vector, leaves, to_vector
from wengert.library.support.types import Array, ArrayFunction, Pytree


class Problem(NamedTuple):
    function: Callable[[Pytree], Pytree]
    x0: Pytree
    example: Pytree
    """What the function gives at `x0`."""
    start: Array
    on_vectors: ArrayFunction
    eps: float
    """The machine epsilon of the function."""


def problem_of(function: Callable[[Pytree], Pytree], x0: Pytree) -> Problem:
    if not leaves(x0):
        raise ValueError("x0 must hold at least one number or array")
    start = to_vector(x0)
    example = function(from_vector(start, x0))
    if not leaves(example):
        raise TypeError(f"the function must return numbers or arrays, but it returns {type(example).__name__}")
    if has_manifold(example):
        raise TypeError("the function must return numbers or arrays: use `.as_rotvec()` or `.as_exp_coords()`")
    dtypes = start.dtype, to_vector(example).dtype

    def on_vectors(x: Array) -> Array:
        return to_vector(function(from_vector(x, x0))).astype(x.dtype)

    eps = max([float(np.finfo(dtype).eps) for dtype in dtypes])
    return Problem(function, x0, example, start.astype(np.result_type(*dtypes)), staged_once(on_vectors), eps)


def with_linearizer(f: ArrayFunction, start: Array, is_sparse: bool) -> tuple[ArrayFunction, Linearizer]:
    """`f`, in the form that its Jacobian's code shares."""
    return sparse.with_linearizer(f, start) if is_sparse else (f, dense.linearizer(f))
