"""Higher and mixed derivatives at singular points."""

import numpy as np
import pytest
import scipy.linalg
import scipy.sparse
from numpy.testing import assert_allclose, assert_array_equal
from oracles import thorough
from singular_functions import EYE, POINT, ZERO, symlog

import wengert as wg


@pytest.mark.thorough
def test_noise_in_a_second_derivative_passes_for_no_kink(hurried):
    def shortcut(x, start):
        s = (x - start) / 0.14
        return 0.14**2 * (1.0 if s == 0 else np.expm1(s) / s)

    curvature = wg.hessian(shortcut)
    assert_allclose([curvature(x, x) for x in np.geomspace(3e-3, 1, 200)], 1 / 3, rtol=1e-3)


@pytest.mark.thorough
def test_a_hessian_of_a_sum_over_a_batch():
    """The backward pass of the batch adds into an accumulator, which the jittered probes must leave alone."""
    rows = np.random.default_rng(0).uniform(1, 2, (5000, 3)) * [1, 4, 16]
    sincs = wg.vmap(lambda row, x: np.sin(row @ x) / (row @ x) if row @ x else 1.0, in_axes=(0, None))
    assert_allclose(wg.hessian(lambda x: np.sum(sincs(rows, x)))(ZERO), -rows.T @ rows / 3, rtol=1e-4)


def test_an_inner_limit_has_derivatives(hurried):
    """At `k = 0` the inner convention is right, and its derivative is not."""
    slopes = wg.vmap(lambda k: wg.grad(lambda x: np.expm1(k) * symlog(x))(0.0))
    assert_allclose(wg.grad(lambda k: np.sum(slopes(k)))(np.array([3.0, 0.0])), np.exp([3, 0]), rtol=1e-9)


@pytest.mark.thorough
def test_a_mixed_derivative_where_the_inner_convention_is_right_by_chance(hurried):
    mixed = wg.grad(lambda t: wg.grad(lambda x: x[1] * symlog(x[0]))(np.array([0.0, t]))[0])
    assert_allclose([mixed(0.0), mixed(2.0)], 1, rtol=1e-8)


@pytest.mark.thorough
def test_a_fit_with_no_residual_at_a_shortcut():
    def residual(x, a):
        return np.where(x == 0, 1, np.expm1(x) / x) - 1 - a

    assert_allclose(wg.jacfwd(lambda a: wg.least_squares(residual, np.zeros(2), (a,)).x)(0.0), 2, rtol=1e-6)


@pytest.mark.thorough
def test_a_second_derivative_at_nearly_equal_eigenvalues(hurried):
    """The rule divides by the square of their gap."""
    turn, along, weights = np.random.default_rng(0).normal(size=(3, 3, 3))
    turn, along, zero = np.linalg.qr(turn)[0], along + along.T, np.zeros((3, 3))

    def exponential(t, a):
        w, v = np.linalg.eigh(a + t * along)
        return np.sum((v * np.exp(w)) @ v.T * weights)

    for gap in (3e-8, 1e-6, 1e-4):
        a = turn * [1, 1 + gap, 2] @ turn.T
        corner = scipy.linalg.expm(np.block([[a, along, zero], [zero, a, along], [zero, zero, a]]))[:3, 6:]
        assert_allclose(wg.grad(wg.grad(exponential))(0.0, a), 2 * np.sum(corner * weights), rtol=1e-5)


@pytest.mark.thorough
def test_a_mixed_derivative_among_many_zeros(hurried):
    def slopes(t):
        return wg.grad(lambda x: x[1] * symlog(x[0]) + np.sum(x[2:] ** 2))(np.where(np.arange(20) == 1, t, 0))

    assert_allclose(wg.jacfwd(slopes)(0.0), np.eye(20)[0], atol=1e-8)


@pytest.mark.parametrize("inner", [wg.grad, thorough(wg.jacfwd)])
def test_an_inner_point_that_no_outer_variable_moves(hurried, inner):
    mixed = wg.jit(lambda a, x: wg.grad(lambda a: inner(lambda y: a * symlog(y))(x))(a))
    assert_allclose([mixed(0.0, 0.0), mixed(2.0, 0.0), mixed(0.0, 1.0)], [1, 1, 0.5], rtol=1e-8)


@pytest.mark.thorough
@pytest.mark.parametrize("point", [POINT, ZERO])
def test_a_jacobian_at_the_identity_by_the_point_that_is_turned(hurried, point):
    def turned(w, point):
        angle = np.linalg.norm(w)
        return point if angle < 1e-8 else point + np.sin(angle) / angle * np.cross(w, point)

    expected = np.stack([np.cross(EYE, unit).T for unit in EYE], axis=-1)
    assert_allclose(wg.jacfwd(lambda point: wg.jacrev(turned)(ZERO, point))(point), expected, atol=1e-6)


@pytest.mark.thorough
def test_the_covariance_of_gradients_by_its_length_scale(hurried):
    """Two inner points are equal, and must move apart."""

    def matern(x, y, length):
        s = np.sqrt(5.0) * np.linalg.norm(x - y) / length
        return (1 + s + s**2 / 3) * np.exp(-s)

    covariance = wg.jacfwd(wg.grad(matern), argnums=1)
    assert_allclose(wg.grad(lambda length: np.trace(covariance(POINT, POINT, length)))(2.0), -10 / 2**3, rtol=1e-6)


@pytest.mark.thorough
def test_a_penalty_on_slopes_keeps_the_conventions_of_their_kinks(hurried):
    def penalty(weights, x):
        return np.sum(wg.grad(lambda x: np.sum(np.where(weights * x > 0, weights * x, 0)))(x) ** 2)

    assert_array_equal(wg.grad(penalty)(POINT, np.array([1.0, 0.0, -1.0])), [2, 0, 0])


@pytest.mark.thorough
def test_an_inner_tie_that_moves_with_the_outer_variable(hurried):
    slope = wg.grad(lambda x, y: np.exp(y) * symlog(x - y))
    assert_allclose(wg.grad(lambda x: slope(x, x))(1.0), np.e, rtol=1e-8)


@pytest.mark.thorough
def test_a_slight_curvature_beside_a_singular_element_is_not_lost(hurried):
    def slope(z):
        return wg.jvp(np.arctanh, (z,), (step,))[1]

    z, step = np.array([-1e-9, 2, 40, 40j, 0.5], complex), np.full(5, 0.6 + 0.8j)
    assert_allclose(wg.jvp(slope, (z,), (step,))[1], 2 * z / (1 - z * z) ** 2 * step**2, rtol=1e-12)


@pytest.mark.thorough
def test_the_stiffness_of_principal_stretches_in_a_state_with_no_stress(hurried):
    """The gradient is zero there, so the rule's separation of equal values is all of it."""

    def ogden(strain):
        stretches = np.linalg.svd(np.eye(2) + np.array([[strain[0], strain[2]], [0, strain[1]]]), compute_uv=False)
        return np.sum(stretches**1.7) + np.prod(stretches) ** -1.7

    assert_allclose(wg.hessian(ogden)(ZERO), 1.7**2 * np.array([[2, 1, 0], [1, 2, 0], [0, 0, 0.5]]), atol=1e-6)


@pytest.mark.thorough
def test_a_guard_that_only_an_inner_point_moves_is_not_inert(hurried):
    def fixed_point(x):
        y = 0.0
        while abs(x / 1000 + y / 4 - y) > 1e-8:
            y = x / 1000 + y / 4
        return y

    found = wg.grad(lambda a: wg.grad(lambda x: a * fixed_point(x))(0.0))(0.0)
    assert np.isnan(found) or found == pytest.approx(1 / 750, rel=1e-3)


def test_a_leap_that_only_an_inner_point_moves(hurried):
    def solution(k):
        y = 0.0
        while abs(y + k * y * y - 2) > 1e-12:
            y -= (y + k * y * y - 2) / (1 + 2 * k * y)
        return y

    assert_allclose(wg.grad(lambda a: wg.grad(lambda k: a * solution(k))(0.0))(0.0), -4, rtol=1e-6)
