"""SciPy's forms of bounds and constraints: as SciPy is to be given them, and as limits on one vector function."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wengert.library.registry import implements
from wengert.library.scipy.optimize.routines import Function, bound
from wengert.library.support.exports import exported
from wengert.library.support.stand_ins import StandIn
from wengert.library.support.types import Array, ArrayFunction, Pytree


class Limits(NamedTuple):
    """`lower <= function(x) <= upper`."""

    function: ArrayFunction
    lower: Array
    upper: Array


def joined(parts: Sequence[Limits]) -> Limits:
    return Limits(
        lambda x: np.concatenate([np.zeros(0), *[part.function(x) for part in parts]]),
        np.concatenate([np.zeros(0), *[part.lower for part in parts]]),
        np.concatenate([np.zeros(0), *[part.upper for part in parts]]),
    )


def between(function: ArrayFunction, lower: ArrayLike, upper: ArrayLike, count: int) -> Limits:
    def spread(limit: ArrayLike) -> Array:
        return np.broadcast_to(np.asarray(limit, float), (count,))

    return Limits(lambda x: np.ravel(function(x)).astype(float), spread(lower), spread(upper))


@implements("scipy.optimize.Bounds")
class Bounds(StandIn):
    def __init__(self, lb: ArrayLike = -np.inf, ub: ArrayLike = np.inf, keep_feasible: ArrayLike = False) -> None:
        self.lb, self.ub, self.keep_feasible = np.broadcast_arrays(*map(np.atleast_1d, (lb, ub, keep_feasible)))


@implements("scipy.optimize.LinearConstraint")
class LinearConstraint(StandIn):
    def __init__(
        self, A: ArrayLike, lb: ArrayLike = -np.inf, ub: ArrayLike = np.inf, keep_feasible: ArrayLike = False
    ) -> None:
        self.A = np.atleast_2d(A).astype(float)
        self.lb, self.ub = [np.broadcast_to(np.asarray(each, float), self.A.shape[:1]) for each in (lb, ub)]
        self.keep_feasible = keep_feasible


@implements("scipy.optimize.NonlinearConstraint")
class NonlinearConstraint(StandIn):
    def __init__(
        self,
        fun: Function,
        lb: ArrayLike,
        ub: ArrayLike,
        jac: Function | str = "2-point",
        hess: Function | str | None = None,
        keep_feasible: ArrayLike = False,
    ) -> None:
        self.fun, self.lb, self.ub, self.jac, self.hess, self.keep_feasible = fun, lb, ub, jac, hess, keep_feasible


class Recipe(NamedTuple):
    """An object of one of SciPy's classes, which Python is to make."""

    name: str
    options: dict[str, object]


def made(thing: object) -> object:
    from scipy import optimize

    return getattr(optimize, thing.name)(**thing.options) if isinstance(thing, Recipe) else thing


def of_bounds(bounds: Pytree, x: Array) -> tuple[Recipe, Limits]:
    """From a `Bounds`, or a pair for each unknown."""
    if not isinstance(bounds, Bounds):
        pairs = bounds if isinstance(bounds, np.ndarray) else np.array([_pair(*pair) for pair in bounds])
        bounds = Bounds(pairs[:, 0], pairs[:, 1])
    options = {"lb": bounds.lb, "ub": bounds.ub, "keep_feasible": bounds.keep_feasible}
    return Recipe("Bounds", options), between(lambda x: x, bounds.lb, bounds.ub, len(x))


def _pair(lower: ArrayLike | None, upper: ArrayLike | None) -> Array:
    ends = -np.inf if lower is None else lower, np.inf if upper is None else upper
    return np.array([np.asarray(end, float).reshape(()) for end in ends])


def of_constraint(given: Pytree, x: Array) -> tuple[Recipe | dict[str, object], Limits]:
    if isinstance(given, dict):
        args, upper = tuple(given.get("args", ())), 0.0 if given["type"].lower() == "eq" else np.inf
        fun, values = exported(lambda x: given["fun"](x, *args), x)
        own = {"type": given["type"], "fun": fun, "jac": bound(given.get("jac"), args, x)}
        limits = between(lambda x: given["fun"](x, *args), 0.0, upper, np.size(values))
        return {name: value for name, value in own.items() if value is not None}, limits
    if not isinstance(given, LinearConstraint | NonlinearConstraint):
        raise TypeError("Constraints must be defined using a dictionary, a LinearConstraint or a NonlinearConstraint.")
    options = {"lb": given.lb, "ub": given.ub, "keep_feasible": given.keep_feasible}
    if isinstance(given, LinearConstraint):
        matrix = given.A if isinstance(given.A, np.ndarray) else given.A.toarray()
        limits = between(lambda x: matrix @ x, given.lb, given.ub, len(matrix))
        return Recipe("LinearConstraint", options | {"A": matrix}), limits
    fun, values = exported(given.fun, x)
    limits = between(given.fun, given.lb, given.ub, np.size(values))
    return Recipe("NonlinearConstraint", options | {"fun": fun, "jac": bound(given.jac, (), x)}), limits
