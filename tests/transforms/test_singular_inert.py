"""A guard that holds for all arguments nearby is no singular point, and hides none."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import thorough

import wengert as wg

X = np.linspace(0, 10, 200)


def runge_kutta(y, h, rate):
    a = -rate * y
    b = -rate * (y + h / 2 * a)
    c = -rate * (y + h / 2 * b)
    return y + h / 6 * (a + 2 * b + 2 * c - rate * (y + h * c))


def accepted_steps(rate):
    t, y, h = 0.0, 1.0, 0.01
    while t < 1:
        h = min(h, 1 - t)
        finer = runge_kutta(runge_kutta(y, h / 2, rate), h / 2, rate)
        error = abs(runge_kutta(y, h, rate) - finer)
        if error < 1e-9:
            t, y = t + h, finer
        h *= min(2, 0.9 * (1e-9 / (error + 1e-30)) ** 0.2)
    return y


def retried_steps(rate):
    t, y, h = 0.0, 1.0, 0.01
    while t < 1:
        h = min(2 * h, 1 - t)
        while True:
            finer = runge_kutta(runge_kutta(y, h / 2, rate), h / 2, rate)
            if abs(runge_kutta(y, h, rate) - finer) < 1e-10:
                break
            h /= 2
        t, y = t + h, finer
    return y


def steady_state(source, cubic=1.0, y=0.0, late=0.0):
    for step in range(200):
        z, heat = y, source + late * (step > 150)
        while abs(residual := z - y - (heat - cubic * z**3 - z) / 2) > 1e-11:
            z -= residual / (1.5 + 1.5 * cubic * z * z)
        y = z
    return y


def linear_steady_state(source):
    return steady_state(source, 0.0)


def kepler(eccentricity):
    total = 0.0
    for mean in np.linspace(0, 2 * np.pi, 50):
        x = mean
        while abs(residual := x - 0.3 * eccentricity * np.sin(x) - mean) > 1e-11:
            x -= residual / (1 - 0.3 * eccentricity * np.cos(x))
        total += np.cos(x) * mean
    return total


def cutoff(scale):
    forces = (scale * X + 1) ** -16.0
    return np.sum(np.where(forces > 1e-12, forces, 0))


def padded_tail(width):
    weights = np.exp(-((X / width) ** 4))
    return np.sum(X * weights / (weights + 1e-12) * np.exp(-X))


def settling(stiffness):
    x, v = 1.0, 0.0
    for _ in range(3000):
        drag = 0.0 if abs(v) < 1e-6 else 0.3 * v**3 / abs(v)
        v -= 0.02 * (stiffness * (x - stiffness) + 1.5 * v + drag)
        x += 0.02 * v
    return x


def until(end):
    t, y = 0.0, 1.0
    while end - t > 1e-9:
        h = end - t if t + 0.01 > end else 0.01
        t, y = t + h, runge_kutta(y, h, 1.0)
    return y


def countdown(left):
    y = 1.0
    while left > 1e-12:
        h = min(0.01, left)
        left, y = left - h, runge_kutta(y, h, 1.0)
    return y


def short_of(end):
    t, y = 0.0, 1.0
    while t < end - 1e-12:
        h = np.minimum(0.1, end - t)
        t, y = t + h, y * np.exp(-h)
    return y


POINTS = np.linspace(0.5, 1.5, 41) + np.pi / 1000


def assert_has_its_slopes(function, points):
    found = list(map(wg.grad(function), points))
    assert_allclose(found, [(function(x + 1e-4) - function(x - 1e-4)) / 2e-4 for x in points], rtol=1e-3)


@pytest.mark.parametrize(
    "function",
    [kepler, *map(thorough, [accepted_steps, retried_steps, steady_state, linear_steady_state, cutoff, padded_tail])],
)
def test_an_inert_guard_needs_no_ladder(hurried, monkeypatch, function):
    monkeypatch.setattr("wengert.passes.tensor.autodiff.singular.ladder.Ladder.climbed", None)
    assert_has_its_slopes(function, POINTS)


@pytest.mark.parametrize(
    "function", [until, countdown, lambda k: np.sum(np.where((w := np.exp(-k * X * X) / 3) < 1e-12, 0, w))]
)
def test_a_step_that_lands_and_an_exponential_tail_need_no_probe(monkeypatch, function):
    monkeypatch.setattr("wengert.passes.tensor.autodiff.expand.with_limits", None)
    assert_has_its_slopes(function, POINTS)


@pytest.mark.thorough
def test_a_quantity_that_passes_through_its_guard_by_chance(hurried):
    assert_allclose(list(map(wg.grad(settling), np.linspace(0.5, 1.5, 201) + np.pi / 1000)), 1, rtol=1e-3)


@pytest.mark.parametrize("function", [short_of, thorough(until), thorough(countdown)])
def test_an_end_that_is_a_whole_number_of_steps(hurried, function):
    ends = np.array([0.3, 1.0, 2.0])
    assert_allclose(list(map(wg.grad(function), ends)), -np.exp(-ends), rtol=1e-6)


@pytest.mark.thorough
@pytest.mark.parametrize("centre", [0.0, 1.0])
@pytest.mark.parametrize("size", [abs, np.square, lambda s: 1 - np.cos(s), lambda s: s**4])
def test_inert_guards_hide_no_singular_one(hurried, size, centre):
    def function(x):
        shifts = (x - centre) * np.array([0.0, 1, 2])
        return np.sum(np.where(size(shifts) < 1e-14, 0, np.sin(shifts))) + cutoff(x + 1 - centre)

    slope = wg.grad(function)(centre)
    assert np.isnan(slope) or np.isclose(slope, 3 + wg.grad(cutoff)(1.0), rtol=1e-3)


@pytest.mark.thorough
def test_a_clamp_in_newtons_method_is_no_landing(hurried):
    def anomaly(e, mean):
        x = np.pi
        while abs(x - e * np.sin(x) - mean) > 1e-13:
            x = max(x - (x - e * np.sin(x) - mean) / (1 - e * np.cos(x)), mean - 1)
        return x

    assert_allclose(wg.grad(anomaly)(0.0, 1.0), np.sin(1), rtol=1e-5)


@pytest.mark.thorough
def test_a_loop_in_a_steady_state_that_an_argument_would_disturb(hurried):
    assert_allclose(wg.grad(lambda late: steady_state(2.0, late=late))(0.0), 1 / 4, rtol=1e-3)
    assert_allclose(wg.grad(lambda source: steady_state(source, y=1.0))(2.0), 1 / 4, rtol=1e-3)


def test_a_zero_that_moves_no_guard_leaves_them_inert(hurried):
    """At a whole turn the loop starts converged, and rounding gives its error a faint slope."""
    slope = (kepler(0.8 + 1e-5) - kepler(0.8 - 1e-5)) / 2e-5
    assert_allclose(wg.grad(lambda p: kepler(p[0]) + p[1])(np.array([0.8, 0])), [slope, 1], rtol=1e-6)


@pytest.mark.thorough
@pytest.mark.parametrize("function", [kepler, steady_state, cutoff])
def test_inert_guards_in_a_mixed_derivative(hurried, function):
    mixed = wg.grad(lambda a: wg.grad(lambda x: a * function(x))(0.8))
    assert_allclose(mixed(1.0), (function(0.8 + 1e-4) - function(0.8 - 1e-4)) / 2e-4, rtol=1e-5)
