"""Bounds on the unknowns. The methods project their steps onto them, and *hold* an unknown that presses against one."""

from typing import NamedTuple, cast

import numpy as np

from wengert.compiler.api import stop_gradient
from wengert.library.solvers.interfaces import Inverse, NormalMatrix, PinnedInverse
from wengert.library.support.pytrees import leaves, to_vector
from wengert.library.support.types import Array, Flag, Pytree


class Box(NamedTuple):
    lower: Array
    upper: Array

    def clip(self, x: Array) -> Array:
        """On a bound it has the whole derivative of `x`, which `np.clip` would share with the bound."""
        at, lower, upper = stop_gradient((x, self.lower, self.upper))
        return np.where(at < lower, lower, np.where(at > upper, upper, x))

    def blocks(self, x: Array, direction: Array) -> Array:
        """Which unknowns cannot move that way."""
        return (
            ((x <= self.lower) & (direction < 0)) | ((x >= self.upper) & (direction > 0)) | (self.lower == self.upper)
        )

    def nearest(self, x: Array) -> Array:
        """The bound that each unknown is closer to."""
        return np.where(stop_gradient(x - self.lower) <= stop_gradient(self.upper - x), self.lower, self.upper)

    def is_weakly_active(self, x: Array, gradient: Array, x_error: Array, gradient_error: Array) -> Flag:
        """Whether an unknown touches a bound without pressing against it. The solution then has a kink."""
        touches = (np.abs(x - self.nearest(x)) <= x_error) & (self.lower < self.upper)
        return np.any(touches & (np.abs(gradient) <= gradient_error))


def box_of(bounds: Pytree, x0: Pytree, start: Array) -> Box:
    """From `(lower, upper)`, each of them `None`, one number, or a pytree like `x0`, or from SciPy's `Bounds`."""
    pair = (bounds.lb, bounds.ub) if hasattr(bounds, "lb") else bounds
    if not isinstance(pair, tuple | list | np.ndarray) or len(pair) != 2:
        raise ValueError("bounds must be a pair, (lower, upper)")
    if any(np.iscomplexobj(leaf) for leaf in leaves(x0)):
        raise ValueError("complex unknowns cannot have bounds: use their real and imaginary parts")
    lower, upper = _spread(pair[0], -np.inf, x0).astype(start.dtype), _spread(pair[1], np.inf, x0).astype(start.dtype)
    if not np.all((lower <= upper) & (lower < np.inf) & (upper > -np.inf)):
        raise ValueError("each lower bound must be at most its upper bound, and leave some finite value")
    return Box(lower, upper)


def _spread(bound: Pytree, default: float, x: Pytree) -> Array:
    if isinstance(bound, dict) and isinstance(x, dict):
        if not all(name in x for name in bound):
            raise ValueError(f"the bounds have the keys {list(bound)}, but x0 has {list(x)}")
        return np.concatenate([_spread(bound.get(name), default, x[name]) for name in x])
    if isinstance(bound, tuple | list) and isinstance(x, tuple | list) and len(bound) == len(x):
        return np.concatenate([_spread(each, default, part) for each, part in zip(bound, x, strict=True)])
    if bound is None:
        return np.full(len(to_vector(x)), default)
    if isinstance(bound, tuple | list):
        bound = np.array([default if each is None else each for each in bound], float)
    if type(bound) is type(x) and not isinstance(x, np.ndarray | np.generic | float | int):
        pairs = zip(leaves(bound), leaves(x), strict=True)
        return np.concatenate([_spread(each, default, leaf) for each, leaf in pairs])
    shape = np.shape(x) if isinstance(x, np.ndarray) else to_vector(x).shape
    return np.broadcast_to(np.asarray(bound, float), shape).ravel()


def from_either_form(bounds: Pytree, x0: Pytree) -> Pytree:
    """`(lower, upper)`, from that or from the pair for each unknown that SciPy's `minimize` takes."""
    if not isinstance(bounds, tuple | list | np.ndarray):
        return bounds
    count = len(to_vector(x0))
    is_table = isinstance(bounds, np.ndarray) and bounds.shape == (count, 2)
    if isinstance(bounds, np.ndarray) and not is_table:
        return bounds
    if not (is_table or (len(bounds) == count and all(isinstance(b, tuple | list) and len(b) == 2 for b in bounds))):
        return bounds
    if count == 2:  # both forms fit, and only the usual spelling of each tells them apart
        if isinstance(bounds, tuple) and all(isinstance(each, list) for each in bounds):
            return bounds
        if not (isinstance(bounds, list) and all(isinstance(each, tuple) for each in bounds)):
            raise ValueError(
                "these bounds could be (lower, upper) or a pair for each unknown: give a tuple of two lists or arrays "
                "for the first, or a list of tuples for the second"
            )
    return [pair[0] for pair in bounds], [pair[1] for pair in bounds]


class Held(NamedTuple):
    """A normal matrix, or its inverse, for the unknowns that are not held."""

    whole: NormalMatrix
    is_held: Array

    def column_norms(self) -> Array:
        norms = self.whole.column_norms()
        return np.where(self.is_held & (norms == 0), 1, norms)

    def inverse(self, damping: Array | None) -> "HeldInverse":
        return HeldInverse(self.whole.inverse(self._drowning(damping)), self.is_held)

    def pinned_inverse(self, damping: Array | None) -> "HeldInverse":
        return HeldInverse(self.whole.pinned_inverse(self._drowning(damping)), self.is_held)

    def _drowning(self, damping: Array | None) -> Array:
        """A damping that drowns a column takes it out, and leaves a sparse matrix its pattern."""
        norms = self.column_norms()
        drowning = np.where(self.is_held, norms**2 / np.finfo(norms.dtype).eps ** 2, 0)
        return drowning if damping is None else drowning + damping


class HeldInverse(NamedTuple):
    whole: Inverse
    is_held: Array

    @property
    def is_pinned(self) -> Array:
        return cast(PinnedInverse, self.whole).is_pinned

    def solve(self, b: Array) -> Array:
        return np.where(self.is_held, 0, self.whole.solve(np.where(self.is_held, 0, b)))
