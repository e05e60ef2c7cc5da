"""`scipy.optimize.elementwise`: many equations of one variable at once, each with a bracket of its own.

These are compiled, and do not take SciPy's steps. They narrow each bracket as far as floats allow.
"""

from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import jvp, stop_gradient
from wengert.library.registry import implements
from wengert.library.scipy.optimize.sensitivity import of_scalar_roots
from wengert.library.support.differentiation import derivative_order, frozen
from wengert.library.support.records import Record, Unsupported
from wengert.library.support.types import Array, ArrayFunction

_EPS = 2.0**-52
_GOLDEN = (3 - 5**0.5) / 2
_MOST_STEPS = 2200
"""Enough to halve the widest bracket down to the smallest float."""
_CONVERGED, _INVALID_BRACKET, _NOT_FINITE = 0, -1, -3


def _broadcast(init: Sequence[ArrayLike], args: Sequence[ArrayLike]) -> list[Array]:
    shape = np.broadcast_shapes(*[np.shape(x) for x in (*init, *args)])
    return [np.broadcast_to(np.asarray(x, float), shape).copy() for x in init]


def _result(f: ArrayFunction, x: Array, status: Array) -> Record:
    """Where a search failed, `x` is a point at which `f` could be evaluated."""
    success = status == _CONVERGED
    found = {"x": np.where(success, x, np.nan)[()], "f_x": np.where(success, f(x), np.nan)[()]}
    others = dict.fromkeys(("nfev", "nit", "bracket", "f_bracket"), Unsupported())
    return Record({"success": success[()], "status": status.astype(np.int32)[()], **found, **others})


def _bisected(f: ArrayFunction, low: Array, high: Array) -> tuple[Array, Array]:
    at_low, at_high = f(low), f(high)
    status = np.where(
        np.isnan(at_low + at_high), _NOT_FINITE, np.where(np.sign(at_low) * np.sign(at_high) > 0, _INVALID_BRACKET, 0)
    )
    for _ in range(_MOST_STEPS):
        middle = np.asarray(low / 2 + high / 2)
        if not np.any((status == _CONVERGED) & (middle != low) & (middle != high) & (at_low != 0) & (at_high != 0)):
            break
        at_middle = f(middle)
        status = np.where(np.isnan(at_middle), _NOT_FINITE, status)
        is_low = (np.sign(at_middle) == np.sign(at_low)) & (at_low != 0) | (at_high == 0)
        low, at_low = np.where(is_low, middle, low), np.where(is_low, at_middle, at_low)
        high, at_high = np.where(is_low, high, middle), np.where(is_low, at_high, at_middle)
    return np.where(np.abs(at_low) <= np.abs(at_high), low, high), status


@implements("scipy.optimize.elementwise.find_root")
def find_root(f: Callable[..., Array], init: Sequence[ArrayLike], /, *, args: Sequence[ArrayLike] = ()) -> Record:
    def equation(x: Array) -> Array:
        return np.asarray(f(x, *args), float)

    low, high = stop_gradient(_broadcast(init, args))
    x, status = frozen(lambda: _bisected(equation, low, high))
    if derivative_order():
        x = of_scalar_roots(equation, np.asarray(x), (low, high), _EPS * np.abs(x), status == _CONVERGED, _EPS)
    return _result(equation, np.asarray(x), np.asarray(status))


def _narrowed(f: ArrayFunction, low: Array, best: Array, high: Array) -> tuple[Array, Array]:
    """Golden sections. Gives the lowest point, and the status."""
    at_low, least, at_high = f(low), f(best), f(high)
    is_valid = (least <= at_low) & (least <= at_high)
    status = np.where(np.isnan(at_low + least + at_high), _NOT_FINITE, np.where(is_valid, 0, _INVALID_BRACKET))
    floor = _EPS * (high - low)
    for _ in range(_MOST_STEPS):
        if not np.any((status == _CONVERGED) & (high - low > _EPS**0.5 * np.abs(best) + floor)):
            break
        trial = np.asarray(best + _GOLDEN * np.where(high - best > best - low, high - best, low - best))
        at_trial = f(trial)
        status = np.where(np.isnan(at_trial), _NOT_FINITE, status)
        loser, best = np.where(at_trial < least, best, trial), np.where(at_trial < least, trial, best)
        low, high = np.where(loser < best, loser, low), np.where(loser > best, loser, high)
        least = np.where(at_trial < least, at_trial, least)
    return best, status


@implements("scipy.optimize.elementwise.find_minimum")
def find_minimum(f: Callable[..., Array], init: Sequence[ArrayLike], /, *, args: Sequence[ArrayLike] = ()) -> Record:
    def objective(x: Array) -> Array:
        return np.asarray(f(x, *args), float)

    def slope(x: Array) -> Array:
        return np.asarray(jvp(objective, (x,), (np.ones_like(x),))[1])

    points = np.sort(np.stack(stop_gradient(_broadcast(init, args))), 0)
    low, middle, high = [np.asarray(points[k]) for k in (0, 1, 2)]
    x, status = frozen(lambda: _narrowed(objective, low, middle, high))
    if derivative_order():
        x = of_scalar_roots(slope, np.asarray(x), (low, high), _EPS**0.25 * (high - low), status == _CONVERGED, _EPS)
    return _result(objective, np.asarray(x), np.asarray(status))
