"""The derivatives of a solution that SciPy has found, by the implicit function theorem.

They are taken at the exact solution, since SciPy's tolerances may be loose. Where there is none nearby, or it is not
regular, they are NaN by everything that the problem reads: even by what enters only through a comparison.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from wengert.compiler.api import grad, jvp, stop_gradient, vmap
from wengert.library import solvers
from wengert.library.derivatives.crossings import Crossing, Switched
from wengert.library.derivatives.probes import with_nan_slopes
from wengert.library.derivatives.sparse import quasirandom
from wengert.library.scipy.optimize.constraints import Limits
from wengert.library.scipy.optimize.polishing import Polished, polish, reach
from wengert.library.solvers.regularity import is_nonlinear
from wengert.library.solvers.results import Solution
from wengert.library.support.arguments import is_fixed
from wengert.library.support.differentiation import (
    Converted,
    by_conventions,
    closure_convert,
    derivative_order,
    frozen,
    implicit,
    straight_through,
    tentatively,
)
from wengert.library.support.exports import call_on_host, exported
from wengert.library.support.formulas import primitive
from wengert.library.support.hints import deferred
from wengert.library.support.pytrees import from_vector, leaves, to_vector, with_leaves
from wengert.library.support.records import Unsupported
from wengert.library.support.types import Array, ArrayFunction, Flag, Pytree, Real

MOST_STEPS = 8
MOST_DENSE = 1000
"""With more unknowns, equations and fits are taken to be sparse."""


class Solved(NamedTuple):
    x: Array
    """The exact solution, with its derivatives."""
    inputs: Sequence[Array]
    """All that it may depend on."""
    is_regular: Flag
    """If not, all derivatives are NaN."""

    def value(self, found: Pytree, formula: Callable[[Array], Pytree]) -> Pytree:
        """What SciPy found, with the derivatives of its formula in terms of the solution."""
        exact = np.reshape(formula(self.x), np.shape(found)).astype(np.result_type(found))
        return _like(found, straight_through(np.asarray(found), with_nan_slopes(exact, self.inputs, self.is_regular)))

    def by_products(self, found: Pytree) -> Pytree:
        """What the iteration left behind, such as an estimate of the Hessian. It is no function of the solution."""

        def doubted(part: Pytree) -> Pytree:
            return _like(part, with_nan_slopes(np.asarray(part), self.inputs, False))

        parts = [doubted(part) if np.result_type(part).kind == "f" else part for part in leaves(found)]
        return with_leaves(found, parts)

    def fields(self, found: dict[str, Pytree], **formulas: Callable[[Array], Pytree]) -> dict[str, Pytree]:
        """The fields of a result. Those with no formula are by-products."""
        return self.by_products(found) | {
            name: self.value(found[name], formula)
            for name, formula in formulas.items()
            if name in found and not isinstance(found[name], Unsupported)
        }


def _like(model: Pytree, array: Array) -> Pytree:
    return array if isinstance(model, np.ndarray) else array[()]


def is_large(x: Array) -> bool:
    return all(is_fixed(n) for n in x.shape) and x.size > MOST_DENSE


def quiet(f: ArrayFunction, x: Array, own_order: int) -> ArrayFunction:
    """`f` for the formulas of a solution, which take this many derivatives of it. It prints nothing.

    It is staged once for them all, which matters if it holds an integrator.
    """
    function = closure_convert(f, [x], max(derivative_order(), 1) + own_order)
    return lambda x: function.value(function.parameters(), x)


def _parameters(f: Callable[[Array], Pytree], x: Array) -> list[Array]:
    return closure_convert(f, [x], 0).parameters()


def of_root(f: ArrayFunction, x: Array, start: Array, success: Flag) -> Solved:
    """`f(x) = 0`, for an array `x` of any shape, real or complex."""

    def conditions(vector: Array, _: Array) -> Array:
        return to_vector(np.asarray(f(from_vector(vector, x))).astype(x.dtype))

    def solve(x: Array) -> Solution:
        return solvers.root(
            f, x, (), tol=None, max_iter=MOST_STEPS, line_search=True, sparse=True, backward="implicit", verbose=False
        )

    if is_large(x):
        return of_sparse(solve, f, x, start, success)
    solved = _solved(conditions, to_vector(x), to_vector(start.astype(x.dtype)), success, None, _parameters(f, x))
    return solved._replace(x=from_vector(solved.x, x))


def of_minimum(cost: Callable[[Array], Real], limits: Limits, x: Array, start: Array, success: Flag) -> Solved:
    """By the Karush-Kuhn-Tucker conditions."""

    def lagrangian(x: Array, multipliers: Array) -> tuple[Real, Array]:
        values = limits.function(x)
        return cost(x) + np.sum(multipliers * values), values

    def conditions(x: Array, multipliers: Array) -> Array:
        return np.concatenate(grad(lagrangian, has_aux=True)(x, multipliers))

    inputs = [*_parameters(lambda x: (cost(x), limits.function(x)), x), limits.lower, limits.upper]
    return _solved(conditions, x, start, success, (limits.lower, limits.upper), inputs)


def of_sparse(solve: Callable[[Array], Solution], f: ArrayFunction, x: Array, start: Array, success: Flag) -> Solved:
    """For a large problem, whose matrices must stay sparse. `solve` is one of our own solvers."""
    exact, at = solve(x), stop_gradient(x)
    is_regular = exact.success & (
        np.max(np.abs(stop_gradient(exact.x) - at)) <= reach(at, stop_gradient(start), success)
    )
    inputs = [*_parameters(f, x), start]
    return Solved(exact.x, inputs, is_regular)


def _solved(
    conditions: Callable[[Array, Array], Array],
    x: Array,
    start: Array,
    success: Flag,
    limits: tuple[Array, Array] | None,
    inputs: Sequence[Array],
) -> Solved:
    n, multipliers = len(x), np.zeros(0 if limits is None else len(limits[0]))

    def polished() -> Polished:
        unknowns = np.concatenate([x, multipliers])
        failed = Polished(unknowns, multipliers.astype(int), np.zeros((len(unknowns), len(unknowns))), False, False)
        push = exported(lambda x, v, weights: jvp(lambda x: conditions(x, weights), (x,), (v,)), x, x, multipliers)[0]
        return call_on_host("scipy.optimize", polish, failed, push, x, start, success, limits)

    unknowns, sides, inverse, is_regular, is_linear = frozen(polished)
    targets = multipliers if limits is None else np.where(sides < 0, limits[0], np.where(sides > 0, limits[1], 0))

    def equation(z: Array) -> Array:
        return conditions(z[:n], z[n:]) - np.concatenate([np.zeros(n), targets])

    # In a product of elements, unlike one of matrices, a zero tangent gives zero where the inverse is NaN.
    unknowns = implicit(unknowns, equation, lambda y: np.sum(inverse * y, axis=1), derivative_order())
    return Solved(
        primitive("singular_within", success & np.logical_not(is_linear), unknowns[:n]), [*inputs, start], is_regular
    )


def of_scalar_roots(
    f: ArrayFunction, x: Array, starts: Sequence[Array], tolerance: Real, success: Flag, eps: float
) -> Array:
    """`x`, each of whose elements is a root of its own equation to this `tolerance`, with its derivatives.

    This is all compiled. `starts` are the first guess, or the ends of a bracket. `eps` is the precision of `f`.
    """

    def window() -> tuple[Array, Array, Array]:
        noise = eps**0.5 * (np.abs(x) + 1e-3 * np.minimum(np.abs(starts[0] - x) + np.abs(starts[-1] - x), 1))
        low, high = x - 8 * tolerance - noise, x + 8 * tolerance + noise
        return np.maximum(low, ends[0]), np.minimum(high, ends[1]), noise

    def polished() -> tuple[Array, Array, Flag]:
        best, least, slope, step, trial, count = x, x * 0 + np.inf, x * np.nan, x * np.nan, x, 0
        while count < MOST_STEPS:
            y, tangent = f(trial), jvp(f, (trial,), (np.ones_like(x),))[1]  # under `jvp` an integrator's `y` may differ
            is_better = np.abs(y) < least
            best, least = np.where(is_better, trial, best), np.where(is_better, np.abs(y), least)
            slope, step = np.where(is_better, tangent, slope), np.where(is_better, y / tangent, step)
            trial = np.where((low <= best - step) & (best - step <= high), best - step, best)
            count = count + 1 if np.any(is_better & (np.abs(trial - best) > 1e-4 * noise)) else MOST_STEPS
        is_regular = success & np.isfinite(slope) & (np.abs(step) <= noise)  # at a jump, the step stays long
        if x.ndim:
            weights = 1 + quasirandom(x.ravel(), 1).reshape(x.shape)
            is_regular &= np.all(~(np.abs(jvp(f, (best,), (weights,))[1] / (weights * slope) - 1) > eps**0.5))
        return np.where(is_regular, trial, x), np.where(is_regular, 1 / slope, 0), is_regular

    def newton_step(vector: Array) -> Array:
        at = vector.reshape(x.shape)
        inside = np.clip(at, *ends)
        return np.where(at == inside, inverse * tentatively(lambda: f(np.asarray(inside))), np.nan).ravel()

    ends = (np.minimum(*starts), np.maximum(*starts)) if len(starts) == 2 else (-np.inf, np.inf)
    function, (low, high, noise) = closure_convert(f, [x], derivative_order()), frozen(window)
    exact, inverse, is_regular = frozen(polished)
    is_singular = success & frozen(lambda: is_nonlinear(newton_step, exact.ravel(), eps).reshape(x.shape))
    exact = implicit(
        exact, lambda x: function.value(function.parameters(), x), lambda y: inverse * y, derivative_order()
    )
    if len(starts) == 2 and function.has_switches(kinks=False) and deferred(success & np.logical_not(is_regular)):
        exact, is_regular = _at_jump(function, low, high)
        is_singular = is_singular & np.logical_not(is_regular)
    exact = with_nan_slopes(exact, [*function.parameters(), *starts], is_regular)
    return straight_through(stop_gradient(x), primitive("singular_within", is_singular, exact))


def _at_jump(function: Converted, low: Array, high: Array) -> tuple[Array, Flag]:
    """Where the function jumps over zero between these two, and whether it does."""
    switched, order = Switched.of(function), derivative_order()

    def find() -> tuple[Crossing, Flag]:
        crossing = switched.crossing(low[()], high[()], switched.labels(low[()]))[0]
        ends = np.array([crossing.before, crossing.after])
        before, after = vmap(lambda x: function.value(switched.parameters, x))(ends)
        return crossing, (crossing.rate != 0) & (np.sign(before) * np.sign(after) < 0)

    crossing, jumps = by_conventions(find)
    return crossing.moved(function, switched.parameters, order), jumps
