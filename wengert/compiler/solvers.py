"""The public solvers. Each checks its options, and has `library.solvers` compiled around the user's function."""

from collections.abc import Callable, Sequence
from typing import Any

from wengert.compiler.function import Function, staged_call
from wengert.compiler.transforms import Driven
from wengert.library import solvers
from wengert.library.solvers import losses
from wengert.library.solvers.covariance import covariance as blocks_of_covariance
from wengert.library.solvers.results import Solution, Status
from wengert.library.support.types import Array, Pytree, Real


def root(
    f: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    tol: float | None = None,
    max_iter: int = 100,
    line_search: bool = True,
    sparse: bool = False,
    backward: str = "implicit",
    verbose: bool = False,
) -> Solution:
    """Solve `f(x, *args) = 0` by Newton's method.

    It can be called inside any transform. The solution is differentiable by `args`, and by what `f` captures.

    Args:
        f: The equations. It must return as many numbers as `x` holds.
        x0: The first guess: a number, an array or a pytree of them, real or complex. It may hold SciPy's
            `Rotation` and `RigidTransform`.
        args: A tuple of further arguments for `f`. Anything else is taken as one argument.
        tol: Stop when `max(abs(f)) <= tol`. By default it goes on until rounding prevents further progress.
        max_iter: The most steps to take.
        line_search: Whether to halve each step until it makes `f` smaller.
        sparse: Whether to detect the Jacobian's sparsity, and factorise it with SuperLU.
        backward: How the solution is differentiated. `"implicit"` uses the implicit function theorem: it is exact at a
            root, and NaN if the solver failed. `"unroll"` differentiates the steps that were taken.
        verbose: Whether to print a line for each step, and one for the final status.

    Returns:
        A `Solution`. A failure to converge raises nothing, so test its `success`.

    Example:
        def cube_root(a):
            return wg.root(lambda x, a: x**3 - a, 1.0, args=(a,)).x

        assert np.allclose(wg.value_and_grad(cube_root)(8.0), (2, 1 / 12))
    """
    _choose("backward", backward, ("implicit", "unroll"))
    flags = _flags(line_search=line_search, sparse=sparse, verbose=verbose)
    return _solve(solvers.root, f, x0, args, tol=tol, max_iter=max_iter, backward=backward, **flags)


def least_squares(
    residual: Callable[..., Any],
    x0: Any,
    args: Any = (),
    *,
    bounds: Pytree = None,
    method: str = "lm",
    loss: str | Callable[..., Any] = "linear",
    f_scale: float = 1.0,
    blocks: bool = False,
    tol: float | None = None,
    max_iter: int = 500,
    sparse: bool = False,
    backward: str = "implicit",
    detach: str = "none",
    backward_steps: int = 5,
    epsilon: float | None = None,
    verbose: bool = False,
) -> Solution:
    """Minimise half the sum of the squares of `residual(x, *args)`, or of a robust loss of them.

    It can be called inside any transform. The solution is differentiable by `args`, and by what `residual` captures.

    Args:
        residual: The function whose results are to be made small.
        x0: The first guess: a number, an array or a pytree of them, real or complex. It may hold SciPy's
            `Rotation` and `RigidTransform`.
        args: A tuple of further arguments for `residual`. Anything else is taken as one argument.
        bounds: `(lower, upper)`, or SciPy's `Bounds`. Each is `None`, one number, or like `x0`. A guess outside them is
            moved onto them. The solution is differentiable by them too, and needs the default `backward` and `detach`.
        method: `"lm"` is Levenberg-Marquardt. `"gn"` is Gauss-Newton, which takes every step in full, and so may
            diverge from a poor guess.
        loss: As in SciPy: `"linear"` for plain squares, or `"soft_l1"`, `"huber"`, `"cauchy"` or `"arctan"` to give
            outliers less weight. A function must return an array whose first row is the loss of each square.
        f_scale: The size of residual at which a robust loss begins to treat it as an outlier.
        blocks: Whether the loss is of each block's sum of squares, so that an observation is an outlier as a whole. A
            block is the last axis of an array that `residual` returns.
        tol: Stop at a step this small, relative to `x`. By default the dtype's epsilon to the power 0.75, which is
            2e-12 in float64.
        max_iter: The most steps to take. If `"lm"` fails, it starts again, and may take as many more.
        sparse: Whether to detect the Jacobian's sparsity, and use a sparse Cholesky factorisation.
        backward: How the solution is differentiated. `"implicit"` uses the implicit function theorem: it is exact at a
            minimum, and NaN if the solver failed. `"unroll"` differentiates all the steps that were taken, and
            `"truncated"` the last few. `"dlm"`, direct loss minimisation, takes a finite difference of two more solves.
        detach: Makes the derivative cheaper and approximate. `"hessian"` takes `J'J` as the Hessian of the cost and
            holds it constant, and `"jacobian"` holds `J` constant too. With `"dlm"` it must be `"none"`.
        backward_steps: How many steps `"truncated"` differentiates.
        epsilon: The step of the finite difference in `"dlm"`. By default a suitable one is searched for.
        verbose: Whether to print a line for each step, and one for the final status.

    Returns:
        A `Solution`. A failure to converge raises nothing, so test its `success`.

    Example:
        t, y = np.array([0.0, 1.0, 2.0]), np.array([1.0, 0.5, 0.25])
        fit = wg.least_squares(lambda rate: np.exp(-rate * t) - y, 1.0)
        assert fit.success and np.isclose(fit.x, np.log(2))
    """
    _choose("method", method, ("lm", "gn"))
    _choose("backward", backward, ("implicit", "unroll", "truncated", "dlm"))
    _choose("detach", detach, ("none",) if backward == "dlm" else ("none", "hessian", "jacobian"))
    if not callable(loss):
        _choose("loss", loss, losses.NAMES)
    if bounds is not None and (backward, detach) != ("implicit", "none"):
        raise ValueError("with bounds, backward must be 'implicit' and detach must be 'none'")
    choices: dict[str, object] = {"method": method, "loss": loss, "backward": backward, "detach": detach}
    choices |= _flags(blocks=blocks, sparse=sparse, verbose=verbose)
    numbers = {"f_scale": f_scale, "tol": tol, "max_iter": max_iter, "backward_steps": backward_steps}
    return _solve(solvers.least_squares, residual, x0, args, bounds=bounds, epsilon=epsilon, **choices, **numbers)


def covariance(
    residual: Callable[..., Pytree],
    x: Pytree,
    args: Pytree = (),
    *,
    of: Callable[[Pytree], Array] | None = None,
    sparse: bool = False,
) -> Array:
    """The covariance of a least-squares solution `x`, for residuals of unit variance: `inv(J'J)`, or blocks of it.

    The inverse is never formed: each row of the result costs one solve. It can be called inside any transform, and is
    differentiable. An element that a free gauge touches is NaN.

    Args:
        residual: The function that was given to `least_squares`.
        x: Its solution.
        args: A tuple of further arguments for `residual`. Anything else is taken as one argument.
        of: A function that picks from `x`, or computes from it, an array of shape `(..., k)`. It gets a rotation or a
            rigid transform as the 3 or 6 coordinates of a step in its own frame. By default, all of `x` as a vector.
        sparse: As for `least_squares`.

    Returns:
        An array of shape `(..., k, k)`: the covariance of each last axis of what `of` gives.

    Example:
        def steps(points):
            return np.diff(points, axis=0, prepend=0) - 1

        fit = wg.least_squares(steps, np.zeros((50, 2)))
        blocks = wg.covariance(steps, fit.x, of=lambda points: points[[3, 8]])
        assert np.allclose(blocks, [4 * np.eye(2), 9 * np.eye(2)])
    """
    return Function(residual, Driven(blocks_of_covariance))(x, _as_tuple(args), of=of, **_flags(sparse=sparse))


def minimize(
    f: Callable[..., Real],
    x0: Pytree,
    args: Pytree = (),
    *,
    bounds: Pytree = None,
    tol: float | None = None,
    max_iter: int = 500,
    verbose: bool = False,
) -> Solution:
    """Minimise the number `f(x, *args)` by Newton's method, with its exact, dense Hessian.

    It can be called inside any transform. The solution is differentiable by `args`, by `bounds`, and by what `f`
    captures. The derivative is exact at a minimum, by the implicit function theorem, and NaN if the solver failed.

    Args:
        f: The function to minimise. It must have two derivatives at its minimum.
        x0: The first guess: a number, an array or a pytree of them, real or complex. It may hold SciPy's
            `Rotation` and `RigidTransform`.
        args: A tuple of further arguments for `f`. Anything else is taken as one argument.
        bounds: `(lower, upper)`, where each is `None`, one number, or like `x0`. Or, as in SciPy, a `Bounds`, or a list
            with a tuple `(lower, upper)` for each unknown. A guess outside them is moved onto them.
        tol: Stop at a step this small, relative to `x`. By default the dtype's epsilon to the power 0.75, which is
            2e-12 in float64.
        max_iter: The most steps to take.
        verbose: Whether to print a line for each step, and one for the final status.

    Returns:
        A `Solution`. A failure to converge raises nothing, so test its `success`.

    Example:
        def best(a):
            return wg.minimize(lambda x: np.exp(x) - a * x, 0.0, bounds=(None, 1.0)).x

        assert np.allclose(wg.vmap(wg.value_and_grad(best))(np.array([2.0, 9.0])), [[np.log(2), 1], [0.5, 0]])
    """
    return _solve(solvers.minimize, f, x0, args, bounds=bounds, tol=tol, max_iter=max_iter, **_flags(verbose=verbose))


def _choose(name: str, given: object, allowed: Sequence[str]) -> None:
    if not (isinstance(given, str) and given in allowed):
        raise ValueError(f"{name} must be {' or '.join(map(repr, allowed))}, not {given!r}")


def _flags(**given: object) -> dict[str, bool]:
    return {name: bool(value) for name, value in given.items()}


def _as_tuple(args: Pytree) -> tuple[Pytree, ...]:
    return args if isinstance(args, tuple) else (args,)


def _solve(solver: Callable[..., Solution], f: Callable[..., Any], x0: Any, args: Any, **options: Any) -> Solution:
    result = Function(f, Driven(solver))(x0, _as_tuple(args), **options)
    return result if staged_call.get() else result._replace(status=Status(int(result.status)))
