"""`scipy.optimize`, unchanged: SciPy's own values, and the derivatives of the exact solutions."""

import math
import warnings

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import slope, thorough
from scipy import optimize, sparse
from scipy.optimize import Bounds, LinearConstraint, NonlinearConstraint, curve_fit, least_squares, minimize

import wengert as wg

pytestmark = pytest.mark.usefixtures("hurried")

T = np.linspace(0.2, 4, 12)
NOISE = 0.03 * np.random.default_rng(0).normal(size=12)
TIGHT = {"xtol": 1e-15, "ftol": 1e-15, "gtol": 1e-15}


def cubic(x, a):
    return x**3 - a


def with_slope(x, a):
    return x**3 - a, 3 * x**2


def quartic(x, a):
    return np.sum(x**4 / 4 - a * x)


def with_gradient(x, a):
    return quartic(x, a), x**3 - a


def by_method(method, **options):
    return lambda a: minimize(quartic, [1.0, 1.5], (a,), method, **options).x[0]


DERIVATIVES = {"jac": lambda x, a: x**3 - a, "hess": lambda x, a: np.diag(3 * x**2)}
CUBE_ROOTS = {
    "fsolve": lambda a: optimize.fsolve(cubic, 1, a)[0],
    "Nelder-Mead": by_method("Nelder-Mead"),
    "fsolve in full": lambda a: optimize.fsolve(cubic, [1], (a,), lambda x, a: [3 * x**2], full_output=True)[0][0],
    "root": lambda a: optimize.root(lambda x: [x[0] - x[1] ** 2, x[0] * x[1] - a], [1, 1]).x[1],
    "root by lm": lambda a: optimize.root(lambda x: (cubic(x, a), np.diag(3 * x**2)), [1], method="lm", jac=True)["x"][
        0
    ],
    "root by Krylov": lambda a: optimize.root(cubic, np.ones((2, 2)), a, "krylov").x[1, 0],
    "fixed_point": lambda a: optimize.fixed_point(lambda x: np.sqrt(a / x), 1)[()],
    "coupled fixed_point": lambda a: optimize.fixed_point(lambda x: np.sqrt(a / x[::-1]), [1, 1])[0],
    "newton": lambda a: optimize.newton(lambda x: math.pow(x, 3) - a, 1, tol=1e-3),
    "Halley": lambda a: optimize.newton(cubic, 1, lambda x, a: 3 * x**2, (a,), fprime2=lambda x, a: 6 * x),
    "newton of an array": lambda a: optimize.newton(cubic, np.ones(3), args=(a * np.arange(1, 4),))[0],
    "complex newton": lambda a: abs(optimize.newton(cubic, -1 + 1j, args=(a,))),
    "loose brentq": lambda a: optimize.brentq(cubic, 0, 5, a, xtol=1e-3),
    "brentq in full": lambda a: optimize.brentq(cubic, 0, 5, a, full_output=True)[1].root,
    "brentq at a jump": lambda a: optimize.brentq(lambda x: 1.0 if x**3 > a else -1.0, 0, 5),
    "bisect at a jump": lambda a: optimize.bisect(lambda x: x / 9 + np.sign(x**3 - a), 0, 5),
    "bisect": lambda a: optimize.bisect(cubic, 0, 5, a),
    "brenth": lambda a: optimize.brenth(cubic, 0, 5, a),
    "ridder": lambda a: optimize.ridder(cubic, 0, 5, a),
    "toms748": lambda a: optimize.toms748(cubic, 0, 5, a),
    "root_scalar": lambda a: optimize.root_scalar(cubic, a, bracket=[0, 5]).root,
    "root_scalar from a guess": lambda a: optimize.root_scalar(with_slope, a, x0=1, fprime=True).root,
    "minimize": lambda a: minimize(with_gradient, 1, a, jac=True).x[0],
    "minimize_scalar": lambda a: optimize.minimize_scalar(quartic, args=(a,)).x,
    "bounded minimize_scalar": lambda a: optimize.minimize_scalar(quartic, bounds=(0, 9), args=(a,)).x,
    "a bound of minimize_scalar": lambda a: optimize.minimize_scalar(lambda x: x, bounds=(np.cbrt(a), 9)).x,
    "least_squares": lambda a: least_squares(cubic, 1, kwargs={"a": a}, method="lm").x[0],
    "fminbound": lambda a: optimize.fminbound(quartic, 0, 9, (a,)),
    "fmin": lambda a: optimize.fmin(quartic, 1, (a,), disp=False)[0],
    "nnls": lambda a: optimize.nnls([[a, 1], [0, 1]], [a ** (4 / 3), -1])[0][0],
    "leastsq": lambda a: optimize.leastsq(cubic, 1, a)[0][0],
    "a curved constraint": lambda a: minimize(
        lambda x: -x[0] - x[1], [1, 1], constraints={"type": "ineq", "fun": lambda x: 2 * a - np.sum(x**3)}
    ).x[0],
    "its limit": lambda a: minimize(
        lambda x: x @ x, [2, 1], method="trust-constr", constraints=NonlinearConstraint(lambda x: x[0] ** 3, a, 9)
    ).x[0],
    "a linear programme": lambda a: minimize(
        lambda x: -x[0],
        [0, 0],
        bounds=Bounds(0, [np.inf, 1]),
        constraints=[LinearConstraint([[a ** (2 / 3), -a]], ub=0)],
    ).x[0],
    "a solver inside": lambda a: optimize.fsolve(lambda x: optimize.fsolve(lambda y: y / x - x**2, 1) - a, 1)[0],
    **{method: by_method(method) for method in ("Powell", "CG", "TNC", "L-BFGS-B", "COBYLA", "COBYQA", "SLSQP")},
    **{method: by_method(method, **DERIVATIVES) for method in ("Newton-CG", "dogleg", "trust-exact", "trust-krylov")},
}


@pytest.mark.parametrize("name", ["Nelder-Mead", *map(thorough, sorted(CUBE_ROOTS.keys() - {"Nelder-Mead"}))])
def test_the_value_is_scipys_and_the_derivatives_are_exact(name):
    solve, a = CUBE_ROOTS[name], 2.0
    (value, reverse), (forward, second) = wg.jvp(wg.value_and_grad(solve), (a,), (1.0,))
    assert_allclose(value, solve(a), rtol=1e-4 if name in ("COBYLA", "TNC") else 1e-7)  # these magnify rounding
    assert_allclose([reverse, forward, second], [a ** (-2 / 3) / 3] * 2 + [-2 / 9 * a ** (-5 / 3)], rtol=1e-8)


def decay(t, height, rate):
    return height * np.exp(-rate * t)


COVARIANCE = 0.01 * np.exp(-np.abs(T - T[:, None]))


@pytest.mark.parametrize(
    "options",
    [
        {"sigma": 0.1 + T},
        thorough({"p0": [1, 1], "sigma": COVARIANCE, "absolute_sigma": True}),
        thorough({"bounds": (0, [1.9, 5]), "jac": lambda t, h, r: np.c_[decay(t, 1, r), -t * decay(t, h, r)]}),
        thorough({"method": "trf", "loss": "soft_l1", "f_scale": 0.05}),
        thorough({"nan_policy": "omit", "sigma": 0.1 + T}),
    ],
    ids=lambda options: " ".join(options),
)
def test_curve_fit_and_its_covariance(options):
    gap = np.where((np.arange(12) == 3) & ("nan_policy" in options), np.nan, 0)

    def fit(s, **more):
        t = T + s * np.sin(T)
        popt, pcov = curve_fit(decay, t, decay(T, 2, 0.7) + NOISE * (1 + s) + gap, **options | more)
        return np.concatenate([popt, pcov.ravel()])

    value, tangent = wg.jvp(fit, (0.0,), (1.0,))
    assert_allclose(value, fit(0.0), rtol=1e-6)
    exact = {"method": "trf", "jac": "3-point"} | TIGHT
    assert_allclose(tangent, slope(lambda s: fit(s, **exact), 1e-2), rtol=1e-4, atol=1e-9)


@pytest.mark.thorough
def test_the_fields_of_least_squares():
    def fields(s):
        fit = least_squares(lambda p: decay(T, *p) - 1 / T - s, [1, 1], "3-point", loss="cauchy", f_scale=2.0, **TIGHT)
        return np.concatenate([fit.x, fit.fun, fit.jac.ravel(), [fit.cost]])

    assert_allclose(wg.jacrev(fields)(0.0), slope(fields, 1e-2), rtol=1e-4, atol=1e-6)


def nearest(a, **options):
    return minimize(lambda x: np.sum((x - a) ** 2), np.full(len(a), 0.3), **options)


def test_a_result_is_scipys():
    def report(a):
        result = nearest(a)
        assert "nit" in result and not hasattr(result, "maxcv")
        return result, f"{result.message} {result['nit']}"

    (ours, text), (theirs, expected) = wg.jit(report)(T[:2]), report(T[:2])
    assert isinstance(ours, optimize.OptimizeResult)
    assert (text, ours.keys(), ours.message, ours.nfev) == (expected, theirs.keys(), theirs.message, theirs.nfev)
    assert_allclose(ours.hess_inv, theirs.hess_inv)


@pytest.mark.thorough
def test_results_pass_through_loops_and_batches(capsys):
    def best_of(a, starts):
        best = None
        for start in starts:
            result = minimize(lambda x: (x[0] ** 2 - 1) ** 2 + a * x[0], [start], bounds=[(-3, None)])
            if best is None or result.fun < best.fun:
                best = result
        print(best.message, best.hess_inv.todense().shape)
        return best

    starts = np.linspace(-2, 2, 20)
    batch = wg.vmap(best_of, in_axes=(0, None))(np.array([0.1, -0.1]), starts)
    assert_allclose(batch.x, [best_of(0.1, starts).x, best_of(-0.1, starts).x], rtol=1e-6)
    assert all(message.startswith("CONVERGENCE") for message in batch.message)
    assert capsys.readouterr().out.count("(1, 1)") == 4
    assert_allclose(wg.grad(lambda a: best_of(a, starts).fun)(0.1), batch.x[0, 0], rtol=1e-6)


def test_a_weakly_active_bound_is_nan_and_leaves_its_batch_alone():
    slopes = wg.vmap(wg.jacobian(lambda a: nearest(a, bounds=[(0, None)] * 2).x))(
        np.array([[1, -1], [1, 0], [1, 1e-6]])
    )
    assert_array_equal(slopes[0], [[1, 0], [0, 0]])
    assert_array_equal(slopes[1, :, 0], [1, 0])
    assert np.isnan(slopes[1, 1, 1])
    assert_allclose(slopes[2], np.eye(2))


@pytest.mark.thorough
def test_a_vertex_with_more_constraints_than_unknowns():
    def weights(a):
        return nearest(a, bounds=[(0, 1)] * 3, constraints={"type": "eq", "fun": lambda x: x.sum() - 1}).x

    jacobian = wg.jacrev(weights)
    assert_array_equal(jacobian(np.array([3.0, 0.1, 0])), np.zeros((3, 3)))
    assert_allclose(jacobian(np.array([0.6, 0.5, -1])), [[0.5, -0.5, 0], [-0.5, 0.5, 0], [0, 0, 0]], atol=1e-12)


IRREGULAR = {
    "no root": lambda a: optimize.root(lambda x: x**2 + a, 1.0).x[0],
    "too few steps": lambda a: minimize(lambda x: optimize_rosen(x - a), [0, 0], options={"maxiter": 2}).x[0],
    "a redundant parameter": lambda a: least_squares(lambda p: p[0] * p[1] * T - a, [1, 2]).x[0],
    "a flat minimum": lambda a: minimize(lambda x: x[0] ** 4 - (a - 2) * x[0], [1]).x[0],
    "a maximum": lambda a: minimize(lambda x: np.cos(x[0] - a), [2]).x[0],
    "a kink": lambda a: optimize.minimize_scalar(lambda x: abs(x - a) + x**2 / 9).x,
    "a wall": lambda a: minimize(lambda x: x[0] ** 2 if x[0] > a else 1e9, [3], method="Nelder-Mead").x[0],
    "a jump": lambda a: optimize.root(lambda x: np.where(x > a, 1, -1) + x / 9, 1.0).x[0],
    "a jump that is hidden": lambda a: optimize.brentq(lambda x: x / 9 + np.sign(wg.stop_gradient(x - a)), 0, 5),
    "a difference of two unknowns": lambda a: np.diff(optimize.nnls(np.array([[1.0, -1]]), np.array([a - 2]))[0])[0],
    "a difference of by-products": lambda a: np.diff(minimize(lambda x: x @ x - a * x[0], [1, 1]).hess_inv[0])[0],
    "a by-product": lambda a: minimize(quartic, [1], a).hess_inv[0, 0],
    "coupled equations in newton": lambda a: optimize.newton(lambda x: x + x[::-1] / 99 - a, np.array([1.0, 2]))[0],
}


def optimize_rosen(x):
    return 100 * (x[1] - x[0] ** 2) ** 2 + (1 - x[0]) ** 2


@pytest.mark.parametrize("name", ["a jump", *map(thorough, sorted(IRREGULAR.keys() - {"a jump"}))])
def test_where_there_is_no_regular_solution_the_derivative_is_nan(name):
    assert np.isnan(wg.jit(lambda a: [wg.grad(IRREGULAR[name])(a), wg.jacfwd(IRREGULAR[name])(a)])(2.0)).all()


@pytest.mark.thorough
def test_a_failure_can_be_masked():
    def masked(a):
        result = optimize.root(lambda x: x**2 - a, 1.0)
        return np.where(result.success, result.x[0], 0)

    assert_allclose(wg.vmap(wg.grad(masked))(np.array([4.0, -1, np.nan, 1])), [0.25, 0, 0, 0.5])


@pytest.mark.thorough
def test_a_handler_sees_scipys_errors_and_its_warnings_are_given():
    def rate(y, most):
        try:
            return curve_fit(decay, T, y, maxfev=most)[0][1]
        except (RuntimeError, ValueError):
            return -np.sum(y[:1])

    y, both = decay(T, 2, 0.7), wg.value_and_grad(rate)
    assert_allclose([both(y, 900)[0], both(y, 2)[0], both(np.r_[y[:-1], np.nan], 900)[0]], [0.7, -y[0], -y[0]])
    with pytest.warns(RuntimeWarning, match="not making good progress"):
        wg.jit(lambda a: optimize.fsolve(lambda x: x**2 + a, 1))(1.0)


@pytest.mark.parametrize(
    "solve",
    [
        lambda a: least_squares(cubic, 5, bounds=(0, a), args=(a,)),
        *map(
            thorough,
            [
                lambda a: least_squares(lambda x: x * np.nan * a, 5),
                lambda a: least_squares(cubic, 5, method="newton", args=(a,)),
                lambda a: curve_fit(decay, T, T * a * np.inf),
                lambda a: curve_fit(decay, T[:1], T[:1] * a, [1, 1], sigma=T),
                lambda a: curve_fit(decay, T, T * a, maxfev=1),
                lambda a: minimize(quartic, [1], a, bounds=[(a, 0)]),
                lambda a: minimize(cubic, [1, 2], a),
                lambda a: minimize(quartic, [1], a, "simplex"),
                lambda a: minimize(lambda x: math.sqrt(x[0]) + a, [1], method="Nelder-Mead"),
                lambda a: optimize.fsolve(lambda x: [x[0], a, a], [1, 1]),
                lambda a: optimize.newton(lambda x: x * x + a, 1.0),
                lambda a: optimize.bisect(cubic, 5, 6, a),
                lambda a: optimize.root_scalar(cubic, a),
                lambda a: optimize.fixed_point(lambda x: x + a, 1, method="iteration"),
            ],
        ),
    ],
)
def test_bad_input_raises_what_scipy_raises(solve):
    with warnings.catch_warnings(action="ignore"):
        with pytest.raises(Exception) as expected:
            solve(2.0)
        with pytest.raises(expected.type):
            wg.jit(solve)(2.0)


@pytest.mark.thorough
def test_large_problems_stay_sparse():
    n = 20_000
    pattern = sparse.diags([1.0, 1, 1], [-1, 0, 1], shape=(n, n)).tolil()

    def chain(x, a):
        return x**3 + (x - np.r_[x[1:], x[-1]]) / 9 - a

    def means(a):
        fit = least_squares(chain, np.ones(n), jac_sparsity=pattern, bounds=(0, 9), args=(a,))
        return np.array([fit.x.mean(), optimize.root(chain, np.ones(n), a, "krylov").x.mean()])

    assert_allclose(wg.jvp(means, (8.0,), (1.0,)), [[2, 2], [1 / 12, 1 / 12]], rtol=1e-6)


@pytest.mark.thorough
def test_the_function_and_a_callback_print_as_often_as_they_would(capsys):
    def solve(a):
        return minimize(lambda x: print("f") or quartic(x, a), [1], callback=lambda xk: print(f"{xk[0]:.3}")).x[0]

    solve(2.0)
    expected = capsys.readouterr().out
    wg.grad(solve)(2.0)
    assert capsys.readouterr().out == expected


def test_what_is_refused():
    def with_history(a):
        history = []
        return minimize(lambda x: history.append(x) or quartic(x, a), [1]).x

    with pytest.raises(wg.CompileError, match="a function that a solver calls"):
        wg.jit(with_history)(2.0)
    with pytest.raises(wg.CompileError, match=r"scipy\.optimize\.fsolve cannot run on the GPU"):
        wg.jit(CUBE_ROOTS["fsolve"]).ir(2.0, stage="kernels")
