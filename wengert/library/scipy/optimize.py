"""`scipy.optimize.brentq`. The search is not differentiated: derivatives come from the implicit function theorem."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from wengert.compiler.api import jvp
from wengert.library.registry import implements
from wengert.library.support.differentiation import derivative_order, frozen, implicit
from wengert.library.support.types import Array, ArrayFunction

_FINEST = 2.0**-50


def _interpolated(points: Sequence[Array], values: Sequence[Array]) -> Array:
    """The step from the best point to where the inverse function's secant, or its parabola, meets zero."""
    (last, best, far), (at_last, at_best, at_far) = points, values
    if last == far:
        return at_best * (last - best) / (at_best - at_last)
    to_last, to_far = (at_last - at_best) / (last - best), (at_far - at_best) / (far - best)
    return at_best * (at_last * to_last - at_far * to_far) / (to_far * to_last * (at_far - at_last))


def _brent(f: ArrayFunction, a: Any, b: Any, xtol: float, rtol: float, maxiter: int) -> Any:
    """The root stays between `best` and `far`. It interpolates while that shrinks the steps, and otherwise bisects."""
    last, best, at_last, at_best = a, b, f(a), f(b)
    if at_last == 0 or at_best == 0:
        return last if at_last == 0 else best
    if (at_last < 0) == (at_best < 0):
        raise ValueError("f(a) and f(b) must have different signs")
    far, at_far, step, step_before = last, at_last, best - last, best - last
    for _ in range(maxiter):
        if at_best != 0 and (at_last < 0) != (at_best < 0):
            far, at_far, step, step_before = last, at_last, best - last, best - last
        if abs(at_far) < abs(at_best):
            (last, best, far), (at_last, at_best, at_far) = (best, far, best), (at_best, at_far, at_best)
        least, half = (xtol + rtol * abs(best)) / 2, (far - best) / 2
        if at_best == 0 or abs(half) < least:
            return best
        trial = _interpolated((last, best, far), (at_last, at_best, at_far))
        is_promising = abs(step_before) > least and abs(at_best) < abs(at_last)
        is_short = 2 * abs(trial) < min(abs(step_before), 3 * abs(half) - least)
        step_before, step = (step, trial) if is_promising and is_short else (half, half)
        last, at_last = best, at_best
        best = best + (step if abs(step) > least else np.copysign(least, half))
        at_best = f(best)
    raise RuntimeError(f"Failed to converge after {maxiter} iterations.")


@implements("scipy.optimize.brentq")
def brentq(
    f: Any, a: float, b: float, args: Any = (), xtol: float = 2e-12, rtol: float = _FINEST, maxiter: int = 100
) -> float:
    if xtol <= 0 or rtol < _FINEST:
        raise ValueError("xtol or rtol is too small")

    def equation(x: Array) -> Array:
        y = np.asarray(f(float(x), *(args if isinstance(args, tuple) else (args,))), float).reshape(())[()]
        if np.isnan(y):
            raise ValueError(f"The function value at x={x} is NaN; solver cannot continue.")
        return y

    root = frozen(lambda: _brent(equation, np.float64(a), np.float64(b), xtol, rtol, maxiter))
    if not derivative_order():
        return float(root)
    derivative = frozen(lambda: jvp(equation, (root,), (np.float64(1),))[1])
    return float(implicit(root, equation, lambda y: y / derivative, derivative_order()))
