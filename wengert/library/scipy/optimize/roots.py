"""`fsolve`, `root` and `fixed_point`."""

import warnings

import numpy as np
from numpy.typing import ArrayLike

from wengert.library.registry import implements
from wengert.library.scipy.optimize import sensitivity
from wengert.library.scipy.optimize.constraints import joined
from wengert.library.scipy.optimize.fitting import Fit, minpack_details
from wengert.library.scipy.optimize.routines import Function, Options, as_arguments, bound, observer, run
from wengert.library.solvers.losses import Squares
from wengert.library.support.arguments import as_double
from wengert.library.support.differentiation import derivative_order
from wengert.library.support.exports import exported
from wengert.library.support.records import Record, Text
from wengert.library.support.types import Array, Pytree


def _hybrid_details(n: int, has_jacobian: bool) -> dict[str, Pytree]:
    """What MINPACK's hybrid method leaves behind."""
    counts = {"nfev": 0, "njev": 0} if has_jacobian else {"nfev": 0}
    return counts | {"fjac": np.zeros((n, n)), "r": np.zeros(n * (n + 1) // 2), "qtf": np.zeros(n)}


def _warning_unless_full(routine: Function, *args: object, full_output: bool, **options: object) -> Pytree:
    """The status is needed for the derivative, and SciPy does not warn when it gives that."""
    *_, status, message = result = routine(*args, full_output=True, **options)
    if status != 1 and not full_output:
        if status not in (2, 3, 4, 5):
            raise TypeError(message)
        warnings.warn(message, RuntimeWarning, stacklevel=1)
    return result


@implements("scipy.optimize.fsolve")
def fsolve(
    func: Function,
    x0: ArrayLike,
    args: object = (),
    fprime: Function | None = None,
    full_output: int = 0,
    col_deriv: int = 0,
    xtol: float = 1.49012e-8,
    maxfev: int = 0,
    band: tuple[int, int] | None = None,
    epsfcn: float | None = None,
    factor: float = 100,
    diag: ArrayLike | None = None,
) -> Pytree:
    start, extra = as_double(x0).flatten(), as_arguments(args)

    def equations(x: Array) -> Array:
        y = np.ravel(as_double(func(x.copy(), *extra)))
        if len(y) != len(x):
            raise TypeError(f"fsolve: `func` gives {len(y)} values for {len(x)} unknowns")
        return y

    details = _hybrid_details(len(start), fprime is not None) | {"fvec": start} if full_output else None
    options = {"col_deriv": col_deriv, "xtol": xtol, "maxfev": maxfev, "band": band, "epsfcn": epsfcn}
    x, details, status, message = run(
        "fsolve",
        (start, details, 0, Text.blank() if full_output else None),
        bound(equations, (), start),
        start,
        adapter=_warning_unless_full,
        fprime=bound(fprime, extra, start),
        full_output=full_output,
        factor=factor,
        diag=diag,
        **options,
    )
    if derivative_order():
        f = sensitivity.quiet(equations, x, 0)
        solved = sensitivity.of_root(f, x, start, status == 1)
        x, details = solved.value(x, lambda x: x), details and solved.fields(details, fvec=f)
    return (x, details, status, message.read()) if full_output else x


def _as_inexact(x: ArrayLike) -> Array:
    return np.asarray(x, complex if np.iscomplexobj(x) else float)


@implements("scipy.optimize.root")
def root(
    fun: Function,
    x0: ArrayLike,
    args: object = (),
    method: str = "hybr",
    jac: Function | bool | None = None,
    tol: float | None = None,
    callback: Function | None = None,
    options: Options = None,
) -> Record:
    name, extra = method.lower(), as_arguments(args)
    is_minpack = name in ("hybr", "lm")
    start, is_paired = as_double(x0).flatten() if is_minpack else _as_inexact(x0), is_minpack and jac is True

    def equations(x: Array) -> Array:
        y = fun(x.copy(), *extra)
        return np.ravel(y[0] if is_paired else y).astype(x.dtype)

    function, y = exported(lambda x: fun(x, *extra), start)
    y = np.ravel(y[0] if is_paired else y).astype(start.dtype)
    like = {"x": start, "fun": y, "success": False, "message": Text.blank(), "method": Text.blank(), "nfev": 0}
    like |= {} if name == "df-sane" else {"status": 0}
    like |= _hybrid_details(len(start), bool(jac)) if name == "hybr" else {} if is_minpack else {"nit": 0}
    if name == "lm":
        like |= minpack_details(len(y), len(start)) | {"cov_x": np.zeros((len(start), len(start)))}
    found = run(
        "root",
        like,
        function,
        start,
        (),
        method,
        bound(jac, extra, start),
        tol,
        observer(callback, start.ravel(), y),
        options,
    )
    if not derivative_order():
        return Record(found)
    x, success = found["x"], found["success"]
    fit = Fit(sensitivity.quiet(equations, x, int(name == "lm")), Squares())
    if name == "lm":
        solved = sensitivity.of_minimum(fit.cost, joined([]), x, start, success)
    else:
        solved = sensitivity.of_root(fit.residual, x, start, success)
    return Record(solved.fields(found, x=lambda x: x, fun=fit.residual, cov_x=fit.covariance))


@implements("scipy.optimize.fixed_point")
def fixed_point(
    func: Function,
    x0: ArrayLike,
    args: tuple[object, ...] = (),
    xtol: float = 1e-8,
    maxiter: int = 500,
    method: str = "del2",
) -> Array:
    start = _as_inexact(x0)
    function, y = exported(lambda x: func(x, *args), start)
    like = np.zeros_like(start + y, np.result_type(start, y))
    if like.dtype != start.dtype or like.shape != start.shape:  # later calls get what the first one gives
        return fixed_point(func, like + start, args, xtol, maxiter, method)
    x = run("fixed_point", like, function, start, (), xtol, maxiter, method)
    if not derivative_order():
        return x
    change = sensitivity.quiet(lambda x: func(x.copy(), *args) - x, x, 0)
    return sensitivity.of_root(change, x, start, True).value(x, lambda x: x)
