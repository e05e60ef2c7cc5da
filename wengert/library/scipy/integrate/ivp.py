"""`solve_ivp` and `odeint`, from their arguments to those of `solving`."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import stop_gradient
from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.scipy.integrate.events import prepared
from wengert.library.scipy.integrate.recording import Outputs
from wengert.library.scipy.integrate.results import OdeResult
from wengert.library.scipy.integrate.solving import solve
from wengert.library.scipy.integrate.stepping import Control
from wengert.library.scipy.integrate.system import Tolerance
from wengert.library.support.types import Array, Flag

METHODS = "RK23", "RK45", "DOP853", "Radau", "BDF", "LSODA"
ODEINT_TOLERANCE = 1.49012e-8
UserFunction = Callable[..., ArrayLike]


def _tolerance(rtol: ArrayLike, atol: ArrayLike, y: Array) -> Tolerance:
    rtol, atol = stop_gradient(np.asarray(rtol, float)), stop_gradient(np.asarray(atol, float))
    if atol.ndim > 0 and atol.shape != y.shape:
        raise ValueError("`atol` has wrong shape.")
    if np.any(atol < 0):
        raise ValueError("`atol` must be positive.")
    rtol, is_complex = np.maximum(rtol, 100 * np.finfo(float).eps), np.iscomplexobj(y)
    relative, absolute = (np.tile(x, 2) if is_complex and np.ndim(x) else np.asarray(x) for x in (rtol, atol))
    return Tolerance(relative, absolute, is_complex)


def _as_real(y: Array) -> Array:
    return np.concatenate([y.real, y.imag]) if np.iscomplexobj(y) else y


def _as_complex(y: Array, axis: int = 0) -> Array:
    real, imaginary = np.split(y, 2, axis)
    return real + 1j * imaginary


def _name(method: object) -> str:
    name = method if isinstance(method, str) else method.__name__ if isinstance(method, type) else ""
    if isinstance(method, type) and not method.__module__.startswith("scipy.integrate."):
        raise CompileError("a solver's class of your own is not supported", f"use one of {', '.join(METHODS)}")
    if name not in METHODS:
        raise ValueError(f"`method` must be one of {METHODS} or OdeSolver class.")
    return name


def _wanted(t_eval: ArrayLike, t: float, end: float) -> Array:
    wanted = np.array(t_eval, float)
    times, direction = stop_gradient(wanted), -1 if end < t else 1
    if wanted.ndim != 1:
        raise ValueError("`t_eval` must be 1-dimensional.")
    if not np.all((times >= min(t, end)) & (times <= max(t, end))):
        raise ValueError("Values in `t_eval` are not within `t_span`.")
    if t != end and np.any(direction * np.diff(times) <= 0):
        raise ValueError("Values in `t_eval` are not properly sorted.")
    return wanted


@implements("scipy.integrate.solve_ivp")
def solve_ivp(
    fun: UserFunction,
    t_span: Sequence[float],
    y0: ArrayLike,
    method: str | type = "RK45",
    t_eval: ArrayLike | None = None,
    dense_output: bool = False,
    events: UserFunction | Sequence[UserFunction] | None = None,
    vectorized: bool = False,
    args: Sequence[object] | None = None,
    *,
    rtol: ArrayLike = 1e-3,
    atol: ArrayLike = 1e-6,
    first_step: float | None = None,
    max_step: float = np.inf,
    min_step: float = 0.0,
    jac: object = None,
    jac_sparsity: object = None,
    lband: int | None = None,
    uband: int | None = None,
) -> OdeResult:
    """The Jacobian and its pattern are found from `fun`, so the last four arguments are not used."""
    name, (start, end), y = _name(method), np.array(t_span, float), np.asarray(y0)
    y, is_complex = np.array(y, complex if np.iscomplexobj(y) else float), np.iscomplexobj(y)
    span = stop_gradient(start), stop_gradient(end)
    if y.ndim != 1:
        raise ValueError("`y0` must be 1-dimensional.")
    if not np.all(np.isfinite(stop_gradient(y))):
        raise ValueError("All components of the initial state `y0` must be finite.")
    if np.isnan(span[1] - span[0]):
        raise ValueError("`t_span` must not hold NaN.")
    if is_complex and name in ("Radau", "LSODA"):
        raise ValueError("`y0` is complex, but the chosen solver does not support integration in a complex domain.")
    if not max_step > 0:
        raise ValueError("`max_step` must be positive.")
    if first_step is not None and not 0 < first_step <= abs(span[1] - span[0]):
        raise ValueError("`first_step` must be positive, and must not exceed the bounds.")

    def call(function: UserFunction, t: float, state: Array) -> Any:
        return function(t, _as_complex(state) if is_complex else state.copy(), *(() if args is None else args))

    def field(t: float, state: Array) -> Array:
        rate = np.ravel(call(fun, t, state[:, None])) if vectorized else call(fun, t, state)
        return _as_real(np.array(np.broadcast_to(np.asarray(rate, y.dtype), y.shape)))

    functions = () if events is None else [events] if callable(events) else events
    first = None if first_step is None else stop_gradient(np.float64(first_step))
    control = Control(_tolerance(rtol, atol, y), first, stop_gradient(np.float64(max_step)))
    times = None if t_eval is None else _wanted(t_eval, *span)
    outputs = Outputs(times, prepared(functions, call) if len(functions) else None, bool(dense_output))
    result = solve(name, field, start, end, _as_real(y), control, outputs)
    if events is not None and not len(functions):
        result.t_events, result.y_events = [], []
    if is_complex:
        result.y = _as_complex(result.y)
        result.y_events = result.y_events and [_as_complex(states, 1) for states in result.y_events]
        result.sol = result.sol and replace(result.sol, polynomials=_as_complex(result.sol.polynomials, 2))
    return result


@implements("scipy.integrate.odeint")
def odeint(
    func: UserFunction,
    y0: ArrayLike,
    t: ArrayLike,
    args: tuple[object, ...] = (),
    Dfun: object = None,
    col_deriv: bool = False,
    full_output: bool = False,
    ml: int | None = None,
    mu: int | None = None,
    rtol: ArrayLike | None = None,
    atol: ArrayLike | None = None,
    tcrit: ArrayLike | None = None,
    h0: float = 0.0,
    hmax: float = 0.0,
    hmin: float = 0.0,
    ixpr: bool = False,
    mxstep: int = 0,
    mxhnil: int = 0,
    mxordn: int = 12,
    mxords: int = 5,
    printmessg: bool = False,
    tfirst: bool = False,
) -> Array | tuple[Array, "_Report"]:
    """As `solve_ivp` with LSODA. What only tunes or reports on ODEPACK's own methods is not used."""
    if np.iscomplexobj(y0):
        raise TypeError(
            "Cannot cast array data from dtype('complex128') to dtype('float64') according to the rule 'safe'"
        )
    if not isinstance(args, tuple):
        raise TypeError("Extra arguments must be in a tuple.")
    y, wanted = np.array(y0, float, ndmin=1), np.array(t, float)
    if y.ndim != 1 or wanted.ndim != 1:
        raise ValueError("Initial condition y0 and output times t must be one-dimensional.")
    gaps = np.diff(stop_gradient(wanted))
    if not (np.all(gaps >= 0) or np.all(gaps <= 0)):
        raise ValueError(
            "The values in t must be monotonically increasing or monotonically decreasing; repeated values are allowed."
        )

    def field(time: float, state: Array) -> Array:
        rate = np.array(func(time, state.copy(), *args) if tfirst else func(state.copy(), time, *args), float, ndmin=1)
        if rate.shape != y.shape:
            raise RuntimeError("The array returned by func must be one-dimensional, and have the size of y0.")
        return rate

    tolerance = _tolerance(ODEINT_TOLERANCE if rtol is None else rtol, ODEINT_TOLERANCE if atol is None else atol, y)
    stops = None if tcrit is None else stop_gradient(np.array(tcrit, float, ndmin=1))
    control = Control(tolerance, None, stop_gradient(np.float64(hmax if hmax > 0 else np.inf)), stops)
    result = solve("LSODA", field, wanted[0], wanted[-1], y, control, Outputs(wanted))
    states = np.ascontiguousarray(result.y.T)
    return (states, _Report(result.success)) if full_output else states


class _Report:
    def __init__(self, success: Flag) -> None:
        self.success = success

    def __getitem__(self, name: str) -> str:
        if name != "message":
            raise CompileError(f"odeint has no {name!r} in compiled code", "read the counts of solve_ivp's result")
        return "Integration successful." if self.success else "Repeated error test failures (internal error)."
