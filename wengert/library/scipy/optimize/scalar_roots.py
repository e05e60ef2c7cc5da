"""The roots of one equation: `brentq` and its siblings, `newton` and `root_scalar`.

`brentq` is compiled, with SciPy's steps, so that it batches and runs on the GPU.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wengert.library.registry import implements
from wengert.library.scipy.optimize import sensitivity
from wengert.library.scipy.optimize.routines import Function, Options, as_arguments, bound, run
from wengert.library.support.differentiation import derivative_order, frozen
from wengert.library.support.exports import exported
from wengert.library.support.records import Record, Text
from wengert.library.support.types import Array, ArrayFunction, Flag, Pytree, Real

_XTOL, _NEWTON_TOL = 2e-12, 1.48e-8
_FINEST = 2.0**-50


def _interpolated(points: Sequence[Array], values: Sequence[Array]) -> Array:
    """The step from the best point to where the inverse function's secant, or its parabola, meets zero."""
    (last, best, far), (at_last, at_best, at_far) = points, values
    if last == far:
        return at_best * (last - best) / (at_best - at_last)
    to_last, to_far = (at_last - at_best) / (last - best), (at_far - at_best) / (far - best)
    return at_best * (at_last * to_last - at_far * to_far) / (to_far * to_last * (at_far - at_last))


def _brent(f: ArrayFunction, a: Pytree, b: Pytree, xtol: float, rtol: float, maxiter: int) -> Pytree:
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


def _report(root: Pytree) -> dict[str, Pytree]:
    texts = {"flag": Text.blank(), "method": Text.blank()}
    return {"root": root, "iterations": 0, "function_calls": 0, "converged": False} | texts


def _with_derivatives(f: Function, root: Pytree, starts: Sequence[Real], tolerance: Real, success: Flag) -> Pytree:
    """`f` takes one argument, of the type of `root`."""
    if not derivative_order():
        return root
    x = np.asarray(root)

    def typed(x: Array) -> Pytree:
        return x.copy() if isinstance(root, np.ndarray) else type(root)(x[()])

    def equation(x: Array) -> Array:
        return np.asarray(f(typed(x)), x.dtype).reshape(x.shape)

    if x.dtype.kind == "c":
        solved = sensitivity.of_root(equation, x, np.asarray(starts[0]), np.all(success))
        return solved.value(root, lambda x: x)
    eps = float(np.finfo(np.result_type(np.asarray(exported(f, root)[1]), 1.0)).eps)
    return typed(
        sensitivity.of_scalar_roots(equation, x, [np.asarray(s, float) for s in starts], tolerance, success, eps)
    )


def _bracketed(
    name: str, f: Function, a: float, b: float, args: object, full_output: bool, **options: Pytree
) -> Pytree:
    def equation(x: float) -> Pytree:
        return f(x, *as_arguments(args))

    number = np.float64(0) if name == "toms748" else 0.0
    like = number, _report(number)
    root, report = run(name, like, bound(equation, (), number), a, b, full_output=True, **options)
    root = _with_derivatives(equation, root, (a, b), options["xtol"] + options["rtol"] * abs(root), report["converged"])
    return (root, Record(report | {"root": root})) if full_output else root


@implements("scipy.optimize.brentq")
def brentq(
    f: Function,
    a: float,
    b: float,
    args: object = (),
    xtol: float = _XTOL,
    rtol: float = _FINEST,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Pytree:
    if full_output or not disp:
        return _bracketed("brentq", f, a, b, args, full_output, xtol=xtol, rtol=rtol, maxiter=maxiter, disp=disp)
    if xtol <= 0 or rtol < _FINEST:
        raise ValueError("xtol or rtol is too small")

    def equation(x: float) -> Pytree:
        return f(x, *as_arguments(args))

    def checked(x: Array) -> Array:
        y = np.asarray(equation(float(x)), float).reshape(())[()]
        if np.isnan(y):
            raise ValueError(f"The function value at x={x} is NaN; solver cannot continue.")
        return y

    root = float(frozen(lambda: _brent(checked, np.float64(a), np.float64(b), xtol, rtol, maxiter)))
    return _with_derivatives(equation, root, (a, b), xtol + rtol * abs(root), True)


def _register_bracketed(name: str) -> None:
    @implements(f"scipy.optimize.{name}")
    def solve(
        f: Function,
        a: float,
        b: float,
        args: object = (),
        xtol: float = _XTOL,
        rtol: float = _FINEST,
        maxiter: int = 100,
        full_output: bool = False,
        disp: bool = True,
    ) -> Pytree:
        return _bracketed(name, f, a, b, args, full_output, xtol=xtol, rtol=rtol, maxiter=maxiter, disp=disp)


for _name in ("bisect", "brenth", "ridder"):
    _register_bracketed(_name)


@implements("scipy.optimize.toms748")
def toms748(
    f: Function,
    a: float,
    b: float,
    args: object = (),
    k: int = 1,
    xtol: float = _XTOL,
    rtol: float = _FINEST,
    maxiter: int = 100,
    full_output: bool = False,
    disp: bool = True,
) -> Pytree:
    return _bracketed("toms748", f, a, b, args, full_output, k=k, xtol=xtol, rtol=rtol, maxiter=maxiter, disp=disp)


def _first_iterate(f: Function, x0: ArrayLike) -> Pytree:
    """`x0`, with the type of the later iterates: it is complex if `f` is."""
    start = np.asarray(x0, complex if np.iscomplexobj(x0) else float)[()]
    return start + 0j if np.iscomplexobj(exported(f, start)[1]) else start


class _Roots(NamedTuple):
    root: Array
    converged: Array
    zero_der: Array


@implements("scipy.optimize.newton")
def newton(
    func: Function,
    x0: ArrayLike,
    fprime: Function | None = None,
    args: Sequence[object] = (),
    tol: float = _NEWTON_TOL,
    maxiter: int = 50,
    fprime2: Function | None = None,
    x1: float | None = None,
    rtol: float = 0.0,
    full_output: bool = False,
    disp: bool = True,
) -> Pytree:
    def equation(x: Array) -> Pytree:
        return func(x, *args)

    start = _first_iterate(equation, x0)
    f, first, second = [bound(each, tuple(args), start) for each in (func, fprime, fprime2)]
    given = f, start, first, (), tol, maxiter, second, x1, rtol, True, disp
    if np.size(start) > 1:
        root, converged, is_flat = run("newton", (start, start == start, start == start), *given)
        root = _with_derivatives(equation, root, (start,), tol, converged)
        return _Roots(root, converged, is_flat) if full_output else root
    root, report = run("newton", (start, _report(start)), *given)
    root = _with_derivatives(equation, root, (start,), tol + rtol * np.abs(root), report["converged"])
    return (root, Record(report | {"root": root})) if full_output else root


@implements("scipy.optimize.root_scalar")
def root_scalar(
    f: Function,
    args: object = (),
    method: str | None = None,
    bracket: Sequence[float] | None = None,
    fprime: Function | bool | None = None,
    fprime2: Function | bool | None = None,
    x0: float | None = None,
    x1: float | None = None,
    xtol: float | None = None,
    rtol: float | None = None,
    maxiter: int | None = None,
    options: Options = None,
) -> Record:
    extra = as_arguments(args)

    def equation(x: float) -> Pytree:
        y = f(x, *extra)
        return y[0] if fprime is True or fprime2 is True else y

    is_open = bracket is None or (method or "").lower() in ("newton", "secant", "halley")
    start = _first_iterate(equation, x0) if is_open and x0 is not None else 0.0
    function, first, second = [bound(each, extra, start) for each in (f, fprime, fprime2)]
    given = method, bracket, first, second, None if x0 is None else start, x1, xtol, rtol, maxiter, options
    report = run("root_scalar", _report(start), function, (), *given)
    limits: dict[str, Pytree] = {"xtol": xtol, "rtol": rtol} | dict(options or {})
    absolute, relative = [0 if limits[name] is None else limits[name] for name in ("xtol", "rtol")]
    tolerance = np.maximum(absolute, _NEWTON_TOL if is_open else _XTOL) + relative * np.abs(report["root"])
    starts = (start,) if bracket is None or is_open else (bracket[0], bracket[1])
    return Record(
        report | {"root": _with_derivatives(equation, report["root"], starts, tolerance, report["converged"])}
    )
