"""`root`, `least_squares` and `minimize`, in the Python that Wengert compiles, so that any transform applies to them.

A solver is put together from three independent parts: a method (`newton`, `gauss_newton`, `descent`), its linear
algebra (`dense`, `sparse`), and a way to differentiate it (`adjoints`, `curvature`, `dlm`). `interfaces` says what they
ask of each other. All of them work on real vectors, which `problems` makes of the user's pytrees.
"""

import operator
from collections.abc import Callable

import numpy as np

from wengert.compiler.api import grad, jacobian, value_and_grad
from wengert.library.solvers import adjoints, curvature, dense, dlm, losses
from wengert.library.solvers.bounds import Box, box_of, from_either_form
from wengert.library.solvers.charts import on_manifolds
from wengert.library.solvers.descent import Descent
from wengert.library.solvers.gauss_newton import GaussNewton, State
from wengert.library.solvers.interfaces import Iterate, Linearizer, Move
from wengert.library.solvers.newton import Newton
from wengert.library.solvers.objective import Objective
from wengert.library.solvers.problems import Problem, problem_of, with_linearizer
from wengert.library.solvers.progress import Progress
from wengert.library.solvers.regularity import Doubt
from wengert.library.solvers.results import Solution, Status
from wengert.library.support.differentiation import derivative_order, frozen
from wengert.library.support.hints import deferred
from wengert.library.support.pytrees import from_vector, to_vector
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
    problem = problem_of(lambda x: f(x, *args), x0)
    start, eps = problem.start, problem.eps
    equation, linearizer = with_linearizer(problem.on_vectors, start, sparse)
    method = Newton(equation, linearizer, 0 if tol is None else tol, max_iter, line_search, eps, move)
    progress = Progress("max |f|", lambda x: np.max(np.abs(equation(x)), initial=0)) if verbose else None
    if derivative_order() and backward == "unroll":
        recorded = frozen(lambda: adjoints.record(method, start, progress))
        state, x = recorded[0], adjoints.through_steps(method, start, recorded, skipped_last_step=method.is_exact)
    else:
        state = frozen(lambda: adjoints.iterate(method, start, progress))
        x = state.x
        if derivative_order():
            doubt = Doubt.of(problem.on_vectors, start, np.maximum(method.tol, eps))
            x = adjoints.from_start(state, _implicit(state, equation, method.linearizer, eps, doubt), start)
    return _solution(state, x, problem, equation, losses.Squares(), sparse)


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
    blocks: bool,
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
    problem = problem_of(lambda x: f(x, *args), x0)
    start, eps, is_damped = problem.start, problem.eps, method == "lm"
    # Reweighting's curvature makes every step safe, and half of it is enough inside a trust region.
    measure = losses.loss_for(
        loss, start.dtype.type(f_scale), 0.5 if is_damped else 1.0, problem.example if blocks else None
    )
    box = None if bounds is None else box_of(bounds, x0, start)
    start, residual = _inside(box, start, problem.on_vectors)
    residual, linearizer = with_linearizer(residual, start, sparse)
    objective = Objective(residual, measure, linearizer, is_sparse=sparse)
    is_thrifty = sparse and is_damped and box is None and backward not in ("unroll", "truncated")
    tol = eps**0.75 if tol is None else tol
    solver = GaussNewton(objective, tol, max_iter, is_damped, detach, eps, box, move, is_thrifty)
    progress = Progress("cost", objective.cost) if verbose else None
    if derivative_order() and backward in ("unroll", "truncated"):
        recorded = frozen(lambda: adjoints.record(solver, start, progress))
        last = backward_steps if backward == "truncated" else None
        state, x = recorded[0], adjoints.through_steps(solver, start, recorded, last)
    else:
        state = frozen(lambda: adjoints.iterate(solver, start, progress))
        x = state.x
        if derivative_order():
            doubt = Doubt.of(lambda x: measure.total(problem.on_vectors(x)), start, eps)
            doubt = doubt._replace(has_gauge=state.has_gauge)
            x = adjoints.from_start(state, _at_minimum(solver, state, backward, epsilon, doubt), start)
    return _solution(state, x, problem, residual, measure, sparse)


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
    *_, start, on_vectors, eps = problem_of(checked, x0)
    box = None if bounds is None else box_of(bounds, x0, start)
    start, cost = _inside(box, start, lambda x: on_vectors(x)[0])
    method = Descent(cost, box, eps**0.75 if tol is None else tol, max_iter, eps, move)
    state = frozen(lambda: adjoints.iterate(method, start, Progress("cost", cost) if verbose else None))
    x, hessian = state.x, dense.linearizer(grad(cost))
    if derivative_order():
        doubt, invert = Doubt.of(on_vectors, start, eps), adjoints.by_factors(hessian)
        if box is None:
            x = _implicit(state, grad(cost), hessian, eps, doubt)
        else:
            x = adjoints.at_minimum(
                state, grad(cost), invert, box, lambda x: method.errors(state, hessian(x)), eps, doubt
            )
        x = adjoints.from_start(state, x, start)
    (value, gradient), success = value_and_grad(cost)(x), state.status == Status.CONVERGED
    return Solution(from_vector(x, x0), value, value, state.nit, success, state.status, from_vector(gradient, x0))


def _feasible(bounds: Pytree, x0: Pytree) -> Pytree:
    """`f` is called on the guess before the iteration, to learn its types."""
    return x0 if bounds is None else from_vector(box_of(bounds, x0, to_vector(x0)).clip(to_vector(x0)), x0)


def _inside(box: Box | None, start: Array, f: ArrayFunction) -> tuple[Array, ArrayFunction]:
    """The tests of a solution probe around it, and `f` may be undefined beyond its bounds."""
    return (start, f) if box is None else (box.clip(start), lambda x: f(box.clip(x)))


def _at_minimum(solver: GaussNewton, state: State, backward: str, epsilon: float | None, doubt: Doubt) -> Array:
    objective, eps = solver.objective, solver.eps
    if backward == "dlm":
        return dlm.direct_loss_minimisation(solver, state, epsilon)
    invert = curvature.by_normal_matrix(objective, state.has_gauge, solver.detach == "none")
    if solver.detach != "none":
        return adjoints.through_equation(state, lambda x: objective.detached_gradient(x, solver.detach), invert, 1, eps)

    def differentiable(invert: adjoints.Inverter) -> Array:
        if solver.box is None:
            return adjoints.through_equation(state, objective.gradient, invert, derivative_order(), eps, doubt)
        return adjoints.at_minimum(state, objective.gradient, invert, solver.box, solver.errors, eps, doubt)

    if objective.is_sparse or deferred(state.has_gauge):
        return differentiable(invert)
    return differentiable(adjoints.by_factors(dense.linearizer(objective.gradient)))


def _implicit(state: Iterate, equation: ArrayFunction, linearizer: Linearizer, eps: float, doubt: Doubt) -> Array:
    return adjoints.through_equation(state, equation, adjoints.by_factors(linearizer), derivative_order(), eps, doubt)


def _solution(
    state: Iterate, x: Array, problem: Problem, f: ArrayFunction, loss: losses.Loss, is_sparse: bool
) -> Solution:
    """A sparse problem's function has been compiled already, as `f`."""
    fun = from_vector(f(x), problem.example) if is_sparse else problem.function(from_vector(x, problem.x0))
    success, jac = state.status == Status.CONVERGED, None if is_sparse else jacobian(f)(x)
    return Solution(from_vector(x, problem.x0), fun, loss.total(to_vector(fun)), state.nit, success, state.status, jac)


def _check_limits(tol: float | None, max_iter: int) -> None:
    if tol is not None and not tol >= 0:
        raise ValueError(f"tol must be None, zero or positive, not {tol}")
    if not max_iter >= 0:
        raise ValueError(f"max_iter must be zero or positive, not {max_iter}")


def _check_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and not 0 < value < np.inf:
            raise ValueError(f"{name} must be positive and finite, not {value}")
