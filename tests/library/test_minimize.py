"""`minimize`, and what the solvers share: bounds, `jac` and `verbose`."""

import math
import pickle

import numpy as np
import pytest
import scipy.optimize
from more_garbow_hillstrom import PROBLEMS
from numpy.testing import assert_allclose, assert_array_equal
from oracles import slope, thorough

import wengert as wg
from wengert import Status

pytestmark = pytest.mark.usefixtures("hurried")

T = np.linspace(0, 4, 9)


def coupled(x, a):
    return np.exp(x[0]) - a[0] * x[0] + (x[1] - a[1] - x[0]) ** 2


def test_each_sample_has_its_own_active_set_and_status():
    def best(a):
        result = wg.minimize(coupled, np.ones(2), a, bounds=[(None, None), (a[2], None)])
        return result.x, (result.x, result.status)

    samples = np.array([[2, 1, 0], [2, -3, 0], [1, 0, 0], [np.nan, 1, 0]])
    slopes, (x, status) = wg.vmap(wg.jacrev(best, has_aux=True))(samples)
    assert_array_equal(status, [Status.CONVERGED] * 3 + [Status.NOT_FINITE])
    assert_allclose(x[0], [np.log(2), np.log(2) + 1], rtol=1e-15)
    assert_allclose(slopes[0], [[0.5, 0, 0], [0.5, 1, 0]], atol=1e-15)
    assert_allclose(slopes[1], [np.array([1, -2, 2]) / (np.exp(x[1, 0]) + 2), [0, 0, 1]])
    assert np.isnan(slopes[2:, :, 0]).all()  # a weakly active bound, and a failure


@pytest.mark.thorough
def test_second_derivatives_of_a_pytree():
    def size(a):
        def cost(p):
            return abs(p["z"] ** 2 - 1j * a) ** 2 + np.sum(np.cosh(p["v"] - a**2))

        result = wg.minimize(cost, {"z": 1 + 0.5j, "v": np.zeros(2)})
        return abs(result.x["z"]) + result.x["v"][1] + result.fun

    assert_allclose(wg.jvp(wg.value_and_grad(size), (4.0,), (1.0,)), [[20, 8.25], [8.25, 2 - 1 / 32]])


LANDSCAPES = [
    (lambda x: x[0] ** 2 + x[1] ** 2, (0, 0), Status.CONVERGED, (0, 0)),
    (lambda x: x[0] ** 4 + x[1] ** 2, (1, 1), Status.CONVERGED, (0, 0)),
    (lambda x: (x[0] ** 2 - 1) ** 2 + x[1] ** 2, (0, 0), Status.CONVERGED, (1, 0)),
    (lambda x: x[0] * x[1] + x[0] ** 4 + x[1] ** 4, (1, 1), Status.CONVERGED, (0.5, 0.5)),
    (lambda x: 1e9 + np.log(np.cosh(x[0] - 30)) + x[1] ** 2, (0, 1), Status.CONVERGED, (30, 0)),
    (lambda x: 1e-30 * ((1e9 * x[0] - 2) ** 2 + np.cosh(1e-6 * x[1] - 1)), (0, 0), Status.CONVERGED, (2e-9, 1e6)),
    (lambda x: np.cosh(x[0] - 1.7e9) + x[1] ** 2, (1.7e9 + 9, 0), Status.CONVERGED, (1.7e9, 0)),
    (lambda x: x[0] - 1e-12 * np.log(x[0]) + x[1] ** 2, (1, 1), Status.CONVERGED, (1e-12, 0)),
    (lambda x: np.exp(x[0]) - 1 - x[0] + np.exp(x[1]) - 1 - x[1], (1, -2), Status.CONVERGED, (0, 0)),
    (lambda x: (x[0] + x[1] - 1) ** 2, (0, 0), Status.SINGULAR, None),
    (lambda x: 0 * x[0], (0, 0), Status.SINGULAR, None),
    (lambda x: np.abs(x[0] - 0.3) + x[0] ** 2 / 9 + x[1] ** 2, (1, 1), Status.STALLED, None),
    (lambda x: np.exp(-x[0]) + x[1] ** 2, (0, 0), Status.MAX_ITER, None),
    (lambda x: x[0] + x[1] ** 2, (0, 0), Status.NOT_FINITE, None),
]


@pytest.mark.thorough
@pytest.mark.parametrize(("f", "start", "status", "expected"), LANDSCAPES)
def test_success_means_a_minimum(f, start, status, expected):
    result = wg.minimize(f, np.array(start, float))
    assert result.status is status or (status is Status.NOT_FINITE and not result.success)
    if expected is not None:
        assert_allclose(np.abs(result.x), expected, rtol=1e-9, atol=1e-14)


@pytest.mark.thorough
@pytest.mark.parametrize("sparse", [False, True])
def test_bounded_problems_have_scipys_minima(sparse):
    def residual(x, a, b):
        return a @ (x + x**3 / 9) - b

    random = np.random.default_rng(0)
    for _ in range(200):
        a = random.normal(size=(8, 5)) * np.exp(random.normal(size=5)) + 3 * random.normal(size=(8, 1))
        b, bounds = 5 * random.normal(size=8), (-random.random(5), random.random(5) * [1, 1, 1, 1, np.inf])
        u = scipy.optimize.lsq_linear(a, b, [each + each**3 / 9 for each in bounds], "bvls", 1e-14).x
        fit = wg.least_squares(residual, np.zeros(5), (a, b), bounds=bounds, sparse=sparse)
        best = wg.minimize(lambda x, a, b: np.sum(residual(x, a, b) ** 2), np.zeros(5), (a, b), bounds=bounds)
        assert fit.success and best.success
        assert_allclose([fit.x + fit.x**3 / 9, best.x + best.x**3 / 9], [u, u], atol=1e-7)


@pytest.mark.parametrize("options", [{}, {"sparse": True}, {"loss": "soft_l1"}], ids=str)
@pytest.mark.thorough
def test_a_bounded_fit_to_second_order(options):
    def fit(s):
        def residual(p):
            return p["height"] * np.exp(-np.sqrt(p["rate"]) * T) - 2 / (1 + T) - s * T

        bounds = {"rate": 0}, {"height": 1.5 + s}
        return wg.least_squares(residual, {"height": 9, "rate": 1}, bounds=bounds, **options).x["rate"]

    compiled = wg.jit(lambda s: wg.jvp(wg.value_and_grad(fit), (s,), (1.0,)))
    (_, reverse), (forward, second) = compiled(0.0)
    assert_allclose([forward, reverse], slope(lambda s: compiled(s)[0][0]), rtol=1e-6)
    assert_allclose(second, slope(lambda s: compiled(s)[0][1]), rtol=1e-6)


@pytest.mark.thorough
@pytest.mark.parametrize("solve", [wg.least_squares, wg.minimize])
def test_the_function_is_not_called_beyond_its_bounds(solve):
    result = solve(lambda x: math.log(x) + 1, -5, bounds=(1, None))
    assert (result.x, result.success) == (1, True)


@pytest.mark.thorough
def test_a_weakly_active_bound_of_a_fit():
    rate = wg.grad(lambda b: wg.least_squares(lambda p: p[0] + (p[1] - 2) * T - b, np.ones(2), bounds=(0, None)).x[1])
    assert_allclose(wg.vmap(rate)(np.array([1.0, 0, -1])), [0, np.nan, T.sum() / (T @ T)], atol=1e-14)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [(((0, 1), (0, 1)), "could be"), thorough((1, 0), "at most its upper"), ((0, 1, 2), "must be a pair")],
)
def test_bad_bounds(bounds, message):
    with pytest.raises(ValueError, match=message):
        wg.minimize(lambda x: x @ x, np.ones(2), bounds=bounds)


@pytest.mark.parametrize("solve", [wg.root, thorough(wg.least_squares), thorough(wg.minimize)])
def test_jac_and_verbose(solve, capsys):
    result = solve(lambda x: np.exp(x) - 3 * x, 0.0, verbose=True)
    *steps, last = capsys.readouterr().out.splitlines()
    assert [int(line.split()[1]) for line in steps] == list(range(1, result.nit + 1))
    assert last == f"CONVERGED after {result.nit} steps"
    assert_allclose(result.jac, np.exp(result.x) - 3, atol=1e-14)


def test_a_solution_that_was_pickled_without_jac():
    stored = b"cwengert.library.solvers.results\nSolution\n(F2.0\nF0.0\nF0.0\nI5\nI01\nI0\nt\x81."
    assert pickle.loads(stored) == (2, 0, 0, 5, True, 0, None)


@pytest.mark.thorough
def test_the_steps_of_a_second_attempt_are_the_ones_unrolled():
    residual, start = PROBLEMS["box"]
    first = wg.value_and_grad(lambda a: wg.least_squares(lambda x: residual(x - a), 10 * start, backward="unroll").x[0])
    assert_allclose(first(0.0), [1, 1], rtol=1e-6)


HIGHER = {"bard": 100, "biggs": 100, "brown_almost_linear": 100, "chebyquad": 100, "kowalik_osborne": 10}
"""The starts from which it ends on a plateau or at another local minimum."""


@pytest.mark.thorough
@pytest.mark.parametrize("name", PROBLEMS)
def test_least_squares_gets_as_low_as_scipy_from_far_away(name):
    residual, start = PROBLEMS[name]
    for factor in {1, 10, 100} - {HIGHER.get(name)}:
        with np.errstate(all="ignore"):
            theirs = scipy.optimize.least_squares(residual, factor * start)
        assert wg.least_squares(residual, factor * start).cost <= theirs.cost * (1 + 1e-6) + 1e-20
