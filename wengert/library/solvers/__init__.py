"""`root`, `least_squares` and `minimize`, in the Python that Wengert compiles, so that any transform applies to them.

A solver is put together from three independent parts: a method (`newton`, `gauss_newton`, `descent`), its linear
algebra (`dense`, `sparse`), and a way to differentiate it (`adjoints`, `dlm`). `interfaces` says what they ask of each
other. All of them work on real vectors.
"""

import operator
from collections.abc import Callable
from types import ModuleType

import numpy as np

from wengert.compiler.api import grad, jacobian, value_and_grad
from wengert.library.solvers import adjoints, dense, dlm, losses
from wengert.library.solvers import sparse as sparse_algebra
from wengert.library.solvers.bounds import Box, box_of, from_either_form
from wengert.library.solvers.charts import on_manifolds
from wengert.library.solvers.descent import Descent
from wengert.library.solvers.gauss_newton import GaussNewton, State
from wengert.library.solvers.interfaces import Inverse, Iterate, Linearizer, Move
from wengert.library.solvers.newton import Newton
from wengert.library.solvers.objective import Objective
from wengert.library.solvers.progress import Progress
from wengert.library.solvers.results import Solution, Status
from wengert.library.support.differentiation import derivative_order, frozen
from wengert.library.support.manifolds import has_manifold
from wengert.library.support.pytrees import from_vector, leaves, to_vector
from wengert.library.support.types import Array, ArrayFunction, Pytree, Real


@on_manifolds
def root(
    f: Callable[..., Pytree],
    x0: Pytree,
    args: tuple[Pytree, ...],
    *,
    tol: float | None,
    max_iter: int,
    line_search: bool,
    sparse: bool,
    backward: str,
    verbose: bool,
    move: Move = operator.add,
) -> Solution:
    _check_limits(tol, max_iter)
    start, equation, eps = _on_vectors(f, x0, args)
    algebra = sparse_algebra if sparse else dense
    method = Newton(
        equation, algebra.linearizer(equation, start), 0 if tol is None else tol, max_iter, line_search, eps, move
    )
    progress = Progress("max |f|", lambda x: np.max(np.abs(equation(x)), initial=0)) if verbose else None
    if derivative_order() and backward == "unroll":
        recorded = frozen(lambda: adjoints.record(method, start, progress))
        state, x = recorded[0], adjoints.through_steps(method, start, recorded, skipped_last_step=method.is_exact)
    else:
        state = frozen(lambda: adjoints.iterate(method, start, progress))
        x = state.x
        if derivative_order():
            x = adjoints.from_start(state, _implicit(state, equation, method.linearizer, eps), start)
    return _solution(state, x, f, x0, args, losses.Squares(), None if sparse else jacobian(equation)(x))


@on_manifolds
def least_squares(
    f: Callable[..., Pytree],
    x0: Pytree,
    args: tuple[Pytree, ...],
    *,
    bounds: Pytree,
    method: str,
    loss: str | ArrayFunction,
    f_scale: float,
    tol: float | None,
    max_iter: int,
    sparse: bool,
    backward: str,
    detach: str,
    backward_steps: int,
    epsilon: float | None,
    verbose: bool,
    move: Move = operator.add,
) -> Solution:
    _check_limits(tol, max_iter)
    _check_positive(f_scale=f_scale, backward_steps=backward_steps, epsilon=epsilon)
    if not isinstance(backward_steps, int | np.integer):
        raise ValueError(f"backward_steps must be an integer, not {backward_steps}")
    x0 = _feasible(bounds, x0)
    start, residual, eps = _on_vectors(f, x0, args)
    algebra = sparse_algebra if sparse else dense
    is_damped = method == "lm"
    # Reweighting's curvature makes every step safe, and half of it is enough inside a trust region.
    measure = losses.loss_for(loss, start.dtype.type(f_scale), 0.5 if is_damped else 1.0)
    box = None if bounds is None else box_of(bounds, x0, start)
    start, residual = _inside(box, start, residual)
    objective = Objective(residual, measure, algebra.linearizer(residual, start))
    solver = GaussNewton(objective, eps**0.75 if tol is None else tol, max_iter, is_damped, detach, eps, box, move)
    progress = Progress("cost", objective.cost) if verbose else None
    if derivative_order() and backward in ("unroll", "truncated"):
        recorded = frozen(lambda: adjoints.record(solver, start, progress))
        last = backward_steps if backward == "truncated" else None
        state, x = recorded[0], adjoints.through_steps(solver, start, recorded, last)
    else:
        state = frozen(lambda: adjoints.iterate(solver, start, progress))
        x = state.x
        if derivative_order():
            x = adjoints.from_start(state, _at_minimum(solver, state, algebra, backward, epsilon), start)
    return _solution(state, x, f, x0, args, measure, None if sparse else jacobian(residual)(x))


@on_manifolds
def minimize(
    f: Callable[..., Real],
    x0: Pytree,
    args: tuple[Pytree, ...],
    *,
    bounds: Pytree,
    tol: float | None,
    max_iter: int,
    verbose: bool,
    move: Move = operator.add,
) -> Solution:
    _check_limits(tol, max_iter)

    def checked(x: Pytree) -> Array:
        value = np.asarray(f(x, *args))
        if value.size != 1 or value.dtype.kind == "c":
            raise TypeError(f"f must return one real number, not {value.dtype} of shape {value.shape}")
        return value.reshape(())

    bounds = from_either_form(bounds, x0)
    x0 = _feasible(bounds, x0)
    start, on_vectors, eps = _on_vectors(checked, x0, ())
    box = None if bounds is None else box_of(bounds, x0, start)
    start, cost = _inside(box, start, lambda x: on_vectors(x)[0])
    method = Descent(cost, box, eps**0.75 if tol is None else tol, max_iter, eps, move)
    state = frozen(lambda: adjoints.iterate(method, start, Progress("cost", cost) if verbose else None))
    x, hessian = state.x, dense.linearizer(grad(cost), start)
    if derivative_order() and box is None:
        x = adjoints.from_start(state, _implicit(state, grad(cost), hessian, eps), start)
    elif derivative_order() and box is not None:
        x = adjoints.at_minimum(state, grad(cost), hessian, box, lambda x: method.errors(state, hessian(x)), eps)
        x = adjoints.from_start(state, x, start)
    (value, gradient), success = value_and_grad(cost)(x), state.status == Status.CONVERGED
    return Solution(from_vector(x, x0), value, value, state.nit, success, state.status, from_vector(gradient, x0))


def _feasible(bounds: Pytree, x0: Pytree) -> Pytree:
    """`f` is called on the guess before the iteration, to learn its types."""
    return x0 if bounds is None else from_vector(box_of(bounds, x0, to_vector(x0)).clip(to_vector(x0)), x0)


def _inside(box: Box | None, start: Array, f: ArrayFunction) -> tuple[Array, ArrayFunction]:
    """The tests of a solution probe around it, and `f` may be undefined beyond its bounds."""
    return (start, f) if box is None else (box.clip(start), lambda x: f(box.clip(x)))


def _at_minimum(solver: GaussNewton, state: State, algebra: ModuleType, backward: str, epsilon: float | None) -> Array:
    objective = solver.objective
    if backward == "dlm":
        return dlm.direct_loss_minimisation(solver, state, epsilon)
    if solver.detach == "none":
        hessian = algebra.linearizer(objective.gradient, state.x, symmetric=True)
        if solver.box is None:
            return _implicit(state, objective.gradient, hessian, solver.eps)
        return adjoints.at_minimum(state, objective.gradient, hessian, solver.box, solver.errors, solver.eps)

    def invert(x: Array, factor: Array) -> Inverse:
        return objective.model(x).normal.inverse(np.zeros_like(x) * factor)

    def gradient(x: Array) -> Array:
        return objective.detached_gradient(x, solver.detach)

    return adjoints.through_equation(state, gradient, invert, 1, solver.eps)


def _implicit(state: Iterate, equation: ArrayFunction, linearizer: Linearizer, eps: float) -> Array:
    def invert(x: Array, factor: Array) -> Inverse:
        return linearizer(x).scaled_rows(np.full_like(x, factor)).inverse()

    return adjoints.through_equation(state, equation, invert, derivative_order(), eps)


def _on_vectors(f: Callable[..., Pytree], x0: Pytree, args: tuple[Pytree, ...]) -> tuple[Array, ArrayFunction, float]:
    """`x0` as a real vector, `f` as a function between such vectors, and the machine epsilon of `f`."""
    if not leaves(x0):
        raise ValueError("x0 must hold at least one number or array")
    start = to_vector(x0)
    example = f(from_vector(start, x0), *args)
    if not leaves(example):
        raise TypeError(f"the function must return numbers or arrays, but it returns {type(example).__name__}")
    if has_manifold(example):
        raise TypeError("the function must return numbers or arrays: use `.as_rotvec()` or `.as_exp_coords()`")
    dtypes = start.dtype, to_vector(example).dtype

    def on_vectors(x: Array) -> Array:
        return to_vector(f(from_vector(x, x0), *args)).astype(x.dtype)

    return start.astype(np.result_type(*dtypes)), on_vectors, max([float(np.finfo(dtype).eps) for dtype in dtypes])


def _solution(
    state: Iterate,
    vector: Array,
    f: Callable[..., Pytree],
    x0: Pytree,
    args: tuple[Pytree, ...],
    loss: losses.Loss,
    jac: Array | None,
) -> Solution:
    fun = f(from_vector(vector, x0), *args)
    success = state.status == Status.CONVERGED
    return Solution(from_vector(vector, x0), fun, loss.total(to_vector(fun)), state.nit, success, state.status, jac)


def _check_limits(tol: float | None, max_iter: int) -> None:
    if tol is not None and not tol >= 0:
        raise ValueError(f"tol must be None, zero or positive, not {tol}")
    if not max_iter >= 0:
        raise ValueError(f"max_iter must be zero or positive, not {max_iter}")


def _check_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value < np.inf:
            raise ValueError(f"{name} must be positive and finite, not {value}")
