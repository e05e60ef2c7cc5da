"""`least_squares`, `leastsq`, `curve_fit` and `nnls`."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import grad, jacfwd
from wengert.library import solvers
from wengert.library.derivatives.sparse import coloured_pattern
from wengert.library.linalg.triangular import solve_triangular
from wengert.library.registry import implements
from wengert.library.scipy.optimize import sensitivity
from wengert.library.scipy.optimize.constraints import Bounds, between, joined
from wengert.library.scipy.optimize.routines import Function, as_arguments, bound, observer, run
from wengert.library.solvers import losses
from wengert.library.solvers.results import Solution
from wengert.library.support.arguments import as_double
from wengert.library.support.differentiation import derivative_order, frozen, implicit
from wengert.library.support.exports import call_on_host, exported, parameter_names
from wengert.library.support.records import Record, Text, Unsupported
from wengert.library.support.types import Array, ArrayFunction, Flag, Pytree, Real

_UNBOUNDED = (-np.inf, np.inf)
_SPARSE: dict[str, Pytree] = {
    "blocks": False,
    "method": "lm",
    "sparse": True,
    "backward": "implicit",
    "detach": "none",
    "backward_steps": 1,
    "epsilon": None,
    "verbose": False,
}


class Fit(NamedTuple):
    """The formulas of what a fit reports."""

    residual: ArrayFunction
    loss: losses.Loss

    def quiet(self, x: Array) -> "Fit":
        return self._replace(residual=sensitivity.quiet(self.residual, x, 1))

    def solved(self, bounds: Sequence[ArrayLike], x: Array, start: Array, success: Flag) -> sensitivity.Solved:
        limits = joined([] if bounds is _UNBOUNDED else [between(lambda x: x, bounds[0], bounds[1], len(x))])
        return sensitivity.of_minimum(self.cost, limits, x, start, success)

    def cost(self, x: Array) -> Real:
        return self.loss.total(self.residual(x))

    def linearized(self, x: Array) -> tuple[Array, Array]:
        """A robust loss scales the Jacobian's rows, so that `J'J` approximates the Hessian of the cost."""
        r, matrix = jacfwd(self.residual, primal=True)(x)
        return r, np.sqrt(np.maximum(self.loss.weights(r), np.finfo(float).eps))[:, None] * matrix

    def covariance(self, x: Array, is_absolute: bool = True) -> Array:
        """`inv(J'J)`, or that times the residual's variance. Its derivatives are NaN if `J` lacks full rank."""
        r, matrix = self.linearized(x)
        variance = 1.0 if is_absolute else 2 * self.loss.total(r) / np.where(len(r) > len(x), len(r) - len(x), np.nan)
        inverse = frozen(lambda: call_on_host("scipy.optimize", _inverse_gram, np.zeros((len(x), len(x))), matrix))
        return variance * implicit(
            inverse, lambda c: matrix.T @ (matrix @ c), lambda y: inverse @ y, derivative_order()
        )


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


def _with_pattern(routine: Function, *args: Array, pattern: tuple[Array, Array] | None, **options: object) -> Pytree:
    """The pattern is the one that was detected, so the user's may be in any format."""
    from scipy.sparse import csr_matrix

    if pattern is not None:
        indptr, indices = pattern
        options["jac_sparsity"] = csr_matrix((np.ones(len(indices)), indices, indptr), (len(indptr) - 1, len(args[1])))
    return routine(*args, **options)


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
    callback: Function | None = None,
) -> Record:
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
    like |= {} if jac_sparsity is None else {"jac": Unsupported()}
    pattern = None if jac_sparsity is None else frozen(lambda: coloured_pattern(fit.residual, start)[:2])
    # Their defaults, and whether they exist, depend on SciPy's version.
    optional: dict[str, Pytree] = {"x_scale": x_scale, "tr_options": tr_options, "callback": observer(callback, start)}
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
        adapter=_with_pattern,
        pattern=pattern,
        max_nfev=max_nfev,
        verbose=verbose,
        **{name: value for name, value in optional.items() if value is not None},
    )
    if not derivative_order():
        return Record(found)
    fit = fit.quiet(start)

    def solve(x: Array) -> Solution:
        limits: dict[str, Pytree] = {"bounds": None if bounds is _UNBOUNDED else bounds, "tol": None, "max_iter": 50}
        return solvers.least_squares(fit.residual, x, (), loss=loss, f_scale=f_scale, **limits, **_SPARSE)

    if jac_sparsity is not None and sensitivity.is_large(start):
        solved = sensitivity.of_sparse(solve, fit.residual, found["x"], start, found["success"])
    else:
        solved = fit.solved(bounds, found["x"], start, found["success"])
    formulas = {
        "fun": fit.residual,
        "cost": fit.cost,
        "jac": lambda x: fit.linearized(x)[1],
        "grad": grad(lambda x: fit.cost(x)),
    }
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
        fit = fit.quiet(start)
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
    if p0 is None and len(parameter_names(f)) < 2:
        raise ValueError("Unable to determine number of fit parameters.")
    bounds, is_array = _as_pair(bounds), isinstance(xdata, list | tuple | np.ndarray)
    start = _feasible(bounds[0], bounds[1], len(parameter_names(f)) - 1) if p0 is None else as_double(p0).flatten()
    x, y, sigma = as_double(xdata) if is_array else xdata, as_double(ydata), None if sigma is None else as_double(sigma)
    if nan_policy is None if check_finite is None else check_finite:
        if not np.all(np.isfinite(y)) or (is_array and not np.all(np.isfinite(x))):
            raise ValueError("array must not contain infs or NaNs")
    elif nan_policy is not None:
        x, y, sigma = _without_nans(x, y, sigma, nan_policy)
    model, values = exported(lambda p: np.asarray(f(x, *p)), start)
    loss = kwargs.get("loss", "linear")
    details = {"nfev": 0, "fvec": np.ravel(values - y)}
    functions = {"loss": bound(loss, (), details["fvec"]), "callback": observer(kwargs.get("callback"), start)}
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
        **{name: functions.get(name, value) for name, value in kwargs.items()},
    )
    if derivative_order():
        whiten = _whitener(sigma)
        fit = Fit(lambda p: np.ravel(whiten(f(x, *p) - y)), _loss(loss, kwargs.get("f_scale", 1.0))).quiet(start)
        solved = fit.solved(bounds, popt, start, True)
        popt, pcov = solved.value(popt, lambda p: p), solved.value(pcov, lambda p: fit.covariance(p, absolute_sigma))
        details = solved.fields(details, fvec=fit.residual) if full_output else details
    return (popt, pcov, details, message.read(), status) if full_output else (popt, pcov)


@implements("scipy.optimize.nnls")
def nnls(A: ArrayLike, b: ArrayLike, *, maxiter: int | None = None) -> tuple[Array, Real]:
    matrix, target = as_double(A), as_double(b)
    x, norm = run("nnls", (np.zeros(matrix.shape[-1:]), 0.0), matrix, target, maxiter=maxiter)
    if not derivative_order():
        return x, norm
    fit = Fit(lambda x: matrix @ x - target.ravel(), losses.Squares())
    solved = fit.solved((0.0, np.inf), x, np.zeros_like(x), True)
    return solved.value(x, lambda x: x), solved.value(norm, lambda x: np.linalg.norm(fit.residual(x)))
