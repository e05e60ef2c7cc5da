"""Limits are found whatever the units, and beside effects that are far larger."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import thorough
from singular_functions import symlog

import wengert as wg


def test_the_step_follows_the_scale(hurried):
    def matern(x, y, length):
        s = np.sqrt(5.0) * np.linalg.norm(x - y) / length
        return (1 + s + s**2 / 3) * np.exp(-s)

    hessian = wg.hessian(matern)
    for place, length in [(0, 1.0), (0, 1e-9), (0, 1e-20), (0, 1e6), (1e-9, 1e-9), (1e6, 1e6), (1e6, 0.01), (2e9, 1.0)]:
        x = np.full(2, place, float)
        assert_allclose(hessian(x, x.copy(), length) * length**2, -5 / 3 * np.eye(2), atol=1e-5)


@pytest.mark.thorough
def test_one_zero_among_many_and_beside_a_large_term(hurried):
    gradient = wg.grad(lambda x: np.sum(symlog(x)) + 1e6 * x[1])(np.arange(10_000.0))
    assert_allclose(gradient[:3], [1, 1e6 + 0.5, 1 / 3], rtol=1e-9)


@pytest.mark.parametrize("transform", [wg.grad, thorough(wg.jacfwd)])
def test_a_large_effect_hides_no_slight_one(hurried, transform):
    slopes = transform(lambda x, large: large * np.sin(x[0]) + symlog(30 * x[1]) + 1e-20 * np.cos(x[2]))
    for large in [1.0, 1e10, 1e16, 1e30]:
        expected = [large * np.cos(1), 30, -1e-20 * np.sin(1)]
        assert_allclose(slopes(np.array([1.0, 0.0, 1.0]), large), expected, rtol=1e-9)


@pytest.mark.thorough
def test_zeros_whose_unit_is_far_too_small(hurried):
    def potential(radius, masses):
        return (1 + np.sum(np.where(masses == 0, 0, np.expm1(masses / 2e30)))) / radius

    by_radius, by_masses = wg.grad(potential, argnums=(0, 1))(1.5e11, np.zeros(20))
    assert_allclose(by_radius, -1 / 1.5e11**2, rtol=1e-12)
    assert_allclose(by_masses, 1 / 3e41, rtol=1e-9)


@pytest.mark.thorough
def test_an_exponential_that_dwarfs_the_noise_hides_no_limit(hurried):
    def divided(x, unit):
        s, t = x / unit
        return unit * (np.exp(s) if s == t else np.exp(t) * np.expm1(s - t) / (s - t))

    slope = wg.grad(divided)
    assert_allclose([slope(np.zeros(2), unit) for unit in np.geomspace(1e-9, 1e-6, 40)], 0.5, rtol=1e-5)


@pytest.mark.thorough
def test_a_tie_on_one_side_only_hides_no_limit(hurried):
    def nested(x, unit):
        s, t = x[1] / unit - 0.4 * (x[1] / unit) ** 2, x[0] / unit
        return unit * np.minimum(np.maximum(s, t), s) * np.exp(-(t**2))

    slope = wg.grad(lambda x, unit: nested(x[::-1], unit))
    assert_allclose([slope(np.zeros(2), unit) for unit in np.geomspace(1e-8, 1, 17)], [[1, 0]] * 17, atol=1e-9)


@pytest.mark.thorough
def test_an_overflow_on_one_side_is_no_edge_of_the_domain(hurried):
    def nested(x, unit):
        t = x[1] / unit
        s = x[0] / unit - t * t
        y = np.minimum(np.maximum(s, t), s) * np.exp(t)
        return unit**2 * (y * y + y)

    hessian = wg.hessian(nested)
    found = np.array([hessian(np.zeros(2), unit) for unit in np.geomspace(1e-9, 1, 28)])
    assert np.all(np.isnan(found) | (abs(found - [[2, 1], [1, -2]]) < 1e-4))
    assert np.isfinite(found[-3:]).all()


@pytest.mark.thorough
def test_a_jump_finer_than_the_first_steps_keeps_its_convention(hurried):
    slope = wg.grad(lambda x, unit: np.sign(x) + np.where(x == 0, 0, x / unit) + np.tanh(x / unit) / 2)
    for unit in 2.0 ** -np.arange(0, 40, 4):
        assert slope(0.0, unit) == 0.5 / unit


@pytest.mark.thorough
def test_a_slight_kink_beside_equal_values_in_float32_keeps_its_convention(hurried):
    def function(x, weight):
        w, v = np.linalg.eigh(np.array([[1, x], [x, 1]], np.float32))
        return ((v * np.exp(w)) @ v.T)[0, 1] + 9 * np.sin(5 * x) + weight * np.where(x > 0, x, 0)

    slope, zero = wg.grad(function), np.float32(0)
    assert_allclose(slope(zero, zero), 45 + np.e, rtol=1e-4)
    assert [slope(zero, np.float32(weight)) for weight in (0.1, 0.5, 2)] == [slope(zero, np.float32(50))] * 3


@pytest.mark.thorough
def test_a_large_value_hides_no_fine_structure(hurried):
    slope = wg.grad(lambda x, k, large: np.where(x[0] == 0, 0, (1 - np.cos(k * x[0])) / (k * k * x[0])) + large * x[1])
    for size, k, large in [(1e11, 1.0, 1.0), (1e6, 1e6, 1.0), (1.0, 1e11, 1.0), (1.0, 1e15, 1e3)]:
        assert_allclose(slope(np.array([0, size]), k, large), [0.5, large], rtol=1e-4)


@pytest.mark.thorough
def test_what_cancellation_hides_is_nan(hurried):
    """From zero, the steps grow until the formula has digits. From elsewhere they stay short."""

    def cancelling(x, start, unit, large):
        return np.where(x == start, 0, (1 - np.cos((x - start) / unit)) / (x - start)) * unit**2 + large

    slope = wg.grad(cancelling)
    for large in np.geomspace(1, 1e10, 11):
        assert_allclose([slope(0.0, 0.0, unit, large) for unit in (1.0, 1e6, 1e8)], 0.5, rtol=1e-5)
        assert np.isnan([slope(0.0, 0.0, 1e20, large), slope(1.0, 1.0, 1e6, large), slope(1.0, 1.0, 1e8, large)]).all()


@pytest.mark.thorough
def test_a_cusp_under_a_steep_slope_keeps_its_convention(hurried):
    slope = wg.grad(lambda x, weight: 1e12 * symlog(x) + weight * np.sign(x) * np.sqrt(abs(x)))
    assert [slope(0.0, weight) for weight in (1.0, 1e-4, 1e-12)] == [0] * 3


@pytest.mark.thorough
def test_a_slight_kink_keeps_its_convention(hurried):
    slope = wg.grad(lambda x, weight: symlog(x) + weight * np.where(x > 0, x, 0))
    assert [slope(x, weight) for x in (0.0, -0.0) for weight in (1e-3, 1e-7, 1e-11)] == [0] * 6


@pytest.mark.thorough
def test_a_slope_that_vanishes_as_any_power(hurried):
    slope = wg.grad(lambda x, start, power: np.sign(x - start) * abs(x - start) ** power)
    assert [slope(x, x, power) for x in (0.0, 1.0) for power in (1.5, 2.0, 3.0, 5.0, 9.0)] == [0] * 10
