"""Code that cannot be misled has no check, and a plain kink compiles no search for a limit."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from oracles import thorough
from scipy.spatial.distance import cdist

import wengert as wg


def test_the_square_of_a_root_is_exact_and_needs_no_limit():
    def squares(x):
        lengths = np.linalg.norm(x[None], axis=1)[0] ** 2 + np.hypot(*x) ** 2 + np.sum(np.abs(x)[::-1] ** 2)
        return lengths + np.sum(np.exp(-((cdist(x[None], np.zeros((1, 2))) / 2) ** 2)))

    hessian = wg.hessian(squares)
    assert_array_equal(hessian(np.zeros(2)), 5.5 * np.eye(2))
    assert "SingularPoint" not in hessian.ir(np.zeros(2))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: np.sum(np.maximum(x, 0) + np.abs(x)) + np.linalg.norm(x),
        lambda x: np.log(np.sum(np.exp(x - np.max(x)))) / np.sum(x),
        lambda x: np.sum(1 / (x**2 + 0.5) ** 3 + np.sqrt(x @ x)),
        lambda x: np.where(x > 0, x, np.expm1(x)) @ x,
        lambda x: x[1] if x[0] - 2 <= 0 else np.sin(x[2]),
        lambda x: np.sum(x * (x > 1)),
    ],
)
def test_common_code_has_no_check(function):
    assert "SingularPoint" not in wg.grad(function).ir(np.ones(40), stage="differentiated")


def test_layers_with_biases_have_no_check():
    def loss(layers, x):
        for weights, bias in layers:
            x = np.where((z := x @ weights + bias) > 0, z, 0.01 * z)
        return np.sum(x)

    layers, x = [(np.eye(3), np.zeros(3)) for _ in range(3)], np.zeros((5, 3))
    assert "SingularPoint" not in wg.grad(loss).ir(layers, x, stage="differentiated")
    assert_allclose(wg.grad(loss)(layers, x)[0][1], 5e-6)


def _ramp(x):
    return np.where(x > 0, x, 0)


def _annuity(x, _):
    if x < 0:
        raise ValueError("a negative rate")
    return -np.expm1(-x) / x if x > 0 else 1.0


def _repeated(x, _):
    total = 0.0
    for k in range(100):
        total += (-1) ** k * _ramp(x * (-1) ** k + 0 * total)
    return total


@pytest.mark.parametrize(
    ("function", "expected"),
    [
        (lambda x, y: _ramp(x) - _ramp(-x), [1, 0]),
        (_annuity, [-0.5, 0]),
        thorough(_repeated, [50, 0]),
        thorough(lambda x, y: _ramp(x + y) - _ramp(-y - x), [1, 1]),
        thorough(lambda x, y: _ramp(x) - abs(x) / 2, [0.5, 0]),
        thorough(lambda x, y: _ramp(x) + x**1.5, [1, 0]),
        thorough(lambda x, y: np.diff(_ramp(np.array([-1, 1]) * x))[0], [1, 0]),
    ],
)
def test_comparisons_whose_ties_cannot_all_fall_as_they_ran(hurried, function, expected):
    assert_allclose(wg.grad(function, (0, 1))(0.0, 0.0), expected, atol=1e-5)


@pytest.mark.parametrize(
    "squares",
    [
        lambda x: np.sum((x[:, None] - x) ** 2, -1),
        lambda x: (x[:, :1].T - x[:, :1]) ** 2 + (x[:, 1:2].T - x[:, 1:2]) ** 2,
        lambda x: np.subtract.outer(x[:, 0], x[:, 0]) ** 2,
    ],
)
def test_the_diagonal_of_a_pairwise_model_is_no_singular_point(monkeypatch, squares):
    def energy(x):
        r = np.sqrt(squares(x))
        return np.sum(np.where(r > 0, np.exp(-r) / r, 0))

    forces = wg.grad(energy).compile(x := np.random.default_rng(0).normal(size=(7, 3)))
    monkeypatch.setattr("wengert.compiler.driver.compilation_of", None)
    assert np.isfinite(forces(x)).all()


def test_a_tie_of_starting_values_is_no_singular_point(monkeypatch):
    def decay(rate):
        t, step, y = 0.0, 1.0, 1.0
        while t < 0.99:
            dt = min(step, 1 - t) / 2
            t, step, y = t + dt, rate * y, y - dt * rate * y
        return y

    monkeypatch.setattr("wengert.passes.tensor.autodiff.expand.with_limits", None)
    assert_allclose(wg.grad(decay)(0.3), (decay(0.3 + 1e-7) - decay(0.3 - 1e-7)) / 2e-7, rtol=1e-6)


def test_a_plain_kink_and_padding_compile_no_ladder(monkeypatch):
    monkeypatch.setattr("wengert.passes.tensor.autodiff.singular.ladder.Ladder.climbed", None)
    ramp = wg.grad(lambda x, mask: np.sum(np.where(x * mask > 0, x, 0)))
    assert ramp(np.array([0.0, 2.0]), np.ones(2)).tolist() == [0, 1]
    assert ramp(np.array([1.0, 2.0]), np.arange(2.0)).tolist() == [0, 1]


def test_an_iteration_that_converges_as_usual_is_no_singular_point(monkeypatch):
    def root(a, start, unit, tolerance):
        x = start
        while abs(unit * (x * x - a)) > tolerance:
            x = (x + a / x) / 2
        return x

    slope = wg.grad(root).compile(2.0, 1.0, 1.0, 1e-6)
    monkeypatch.setattr("wengert.compiler.driver.compilation_of", None)
    for a in np.linspace(2, 50, 40):
        for start, unit in [(1.0, 1.0), (1.0, 1e7), (math.sqrt(a) + 1e-4, 1.0)]:
            assert_allclose(slope(float(a), start, unit, 1e-6), 0.5 / math.sqrt(a), rtol=1e-3)
    assert_allclose(slope(49.0, 7.02, 1.0, 1e-3), 1 / 14, rtol=1e-2)  # from 0.28 to 4e-4, in one ordinary step


def test_a_loop_whose_time_is_not_differentiated_has_no_check():
    def decay(rate, end):
        t, y = 0.0, 1.0
        while end - t > 1e-12:
            dt = min(0.1, end - t)
            t, y = t + dt, y - dt * rate * y
        return y

    assert "SingularPoint" not in wg.grad(decay).ir(1.0, 1.0, stage="differentiated")


def test_the_zeros_of_a_relu_are_no_ties_for_pooling(monkeypatch):
    slopes = wg.grad(lambda x: np.sum(np.max(np.maximum(x, 0), axis=1))).compile(
        x := np.array([[-1.0, -2, -3], [1, 2, 3]])
    )
    monkeypatch.setattr("wengert.compiler.driver.compilation_of", None)
    assert slopes(x).tolist() == [[0, 0, 0], [0, 0, 1]]


def test_the_diagonal_of_a_clipped_gram_matrix_is_no_singular_point(monkeypatch):
    def kernel(x):
        squares = np.sum(x * x, axis=1)
        r = np.sqrt(np.maximum(squares[:, None] + squares - 2 * x @ x.T, 0))
        return np.sum(np.exp(-r * r))

    forces = wg.grad(kernel).compile(x := np.array([[0.0, 0], [1, 0]]))
    monkeypatch.setattr("wengert.compiler.driver.compilation_of", None)
    assert_allclose(forces(x), [[4 / math.e, 0], [-4 / math.e, 0]])


def test_curvature_hides_no_plain_kink_in_float32(monkeypatch):
    monkeypatch.setattr("wengert.passes.tensor.autodiff.singular.ladder.Ladder.climbed", None)
    slope = wg.grad(lambda x: np.exp(4 * x) + (x if x > 0 else -x / 2 if x < 0 else 0 * x))
    assert slope(np.float32(0)) == 4
