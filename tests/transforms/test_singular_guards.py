"""The ways in which programs spell a shortcut around a singular point."""

import math

import numpy as np
import pytest
from numpy.testing import assert_allclose
from oracles import thorough
from scipy.spatial.transform import Rotation
from singular_functions import CROSS, POINT, ZERO

import wengert as wg


@pytest.mark.parametrize(
    "is_near_one",
    [
        lambda g, eps: 1 - 1e-8 < g < 1 + 1e-8,
        thorough(lambda g, eps: 1 - eps < g < 1 + eps),
        thorough(lambda g, eps: math.pi - 1e-7 < math.pi * g < math.pi + 1e-7),
        thorough(lambda g, eps: abs(g - 1) < 1 - np.exp(-eps)),
        thorough(lambda g, eps: math.isclose(g, 1)),
        thorough(lambda g, eps: math.isclose(g - 1, 0, abs_tol=eps)),
        thorough(lambda g, eps: abs(g - 1) <= np.maximum(eps, eps * g)),
    ],
)
def test_a_utility_that_is_logarithmic_at_one(hurried, is_near_one):
    def utility(g, eps):
        return math.log(2) if is_near_one(g, eps) else (2 ** (1 - g) - 1) / (1 - g)

    assert_allclose(wg.grad(utility)(1.0, 1e-9), -(math.log(2) ** 2) / 2, rtol=1e-6)


@pytest.mark.thorough
def test_a_cosine_that_is_nearly_one(hurried):
    def slerp(w):
        q = np.array([1.0, w]) / np.hypot(1.0, w)
        return 0.0 if q[0] > 1 - 1e-10 else np.sin(0.3 * np.arccos(q[0])) * q[1] / np.sin(np.arccos(q[0]))

    assert_allclose(wg.grad(slerp)(0.0), 0.3, rtol=1e-6)


def test_a_threshold_further_from_a_round_number_is_part_of_the_function():
    assert wg.grad(lambda x: x if x > 0.9995 else x * x)(1.0) == 1


@pytest.mark.parametrize(
    "inverse",
    [
        lambda a: np.linalg.solve(np.diag([a, 1]), np.ones(2))[0],
        thorough(lambda a: np.linalg.inv(np.diag([a, 1]))[0, 0]),
        thorough(lambda a: a / np.linalg.cholesky(np.diag([a * a, 1]))[0, 0] ** 2),
    ],
)
def test_a_handler_for_a_singular_matrix(hurried, inverse):
    def growth(a):
        try:
            return np.expm1(a) * inverse(a)
        except np.linalg.LinAlgError:
            return 1.0

    assert_allclose(wg.grad(growth)(0.0), 0.5, rtol=1e-6)


def test_an_error_that_is_not_caught_needs_no_check():
    assert "SingularPoint" not in wg.grad(lambda a: np.linalg.inv(a)[0, 0]).ir(np.eye(2), stage="differentiated")


@pytest.mark.thorough
def test_a_round_trip_through_gimbal_lock(hurried):
    def rotated(w):
        return Rotation.from_euler("ZXZ", Rotation.from_rotvec(w).as_euler("ZXZ", suppress_warnings=True)).apply(POINT)

    assert_allclose(wg.jacrev(rotated)(ZERO), CROSS, atol=1e-7)


@pytest.mark.thorough
def test_a_logarithmic_mean_of_equal_numbers(hurried):
    slopes = wg.grad(lambda a, b: a if a == b else (a - b) / np.log(a / b), (0, 1))
    assert_allclose([slopes(x, x) for x in np.arange(1.0, 101)], 0.5, rtol=1e-6)


@pytest.mark.thorough
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_the_flat_diagonal_of_a_padded_rotation_matrix(hurried, dtype):
    def matrix(w):
        angle = np.linalg.norm(w)
        k = np.cross(np.eye(3), w / (angle + 1e-8))
        return np.eye(3) + np.sin(angle) * k + (1 - np.cos(angle)) * k @ k

    generators = np.stack([np.cross(np.eye(3), axis) for axis in np.eye(3)], -1)
    assert_allclose(wg.jacfwd(matrix)(np.zeros(3, dtype)), generators, atol=1e-4)
