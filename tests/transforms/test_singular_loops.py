"""An iteration that starts converged, or leaps to its solution, gets the derivative of that solution."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import thorough

import wengert as wg


@pytest.mark.thorough
def test_a_loop_whose_error_rounds_to_zero_keeps_its_digits():
    def anomaly(e, mean):
        x = mean
        while abs(x - e * np.sin(x) - mean) > 1e-14:
            x = mean + e * np.sin(x)
        return x

    means = np.linspace(0.1, 3, 9)
    assert_allclose(wg.vmap(lambda mean: wg.grad(anomaly)(0.0, mean))(means), np.sin(means), rtol=1e-8)


@pytest.mark.thorough
def test_the_second_derivative_of_a_loop_that_starts_converged():
    """Close to the start, one step of Newton's method ends the loop, and has no curvature."""

    def root(a, tolerance):
        y = 1.0
        while abs(y * y - a) > tolerance:
            y = (y + a / y) / 2
        return y

    assert_allclose(wg.hessian(root)(1.0, 1e-12), -0.25, rtol=1e-4)
    assert np.isnan(wg.hessian(root)(1.0, 1e-6))


@pytest.mark.thorough
def test_what_noise_hides_is_nan(hurried):
    """The loop's own error, over any step, is too large for a derivative."""

    def loose(a, tolerance):
        x = 0.7390851332151607
        while abs(np.cos(a * x) - x) > tolerance:
            x = np.cos(a * x)
        return x

    slope = wg.grad(loose)
    for one in (1.0, np.float32(1)):
        found = np.array([slope(one, tolerance) for tolerance in np.geomspace(1e-12, 1e-3, 19)])
        assert np.all(np.isnan(found) | (abs(found + 0.29747) < 1e-3))
        assert np.isfinite(found[:8]).all()


@pytest.mark.thorough
def test_a_loop_whose_start_has_the_right_slope_keeps_it(hurried):
    def anomaly(e, tolerance):
        x = 1.1 + e * np.sin(1.1)
        while abs(x - e * np.sin(x) - 1.1) > tolerance:
            x = 1.1 + e * np.sin(x)
        return x

    slope = wg.grad(anomaly)
    assert_allclose([slope(0.0, tolerance) for tolerance in np.geomspace(1e-14, 1e-6, 9)], np.sin(1.1), rtol=1e-4)


@pytest.mark.thorough
def test_a_fast_contraction_that_starts_converged(hurried):
    """Over a wide range of steps it iterates once, and its slope is then steady but wrong."""

    def heated(power, feedback, tolerance):
        temperature = 300.0
        while abs((new := 300 + power + feedback * (temperature - 300)) - temperature) > tolerance:
            temperature = new
        return temperature

    slope, feedbacks = wg.grad(heated), np.geomspace(1e-4, 0.9, 30)
    for tolerance in (1e-8, 1e-10):
        assert_allclose([slope(0.0, k, tolerance) for k in feedbacks], 1 / (1 - feedbacks), rtol=2e-4)


@pytest.mark.thorough
def test_conjugate_gradients_with_nothing_to_solve_for(hurried):
    def solved(b):
        diagonal, x, r, way = np.arange(1.0, 6), np.zeros(5), b.copy(), b.copy()
        while r @ r > 1e-24:
            length = r @ r / (way @ (diagonal * way))
            x, rest = x + length * way, r - length * diagonal * way
            way, r = rest + rest @ rest / (r @ r) * way, rest
        return x

    assert_allclose(wg.jacfwd(solved)(np.zeros(5)), np.diag(1 / np.arange(1.0, 6)), atol=1e-6)


def spring_by_while(k):
    x = 0.0
    while abs(x + k * x**3 - 2) > 1e-12:
        x -= (x + k * x**3 - 2) / (1 + 3 * k * x**2)
    return x


def spring_by_break(k):
    x = np.zeros(2)
    for _ in range(50):
        if np.all(abs(residual := x + k * x**3 - 2) < 1e-5):
            break
        x -= residual / (1 + 3 * k * x**2)
    return x[0]


def spring_by_substitution(k):
    x, trips = 1.0, 0
    while trips < 500 and np.linalg.norm(np.array([x + k * x**3 - 2])) >= 1e-13 * 2:
        x, trips = 2 - k * x**3, trips + 1
    return x


@pytest.mark.parametrize("spring", [spring_by_while, thorough(spring_by_break), thorough(spring_by_substitution)])
def test_an_iteration_that_leaps_to_its_solution(hurried, spring):
    """With no cubic term, one step solves it. The derivative of that step knows nothing of where it ends."""
    assert_allclose(wg.grad(spring)(0.0), -8, rtol=1e-5)


@pytest.mark.thorough
def test_a_hessian_through_an_iteration_that_starts_converged(hurried):
    def anomaly(orbit):
        e, (mean, eccentricity) = orbit[0], orbit
        while abs(residual := e - eccentricity * np.sin(e) - mean) > 1e-12:
            e = e - residual / (1 - eccentricity * np.cos(e))
        return e

    assert_allclose(wg.hessian(anomaly)(np.array([0.0, 0.3])), (1 - np.eye(2)) / 0.7**2, atol=1e-4)


@pytest.mark.thorough
def test_a_search_through_a_table_that_ends_on_a_knot(hurried):
    def doubled(x):
        below, above = 0, 10
        while x >= below + 1:
            below += 1
        while x <= above - 1:
            above -= 1
        return 2.0 * below + 2 * (x - below) * (above - below)

    assert_allclose(wg.grad(doubled)(3.0), 2, rtol=1e-9)
