"""`least_squares`, `leastsq` and `curve_fit`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import grad, jacfwd
from wengert.library.linalg.triangular import solve_triangular
from wengert.library.registry import implements
from wengert.library.scipy.optimize import sensitivity
from wengert.library.scipy.optimize.constraints import Bounds, between, joined
from wengert.library.scipy.optimize.routines import Function, as_arguments, refuse_callback, run
from wengert.library.scipy.optimize.routines import callback as bound
from wengert.library.solvers import losses
from wengert.library.support.arguments import as_double
from wengert.library.support.differentiation import derivative_order, frozen, implicit
from wengert.library.support.exports import call_on_host, exported, positional_count
from wengert.library.support.records import Record, Text
from wengert.library.support.types import Array, ArrayFunction, Flag, Pytree, Real

_UNBOUNDED = (-np.inf, np.inf)


class Fit(NamedTuple):
    """The formulas of what a fit reports."""

    residual: ArrayFunction
    loss: losses.Loss

    def solved(self, bounds: Sequence[ArrayLike], x: Array, start: Array, success: Flag) -> sensitivity.Solved:
        limits = joined([] if bounds is _UNBOUNDED else [between(lambda x: x, bounds[0], bounds[1], len(x))])
        return sensitivity.of_minimum(self.cost, limits, x, start, success)

    def cost(self, x: Array) -> Real:
        return self.loss.total(self.residual(x))

    def jacobian(self, x: Array) -> Array:
        """A robust loss scales its rows, so that `J'J` approximates the Hessian of the cost."""
        r, matrix = jacfwd(self.residual, primal=True)(x)
        return np.sqrt(np.maximum(self.loss.weights(r), np.finfo(float).eps))[:, None] * matrix

    def covariance(self, x: Array) -> Array:
        """`inv(J'J)`. Its derivatives are NaN if `J` lacks full rank."""
        matrix = self.jacobian(x)
        inverse = frozen(lambda: call_on_host("scipy.optimize", _inverse_gram, np.zeros((len(x), len(x))), matrix))
        return implicit(inverse, lambda c: matrix.T @ (matrix @ c), lambda y: inverse @ y, derivative_order())


def _inverse_gram(like: Array, matrix: Array) -> Array:
    norms = np.linalg.norm(matrix, axis=0)
    if not np.all((norms > 0) & (norms < np.inf)) or np.linalg.matrix_rank(matrix / norms) < len(like):
        return np.full_like(like, np.nan)
    inverse = np.linalg.pinv(matrix / norms) / norms[:, None]
    return inverse @ inverse.T


def _loss(loss: str | ArrayFunction, f_scale: Real) -> losses.Loss:
    if not callable(loss) and loss not in losses.NAMES:
        raise ValueError(f"`loss` must be one of {losses.NAMES} or a callable.")
    return losses.loss_for(loss, f_scale, 0.0)


def _as_pair(bounds: Pytree) -> Sequence[ArrayLike]:
    if isinstance(bounds, Bounds):
        return bounds.lb, bounds.ub
    if len(bounds) != 2:
        raise ValueError("`bounds` must contain 2 elements.")
    return bounds


def minpack_details(rows: int, columns: int) -> dict[str, Pytree]:
    """What MINPACK's Levenberg-Marquardt method leaves behind."""
    return {"nfev": 0, "fjac": np.zeros((columns, rows)), "ipvt": np.zeros(columns, np.int32), "qtf": np.zeros(columns)}


@implements("scipy.optimize.least_squares")
def least_squares(
    fun: Function,
    x0: ArrayLike,
    jac: Function | str = "2-point",
    bounds: Pytree = _UNBOUNDED,
    method: str = "trf",
    ftol: float | None = 1e-8,
    xtol: float | None = 1e-8,
    gtol: float | None = 1e-8,
    x_scale: ArrayLike | None = None,
    loss: str | ArrayFunction = "linear",
    f_scale: float = 1.0,
    diff_step: ArrayLike | None = None,
    tr_solver: str | None = None,
    tr_options: Mapping[str, object] | None = None,
    jac_sparsity: ArrayLike | None = None,
    max_nfev: int | None = None,
    verbose: int = 0,
    args: Sequence[object] = (),
    kwargs: Mapping[str, object] | None = None,
    callback: None = None,
) -> Record:
    refuse_callback(callback)
    if np.iscomplexobj(x0):
        raise ValueError("`x0` must be real.")
    start, bounds, keywords = np.atleast_1d(as_double(x0)), _as_pair(bounds), kwargs or {}
    if start.ndim > 1:
        raise ValueError("`x0` must have at most 1 dimension.")
    fit = Fit(lambda x: np.atleast_1d(as_double(fun(x.copy(), *args, **keywords))), _loss(loss, f_scale))
    residual, r = exported(fit.residual, start)
    if r.ndim != 1:
        raise ValueError(f"`fun` must return at most 1-d array_like. f0.shape: {r.shape}")
    like = {"x": start, "cost": np.float64(0), "fun": r, "jac": np.zeros((len(r), len(start))), "grad": start}
    like |= {"optimality": np.float64(0), "active_mask": np.zeros(len(start), int), "nfev": 0}
    like |= {"njev": None if method == "lm" and not callable(jac) else 0}
    like |= {"status": 0, "message": Text.blank(), "success": False}
    optional: dict[str, Pytree] = {
        "x_scale": x_scale,
        "tr_options": tr_options,
    }  # their defaults depend on SciPy's version
    found = run(
        "least_squares",
        like,
        residual,
        start,
        bound(lambda x: jac(x, *args, **keywords), (), start) if callable(jac) else bound(jac, ()),
        bounds,
        method,
        ftol,
        xtol,
        gtol,
        loss=bound(loss, (), r),
        f_scale=f_scale,
        diff_step=diff_step,
        tr_solver=tr_solver,
        jac_sparsity=jac_sparsity,
        max_nfev=max_nfev,
        verbose=verbose,
        **{name: value for name, value in optional.items() if value is not None},
    )
    if not derivative_order():
        return Record(found)
    solved = fit.solved(bounds, found["x"], start, found["success"])
    formulas = {"fun": fit.residual, "cost": fit.cost, "jac": fit.jacobian, "grad": grad(lambda x: fit.cost(x))}
    return Record(solved.fields(found, x=lambda x: x, **formulas))


@implements("scipy.optimize.leastsq")
def leastsq(
    func: Function,
    x0: ArrayLike,
    args: object = (),
    Dfun: Function | None = None,
    full_output: bool = False,
    col_deriv: bool = False,
    ftol: float = 1.49012e-8,
    xtol: float = 1.49012e-8,
    gtol: float = 0.0,
    maxfev: int = 0,
    epsfcn: float | None = None,
    factor: float = 100,
    diag: ArrayLike | None = None,
) -> tuple[Pytree, ...]:
    start, extra = as_double(x0).flatten(), as_arguments(args)
    fit = Fit(lambda x: np.ravel(as_double(func(x.copy(), *extra))), losses.Squares())
    residual, r = exported(fit.residual, start)
    details = {"fvec": r} | minpack_details(len(r), len(start))
    like = (start, np.zeros((len(start), len(start))), details, Text.blank(), 0) if full_output else (start, 0)
    options = bound(Dfun, extra, start), bool(full_output), col_deriv, ftol, xtol, gtol, maxfev, epsfcn, factor, diag
    x, *rest, status = run("leastsq", like, residual, start, (), *options)
    if derivative_order():
        solved = fit.solved(_UNBOUNDED, x, start, (status >= 1) & (status <= 4))
        x = solved.value(x, lambda x: x)
        if full_output:
            rest = [solved.value(rest[0], fit.covariance), solved.fields(rest[1], fvec=fit.residual), rest[2]]
    if not full_output:
        return x, status
    return x, None if np.isnan(rest[0][0, 0]) else rest[0], rest[1], rest[2].read(), status


def _on_parameters(routine: Function, model: Function, y: Array, *, jac: object, **options: object) -> Pytree:
    """The compiled functions take one vector, and already have the independent variable."""

    def spread(f: Function) -> Function:
        return lambda _, *parameters: f(parameters)

    return routine(spread(model), None, y, jac=spread(jac) if callable(jac) else jac, full_output=True, **options)


def _feasible(lower: ArrayLike, upper: ArrayLike, count: int) -> Array:
    low, high = np.broadcast_to(as_double(lower), (count,)), np.broadcast_to(as_double(upper), (count,))
    inside = np.where(np.isfinite(low), low + 1, np.where(np.isfinite(high), high - 1, 1))
    return np.where(np.isfinite(low) & np.isfinite(high), 0.5 * (low + high), inside)


def _without_nans(x: Array, y: Array, sigma: Array | None, policy: str) -> tuple[Array, Array, Array | None]:
    if policy not in ("raise", "omit"):
        raise ValueError("nan_policy must be one of {None, 'raise', 'omit'}")
    keeps = ~(np.isnan(y) | np.any(np.isnan(x), axis=tuple(range(x.ndim - 1))))
    if policy == "raise":
        if not np.all(keeps):
            raise ValueError("The input contains nan values")
        return x, y, sigma
    if sigma is not None and sigma.ndim:
        sigma = sigma[keeps] if sigma.ndim == 1 else sigma[keeps][:, keeps]
    return x[..., keeps], y[keeps], sigma


def _whitener(sigma: Array | None) -> ArrayFunction:
    """SciPy has already checked `sigma`."""
    if sigma is None or sigma.ndim < 2:
        return lambda r: r if sigma is None else r / sigma
    factor = np.linalg.cholesky(sigma)
    return lambda r: solve_triangular(factor, r, lower=True)


@implements("scipy.optimize.curve_fit")
def curve_fit(
    f: Function,
    xdata: Pytree,
    ydata: ArrayLike,
    p0: ArrayLike | None = None,
    sigma: ArrayLike | None = None,
    absolute_sigma: bool = False,
    check_finite: bool | None = None,
    bounds: Pytree = _UNBOUNDED,
    method: str | None = None,
    jac: Function | str | None = None,
    *,
    full_output: bool = False,
    nan_policy: str | None = None,
    **kwargs: Pytree,
) -> tuple[Pytree, ...]:
    if p0 is None and positional_count(f) < 2:
        raise ValueError("Unable to determine number of fit parameters.")
    bounds, is_array = _as_pair(bounds), isinstance(xdata, list | tuple | np.ndarray)
    start = _feasible(bounds[0], bounds[1], positional_count(f) - 1) if p0 is None else as_double(p0).flatten()
    x, y, sigma = as_double(xdata) if is_array else xdata, as_double(ydata), None if sigma is None else as_double(sigma)
    if nan_policy is None if check_finite is None else check_finite:
        if not np.all(np.isfinite(y)) or (is_array and not np.all(np.isfinite(x))):
            raise ValueError("array must not contain infs or NaNs")
    elif nan_policy is not None:
        x, y, sigma = _without_nans(x, y, sigma, nan_policy)
    model, values = exported(lambda p: np.asarray(f(x, *p)), start)
    loss = kwargs.get("loss", "linear")
    refuse_callback(kwargs.get("callback"))
    details = {"nfev": 0, "fvec": np.ravel(values - y)}
    popt, pcov, details, message, status = run(
        "curve_fit",
        (start, np.zeros((len(start), len(start))), details, Text.blank(), 0),
        model,
        y,
        adapter=_on_parameters,
        p0=start,
        sigma=sigma,
        absolute_sigma=absolute_sigma,
        check_finite=False,
        bounds=bounds,
        method=method,
        jac=bound(lambda p: jac(x, *p), (), start) if callable(jac) else bound(jac, ()),
        **(kwargs | {"loss": bound(loss, (), details["fvec"])} if callable(loss) else kwargs),
    )
    if derivative_order():
        whiten = _whitener(sigma)
        fit = Fit(lambda p: np.ravel(whiten(f(x, *p) - y)), _loss(loss, kwargs.get("f_scale", 1.0)))
        solved, freedom = fit.solved(bounds, popt, start, True), len(details["fvec"]) - len(start)

        def covariance(p: Array) -> Array:
            scale = 1.0 if absolute_sigma else 2 * fit.cost(p) / np.where(freedom > 0, freedom, np.nan)
            return scale * fit.covariance(p)

        popt, pcov = solved.value(popt, lambda p: p), solved.value(pcov, covariance)
        details = solved.fields(details, fvec=fit.residual) if full_output else details
    return (popt, pcov, details, message.read(), status) if full_output else (popt, pcov)
