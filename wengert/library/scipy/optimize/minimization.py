"""`minimize` and `minimize_scalar`, and their older forms."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from wengert.compiler.api import grad, hessian
from wengert.errors import CompileError
from wengert.library.registry import implements
from wengert.library.scipy.optimize import sensitivity
from wengert.library.scipy.optimize.constraints import between, joined, made, of_bounds, of_constraint
from wengert.library.scipy.optimize.routines import Function, Options, as_arguments, bound, observer, run
from wengert.library.support.arguments import as_double, is_fixed
from wengert.library.support.differentiation import derivative_order
from wengert.library.support.records import Record, Text, Unsupported
from wengert.library.support.types import Array, Pytree, Real

_FIELDS = {
    "nelder-mead": "nit final_simplex",
    "powell": "nit direc",
    "cg": "nit jac njev",
    "bfgs": "nit jac njev hess_inv",
    "newton-cg": "nit jac njev nhev",
    "l-bfgs-b": "nit jac njev hess_inv",
    "tnc": "nit jac",
    "cobyla": "maxcv",
    "cobyqa": "nit maxcv",
    "slsqp": "nit jac njev multipliers",
    "trust-constr": "nit niter njev nhev grad lagrangian_grad optimality constr_violation constr v",
    "dogleg": "nit jac njev nhev hess",
    "trust-ncg": "nit jac njev nhev",
    "trust-exact": "nit jac njev nhev hess",
    "trust-krylov": "nit jac njev nhev",
}
"""What each method's result has, beyond what all have."""
_CONSTRAINED = ("cobyla", "cobyqa", "slsqp", "trust-constr")
_BOUNDED = (*_CONSTRAINED, "nelder-mead", "powell", "l-bfgs-b", "tnc")
"""The other methods warn, and ignore what they cannot handle."""
LARGEST_OPERATOR = 200
"""For how many unknowns L-BFGS-B's inverse Hessian is formed."""


@dataclass
class InverseHessian:
    """Stands for L-BFGS-B's `LinearOperator`."""

    matrix: Array

    def todense(self) -> Array:
        return self.matrix.copy()

    def dot(self, x: Array) -> Array:
        return self.matrix @ x

    matvec = __matmul__ = dot


def _template(method: str, n: int) -> dict[str, Pytree]:
    number, vector, matrix = np.float64(0), np.zeros(n), np.zeros((n, n))
    known = {"final_simplex": (np.zeros((n + 1, n)), np.zeros(n + 1)), "direc": matrix, "hess": matrix}
    known |= dict.fromkeys(("nit", "niter", "njev", "nhev"), 0) | dict.fromkeys(
        ("jac", "grad", "lagrangian_grad"), vector
    )
    known |= dict.fromkeys(("maxcv", "optimality", "constr_violation"), number)
    if method == "bfgs" or (is_fixed(n) and n <= LARGEST_OPERATOR):
        known["hess_inv"] = matrix
    own = {name: known.get(name, Unsupported()) for name in _FIELDS[method].split()}
    return {"x": vector, "fun": number, "success": False, "status": 0, "message": Text.blank(), "nfev": 0} | own


def _with_objects(
    routine: Function, *args: object, bounds: object, constraints: list[object], **kwargs: object
) -> Pytree:
    return routine(*args, bounds=made(bounds), constraints=list(map(made, constraints)), **kwargs)


def _as_scalar(value: ArrayLike) -> Array:
    if np.size(value) != 1:
        raise ValueError("The user-provided objective function must return a scalar value.")
    return as_double(value).reshape(())[()]


@implements("scipy.optimize.minimize")
def minimize(
    fun: Function,
    x0: ArrayLike,
    args: object = (),
    method: str | None = None,
    jac: Function | str | bool | None = None,
    hess: Function | str | None = None,
    hessp: Function | None = None,
    bounds: Pytree = None,
    constraints: Pytree = (),
    tol: float | None = None,
    callback: Function | None = None,
    options: Options = None,
) -> Record:
    start, extra = np.atleast_1d(as_double(x0)), as_arguments(args)
    if start.ndim != 1:
        raise ValueError("'x0' must only have one dimension.")
    given = [] if constraints is None else constraints if isinstance(constraints, list | tuple) else [constraints]
    if callable(method):
        raise CompileError("a function as the `method` is not supported", "call that function itself")
    name = method.lower() if method else "slsqp" if given else "bfgs" if bounds is None else "l-bfgs-b"
    if callback is not None and name == "trust-constr":
        raise CompileError("trust-constr's `callback` is not supported", "use options={'verbose': 2}")
    if name not in _FIELDS:
        raise ValueError(f"Unknown solver {method}")
    box, others = [] if bounds is None else [of_bounds(bounds, start)], [of_constraint(each, start) for each in given]
    found = run(
        "minimize",
        _template(name, len(start)),
        bound(fun, extra, start),
        start,
        adapter=_with_objects,
        method=method,
        jac=bound(jac, extra, start),
        hess=bound(hess, extra, start),
        hessp=bound(hessp, extra, start, start),
        bounds=box[0][0] if box else None,
        constraints=[each[0] for each in others],
        tol=tol,
        callback=observer(callback, start),
        options=options,
    )

    def objective(x: Array) -> Array:
        value = fun(x.copy(), *extra)
        return _as_scalar(value[0] if jac is True else value)

    if derivative_order():
        cost = sensitivity.quiet(objective, start, 1 + ("hess" in found))
        limits = joined([each[1] for each in box * (name in _BOUNDED) + others * (name in _CONSTRAINED)])
        solved = sensitivity.of_minimum(cost, limits, found["x"], start, found["success"])
        found = solved.fields(found, x=lambda x: x, fun=cost, jac=grad(cost), grad=grad(cost), hess=hessian(cost))
    if name == "l-bfgs-b" and not isinstance(found["hess_inv"], Unsupported):
        found["hess_inv"] = InverseHessian(found["hess_inv"])
    return Record(found)


@implements("scipy.optimize.minimize_scalar")
def minimize_scalar(
    fun: Function,
    bracket: ArrayLike | None = None,
    bounds: ArrayLike | None = None,
    args: object = (),
    method: str | None = None,
    tol: float | None = None,
    options: Options = None,
) -> Record:
    extra, number = as_arguments(args), np.float64(0)
    like = {"x": number, "fun": number, "success": False, "message": Text.blank(), "nfev": 0, "nit": 0}
    like |= {} if bounds is None else {"status": 0}

    def objective(x: Array) -> Array:
        return _as_scalar(fun(x[0], *extra))

    function = bound(objective, (), np.zeros(1))
    found = run("minimize_scalar", like, function, bracket, bounds, method=method, tol=tol, options=options)
    if not derivative_order():
        return Record(found)
    limits = joined([] if bounds is None else [between(lambda x: x, as_double(bounds)[0], as_double(bounds)[1], 1)])
    start = as_double(bounds if bounds is not None else (0, 1) if bracket is None else bracket)
    x = np.reshape(found["x"], 1)
    cost = sensitivity.quiet(objective, x, 1)
    nearest = start[np.argmin(np.abs(start - x))].reshape(1)
    return Record(
        sensitivity.of_minimum(cost, limits, x, nearest, found["success"]).fields(found, x=lambda x: x, fun=cost)
    )


@implements("scipy.optimize.fminbound")
def fminbound(
    func: Function,
    x1: Real,
    x2: Real,
    args: tuple[object, ...] = (),
    xtol: float = 1e-5,
    maxfun: int = 500,
    full_output: int = 0,
    disp: int = 1,
) -> Pytree:
    fit = minimize_scalar(
        func, None, np.array([x1, x2]), args, options={"xatol": xtol, "maxiter": maxfun, "disp": disp}
    )
    return (fit.x, fit.fun, fit.status, fit.nfev) if full_output else fit.x


@implements("scipy.optimize.fmin")
def fmin(
    func: Function,
    x0: ArrayLike,
    args: tuple[object, ...] = (),
    xtol: float = 1e-4,
    ftol: float = 1e-4,
    maxiter: int | None = None,
    maxfun: int | None = None,
    full_output: int = 0,
    disp: int = 1,
) -> Pytree:
    options = {"xatol": xtol, "fatol": ftol, "maxiter": maxiter, "maxfev": maxfun, "disp": disp}
    fit = minimize(func, np.ravel(x0), args, "Nelder-Mead", options=options)
    return (fit.x, fit.fun, fit.nit, fit.nfev, fit.status) if full_output else fit.x
