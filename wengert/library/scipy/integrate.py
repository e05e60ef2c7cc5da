"""`scipy.integrate.solve_ivp`, by Dormand and Prince's pair of orders 5 and 4.

The steps are chosen by Hairer, Nørsett and Wanner's rules, as SciPy's are, so the result is SciPy's but for rounding.
Derivatives treat the step sizes as constants, and so amount to the same method on the sensitivity equations.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.library.registry import implements
from wengert.library.support.arguments import as_inexact
from wengert.library.support.differentiation import frozen
from wengert.library.support.stand_ins import require_among
from wengert.library.support.types import Array, Real

_NODES = (1 / 5, 3 / 10, 4 / 5, 8 / 9, 1.0, 1.0)
_STAGES = (
    (1 / 5,),
    (3 / 40, 9 / 40),
    (44 / 45, -56 / 15, 32 / 9),
    (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
    (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
    (35 / 384, 0.0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
)
_ERROR = (71 / 57600, 0.0, -71 / 16695, 71 / 1920, -17253 / 339200, 22 / 525, -1 / 40)
_QUARTIC = (
    -12715105075 / 11282082432,
    0.0,
    87487479700 / 32700410799,
    -10690763975 / 1880347072,
    701980252875 / 199316789632,
    -1453857185 / 822651844,
    69997945 / 29380423,
)
"""The quartic term of the interpolant, beyond the cubic through the ends of a step."""


class OdeResult(NamedTuple):
    t: Any
    y: Any
    nfev: Any
    status: Any
    success: Any


def _combined(weights: Sequence[float], derivatives: Sequence[Array]) -> Any:
    return sum([weight * derivative for weight, derivative in zip(weights, derivatives, strict=True)])


def _size(v: Array) -> Array:
    return np.linalg.norm(v) / len(v) ** 0.5


def _first_step(rate: Callable[..., Any], t: Real, y: Array, derivative: Array, span: Any, scale: Array) -> Array:
    """A first step size, at which an Euler step would be about accurate enough."""
    of_y, of_derivative = _size(y / scale), _size(derivative / scale)
    trial = np.minimum(1e-6 if of_y < 1e-5 or of_derivative < 1e-5 else 0.01 * of_y / of_derivative, abs(span))
    h = np.copysign(trial, span)
    steepest = np.maximum(of_derivative, _size((rate(t + h, y + h * derivative) - derivative) / scale) / trial)
    return np.minimum(100 * trial, max(1e-6, trial * 1e-3) if steepest <= 1e-15 else (0.01 / steepest) ** 0.2)


def _dense_output(part: Real, h: Real, before: Array, after: Array, derivatives: Sequence[Array]) -> Array:
    change = after - before
    lean = h * derivatives[0] - change
    bend = change - h * derivatives[-1] - lean + (1 - part) * h * _combined(_QUARTIC, derivatives)
    return before + part * (change + (1 - part) * (lean + part * bend))


@implements("scipy.integrate.solve_ivp")
def solve_ivp(
    fun: Callable[..., Any],
    t_span: Sequence[float],
    y0: ArrayLike,
    method: str = "RK45",
    t_eval: ArrayLike | None = None,
    *,
    args: Any = None,
    rtol: float = 1e-3,
    atol: float = 1e-6,
    max_step: float = np.inf,
) -> OdeResult:
    require_among("method", method, ("RK45",))
    (t, end), y = np.array(t_span, float), np.array(y0, np.result_type(as_inexact(y0), float))
    if y.ndim != 1 or not np.all(np.isfinite(y)):
        raise ValueError("`y0` must be 1-dimensional and finite.")
    if max_step <= 0 or np.any(np.less(atol, 0)):
        raise ValueError("`max_step` and `atol` must be positive.")
    direction, rtol = -1.0 if end < t else 1.0, np.maximum(rtol, 100 * np.finfo(float).eps)
    wanted = np.zeros(0) if t_eval is None else np.array(t_eval, float)
    if wanted.ndim != 1 or np.any(direction * np.diff(wanted) <= 0) or np.any((wanted - t) * (wanted - end) > 0):
        raise ValueError("Values in `t_eval` must be sorted, and within `t_span`.")

    def rate(time: Real, state: Array) -> Array:
        return np.array(np.broadcast_to(np.asarray(fun(time, state, *(args or ())), state.dtype), state.shape))

    derivative = rate(t, y)
    length = frozen(lambda: _first_step(rate, t, y, derivative, end - t, atol + rtol * np.abs(y)))
    times, states, found = [t], [y.copy()], np.full((len(wanted), len(y)), np.nan, y.dtype)
    if t == end:
        times, states, found[:] = times * 2, states * 2, y
    count, calls, was_rejected = 0, 2, False
    while t != end:
        least = 10 * abs(np.nextafter(stop_gradient(t), direction * np.inf) - stop_gradient(t))
        if not was_rejected:
            length = np.minimum(np.maximum(length, least), stop_gradient(max_step))
        if not length >= least:
            break
        later = t + direction * length
        later = end if direction * (later - end) >= 0 else later
        h, derivatives = later - t, [derivative]
        for node, weights in zip(_NODES, _STAGES, strict=True):
            after = y + h * _combined(weights, derivatives)
            derivatives.append(rate(t + node * h, after))
        scale = atol + rtol * np.maximum(np.abs(y), np.abs(after))
        error = _size(stop_gradient(h * _combined(_ERROR, derivatives) / scale))
        factor = np.minimum(np.fmax(0.9 * error**-0.2, 0.2), 1.0 if was_rejected else 10.0)
        length, calls, was_rejected = abs(stop_gradient(h)) * factor, calls + 6, not error < 1
        if was_rejected:
            continue
        if t_eval is None:
            times.append(later)
            states.append(after.copy())
        while count < len(wanted) and direction * (wanted[count] - later) <= 0:
            found[count] = _dense_output((wanted[count] - t) / h, h, y, after, derivatives)
            count += 1
        t, y, derivative = later, after, derivatives[-1]
    ts, ys = (np.array(times), np.array(states).T) if t_eval is None else (wanted, found.T)
    return OdeResult(ts, ys, calls, 0 if t == end else -1, bool(t == end))
