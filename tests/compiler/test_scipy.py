"""Compiled functions as the callbacks of SciPy's solvers."""

import inspect

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize

import wengert as wg


def valley(x, steepness):
    return np.sum(steepness * (x[1:] - x[:-1] ** 2) ** 2 + (1 - x[:-1]) ** 2)


@pytest.mark.parametrize(
    ("method", "second"),
    [
        ("BFGS", {}),
        ("L-BFGS-B", {}),
        ("SLSQP", {}),
        ("trust-exact", {"hess": wg.hessian(valley)}),
        ("trust-ncg", {"hessp": wg.hvp(valley)}),
        ("Newton-CG", {"hessp": wg.hvp(valley)}),
        ("trust-constr", {"hess": wg.sparse_hessian(valley)}),
    ],
)
def test_minimize(method, second):
    found = optimize.minimize(wg.value_and_grad(valley), np.zeros(6), (10.0,), method, jac=True, tol=1e-10, **second)
    assert_allclose(found.x, 1, atol=1e-4)


def reaction(u, rate, *, source=1.0):
    change = source - rate * u**3 - 2 * u
    change[1:] += u[:-1]
    change[:-1] += u[1:]
    return change


@pytest.mark.parametrize("jacobian", [wg.jacobian, wg.sparse_jacobian])
def test_least_squares(jacobian):
    options = {"args": (0.5,), "kwargs": {"source": 2.0}}
    found = optimize.least_squares(wg.jit(reaction), np.zeros(40), jacobian(reaction), **options)
    assert_allclose(reaction(found.x, 0.5, source=2.0), 0, atol=1e-7)


def test_least_squares_with_a_pattern():
    pattern = wg.sparsity(reaction, np.zeros(40), 0.5)
    found = optimize.least_squares(wg.jit(reaction), np.zeros(40), jac_sparsity=pattern, args=(0.5,))
    assert_allclose(reaction(found.x, 0.5), 0, atol=1e-7)


@pytest.mark.parametrize("method", ["hybr", "lm"])
def test_root(method):
    found = optimize.root(wg.jacobian(reaction, primal=True), np.ones(12), (0.5,), method, jac=True)
    assert_allclose(reaction(found.x, 0.5), 0, atol=1e-7)


def test_scalar_roots_and_curve_fit():
    def cubic(x, c):
        return x**3 - c

    found = optimize.newton(wg.jit(cubic), 1.0, wg.grad(cubic), (8.0,), fprime2=wg.hessian(cubic))
    assert_allclose(found, 2)
    model, t = wg.jit(lambda t, a, b: a * np.exp(-b * t)), np.linspace(0, 1, 9)
    assert list(inspect.signature(model).parameters) == ["t", "a", "b"]  # from which curve_fit counts
    assert_allclose(optimize.curve_fit(model, t, 2 * np.exp(-3 * t))[0], [2, 3])


@pytest.mark.parametrize(
    ("method", "jacobian"), [("LSODA", wg.jacobian), ("Radau", wg.jacobian), ("BDF", wg.sparse_jacobian)]
)
def test_solve_ivp(method, jacobian):
    def change(t, u, rate):
        return 5000 * reaction(u, rate, source=np.cos(t))

    problem = {"t_span": (0, 1), "y0": np.zeros(12), "args": (0.5,), "rtol": 1e-8, "atol": 1e-10}
    found = integrate.solve_ivp(wg.jit(change), method=method, jac=jacobian(change, argnums=1), **problem)
    assert found.njev > 0
    assert_allclose(found.y[:, -1], integrate.solve_ivp(change, method="Radau", **problem).y[:, -1], rtol=1e-6)
