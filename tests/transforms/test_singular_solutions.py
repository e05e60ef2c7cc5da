"""A solution on a kink of its equation, or at a multiple root, is a singular point. No other is."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import thorough
from scipy import optimize
from scipy.integrate import quad, solve_ivp

import wengert as wg


def bent(x):
    return x + 2 * np.maximum(x - 5, 0)


def pulse(width):
    return quad(lambda x: 1.0 if 5 < x < 5 + width else 0.0, 0, 8.0)[0]


def final_time(level, span, other):
    def first(t, y):
        return y[0] - level

    def second(t, y):
        return y[0] - other

    first.terminal = second.terminal = True
    return solve_ivp(lambda t, y: np.ones(1), (0, span), [0.0], events=[first, second], rtol=1e-9).t[-1]


KINKED = {
    "root": (lambda t: wg.root(lambda x: bent(x) - 5 - t, 6.0).x, 1, 1 / 3),
    "brentq": (lambda t: optimize.brentq(lambda x: bent(x) - 5 - t, 1.0, 7.7), 1, 1 / 3),
    "fsolve": (lambda t: optimize.fsolve(lambda x: bent(x) - 5 - t, np.array([7.7]))[0], 1, 1 / 3),
    "a pulse": (pulse, 0, 1),
    "two events": (lambda t: final_time(5 + t, 9, 5), 1, 0),
    "an event at the end": (lambda t: final_time(5 + t, 5, 7), 1, 0),
}
"""Each has its slopes to the left and to the right of 0."""


@pytest.mark.thorough
@pytest.mark.parametrize("name", KINKED)
def test_a_kink_of_a_solution_that_another_cancels(hurried, name):
    solution, left, right = KINKED[name]
    assert_allclose(wg.grad(lambda t: solution(t) - solution(-t))(0.0), left + right, rtol=1e-6)


@pytest.mark.thorough
def test_a_true_kink_of_a_solution_keeps_its_convention(hurried):
    assert_allclose(wg.grad(lambda t: wg.root(lambda x: bent(x) - 5 - t, 5.0).x)(0.0), 1 / 2)


@pytest.mark.thorough
def test_the_edge_of_a_robust_loss(hurried):
    def centre(a):
        return wg.least_squares(lambda x: x - np.array([a, 4.5, 4.5]), np.array([4.0]), loss="huber").x[0]

    def odd_part(t):
        return wg.vmap(centre)(6 + np.array([t, -t])) @ np.array([1.0, -1])

    assert_allclose(wg.jvp(odd_part, (0.0,), (1.0,))[1], 1 / 3, rtol=1e-6)


@pytest.mark.parametrize(
    "solution",
    [
        lambda t: wg.root(lambda x: (x - 5) ** 3 - t**3, 6.0).x,
        thorough(lambda t: wg.minimize(lambda x: (x - 5) ** 4 / 4 - t**3 * x, 6.0).x),
        thorough(lambda t: wg.least_squares(lambda x: (x - 5) ** 3 - t**3, 6.0).x),
    ],
)
def test_a_multiple_root_of_an_equation_that_is_flat_in_its_parameter(hurried, solution):
    assert_allclose(wg.grad(solution)(0.0), 1, rtol=1e-6)


@pytest.mark.thorough
@pytest.mark.parametrize(
    "solution",
    [
        lambda cube: wg.root(lambda x: x**3 - cube, 1.0).x,
        lambda cube: wg.root(lambda x: x**3 - 15 * x * x + 75 * x - 125 - cube, 6.0).x,
        lambda cube: wg.root(lambda x: 3 * (x - np.tanh(x)) - cube, 1.0).x,
        lambda cube: optimize.brentq(lambda x: (x - 5) ** 3 - cube, 4.0, 6.7, maxiter=500),
        lambda cube: optimize.fsolve(lambda x: (x - 5) ** 3 - cube, 6.0)[0],
    ],
)
def test_a_multiple_root_never_seems_to_stand_still(hurried, solution):
    slope = wg.grad(lambda t: solution(t**3))(0.0)
    assert np.isnan(slope) or np.isclose(slope, 1, rtol=1e-3)


T = np.linspace(0, 4, 8)


def _decay(p, a):
    return p[0] * np.exp(-np.sqrt(p[1]) * T) - a * np.exp(-T)


@pytest.mark.parametrize(
    ("solution", "slope"),
    [
        (lambda a: wg.root(lambda x: x * abs(x) + np.exp(x) - a, 0.0).x, 1),
        thorough(lambda a: 1e9 * wg.root(lambda x: x * x - 1e-18 * a, 1.0).x, 0.5),
        thorough(lambda a: wg.root(lambda x: max(x - 1e6, -9) ** 3 + 9 * (x - 1e6) - a + 1, 1e6 + 3).x, 1 / 9),
        thorough(lambda a: wg.root(lambda x: x + x * x * math.sqrt(x + 1e-30) - a + 1, 0.0).x, 1),
        thorough(lambda a: wg.least_squares(_decay, np.array([2.0, 2]), (a,), loss="huber").x[0], 1),
        thorough(lambda a: wg.least_squares(_decay, np.array([2.0, 2]), (a,), bounds=(0, [9, 0.5])).x[1], 0),
    ],
)
def test_a_regular_solution_needs_no_probe(hurried, monkeypatch, solution, slope):
    monkeypatch.setattr("wengert.passes.tensor.autodiff.expand.with_limits", None)
    assert_allclose(wg.grad(solution)(1.0), slope, rtol=1e-6)


@pytest.mark.thorough
@pytest.mark.parametrize("weight", [0.0, 1.0])
def test_a_mixed_derivative_at_a_multiple_root(hurried, weight):
    def solution(t):
        return wg.root(lambda x: (x - 5) ** 3 - t**3, 6.0).x

    assert_allclose(wg.jacfwd(lambda a: wg.grad(lambda t: a * solution(t))(0.0))(weight), 1, rtol=1e-6)
