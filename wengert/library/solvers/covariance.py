"""Chosen blocks of the inverse of `J'J`, by one factorisation and a solve for each of their rows."""

from collections.abc import Callable

import numpy as np

from wengert.compiler.api import jvp, vjp
from wengert.library.solvers.gauge import Gauge
from wengert.library.solvers.losses import Squares
from wengert.library.solvers.objective import Objective
from wengert.library.solvers.problems import problem_of, with_linearizer
from wengert.library.support.differentiation import derivative_order, frozen, implicit
from wengert.library.support.manifolds import retract, tangent_coordinates
from wengert.library.support.pytrees import from_vector
from wengert.library.support.types import Array, Flag, Pytree


def covariance(
    f: Callable[..., Pytree], x: Pytree, args: tuple[Pytree, ...], *, of: Callable[[Pytree], Array] | None, sparse: bool
) -> Array:
    problem = problem_of(lambda coordinates: f(retract(x, coordinates), *args), tangent_coordinates(x))
    point = problem.start
    residual, linearizer = with_linearizer(problem.on_vectors, point, sparse)
    objective = Objective(residual, Squares(), linearizer, sparse)

    def chosen(vector: Array) -> Array:
        result = vector if of is None else np.asarray(of(from_vector(vector, problem.x0)))
        if result.dtype.kind != "f":
            raise TypeError(f"of must return one array of real floats, not of {result.dtype}")
        return np.atleast_1d(result).astype(point.dtype)

    def normal_times(v: Array) -> Array:
        return vjp(residual, point)[1](jvp(residual, (point,), (v,))[1])[0]

    model = frozen(lambda: objective.model(point))
    inverse = frozen(lambda: model.normal.pinned_inverse(None))
    gauge = Gauge(objective, point, model, inverse)
    free = frozen(lambda: gauge.direction() if np.any(inverse.is_pinned) else np.zeros_like(point))
    values, pull = vjp(chosen, point)
    width, k = values.shape[-1], 0
    rows, is_touched = np.zeros((values.size, width), point.dtype), np.zeros(values.size, bool)

    def row(k: int) -> tuple[Array, Flag]:
        (slopes,) = pull((np.arange(values.size) == k).reshape(values.shape).astype(point.dtype))
        column = frozen(lambda: inverse.solve(slopes))
        column = implicit(column, lambda v: normal_times(v) - slopes, inverse.solve, derivative_order())
        own = jvp(chosen, (point,), (column,))[1].reshape(-1, width)[k // width]
        return own, frozen(lambda: gauge.is_touched_by(slopes, free))

    while k < values.size:  # a `for` would be unrolled
        (rows[k], is_touched[k]), k = row(k), k + 1
    is_touched = is_touched.reshape(values.shape)
    is_unknown = is_touched[..., None] | is_touched[..., None, :]
    blocks = rows.reshape(*values.shape, width) * np.where(is_unknown, np.nan, 1).astype(point.dtype)
    return (blocks + np.swapaxes(blocks, -1, -2)) / 2
