"""`quad` and its kin, against closed forms and their derivatives."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import slope, thorough
from scipy import special
from scipy.integrate import IntegrationWarning, dblquad, quad, tplquad

import wengert as wg

pytestmark = [
    pytest.mark.usefixtures("hurried"),
    pytest.mark.filterwarnings("error::scipy.integrate.IntegrationWarning"),
]

KNOTS = np.linspace(0, 1, 101)


def pendulum(top):
    return quad(lambda angle: 1 / math.sqrt(math.cos(angle) - math.cos(top)), 0, top)[0]


# Each is an integral, its closed form, and the point at which to compare them.
INTEGRALS = {
    "tail": (
        lambda p: quad(lambda x, k: x * np.exp(-k * x), p, np.inf, p)[0],
        lambda p: np.exp(-p * p) * (1 + p**-2),
        0.7,
    ),
    "whole line": (lambda p: quad(lambda x: 1 / (p + x * x), np.inf, -np.inf)[0], lambda p: -np.pi / p**0.5, 2.0),
    "slow tail": (lambda p: quad(lambda x: (-x) ** -p, -np.inf, -1)[0], lambda p: 1 / (p - 1), 1.3),
    "empty range": (lambda p: quad(np.exp, p, 3 * p)[0], lambda p: np.exp(3 * p) - np.exp(p), 0.0),
    "no integrand at zero": (
        lambda p: quad(lambda x: np.sin(p) / (1e-4 + (x - 0.3) ** 2), 0, 1)[0],
        lambda p: 100 * np.sin(p) * (np.arctan(70) + np.arctan(30)),
        0.0,
    ),
    "nor a slope": (
        lambda p: quad(lambda x: p * p * np.cos(200 * x), 0, 1)[0],
        lambda p: p * p * np.sin(200) / 200,
        0.0,
    ),
    "power": (lambda p: quad(lambda x: x**p, 0, 1)[0], lambda p: 1 / (1 + p), -0.8),
    "power of zero": (lambda p: quad(lambda x: x**p, 0, 1)[0], lambda p: 1 / (1 + p), 0.0),
    "beta": (lambda p: quad(lambda x: x ** (p - 1) * (1 - x) ** -0.7, 0, 1)[0], lambda p: special.beta(p, 0.3), 0.6),
    "moving singularity": (pendulum, lambda p: 2**0.5 * special.ellipk(np.sin(p / 2) ** 2), 1.0),
    "near singularity": (
        lambda p: quad(lambda x: (x + 1e-6 * p) ** -0.5, 0, 1)[0],
        lambda p: 2 * ((1 + 1e-6 * p) ** 0.5 - (1e-6 * p) ** 0.5),
        1.0,
    ),
    "inner singularity": (
        lambda p: quad(lambda x: math.log(abs(x - p)), 0, 1, points=[p])[0],
        lambda p: p * np.log(p) + (1 - p) * np.log(1 - p) - 1,
        0.3,
    ),
    "jump": (lambda p: quad(lambda x: x if x * x < p else 0.0, 0, 2)[0], lambda p: p / 2, 0.5),
    "jump at a node": (lambda p: quad(lambda x: np.exp(x) * (x < p), -1, 1)[0], lambda p: np.exp(p) - 1 / np.e, 0.0),
    "jump at a point": (lambda p: quad(lambda x: x * (x < p), 0, 1, points=[0.3])[0], lambda p: p * p / 2, 0.3),
    "fixed jump": (lambda p: quad(lambda x: np.where(x > 0.5, p, 1), 0, p)[0], lambda p: 0.5 + p * (p - 0.5), 1.0),
    "stairs": (lambda p: quad(lambda x: np.floor(p * x), 0, 1, limit=200)[0], lambda p: 3 - 6 / p, 3.5),
    "window": (lambda p: quad(lambda x: x if p < x < 2 * p else 0, 0, np.inf)[0], lambda p: 1.5 * p * p, 1.0),
    "option": (lambda p: quad(lambda x: max(x - p, 0) * np.exp(-x), 0, np.inf)[0], lambda p: np.exp(-p), 0.8),
    "branch cut": (
        lambda p: quad(lambda x: np.log(-1 + 1j * (x - p)).imag, 0, 1)[0],
        lambda p: (
            np.pi * (1 - 2 * p)
            + p * np.arctan(p)
            - (1 - p) * np.arctan(1 - p)
            + np.log((2 - 2 * p + p * p) / (1 + p * p)) / 2
        ),
        0.37,
    ),
    "table": (lambda p: quad(lambda x: np.interp(p * x, KNOTS, 2 * KNOTS), 0, p)[0], lambda p: p**3, 0.9),
    "complex": (
        lambda p: abs(quad(lambda x: np.exp(1j * p * x), 0, 1, complex_func=True)[0]),
        lambda p: 2 * np.sin(p / 2) / p,
        2.0,
    ),
    "disc": (
        lambda p: dblquad(lambda y, x, k: k * x * x, -p, p, 0, lambda x: np.sqrt(p * p - x * x), (p,))[0],
        lambda p: np.pi * p**5 / 8,
        1.2,
    ),
}


@pytest.mark.parametrize("name", [*map(thorough, INTEGRALS)])
def test_derivatives_to_second_order(name):
    integral, exact, p = INTEGRALS[name]
    (value, reverse), (forward, second) = wg.jvp(wg.value_and_grad(integral), (p,), (1.0,))

    def first(s):
        return slope(lambda t: exact(p + s + t), 1e-3)

    assert_allclose([value, reverse, forward], [exact(p), first(0), first(0)], rtol=5e-8, atol=2e-8)
    assert_allclose(second, slope(first, 1e-3), rtol=1e-6, atol=1e-7)
    assert_allclose(wg.jit(integral)(p), integral(p), rtol=1e-7, atol=2e-8)


@pytest.mark.thorough
def test_a_jump_gives_its_term():
    assert_allclose(wg.value_and_grad(INTEGRALS["jump"][0])(0.5), [0.25, 0.5])


@pytest.mark.thorough
def test_a_batch_of_jumps_and_a_derivative_that_diverges():
    def area(p):
        return quad(lambda x: (x + p[0]) ** -0.5 * (x < p[1]), 0, 4)[0]

    values, slopes = wg.vmap(wg.value_and_grad(area))(np.array([[1.0, 3], [0, 1], [5, 9]]))
    assert_allclose(values, [2, 2, 6 - 2 * 5**0.5])
    assert_allclose(slopes, [[-0.5, 0.5], [np.nan, np.nan], [1 / 3 - 5**-0.5, 0]])


@pytest.mark.thorough
def test_jumps_that_coincide_and_may_part(hurried):
    def area(p):
        return quad(lambda x: 1.0 * (x < p[0]) + 2.0 * (x < p[1]), 0, 1)[0]

    assert_allclose(wg.vmap(wg.grad(area))(np.array([[0.3, 0.3001], [0.3, 0.3]])), [[1, 2], [1, 2]], rtol=1e-6)


@pytest.mark.thorough
def test_a_jump_that_no_switch_announces_is_not_taken_for_a_peak():
    def area(p, width):
        def integrand(x):
            return np.arctan(1 / np.subtract(x, p)) if width == 0 else np.exp(-((x - p) ** 2) / width)

        return quad(integrand, 0, 1)[0]

    slopes = wg.vmap(wg.grad(area))(np.array([0.37, 0.3, 0.6180339, 0.4999]), np.array([0, 0, 0, 1e-7]))
    assert_allclose(slopes, [np.nan, np.nan, np.nan, 0], atol=1e-7)


@pytest.mark.thorough
def test_a_triple_integral():
    volume = wg.jit(lambda r: tplquad(lambda z, y, x: x, 0, r, 0, lambda x: x, 0, lambda x, y: x * y)[0])
    assert_allclose(volume(2.0), 3.2)


@pytest.mark.thorough
def test_what_does_not_converge_warns_and_bad_input_raises():
    integral = wg.jit(lambda p, limit: quad(lambda x: x**p, 0, 1, limit=limit))
    value, error = integral(0.5, 50)
    assert abs(value - 2 / 3) <= error < 1.49e-8
    for p in (-1.0, -1.5, np.nan):
        with pytest.warns(IntegrationWarning):
            integral(p, 50)
    with pytest.raises(ValueError, match="Invalid 'limit'"):
        integral(0.5, 0)
    with pytest.raises(ValueError, match="Infinity inputs"):
        wg.jit(lambda b: quad(np.exp, 0, b, points=[1]))(-np.inf)


@pytest.mark.thorough
def test_a_range_that_is_cut_at_a_jump():
    def layers(edge, cut):
        def density(x):
            return 1.0 if x < edge else 3.0

        return quad(density, 0, cut)[0] + quad(density, cut, 8)[0]

    assert_allclose(wg.grad(layers, (0, 1))(5.0, 5.0), [-2, 0], atol=1e-7)


def test_a_jump_that_stays_at_a_limit_seeks_no_limit(monkeypatch):
    monkeypatch.setattr("wengert.compiler.pipeline.next_tier", lambda *_: lambda *_: pytest.fail("sought a limit"))
    assert_allclose(wg.grad(lambda c: quad(lambda x: x if 0 < x < c else 0.0, 0, c)[0])(2.0), 2)
